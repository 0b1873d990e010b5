"""What ingestion does for every format: digests, absent columns, null values and values from the file's name."""

import gzip
import hashlib
from dataclasses import replace

import pytest

from fusion_runtime.contract.staged_schema import FileField, FileLayout
from tests.support.ingestion import (
    PEOPLE_LAYOUT,
    get_refusal_reason,
    ingest_bytes,
    read_records,
    write_parquet,
    write_xlsx,
)

pytestmark = pytest.mark.usefixtures("any_block_size")

CSV_TEXT = "id,full_name,amount\n" + '1,"Zoë\n\nB",2\n\n3,Al,4\n' * 400
JSON_LINES = '{"id": 1, "full_name": "Zoë", "amount": 2}\n' * 400
DATED_LAYOUT = FileLayout((FileField("day", file_name_pattern=r"_(\d{4}-\d\d-\d\d)"), FileField("id")))


def ingest_all_batches(data, layout=PEOPLE_LAYOUT, **options):
    ingested = ingest_bytes(data, layout, **options)
    ingested.batches.read_all()
    return ingested


@pytest.mark.parametrize(
    ("text", "file_format"), [(CSV_TEXT, "delimited"), (JSON_LINES, "jsonl")], ids=["csv", "jsonl"]
)
@pytest.mark.parametrize(
    "encode",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text[:-1].encode(),
        lambda text: (text + "\r\n" * 9).encode(),
    ],
    ids=["lf", "crlf", "cr", "bom", "utf-16", "no final line end", "final blank lines"],
)
def test_digest_normalizes_encoding_and_line_endings(text, file_format, encode):
    layout, data = replace(PEOPLE_LAYOUT, format=file_format), encode(text)

    for ingested in ingest_all_batches(data, layout), ingest_all_batches(gzip.compress(data), layout):
        assert ingested.digest == hashlib.sha256(text.encode()).hexdigest()
        assert hashlib.sha256(data).hexdigest() in (ingested.digest, *ingested.legacy_digests)


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "windows-1252"])
@pytest.mark.parametrize("suffix", ["", "\n", "\n\n"])
@pytest.mark.parametrize(("stored_line_ending", "line_ending"), [("\r\n", "\n"), ("\n", "\r\n")])
def test_legacy_digests_cover_other_line_endings(encoding, suffix, stored_line_ending, line_ending):
    text = "id,full_name,amount\n1,Al,2\n\n2,Zoé Müller,7" + suffix
    stored_digest = hashlib.sha256(text.replace("\n", stored_line_ending).encode(encoding)).hexdigest()

    ingested = ingest_all_batches(
        text.replace("\n", line_ending).encode(encoding), replace(PEOPLE_LAYOUT, encoding="windows-1252")
    )

    assert stored_digest in (ingested.digest, *ingested.legacy_digests)


def test_json_array_digest_is_independent_of_line_ends_and_encoding():
    text, layout = '[\n{"id": 1, "full_name": "Zoé", "amount": 2}\n]\n', replace(PEOPLE_LAYOUT, format="json")

    ingested = ingest_all_batches(text.replace("\n", "\r\n").encode("utf-16"), layout)

    assert ingested.digest == ingest_all_batches(text, layout).digest == hashlib.sha256(text.encode()).hexdigest()


def test_binary_digest_uses_bytes_and_digest_is_optional():
    ingested = ingest_all_batches(data := write_xlsx(A=[["id", "full_name", "amount"], [1, "a", 2]]))

    assert ingested.digest == hashlib.sha256(data).hexdigest()
    assert ingest_all_batches(CSV_TEXT, compute_digest=False).digest == ""


parametrize_formats = pytest.mark.parametrize(
    ("file_format", "data"),
    [
        ("delimited", "id,note\n1, NA \n-999,\n3,na\n"),
        ("delimited", write_xlsx(A=[["id", "note"], [1, "NA"], [-999], [3, "na"]])),
        ("jsonl", '{"id": 1, "note": "NA"}\n{"id": -999}\n{"id": 3, "note": "na"}\n'),
        ("parquet", write_parquet(id=[1, -999, 3], note=["NA", None, "na"])),
    ],
    ids=["csv", "xlsx", "jsonl", "parquet"],
)


@parametrize_formats
def test_absent_columns_lists_missing_optional_columns(file_format, data):
    layout = FileLayout(
        (FileField("id"), FileField("note", optional=True), FileField("city", optional=True)), file_format
    )

    assert ingest_all_batches(data, layout).absent_columns == {"city"}


@parametrize_formats
def test_null_values_match_trimmed_cells_case_sensitively(file_format, data):
    layout = FileLayout(
        (FileField("id", null_values=("-999", "9")), FileField("note", null_values=("NA",))), file_format
    )

    assert read_records(data, layout) == [("1", None), (None, None), ("3", "na")]


@parametrize_formats
def test_file_name_pattern_matches_base_name(file_format, data):
    rows = read_records(data, replace(DATED_LAYOUT, format=file_format), file_name="in_2020-01-01/stock_2026-03-31.dat")

    assert rows == [("2026-03-31", "1"), ("2026-03-31", "-999"), ("2026-03-31", "3")]


def test_file_name_column_ignores_same_named_header():
    assert read_records("id,day\n1,x\n", DATED_LAYOUT, file_name="a_2026-03-31.csv") == [("2026-03-31", "1")]


def test_unmatched_file_name_is_refused_unless_optional():
    optional = replace(DATED_LAYOUT, fields=(replace(DATED_LAYOUT.fields[0], optional=True), FileField("id")))

    assert "does not match the `pattern` of column 'day'" in get_refusal_reason("id\n1\n", DATED_LAYOUT)
    assert read_records("id\n1\n", optional) == [(None, "1")]
    assert ingest_all_batches("id\n1\n", optional).absent_columns == {"day"}


def test_digest_includes_file_name_values():
    march, copy, april = (
        ingest_all_batches("id\n1\n", DATED_LAYOUT, file_name=name)
        for name in ["a_2026-03-31", "b_2026-03-31", "a_2026-04-30"]
    )

    assert march.digest == copy.digest != april.digest
