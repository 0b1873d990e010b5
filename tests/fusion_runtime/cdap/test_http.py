import pytest
from google.auth.credentials import Credentials
from google.auth.exceptions import RefreshError

from fusion_runtime.cdap.client import CdapClient
from fusion_runtime.cdap.http import CdapError
from fusion_runtime.cdap.namespace_client import NamespaceClient
from fusion_runtime.credentials import get_google_credentials
from tests.fakes.cdap.server import FakeCdapServer
from tests.fakes.faulty_proxy import LOST_RESPONSE, TIMEOUT, FaultyProxy
from tests.support.cdap_documents import build_copy_pipeline


class CountingCredentials(Credentials):
    token_count = 0

    def refresh(self, request):
        self.token_count += 1
        self.token = f"token-{self.token_count}"


@pytest.fixture
def proxy():
    with FakeCdapServer() as server, FaultyProxy(server.endpoint) as proxy:
        CdapClient(server.endpoint).deploy_pipeline("copier", build_copy_pipeline())
        yield proxy


@pytest.mark.parametrize("fault", [404, 429, 502, 503, LOST_RESPONSE, TIMEOUT, (404, "Problem accessing: /v3")])
def test_transient_fault_is_retried(proxy, fault):
    proxy.inject("GET", "copier", fault)
    assert (
        CdapClient(proxy.endpoint, timeout_seconds=0.5 if fault == TIMEOUT else 60).find_pipeline("copier") is not None
    )
    assert proxy.unused_rules == []


def test_exhausted_retries_report_last_response(proxy):
    proxy.inject("GET", "copier", *[503] * 100)
    with pytest.raises(CdapError, match=r"GET .*/apps/copier: HTTP 503: Error 503 That is an error\.$") as error_info:
        CdapClient(proxy.endpoint, retry_timeout_seconds=0.3).find_pipeline("copier")
    assert error_info.value.is_transient
    assert len(proxy.calls) <= 6


@pytest.mark.parametrize("status", [400, 403, 409, 500])
def test_permanent_error_is_not_retried(proxy, status):
    proxy.inject("GET", "copier", (status, "No, and here is why."))
    with pytest.raises(CdapError) as error_info:
        CdapClient(proxy.endpoint).find_pipeline("copier")
    assert error_info.value.status == status
    assert error_info.value.message == "No, and here is why."
    assert len(proxy.calls) == 1


def test_start_with_lost_response_is_not_retried(proxy):
    proxy.inject("POST", "start", LOST_RESPONSE)
    cdap = CdapClient(proxy.endpoint)
    with pytest.raises(CdapError):
        cdap.start_run("copier", {})
    assert len(cdap.list_runs("copier")) == 1


def test_start_failure_in_200_response_raises(proxy):
    proxy.inject("POST", "start", (200, '[{"statusCode": 409, "error": "Profile small is disabled"}]'))
    with pytest.raises(CdapError, match="HTTP 409: Profile small is disabled"):
        CdapClient(proxy.endpoint).start_run("copier", {})


def test_expired_or_rejected_token_is_refreshed(proxy):
    credentials = CountingCredentials()
    cdap = CdapClient(proxy.endpoint, credentials=credentials)
    cdap.list_namespaces()
    credentials.token = None
    proxy.inject("GET", "namespaces", 401)
    cdap.list_namespaces()
    assert proxy.tokens == ["Bearer token-1", "Bearer token-2", "Bearer token-3"]


def test_refresh_error_suggests_login_command(proxy):
    class RevokedCredentials(Credentials):
        def refresh(self, request):
            raise RefreshError("invalid_grant")

    with pytest.raises(CdapError, match=r"invalid_grant.*gcloud auth application-default login"):
        CdapClient(proxy.endpoint, credentials=RevokedCredentials()).list_namespaces()
    assert proxy.calls == []


def test_google_token_is_not_sent_over_plain_http(proxy, monkeypatch):
    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", "from-the-environment\n")
    CdapClient(proxy.endpoint).list_namespaces()
    CdapClient(proxy.endpoint, credentials=get_google_credentials()).list_namespaces()
    assert proxy.tokens == [None, "Bearer from-the-environment"]


def test_secure_key_is_masked_in_error(proxy):
    proxy.inject("PUT", "securekeys", (400, 'Cannot store hun"ter2 from {"data": "hun\\"ter2"}'))
    with pytest.raises(CdapError) as error_info:
        NamespaceClient(proxy.endpoint).put_key("db", 'hun"ter2', "")
    assert error_info.value.message == 'Cannot store [secret] from {"data": "[secret]"}'


def test_non_cdap_response_reports_wrong_endpoint(proxy):
    proxy.inject("GET", "namespaces", 200)
    with pytest.raises(CdapError, match="API endpoint, which ends in /api"):
        CdapClient(proxy.endpoint).list_namespaces()


@pytest.mark.parametrize("name", ["", ".", ".."])
def test_empty_or_dot_pipeline_name_raises(proxy, name):
    with pytest.raises(ValueError, match="not a name"):
        CdapClient(proxy.endpoint).delete_pipeline(name)
    assert proxy.calls == []
