"""Upper bounds, from a sheet's XML, of the memory that calamine will need.

calamine allocates the sheet's entire bounding rectangle, and copies a shared string into every cell that refers to it.
"""

import re
from collections import Counter

from fusion_runtime.ingest.formats.xlsx.workbook_package import split_sheet
from fusion_runtime.ingest.limits import MAX_WORKBOOK_BYTES, MAX_WORKBOOK_CELLS, InvalidFileError, build_size_error

MAX_TEXT_BYTES = 4 * MAX_WORKBOOK_BYTES
_MAX_ROWS = 2**20

_ANY_REFERENCE = re.compile(rb"""r\s*+=\s*+["']\$?([A-Za-z]*+)\$?(\d++)""")
_FILLED_REFERENCE = re.compile(rb' r="\$?([A-Za-z]++)\$?(\d++)(?!"(?: \w++="\w*+"){0,8}+ ?(?:/>|></c>))')
_CELL_WITHOUT_REFERENCE = re.compile(rb'c(?<=[<:]c)(?<!</c)(?! r="[A-Z]++\d++")[\s>/]')
_CELL_TAG = re.compile(rb"<(?:[^\s<>:/]++:)?c[\s>/]")
_ROW_END = re.compile(rb"</(?:[^\s<>:/]++:)?row\s*+>")
_ROW_TAG = re.compile(rb"<(?:[^\s<>:/]++:)?row[\s>/]")
_STRING_TAG = re.compile(rb"<(?:[^\s<>:/]++:)?si[\s>/]")
_STRING_INDEX = re.compile(rb"""["']s["'][^<>]{0,200}+>\s*+<[^<>]{0,200}+>\s*+(\d{1,9})""")


class WorkbookSizeChecker:
    """The cell count and text size of all the sheets that are read, which share the limits."""

    def __init__(self, shared_strings: bytes) -> None:
        self._cell_count = self._text_bytes = 0
        # A string of up to 64 bytes costs about as much as the XML of the cell that refers to it.
        self._long_string_bytes = {}
        start, index = 0, -1
        for end in (*(tag.start() for tag in _STRING_TAG.finditer(shared_strings)), len(shared_strings)):
            if end - start > 64:
                self._long_string_bytes[index] = end - start
            start, index = end, index + 1
        self._long_string_bytes.pop(-1, None)
        self._max_string_bytes = max(self._long_string_bytes.values(), default=0)

    def add_sheet(self, xml: bytes) -> None:
        row_count, column_count = _measure_extent(xml)
        if row_count > _MAX_ROWS:
            raise InvalidFileError(f"the sheet has over {_MAX_ROWS:,} rows, which no spreadsheet opens; save it as CSV")
        self._cell_count += row_count * column_count
        if self._cell_count > MAX_WORKBOOK_CELLS:
            raise InvalidFileError(
                f"its cells span {row_count:,} rows and {column_count:,} columns, which takes the workbook over the "
                f"limit of {MAX_WORKBOOK_CELLS:,} cells; delete any cell far from the table, or save it as CSV"
            )
        # The upper bound is cheap, and is used only while it is too small to matter.
        text_bytes = self._max_string_bytes * xml.count(b"v>")
        if text_bytes > 4 * len(xml):
            text_bytes = sum(
                self._long_string_bytes.get(int(index), 0) * count
                for part in split_sheet(xml)
                for index, count in Counter(_STRING_INDEX.findall(part)).items()
            )
        self._text_bytes += text_bytes
        if self._text_bytes > MAX_TEXT_BYTES:
            raise build_size_error("the text of the workbook's cells", MAX_TEXT_BYTES)


def parse_column_number(letters: str) -> int:
    """Return the 1-based number of the column `letters`: 1 for `A`."""
    number = 0
    for letter in letters[:8].upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number


def _measure_extent(xml: bytes) -> tuple[int, int]:
    """Return upper bounds of the last row number and the last column number that have a value."""
    has_implicit_positions = bool(_CELL_WITHOUT_REFERENCE.search(xml))
    row_count = column_count = 0
    for part in split_sheet(xml):
        if references := (_ANY_REFERENCE if has_implicit_positions else _FILLED_REFERENCE).findall(part):
            columns, rows = map(set, zip(*references, strict=True))
            row_count = max(row_count, *map(int, rows))
            column_count = max(column_count, *(parse_column_number(letters.decode()) for letters in columns))
    if has_implicit_positions:
        start = max_cell_count = 0
        for end in (*(tag.end() for tag in _ROW_END.finditer(xml)), len(xml)):
            max_cell_count = max(max_cell_count, len(_CELL_TAG.findall(xml, start, end)))
            start = end
        column_count += max_cell_count
        row_count += len(_ROW_TAG.findall(xml)) - xml.count(b'row r="')
    return row_count, column_count
