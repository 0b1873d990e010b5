"""Classification of the rows above the header as preamble or as data, by comparison with the rows below it."""

import re
from collections.abc import Mapping, Sequence

type Cells = Sequence[str]

_COMPARED_ROWS = 20
_MAX_FILE_NAME_LENGTH = 100
_NOTE_MARKER = re.compile(r"(?is)#\s.*|sep=.?|.*\w ?:|[-=_*]{3,}")
_CODE = re.compile(r"[A-Z]{1,3}[-_]?[0-9]+")
_NULL_MARKER = re.compile(r"(?i)na|nan|nil|null|none|missing|unknown")
_WORD = re.compile(r"[^\W\d_]{2}")


def find_data_row_above(rows: Mapping[int, Cells], header_index: int, is_grid: bool) -> int | None:
    """Return the index of the first row above the header that may be data.

    An ambiguous row counts as data, because skipping it could lose it.
    """
    width = len(_get_non_empty_cells(rows[header_index]))
    rows_below = [
        _get_non_empty_cells(cells)
        for row_index, cells in rows.items()
        if row_index > header_index and (is_grid or len(cells) >= width)
    ]
    rows_below = list(filter(None, rows_below))[:_COMPARED_ROWS]
    if len(rows_below) > 1 and not _is_sparse_data(rows_below[-1]):
        rows_below.pop()  # it may be a total or a footer
    last_blank_index = max(
        (
            row_index
            for row_index, cells in rows.items()
            if row_index < header_index and not _get_non_empty_cells(cells)
        ),
        default=-1,
    )
    for row_index, cells in rows.items():
        # A sheet's rows end at their last non-empty cell, so their length is no evidence.
        is_short = not is_grid and len(cells) < width
        if row_index < header_index and not _is_preamble_row(
            _get_non_empty_cells(cells), width, rows_below, is_short, precedes_blank=row_index < last_blank_index
        ):
            return row_index
    return None


def format_skipped_rows_note(row_numbers: Sequence[int], file_name: str) -> str:
    """Return a sentence that lists the skipped rows by number, so that none is skipped silently. It quotes no cell."""
    if not row_numbers:
        return ""
    row_list = f"{'row' if len(row_numbers) == 1 else 'rows'} {', '.join(map(str, row_numbers))}"
    return f"Skipped {row_list} of {file_name[-_MAX_FILE_NAME_LENGTH:]}, as a title above the header."


def _is_preamble_row(
    cells: dict[int, str], width: int, rows_below: Sequence[dict[int, str]], is_short: bool, precedes_blank: bool
) -> bool:
    """Return whether `cells` are a title or a note. docs/files.md has an example of each case.

    `precedes_blank` is true if an empty row lies between the row and the header.
    """
    if not cells:
        return True
    if len(cells) > max(2, width / 2):
        return False
    first_index, first_cell = next(iter(cells.items()))
    if _NOTE_MARKER.fullmatch(first_cell) or (is_short and (len(cells) == 1 or _count_words(first_cell))):
        return True
    is_sparse = len(cells) <= width / 2 and all(len(row) > len(cells) for row in rows_below)
    if not _count_words(first_cell):
        return precedes_blank and is_sparse and len(cells) == 1 and width > 2  # the date under a title
    word_over_number_flags = [
        _count_words(cell) > 0 and _get_max_word_count(rows_below, index) == 0 for index, cell in cells.items()
    ]
    if (
        all(word_over_number_flags)
        or (any(word_over_number_flags) and len(cells) < width)
        or (is_sparse and len(cells) == 1)
    ):
        return True
    has_more_words = len(cells) == 1 and _count_words(first_cell) > (_get_max_word_count(rows_below, first_index) or 1)
    return precedes_blank and (is_sparse or has_more_words or any(word_over_number_flags))


def _is_sparse_data(cells: dict[int, str]) -> bool:
    """Return whether the last row has only one short value, which is too short for a footnote."""
    return len(cells) == 1 and all(_count_words(cell) < 3 and ":" not in cell for cell in cells.values())


def _get_non_empty_cells(cells: Cells) -> dict[int, str]:
    return {index: text for index, cell in enumerate(cells) if (text := cell.strip())}


def _get_max_word_count(rows: Sequence[dict[int, str]], column_index: int) -> int | None:
    return max((_count_words(row[column_index]) for row in rows if column_index in row), default=None)


def _count_words(cell: str) -> int:
    """Count the words in `cell`.

    A number, a numeric date, a code such as AB17 and a null marker such as NA have none.
    """
    if _CODE.fullmatch(cell) or _NULL_MARKER.fullmatch(cell):
        return 0
    return sum(1 for part in cell.split() if _WORD.search(part))
