"""Detection of the header of a file that has no spec yet, and naming of its columns."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from fusion_runtime.ingest.formats.delimited.reader import COMMON_DELIMITERS
from stack.compiler.identifiers import check_column_name
from stack.errors import FusionError

type TextRows = Sequence[Sequence[str]]

_YEAR = re.compile(r"(19|20)\d\d")
_NULL_MARKER = re.compile(r"(?i)\W*|n\W?a|nan|nil|null|none|missing|unknown|tb[ad]")
_COMMON_COLUMN_NAME = re.compile(
    r"(?i)((first|last|full|customer|product|user)[ _]?)?(name|id|code|description|category|label|e-?mail)"
)
_MIN_NUMERIC_FRACTION = 0.9


def split_lines(lines: Sequence[str], starts_with_header: bool) -> tuple[str, TextRows]:
    """Return the delimiter that splits the most rows into the header's cell count, and the rows."""
    tables = {delimiter: _parse_rows(lines, delimiter) for delimiter in COMMON_DELIMITERS}

    # A decimal comma can split the rows as evenly as the delimiter does, but never the header as well.
    def count_aligned_rows(delimiter: str) -> int:
        rows = tables[delimiter]
        index = 0 if starts_with_header else find_header_index(rows)
        width = len(rows[index]) if rows and index is not None else 0
        return sum(len(row) == width for row in rows if any(row)) if width > 1 else 0

    delimiter = max(tables, key=count_aligned_rows)
    return delimiter, tables[delimiter]


def _parse_rows(lines: Iterable[str], delimiter: str) -> TextRows:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    return rows


def find_header_index(rows: TextRows) -> int | None:
    """Return the index of the first row with nearly the maximum count of non-empty cells. A title above it has few."""
    # A data frame's index is a first column with no name.
    counts = [len(row) if len(row) > 1 and all(row[1:]) else sum(map(bool, row)) for row in rows]
    overlong_indexes = _find_overlong_rows(rows)
    max_count = max((count for index, count in enumerate(counts) if index not in overlong_indexes), default=0)
    index = next((index for index, count in enumerate(counts) if count > max_count * 0.75), None)
    if index is None:
        return None
    # A header with unnamed columns has fewer non-empty cells than some data row below it.
    if any(map(is_data_value, rows[index])):
        for index_above in (index_above for index_above in reversed(range(index)) if counts[index_above]):
            if len(rows[index_above]) != len(rows[index]) or counts[index_above] < max(2, max_count / 2):
                break
            if not any(map(is_data_value, rows[index_above])):
                return index_above
    return index


def _find_overlong_rows(rows: TextRows) -> set[int]:
    """Find the rows with an unquoted delimiter: they are longer than the first row, and most rows are not."""
    lengths = {index: len(row) for index, row in enumerate(rows) if any(row)}
    width = next(iter(lengths.values()), 0)
    longer_indexes = {index for index, length in lengths.items() if length > width}
    if width < 2 or not 0 < 2 * len(longer_indexes) < len(lengths):
        return set()
    # Under a long preamble, the longer rows are the table: they are adjacent, and the first holds no value.
    first_index = min(longer_indexes)
    return (
        set()
        if first_index + 1 in longer_indexes and not any(map(is_data_value, rows[first_index]))
        else longer_indexes
    )


def is_evident_header(columns: Mapping[str, Counter[str]]) -> bool:
    """Return whether the first row is clearly a header. `columns` maps each of its cells to the values below.

    Column names are committed to Git, so a row that may be data is never assumed to be the header.
    """
    if any(cell in values or is_data_value(cell) for cell, values in columns.items()):
        return False
    years = [cell for cell, values in columns.items() if _YEAR.fullmatch(cell) and _is_mostly_amounts(values)]
    return len(years) > 1 or any(_is_evident_name(cell, values) for cell, values in columns.items())


def _is_evident_name(cell: str, values: Counter[str]) -> bool:
    if _COMMON_COLUMN_NAME.fullmatch(cell) and not _is_code_like(cell, values):
        return True
    return _is_word(cell) and _is_mostly_numeric(values)


def _is_code_like(cell: str, values: Counter[str]) -> bool:
    """Return whether `cell` and all `values` are uppercase and of one length, as the state `ID` is above `NV` and
    `OR`.
    """
    return all(value.isalpha() and value.isupper() and len(value) == len(cell) for value in (cell, *values))


def can_be_column_name(cell: str) -> bool:
    return any(map(str.isalpha, cell)) or bool(_YEAR.fullmatch(cell))


def is_data_value(cell: str) -> bool:
    """Return whether `cell` is numeric and not a year, and so cannot be a column name."""
    return _is_numeric(cell) and not _YEAR.fullmatch(cell)


def _is_numeric(cell: str) -> bool:
    return sum(map(str.isdigit, cell)) > sum(map(str.isalpha, cell))


def _is_word(cell: str) -> bool:
    return not _is_numeric(cell) and not _NULL_MARKER.fullmatch(cell)


def _is_mostly_numeric(values: Counter[str]) -> bool:
    return sum(count for value, count in values.items() if _is_numeric(value)) > values.total() * _MIN_NUMERIC_FRACTION


def _is_mostly_amounts(values: Counter[str]) -> bool:
    return _is_mostly_numeric(values) and not any(map(_YEAR.fullmatch, values))


def build_headers(cells: Sequence[str]) -> dict[str, str]:
    """Map the header by which ingestion finds each column to the text of its cell.

    An empty cell in position N is `column_N`, and the second `X` is `X_2`.
    """
    occurrences = Counter[str]()
    headers = {}
    for position, cell in enumerate(map(str.strip, cells), 1):
        occurrences[cell] += 1
        unique_header = f"{cell}_{occurrences[cell]}" if occurrences[cell] > 1 else cell
        headers[unique_header if cell else f"column_{position}"] = cell
    return headers


def generate_column_names(headers: Iterable[str]) -> list[str]:
    names: list[str] = []
    lowercase_names: set[str] = set()
    for position, header in enumerate(headers, 1):
        ascii_header = unicodedata.normalize("NFKD", header.replace("ß", "ss")).encode("ascii", "ignore").decode()
        name = re.sub(r"[^A-Za-z0-9]+", "_", ascii_header).strip("_")[:100]
        while name.lower() in lowercase_names or not _is_valid_name(name):
            name = f"column_{position}_{name}".rstrip("_")
        names.append(name)
        lowercase_names.add(name.lower())
    return names


def _is_valid_name(name: str) -> bool:
    with suppress(FusionError):
        check_column_name(name)
        return True
    return False
