"""Schema inference for a recipe's output, and the plugin's coercion of a row to its output schema."""

from dataclasses import replace
from functools import partial

from stack.schema.duckdb import get_duckdb_type
from stack.schema.types import (
    BOOLEAN,
    BYTES,
    DATE,
    DATETIME,
    DOUBLE,
    FLOAT,
    INT,
    LONG,
    STRING,
    TIME,
    TIMESTAMP,
    Column,
    Schema,
    Type,
)
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import JSON, NULL, NULL_TYPE, Value, is_number, make_null
from stack.wrangler.directives import column_operations
from stack.wrangler.directives.conversion import convert_value
from stack.wrangler.directives.temporal import to_utc_timestamp
from stack.wrangler.java.dates.strict_parser import parse_datetime

_OUTPUT_TYPES = {"short": LONG, "json": STRING, "zoned": TIMESTAMP}
_FROM_EPOCH_OFFSET = {DATE: "DATE '1970-01-01' + {}", TIME: "make_timestamp({})::TIME", TIMESTAMP: "make_timestamp({})"}
_WIDENING_SOURCES = {
    LONG: ("short", "int"),
    FLOAT: ("short", "int", "long"),
    DOUBLE: ("short", "int", "long", "float", "decimal"),
}


def infer_schema(builder: RecipeBuilder, input_schema: Schema) -> Schema:
    input_columns = dict(zip(builder.input_values, input_schema, strict=True))
    columns: dict[str, Column] = {}
    for name in [cell.name for cell in builder.cells if cell.presence != "TRUE"]:
        builder.resolve_column(name)
    for cell in builder.cells:
        column = (
            replace(input_columns[cell.value], name=cell.name)
            if cell.value in input_columns
            else Column(cell.name, _infer_type(cell.value))
        )
        columns.setdefault(cell.name, column)
    return tuple(columns.values())


def _infer_type(value: Value) -> Type:
    """Return the narrowest type that can represent every variant of `value`."""
    types = {_OUTPUT_TYPES.get(v.type.kind, v.type) for v in value.variants if not v.is_blank and v.type != NULL_TYPE}
    for candidate in [*types, LONG, DOUBLE] if types else []:
        if all(type_ == candidate or type_.kind in _WIDENING_SOURCES.get(candidate, ()) for type_ in types):
            return DOUBLE if candidate == FLOAT and len(types) > 1 else candidate
    return STRING


def coerce_to_schema(builder: RecipeBuilder, schema: Schema) -> list[str]:
    """Return SQL for each column of `schema`, and fail the rows where the plugin throws."""
    column_sql = []
    for column, value in zip(schema, _match_values(builder, schema), strict=True):
        sql = builder.bind_value(builder.dispatch_by_type(value, partial(_coerce_value, builder, column=column))).sql
        if not column.nullable:
            builder.fail_if(f"{sql} IS NULL", f"column '{column.name}' may not be null")
        column_sql.append(sql)
    return column_sql


def _match_values(builder: RecipeBuilder, schema: Schema) -> list[Value]:
    """Return the value for each column of `schema`.

    The plugin searches from the first unused column, which distinguishes duplicate names.
    """
    for column in schema:
        builder.resolve_column(column.name)
    names = [cell.name.lower() for cell in builder.cells]
    values, start = [], 0
    for column in schema:
        try:
            index = names.index(column.name.lower(), start)
        except ValueError:
            values.append(NULL)
        else:
            values.append(builder.cells[index].value)
            start += index == start
    return values


def _coerce_value(builder: RecipeBuilder, value: Value, column: Column) -> Value:
    target = column.type
    if value.type == target:
        return value
    is_simple = target in (STRING, BOOLEAN, BYTES, INT, LONG, FLOAT, DOUBLE)
    if value.type == NULL_TYPE or (value.is_blank and is_simple and target != STRING):
        return make_null(target)
    if value.type == JSON and is_simple:
        value = builder.bind_value(Value(f"nullif({value.sql}, 'null')", JSON))
    sql = builder.bind_sql(
        _coerce_simple_type(builder, value, target) if is_simple else _coerce_logical_type(builder, value, column)
    )
    is_mismatch = f"{value.sql} IS NOT NULL AND {sql} IS NULL"
    if value.type == STRING and is_simple:
        is_mismatch += f" AND NOT {column_operations.is_blank(value.sql)}"
    builder.fail_if(is_mismatch, f"column '{column.name}' holds {value.type.kind} that does not fit its type, {target}")
    return Value(sql, target)


def _coerce_simple_type(builder: RecipeBuilder, value: Value, target: Type) -> str:
    if target == STRING:
        return column_operations.to_java_string(builder, value)
    if value.type == STRING or value.type.kind in _WIDENING_SOURCES.get(target, ()):
        return convert_value(builder, value, target)
    if target == BYTES and (is_number(value.type) or value.type == BOOLEAN):
        builder.abort_if(f"{value.sql} IS NOT NULL", "converting between numbers and bytes")
    return make_null(target).sql


def _coerce_logical_type(builder: RecipeBuilder, value: Value, column: Column) -> str:
    source, target = value.type, column.type
    if target == TIMESTAMP and (timestamp := to_utc_timestamp(builder, value)):
        return timestamp.sql
    if source.kind == target.kind == "decimal" and source.scale == target.scale:
        return f"TRY_CAST({value.sql} AS {get_duckdb_type(target)})"
    if source == STRING and target == DATETIME:
        extended_sql = f"regexp_replace(upper({value.sql}), '(:[0-9]+:[0-9]+\\.[0-9]{{0,9}})$', '\\1000000000')"
        padded_sql = f"regexp_replace({extended_sql}, '(\\.[0-9]{{9}})0*$', '\\1')"
        datetime_sql = parse_datetime(builder, padded_sql, "uuuu-MM-dd'T'HH:mm[:ss[.SSSSSSSSS]]")
        return f"CASE WHEN contains({value.sql}, strftime({datetime_sql}, '-%m-%d')) THEN {datetime_sql} END"
    # The plugin does not validate these fields, so a number is stored as the raw offset from 1970.
    offset_type = INT if target == DATE else LONG
    if target in _FROM_EPOCH_OFFSET and source in (STRING, offset_type):
        offset = convert_value(builder, value, offset_type) if source == STRING else value.sql
        result = builder.bind_sql(f"try({_FROM_EPOCH_OFFSET[target].format(offset)})")
        reason = f"column '{column.name}' holds {source} that is not a {target}, and Wrangler would fail the whole run"
        builder.abort_if(f"{value.sql} IS NOT NULL AND {result} IS NULL", reason)
        return result
    is_checked = source.is_temporal or source.kind in ("decimal", "zoned") or target == DATETIME
    if not is_checked and not (target.kind in ("array", "record") and source.kind not in ("array", "record", "json")):
        builder.abort_if(
            f"{value.sql} IS NOT NULL", f"Wrangler would put {source.kind} in the {target} column '{column.name}'"
        )
    return make_null(target).sql
