"""The `decimal:` namespace, which Studio's Calculate menu uses for a decimal column."""

from decimal import Decimal

from stack.errors import UnsupportedLocallyError
from stack.schema.types import create_decimal_type
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import get_storage_type, negate
from stack.wrangler.jexl import decimals, literals
from stack.wrangler.jexl.library.signatures import FunctionTable, Implementation
from stack.wrangler.jexl.operands import (
    Operand,
    bind_guarded,
    choose_operand,
    make_non_null,
    require_non_null,
    to_operand,
)


def _make_operation(operator: str) -> Implementation:
    def compile_operation(builder: RecipeBuilder, number: Operand, other: Operand) -> Operand:
        if other.kind not in ("decimal", "int", "double"):  # Wrangler treats any other type as null.
            other = literals.parse_keyword("null")
        with builder.apply_guard(negate(number.is_null) if operator != "-" else "TRUE"):
            require_non_null(builder, other, "the second argument is not a decimal, an int or a double")
        zero = literals.make_decimal(Decimal(0))
        if other.kind == "null":
            return choose_operand(builder, [(number.is_null, zero)]) if operator == "*" else other
        if not (decimal_operand := decimals.to_fixed_scale(builder, other)):
            raise UnsupportedLocallyError("decimal: with a double that is not a literal")
        with builder.apply_guard(negate(number.is_null)):
            result = decimals.compile_exact_operation(builder, operator, number, decimal_operand)
        null_result = {
            "+": decimal_operand,
            "-": make_non_null(f"-({decimal_operand})", decimal_operand.type),
            "*": zero,
        }[operator]
        return choose_operand(builder, [(negate(number.is_null), result)], null_result)

    return compile_operation


def _compile_quotient(builder: RecipeBuilder, number: Operand, divisor: Operand) -> Operand:
    """Divide `number` by the constant `divisor` at the scale of `number`, rounding half even."""
    if divisor.kind == "long" or not (
        isinstance(divisor.constant, int | float) and 1e-3 <= abs(divisor.constant) < 1e7
    ):
        raise UnsupportedLocallyError("decimal:divideq by anything but a numeric literal")
    numerator, denominator = Decimal(repr(divisor.constant)).as_integer_ratio()
    scaled_value = bind_guarded(builder, f"try(abs({decimals.to_unscaled_integer(number)}) * {denominator} * 2)")
    builder.abort_if(f"{number} IS NOT NULL AND {scaled_value} IS NULL", "a decimal grows to more than 38 digits")
    half_up = f"({scaled_value} // {abs(numerator)} + 1) // 2"
    half_even = f"{half_up} - ({scaled_value} % {4 * abs(numerator)} = {abs(numerator)})::INTEGER"
    type_ = create_decimal_type(38, number.type.scale)
    result = (
        f"TRY_CAST((({half_even}) * sign({number}) * sign({numerator})) "
        f"|| 'e-{type_.scale}' AS {get_storage_type(type_)})"
    )
    return choose_operand(
        builder, [(negate(number.is_null), make_non_null(result, type_))], literals.make_decimal(Decimal(0))
    )


def strip_zeros(builder: RecipeBuilder, number: Operand) -> Operand:
    digits = bind_guarded(builder, f"replace({number}::VARCHAR, '.', '')")
    stripped_text = (
        f"rtrim({digits}, '0') || 'e' || (length({digits}) - length(rtrim({digits}, '0')) - {number.type.scale})"
    )
    return to_operand(
        decimals.parse_decimal(builder, f"CASE WHEN {number} = 0 THEN '0' ELSE {stripped_text} END"), never_null=True
    )


def get_precision(builder: RecipeBuilder, number: Operand) -> str:
    return f"greatest(length(ltrim(replace({number}::VARCHAR, '.', ''), '-0')), 1)::INTEGER"


FUNCTIONS: FunctionTable = {
    "add(decimal?, object?)": _make_operation("+"),
    "subtract(decimal?, object?)": _make_operation("-"),
    "multiply(decimal?, object?)": _make_operation("*"),
    "divideq(decimal?, object?)": _compile_quotient,
    "abs(decimal) -> same": lambda builder, n: f"abs({n})",
    "negate(decimal)": lambda builder, n: choose_operand(
        builder, [(f"{n} <> 0", make_non_null(f"-({n})", n.type))], literals.make_decimal(Decimal(0))
    ),
    "strip_zero(decimal)": strip_zeros,
    "sign(decimal) -> count": lambda builder, n: f"sign({n})::INTEGER",
    "scale(decimal) -> count": lambda builder, n: str(n.type.scale),
    "precision(decimal) -> count": get_precision,
}
UNSUPPORTED_NAMES = "decimal_left decimal_right divider pow unscaled"
