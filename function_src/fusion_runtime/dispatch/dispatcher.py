"""The state machine of one pipeline.

    idle -> preparing -> starting -> running -> finalizing -> idle
                 ^-----------^--- backoff <----'

Any invocation may make any transition, and may crash at any time. Each transition is one compare-and-swap. Preparing
and starting, the only operations that are not idempotent, follow a swap that gives them a single owner.
"""

from dataclasses import replace
from uuid import uuid4

from fusion_runtime.clients.errors import ServiceError
from fusion_runtime.contract.batch import Outcome
from fusion_runtime.contract.manifest import FUNCTION_TIMEOUT_SECONDS
from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.contract.staged_schema import get_staged_argument_name
from fusion_runtime.dispatch import transitions
from fusion_runtime.dispatch.batch_builder import BatchBuilder
from fusion_runtime.dispatch.batch_selection import select_batch
from fusion_runtime.dispatch.context import DispatchContext
from fusion_runtime.dispatch.post_publish import (
    create_post_publish_failure,
    enqueue_pending_retries,
    save_pending_retry,
)
from fusion_runtime.dispatch.publish_results import OUTCOME_MESSAGES, build_item_results, trigger_downstream_pipelines
from fusion_runtime.dispatch.rebuild import advance_rebuild
from fusion_runtime.ingest.limits import InvalidFileError
from fusion_runtime.ledger.items import ItemStatus, RunRecord
from fusion_runtime.ledger.state import ActiveBatch, BatchPhase, DispatchState, PipelineState, create_batch_id
from fusion_runtime.log import LogEvent, Severity
from fusion_runtime.runners.base import RunNotStartedError, RunStatus

PREPARE_TIMEOUT_SECONDS = FUNCTION_TIMEOUT_SECONDS + 60
# An invocation may send the start just before its timeout, and the run may be listed minutes later.
RUN_LOOKUP_TIMEOUT_SECONDS = FUNCTION_TIMEOUT_SECONDS + 360
STOP_TIMEOUT_SECONDS = 1800  # the wait for a run to end after a stop request


