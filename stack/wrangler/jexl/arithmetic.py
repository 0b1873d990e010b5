"""JEXL's arithmetic. In each row the operand types select the operation, and an integer result is narrowed."""

from dataclasses import replace

from stack.schema.types import DOUBLE, INT, LONG, STRING
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import NULL_TYPE, Value, join_or, negate
from stack.wrangler.java import numbers
from stack.wrangler.jexl import decimals
from stack.wrangler.jexl.coercion import FLOATING_KINDS, INTEGER_KINDS, NUMBER_KINDS, to_double, to_long, to_string
from stack.wrangler.jexl.operands import (
    NULL_OPERAND,
    Operand,
    bind_guarded,
    bind_operand,
    choose_operand,
    combine_operands,
    dispatch_operands,
    fail_all_rows,
    make_boolean,
    make_non_null,
    require_non_null,
)

# JEXL treats a string that matches this as a double, although some such strings cannot be parsed.
_FLOATING_POINT_STRING = r"[+-]?\d*(\.\d*[eE]?|[eE])[+-]?\d*"
_BITWISE = {"&": "({} & {})", "|": "({} | {})", "^": "xor({}, {})"}


def compile_operation(builder: RecipeBuilder, operator: str, left: Operand, right: Operand) -> Operand:
    left, right = (require_non_null(builder, value, f"an operand of {operator} is null") for value in (left, right))
    if NULL_TYPE in (left.type, right.type):
        return NULL_OPERAND
    if operator in _BITWISE:
        return make_non_null(_BITWISE[operator].format(to_long(builder, left), to_long(builder, right)), LONG)
    if operator == "+" and any(value.kind == "string" and not value.alternatives for value in (left, right)):
        return _concatenate(builder, left, right)

    def compile_variants(left: Operand, right: Operand) -> Operand:
        kinds = (left.kind, right.kind)
        if operator == "+" and "string" in kinds:
            return _concatenate(builder, left, right)
        if "decimal" in kinds:
            return decimals.compile_operation(builder, operator, left, right)
        return _compile_numeric_operation(builder, operator, left, right)

    if any(variant.kind == "decimal" for variant in (*left.variant_operands, *right.variant_operands)):
        return dispatch_operands(builder, [left, right], compile_variants)
    return dispatch_operands(
        builder,
        [left, right],
        compile_variants,
        merged_kinds=(*INTEGER_KINDS, *FLOATING_KINDS)
        if operator == "+"
        else (*INTEGER_KINDS, *FLOATING_KINDS, "string"),
    )


def _concatenate(builder: RecipeBuilder, left: Operand, right: Operand) -> Operand:
    # A long chain of + would otherwise nest deeper than DuckDB allows.
    first = bind_operand(builder, left) if left.sql.startswith("(" * 40) else left
    return make_non_null(f"{to_string(builder, first)} || {to_string(builder, right)}", STRING)


def _list_kind_conditions(values: list[Operand], kinds: tuple[str, ...]) -> list[str]:
    """Return conditions for the rows in which one of `values` has one of `kinds`."""
    if any(all(variant.kind in kinds for variant in value.variant_operands) for value in values):
        return ["TRUE"]
    return [f"{variant} IS NOT NULL" for value in values for variant in value.variant_operands if variant.kind in kinds]


def _compile_numeric_operation(builder: RecipeBuilder, operator: str, left: Operand, right: Operand) -> Operand:
    left, right = bind_operand(builder, left), bind_operand(builder, right)
    strings = [
        variant
        for variant in (*left.variant_operands, *right.variant_operands)
        if variant.kind == "string" and not variant.is_blank
    ]
    string_conditions = [f"regexp_full_match({variant}, '{_FLOATING_POINT_STRING}')" for variant in strings]
    is_real = bind_guarded(
        builder, join_or([*_list_kind_conditions([left, right], FLOATING_KINDS), *string_conditions])
    )
    if is_real == "TRUE":
        return _compile_floating(builder, operator, left, right)
    if is_real == "FALSE":
        return _compile_integer(builder, operator, left, right)
    with builder.apply_guard(is_real):
        real_result = _compile_floating(builder, operator, left, right)
    with builder.apply_guard(negate(is_real)):
        integer_result = _compile_integer(
            builder, operator, _drop_floating_variants(left), _drop_floating_variants(right)
        )
    return choose_operand(builder, [(is_real, real_result)], integer_result)


