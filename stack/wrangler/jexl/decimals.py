"""JEXL's arithmetic on BigDecimals. Where the scale depends on the values, the result has a variant for each scale."""

import re
from decimal import Context, Decimal, Inexact

from stack.errors import UnsupportedLocallyError
from stack.schema.types import INT, LONG, Type, create_decimal_type
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import get_storage_type, join_or, negate
from stack.wrangler.jexl import literals
from stack.wrangler.jexl.coercion import INTEGER_KINDS, fail_if_unparsed, to_string
from stack.wrangler.jexl.decimal_parsing import DecimalParser
from stack.wrangler.jexl.operands import (
    Operand,
    bind_guarded,
    bind_operand,
    choose_operand,
    dispatch_operands,
    fail_all_rows,
    make_non_null,
    require_non_null,
    to_operand,
)

_INTEGER_PRECISIONS = {"short": 5, "int": 10, "long": 19}
_MATH_PRECISION = 34  # digits, in JEXL's MathContext
_MIN_QUOTIENT_SCALE = 20  # only a quotient has such a scale, and a further operation has to round it
_DIVISION_STEP_DIGITS = 18  # the digits that one step of a long division produces


def to_fixed_scale(builder: RecipeBuilder, value: Operand) -> Operand | None:
    """Return `value` as a decimal, or None if its scale differs by row."""
    if value.kind == "decimal":
        return value
    if isinstance(value.constant, int) or (
        isinstance(value.constant, float) and (value.constant == 0 or 1e-3 <= abs(value.constant) < 1e7)
    ):
        return literals.make_decimal(Decimal(repr(value.constant)))
    if isinstance(value.constant, str) and re.fullmatch(r"-?[0-9]{1,17}(\.[0-9]{1,17})?", value.constant):
        return literals.make_decimal(Decimal(value.constant))
    if value.kind in INTEGER_KINDS:
        type_ = create_decimal_type(_INTEGER_PRECISIONS[value.kind], 0)
        return Operand(f"({value}::{get_storage_type(type_)})", type_, never_null=value.never_null)
    if value.is_blank:
        fail_if_unparsed(builder, f"{value} <> ''")
        return literals.make_decimal(Decimal(0))
    return None


def parse_decimal(builder: RecipeBuilder, sql: str) -> Operand:
    """Compile `new BigDecimal(sql)` for the rows under the current guard. The result is NULL where that throws."""
    return to_operand(DecimalParser(builder, f"CASE WHEN {builder.guard} THEN {sql} END").parse_with_own_scale())


def compile_constructor(builder: RecipeBuilder, argument: Operand) -> Operand:
    """Compile `new('java.math.BigDecimal', argument)`."""

    def convert_variant(value: Operand) -> Operand:
        if value.kind not in (*INTEGER_KINDS, "string"):
            raise UnsupportedLocallyError("new BigDecimal of anything but an integer or a string")
        if not value.is_blank and (fixed_decimal := to_fixed_scale(builder, value)):
            return fixed_decimal
        return require_non_null(
            builder, parse_decimal(builder, value.sql), "the argument of new is not a decimal number"
        )

    return dispatch_operands(builder, [argument], convert_variant)


def _to_decimal(builder: RecipeBuilder, value: Operand) -> Operand:
    if fixed_decimal := to_fixed_scale(builder, value):
        return fixed_decimal
    if value.kind not in ("string", "float", "double"):
        raise UnsupportedLocallyError(f"arithmetic between a decimal and a {value.type}")
    text = bind_guarded(builder, to_string(builder, value))
    if value.kind != "string":
        builder.abort_if(
            f"{text} IN ('NaN', 'Infinity', '-Infinity')", "arithmetic between a decimal and an infinity or NaN"
        )
    builder.abort_if(f"length({text}) > {_MATH_PRECISION}", f"a decimal has more than {_MATH_PRECISION} digits")
    number = parse_decimal(builder, f"coalesce(nullif({text}, ''), '0')")
    return require_non_null(builder, number, "text that is not a number is used as one", is_parse_failure=True)


