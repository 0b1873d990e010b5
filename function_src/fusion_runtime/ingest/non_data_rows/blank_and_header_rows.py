"""Detection of empty rows and repeated headers in a block of delimited text."""

import csv
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from fusion_runtime.ingest.header import normalize_header
from fusion_runtime.ingest.limits import InvalidFileError
from fusion_runtime.ingest.non_data_rows.row_signals import TOTAL_WORDS

_PADDING = " \t:\ufeff"


class BlankOrHeaderMatcher:
    """A matcher in which Arrow selects a few candidates by their first non-empty cell, and Python checks only those."""

    def __init__(self, header: Sequence[str], delimiter: str) -> None:
        self._delimiter = delimiter
        self._keys = _strip_trailing_blanks([normalize_header(cell) for cell in header])
        names = {cell.strip(_PADDING) for cell in header} - {""}
        # A block with a total's label needs its records' text too, for `NonDataRowDetector`.
        words = {*names, *TOTAL_WORDS}
        case_variants = {
            convert_case(word)
            for word in words
            for convert_case in (str, str.lower, str.upper, str.title, str.capitalize)
        }
        affixes = [("", ""), ("", ":"), (" ", ""), ("", " "), ("\ufeff", "")]
        self._candidate_cells = pa.array(
            [prefix + word + suffix for word in case_variants for prefix, suffix in affixes]
            + [" " * length for length in range(1, 9)]
        )
        separator = escape_as_hex(delimiter)
        name_regex = "|".join(map(escape_as_hex, sorted(names)))
        self._candidate_regex = (
            rf'(?i)^(?:\xef\xbb\xbf)?[\s"{separator}]*(?:$|(?:{name_regex})[\s:"]*(?:{separator}|$))'
        )

    def has_candidates(self, columns: Sequence[pa.Array]) -> bool:
        first_cells = pc.coalesce(*columns) if columns[0].null_count else columns[0]
        return bool(first_cells.null_count or pc.is_in(first_cells, self._candidate_cells).true_count)

    def find_rows(self, records: pa.Array) -> tuple[pa.Array, pa.Array]:
        """Return the masks of the empty records and of the repeated headers."""
        empty_records, header_records = [], []
        for record in pc.unique(records.filter(pc.match_substring_regex(records, self._candidate_regex))).to_pylist():
            cells = split_cells(record, self._delimiter)
            if not any(cells):
                empty_records.append(record)
            elif self._is_header(cells):
                header_records.append(record)
        return pc.is_in(records, pa.array(empty_records, pa.binary())), pc.is_in(
            records, pa.array(header_records, pa.binary())
        )

    def _is_header(self, cells: Sequence[str]) -> bool:
        keys = _strip_trailing_blanks([normalize_header(cell) for cell in cells])
        if keys != self._keys and sorted(keys) == sorted(self._keys):
            raise InvalidFileError(
                "a second header puts the columns in another order; split the two tables into two files"
            )
        return keys == self._keys


def split_cells(record: bytes, delimiter: str) -> list[str]:
    """Return a record's trimmed cells. Text past the csv module's field size limit is dropped."""
    text = record.decode()[: csv.field_size_limit()]
    return [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter), [])]


def escape_as_hex(text: str) -> str:
    """Return `text` as a literal for a pattern that RE2 matches against bytes."""
    return "".join(f"\\x{byte:02x}" for byte in text.encode())


def _strip_trailing_blanks(keys: list[str]) -> list[str]:
    while keys and not keys[-1]:
        keys.pop()
    return keys
