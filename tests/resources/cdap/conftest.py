import threading

import pytest

from fusion_runtime.cdap.namespace_client import NamespaceClient
from tests.fakes.cdap.server import FakeCdapServer
from tests.fakes.faulty_proxy import FaultyProxy


@pytest.fixture
def server():
    """A fake CDAP server whose runs last until they are stopped."""
    teardown_event = threading.Event()
    with FakeCdapServer(lambda document, arguments: teardown_event.wait() and {}) as server:
        yield server
    teardown_event.set()


@pytest.fixture
def proxy(server):
    with FaultyProxy(server.endpoint) as proxy:
        yield proxy


@pytest.fixture
def studio_client(server):
    """A client of the default namespace that bypasses the proxy, as a user of Studio does."""
    return NamespaceClient(server.endpoint)


@pytest.fixture
def namespace_inputs(proxy):
    return {"endpoint": proxy.endpoint, "name": "default", "owner": "acme/dev", "created": "Monday"}


@pytest.fixture
def short_retry_timeout(monkeypatch):
    """A short retry timeout, for tests that wait until a provider times out."""
    monkeypatch.setenv("FUSION_CDAP_PATIENCE", "0.03")
