"""The upsert statements of the publishing transaction. `identifiers` reserves the aliases that they use."""

from collections.abc import Iterator
from string.templatelib import Template

from fusion_runtime.contract.batch import BatchArgument
from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.contract.staged_schema import RECORD_COLUMN, UPLOAD_COLUMN, UPLOAD_ID_LENGTH
from fusion_runtime.sql import join_templates
from stack.compiler.builder import OTHER_INPUT
from stack.compiler.models import TableName
from stack.compiler.publish.statements import build_block, build_if, build_temporary_table
from stack.compiler.stages.sinks import TableOutput
from stack.schema.types import STRING, get_column_names

_NO_RECORD = "0" * 12  # the record number in the position of a row that belongs to no single file
_IS_STALE = t"_winner._absent._position"  # a newer record has set the key, so the row sets only optional columns


def build_duplicate_key_tables(outputs: list[TableOutput]) -> Iterator[Template]:
    """Build the temporary tables of each upsert's duplicate keys. Only those need sorting, the main cost of an upsert.

    `fusion_ambiguous` has the keys with different rows at their last position, where the choice would be arbitrary.
    """
    ambiguous_queries = []
    for index, output in enumerate(outputs):
        rows, table_name = _build_keyed_rows(output), _get_duplicate_keys_table(index)
        yield build_temporary_table(table_name, t"SELECT _key FROM {rows} GROUP BY _key HAVING COUNT(*) > 1")
        ambiguous_queries.append(t"""SELECT _key FROM (
  SELECT * FROM {rows} WHERE _key IN (SELECT _key FROM {table_name:sql})
  QUALIFY RANK() OVER (PARTITION BY _key ORDER BY _position DESC) = 1
)
GROUP BY _key HAVING COUNT(DISTINCT TO_JSON_STRING(STRUCT({get_column_names(output.schema):id}))) > 1""")
    if ambiguous_queries:
        yield build_temporary_table("fusion_ambiguous", join_templates("\nUNION ALL\n", ambiguous_queries))


def build_upsert(
    output: TableOutput, upsert_index: int, table: TableName, keys_table: TableName, pipeline_config: PipelineConfig
) -> Iterator[Template]:
    """Build the statements that upsert into `table`. The newest file's last record wins, even across batches."""
    sink_id, columns = str(output.table), get_column_names(output.schema)
    if pipeline_config.sources and pipeline_config.sources[0].kind != "direct":
        yield from _build_key_normalization(output, table, keys_table)
    yield build_temporary_table("fusion_winners", _build_latest_rows_query(output, upsert_index, keys_table))
    is_match = join_templates(" AND ", (t"_kept.{key:id} = _winner.{key:id}" for key in output.sink.key))
    declarations = []
    if (partition_column := output.sink.partition_by) in output.sink.key:
        # BigQuery prunes partitions by a variable, and not by a join or a subquery.
        declarations = [
            t"DECLARE _min_partition DEFAULT (SELECT MIN({partition_column:id}) FROM fusion_winners)",
            t"DECLARE _max_partition DEFAULT (SELECT MAX({partition_column:id}) FROM fusion_winners)",
        ]
        is_match += t" AND _kept.{partition_column:id} BETWEEN _min_partition AND _max_partition"
    assignments = [t"{name:id} = {_build_new_value(output, name)}" for name in columns]
    is_new_key = t"NOT EXISTS (SELECT 1 FROM {table} AS _kept WHERE {is_match})"
    if output.optional_fields:
        is_new_key += t" AND NOT {_IS_STALE}"
    writes = [
        # Not MERGE: DuckDB runs it on a single thread once its updates must be able to spill.
        t"UPDATE {table} AS _kept SET {assignments}\nFROM fusion_winners AS _winner WHERE {is_match}",
        t"""INSERT INTO {table} ({columns:id})
SELECT {[t"_winner.{name:id}" for name in columns]} FROM fusion_winners AS _winner
WHERE {is_new_key}""",
    ]
    yield from [build_block(declarations + writes)] if declarations else writes
    yield t"DELETE FROM {keys_table} WHERE sink = {sink_id} AND row_key IN (SELECT _key FROM fusion_winners)"
    yield t"INSERT INTO {keys_table} (sink, row_key, position) SELECT {sink_id}, _key, _position FROM fusion_winners"


