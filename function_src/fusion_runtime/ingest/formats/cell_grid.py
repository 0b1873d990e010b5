"""Reading of typed cells from a workbook or a Google Sheet, through the delimited parser."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain, groupby, islice

from fusion_runtime.contract.staged_schema import FileLayout
from fusion_runtime.ingest.decoding import iter_line_blocks
from fusion_runtime.ingest.formats.delimited.blocks import SAMPLED_ROWS, parse_blocks
from fusion_runtime.ingest.header import HEADER_SEARCH_ROWS, Header, HeaderCandidate, find_header, list_candidate_rows
from fusion_runtime.ingest.limits import MAX_ROW_BYTES, MIB, SizeLimits, build_size_error
from fusion_runtime.ingest.record_batches import RowChunk


def read_grid(
    rows: Iterable[Sequence[object]], layout: FileLayout, limits: SizeLimits
) -> tuple[Header, Iterator[RowChunk]]:
    row_iterator = iter(rows)
    first_rows = list(islice(row_iterator, layout.header_row or HEADER_SEARCH_ROWS))
    candidates = (
        HeaderCandidate(row_index, [format_cell(cell) for cell in first_rows[row_index]])
        for row_index in list_candidate_rows(layout, len(first_rows))
    )
    header = find_header(candidates, layout, is_grid=True)
    # A note beside the table is an extra column, and a row that ends early has empty cells.
    decimal_marks = ["."] * len(header.row.cells)
    for field, column_index in zip(header.layout.fields, header.column_indexes, strict=True):
        if column_index is not None:
            decimal_marks[column_index] = field.decimal_mark
    return header, _parse_rows(
        chain(first_rows[header.row.row_index + 1 :], row_iterator), header, decimal_marks, limits
    )


def _parse_rows(
    rows: Iterator[Sequence[object]], header: Header, decimal_marks: Sequence[str], limits: SizeLimits
) -> Iterator[RowChunk]:
    first_rows = list(islice(rows, SAMPLED_ROWS))
    sample = [list(map(format_cell, row, decimal_marks, strict=False)) for row in first_rows]
    blocks = iter_line_blocks(_iter_csv_chunks(chain(first_rows, rows), decimal_marks, limits), "utf-8")
    yield from parse_blocks(blocks, header, len(decimal_marks), sample, is_generated=True)


def _iter_csv_chunks(
    rows: Iterable[Sequence[object]], decimal_marks: Sequence[str], limits: SizeLimits
) -> Iterator[bytes]:
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    total_length = 0
    for row in _collapse_empty_rows(rows):
        cells = list(map(format_cell, row, decimal_marks, strict=False))
        if sum(map(len, cells)) > MAX_ROW_BYTES:
            raise build_size_error("a row", MAX_ROW_BYTES)
        total_length += writer.writerow(cells + [""] * (len(decimal_marks) - len(cells)))
        if buffer.tell() > MIB:
            limits.check_size(total_length, total_length)
            yield buffer.getvalue().encode(errors="replace")
            buffer.seek(0)
            buffer.truncate()
    yield buffer.getvalue().encode(errors="replace")


def _collapse_empty_rows(rows: Iterable[Sequence[object]]) -> Iterator[Sequence[object]]:
    """Replace each run of empty rows with one, which is kept because it can separate a footer from the data."""
    for is_filled, run in groupby(rows, bool):
        yield from run if is_filled else [()]


def format_cell(cell: object, decimal_mark: str = ".") -> str:
    match cell:
        case str():
            return cell
        case None:
            return ""
        case bool():
            return str(cell).lower()
        case float():
            # A spreadsheet displays 15 significant digits; the others are floating-point error.
            digits = f"{cell:.15g}" if abs(cell) < 1e15 else f"{cell:.0f}"
            return format(Decimal(digits), "f").replace(".", decimal_mark)
        case date() | time():
            return cell.isoformat()
        case timedelta():
            minutes, seconds = divmod(round(abs(cell.total_seconds())), 60)
            return f"{'-' * (cell.days < 0)}{minutes // 60:02d}:{minutes % 60:02d}:{seconds:02d}"
        case _:
            return str(cell)
