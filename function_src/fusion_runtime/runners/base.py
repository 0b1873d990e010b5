"""The interface through which dispatch and the commands start, poll and inspect runs."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from http import HTTPStatus
from typing import Protocol

from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.contract.run_diagnostics import LogLine, StageRowCounts

# The argument that names the uploaded object, for a runner that does not read staged files.
OBJECT_NAME_ARGUMENT = "FileName"


class RunStatus(StrEnum):
    ACTIVE = "active"
    COMPLETED = "completed"
    FAILED = "failed"
    REJECTED = "rejected"  # accepted, but never executed because the runner was at capacity


class RunNotStartedError(Exception):
    """The runner's response proves that no run started. After a `ServiceError`, by contrast, one may have."""

    def __init__(self, message: str, status_code: int) -> None:
        super().__init__(message)
        self.status_code = status_code

    @property
    def is_throttled(self) -> bool:
        return self.status_code == HTTPStatus.TOO_MANY_REQUESTS


def is_start_rejected(status_code: int) -> bool:
    """Return whether this response to a start proves that no run started. After a 408 one may have."""
    return 400 <= status_code < 500 and status_code != HTTPStatus.REQUEST_TIMEOUT


@dataclass(frozen=True, kw_only=True)
class RunnerCapabilities:
    reads_staged_files: bool  # if false, uploads are not ingested, and a run gets `OBJECT_NAME_ARGUMENT`
    can_find_run: bool  # if false, an unanswered start ends its attempt at once
    retries_failed_runs: bool  # if false, a failed or lost run is final until `fusion retry`
    has_logs: bool


class Runner(Protocol):
    """A service that executes pipelines. Every method raises `ServiceError` if the service fails."""

    display_name: str
    capabilities: RunnerCapabilities
    max_active_runs: int | None  # over all of this runner's pipelines; None for no limit
    is_available: bool  # if false, uploads are ingested and stay queued, and no method may be called

    def start_run(self, pipeline: PipelineConfig, arguments: Mapping[str, str]) -> str:
        """Send exactly one start request, and return the run's id or raise `RunNotStartedError`."""

    def find_run(self, pipeline: PipelineConfig, attempt_id: str, since: float) -> str | None:
        """Return the id of the run of an attempt whose start was not answered."""

    def get_status(self, pipeline: PipelineConfig, run_id: str) -> RunStatus | None:
        """Return the run's status, or None if the runner does not list it yet."""

    def stop_run(self, pipeline: PipelineConfig, run_id: str) -> None:
        """Request that the run stop, without waiting for it."""

    def describe_progress(self, pipeline: PipelineConfig, run_id: str) -> str:
        """Return a short description of what an active run is doing, or an empty string."""

    def get_logs(self, pipeline: PipelineConfig, run_id: str) -> list[LogLine]:
        """Return the run's log, oldest line first."""

    def iter_stage_metrics(
        self, pipeline: PipelineConfig, run_ids: Iterable[str]
    ) -> Iterator[dict[str, StageRowCounts]]:
        """Yield the metrics of each run by stage name, or nothing if the runner has none."""
