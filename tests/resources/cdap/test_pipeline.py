import json

import pytest

from fusion_runtime.cdap.client import SCHEDULE
from stack.errors import FusionError
from stack.resources.cdap.pipeline import Pipeline
from stack.resources.cdap.plugin_jar import PluginJar
from tests.fakes.faulty_proxy import LOST_RESPONSE
from tests.support.cdap_documents import build_copy_pipeline, build_driver_jar
from tests.support.resources.provider_driver import ResourceDriver

DAILY_SCHEDULE = "0 6 * * *"


@pytest.fixture
def pipeline(namespace_inputs):
    return ResourceDriver(
        Pipeline,
        namespace_inputs,
        name="copier",
        document=build_copy_pipeline(schedule=DAILY_SCHEDULE),
        preferences={"ours": "1"},
    )


def get_artifact_versions(studio_client):
    return {
        stage["plugin"]["artifact"]["version"]
        for stage in studio_client.find_pipeline("copier").document["config"]["stages"]
    }


def get_schedules(studio_client):
    schedule_by_name = studio_client.get_schedules("copier")
    return {
        name: (schedule_by_name[name]["trigger"]["cronExpression"], schedule_by_name[name]["status"])
        for name in schedule_by_name
    }


def edit_pipeline(studio_client, change):
    document = studio_client.find_pipeline("copier").document
    change(document["config"])
    studio_client.deploy_pipeline("copier", document)


def test_newest_version_in_range_is_deployed(pipeline, server, studio_client):
    server.state.system_artifacts += [("core-plugins", version) for version in ("2.13.10", "2.13.9", "3.0.0")]
    pipeline.up()
    assert get_artifact_versions(studio_client) == {"2.13.10"}


def test_deploy_waits_for_loading_plugin(pipeline, server, proxy, studio_client):
    artifacts = server.state.system_artifacts
    server.state.system_artifacts = artifacts[:1]
    proxy.inject("GET", "artifacts", lambda: None, lambda: setattr(server.state, "system_artifacts", artifacts))
    pipeline.up()
    assert get_artifact_versions(studio_client) == {"2.13.0"}


@pytest.mark.parametrize(
    ("artifact", "message"),
    [
        ({"version": "2.10.1"}, r"has core-plugins 2.13.0 \(SYSTEM\), but not 2.10.1 \(SYSTEM\)"),
        ({"name": "core-plugin"}, "unknown artifact 'core-plugin'.*did you mean 'core-plugins'"),
    ],
)
def test_missing_artifact_lists_available_artifacts(pipeline, short_retry_timeout, artifact, message):
    pipeline.inputs["document"]["config"]["stages"][0]["plugin"]["artifact"] |= artifact
    with pytest.raises(FusionError, match=message):
        pipeline.up()


def test_rejected_update_reports_reason_and_keeps_pipeline(pipeline, studio_client):
    pipeline.up()
    with pytest.raises(FusionError, match=r"pipeline 'copier'.*HTTP 400.*nowhere is not a stage"):
        pipeline.up(document=build_copy_pipeline(connections=[{"from": "read", "to": "nowhere"}]))
    assert len(studio_client.list_change_descriptions("copier")) == 1
    assert get_schedules(studio_client) == {SCHEDULE: (DAILY_SCHEDULE, "SCHEDULED")}


def test_update_keeps_runs_triggers_preferences_and_schedule(pipeline, studio_client, proxy):
    pipeline.up()
    run = studio_client.start_run("copier", {})
    studio_client.put_schedule("copier", "0 7 * * *", schedule="theirs")
    studio_client.set_schedule_enabled("copier", True, "theirs")
    studio_client.update_preferences({"theirs": "1"}, pipeline_name="copier")
    proxy.calls.clear()
    assert pipeline.refresh().up() == "same"

    assert (
        pipeline.up(document=build_copy_pipeline(schedule=DAILY_SCHEDULE, description="new"), preferences={"new": "2"})
        == "update"
    )
    assert get_schedules(studio_client) == {
        SCHEDULE: (DAILY_SCHEDULE, "SCHEDULED"),
        "theirs": ("0 7 * * *", "SCHEDULED"),
    }
    assert not [path for method, path in proxy.calls if method != "GET" and "schedules" in path]
    assert studio_client.get_preferences("copier") == {"theirs": "1", "new": "2"}
    assert studio_client.find_run("copier", run).is_active


def test_schedule_follows_declaration(pipeline, studio_client):
    pipeline.up()
    pipeline.up(document=build_copy_pipeline(schedule="0 9 * * MON", maxConcurrentRuns=2))
    assert get_schedules(studio_client) == {SCHEDULE: ("0 9 * * MON", "SCHEDULED")}
    studio_client.set_schedule_enabled("copier", False)
    assert pipeline.refresh().up() == "update"
    assert get_schedules(studio_client) == {SCHEDULE: ("0 9 * * MON", "SCHEDULED")}
    pipeline.up(schedule_enabled=False)
    assert get_schedules(studio_client) == {SCHEDULE: ("0 9 * * MON", "SUSPENDED")}
    assert len(studio_client.list_change_descriptions("copier")) == 2, "switching a schedule deploys nothing"
    pipeline.up(document=build_copy_pipeline())
    assert get_schedules(studio_client) == {}


