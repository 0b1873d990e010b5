"""Formatting of values, counts, timestamps and tables as text."""

import base64
import json
import math
from collections.abc import Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal

type Number = int | float | Decimal

_MAX_CELL_WIDTH = 60


def to_json_value(value: object) -> object:
    """Convert `value` to a JSON-serializable value without losing precision."""
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if isinstance(value, dict):
        return {str(key): to_json_value(item) for key, item in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value if value is None or isinstance(value, str | int | float) else str(value)


def format_cell(value: object) -> str:
    """Format `value` as a table cell. None becomes the empty string, and an array or a record becomes JSON."""
    value = to_json_value(value)
    if isinstance(value, float):
        return repr(value)
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def escape_unprintable(text: str) -> str:
    """Replace unprintable characters with escape sequences, so that a cell or file name cannot control a terminal."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular or plural of `noun`, as in `1 row` and `1,200 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_number(value: Number | None) -> str:
    """Format `value` with thousands separators, and with two decimals unless it is an integer."""
    if value is None:
        return "–"
    if isinstance(value, int):
        return f"{value:,}"
    # Two decimals would show a small value as zero, and exceed the precision of a large double.
    magnitude = abs(float(value))
    if not math.isfinite(magnitude) or 0 < magnitude < 0.1 or (isinstance(value, float) and magnitude >= 1e15):
        return f"{value:.4g}"
    return f"{value:,.2f}"


def format_compact_number(value: float) -> str:
    """Format `value` with a magnitude suffix, as in `1.5k`."""
    for unit, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if unit <= abs(value) < 1e15:
            return f"{value / unit:g}{suffix}"
    return f"{value:g}"


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage, without rounding it to 0% or 100%."""
    if 0 < fraction < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < fraction < 1 else f"{fraction:.1%}".replace(".0%", "%")


def humanize_name(column_name: str) -> str:
    """Convert `column_name` to lowercase words. A short uppercase name is kept as an abbreviation."""
    text = column_name.replace("_", " ").strip()
    return text if text.isupper() and len(text) <= 4 else text.lower()


def capitalize_first_letter(text: str) -> str:
    return text[:1].upper() + text[1:]


def format_date(value: date) -> str:
    return f"{value.day} {value:%b} {value.year}"


def format_timestamp(value: datetime) -> str:
    return f"{format_date(value)}, {value:%H:%M}"


def format_duration(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    return f"{seconds:.1f} s" if seconds < 90 else f"{seconds / 60:.0f} min"


def format_unix_time(seconds: float) -> str:
    """Format a Unix time as a UTC date and time."""
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"


def format_table(header: Sequence[str], rows: Sequence[Sequence[object]], right_aligned: Sequence[bool] = ()) -> str:
    """Format `rows` under an underlined `header`, with escaped and truncated cells.

    `right_aligned` has one flag per column. By default, the columns that contain numbers are right-aligned.
    """
    right_aligned = right_aligned or [
        any(type(row[index]) in (int, float, Decimal) for row in rows) for index in range(len(header))
    ]
    lines = [[_truncate_cell("null" if cell is None else format_cell(cell)) for cell in row] for row in (header, *rows)]
    lines.insert(1, ["-" * width for width in _measure_columns(lines)])
    return "\n".join(align_columns(lines, right_aligned))


def align_columns(rows: Sequence[Sequence[str]], right_aligned: Sequence[bool] = ()) -> list[str]:
    """Return one line per row, with each cell padded to its column's width. Columns are left-aligned by default."""
    widths = _measure_columns(rows)
    return [
        "  ".join(
            cell.rjust(width) if is_right_aligned else cell.ljust(width)
            for cell, width, is_right_aligned in zip(row, widths, right_aligned or [False] * len(widths), strict=True)
        ).rstrip()
        for row in rows
    ]


def _measure_columns(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(len, column)) for column in zip(*rows, strict=True)]


def _truncate_cell(text: str) -> str:
    text = escape_unprintable(text[: _MAX_CELL_WIDTH + 1])
    return text if len(text) <= _MAX_CELL_WIDTH else text[: _MAX_CELL_WIDTH - 3] + "..."
