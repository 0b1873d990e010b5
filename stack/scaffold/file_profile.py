"""Profiling of a file that has no spec yet, through ingestion: its layout, and the values in each column."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fusion_runtime.contract.staged_schema import FileField, FileLayout
from fusion_runtime.ingest.header import HEADER_SEARCH_ROWS, normalize_header
from fusion_runtime.ingest.input_stream import InputStream
from fusion_runtime.ingest.inspection import ColumnDescription, FileDescription, inspect_file
from fusion_runtime.ingest.limits import LOCAL_LIMITS, InvalidFileError
from fusion_runtime.ingest.non_data_rows.row_signals import MAX_UNITS_ROWS, is_units_row
from fusion_runtime.ingest.reader import ingest_file
from stack.compiler.recipes.directive_builders import BLANK_REGEX
from stack.errors import FusionError
from stack.scaffold.header_detection import (
    TextRows,
    build_headers,
    can_be_column_name,
    find_header_index,
    generate_column_names,
    is_evident_header,
    split_lines,
)
from stack.scaffold.inferred_column import PromptCallback

MAX_PROFILED_CELLS = 2_000_000
_NULL_WORDS = ("na", "n/a", "n.a.", "#n/a", "nan", "nat", "nil", "none", "null", "(null)", "<na>", "missing", "unknown")
NULL_MARKERS = frozenset(
    {*(word, word.upper(), word.title()) for word in _NULL_WORDS}
    | {"NaN", "NaT", "\\N", "-", "--", "---", "\u2013", "\u2014", ".", "..", "...", "\u2026", ":", "?"}
)

# Past `MAX_PROFILED_CELLS`, only cells that an inferred type might change are collected: leading zeros, exponents and
# long numbers. Any other invalid cell is rejected with its reason when the file is loaded.
_LOSSY_CELL_REGEX = r"^[ \t]*-?0[0-9]|^[ \t]*[0-9]+[eE][0-9]|[0-9.,]{16}|:[0-9]{2}\.[0-9]{7}"
_MAX_LOSSY_CELLS = 1000  # for each column and batch
_COMPARED_ROWS = 10
_NO_HEADER_MESSAGE = "no row near the top is a header; add one that names the columns, or set `header_row`"
_OPTIONS_BY_SOURCE_KEY = {"encoding": "--encoding", "header_row": "--header-row"}


@dataclass(frozen=True)
class ColumnProfile:
    values: Counter[str]  # the cells that are not blank, without padding
    # the type in the file's schema, as `ColumnSpec` keys
    declared_type: dict[str, Any] = field(default_factory=dict)
    is_text: bool = False  # JSON strings, which may be dates but are not numbers


@dataclass(frozen=True)
class FileProfile:
    layout: FileLayout
    columns: dict[str, ColumnProfile]
    notes: list[str] = field(default_factory=list)


def profile_file(path: Path, layout_options: FileLayout, decimal_mark: str, prompt: PromptCallback) -> FileProfile:
    """Profile the file at `path`.

    `layout_options` has the encoding and header row, and ingestion formats typed numbers with `decimal_mark`.
    """
    try:
        with path.open("rb") as stream:
            description = inspect_file(stream, layout_options.encoding)
        if description is None:
            return _profile_text(path, layout_options, prompt)
        if description.format == "delimited":
            return _profile_workbook(path, description.sheets, layout_options, decimal_mark, prompt)
        return _profile_records(path, description, layout_options.encoding, decimal_mark)
    except InvalidFileError as error:
        hint = f"; for `fusion init`, pass {_OPTIONS_BY_SOURCE_KEY[error.source_key]}" if error.source_key else ""
        raise FusionError(f"{path}: {error}{hint}") from None


def _profile_text(path: Path, layout_options: FileLayout, prompt: PromptCallback) -> FileProfile:
    start = (layout_options.header_row or 1) - 1
    with path.open("rb") as stream:
        # Raises for an empty or binary file.
        ingest_file(
            stream,
            layout=FileLayout((FileField("line"),), "text", encoding=layout_options.encoding),
            upload_id="",
            file_name="",
            limits=LOCAL_LIMITS,
        )
    with path.open("rb") as stream:
        blocks = InputStream(stream, LOCAL_LIMITS, compute_digest=False).read_line_blocks(layout_options.encoding)
        all_lines = (line.decode() for block in blocks for line in block.splitlines(keepends=True))
        lines = list(islice(all_lines, start, start + 2 * HEADER_SEARCH_ROWS))
    delimiter, rows = split_lines(lines, starts_with_header=bool(layout_options.header_row))
    return _profile_table(path, rows, replace(layout_options, delimiter=delimiter), ".", prompt)


def _profile_workbook(
    path: Path, sheets: Mapping[str, TextRows], layout_options: FileLayout, decimal_mark: str, prompt: PromptCallback
) -> FileProfile:
    """Profile the sheet with the most non-empty cells, together with the sheets that have the same header."""
    start = (layout_options.header_row or 1) - 1
    tables = {name: _pad_rows(rows[start:]) for name, rows in sheets.items() if rows[start:]}
    if not tables:
        raise InvalidFileError("the workbook has no visible sheet with a table")
    headers = {name: sorted(filter(None, _find_header(rows, layout_options))) for name, rows in tables.items()}
    name = max(tables, key=lambda name: sum(bool(cell) for row in tables[name] for cell in row))
    if len(sheets) == 1:
        return _profile_table(path, tables[name], layout_options, decimal_mark, prompt)
    if (sheet_count := sum(header == headers[name] for header in headers.values())) > 1:
        with suppress(InvalidFileError):
            profile = _profile_table(path, tables[name], replace(layout_options, tab="*"), decimal_mark, prompt)
            return replace(
                profile,
                notes=[*profile.notes, f"{sheet_count} of the {len(sheets)} sheets have the columns, and all are read"],
            )
    profile = _profile_table(path, tables[name], replace(layout_options, tab=name), decimal_mark, prompt)
    note = f"Of the {len(sheets)} sheets, only {name!r} is read; `tab` chooses another"
    return replace(profile, notes=[*profile.notes, note])


def _find_header(rows: TextRows, layout: FileLayout) -> Sequence[str]:
    """Return the header's cells. If `layout` has a `header_row`, `rows` start at that row."""
    index = 0 if layout.header_row and rows else find_header_index(rows)
    return () if index is None else rows[index]


