"""A server for one entry point of the function, under functions-framework as on Cloud Run."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import requests

from tests.support.corpus import ROOT

FUNCTION_SOURCE_DIRECTORY = ROOT / "function_src"
FINALIZED_EVENT_TYPE = "google.cloud.storage.object.v1.finalized"


@dataclass(frozen=True)
class ServedFunction:
    url: str
    log_path: Path

    def send_upload_event(self, data, event_type=FINALIZED_EVENT_TYPE):
        """Deliver an object's event in binary mode, as Eventarc does."""
        headers = {
            "ce-id": uuid.uuid4().hex,
            "ce-specversion": "1.0",
            "ce-type": event_type,
            "ce-source": f"//storage.googleapis.com/projects/_/buckets/{data.get('bucket')}",
        }
        return requests.post(self.url, json=data, headers=headers, timeout=300)

    def send_tick(self):
        return requests.post(self.url, timeout=300)

    @property
    def log(self):
        return self.log_path.read_text()

    @property
    def log_entries(self):
        return [json.loads(line) for line in self.log.splitlines() if line.startswith('{"severity"')]


@contextmanager
def serve_function(source_directory, target, env, python=sys.executable):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = ["--target", target, "--host", "127.0.0.1", "--port", str(port)]
    environment = os.environ | {"GOOGLE_OAUTH_ACCESS_TOKEN": "test-token", "WORKERS": "1"} | env
    with tempfile.NamedTemporaryFile() as output:
        process = subprocess.Popen(
            [python, "-m", "functions_framework", *options],
            cwd=source_directory,
            env=environment,
            stdout=output,
            stderr=output,
        )
        try:
            function = ServedFunction(f"http://127.0.0.1:{port}", Path(output.name))
            _wait_until_listening(process, port, function)
            yield function
        finally:
            process.terminate()
            process.wait()


def _wait_until_listening(process, port, function):
    deadline = time.monotonic() + 120
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        assert process.poll() is None and time.monotonic() < deadline, function.log
        time.sleep(0.05)
