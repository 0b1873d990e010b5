"""Rules for comparisons of dates and times, which JEXL compares as strings or by class."""

import calendar
import datetime as dt
import re
from contextlib import suppress

from stack.wrangler.lint.terms import LintFix, Term, guard_nulls

TIMESTAMPS = ("timestamp", "zoned")
TEMPORAL = ("date", "time", "datetime", *TIMESTAMPS)

_DATE_PREFIX = re.compile(r"[0-9]{4}(-[0-9]{2}){0,2}")
_TIME = r"[0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,6}0{0,3})?)?"
_OFFSET = r"Z|[+-][0-9]{2}(:?[0-9]{2})?"
_DATETIME = rf"[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}([T ]{_TIME}(?P<offset>{_OFFSET})?)?"


def check_temporal_comparison(operator: str, left: Term, right: Term) -> LintFix | None:
    if not left.is_one_of(TEMPORAL):
        mirrored_operator = operator.translate(str.maketrans("<>", "><"))
        return check_temporal_comparison(mirrored_operator, right, left) if right.is_one_of(TEMPORAL) else None
    kind = _get_kind(left)
    if right.string_literal is not None:
        return _check_literal(operator, left, right, right.string_literal)
    if right.is_one_of(["string"]):
        return LintFix(f"JEXL compares a {kind} with a string as text; parse the string first, or call toString()")
    if not right.kinds or "other" in right.kinds:
        return None
    if not right.is_one_of(TEMPORAL) or (kind == "time") != (_get_kind(right) == "time"):
        return LintFix(f"a {kind} cannot be compared with a value of type {right.operand.type}")
    if kind == _get_kind(right) != "timestamp":
        return None
    comparison = guard_nulls(operator, f"{_to_datetime(left)} {operator} {_to_datetime(right)}", left, right)
    if kind != _get_kind(right):
        return LintFix(f"JEXL does not convert between a {kind} and a {_get_kind(right)}", comparison)
    return LintFix("JEXL compares the time zones too", comparison, is_optional="zoned" not in left.kinds | right.kinds)


def check_date_argument(argument: Term) -> LintFix | None:
    """Check the argument of `GetDate` or `GetDateTime`, which replace a day after the month's end with its last day."""
    text = None if argument.is_macro else argument.string_literal
    if match := re.match(r"([0-9]{4})-(0[1-9]|1[0-2])-(29|30|31)", text or ""):
        year, month, day = match.groups()
        if int(day) > (last_day := calendar.monthrange(int(year), int(month))[1]):
            return LintFix(
                f"{year}-{month} has no day {day}, and Wrangler would use day {last_day}; write a valid date"
            )
    return None


def _get_kind(term: Term) -> str:
    return "timestamp" if term.is_one_of(TIMESTAMPS) else min(term.kinds)


def _to_datetime(term: Term) -> str:
    """Return JEXL that converts `term` to a datetime. A timestamp is converted in UTC, whatever its zone."""
    if term.is_one_of(TIMESTAMPS):
        return f"datetime:DateTimeFromEpoch({term}.toEpochSecond()).plusNanos({term}.getNano())"
    return f"{term}.atStartOfDay()" if term.is_one_of(["date"]) else str(term)


def _check_literal(operator: str, column: Term, literal: Term, text: str) -> LintFix | None:
    kind = _get_kind(column)
    reason = f"JEXL compares a {kind} with a string as text"
    if not text and not literal.is_macro and operator in ("==", "!="):
        return None
    # Every value in a year, month or day starts with that prefix, so its lower bound is right as text too.
    is_bound = kind != "time" and operator in (">=", "<") and _DATE_PREFIX.fullmatch(text) is not None
    if is_bound and not literal.is_macro:
        text += "-01-01"[: 10 - len(text)]
    value = _parse_literal(
        text, kind, allows_offset=kind == "timestamp" and not (literal.is_macro and text[-1:] != "Z")
    )
    if value is None and (text or not literal.is_macro):
        example = {"date": "2026-03-02", "time": "12:30:00"}.get(kind, "2026-03-02 12:30:00")
        return LintFix(f"{reason}; write a valid {kind} in the form '{example}'")

    is_right_as_text = is_bound or (value is not None and kind != "timestamp" and text == _format_as_java(value, kind))
    if is_right_as_text and kind != "timestamp" and not literal.is_macro:
        return None
    if kind == "date" and not literal.is_macro and isinstance(value, dt.datetime) and value.time() == dt.time.min:
        return LintFix(reason, f"{column} {operator} datetime:GetDate('{value.date()}')")
    argument = _format_normalization(literal, kind) if literal.is_macro else f"'{value}'"
    comparison = f"{_to_datetime(column)} {operator} datetime:Get{'Time' if kind == 'time' else 'DateTime'}({argument})"
    if kind in ("date", "timestamp"):
        comparison = guard_nulls(operator, comparison, column)
    return LintFix(reason, comparison, is_optional=is_right_as_text)


def _parse_literal(text: str, kind: str, *, allows_offset: bool) -> dt.datetime | dt.time | None:
    """Parse an ISO 8601 literal, converted to UTC if it has an offset. Return None if it is invalid."""
    with suppress(ValueError, OverflowError):
        if kind == "time":
            return dt.time.fromisoformat(text) if re.fullmatch(_TIME, text) else None
        if (match := re.fullmatch(_DATETIME, text.removesuffix("[UTC]"))) and (allows_offset or not match["offset"]):
            value = dt.datetime.fromisoformat(match[0])
            return value.astimezone(dt.UTC).replace(tzinfo=None) if value.tzinfo else value
    return None


def _format_as_java(value: dt.datetime | dt.time, kind: str) -> str:
    """Format `value` as `toString` does, without zero seconds. Such strings sort in the order of their values."""
    if kind == "date":
        return value.isoformat()[:10]
    if value.microsecond:
        return value.isoformat(timespec="microseconds" if value.microsecond % 1000 else "milliseconds")
    return value.isoformat(timespec="seconds" if value.second else "minutes")


def _format_normalization(macro: Term, kind: str) -> str:
    """Return JEXL that normalizes a runtime argument to the one format that GetTime or GetDateTime parses."""
    if kind == "time":
        return f"{macro}.replaceAll('^.{{5}}$', '$0:00')"
    text = f"string:replaceChars({macro}, '{'TZ' if kind == 'timestamp' else 'T'}', ' ')"
    return text + ".replaceAll('^.{10}$', '$0 00:00').replaceAll('^.{16}$', '$0:00')"
