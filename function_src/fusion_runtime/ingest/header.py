"""Detection of the header among a file's first rows, and matching of the declared columns to it."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from fusion_runtime.contract.staged_schema import (
    MALFORMED_COLUMN,
    RECORD_COLUMN,
    RULE_COLUMN,
    UPLOAD_COLUMN,
    FileField,
    FileLayout,
)
from fusion_runtime.ingest.limits import (
    MAX_COLUMNS,
    MAX_HEADER_BYTES,
    InvalidFileError,
    build_size_error,
    check_column_count,
)
from fusion_runtime.ingest.preamble import find_data_row_above

HEADER_SEARCH_ROWS = 50
MAX_HEAD_LINES = 200  # the lines of a text file that are read to find its header

# A correction file is read with these columns after the declared ones.
CORRECTION_FIELDS = tuple(
    FileField(f"of{name}", (name,), optional=True)
    for name in (UPLOAD_COLUMN, RECORD_COLUMN, RULE_COLUMN, MALFORMED_COLUMN)
)

_IGNORED_CHARACTERS = re.compile("[\\s_.\\-\u0300-\u036f\u200b\ufeff]+")
_MAX_LISTED_COLUMNS = 8


class TableNotFoundError(InvalidFileError):
    """The error for rows that are not the source's table, such as another sheet of a workbook."""


class MissingColumnsError(TableNotFoundError):
    """The error for a header that has only some of the required columns."""


@dataclass(frozen=True)
class HeaderCandidate:
    """A row that may be the header, split with one delimiter."""

    row_index: int
    cells: Sequence[str]
    delimiter: str = ","


@dataclass(frozen=True)
class Header:
    """The detected header, and the index of each declared column in it."""

    row: HeaderCandidate
    layout: FileLayout  # the source's layout, plus `CORRECTION_FIELDS` in a correction file
    column_indexes: tuple[int | None, ...]  # one for each field; None for an absent optional field
    is_correction: bool = False
    preamble_row_numbers: tuple[int, ...] = ()  # the 1-based numbers of the non-empty rows above the header
    notes: tuple[str, ...] = ()  # sentences for `IngestedFile.note`, from the format's reader


def normalize_header(name: str) -> str:
    """Return `name` without case, spacing and accents.

    A leading underscore is kept, because it marks a metadata column.
    """
    folded_name = unicodedata.normalize("NFKD", name[:500]).casefold().strip()
    return folded_name[:1] * folded_name.startswith("_") + _IGNORED_CHARACTERS.sub("", folded_name)


def list_candidate_rows(layout: FileLayout, row_count: int) -> list[int]:
    """Return the indexes of the rows that may be the header. The header of a correction file is always row 0."""
    indexes = sorted({0, layout.header_row - 1}) if layout.header_row else range(HEADER_SEARCH_ROWS)
    return [index for index in indexes if index < row_count]


def find_header(candidates: Iterable[HeaderCandidate], layout: FileLayout, *, is_grid: bool = False) -> Header:
    """Return the first candidate that matches the most columns. Only preamble rows may precede it."""
    field_keys = [_get_field_keys(field) for field in layout.fields]
    if header_row := layout.header_row:
        candidates = (
            candidate for candidate in candidates if candidate.row_index == header_row - 1 or _is_correction(candidate)
        )
    unread_candidates, read_candidates = iter(candidates), []
    best_candidate, best_score = None, 0
    for candidate in unread_candidates:
        read_candidates.append(candidate)
        if (score := _count_matched_fields(candidate, field_keys)) > best_score:
            best_candidate, best_score = candidate, score
        if score == len(field_keys):
            break
    if best_candidate is None:
        names = _format_names([f"'{field.name}'" for field in layout.fields])
        if header_row:
            raise TableNotFoundError(
                f"row {header_row}, the source's `header_row`, names no column out of {names}", source_key="header_row"
            )
        if not any(cell.strip() for candidate in read_candidates for cell in candidate.cells):
            raise TableNotFoundError("the file is empty")
        raise TableNotFoundError(
            f"the file has no header: none of its first {HEADER_SEARCH_ROWS} rows names a column out of {names}"
        )
    _check_header_size(best_candidate, is_grid, MAX_HEAD_LINES + (header_row or 0))
    is_correction = _is_correction(best_candidate)
    if is_correction:
        # A column that was deleted from a correction file must not set its cells to null.
        required_fields = tuple(replace(field, optional=False) for field in layout.fields)
        layout = replace(layout, fields=required_fields + CORRECTION_FIELDS)
    best_candidate = _pad_grid_header(best_candidate, layout.fields) if is_grid else best_candidate
    column_indexes = match_columns(best_candidate.cells, layout.fields)
    if best_candidate.row_index and not header_row:
        _check_preamble(best_candidate, [*read_candidates, *unread_candidates], layout, is_grid)
    return Header(
        best_candidate,
        layout,
        column_indexes,
        is_correction,
        _list_preamble_row_numbers(best_candidate, read_candidates),
    )


