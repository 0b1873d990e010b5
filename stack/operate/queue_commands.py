"""The commands that queue or pause work. Each only writes to the ledger, and the function acts at its next tick."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime

from fusion_runtime.contract.batch import INVALID_DATA_OUTCOMES
from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.contract.runtime_arguments import validate_arguments
from fusion_runtime.ledger import items
from fusion_runtime.ledger.items import (
    UNSUCCESSFUL_STATUSES,
    ItemResult,
    ItemStatus,
    ObjectVersion,
    QueueItem,
    QueueItemKind,
)
from fusion_runtime.ledger.state import DispatchState
from fusion_runtime.ledger.store import get_latest_results
from fusion_runtime.routing import find_upload_source, get_fixed_prefix, matches_pattern
from stack.errors import FusionError, format_unknown_name
from stack.formatting import escape_unprintable, format_unix_time
from stack.operate.deployed_stack import DeployedStack


def request_run(deployed_stack: DeployedStack, pipeline: PipelineConfig, assignments: Sequence[str] = ()) -> QueueItem:
    if malformed_assignments := [assignment for assignment in assignments if "=" not in assignment]:
        raise FusionError(f"--arg takes NAME=VALUE, and {malformed_assignments[0]!r} has no '='")
    arguments = {name: value for name, _, value in (assignment.partition("=") for assignment in assignments)}
    if errors := validate_arguments(arguments, pipeline.argument_defaults):
        raise FusionError("\n".join(errors))
    if (source := find_upload_source(pipeline)) and pipeline.batching != "newest":
        uri = f"gs://{deployed_stack.manifest.upload_bucket}/{source.location}"
        raise FusionError(
            f"{pipeline.name} runs once for each upload to {uri}; "
            "use `fusion retry` for files that failed, and `fusion backfill` for files that were never queued"
        )
    item = items.create_request_item(pipeline.name, deployed_stack.clock.now(), "started by hand", arguments)
    deployed_stack.ledger.enqueue(item)
    return item


def set_paused(deployed_stack: DeployedStack, pipelines: Iterable[PipelineConfig], *, paused: bool) -> None:
    pipeline_names = {pipeline.name for pipeline in pipelines}

    def update_paused_pipelines(dispatch_state: DispatchState) -> DispatchState:
        return replace(
            dispatch_state,
            paused_pipelines=tuple(
                sorted(
                    pipeline_names.union(dispatch_state.paused_pipelines)
                    if paused
                    else set(dispatch_state.paused_pipelines) - pipeline_names
                )
            ),
        )

    deployed_stack.ledger.update_state(DispatchState, update_paused_pipelines)


def list_retry_items(
    deployed_stack: DeployedStack, pipeline: PipelineConfig, files: Sequence[str] = (), *, allow_shrink: bool = False
) -> list[QueueItem]:
    """List a retry of each of `files`, or by default of every failure that no later upload has resolved."""
    results = _list_latest_results(deployed_stack, pipeline)
    if files:
        selected_results = [result for file in files for result in _find_failed_results(pipeline, results, file)]
    else:
        selected_results, _ = _partition_failures(deployed_stack, pipeline, results)
    # Post-publish steps apply to a whole batch, such as its output directory, so all of its files are retried.
    unfinished_attempt_ids = {result.attempt_id for result in selected_results if result.has_pending_steps}
    selected_keys = {result.item.key for result in selected_results}
    return [
        replace(result.create_retry(), allow_shrink=allow_shrink)
        for result in results
        if result.item.key in selected_keys or result.attempt_id in unfinished_attempt_ids
    ]


def list_reuploaded_failures(deployed_stack: DeployedStack, pipeline: PipelineConfig) -> list[QueueItem]:
    """List the invalid files that a plain retry omits because a later upload has the same name.

    That upload may be the fixed file or another day's data, and only the user knows which.
    """
    _, reuploaded = _partition_failures(deployed_stack, pipeline, _list_latest_results(deployed_stack, pipeline))
    return [result.item for result in reuploaded]


def format_reuploaded_failures(failed_items: Sequence[QueueItem]) -> str:
    heading = "Not retried, because a later upload of the same name may be the fixed file. If it is other data, run:"
    commands = (
        f"  fusion retry {item.pipeline} {item.id}  # {format_unix_time(item.created_at)} "
        f"{escape_unprintable(item.label)}"
        for item in failed_items
    )
    return "\n".join([heading, *commands])


def _list_latest_results(deployed_stack: DeployedStack, pipeline: PipelineConfig) -> list[ItemResult]:
    return sorted(
        get_latest_results(deployed_stack.ledger.list_results(pipeline.name)).values(),
        key=lambda result: result.item.created_at,
    )


def _partition_failures(
    deployed_stack: DeployedStack, pipeline: PipelineConfig, results: list[ItemResult]
) -> tuple[list[ItemResult], list[ItemResult]]:
    """Partition failed `results` into those retried by default and those whose file name was uploaded again."""
    queued_files = [item for item in deployed_stack.ledger.list_queued(pipeline.name) if item.object_version]
    all_items = sorted([*queued_files, *(result.item for result in results)], key=lambda item: item.created_at)
    # All requests share the key None.
    latest_times = {item.object_version and item.label: item.created_at for item in all_items}
    corrected_uploads = {result.item.upload_id for result in results if result.status is ItemStatus.LOADED}
    retryable: list[ItemResult] = []
    reuploaded: list[ItemResult] = []
    for result in results:
        item = result.item
        if result.status not in (ItemStatus.FAILED, ItemStatus.REFUSED):
            continue
        if (
            result.has_pending_steps
            and pipeline.batching != "newest"
            and (item.object_version or pipeline.skips_duplicates)
        ):
            retryable.append(result)
        elif item.kind is QueueItemKind.REBUILD or (item.kind is QueueItemKind.UPLOAD and item.id in corrected_uploads):
            continue
        elif item.created_at == latest_times[item.object_version and item.label]:
            retryable.append(result)
        elif item.object_version and pipeline.publishes and pipeline.batching != "newest":
            (reuploaded if _has_invalid_data(deployed_stack, result) else retryable).append(result)
    return retryable, reuploaded


def _has_invalid_data(deployed_stack: DeployedStack, result: ItemResult) -> bool:
    if result.status is ItemStatus.REFUSED or not result.attempt_id:
        return result.status is ItemStatus.REFUSED
    return deployed_stack.history.get_batch_outcome(result.item.pipeline, result.batch_id) in INVALID_DATA_OUTCOMES


def _find_failed_results(pipeline: PipelineConfig, results: list[ItemResult], file: str) -> list[ItemResult]:
    """Return the failed results whose id or name is `file`. If every sink replaces, a name means its last upload."""
    matching_results = [result for result in results if file in (result.item.id, result.item.label)]
    if not matching_results:
        raise FusionError(
            format_unknown_name(
                "file", file, (result.item.label for result in results if result.status in UNSUCCESSFUL_STATUSES)
            )
        )
    if pipeline.batching == "newest" or not pipeline.publishes or not matching_results[-1].item.object_version:
        matching_results = [
            result for result in matching_results if result.item.created_at == matching_results[-1].item.created_at
        ]
    if not (failed_results := [result for result in matching_results if result.status in UNSUCCESSFUL_STATUSES]):
        raise FusionError(
            f"{file!r} is {matching_results[-1].status}; only a failed, refused or unknown file can be retried"
        )
    return failed_results


def list_backfill_items(
    deployed_stack: DeployedStack,
    pipeline: PipelineConfig,
    prefix: str = "",
    since: date | None = None,
    until: date | None = None,
) -> list[QueueItem]:
    """List the matching objects that are not in the ledger, oldest first.

    `since` and `until` are inclusive UTC dates.
    """
    if not (source := find_upload_source(pipeline)):
        raise FusionError(
            f"{pipeline.name} has no `upload` source, so there is nothing to backfill; use `fusion start`"
        )
    if since and until and since > until:
        raise FusionError("--since is after --until")
    if not pipeline.can_rebuild and (pipeline.appends or pipeline.upserts) and not (prefix or since or until):
        raise FusionError(
            f"the tables of {pipeline.name} hold rows of another pipeline or owner, which may come from the same "
            "files; select the files that are not loaded with --since, --until or --prefix, and check with --dry-run"
        )
    # Read the queue first, because an item gets its result before it is dequeued.
    known_ids = {item.id for item in deployed_stack.ledger.list_queued(pipeline.name)}
    known_ids.update(result.item.id for result in deployed_stack.ledger.list_results(pipeline.name))
    bucket = deployed_stack.manifest.upload_bucket
    matching_items = [
        items.create_upload_item(pipeline.name, ObjectVersion.from_stored_object(bucket, stored_object))
        for stored_object in deployed_stack.storage.list_objects(bucket, prefix or get_fixed_prefix(source.location))
        if matches_pattern(source.location, stored_object.name)
        and (since or date.min)
        <= datetime.fromtimestamp(stored_object.created_micros / 1e6, UTC).date()
        <= (until or date.max)
    ]
    return sorted((item for item in matching_items if item.id not in known_ids), key=lambda item: item.sort_key)


def enqueue_items(deployed_stack: DeployedStack, pipeline: PipelineConfig, new_items: Sequence[QueueItem]) -> None:
    """Queue `new_items` in the order in which dispatch selects them, since it may start before the last is queued."""
    for item in reversed(new_items) if pipeline.batching == "newest" else new_items:
        deployed_stack.ledger.enqueue(item)
