"""The log lines and row counts that a runner reports for a run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LogLine:
    time: float  # epoch seconds
    level: str  # TRACE, DEBUG, INFO, WARN or ERROR
    message: str
    trace: str = ""


@dataclass(frozen=True)
class StageRowCounts:
    input_count: int
    output_count: int
    rejected_count: int
