"""The File source and sink, which share their code with GCSFile and GCS."""

import datetime as dt
import json
from decimal import Decimal

import pytest

from stack.schema.types import LONG, SCALARS, STRING, Column, Type, create_decimal_type
from tests.support.real.parity import ParityPipelineBuilder, ParityRun, assert_same_rows, read_json, write_parquet

pytestmark = pytest.mark.real

KINDS = [kind for kind in SCALARS if kind != "bytes"]
ALL_TYPES_SCHEMA = tuple(
    Column(f"a_{kind}", create_decimal_type(12, 3) if kind == "decimal" else Type(kind)) for kind in KINDS
)
LATE_INSTANT, EARLY_INSTANT = (
    dt.datetime(2024, 2, 29, 23, 59, 59, 999999, dt.UTC),
    dt.datetime(1969, 12, 31, tzinfo=dt.UTC),
)
TYPED_ROWS = [
    ('é😀 "q", <b>\\', 2**31 - 1, 2**63 - 1, 19.99, 1e21, Decimal("-1.500"), True, LATE_INSTANT.date(),
     LATE_INSTANT.time(), "2024-02-29T23:59:59.999999", LATE_INSTANT),
    ("", -(2**31), -(2**63), 1e-5, 0.1, Decimal("0.000"), False, EARLY_INSTANT.date(), EARLY_INSTANT.time(),
     "1969-12-31T00:00:00", EARLY_INSTANT),
    ("two\nlines", 0, 0, 1e7, -0.0, Decimal("999999999.999"), None, None, None, None, None),
    (None,) * len(KINDS),
]  # fmt: skip
TEXT_SCHEMA = (Column("offset", LONG, nullable=False), Column("body", STRING))
RECORD_SCHEMA = (Column("name", STRING), Column("n", LONG), Column("note", STRING))
JSON_LINES = [{"name": "é\n😀", "n": 2**63 - 1, "note": ""}, {"n": -1, "name": None}, {"name": "a", "extra": [1]}]
# Name: format, schema, content, properties.
SOURCE_CASES = {
    "text": ("text", TEXT_SCHEMA, "\ufeffone\r\né😀\n\n last, with no end", {}),
    "text_after_a_header": ("text", TEXT_SCHEMA, "header\nlone\rreturn\n", {"skipHeader": "true"}),
    "csv": ("csv", RECORD_SCHEMA, 'name,n,note\na,1,x\n,,\n"b",2\n\n c ,-3, é\r\n', {"skipHeader": "true"}),
    "csv_with_quotes": ("csv", RECORD_SCHEMA, '"a,b",1,"5"" nail"\n"",2,""\n', {"enableQuotedValues": "true"}),
    "tsv": ("tsv", RECORD_SCHEMA, "a,b\t1\tx\n\t\t\n", {}),
    "delimited": ("delimited", RECORD_SCHEMA, "a|1|x;y\nb||\n", {"delimiter": "|"}),
    "json": ("json", RECORD_SCHEMA, "".join(json.dumps(line) + "\n" for line in JSON_LINES), {}),
}
SINK_CASES = {
    "to_csv": ("csv", {"writeHeader": "true"}),
    "to_tsv": ("tsv", {}),
    "to_delimited": ("delimited", {"delimiter": ";"}),
}


@pytest.fixture(scope="module")
def parity_run(real_cdap, tmp_path_factory):
    directory = tmp_path_factory.mktemp("formats")
    builder = ParityPipelineBuilder(directory)
    for name, (format_, schema, content, properties) in SOURCE_CASES.items():
        (directory / name).write_bytes(content.encode())
        builder.add_file_sink(name, [builder.add_file_source(name, directory / name, format_, schema, **properties)])
    (directory / "empty").touch()
    builder.add_file_sink("empty", [builder.add_file_source("empty", directory / "empty", "text", TEXT_SCHEMA)])
    for name in "abc":
        write_parquet(directory / f"{name}.parquet", RECORD_SCHEMA, [(name, 1, None)])
    builder.add_file_sink("batch", [builder.add_file_source("batch", "${batch}", "parquet", RECORD_SCHEMA)])
    typed_source = builder.add_row_source("typed", ALL_TYPES_SCHEMA, TYPED_ROWS)
    for name, (format_, properties) in (SINK_CASES | {"to_json": ("json", {}), "to_parquet": ("parquet", {})}).items():
        builder.add_file_sink(name, [typed_source], format_, **properties)
    return ParityRun(
        real_cdap, "formats", builder.build_document(), directory, {"batch": f"{directory}/{{a,c}}.parquet"}
    ).assert_completed()


@pytest.mark.parametrize("source", SOURCE_CASES)
def test_file_source_matches_spark(parity_run, source):
    assert parity_run.assert_same_rows(source)


def test_empty_file_has_no_rows(parity_run):
    assert parity_run.assert_same_rows("empty") == []


def test_brace_glob_reads_only_batch_files(parity_run):
    assert sorted(row["name"] for row in parity_run.assert_same_rows("batch")) == ["a", "c"]


@pytest.mark.parametrize("sink", SINK_CASES)
def test_delimited_sink_matches_spark(parity_run, sink):
    assert parity_run.assert_same_lines(sink)


def test_json_sink_matches_spark(parity_run):
    spark_rows = read_json(parity_run.spark_directory / "to_json")
    assert len(spark_rows) == len(TYPED_ROWS)
    assert_same_rows(spark_rows, read_json(parity_run.local_directory / "to_json"))


def test_parquet_round_trips_all_types(parity_run):
    assert len(parity_run.assert_same_rows("to_parquet")) == len(TYPED_ROWS)
