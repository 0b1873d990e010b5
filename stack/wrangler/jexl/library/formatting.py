"""`String.format`, for %s, %d and %f with their common flags."""

import re

from stack.errors import UnsupportedLocallyError
from stack.schema.types import DOUBLE
from stack.sql.duckdb import quote_literal
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import Value, negate
from stack.wrangler.java import numbers, strings
from stack.wrangler.jexl.coercion import FLOATING_KINDS, INTEGER_KINDS
from stack.wrangler.jexl.operands import NULL_OPERAND, Operand, bind_guarded, require_string_constant

_TOKEN = re.compile(r"[^%]+|%[%n]|%(?:([1-9])\$)?([-+0,]*)([1-9][0-9]{0,2})?(?:\.([0-9]{1,2}))?([sdf])|(%.{0,9})", re.S)


def format_string(builder: RecipeBuilder, template: Operand, *values: Operand) -> str:
    pieces, argument_count = ["''"], 0
    for piece in _TOKEN.finditer(require_string_constant(template, "a format")):
        position, flags, width, precision, conversion, unknown_specifier = piece.groups()
        if not conversion and not unknown_specifier:
            pieces.append(quote_literal({"%%": "%", "%n": "\n"}.get(piece[0], piece[0])))
            continue
        if unknown_specifier or not _is_supported(flags, width, precision, conversion):
            raise UnsupportedLocallyError(f"the format {piece[0]}")
        argument_count += not position
        if (index := int(position or argument_count)) > len(values):
            # A single null is passed as the whole argument array, which then has no length limit.
            builder.fail_if(negate(values[0].is_null) if len(values) == 1 else "TRUE", "format has too few arguments")
        value = values[index - 1] if index <= len(values) else NULL_OPERAND
        if conversion == "s":
            text = strings.to_string(builder, value).sql
        else:
            text = _format_number(builder, value, conversion, flags, int(width or 0), int(precision or 6))
        null_text = quote_literal("null"[: int(precision or 4)])
        pieces.append(_justify_text(builder, f"coalesce({text}, {null_text})", int(width or 0), left="-" in flags))
    return f"concat({', '.join(pieces)})"


def _is_supported(flags: str, width: str | None, precision: str | None, conversion: str) -> bool:
    padding = [flag for flag in flags if flag in "-0"]
    are_flags_valid = (
        len(set(flags)) == len(flags) and len(padding) <= bool(width) and (conversion != "s" or flags in "-")
    )
    return are_flags_valid and (not precision or (conversion == "f" and int(precision) <= 18))


def _justify_text(builder: RecipeBuilder, sql: str, width: int, left: bool) -> str:
    if not width:
        return sql
    text = bind_guarded(builder, sql)
    spaces = f"repeat(' ', {width} - {strings.get_length(text)})"
    return f"{text} || {spaces}" if left else f"{spaces} || {text}"


def _format_number(
    builder: RecipeBuilder, value: Operand, conversion: str, flags: str, width: int, precision: int
) -> str:
    if value.kind not in (INTEGER_KINDS if conversion == "d" else (*FLOATING_KINDS, "decimal")):
        builder.fail_if(negate(value.is_null), f"%{conversion} cannot format a value of type {value.type}")
        return "NULL::VARCHAR"
    number_sql = numbers.cast_number(builder, value, DOUBLE) if value.kind == "float" else value.sql
    text = bind_guarded(
        builder,
        numbers.format_floating(builder, Value(number_sql, DOUBLE))
        if value.kind in FLOATING_KINDS
        else f"{number_sql}::VARCHAR",
    )
    digits = f"ltrim({text}, '-')"
    if conversion == "f":
        # Java rounds the digits that it would print, half up, as a cast from text does.
        digits = bind_guarded(builder, numbers.format_plain_decimal(f"TRY_CAST({digits} AS DECIMAL(38,{precision}))"))
        builder.abort_if(
            f"{text} IS NOT NULL AND {digits} IS NULL", "%f is given NaN, or a number of more than 20 digits"
        )
    if "," in flags:
        integer_part = f"format('{{:,}}', TRY_CAST(split_part({digits}, '.', 1) AS HUGEINT))"
        digits = rf"{integer_part} || regexp_extract({digits}, '\..*')"
    sign, digits = (
        f"CASE WHEN {text} LIKE '-%' THEN '-' ELSE '{'+' * ('+' in flags)}' END",
        bind_guarded(builder, digits),
    )
    zeros = f"repeat('0', {width} - length({sign} || {digits}))" if "0" in flags else "''"
    return f"{sign} || {zeros} || {digits}"
