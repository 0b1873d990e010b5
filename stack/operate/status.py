"""Collects each file's status and each run's row counts as plain data."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from fusion_runtime.clients.errors import ServiceError
from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.dispatch.transitions import get_next_retry_time
from fusion_runtime.ledger import items
from fusion_runtime.ledger.items import (
    UNSUCCESSFUL_STATUSES,
    ItemResult,
    ItemStatus,
    ObjectVersion,
    QueueItem,
    QueueItemKind,
)
from fusion_runtime.ledger.state import ActiveBatch, BatchPhase, DispatchState
from fusion_runtime.ledger.store import get_latest_results
from fusion_runtime.routing import (
    describe_ignored_object,
    find_upload_source,
    get_fixed_prefix,
    is_read_by_any_source,
    is_upload,
)
from stack.operate.deployed_stack import DeployedStack, convert_to_command_errors

WAITING, RUNNING, IGNORED = "waiting", "running", "ignored"


@dataclass(frozen=True)
class FileView:
    id: str
    kind: str
    name: str  # the object name, or the reason for a run request
    time: float
    status: str
    message: str = ""
    attempt_id: str = ""
    record_count: int | None = None
    rejected_count: int | None = None


@dataclass(frozen=True)
class RunView:
    attempt_id: str
    run_id: str
    status: str
    started_at: float
    ended_at: float | None
    stage_counts: dict[str, tuple[int, int, int]] = field(default_factory=dict)  # input, output and rejected rows
    stage_counts_error: str = ""  # why the instance returned no stage counts


@dataclass(frozen=True)
class PipelineView:
    pipeline: str
    is_paused: bool
    activity: str
    status_counts: dict[str, int]  # over its whole history
    files: list[FileView]  # newest first
    runs: list[RunView]  # newest first


def get_pipeline_status(
    deployed_stack: DeployedStack, config: PipelineConfig, *, file_count: int, run_count: int
) -> PipelineView:
    """Return the status of a pipeline.

    It lists the last `file_count` files, and up to as many older unsuccessful files and ignored files.
    """
    queued_items = deployed_stack.ledger.list_queued(config.name)
    dispatch_state = deployed_stack.ledger.read_state(DispatchState)
    batch = dispatch_state.get_pipeline_state(config.name).active_batch
    views = _list_file_views(queued_items, deployed_stack.ledger.list_results(config.name), batch)
    ignored_views = _list_ignored_files(deployed_stack, config, {view.id for view in views})
    status_counts = Counter(view.status for view in views + ignored_views)
    unsuccessful_views = [view for view in views[file_count:] if view.status in UNSUCCESSFUL_STATUSES]
    listed_views = _sort_newest_first(views[:file_count] + unsuccessful_views[:file_count] + ignored_views[:file_count])
    is_paused = config.name in dispatch_state.paused_pipelines
    description = (
        describe_activity(deployed_stack, config, dispatch_state) if batch or status_counts[WAITING] else "idle"
    )
    return PipelineView(
        config.name,
        is_paused,
        description,
        dict(status_counts),
        listed_views,
        list_recent_runs(deployed_stack, config.name, run_count),
    )


def get_block_reason(
    deployed_stack: DeployedStack, config: PipelineConfig, dispatch_state: DispatchState
) -> str | None:
    """Return why the scheduler cannot advance the pipeline, or None if it can."""
    batch = dispatch_state.get_pipeline_state(config.name).active_batch
    if not deployed_stack.get_runner(config).is_available:
        return "blocked while the stack has no instance"
    if config.name in dispatch_state.paused_pipelines and (not batch or batch.phase is BatchPhase.BACKOFF):
        return "blocked until `fusion resume`"
    return None


def describe_activity(deployed_stack: DeployedStack, config: PipelineConfig, dispatch_state: DispatchState) -> str:
    """Describe the state of a pipeline that has queued items or an active batch."""
    if block_reason := get_block_reason(deployed_stack, config, dispatch_state):
        return block_reason
    if not (batch := dispatch_state.get_pipeline_state(config.name).active_batch):
        return "waiting for the scheduler or a free cluster"
    if batch.phase is BatchPhase.BACKOFF:
        return (
            f"retrying in {max(0, get_next_retry_time(batch) - deployed_stack.clock.now()):.0f} s: {batch.last_error}"
        )
    return f"{batch.phase} {len(batch.items)} item(s), attempt {batch.attempt_id}"


def list_recent_runs(deployed_stack: DeployedStack, pipeline: str, limit: int = 5) -> list[RunView]:
    """Return the last `limit` runs, newest first.

    If stage counts are unavailable, `stage_counts_error` has the reason.
    """
    with convert_to_command_errors():
        batch = deployed_stack.ledger.read_state(DispatchState).get_pipeline_state(pipeline).active_batch
        finished_runs = deployed_stack.ledger.list_runs(pipeline)
    runs = [
        RunView(run.attempt_id, run.run_id, run.status, run.started_at, run.ended_at) for run in reversed(finished_runs)
    ]
    if batch and batch.phase is BatchPhase.RUNNING and all(run.attempt_id != batch.attempt_id for run in runs):
        runs.insert(0, RunView(batch.attempt_id, batch.run_id, RUNNING, batch.phase_started_at, None))
    runs = runs[:limit]
    if not (config := deployed_stack.manifest.find_pipeline(pipeline)):
        return runs
    runner, run_ids = (
        deployed_stack.get_runner(config),
        {index: run.run_id for index, run in enumerate(runs) if run.run_id},
    )
    try:
        if run_ids and runner.is_available:
            for index, metrics in zip(run_ids, runner.iter_stage_metrics(config, run_ids.values()), strict=False):
                stage_counts = {
                    stage: (metric.input_count, metric.output_count, metric.rejected_count)
                    for stage, metric in metrics.items()
                }
                runs[index] = replace(
                    runs[index], stage_counts={stage: counts for stage, counts in stage_counts.items() if any(counts)}
                )
    except ServiceError as error:
        return [run if run.stage_counts else replace(run, stage_counts_error=str(error)) for run in runs]
    return runs


def create_result_view(result: ItemResult) -> FileView:
    view = _create_item_view(result.item, result.status, result.message)
    return replace(
        view, attempt_id=result.attempt_id, record_count=result.record_count, rejected_count=result.rejected_count
    )


def _create_item_view(item: QueueItem, status: str, message: str = "") -> FileView:
    return FileView(item.id, item.kind, item.label, item.created_at, status, message)


def _list_file_views(
    queued_items: list[QueueItem], results: list[ItemResult], batch: ActiveBatch | None
) -> list[FileView]:
    finalized_keys = {result.item.key for result in results}
    running_keys = {item.key for item in batch.items} if batch and batch.phase is not BatchPhase.BACKOFF else set()
    views = {item_id: create_result_view(result) for item_id, result in get_latest_results(results).items()}
    for item in queued_items:
        if item.key not in finalized_keys:
            views[item.id] = _create_item_view(item, RUNNING if item.key in running_keys else WAITING)
    # An uploaded correction file is shown as the correction items that it was expanded into.
    return _sort_newest_first(
        view for view in views.values() if (view.kind, view.status) != (QueueItemKind.UPLOAD, ItemStatus.EXPANDED)
    )


def _list_ignored_files(deployed_stack: DeployedStack, config: PipelineConfig, known_ids: set[str]) -> list[FileView]:
    """List the objects under the pipeline's prefix that no source reads.

    They have no ledger entry, so scan the bucket.
    """
    if not (upload_source := find_upload_source(config)):
        return []
    bucket, configs = deployed_stack.manifest.upload_bucket, deployed_stack.manifest.pipelines
    unmatched_items = (
        items.create_upload_item(config.name, ObjectVersion.from_stored_object(bucket, stored_object))
        for stored_object in deployed_stack.storage.list_objects(bucket, get_fixed_prefix(upload_source.location))
        if is_upload(stored_object.name) and not is_read_by_any_source(configs, bucket, stored_object.name)
    )
    return _sort_newest_first(
        _create_item_view(item, IGNORED, describe_ignored_object([config], item.label))
        for item in unmatched_items
        if item.id not in known_ids
    )


def _sort_newest_first(views: Iterable[FileView]) -> list[FileView]:
    return sorted(views, key=lambda view: (view.time, view.id), reverse=True)
