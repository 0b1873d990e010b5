"""Each format, read through Google's client from the fake Cloud Storage."""

import pytest

from fusion_runtime.contract.staged_schema import FileField, FileLayout
from fusion_runtime.ingest.reader import ingest_file
from tests.fakes.storage import FakeStorageServer
from tests.support.ingestion import collect_records, write_avro, write_parquet, write_xlsx
from tests.support.storage_client import create_storage_client

FILES = {
    "delimited": write_xlsx(A=[["x"], [1], [2]]),
    "parquet": write_parquet(x=[1, 2]),
    "avro": write_avro("long", [1, 2]),
    "json": b'[{"x": 1}, {"x": 2}]',
    "jsonl": b'{"x": 1}\n{"x": 2}\n',
}


@pytest.mark.parametrize("file_format", FILES)
def test_bucket_object_matches_local_file(file_format, monkeypatch):
    with FakeStorageServer() as server:
        storage = create_storage_client(monkeypatch, server.url)
        with storage.open_writer("uploads", "a") as sink:
            sink.write(FILES[file_format])
        with storage.open_reader("uploads", "a", storage.find_object("uploads", "a").generation) as stream:
            ingested = ingest_file(
                stream, layout=FileLayout((FileField("x"),), file_format), upload_id="u", file_name="a"
            )
            assert collect_records(ingested) == [("1",), ("2",)]
