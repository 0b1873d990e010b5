"""The BigQueryTable source and sink, and BigQueryExecute."""

from stack.cdap.properties import (
    Properties,
    get_boolean_property,
    get_required_property,
    parse_schema_property,
    split_list,
)
from stack.engine.plugins.context import StageContext
from stack.engine.relation import Relation, build_select
from stack.engine.warehouse import SortKey, TableId, WriteOptions, validate_columns
from stack.errors import DataError, FusionError, UnsupportedLocallyError, format_unknown_name
from stack.schema.duckdb import get_duckdb_type
from stack.schema.types import Column, Schema, get_column_names


def read_table_id(properties: Properties) -> TableId:
    for key in ("partitionFrom", "partitionTo", "partitionFilter"):
        if properties.get(key):
            raise UnsupportedLocallyError(f"the property '{key}' is not supported")
    return TableId(
        get_required_property(properties, "dataset"),
        get_required_property(properties, "table"),
        properties.get("datasetProject", ""),
    )


def check_table_source(stage_context: StageContext) -> Schema:
    table_schema = stage_context.run_context.warehouse.get_source_schema(read_table_id(stage_context.properties))
    return parse_schema_property(stage_context.properties) or table_schema


def read_table(stage_context: StageContext) -> Relation:
    warehouse, table = stage_context.run_context.warehouse, read_table_id(stage_context.properties)
    table_schema = warehouse.get_source_schema(table)
    schema = parse_schema_property(stage_context.properties) or table_schema
    validate_columns(schema, table_schema, table)
    return stage_context.validate_nullability(
        warehouse.read_table(table, schema, stage_context.properties.get("filter", ""))
    )


def write_table(stage_context: StageContext) -> None:
    source, table = stage_context.input, read_table_id(stage_context.properties)
    schema = parse_schema_property(stage_context.properties) or source.schema
    values = (
        source.get_column_sql(column.name) if column.name in get_column_names(source.schema) else _build_null(column)
        for column in schema
    )
    rows = Relation(build_select(values, source.sql), schema, source.row_count)
    stage_context.run_context.warehouse.write_table(
        table, rows, _read_write_options(stage_context.properties, has_rows=bool(source.row_count))
    )


def _build_null(column: Column) -> str:
    if not column.nullable:
        raise DataError(f"the input has no column '{column.name}', which the sink's schema requires")
    return f"NULL::{get_duckdb_type(column.type)}"


def _read_write_options(properties: Properties, has_rows: bool) -> WriteOptions:
    # With no rows no load job runs, so nothing is truncated.
    truncate = get_boolean_property(properties, "truncateTable") and has_rows
    allow_schema_relaxation = get_boolean_property(properties, "allowSchemaRelaxation")
    match operation := (properties.get("operation") or "insert").lower():
        case "insert":
            return WriteOptions("insert", truncate, allow_schema_relaxation)
        case "update" | "upsert":
            key_columns = tuple(split_list(get_required_property(properties, "relationTableKey")))
            sort_items = (item.partition(" ") for item in split_list(properties.get("dedupeBy", "")))
            order = tuple(SortKey(column, direction.upper() == "DESC") for column, _, direction in sort_items)
            return WriteOptions(operation, truncate, allow_schema_relaxation, key_columns, order)
    raise FusionError(format_unknown_name("operation", operation, ("insert", "update", "upsert")))


def check_sql(stage_context: StageContext) -> None:
    properties = stage_context.properties
    if properties.get("dialect", "").lower() == "legacy":
        raise UnsupportedLocallyError("dialect 'legacy' is not supported")
    if properties.get("table") and get_boolean_property(properties, "storeResults", default=True):
        raise UnsupportedLocallyError("storing the result in 'table' is not supported")
    stage_context.run_context.warehouse.validate_sql(get_required_property(properties, "sql"))


def execute_sql(stage_context: StageContext) -> None:
    rows = stage_context.run_context.warehouse.execute_sql(get_required_property(stage_context.properties, "sql"))
    if get_boolean_property(stage_context.properties, "rowAsArguments") and rows:
        for name, value in rows[0].items():
            if value is not None:
                stage_context.run_context.arguments[name] = (
                    str(value).lower() if isinstance(value, bool) else str(value)
                )
