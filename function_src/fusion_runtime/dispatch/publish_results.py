"""Converts the outcomes that publishing recorded into results for the items of a batch."""

from dataclasses import replace

from fusion_runtime.clients.load_history import FileLoad
from fusion_runtime.contract.batch import (
    FAILED_OUTCOMES,
    INVALID_DATA_OUTCOMES,
    MAX_JOB_PARTITIONS,
    MAX_TABLE_PARTITIONS,
    Outcome,
)
from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.dispatch.context import DispatchContext
from fusion_runtime.ledger import items
from fusion_runtime.ledger.items import ItemResult, ItemStatus, QueueItem, QueueItemKind
from fusion_runtime.ledger.state import ActiveBatch

OUTCOME_MESSAGES = {
    Outcome.LOADED: "",
    Outcome.ALREADY_LOADED: "the same content is loaded already",
    Outcome.SUPERSEDED: "a newer file or a rebuild has loaded",
    Outcome.OVER_BUDGET: "too many rows were rejected, so no table changed; `fusion rejects` lists them",
    Outcome.TOO_FEW_ROWS: "it produced fewer rows than `min_rows`, so no table changed",
    Outcome.OVER_MAX_SHRINK: (
        "it would remove more of a table's rows than `max_shrink` allows, so no table changed; "
        "to accept this load, run `fusion retry` with --allow-shrink"
    ),
    Outcome.EMPTY_LOOKUP: "a side input of an inner join has no rows, so no table changed; fill it, and `fusion retry`",
    Outcome.TOO_MANY_PARTITIONS: (
        f"BigQuery allows {MAX_JOB_PARTITIONS:,} partitions in a load and {MAX_TABLE_PARTITIONS:,} in a table, "
        "so no table changed; use a larger `partition_unit`"
    ),
    Outcome.AMBIGUOUS_KEY: "its steps produced different rows for one upsert key, so no table changed; make it unique",
}
_OUTCOME_STATUSES = {
    Outcome.LOADED: ItemStatus.LOADED,
    Outcome.ALREADY_LOADED: ItemStatus.DUPLICATE,
    Outcome.SUPERSEDED: ItemStatus.SUPERSEDED,
    **dict.fromkeys(FAILED_OUTCOMES, ItemStatus.FAILED),
}


def build_item_results(
    context: DispatchContext, pipeline: PipelineConfig, active_batch: ActiveBatch, outcome: Outcome
) -> list[ItemResult] | None:
    """Return a result for each item whose status is final; the others stay queued.

    Return None if the batch failed as a whole.
    """
    loads = context.history.list_batch_files(pipeline.name, active_batch.batch_id)
    # A `loaded` row takes precedence over the rows of a repeated attempt.
    loads_by_upload = {load.upload_id: load for load in sorted(loads, key=lambda load: load.outcome is Outcome.LOADED)}
    has_held_back_file = any(load.outcome is Outcome.HELD_BACK for load in loads_by_upload.values())
    if not active_batch.items[0].object_version:
        return _build_request_results(
            context, pipeline, active_batch, outcome, [load for load in loads_by_upload.values() if load.is_primary]
        )
    # No file causes an empty lookup, so bisecting the batch would only waste runs.
    may_bisect = outcome in INVALID_DATA_OUTCOMES
    if may_bisect and not has_held_back_file and (len(active_batch.items) > 1 or active_batch.is_bisection_group):
        return None
    results = []
    for item in active_batch.items:
        load = loads_by_upload[item.id]
        if load.outcome is Outcome.ALREADY_LOADED and active_batch.batch:
            # This same upload may have loaded in a run that was considered lost.
            load = next(
                iter(context.history.find_loaded_files(pipeline.name, active_batch.batch.epoch, [item.id])), load
            )
        # A correction that another version overtook is staged again, from the records that are still rejected.
        is_overtaken = load.outcome is Outcome.ALREADY_LOADED and item.kind is QueueItemKind.CORRECTION
        if load.outcome is not Outcome.HELD_BACK and not is_overtaken:
            results.append(create_load_result(context, item, load))
    return results


def _build_request_results(
    context: DispatchContext,
    pipeline: PipelineConfig,
    active_batch: ActiveBatch,
    outcome: Outcome,
    primary_loads: list[FileLoad],
) -> list[ItemResult]:
    if pipeline.skips_duplicates and any(load.outcome is Outcome.HELD_BACK for load in primary_loads):
        first_item = active_batch.items[0]
        failed_digest_prefixes = (load.digest[:12] for load in primary_loads if load.outcome is Outcome.OVER_BUDGET)
        next_request = items.create_request_item(
            pipeline.name, active_batch.claimed_at, "the files that were held back", first_item.arguments
        )
        context.ledger.enqueue(
            replace(
                next_request, excluded_digest_prefixes=(*first_item.excluded_digest_prefixes, *failed_digest_prefixes)
            )
        )
    record_count = sum(load.record_count for load in primary_loads) if primary_loads else None
    rejected_count = sum(load.rejected_count for load in primary_loads) if primary_loads else None
    status, message = _OUTCOME_STATUSES[outcome], OUTCOME_MESSAGES[outcome]
    return [
        context.create_result(
            item,
            status,
            message,
            attempt_id=active_batch.attempt_id,
            record_count=record_count,
            rejected_count=rejected_count,
        )
        for item in active_batch.items
    ]


def create_load_result(context: DispatchContext, item: QueueItem, load: FileLoad) -> ItemResult:
    status, message = _OUTCOME_STATUSES[load.outcome], OUTCOME_MESSAGES[load.outcome]
    return context.create_result(
        item,
        status,
        message,
        attempt_id=load.attempt_id,
        record_count=load.record_count,
        rejected_count=load.rejected_count,
    )


def trigger_downstream_pipelines(context: DispatchContext, pipeline: PipelineConfig, requested_at: float) -> None:
    """Queue a request for each pipeline whose `after` names `pipeline`. The same `requested_at` runs it once."""
    for downstream_pipeline in context.manifest.pipelines:
        if pipeline.name in downstream_pipeline.after:
            context.ledger.enqueue(
                items.create_request_item(downstream_pipeline.name, requested_at, f"after {pipeline.name}")
            )
