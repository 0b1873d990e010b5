"""Directives that parse numbers and booleans strictly."""

from collections.abc import Iterable

from stack.compiler.recipes.directive_builders import (
    BLANK_REGEX,
    INVALID_LITERAL,
    build_conditional,
    build_reject,
    build_reject_invalid,
    build_set_column,
    escape_regex,
)
from stack.compiler.recipes.number_rewrites import (
    AMBIGUOUS_MARKER,
    ASCII_CHARACTERS,
    INTEGER_LIMITS,
    OVERFLOW_MARKER,
    VARIANT_CHARACTERS,
    RegexRewrite,
    can_be_rounded,
    get_digit_limits,
    has_declared_mark,
    iter_final_rewrites,
    iter_rewrites,
)
from stack.spec.columns import ColumnSpec

TRUE_REGEX, FALSE_REGEX = "true|t|yes|y|1", "false|f|no|n|0"


def build_number_directives(cell: str, name: str, column: ColumnSpec) -> list[str]:
    """Build the directives that parse `cell`.

    The first and third branches are fast paths, equivalent to the rewrites.
    """
    is_integer = column.type in INTEGER_LIMITS
    comma_replacement = ".replace(',', '.')" if column.decimal_mark == "," and not is_integer else ""
    if is_integer:
        digits_expression = cell + _format_rewrites(
            [RegexRewrite(f"[{column.decimal_mark}].*|[^-0-9]", ""), *iter_final_rewrites(column)]
        )
    else:
        digits_expression = f"{cell}.replaceAll('[^-0-9{column.decimal_mark}]', ''){comma_replacement}"
    rewrite_expression = f"string:replaceChars({cell}, '{VARIANT_CHARACTERS}', '{ASCII_CHARACTERS}')"
    rewrite_expression += _format_rewrites(iter_rewrites(column))
    expression = build_conditional(
        (f"{cell} != null && {cell} =~ '{build_plain_regex(column)}'", cell + comma_replacement),
        (f"{cell} == null || {cell} =~ '{BLANK_REGEX}'", "null"),
        (f"{cell} =~ '{_build_formatted_regex(column)}'", digits_expression),
        default=rewrite_expression,
    )
    overflow_rule = f"{name} is too large for {'an' if column.type == 'int' else 'a'} {column.type}"
    ambiguity = _describe_ambiguity(column)
    directives = [
        build_set_column(cell, expression),
        *([build_reject(f"{cell} == '{AMBIGUOUS_MARKER}'", f"{name} is ambiguous: {ambiguity}")] if ambiguity else []),
        build_reject_invalid(cell, f"{name} is not {_describe_type(column)}"),
        *([build_reject(f"{cell} == '{OVERFLOW_MARKER}'", overflow_rule)] if is_integer else []),
        f"set-type :{cell} {column.type}" + (f" {column.scale}" if column.type == "decimal" else ""),
    ]
    if column.type in ("float", "double"):
        # Java reads a number that is too large as Infinity.
        directives.append(build_reject(f"{cell} != null && {cell}.isInfinite()", overflow_rule))
    return directives


def build_boolean_directives(cell: str, name: str) -> list[str]:
    expression = build_conditional(
        (f"{cell} == null", "null"),
        (f"{cell} =~ '(?i){BLANK_REGEX}({TRUE_REGEX}){BLANK_REGEX}'", "'true'"),
        (f"{cell} =~ '(?i){BLANK_REGEX}({FALSE_REGEX}){BLANK_REGEX}'", "'false'"),
        (f"{cell} =~ '{BLANK_REGEX}'", "null"),
        default=INVALID_LITERAL,
    )
    return [
        build_set_column(cell, expression),
        build_reject_invalid(cell, f"{name} is not true or false"),
        f"set-type :{cell} boolean",
    ]


def build_plain_regex(column: ColumnSpec) -> str:
    """Build a regex for the syntax that Java parses unchanged, apart from a decimal comma."""
    integer, fraction, _ = _build_part_regexes(column)
    exponent = "([eE][-+]?[0-9]{1,4})?" if column.type in ("float", "double") else ""
    return f"-?{integer}{f'({fraction})?' if fraction else ''}{exponent}"


def _format_rewrites(rewrites: Iterable[RegexRewrite]) -> str:
    return "".join(f".replaceAll('{regex}', '{replacement}')" for regex, replacement in rewrites)


def _build_formatted_regex(column: ColumnSpec) -> str:
    """Build a regex for a plain number with padding, a plus sign, digit groups, trailing zeros or its currency
    symbol.
    """
    integer, fraction, group_count = _build_part_regexes(column)
    if column.type in INTEGER_LIMITS:
        fraction = f"[{column.decimal_mark}]00?"  # three zeros are ambiguous
    elif column.type == "decimal" and fraction:
        fraction += "0*"
    optional_fraction = f"({fraction})?" if fraction else ""
    number = integer + optional_fraction
    if group_count > 0:
        separator = "," if column.decimal_mark == "." else "."
        grouped_regex = f"[1-9][0-9]{{0,2}}([{separator} \u00a0\u202f][0-9]{{3}}){{1,{group_count}}}"
        is_lone_comma_ambiguous = column.type not in INTEGER_LIMITS and not has_declared_mark(column)
        if not is_lone_comma_ambiguous or fraction:
            number = f"({number}|{grouped_regex}{fraction if is_lone_comma_ambiguous else optional_fraction})"
    if column.currency and not set(column.currency) & set("-.,"):
        currency = escape_regex(column.currency)
        number = f"({currency}{BLANK_REGEX}{number}|{number}({BLANK_REGEX}{currency})?)"
    return f"{BLANK_REGEX}[-+]?{number}{BLANK_REGEX}"


def _build_part_regexes(column: ColumnSpec) -> tuple[str, str, int]:
    """Return regexes for an integer part and a fraction that always fit the type, and the maximum count of later
    groups.
    """
    if column.type in ("float", "double"):
        return "[0-9]+", f"[{column.decimal_mark}][0-9]+", 4
    width, scale = get_digit_limits(column)
    width -= column.type in INTEGER_LIMITS
    fraction = f"[{column.decimal_mark}][0-9]{{1,{scale}}}" if scale else ""
    return f"[0-9]{{1,{width}}}" if width else "0", fraction, min(width // 3 - 1, 4)


def _describe_ambiguity(column: ColumnSpec) -> str:
    reasons = []
    if column.type in INTEGER_LIMITS:
        reasons.append(f"its {column.decimal_mark}000 may be a fraction or thousands")
    elif not has_declared_mark(column):
        reasons.append("its comma may be a decimal mark or group thousands, and decimal_mark is not set")
    if can_be_rounded(column):
        reasons.append("its exponent hides digits that a spreadsheet may have rounded away")
    return ", or ".join(reasons)


def _describe_type(column: ColumnSpec) -> str:
    if column.type in INTEGER_LIMITS:
        description = "a whole number"
    else:
        description = f"a number with a decimal {'comma' if column.decimal_mark == ',' else 'point'}"
    if column.type == "decimal":
        description += f", up to {column.precision - column.scale} digits before it and {column.scale} after"
    return description + (", with no symbol but its currency" if column.currency else "")
