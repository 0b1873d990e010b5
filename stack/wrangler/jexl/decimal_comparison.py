"""JEXL's comparison of a BigDecimal with another value."""

from stack.schema.types import DOUBLE
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import get_storage_type
from stack.wrangler.java import numbers, strings
from stack.wrangler.jexl.coercion import FLOATING_KINDS, fail_if_unparsed, to_double
from stack.wrangler.jexl.decimals import to_fixed_scale
from stack.wrangler.jexl.operands import Operand, bind_guarded, bind_operand


def build_comparison_keys(builder: RecipeBuilder, left: Operand, right: Operand) -> tuple[str, str]:
    """Return SQL for two numbers, one of them a decimal, that compares as their BigDecimals do."""
    first, second = to_fixed_scale(builder, left), to_fixed_scale(builder, right)
    if first is None or second is None:
        return _build_double_keys(builder, bind_operand(builder, left), bind_operand(builder, right))
    scale = max(first.type.scale, second.type.scale)
    if all(value.type.precision - value.type.scale + scale <= 38 for value in (first, second)):
        return first.sql, second.sql
    # No single type can represent both, so the integer parts are compared before the fractions.
    left_key, right_key = (
        f"(trunc({value})::HUGEINT, ({value} - trunc({value}))::DECIMAL(38,{scale}))"
        for value in (bind_operand(builder, first), bind_operand(builder, second))
    )
    return left_key, right_key


def _build_double_keys(builder: RecipeBuilder, left: Operand, right: Operand) -> tuple[str, str]:
    """Return both operands as doubles.

    Rounding preserves their order, and distinguishes all numbers of up to 15 digits.
    """
    doubles, length_tests = [], []
    for value in (left, right):
        text = bind_guarded(builder, strings.to_string(builder, value).sql)
        if value.kind == "string":
            text = strings.normalize_digits(builder, text)
            is_invalid = f"{text} <> '' AND NOT regexp_full_match({text}, '{numbers.DECIMAL_REGEX}')"
            fail_if_unparsed(builder, is_invalid)
            builder.abort_if(
                f"regexp_matches({text}, '[eE][+-]?[0-9]{{3}}')", "a decimal is compared with a huge exponent"
            )
            double = f"coalesce(TRY_CAST({text} AS {get_storage_type(DOUBLE)}), 0)"
        elif value.kind in FLOATING_KINDS:
            builder.fail_if(
                f"isinf({value})" if value.kind == "double" else f"NOT isfinite({value})", "no decimal is infinite"
            )
            double = f"CASE WHEN isnan({value}) THEN 0 ELSE {to_double(builder, value)} END"
        else:
            double = to_double(builder, value)
        doubles.append(bind_guarded(builder, double))
        length_tests.append(f"length(trim(regexp_replace({text}, '[eE].*|[-+.]', '', 'g'), '0')) > 15")
    builder.abort_if(
        f"{doubles[0]} = {doubles[1]} AND ({' OR '.join(length_tests)})", "numbers that agree to 15 digits are compared"
    )
    return doubles[0], doubles[1]
