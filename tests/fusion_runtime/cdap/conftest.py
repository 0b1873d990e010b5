import json
import threading
import uuid
from pathlib import Path

import pytest

from fusion_runtime.cdap.namespace_client import NamespaceClient
from tests.fakes.cdap.server import FakeCdapServer


def copy_lines(document, arguments):
    """Emulate Spark's run of the pipeline from `build_copy_pipeline`."""
    source = Path(arguments["input"].removeprefix("file://"))
    if not source.exists():
        raise FileNotFoundError(f"Input path {source} does not exist")
    lines = source.read_text().splitlines()
    target = Path(arguments["output"].removeprefix("file://"))
    target.mkdir()
    (target / "part-r-00000").write_text("".join(json.dumps({"body": line}) + "\n" for line in lines))
    return {"read": (len(lines), len(lines), 0), "write": (len(lines), len(lines), 0)}


@pytest.fixture(scope="module", params=["fake", pytest.param("real", marks=pytest.mark.real)])
def endpoint(request):
    if request.param == "real":
        yield request.getfixturevalue("cdap_url")
        return

    def run_pipeline(document, arguments):
        if arguments["input"].endswith("sleep.txt"):
            Path(Path(arguments["input"].removeprefix("file://")).read_text()).touch()
            teardown_event.wait()
        return copy_lines(document, arguments)

    teardown_event = threading.Event()
    with FakeCdapServer(run_pipeline) as server:
        yield server.endpoint
    teardown_event.set()


@pytest.fixture(scope="module")
def cdap(endpoint):
    """Yield a client in a new namespace, on the fake and on the real server."""
    client = NamespaceClient(endpoint, f"contract_{uuid.uuid4().hex[:12]}")
    client.create_namespace("For one test module.")
    yield client
    client.delete_namespace()