def _drop_floating_variants(value: Operand) -> Operand:
    return (
        combine_operands([variant for variant in value.variant_operands if variant.kind not in FLOATING_KINDS])
        if value.alternatives
        else value
    )


def _compile_floating(builder: RecipeBuilder, operator: str, left: Operand, right: Operand) -> Operand:
    first, second = to_double(builder, left), to_double(builder, right)
    if operator in "/%" and not (isinstance(right.constant, int | float) and right.constant):
        second = bind_guarded(builder, second)
        builder.fail_if(f"{second} = 0", "division by zero")
    return make_non_null(f"{first} {operator} {second}", DOUBLE)


def _compile_integer(builder: RecipeBuilder, operator: str, left: Operand, right: Operand) -> Operand:
    first, second = (to_long(builder, value, unbounded=True) for value in (left, right))
    left_bound, right_bound = _get_magnitude_bound(left), _get_magnitude_bound(right)
    is_positive = isinstance(right.constant, int) and right.constant > 0
    if operator in "/%" and not is_positive:
        second = bind_guarded(builder, second)
        builder.fail_if(f"{second} = 0", "division by zero")
    if operator == "%":
        builder.fail_if("FALSE" if is_positive else f"{second} < 0", "the right side of % is negative")
        divisor = second if is_positive else f"CASE WHEN {second} > 0 THEN {second} END"
        sql = f"invoke(lambda a, b: a % b + CASE WHEN a % b < 0 THEN b ELSE 0 END, {first}, {divisor})"
        bound = min(right_bound, 2**63) - 1
    elif operator == "/":
        sql, bound = (
            f"{first} // {second if is_positive else f'nullif({second}, 0)'}",
            min(left_bound, 2**63) - is_positive,
        )
    else:
        sql, bound = (
            f"{first} {operator} {second}",
            left_bound * right_bound if operator == "*" else left_bound + right_bound,
        )
    number = bind_guarded(builder, sql if bound < 2**63 else f"try({sql})")
    if not bound < 2**63:
        builder.abort_if(f"{number} IS NULL", "an integer result overflows a long")
    is_long = join_or(_list_kind_conditions([left, right], ("long",)))
    if is_long == "TRUE":
        return replace(make_non_null(number, LONG), max_magnitude=bound + 1)
    if is_long == "FALSE" and bound < 2**31:
        return replace(make_non_null(f"TRY_CAST({number} AS INTEGER)", INT), max_magnitude=bound + 1)
    is_wide = join_or([is_long, f"NOT {numbers.is_in_range(number, INT)}"])
    int_value = Value(f"(CASE WHEN NOT {is_wide} THEN {number}::INTEGER END)", INT)
    return combine_operands([int_value, Value(f"(CASE WHEN {is_wide} THEN {number} END)", LONG)])


def _get_magnitude_bound(value: Operand) -> float:
    """Return a bound on the magnitude of `value` in every row, because the SQL also runs for failed rows."""
    return min(
        value.max_magnitude,
        max({"short": 2**15, "int": 2**31, "boolean": 1}.get(p.kind, 2**63) for p in value.variant_operands),
    )


def compile_negation(builder: RecipeBuilder, value: Operand) -> Operand:
    def negate_variant(value: Operand) -> Operand:
        if value.kind == "boolean":
            return make_boolean(f"NOT {value}")
        if value.kind in INTEGER_KINDS:
            value, minimum = bind_operand(builder, value), numbers.get_integer_range(value.type)[0]
            return make_non_null(f"CASE WHEN {value} = {minimum} THEN {value} ELSE -{value} END", value.type)
        if value.kind in NUMBER_KINDS:
            return make_non_null(f"-({value})", value.type)
        return fail_all_rows(builder, f"a value of type {value.type} is negated")

    return dispatch_operands(builder, [require_non_null(builder, value, "the operand of - is null")], negate_variant)


def compile_complement(builder: RecipeBuilder, value: Operand) -> Operand:
    return make_non_null(f"~({to_long(builder, require_non_null(builder, value, 'the operand of ~ is null'))})", LONG)
