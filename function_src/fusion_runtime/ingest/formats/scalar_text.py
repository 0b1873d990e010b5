"""Formatting of the numbers, durations and bytes that Parquet and Avro store in binary."""

import base64
import struct
from decimal import Decimal

_MAX_EXACT_INTEGER = 2**53
_MIN_EXPANDED_FLOAT = 1e-38
_NON_FINITE_FLOATS = {"nan": "NaN", "-nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
NON_FINITE_LITERALS = frozenset(_NON_FINITE_FLOATS.values())


def normalize_float(text: str) -> str:
    """Expand the exponent of a float's shortest representation, unless the added zeros could differ from the stored
    value.
    """
    if "e" in text and _MIN_EXPANDED_FLOAT <= abs(float(text)) <= _MAX_EXACT_INTEGER:
        return expand_exponent(text)
    return _NON_FINITE_FLOATS.get(text) or text.removesuffix(".0")


def expand_exponent(text: str) -> str:
    return format(Decimal(text), "f")


def format_duration(unit_count: int, fraction_digits: int) -> str:
    """Return `HH:MM:SS.fff` with unbounded hours. A unit is `10 ** -fraction_digits` seconds."""
    total_seconds, fraction = divmod(abs(unit_count), 10**fraction_digits)
    minutes, seconds = divmod(total_seconds, 60)
    suffix = f".{fraction:0{fraction_digits}d}".rstrip("0") if fraction else ""
    return f"{'-' * (unit_count < 0)}{minutes // 60:02d}:{minutes % 60:02d}:{seconds:02d}{suffix}"


def format_interval(data: bytes) -> str:
    """Format a Parquet INTERVAL or an Avro duration. Months have no fixed length, so they are a separate term."""
    months, days, milliseconds = struct.unpack("<3I", data)
    duration = format_duration(days * 86_400_000 + milliseconds, 3)
    return f"{months} months {duration}" if months else duration


def format_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
