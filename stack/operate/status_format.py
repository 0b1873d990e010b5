"""Formats a pipeline's status as text or JSON."""

from collections.abc import Sequence
from textwrap import shorten

from fusion_runtime.ledger.items import QueueItemKind
from stack.formatting import align_columns, escape_unprintable, format_unix_time
from stack.operate.status import FileView, PipelineView, RunView


def serialize_status(status: PipelineView) -> dict[str, object]:
    """Convert `status` to the documented keys of `fusion status --json`."""
    return {
        "pipeline": status.pipeline,
        "paused": status.is_paused,
        "activity": status.activity,
        "fates": status.status_counts,
        "files": list(map(_serialize_file, status.files)),
        "runs": list(map(_serialize_run, status.runs)),
    }


def _serialize_file(file: FileView) -> dict[str, object]:
    return {
        "id": file.id,
        "kind": file.kind,
        "name": file.name,
        "time": file.time,
        "fate": file.status,
        "cause": file.message,
        "attempt": file.attempt_id,
        "records": file.record_count,
        "rejected": file.rejected_count,
    }


def _serialize_run(run: RunView) -> dict[str, object]:
    return {
        "attempt": run.attempt_id,
        "run_id": run.run_id,
        "status": run.status,
        "started_at": run.started_at,
        "ended_at": run.ended_at,
        "stages": run.stage_counts,
        "stages_error": run.stage_counts_error,
    }


def format_status(status: PipelineView) -> str:
    totals = ", ".join(f"{count:,} {file_status}" for file_status, count in sorted(status.status_counts.items()))
    lines = [f"{status.pipeline}: {'paused, ' if status.is_paused else ''}{escape_unprintable(status.activity)}"]
    if status.files:
        rows = [
            (format_unix_time(file.time), file.status, _format_file_name(file), format_file_details(file))
            for file in status.files
        ]
        lines += _indent_table([("UTC", "STATUS", "FILE OR REQUEST", ""), *rows], "  ")
        lines.append(f"  Total: {totals}.")
    for run in status.runs:
        lines += format_run_lines(run)
    return "\n".join(lines)


def format_file_details(file: FileView) -> str:
    counts = (
        [f"{file.record_count:,} records, {file.rejected_count or 0:,} rejected"]
        if file.record_count is not None
        else []
    )
    return escape_unprintable("; ".join(filter(None, [*counts, file.message])))


def format_run_lines(run: RunView) -> list[str]:
    duration = f" after {run.ended_at - run.started_at:,.0f} s" if run.ended_at else ""
    rows = [
        (escape_unprintable(stage), *(f"{count:,}" for count in counts)) for stage, counts in run.stage_counts.items()
    ]
    stages = _indent_table([("STAGE", "IN", "OUT", "REJECTED"), *rows], "    ") if rows else []
    if run.stage_counts_error:
        stages = [f"    Stage counts are unavailable: {shorten(escape_unprintable(run.stage_counts_error), 300)}"]
    return [
        f"  Run {run.run_id or run.attempt_id}, started {format_unix_time(run.started_at)}: {run.status}{duration}",
        *stages,
    ]


def _format_file_name(file: FileView) -> str:
    templates = {QueueItemKind.UPLOAD: "{}", QueueItemKind.CORRECTION: "{} (corrections)"}
    return templates.get(QueueItemKind(file.kind), "({})").format(escape_unprintable(file.name))


def _indent_table(rows: Sequence[Sequence[str]], indent: str) -> list[str]:
    return [indent + line for line in align_columns(rows)]