def _pad_rows(rows: TextRows) -> TextRows:
    width = max(map(len, rows))
    return [[*(cell.strip() for cell in row), *[""] * (width - len(row))] for row in rows]


def _profile_table(
    path: Path, rows: TextRows, layout: FileLayout, decimal_mark: str, prompt: PromptCallback
) -> FileProfile:
    header_cells = _find_header(rows, layout)
    if not any(cell.strip() if layout.header_row else can_be_column_name(cell.strip()) for cell in header_cells):
        raise InvalidFileError(_NO_HEADER_MESSAGE, source_key="header_row")
    headers = build_headers(header_cells)
    # `a b` and `a_b` are distinguished only by their exact header.
    key_counts = Counter(map(normalize_header, headers))
    exact_names = {
        header: header.replace(" ", "_") if key_counts[normalize_header(header)] == 1 else header for header in headers
    }
    fields = [
        FileField(name, () if name == exact_names[header] else (header,), decimal_mark=decimal_mark)
        for name, header in zip(generate_column_names(headers), headers, strict=True)
    ]
    values = _count_values(path, replace(layout, fields=tuple(fields)))
    notes = _remove_units(rows, list(values.values())) if layout.header_row else []
    cells = dict(zip(fields, headers.values(), strict=True))
    if not layout.header_row and not is_evident_header(
        {cell: values[file_field.name] for file_field, cell in cells.items() if cell}
    ):
        question = f"Is {layout.delimiter.join(header_cells)[:80]!r} a header that names the columns, or a row of data?"
        if prompt("first-row", question, ("header", "data")) == "data":
            raise InvalidFileError(_NO_HEADER_MESSAGE, source_key="header_row")
    # A delimiter at the end of each line makes a column with neither header nor values.
    fields = [file_field for file_field, cell in cells.items() if cell or values[file_field.name]]
    columns = {file_field.name: ColumnProfile(values[file_field.name]) for file_field in fields}
    return FileProfile(replace(layout, fields=tuple(fields)), columns, notes)


