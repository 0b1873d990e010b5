"""The report data source for the local workspace."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import PurePath

from fusion_runtime.contract.batch import REJECTS_TABLE
from stack.compiler.models import CompileTarget, TableName
from stack.local import run_history
from stack.local.workspace import Workspace
from stack.report.sources.base import MAX_RUN_COUNT, ReportDataSource, ReportRun


@contextmanager
def open_workspace_source(workspace: Workspace, pipeline: str) -> Iterator[ReportDataSource]:
    """Yield the data source of `pipeline`. Hold the workspace lock, so that its tables and runs are consistent."""
    with workspace.open_for_reading() as db:
        yield ReportDataSource(
            "Local run",
            db.execute_bigquery,
            lambda name: db.get_table_schema(name.dataset, name.table) is not None,
            TableName(CompileTarget.project, CompileTarget.control_dataset, REJECTS_TABLE),
            [_to_report_run(run) for run in run_history.list_runs(workspace, pipeline, MAX_RUN_COUNT)],
        )


def _to_report_run(run: run_history.LocalRunResult) -> ReportRun:
    return ReportRun(
        run.attempt_id,
        datetime.fromisoformat(run.started_at),
        run.outcome,
        run.duration_seconds,
        run.loaded_count,
        run.rejected_count,
        [PurePath(path).name for path in run.files.values()],
        # A stage's error message may quote a cell.
        "" if run.outcome == "failed" else run.reason,
        {stage.name: (stage.input_count, stage.output_count, stage.rejected_count) for stage in run.stages},
    )
