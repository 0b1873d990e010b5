"""Fixtures for the real servers. Each server starts on first use and lasts for the test session."""

import os
import uuid

import pytest
import requests

from fusion_runtime.cdap.client import CdapClient
from tests.support.real.servers import run_cdap_server, run_gcs_server
from tests.support.real.wrangler import WranglerOracle


@pytest.fixture(scope="session")
def cdap_url(tmp_path_factory):
    if existing_url := os.environ.get("FUSION_CDAP_URL"):
        yield existing_url
        return
    with run_cdap_server(tmp_path_factory.mktemp("cdap")) as url:
        yield url


@pytest.fixture(scope="module")
def cdap_namespace(cdap_url):
    name = f"test_{uuid.uuid4().hex[:12]}"
    requests.put(f"{cdap_url}/v3/namespaces/{name}", timeout=120).raise_for_status()
    return name


@pytest.fixture(scope="module")
def real_cdap(cdap_url, cdap_namespace):
    return CdapClient(cdap_url, cdap_namespace)


@pytest.fixture(scope="session")
def gcs_url(tmp_path_factory):
    with run_gcs_server(tmp_path_factory.mktemp("gcs")) as url:
        yield url


@pytest.fixture(scope="session")
def wrangler_oracle():
    with WranglerOracle() as oracle:
        yield oracle


@pytest.fixture(scope="session")
def allowlist_oracle():
    with WranglerOracle(allowlist=True) as oracle:
        yield oracle
