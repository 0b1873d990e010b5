"""Reads the outcome of a local run from the control tables, and describes it."""

from collections.abc import Iterator
from functools import partial
from string.templatelib import Template
from typing import Any

from fusion_runtime.clients.load_history import LoadHistory
from fusion_runtime.contract.batch import MAX_JOB_PARTITIONS, MAX_TABLE_PARTITIONS, Outcome
from stack.cdap.graph import PipelineGraph, StageType
from stack.compiler.models import CompiledPipeline, TableName
from stack.compiler.project import LOCAL_TARGET
from stack.engine.database import Database
from stack.formatting import format_count
from stack.local.run_history import LocalRunResult
from stack.sql.duckdb import render_duckdb


def open_load_history(database: Database) -> LoadHistory:
    def execute_query(query: Template) -> Iterator[tuple[Any, ...]]:
        database.execute(render_duckdb(query))
        return database.iter_result_rows()

    return LoadHistory(execute_query, partial(database.get_table_sql, LOCAL_TARGET.control_dataset))


def get_last_load_position(database: Database, pipeline_name: str) -> tuple[int, int]:
    """Return the epoch of the pipeline's tables, and the time of its newest upload in microseconds."""
    history = open_load_history(database)
    return history.get_live_epoch(pipeline_name), history.get_newest_upload_micros(pipeline_name)


def is_duplicate(database: Database, pipeline: CompiledPipeline, attempt_id: str) -> bool:
    """Return whether an earlier load had the same primary file as `attempt_id`."""
    if not pipeline.route.appends or pipeline.route.skips_duplicates:
        return False
    history = open_load_history(database)
    digests = [load.digest for load in history.list_attempt_files(pipeline.name, attempt_id) if load.is_primary]
    loads = history.find_loaded_files(pipeline.name, history.get_live_epoch(pipeline.name), [], digests)
    return any(load.attempt_id != attempt_id for load in loads)


def count_replaced_rows(database: Database, pipeline: CompiledPipeline) -> dict[TableName, int]:
    return {
        requirement.name: count_rows(database, requirement.name)
        for requirement in pipeline.tables
        if requirement.mode == "replace"
    }


def describe_shrinkage(database: Database, row_counts_before: dict[TableName, int]) -> list[str]:
    """Return a warning for each table that lost at least half of its rows, which `max_shrink` allows for a small
    one.
    """
    counts = (
        (table, old_count, count_rows(database, table)) for table, old_count in row_counts_before.items() if old_count
    )
    return [
        f"Warning: {table} had {format_count(old_count, 'row')}, and this load replaced them with {new_count:,}."
        for table, old_count, new_count in counts
        if 2 * new_count <= old_count
    ]


def count_rows(database: Database, table: TableName) -> int:
    return int(
        database.fetch_all(
            render_duckdb(t"SELECT count(*) FROM {database.get_table_sql(table.dataset, table.table):sql}")
        )[0][0]
    )


def describe_outcome(database: Database, pipeline: CompiledPipeline, run: LocalRunResult) -> str:
    if run.outcome == Outcome.ALREADY_LOADED:
        return "The same content has been loaded already, so it was not appended again."
    if run.outcome == Outcome.SUPERSEDED:
        return "A newer file has been loaded since the one that this corrects."
    if run.outcome == Outcome.TOO_FEW_ROWS:
        max_min_rows = max(sink.min_rows for sink in pipeline.spec.sinks)
        if max_min_rows == 1:
            return "No valid row is left, and an empty result never replaces a table."
        minimums = ", ".join(
            f"{sink.min_rows:,} for {sink.table}" for sink in pipeline.spec.sinks if sink.mode == "replace"
        )
        return f"Too few rows are left to replace a table: min_rows is {minimums}."
    if run.outcome == Outcome.OVER_MAX_SHRINK:
        limits = ", ".join(
            f"{sink.max_shrink:g} for {sink.table}" for sink in pipeline.spec.sinks if sink.mode == "replace"
        )
        return (
            f"The load would remove more of a table's rows than max_shrink allows ({limits}), as a truncated file "
            "does. To accept this one load, add --allow-shrink."
        )
    if run.outcome == Outcome.EMPTY_LOOKUP:
        return "A side input of an inner join has no rows, so every row would be dropped. Fill it, and run again."
    if run.outcome == Outcome.TOO_MANY_PARTITIONS:
        return (
            f"BigQuery allows {MAX_JOB_PARTITIONS:,} partitions in a load and {MAX_TABLE_PARTITIONS:,} in a table. "
            "Use a larger partition_unit."
        )
    if run.outcome == Outcome.AMBIGUOUS_KEY:
        keys = " or ".join(f"{', '.join(sink.key)} of {sink.table}" for sink in pipeline.spec.sinks if sink.key)
        return (
            f"Different rows have the same key ({keys}), and none is from a later record. "
            "Widen the key, or choose a row with 'deduplicate' and 'keep'."
        )
    threshold = pipeline.spec.rejects
    limits = f"max_share {threshold.max_share:g}" + (
        "" if threshold.max_rows is None else f", max_rows {threshold.max_rows:,}"
    )
    reject_summary = format_count(run.rejected_count, "rejected row")
    for load in open_load_history(database).list_attempt_files(pipeline.name, run.attempt_id):
        if load.rejected_count == run.rejected_count > 0:
            reject_summary = f"{run.rejected_count:,} rejected of {format_count(load.record_count, 'record')}"
    return f"Over the reject budget ({limits}): {reject_summary}."


def count_written_rows(graph: PipelineGraph, run: LocalRunResult) -> int:
    """Count the valid rows that were written to sinks other than the staging tables."""
    error_stage_names: set[str] = set()
    for stage in graph.stages:
        if stage.type == StageType.ERROR_TRANSFORM or (stage.inputs and error_stage_names.issuperset(stage.inputs)):
            error_stage_names.add(stage.name)
    sink_names = {
        stage.name
        for stage in graph.stages
        if stage.type == StageType.SINK
        and stage.plugin != "Trash"
        and stage.properties.get("dataset") != LOCAL_TARGET.staging_dataset
    }
    return sum(
        stage.input_count for stage in run.stages if stage.name in sink_names - error_stage_names and not stage.note
    )
