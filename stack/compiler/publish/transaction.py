"""The publishing transaction: a BigQuery script, which the local engine also runs.

`identifiers` has validated every name in it, and `fusion_runtime` generates the value of every macro, so neither the
content nor the name of a user's file is ever part of the SQL.
"""

from collections.abc import Callable, Iterator
from functools import partial
from string.templatelib import Template

from fusion_runtime.contract.batch import FAILED_OUTCOMES, PUBLISH_ERROR_PREFIX, BatchArgument, Outcome
from fusion_runtime.contract.staged_schema import FILE_COLUMN, RECORD_COLUMN, RULE_COLUMN, STAGE_COLUMN, UPLOAD_COLUMN
from fusion_runtime.sql import join_templates, render_bigquery
from stack.compiler.models import TableName, TableRequirement
from stack.compiler.publish.config import PublishConfig
from stack.compiler.publish.control_tables import build_history_tables, build_shadow_name
from stack.compiler.publish.outcome import build_outcome_statements
from stack.compiler.publish.partitions import list_partition_filters
from stack.compiler.publish.statements import EPOCH, TARGET, build_if, build_loaded_condition
from stack.compiler.publish.upsert import build_upsert
from stack.schema.types import get_column_names

_IS_CURRENT_ATTEMPT = t"attempt = {BatchArgument.ATTEMPT.macro}"


def build_publish_script(config: PublishConfig) -> str:
    claim_tables = [table.name for table in config.claim_tables]
    body = [*build_outcome_statements(config), *_build_table_writes(config), *_build_history_inserts(config)]
    statements = [
        # The plugin dry-runs the script, and a dry run stops at the first IF, before any temporary table.
        # The INSERT is outside the transaction, since two transactions that only insert would not conflict.
        *(
            build_if((t"NOT EXISTS (SELECT 1 FROM {table})", [t"INSERT INTO {table} (attempt) VALUES ('')"]))
            for table in claim_tables
        ),
        *_build_shadow_creation(config),
        t"BEGIN TRANSACTION",
        *(t"UPDATE {table} SET {_IS_CURRENT_ATTEMPT} WHERE TRUE" for table in claim_tables),
        # After a backend error the plugin reruns the script, which may have committed.
        build_if((t"NOT EXISTS (SELECT 1 {config.from_loads} AND {_IS_CURRENT_ATTEMPT})", body)),
        t"COMMIT TRANSACTION",
        _build_result_query(config),
    ]
    return render_bigquery(join_templates(";\n\n", statements))


def _build_shadow_creation(config: PublishConfig) -> Iterator[Template]:
    """Build the statement that creates a rebuild's shadow tables. A transaction may not create a permanent table."""
    if not _has_shadow_tables(config):
        return
    creations = [
        t"CREATE TABLE IF NOT EXISTS {_get_shadow_table(config, table)} AS\nSELECT {columns:id} FROM {table} LIMIT 0"
        for table, columns in _get_columns_by_table(config).items()
    ]
    # Only before the first load. A shadow table that expires later must fail the rebuild, and not restart empty.
    is_first_load = t"NOT EXISTS (SELECT 1 {config.from_loads} AND outcome = {Outcome.LOADED} AND epoch = {EPOCH})"
    yield build_if((t"{TARGET} = 'shadow'", [build_if((is_first_load, creations))]))


def _build_table_writes(config: PublishConfig) -> Iterator[Template]:
    """Build the IF statement that writes the sinks' tables, writes their shadow tables, or switches to those."""
    if not config.table_outputs:
        return
    truncations = [t"TRUNCATE TABLE {table}" for table in _get_columns_by_table(config)]
    live_writes = list(_build_sink_writes(config, lambda table: table))
    if config.pipeline_config.can_rebuild and config.pipeline_config.batching != "newest":
        live_writes.insert(0, build_if((build_loaded_condition(t"live_epoch < {EPOCH}"), truncations)))
    writes_by_target = {"live": live_writes}
    if _has_shadow_tables(config):
        writes_by_target["shadow"] = list(_build_sink_writes(config, partial(_get_shadow_table, config)))
        writes_by_target["switch"] = [*truncations, *_build_shadow_copies(config)]
    yield build_if(*((build_loaded_condition(t"{TARGET} = {name}"), body) for name, body in writes_by_target.items()))


def _build_sink_writes(config: PublishConfig, resolve_table: Callable[[TableName], TableName]) -> Iterator[Template]:
    """Build each table sink's statements. `resolve_table` maps a live table to the table to write."""
    for output in config.table_outputs:
        table, columns = resolve_table(output.table), get_column_names(output.schema)
        insert = t"INSERT INTO {table} ({columns:id})\nSELECT {columns:id} FROM {output.rows_sql:sql}"
        if output.sink.mode == "upsert":
            keys_table = resolve_table(config.keys_table.name)
            yield from build_upsert(
                output, config.upsert_outputs.index(output), table, keys_table, config.pipeline_config
            )
        elif output.sink.mode == "replace" and config.pipeline_config.batching == "newest":
            yield from (t"TRUNCATE TABLE {table}", insert)
        elif output.sink.mode == "replace":
            yield build_if((build_loaded_condition(t"NOT is_stale"), [t"TRUNCATE TABLE {table}", insert]))
        else:
            yield insert + config.build_new_rows_filter(output)