def test_cosmetic_studio_save_is_not_drift(pipeline, studio_client):
    def apply_cosmetic_changes(config):
        config |= {"comments": [], "numOfRecordsPreview": 100.0, "stageLoggingEnabled": True, "properties": {}}
        config["stages"].reverse()
        for stage in config["stages"]:
            stage |= {"id": "x", "_uiPosition": {"left": "1px"}, "outputSchema": "", "$$hashKey": "object:1"}
            stage["plugin"]["label"] = "Nicer"
        properties = config["stages"][1]["plugin"]["properties"]
        properties["schema"] = json.dumps(json.loads(properties["schema"]) | {"name": "etlSchemaBody"}, indent=2)

    pipeline.up()
    edit_pipeline(studio_client, apply_cosmetic_changes)
    assert pipeline.refresh().up() == "same"


@pytest.mark.parametrize(
    "change",
    [
        lambda config: config["stages"][0]["plugin"]["properties"].update(format="csv"),
        lambda config: config["stages"][0]["plugin"]["properties"].update(filter=""),
        lambda config: config["stages"][0]["plugin"].update(artifact={"name": "google-cloud"}),
        lambda config: config["connections"].clear(),
        lambda config: config["connections"][0].update(condition=False),
        lambda config: config.update(stageLoggingEnabled=False),
        lambda config: config.update(pushdownEnabled=True),
    ],
)
def test_studio_edit_is_reverted(pipeline, studio_client, change):
    pipeline.up()
    original_document = studio_client.find_pipeline("copier").document
    edit_pipeline(studio_client, change)
    assert pipeline.refresh().up() == "update"
    assert studio_client.find_pipeline("copier").document == original_document


def test_studio_password_is_stored_only_in_encrypted_document(pipeline, studio_client):
    pipeline.up()
    edit_pipeline(studio_client, lambda config: config["stages"][0]["plugin"]["properties"].update(password="hunter2"))
    assert [key for key, value in pipeline.refresh().state.items() if "hunter2" in str(value)] == ["document"]


def test_externally_recreated_pipeline_is_not_managed(pipeline, studio_client):
    pipeline.up()
    studio_client.delete_pipeline("copier")
    studio_client.deploy_pipeline("copier", build_copy_pipeline(description="theirs"))
    with pytest.raises(FusionError, match="already exists"):
        pipeline.up(preferences={})
    pipeline.destroy()
    assert studio_client.find_pipeline("copier").document["config"]["description"] == "theirs"


def test_concurrently_created_pipeline_is_not_overwritten(pipeline, studio_client, proxy):
    proxy.inject(
        "PUT", "copier$", lambda: studio_client.deploy_pipeline("copier", build_copy_pipeline(description="theirs"))
    )
    with pytest.raises(FusionError, match="already exists"):
        pipeline.up()
    assert studio_client.list_change_descriptions("copier") == [""]


def test_partial_create_is_completed_by_next_up(pipeline, studio_client, proxy):
    proxy.inject("PUT", "preferences", (500, "The store is full."))
    with pytest.raises(FusionError, match="The store is full"):
        pipeline.up()
    edit_pipeline(studio_client, lambda config: config.update(description="edited meanwhile"))
    assert pipeline.up() == "create"
    assert get_schedules(studio_client) == {SCHEDULE: (DAILY_SCHEDULE, "SCHEDULED")}


def test_lost_responses_create_one_version_and_enabled_schedule(pipeline, studio_client, proxy):
    for method, path in [("PUT", "copier$"), ("PUT", SCHEDULE), ("POST", "enable")]:
        proxy.inject(method, path, LOST_RESPONSE)
    pipeline.up()
    assert len(studio_client.list_change_descriptions("copier")) == 1
    assert get_schedules(studio_client) == {SCHEDULE: (DAILY_SCHEDULE, "SCHEDULED")}
    assert proxy.unused_rules == []


def test_changed_jar_redeploys_pipeline(pipeline, studio_client, tmp_path):
    jar = tmp_path / "driver-1.0.0.jar"
    jar.write_bytes(build_driver_jar())
    pipeline.up(jars=lambda namespace: [PluginJar("jar", namespace=namespace, jar=jar)])
    jar.write_bytes(build_driver_jar("mended"))
    assert pipeline.up() == "update"
    assert len(studio_client.list_change_descriptions("copier")) == 2


def test_delete_stops_runs_of_every_version(pipeline, studio_client, capsys):
    pipeline.up()
    first_run_id = studio_client.start_run("copier", {})
    pipeline.up(document=build_copy_pipeline(description="new"))
    studio_client.start_run("copier", {})
    pipeline.destroy()
    assert studio_client.list_pipelines() == []
    assert f"Stopping run {first_run_id}" in capsys.readouterr().err


def test_delete_times_out_on_unstoppable_run(pipeline, proxy, short_retry_timeout):
    pipeline.up()
    proxy.inject("DELETE", "copier", *[(409, "Programs are still running")] * 100)
    with pytest.raises(FusionError, match=r"have not stopped after 0\.3 s: Programs are still running"):
        pipeline.destroy()


def test_adoption_does_not_drop_enabled_schedule(pipeline, studio_client):
    studio_client.deploy_pipeline("copier", build_copy_pipeline())
    studio_client.put_schedule("copier", DAILY_SCHEDULE)
    studio_client.set_schedule_enabled("copier", True)
    with pytest.raises(FusionError, match=r"runs on the schedule '0 6 \* \* \*' in Studio"):
        pipeline.up(adopt=True, document=build_copy_pipeline())
    assert pipeline.up(document=build_copy_pipeline(schedule=DAILY_SCHEDULE)) == "create"
    assert get_schedules(studio_client) == {SCHEDULE: (DAILY_SCHEDULE, "SCHEDULED")}
