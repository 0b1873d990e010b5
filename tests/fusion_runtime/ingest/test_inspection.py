import gzip
import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from fusion_runtime.ingest.inspection import ColumnDescription, FileDescription, inspect_file
from fusion_runtime.ingest.limits import InvalidFileError
from tests.support.ingestion import build_logical_type, build_record_schema, write_avro, write_parquet, write_xlsx


def inspect_bytes(data):
    return inspect_file(io.BytesIO(data))


@pytest.mark.parametrize("data", [b"id,name\n1,a\n", b"[id],[name]\n1,a\n", b"{id}\n1\n"])
def test_delimited_text_has_no_description(data):
    assert inspect_bytes(data) is None


@pytest.mark.parametrize(
    ("template", "expected_format"), [(b"%s\n%s\n", "jsonl"), (b"[%s,%s]", "json"), (b"[\n%s,\n%s\n]", "json")]
)
def test_json_objects_are_flattened(template, expected_format):
    data = template % (b'{"zip": "007", "user": {"id": 1}, "tags": []}', b'{"user": null, "hosts": {"a.b": 1}}')
    columns = [
        ColumnDescription(("zip",), None, is_text=True),
        ColumnDescription(("user", "id"), None),
        ColumnDescription(("tags",), "json"),
        ColumnDescription(("hosts",), "json"),
    ]
    assert inspect_bytes(data) == inspect_bytes(gzip.compress(data)) == FileDescription(expected_format, columns)


@pytest.mark.parametrize("options", [{}, {"indent": 2}, {"separators": (",\n", ":")}])
def test_envelope_object_is_refused(options):
    data = json.dumps({"count": 1000, "data": [{"id": 1}] * 1000}, **options) + "\n"
    with pytest.raises(InvalidFileError, match="upload only that array"):
        inspect_bytes(data.encode())


def test_parquet_columns_keep_declared_types():
    data = write_parquet(a=[{"b": Decimal("1.50")}], at=[datetime(2024, 1, 1, tzinfo=UTC)], tags=[[1]], blob=[b"\xff"])
    assert inspect_bytes(data).columns == [
        ColumnDescription(("a", "b"), "decimal", 3, 2),
        ColumnDescription(("at",), "timestamp"),
        ColumnDescription(("tags",), "json"),
        ColumnDescription(("blob",), "binary"),
    ]


def test_avro_columns_keep_declared_types():
    schema = build_record_schema("Inner", day=["null", build_logical_type("int", "date")], n="int", u=["int", "string"])
    columns = [
        ColumnDescription(("x", "day"), "date"),
        ColumnDescription(("x", "n"), "long"),
        ColumnDescription(("x", "u"), "string"),
    ]
    assert inspect_bytes(write_avro(schema, [])) == FileDescription("avro", columns)


def test_workbook_description_has_first_rows_of_each_sheet():
    data = write_xlsx(A=[[], ["id", "day"], [1, date(2024, 2, 1)]], Empty=[])
    assert inspect_bytes(data) == FileDescription("delimited", sheets={"A": [[], ["id", "day"], ["1", "2024-02-01"]]})
