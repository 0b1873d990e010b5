"""Dispatch with the real Dataprep client, against a fake of its API."""

from dataclasses import replace

import pytest

from fusion_runtime.runners.registry import create_runners
from tests.fakes.dataprep import FakeDataprepServer
from tests.support.simulation.simulator import Simulation, build_csv, build_pipeline


@pytest.fixture
def server():
    with FakeDataprepServer("the-secret-token") as server:
        yield server


def start_simulation(server, token="the-secret-token\n"):
    simulation = Simulation(build_pipeline("dataprep"))
    runners, create_context = (
        create_runners(replace(simulation.manifest, dataprep_url=server.url), None, token),
        simulation.create_context,
    )
    simulation.create_context = lambda: replace(create_context(), runners=runners)
    simulation.upload("dataprep/Customers é.csv", build_csv("a,one,1"), delays=[0, 0, 100])
    simulation.run_for(200)
    return simulation


@pytest.mark.parametrize(
    ("job_status", "expected_status"), [("Complete", "loaded"), ("Failed", "failed"), ("Canceled", "failed")]
)
def test_upload_starts_one_job_and_records_its_status(server, job_status, expected_status):
    simulation = start_simulation(server)
    assert simulation.get_statuses("dataprep") == []
    assert simulation.list_state_objects("staged/") == []
    server.statuses[1] = job_status
    simulation.run_until_idle()

    overrides = {"data": [{"key": "FileName", "value": "Customers é.csv"}]}
    assert server.jobs == [{"wrangledDataset": {"id": 7}, "runParameters": {"overrides": overrides}}]
    assert simulation.get_statuses("dataprep") == [expected_status]


@pytest.mark.parametrize(("fault", "job_count"), [("lost", 1), (500, 0)])
def test_start_without_response_is_unknown_and_not_retried(server, fault, job_count):
    server.faults.append(fault)
    (simulation := start_simulation(server)).run_until_idle()

    assert simulation.get_statuses("dataprep") == ["unknown"]
    assert len(server.jobs) == job_count
    assert len(simulation.get_events("start_unknown")) == 1


def test_throttled_start_is_retried(server):
    server.faults.append(429)
    start_simulation(server)

    assert len(server.jobs) == 1


def test_job_is_canceled_at_timeout(server):
    (simulation := start_simulation(server)).run_until_idle()

    assert server.statuses == {1: "Canceled"}
    assert simulation.get_statuses("dataprep") == ["failed"]


def test_overwritten_queued_upload_starts_one_job(server):
    simulation = start_simulation(server)
    for note in ("old", "new"):
        simulation.upload("dataprep/next.csv", build_csv(f"a,{note},1"))
    simulation.run_until_idle()

    assert simulation.get_statuses("dataprep")[1] == "superseded"
    assert len(server.jobs) == 2


@pytest.mark.parametrize("token", ["a-secret-that-expired", "a-secret\nof two lines"])
def test_invalid_token_keeps_upload_queued_and_alerts_without_leaking(server, token):
    simulation = start_simulation(server, token)

    assert "token" in simulation.get_events("dispatch_error")[0]["message"]
    assert simulation.get_statuses("dataprep") == []
    assert "a-secret" not in str([simulation.logs, simulation.storage.buckets.live])
