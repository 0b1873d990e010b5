"""Instance lookup with Google's client library, against a fake Data Fusion API."""

import pytest

from stack.cdap.instance import InstanceNotFoundError, find_instance
from stack.errors import FusionError
from tests.fakes.data_fusion import FakeDataFusionApi


@pytest.fixture
def api(monkeypatch):
    with FakeDataFusionApi() as api:
        for name, value in api.environment.items():
            monkeypatch.setenv(name, value)
        api.add_instance(
            "acme", "europe-west1", "shared", "https://shared.example/api", enableRbac=True, type="ENTERPRISE"
        )
        yield api


def test_find_instance_retries_transient_error(api):
    api.failures.append(503)
    instance = find_instance("acme", "europe-west1", "shared")
    assert instance.path == "projects/acme/locations/europe-west1/instances/shared"
    assert instance.api_endpoint == "https://shared.example/api"
    assert instance.service_endpoint == "https://shared.example"
    assert instance.edition == "ENTERPRISE"
    assert instance.state == "ACTIVE"
    assert instance.rbac is True
    assert instance.private is False
    assert instance.created.startswith("2026-01-02 03:04:05")


@pytest.mark.parametrize(
    ("region", "name", "suggestion"),
    [("us-central1", "shared", "is in europe-west1, not in us-central1"), ("europe-west1", "shard", "mean 'shared'")],
)
def test_wrong_region_or_name_gets_suggestion(api, region, name, suggestion):
    with pytest.raises(InstanceNotFoundError, match=suggestion):
        find_instance("acme", region, name)


def test_permission_error_is_not_reported_as_not_found(api):
    api.failures.append(403)
    with pytest.raises(FusionError, match=r"cannot read .* 403") as error_info:
        find_instance("acme", "europe-west1", "shared")
    assert not isinstance(error_info.value, InstanceNotFoundError)
