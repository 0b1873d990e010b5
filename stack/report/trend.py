"""A time series chart, aggregated by a period that suits its date range."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import ClassVar

from fusion_runtime.sql import render_bigquery
from stack.formatting import Number, format_compact_number, format_count, format_date
from stack.report.charts import ChartTable, Measure, NotePanel, build_measure, create_sensitive_note, format_chart_title

_MAX_POINT_COUNT = 120
_TICK_COUNT = 5


@dataclass(frozen=True)
class TrendPoint:
    label: str
    value: Number
    x: float  # from the left and from the top, as fractions of the plot
    y: float


@dataclass(frozen=True)
class TrendChart:
    kind: ClassVar = "trend"
    title: str
    points: Sequence[TrendPoint]
    y_ticks: Sequence[tuple[str, float]]
    x_ticks: Sequence[tuple[str, float]]
    baseline_y: float
    note: str


@dataclass(frozen=True)
class _Period:
    """A calendar unit with consecutive indexes, so that periods without rows can be filled with zero."""

    name: str
    get_index: Callable[[datetime], int]
    format_label: Callable[[int], str]


def _format_hour(index: int) -> str:
    return f"{format_date(datetime.fromordinal(index // 24))}, {index % 24:02d}:00"


def _create_year_period(year_count: int) -> _Period:
    name = "year" if year_count == 1 else f"{year_count} years"
    return _Period(name, lambda timestamp: timestamp.year // year_count, lambda index: str(index * year_count))


_HOUR = _Period("hour", lambda timestamp: timestamp.toordinal() * 24 + timestamp.hour, _format_hour)
_PERIODS = (
    _Period("day", datetime.toordinal, lambda index: format_date(datetime.fromordinal(index))),
    _Period(
        "week",
        lambda timestamp: (timestamp.toordinal() - 1) // 7,
        lambda index: format_date(datetime.fromordinal(index * 7 + 1)),
    ),
    _Period(
        "month",
        lambda timestamp: timestamp.year * 12 + timestamp.month - 1,
        lambda index: f"{datetime(2000, index % 12 + 1, 1):%b} {index // 12}",
    ),
    *map(_create_year_period, (1, 10, 100)),
)


def build_trend_chart(
    table: ChartTable, value_column: str | None, time_column: str, title: str | None = None
) -> TrendChart | NotePanel:
    title, measure = title or format_chart_title(value_column, time_column), build_measure(table, value_column)
    if time_column in table.sensitive_columns:
        return create_sensitive_note(title, time_column)
    if value_column and table.is_sensitive(measure.sql):
        return create_sensitive_note(title, value_column)
    kind = table.get_column(time_column).type.kind
    sums, undated_count = _query_sums(table, measure, render_bigquery(t"CAST({time_column:id} AS DATE)"))
    if not sums:
        return NotePanel(title, f"No row has a value for {time_column}.")
    first_time, last_time = min(sums), max(sums)
    period = next(
        period for period in _PERIODS if period.get_index(last_time) - period.get_index(first_time) < _MAX_POINT_COUNT
    )
    if kind != "date" and last_time - first_time < timedelta(days=3):
        period = _HOUR
        sums, _ = _query_sums(
            table, measure, render_bigquery(t"DATETIME_TRUNC(CAST({time_column:id} AS DATETIME), HOUR)")
        )
    sums_by_period = defaultdict(list)
    for timestamp, partial_sum in sums.items():
        sums_by_period[period.get_index(timestamp)].append(partial_sum)
    indexes = range(min(sums_by_period), max(sums_by_period) + 1)
    values = [sum(sums_by_period[index]) for index in indexes]
    if not all(abs(float(value_column)) < 1e300 for value_column in values):
        return NotePanel(title, "The sum is not a finite number.")
    note = f"Per {period.name}{', in UTC' if kind == 'timestamp' else ''}."
    if undated_count:
        note += f" Not shown: {format_count(undated_count, 'row')} with no date."
    return _plot_values(title, [period.format_label(index) for index in indexes], values, note)


def _query_sums(table: ChartTable, measure: Measure, period_sql: str) -> tuple[dict[datetime, Number], int]:
    """Return the sum for each value of `period_sql`, and the number of rows for which it is null."""
    rows = table.run_query(f"""
        SELECT CAST(_period AS STRING) AS _start, _value, _rows FROM (
          SELECT {period_sql} AS _period, COALESCE({measure.sql}, 0) AS _value, COUNT(*) AS _rows
          FROM {table.sql} GROUP BY 1
        ) AS _periods""")
    sums = {
        datetime.fromisoformat(row["_start"]): measure.convert_value(row["_value"]) for row in rows if row["_start"]
    }
    return sums, sum(row["_rows"] for row in rows if not row["_start"])


def _plot_values(title: str, labels: Sequence[str], values: Sequence[Number], note: str) -> TrendChart:
    tick_values = _compute_axis_ticks(
        min(0.0, float(min(values))), max(0.0, float(max(values))), isinstance(sum(values), int)
    )
    last_index = len(values) - 1

    def scale_y(value: float) -> float:
        return (tick_values[-1] - value) / (tick_values[-1] - tick_values[0])

    points = [
        TrendPoint(label, value, index / last_index if last_index else 0.5, scale_y(float(value)))
        for index, (label, value) in enumerate(zip(labels, values, strict=True))
    ]
    tick_indexes = sorted({round(last_index * tick_index / (_TICK_COUNT - 1)) for tick_index in range(_TICK_COUNT)})
    ticks = [(points[index].label, points[index].x) for index in tick_indexes]
    return TrendChart(
        title,
        points,
        [(format_compact_number(tick_value), scale_y(tick_value)) for tick_value in tick_values],
        ticks,
        scale_y(0),
        note,
    )


def _compute_axis_ticks(minimum: float, maximum: float, is_integer: bool) -> list[float]:
    """Return round tick values that cover the range from `minimum` to `maximum`."""
    min_step = max((maximum - minimum) / 5 or 1, 1 if is_integer else 1e-300)
    power = 10.0 ** math.floor(math.log10(min_step))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_step)
    first_index = math.floor(minimum / step)
    return [step * index for index in range(first_index, max(first_index + 1, math.ceil(maximum / step)) + 1)]
