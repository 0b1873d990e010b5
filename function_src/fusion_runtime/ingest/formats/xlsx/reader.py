"""Selection and reading of the sheets of an .xlsx workbook that contain the table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import BinaryIO

from fusion_runtime.contract.staged_schema import FileField, FileLayout
from fusion_runtime.ingest.formats.cell_grid import format_cell, read_grid
from fusion_runtime.ingest.formats.xlsx.sheets import (
    SheetRow,
    Worksheet,
    add_sheet_context,
    load_sheets,
    translate_workbook_errors,
)
from fusion_runtime.ingest.formats.xlsx.workbook_limits import MAX_TEXT_BYTES
from fusion_runtime.ingest.formats.xlsx.workbook_package import SheetPart, WorkbookPackage
from fusion_runtime.ingest.header import (
    HEADER_SEARCH_ROWS,
    Header,
    MissingColumnsError,
    TableNotFoundError,
    normalize_header,
)
from fusion_runtime.ingest.limits import MAX_COLUMNS, InvalidFileError, SizeLimits
from fusion_runtime.ingest.record_batches import RowChunk

ALL_SHEETS = "*"
_MAX_LISTED_SHEETS = 8


@dataclass(frozen=True)
class _SheetTable:
    sheet_name: str
    header: Header
    chunks: Iterator[RowChunk]
    notes: list[str]


@dataclass(frozen=True)
class _SheetMismatch:
    sheet_name: str
    error: TableNotFoundError
    matched_fraction: float  # of the required columns
    is_near_match: bool


def read_workbook(file: BinaryIO, layout: FileLayout, limits: SizeLimits) -> tuple[Header, Iterator[RowChunk]]:
    with translate_workbook_errors():
        package = WorkbookPackage(file)
        sheets = load_sheets(package, _select_parts(package.sheets, layout.tab))
    # A merged range repeats its text, so the output has a separate size limit.
    limits = SizeLimits(min(MAX_TEXT_BYTES, limits.max_uncompressed_bytes or MAX_TEXT_BYTES))
    results = [_read_sheet(sheet, layout, limits) for sheet in sheets if sheet.cells.height]
    tables = [result for result in results if isinstance(result, _SheetTable)]
    mismatches = [result for result in results if isinstance(result, _SheetMismatch)]
    _check_sheets(tables, mismatches, layout)
    notes = [*table.notes for table in tables][:_MAX_LISTED_SHEETS]
    if mismatches:
        notes.append(
            f"Skipped {_format_sheet_names([mismatch.sheet_name for mismatch in mismatches])}, without the columns."
        )
    if layout.tab == ALL_SHEETS and (hidden_names := [part.name for part in package.sheets if not part.is_visible]):
        notes.append(f"Skipped the hidden {_format_sheet_names(hidden_names)}.")
    header = replace(tables[0].header, notes=(*tables[0].header.notes, *notes))
    return header, chain.from_iterable(map(_iter_table_rows, tables))


def _select_parts(parts: Sequence[SheetPart], tab: str) -> list[SheetPart]:
    if tab in ("", ALL_SHEETS):
        return [part for part in parts if part.is_visible]
    matches = [part for part in parts if part.name == tab] or [
        part for part in parts if part.name.strip().casefold() == tab.strip().casefold()
    ]
    if not matches:
        names = _format_sheet_names([part.name for part in parts])
        raise InvalidFileError(f"the source's `tab` is {tab!r}, but the workbook has only {names}")
    return matches[:1]


def _read_sheet(sheet: Worksheet, layout: FileLayout, limits: SizeLimits) -> _SheetTable | _SheetMismatch:
    # `skip_footer` counts the totals row among its rows.
    totals_ranges = sheet.totals_ranges if layout.skip_footer is None else ()
    with add_sheet_context(sheet.name):
        header_index, header_cells = sheet.find_header_row(
            partial(_count_matched_columns, layout.fields), max(layout.header_row or 0, HEADER_SEARCH_ROWS)
        )
        if layout.header_row:
            header_index = layout.header_row - 1
        preamble_ranges = [] if layout.header_row else sheet.list_ranges_above_table(header_index)
        try:
            header, chunks = read_grid(
                sheet.iter_rows(header_index, [*preamble_ranges, *totals_ranges]), layout, limits
            )
        except TableNotFoundError as error:
            required_fields = [field for field in layout.fields if not field.optional] or layout.fields
            matched_fraction = _count_matched_columns(required_fields, header_cells) / len(required_fields)
            is_as_wide = len(header_cells) - header_cells.count("") >= len(required_fields)
            return _SheetMismatch(
                sheet.name, error, matched_fraction, matched_fraction > 0.5 or (matched_fraction == 0.5 and is_as_wide)
            )
        if sheet.has_uncalculated_formulas:
            raise InvalidFileError(
                "the workbook has formulas without values; open it in a spreadsheet, recalculate and save it"
            )
    notes = [
        f"Skipped row {totals_range.top + 1} of sheet {sheet.name!r}, a table's totals row."
        for totals_range in totals_ranges
    ]
    if preamble_ranges:
        notes.append(
            f"Skipped the rows of sheet {sheet.name!r} above its table, which starts in row {header_index + 1}."
        )
    return _SheetTable(sheet.name, header, chunks, notes)


def _count_matched_columns(fields: Sequence[FileField], row: SheetRow) -> int:
    keys = {normalize_header(format_cell(cell)) for cell in row[:MAX_COLUMNS]}
    return sum(any(normalize_header(name) in keys for name in (field.name, *field.aliases)) for field in fields)


def _check_sheets(tables: Sequence[_SheetTable], mismatches: Sequence[_SheetMismatch], layout: FileLayout) -> None:
    nearest_mismatch = max(
        mismatches, key=lambda mismatch: (mismatch.is_near_match, mismatch.matched_fraction), default=None
    )
    if not tables:
        if nearest_mismatch is None:
            raise InvalidFileError(
                "the sheet is empty" if layout.tab else "the workbook has no visible sheet with a value"
            )
        with add_sheet_context(nearest_mismatch.sheet_name):
            raise nearest_mismatch.error
    if nearest_mismatch and nearest_mismatch.is_near_match:
        raise MissingColumnsError(
            f"sheet {nearest_mismatch.sheet_name[:40]!r}: {nearest_mismatch.error.reason}; to read one sheet, "
            f"set the source's `tab`",
            source_key=nearest_mismatch.error.source_key,
        )
    if len(tables) > 1 and (layout.tab != ALL_SHEETS or any(table.header.is_correction for table in tables)):
        raise InvalidFileError(
            f"sheets {tables[0].sheet_name[:40]!r} and {tables[1].sheet_name[:40]!r} both have the columns; set the "
            f'source\'s `tab` to one name, or to "{ALL_SHEETS}" for every sheet'
        )


def _iter_table_rows(table: _SheetTable) -> Iterator[RowChunk]:
    with add_sheet_context(table.sheet_name):
        yield from table.chunks


def _format_sheet_names(names: Sequence[str]) -> str:
    quoted_names = (repr(name[:40]) for name in names[:_MAX_LISTED_SHEETS])
    suffix = f" and {len(names) - _MAX_LISTED_SHEETS} more" if len(names) > _MAX_LISTED_SHEETS else ""
    return f"{'sheet' if len(names) == 1 else 'sheets'} {', '.join(quoted_names)}{suffix}"
