"""Block-by-block detection of the rows that match the header's width but are not data: units, totals and footnotes."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import pyarrow.compute as pc

from fusion_runtime.contract.staged_schema import MAX_FOOTER_ROWS
from fusion_runtime.ingest.formats.delimited.block_parser import ParsedBlock
from fusion_runtime.ingest.header import Header, normalize_header
from fusion_runtime.ingest.non_data_rows.blank_and_header_rows import escape_as_hex
from fusion_runtime.ingest.non_data_rows.column_sums import RunningSums, clean_numbers, select_numeric_columns
from fusion_runtime.ingest.non_data_rows.row_signals import MAX_UNITS_ROWS, TOTAL_WORDS, TableProfile, is_units_row
from fusion_runtime.ingest.non_data_rows.totals import TableRow, TotalsDetector

_UNITS_REASON = "units or a second header (`header_row` turns this check off)"
_COMPARED_ROWS = 10
# Row-by-row comparison is slow, so after this many rows without a total, Arrow only sums the rows.
_MAX_GROUP_ROWS = 2000
_MAX_LABELED_ROWS = 200  # per block; beyond that, `Total` is a category of the data
_ROWS_PER_SLICE = 500


class NonDataRowDetector:
    """A detector for the blocks of one table, in order.

    The last block must contain the last `MAX_FOOTER_ROWS` records.
    """

    def __init__(self, header: Header, width: int, sample: Sequence[Sequence[str]]) -> None:
        self._delimiter, self._width = header.row.delimiter, width
        self._expects_leading_rows = header.layout.header_row is None and not header.is_correction
        self._detects_totals = header.layout.skip_footer is None and not header.is_correction
        self._null_values = {*field.null_values for field in header.layout.fields}
        self._header_keys = [{normalize_header(cell)} - {""} for cell in header.row.cells]
        for field, index in zip(header.layout.fields, header.column_indexes, strict=True):
            if index is not None:
                self._header_keys[index].update(map(normalize_header, (field.name, *field.aliases)))
        self._columns = select_numeric_columns(header, sample) if self._detects_totals else []
        self.numeric_indexes = [column.index for column in self._columns]
        self._summed_indexes = set(self.numeric_indexes)
        self._totals = TotalsDetector(width, len(self._columns), self.numeric_indexes[:1] == [0])
        self._label_regex = (
            rf'(?i)^[\s"{escape_as_hex(self._delimiter)}]*(?:grand |sub[ -])?(?:{"|".join(sorted(TOTAL_WORDS))})\b'
        )

    @property
    def needs_records(self) -> bool:
        """Whether the next block must have `ParsedBlock.records`. The last block always must."""
        return self._expects_leading_rows or (self._detects_totals and self._totals.rows_since_total < _MAX_GROUP_ROWS)

    def find_rows(self, block: ParsedBlock, *, is_last: bool) -> dict[int, str]:
        """Return the reason for each non-data row, by its index among the block's valid records."""
        reasons = {}
        if self._expects_leading_rows and block.valid_count:
            self._expects_leading_rows = False
            reasons = self._find_leading_rows(block, is_last)
        if self._detects_totals:
            self._add_rows(block, len(reasons), is_last)
        return reasons | self._totals.finish_block()

    def _find_leading_rows(self, block: ParsedBlock, is_last: bool) -> dict[int, str]:
        rows = list(self._read_rows(block, 0, min(block.valid_count, MAX_UNITS_ROWS + _COMPARED_ROWS)))
        reasons = {}
        for row in rows[:MAX_UNITS_ROWS]:
            rows_below = rows[row.index + 1 :]
            # The last row may be a total or a note.
            cells_below = [row_below.cells for row_below in rows_below[: max(2, len(rows_below) - 1)]]
            cells = ["" if cell in self._null_values else cell for cell in row.cells]
            if self._is_second_header(cells) or (rows_below and is_units_row(cells, cells_below)):
                reasons[row.index] = _UNITS_REASON
                continue
            profile, sums_below = TableProfile(self._width, cells_below), RunningSums(len(self._columns))
            if is_last:
                self._add_range(sums_below, block, row.index + 1, block.valid_count)
            if self._detects_totals and (reason := self._totals.assess_first_row(row, profile, sums_below)):
                reasons[row.index] = reason
            break
        return reasons

    def _is_second_header(self, cells: Sequence[str]) -> bool:
        """Return whether every cell, or at least half and more than one, is a name of its own column."""
        match_count = sum(normalize_header(cell) in keys for cell, keys in zip(cells, self._header_keys, strict=False))
        return match_count >= min(len(cells), max(2, len(cells) / 2))

    def _add_rows(self, block: ParsedBlock, start: int, is_last: bool) -> None:
        labeled_indexes, footer_start = set(), block.valid_count
        if records := block.records:
            is_labeled = pc.match_substring_regex(records.valid_texts, self._label_regex)
            labeled_indexes = set(pc.indices_nonzero(is_labeled)[:_MAX_LABELED_ROWS].to_pylist())
            footer_start -= records.is_valid[-MAX_FOOTER_ROWS:].true_count if is_last else 0
        while start < block.valid_count:
            if self._totals.rows_since_total < _MAX_GROUP_ROWS or start >= footer_start:
                stop = min(start + _ROWS_PER_SLICE, block.valid_count)
            elif start in labeled_indexes:
                stop = start + 1
            else:
                stop = min((index for index in labeled_indexes if start < index < footer_start), default=footer_start)
                if not is_last and not self._totals.has_total:
                    self._limit_summed_columns(block)
                self._add_range(self._totals.sums, block, start, stop)
                start = stop
                continue
            for row in self._read_rows(block, start, stop):
                is_near_end = row.index >= footer_start
                self._totals.add_row(row, starts_with_label=row.index in labeled_indexes, is_near_end=is_near_end)
            start = stop

    def _limit_summed_columns(self, block: ParsedBlock) -> None:
        """Restrict summing to the first two and last two numeric columns that are not row counters, to keep a large
        file fast.
        """
        column_indexes = []
        for column in self._columns:
            if column.index in self._summed_indexes:
                values = clean_numbers(column.parse_numbers(block.columns[column.index][:_COMPARED_ROWS])).to_pylist()
                if len(values) < _COMPARED_ROWS or any(
                    value - previous_value != 1 for previous_value, value in pairwise(values)
                ):
                    column_indexes.append(column.index)
        self._summed_indexes = {*column_indexes[:2], *column_indexes[-2:]}

    def _add_range(self, sums: RunningSums, block: ParsedBlock, start: int, stop: int) -> None:
        for position, column in enumerate(self._columns):
            if column.index in self._summed_indexes:
                sums.add_array(position, column.parse_numbers(block.columns[column.index][start:stop]))

    def _read_rows(self, block: ParsedBlock, start: int, stop: int) -> Iterator[TableRow]:
        assert block.records
        columns = [
            clean_numbers(column.parse_numbers(block.columns[column.index][start:stop])).to_pylist()
            if column.index in self._summed_indexes
            else [0.0] * (stop - start)
            for column in self._columns
        ]
        texts, follows_blank = (
            array[start:stop].to_pylist() for array in (block.records.valid_texts, block.records.follows_blank)
        )
        for index, text, is_after_blank, *numbers in zip(
            range(start, stop), texts, follows_blank, *columns, strict=True
        ):
            yield TableRow(index, text, self._delimiter, numbers, is_after_blank)
