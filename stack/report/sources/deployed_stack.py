"""The report data source for a deployed stack: its BigQuery tables, its load history, and Data Fusion's stage
counts.
"""

from dataclasses import replace
from datetime import UTC, datetime

from fusion_runtime.contract.batch import LOADS_TABLE, REJECTS_TABLE
from fusion_runtime.sql import render_bigquery
from stack.compiler.models import TableName
from stack.errors import FusionError
from stack.operate.deployed_stack import DeployedStack
from stack.operate.status import list_recent_runs
from stack.report.sources.base import MAX_RUN_COUNT, ReportDataSource, ReportRun


def create_deployed_source(deployed_stack: DeployedStack, pipeline: str) -> ReportDataSource:
    """Create the data source of `pipeline`. Unreadable runs or rejects produce warnings, so the charts still render."""
    manifest = deployed_stack.manifest
    loads_table, rejects_table = (
        TableName(manifest.project, manifest.control_dataset, name) for name in (LOADS_TABLE, REJECTS_TABLE)
    )
    warnings, unreadable_tables = list[str](), set()
    runs = {}
    try:
        for run in list_recent_runs(deployed_stack, pipeline, MAX_RUN_COUNT):
            duration_seconds = run.ended_at - run.started_at if run.ended_at else None
            started_at = datetime.fromtimestamp(run.started_at, UTC)
            runs[run.attempt_id] = ReportRun(
                run.attempt_id, started_at, run.status, duration_seconds, stage_counts=run.stage_counts
            )
            if run.stage_counts_error and not warnings:
                warnings.append(f"The report omits the stage row counts: {run.stage_counts_error}")
    except FusionError as error:
        warnings.append(f"The report omits the stage row counts: {error}")
    try:
        deployed_stack.run_query(render_bigquery(t"SELECT rule FROM {rejects_table} LIMIT 0"))
    except FusionError as error:
        warnings.append(f"The report omits the reject reasons: {error}")
        unreadable_tables.add(rejects_table)
    # A run can fail after it has published, so the load history overrides its status. An attempt's first row wins.
    loads_query = t"""
        SELECT attempt, outcome, loaded, rejected, UNIX_MICROS(finished_at) AS finished FROM {loads_table}
        WHERE pipeline = {pipeline} ORDER BY finished_at DESC LIMIT {MAX_RUN_COUNT}"""
    for load in deployed_stack.run_query(render_bigquery(loads_query)):
        default_run = ReportRun(load["attempt"], datetime.fromtimestamp(load["finished"] / 1e6, UTC), load["outcome"])
        runs[load["attempt"]] = replace(
            runs.get(load["attempt"], default_run),
            outcome=load["outcome"],
            loaded_count=load["loaded"],
            rejected_count=load["rejected"],
        )
    latest_runs = sorted(runs.values(), key=lambda run: run.started_at, reverse=True)[:MAX_RUN_COUNT]
    return ReportDataSource(
        f"Stack {manifest.stack}",
        deployed_stack.run_query,
        lambda name: name not in unreadable_tables,
        rejects_table,
        latest_runs,
        warnings,
    )
