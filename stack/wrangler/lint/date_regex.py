"""A Java regex for the strings that are real dates in a Java date pattern."""

import re
from collections.abc import Sequence

from stack.wrangler.errors import RecipeError
from stack.wrangler.java.dates.pattern import MONTHS, OptionalSection, PatternElement, PatternField, parse_date_pattern
from stack.wrangler.java.regex.character_classes import escape_character

_LEAP_YEAR = "(0[48]|[2468][048]|[13579][26])"
# Each case is a regex for the day, the months that have those days, and whether the year must be a leap year.
type _CalendarCase = tuple[str, Sequence[int], bool]
_CALENDAR_CASES: tuple[_CalendarCase, ...] = (
    ("0?[1-9]|1[0-9]|2[0-8]", range(1, 13), False),
    ("29|30", (1, *range(3, 13)), False),
    ("31", (1, 3, 5, 7, 8, 10, 12), False),
    ("29", (2,), True),
)
_FIELD_REGEXES = {
    "H": "0?[0-9]|1[0-9]|2[0-4]",
    "k": "0?[0-9]|1[0-9]|2[0-4]",
    "h": "0?[0-9]|1[0-2]",
    "K": "0?[0-9]|1[01]",
    "m": "0?[0-9]|[1-5][0-9]",
    "s": "0?[0-9]|[1-5][0-9]",
    **dict.fromkeys("aEG", "[A-Z]+"),
    **dict.fromkeys("zZXxVO", "[-+:/_A-Z0-9]+"),
}
_DAY_OF_YEAR = "0?0?[1-9]|0?[1-9][0-9]|[12][0-9]{2}|3[0-5][0-9]|36[0-5]"


def build_date_regex(pattern: str, *, is_simple: bool) -> str:
    """Return the regex for `pattern`, which is a SimpleDateFormat's if `is_simple` and otherwise a DateTimeFormatter's.

    The regex checks the range of each number. Java itself rejects an unknown name or zone.
    """
    elements = parse_date_pattern(pattern, simple=is_simple)
    letters = {element.letter for element in elements if isinstance(element, PatternField)}
    regex = "|".join(dict.fromkeys(_build_regex(elements, case, is_simple) for case in _CALENDAR_CASES))
    if not is_simple:
        return f"(?i){regex}"
    _check_simple_pattern(pattern, letters)
    # SimpleDateFormat ignores trailing text. Only text that cannot change the parsed fields is allowed.
    suffix = "(:[0-5][0-9])?([.][0-9]+)?(Z| ?UTC)?" if letters & set("HhKk") else "[T ][0-9]{1,2}:.*"
    return f"(?i)({regex})({suffix})? *"


def escape_regex(text: str) -> str:
    """Return a regex for exactly `text` that can stand between JEXL's single quotes."""
    return re.sub(r"[^A-Za-z0-9 /:,-]", lambda match: escape_character(match[0]), text)


def _check_simple_pattern(pattern: str, letters: set[str]) -> None:
    for is_invalid, reason in (
        ("Y" in letters and "w" not in letters, "Y is the week-based year; write yyyy"),
        ({"D", "M"} <= letters, "D is the day of the year; write dd"),
        ("m" in letters and not letters & set("HhKk"), "m is the minute; write MM for the month"),
        ("h" in letters and "a" not in letters, "h without a reads 12:30 as 00:30; write HH"),
    ):
        if is_invalid:
            raise RecipeError(f"in the date pattern '{pattern}', {reason}")


def _build_regex(elements: Sequence[PatternElement], case: _CalendarCase, is_simple: bool) -> str:
    parts = []
    for index, element in enumerate(elements):
        if isinstance(element, str):
            parts.append(escape_regex(element))
        elif isinstance(element, OptionalSection):
            parts.append(f"({_build_regex(element.elements, case, is_simple)})?")
        else:
            regex = _build_field_regex(element, case, is_simple)
            neighbors = [*elements[max(index - 1, 0) : index], *elements[index + 1 : index + 2]]
            if not any(isinstance(neighbor, PatternField) and neighbor.is_number for neighbor in neighbors):
                parts.append(f"{' *' * is_simple}({regex})")
            elif element.count > 1:  # adjacent numbers are delimited by their widths alone
                parts.append(f"({regex.replace('0?', '0')})")
            else:
                parts.append(f"({regex})")
    return "".join(parts)


def _build_field_regex(field: PatternField, case: _CalendarCase, is_simple: bool) -> str:
    days, months, is_leap_year = case
    match field.letter:
        case "y" | "u" if field.letter == "y" or not is_simple:
            short_regex = f"{_LEAP_YEAR}|00" if is_leap_year else "[0-9]{2}"
            full_regex = f"[0-9]{{2}}{_LEAP_YEAR}|({_LEAP_YEAR}|00)00" if is_leap_year else "[0-9]{4}"
            if field.count > 2:
                return full_regex
            return f"{full_regex}|{short_regex}" if is_simple else short_regex if field.count == 2 else full_regex
        case "M" | "L" if field.is_number:
            return "|".join(f"0?{month}" if month < 10 else str(month) for month in months)
        case "M" | "L":
            return f"({'|'.join(MONTHS[month - 1][:3] for month in months)})[A-Z]*"
        case "d":
            return days
        case "D":
            return "366" if is_leap_year else _DAY_OF_YEAR
        case "S":
            # To SimpleDateFormat, the digits are a count of milliseconds and not a fraction.
            return "[0-9]{3}|0+" if is_simple else f"[0-9]{{{field.count}}}"
    return _FIELD_REGEXES.get(field.letter, "[A-Z0-9]+")
