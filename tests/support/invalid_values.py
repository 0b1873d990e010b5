"""Invalid and boundary values that a typed column must either parse correctly or reject."""

import csv
from pathlib import Path

from stack.compiler.models import CompiledSource

NUMBERS = (
    *("0", "-0", "+7", "007", "1.5", "1.0", "1,5", "1.234,56", "1,234.56", "1 234", "1e3", "1e400", "1e-400", ".5"),
    *("5.", "12d", "0x10", "$5", "5%", "(5)", "--5", "NaN", "Infinity", "٣", "１２", "1.005", "3.5e38", "2147483648"),
    *("9223372036854775807", "9223372036854775808", "-9223372036854775809", "99999999999.99"),
)
DATES = (
    *("31-02-2021", "31-02-2021 1:00", "29-02-2023 1:00", "29-02-2024 24:00", "01-13-2021 1:00", "1-2-2021 1:00"),
    *("01-02-21 1:00", "2021-02-31", "2021-13-01", "2/30/21", "2/28/99", "2/28/2021", "30 Feb 2021", "1 MAR 2021"),
    *("0000-01-01", "0001-01-01", "1582-10-10", "9999-12-31", "2021-02-03 04:05", "2021-02-03T04:05:06.123456789"),
    *("2021-02-03T04:05:06Z", "2021-02-03T04:05:06-03:30", "2024-03-31T02:30:00", "2021-02-03T23:59:60"),
    *("24:00", "4:05", "04:05:06.789"),
)
STRINGS = (
    "",
    " ",
    " 5 ",
    "\u00a05",
    "NA",
    "null",
    "maybe",
    "yes",
    "TRUE",
    "é😀",
    'a "b", c; d',
    "${macro}",
    "=1+1",
    "\\",
)
# Java's regular expressions recurse once for each repeat of a group.
LONG_STRINGS = ("9" * 5000, '"' * 5000, "x " * 20000)
LINE_BREAKS = ("5\n", "a\r\nb", "a\rb")
TEST_VALUES = (*NUMBERS, *DATES, *STRINGS, *LONG_STRINGS, *LINE_BREAKS)
# In UTC this value is in year 0, which a Python datetime cannot represent.
EXCLUDED_CELL = ("in_paris", "0001-01-01")


def write_invalid_values_csv(source: CompiledSource, path: Path) -> Path:
    """Write the sample's first row once per column and test value, then with too few and too many cells.

    Return `path`.
    """
    with source.sample.open(newline="", encoding="utf-8") as sample:
        header, row, *other_rows = csv.reader(sample, delimiter=source.layout.delimiter)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=source.layout.delimiter)
        writer.writerow(header)
        for index, name in enumerate(header):
            writer.writerows(
                [*row[:index], value, *row[index + 1 :]] for value in TEST_VALUES if (name, value) != EXCLUDED_CELL
            )
        # The other rows confirm the declared date order, without which the whole file is rejected.
        writer.writerows([row[:-1], [*row, "extra"], *other_rows])
    return path
