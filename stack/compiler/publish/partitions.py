"""Checks and filters that keep the publishing script within BigQuery's partition limits."""

import math
from collections.abc import Iterator
from string.templatelib import Template

from fusion_runtime.contract.batch import MAX_JOB_PARTITIONS, MAX_TABLE_PARTITIONS, Outcome
from fusion_runtime.sql import join_templates
from stack.compiler.models import TableName
from stack.compiler.publish.statements import EPOCH, TARGET, build_if, build_loaded_condition
from stack.compiler.stages.sinks import TableOutput

# The length of a partition's id in ISO 8601. BigQuery partitions only the years 1960 to 2159, so months and years
# cannot reach either limit.
_ID_LENGTHS = {"hour": len("2024-01-31 23"), "day": len("2024-01-31")}
# A window around the current time that is narrower than MAX_TABLE_PARTITIONS.
_PAST_PARTITION_COUNT, _FUTURE_PARTITION_COUNT = 9000, 900


def build_partition_check(output: TableOutput) -> Iterator[Template]:
    """Build the statements that set the outcome to `too_many_partitions` if BigQuery would reject the write."""
    if not _can_exceed_limits(output):
        return
    staged_rows, stored_rows = t"{output.rows_sql:sql}", t"{output.table}"
    staged_ids = _build_ids_query(output, staged_rows)
    yield _build_count_check(staged_ids, MAX_JOB_PARTITIONS)
    if output.sink.mode == "replace":
        return
    # Counting the table's partitions bills the whole column. This probe bills only the rows outside the window.
    column, unit = output.sink.partition_by, output.sink.partition_unit.upper()
    type_name = next(field.type.kind.upper() for field in output.schema if field.name == column)
    start, end = (
        t"CAST({function:sql}(CURRENT_TIMESTAMP(), INTERVAL {count} {unit:sql}) AS {type_name:sql})"
        for function, count in (("TIMESTAMP_SUB", _PAST_PARTITION_COUNT), ("TIMESTAMP_ADD", _FUTURE_PARTITION_COUNT))
    )
    probes = [
        t"EXISTS (SELECT 1 FROM {rows} WHERE {column:id} < {start} OR {column:id} > {end})"
        for rows in (staged_rows, stored_rows)
    ]
    all_ids = t"{staged_ids} UNION DISTINCT {_build_ids_query(output, stored_rows)}"
    keeps_stored_rows = build_loaded_condition(t"{TARGET} = 'live' AND live_epoch = {EPOCH}")
    condition = t"{keeps_stored_rows}\n  AND ({join_templates('\n  OR ', probes)})"
    yield build_if((condition, [_build_count_check(all_ids, MAX_TABLE_PARTITIONS)]))


def list_partition_filters(output: TableOutput, table: TableName) -> list[Template]:
    """List WHERE clauses that split `table` into parts, each within the partition limit of one statement."""
    if not _can_exceed_limits(output):
        return [t""]
    part_count = math.ceil(MAX_TABLE_PARTITIONS / MAX_JOB_PARTITIONS)
    numbered_ids = t"SELECT id, ROW_NUMBER() OVER (ORDER BY id) AS number FROM ({_build_ids_query(output, t'{table}')})"
    partition_id = _build_partition_id(output)
    return [
        t"\nWHERE {partition_id} IN (SELECT id FROM ({numbered_ids}) WHERE MOD(number, {part_count}) = {part_index})"
        for part_index in range(part_count)
    ]


def _can_exceed_limits(output: TableOutput) -> bool:
    return output.sink.partition_by is not None and output.sink.partition_unit in _ID_LENGTHS


def _build_count_check(ids_query: Template, max_count: int) -> Template:
    return t"""UPDATE fusion_verdict SET outcome = {Outcome.TOO_MANY_PARTITIONS}
WHERE outcome = {Outcome.LOADED} AND (SELECT COUNT(*) FROM ({ids_query})) > {max_count}"""


def _build_ids_query(output: TableOutput, rows: Template) -> Template:
    return t"SELECT DISTINCT {_build_partition_id(output)} AS id FROM {rows}"


def _build_partition_id(output: TableOutput) -> Template:
    """Build a row's partition id. Nulls share one partition, and values outside the partitioned years share another."""
    text = t"SUBSTR(CAST({output.sink.partition_by:id} AS STRING), 1, {_ID_LENGTHS[output.sink.partition_unit]})"
    return t"CASE WHEN {text} BETWEEN '1960' AND '2160' THEN {text} WHEN {text} IS NULL THEN 'null' ELSE 'other' END"