def compile_operation(builder: RecipeBuilder, operator: str, left: Operand, right: Operand) -> Operand:
    if left.type.is_temporal or right.type.is_temporal:
        return fail_all_rows(builder, "a date or time is used as a number")

    is_narrowed = left.kind in INTEGER_KINDS or right.kind in INTEGER_KINDS

    def compile_variants(first: Operand, second: Operand) -> Operand:
        if operator == "/":
            return _compile_division(builder, first, second, is_narrowed)
        if operator != "%" and max(first.type.scale, second.type.scale) >= _MIN_QUOTIENT_SCALE:
            return _compile_rounded_operation(builder, operator, first, second)
        return compile_exact_operation(builder, operator, first, second, _MATH_PRECISION)

    result = bind_operand(
        builder, dispatch_operands(builder, [_to_decimal(builder, left), _to_decimal(builder, right)], compile_variants)
    )
    return (
        dispatch_operands(builder, [result], lambda number: _narrow_to_first_type(builder, number, [INT, LONG]))
        if is_narrowed
        else result
    )


def _narrow_to_first_type(builder: RecipeBuilder, number: Operand, types: list[Type]) -> Operand:
    """Return `number` in the first of `types` that represents it exactly, or unchanged if none does."""
    if not types or number.kind != "decimal":
        return number
    exactness_tests = {
        scale: bind_guarded(builder, f"{number} = trunc({number}, {scale})")
        for scale in {type_.scale for type_ in types}
    }
    casts = [
        make_non_null(
            bind_guarded(
                builder,
                f"CASE WHEN {exactness_tests[type_.scale]} THEN TRY_CAST({number} AS {get_storage_type(type_)}) END",
            ),
            type_,
        )
        for type_ in types
    ]
    cast_tests = [f"{cast} IS NOT NULL" for cast in casts]
    # The decimal variant comes first, because it determines the column's inferred type.
    return choose_operand(
        builder, [(negate(join_or(cast_tests)), number), *zip(cast_tests[:-1], casts, strict=False)], casts[-1]
    )


def _make_decimal_type(integer_digits: int, scale: int) -> Type:
    if scale > _MATH_PRECISION:
        raise UnsupportedLocallyError(f"a decimal with a scale above {_MATH_PRECISION}")
    return create_decimal_type(min(max(integer_digits + scale, 1), 38), scale)


def compile_exact_operation(
    builder: RecipeBuilder, operator: str, left: Operand, right: Operand, max_precision: int = 38
) -> Operand:
    """Compile BigDecimal's `add`, `subtract`, `multiply` or `remainder`."""
    left_type, right_type = left.type, right.type
    digits, scales = (
        (left_type.precision - left_type.scale, right_type.precision - right_type.scale),
        (left_type.scale, right_type.scale),
    )
    type_ = (
        _make_decimal_type(sum(digits), sum(scales))
        if operator == "*"
        else _make_decimal_type(max(digits) + 1, max(scales))
    )
    if operator == "%":
        if left_type.scale < right_type.scale:
            raise UnsupportedLocallyError("the remainder of a decimal by one with a larger scale")
        right = bind_operand(builder, right)
        builder.fail_if(f"{right} = 0", "division by zero")
        builder.abort_if(f"abs({left}::DOUBLE) > 1e30 * abs({right}::DOUBLE)", "the remainder of a very large quotient")
    # DuckDB would take the remainder of two different scales in floating point.
    right_scale = left_type.scale if operator == "%" else right_type.scale
    sql = f"{left}::DECIMAL(38,{left_type.scale}) {operator} {right}::DECIMAL(38,{right_scale})"
    result = bind_guarded(builder, f"try(({sql})::{get_storage_type(type_)})")
    if type_.precision > _MATH_PRECISION:
        limit = "9" * (max_precision - type_.scale) + "." + "9" * type_.scale
        overflows = (
            f"{result} IS NULL OR abs({result}) > '{limit}'::{get_storage_type(create_decimal_type(38, type_.scale))}"
        )
        builder.abort_if(overflows, f"a decimal grows to more than {max_precision} digits")
    return Operand(result, type_, never_null=True)


def to_unscaled_integer(number: Operand, scale: int = 0) -> str:
    zeros = "0" * (scale - number.type.scale)
    return f"TRY_CAST(replace({number}::VARCHAR, '.', '') || '{zeros}' AS HUGEINT)"


