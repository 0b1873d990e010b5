"""Escaping of formulas in CSV cells, and detection of the changes that a spreadsheet makes when it saves them."""

import re
from decimal import Decimal

# A spreadsheet splits at its locale's separator, which may differ from the file's, so a formula can also start inside a
# cell.
_SEPARATOR = r"[,;\t|\n]"
_CELL_START = f"(?:^|(?<={_SEPARATOR}))"
_FORMULA = rf"""'*[ "]*(?:[=@＝＋－＠]|[+-](?![0-9]+(?:[.,][0-9]+)?(?:$|{_SEPARATOR})))"""
_FORMULA_START = re.compile(f"{_CELL_START}(?={_FORMULA})")
_SEPARATOR_AND_FORMULA = re.compile(_SEPARATOR + _FORMULA)  # much faster than a lookbehind
_FORMULA_ESCAPE = re.compile(f"{_CELL_START}'(?={_FORMULA})")
_NUMBER = re.compile(r"[+-]?[0-9]{1,400}(?:[.,][0-9]{1,400})?(?:[eE][+-]?[0-9]{1,3})?")
_DATE_TIME = re.compile(
    r"([0-9]{1,4})([-/.])([0-9]{1,2})\2([0-9]{1,4})(?:[ T]([0-9]{1,2}):([0-9]{2})(:[0-9]{2}(?:\.[0-9]+)?)?)?"
)


def escape_formulas(row: list[str]) -> list[str]:
    """Insert an apostrophe before any text that a spreadsheet would evaluate as a formula, except a negative number."""
    joined_cells = "\n" + "\n".join(row)
    if "\r" not in joined_cells and not _SEPARATOR_AND_FORMULA.search(joined_cells):
        return row
    return [_FORMULA_START.sub("'", text.replace("\r\n", "\n").replace("\r", "\n")) for text in row]


def unescape_formulas(text: str) -> str:
    return _FORMULA_ESCAPE.sub("", text)


def is_rounded(original_cell: str, new_cell: str) -> bool:
    """Return whether `new_cell` is `original_cell` rounded to 5.00326E+11, or with zeros after its 15th digit."""
    original_number, new_number = _parse_number(original_cell), _parse_number(new_cell)
    if original_number is None or new_number is None:
        return False
    digits = new_number.as_tuple().digits
    significant_digit_count = len(digits) if "E+" in new_cell else 15
    is_near = abs(original_number - new_number) < Decimal(10) ** (
        original_number.adjusted() + 1 - significant_digit_count
    )
    return original_number != new_number and is_near and not any(digits[significant_digit_count:])


def is_reformatted(original_cell: str, new_cell: str) -> bool:
    """Return whether `new_cell` is the number, date or boolean of `original_cell` in a spreadsheet's format."""
    if (number := _parse_number(original_cell)) is not None:
        return number == _parse_number(new_cell)
    if new_cell in ("TRUE", "FALSE"):
        return original_cell.upper() == new_cell
    original_match, new_match = _DATE_TIME.fullmatch(original_cell.strip()), _DATE_TIME.fullmatch(new_cell)
    if not original_match or not new_match:
        return False
    original_date, new_date = (
        [int(match[group_index]) % 100 for group_index in (1, 3, 4)] for match in (original_match, new_match)
    )
    original_time, new_time = (
        [int(match[group_index] or 0) for group_index in (5, 6)] for match in (original_match, new_match)
    )
    years = {
        int(match[group_index])
        for match in (original_match, new_match)
        for group_index in (1, 4)
        if len(match[group_index]) > 2
    }
    # If the separator is unchanged, a different order means that the user swapped day and month.
    is_same_date = original_date == new_date or (
        original_match[2] != new_match[2] and sorted(original_date) == sorted(new_date)
    )
    return is_same_date and len(years) < 2 and original_time == new_time and new_match[7] in (None, original_match[7])


def _parse_number(text: str) -> Decimal | None:
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text.strip()) else None
