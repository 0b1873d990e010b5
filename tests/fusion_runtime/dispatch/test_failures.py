"""A failure uses a bounded number of runs, and blocks no other file."""

import pytest

from fusion_runtime.clients.errors import ServiceError
from fusion_runtime.dispatch import upload_ingestion
from fusion_runtime.dispatch.dispatcher import RUN_LOOKUP_TIMEOUT_SECONDS
from fusion_runtime.ingest.limits import SizeLimits
from fusion_runtime.runners.base import RunStatus
from stack.operate import queue_commands
from tests.fakes.simulated.runner import POISON_VALUE
from tests.fakes.simulated.timeline import SimulatedCrash
from tests.support.simulation.simulator import Simulation, build_csv, build_pipeline


def enqueue_batch(simulation, amounts):
    simulation.has_instance = False
    for index, amount in enumerate(amounts):
        simulation.upload(f"append/{index}.csv", build_csv(f"a,{index},{amount}"))
    simulation.run_for(30)
    simulation.has_instance = True


def simulate_fault(fault, mode="append", **overrides):
    simulation = Simulation(build_pipeline(mode, **overrides))
    simulation.timeline.fault_rates[fault] = 1
    simulation.upload(f"{mode}/a.csv", build_csv("a,one,1"))
    return simulation


def test_file_over_reject_threshold_fails_alone_without_retry():
    enqueue_batch(simulation := Simulation(build_pipeline("append")), [1, "x", 1])
    simulation.run_until_idle()

    assert simulation.get_statuses("append") == ["loaded", "failed", "loaded"]
    assert len(simulation.runs) == 2
    assert [entry["file"] for entry in simulation.get_events("file_failed")] == ["append/1.csv"]


@pytest.mark.parametrize("poison_indexes", [{0}, {13}, {0, 1, 2, 3}, {2, 9, 15}, {0, 1, 2, 14, 15}, {0, 4, 8, 12}])
def test_bisection_isolates_poison_files(poison_indexes):
    enqueue_batch(
        simulation := Simulation(build_pipeline("append")),
        [POISON_VALUE if index in poison_indexes else 1 for index in range(16)],
    )
    simulation.run_until_idle()

    assert simulation.get_statuses("append") == [
        "failed" if index in poison_indexes else "loaded" for index in range(16)
    ]


def test_broken_pipeline_fails_large_batch_in_bounded_runs():
    enqueue_batch(simulation := Simulation(build_pipeline("append")), [1] * 250)
    simulation.timeline.fault_rates["run fails"] = 1
    simulation.run_until_idle()
    assert set(simulation.get_statuses("append")) == {"failed"}
    assert len(simulation.runs) <= 39

    simulation.timeline.fault_rates.clear()
    queue_commands.enqueue_items(
        simulation.deployed,
        build_pipeline("append"),
        queue_commands.list_retry_items(simulation.deployed, build_pipeline("append")),
    )
    simulation.run_until_idle()
    assert len(simulation.get_notes("append")) == 250


def test_run_timeout_fails_upload_after_max_attempts():
    (simulation := simulate_fault("run hangs", max_attempts=2)).run_until_idle()

    [result] = simulation.get_results("append").values()
    assert [run.status for run in simulation.runs] == [RunStatus.FAILED] * 2
    assert result.status == "failed"
    assert "timeout of 600 s" in result.message


def fail_stop_request(pipeline, run_id):
    raise ServiceError("the runner returned 500")


@pytest.mark.parametrize("stop_run", [None, fail_stop_request], ids=["ignored", "fails"])
def test_unstoppable_run_alerts_and_releases_pipeline(stop_run):
    simulation = simulate_fault("run hangs", max_attempts=1)
    simulation.data_fusion.stop_run = stop_run or simulation.data_fusion.stop_run
    simulation.run_for(10)
    simulation.runs[0].is_orphaned = True
    simulation.run_until_idle()

    assert "does not stop" in simulation.get_events("dispatch_error")[-1]["message"]
    assert simulation.get_statuses("append") == ["failed"]