def _remove_units(rows: TextRows, values: Sequence[Counter[str]]) -> list[str]:
    """Remove the cells of units rows from `values`, and return notes.

    Ingestion keeps units under a `header_row`, but the types that are inferred without them reject them.
    """
    body = [[cell.strip() for cell in row] for row in rows[1:] if len(row) == len(values) and any(row)]
    row_count = 0
    while row_count < min(MAX_UNITS_ROWS, len(body) - 1) and is_units_row(
        body[row_count], body[row_count + 1 :][:_COMPARED_ROWS]
    ):
        for counts, cell in zip(values, body[row_count], strict=True):
            counts -= Counter([cell])
        row_count += 1
    return (
        [f"Types are inferred without the units or second headers in {row_count} of the first rows"]
        if row_count
        else []
    )


def _profile_records(path: Path, description: FileDescription, encoding: str, decimal_mark: str) -> FileProfile:
    readable_columns = [column for column in description.columns if column.type != "binary"]
    if not readable_columns:
        raise InvalidFileError("the file has no column that a table can hold")
    columns = dict(
        zip(generate_column_names("_".join(column.path) for column in readable_columns), readable_columns, strict=True)
    )
    fields = [
        FileField(
            name,
            column.path if len(column.path) == 1 and column.path != (name,) else (),
            decimal_mark="." if column.type else decimal_mark,
            path=".".join(column.path) if len(column.path) > 1 else "",
            is_json=column.type == "json",
        )
        for name, column in columns.items()
    ]
    layout = FileLayout(tuple(fields), description.format, encoding=encoding)
    values = _count_values(path, layout)
    return FileProfile(
        layout,
        {
            name: ColumnProfile(values[name], _get_declared_type(column_description), column_description.is_text)
            for name, column_description in columns.items()
        },
        [
            f"{'.'.join(column.path)!r} is omitted: it contains binary data, for which there is no type"
            for column in description.columns
            if column.type == "binary"
        ],
    )


def _get_declared_type(column: ColumnDescription) -> dict[str, Any]:
    if column.precision is None or column.scale is None:
        return {"type": column.type} if column.type else {}
    scale = max(column.scale, 0)
    precision = max(column.precision - column.scale, 0) + scale
    return (
        {"type": "decimal", "precision": precision, "scale": scale} if scale < 38 >= precision else {"type": "string"}
    )


def _count_values(path: Path, layout: FileLayout) -> dict[str, Counter[str]]:
    values = {file_field.name: Counter[str]() for file_field in layout.fields}
    remaining_row_count = MAX_PROFILED_CELLS // len(layout.fields)
    with path.open("rb") as stream:
        for batch in ingest_file(
            stream, layout=layout, upload_id="", file_name="", limits=LOCAL_LIMITS, compute_digest=False
        ).batches:
            for name, counts in values.items():
                cells = batch[name]
                _count_cells(cells[:remaining_row_count].to_pylist(), counts)
                if len(cells) > remaining_row_count:
                    _count_cells(
                        _select_lossy_cells(cells[remaining_row_count:], is_empty=not counts).to_pylist(), counts
                    )
            remaining_row_count = max(remaining_row_count - len(batch), 0)
    return values


def _select_lossy_cells(cells: pa.Array, is_empty: bool) -> pa.Array:
    if is_empty:
        return cells.drop_null()
    is_marker = pc.is_in(cells, pa.array(NULL_MARKERS))
    return pc.unique(cells.filter(pc.or_(pc.match_substring_regex(cells, _LOSSY_CELL_REGEX), is_marker)))[
        :_MAX_LOSSY_CELLS
    ]


def _count_cells(cells: Sequence[str | None], counts: Counter[str]) -> None:
    is_blank = re.compile(BLANK_REGEX).fullmatch
    counts.update(cell.strip(" \t") for cell in cells if cell and not is_blank(cell))
