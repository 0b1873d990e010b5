"""Selection of the queued items for the next batch."""

from dataclasses import replace

from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.ledger.items import QueueItem, QueueItemKind
from fusion_runtime.ledger.state import PipelineState

MAX_BATCH_FILES = 250


def select_batch(
    pipeline: PipelineConfig, state: PipelineState, queued_items: list[QueueItem]
) -> tuple[tuple[QueueItem, ...], bool, PipelineState]:
    """Return the next batch's items, whether they are a bisection group, and the state without that group."""
    if state.rebuild_epoch:
        # Other items wait for the switch, so that abandoning the rebuild discards no new upload.
        queued_items = [item for item in queued_items if item.rebuild_epoch == state.rebuild_epoch]
        if not (files := [item for item in queued_items if item.kind is not QueueItemKind.REBUILD]):
            return tuple(queued_items), False, state
        queued_items = files
    else:
        rebuild_requests = [
            item for item in queued_items if item.kind is QueueItemKind.REBUILD and not item.rebuild_epoch
        ]
        abandoned_items = [item for item in queued_items if item.rebuild_epoch]
        # A rebuild that is still queueing its files keeps those that are already queued.
        if rebuild_requests and all(item.rebuild_epoch > state.last_rebuild_epoch for item in abandoned_items):
            return (rebuild_requests[0],), False, state
        if abandoned_items:
            last_epoch = max(state.last_rebuild_epoch, *(item.rebuild_epoch for item in abandoned_items))
            return tuple(abandoned_items[:MAX_BATCH_FILES]), False, replace(state, last_rebuild_epoch=last_epoch)
    items_by_key = {item.key: item for item in queued_items}
    for index, group in enumerate(state.bisection_groups):
        if group_items := tuple(items_by_key[key] for key in group if key in items_by_key):
            return group_items, True, replace(state, bisection_groups=state.bisection_groups[index + 1 :])
    return (
        tuple(_select_by_batching_mode(pipeline, state, queued_items)[:MAX_BATCH_FILES]),
        False,
        replace(state, bisection_groups=(), consecutive_failure_count=0),
    )


def is_outdated(pipeline: PipelineConfig, state: PipelineState, item: QueueItem) -> bool:
    """Return whether a newer file has replaced the tables. A correction of the current file is never outdated."""
    if pipeline.batching != "newest" or not state.current_file:
        return False
    return item.upload_id < state.current_file.upload_id or (
        item.kind is QueueItemKind.UPLOAD and item.id < state.current_file.id
    )


def _get_run_options(item: QueueItem) -> tuple[object, ...]:
    """Return the values that must be equal for requests to share a run."""
    return item.kind, item.arguments, item.excluded_digest_prefixes, item.allow_shrink, item.repeated_batch_id


def _select_by_batching_mode(
    pipeline: PipelineConfig, state: PipelineState, queued_items: list[QueueItem]
) -> list[QueueItem]:
    oldest_item = queued_items[0]
    if oldest_item.kind is QueueItemKind.REQUEST:
        return [item for item in queued_items if _get_run_options(item) == _get_run_options(oldest_item)]
    files = [item for item in queued_items if item.kind is not QueueItemKind.REQUEST]
    if pipeline.batching == "each":
        return files[:1]
    if pipeline.batching == "newest":
        # Older files stay queued until the newest has loaded, so that the next newest can load if it fails.
        return [item for item in files if is_outdated(pipeline, state, item)] or files[-1:]
    # A correction's rows depend on how the earlier versions loaded, so two versions cannot share a batch.
    first_versions: dict[str, QueueItem] = {}
    for item in files:
        first_versions.setdefault(item.upload_id, item)
    return list(first_versions.values())
