"""Inference of a numeric type, with the rewrites that the recipe applies. No inferred type changes a value."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import cache
from typing import Any

from stack.compiler.recipes.format_checks import build_format_check
from stack.compiler.recipes.number_rewrites import (
    AMBIGUOUS_MARKER,
    ASCII_TRANSLATION_TABLE,
    INVALID_MARKER,
    OVERFLOW_MARKER,
    build_normalizer,
)
from stack.scaffold.inferred_column import InferredColumn, infer_as_string
from stack.spec.columns import ColumnSpec

DECIMAL_MARKS = {"point": ".", "comma": ","}
AMOUNT_NAME = re.compile(r"(?i)total|amount|revenue|sales|cost|price|fare|quantity|balance")

_CURRENCY_CODES = (  # noqa: SIM905
    "AED ARS AUD BRL CAD CHF CLP CNY COP CZK DKK EUR GBP HKD HUF IDR ILS INR JPY KRW MXN MYR NGN NOK NZD PHP PLN RMB "
    "RON RUB SEK SGD THB TRY TWD UAH USD VND ZAR Fr. Ft Kč RM Rp Rs Rs. TL kr kr. lei zł руб. 円 元 원"
).split()
_AFFIX = re.compile(r"[^\d\s()+.,'’-][^\d\s()+,-]*")
_IDENTIFIER_NAME = re.compile(r"(?i:(^|_)(id|no|nr|number|account))$|I[dD]$")
_CODE_NAME = re.compile(r"(?i)(^|_)(tel|fax|sku|ip)$|(code|version|release|phone|zip|section)$")
_INTEGER_WITH_POINT = re.compile(r"-?[0-9]{1,18}(\.0)?")
# A leading zero, a phone number, and an exponent in a form that no program writes.
_CODE = re.compile(r"-?0[0-9].*|\+[0-9 ]{8,}|[0-9]+[eE][0-9]+")
_IP_ADDRESS = re.compile(r"((25[0-5]|2[0-4][0-9]|1?[0-9]{1,2})(\.|$)){4}")
_UNSIGNED_FRACTION = re.compile(r"([0-9]+)\.([0-9]+)")
_VERSION = re.compile(r"[0-9]+(\.[0-9]+){2,}")
_TO_DIGIT_PATTERN = ASCII_TRANSLATION_TABLE | str.maketrans("23456789２３４５６７８９", "1" * 16)
_DOUBLE_DIGITS = 15  # a double preserves every number of up to this many digits
_MAX_PRECISION = 38
_MAX_CELL_LENGTH = 100


def find_decimal_mark(values: Counter[str]) -> str | None:
    """Return `point` or `comma` by the majority of unambiguous cells, `ambiguous` if cells match only both, else
    None.
    """
    check = build_format_check(ColumnSpec(type="double"))
    assert check
    counts = Counter[tuple[bool, bool]]()
    for pattern, count in _count_patterns(values).items():
        if "." in pattern or "," in pattern:
            number = _AFFIX.sub("", pattern)
            counts[bool(re.search(check.declared_regex, number)), bool(re.search(check.alternative_regex, number))] += (
                count
            )
    if counts[True, False] or counts[False, True]:
        return "point" if counts[True, False] >= counts[False, True] else "comma"
    return "ambiguous" if counts[True, True] else None


def infer_number(name: str, values: Counter[str], decimal_mark: str) -> InferredColumn:
    """Return the best numeric type for `decimal_mark`, however many cells it rejects, or a string type for codes."""
    patterns = _count_patterns(values)
    spec_keys: dict[str, Any] = {"decimal_mark": decimal_mark}
    if currency := _find_currency(patterns):
        spec_keys["currency"] = currency
    elif any(pattern.rstrip(") ").endswith("%") for pattern in patterns):
        spec_keys["percent"] = True
    normalize = build_normalizer(ColumnSpec.model_validate({"type": "double", **spec_keys}))
    is_number = cache(lambda pattern: len(pattern) <= _MAX_CELL_LENGTH and normalize(pattern) != INVALID_MARKER)
    rejected_cells = Counter(
        {cell: count for cell, count in values.items() if not is_number(cell.translate(_TO_DIGIT_PATTERN))}
    )
    cells = [cell for cell in values if cell not in rejected_cells]
    if len(rejected_cells) > len(cells) and rejected_cells.total() * 2 > values.total():
        return InferredColumn({"type": "double"}, rejected_cells)
    if reason := _find_code_evidence(name, cells, rejected_cells, spec_keys):
        return infer_as_string(reason)
    # A spreadsheet or a data frame writes 17.0 for 17.
    if _IDENTIFIER_NAME.search(name) and all(map(_INTEGER_WITH_POINT.fullmatch, cells)):
        return InferredColumn({"type": "long"}, rejected_cells)
    numbers = [normalize(pattern) for pattern in patterns if is_number(pattern)]
    column_spec = _choose_type(name, cells, numbers, spec_keys, normalize)
    if column_spec is None:
        return infer_as_string("because a number would lose some of its digits")
    return InferredColumn(column_spec | spec_keys, rejected_cells)


def _count_patterns(values: Counter[str]) -> Counter[str]:
    """Count the cells by digit pattern.

    Cells that differ only in their nonzero digits have the same syntax, so each pattern is parsed once.
    """
    patterns = Counter[str]()
    for cell, count in values.items():
        patterns[cell.translate(_TO_DIGIT_PATTERN)[: _MAX_CELL_LENGTH + 1]] += count
    return patterns


def _find_currency(patterns: Iterable[str]) -> str | None:
    """Return the column's currency symbol or code, if it has exactly one."""
    affixes = {affix for pattern in patterns for affix in _AFFIX.findall(pattern)}
    affixes = {affix if affix in _CURRENCY_CODES else affix.rstrip(".") for affix in affixes}
    currencies = [
        affix
        for affix in affixes
        if affix in _CURRENCY_CODES or (re.fullmatch("[A-Z]{0,3}.", affix) and unicodedata.category(affix[-1]) == "Sc")
    ]
    return currencies[0] if len(currencies) == 1 else None


