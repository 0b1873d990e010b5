import pytest

from fusion_runtime.cdap.namespace_client import NamespaceClient
from stack.errors import FusionError
from stack.resources.cdap.namespace import Namespace
from tests.support.cdap_documents import build_copy_pipeline
from tests.support.resources.provider_driver import ResourceDriver


@pytest.fixture
def team_client(server):
    return NamespaceClient(server.endpoint, "team")


@pytest.fixture
def namespace_factory(namespace_inputs):
    return lambda **inputs: ResourceDriver(Namespace, namespace_inputs | {"name": "team"}, **inputs)


def test_create_retries_until_instance_is_ready(namespace_factory, proxy, team_client):
    proxy.inject("GET", "default/artifacts", 404, 403, (200, "[]"))
    namespace_factory().up()
    assert proxy.unused_rules == []
    assert team_client.list_namespaces() == ["default", "team"]


@pytest.mark.parametrize(
    ("status", "message"), [(503, r"does not accept pipelines after 0\.3 s.*: Not yet"), (403, "HTTP 403: Not yet")]
)
def test_readiness_timeout_reports_last_response(namespace_factory, proxy, short_retry_timeout, status, message):
    proxy.inject("GET", "artifacts", *[(status, "Not yet")] * 100)
    with pytest.raises(FusionError, match=message):
        namespace_factory().up()


def test_empty_namespace_is_deleted_after_resource_rename(namespace_factory, team_client):
    old, new = namespace_factory(preferences={"a": "1"}), namespace_factory(preferences={"a": "1"})
    old.up()
    new.up()
    old.destroy()
    assert new.refresh().up() == "same"
    assert team_client.get_preferences()["a"] == "1"
    new.destroy()
    assert team_client.list_namespaces() == ["default"]


@pytest.mark.parametrize(
    ("create_object", "description"),
    [
        (lambda team: team.deploy_pipeline("theirs", build_copy_pipeline()), "pipeline theirs"),
        (lambda team: team.put_key("theirs", "x", ""), "secure key theirs"),
        (lambda team: team.update_preferences({"theirs": "x"}), "preference theirs"),
    ],
)
def test_namespace_with_external_objects_is_retained_and_released(
    namespace_factory, team_client, capsys, create_object, description
):
    namespace = namespace_factory(preferences={"ours": "1"})
    namespace.up()
    create_object(team_client)
    namespace.destroy()
    assert team_client.describe_resources() == [description]
    assert f"Namespace 'team' was not deleted, because it contains {description}." in capsys.readouterr().err
    assert namespace_factory(owner="acme/prod").up() == "create"


@pytest.mark.parametrize(("method", "path"), [("GET", "drafts"), ("DELETE", "unrecoverable")])
def test_namespace_is_retained_if_inspection_or_deletion_fails(namespace_factory, proxy, team_client, method, path):
    namespace = namespace_factory()
    namespace.up()
    proxy.inject(method, path, (403, "Not allowed"))
    namespace.destroy()
    assert team_client.list_namespaces() == ["default", "team"]
    assert team_client.describe_resources() == []


@pytest.mark.parametrize("name", ["default", "team"])
def test_preexisting_namespace_is_restored_on_destroy(namespace_factory, server, team_client, name):
    team_client.create_namespace("Made by a person.")
    namespace = namespace_factory(name=name, preferences={"ours": "1"})
    namespace.up()
    namespace.destroy()
    assert team_client.list_namespaces() == ["default", "team"]
    assert NamespaceClient(server.endpoint, name).describe_resources() == []


@pytest.mark.parametrize("name", ["default", "team"])
def test_second_stack_requires_shared_flag_and_survives_first(namespace_factory, name):
    dev, prod = namespace_factory(name=name), namespace_factory(name=name, owner="acme/prod")
    dev.up()
    with pytest.raises(FusionError, match=r"belongs to the stack acme/dev.*shared_namespace"):
        prod.up()
    prod.up(shared=True)
    assert dev.refresh().up() == "same"
    dev.destroy()
    assert prod.refresh().up() == "same"


def test_only_declared_preferences_are_managed(namespace_factory, team_client):
    namespace = namespace_factory(preferences={"kept": "1", "dropped": "1"})
    namespace.up()
    team_client.update_preferences({"theirs": "1"})
    assert namespace.refresh().up() == "same"
    team_client.update_preferences({"kept": "edited"})
    assert namespace.refresh().up() == "update"
    assert team_client.get_preferences()["kept"] == "1"
    namespace.up(preferences={"kept": "2"})
    assert team_client.get_preferences().keys() == {"kept", "theirs", "fusion.owner"}
