"""The functions that have no namespace."""

from collections.abc import Sequence
from dataclasses import replace

from stack.schema.types import DOUBLE, FLOAT, INT, LONG
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import NULL_TYPE, negate
from stack.wrangler.java import numbers
from stack.wrangler.jexl import coercion, literals
from stack.wrangler.jexl.library import guava_strings
from stack.wrangler.jexl.library.formatting import format_string
from stack.wrangler.jexl.library.signatures import FunctionTable
from stack.wrangler.jexl.operands import NULL_OPERAND, Operand, choose_operand, make_string_constant, require_non_null


def _coalesce_operands(builder: RecipeBuilder, values: Sequence[Operand]) -> Operand:
    if len(values) == 1:  # A single null is passed as the whole argument array.
        return require_non_null(builder, values[0], "the only argument of coalesce is null")
    candidates = [value for value in values if value.type != NULL_TYPE] or [NULL_OPERAND]
    return choose_operand(
        builder, [(negate(v.is_null), replace(v, never_null=True)) for v in candidates[:-1]], candidates[-1]
    )


def _concat_with_separator(builder: RecipeBuilder, first: Operand, separator: Operand, last: Operand) -> str:
    builder.fail_if(f"{first} IS NULL AND {last} IS NULL", "both ends of concat are null")
    return f"concat({first}, {separator}, {last})"


def _unquote_string(builder: RecipeBuilder, text: Operand) -> str:
    builder.fail_if(f"{text} IN ('\"', '''')", "a lone quote is unquoted")
    return f"CASE WHEN {text}[1] IN ('\"', '''') AND {text}[1] = {text}[-1] THEN {text}[2:-2] ELSE {text} END"


FUNCTIONS: FunctionTable = {
    "toDouble(string) -> double!": lambda builder, s: numbers.parse_number(builder, s.sql, DOUBLE),
    "toFloat(string) -> float!": lambda builder, s: numbers.parse_number(builder, s.sql, FLOAT),
    "toLong(string) -> long!": lambda builder, s: numbers.parse_number(builder, s.sql, LONG),
    "toInteger(string) -> int!": lambda builder, s: numbers.parse_number(builder, s.sql, INT),
    # JEXL tries its own conversions where Wrangler has no function for the argument.
    "toDouble(object) -> double": coercion.to_double,
    "toLong(object) -> long": coercion.to_long,
    "toInteger(object) -> int": lambda builder, value: coercion.to_long(builder, value, INT),
    "toBoolean(object) -> boolean": coercion.to_boolean,
    "toBytes(string) -> bytes": lambda builder, s: f"encode({s})",
    "concat(string?, string?) -> string?": lambda builder, s, t: f"coalesce({s} || {t}, {s}, {t})",
    "concat(string?, string, string?) -> string": _concat_with_separator,
    "coalesce(any?...)": lambda builder, *values: _coalesce_operands(builder, values),
    "rcoalesce(any?...)": lambda builder, *values: _coalesce_operands(builder, values[::-1]),
    "format(string, object?...) -> string": format_string,
    "padAtStart(string, int, char) -> string": guava_strings.pad_start,
    "padAtEnd(string, int, char) -> string": guava_strings.pad_end,
    "repeat(string, int) -> string": guava_strings.repeat,
    "unquote(string?) -> string?": _unquote_string,
    "IsNull(any?) -> boolean": lambda builder, value: value.is_null,
    "IsNotNull(any?) -> boolean": lambda builder, value: negate(value.is_null),
    "NullToEmpty(any?)": lambda builder, value: _coalesce_operands(builder, [value, make_string_constant("")]),
    "NullToZero(any?)": lambda builder, value: _coalesce_operands(builder, [value, literals.make_integer(0)]),
    "NullToValue(any?, any?)": lambda builder, *values: _coalesce_operands(builder, values),
}
UNSUPPORTED_NAMES = "toBigDecimal toBigInteger toString"
