"""Formats a run's logical start time for macros and file sinks."""

import re
import time
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from stack.errors import FusionError

START_TIME_ARGUMENT = "logical.start.time"  # milliseconds

_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_OFFSET_TERM_PATTERN = re.compile(r"([+-]?)([0-9]{1,9})([smhd])")
_FORMAT_TOKEN_PATTERN = re.compile(r"'((?:[^']|'')*)'|([A-Za-z])\2*|'")


def format_logical_start_time(arguments: Mapping[str, str], pattern: str, *options: str) -> str:
    """Format the start time with a SimpleDateFormat `pattern`.

    `options` are an offset, which is subtracted, and a time zone.
    """
    if len(options) > 2:
        raise FusionError("logicalStartTime takes a format without commas, an offset and a time zone")
    offset, zone = (option.strip() for option in (*options, *("0s", "UTC")[len(options) :]))
    try:
        milliseconds = int(arguments.get(START_TIME_ARGUMENT) or time.time() * 1000)
        if not pattern and not options:
            return str(milliseconds)
        timestamp = datetime.fromtimestamp(0, UTC) + timedelta(
            milliseconds=milliseconds, seconds=-_parse_offset_seconds(offset)
        )
        timestamp = timestamp.astimezone(_parse_time_zone(zone))
    except (ValueError, OverflowError) as error:
        raise FusionError(
            f"'{START_TIME_ARGUMENT}' must be a Unix time in milliseconds, in range after the offset"
        ) from error
    return _FORMAT_TOKEN_PATTERN.sub(lambda token: _format_token(token, timestamp), pattern)


def _parse_offset_seconds(offset: str) -> int:
    terms = "".join(offset.split())
    if not terms or _OFFSET_TERM_PATTERN.sub("", terms):
        raise FusionError(f"'{offset[:100]}' is not an offset such as 1d or 1d-4h+30m")
    return sum(
        int(sign + number) * _SECONDS_PER_UNIT[unit] for sign, number, unit in _OFFSET_TERM_PATTERN.findall(terms)
    )


def _parse_time_zone(name: str) -> tzinfo:
    if offset_match := re.fullmatch(r"GMT([+-])([01]?[0-9]):?([0-5][0-9])?", name):
        return timezone(
            int(offset_match[1] + "1") * timedelta(hours=int(offset_match[2]), minutes=int(offset_match[3] or 0))
        )
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (KeyError, ValueError, OSError) as error:
        raise FusionError(f"unknown time zone '{name[:100]}'; write it as Europe/Paris or GMT+2") from error


def _format_token(token: re.Match[str], timestamp: datetime) -> str:
    if token[1] is not None:
        return token[1].replace("''", "'") or "'"
    letter, letter_count = token[2], len(token[0])
    numeric_fields = {
        "y": timestamp.year % 100 if letter_count == 2 else timestamp.year,
        "M": timestamp.month,
        "d": timestamp.day,
        "D": timestamp.timetuple().tm_yday,
        "u": timestamp.isoweekday(),
        "H": timestamp.hour,
        "k": timestamp.hour or 24,
        "K": timestamp.hour % 12,
        "h": timestamp.hour % 12 or 12,
        "m": timestamp.minute,
        "s": timestamp.second,
        "S": timestamp.microsecond // 1000,
    }
    text_formats = {
        "M": "%B" if letter_count > 3 else "%b",
        "E": "%A" if letter_count > 3 else "%a",
        "a": "%p",
        "Z": "%z",
    }
    if letter in numeric_fields and not (letter == "M" and letter_count > 2):
        return str(numeric_fields[letter]).zfill(letter_count)
    if letter in text_formats:
        return timestamp.strftime(text_formats[letter])
    raise FusionError(f"the start time format {token[0][:20]!r} is not supported locally")