def _is_correction(candidate: HeaderCandidate) -> bool:
    return {UPLOAD_COLUMN, RECORD_COLUMN} <= set(map(normalize_header, candidate.cells))


def _list_preamble_row_numbers(header: HeaderCandidate, candidates: Sequence[HeaderCandidate]) -> tuple[int, ...]:
    # Each row is split with the header's delimiter if it contains that delimiter.
    sorted_candidates = sorted(
        candidates, key=lambda candidate: (candidate.row_index, candidate.delimiter == header.delimiter)
    )
    cells_by_row = {
        candidate.row_index: candidate.cells
        for candidate in sorted_candidates
        if candidate.row_index < header.row_index
    }
    return tuple(row_index + 1 for row_index, cells in cells_by_row.items() if any(map(str.strip, cells)))


def _check_header_size(header: HeaderCandidate, is_grid: bool, max_line_count: int) -> None:
    check_column_count(len(header.cells))
    text = " ".join(header.cells)
    if len(text.encode(errors="replace")) > MAX_HEADER_BYTES:
        raise build_size_error("the header", MAX_HEADER_BYTES)
    if not is_grid and header.row_index + len(re.findall(r"\r\n?|\n", text)) >= max_line_count:
        raise InvalidFileError(
            f"the header extends past line {max_line_count}; close its quotes, or remove its line breaks"
        )


def _check_preamble(
    header: HeaderCandidate, candidates: Sequence[HeaderCandidate], layout: FileLayout, is_grid: bool
) -> None:
    rows = {
        candidate.row_index: candidate.cells[:MAX_COLUMNS]
        for candidate in candidates
        if candidate.delimiter == header.delimiter
    }
    # The rows under an earlier header that lacks only optional columns are short enough to be mistaken for notes.
    required_keys = [_get_field_keys(field) for field in layout.fields if not field.optional]
    candidates_above = [
        candidate for candidate in candidates if candidate.row_index < header.row_index and any(candidate.cells)
    ]
    non_empty_indexes = {candidate.row_index for candidate in candidates_above}
    indexes_below_headers = (
        candidate.row_index + 1
        for candidate in candidates_above
        if candidate.row_index + 1 in non_empty_indexes
        and 0 < len(required_keys) == _count_matched_fields(candidate, required_keys)
    )
    if (row_index := next(indexes_below_headers, find_data_row_above(rows, header.row_index, is_grid))) is not None:
        raise InvalidFileError(
            f"row {row_index + 1} looks like data, but the header is below it, in row {header.row_index + 1}; "
            f"move the header "
            "to the top or, if that row is a title, set the source's `header_row`",
            source_key="header_row",
        )


def _get_field_keys(field: FileField) -> set[str]:
    return {normalize_header(name) for name in (field.name, *field.aliases)}


def _count_matched_fields(candidate: HeaderCandidate, field_keys: Sequence[set[str]]) -> int:
    keys = set(map(normalize_header, candidate.cells[:MAX_COLUMNS]))
    return sum(not names.isdisjoint(keys) for names in field_keys)


