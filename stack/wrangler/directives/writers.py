"""Directives that serialize a row to one value."""

from functools import partial

from stack.schema.types import BOOLEAN, DOUBLE, FLOAT, STRING
from stack.sql.duckdb import quote_literal
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import JSON, NULL_TYPE, Value, is_number, join_and, join_or, make_null, negate
from stack.wrangler.directives import column_operations
from stack.wrangler.directives.registry import register_directive
from stack.wrangler.errors import RecipeError
from stack.wrangler.java import gson_elements, gson_parser
from stack.wrangler.java.hash_map import get_hash_map_capacity, sort_in_hash_map_order


@register_directive("write-as-csv", column="column")
def write_as_csv(builder: RecipeBuilder, column: str) -> None:
    """Add the whole row as a line of CSV."""
    column_operations.require_column_order(builder)
    fields, has_earlier_field = ["NULL"], "FALSE"
    for cell in builder.cells:
        sql = column_operations.to_java_string(builder, cell.value)
        # Commons CSV also quotes a line that would not start with a letter or a digit.
        needs_leading_quote = join_and([negate(has_earlier_field), f"NOT regexp_matches({sql}, '^[0-9A-Za-z]')"])
        needs_quotes = join_or([needs_leading_quote, f"regexp_matches({sql}, '^[\\x00-#]|[,\"\\r\\n]|[\\x00- ]$')"])
        serialized_value = (
            f"CASE WHEN {needs_quotes} THEN '\"' || replace({sql}, '\"', '\"\"') || '\"' ELSE coalesce({sql}, '') END"
        )
        fields.append(f"CASE WHEN {cell.presence} THEN {serialized_value} END")
        has_earlier_field = builder.bind_sql(join_or([has_earlier_field, cell.presence]))
    column_operations.add_column(builder, column, Value(f"concat_ws(',', {', '.join(fields)})", STRING))


@register_directive("write-as-json-map", column="column")
def write_as_json_map(builder: RecipeBuilder, column: str) -> None:
    """Set a column to the whole row as JSON text, without its nulls."""
    members: dict[str, str] = {}
    presence: dict[str, str] = {}
    for cell in builder.cells:
        serialized_value = builder.dispatch_by_type(cell.value, partial(_serialize_with_gson, builder)).sql
        member = f"{quote_literal(gson_parser.quote_json_string(cell.name) + ':')} || {serialized_value}"
        members[cell.name] = builder.bind_sql(
            f"CASE WHEN {cell.presence} THEN {member} ELSE {members.get(cell.name, 'NULL')} END"
        )
        presence[cell.name] = join_or([presence.get(cell.name, "FALSE"), cell.presence])

    # The order is a HashMap's, which depends on how many columns the row has.
    size = builder.bind_sql(f"list_sum([{', '.join(f'{condition}::INT' for condition in presence.values())}]::INT[])")
    min_count = sum(condition == "TRUE" for condition in presence.values())
    cases = ""
    for capacity in sorted({get_hash_map_capacity(count) for count in range(min_count, len(presence) + 1)}):
        member_list = ", ".join(["NULL", *(members[name] for name in sort_in_hash_map_order(list(members), capacity))])
        cases += f" WHEN coalesce({size}, 0) <= {capacity * 3 // 4} THEN concat_ws(',', {member_list})"
    text = f"'{{' || CASE{cases} END || '}}'"
    for character in "<>&='":
        text = f"replace({text}, {quote_literal(character)}, '\\u{ord(character):04x}')"
    column_operations.set_column(builder, column, Value(text, STRING))


def _serialize_with_gson(builder: RecipeBuilder, value: Value) -> Value:
    if value.type in (FLOAT, DOUBLE):
        builder.fail_if(f"NOT isfinite({value.sql})", "JSON cannot hold NaN or infinity")
    if value.type == JSON:
        builder.abort_if(f"contains({value.sql}, '\":null')", "Gson would leave out the nulls of a nested object")
        return Value(f"nullif({value.sql}, 'null')", STRING)
    if value.type.is_temporal:
        return Value(_serialize_temporal(value), STRING)
    if value.type == BOOLEAN:
        return Value(column_operations.to_java_string(builder, value), STRING)
    serialized_value = _to_json(builder, value) if value.type.items == STRING else _serialize_member(builder, value)
    if value.type != NULL_TYPE:
        builder.abort_if(
            f"{value.sql} IS NOT NULL AND {serialized_value.sql} IS NULL",
            f"Gson would write the inner fields of a {value.type.kind}",
        )
    return serialized_value


def _serialize_temporal(value: Value) -> str:
    """Return SQL for the JSON of a date or time, whose private fields Gson serializes by reflection."""
    sql = value.sql
    date = f"json_object('year', year({sql}), 'month', month({sql}), 'day', day({sql}))"
    nano = f"microsecond({sql}) % 1000000 * 1000"
    time = f"json_object('hour', hour({sql}), 'minute', minute({sql}), 'second', second({sql}), 'nano', {nano})"
    date_time = f"json_object('date', {date}, 'time', {time})"
    zoned = f"json_object('dateTime', {date_time}, 'offset', {{'totalSeconds': 0}}, 'zone', {{'id': 'UTC'}})"
    serialized_value = {"date": date, "time": time, "datetime": date_time, "timestamp": zoned}[value.type.kind]
    return f"CASE WHEN {sql} IS NOT NULL THEN {serialized_value}::VARCHAR END"


def _to_json(builder: RecipeBuilder, value: Value) -> Value:
    return builder.bind_value(
        Value(gson_elements.format_as_gson(builder.bind_sql(f"to_json({value.sql})::VARCHAR")), STRING)
    )


def _serialize_member(builder: RecipeBuilder, value: Value) -> Value:
    if value.type == STRING:
        return _to_json(builder, value)
    return (
        Value(column_operations.to_java_string(builder, value), STRING)
        if is_number(value.type) or value.type == JSON
        else make_null(STRING)
    )


@register_directive("write-as-json-object", column="column", columns="columns?")
def write_as_json_object(builder: RecipeBuilder, column: str, columns: list[str] | None = None) -> None:
    """Set a column to a JSON object of two or more string or number columns, without their nulls."""
    if columns is None:
        raise RecipeError("Wrangler needs two or more columns here")
    values = {
        name: builder.dispatch_by_type(
            column_operations.read_column(builder, name).value, partial(_serialize_member, builder)
        )
        for name in columns
    }
    members = (
        f"{quote_literal(gson_parser.quote_json_string(name) + ':')} || {value.sql}" for name, value in values.items()
    )
    column_operations.set_column(
        builder, column, Value(f"('{{' || concat_ws(',', {', '.join(members)}) || '}}')", JSON)
    )
