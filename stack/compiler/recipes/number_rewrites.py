"""Regex rewrites that normalize a numeric cell to Java's syntax, or to an error marker.

A recipe applies them as one chain of `replaceAll` calls, and `fusion init` with `build_normalizer`. They use no
arithmetic and no branches, each of which would add several times as much SQL to every local run.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from stack.compiler.recipes.directive_builders import PADDING_REGEX, escape_regex
from stack.spec.columns import ColumnSpec

INVALID_MARKER, AMBIGUOUS_MARKER, OVERFLOW_MARKER = "?", "=", ">"
INTEGER_LIMITS = {"int": 2**31, "long": 2**63}

# Full-width forms, dashes that serve as a minus sign, and spaces that group digits.
VARIANT_CHARACTERS = "０１２３４５６７８９．，＋（）％－\u2212\u2013\u00a0\u2009\u202f\u3000"
ASCII_CHARACTERS = "0123456789.,+()%---    "
ASCII_TRANSLATION_TABLE = str.maketrans(VARIANT_CHARACTERS, ASCII_CHARACTERS)

# Spreadsheets save a number of this many digits or more as 5.00326E+11, without its last digits.
_MIN_ROUNDED_DIGITS = 12


class RegexRewrite(NamedTuple):
    regex: str  # in the syntax that Java, RE2 and Python share
    replacement: str  # in Java's syntax


def iter_rewrites(column: ColumnSpec) -> Iterator[RegexRewrite]:
    """Yield the rewrites in order, for a cell whose `VARIANT_CHARACTERS` have been replaced."""
    mark = f"[{column.decimal_mark}]"
    if column.currency:
        currency = escape_regex(column.currency.translate(ASCII_TRANSLATION_TABLE))
        # An accounting format shows zero as a dash beside the symbol.
        yield _build_full_match_rewrite(
            f"{PADDING_REGEX}({currency}{PADDING_REGEX}-|-{PADDING_REGEX}{currency}){PADDING_REGEX}", "0"
        )
        # A tab is padding, but cannot group digits, so `1$234` is no number.
        yield RegexRewrite(f"\\A(.*?){currency}", "$1\t")
    yield _build_full_match_rewrite(f"(?:{PADDING_REGEX}[(]([^)]*)[)]|([^-]*)-){PADDING_REGEX}", "-$1$2")
    yield _build_filter_rewrite(_build_syntax_regex(column))
    if column.type in INTEGER_LIMITS:
        yield _build_full_match_rewrite(f"[^0-9]*[0-9]+{mark}000{PADDING_REGEX}", AMBIGUOUS_MARKER)
    elif not has_declared_mark(column):
        yield _build_full_match_rewrite("[^0-9]*[0-9]+,[0-9]{3}[ \t%]*", AMBIGUOUS_MARKER)
    yield RegexRewrite(f"[^-0-9eE%{AMBIGUOUS_MARKER}{column.decimal_mark}]", "")
    if column.decimal_mark == ",":
        yield RegexRewrite(",", ".")
    # A mark that occurs twice groups digits, as in 500.325.510.411.
    yield RegexRewrite("[.]([0-9]{3})[.]([0-9]{3})(?:[.]([0-9]{3})\\z)?", "$1$2$3")
    if column.type not in ("float", "double"):
        yield from _iter_exponent_rewrites(column)
        yield from _iter_range_rewrites(column)
    if column.percent:
        yield RegexRewrite("%", "e-2")
    yield from iter_final_rewrites(column)


def iter_final_rewrites(column: ColumnSpec) -> Iterator[RegexRewrite]:
    """Yield the last two rewrites. The local engine recognizes them, and then casts the result directly."""
    number = f"-?[0-9]+|{OVERFLOW_MARKER}" if column.type in INTEGER_LIMITS else "-?[0-9]*[.]?[0-9]+(?:[eE]-?[0-9]+)?"
    yield _build_filter_rewrite(f"{number}|{AMBIGUOUS_MARKER}")
    yield _build_full_match_rewrite("", INVALID_MARKER)


def build_normalizer(column: ColumnSpec) -> Callable[[str], str]:
    """Build a function that applies the recipe's rewrites to a cell that is not blank."""
    rewrites = [
        (re.compile(regex), re.sub(r"\$([0-9])", r"\\g<\1>", replacement))
        for regex, replacement in iter_rewrites(column)
    ]

    def normalize_number(cell: str) -> str:
        text = cell.translate(ASCII_TRANSLATION_TABLE)
        for pattern, replacement in rewrites:
            text = pattern.sub(replacement, text)
        return text

    return normalize_number


def has_declared_mark(column: ColumnSpec) -> bool:
    return "decimal_mark" in column.model_fields_set


def can_be_rounded(column: ColumnSpec) -> bool:
    """Return whether the type is exact, and holds numbers that a spreadsheet saves with fewer digits."""
    return column.type not in ("float", "double") and get_digit_limits(column)[0] >= _MIN_ROUNDED_DIGITS


