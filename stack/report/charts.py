"""The chart types: the SQL that aggregates each one, and the values that the page shows."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any, ClassVar

from fusion_runtime.ingest.rejects_csv import MASK
from fusion_runtime.sql import quote_bigquery_identifier, render_bigquery
from stack.compiler.models import TableRequirement
from stack.formatting import Number, capitalize_first_letter, format_count, format_number, humanize_name
from stack.report.sources.base import ReportQueryFunction
from stack.schema.bigquery import get_bigquery_type
from stack.schema.types import SCALARS, Column
from stack.sql.lineage import is_sensitive_expression

MAX_TEXT_LENGTH = 200


@dataclass(frozen=True)
class ChartTable:
    """A sink table, with the function that queries it."""

    requirement: TableRequirement
    run_query: ReportQueryFunction
    sensitive_columns: Collection[str]

    @property
    def sql(self) -> str:
        # Without an alias, BigQuery resolves a column that has the table's name to the whole row.
        return f"{self.requirement.name.sql} AS _table"

    def get_column(self, name: str) -> Column:
        return next(column for column in self.requirement.schema if column.name == name)

    def is_sensitive(self, sql: str) -> bool:
        """Return whether `fusion query` would mask the expression `sql`."""
        return bool(self.sensitive_columns) and is_sensitive_expression(
            sql, [column.name for column in self.requirement.schema], self.sensitive_columns
        )

    def build_display_sql(self, name: str, sql: str) -> str:
        """Build the SQL that truncates a string or a nested value.

        Other scalars keep their type, because BigQuery and DuckDB cast them to different strings.
        """
        kind = self.get_column(name).type.kind
        if kind in SCALARS and kind not in ("string", "bytes"):
            return sql
        return f"SUBSTR({sql if kind == 'string' else f'TO_JSON_STRING({sql})'}, 1, {MAX_TEXT_LENGTH})"

    def format_label(self, name: str, value: object) -> str | None:
        if isinstance(value, Decimal):
            return f"{value:.{self.get_column(name).type.scale}f}"
        return None if value is None else str(value).lower() if isinstance(value, bool) else str(value)


@dataclass(frozen=True)
class TotalPanel:
    kind: ClassVar = "total"
    title: str
    text: str
    note: str = ""


@dataclass(frozen=True)
class NotePanel:
    """A placeholder for a chart that cannot be shown."""

    kind: ClassVar = "note"
    title: str
    text: str


@dataclass(frozen=True)
class ChartSegment:
    label: str | None
    value: Number
    start: float  # the offset and size, as fractions of the ring or of the bar width
    size: float
    is_remainder: bool = False


@dataclass(frozen=True)
class GroupedChart:
    kind: str  # `ring` or `bars`
    title: str
    segments: Sequence[ChartSegment]
    total: Number
    unit: str
    note: str = ""


@dataclass(frozen=True)
class TablePanel:
    kind: ClassVar = "listing"
    title: str
    headings: Sequence[str]
    is_number: Sequence[bool]
    rows: Sequence[Sequence[str | None]]
    note: str = ""


@dataclass(frozen=True)
class Measure:
    """The aggregate that a chart plots: the sum of a column, or the row count."""

    sql: str
    is_integer: bool

    def convert_value(self, value: Any) -> Any:
        return int(value) if self.is_integer else value


def build_measure(table: ChartTable, value_column: str | None) -> Measure:
    if value_column is None:
        return Measure("COUNT(*)", is_integer=True)
    type_ = table.get_column(value_column).type
    is_integer = type_.kind in ("int", "long")
    # BigQuery's SUM keeps its argument's type, and fails on overflow. BIGNUMERIC is DECIMAL(38, 5) locally.
    if is_integer or (get_bigquery_type(type_) == "NUMERIC" and type_.scale <= 5):
        return Measure(render_bigquery(t"SUM(CAST({value_column:id} AS BIGNUMERIC))"), is_integer)
    return Measure(render_bigquery(t"SUM({value_column:id})"), is_integer)


def format_chart_title(value_column: str | None, group_column: str) -> str:
    return capitalize_first_letter(f"{humanize_name(value_column or 'rows')} by {humanize_name(group_column)}")


def create_sensitive_note(title: str, column: str) -> NotePanel:
    return NotePanel(title, f"Not shown, because {column} is sensitive.")


def build_total_panel(table: ChartTable, column: str, title: str | None = None) -> TotalPanel | NotePanel:
    name, measure = humanize_name(column), build_measure(table, column)
    title = title or capitalize_first_letter(name if "total" in name else f"total {name}")
    if table.is_sensitive(measure.sql):
        return create_sensitive_note(title, column)
    (row,) = table.run_query(f"SELECT {measure.sql} AS _value FROM {table.sql}")
    value = None if row["_value"] is None else measure.convert_value(row["_value"])
    return TotalPanel(title, format_number(value))


def build_grouped_chart(
    table: ChartTable, kind: str, group_column: str, value_column: str | None, limit: int, title: str | None = None
) -> GroupedChart | NotePanel:
    """Build a ring or bar chart of the `limit` largest groups of `group_column`."""
    title, measure = title or format_chart_title(value_column, group_column), build_measure(table, value_column)
    if group_column in table.sensitive_columns:
        return create_sensitive_note(title, group_column)
    if value_column and table.is_sensitive(measure.sql):
        return create_sensitive_note(title, value_column)
    # A record or an array is grouped and sorted by its JSON string.
    is_scalar = table.get_column(group_column).type.kind in SCALARS
    key = (
        quote_bigquery_identifier(group_column)
        if is_scalar
        else table.build_display_sql(group_column, quote_bigquery_identifier(group_column))
    )
    label_sql = table.build_display_sql(group_column, "_key") if is_scalar else "_key"
    rows = table.run_query(f"""
        WITH _groups AS (SELECT {key} AS _key, COALESCE({measure.sql}, 0) AS _value FROM {table.sql} GROUP BY 1)
        SELECT {label_sql} AS _label, _value, _total, _least, _count
        FROM (SELECT * FROM _groups ORDER BY _value DESC, _key NULLS LAST LIMIT {limit:d}) AS _top
        CROSS JOIN (SELECT SUM(_value) AS _total, MIN(_value) AS _least, COUNT(*) AS _count FROM _groups) AS _all
        ORDER BY _value DESC, _key NULLS LAST""")
    grand_total, omitted_count = measure.convert_value(rows[0]["_total"]), rows[0]["_count"] - len(rows)
    if not math.isfinite(grand_total):
        return NotePanel(title, "The sum is not a finite number.")
    top_groups = [
        (table.format_label(group_column, row["_label"]), measure.convert_value(row["_value"])) for row in rows
    ]
    omitted_total = grand_total - sum(size for _, size in top_groups)
    unit = humanize_name(value_column or "rows")
    # A ring cannot show a negative value.
    if kind == "ring" and grand_total > 0 and rows[0]["_least"] >= 0:
        slices, start = [], 0.0
        for label, size in top_groups:
            slices.append(ChartSegment(label, size, start, float(size / grand_total)))
            start += slices[-1].size
        if omitted_count:
            slices.append(
                ChartSegment(
                    format_count(omitted_count, "other"), omitted_total, start, max(0, 1 - start), is_remainder=True
                )
            )
        return GroupedChart("ring", title, slices, grand_total, unit)
    note = (
        f"Not shown: {format_count(omitted_count, 'other')}, with a total of {format_number(omitted_total)}."
        if omitted_count
        else ""
    )
    return GroupedChart("bars", title, build_bar_segments(top_groups), grand_total, unit, note)


def build_bar_segments(values: Sequence[tuple[str | None, Number]]) -> list[ChartSegment]:
    sizes = [float(value) for _, value in values]
    minimum, span = min([0, *sizes]), (max([0, *sizes]) - min([0, *sizes])) or 1
    return [
        ChartSegment(label, value, (min(size, 0) - minimum) / span, abs(size) / span)
        for (label, value), size in zip(values, sizes, strict=True)
    ]


def build_table_panel(
    table: ChartTable, column_names: Sequence[str], sort_column: str | None, limit: int, title: str | None = None
) -> TablePanel | NotePanel:
    if (
        sort_column and sort_column in table.sensitive_columns
    ):  # the order alone would reveal which row has the highest value
        return create_sensitive_note(title or f"Top {limit} by {humanize_name(sort_column)}", sort_column)
    is_number = [table.get_column(name).type.is_number and name not in table.sensitive_columns for name in column_names]
    cell_expressions = [_build_cell_sql(table, name) for name in column_names]
    sortable_columns = [
        name
        for name in column_names
        if table.get_column(name).type.kind in SCALARS and name not in table.sensitive_columns
    ]
    sort_keys = [t"{sort_column:id} DESC NULLS LAST"] if sort_column else []
    sort_keys += [t"{name:id} NULLS LAST" for name in sortable_columns[:3]]
    order_by = t"ORDER BY {sort_keys}" if sort_keys else t""
    select_list = [t"{cell:sql} AS _{index}" for index, cell in enumerate(cell_expressions)]
    rows = table.run_query(render_bigquery(t"SELECT {select_list} FROM {table} {order_by} LIMIT {limit}"))
    title = title or (
        f"Top {len(rows)} by {humanize_name(sort_column)}" if sort_column else f"First {format_count(len(rows), 'row')}"
    )
    headings = [capitalize_first_letter(humanize_name(name)) for name in column_names]
    formatted_rows = [list(map(partial(_format_cell, table), column_names, row.values(), strict=True)) for row in rows]
    return TablePanel(title, headings, is_number, formatted_rows)


def _build_cell_sql(table: ChartTable, name: str) -> str:
    """Build the SQL for a table cell. A sensitive value is masked in the query, so it never leaves the database."""
    if name in table.sensitive_columns:
        return render_bigquery(t"IF({name:id} IS NULL, NULL, {MASK})")
    return table.build_display_sql(name, quote_bigquery_identifier(name))


def _format_cell(table: ChartTable, name: str, cell: object) -> str | None:
    """Format `cell` without losing digits. An integer gets no thousands separators, since it may be a year or an id."""
    if not isinstance(cell, float | Decimal):
        return table.format_label(name, cell)
    if isinstance(cell, Decimal):
        return f"{cell:,.2f}" if cell == round(cell, 2) else f"{cell.normalize():,f}"
    rounded_text = format_number(cell)
    return rounded_text if float(rounded_text.replace(",", "")) == cell else f"{cell:,.10g}"
