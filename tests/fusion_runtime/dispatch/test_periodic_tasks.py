"""Schedules, `after`, the reconciliation scan and upload deadlines."""

from datetime import UTC, datetime

import pytest

from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.dispatch.periodic_tasks import find_last_scheduled_time
from stack.operate import queue_commands
from tests.support.simulation.simulator import Simulation, build_csv, build_pipeline

HOUR_SECONDS = 3600


def parse_utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def test_schedule_fires_once_per_occurrence_after_deployment():
    simulation = Simulation(PipelineConfig("hourly", schedule="30 * * * *"), tick_seconds=(1, 90))
    simulation.run_for(3 * HOUR_SECONDS)

    assert [datetime.fromtimestamp(run.started_at, UTC).strftime("%H:%M")[:4] for run in simulation.runs] == [
        "08:3",
        "09:3",
        "10:3",
    ]


@pytest.mark.parametrize(
    ("since", "until", "expected"),
    [
        ("2027-01-15 04:00", "2027-01-15 05:00", "2027-01-15 05:00"),
        ("2027-07-15 03:59", "2027-07-15 04:01", "2027-07-15 04:00"),
        ("2027-01-10 00:00", "2027-01-15 04:59", "2027-01-14 05:00"),
        ("2027-01-15 05:00", "2027-01-15 05:01", None),
    ],
)
def test_last_scheduled_time_uses_time_zone(since, until, expected):
    pipeline = PipelineConfig("daily", schedule="0 6 * * *", time_zone="Europe/Paris")

    assert find_last_scheduled_time(pipeline, parse_utc(since), parse_utc(until)) == (expected and parse_utc(expected))


def test_occurrences_during_pause_share_one_run():
    simulation = Simulation(PipelineConfig("hourly", schedule="30 * * * *"))
    queue_commands.set_paused(simulation.deployed, simulation.manifest.pipelines, paused=True)
    simulation.run_for(3 * HOUR_SECONDS)
    queue_commands.set_paused(simulation.deployed, simulation.manifest.pipelines, paused=False)
    simulation.run_for(600)

    assert len(simulation.runs) == 1
    assert simulation.get_statuses("hourly") == ["loaded"] * 3


def test_after_triggers_chain_only_on_publish():
    simulation = Simulation(
        PipelineConfig("third", after=("second",)),
        PipelineConfig("second", after=("append",)),
        build_pipeline("append"),
    )
    for row in ("a,bad,x", "a,good,1", "a,good,1"):
        simulation.upload("append/a.csv", build_csv(row))
        simulation.run_until_idle()

    assert [run.pipeline for run in simulation.runs] == ["append", "append", "second", "third"]


def test_after_triggers_for_batch_with_new_and_loaded_files():
    simulation = Simulation(PipelineConfig("second", after=("append",)), build_pipeline("append"))
    simulation.upload("append/a.csv", build_csv("a,one,1"))
    simulation.run_until_idle()
    [result] = simulation.get_results("append").values()
    simulation.has_instance = False
    simulation.deployed.ledger.enqueue(result.item.create_retry())
    simulation.upload("append/b.csv", build_csv("b,two,1"))
    simulation.run_for(30)
    simulation.has_instance = True
    simulation.run_until_idle()

    published_at = simulation.get_results("append")[max(simulation.get_results("append"))].finalized_at
    assert max(run.started_at for run in simulation.runs if run.pipeline == "second") >= published_at


def test_scan_finds_lost_events_but_not_preexisting_objects():
    simulation = Simulation(build_pipeline("append"))
    simulation.storage.page_size = 2
    simulation.put_object("append/before.csv", build_csv("a,before,1"), age_seconds=HOUR_SECONDS)
    for index in range(7):
        simulation.put_object(f"append/{index % 3}.csv", build_csv(f"a,{index},1"))
    simulation.run_for(HOUR_SECONDS)

    assert simulation.get_notes("append") == list("0123456")
    assert len(simulation.get_events("file_swept")) == 7


def test_tick_cost_is_independent_of_history():
    def measure_idle_ticks(file_count):
        simulation = Simulation(build_pipeline("append", expect_upload_seconds=9 * HOUR_SECONDS))
        simulation.storage.page_size = 5
        for index in range(file_count):
            simulation.upload(f"append/{index}.csv", build_csv(f"a,{index},1"), delays=[index * 100])
        simulation.run_until_idle()
        simulation.run_for(HOUR_SECONDS)
        simulation.storage.metrics.clear()
        simulation.run_for(HOUR_SECONDS)
        return simulation.storage.metrics, len(simulation.find_state_object("ledger/lanes.json").data) // 50

    assert measure_idle_ticks(10) == measure_idle_ticks(60)


def test_overdue_upload_alerts_once_per_period_until_valid_upload():
    simulation = Simulation(build_pipeline("append", expect_upload_seconds=2 * HOUR_SECONDS))

    def count_alerts_after(hours):
        simulation.run_for(hours * HOUR_SECONDS)
        return len(simulation.get_events("upload_overdue"))

    assert count_alerts_after(1.5) == 0
    simulation.upload("append/a.csv", build_csv("a,one,1"))
    assert count_alerts_after(1.9) == 0
    simulation.upload("append/b.csv", "wrong,header\n")
    assert [count_alerts_after(0.2), count_alerts_after(1.5), count_alerts_after(0.5)] == [1, 1, 2]
    simulation.upload("append/c.csv", build_csv("a,two,1"))
    assert count_alerts_after(1.95) == 2
    assert simulation.get_events("upload_overdue")[0]["severity"] == "ERROR"
