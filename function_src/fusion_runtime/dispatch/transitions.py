"""The state transitions that end a batch, including the bisection of a failed one to find the invalid file."""

from dataclasses import replace

from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.dispatch.context import DispatchContext
from fusion_runtime.ledger.items import ItemResult, ItemStatus
from fusion_runtime.ledger.state import ActiveBatch, BatchPhase, PipelineState

# After this many single files fail consecutively, bisection becomes breadth-first to find any group that loads. If that
# also fails, the pipeline itself is assumed to be broken.
_MAX_DEPTH_FIRST_FAILURES = 3
MAX_CONSECUTIVE_FAILURES = 15
_INITIAL_BACKOFF_SECONDS = 60
_MAX_BACKOFF_SECONDS = 900


def get_next_retry_time(active_batch: ActiveBatch) -> float:
    return active_batch.phase_started_at + min(
        _INITIAL_BACKOFF_SECONDS << min(active_batch.attempt_count - 1, 10), _MAX_BACKOFF_SECONDS
    )


def get_max_attempts(pipeline: PipelineConfig, active_batch: ActiveBatch) -> int:
    """Return the attempt limit. A bisection group of several files gets one; a single file gets `max_attempts`."""
    return 1 if active_batch.is_bisection_group and len(active_batch.items) > 1 else pipeline.max_attempts


def begin_finalizing(state: PipelineState, active_batch: ActiveBatch, results: list[ItemResult]) -> PipelineState:
    return replace(state, active_batch=replace(active_batch, phase=BatchPhase.FINALIZING, results=tuple(results)))


def apply_results(
    pipeline: PipelineConfig, state: PipelineState, active_batch: ActiveBatch, results: list[ItemResult]
) -> PipelineState:
    if loaded_items := [result.item for result in results if result.status is ItemStatus.LOADED]:
        state = replace(state, consecutive_failure_count=0)
        if pipeline.batching == "newest":
            files = [
                replace(item, staged_file=None)
                for item in [*loaded_items, state.current_file]
                if item and item.object_version
            ]
            state = replace(state, current_file=max(files, key=lambda item: item.id, default=None))
    return begin_finalizing(state, active_batch, results)


def finalize_all(
    context: DispatchContext,
    pipeline: PipelineConfig,
    state: PipelineState,
    active_batch: ActiveBatch,
    status: ItemStatus,
    message: str = "",
) -> PipelineState:
    return apply_results(
        pipeline,
        state,
        active_batch,
        [
            context.create_result(item, status, message, attempt_id=active_batch.attempt_id)
            for item in active_batch.items
        ],
    )


def bisect_or_fail(
    context: DispatchContext, pipeline: PipelineConfig, state: PipelineState, active_batch: ActiveBatch, message: str
) -> PipelineState:
    keys = tuple(item.key for item in active_batch.items)
    # Raw sinks may have written rows in the failed run, so only a batch that publishes can be split safely.
    if pipeline.publishes and len(keys) > 1 and active_batch.items[0].object_version:
        halves = keys[: len(keys) // 2], keys[len(keys) // 2 :]
        if state.consecutive_failure_count >= _MAX_DEPTH_FIRST_FAILURES:
            return begin_finalizing(
                replace(
                    state,
                    bisection_groups=(*state.bisection_groups, *halves),
                    consecutive_failure_count=state.consecutive_failure_count + 1,
                ),
                active_batch,
                [],
            )
        return begin_finalizing(replace(state, bisection_groups=(*halves, *state.bisection_groups)), active_batch, [])
    if active_batch.is_bisection_group:
        # Invalid files tend to be adjacent, so the search continues from the other end.
        groups = (
            state.bisection_groups[::-1]
            if state.consecutive_failure_count < _MAX_DEPTH_FIRST_FAILURES
            else state.bisection_groups
        )
        state = replace(state, consecutive_failure_count=state.consecutive_failure_count + 1, bisection_groups=groups)
    return finalize_all(context, pipeline, state, active_batch, ItemStatus.FAILED, message)


def fail_without_attempt(context: DispatchContext, state: PipelineState, active_batch: ActiveBatch) -> PipelineState:
    message = f"its batch and {MAX_CONSECUTIVE_FAILURES} consecutive subsets of it failed; fix the pipeline, then retry"
    return begin_finalizing(
        state, active_batch, [context.create_result(item, ItemStatus.FAILED, message) for item in active_batch.items]
    )
