"""Loading of an .xlsx workbook's sheets with calamine, as rows in which merged cells are filled."""

import io
import re
import sys
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from python_calamine import CalamineSheet, CalamineWorkbook

from fusion_runtime.ingest.formats.xlsx.number_rewriter import NumberRewriter
from fusion_runtime.ingest.formats.xlsx.workbook_limits import WorkbookSizeChecker, parse_column_number
from fusion_runtime.ingest.formats.xlsx.workbook_package import SheetPart, WorkbookPackage
from fusion_runtime.ingest.limits import MAX_WORKBOOK_CELLS, InvalidFileError

type SheetRow = list[Any]

_RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
# calamine treats these names of the General format as date formats, and drops the digits in a CDATA section.
_LOCALIZED_GENERAL_FORMAT = re.compile('G/(?:通用格式|標準|표준)|(?<=formatCode=")Standard(?=")'.encode())
_CDATA_NUMBER = re.compile(rb"<!\[CDATA\[([\d.eE+-]*+)\]\]>")
_FORMULA_END = rb"(?:</(?:\w++:)?f>|<(?:\w++:)?f\s[^<>/]*+/>)\s*+"
_FORMULA_WITHOUT_VALUE = re.compile(
    rb'<(?:\w++:)?c (?![^<>]*t="(?:str|inlineStr)")[^<>]*+>\s*+(?:<(?:\w++:)?f\b[^<>/]*+>[^<]*+)?'
    + _FORMULA_END
    + rb"(?:<(?:\w++:)?v ?/>|<(?:\w++:)?v></(?:\w++:)?v>)?\s*+</(?:\w++:)?c>"
)
_FORMULA_WITH_RESULT = re.compile(_FORMULA_END + rb"<(?:\w++:)?v>(?!0?<)")


class CellRange(NamedTuple):
    """A rectangle of cells, with zero-based inclusive bounds."""

    top: int
    left: int
    bottom: int
    right: int


class ExcelTable(NamedTuple):
    cells: CellRange
    has_header_row: bool
    has_totals_row: bool


@dataclass(frozen=True)
class Worksheet:
    name: str
    cells: CalamineSheet
    tables: Sequence[ExcelTable]
    has_uncalculated_formulas: bool

    @property
    def totals_ranges(self) -> list[CellRange]:
        return [table.cells._replace(top=table.cells.bottom) for table in self.tables if table.has_totals_row]

    def list_ranges_above_table(self, header_index: int) -> list[CellRange]:
        """Return the rows above the header if it belongs to the sheet's topmost Excel table, because they are not its
        data.
        """
        topmost_table = min(self.tables, default=None)
        if topmost_table is None or not topmost_table.has_header_row or topmost_table.cells.top != header_index:
            return []
        return [CellRange(index, 0, index, sys.maxsize) for index in range(header_index)]

    def find_header_row(self, score_row: Callable[[SheetRow], int], row_count: int) -> tuple[int, SheetRow]:
        """Return the index and cells of the first row with the highest score among the first `row_count`."""
        rows = enumerate(islice(self.iter_rows(-1, ()), row_count))
        return max(rows, key=lambda pair: score_row(pair[1]), default=(0, []))

    def iter_rows(self, header_index: int, cleared_ranges: Iterable[CellRange]) -> Iterator[SheetRow]:
        """Yield every row from the first, without its trailing empty cells."""
        start, end = self.cells.start, self.cells.end
        if start is None or end is None:
            return
        cleared_by_row = _group_by_top(cleared_ranges)
        table_ends = {table.cells.bottom for table in self.tables if table.cells.top == header_index}
        with translate_workbook_errors():
            rows: Iterator[SheetRow] = self.cells.iter_rows(preserve_errors=True)
            if start[1]:
                rows = ([""] * (end[1] + 1 - len(row)) + row for row in rows)
            if merged_ranges := _clip_ranges(self.cells.merged_cell_ranges, end):
                rows = _fill_merged_cells(rows, merged_ranges, header_index, start[1])
            for index, row in enumerate(rows):
                for cleared_range in cleared_by_row.get(index, ()):
                    _assign_cells(row, cleared_range.left, cleared_range.right, "")
                while row and row[-1] == "":
                    row.pop()
                yield row
                # Scripts append data without extending the table, so its end is only evidence of a footer.
                if index in table_ends and index < end[0]:
                    yield []


def load_sheets(package: WorkbookPackage, parts: Sequence[SheetPart]) -> list[Worksheet]:
    """Load `parts` from a new archive, so that calamine reads only the XML that was checked and rewritten here."""
    styles, shared_strings = package.read_shared_part("styles"), package.read_shared_part("sharedStrings")
    styles = _LOCALIZED_GENERAL_FORMAT.sub(b"General", styles)
    size_checker, rewriter = WorkbookSizeChecker(shared_strings), NumberRewriter(styles, package.is_1904_based)
    uncalculated_flags = []
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        _write_workbook_part(archive, len(parts), package.is_1904_based)
        for name, xml in (("styles", styles), ("sharedStrings", shared_strings)):
            if xml:
                archive.writestr(f"xl/{name}.xml", xml)
        for index, part in enumerate(parts):
            xml = package.read_part(part.path)
            if b"<![CDATA[" in xml:
                xml = _CDATA_NUMBER.sub(rb"\1", xml)
            with add_sheet_context(part.name):
                size_checker.add_sheet(xml)
            uncalculated_flags.append(_has_uncalculated_formulas(xml, package.needs_calculation))
            archive.writestr(f"xl/{index}.xml", rewriter.rewrite_sheet(xml))
    file.seek(0)
    with CalamineWorkbook.from_filelike(file) as workbook:
        return [
            Worksheet(
                part.name,
                workbook.get_sheet_by_index(index, load_merged_cells=True),
                list(map(_parse_table, package.read_tables(part))),
                uncalculated_flags[index],
            )
            for index, part in enumerate(parts)
        ]


