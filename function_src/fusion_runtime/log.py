"""Structured logging: one JSON object per line, which Cloud Logging parses. Alerts match on `event`."""

import json
import traceback
from enum import StrEnum
from typing import Literal

type Severity = Literal["INFO", "WARNING", "ERROR"]


class LogEvent(StrEnum):
    """Values of `event`, which alert policies and users' log filters match.

    A finalized item logs `file_STATUS`, or `run_STATUS` if it has no file. Only those that alert are listed here.
    """

    EVENT_IGNORED = "event_ignored"
    FILE_IGNORED = "file_ignored"
    FILE_QUEUED = "file_admitted"
    FILE_RECOVERED = "file_swept"
    FILE_REFUSED = "file_refused"
    FILE_FAILED = "file_failed"
    RUN_STARTED = "run_started"
    RUN_FAILED = "run_failed"
    START_UNANSWERED = "start_unanswered"
    START_UNKNOWN = "start_unknown"
    ATTEMPT_FAILED = "attempt_failed"
    UPLOAD_OVERDUE = "upload_overdue"
    DISPATCH_ERROR = "dispatch_error"
    TICK = "tick"


class JsonLogger:
    def __init__(self, stack_name: str) -> None:
        self._stack_name = stack_name

    def __call__(self, severity: Severity, event: str, message: str, **fields: object) -> None:
        entry = {"severity": severity, "event": event, "message": message, "stack": self._stack_name, **fields}
        print(json.dumps({key: value for key, value in entry.items() if value != ""}), flush=True)


def format_error_location(error: Exception) -> str:
    """Format the type and location of an unexpected `error`, without its message, which might quote a cell."""
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    locations = ", ".join(f"{frame.filename.rpartition('/')[2]}:{frame.lineno}" for frame in frames)
    return f"{type(error).__name__} at {locations}"
