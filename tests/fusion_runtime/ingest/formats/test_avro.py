import io
import json
import zlib
from datetime import UTC, date, datetime, time
from decimal import Decimal

import fastavro
import pyarrow as pa
import pytest
from fastavro.read import HEADER_SCHEMA

from fusion_runtime.contract.staged_schema import FileField, FileLayout
from fusion_runtime.ingest.formats.avro import container
from fusion_runtime.ingest.limits import MIB
from tests.support.ingestion import (
    build_logical_type,
    build_record_schema,
    get_refusal_reason,
    read_records,
    write_avro,
)

ONE_COLUMN_LAYOUT = FileLayout((FileField("x", decimal_mark=","),), "avro")
SYNC = bytes(range(16))


def encode_value(schema, value):
    fastavro.schemaless_writer(file := io.BytesIO(), schema, value)
    return file.getvalue()


def build_container(value_type, record_count=0, block=b"", codec="null"):
    metadata = {"avro.schema": json.dumps(build_record_schema(x=value_type)).encode(), "avro.codec": codec.encode()}
    header = encode_value(HEADER_SCHEMA, {"magic": b"Obj\x01", "meta": metadata, "sync": SYNC})
    return header + encode_value("long", record_count) + encode_value("bytes", block) + SYNC


@pytest.mark.parametrize(
    ("value_type", "value", "expected"),
    [
        ("long", 2**63 - 1, "9223372036854775807"),
        ("float", 0.1, "0,1"),
        ("double", 1e-7, "0,0000001"),
        ("double", 5.0, "5"),
        ("boolean", True, "true"),
        ("string", "1.5", "1.5"),
        (["null", "string"], None, None),
        (["int", "string"], 7, "7"),
        ("bytes", b"\xff\x00", "/wA="),
        ({"type": "enum", "name": "E", "symbols": ["A", "B"]}, "B", "B"),
        (build_logical_type("bytes", "decimal", precision=38, scale=9), Decimal(0), "0,000000000"),
        (build_logical_type("bytes", "decimal", precision=38, scale=1), Decimal(f"-{'9' * 37}.5"), f"-{'9' * 37},5"),
        (build_logical_type("int", "date"), date(9999, 12, 31), "9999-12-31"),
        (build_logical_type("int", "date"), 2**31 - 1, "<2147483647 days from 1970>"),
        (build_logical_type("int", "time-millis"), time(3, 1, 0, 500_000), "03:01:00.5"),
        (build_logical_type("long", "timestamp-millis"), datetime(1969, 12, 31, 1, tzinfo=UTC), "1969-12-31T01:00:00Z"),
        (build_logical_type("long", "local-timestamp-micros"), 1, "1970-01-01T00:00:00.000001"),
        (build_logical_type("long", "timestamp-nanos"), 1, "1970-01-01T00:00:00.000000001Z"),
        (build_logical_type("long", "unknown"), 1, "1"),
        ({"type": "map", "values": {"type": "array", "items": "float"}}, {"a": [0.1]}, '{"a":[0.1]}'),
    ],
)
def test_values_are_formatted_for_column(value_type, value, expected):
    assert read_records(write_avro(value_type, [value]), ONE_COLUMN_LAYOUT) == [(expected,)]


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize("codec", ["null", "deflate", "bzip2", "xz", "zstandard"])
def test_all_codecs_are_read_across_blocks(codec):
    data = write_avro("long", range(300), codec=codec, sync_interval=100)
    assert read_records(data, ONE_COLUMN_LAYOUT) == [(str(number),) for number in range(300)]


def test_snappy_checksum_is_verified():
    block = encode_value("string", "x" * 300)
    compressed = pa.compress(block, "snappy", asbytes=True)
    data = build_container("string", 1, compressed + zlib.crc32(block).to_bytes(4), "snappy")
    assert read_records(data, ONE_COLUMN_LAYOUT) == [("x" * 300,)]
    assert "checksum" in get_refusal_reason(
        build_container("string", 1, compressed + bytes(4), "snappy"), ONE_COLUMN_LAYOUT
    )


