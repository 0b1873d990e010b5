import csv
import gzip
import io
import unicodedata
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fusion_runtime.contract.staged_schema import FileField, FileLayout
from tests.support.ingestion import PEOPLE_LAYOUT, UPLOAD_ID, get_refusal_reason, ingest_bytes, read_records, write_xlsx

pytestmark = pytest.mark.usefixtures("any_block_size")
fuzz_settings = settings(max_examples=60, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))

HEADER = "id,full_name,amount\n"
BODY = '1,"Braund, Zoë",7.25\n2,NA,\n3,"5"" nail\nbent",0\n' * 4
CANONICAL_CSV = HEADER + BODY
ROWS = [("1", "Braund, Zoë", "7.25"), ("2", "NA", None), ("3", '5" nail\nbent', "0")] * 4
# Enough valid rows that a row between two copies is in neither the first block nor the last.
PADDING_CSV, PADDING_ROWS = "7,x,8\n" * 20, [("7", "x", "8")] * 20


def write_csv(header=("id", "full_name", "amount"), transform_row=tuple, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *map(transform_row, ROWS)])
    return text.getvalue()


FILE_VARIANTS = {
    "clean": CANONICAL_CSV,
    "byte-order mark": CANONICAL_CSV.encode("utf-8-sig"),
    "utf-16": CANONICAL_CSV.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CANONICAL_CSV).encode("utf-16-be"),
    "crlf": CANONICAL_CSV.replace("\n", "\r\n"),
    "cr": CANONICAL_CSV.replace("\n", "\r"),
    "no last line end": CANONICAL_CSV[:-1],
    "gzip": gzip.compress(CANONICAL_CSV.encode(), mtime=0),
    "separate accents": unicodedata.normalize("NFD", CANONICAL_CSV),
    "semicolons": write_csv(delimiter=";"),
    "tabs": write_csv(delimiter="\t"),
    "bars": write_csv(delimiter="|"),
    "sep line": "sep=~\r\n" + write_csv(delimiter="~"),
    "every cell quoted": write_csv(quoting=csv.QUOTE_ALL),
    "header case and spacing": write_csv([" ID", "Full\nName ", "AMOUNT"]),
    "column order": write_csv(["amount", "full_name", "id"], reversed),
    "extra columns": write_csv(["", "id", "full_name", "amount", "amount %"], lambda row: ("x", *row, "y")),
    "title": 'Sales "2024,,\n\nExported,today\n' + CANONICAL_CSV,
    "empty rows": HEADER + "\n,,\n" + BODY + '  \n"","",""\n , ,\n,\n\n',
    "separator after each row": write_csv(transform_row=lambda row: (*row, "")),
    "separator after the header": "id,full_name,amount,\n" + BODY,
    "space after separators": CANONICAL_CSV.replace(",", ", ").replace(",  Z", ", Z"),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variant_matches_canonical_rows(variant):
    assert read_records(FILE_VARIANTS[variant]) == ROWS


def test_rows_have_upload_file_and_record_number():
    table = ingest_bytes(HEADER + "1,a,2\n\n3\n4,b,5\n").batches.read_all().sort_by("_record")
    assert table.select(["id", "_upload", "_file", "_record"]).to_pydict() == {
        "id": ["1", None, "4"],
        "_upload": [UPLOAD_ID] * 3,
        "_file": ["a.csv"] * 3,
        "_record": [1, 2, 3],
    }


@pytest.mark.parametrize(
    "row",
    [
        "1,a",
        "1,a,2,3",
        "1,a,2,",
        '1,"open,2',
        '1,a,"open',
        '1,"short\nb,c,d"',
        "ID,Full Name,Amount",
        "\ufeffid,full_name,amount",
        "Total,,15.5",
        ",Subtotal:,15.5",
    ],
)
def test_non_data_row_is_malformed_in_isolation(row):
    text = f'{HEADER}{PADDING_CSV}{row}\n{PADDING_CSV}9,"q",1\n'
    assert read_records(text) == [*PADDING_ROWS, row, *PADDING_ROWS, ("9", "q", "1")]


def test_unclosed_quote_rejects_only_its_line():
    assert read_records(f'{HEADER}1,a,"2\n{PADDING_CSV}') == ['1,a,"2', *PADDING_ROWS]


@pytest.mark.parametrize("row", ["Total,20,160", ",,160"])
@pytest.mark.parametrize("end", ["", "\n\n"])
def test_trailing_total_row_is_malformed(row, end):
    assert read_records(f"{HEADER}1,a,80\n2,b,80\n{row}{end}") == [("1", "a", "80"), ("2", "b", "80"), row]


@pytest.mark.parametrize("row", ["Total,Paris,3", "Total,1,2", "id,x,1", ",,5", '1,5" nail,2', "1,null,NaN", "1,a\0,2"])
def test_unusual_data_row_is_loaded(row):
    cells = tuple(cell or None for cell in row.split(","))
    assert read_records(f"{HEADER}{PADDING_CSV}{row}\n{PADDING_CSV}") == [*PADDING_ROWS, cells, *PADDING_ROWS]


