"""Comparison of one row's cells with those of a table's data rows."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

# These only corroborate other evidence. Totals in any language are detected by their sums, so the list stays short.
TOTAL_WORDS = frozenset(
    {"total", "totals", "subtotal", "sum", "summe", "gesamt", "gesamtsumme", "somme", "totale", "totaal"}
)

# These count only at the end of a table, beside exact sums that are too short or too regular to be evidence alone.
FOOTER_TOTAL_WORDS = frozenset(
    "celkem gesamtergebnis jumlah kokku razem skupaj soma spolu suma summa toplam totalt tổng ukupno yhteensä összesen "  # noqa: SIM905
    "σύνολο всего итого разом المجموع 合計 合计 小計 小计 总计 総計 總計 총계 합계".split()
)

MAX_COMPARED_COLUMNS = 50
MAX_UNITS_ROWS = 4

_WORD = re.compile(r"(?<!\w)[^\W\d_]{2,}(?!\w)")
_NOTE_MARKER = re.compile(
    r"^[*†‡©#(\[※¹²³]|^\d{1,2}[.)]\s|\w ?:(?:\s|$)|\uff1a|\s.+\s.+\.$|。$|(?i:^(?:notes?|sources?)$)"
)
_AMOUNT = re.compile(r"\D{0,5}\d[\d\W]*+\D{0,4}")
_DURATION = re.compile(r"\d+(:[0-5]\d){1,2}")
_UNIT_MARKER = re.compile(r"#\w.*|\(\D+\)|\[\D+\]")
_UNIT_SYMBOL = re.compile(r"^\D*[%°$€£¥]\D*$|^[(\[]\D{2,}[)\]]$")
MISSING_VALUE = re.compile(r"(?i)n[/.]?a\.?|nan|nil|null|none|missing|unknown|\\N|[?.*]+")
# Numeric text that names a column or its scale: a year, `1000`, `Q1`, `m3`.
_NUMERIC_HEADING = re.compile(r"(19|20)\d\d([-/]\d{2,4})?|1[ ,.]?000|.*[^\W\d_eE].*")
_TYPE_NAME = re.compile(r"(?i)string|text|str|(n?var)?char(\(\d+\))?")
_UNDERLINE = re.compile(r"-{3,}|={3,}")
# As SQL clients print it: `(3 rows)`, `(3 rows affected)`, `3 rows selected.`
_ROW_COUNT = re.compile(
    r"(?i)\(?\d[\d,]* (rows?|records?|row\(s\))( (affected|selected|returned|fetched|in set.*))?\)?\.?"
    r"|(rows|records|(row|record) count) ?[:=] ?\d[\d,]*"
)
_PLACEHOLDERS = " -\u2013\u2014"
_MAX_LABEL_LENGTH = 60
_MAX_WORD_LENGTH = 20  # longer text without spaces is a URL, or a sentence in a script without spaces
_MAX_EXAMINED_LENGTH = 300


class CellKind(Enum):
    EMPTY = auto()  # or only dashes
    NUMERIC = auto()  # digits without a word: a number, a date, or a code such as A17
    TEXT = auto()


def classify_cell(cell: str) -> CellKind:
    if not (start := cell[:_MAX_EXAMINED_LENGTH].strip(_PLACEHOLDERS)):
        return CellKind.EMPTY
    return CellKind.NUMERIC if any(map(str.isdigit, start)) and not _WORD.search(start) else CellKind.TEXT


def extract_label_words(cells: Iterable[str]) -> set[str]:
    return set(_WORD.findall(" ".join(cell for cell in cells if len(cell) <= _MAX_LABEL_LENGTH).lower()))


@dataclass(frozen=True)
class RowSignals:
    """The features in which a row differs from every data row, or resembles them."""

    has_atypical_first_cell: bool = False  # empty, or text in a numeric column
    # another cell is empty that no data row leaves empty, or it has the most empty cells
    has_gap: bool = False
    has_text_gap: bool = False  # such a cell is in a column of text
    has_unsummed_number: bool = False  # a duration, or a number in a text column, such as a count
    is_note: bool = False
    has_numeric_first_cell: bool = False  # the first cell is numeric, such as an id or a date, as in all data rows
    has_multiple_texts: bool = False  # it has no gap, and two or more text cells that differ from the row above


class TableProfile:
    """The counts of each cell kind in each column of a sample of data rows."""

    def __init__(self, width: int, rows: Iterable[Sequence[str]] = ()) -> None:
        self.row_count = 0
        width = min(width, MAX_COMPARED_COLUMNS)
        self._kind_counts = {kind: [0] * width for kind in CellKind}
        self._max_lengths = [0] * width
        self._min_filled_count = width
        for cells in rows:
            self.add_row(cells)

    def add_row(self, cells: Sequence[str]) -> None:
        self.row_count += 1
        kinds = list(map(classify_cell, cells))
        for index, (cell, kind) in enumerate(zip(cells, kinds, strict=True)):
            self._kind_counts[kind][index] += 1
            self._max_lengths[index] = max(self._max_lengths[index], len(cell))
        self._min_filled_count = min(self._min_filled_count, len(kinds) - kinds.count(CellKind.EMPTY))

    def compare_row(self, cells: Sequence[str], previous_cells: Sequence[str]) -> RowSignals:
        if self.row_count < 2:
            return RowSignals()
        kinds = list(map(classify_cell, cells))
        empty_counts, numeric_counts = self._kind_counts[CellKind.EMPTY], self._kind_counts[CellKind.NUMERIC]
        filled_indexes = [index for index, kind in enumerate(kinds) if kind is not CellKind.EMPTY]
        text_indexes = [index for index in filled_indexes if kinds[index] is CellKind.TEXT]
        gap_indexes = [
            index for index, kind in enumerate(kinds) if index and kind is CellKind.EMPTY and not empty_counts[index]
        ]
        is_first_column_numeric = numeric_counts[0] == self.row_count
        lacks_first_cell = kinds[0] is CellKind.EMPTY and not empty_counts[0]
        has_gap = bool(gap_indexes) or len(filled_indexes) + lacks_first_cell < self._min_filled_count
        first_text = cells[text_indexes[0]] if text_indexes else ""
        is_phrase = len(first_text.split()) > 2 or len(first_text) > _MAX_WORD_LENGTH
        is_note = 0 < len(text_indexes) == len(filled_indexes) <= 2 and (
            bool(_NOTE_MARKER.search(first_text[:_MAX_EXAMINED_LENGTH]))
            or (len(first_text) > 2 * self._max_lengths[text_indexes[0]] and is_phrase)
        )
        changed_text_indexes = [index for index in text_indexes if cells[index] != previous_cells[index]]
        return RowSignals(
            has_atypical_first_cell=lacks_first_cell or (is_first_column_numeric and kinds[0] is CellKind.TEXT),
            has_gap=has_gap,
            has_text_gap=any(not numeric_counts[index] for index in gap_indexes),
            has_unsummed_number=any(
                kinds[index] is CellKind.NUMERIC and (not numeric_counts[index] or _DURATION.fullmatch(cells[index]))
                for index in filled_indexes
            ),
            is_note=is_note and (len(filled_indexes) < len(cells) or len(cells) == 1),
            has_numeric_first_cell=is_first_column_numeric and kinds[0] is CellKind.NUMERIC,
            has_multiple_texts=not has_gap
            and sum(not (index and _AMOUNT.fullmatch(cells[index])) for index in changed_text_indexes) > 1,
        )


def is_row_count(cells: Sequence[str]) -> bool:
    """Return whether the only non-empty cell is the first, and states a row count."""
    return not any(cells[1:]) and bool(_ROW_COUNT.fullmatch(cells[0][:_MAX_EXAMINED_LENGTH]))


def is_units_row(cells: Sequence[str], rows_below: Sequence[Sequence[str]]) -> bool:
    """Return whether a row directly under the header contains units, tags or a second set of column names."""
    if all(map(_UNDERLINE.fullmatch, cells)):
        return True
    if len(cells) > 1 and all(map(_TYPE_NAME.fullmatch, cells)):
        return not any(_TYPE_NAME.fullmatch(cell) for row in rows_below for cell in row)
    kinds = list(map(classify_cell, cells))
    columns = list(zip(*rows_below, strict=True))
    kind_counts = [Counter(map(classify_cell, column)) for column in columns]
    numeric_column_indexes = [
        index
        for index, column_counts in enumerate(kind_counts)
        if column_counts[CellKind.NUMERIC] > column_counts[CellKind.TEXT]
    ]
    filled_cells = [cell for cell, kind in zip(cells, kinds, strict=True) if kind is not CellKind.EMPTY]
    if filled_cells and all(map(_UNIT_MARKER.fullmatch, filled_cells)):
        return bool(numeric_column_indexes) or len(filled_cells) > 1
    text_indexes = [index for index in numeric_column_indexes if kinds[index] is CellKind.TEXT]
    unit_indexes = [index for index in text_indexes if not MISSING_VALUE.fullmatch(cells[index])]
    numeric_indexes = [index for index in numeric_column_indexes if kinds[index] is CellKind.NUMERIC]
    heading_indexes = [
        index
        for index in numeric_indexes
        if _NUMERIC_HEADING.fullmatch(cells[index]) and not any(map(_NUMERIC_HEADING.fullmatch, columns[index]))
    ]
    if kinds[0] is CellKind.EMPTY and not kind_counts[0][CellKind.EMPTY] and heading_indexes == numeric_indexes:
        return bool(unit_indexes) or len(heading_indexes) > 1
    if len({cells[index] for index in heading_indexes}) > 1 and len(heading_indexes) == len(numeric_column_indexes):
        return True
    # `m3` and `1000 t` are classified as numeric, so one such cell is allowed for every two text cells.
    if 2 * len(numeric_indexes) > len(text_indexes) or not all(
        any(map(str.isalpha, cells[index])) for index in numeric_indexes
    ):
        return False
    if unit_indexes == [0] and len(numeric_column_indexes) > 2:
        return True  # the names of the label columns, on a row of their own
    # One word is enough above plain numbers, but not in the first column, where labels such as `K` precede 1 and 2.
    return len(unit_indexes) > 1 or any(
        _UNIT_SYMBOL.search(cells[index])
        or (index > 0 and len(filled_cells) == len(cells) and not any(map(str.isalpha, "".join(columns[index]))))
        for index in unit_indexes
    )
