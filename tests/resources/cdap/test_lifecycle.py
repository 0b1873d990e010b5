"""The real Pulumi CLI against the real CDAP, through a proxy that fails calls. Each step builds on the one before."""

import signal

import pytest

from fusion_runtime.cdap.client import SCHEDULE
from tests.fakes.faulty_proxy import LOST_RESPONSE, TIMEOUT, FaultyProxy
from tests.support.cdap_documents import build_copy_pipeline, build_sleep_pipeline, start_sleep_pipeline
from tests.support.real.pulumi import kill_with_plugins
from tests.support.resources.real_stack import RealStack

pytestmark = pytest.mark.real

YEARLY_SCHEDULE = "0 0 1 1 *"


def test_stack_lifecycle_survives_changes_and_faults(cdap_url, tmp_path):
    with FaultyProxy(cdap_url) as proxy:
        stack = RealStack(tmp_path, cdap_url, proxy.endpoint)
        for step in (
            create_on_new_instance,
            refresh_without_changes,
            update_scheduled_pipeline_with_name_conflict,
            repair_drift_adopt_and_rename,
            recreate_instance_and_interrupt_up,
        ):
            step(stack, proxy)
            assert proxy.unused_rules == [], step.__name__
        destroy_during_run(stack, proxy, tmp_path)


def get_schedule_statuses(stack):
    return {name: schedule["status"] for name, schedule in stack.cdap.get_schedules("daily").items()}


def get_description(stack, name):
    return stack.cdap.find_pipeline(name).document["config"].get("description")


def create_on_new_instance(stack, proxy):
    stack.declare_pipeline(
        "daily", build_copy_pipeline(schedule=YEARLY_SCHEDULE, maxConcurrentRuns=1, description="first")
    )
    stack.declare_pipeline("slow", build_sleep_pipeline())
    proxy.inject("GET", "default/artifacts", 404, 503, (200, "[]"))
    proxy.inject("PUT", "apps/daily$", 429, 503, LOST_RESPONSE)
    proxy.inject("PUT", "apps/slow$", 409)
    proxy.inject("POST", "enable$", 404, LOST_RESPONSE)

    assert stack.up().steps == dict.fromkeys(["namespace", "profile", "daily", "slow"], "create")
    assert get_schedule_statuses(stack) == {SCHEDULE: "SCHEDULED"}
    assert len(stack.cdap.list_change_descriptions("daily")) == 1, "a deploy with a lost response must not be repeated"
    stages = stack.cdap.find_pipeline("daily").document["config"]["stages"]
    assert {stage["plugin"]["artifact"]["version"] for stage in stages} == {"2.13.0"}
    assert stack.cdap.get_preferences("daily") == {"colour": "red"}
    assert stack.cdap.get_preferences()["system.profile.name"] == "USER:local"


def refresh_without_changes(stack, proxy):
    document = stack.cdap.find_pipeline("slow").document
    document["config"] |= {"comments": [], "numOfRecordsPreview": 100, "stages": document["config"]["stages"][::-1]}
    document["config"]["stages"][0]["_uiPosition"] = {"left": "10px"}
    stack.cdap.http.send_request("PUT", stack.cdap.get_app_path("slow"), json=document)
    proxy.inject("GET", "apps/daily$", 404, 404, 429)
    proxy.inject("GET", "profiles/local$", TIMEOUT)
    proxy.calls.clear()

    stack.env["FUSION_CDAP_TIMEOUT"] = "3"
    assert stack.up("--refresh").steps == {}
    del stack.env["FUSION_CDAP_TIMEOUT"]
    assert {method for method, _ in proxy.calls} == {"GET"}


