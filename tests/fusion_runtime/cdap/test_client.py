"""The contract for pipelines, runs and schedules."""

import time

import pytest

from fusion_runtime.cdap.client import SCHEDULE, CdapClient
from fusion_runtime.cdap.http import CdapError, iter_attempts
from fusion_runtime.contract.run_diagnostics import StageRowCounts
from tests.support.cdap_documents import build_copy_pipeline, build_sleep_pipeline, start_sleep_pipeline

YEARLY_CRON = "0 0 1 1 *"


def wait_until(get_result):
    for _ in iter_attempts(600):
        if result := get_result():
            return result
    raise AssertionError("the condition was not met within 600 seconds")


def wait_for_run_end(cdap, name, run_id):
    return wait_until(lambda: (run := cdap.find_run(name, run_id)) and not run.is_active and run)


def capture_cdap_error(call, *arguments, **keywords):
    with pytest.raises(CdapError) as error_info:
        call(*arguments, **keywords)
    return error_info.value


@pytest.fixture(scope="module")
def copy_pipeline(cdap):
    cdap.deploy_pipeline("copier", build_copy_pipeline())
    return "copier"


def test_lists_namespaces_and_artifacts(cdap):
    assert {"default", cdap.namespace} <= set(cdap.list_namespaces())
    assert {("cdap-data-pipeline", "SYSTEM"), ("core-plugins", "SYSTEM")} <= {
        (artifact.name, artifact.scope) for artifact in cdap.list_artifacts()
    }


def test_deploy_round_trips_and_checks_parent_version(cdap, copy_pipeline):
    document = build_copy_pipeline(description="a = 'é' & <b>", resources={"memoryMB": 2048, "virtualCores": 1})
    cdap.deploy_pipeline("copier_2", document, change_description="first", parent_version="")
    first = cdap.find_pipeline("copier_2")
    assert repr(first.document["config"]) == repr(document["config"])
    assert first.change_description == "first"
    assert first.document["artifact"]["version"] == "6.11.0"
    assert cdap.list_pipelines() == ["copier", "copier_2"]

    cdap.deploy_pipeline("copier_2", document, change_description="second", parent_version=first.version)
    assert cdap.find_pipeline("copier_2").version != first.version
    assert capture_cdap_error(cdap.deploy_pipeline, "copier_2", document, parent_version=first.version).status == 409
    assert capture_cdap_error(cdap.deploy_pipeline, "copier_2", document, parent_version="").status == 409
    assert cdap.list_change_descriptions("copier_2") == ["second", "first"]
    assert cdap.list_change_descriptions(copy_pipeline) == [""]

    cdap.delete_pipeline("copier_2")
    cdap.delete_pipeline("copier_2")
    assert cdap.find_pipeline("copier_2") is None
    assert cdap.list_change_descriptions("copier_2") == []


def test_rejected_deploy_reports_server_message(cdap):
    document = build_copy_pipeline(connections=[{"from": "read", "to": "nowhere"}])
    error = capture_cdap_error(cdap.deploy_pipeline, "broken", document)
    assert error.status == 400
    assert error.is_transient is False
    assert "nowhere is not a stage" in error.message
    assert cdap.find_pipeline("broken") is None


def test_not_found_is_distinguished_from_failure(cdap, endpoint, copy_pipeline):
    unknown_run = "5c1f0a6e-0000-11ef-8000-000000000000"
    assert CdapClient(endpoint, "no_such_namespace").find_pipeline(copy_pipeline) is None
    assert cdap.find_run(copy_pipeline, unknown_run) is None
    assert cdap.stop_run(copy_pipeline, unknown_run) is False
    assert capture_cdap_error(cdap.start_run, "no_such_pipeline", {}).is_not_found
    assert not capture_cdap_error(
        cdap.http.send_request, "GET", f"{cdap.namespace_path}/no-such-route", can_retry=False
    ).is_not_found


