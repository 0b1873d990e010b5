"""Repair of quotes that violate RFC 4180.

Arrow and the csv module both drop such quotes silently, which alters the text.
"""

import re
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

_BALANCED_QUOTES = re.compile(rb'(?:[^"]++|(?<!\w)"(?!\s)[^"]++(?<!\s)"(?!\w))*+')
_ONLY_ESCAPED_QUOTES = re.compile(rb'(?:[^\\]++|\\")*+')
# An escaped quote, or a cell that Excel quoted for its comma.
_QUOTED_CELL_EVIDENCE = re.compile(rb'""|\\"|^"[^",]*+,[^"]*+"$')
# From this column count on, lines of the header's width are rows whatever they start with.
_MIN_UNAMBIGUOUS_WIDTH = 5


def is_unquoted_tsv(sample: bytes) -> bool:
    """Return whether tab-separated `sample` has a quote that a quoting writer would have escaped, and no evidence of
    such a writer.
    """
    cells = [cell.strip() for cell in re.split(rb"[\t\r\n]", sample) if b'"' in cell]
    has_inner_quote = any(b'"' in cell[1:-1] and not cell[0] == cell[-1] == ord('"') for cell in cells)
    # A quoted cell that spans tabs or lines is split into a part that opens it and a later part that closes it.
    has_spanning_cell = any(
        cell_before.startswith(b'"') and cell_after.endswith(b'"') and (cell_before + cell_after).count(b'"') == 2
        for cell_before, cell_after in pairwise(cells)
    )
    return has_inner_quote and not has_spanning_cell and not any(map(_QUOTED_CELL_EVIDENCE.search, cells))


def quote_tsv_cells(block: bytes) -> bytes:
    """Rewrite unquoted tab-separated text in RFC 4180 form."""
    if b'"' not in block:
        return block
    text = pa.array([block.replace(b'"', b'""')], pa.binary())
    quoted_block: bytes = pc.replace_substring_regex(text, r'[^\t\r\n]*"[^\t\r\n]*', r'"\0"')[0].as_py()
    return quoted_block


class QuoteRepairer:
    """A converter of records of `width` cells to RFC 4180 form, where they are unambiguous."""

    def __init__(self, delimiter: str, width: int, is_spaced: bool) -> None:
        self._delimiter, self._width, self._is_spaced = delimiter.encode(), width, is_spaced
        # Tabs rarely occur inside cells, so they separate cells regardless of quotes.
        self.is_tab_separated = delimiter == "\t"
        separator = re.escape(self._delimiter)
        self._cell_pattern = re.compile(rb'(?:"((?:[^"]++|"")*+)"|([^%b\n]*+))%b' % (separator, separator))
        self._escaped_cell_pattern = re.compile(
            rb'(?:"((?:[^"\\]++|\\")*+)"|((?!")[^%b\n]*+))%b' % (separator, separator)
        )

    def repair_record(self, record: bytes) -> bytes | None:
        """Decode backslash-escaped quotes, or keep the quotes of an unquoted cell as text.

        Return None if neither applies.
        """
        if b'\\"' in record:
            cells = (
                self._split_cells(record, self._escaped_cell_pattern)
                if _ONLY_ESCAPED_QUOTES.fullmatch(record)
                else None
            )
            quoted_cells = [
                (quoted_text or unquoted_text).replace(b'\\"', b'""') for quoted_text, unquoted_text in cells or ()
            ]
        else:
            cells = self._split_cells(record, self._cell_pattern)
            if cells and not all(self._is_literal(unquoted_text) for _, unquoted_text in cells):
                return None
            quoted_cells = [
                quoted_text or unquoted_text.replace(b'"', b'""') for quoted_text, unquoted_text in cells or ()
            ]
        return self._delimiter.join(b'"%b"' % cell if cell else b"" for cell in quoted_cells) if cells else None

    def is_multiple_rows(self, record: bytes) -> bool:
        """Return whether a multi-line record is complete rows between unescaped quotes, based on its first two lines
        and its last.
        """
        lines = [line for line in record.split(b"\n") if line.strip()]
        if len(lines) < 2 or self._width < 2:
            return False
        lines = [*lines[:2], lines[-1]]
        if any(line.count(self._delimiter) != self._width - 1 for line in lines):
            return False
        if self.is_tab_separated:
            return True
        is_prose = not self._is_spaced and any(self._delimiter + b" " in line for line in lines)
        have_similar_start = (
            len({(line[:1].isdigit(), line[:1].isalnum()) for line in (lines[0].lstrip(b'"'), *lines[1:])}) == 1
        )
        return not is_prose and (self._width >= _MIN_UNAMBIGUOUS_WIDTH or have_similar_start)

    def _split_cells(self, record: bytes, pattern: re.Pattern[bytes]) -> list[tuple[bytes, bytes]] | None:
        """Return each cell as (text between its quotes, text of an unquoted cell), or None if the cell count is not
        `width`.
        """
        text, position = record + self._delimiter, 0
        cells: list[tuple[bytes, bytes]] = []
        while len(cells) < self._width and (match := pattern.match(text, position)):
            cells.append((match[1] or b"", match[2] or b""))
            position = match.end()
        return cells if len(cells) == self._width and position == len(text) else None

    def _is_literal(self, cell: bytes) -> bool:
        """Return whether the quotes in `cell` are text: true for `"Blue" and red`, false for `"a "b" c"`, whose outer
        quotes may be quoting.
        """
        if not cell.startswith(b'"'):
            return True
        if cell.count(b'"') == 1:
            return self.is_tab_separated
        return not cell.rstrip().endswith(b'"') or bool(_BALANCED_QUOTES.fullmatch(cell))
