"""Network guards that apply to every test."""

import ipaddress
import os
import socket

import pytest

pytest_plugins = ["tests.support.real.fixtures"]

# Inherited by every child process, so that a Google library that looks for credentials finds a closed port.
os.environ.update(NO_GCE_CHECK="true", GCE_METADATA_HOST="127.0.0.1:9", GCE_METADATA_IP="127.0.0.1:9")


@pytest.fixture(autouse=True, scope="session")
def loopback_only():
    resolve, connect = socket.getaddrinfo, socket.socket.connect

    def check_host(host):
        try:
            is_loopback = host in (None, "localhost") or ipaddress.ip_address(host).is_loopback
        except ValueError:
            is_loopback = False
        assert is_loopback, f"a test connected to the non-loopback host {host}"

    def resolve_loopback_only(host, *args, **kwargs):
        check_host(host)
        return resolve(host, *args, **kwargs)

    def connect_loopback_only(self, address):
        if self.family != socket.AF_UNIX:
            check_host(address[0])
        return connect(self, address)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", resolve_loopback_only)
        patch.setattr(socket.socket, "connect", connect_loopback_only)
        yield
