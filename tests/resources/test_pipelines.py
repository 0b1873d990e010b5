"""Declared CDAP pipelines, compute profiles and their dependencies."""

from tests.support.pulumi_mocks import declare_stack
from tests.support.stack_projects import build_orders_spec, write_project_and_plan


def test_default_cluster_fits_new_project_quota(invoices_stack):
    profile = invoices_stack.get_resource("cdap:Profile")["properties"]
    worker_count = int(profile["workerNumNodes"])
    assert int(profile["masterDiskGB"]) + worker_count * int(profile["workerDiskGB"]) == 300
    assert int(profile["masterCPUs"]) + worker_count * int(profile["workerCPUs"]) == 6
    assert profile["serviceAccount"].startswith("fusion-dev-pipeline@")
    assert "skipDelete" not in profile


def test_profile_enables_autoscaling_and_reuse(full_stack):
    _, stack = full_stack
    profile = stack.get_resource("cdap:Profile")["properties"]
    assert [profile[key] for key in ("enablePredefinedAutoScaling", "skipDelete", "idleTTL")] == [
        "true",
        "true",
        "15",
    ]
    assert "workerNumNodes" not in profile


def test_spec_overrides_cluster_size(full_stack):
    _, stack = full_stack
    preferences = stack.get_resource("cdap:Pipeline", name="big")["preferences"]
    assert preferences["system.profile.properties.workerNumNodes"] == "0"
    assert preferences["system.profile.properties.enablePredefinedAutoScaling"] == "false"


def test_keys_and_jars_precede_connections_and_pipelines(full_stack):
    _, stack = full_stack
    connection = stack.get_resource("cdap:Connection")
    assert all(
        resource in stack.get_dependencies(connection)
        for resource in stack.get_resources("cdap:SecureKey") + stack.get_resources("cdap:PluginJar")
    )
    assert connection in stack.get_dependencies(stack.get_resource("cdap:Pipeline", name="raw"))


def test_profile_is_default_only_in_exclusive_namespace(tmp_path, invoices_stack):
    assert invoices_stack.get_resource("cdap:Profile")["default"]
    shared_stack = declare_stack(
        write_project_and_plan(
            tmp_path, {"orders": build_orders_spec(extra_yaml="arguments: {year: 2026}")}, namespace="default"
        )
    )
    assert not shared_stack.get_resource("cdap:Profile")["default"]
    preferences = shared_stack.get_resource("cdap:Pipeline")["preferences"]
    assert preferences == {"system.profile.name": "USER:fusion-dev-clusters", "year": "2026"}


def test_adopted_pipeline_keeps_its_profile(tmp_path):
    raw_spec = "actions: [{plugin: {name: BigQueryExecute, properties: {sql: SELECT 1}}}]"
    shared_stack = declare_stack(
        write_project_and_plan(tmp_path, {"old": raw_spec, "new": raw_spec}, namespace="default", adopt=["old"])
    )
    assert shared_stack.get_resource("cdap:Pipeline", name="old")["preferences"] == {}
    assert "system.profile.name" in shared_stack.get_resource("cdap:Pipeline", name="new")["preferences"]


def test_pipelines_track_jar_digests(full_stack):
    assert all(len(pipeline["jars"]) == 1 for pipeline in full_stack[1].get_resources("cdap:Pipeline"))


def test_only_listed_pipelines_are_adopted(full_stack):
    assert full_stack[1].get_resource("cdap:Pipeline", adopt=True)["name"] == "titanic"


def test_pipelines_follow_instance_lifecycle(invoices_stack):
    pipeline = invoices_stack.get_resource("cdap:Pipeline")
    assert pipeline.request.deletedWith == invoices_stack.get_resource("datafusion/instance").urn
    assert pipeline["created"]