@pytest.mark.parametrize("fault", ["start response lost", "listed late", "fails after publishing"])
def test_committed_run_is_not_repeated(fault):
    (simulation := simulate_fault(fault)).run_until_idle()

    assert len(simulation.runs) == 1
    assert simulation.get_statuses("append") == ["loaded"]


def test_late_commit_is_detected_before_file_fails():
    (simulation := simulate_fault("commits after run ends", max_attempts=1)).run_until_idle()

    assert len(simulation.runs) == 1
    assert simulation.get_statuses("append") == ["loaded"]


def test_unconfirmed_start_is_retried_after_lookup_timeout():
    simulation = simulate_fault("orphaned run")
    simulation.run_for(RUN_LOOKUP_TIMEOUT_SECONDS)
    assert len(simulation.runs) == 1

    simulation.timeline.fault_rates.clear()
    simulation.run_until_idle()
    assert simulation.get_notes("append") == ["one"]


@pytest.mark.parametrize("fault", ["429", "run rejected"])
def test_throttled_start_consumes_no_attempt(fault):
    simulation = simulate_fault(fault, max_attempts=1)
    simulation.run_for(7200)
    simulation.timeline.fault_rates.clear()
    simulation.run_until_idle()

    assert simulation.get_statuses("append") == ["loaded"]
    assert simulation.get_events("dispatch_error") == []


def test_post_publish_step_is_retried_with_same_batch():
    (simulation := simulate_fault("fails after publishing", has_post_publish_steps=True)).run_until_idle()

    [result] = simulation.get_results("append").values()
    assert len({run.arguments["fusion.batch"] for run in simulation.runs}) == 1
    assert len(simulation.runs) == 3
    assert simulation.get_notes("append") == ["one"]
    assert result.status == "failed"
    assert "its tables are loaded" in result.message

    simulation.timeline.fault_rates.clear()
    simulation.run_for(17 * 3600)
    queue_commands.enqueue_items(
        simulation.deployed,
        build_pipeline("append"),
        queue_commands.list_retry_items(simulation.deployed, build_pipeline("append")),
    )
    simulation.run_until_idle()
    assert len({(run.arguments["fusion.batch"], run.arguments["fusion.day"]) for run in simulation.runs}) == 1
    assert len(simulation.runs) == 4
    assert simulation.get_notes("append") == ["one"]
    assert simulation.get_statuses("append") == ["loaded"]


@pytest.mark.parametrize("error", [SimulatedCrash(), ValueError("quotes the cell secret")], ids=["killed", "raises"])
def test_ingestion_crash_fails_one_file_and_logs_no_cell(monkeypatch, error):
    def ingest_or_raise(stream, *, file_name, **options):
        if file_name == "append/1.csv":
            raise error
        return ingest_file(stream, file_name=file_name, **options)

    ingest_file = upload_ingestion.ingest_file
    monkeypatch.setattr(upload_ingestion, "ingest_file", ingest_or_raise)
    enqueue_batch(simulation := Simulation(build_pipeline("append")), [1, 1, 1])
    simulation.run_until_idle()

    assert simulation.get_statuses("append") == ["loaded", "failed", "loaded"]
    assert "secret" not in str([simulation.logs, simulation.get_results("append")])


def test_oversized_object_is_refused_without_reading(monkeypatch):
    monkeypatch.setattr(upload_ingestion, "FUNCTION_LIMITS", SizeLimits(max_uncompressed_bytes=10))
    simulation = Simulation(build_pipeline("append"))
    simulation.storage.open_reader = None
    simulation.upload("append/a.csv", build_csv("a,one,1"))
    simulation.run_until_idle()

    [result] = simulation.get_results("append").values()
    assert result.status == "refused"
    assert "direct mode" in result.message
