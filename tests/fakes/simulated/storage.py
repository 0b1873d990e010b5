"""A fake `StorageClient` on in-memory buckets, in simulated time."""

import io
from collections import Counter
from contextlib import contextmanager

from fusion_runtime.clients.errors import ServiceError
from fusion_runtime.clients.storage import PAGE_SIZE, StoredObject
from tests.fakes.storage import InMemoryBuckets


class SimulatedStorage:
    """A storage client whose `metrics` count calls, listed objects, and writes over 1 per second to one object."""

    def __init__(self, timeline):
        self.timeline, self.buckets = timeline, InMemoryBuckets(timeline.now)
        self.page_size, self.metrics, self.on_change = PAGE_SIZE, Counter(), lambda name, text: None

    def read_text(self, bucket, name):
        version = self._simulate_call(lambda: self.buckets.find(bucket, name))
        return (version.data.decode(), version.generation) if version else None

    def write_text(self, bucket, name, text, *, generation=0, copy_to_metadata=False):
        def try_write():
            live_version = self.buckets.find(bucket, name)
            is_overwrite = live_version and live_version.generation == generation
            if is_overwrite and self.timeline.time - live_version.created / 1e6 < 1:
                self.metrics["throttled"] += 1
                return None
            metadata = {"fusion": text} if copy_to_metadata else {}
            new_version = self.buckets.put(bucket, name, text.encode(), metadata, generation)
            if new_version:
                self.on_change(name, text)
            return bool(new_version)

        # The client library retries after a 429 or a lost response, and may then conflict with its own first write.
        while (is_written := self._simulate_call(try_write)) is None or self.timeline.should_inject("write sent twice"):
            self.timeline.sleep(1)
        return is_written

    def delete_object(self, bucket, name):
        self._simulate_call(lambda: self.buckets.delete(bucket, name) and self.on_change(name, None))

    def copy_object(self, bucket, name, generation, new_bucket, new_name):
        self._simulate_call(
            lambda: self.buckets.put(new_bucket, new_name, self.buckets.find(bucket, name, generation).data)
        )

    def find_object(self, bucket, name, generation=None):
        version = self._simulate_call(lambda: self.buckets.find(bucket, name, generation))
        return _to_stored_object(version) if version else None

    def list_objects(self, bucket, prefix, start_offset=None):
        versions = self._simulate_call(lambda: self.buckets.list_objects(bucket, prefix, start_offset or ""))
        return self._build_listing(versions)

    def list_prefixes(self, bucket, prefix):
        versions = self._simulate_call(lambda: self.buckets.list_objects(bucket, prefix))
        return sorted({version.name[len(prefix) :].partition("/")[0] for version in versions})

    def list_versions_page(self, bucket, page_token):
        versions = self._simulate_call(lambda: self.buckets.list_objects(bucket, versions=True))
        tokens = [f"{version.name}\0{version.generation}" for version in versions]
        start_index = sum(token < page_token for token in tokens)
        end_index = start_index + self.page_size
        next_token = tokens[end_index] if end_index < len(tokens) else ""
        return self._build_listing(versions[start_index:end_index]), next_token

    @contextmanager
    def open_reader(self, bucket, name, generation):
        yield io.BytesIO(self._simulate_call(lambda: self.buckets.find(bucket, name, generation)).data)

    @contextmanager
    def open_writer(self, bucket, name):
        yield (sink := io.BytesIO())
        self._simulate_call(lambda: self.buckets.put(bucket, name, sink.getvalue()))

    def _simulate_call(self, operation):
        self.metrics["calls"] += 1
        return self.timeline.simulate_call(operation, ServiceError("Cloud Storage: 503"))

    def _build_listing(self, versions):
        self.metrics["listed"] += len(versions)
        return [_to_stored_object(version) for version in versions]


def _to_stored_object(version):
    metadata_text = version.metadata.get("fusion", "")
    return StoredObject(version.name, version.generation, version.created, metadata_text, len(version.data))
