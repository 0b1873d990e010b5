"""The methods of numbers, of `this` and of every object, and those that JEXL adds to any value."""

from stack.errors import UnsupportedLocallyError
from stack.schema.types import DOUBLE, FLOAT, INT, LONG
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import NULL
from stack.wrangler.java import numbers, strings
from stack.wrangler.jexl import coercion, comparison, decimal_comparison, decimals
from stack.wrangler.jexl.decimal_parsing import ROUNDING_MODES, DecimalParser
from stack.wrangler.jexl.library import data_quality, decimal_functions
from stack.wrangler.jexl.library.number_functions import make_cast
from stack.wrangler.jexl.library.signatures import FunctionTable, Implementation, UnsupportedOverload
from stack.wrangler.jexl.operands import (
    NULL_OPERAND,
    Operand,
    choose_operand,
    make_boolean,
    require_non_null,
    require_string_constant,
    to_operand,
)


def _compile_equals(builder: RecipeBuilder, value: Operand, other: Operand) -> str:
    return comparison.compile_membership(builder, value, [other]).sql


def _make_exact_operation(operator: str) -> Implementation:
    return lambda builder, left, other: decimals.compile_exact_operation(builder, operator, left, other)


def _get_column(builder: RecipeBuilder, this: Operand, name: Operand) -> Operand:
    index = builder.require_column(require_string_constant(name, "a column's name"))
    return to_operand(NULL if index is None else builder.cells[index].value)


def _set_scale(builder: RecipeBuilder, number: Operand, scale: Operand, mode: Operand | None = None) -> Operand:
    """Compile `setScale`. `mode` is one of BigDecimal's numbered rounding modes, such as 4 for HALF_UP."""
    new_scale, rounding = scale.constant, 7 if mode is None else mode.constant
    if not (isinstance(new_scale, int) and 0 <= new_scale < 38 and isinstance(rounding, int) and 0 <= rounding <= 7):
        raise UnsupportedLocallyError(
            "setScale with anything but a scale from 0 to 37 and a rounding mode, both as literals"
        )
    result = DecimalParser(builder, f"CASE WHEN {builder.guard} THEN {number}::VARCHAR END").parse_at_scale(
        new_scale, list(ROUNDING_MODES)[rounding], 0
    )
    return require_non_null(builder, to_operand(result), "setScale needs a rounding mode for this value")


def _compare_numbers(builder: RecipeBuilder, left: Operand, other: Operand) -> str:
    first, second = decimal_comparison.build_comparison_keys(builder, left, other)
    return f"({first} > {second})::INTEGER - ({first} < {second})::INTEGER"


FUNCTIONS: FunctionTable = {
    "toString(object) -> string": lambda builder, value: strings.to_string(builder, value).sql,
    "equals(object, object?) -> boolean": _compile_equals,
    "intValue(Number) -> int": make_cast(INT),
    "longValue(Number) -> long": make_cast(LONG),
    "floatValue(Number) -> float": make_cast(FLOAT),
    "doubleValue(Number) -> double": make_cast(DOUBLE),
    "booleanValue(boolean) -> boolean": lambda builder, value: value.sql,
    "isNaN(Double|Float) -> boolean": lambda builder, x: f"isnan({x})",
    "isInfinite(Double|Float) -> boolean": lambda builder, x: f"isinf({x})",
    "toPlainString(decimal) -> string": lambda builder, n: numbers.format_plain_decimal(n.sql),
    "add(decimal, decimal)": _make_exact_operation("+"),
    "subtract(decimal, decimal)": _make_exact_operation("-"),
    "multiply(decimal, decimal)": _make_exact_operation("*"),
    "setScale(decimal, int)": _set_scale,
    "setScale(decimal, int, int)": _set_scale,
    "stripTrailingZeros(decimal)": decimal_functions.strip_zeros,
    "abs(decimal) -> same": lambda builder, n: f"abs({n})",
    "negate(decimal) -> same": lambda builder, n: f"-({n})",
    "signum(decimal) -> count": lambda builder, n: f"sign({n})::INTEGER",
    "scale(decimal) -> count": lambda builder, n: str(n.type.scale),
    "precision(decimal) -> count": decimal_functions.get_precision,
    "compareTo(decimal, decimal) -> count": _compare_numbers,
    "compareTo(Integer, Integer) -> count": _compare_numbers,
    "compareTo(Long, Long) -> count": _compare_numbers,
    "getValue(Row, string)": _get_column,
    "width|length(Row) -> count": data_quality.count_columns,
    "toInteger(object) -> int": lambda builder, value: coercion.to_long(builder, value, INT),
    "toLong(object) -> long": coercion.to_long,
    "toDouble(object) -> double": coercion.to_double,
    "toBoolean(object) -> boolean": coercion.to_boolean,
    "isEmpty(Number|array)": comparison.compile_empty,
    "contains|startsWith|endsWith|isEmpty|add(array|json|record|other|bytes|Row, object?...)": UnsupportedOverload(
        "this method of a list or a document"
    ),
    "contains(string|String[], object)": UnsupportedOverload(
        "contains with anything but text, which uses the receiver as a pattern"
    ),
    "startsWith(string, object)": lambda builder, text, start: comparison.compile_affix_test(
        builder, "starts_with", text, start
    ),
    "endsWith(string, object)": lambda builder, text, end: comparison.compile_affix_test(
        builder, "ends_with", text, end
    ),
    "contains|startsWith|endsWith(object, object?)": lambda builder, _, other: choose_operand(
        builder, [(other.is_null, make_boolean("FALSE"))]
    ),
    "isEmpty(boolean|date|time|datetime|timestamp)": lambda builder, value: NULL_OPERAND,
    "matches(Number|boolean|date|time|datetime|timestamp, string?)": comparison.compile_match,
    "add|subtract|multiply|negate|matches(object, object?...)": UnsupportedOverload(
        "this method for a value of this type"
    ),
    "compareTo(Number|boolean|char|Month|DayOfWeek, object?)": UnsupportedOverload(
        "compareTo for a value of this type"
    ),
    (
        "toString|isNaN|isInfinite|signum|getValue|length(Number|boolean|char|Month|Row, object?, object?...)"
    ): UnsupportedOverload("a static method that is called on a value"),
}
UNSUPPORTED_NAMES = """
    byteValue compare divide divideToIntegralValue find getClass getColumn hashCode intValueExact isFinite
    longValueExact max min mod movePointLeft movePointRight parseDouble parseInt parseLong pow remainder round
    shortValue toBigDecimal toBigInteger toBinaryString toHexString unscaledValue
    containsKey getAsBoolean getAsDouble getAsInt getAsJsonArray getAsJsonObject getAsLong getAsString has isJsonNull
"""
