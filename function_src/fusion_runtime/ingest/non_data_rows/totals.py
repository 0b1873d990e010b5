"""Scoring of rows by the evidence that they are totals, balances or footnotes. See docs/files.md."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from fusion_runtime.ingest.non_data_rows.blank_and_header_rows import split_cells
from fusion_runtime.ingest.non_data_rows.column_sums import RowNumbers, RunningSums, SumMatch, SumsSnapshot
from fusion_runtime.ingest.non_data_rows.row_signals import (
    FOOTER_TOTAL_WORDS,
    MAX_COMPARED_COLUMNS,
    TOTAL_WORDS,
    CellKind,
    RowSignals,
    TableProfile,
    classify_cell,
    extract_label_words,
    is_row_count,
)

TOTAL_REASON = "totals of other rows (`skip_footer` turns this check off)"
NOTE_REASON = "a note or a balance, unlike the other rows (`skip_footer` turns this check off)"

_REJECTION_SCORE = 3
_DECISIVE_DIGITS = 5
_GRAND_TOTAL_DIGITS = 3
_MAX_CHAIN_ROWS = 20
_PROFILED_ROWS = 100
_SUBTOTAL_LEVELS = 3
# More trailing rows than this with numbers but no sums or labels are sparse data, as after ORDER BY ... NULLS LAST.
_MAX_SUMMARY_ROWS = 3
# The minimum sums that identify a first or last row as a total without other evidence. Smaller ones are too often
# coincidental.
_MIN_LAST_ROW_SUM = 10
_MIN_FIRST_ROW_SUM = 100
_MIN_COMPLETE_ROW_DIGITS = 4
_MAX_GROUPED_ROWS = 2000
_MEAN_WORDS = frozenset({"average", "avg", "mean"})


@dataclass
class TableRow:
    index: int  # among the valid records of its block
    text: bytes
    delimiter: str
    numbers: RowNumbers
    follows_blank: bool

    @cached_property
    def cells(self) -> list[str]:
        return split_cells(self.text, self.delimiter)[:MAX_COMPARED_COLUMNS]

    @cached_property
    def words(self) -> set[str]:
        return extract_label_words(self.cells)

    @property
    def number_count(self) -> int:
        return sum(map(bool, self.numbers))

    def is_covered_by(self, match: SumMatch) -> bool:
        return 2 * match.column_count > self.number_count


@dataclass
class _SubtotalChain:
    """Similar rows that each equal the sums of the rows before them.

    They may be coincidences, so they are data until confirmed.
    """

    rows: list[TableRow]
    signature: set[str]
    has_digits: bool  # see `SumMatch.digit_count`
    end: SumsSnapshot


def _has_only_sums(row: TableRow, signals: RowSignals, match: SumMatch, min_sum: int) -> bool:
    if not match.digit_count or match.column_count < row.number_count:
        return False
    if signals.has_numeric_first_cell or signals.has_multiple_texts:
        return match.digit_count >= _MIN_COMPLETE_ROW_DIGITS
    return match.column_count > 1 or max(map(abs, row.numbers)) >= min_sum


class TotalsDetector:
    """A detector for a table's rows, in order.

    `has_numeric_first_column` is true if `TableRow.numbers` starts with column 0.
    """

    def __init__(self, width: int, number_count: int, has_numeric_first_column: bool) -> None:
        self.sums = RunningSums(number_count)
        self.has_total = False
        self.rows_since_total = 0
        self._has_numeric_first_column = has_numeric_first_column
        self._profile = TableProfile(width)
        self._has_blanks_in_data = False
        self._group_starts = [self.sums.start] * _SUBTOTAL_LEVELS
        self._total_words = set(TOTAL_WORDS)  # extended with the words of each detected total
        self._data_labels: set[str] = set()  # cells of data rows that contain such a word
        self._data_words: set[str] = set()  # of the profiled rows
        self._previous_row: TableRow | None = None
        self._data_rows: deque[TableRow] = deque(maxlen=_MAX_GROUPED_ROWS)  # of the current block
        self._chains: deque[_SubtotalChain] = deque(maxlen=3)
        self._footer: list[tuple[TableRow, str]] = []  # rejected only if no data row follows
        self._adjustment_indexes: set[int] = set()  # indexes of incomplete footer rows below a total, such as a tax
        self._reasons: dict[int, str] = {}

    def finish_block(self) -> dict[int, str]:
        """Return the reasons for the block's non-data rows by `TableRow.index`. Only the last block has a footer."""
        reasons = self._reasons | {row.index: reason for row, reason in self._footer}
        self._reasons = {}
        self._chains.clear()
        self._adjustment_indexes.clear()
        self._data_rows.clear()
        return reasons

    def assess_first_row(self, row: TableRow, profile: TableProfile, sums_below: RunningSums) -> str | None:
        """Return a reason if `row` contains the totals of the rows below it, or an opening balance."""
        signals, is_labeled = profile.compare_row(row.cells, row.cells), bool(self._find_labels(row))
        match = sums_below.match_row(row.numbers, sums_below.start)
        has_only_sums = _has_only_sums(row, signals, match, _MIN_FIRST_ROW_SUM)
        if self._score_row(row, signals, match) + has_only_sums >= _REJECTION_SCORE:
            return TOTAL_REASON
        if self._score_row(row, signals, SumMatch()) + 1 >= _REJECTION_SCORE:
            return TOTAL_REASON if is_labeled else NOTE_REASON
        return None

    def add_row(self, row: TableRow, *, starts_with_label: bool, is_near_end: bool) -> None:
        # A higher-level total directly follows a lower-level one.
        starts = [*self._group_starts[: 1 if self.rows_since_total else None], self.sums.start]
        is_candidate = is_near_end or starts_with_label or self._chains
        if is_candidate or any(self.sums.may_match(row.numbers, start) for start in starts):
            self._assess_row(row, starts, starts_with_label=starts_with_label, is_near_end=is_near_end)
        else:
            self._accept_row(row)
        self._previous_row = row

    def _assess_row(
        self, row: TableRow, starts: Sequence[SumsSnapshot], *, starts_with_label: bool, is_near_end: bool
    ) -> None:
        if self._continue_chain(row):
            return
        matches = [self.sums.match_row(row.numbers, start) for start in starts]
        match = max(matches, key=lambda candidate_match: (candidate_match.column_count, candidate_match.digit_count))
        if not (match.column_count or starts_with_label or is_near_end):
            self._accept_row(row)
            return
        signals = self._profile.compare_row(row.cells, (self._previous_row or row).cells)
        # A complete row with its own id or date is data, unless it ends the table with the sums of all of it.
        is_complete = signals.has_numeric_first_cell and not signals.has_gap
        match = matches[-1] if is_complete else match
        labels = self._find_labels(row)
        if labels and is_near_end and not is_complete and not match.column_count and self._has_group_sums(row):
            self._accept_footer()
            self._reject_total(row, level=0)
            return
        score = self._score_row(row, signals, match)
        # In a sparse table, a short sum and an empty cell coincide too often to prove the first total alone.
        is_proven = match.digit_count >= _DECISIVE_DIGITS or signals.has_atypical_first_cell or self.has_total
        if score >= _REJECTION_SCORE and not is_complete and (labels or (match.column_count and is_proven)):
            if match.column_count:
                self._resolve_summed_footer()
            level = matches.index(match) if match.column_count else 0
            self._reject_total(row, level=level if level < len(starts) - 1 else _SUBTOTAL_LEVELS)
            return
        signature = self._build_signature(row) if row.is_covered_by(match) and not is_complete else set()
        if is_near_end and score + self._score_footer_row(row, signals, match) >= _REJECTION_SCORE:
            if match.column_count:
                self._resolve_summed_footer()
            elif self._is_below_total and signals.has_gap:
                self._adjustment_indexes.add(row.index)
            self._add_footer_row(row, TOTAL_REASON if match.column_count or labels else NOTE_REASON)
        else:
            self._accept_row(row, is_typical=not signature)
            if not signals.has_gap and not signature:
                self._data_labels |= labels
        if signature:
            self._chains.append(_SubtotalChain([row], signature, match.digit_count > 0, self.sums.take_snapshot()))

    def _score_row(self, row: TableRow, signals: RowSignals, match: SumMatch) -> int:
        """Return the score of the evidence that applies at any position in the table."""
        score = min((match.digit_count + 1) // 2, _REJECTION_SCORE)
        score -= score > 0 and 2 * match.column_count < row.number_count
        score += signals.has_atypical_first_cell + signals.has_gap + signals.is_note
        has_key = signals.has_numeric_first_cell and not (self._has_numeric_first_column and match.has_first_column)
        # Several numbers that are not sums, with no words, are measurements with missing values.
        is_unlabeled = row.number_count > max(1, 2 * match.column_count) and not row.words
        score -= has_key or signals.has_multiple_texts or (is_unlabeled and not match.digit_count)
        if labels := self._find_labels(row):
            score += any(":" in label for label in labels)
            is_corroborated = match.digit_count or signals.has_atypical_first_cell or signals.has_text_gap
            score += _REJECTION_SCORE if row.is_covered_by(match) else bool(is_corroborated)
        elif self.has_total and signals.has_gap and row.is_covered_by(match):
            score += _REJECTION_SCORE
        return score

    def _score_footer_row(self, row: TableRow, signals: RowSignals, match: SumMatch) -> int:
        """Return the additional score of a row that no data row follows."""
        previous_row = self._previous_row or row
        is_below_total = self._is_below_total
        is_below_footer_row = bool(self._footer)
        score = 1 + (is_below_total or is_below_footer_row or (row.follows_blank and not self._has_blanks_in_data))
        score += is_below_total or (
            is_below_footer_row and row.number_count > 0 and row.numbers == previous_row.numbers
        )
        if self._find_labels(row):
            score += 2 * (2 * self.sums.count_large_values(row.numbers) > row.number_count)
            score += 2 * (signals.has_unsummed_number and not row.number_count)
        elif signals.has_atypical_first_cell and not row.cells[0][:1].isdigit():  # not a class such as `85 and over`
            score += 2 * self.sums.count_outliers(row.numbers) > row.number_count
        if (signals.has_gap or row.number_count > 1) and self._find_new_words(row):
            score += 3 * self.sums.is_running_balance(row.numbers, previous_row.numbers)
        may_be_means = self._find_new_words(row) & _MEAN_WORDS or (
            signals.has_atypical_first_cell and row.number_count > 1
        )
        score += 2 * bool(may_be_means and self._has_means(row))
        score += 2 * (
            is_row_count(row.cells) and not is_row_count(previous_row.cells) and bool(self._find_new_words(row))
        )
        if match.column_count == row.number_count > 0:
            score += 2 * bool(self._find_new_words(row) & FOOTER_TOTAL_WORDS)
        # Short or regular sums count only where the row also lacks the key or the texts of a data row.
        lacks_key = signals.has_atypical_first_cell and (bool(row.cells[0]) or not row.words)
        if lacks_key and match.column_count == row.number_count > 0 and not self.has_total:
            return score + 1
        return score + (
            match.digit_count > 0 if self.has_total else _has_only_sums(row, signals, match, _MIN_LAST_ROW_SUM)
        )

    @property
    def _is_below_total(self) -> bool:
        return self.has_total and self.rows_since_total == len(self._footer)

    def _has_group_sums(self, row: TableRow) -> bool:
        """Return whether `row` has the sums of the rows that share one of its text cells, as a total per currency
        does.
        """
        for index, cell in enumerate(row.cells):
            if classify_cell(cell) is CellKind.TEXT:
                sums = RunningSums(len(row.numbers))
                for data_row in self._data_rows:
                    if data_row.cells[index] == cell and data_row.cells[0] != row.cells[0]:
                        sums.add_row(data_row.numbers)
                if row.is_covered_by(sums.match_row(row.numbers, sums.start)):
                    return True
        return False

    def _has_means(self, row: TableRow) -> bool:
        """Return whether each number of `row` is its column's rounded mean."""
        return row.number_count > 0 and all(
            count > 1 and abs(total / count - value) <= 0.5 / 10 ** len(f"{value:.6f}".rstrip("0").partition(".")[2])
            for value, total, count in zip(row.numbers, *self.sums.take_snapshot(), strict=True)
            if value
        )

    def _continue_chain(self, row: TableRow) -> bool:
        """Process `row` if it is the next subtotal or the grand total of a chain, which may confirm the chain.

        Return whether it is.
        """
        for chain in self._chains:
            if chain.rows[-1] is self._previous_row:
                subtotal_sums = [
                    sum(values) for values in zip(*(subtotal_row.numbers for subtotal_row in chain.rows), strict=True)
                ]
                match = self.sums.match_row(row.numbers, (subtotal_sums, [len(chain.rows)] * len(subtotal_sums)))
                if row.is_covered_by(match) and match.digit_count >= _GRAND_TOTAL_DIGITS:
                    self._reject_chain(chain, row, level=_SUBTOTAL_LEVELS)
                    return True
            if self.sums.may_match(row.numbers, chain.end) and (
                shared_signature := chain.signature & self._build_signature(row)
            ):
                match = self.sums.match_row(row.numbers, chain.end)
                if row.is_covered_by(match) and (match.digit_count or chain.has_digits):
                    self._reject_chain(chain, row, level=0)
                    return True
                if row.is_covered_by(match) and len(chain.rows) < _MAX_CHAIN_ROWS:
                    self._accept_row(row, is_typical=False)
                    chain.rows.append(row)
                    chain.signature, chain.end = shared_signature, self.sums.take_snapshot()
                    return True
        return False

    def _reject_chain(self, chain: _SubtotalChain, last_row: TableRow, level: int) -> None:
        self._accept_footer()
        for row in chain.rows:
            self._reasons[row.index] = TOTAL_REASON
            self.sums.remove_row(row.numbers)
        self._reject_total(last_row, level)

    def _find_labels(self, row: TableRow) -> set[str]:
        if row.words.isdisjoint(self._total_words):
            return set()
        return {cell for cell in row.cells if extract_label_words([cell]) & self._total_words} - self._data_labels

    def _find_new_words(self, row: TableRow) -> set[str]:
        """Return the words of `row` that neither the previous row nor a profiled row contains."""
        return row.words - self._data_words - (self._previous_row.words if self._previous_row else set())

    def _build_signature(self, row: TableRow) -> set[str]:
        """Return the features that subtotals share: the new words of `row`, and the indexes of its empty cells."""
        empty_indexes = [index for index, cell in enumerate(row.cells) if not cell]
        return self._find_new_words(row) | ({str(empty_indexes)} if empty_indexes else set())

    def _reject_total(self, row: TableRow, level: int) -> None:
        self._reasons[row.index] = TOTAL_REASON
        self._group_starts[: level + 1] = [self.sums.take_snapshot()] * min(level + 1, _SUBTOTAL_LEVELS)
        self._total_words |= self._find_new_words(row)
        self._chains.clear()
        self.has_total, self.rows_since_total = True, 0

    def _add_footer_row(self, row: TableRow, reason: str) -> None:
        self.sums.add_row(row.numbers)
        self.rows_since_total += 1
        self._footer.append((row, reason))
        if (
            sum(footer_row.number_count > 0 for footer_row, reason in self._footer if reason is NOTE_REASON)
            > _MAX_SUMMARY_ROWS
        ):
            self._accept_footer()

    def _accept_row(self, row: TableRow, *, is_typical: bool = True) -> None:
        self.sums.add_row(row.numbers)
        self.rows_since_total += 1
        self._accept_footer()
        self._data_rows.append(row)
        if is_typical and self._profile.row_count < _PROFILED_ROWS:
            self._add_to_profile(row)

    def _resolve_summed_footer(self) -> None:
        """Accept as data the footer rows that a later total includes, except those between a subtotal and that
        total.
        """
        self._reasons |= {row.index: reason for row, reason in self._footer if row.index in self._adjustment_indexes}
        self._footer = [(row, reason) for row, reason in self._footer if row.index not in self._adjustment_indexes]
        self._accept_footer()

    def _accept_footer(self) -> None:
        for row, reason in self._footer:
            if reason is NOTE_REASON:
                self._add_to_profile(row)
        self._footer.clear()

    def _add_to_profile(self, row: TableRow) -> None:
        self._has_blanks_in_data |= row.follows_blank and self._profile.row_count > 0
        self._profile.add_row(row.cells)
        self._data_words |= row.words
