"""Running sums of a table's numeric columns, and the comparison of a row with them.

The numbers are only evidence for detecting totals. They are floats, and type conversion never uses them.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import isclose, isfinite

import pyarrow as pa
import pyarrow.compute as pc

from fusion_runtime.ingest.header import Header
from fusion_runtime.ingest.non_data_rows.row_signals import MISSING_VALUE

type RowNumbers = Sequence[float]  # a row's value in each numeric column, with 0 for any cell that is not a number
type SumsSnapshot = tuple[Sequence[float], Sequence[int]]  # each column's sum, and its count of non-zero values

_MAX_COLUMNS = 12
_ARRAY_SAMPLE_SIZE = 1000
_SYMBOLS = " \t\u00a0\u202f$¢£¥֏৳฿円%" + "".join(map(chr, range(0x20A0, 0x20C1)))  # Currency Symbols
_NUMBER = re.compile(rf"[-+(\u2212{_SYMBOLS}]*[.,]?[0-9][0-9.,'\u2019\s]*+([eE][-+]?[0-9]+)?[-){_SYMBOLS}]*")
# A currency or unit in letters: `CHF 5`, `R$5`, `Rp1.500`, `5 kr`. The prefix of a code such as `A17` is not one.
_UNIT = re.compile(r"^[-+(]?([^\W\d_]{1,3}\.?)(?=[\s$]|[0-9]+[.,])|[0-9]\s?([^\W\d_]{1,3}\.?)\)?$")
_FULL_WIDTH_DIGIT = re.compile("[\uff10-\uff19]")
_SWAPPED_MARKS = bytes.maketrans(b",.", b".,")
_DECIMAL_COMMA = re.compile(r",(?:\d{1,2}|\d{4,})(?![\d,.])|\.\d{3}[.,]")
# A total of rounded values may differ from their sum by this fraction, if rounding can explain the difference.
_RELATIVE_TOLERANCE = 0.001


class NumericColumn:
    def __init__(self, index: int, decimal_mark: str, unit: str = "", is_full_width: bool = False) -> None:
        self.index = index
        self._unit, self._is_full_width = unit, is_full_width
        self._decimal_mark = decimal_mark
        self._is_plain = True

    def parse_numbers(self, cells: pa.Array) -> pa.Array:
        """Parse `cells` as floats.

        The cheapest conversion is tried first, because every cell of a large file is parsed.
        """
        if self._is_plain:
            with suppress(pa.ArrowInvalid):
                return (cells if self._decimal_mark == "." else _swap_decimal_marks(cells)).cast(pa.float64())
            self._is_plain = False
        if self._is_full_width:
            cells = pc.utf8_normalize(cells, "NFKC")
        if self._unit:
            cells = pc.replace_substring(cells, self._unit, "")
        cells = pc.replace_substring(pc.utf8_trim(cells, _SYMBOLS), "," if self._decimal_mark == "." else ".", "")
        if self._decimal_mark == ",":
            cells = pc.replace_substring(cells, ",", ".")
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.float64())
        is_irregular = pc.fill_null(pc.invert(pc.match_substring_regex(cells, r"^-?\d+(\.\d+)?$")), False)
        irregular_cells = cells.filter(is_irregular)
        digits = pc.replace_substring_regex(irregular_cells, r"[^\d.\pL]", "")
        digits = pc.if_else(pc.match_substring_regex(digits, r"^\d*\.?\d+$"), digits, None)
        signs = pc.if_else(pc.match_substring_regex(irregular_cells, "[-(\u2212]"), "-", "")
        return pc.replace_with_mask(cells, is_irregular, pc.binary_join_element_wise(signs, digits, "")).cast("f8")


def _swap_decimal_marks(cells: pa.Array) -> pa.Array:
    """Swap commas and points in the data buffer of a string array, which is much faster than replacing them per
    cell.
    """
    validity, offsets, data = cells.buffers()
    swapped_data = pa.py_buffer(bytes(data or b"").translate(_SWAPPED_MARKS))
    return pa.Array.from_buffers(cells.type, len(cells), [validity, offsets, swapped_data], offset=cells.offset)


def clean_numbers(values: pa.Array) -> pa.Array:
    """Replace null, NaN and infinity with 0."""
    return pc.if_else(pc.fill_null(pc.is_finite(values), False), values, 0.0)


def select_numeric_columns(header: Header, sample: Sequence[Sequence[str]]) -> list[NumericColumn]:
    """Return the last columns, declared or not, in which most non-empty cells of `sample` are numbers."""
    decimal_marks = {
        index: field.decimal_mark for index, field in zip(header.column_indexes, header.layout.fields, strict=True)
    }
    null_values = {*field.null_values for field in header.layout.fields}
    columns: list[NumericColumn] = []
    for index in reversed(range(min(len(header.row.cells), max(map(len, sample), default=0)))):
        cells = [row[index] for row in sample if index < len(row) and any(map(str.isalnum, row[index]))]
        cells = [cell for cell in cells if cell not in null_values and not MISSING_VALUE.fullmatch(cell)]
        if is_full_width := any(map(_FULL_WIDTH_DIGIT.search, cells)):
            cells = [unicodedata.normalize("NFKC", cell) for cell in cells]
        unit = _find_unit(cells)
        numbers = list(filter(_NUMBER.fullmatch, (cell.replace(unit, "") for cell in cells)))
        if len(columns) < _MAX_COLUMNS and numbers and 2 * len(numbers) >= len(cells):
            has_comma = decimal_marks.get(index) == "," or any(map(_DECIMAL_COMMA.search, numbers))
            columns.insert(0, NumericColumn(index, "," if has_comma else ".", unit, is_full_width))
    return columns


def _find_unit(cells: Sequence[str]) -> str:
    """Return the unit or currency that at least half of `cells` have beside a number, or an empty string."""
    units = Counter(match[1] or match[2] for cell in cells if (match := _UNIT.search(cell.strip())))
    return next((unit for unit, count in units.most_common(1) if 2 * count >= len(cells)), "")


@dataclass(frozen=True)
class SumMatch:
    """The result of comparing a row's numbers with the sums of a range of rows."""

    column_count: int = 0  # of columns with a match
    digit_count: int = 0  # of the matches, not counting those that a pattern such as 1, 2, 3 explains
    has_first_column: bool = False  # the first numeric column has a match that counts


