"""The two mutable ledger objects, each updated by compare-and-swap. Neither grows with the stack's history."""

import hashlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

from fusion_runtime.contract.batch import Batch
from fusion_runtime.contract.serialization import stored_as
from fusion_runtime.ledger.items import ItemResult, QueueItem


def create_batch_id(state_bucket: str, pipeline_name: str, batch_number: int, now: float) -> str:
    """Create an id that is also unique across stacks.

    It names a directory that a run clears, and two stacks may write to one bucket.
    """
    suffix = hashlib.sha256(f"{state_bucket} {pipeline_name} {batch_number}".encode()).hexdigest()[:8]
    return f"{datetime.fromtimestamp(now, UTC):%Y%m%d_%H%M%S}_{suffix}"


def parse_batch_time(batch_id: str) -> datetime:
    return datetime.strptime(batch_id.rpartition("_")[0], "%Y%m%d_%H%M%S").replace(tzinfo=UTC)


class BatchPhase(StrEnum):
    PREPARING = "preparing"  # one invocation is staging the batch's files
    STARTING = "starting"  # the start request is about to be sent, or had no response
    RUNNING = "running"
    BACKOFF = "resting"  # waiting for the next attempt
    FINALIZING = "settling"  # the results are known, and are being written to the ledger


@dataclass(frozen=True)
class ActiveBatch:
    """A batch that dispatch has claimed and not yet finalized. Its id is the same in every attempt."""

    id: str
    items: tuple[QueueItem, ...]
    phase: BatchPhase
    phase_started_at: Annotated[float, stored_as("since")]
    claimed_at: Annotated[float, stored_as("began")]
    is_bisection_group: Annotated[bool, stored_as("suspect")] = False  # a subset of a batch that failed
    attempt_count: Annotated[int, stored_as("tries")] = 1
    failure_count: Annotated[int, stored_as("failures")] = 0  # attempts that count toward `max_attempts`
    last_error: Annotated[str, stored_as("cause")] = ""
    batch: Batch | None = None
    arguments: dict[str, str] = field(default_factory=dict)  # the staged paths and the request's arguments
    run_id: Annotated[str, stored_as("run")] = ""
    results: Annotated[tuple[ItemResult, ...], stored_as("records")] = ()
    start_status_code: int = 0  # the HTTP status, if the runner rejected the start of the last attempt

    @property
    def attempt_id(self) -> str:
        return f"{self.id}_{self.attempt_count}"

    @property
    def batch_id(self) -> str:
        """The id under which publishing records it: its own, or that of the batch whose post-publish steps it
        repeats.
        """
        return self.batch.id if self.batch else self.id

    @property
    def uses_run_slot(self) -> bool:
        return self.phase in (BatchPhase.PREPARING, BatchPhase.STARTING, BatchPhase.RUNNING)


@dataclass(frozen=True)
class PipelineState:
    """The dispatch state of one pipeline, which has at most one active batch."""

    active_batch: Annotated[ActiveBatch | None, stored_as("work")] = None
    batch_count: Annotated[int, stored_as("batches")] = 0
    # The pipeline that has waited longest gets the next free run slot.
    last_dispatched_at: Annotated[float, stored_as("served_at")] = 0
    epoch: int = 0  # of the live tables
    rebuild_epoch: int = 0  # of the shadow tables, while a rebuild is in progress
    last_rebuild_epoch: int = 0  # an abandoned rebuild's epoch is never reused
    # The file that is loaded in a replacing pipeline's tables.
    current_file: Annotated[QueueItem | None, stored_as("current")] = None
    # The item keys of a failed batch, in the groups to try next.
    bisection_groups: Annotated[tuple[tuple[str, ...], ...], stored_as("suspects")] = ()
    # The number of bisection groups that have failed since one last loaded.
    consecutive_failure_count: Annotated[int, stored_as("strikes")] = 0
    # Unique to each write, so that a writer whose response was lost can detect that it succeeded.
    write_token: Annotated[str, stored_as("writer")] = ""


@dataclass(frozen=True)
class DispatchState:
    """The state of all pipelines. It is one object, so that one write claims a batch and enforces `max_runs`."""

    written_at: float = 0
    pipeline_states: Annotated[dict[str, PipelineState], stored_as("lanes")] = field(default_factory=dict)
    paused_pipelines: Annotated[tuple[str, ...], stored_as("paused")] = ()

    def get_pipeline_state(self, pipeline_name: str) -> PipelineState:
        return self.pipeline_states.get(pipeline_name, PipelineState())


@dataclass(frozen=True)
class ScanCursor:
    """The position of the reconciliation scan, which reads one page of the upload bucket per tick.

    A full pass examines the objects that were created from `since` to `until`.
    """

    since: float
    until: float
    page_token: Annotated[str, stored_as("page")] = ""


@dataclass(frozen=True)
class SchedulerState:
    """The progress of the periodic tasks."""

    written_at: float = 0
    scheduled_until: float = 0
    scan_cursor: Annotated[ScanCursor | None, stored_as("sweep")] = None
    # The time at which each pipeline's next upload becomes overdue.
    upload_deadlines: Annotated[dict[str, float], stored_as("expected_by")] = field(default_factory=dict)
