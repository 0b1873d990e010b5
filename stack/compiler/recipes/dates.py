"""Directives that parse dates and times in the declared formats, with ISO 8601 as the fallback."""

from datetime import datetime, timedelta
from functools import cache
from itertools import combinations
from zoneinfo import ZoneInfo, available_timezones

from stack.compiler.recipes.date_format import DateFormat, DateFormatToken, parse_date_format
from stack.compiler.recipes.directive_builders import (
    BLANK_REGEX,
    INVALID_LITERAL,
    PADDING_REGEX,
    build_conditional,
    build_drop,
    build_reject,
    build_reject_invalid,
    build_set_column,
)
from stack.errors import FusionError, format_unknown_name
from stack.spec.columns import ColumnSpec

_ISO_DATE_REGEX = parse_date_format("yyyy/MM/dd").regex.replace("0?", "0").replace("/", "[-/]")
_ISO_TIME_REGEX = "([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,9})?)?"
ISO_REGEXES = {
    "date": f"{_ISO_DATE_REGEX}([T ]00:00(:00([.]0{{1,9}})?)?)?",
    "time": _ISO_TIME_REGEX.replace("[01]", "[01]?", 1),
    "datetime": f"{_ISO_DATE_REGEX}([T ]{_ISO_TIME_REGEX})?",
}
_ISO_PATTERNS = {"date": "yyyy-MM-dd'T'HH"} | dict.fromkeys(("time", "datetime"), "yyyy-MM-dd'T'HH:mm[:ss[.SSSSSS]]")
# The representations that need almost no normalization. They are fast, so they are tried first.
_FAST_PATHS = {
    "date": (_ISO_DATE_REGEX.replace("[-/]", "-"), "{}.concat('T00')"),
    "datetime": (
        _ISO_DATE_REGEX.replace("[-/]", "-") + "[T ]([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]",
        "{}.replace(' ', 'T')",
    ),
}
FIRST_TWO_DIGIT_YEAR = 1969  # as in POSIX's strptime
_MIN_EPOCH_SECONDS, _MAX_EPOCH_SECONDS = -62_135_596_800, 253_402_300_799  # of a timestamp in BigQuery
_OFFSET_REGEX = f" ?(Z|UTC|[-+](0[0-9]|1[0-4])(:?[0-5][0-9])?){PADDING_REGEX}$"
WITH_OFFSET_REGEX = f".*:[0-9]{{2}}([.][0-9]+)?( ?[AaPp][Mm])?{_OFFSET_REGEX}"


@cache  # listing the zones opens every one of their files
def check_time_zone(zone: str) -> None:
    if zone != "UTC" and zone not in (zones := available_timezones()):
        raise FusionError(format_unknown_name("time zone", zone, sorted(zones)))


def build_date_directives(cell: str, name: str, column: ColumnSpec) -> list[str]:
    formats = _parse_column_formats(column)
    format_list = " or ".join([*(pattern.replace("'", "") for pattern in column.format), "ISO 8601"])
    directives = _build_datetime_directives(
        cell,
        formats,
        column.type.replace("timestamp", "datetime"),
        f"{name} is not a real {column.type} in the form {format_list}",
    )
    if column.type == "timestamp":
        return _build_timestamp_directives(cell, name, directives, column.time_zone)
    if column.type != "datetime":
        directives.append(build_set_column(cell, f"{cell} == null ? null : {cell}.toLocal{column.type.title()}()"))
    return directives


def _parse_column_formats(column: ColumnSpec) -> list[DateFormat]:
    formats = {pattern: parse_date_format(pattern) for pattern in column.format}
    for pattern, date_format in formats.items():
        if date_format.has_offset and column.type != "timestamp":
            raise FusionError(f"format '{pattern}' has an offset, which requires the type timestamp")
        if column.type == "time" and "H" not in date_format.letters.upper():
            raise FusionError(f"format '{pattern}' has no hour")
        if column.type != "time" and "y" not in date_format.letters:
            raise FusionError(f"format '{pattern}' has no year")
    for (first_pattern, first_format), (second_pattern, second_format) in combinations(formats.items(), 2):
        if first_format.ambiguity_key == second_format.ambiguity_key and first_format.letters != second_format.letters:
            raise FusionError(
                f"formats '{first_pattern}' and '{second_pattern}' parse the same string as different dates; remove one"
            )
    return list(formats.values())