def _build_latest_rows_query(output: TableOutput, upsert_index: int, keys_table: TableName) -> Template:
    """Build the query of one row per key. Its struct `_absent` flags the columns that keep their stored value."""
    rows, duplicate_keys_table = _build_keyed_rows(output), _get_duplicate_keys_table(upsert_index)
    unique_rows = t"SELECT * FROM {rows} WHERE _key NOT IN (SELECT _key FROM {duplicate_keys_table:sql})"
    duplicate_rows = t"SELECT * FROM {rows} WHERE _key IN (SELECT _key FROM {duplicate_keys_table:sql})"
    latest_per_key = t"QUALIFY ROW_NUMBER() OVER (PARTITION BY _key ORDER BY _position DESC) = 1"
    sink_id = str(output.table)
    keys_join = t"LEFT JOIN {keys_table} AS _kept ON _kept.sink = {sink_id} AND _kept.row_key = _winner._key"
    if not output.optional_fields:
        return t"""SELECT _winner.* FROM (
  {unique_rows}
  UNION ALL
  {duplicate_rows}
  {latest_per_key}
) AS _winner
{keys_join}
WHERE _kept.position IS NULL OR _kept.position <= _winner._position"""

    def add_absent_flags(query: Template) -> Template:
        flags = [t"{_build_absent_condition(output, name)} AS {name:id}" for name in output.optional_fields]
        return t"""SELECT _winner.*, STRUCT({flags}) AS _absent
FROM ({query}) AS _winner
LEFT JOIN fusion_files AS _cell ON _cell.digest != '' AND NOT ENDS_WITH(_winner._position, {_NO_RECORD})
  AND SUBSTR(_cell.upload, 1, {UPLOAD_ID_LENGTH}) = SUBSTR(_winner._position, 1, {UPLOAD_ID_LENGTH})"""

    # Where several files have a key, each optional column comes from the newest of them that has the column.
    values = [
        t"FIRST_VALUE({name:id}) OVER (PARTITION BY _key ORDER BY _absent.{name:id}, _position DESC) AS {name:id}"
        if name in output.optional_fields
        else t"{name:id}"
        for name in get_column_names(output.schema)
    ]
    positions = {name: t"IF(_absent.{name:id}, '', _position)" for name in output.optional_fields}
    unique_positions = [t"{position} AS {name:id}" for name, position in positions.items()]
    latest_positions = [
        t"MAX({position}) OVER (PARTITION BY _key) AS {name:id}" for name, position in positions.items()
    ]
    latest_rows_per_file = t"""{duplicate_rows}
  QUALIFY ROW_NUMBER() OVER (PARTITION BY _key, SUBSTR(_position, 1, {UPLOAD_ID_LENGTH}) ORDER BY _position DESC) = 1"""
    batch_rows = t"""SELECT {get_column_names(output.schema):id}, _key, _position, STRUCT({unique_positions}) AS _cell
FROM ({add_absent_flags(unique_rows)})
UNION ALL
SELECT {values}, _key, _position, STRUCT({latest_positions})
FROM ({add_absent_flags(latest_rows_per_file)})
{latest_per_key}"""
    return _build_newer_values_query(output, batch_rows, keys_join)


def _build_newer_values_query(output: TableOutput, batch_rows: Template, keys_join: Template) -> Template:
    """Build the query of the `batch_rows` that have a value at least as new as the stored one.

    The struct `_cell` of `batch_rows` has the position of each optional column's value, or '' if it is absent.
    A stored position is the row's, followed by `,COLUMN=POSITION` for each optional column whose value is older.
    """
    stored_row_position = t"COALESCE(SPLIT(_kept.position, ',')[SAFE_OFFSET(0)], '')"
    row_position = t"GREATEST({stored_row_position}, _winner._position)"
    is_stale = t"{stored_row_position} > _winner._position"
    position_parts, keep_conditions = [row_position], {"_position": is_stale}
    for name in output.optional_fields:
        prefix, batch_position = f",{name.lower()}=", t"_winner._cell.{name:id}"
        suffix = t"SPLIT(_kept.position, {prefix})[SAFE_OFFSET(1)]"
        stored_position = t"COALESCE(SPLIT({suffix}, ',')[SAFE_OFFSET(0)], {stored_row_position})"
        position = t"GREATEST({stored_position}, {batch_position})"
        position_parts.append(t"IF({position} = {row_position}, '', CONCAT({prefix}, {position}))")
        keep_conditions[name] = t"({batch_position} = '' OR {stored_position} > {batch_position})"
    values = [t"_winner.{name:id}" for name in get_column_names(output.schema)]
    flags = [t"{condition} AS {name:id}" for name, condition in keep_conditions.items()]
    return t"""SELECT {values}, _winner._key, CONCAT({position_parts}) AS _position, STRUCT({flags}) AS _absent
FROM ({batch_rows}) AS _winner
{keys_join}
WHERE NOT ({join_templates(" AND ", keep_conditions.values())})"""


