"""A fake Cloud Storage: versioned buckets in memory, and the part of the JSON API that the real client uses."""

import base64
import email
import json
import sys
import threading
import time
from bisect import bisect_left, insort
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count

import google_crc32c
from flask import Flask, Response, request

from tests.fakes.wsgi import LoopbackServer, build_google_error


@dataclass(frozen=True)
class StoredObject:
    bucket: str
    name: str
    generation: int
    created: int  # epoch microseconds, in whole milliseconds
    data: bytes
    metadata: dict = field(default_factory=dict)

    @property
    def resource(self):
        """The object's API representation, which is also the data of its event."""
        created = datetime.fromtimestamp(self.created / 1e6, UTC).isoformat(timespec="milliseconds")
        return {
            "bucket": self.bucket,
            "name": self.name,
            "generation": str(self.generation),
            "metageneration": "1",
            "size": str(len(self.data)),
            "timeCreated": created.replace("+00:00", "Z"),
            "crc32c": base64.b64encode(google_crc32c.Checksum(self.data).digest()).decode(),
            "metadata": self.metadata,
        }


class InMemoryBuckets:
    def __init__(self, now=time.time):
        self.live, self.versions = {}, {}
        self._now, self._last_generation, self._live_keys = now, 0, []

    def put(self, bucket, name, data, metadata=None, if_generation=None, age=0):
        """Store and return a new generation, or return None if the precondition `if_generation` fails."""
        live = self.live.get((bucket, name))
        if if_generation is not None and if_generation != (live.generation if live else 0):
            return None
        if not live:
            insort(self._live_keys, (bucket, name))
        created = int((self._now() - age) * 1000) * 1000
        self._last_generation = max(self._last_generation + 1, created)
        version = StoredObject(bucket, name, self._last_generation, created, data, metadata or {})
        self.live[bucket, name] = self.versions[bucket, name, version.generation] = version
        return version

    def find(self, bucket, name, generation=None):
        return self.versions.get((bucket, name, generation)) if generation else self.live.get((bucket, name))

    def delete(self, bucket, name):
        if live := self.live.pop((bucket, name), None):
            del self._live_keys[bisect_left(self._live_keys, (bucket, name))]
        return live

    def purge(self, bucket, name):
        """Remove every generation, as a lifecycle rule does."""
        self.delete(bucket, name)
        self.versions = {key: version for key, version in self.versions.items() if key[:2] != (bucket, name)}

    def list_objects(self, bucket, prefix="", start="", versions=False):
        objects, keys = (self.versions, sorted(self.versions)) if versions else (self.live, self._live_keys)
        start_index, end_index = (
            bisect_left(keys, (bucket, name)) for name in (max(prefix, start), prefix + chr(sys.maxunicode))
        )
        return [objects[key] for key in keys[start_index:end_index]]