def update_scheduled_pipeline_with_name_conflict(stack, proxy):
    stack.cdap.deploy_pipeline("upstream", build_copy_pipeline())
    program = {"namespace": stack.cdap.namespace, "application": "upstream", "version": "-SNAPSHOT"}
    program |= {"type": "Workflow", "program": "DataPipelineWorkflow", "entity": "PROGRAM"}
    trigger = {
        "program": {"programName": "DataPipelineWorkflow", "programType": "WORKFLOW"},
        "trigger": {"type": "PROGRAM_STATUS", "programId": program, "programStatuses": ["COMPLETED"]},
    }
    stack.cdap.http.send_request("PUT", f"{stack.cdap.get_app_path('daily')}/schedules/theirs", json=trigger)
    stack.cdap.set_schedule_enabled("daily", True, "theirs")
    stack.pipelines["daily"]["document"]["config"]["description"] = "second"
    stack.cdap.deploy_pipeline("imported", build_copy_pipeline(description="made in Studio"))
    stack.declare_pipeline("imported", build_copy_pipeline(description="from the spec"))

    result = stack.up("--continue-on-error", check=False)
    assert result.exit_code != 0
    assert "it already exists, and is not managed by a stack" in result.text
    assert "Traceback" not in result.text
    assert get_description(stack, "daily") == "second"
    assert get_description(stack, "imported") == "made in Studio"
    assert get_schedule_statuses(stack) == {SCHEDULE: "SCHEDULED", "theirs": "SCHEDULED"}


def repair_drift_adopt_and_rename(stack, proxy):
    stack.cdap.deploy_pipeline("daily", build_copy_pipeline(description="edited in Studio"))
    stack.cdap.set_schedule_enabled("daily", False)
    stack.cdap.delete_pipeline("slow")
    stack.pipelines["imported"]["adopt"] = True

    assert stack.up("--refresh").steps == {"daily": "update", "slow": "create", "imported": "create"}
    assert get_description(stack, "daily") == "second"
    assert get_description(stack, "imported") == "from the spec"
    assert get_schedule_statuses(stack) == {SCHEDULE: "SCHEDULED", "theirs": "SCHEDULED"}
    assert len(stack.cdap.list_change_descriptions("imported")) == 2, "adopted in place, with its history"

    stack.pipelines["nightly"] = stack.pipelines.pop("daily")
    stack.pipelines["imported"] |= {"name": "tidied", "adopt": False}
    assert stack.up().steps == {"nightly": "create", "daily": "delete", "imported": "replace"}
    assert stack.cdap.list_pipelines() == ["daily", "slow", "tidied", "upstream"]
    assert get_schedule_statuses(stack) == {SCHEDULE: "SCHEDULED", "theirs": "SCHEDULED"}


def recreate_instance_and_interrupt_up(stack, proxy):
    """Simulate a new server at the same endpoint: it is empty, and its creation time differs."""
    for name in stack.cdap.list_pipelines():
        stack.cdap.delete_pipeline(name)
    stack.cdap.update_preferences({}, removed_keys=stack.cdap.get_preferences())
    stack.cdap.delete_profile("local")
    stack.cdap.delete_namespace()
    stack.namespace["created"] = "Tuesday"
    stack.declare_pipeline("late", build_copy_pipeline())
    # At this request the pipeline is deployed, but is not yet in the state.
    proxy.inject("PUT", "apps/late/preferences", lambda: kill_with_plugins(process))
    process = stack.start("up", "--yes", "--skip-preview")
    process.communicate(timeout=600)
    assert process.returncode == -signal.SIGKILL
    assert "late" in stack.cdap.list_pipelines()

    # The file backend writes these sidecar files in place, and cannot read one that the kill truncated.
    for sidecar in stack.backend.rglob("*.attrs"):
        if not sidecar.stat().st_size:
            sidecar.unlink()
    stack.run("cancel", "--yes")
    assert stack.up().steps["late"] == "create"
    assert stack.cdap.list_pipelines() == ["daily", "late", "slow", "tidied"]
    assert get_schedule_statuses(stack) == {SCHEDULE: "SCHEDULED"}


def destroy_during_run(stack, proxy, directory):
    run_id = start_sleep_pipeline(stack.cdap, "slow", directory)
    proxy.inject("DELETE", "apps/daily$", 404, 503, LOST_RESPONSE)
    proxy.inject("DELETE", "apps/late$", 409)

    assert f"Stopping run {run_id}" in stack.destroy().text
    assert stack.cdap.get_namespace_description() is None
    assert proxy.unused_rules == []