def _compile_rounded_operation(builder: RecipeBuilder, operator: str, left: Operand, right: Operand) -> Operand:
    common_scale = 0 if operator == "*" else max(left.type.scale, right.type.scale)
    result = bind_guarded(
        builder, f"try({to_unscaled_integer(left, common_scale)} {operator} {to_unscaled_integer(right, common_scale)})"
    )
    builder.abort_if(f"{result} IS NULL", "a decimal grows to more than 38 digits")
    scale = common_scale or left.type.scale + right.type.scale
    return _round_to_precision(builder, f"{result} < 0", f"ltrim({result}::VARCHAR, '-')", str(scale))


def _compile_division(builder: RecipeBuilder, left: Operand, right: Operand, is_narrowed: bool) -> Operand:
    """Compile a division. Its scale is the difference of the scales, or larger as needed, up to a precision of 34."""
    min_scale = left.type.scale - right.type.scale
    if (
        isinstance(right.constant, Decimal)
        and right.constant
        and min_scale >= 0
        and left.type.scale < _MIN_QUOTIENT_SCALE
    ):
        context = Context(prec=8)
        reciprocal = context.divide(1, right.constant)
        if not context.flags[Inexact]:
            result = compile_exact_operation(
                builder, "*", left, literals.make_decimal(Decimal(f"{reciprocal:f}")), _MATH_PRECISION
            )
            integer_digits = result.type.precision - result.type.scale
            return _narrow_to_first_type(
                builder,
                result,
                [_make_decimal_type(integer_digits, scale) for scale in range(min_scale, result.type.scale)],
            )
    left, right = bind_operand(builder, left), bind_operand(builder, right)
    builder.fail_if(f"{right} = 0", "division by zero")
    remainder, divisor = (
        bind_guarded(builder, f"abs({to_unscaled_integer(left)})"),
        bind_guarded(builder, f"nullif(abs({to_unscaled_integer(right)}), 0)"),
    )
    builder.abort_if(f"{divisor} >= {10**20}", "a decimal is divided by one of more than 20 digits")
    digits = [f"({remainder} // {divisor})::VARCHAR"]
    for _ in range(4):
        remainder = bind_guarded(builder, f"try({remainder} % {divisor} * {10**_DIVISION_STEP_DIGITS})")
        digits.append(f"lpad(({remainder} // {divisor})::VARCHAR, {_DIVISION_STEP_DIGITS}, '0')")
    # A final 1 marks a nonzero remainder. Trailing zeros are removed, down to the minimum scale.
    fraction = bind_guarded(builder, f"rtrim({' || '.join(digits[1:])} || sign({remainder} % {divisor}), '0')")
    # An integral result is narrowed next, and its scale must not be negative until then.
    if is_narrowed and min_scale < 0:
        fraction = bind_guarded(builder, f"{fraction} || repeat('0', {-min_scale} - length({fraction}))")
    is_negative = f"({left} < 0) <> ({right} < 0)"
    return _round_to_precision(builder, is_negative, f"{digits[0]} || {fraction}", f"length({fraction}) + {min_scale}")


def _round_to_precision(builder: RecipeBuilder, is_negative: str, digits: str, scale: str) -> Operand:
    """Return the number with `digits` and `scale`, rounded half even to 34 digits."""
    digits = bind_guarded(builder, f"ltrim({digits}, '0')")
    truncated_value = bind_guarded(builder, f"('0' || {digits}[:{_MATH_PRECISION}])::HUGEINT")
    discarded = bind_guarded(builder, f"{digits}[{_MATH_PRECISION + 1}:]")
    rounds_up = f"rtrim({discarded}, '0') > '5' OR rtrim({discarded}, '0') = '5' AND {truncated_value} % 2 = 1"
    rounded_value = bind_guarded(builder, f"{truncated_value} + ({rounds_up})::INTEGER")
    carry = f"({rounded_value} = {10**_MATH_PRECISION})::INTEGER"
    sign = f"CASE WHEN {is_negative} THEN '-' ELSE '' END"
    text = (
        f"{sign} || ({rounded_value}::VARCHAR)[:{_MATH_PRECISION}] || 'e' "
        f"|| (length({discarded}) + {carry} - ({scale}))"
    )
    return to_operand(parse_decimal(builder, text), never_null=True)
