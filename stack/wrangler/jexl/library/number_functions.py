"""The `number:` namespace: Java's casts."""

from stack.schema.types import DOUBLE, FLOAT, INT, Type
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.java import numbers, strings
from stack.wrangler.jexl.coercion import FLOATING_KINDS
from stack.wrangler.jexl.library.signatures import FunctionTable, Implementation
from stack.wrangler.jexl.operands import Operand, bind_guarded


def make_cast(type_: Type) -> Implementation:
    return lambda builder, number: numbers.cast_number(builder, number, type_)


def _get_fraction(builder: RecipeBuilder, number: Operand) -> str:
    """Return SQL for the fractional part of `number` as Java prints it."""
    if number.kind in FLOATING_KINDS:
        builder.fail_if(f"NOT isfinite({number})", "NaN and infinity have no mantissa")
    text = strings.to_string(builder, number).sql
    decimal_sql = bind_guarded(builder, f"TRY_CAST({text} AS DECIMAL(38,28))")
    is_out_of_range = (
        f"{number} <> 0 AND abs({number}::DOUBLE) NOT BETWEEN 1e-10 AND 2147483647 OR {number.type.scale} > 28"
    )
    builder.abort_if(
        f"{number} IS NOT NULL AND ({is_out_of_range})", "number:Mantissa is given a very large or very small number"
    )
    return f"coalesce(({decimal_sql} - trunc({decimal_sql}))::VARCHAR::DOUBLE, 0)"


FUNCTIONS: FunctionTable = {
    "Mantissa(short|int|long?) -> double": lambda builder, n: "0::DOUBLE",
    "Mantissa(float|double|decimal?) -> double": _get_fraction,
    "AsDouble(Number?) -> double?": make_cast(DOUBLE),
    "AsFloat(Number?) -> float?": make_cast(FLOAT),
    "AsInteger(Number?) -> int?": make_cast(INT),
}
UNSUPPORTED_NAMES = ""
