"""The Projection transform."""

from stack.cdap.schemas import list_projected_columns
from stack.engine.plugins.context import StageContext
from stack.engine.plugins.value_encoding import get_physical_type, parse_text_value, to_physical_value, to_string
from stack.engine.relation import Relation, build_select
from stack.errors import UnsupportedLocallyError
from stack.schema.duckdb import get_duckdb_type
from stack.schema.types import Column, Schema
from stack.wrangler.java.numbers import wrap_integer


def check_projection(stage_context: StageContext) -> Schema:
    for input_column, output_column in list_projected_columns(stage_context.properties, stage_context.input.schema):
        _build_conversion("NULL", input_column, output_column)
    return stage_context.output_schema


def project_columns(stage_context: StageContext) -> Relation:
    source = stage_context.input
    columns = list_projected_columns(stage_context.properties, source.schema)
    sql = build_select(
        (
            _build_conversion(source.get_column_sql(input_column.name), input_column, output_column)
            for input_column, output_column in columns
        ),
        source.sql,
    )
    # A conversion can fail the run, even in a column that no later stage reads.
    return (
        stage_context.db.materialize(sql, stage_context.output_schema)
        if stage_context.properties.get("convert")
        else Relation(sql, stage_context.output_schema, source.row_count)
    )


def _build_conversion(sql: str, input_column: Column, output_column: Column) -> str:
    if input_column.type == output_column.type:
        return sql
    sql, physical_type, target_kind = (
        to_physical_value(sql, input_column.type),
        get_physical_type(input_column.type),
        output_column.type.kind,
    )
    if {physical_type.kind, target_kind} & {"bytes", "decimal"}:
        raise UnsupportedLocallyError(f"converting '{input_column.name}' to or from bytes or decimal is not supported")
    if physical_type.kind == "string":
        return parse_text_value(sql, Column(input_column.name, output_column.type))
    if target_kind == "string":
        return to_string(sql, physical_type)
    if physical_type.kind in ("float", "double") and target_kind in ("int", "long"):
        sql = _build_java_round(f"{sql}::DOUBLE", 2**31 if physical_type.kind == "float" else 2**63)
        if target_kind == "int":
            sql = wrap_integer(sql, output_column.type)
    return f"CAST({sql} AS {get_duckdb_type(output_column.type)})"


def _build_java_round(sql: str, limit: int) -> str:
    """Return SQL for Java's `Math.round`: halves round up, NaN becomes 0, and the result saturates at `limit`."""
    return (
        f"(CASE WHEN {sql} IS NULL THEN NULL WHEN isnan({sql}) THEN 0 WHEN {sql} >= {limit} THEN {limit - 1} "
        f"WHEN {sql} <= {-limit} THEN {-limit} "
        f"ELSE least(floor({sql})::BIGINT + ({sql} - floor({sql}) >= 0.5)::INTEGER, {limit - 1}) END)"
    )