def _build_datetime_directives(cell: str, formats: list[DateFormat], kind: str, rule: str) -> list[str]:
    """Build directives that parse `cell` as a datetime.

    Each format gets a temporary column: a directive takes one pattern.
    """
    formats_by_column = {f"_format{number}": date_format for number, date_format in enumerate(formats, 1)}
    directives = []
    for name, date_format in formats_by_column.items():
        is_match = f"{cell} != null && {cell} =~ '{PADDING_REGEX}{date_format.regex}{PADDING_REGEX}'"
        directives.append(
            build_set_column(name, f"{is_match} ? {date_format.build_parser_input(f'{cell}.trim()')} : null")
        )
    branches = [(" || ".join([f"{cell} == null", *(f"{name} != null" for name in formats_by_column)]), "null")]
    # Beside a year-day-month format, an ISO date would be ambiguous.
    if not any(date_format.letters.startswith("ydM") for date_format in formats):
        branches.append(
            (f"{cell} =~ '{PADDING_REGEX}{ISO_REGEXES[kind]}{PADDING_REGEX}'", _build_iso_normalization(cell, kind))
        )
    if not formats and kind in _FAST_PATHS:
        regex, text = _FAST_PATHS[kind]
        branches.insert(0, (f"{cell} != null && {cell} =~ '{regex}'", text.format(cell)))
    directives += [
        build_set_column(
            cell, build_conditional(*branches, (f"{cell} =~ '{BLANK_REGEX}'", "null"), default=INVALID_LITERAL)
        ),
        build_reject_invalid(cell, rule),
        f'parse-as-datetime :{cell} "{_ISO_PATTERNS[kind]}"',
        *(f'parse-as-datetime :{name} "{date_format.java_pattern}"' for name, date_format in formats_by_column.items()),
    ]
    if formats_by_column:
        branches = [
            (f"{name} != null", _apply_century(name, date_format)) for name, date_format in formats_by_column.items()
        ]
        directives += [build_set_column(cell, build_conditional(*branches, default=cell))]
        directives += [build_drop(*formats_by_column)]
    return directives


def _apply_century(value: str, date_format: DateFormat) -> str:
    """Build an expression that corrects the century of `yy`, which Java parses as 2000 to 2099.

    The affected years have the same leap days in both centuries.
    """
    if DateFormatToken("y", "yy") not in date_format.tokens:
        return value
    return f"({value}.getYear() < {FIRST_TWO_DIGIT_YEAR + 100} ? {value} : {value}.minusYears(100))"


def _build_iso_normalization(cell: str, kind: str) -> str:
    """Build an expression that normalizes any ISO value to `_ISO_PATTERNS`, without capture groups, which are slow."""
    text = f"{cell}.trim().replace('/', '-')"
    if kind == "date":
        return f"{text}.substring(0, 10).concat('T00')"
    if kind == "time":
        text = f"({cell} =~ '{PADDING_REGEX}[0-9]:.*' ? '2000-01-01T0' : '2000-01-01T').concat({cell}.trim())"
    else:
        text += f".replace(' ', 'T').concat({cell}.contains(':') ? '' : 'T00:00')"
    # The fraction is padded or truncated to microseconds.
    return f"({cell}.contains('.') ? {text}.concat('00000').substring(0, 26) : {text})"


def _build_timestamp_directives(cell: str, name: str, datetime_directives: list[str], zone: str) -> list[str]:
    """Wrap `datetime_directives` to remove the UTC offset first and apply it last, since `parse-as-datetime` ignores
    it.
    """
    check_time_zone(zone)
    offset_digits = f"toInteger({cell}.replaceAll('.*[-+]|[: \t]', '').concat('00').substring(0, 4))"
    parsed_offset = f"({cell} =~ '.*[ZC]{PADDING_REGEX}' ? 0 : {offset_digits} * ({cell} =~ '.*-[0-9: \t]*' ? -1 : 1))"
    is_out_of_range = (
        f"{_build_epoch_seconds(zone, datetime.min)} < {_MIN_EPOCH_SECONDS} "
        f"|| {_build_epoch_seconds(zone, datetime.max)} > {_MAX_EPOCH_SECONDS}"
    )
    return [
        build_set_column("_offset", f"{cell} != null && {cell} =~ '{WITH_OFFSET_REGEX}' ? {parsed_offset} : null"),
        build_set_column("_offset", "_offset == null ? null : _offset - _offset / 100 * 40"),  # from HHMM to minutes
        build_set_column(cell, f"_offset == null ? {cell} : {cell}.replaceAll('{_OFFSET_REGEX}', '')"),
        *datetime_directives,
        build_set_column("_utc", cell),
        "datetime-to-timestamp :_utc 'UTC'",
        f"datetime-to-timestamp :{cell} '{zone}'",
        build_reject(f"{cell} != null && ({is_out_of_range})", f"{name} is outside the years 1 to 9999 in UTC"),
        build_set_column(cell, f"_offset == null ? {cell} : _utc.minusMinutes(_offset)"),
        build_drop("_offset", "_utc"),
    ]


def _build_epoch_seconds(zone: str, reference_time: datetime) -> str:
    """Build an expression for the timestamp in seconds since 1970, which is exact near `reference_time`."""
    utc_offset = ZoneInfo(zone).utcoffset(reference_time) or timedelta()
    return f"_utc.toEpochSecond() - (_offset == null ? {utc_offset.total_seconds():.0f} : _offset * 60)"