def _rename_anonymous_cells(cells: Sequence[str], fields: Sequence[FileField]) -> list[str]:
    """Rename an empty cell in position N to `column_N`, and the second `X` to `X_2`, if a field has that header."""
    unmatched_keys = {*_get_field_keys(field) for field in fields} - set(map(normalize_header, cells))
    occurrences, names = Counter[str](), []
    for position, cell in enumerate(cells, 1):
        occurrences[text := cell.strip()] += 1
        name = f"column_{position}" if not text else f"{text}_{occurrences[text]}" if occurrences[text] > 1 else cell
        names.append(name if normalize_header(name) in unmatched_keys else cell)
    return names


def _pad_grid_header(header: HeaderCandidate, fields: Sequence[FileField]) -> HeaderCandidate:
    """Pad `header` with empty cells.

    A grid's row ends at its last non-empty cell, but a field may name an unnamed column after that.
    """
    keys = {*_get_field_keys(field) for field in fields} - set(map(normalize_header, header.cells))
    positions = [int(match[1]) for key in keys if (match := re.fullmatch("column([0-9]{1,3})", key))]
    return replace(header, cells=[*header.cells, *[""] * (max(positions, default=0) - len(header.cells))])


def match_columns(cells: Sequence[str], fields: Sequence[FileField]) -> tuple[int | None, ...]:
    cells = _rename_anonymous_cells(cells, fields)
    indexes_by_key = defaultdict(list)
    for index, cell in enumerate(cells):
        indexes_by_key[normalize_header(cell)].append(index)
    keys = [_get_field_keys(field) for field in fields]
    key_counts = Counter([*names for names in keys])
    column_indexes = []
    for field, names in zip(fields, keys, strict=True):
        matched_indexes = sorted(index for key in names for index in indexes_by_key.get(key, ()))
        if any(key_counts[key] > 1 for key in names):
            # Two declared columns with the same key are distinguished by their exact header.
            alias_indexes = [index for index in matched_indexes if cells[index].strip() in field.aliases]
            matched_indexes = alias_indexes or [
                index for index in matched_indexes if cells[index].strip() == field.name
            ]
        if len(matched_indexes) > 1:
            raise InvalidFileError(
                f"the header has column '{field.name}' twice, "
                f"as columns {matched_indexes[0] + 1} and {matched_indexes[1] + 1}; "
                "remove or rename one"
            )
        column_indexes.append(matched_indexes[0] if matched_indexes else None)
    missing_fields = [
        field for field, index in zip(fields, column_indexes, strict=True) if index is None and not field.optional
    ]
    if missing_fields:
        used_indexes = set(column_indexes)
        unmatched_headers = {
            normalize_header(cell): cell for index, cell in enumerate(cells) if index not in used_indexes
        }
        descriptions = [
            _describe_missing_column(field.name, unmatched_headers) for field in missing_fields[:_MAX_LISTED_COLUMNS]
        ]
        raise MissingColumnsError(
            f"the header lacks {'column' if len(missing_fields) == 1 else 'columns'} "
            f"{_format_names(descriptions, len(missing_fields))}; "
            "correct the file, or give the column a `header` (a `path` for a nested value) or `optional: true` "
            "in the spec"
        )
    return tuple(column_indexes)


def _describe_missing_column(name: str, unmatched_headers: dict[str, str]) -> str:
    matches = get_close_matches(normalize_header(name), unmatched_headers, n=1, cutoff=0.55)
    return (
        f"'{name}' (the nearest header is {unmatched_headers[matches[0]].strip()[:80]!r})" if matches else f"'{name}'"
    )


def _format_names(names: Sequence[str], total_count: int = 0) -> str:
    omitted_count = max(total_count, len(names)) - _MAX_LISTED_COLUMNS
    return ", ".join(names[:_MAX_LISTED_COLUMNS]) + (f" and {omitted_count} more" if omitted_count > 0 else "")