def _write_workbook_part(archive: zipfile.ZipFile, sheet_count: int, is_1904_based: bool) -> None:
    def build_relationships(relationship_type: str, targets: Iterable[str]) -> str:
        elements = (
            f'<Relationship Id="r{index}" Type="{_RELATIONSHIPS}/{relationship_type}" Target="{target}"/>'
            for index, target in enumerate(targets)
        )
        return f"<Relationships>{''.join(elements)}</Relationships>"

    indexes = range(sheet_count)
    sheets = "".join(f'<sheet name="{index}" sheetId="{index + 1}" r:id="r{index}"/>' for index in indexes)
    archive.writestr("_rels/.rels", build_relationships("officeDocument", ["xl/workbook.xml"]))
    archive.writestr("xl/_rels/workbook.xml.rels", build_relationships("worksheet", map("{}.xml".format, indexes)))
    archive.writestr(
        "xl/workbook.xml",
        f'<workbook xmlns:r="{_RELATIONSHIPS}"><workbookPr date1904="{is_1904_based:d}"/>'
        f"<sheets>{sheets}</sheets></workbook>",
    )


def _has_uncalculated_formulas(xml: bytes, needs_calculation: bool) -> bool:
    """Return whether the sheet has formulas without results.

    A library that writes formulas stores no result, or stores 0 and requests recalculation.
    """
    if b"</f>" not in xml and b":f>" not in xml:
        return False
    if needs_calculation and re.search(_FORMULA_END + rb"<v>0<", xml) and not _FORMULA_WITH_RESULT.search(xml):
        return True
    return bool(_FORMULA_WITHOUT_VALUE.search(xml))


def _parse_table(attributes: dict[str, str]) -> ExcelTable:
    corners = [
        (int(row) - 1, parse_column_number(column) - 1)
        for column, row in re.findall(r"([A-Z]+)\$?(\d+)", attributes["ref"].upper())
    ]
    return ExcelTable(
        CellRange(*corners[0], *corners[-1]),
        attributes.get("headerRowCount", "1") != "0",
        attributes.get("totalsRowCount", "0") != "0",
    )


def _clip_ranges(corners: Iterable[tuple[tuple[int, int], tuple[int, int]]], end: tuple[int, int]) -> list[CellRange]:
    ranges = [
        CellRange(top, left, min(bottom, end[0]), min(right, end[1]))
        for (top, left), (bottom, right) in corners
        if top <= min(bottom, end[0]) and left <= min(right, end[1])
    ]
    if (
        sum(
            (cell_range.bottom - cell_range.top + 1) * (cell_range.right - cell_range.left + 1) for cell_range in ranges
        )
        > MAX_WORKBOOK_CELLS
    ):
        raise InvalidFileError(f"the merged ranges cover over {MAX_WORKBOOK_CELLS:,} cells, which is the limit")
    return ranges


def _fill_merged_cells(
    rows: Iterable[SheetRow], ranges: Iterable[CellRange], header_index: int, first_column: int
) -> Iterator[SheetRow]:
    """Yield `rows` with merged ranges filled, by the rules in docs/formats.md."""
    ranges_by_row = _group_by_top(ranges)
    open_ranges: list[tuple[CellRange, Any]] = []
    for index, row in enumerate(rows):
        open_ranges = [(merged_range, value) for merged_range, value in open_ranges if merged_range.bottom >= index]
        open_ranges += [(merged_range, row[merged_range.left]) for merged_range in ranges_by_row.get(index, ())]
        # A row with no value of its own only makes the row above it taller.
        if open_ranges and row.count("") < len(row):
            for merged_range, value in open_ranges:
                if merged_range.top > header_index:
                    _assign_cells(
                        row,
                        merged_range.left,
                        merged_range.left if merged_range.left == first_column else merged_range.right,
                        value,
                    )
                elif merged_range.bottom >= header_index:
                    row[merged_range.left] = value if index == header_index else ""
        if index == header_index:
            first_column = next((column for column, cell in enumerate(row) if cell != ""), first_column)
        yield row


def _assign_cells(row: SheetRow, left: int, right: int, value: Any) -> None:
    row[left : right + 1] = [value] * len(row[left : right + 1])


def _group_by_top(ranges: Iterable[CellRange]) -> dict[int, list[CellRange]]:
    groups = defaultdict(list)
    for cell_range in ranges:
        groups[cell_range.top].append(cell_range)
    return groups


@contextmanager
def add_sheet_context(name: str) -> Iterator[None]:
    """Prefix the reason of an `InvalidFileError` with the sheet's name."""
    try:
        yield
    except InvalidFileError as error:
        raise type(error)(f"sheet {name[:40]!r}: {error.reason}", source_key=error.source_key) from None


@contextmanager
def translate_workbook_errors() -> Iterator[None]:
    """Convert any exception to `InvalidFileError`.

    A corrupt part can raise any exception or a Rust panic, whose message may quote a cell.
    """
    try:
        yield
    except InvalidFileError, MemoryError, GeneratorExit, KeyboardInterrupt, SystemExit:
        raise
    except BaseException:
        raise InvalidFileError("the workbook is corrupt or truncated; save and upload it again") from None
