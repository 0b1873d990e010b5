"""Conversion of a data test's rows to CSV, and their comparison with actual rows."""

import csv
import io
import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

from fusion_runtime.contract.staged_schema import FileLayout
from stack.formatting import format_cell, format_count, format_table
from stack.local.masking import find_masked_columns, mask_rows
from stack.schema.types import Schema, Type, get_column_names

type Rows = list[dict[str, Any]]

_MAX_DISPLAYED_ROW_COUNT = 10
# The last digits of a floating-point sum depend on the row order.
_SIGNIFICANT_DIGITS = {"double": 12, "float": 6}


def list_column_names(rows: Rows) -> list[str]:
    return list(dict.fromkeys(column for row in rows for column in row))


def format_csv(rows: Rows, layout: FileLayout) -> str:
    """Return `rows` as CSV. An omitted column is empty, and an unquoted number uses its column's decimal mark."""
    output = io.StringIO()
    writer = csv.writer(output, delimiter=layout.delimiter, lineterminator="\n")
    writer.writerow(field.name for field in layout.fields)
    for row in rows:
        values = [(row.get(field.name), field.decimal_mark) for field in layout.fields]
        writer.writerow(
            _format_value(value).replace(".", decimal_mark) if isinstance(value, float) else _format_value(value)
            for value, decimal_mark in values
        )
    return output.getvalue()


def _format_value(value: object) -> str:
    # YAML's numbers print as they were written.
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else format_cell(value)


def describe_differences(
    expected_rows: Rows, actual_rows: Sequence[Sequence[object]], schema: Schema, sensitive_columns: Collection[str]
) -> Iterator[str]:
    """Yield the missing and the unexpected rows as text, ignoring order and the columns that no expected row names."""
    columns = list_column_names(expected_rows) or get_column_names(schema)
    column_indexes = [get_column_names(schema).index(column) for column in columns]
    types = [schema[index].type for index in column_indexes]
    expected_counts = Counter(
        tuple(map(_normalize_value, (row.get(column) for column in columns), types, strict=True))
        for row in expected_rows
    )
    actual_counts = Counter(
        tuple(map(_normalize_value, (row[index] for index in column_indexes), types, strict=True))
        for row in actual_rows
    )
    for title, rows in (("missing", expected_counts - actual_counts), ("unexpected", actual_counts - expected_counts)):
        if rows:
            displayed_rows = list(
                mask_rows(
                    list(rows.elements())[:_MAX_DISPLAYED_ROW_COUNT], find_masked_columns(columns, sensitive_columns)
                )
            )
            yield f"{format_count(rows.total(), 'row')} {title}:\n{format_table(columns, displayed_rows)}"


def _normalize_value(value: Any, type_: Type) -> object:
    """Return `value` in a canonical form for `type_`. Text that does not parse stays text, and so matches nothing."""
    if value is None:
        return None
    with suppress(ValueError, ArithmeticError):
        if type_.kind in _SIGNIFICANT_DIGITS:
            number = float(_format_value(value))
            return "NaN" if math.isnan(number) else float(f"{number:.{_SIGNIFICANT_DIGITS[type_.kind]}g}")
        if type_.is_number and (decimal_value := Decimal(_format_value(value))).is_finite():
            return decimal_value
        if type_.kind == "timestamp":
            timestamp = datetime.fromisoformat(_format_value(value))
            return timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)
        if type_.is_temporal:
            return {"date": date, "time": time, "datetime": datetime}[type_.kind].fromisoformat(_format_value(value))  # type: ignore[attr-defined]
    return _format_value(value)
