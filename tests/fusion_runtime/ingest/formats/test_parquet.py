import gzip
import io
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fusion_runtime.contract.staged_schema import FileField, FileLayout
from fusion_runtime.ingest import limits
from fusion_runtime.ingest.formats.parquet.files import write_staged_file
from fusion_runtime.ingest.limits import MIB, InvalidFileError, SizeLimits
from tests.support.ingestion import (
    PEOPLE_LAYOUT,
    UPLOAD_ID,
    get_refusal_reason,
    ingest_bytes,
    read_records,
    write_parquet,
)

ONE_COLUMN_LAYOUT = FileLayout((FileField("x", decimal_mark=","),), "parquet")


@pytest.mark.parametrize(
    ("cells", "text"),
    [
        ([2**63 - 1], "9223372036854775807"),
        ([1.5], "1,5"),
        ([Decimal("1.10")], "1,10"),
        (["1.5"], "1.5"),
        ([""], None),
        ([None], None),
        ([True], "true"),
        ([date(2024, 2, 1)], "2024-02-01"),
        ([time(3, 1)], "03:01:00"),
        (pa.array([datetime(2024, 2, 1, 3, 0, 10, 500)], pa.timestamp("ns")), "2024-02-01T03:00:10.0005"),
        (pa.array([datetime(2024, 2, 1, tzinfo=UTC)], pa.timestamp("us", "Europe/Paris")), "2024-02-01T00:00:00Z"),
        (pa.array(["a"]).dictionary_encode(), "a"),
        ([{"a": [1]}], '{"a":[1]}'),
        (pa.array([Decimal(0)], pa.decimal128(38, 9)), "0,000000000"),
        (pa.array([Decimal("1E-20")], pa.decimal256(76, 20)), "0,00000000000000000001"),
        ([12345678901.0], "12345678901"),
        ([1.25e-7], "0,000000125"),
        ([1e23], "1e+23"),
        ([float("-inf")], "-Infinity"),
        (pa.array([0.1], pa.float32()), "0,1"),
        ([timedelta(hours=26, milliseconds=500)], "26:00:00.5"),
        (pa.array([-1], pa.duration("ns")), "-00:00:00.000000001"),
        (pa.array([UUID(int=1).bytes], pa.uuid()), "00000000-0000-0000-0000-000000000001"),
        (pa.array([[("env", 'a"b'), ("x", None)]], pa.map_(pa.string(), pa.string())), '{"env":"a\\"b","x":null}'),
        (pa.array([[(1, [])]], pa.map_(pa.int32(), pa.list_(pa.int32()))), '{"1":[]}'),
        ([{"d": Decimal("1.10"), "t": date(2024, 2, 1), "b": b"x"}], '{"d":1.10,"t":"2024-02-01","b":"x"}'),
        ([[1.5, float("nan"), None]], '[1.5,"NaN",null]'),
    ],
)
def test_values_are_formatted_for_column(cells, text):
    assert read_records(write_parquet(X=cells, other=[b"\xff"]), ONE_COLUMN_LAYOUT) == [(text,)]


def test_int96_timestamps_do_not_overflow():
    values = pa.array([datetime(9999, 12, 31), datetime(1, 1, 1, 0, 0, 0, 5)], pa.timestamp("us"))
    data = write_parquet({"use_deprecated_int96_timestamps": True, "store_schema": False}, x=values)
    assert read_records(data, ONE_COLUMN_LAYOUT) == [("9999-12-31T00:00:00",), ("0001-01-01T00:00:00.000005",)]


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY", "PLAIN"])
def test_all_string_encodings_are_read(encoding):
    values = [f"alder {index}" for index in range(1000)]
    data = write_parquet({"use_dictionary": False, "column_encoding": encoding, "row_group_size": 700}, x=values)
    assert read_records(data, ONE_COLUMN_LAYOUT) == [(value,) for value in values]


def test_page_checksum_mismatch_is_refused():
    data = write_parquet({"write_page_checksum": True, "compression": "none"}, x=["alder", "birch"])
    assert "checksum" in get_refusal_reason(data.replace(b"birch", b"burch", 1), ONE_COLUMN_LAYOUT)


def test_row_group_with_missing_rows_is_refused():
    data = write_parquet({"data_page_version": "1.0", "compression": "none", "use_dictionary": False}, x=[1, 2, 3])
    data_page_header = b"\x2c\x15\x06"  # Thrift: a DataPageHeader whose num_values is 3
    assert "only 0 of the 3 rows" in get_refusal_reason(
        data.replace(data_page_header, b"\x2c\x15\x00", 1), ONE_COLUMN_LAYOUT
    )


def test_invalid_chunk_metadata_is_refused_without_abort():
    # The chunk keeps its size statistics, which only BYTE_ARRAY may have, while the schema says INT64.
    data = write_parquet({"store_schema": False}, x=[b"a"])
    schema_element = b"\x15\x0c\x25\x02\x18\x01x"
    assert schema_element in data
    assert "corrupt" in get_refusal_reason(
        data.replace(schema_element, b"\x15\x04" + schema_element[2:]), ONE_COLUMN_LAYOUT
    )