def get_digit_limits(column: ColumnSpec) -> tuple[int, int]:
    """Return the maximum digit counts before and after the decimal mark, for an int, a long or a decimal."""
    if column.type in INTEGER_LIMITS:
        return len(str(INTEGER_LIMITS[column.type])), 0
    return column.precision - column.scale, column.scale


def _build_full_match_rewrite(regex: str, replacement: str) -> RegexRewrite:
    return RegexRewrite(f"\\A{regex}\\z", replacement)


def _build_filter_rewrite(regex: str) -> RegexRewrite:
    """Build a rewrite that keeps a string that matches `regex`, and empties any other."""
    return _build_full_match_rewrite(f"(?:({regex})|(?s:.*))", "$1")


def _build_syntax_regex(column: ColumnSpec) -> str:
    """Build a regex for a signed number of any size. Repeats are bounded, because Java recurses for each."""
    mark, separator = (".", ",") if column.decimal_mark == "." else (",", ".")
    fraction = f"[{mark}][0-9]+"
    grouped_regex = f"[1-9][0-9]{{0,2}}([{separator} \\x27\u2019][0-9]{{3}}){{1,12}}"
    if mark == ".":
        grouped_regex += "|[1-9][0-9]?(,[0-9]{2}){1,9},[0-9]{3}"  # lakhs and crores
    number = f"([0-9]+|{grouped_regex})({fraction})?|{fraction}|[1-9][0-9]{{0,2}}([{mark}][0-9]{{3}}){{2,12}}"
    percent = f"({PADDING_REGEX}%)?" if column.percent else ""
    mantissa = "[0-9]+" if column.type in ("float", "double") else "[0-9]"
    scientific_regex = (
        f"({mantissa}({fraction})?{f'|{fraction}' if mantissa.endswith('+') else ''})[eE][-+]?[0-9]{{1,4}}"
    )
    return f"{PADDING_REGEX}([-+]{PADDING_REGEX})?(({number}){percent}|{scientific_regex}){PADDING_REGEX}".replace(
        "(", "(?:"
    )


def _iter_exponent_rewrites(column: ColumnSpec) -> Iterator[RegexRewrite]:
    """Yield rewrites that apply the exponent: `1.5e3` becomes `3:15xxx`, then `15xx.x`, then `1500.0`.

    An x is a digit that the cell does not state.
    """
    width, scale = get_digit_limits(column)
    width = max(width, 1)
    yield _build_full_match_rewrite("-?0([.]0+)?[eE].*", "0")
    yield _build_full_match_rewrite(
        "(-?)([0-9])[.]?([0-9]*)[eE](-?)0*([0-9]+)", f"$1e$4$5:{'0' * scale}$2$3{'x' * width}"
    )
    prefixes = "|".join(f"{exponent}:.{{{scale + exponent + 1}}}" for exponent in range(-scale, width))
    yield RegexRewrite(f"e({prefixes}|-0:.{{{scale + 1}}})", ":$1.")
    yield RegexRewrite(":.*:", "")
    if can_be_rounded(column):
        yield _build_full_match_rewrite(f"-?0*[1-9][0-9x]{{{_MIN_ROUNDED_DIGITS - 2},}}x[.].*", AMBIGUOUS_MARKER)
    yield RegexRewrite("x", "0")


def _iter_range_rewrites(column: ColumnSpec) -> Iterator[RegexRewrite]:
    width, scale = get_digit_limits(column)
    if column.type in INTEGER_LIMITS:
        yield RegexRewrite("[.]0*\\z", "")
        yield _build_full_match_rewrite(f"({_build_overflow_regex(INTEGER_LIMITS[column.type])})", OVERFLOW_MARKER)
        return
    yield _build_full_match_rewrite(_build_excess_regex(width, scale), INVALID_MARKER)
    if column.percent:
        yield _build_full_match_rewrite(_build_excess_regex(width + 2, scale - 2) + "%", INVALID_MARKER)


def _build_excess_regex(width: int, scale: int) -> str:
    """Build a regex for a number with a significant digit outside `width` integer digits and `scale` fraction
    digits.
    """
    excess_scale_regex = f"[0-9]*[.][0-9]{{{max(scale, 0)},}}[1-9]0*"
    if scale < 0:
        excess_scale_regex += f"|[0-9]*[1-9]0{{0,{-scale - 1}}}([.]0*)?"
    return f"-?(0*[1-9][0-9]{{{width},}}([.][0-9]*)?|{excess_scale_regex})"


def _build_overflow_regex(limit: int) -> str:
    """Build a regex for the integers from `limit` up, and those below `-limit`."""
    digits = str(limit)
    alternatives = [
        f"{digits[:index]}[{int(digit) + 1}-9][0-9]{{{len(digits) - index - 1}}}"
        for index, digit in enumerate(digits)
        if digit != "9"
    ]
    return f"0*{digits}|-?0*([1-9][0-9]{{{len(digits)},}}|{'|'.join(alternatives)})"