def _build_shadow_copies(config: PublishConfig) -> Iterator[Template]:
    outputs = {output.table: output for output in config.table_outputs}
    for table, columns in _get_columns_by_table(config).items():
        shadow_table = _get_shadow_table(config, table)
        for where_clause in list_partition_filters(outputs[table], shadow_table) if table in outputs else [t""]:
            yield t"INSERT INTO {table} ({columns:id})\nSELECT {columns:id} FROM {shadow_table}{where_clause}"


def _get_columns_by_table(config: PublishConfig) -> dict[TableName, list[str]]:
    """Return the column names of each table that a load writes, other than the load history."""
    columns_by_table = {output.table: get_column_names(output.schema) for output in config.table_outputs}
    if config.upsert_outputs:
        columns_by_table[config.keys_table.name] = get_column_names(config.keys_table.schema)
    return columns_by_table


def _has_shadow_tables(config: PublishConfig) -> bool:
    route = config.pipeline_config
    has_upload_source = any(source.kind == "upload" for source in route.sources)
    return bool(config.table_outputs) and route.can_rebuild and route.batching != "newest" and has_upload_source


def _get_shadow_table(config: PublishConfig, table: TableName) -> TableName:
    return build_shadow_name(config.target, config.pipeline, table)


def _build_history_inserts(config: PublishConfig) -> Iterator[Template]:
    """Build the statements that record the attempt, its files and its rejects in the control tables."""
    loads_table, load_files_table, rejects_table = build_history_tables(config.target)
    attempt_key = t"{config.pipeline}, {BatchArgument.BATCH.macro}, {BatchArgument.ATTEMPT.macro}, {EPOCH}"
    yield t"""{_build_insert_clause(loads_table)}
SELECT {attempt_key}, {BatchArgument.NEWEST.macro}, outcome,
  IF(outcome = {Outcome.LOADED}, row_count, 0), main_rejected + side_rejected, CURRENT_TIMESTAMP(),
  {TARGET} = 'shadow'
FROM fusion_verdict"""
    yield t"""{_build_insert_clause(load_files_table)}
SELECT {attempt_key}, upload, digest,
  IF(faulty > 0 AND NOT is_repeat AND outcome != {Outcome.SUPERSEDED},
    COALESCE(fault, {Outcome.HELD_BACK}), outcome),
  records, rejected, CURRENT_TIMESTAMP()
FROM fusion_files CROSS JOIN fusion_verdict"""
    for rejects in config.rejects:
        columns = get_column_names(rejects.schema)
        origin = t"{[UPLOAD_COLUMN, FILE_COLUMN, RECORD_COLUMN]:sql}"
        if not rejects.is_from_file:
            file_name = t"{FILE_COLUMN:sql}" if FILE_COLUMN in columns else t"CAST(NULL AS STRING)"
            origin = t"CAST(NULL AS STRING), {file_name}, CAST(NULL AS INT64)"
        cell_columns = [name for name in columns if name not in (UPLOAD_COLUMN, FILE_COLUMN, RECORD_COLUMN)]
        yield t"""{_build_insert_clause(rejects_table)}
SELECT {config.pipeline}, {BatchArgument.ATTEMPT.macro}, {STAGE_COLUMN:sql}, {origin}, {RULE_COLUMN:sql},
  TO_JSON_STRING(STRUCT({cell_columns:id})), CURRENT_TIMESTAMP()
FROM {rejects.staging_table} WHERE NOT EXISTS (SELECT 1 FROM fusion_verdict WHERE is_repeat)"""


def _build_insert_clause(table: TableRequirement) -> Template:
    return t"INSERT INTO {table.name} ({get_column_names(table.schema):sql})"


def _build_result_query(config: PublishConfig) -> Template:
    """Build the query that fails the run, after its history is committed, if a guard rejected the batch."""
    is_failure = t"outcome IN ({FAILED_OUTCOMES})"
    if config.pipeline_config.writes_directories:
        # The next stage would move this attempt's files into the output directory.
        is_failure = t"load_count = 0"
    return t"""SELECT IF({is_failure}, ERROR(CONCAT({PUBLISH_ERROR_PREFIX}, outcome)), outcome) AS outcome
FROM (
  SELECT MAX(IF({_IS_CURRENT_ATTEMPT}, outcome, NULL)) AS outcome,
    COUNT(IF(outcome = {Outcome.LOADED}, 1, NULL)) AS load_count
  {config.from_loads} AND batch = {BatchArgument.BATCH.macro}
)"""
