"""Rebuilds, which reload a pipeline's files into shadow tables and then switch to them or abandon them."""

from dataclasses import replace

from fusion_runtime.clients.load_history import LoadHistory
from fusion_runtime.clients.storage import StorageClient
from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.dispatch.context import DispatchContext
from fusion_runtime.dispatch.post_publish import enqueue_pending_retries
from fusion_runtime.dispatch.transitions import begin_finalizing
from fusion_runtime.ingest.limits import InvalidFileError
from fusion_runtime.ledger.items import (
    ItemResult,
    ItemStatus,
    ObjectVersion,
    QueueItem,
    QueueItemKind,
    create_request_item,
)
from fusion_runtime.ledger.state import ActiveBatch, PipelineState
from fusion_runtime.ledger.store import Ledger, get_latest_results
from fusion_runtime.routing import find_upload_source


def advance_rebuild(
    context: DispatchContext, pipeline: PipelineConfig, state: PipelineState, active_batch: ActiveBatch
) -> PipelineState | None:
    """Return the next state if `active_batch` begins or abandons a rebuild, or None if it must be run."""
    first_item = active_batch.items[0]
    if not first_item.rebuild_epoch:
        return (
            _begin_rebuild(context, pipeline, state, active_batch) if first_item.kind is QueueItemKind.REBUILD else None
        )
    if first_item.rebuild_epoch != state.rebuild_epoch:
        return begin_finalizing(
            state, active_batch, [_create_abandoned_result(context, item) for item in active_batch.items]
        )
    results = context.ledger.list_results(pipeline.name)
    rebuild_results = (
        result for result in results if result.item.rebuild_epoch == state.rebuild_epoch and result.item.object_version
    )
    if any(
        result.status not in (ItemStatus.LOADED, ItemStatus.DUPLICATE) and not result.has_pending_steps
        for result in rebuild_results
    ):
        return replace(state, active_batch=None, rebuild_epoch=0)
    return None


def _create_abandoned_result(context: DispatchContext, item: QueueItem) -> ItemResult:
    if item.kind is QueueItemKind.REBUILD:
        message = "a file failed to reload, so the rebuild was abandoned and no table changed; fix that, and rebuild"
        return context.create_result(item, ItemStatus.FAILED, message)
    return context.create_result(item, ItemStatus.SKIPPED, "the rebuild was abandoned; the file's earlier rows stay")


def _begin_rebuild(
    context: DispatchContext, pipeline: PipelineConfig, state: PipelineState, active_batch: ActiveBatch
) -> PipelineState:
    """Queue every file before any loads, so that the new epoch starts with the oldest file and omits none."""
    [item] = active_batch.items
    if context.ledger.discard_if_finalized(item):
        return replace(state, active_batch=None)
    # Do this first, so that no item of the rebuild uses the key of a pending retry.
    enqueue_pending_retries(context, pipeline)
    epoch = max(state.epoch, state.last_rebuild_epoch) + 1
    started_state = replace(state, last_rebuild_epoch=epoch)
    try:
        reload_items = list_items_to_reload(
            pipeline, context.ledger, context.history, context.storage, context.manifest.upload_bucket
        )
    except InvalidFileError as error:
        return begin_finalizing(
            started_state, active_batch, [context.create_result(item, ItemStatus.REFUSED, error.reason)]
        )
    switch_item = replace(
        create_request_item(pipeline.name, item.created_at, f"switch to rebuild {epoch}"), kind=QueueItemKind.REBUILD
    )
    queued_ids = {
        reload_item.id
        for reload_item in context.ledger.list_queued(pipeline.name)
        if reload_item.rebuild_epoch == epoch
    }
    for reload_item in (
        reload_item for reload_item in [*reload_items, switch_item] if reload_item.id not in queued_ids
    ):
        if not context.has_time_left:
            return replace(state, active_batch=None)
        # A retry may already use the key.
        while not context.ledger.enqueue(replace(reload_item, rebuild_epoch=epoch)):
            if reload_item.kind is QueueItemKind.REBUILD:
                break
            reload_item = reload_item.create_retry()
    result = context.create_result(item, ItemStatus.EXPANDED, f"{len(reload_items)} file(s) are queued for reloading")
    return begin_finalizing(replace(started_state, rebuild_epoch=epoch), active_batch, [result])


def list_items_to_reload(
    pipeline: PipelineConfig, ledger: Ledger, history: LoadHistory, storage: StorageClient, bucket: str
) -> list[QueueItem]:
    """List a retry of every upload and correction that ever loaded.

    Raise `InvalidFileError` if a rebuild would lose rows.
    """
    if not pipeline.can_rebuild:
        raise InvalidFileError("its tables hold rows of another pipeline or owner, which a rebuild would delete")
    if not pipeline.publishes or not find_upload_source(pipeline) or pipeline.batching == "newest":
        raise InvalidFileError("only a pipeline that publishes uploads keeps the files that a rebuild needs")
    latest_results = get_latest_results(ledger.list_results(pipeline.name))
    loaded_ids = history.get_loaded_upload_ids(pipeline.name)
    items = [
        result.item
        for result in latest_results.values()
        if result.item.id in loaded_ids or _was_loaded_by_later_correction(result)
    ]
    original_items = [latest_results[item.upload_id].item for item in items if item.upload_id in latest_results]
    existing_versions = _list_object_versions(storage, bucket)
    if missing_names := sorted(
        {item.label for item in items + original_items if item.object_version not in existing_versions}
    ):
        raise InvalidFileError(
            f"it would lose the rows of {len(missing_names)} deleted file(s), such as {missing_names[0]}"
        )
    if not items:
        raise InvalidFileError("it has loaded nothing yet")
    return [item.create_retry() for item in items]


def _was_loaded_by_later_correction(result: ItemResult) -> bool:
    """Return whether a later correction loaded this one's rows. In a rebuild it may not load them again."""
    return result.item.kind is QueueItemKind.CORRECTION and (
        result.status is ItemStatus.DUPLICATE or result.item.rebuild_epoch > 0
    )


def _list_object_versions(storage: StorageClient, bucket: str) -> set[ObjectVersion]:
    versions: set[ObjectVersion] = set()
    page_token = ""
    while True:
        page, page_token = storage.list_versions_page(bucket, page_token)
        versions.update(ObjectVersion.from_stored_object(bucket, stored_object) for stored_object in page)
        if not page_token:
            return versions
