"""The contract for namespaces, preferences, profiles, secure keys, connections and jars."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from fusion_runtime.cdap.http import CdapError
from fusion_runtime.cdap.namespace_client import NamespaceClient
from tests.support.cdap_documents import build_copy_pipeline, build_driver_jar

PARENTS = ["system:cdap-data-pipeline[6.0.0,7.0.0)"]
FILE_CONNECTOR = {
    "name": "File",
    "type": "connector",
    "properties": {"a": "${secure(b)}"},
    "artifact": {"name": "core-plugins"},
}


def test_describe_resources_lists_all_namespace_contents(endpoint):
    cdap = NamespaceClient(endpoint, f"contract_{uuid.uuid4().hex[:12]}")
    assert cdap.get_namespace_description() is None
    cdap.create_namespace("first")
    cdap.create_namespace("second")
    assert cdap.get_namespace_description() == "first"
    assert cdap.describe_resources() == []

    cdap.deploy_pipeline("copier", build_copy_pipeline())
    cdap.update_preferences({"colour": "red"})
    cdap.put_profile("small", "native", {}, "")
    cdap.put_key("key", "value", "")
    cdap.put_connection("files", FILE_CONNECTOR, "")
    cdap.upload_jar("driver", "1.0.0", build_driver_jar(), PARENTS, [])
    studio = f"/v3/namespaces/system/apps/pipeline/services/studio/methods/v1/contexts/{cdap.namespace}"
    artifact = {"name": "cdap-data-pipeline", "version": "6.11.0", "scope": "SYSTEM"}
    cdap.http.send_request(
        "PUT", f"{studio}/drafts/1", json=build_copy_pipeline() | {"name": "idea", "artifact": artifact}
    )
    assert cdap.describe_resources() == [
        "artifact driver",
        "connection files",
        "draft idea",
        "pipeline copier",
        "preference colour",
        "profile small",
        "secure key key",
    ]
    cdap.delete_profile("small")
    cdap.delete_namespace()
    cdap.delete_namespace()
    assert cdap.get_namespace_description() is None


def test_concurrent_preference_updates_are_preserved(cdap):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: cdap.update_preferences({key: "1"}), "abcd"))
    cdap.update_preferences({"a": "2"}, removed_keys=["a", "b", "absent"])
    assert cdap.get_preferences() == {"a": "2", "c": "1", "d": "1"}


def test_profile_in_use_is_not_deleted(cdap):
    cdap.put_profile("small", "native", {"size": "1"}, "first")
    cdap.http.send_request("POST", f"{cdap.namespace_path}/profiles/small/disable")
    cdap.put_profile("small", "native", {"size": "2"}, "second")
    profile = cdap.get_profile("small")
    assert profile["description"] == "second"
    assert profile["status"] == "ENABLED"
    assert profile["provisioner"]["properties"] == [{"name": "size", "value": "2", "isEditable": True}]

    cdap.update_preferences({"system.profile.name": "USER:small"})
    with pytest.raises(CdapError) as error_info:
        cdap.delete_profile("small")
    assert error_info.value.status == 409
    assert cdap.get_profile("small")["status"] == "ENABLED"
    cdap.update_preferences({}, removed_keys=["system.profile.name"])
    cdap.delete_profile("small")
    cdap.delete_profile("small")
    assert cdap.get_profile("small") is None


def test_secure_key_lifecycle(cdap):
    value = 'pä"ss\\\n word'
    assert cdap.get_key_description("db") is None
    cdap.put_key("db", "old", "first")
    cdap.put_key("db", value, "second")
    assert cdap.get_key_description("db") == "second"
    assert cdap.has_key_value("db", value) is True
    assert not cdap.has_key_value("db", "old")
    cdap.delete_key("db")
    cdap.delete_key("db")
    assert cdap.get_key_description("db") is None


def test_connection_keeps_macros_unexpanded(cdap):
    assert cdap.get_connection("my files") is None
    cdap.put_connection("my files", FILE_CONNECTOR | {"properties": {}}, "first")
    cdap.put_connection("my files", FILE_CONNECTOR, "second")
    resource = cdap.get_connection("my files")
    assert resource["description"] == "second"
    assert resource["plugin"]["properties"] == FILE_CONNECTOR["properties"]
    cdap.delete_connection("my files")
    cdap.delete_connection("my files")
    assert cdap.get_connection("my files") is None
    connectors = cdap.list_plugins("cdap-data-pipeline", "6.11.0", "connector")
    assert ("File", "core-plugins") in [(resource["name"], resource["artifact"]["name"]) for resource in connectors]


def test_jdbc_driver_is_plugin_with_immutable_version(cdap):
    driver = {"name": "shop", "type": "jdbc", "className": "org.example.Driver", "description": "é"}
    assert cdap.get_jar_properties("shop", "1.2.3") is None
    cdap.upload_jar("shop", "1.2.3", build_driver_jar(), PARENTS, [driver])
    [plugin] = cdap.list_plugins("cdap-data-pipeline", "6.11.0", "jdbc")
    assert plugin["name"] == "shop"
    assert plugin["artifact"] == {"name": "shop", "version": "1.2.3", "scope": "USER"}
    with pytest.raises(CdapError) as error_info:
        cdap.upload_jar("shop", "1.2.3", build_driver_jar(), PARENTS, [driver])
    assert error_info.value.status == 409

    cdap.put_jar_properties("shop", "1.2.3", {"a.b": "c d"})
    assert cdap.get_jar_properties("shop", "1.2.3") == {"a.b": "c d"}
    cdap.delete_jar("shop", "1.2.3")
    cdap.delete_jar("shop", "1.2.3")
    assert cdap.get_jar_properties("shop", "1.2.3") is None
