"""The services and state of one function invocation."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from fusion_runtime.clients.clock import Clock
from fusion_runtime.clients.errors import ServiceError
from fusion_runtime.clients.load_history import LoadHistory
from fusion_runtime.clients.storage import StorageClient
from fusion_runtime.contract.manifest import FUNCTION_TIMEOUT_SECONDS, Manifest
from fusion_runtime.contract.pipeline_config import RunnerName
from fusion_runtime.contract.serialization import UnsupportedFormatError
from fusion_runtime.ingest.limits import InvalidFileError
from fusion_runtime.ledger.items import UNSUCCESSFUL_STATUSES, ErrorCode, ItemResult, ItemStatus, QueueItem
from fusion_runtime.ledger.store import Ledger
from fusion_runtime.log import JsonLogger, LogEvent, format_error_location
from fusion_runtime.runners.base import Runner, RunNotStartedError

# After this an invocation starts no more files, which leaves time to finish the largest one.
_SOFT_TIMEOUT_SECONDS = 240
_MAX_MESSAGE_LENGTH = 600  # a result must fit in an object's metadata
_EVENT_OVERRIDES = {"file_unknown": LogEvent.START_UNKNOWN, "run_refused": LogEvent.RUN_FAILED}


@dataclass
class DispatchContext:
    manifest: Manifest
    storage: StorageClient
    history: LoadHistory
    read_sheet: Callable[[str, str], list[list[Any]]]
    runners: Mapping[RunnerName, Runner]
    clock: Clock
    log: JsonLogger
    error_count: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self._started_at = self.clock.now()
        self.ledger = Ledger(
            self.storage, self.manifest.state_bucket, self.clock, self._started_at + FUNCTION_TIMEOUT_SECONDS
        )

    @property
    def has_time_left(self) -> bool:
        return self.clock.now() - self._started_at < _SOFT_TIMEOUT_SECONDS

    def create_result(
        self,
        item: QueueItem,
        status: ItemStatus,
        message: str = "",
        *,
        attempt_id: str = "",
        record_count: int | None = None,
        rejected_count: int | None = None,
        error_code: ErrorCode | None = None,
    ) -> ItemResult:
        message = "; ".join(filter(None, [message, item.warning]))
        return ItemResult(
            item,
            status,
            self.clock.now(),
            message[:_MAX_MESSAGE_LENGTH],
            attempt_id,
            record_count,
            rejected_count,
            error_code,
        )

    def finalize_item(self, result: ItemResult) -> None:
        """Log `result`, and then store it. In that order, a crash may repeat an alert but cannot lose one."""
        item = result.item
        event = f"{'file' if item.object_version else 'run'}_{result.status}"
        self.log(
            "ERROR" if result.status in UNSUCCESSFUL_STATUSES else "INFO",
            _EVENT_OVERRIDES.get(event, event),
            f"{item.pipeline}: {item.label}: {result.status}{f': {result.message}' if result.message else ''}",
            pipeline=item.pipeline,
            file=item.object_version.name if item.object_version else "",
            upload=item.id,
            attempt=result.attempt_id,
        )
        self.ledger.finalize_item(result)

    def report_error(self, error: Exception, pipeline_name: str = "") -> str:
        """Log `error` as an alert, and return the message. An unexpected error's own message is omitted."""
        is_expected = isinstance(error, ServiceError | UnsupportedFormatError | RunNotStartedError | InvalidFileError)
        return self.log_alert(str(error) if is_expected else format_error_location(error), pipeline_name)

    def log_alert(self, message: str, pipeline_name: str) -> str:
        self.error_count += 1
        self.log("ERROR", LogEvent.DISPATCH_ERROR, message, pipeline=pipeline_name)
        return message[:_MAX_MESSAGE_LENGTH]

    @contextmanager
    def log_and_suppress_errors(self, pipeline_name: str = "") -> Iterator[None]:
        """Log and suppress any exception, so that one pipeline or periodic task cannot block the others."""
        try:
            yield
        except Exception as error:
            self.report_error(error, pipeline_name)