def test_deploy_preserves_schedules_and_preferences(cdap, copy_pipeline):
    cdap.put_schedule(copy_pipeline, YEARLY_CRON, 2)
    cdap.put_schedule(copy_pipeline, YEARLY_CRON, schedule="theirs")
    assert cdap.get_schedules(copy_pipeline)[SCHEDULE]["status"] == "SUSPENDED"
    for _ in range(2):
        cdap.set_schedule_enabled(copy_pipeline, True)
    cdap.update_preferences({"kept": "yes"}, pipeline_name=copy_pipeline)

    cdap.deploy_pipeline(copy_pipeline, build_copy_pipeline(schedule="0 0 2 2 *"))
    schedules = cdap.get_schedules(copy_pipeline)
    assert {name: entry["status"] for name, entry in schedules.items()} == {
        SCHEDULE: "SCHEDULED",
        "theirs": "SUSPENDED",
    }
    assert schedules[SCHEDULE]["trigger"]["cronExpression"] == YEARLY_CRON
    assert schedules[SCHEDULE]["constraints"][0]["maxConcurrency"] == 2
    assert cdap.get_preferences(copy_pipeline) == {"kept": "yes"}

    cdap.put_schedule(copy_pipeline, "0 0 3 3 *")
    updated_schedule = cdap.get_schedules(copy_pipeline)[SCHEDULE]
    assert updated_schedule["trigger"]["cronExpression"] == "0 0 3 3 *"
    assert updated_schedule["constraints"] == []
    assert "Day-of-Week" in capture_cdap_error(cdap.put_schedule, copy_pipeline, "0 0 * * 0").message
    assert cdap.get_schedules(copy_pipeline)[SCHEDULE]["trigger"] == updated_schedule["trigger"]
    for name in (SCHEDULE, SCHEDULE, "theirs"):
        cdap.delete_schedule(copy_pipeline, name)
    assert cdap.get_schedules(copy_pipeline) == {}


def test_run_reports_status_arguments_metrics_and_logs(cdap, copy_pipeline, tmp_path):
    (tmp_path / "in.txt").write_text("a\nb\nc\n")
    cdap.update_preferences({"output": "overridden", "from_preference": "1"}, pipeline_name=copy_pipeline)
    arguments = {"input": (tmp_path / "in.txt").as_uri(), "output": (tmp_path / "out").as_uri(), "unused": "é=1"}
    successful_run_id = cdap.start_run(copy_pipeline, arguments)
    failed_run_id = cdap.start_run(
        copy_pipeline, {"input": (tmp_path / "absent.txt").as_uri(), "output": (tmp_path / "no").as_uri()}
    )

    run = wait_for_run_end(cdap, copy_pipeline, successful_run_id)
    assert run.id == successful_run_id
    assert run.status == "COMPLETED"
    assert run.submitted_at <= run.running_since <= run.ended_at <= time.time()
    assert (arguments | {"from_preference": "1"}).items() <= run.arguments.items()
    assert len((tmp_path / "out" / "part-r-00000").read_text().splitlines()) == 3
    expected = {"write": StageRowCounts(3, 3, 0), "unknown": StageRowCounts(0, 0, 0)}
    wait_until(lambda: cdap.get_stage_metrics(copy_pipeline, successful_run_id, expected) == expected)

    assert wait_for_run_end(cdap, copy_pipeline, failed_run_id).status == "FAILED"
    errors = wait_until(
        lambda: [
            line for line in cdap.get_logs(copy_pipeline, failed_run_id) if "absent.txt" in line.message + line.trace
        ]
    )
    assert "ERROR" in {line.level for line in errors}
    assert run.submitted_at <= errors[0].time <= time.time()
    assert {entry.id for entry in cdap.list_runs(copy_pipeline)} == {successful_run_id, failed_run_id}
    assert len(cdap.list_runs(copy_pipeline, limit=1)) == 1
    assert cdap.list_runs(copy_pipeline, since=int(time.time()) + 60) == []
    assert cdap.stop_run(copy_pipeline, successful_run_id) is False


def test_run_of_older_version_blocks_deletion_until_stopped(cdap, tmp_path):
    cdap.deploy_pipeline("busy", build_sleep_pipeline())
    run_id = start_sleep_pipeline(cdap, "busy", tmp_path)
    wait_until(lambda: (run := cdap.find_run("busy", run_id)) and run.status == "RUNNING")
    cdap.deploy_pipeline("busy", build_sleep_pipeline())
    assert capture_cdap_error(cdap.delete_pipeline, "busy").status == 409
    assert [run.id for run in cdap.list_runs("busy") if run.is_active] == [run_id]
    assert cdap.stop_run("busy", run_id) is True
    assert wait_for_run_end(cdap, "busy", run_id).status == "KILLED"
    cdap.delete_pipeline("busy")
    assert cdap.find_pipeline("busy") is None