def test_interval_is_read_as_duration(tmp_path):
    query = "SELECT unnest([INTERVAL 90 MINUTE, INTERVAL '14 months 2 days']) AS x"
    duckdb.sql(query).to_parquet(str(tmp_path / "a.parquet"))
    assert read_records((tmp_path / "a.parquet").read_bytes(), ONE_COLUMN_LAYOUT) == [
        ("01:30:00",),
        ("14 months 48:00:00",),
    ]


def test_variant_column_is_refused(tmp_path):
    duckdb.sql("SELECT {'a': 1}::VARIANT AS x").to_parquet(str(tmp_path / "a.parquet"))
    assert "variant values" in get_refusal_reason((tmp_path / "a.parquet").read_bytes(), ONE_COLUMN_LAYOUT)


def test_path_reads_nested_types_across_row_groups():
    data = write_parquet(
        {"row_group_size": 2},
        user=[{"Geo": {"country": "NO"}}, None, {"Geo": {"country": "SE"}}],
        labels=pa.array([[("a", "1")], None, [("a", "2"), ("env", "prod")]], pa.map_(pa.string(), pa.string())),
        tags=[["a", "b"], ["c"], None],
    )
    paths = ["user.geo.country", "labels.env", "tags.1", "user", "labels", "tags"]
    layout = FileLayout(tuple(FileField(f"c{index}", path=path) for index, path in enumerate(paths)), "parquet")
    assert read_records(data, layout) == [
        ("NO", None, "b", '{"Geo":{"country":"NO"}}', '{"a":"1"}', '["a","b"]'),
        (None, None, None, None, None, '["c"]'),
        ("SE", "prod", None, '{"Geo":{"country":"SE"}}', '{"a":"2","env":"prod"}', None),
    ]
    assert "nearest path is 'user.Geo.country'" in get_refusal_reason(
        data, FileLayout((FileField("country"),), "parquet")
    )


def test_exact_name_takes_precedence_and_ambiguous_name_is_refused():
    assert read_records(write_parquet(X=[1], x=[2]), ONE_COLUMN_LAYOUT) == [("2",)]
    assert "matches both 'X' and 'x '" in get_refusal_reason(write_parquet(**{"X": [1], "x ": [2]}), ONE_COLUMN_LAYOUT)


def test_absent_optional_columns_give_null_rows():
    assert read_records(write_parquet(x=[1, 2]), FileLayout((FileField("y", optional=True),), "parquet")) == [
        (None,),
        (None,),
    ]


def test_list_of_repeated_long_string_is_refused_before_expansion():
    elements = pa.DictionaryArray.from_arrays(pa.repeat(0, 100_000), ["x" * MIB])
    data = write_parquet({"store_schema": False}, x=pa.ListArray.from_arrays([0, 100_000], elements))
    assert "a cell is over the limit" in get_refusal_reason(data, ONE_COLUMN_LAYOUT)


def test_run_length_encoded_list_is_refused_from_metadata(monkeypatch):
    monkeypatch.setattr(limits, "MIN_RATIO_CHECK_BYTES", MIB)
    assert "200 times" in get_refusal_reason(
        write_parquet(x=pa.ListArray.from_arrays([0, 200_000], pa.repeat(0, 200_000))), ONE_COLUMN_LAYOUT
    )


def test_gzipped_parquet_and_optional_columns_are_read():
    layout = replace(ONE_COLUMN_LAYOUT, fields=(FileField("y", optional=True), *ONE_COLUMN_LAYOUT.fields))
    assert read_records(gzip.compress(write_parquet(x=[1, 2])), layout) == [(None, "1"), (None, "2")]


def test_invalid_parquet_is_refused():
    assert "lacks column 'x'" in get_refusal_reason(write_parquet(y=[1]), ONE_COLUMN_LAYOUT)
    assert "cannot be written as text" in get_refusal_reason(write_parquet(x=[b"\xff"]), ONE_COLUMN_LAYOUT)
    assert "not Parquet" in get_refusal_reason("x\n1\n", ONE_COLUMN_LAYOUT)
    assert "truncated" in get_refusal_reason(write_parquet(x=[1])[:-3], ONE_COLUMN_LAYOUT)


def test_repeated_long_string_is_refused_at_size_limit():
    cells = pa.DictionaryArray.from_arrays(pa.repeat(0, 100_000), ["x" * MIB])
    assert "over the limit of 8 MiB" in get_refusal_reason(
        write_parquet(x=cells), ONE_COLUMN_LAYOUT, limits=SizeLimits(8 * MIB)
    )


@pytest.mark.parametrize(("body", "rows"), [("", []), ("1,,2\n", [("1", None, "2", UPLOAD_ID, "a.csv", 1, None)])])
def test_duckdb_reads_staged_file(tmp_path, body, rows):
    with (tmp_path / "staged").open("wb") as sink:
        write_staged_file(ingest_bytes("id,full_name,amount\n" + body, PEOPLE_LAYOUT).batches, sink)
        assert not sink.closed
    assert duckdb.connect().read_parquet(str(tmp_path / "staged")).fetchall() == rows


def test_refused_file_leaves_no_readable_parquet():
    with pytest.raises(InvalidFileError):
        write_staged_file(
            ingest_bytes(b"id,full_name,amount\n" + b"1,a,2\n" * MIB + b"\xe9").batches, sink := io.BytesIO()
        )
    with pytest.raises(pa.ArrowInvalid):
        pq.read_metadata(sink)