def test_row_with_only_undeclared_cell_is_not_empty():
    assert read_records("id,full_name,amount,note\n,,,x\n1,a,2,\n") == [(None, None, None), ("1", "a", "2")]


def test_reordered_second_header_is_refused():
    assert "another order" in get_refusal_reason(f"{HEADER}{PADDING_CSV}amount,id,full_name\n{PADDING_CSV}")


def test_header_only_file_has_no_records():
    assert read_records(HEADER) == []


def test_alias_matches_and_optional_column_may_be_absent():
    layout = FileLayout((FileField("id", ("Customer No.",)), FileField("note", optional=True)))
    assert read_records("x,customer no\n1,2\n", layout) == [("2", None)]


@pytest.mark.parametrize(
    "data", [",x,x,\n1,2,3,4\n", write_xlsx(A=[[None, "x", "x"], [1, 2, 3, 4]])], ids=["csv", "xlsx"]
)
def test_empty_or_duplicate_header_matches_by_index(data):
    layout = FileLayout(tuple(map(FileField, ["column_1", "x", "x_2", "column_4"])))
    assert read_records(data, layout) == [("1", "2", "3", "4")]


def test_columns_differing_in_spacing_are_distinct():
    assert read_records("ab,a_b\n1,2\n", FileLayout((FileField("a_b"), FileField("ab")))) == [("2", "1")]


def test_bom_overrides_declared_encoding():
    layout = replace(PEOPLE_LAYOUT, encoding="cp1252")
    assert (
        read_records(CANONICAL_CSV.encode("cp1252"), layout)
        == read_records(CANONICAL_CSV.encode("utf-8-sig"), layout)
        == ROWS
    )
    assert read_records(CANONICAL_CSV.encode("utf-16-le"), replace(PEOPLE_LAYOUT, encoding="utf-16-le")) == ROWS


@pytest.mark.parametrize(
    ("data", "expected_reason"),
    [
        ("", "empty"),
        ("\ufeff\n \n", "empty"),
        (gzip.compress(b"", mtime=0), "empty"),
        ("id,full_name,amonut\n1,SECRET,2\n", "lacks column 'amount' (the nearest header is 'amonut')"),
        ("id,full_name,amount,Amount\n1,SECRET,2,3\n", "'amount' twice, as columns 3 and 4"),
        ("1,SECRET amount,2\n", "no header"),
        ("SECRET" * 30_000 + "\n", "no header"),
        ("1,SECRET,2\n" + CANONICAL_CSV, "row 1 looks like data"),
        ((HEADER + PADDING_CSV + "1,SECRETé,2\n").encode("cp1252"), "`encoding`"),
        (CANONICAL_CSV.encode("utf-16-le"), "`encoding`"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary"),
        (bytes(range(250, 0, -1)), "binary"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", ".xls"),
        (b"PAR1\x15\x04", "`format`"),
        (gzip.compress(CANONICAL_CSV.encode(), mtime=0)[:-9], "truncated"),
    ],
    ids=lambda value: value if value in ("empty", "binary") else "",
)
def test_invalid_file_is_refused_without_leaking_cells(data, expected_reason):
    reason = get_refusal_reason(data)
    assert expected_reason in reason
    assert "SECRET" not in reason


def test_digest_uses_uncompressed_content():
    def get_digest(data, **options):
        ingested = ingest_bytes(data, **options)
        ingested.batches.read_all()
        return ingested.digest

    assert get_digest(CANONICAL_CSV) == get_digest(FILE_VARIANTS["gzip"]) != get_digest(CANONICAL_CSV + "4,a,1\n")
    assert get_digest(CANONICAL_CSV, compute_digest=False) == ""


@fuzz_settings
@given(st.lists(st.lists(st.text('aé ,";\n', max_size=4), max_size=4), max_size=30), st.sampled_from(["\n", "\r\n"]))
def test_csv_module_output_round_trips(row_suffixes, line_ending):
    rows = [[str(number), *suffix] for number, suffix in enumerate(row_suffixes)]
    text = io.StringIO()
    csv.writer(text, lineterminator=line_ending).writerows(rows)
    records = read_records(HEADER + PADDING_CSV + text.getvalue())[len(PADDING_ROWS) :]
    assert len(records) == len(rows)
    for row, record in zip(rows, records, strict=True):
        if len(row) == 3:
            assert record == tuple(cell or None for cell in row)
        else:
            assert next(csv.reader([record])) == row


@fuzz_settings
@given(st.text('x,,""\n\n\r ', max_size=60))
def test_arbitrary_quoting_loses_no_text(text):
    records = read_records(HEADER + PADDING_CSV + text)[len(PADDING_ROWS) :]
    assert sum("".join(filter(None, record)).count("x") for record in records) == text.count("x")


@pytest.mark.parametrize("name", ["Zo\u00eb", "\u0439", "\u304c", "\ud55c", "\u0622", "\u0bca"])
def test_decomposed_characters_are_normalized(name):
    assert read_records(f"id,full_name,amount\n1,{unicodedata.normalize('NFD', name)},2\n") == [("1", name, "2")]