def _find_code_evidence(
    name: str, cells: list[str], rejected_cells: Counter[str], spec_keys: dict[str, Any]
) -> str | None:
    """Return the reason why `cells` are codes that only look like numbers, or None."""
    ascii_cells = [cell.translate(ASCII_TRANSLATION_TABLE) for cell in cells]
    has_symbol = "currency" in spec_keys or "percent" in spec_keys
    example = next(filter(_CODE.fullmatch, ascii_cells), None) or next(filter(_VERSION.fullmatch, rejected_cells), None)
    if not example and _CODE_NAME.search(name):
        example = next((cell for cell in cells if not re.fullmatch("-?[0-9]+", cell)), None)
    if not example and _IDENTIFIER_NAME.search(name):
        example = next((cell for cell in cells if "E+" in cell), None)  # rounded by a spreadsheet
    if not example and not has_symbol and not AMOUNT_NAME.search(name):
        is_footnote = all(re.fullmatch(r"\([0-9]+\)|[0-9]+-", cell) for cell in cells)
        is_address = spec_keys["decimal_mark"] == "," and all(map(_IP_ADDRESS.fullmatch, cells))
        example = cells[0] if is_footnote or is_address else _find_trailing_zero_variant(cells)
    if example:
        return f"because cells such as {example[:40]!r} look like codes, which a number would change"
    if "percent" in spec_keys and any("%" not in cell and re.search("[1-9]", cell) for cell in ascii_cells):
        return "because only some of its cells have a percent sign"
    return None


def _find_trailing_zero_variant(cells: list[str]) -> str | None:
    """Return a cell such as 1.10 beside 1.1 or 1.9. A program that writes numbers pads every fraction or none."""
    parts = [match.groups() for cell in cells if (match := _UNSIGNED_FRACTION.fullmatch(cell))]
    min_fraction_lengths: dict[str, int] = {}
    for integer, fraction in parts:
        if not fraction.endswith("0"):
            min_fraction_lengths[integer] = min(len(fraction), min_fraction_lengths.get(integer, len(fraction)))
    for integer, fraction in parts:
        if (
            fraction.endswith("0")
            and fraction.strip("0")
            and len(fraction) > min_fraction_lengths.get(integer, len(fraction))
        ):
            return f"{integer}.{fraction}"
    return None


def _choose_type(
    name: str, cells: list[str], patterns: list[str], spec_keys: dict[str, Any], normalize: Callable[[str], str]
) -> dict[str, Any] | None:
    """Return the first of long, double and decimal that represents every cell exactly. `patterns` are normalized."""
    long_cells = [cell for cell in cells if len(cell) > _DOUBLE_DIGITS or "e" in cell.lower()]
    # Any fraction rules out an integer type, so that prices such as 12.00 do not become `long`.
    is_integer = not any("." in pattern for pattern in patterns if "e" not in pattern.lower())
    if is_integer and not AMOUNT_NAME.search(name) and any(re.fullmatch("[0-9]{19,}", cell) for cell in long_cells):
        return None
    if (
        is_integer
        and spec_keys.keys() == {"decimal_mark"}
        and _accepts_all_cells({"type": "long", **spec_keys}, long_cells)
    ):
        return {"type": "long"}
    numbers = [Decimal(normalize(cell)) for cell in long_cells]
    if "currency" not in spec_keys and all(map(_is_exact_double, numbers)):
        return {"type": "double"}
    numbers += [Decimal(pattern) for pattern in patterns if "e" not in pattern.lower() or "percent" in spec_keys]
    scale = max(2 if "currency" in spec_keys else 0, *(-int(number.as_tuple().exponent) for number in numbers))
    column_spec = {"type": "decimal", "precision": min(_MAX_PRECISION, 29 + scale), "scale": scale}
    if max(number.adjusted() for number in numbers) >= 29:
        column_spec["precision"] = _MAX_PRECISION
    return column_spec if scale < _MAX_PRECISION and _accepts_all_cells(column_spec | spec_keys, long_cells) else None


def _accepts_all_cells(column_spec: dict[str, Any], cells: Iterable[str]) -> bool:
    normalize = build_normalizer(ColumnSpec.model_validate(column_spec))
    return not any(normalize(cell) in (INVALID_MARKER, AMBIGUOUS_MARKER, OVERFLOW_MARKER) for cell in cells)


def _is_exact_double(number: Decimal) -> bool:
    """Return whether `number` is the shortest or the 17-digit representation of a double."""
    return number in (Decimal(repr(float(number))), Decimal(f"{float(number):.17g}"))
