"""Ownership rules, which apply to every kind of object."""

import base64
import pickletools

import pulumi
import pytest

from stack.errors import FusionError
from stack.resources.cdap.connection import Connection
from stack.resources.cdap.pipeline import Pipeline, PipelineProvider
from stack.resources.cdap.plugin_jar import PluginJar
from stack.resources.cdap.profile import Profile
from stack.resources.cdap.secure_key import SecureKey
from tests.fakes.data_fusion import FakeDataFusionApi
from tests.fakes.faulty_proxy import LOST_RESPONSE
from tests.support.cdap_documents import build_copy_pipeline, build_driver_jar
from tests.support.resources.provider_driver import ResourceDriver

EXTERNAL_CREATORS = {
    Pipeline: lambda studio: studio.deploy_pipeline("thing", build_copy_pipeline(description="theirs")),
    Profile: lambda studio: studio.put_profile("thing", "native", {"theirs": "1"}, ""),
    SecureKey: lambda studio: studio.put_key("thing", "theirs", ""),
    Connection: lambda studio: studio.put_connection("thing", {"name": "GCS"}, ""),
    PluginJar: lambda studio: studio.upload_jar("thing", "1.0.0", build_driver_jar("theirs"), [], []),
}


@pytest.fixture(params=EXTERNAL_CREATORS, ids=lambda kind: kind.__name__)
def kind(request):
    return request.param


@pytest.fixture
def resource_factory(kind, namespace_inputs, tmp_path):
    (tmp_path / "thing-1.0.0.jar").write_bytes(build_driver_jar())
    inputs = {
        Pipeline: {"document": build_copy_pipeline()},
        Profile: {"properties": {"workerNumNodes": "2"}},
        SecureKey: {"value": "hunter2"},
        Connection: {"plugin": "File", "properties": {"a": "b"}},
        PluginJar: {"jar": tmp_path / "thing-1.0.0.jar"},
    }
    return lambda **changes: ResourceDriver(kind, namespace_inputs | changes, name="thing", **inputs[kind])


def test_create_repair_drift_and_delete(kind, resource_factory, studio_client):
    resource = resource_factory()
    assert [resource.up(), resource.up(), resource.refresh().up()] == ["create", "same", "same"]
    studio_client.delete_jar("thing", "1.0.0")
    EXTERNAL_CREATORS[kind](studio_client)
    assert [resource.refresh().up(), resource.refresh().up()] == ["update", "same"]
    resource.destroy()
    assert studio_client.describe_resources() == []


def test_external_object_is_overwritten_only_when_adopted(kind, resource_factory, studio_client, proxy):
    EXTERNAL_CREATORS[kind](studio_client)
    resource = resource_factory()
    with pytest.raises(FusionError, match=r"'thing' in namespace 'default': it already exists.*under `adopt`"):
        resource.up()
    assert {method for method, _ in proxy.calls} == {"GET"}
    assert [resource.up(adopt=True), resource.refresh().up(adopt=False)] == ["create", "same"]


def test_other_stacks_object_requires_adoption_and_survives_its_destroy(resource_factory, studio_client):
    dev, prod = resource_factory(), resource_factory(owner="acme/prod")
    dev.up()
    with pytest.raises(FusionError, match="belongs to the stack acme/dev"):
        prod.up()
    prod.up(adopt=True)
    dev.destroy()
    assert prod.refresh().up() == "same"


def test_resource_rename_deletes_nothing(resource_factory, studio_client):
    old, new = resource_factory(), resource_factory()
    old.up()
    new.up()
    old.destroy()
    assert new.refresh().up() == "same"
    new.destroy()
    assert studio_client.describe_resources() == []


def test_stack_rename_keeps_objects(resource_factory):
    resource = resource_factory()
    resource.up()
    resource.namespace_inputs["owner"] = "acme/staging"
    assert [resource.up(), resource.refresh().up()] == ["update", "same"]


def test_name_change_replaces_object(resource_factory, studio_client):
    resource = resource_factory()
    resource.up()
    assert resource.up(name="other") == "replace"
    assert [description.split()[-1] for description in studio_client.describe_resources()] == ["other"]


def test_recreated_instance_is_repopulated_without_refresh(resource_factory, server, studio_client):
    resource = resource_factory()
    resource.up()
    original_resources = studio_client.describe_resources()
    server.reset()
    resource.namespace_inputs["created"] = "Tuesday"
    assert resource.up() == "update"
    assert studio_client.describe_resources() == original_resources


def test_external_deletion_is_detected_and_delete_is_idempotent(resource_factory, server):
    refreshed_resource, stale_resource = resource_factory(), resource_factory()
    refreshed_resource.up()
    stale_resource.up()
    server.reset()
    stale_resource.destroy()
    assert refreshed_resource.refresh().state is None


def test_write_with_lost_response_completes(resource_factory, proxy):
    proxy.inject("PUT", "thing$", LOST_RESPONSE)
    proxy.inject("POST", "thing$", LOST_RESPONSE)
    resource = resource_factory()
    assert [resource.up(), resource.refresh().up()] == ["create", "same"]
    assert len(proxy.unused_rules) == 1


def test_refresh_tolerates_deleted_instance_but_not_unavailable_instance(
    namespace_inputs, proxy, monkeypatch, short_retry_timeout
):
    with FakeDataFusionApi() as api:
        for name, value in api.environment.items():
            monkeypatch.setenv(name, value)
        instance = api.add_instance("acme", "europe-west1", "main", proxy.endpoint)
        pipeline = ResourceDriver(
            Pipeline, namespace_inputs | {"instance": instance}, name="copier", document=build_copy_pipeline()
        )
        pipeline.up()
        proxy.inject("GET", "", *[404] * 100)
        with pytest.raises(FusionError, match="HTTP 404"):
            pipeline.refresh()
        api.instances.clear()
        assert pipeline.refresh().state is None


def test_unknown_endpoint_plans_replacement(namespace_inputs):
    old_state = ResourceDriver(
        Pipeline, namespace_inputs, name="copier", document=build_copy_pipeline()
    ).declare_inputs()
    unknown = pulumi.output.UNKNOWN
    assert PipelineProvider().diff("id", old_state, old_state | {"endpoint": unknown}).replaces == ["endpoint"]


def test_unknown_preference_plans_update(namespace_inputs):
    old_state = ResourceDriver(
        Pipeline, namespace_inputs, name="copier", document=build_copy_pipeline()
    ).declare_inputs()
    unknown = pulumi.output.UNKNOWN
    diff = PipelineProvider().diff("id", old_state, old_state | {"preferences": {"a": unknown}})
    assert diff.changes is not False
    assert not diff.replaces


def test_pickled_provider_contains_only_its_name(resource_factory):
    payload = base64.b64decode(resource_factory().declare_inputs()["__provider"])
    module, name = [value for _, value, _ in pickletools.genops(payload) if isinstance(value, str)]
    assert module.startswith("stack.resources.cdap.")
    assert name.endswith("Provider")