class Dispatcher:
    def __init__(self, context: DispatchContext, pipeline: PipelineConfig, dispatch_state: DispatchState) -> None:
        self.context, self.pipeline, self.dispatch_state = context, pipeline, dispatch_state
        self.runner = context.runners[pipeline.runner]

    @property
    def state(self) -> PipelineState:
        return self.dispatch_state.get_pipeline_state(self.pipeline.name)

    @property
    def now(self) -> float:
        return self.context.clock.now()

    def advance_state(self, *, may_start: bool) -> None:
        """Make every transition that is possible now."""
        while self.context.has_time_left and self._make_transition(
            may_start and self._has_free_run_slot(self.dispatch_state)
        ):
            pass

    def _make_transition(self, may_start: bool) -> bool:
        active_batch = self.state.active_batch
        if active_batch is None:
            return may_start and self._claim_batch()
        match active_batch.phase:
            case BatchPhase.PREPARING:
                is_overdue = self.now - active_batch.phase_started_at > PREPARE_TIMEOUT_SECONDS
                return is_overdue and self._schedule_retry(
                    active_batch, "the function ran out of time or memory while reading the files"
                )
            case BatchPhase.STARTING:
                return self._find_unconfirmed_run(active_batch)
            case BatchPhase.RUNNING:
                return self._poll_run(active_batch)
            case BatchPhase.BACKOFF:
                return self.now >= transitions.get_next_retry_time(active_batch) and self._retry_batch(
                    active_batch, may_start
                )
            case BatchPhase.FINALIZING:
                return self._finalize_batch(active_batch)

    def _claim_batch(self) -> bool:
        if not (queued_items := self.context.ledger.list_queued(self.pipeline.name)):
            return False
        items, is_bisection_group, state = select_batch(self.pipeline, self.state, queued_items)
        if not items:
            # The rebuild's switch has been deleted from the queue.
            return self._compare_and_swap(replace(state, rebuild_epoch=0))
        now, batch_number = self.now, state.batch_count + 1
        batch_id = create_batch_id(self.context.manifest.state_bucket, self.pipeline.name, batch_number, now)
        active_batch = ActiveBatch(
            batch_id,
            items,
            BatchPhase.PREPARING,
            phase_started_at=now,
            claimed_at=now,
            is_bisection_group=is_bisection_group,
        )
        if not self._compare_and_swap(
            replace(state, active_batch=active_batch, batch_count=batch_number, last_dispatched_at=now),
            needs_run_slot=True,
        ):
            return False
        if is_bisection_group and state.consecutive_failure_count >= transitions.MAX_CONSECUTIVE_FAILURES:
            return self._compare_and_swap(transitions.fail_without_attempt(self.context, self.state, active_batch))
        return self._prepare_batch(active_batch)

    def _prepare_batch(self, active_batch: ActiveBatch) -> bool:
        try:
            if rebuild_state := advance_rebuild(self.context, self.pipeline, self.state, active_batch):
                next_state = rebuild_state
            elif built_batch := BatchBuilder(self.context, self.pipeline, self.state, active_batch).build_batch():
                next_state = replace(
                    self.state, active_batch=replace(built_batch, phase=BatchPhase.STARTING, phase_started_at=self.now)
                )
            else:
                self.context.ledger.delete_staged(self.pipeline.name, active_batch.id)
                next_state = replace(self.state, active_batch=None)
        except Exception as error:
            # A failure of a service or of another source does not count against these files.
            message = self.context.report_error(error, self.pipeline.name)
            return self._schedule_retry(
                active_batch, message, is_failure=not isinstance(error, ServiceError | InvalidFileError)
            )
        if next_state.active_batch and next_state.active_batch.phase is BatchPhase.STARTING:
            return self._compare_and_swap(next_state) and self._start_run(next_state.active_batch)
        return self._compare_and_swap(next_state)

    def _start_run(self, active_batch: ActiveBatch) -> bool:
        arguments = active_batch.arguments
        if active_batch.batch:
            arguments = (
                dict(self.pipeline.arguments) | arguments | active_batch.batch.build_arguments(active_batch.attempt_id)
            )
        try:
            run_id = self.runner.start_run(self.pipeline, arguments)
        except RunNotStartedError as error:
            message = str(error) if error.is_throttled else self.context.report_error(error, self.pipeline.name)
            return self._schedule_retry(active_batch, message, is_failure=False, start_status_code=error.status_code)
        except ServiceError as error:
            self._log_event("WARNING", LogEvent.START_UNANSWERED, str(error), active_batch)
            return not self.runner.capabilities.can_find_run and self._handle_run_end(active_batch, None, str(error))
        self._mark_running(active_batch, run_id)
        return False

    def _find_unconfirmed_run(self, active_batch: ActiveBatch) -> bool:
        is_lost = self.now - active_batch.phase_started_at > RUN_LOOKUP_TIMEOUT_SECONDS
        if run_id := self.runner.find_run(self.pipeline, active_batch.attempt_id, active_batch.phase_started_at):
            return self._mark_running(active_batch, run_id)
        return is_lost and self._handle_run_end(
            active_batch, None, "the start request had no response, and no run was found"
        )

    def _mark_running(self, active_batch: ActiveBatch, run_id: str) -> bool:
        active_batch = replace(active_batch, phase=BatchPhase.RUNNING, run_id=run_id)
        if is_swapped := self._compare_and_swap(replace(self.state, active_batch=active_batch)):
            self._log_event(
                "INFO",
                LogEvent.RUN_STARTED,
                f"started run {run_id} for {len(active_batch.items)} item(s)",
                active_batch,
            )
        return is_swapped

    def _poll_run(self, active_batch: ActiveBatch) -> bool:
        age_seconds = self.now - active_batch.phase_started_at
        status, overtime_seconds = (
            self.runner.get_status(self.pipeline, active_batch.run_id),
            age_seconds - self.pipeline.timeout_seconds,
        )
        timeout_message = f"run {active_batch.run_id} exceeded its timeout of {self.pipeline.timeout_seconds} s"
        if status is None:
            return age_seconds > RUN_LOOKUP_TIMEOUT_SECONDS and self._handle_run_end(
                active_batch, None, f"run {active_batch.run_id} is not known to the runner"
            )
        if status is RunStatus.ACTIVE:
            if overtime_seconds > 0:
                with self.context.log_and_suppress_errors(self.pipeline.name):
                    self.runner.stop_run(self.pipeline, active_batch.run_id)
            if overtime_seconds <= STOP_TIMEOUT_SECONDS:
                return False
            self.context.log_alert(f"{timeout_message} and does not stop; delete its cluster", self.pipeline.name)
            return self._handle_run_end(active_batch, None, timeout_message)
        if status is RunStatus.REJECTED:
            return self._schedule_retry(
                active_batch, "the instance is at its limit of concurrent runs", is_failure=False
            )
        if status is RunStatus.COMPLETED:
            return self._handle_run_end(
                active_batch, status, f"run {active_batch.run_id} completed, but published nothing"
            )
        return self._handle_run_end(
            active_batch,
            status,
            timeout_message if overtime_seconds > 0 else f"run {active_batch.run_id} failed; see `fusion logs`",
        )

    def _handle_run_end(self, active_batch: ActiveBatch, status: RunStatus | None, message: str) -> bool:
        """Record the run, and finalize or retry its batch.

        `message` applies if nothing was loaded. `status` is None for a run that was lost.
        """
        run = RunRecord(
            self.pipeline.name,
            active_batch.attempt_id,
            active_batch.run_id,
            status or "lost",
            active_batch.phase_started_at,
            self.now,
            len(active_batch.items),
        )
        self.context.ledger.add_run(run)
        if not self.pipeline.publishes:
            if status is RunStatus.COMPLETED:
                return self._compare_and_swap(
                    transitions.finalize_all(self.context, self.pipeline, self.state, active_batch, ItemStatus.LOADED)
                )
            if not self.runner.capabilities.retries_failed_runs:
                item_status = ItemStatus.FAILED if status else ItemStatus.UNKNOWN
                return self._compare_and_swap(
                    transitions.finalize_all(
                        self.context, self.pipeline, self.state, active_batch, item_status, message
                    )
                )
        elif next_state := self._apply_publish_outcome(active_batch, is_completed=status is RunStatus.COMPLETED):
            return self._compare_and_swap(next_state)
        return self._schedule_retry(active_batch, message)

    def _apply_publish_outcome(self, active_batch: ActiveBatch, *, is_completed: bool) -> PipelineState | None:
        """Return the pipeline's next state, or None if publishing has recorded no final outcome for the batch."""
        outcome = self.context.history.get_batch_outcome(self.pipeline.name, active_batch.batch_id)
        if outcome is None or (outcome is Outcome.LOADED and self.pipeline.has_post_publish_steps and not is_completed):
            return None
        if outcome is Outcome.SUPERSEDED and active_batch.batch and active_batch.batch.target != "switch":
            # A switch whose run was considered lost may have committed.
            epoch = self.context.history.get_live_epoch(self.pipeline.name)
            if epoch > self.state.epoch:
                return transitions.begin_finalizing(replace(self.state, epoch=epoch, rebuild_epoch=0), active_batch, [])
        if (results := build_item_results(self.context, self.pipeline, active_batch, outcome)) is not None:
            return transitions.apply_results(self.pipeline, self.state, active_batch, results)
        return transitions.bisect_or_fail(
            self.context, self.pipeline, self.state, active_batch, OUTCOME_MESSAGES[outcome]
        )

    def _schedule_retry(
        self, active_batch: ActiveBatch, message: str, *, is_failure: bool = True, start_status_code: int = 0
    ) -> bool:
        backoff_batch = replace(
            active_batch,
            phase=BatchPhase.BACKOFF,
            phase_started_at=self.now,
            last_error=message,
            failure_count=active_batch.failure_count + is_failure,
            start_status_code=start_status_code,
        )
        if is_swapped := self._compare_and_swap(replace(self.state, active_batch=backoff_batch)):
            self._log_event("WARNING", LogEvent.ATTEMPT_FAILED, message, active_batch)
        return is_swapped

    def _retry_batch(self, active_batch: ActiveBatch, may_start: bool) -> bool:
        is_exhausted = active_batch.failure_count >= transitions.get_max_attempts(self.pipeline, active_batch)
        if not is_exhausted and not may_start:
            return False
        # Check again, because a transaction can commit after its run was stopped.
        if (
            active_batch.batch
            and self.pipeline.publishes
            and (next_state := self._apply_publish_outcome(active_batch, is_completed=False))
        ):
            return self._compare_and_swap(next_state)
        if is_exhausted:
            return self._compare_and_swap(self._handle_exhausted_attempts(active_batch))
        expected_arguments = {
            get_staged_argument_name(source.name, source.file_schema) for source in self.pipeline.sources
        }
        is_current = active_batch.batch is not None and expected_arguments <= active_batch.arguments.keys()
        phase = BatchPhase.STARTING if is_current else BatchPhase.PREPARING
        active_batch = replace(
            active_batch,
            phase=phase,
            phase_started_at=self.now,
            attempt_count=active_batch.attempt_count + 1,
            run_id="",
        )
        if not self._compare_and_swap(
            replace(self.state, active_batch=active_batch, last_dispatched_at=self.now), needs_run_slot=True
        ):
            return False
        return self._start_run(active_batch) if is_current else self._prepare_batch(active_batch)

    def _handle_exhausted_attempts(self, active_batch: ActiveBatch) -> PipelineState:
        context, pipeline = self.context, self.pipeline
        message = f"{active_batch.last_error} (after {active_batch.failure_count} attempt(s))"
        if (
            active_batch.batch
            and pipeline.has_post_publish_steps
            and context.history.get_batch_outcome(pipeline.name, active_batch.batch_id)
        ):
            results = [
                create_post_publish_failure(context, item, message, active_batch.attempt_id)
                for item in active_batch.items
            ]
            return transitions.begin_finalizing(self.state, active_batch, results)
        return transitions.bisect_or_fail(context, pipeline, self.state, active_batch, message)

    def _finalize_batch(self, active_batch: ActiveBatch) -> bool:
        context, pipeline, state = self.context, self.pipeline, self.state
        target = active_batch.batch.target if active_batch.batch else "live"
        if target != "shadow" and any(result.status is ItemStatus.LOADED for result in active_batch.results):
            trigger_downstream_pipelines(context, pipeline, active_batch.claimed_at)
            # The post-publish steps have just succeeded, so those of earlier loads may succeed too.
            enqueue_pending_retries(context, pipeline)
        if target == "switch":
            state = replace(state, epoch=context.history.get_live_epoch(pipeline.name), rebuild_epoch=0)
        for result in active_batch.results:
            save_pending_retry(context, pipeline, result)
            context.finalize_item(result)
        context.ledger.delete_staged(pipeline.name, active_batch.id)
        return self._compare_and_swap(replace(state, active_batch=None))

    def _has_free_run_slot(self, dispatch_state: DispatchState) -> bool:
        if self.pipeline.name in dispatch_state.paused_pipelines:
            return False
        if self.runner.max_active_runs is None:
            return True
        pipelines = self.context.manifest.pipelines
        active_batches = [
            dispatch_state.get_pipeline_state(pipeline.name).active_batch
            for pipeline in pipelines
            if pipeline.runner is self.pipeline.runner
        ]
        return (
            sum(active_batch.uses_run_slot for active_batch in active_batches if active_batch)
            < self.runner.max_active_runs
        )

    def _compare_and_swap(self, state: PipelineState, *, needs_run_slot: bool = False) -> bool:
        """Store `state`. Return False if another invocation changed this pipeline first, or took the last run slot."""
        pipeline_name, expected_token, state = (
            self.pipeline.name,
            self.state.write_token,
            replace(state, write_token=uuid4().hex),
        )

        def replace_pipeline_state(dispatch_state: DispatchState) -> DispatchState | None:
            if dispatch_state.get_pipeline_state(pipeline_name).write_token != expected_token or (
                needs_run_slot and not self._has_free_run_slot(dispatch_state)
            ):
                return None
            return replace(dispatch_state, pipeline_states=dispatch_state.pipeline_states | {pipeline_name: state})

        self.dispatch_state = self.context.ledger.update_state(DispatchState, replace_pipeline_state)
        return self.state.write_token == state.write_token

    def _log_event(self, severity: Severity, event: LogEvent, message: str, active_batch: ActiveBatch) -> None:
        pipeline_name = self.pipeline.name
        self.context.log(
            severity,
            event,
            f"{pipeline_name}: {message}",
            pipeline=pipeline_name,
            attempt=active_batch.attempt_id,
            run=active_batch.run_id,
        )
