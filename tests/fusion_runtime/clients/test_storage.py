"""Contract tests of the real client, on our fake and on fake-gcs-server, and of the simulated storage."""

import base64
import gzip
import random
import uuid
from functools import partial

import pytest
import requests

from fusion_runtime.clients import storage as storage_module
from fusion_runtime.clients.errors import ServiceError
from fusion_runtime.contract.staged_schema import FileField, FileLayout
from fusion_runtime.ingest.formats.parquet.files import write_staged_file
from fusion_runtime.ingest.reader import ingest_file
from tests.fakes.simulated.storage import SimulatedStorage
from tests.fakes.simulated.timeline import Timeline
from tests.fakes.storage import FakeStorageServer
from tests.support.storage_client import create_storage_client


@pytest.fixture(params=["fake", "simulated", pytest.param("fake-gcs-server", marks=pytest.mark.real)])
def storage_and_bucket(request, monkeypatch):
    bucket = f"test-{uuid.uuid4().hex}"
    if request.param == "simulated":
        yield SimulatedStorage(Timeline(random.Random())), bucket
    elif request.param == "fake":
        with FakeStorageServer() as server:
            yield create_storage_client(monkeypatch, server.url), bucket
    else:
        url = request.getfixturevalue("gcs_url")
        requests.post(f"{url}/storage/v1/b", json={"name": bucket, "versioning": {"enabled": True}}).raise_for_status()
        yield create_storage_client(monkeypatch, url), bucket


def test_write_requires_matching_generation(storage_and_bucket):
    storage, bucket = storage_and_bucket
    assert storage.read_text(bucket, "a") is None
    assert [storage.write_text(bucket, "a", text) for text in ("é", "second")] == [True, False]
    text, generation = storage.read_text(bucket, "a")

    assert [storage.write_text(bucket, "a", text, generation=generation) for text in ("third", "fourth")] == [
        True,
        False,
    ]
    assert text == "é"
    assert storage.read_text(bucket, "a")[0] == "third"


def test_listing_supports_metadata_prefixes_and_start_offset(storage_and_bucket):
    storage, bucket = storage_and_bucket
    for name in ("q/b/2", "q/b/1", "q/a/1", "r/1"):
        storage.write_text(bucket, name, f"é {name}", copy_to_metadata=True)
    for _ in range(2):
        storage.delete_object(bucket, "r/1")

    assert [stored_object.inline_text for stored_object in storage.list_objects(bucket, "q/b/")] == [
        "é q/b/1",
        "é q/b/2",
    ]
    assert [stored_object.name for stored_object in storage.list_objects(bucket, "", "q/b/2")] == ["q/b/2"]
    assert sorted(storage.list_prefixes(bucket, "q/")) == ["a", "b"]
    assert storage.find_object(bucket, "q/a/1").inline_text == "é q/a/1"
    assert storage.find_object(bucket, "r/1") is None


def test_overwritten_generation_is_listed_and_readable(storage_and_bucket):
    storage, bucket, name = *storage_and_bucket, "in/${a} [1]?#é.csv"
    storage.write_text(bucket, name, "old")
    old_version = storage.find_object(bucket, name)
    storage.write_text(bucket, name, "new", generation=old_version.generation)

    page, token = storage.list_versions_page(bucket, "")
    with storage.open_reader(bucket, name, old_version.generation) as stream:
        assert stream.read(100) == b"old"
    assert len(page) == 2
    assert token == ""
    assert old_version in page
    assert storage.find_object(bucket, name, old_version.generation) == old_version
    assert storage.find_object(bucket, name, old_version.generation - 1) is None


def test_copy_uses_requested_generation(storage_and_bucket):
    storage, bucket = storage_and_bucket
    storage.write_text(bucket, "in/a.csv", "old")
    old_version = storage.find_object(bucket, "in/a.csv")
    storage.write_text(bucket, "in/a.csv", "new", generation=old_version.generation)

    storage.copy_object(bucket, "in/a.csv", old_version.generation, bucket, "staged/a.csv")
    assert storage.read_text(bucket, "staged/a.csv")[0] == "old"


def test_chunked_write_is_atomic(storage_and_bucket, monkeypatch):
    monkeypatch.setattr(storage_module, "_CHUNK_BYTES", 256 * 1024)
    (storage, bucket), data = storage_and_bucket, random.randbytes(700_000)
    with storage.open_writer(bucket, "whole") as sink:
        sink.write(data)
    with pytest.raises(LookupError), storage.open_writer(bucket, "cut") as sink:
        sink.write(data)
        raise LookupError

    [complete_object] = storage.list_objects(bucket, "")
    with storage.open_reader(bucket, "whole", complete_object.generation) as stream:
        assert b"".join(iter(lambda: stream.read(100_000), b"")) == data


def test_listing_is_paginated_and_403_is_service_error(monkeypatch):
    monkeypatch.setattr(storage_module, "PAGE_SIZE", 2)
    with FakeStorageServer() as server:
        storage = create_storage_client(monkeypatch, server.url)
        for name in "abc":
            server.put("bucket", name, "")
        first_page, token = storage.list_versions_page("bucket", "")
        second_page, last_token = storage.list_versions_page("bucket", token)
        assert [stored_object.name for stored_object in first_page + second_page] == ["a", "b", "c"]
        assert last_token == ""

        server.denied.add("bucket")
        with pytest.raises(ServiceError, match="403"):
            storage.read_text("bucket", "a")


@pytest.mark.parametrize("compress", [bytes, partial(gzip.compress, compresslevel=0)], ids=["plain", "gzip"])
def test_interrupted_read_is_service_error(monkeypatch, compress):
    monkeypatch.setattr(storage_module, "_CHUNK_BYTES", 256 * 1024)
    with FakeStorageServer() as server:
        storage, lines = (
            create_storage_client(monkeypatch, server.url),
            base64.encodebytes(random.randbytes(12_000_000)),
        )
        generation = int(server.put("in", "a.csv", compress(b"note\n" + lines))["generation"])
        with pytest.raises(ServiceError), storage.open_reader("in", "a.csv", generation) as stream:
            ingested = ingest_file(stream, layout=FileLayout((FileField("note"),)), upload_id="u", file_name="a.csv")
            server.denied.add("in")
            with storage.open_writer("state", "staged") as sink:
                write_staged_file(ingested.batches, sink)

        assert server.list_names("state") == []
