"""The Google plugins' storage code, run against fake-gcs-server with the paths that the compiler generates."""

import gzip
import json
import os
import re
import subprocess
import threading
import uuid
from contextlib import contextmanager, nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests
from google.auth.credentials import AnonymousCredentials
from google.cloud import storage

from stack.cdap.graph import read_graph
from stack.cdap.macros import expand_macros
from tests.support.conformance_specs import compile_conformance_spec
from tests.support.real import tools
from tests.support.real.java_programs import build_java_command
from tests.support.real.servers import CLOSED_ADDRESS

pytestmark = pytest.mark.conformance

PROVIDED_JARS = (
    "cdap-api-*",
    "cdap-error-api-*",
    "hadoop-common-*",
    "hadoop-auth-*",
    "hadoop-shaded-*",
    "slf4j-api-*",
    "commons-*",
)
PROVIDED_JARS += ("woodstox-*", "stax2-*", "log4j-over-*", "htrace-*", "re2j-*", "gson-*", "tephra-api-*")
PERMISSIONS = {
    "storage.buckets.create": "POST /storage/v1/b",
    "storage.buckets.get": "GET /storage/v1/b/[^/]+",
    "storage.objects.list": "GET /storage/v1/b/[^/]+/o",
    "storage.objects.get": "GET /storage/v1/b/[^/]+/o/.+",
    "storage.objects.create": "POST /storage/v1/b/[^/]+/o/.+/rewriteTo/.+",
    "storage.objects.delete": "DELETE /storage/v1/b/[^/]+/o/.+",
}


@pytest.fixture(scope="module")
def client(gcs_url):
    return storage.Client("test", AnonymousCredentials(), client_options={"api_endpoint": gcs_url})


@pytest.fixture(scope="module")
def run_plugin(gcs_url, tmp_path_factory):
    command = build_java_command(tools.find_plugin_jar("google-cloud"), ("GoogleStorage",), PROVIDED_JARS)
    directory = tmp_path_factory.mktemp("plugin")
    # GCSMove loads default credentials. It finds these, which the harness never uses.
    credentials = {"type": "authorized_user", **dict.fromkeys(("client_id", "client_secret", "refresh_token"), "none")}
    (directory / "credentials.json").write_text(json.dumps(credentials))
    environment = {"NO_GCE_CHECK": "true", "GCE_METADATA_HOST": CLOSED_ADDRESS, "CLOUDSDK_CONFIG": str(directory)}
    environment |= {"GOOGLE_APPLICATION_CREDENTIALS": "credentials.json", "GOOGLE_CLOUD_PROJECT": "test"}
    options = {"cwd": directory, "env": os.environ | environment, "capture_output": True, "text": True}

    def run_command(*arguments, url=gcs_url):
        process = subprocess.run([*command, url, *arguments], timeout=300, **options)
        if process.returncode:
            raise RuntimeError(process.stderr)
        return process.stdout.splitlines()

    return run_command


@contextmanager
def serve_with_iam(gcs_url, is_allowed):
    """Run a proxy of the storage server that responds 403 unless `is_allowed(permission)`, and yield its URL."""

    class Handler(BaseHTTPRequestHandler):
        def forward_request(self):
            path, body = self.path.partition("?")[0], b""
            while self.headers["Transfer-Encoding"] and (size := int(self.rfile.readline(), 16)):
                body += self.rfile.read(size + 2)[:-2]
            body += self.rfile.read(int(self.headers["Content-Length"] or 0))
            permission = next(
                name for name, regex in PERMISSIONS.items() if re.fullmatch(regex, f"{self.command} {path}")
            )
            status, content = 403, b'{"error": {"code": 403, "message": "denied"}}'
            if is_allowed(permission):
                body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
                response = requests.request(self.command, gcs_url + self.path, data=body, timeout=60)
                status, content = response.status_code, response.content
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_DELETE = forward_request

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def get_move_properties():
    return [
        stage.properties
        for stage in read_graph(compile_conformance_spec("flights").document).stages
        if stage.plugin == "GCSMove"
    ]


def test_brace_glob_matches_only_batch_files(client, run_plugin):
    bucket = client.create_bucket(uuid.uuid4().hex)
    for name in ("a.parquet", "b.parquet", "c.parquet", "a.parquet.bak", "aa.parquet"):
        bucket.blob(f"staged/{name}").upload_from_string("rows")
    prefix = f"gs://{bucket.name}/staged"
    assert run_plugin("glob", f"{prefix}/{{a,c}}.parquet") == [f"{prefix}/a.parquet", f"{prefix}/c.parquet"]


def test_moves_keep_only_last_attempt_files(client, run_plugin):
    moves = get_move_properties()
    temporary_bucket, output_bucket = client.create_bucket("local-temporary"), client.create_bucket("local-output")
    output_bucket.blob("flights/2026-01-02/b10/part-r-00000").upload_from_string("another batch's")

    for attempt, parts in (("a1", ["part-r-00000", "part-r-00001"]), ("a2", ["part-r-00000"])):
        arguments = {"fusion.attempt": attempt, "fusion.day": "2026-01-02", "fusion.batch": "b1"}
        attempt_prefix = (
            expand_macros(moves[-1]["sourcePath"], arguments).removeprefix("gs://local-temporary/").rstrip("/")
        )
        temporary_bucket.blob(f"{attempt_prefix}_2/part-r-00000").upload_from_string("another sink's")
        for name in (*parts, "_SUCCESS"):
            temporary_bucket.blob(f"{attempt_prefix}/{name}").upload_from_string(attempt)
        for move in moves:
            run_plugin("move", expand_macros(json.dumps(move), arguments))

    assert {blob.name: blob.download_as_text() for blob in output_bucket.list_blobs()} == {
        "flights/2026-01-02/b1/_SUCCESS": "a2",
        "flights/2026-01-02/b1/part-r-00000": "a2",
        "flights/2026-01-02/b10/part-r-00000": "another batch's",
    }
    assert temporary_bucket.blob(f"{attempt_prefix}_2/part-r-00000").exists()


@pytest.mark.parametrize("may_create_buckets", [True, False])
def test_move_requires_bucket_create_permission_after_failed_lookup(client, run_plugin, gcs_url, may_create_buckets):
    """Cover the bucket creation that versions 0.23.1 to 0.24.3 always attempt, and later ones after a failed lookup."""
    bucket = client.create_bucket(uuid.uuid4().hex)
    bucket.blob("from/part").upload_from_string("rows")
    move = get_move_properties()[-1] | {
        "sourcePath": f"gs://{bucket.name}/from/",
        "destPath": f"gs://{bucket.name}/to/",
    }
    requested_permissions = []

    def is_allowed(permission):
        requested_permissions.append(permission)
        return len(requested_permissions) > 1 and (may_create_buckets or permission != "storage.buckets.create")

    expectation = nullcontext() if may_create_buckets else pytest.raises(RuntimeError, match="403 Forbidden")
    with serve_with_iam(gcs_url, is_allowed) as url, expectation:
        run_plugin("move", json.dumps(move), url=url)

    assert requested_permissions[:2] == ["storage.buckets.get", "storage.buckets.create"]
    assert [blob.name for blob in bucket.list_blobs()] == ["to/part" if may_create_buckets else "from/part"]