class RunningSums:
    def __init__(self, column_count: int) -> None:
        self._sums = [0.0] * column_count
        self._counts = [0] * column_count
        self._minimums = [0.0] * column_count
        self._maximums = [0.0] * column_count
        self._last_values = [(0.0, 0.0)] * column_count
        self.start = self.take_snapshot()

    def take_snapshot(self) -> SumsSnapshot:
        return tuple(self._sums), tuple(self._counts)

    def add_row(self, numbers: RowNumbers) -> None:
        for index, value in enumerate(numbers):
            if value:
                self._sums[index] += value
                self._counts[index] += 1
                self._last_values[index] = self._last_values[index][1], value
                if value > self._maximums[index]:
                    self._maximums[index] = value
                elif value < self._minimums[index]:
                    self._minimums[index] = value

    def remove_row(self, numbers: RowNumbers) -> None:
        for index, value in enumerate(numbers):
            self._sums[index] -= value
            self._counts[index] -= bool(value)

    def add_array(self, index: int, values: pa.Array) -> None:
        """Add many values to one column, much faster than `add_row` does."""
        if not isfinite(total := pc.sum(values, min_count=0).as_py()):
            total = pc.sum(values := clean_numbers(values)).as_py()
        self._sums[index] += total
        # Only the sum must be exact.
        sample = values[:_ARRAY_SAMPLE_SIZE]
        self._counts[index] += pc.not_equal(sample, 0.0).true_count + len(values) - len(sample)
        bounds = pc.min_max(sample).as_py()
        self._minimums[index] = min(self._minimums[index], bounds["min"] or 0.0)
        self._maximums[index] = max(self._maximums[index], bounds["max"] or 0.0)

    def may_match(self, numbers: RowNumbers, start: SumsSnapshot) -> bool:
        """Test a necessary condition of `match_row`, which is much cheaper to evaluate."""
        for value, end_sum, start_sum in zip(numbers, self._sums, start[0], strict=True):
            if value and abs((end_sum - start_sum) / value - 1) <= _RELATIVE_TOLERANCE:
                return True
        return False

    def match_row(self, numbers: RowNumbers, start: SumsSnapshot) -> SumMatch:
        """Compare `numbers` with the sums of the rows that were added since `start`."""
        matches = {}
        for index, value in enumerate(numbers):
            error, addend_count = (
                abs(self._sums[index] - start[0][index] - value),
                self._counts[index] - start[1][index],
            )
            if value and error <= _RELATIVE_TOLERANCE * abs(value):
                is_exact = error <= 1e-9 * abs(value)
                decimal_count = len(f"{value:.6f}".rstrip("0").partition(".")[2])
                if is_exact or (addend_count > 2 and error <= addend_count / 2 / 10**decimal_count):
                    digit_count = self._count_digits(index, value, addend_count)
                    matches[index] = digit_count if is_exact else min(digit_count, 4)
        # Two columns with equal values count once.
        digit_count = sum({abs(numbers[index]): count for index, count in matches.items()}.values())
        return SumMatch(len(matches), digit_count, bool(matches.get(0)))

    def count_outliers(self, numbers: RowNumbers) -> int:
        """Count the values that are over twice the column's largest magnitude."""
        bounds = zip(numbers, self._minimums, self._maximums, strict=True)
        return sum(abs(value) > 2 * max(-minimum, maximum) > 0 for value, minimum, maximum in bounds)

    def count_large_values(self, numbers: RowNumbers) -> int:
        """Count the values that are outliers, or at least the column's sum."""
        bounds = zip(numbers, self._sums, self._minimums, self._maximums, strict=True)
        return sum(
            abs(value) > 2 * max(-minimum, maximum) > 0 or value >= total > maximum
            for value, total, minimum, maximum in bounds
        )

    def is_running_balance(self, numbers: RowNumbers, previous_numbers: RowNumbers) -> bool:
        """Return whether all of `numbers` equal the last value of a column that changes by another column's values."""
        for index, (second_last_value, last_value) in enumerate(self._last_values):
            if second_last_value and set(numbers) - {0} == {last_value}:
                amounts = [value for other_index, value in enumerate(previous_numbers) if other_index != index]
                if last_value != second_last_value and any(
                    isclose(abs(last_value - second_last_value), abs(amount)) for amount in amounts
                ):
                    return True
        return False

    def _count_digits(self, index: int, value: float, addend_count: int) -> int:
        """Count the significant digits of `value`, which measure how unlikely a coincidental match is.

        Three or more addends add to the count.
        """
        second_last_value, last_value = self._last_values[index]
        is_doubling = last_value == 2 * second_last_value and value == 2 * last_value
        is_progression = last_value in (second_last_value, 2 * second_last_value) and (
            not last_value or isclose(value, second_last_value + last_value)
        )
        if addend_count < 2 or is_doubling or (addend_count == 2 and is_progression):
            return 0
        digit_count = len(f"{abs(value):.11e}".partition("e")[0].replace(".", "").rstrip("0"))
        if self._minimums[index] < 0 < self._maximums[index]:
            # Values that cancel each other often equal their own running sum, especially if one repeats.
            return 0 if value == last_value else max(1, digit_count - 1)
        return digit_count if addend_count == 2 else digit_count + 1 + (value % 10 == 0)
