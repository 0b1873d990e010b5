"""Literal quotes are preserved, or their row is rejected. They never alter text or affect other rows."""

import pytest

from fusion_runtime.contract.staged_schema import FileField, FileLayout
from tests.support.ingestion import read_records

pytestmark = pytest.mark.usefixtures("any_block_size")

PADDING_ROW_COUNT = 30


def read_lines(lines, delimiter, names=("id", "title", "stock")):
    """Return the records of `lines`, ingested between unquoted rows. `|` represents the delimiter."""
    padding = ["|".join(["7", *"x" * (len(names) - 1)])] * PADDING_ROW_COUNT
    text = "\n".join(["|".join(names), *padding, *lines, *padding]).replace("|", delimiter)
    rows = read_records(text, FileLayout(tuple(map(FileField, names))))
    assert set(rows[:PADDING_ROW_COUNT] + rows[-PADDING_ROW_COUNT:]) == {tuple(padding[0].split("|"))}
    return [
        row.replace(delimiter, "|") if isinstance(row, str) else row
        for row in rows[PADDING_ROW_COUNT:-PADDING_ROW_COUNT]
    ]


@pytest.mark.parametrize("delimiter", [",", "\t"])
@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ('"Dune" and sequels', '"Dune" and sequels'),
        ('"Dune" and "Emma"', '"Dune" and "Emma"'),
        ('The "Dune" saga', 'The "Dune" saga'),
        ('3/4" pipe', '3/4" pipe'),
        (r'"The \"Dune\" saga"', 'The "Dune" saga'),
        (r'"pipe 3\""', 'pipe 3"'),
        (r'"{\"a\":1,\"b\":2}"', '{"a":1,"b":2}'),
        ('"C:\\data\\"', "C:\\data\\"),
        ('"The ""Dune"" saga"', 'The "Dune" saga'),
        ('"padded"  ', "padded  "),
    ],
)
def test_unambiguous_cell_keeps_text(cell, expected, delimiter):
    assert read_lines([f'1|{cell}|"4"', '2|"b""c"|5'], delimiter) == [("1", expected, "4"), ("2", 'b"c', "5")]


@pytest.mark.parametrize("delimiter", [",", "\t"])
@pytest.mark.parametrize("cell", ['"He said "no" twice"', '"3" pipe"', r'"a \"b\" c\\d"', '"Dune|Emma" and more'])
def test_ambiguous_cell_rejects_only_its_row(cell, delimiter):
    assert read_lines([f"1|{cell}|4", '2|"b""c"|5'], delimiter) == [f"1|{cell}|4", ("2", 'b"c', "5")]


@pytest.mark.parametrize("middle_lines", [[], ["2|b|5"], ["2|b|5", "", "short", "2|b|5"]])
@pytest.mark.parametrize("last_line", ['3|pipe 12"|6', '3|"|6', '3|c|12"'])
def test_unbalanced_quotes_do_not_pair_across_rows(middle_lines, last_line):
    lines = ['1|"Weird|4', *middle_lines, last_line]
    expected = [tuple(line.split("|")) if "|" in line else line for line in lines if line]

    assert read_lines(lines, "\t") == expected
    assert read_lines(lines, ",") == [lines[0], *expected[1:-1], last_line]


def test_enclosing_quotes_are_literal_in_unquoted_tsv():
    layout = FileLayout((FileField("id"), FileField("title")))

    assert read_records('id\ttitle\n1\t"Heroes"\r\n2\t12" mix\n', layout) == [("1", '"Heroes"'), ("2", '12" mix')]
    assert read_records('id\ttitle\n1\t"Heroes"\n2\t"12"" mix"\n', layout) == [("1", "Heroes"), ("2", '12" mix')]


def test_tsv_quoting_is_detected_only_from_closed_multiline_cell():
    layout = FileLayout((FileField("id"), FileField("title")))
    start, inches = 'id\ttitle\n1\t"Heroes"\n2\t12" mix\n', ("2", '12" mix')

    assert read_records(f'{start}3\t"Open\n', layout) == [("1", '"Heroes"'), inches, ("3", '"Open')]
    assert read_records(f'{start}3\t"Two\nlines"\n', layout) == [("1", "Heroes"), inches, ("3", "Two\nlines")]


def test_unbalanced_quotes_do_not_pair_in_two_column_file():
    lines = ['1|"Weird', '2|pipe 12"']

    assert read_lines(lines, "\t", ("id", "title")) == [("1", '"Weird'), ("2", 'pipe 12"')]
    assert read_lines(lines, ",", ("id", "title")) == lines


@pytest.mark.parametrize("text", ["12 Elm St, Flat 2\n3 Oaks, UK", "a,b\nc,d", "one\ntwo\nthree"])
def test_multiline_cell_is_not_split(text):
    assert read_lines([f'1|"{text}"|4'], ",") == [("1", text, "4")]


def test_unclosed_quote_over_row_limit_rejects_one_row(monkeypatch):
    monkeypatch.setattr("fusion_runtime.ingest.formats.delimited.blocks.MAX_ROW_BYTES", 50)

    assert read_lines(['1|"Weird|4'], ",") == ['1|"Weird|4']
