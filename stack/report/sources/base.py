"""The data source of a report. Both implementations accept BigQuery SQL, so each query is written once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from stack.compiler.models import TableName

type ReportQueryFunction = Callable[[str], list[dict[str, Any]]]

MAX_RUN_COUNT = 8


@dataclass(frozen=True)
class ReportRun:
    """A run in the report's history."""

    attempt_id: str
    started_at: datetime  # in UTC
    outcome: str  # an `Outcome`, or `refused`, `failed`, `lost`, `running` or `completed`
    duration_seconds: float | None = None
    loaded_count: int | None = None
    rejected_count: int | None = None
    file_names: Sequence[str] = ()
    error_message: str = ""  # never a message that could quote a cell
    # input, output and rejected rows
    stage_counts: Mapping[str, tuple[int, int, int]] = field(default_factory=dict)


@dataclass(frozen=True)
class ReportDataSource:
    label: str
    run_query: ReportQueryFunction
    has_table: Callable[[TableName], bool]
    rejects_table: TableName
    runs: Sequence[ReportRun]  # newest first
    warnings: Sequence[str] = ()  # about unreadable data; printed on the terminal, and not on the page
