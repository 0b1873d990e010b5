"""The handlers of an upload event and of a tick."""

from fusion_runtime.dispatch.context import DispatchContext
from fusion_runtime.dispatch.dispatcher import Dispatcher
from fusion_runtime.dispatch.periodic_tasks import run_periodic_tasks
from fusion_runtime.dispatch.upload_ingestion import ingest_upload
from fusion_runtime.ledger.items import ObjectVersion
from fusion_runtime.ledger.state import DispatchState
from fusion_runtime.log import LogEvent


def handle_upload(context: DispatchContext, version: ObjectVersion) -> bool:
    """Ingest and dispatch an upload. Return False if the event must be redelivered.

    Once the upload is recorded, the next tick completes whatever dispatch could not.
    """
    has_pipeline = ingest_upload(context, version)
    is_recorded = not context.error_count
    if has_pipeline:
        dispatch_pipelines(context)
    return is_recorded


def handle_tick(context: DispatchContext) -> bool:
    with context.log_and_suppress_errors():
        run_periodic_tasks(context)
    dispatch_pipelines(context)
    context.log("INFO", LogEvent.TICK, f"tick finished with {context.error_count} error(s)")
    return not context.error_count


def dispatch_pipelines(context: DispatchContext) -> None:
    """Poll every run before starting any, so that a freed run slot goes to the pipeline that has waited longest."""
    with context.log_and_suppress_errors():
        dispatch_state = context.ledger.read_state(DispatchState)
        active_names = {name for name, state in dispatch_state.pipeline_states.items() if state.active_batch}
        dispatch_state = _advance_pipelines(context, dispatch_state, active_names, may_start=False)
        _advance_pipelines(
            context, dispatch_state, active_names.union(context.ledger.list_queued_pipelines()), may_start=True
        )


def _advance_pipelines(
    context: DispatchContext, dispatch_state: DispatchState, pipeline_names: set[str], *, may_start: bool
) -> DispatchState:
    pipelines = [pipeline for pipeline in context.manifest.pipelines if pipeline.name in pipeline_names]
    for pipeline in sorted(
        pipelines, key=lambda pipeline: dispatch_state.get_pipeline_state(pipeline.name).last_dispatched_at
    ):
        active_batch = dispatch_state.get_pipeline_state(pipeline.name).active_batch
        if not context.runners[pipeline.runner].is_available or (
            may_start and active_batch and active_batch.uses_run_slot
        ):
            continue
        dispatcher = Dispatcher(context, pipeline, dispatch_state)
        with context.log_and_suppress_errors(pipeline.name):
            dispatcher.advance_state(may_start=may_start)
        dispatch_state = dispatcher.dispatch_state
    return dispatch_state