def test_paths_resolve_through_named_types():
    point = {**build_record_schema("Point", lat="double"), "namespace": "geo"}
    data = write_avro(build_record_schema("Trip", start=point, end=["null", "geo.Point"]), [{"start": {"lat": 1.5}}])
    fields = (
        FileField("a", path="x.start.lat"),
        FileField("b", path="x.end.lat"),
        FileField("c", path="x.start", is_json=True),
    )
    assert read_records(data, FileLayout(fields, "avro")) == [("1.5", None, '{"lat":1.5}')]
    assert "the nearest path is 'x.end.lat'" in get_refusal_reason(
        data, FileLayout((FileField("a", path="x.end.lta"),), "avro")
    )


def test_columns_are_validated_without_records():
    assert read_records(write_avro("long", []), ONE_COLUMN_LAYOUT) == []
    assert "lacks column 'y'" in get_refusal_reason(write_avro("long", []), FileLayout((FileField("y"),), "avro"))


def test_corrupt_file_is_refused():
    data = write_avro("string", ["alder", "birch"], sync_marker=SYNC)
    header_length = data.index(SYNC) + len(SYNC)
    for length in (*range(4, header_length, 9), *range(header_length + 1, len(data))):
        assert "corrupt" in get_refusal_reason(data[:length], ONE_COLUMN_LAYOUT)
    assert "corrupt" in get_refusal_reason(data[:-1] + b"x", ONE_COLUMN_LAYOUT)
    assert "corrupt" in get_refusal_reason(build_container("long", 1, b"\x02\x02"), ONE_COLUMN_LAYOUT)
    assert "not an Avro" in get_refusal_reason("x\n1\n", ONE_COLUMN_LAYOUT)
    assert "codec 'lzo'" in get_refusal_reason(build_container("long", codec="lzo"), ONE_COLUMN_LAYOUT)
    assert "`format` to `avro`" in get_refusal_reason(data)


def test_oversized_block_or_record_is_refused(monkeypatch):
    assert "a record is over the limit" in get_refusal_reason(
        write_avro("string", ["x" * (3 * MIB)], codec="deflate"), ONE_COLUMN_LAYOUT
    )
    monkeypatch.setattr(container, "MAX_BLOCK_BYTES", MIB)
    for codec in ("null", "deflate", "bzip2", "zstandard"):
        assert "block is over the limit" in get_refusal_reason(
            write_avro("string", ["x" * MIB], codec=codec), ONE_COLUMN_LAYOUT
        )
    assert "block is over the limit" in get_refusal_reason(
        build_container("long", 1, b"\xff\xff\xff\x7f0000", "snappy"), ONE_COLUMN_LAYOUT
    )


def test_schema_with_unbounded_expansion_is_refused():
    assert "values per byte" in get_refusal_reason(
        build_container({"type": "array", "items": "null"}), ONE_COLUMN_LAYOUT
    )
    assert "over the limit" in get_refusal_reason(build_container("null", 2**60), ONE_COLUMN_LAYOUT)
    nested_schema = {"type": "array", "items": build_record_schema("A", a=build_record_schema("B", b="int"), c="null")}
    block = encode_value("long", MIB) + bytes(MIB + 1)
    assert "a record is over the limit of 512 KiB" in get_refusal_reason(
        build_container(nested_schema, 1, block), ONE_COLUMN_LAYOUT
    )
    assert "recursive" in get_refusal_reason(build_container(["null", "Row"]), ONE_COLUMN_LAYOUT)
    exponential_schema = build_record_schema("T0")
    for level in range(1, 30):
        exponential_schema = build_record_schema(f"T{level}", a=exponential_schema, b=f"T{level - 1}")
    assert "50,000 types" in get_refusal_reason(build_container(exponential_schema), ONE_COLUMN_LAYOUT)
