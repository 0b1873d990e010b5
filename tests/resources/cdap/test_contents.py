"""Behavior that is specific to profiles, secure keys, connections and jars."""

import json

import pytest

from stack.errors import FusionError
from stack.plan.cluster import build_profile_properties
from stack.plan.settings import Config
from stack.resources.cdap.connection import Connection
from stack.resources.cdap.plugin_jar import PluginJar
from stack.resources.cdap.profile import Profile
from stack.resources.cdap.secure_key import SecureKey
from tests.support.cdap_documents import build_driver_jar
from tests.support.resources.provider_driver import ResourceDriver


@pytest.fixture
def jar(namespace_inputs, tmp_path):
    (tmp_path / "shop-jdbc-4.2.jar").write_bytes(build_driver_jar())
    return ResourceDriver(
        PluginJar, namespace_inputs, jar=tmp_path / "shop-jdbc-4.2.jar", jdbc_driver="org.example.Driver"
    )


def test_disabled_profile_is_reenabled(namespace_inputs, studio_client):
    profile = ResourceDriver(Profile, namespace_inputs, name="small", properties={})
    profile.up()
    studio_client.http.send_request("POST", f"{studio_client.namespace_path}/profiles/small/disable")
    assert profile.refresh().up() == "update"
    assert studio_client.get_profile("small")["status"] == "ENABLED"


def test_autoscaling_profile_rejects_worker_count(namespace_inputs):
    config = Config(stack="dev", project="acme-data", pipelines=["orders"], compute={"autoscale": True})
    profile = ResourceDriver(Profile, namespace_inputs, name="autoscaling", properties=build_profile_properties(config))
    assert profile.up() == "create"
    with pytest.raises(FusionError, match="workerNumNodes: not allowed"):
        profile.up(properties=build_profile_properties(config) | {"workerNumNodes": "2"})


def test_default_profile_sets_namespace_preference(namespace_inputs, studio_client):
    profile = ResourceDriver(Profile, namespace_inputs, name="small", properties={}, default=True)
    profile.up()
    studio_client.update_preferences({"system.profile.name": "SYSTEM:dataproc"})
    assert profile.refresh().up() == "update"
    assert studio_client.get_preferences() == {"system.profile.name": "USER:small"}
    assert profile.up(name="large") == "replace"
    assert studio_client.get_preferences() == {"system.profile.name": "USER:large"}
    assert profile.up(default=False) == "update"
    assert studio_client.get_preferences() == {}
    profile.up(default=True)
    profile.destroy()
    assert studio_client.describe_resources() == []


def test_profile_in_use_survives_destroy(namespace_inputs, studio_client, short_retry_timeout, capsys):
    profile = ResourceDriver(Profile, namespace_inputs, name="small", properties={})
    profile.up()
    studio_client.update_preferences({"system.profile.name": "USER:small"})
    profile.destroy()
    assert studio_client.get_profile("small")["status"] == "ENABLED"
    assert "Profile 'small' was not deleted" in capsys.readouterr().err


def test_key_rotates_in_place(namespace_inputs, studio_client):
    key = ResourceDriver(SecureKey, namespace_inputs, name="db", value="first")
    assert [key.up(), key.up(value="second")] == ["create", "update"]
    assert studio_client.has_key_value("db", "second")


def test_external_key_value_is_not_stored(namespace_inputs, studio_client):
    key = ResourceDriver(SecureKey, namespace_inputs, name="db", value="first")
    key.up()
    studio_client.put_key("db", "theirs", "")
    assert "theirs" not in str(key.refresh().state)


def test_connection_resolves_connector_artifact(namespace_inputs, studio_client):
    ResourceDriver(
        Connection, namespace_inputs, name="shop", plugin="Database", properties={"password": "${secure(db)}"}
    ).up()
    assert studio_client.get_connection("shop")["plugin"] == {
        "name": "Database",
        "type": "connector",
        "artifact": {"name": "database-plugins", "version": "2.13.0", "scope": "SYSTEM"},
        "properties": {"password": "${secure(db)}"},
    }


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"plugin": "Databse"}, "did you mean 'Database'"),
        ({"artifact": "core-plugins"}, "is in database-plugins 2.13.0, not in core-plugins"),
        ({"properties": {"password": "hunter2"}}, r"^'password' holds a secret.*secure\(KEY\)"),
    ],
)
def test_invalid_connection_is_rejected_with_cause(namespace_inputs, studio_client, inputs, message):
    with pytest.raises(FusionError, match=message):
        ResourceDriver(Connection, namespace_inputs, name="shop", plugin="Database", properties={}).up(**inputs)
    assert studio_client.describe_resources() == []


def test_external_connection_password_is_not_stored(namespace_inputs, studio_client):
    connection = ResourceDriver(
        Connection, namespace_inputs, name="shop", plugin="Database", properties={"password": "${secure(db)}"}
    )
    connection.up()
    studio_client.put_connection("shop", {"name": "Database", "properties": {"password": "hunter2"}}, "")
    assert "hunter2" not in str(connection.refresh().state)
    assert connection.up() == "update"


def test_jar_reads_name_and_version_from_filename_and_widgets_from_manifest(jar, studio_client, tmp_path):
    (tmp_path / "shop-jdbc-4.2.json").write_text(json.dumps({"properties": {"widgets.Shop": "{}"}}))
    jar.up(jdbc_name="shop")
    assert studio_client.get_jar_properties("shop-jdbc", "4.2")["widgets.Shop"] == "{}"
    assert [plugin["name"] for plugin in studio_client.list_plugins("cdap-data-pipeline", "6.11.0", "jdbc")] == ["shop"]


def test_jar_is_reuploaded_only_on_content_change(jar, proxy, tmp_path):
    jar.up()
    (tmp_path / "elsewhere").mkdir()
    moved_path = jar.inputs["jar"].rename(tmp_path / "elsewhere" / "shop-jdbc-4.2.jar")
    assert jar.up(jar=moved_path) == "same"
    moved_path.write_bytes(build_driver_jar("mended"))
    assert [jar.up(), jar.up(version="4.3")] == ["update", "replace"]
    assert [method for method, _ in proxy.calls].count("POST") == 3


def test_upload_interrupted_before_ownership_tag_is_recognized(jar, proxy, studio_client):
    proxy.inject("PUT", "properties", (500, "Interrupted."))
    with pytest.raises(FusionError):
        jar.up()
    assert jar.up() == "create"
    assert studio_client.describe_resources() == ["artifact shop-jdbc"]


@pytest.mark.parametrize(
    ("file", "content", "inputs", "message"),
    [
        ("shop-jdbc-4.2.jar", b"version https://git-lfs", {}, "cannot be read as a jar"),
        ("shop-jdbc-4.2.json", b"[1]", {}, "cannot be read as a plugin's manifest"),
        ("other", b"", {"jdbc_driver": "org.exmple.Driver"}, "did you mean 'org.example.Driver'"),
    ],
)
def test_invalid_jar_is_rejected_before_any_request(jar, proxy, tmp_path, file, content, inputs, message):
    (tmp_path / file).write_bytes(content)
    with pytest.raises(FusionError, match=message):
        jar.up(**inputs)
    assert proxy.calls == []
