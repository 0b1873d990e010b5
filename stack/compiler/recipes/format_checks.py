"""The regexes with which ingestion detects a file that has another date order or decimal mark than its spec."""

from dataclasses import replace

from fusion_runtime.contract.staged_schema import FormatCheck
from stack.compiler.recipes.date_format import DateFormat, DateFormatToken, parse_date_format
from stack.errors import FusionError
from stack.spec.columns import ColumnSpec

_AFFIX_REGEX = "[^0-9.,]*"


def build_format_check(column: ColumnSpec) -> FormatCheck | None:
    """Build the check for `column`, or return None if none of its cells can be ambiguous."""
    if column.value_type.is_number:
        mark, other_mark = (".", ",") if column.decimal_mark == "." else (",", ".")
        alternative = (
            "a decimal comma or thousands points" if other_mark == "," else "a decimal point or thousands commas"
        )
        return FormatCheck(
            "decimal mark", alternative, _build_mark_regex(mark, other_mark), _build_mark_regex(other_mark, mark)
        )
    try:
        formats = [parse_date_format(pattern) for pattern in column.format]
    except FusionError:
        return None  # `build_conversion_directives` reports it
    if not (formats := list(filter(_has_ambiguous_order, formats))):
        return None
    letters = formats[0].letters
    alternative = "the month before the day" if letters.index("d") < letters.index("M") else "the day before the month"
    swapped_formats = list(map(_swap_day_and_month, formats))
    return FormatCheck("date order", alternative, _build_date_regex(formats), _build_date_regex(swapped_formats))


def _build_mark_regex(mark: str, separator: str) -> str:
    """Build a regex for a number that has a point or a comma, with any sign or symbol around it."""
    fraction = f"[{mark}][0-9]+"
    grouped_regex = f"[1-9][0-9]{{0,2}}([{separator}][0-9]{{2,3}})*[{separator}][0-9]{{3}}({fraction})?"
    # An affix before `[^.,]*` would be redundant, and would make Java's backtracking quadratic.
    return f"^([^.,]*{fraction}|{_AFFIX_REGEX}{grouped_regex})([eE][-+]?[0-9]+)?{_AFFIX_REGEX}$"


def _has_ambiguous_order(date_format: DateFormat) -> bool:
    """Return whether day and month can be confused.

    No locale writes year, day, month, so `yyyy-MM-dd` is unambiguous.
    """
    has_month_number = any(token.letter == "M" and len(token.text) <= 2 for token in date_format.tokens)
    return has_month_number and "d" in date_format.letters and "yMd" not in date_format.letters


def _swap_day_and_month(date_format: DateFormat) -> DateFormat:
    translation_table = str.maketrans("dM", "Md")
    tokens = (
        DateFormatToken(token.letter.translate(translation_table), token.text.translate(translation_table))
        if token.letter
        else token
        for token in date_format.tokens
    )
    return replace(date_format, tokens=tuple(tokens))


def _build_date_regex(formats: list[DateFormat]) -> str:
    """Build a regex for any of `formats`, followed by anything but a digit, such as a UTC offset or padding."""
    return f"^[^0-9A-Za-z]*({'|'.join(f'({date_format.regex})' for date_format in formats)})([^0-9]|$)"
