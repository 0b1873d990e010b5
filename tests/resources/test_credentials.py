"""The credentials with which the stack calls its instance. `google.auth.default` is replaced in every test."""

import google.auth
import pytest
from google.auth.exceptions import DefaultCredentialsError, RefreshError
from google.oauth2.credentials import Credentials
from pulumi.output import Unknown

from fusion_runtime.credentials import get_google_credentials
from stack.resources.cdap.namespace import NamespaceProvider

NEW_INSTANCE = {"instance": "projects/acme-data/locations/us-central1/instances/fusion-dev", "endpoint": Unknown()}


@pytest.fixture(autouse=True)
def environment_without_access_token(monkeypatch):
    monkeypatch.delenv("GOOGLE_OAUTH_ACCESS_TOKEN", raising=False)


def test_default_scopes_include_email(monkeypatch):
    monkeypatch.setattr(google.auth, "default", lambda scopes: (Credentials("token", scopes=scopes), None))
    assert [scope.rpartition("/")[2] for scope in get_google_credentials().scopes] == [
        "cloud-platform",
        "userinfo.email",
    ]


def test_new_instance_preview_fails_without_default_credentials(monkeypatch):
    def raise_missing_credentials(scopes):
        raise DefaultCredentialsError("not found")

    monkeypatch.setattr(google.auth, "default", raise_missing_credentials)
    (failure,) = NamespaceProvider().check({}, NEW_INSTANCE).failures
    assert "GOOGLE_CREDENTIALS and gcp:credentials apply only to" in failure.reason
    assert NamespaceProvider().check({}, NEW_INSTANCE | {"instance": ""}).failures == []
    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", "token")
    assert NamespaceProvider().check({}, NEW_INSTANCE).failures == []


def test_new_instance_preview_fails_with_revoked_credentials(monkeypatch):
    class RevokedCredentials(Credentials):
        def refresh(self, request):
            raise RefreshError("invalid_grant")

    monkeypatch.setattr(google.auth, "default", lambda scopes: (RevokedCredentials(None), None))
    assert "invalid_grant" in NamespaceProvider().check({}, NEW_INSTANCE).failures[0].reason