class FakeStorageServer(LoopbackServer):
    """The API's server. Buckets in `denied` return 403.

    Live objects are mirrored to files under `directory`, if given, for the engine to read.
    """

    def __init__(self, directory=None, buckets=None):
        self.buckets, self.directory, self.denied = buckets or InMemoryBuckets(), directory, set()
        self._lock, self._uploads, self._upload_ids = threading.RLock(), {}, count()
        app = Flask(__name__)
        app.url_map.merge_slashes = False
        app.before_request(self._check_access)
        app.get("/storage/v1/b/<bucket>")(self._get_bucket)
        app.get("/storage/v1/b/<bucket>/o")(self._list_objects)
        app.route("/storage/v1/b/<bucket>/o/<path:name>", methods=["GET", "DELETE"])(self._get_or_delete_object)
        app.post("/storage/v1/b/<bucket>/o/<path:name>/rewriteTo/b/<new_bucket>/o/<path:new_name>")(self._rewrite)
        app.get("/download/storage/v1/b/<bucket>/o/<path:name>")(self._download)
        app.post("/upload/storage/v1/b/<bucket>/o")(self._upload)
        app.route("/resumable/<int:upload>", methods=["PUT", "DELETE"])(self._resume)
        super().__init__(app)
        self.url = self.endpoint

    def put(self, bucket, name, data):
        """Upload an object, and return the data of its event."""
        return self._store(bucket, {"name": name}, data.encode() if isinstance(data, str) else data, None).resource

    def get(self, bucket, name):
        return self.buckets.live[bucket, name].data

    def list_names(self, bucket, prefix=""):
        with self._lock:
            return [version.name for version in self.buckets.list_objects(bucket, prefix)]

    def _store(self, bucket, resource, data, if_generation):
        with self._lock:
            version = self.buckets.put(bucket, resource["name"], data, resource.get("metadata"), if_generation)
            if version and (path := self._get_mirror_path(version)):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
            return version

    def _get_mirror_path(self, version):
        is_file_name = all(part not in ("", ".", "..") and len(part) < 200 for part in version.name.split("/"))
        return self.directory / version.bucket / version.name if self.directory and is_file_name else None

    def _check_access(self):
        if (request.view_args or {}).get("bucket") in self.denied:
            return build_google_error(403, "The caller does not have storage.objects.get access.")
        return None

    def _get_bucket(self, bucket):
        return {"name": bucket}

    def _list_objects(self, bucket):
        prefix, start_index = request.args.get("prefix", ""), int(request.args.get("pageToken", 0))
        versions = request.args.get("versions", "").lower() == "true"
        with self._lock:
            objects = self.buckets.list_objects(bucket, prefix, request.args.get("startOffset", ""), versions)
        prefixes = set()
        if "delimiter" in request.args:
            relative_names = [version.name[len(prefix) :] for version in objects]
            prefixes = {f"{prefix}{name.partition('/')[0]}/" for name in relative_names if "/" in name}
            objects = [version for version, name in zip(objects, relative_names, strict=True) if "/" not in name]
        end_index = start_index + int(request.args.get("maxResults", 1000))
        next_page = {"nextPageToken": str(end_index)} if end_index < len(objects) else {}
        return {
            "items": [version.resource for version in objects[start_index:end_index]],
            "prefixes": sorted(prefixes),
            **next_page,
        }

    def _get_or_delete_object(self, bucket, name):
        with self._lock:
            if not (version := self.buckets.find(bucket, name, request.args.get("generation", type=int))):
                return build_google_error(404, "No such object.")
            if request.method == "GET":
                return version.resource
            self.buckets.delete(bucket, name)
            if path := self._get_mirror_path(version):
                path.unlink(missing_ok=True)
        return "", 204

    def _rewrite(self, bucket, name, new_bucket, new_name):
        """Copy an object in two requests, as a copy between locations may require."""
        data = self.buckets.find(bucket, name, int(request.args["sourceGeneration"])).data
        progress = {"totalBytesRewritten": len(data), "objectSize": len(data)}
        if "rewriteToken" not in request.args:
            return progress | {"done": False, "rewriteToken": "continue"}
        return progress | {"done": True, "resource": self._store(new_bucket, {"name": new_name}, data, None).resource}

    def _download(self, bucket, name):
        if not (version := self.buckets.find(bucket, name, request.args.get("generation", type=int))):
            return build_google_error(404, "No such object.")
        headers = {"x-goog-generation": version.generation, "x-goog-hash": f"crc32c={version.resource['crc32c']}"}
        if not request.range:
            return Response(version.data, headers=headers)
        if not (span := request.range.range_for_length(len(version.data))):
            return build_google_error(416, "The requested range cannot be satisfied.")
        headers["Content-Range"] = f"bytes {span[0]}-{span[1] - 1}/{len(version.data)}"
        return Response(version.data[span[0] : span[1]], 206, headers)

    def _upload(self, bucket):
        if_generation = request.args.get("ifGenerationMatch", type=int)
        if request.args["uploadType"] == "resumable":
            upload = next(self._upload_ids)
            self._uploads[upload] = (bucket, request.get_json(force=True), bytearray(), if_generation)
            return "", 200, {"Location": f"{self.endpoint}/resumable/{upload}?upload_id={upload}"}
        message = email.message_from_bytes(f"Content-Type: {request.content_type}\r\n\r\n".encode() + request.data)
        resource, data = (part.get_payload(decode=True) for part in message.get_payload())
        return _build_upload_response(self._store(bucket, json.loads(resource), data, if_generation))

    def _resume(self, upload):
        if request.method == "DELETE":
            del self._uploads[upload]
            return "", 499
        bucket, resource, data, if_generation = self._uploads[upload]
        data += request.get_data()
        if request.headers["Content-Range"].endswith("/*"):
            return "", 308, {"Range": f"bytes=0-{len(data) - 1}"}
        del self._uploads[upload]
        return _build_upload_response(self._store(bucket, resource, bytes(data), if_generation))


def _build_upload_response(version):
    return version.resource if version else build_google_error(412, "At least one of the preconditions did not hold.")