def _build_absent_condition(output: TableOutput, column: str) -> Template:
    """Build the condition that the row's file lacks all of `column`'s inputs, or lacks any and the value is null."""
    field_indexes = output.optional_fields[column]
    patterns = [f"%.{index}.%" for index in sorted(field_indexes - OTHER_INPUT)]

    def combine_fields(operator: str) -> Template:
        # A row that belongs to no single file, such as a total, depends on all of the batch's files.
        conditions = (
            t"COALESCE(_cell.absent LIKE {pattern}, "
            t"(SELECT LOGICAL_{operator:sql}(absent LIKE {pattern}) FROM fusion_files WHERE digest != ''), FALSE)"
            for pattern in patterns
        )
        return join_templates(f" {operator} ", conditions)

    condition = t"(_winner.{column:id} IS NULL AND ({combine_fields('OR')}))"
    return condition if field_indexes & OTHER_INPUT else t"({condition} OR ({combine_fields('AND')}))"


def _build_new_value(output: TableOutput, column: str) -> Template:
    if not output.optional_fields:
        return t"_winner.{column:id}"
    keeps_stored_value = t"_winner._absent.{column:id}" if column in output.optional_fields else _IS_STALE
    return t"IF({keeps_stored_value}, _kept.{column:id}, _winner.{column:id})"


def _build_key_normalization(output: TableOutput, table: TableName, keys_table: TableName) -> Iterator[Template]:
    """Build the migration of the batch's stored keys to NFC. Ingestion yields NFC, and 0.1.0 did not always."""
    columns = [column.name for column in output.schema if column.name in output.sink.key and column.type == STRING]
    if not columns:
        return

    def build_outdated_condition(key: Template) -> Template:
        return t"{key} != NORMALIZE({key}) AND NORMALIZE({key}) IN (SELECT _key FROM {_build_keyed_rows(output)})"

    key = _build_key(output)
    is_same_sink = t"sink = {str(output.table)}"
    is_outdated_row = build_outdated_condition(key)
    is_outdated_key = t"{is_same_sink} AND {build_outdated_condition(t'row_key')}"
    assignments = [t"{name:id} = NORMALIZE({name:id})" for name in columns]
    migration = [
        # Where both forms are stored, the normalized one is the newer.
        t"DELETE FROM {table} WHERE {is_outdated_row}\nAND NORMALIZE({key}) IN (SELECT {key} FROM {table})",
        t"UPDATE {table} SET {assignments} WHERE {is_outdated_row}",
        t"DELETE FROM {keys_table} WHERE {is_outdated_key}\n"
        t"AND NORMALIZE(row_key) IN (SELECT row_key FROM {keys_table} WHERE {is_same_sink})",
        t"UPDATE {keys_table} SET row_key = NORMALIZE(row_key) WHERE {is_outdated_key}",
    ]
    # With this test first, a batch of ASCII keys reads no stored row.
    is_non_ascii = join_templates(" OR ", (t"REGEXP_CONTAINS({name:id}, '[^ -~]')" for name in columns))
    has_non_ascii_key = t"EXISTS (SELECT 1 FROM {output.rows_sql:sql} WHERE {is_non_ascii})"
    has_outdated_key = t"EXISTS (SELECT 1 FROM {keys_table} WHERE {is_outdated_key})"
    yield build_if((has_non_ascii_key, [build_if((has_outdated_key, migration))]))


def _get_duplicate_keys_table(upsert_index: int) -> str:
    return f"fusion_repeated_{upsert_index}"


def _build_keyed_rows(output: TableOutput) -> Template:
    """Build a subquery of the staged rows, each with its key and its position as strings."""
    return t"""(
    SELECT {get_column_names(output.schema):id}, {_build_key(output)} AS _key,
      {_build_position(output)} AS _position
    FROM {output.rows_sql:sql}
  )"""


def _build_key(output: TableOutput) -> Template:
    return t"TO_JSON_STRING(STRUCT({output.sink.key:id}))"


def _build_position(output: TableOutput) -> Template:
    """Build a string that sorts rows by file, then by record. A row with no source record gets the batch's position."""
    batch_position = t"CONCAT(SUBSTR({BatchArgument.NEWEST.macro}, 1, {UPLOAD_ID_LENGTH}), {_NO_RECORD})"
    position = (
        t"CONCAT(SUBSTR({UPLOAD_COLUMN:sql}, 1, {UPLOAD_ID_LENGTH}), "
        t"LPAD(CAST({RECORD_COLUMN:sql} AS STRING), 12, '0'))"
    )
    return t"IF({UPLOAD_COLUMN:sql} IS NULL, {batch_position}, {position})" if output.has_lineage else batch_position
