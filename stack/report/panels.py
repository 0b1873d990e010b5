"""Builds a report's panels: the spec's charts, or by default an overview of the first table."""

import re
from collections.abc import Iterator
from decimal import localcontext

from fusion_runtime.sql import render_bigquery
from stack.compiler.models import CompiledPipeline, TableRequirement
from stack.compiler.project import create_sensitivity_index
from stack.compiler.sensitivity import SensitivityIndex
from stack.errors import FusionError
from stack.formatting import capitalize_first_letter, format_number, format_percent, humanize_name
from stack.report import charts
from stack.report.charts import ChartTable, GroupedChart, NotePanel, TablePanel, TotalPanel
from stack.report.sources.base import ReportDataSource
from stack.report.trend import TrendChart, build_trend_chart
from stack.schema.types import get_column_names
from stack.spec.pipeline import Chart
from stack.sql.table_keys import is_column_listed, parse_table_key

type Panel = TotalPanel | GroupedChart | TrendChart | TablePanel | NotePanel

# These limit the columns that the overview reads, since BigQuery bills by column.
_MAX_PROFILED_COLUMNS = 30
_MAX_BREAKDOWN_COUNT = 4
_MAX_RING_CARDINALITY, _MAX_BAR_CARDINALITY = 5, 30


def build_panels(compiled: CompiledPipeline, data_source: ReportDataSource, reveal: bool = False) -> list[Panel]:
    sinks = list(
        {requirement.name: requirement for requirement in compiled.tables if requirement.role == "sink"}.values()
    )
    sensitivity_index = create_sensitivity_index(compiled.directory.parents[1])
    tables = {
        requirement.name: ChartTable(
            requirement,
            data_source.run_query,
            () if reveal else _find_sensitive_columns(requirement, compiled, sensitivity_index),
        )
        for requirement in sinks
    }
    row_counts = {name: _count_rows(table) if data_source.has_table(name) else 0 for name, table in tables.items()}
    chart_targets = [(chart, _find_chart_sink(chart, sinks).name) for chart in compiled.spec.report]
    chart_panels = [
        _build_panel_or_overflow_note(chart, tables[name]) for chart, name in chart_targets if row_counts[name]
    ]
    if not chart_targets and sinks and row_counts[sinks[0].name]:
        chart_panels.extend(_iter_overview_panels(tables[sinks[0].name]))
    return [
        *chart_panels,
        *(TotalPanel("Rows", format_number(row_count), f"in {name}") for name, row_count in row_counts.items()),
    ]


def _find_sensitive_columns(
    requirement: TableRequirement, compiled: CompiledPipeline, sensitivity_index: SensitivityIndex
) -> set[str]:
    """Return the table's sensitive columns, including those marked by a SQL action or another pipeline that writes
    it.
    """
    table = parse_table_key(str(requirement.name))
    table_columns = sensitivity_index.find_columns([table]).get(table, ())
    return {
        name
        for name in get_column_names(requirement.schema)
        if name in compiled.sensitive_columns or is_column_listed(name, table_columns)
    }


def _count_rows(table: ChartTable) -> int:
    return int(table.run_query(f"SELECT COUNT(*) AS _rows FROM {table.sql}")[0]["_rows"])


def _find_chart_sink(chart: Chart, sinks: list[TableRequirement]) -> TableRequirement:
    return next(
        requirement
        for requirement in sinks
        if chart.table in (None, str(requirement.name), f"{requirement.name.project}.{requirement.name}")
    )


def _build_panel_or_overflow_note(chart: Chart, table: ChartTable) -> Panel:
    """Build the panel of `chart`, or a note if its sum overflows, so that the rest of the page still renders."""
    try:
        with localcontext(prec=80):  # BIGNUMERIC has 77 digits
            return _build_panel(chart, table)
    except FusionError as error:
        if not re.search(r"(?i)\boverflow\b", str(error)):
            raise
        value_column = chart.total or chart.trend or chart.value or "rows"
        return NotePanel(
            chart.title or capitalize_first_letter(humanize_name(value_column)), "The sum is too large for its type."
        )


def _build_panel(chart: Chart, table: ChartTable) -> Panel:
    if chart.total:
        return charts.build_total_panel(table, chart.total, chart.title)
    if chart.trend and chart.over:
        return build_trend_chart(table, chart.trend, chart.over, chart.title)
    if group_column := chart.share or chart.bars:
        return charts.build_grouped_chart(
            table, "ring" if chart.share else "bars", group_column, chart.value, chart.limit, chart.title
        )
    return charts.build_table_panel(table, chart.rows or (), chart.value, chart.limit, chart.title)


def _iter_overview_panels(table: ChartTable) -> Iterator[Panel]:
    """Yield the default panels.

    They show no row and no rare value, because the spec has not selected any for sharing.
    """
    columns = table.requirement.schema[:_MAX_PROFILED_COLUMNS]
    public_columns = [column for column in columns if column.name not in table.sensitive_columns]
    category_columns = [column.name for column in public_columns if column.type.kind in ("string", "boolean")]
    aggregates = [
        t"COUNT(*) AS _rows",
        *(t"COUNT({column.name:id}) AS {f'filled_{column.name}':id}" for column in columns),
        *(t"APPROX_COUNT_DISTINCT({name:id}) AS {f'values_{name}':id}" for name in category_columns),
    ]
    (profile,) = table.run_query(render_bigquery(t"SELECT {aggregates} FROM {table}"))
    date_columns = [column.name for column in public_columns if column.type.kind in ("date", "datetime", "timestamp")]
    if time_column := next((name for name in date_columns if profile[f"filled_{name}"]), None):
        yield build_trend_chart(table, None, time_column)
    low_cardinality_columns = [
        name
        for name in category_columns
        if 1 < profile[f"values_{name}"] <= min(_MAX_BAR_CARDINALITY, profile[f"filled_{name}"] / 2)
    ]
    for name in low_cardinality_columns[:_MAX_BREAKDOWN_COUNT]:
        yield charts.build_grouped_chart(
            table, "ring" if profile[f"values_{name}"] <= _MAX_RING_CARDINALITY else "bars", name, None, 10
        )
    rows = [
        [column.name, str(column.type), format_percent(profile[f"filled_{column.name}"] / profile["_rows"])]
        for column in columns
    ]
    omitted_count = len(table.requirement.schema) - len(columns)
    yield TablePanel(
        "Columns",
        ["Column", "Type", "Non-null"],
        [False, False, True],
        rows,
        f"And {omitted_count} more." * bool(omitted_count),
    )
