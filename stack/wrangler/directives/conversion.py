"""The `set-type` directive."""

from typing import Any

from stack.errors import UnsupportedLocallyError, format_unknown_name
from stack.schema.types import BOOLEAN, BYTES, DOUBLE, FLOAT, INT, LONG, STRING, Type, create_decimal_type
from stack.wrangler.codegen.python_fallback import decode_utf8
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import NULL_TYPE, SHORT, Value, is_number, make_null
from stack.wrangler.directives import column_operations
from stack.wrangler.directives.registry import register_directive
from stack.wrangler.errors import RecipeError
from stack.wrangler.java import numbers
from stack.wrangler.java.regex.inclusion import get_match_condition
from stack.wrangler.jexl.decimal_parsing import MAX_PRECISION, ROUNDING_MODES, DecimalParser

_NOT_BLANK = "(?s)[!-~].*"
# Wrangler really maps i64 to int, and i32 to short.
TARGET_TYPES = {
    "string": STRING,
    "long": LONG,
    "float": FLOAT,
    "double": DOUBLE,
    "bytes": BYTES,
    "decimal": create_decimal_type(MAX_PRECISION, 0),
    "int": INT,
    "integer": INT,
    "i64": INT,
    "short": SHORT,
    "i32": SHORT,
    "boolean": BOOLEAN,
    "bool": BOOLEAN,
}


@register_directive(
    "set-type", column="column", type="word", scale="number?", rounding="string?", precision="properties?"
)
def set_type(
    builder: RecipeBuilder,
    column: str,
    type: str,
    scale: int | None = None,
    rounding: str | None = None,
    precision: dict[str, Any] | None = None,
) -> None:
    """Convert a column. Null and blank strings are unchanged."""
    target = TARGET_TYPES.get(type.lower())
    if target is None:
        builder.add_warning(format_unknown_name("type", type, TARGET_TYPES))
    elif target.kind == "decimal":
        _check_decimal_arguments(scale, rounding, precision)

    def convert_variant(value: Value) -> Value:
        if target and value.type == NULL_TYPE:
            return make_null(target)
        if value.is_blank or (value.type == target and target.kind != "decimal"):
            return value
        if target is None:
            result = make_null(value.type)
        elif target.kind == "decimal":
            result = _convert_to_decimal(
                builder, value, scale, rounding or "HALF_EVEN", int(precision["precision"]) if precision else 0
            )
        else:
            result = builder.bind_value(Value(convert_value(builder, value, target), target))
        has_failed = f"{value.sql} IS NOT NULL AND {result.is_null}"
        message = f"column '{column}' cannot be converted to {type.lower()}"
        if value.type != STRING or (
            result.type != STRING and get_match_condition(builder, value.sql, _NOT_BLANK) == "TRUE"
        ):
            builder.fail_if(has_failed, message)
            return result
        blank_string = builder.bind_sql(
            f"CASE WHEN {has_failed} THEN CASE WHEN {column_operations.is_blank(value.sql)} THEN {value.sql} END END"
        )
        builder.fail_if(f"{has_failed} AND {blank_string} IS NULL", message)
        if result.type == STRING:
            return Value(blank_string, STRING, is_blank=True)
        return Value(result.sql, result.type, (*result.alternatives, Value(blank_string, STRING, is_blank=True)))

    column_operations.update_column(builder, column, convert_variant)


def convert_value(builder: RecipeBuilder, value: Value, target: Type) -> str:
    """Return SQL that converts `value` to `target`. It is NULL where Java throws, and for a blank string."""
    sql, source = value.sql, value.type
    if target == STRING:
        return decode_utf8(builder, sql) if source == BYTES else column_operations.to_java_string(builder, value)
    if source == STRING:
        if target == BOOLEAN:
            return f"CASE WHEN {sql} ILIKE 'true' THEN TRUE WHEN NOT {column_operations.is_blank(sql)} THEN FALSE END"
        if target == BYTES:
            return f"CASE WHEN NOT {column_operations.is_blank(sql)} THEN encode({sql}) END"
        return numbers.parse_number(builder, sql, target)
    if source == BYTES or (target == BYTES and is_number(source)):
        raise UnsupportedLocallyError("converting between numbers and bytes")
    if not is_number(source):
        return make_null(target).sql
    return (
        f"({sql} > 0 AND NOT isnan({sql}::DOUBLE))"
        if target == BOOLEAN
        else numbers.cast_number(builder, value, target)
    )


def _check_decimal_arguments(scale: int | None, rounding: str | None, properties: dict[str, Any] | None) -> None:
    precision = None if properties is None else properties.get("precision")
    if properties is not None and not (isinstance(precision, float) and 1 <= precision < 2**31):
        raise RecipeError("write the precision as prop:{precision=n}, where n is at least 1")
    if rounding is not None and rounding not in ROUNDING_MODES:
        raise RecipeError(format_unknown_name("rounding mode", rounding, ROUNDING_MODES))
    if scale is None and properties:
        raise UnsupportedLocallyError("a precision with no scale")
    if scale is None and rounding is not None:
        raise RecipeError("a rounding mode needs a scale")
    if not 0 <= (scale or 0) < MAX_PRECISION:
        raise UnsupportedLocallyError(f"a scale must be from 0 to {MAX_PRECISION - 1}")


def _convert_to_decimal(
    builder: RecipeBuilder, value: Value, scale: int | None, rounding: str, precision: int
) -> Value:
    if value.type == BYTES:
        raise UnsupportedLocallyError("converting between numbers and bytes")
    if value.type != STRING and not is_number(value.type):
        return make_null(create_decimal_type(MAX_PRECISION, scale or 0))
    if value.type.kind == "decimal" and scale is None:
        return value
    widened_value = Value(f"({value.sql}::DOUBLE)", DOUBLE) if value.type == FLOAT else value
    parser = DecimalParser(builder, column_operations.to_java_string(builder, widened_value))
    if scale is None and value.type not in (INT, LONG, SHORT):
        return parser.parse_with_own_scale()
    return parser.parse_at_scale(scale or 0, rounding, precision)
