"""Post-publish steps stay pending until they succeed."""

import pytest

from fusion_runtime.contract.pipeline_config import IngestSource, PipelineConfig
from stack.operate import queue_commands
from tests.support.simulation.simulator import FILE_SCHEMA, UPLOAD_BUCKET, Simulation, build_csv, build_pipeline

POST_PUBLISH_SETTINGS = {"has_post_publish_steps": True, "writes_directories": True}
DOWNSTREAM_PIPELINE = PipelineConfig("downstream", replaces=True, after=("append",))
CONTENT = build_csv("a,one,1")


def run_with_failing_steps(simulation, trigger):
    simulation.timeline.fault_rates["fails after publishing"] = 1
    trigger()
    simulation.run_until_idle()
    simulation.timeline.fault_rates.clear()
    return simulation.runs[-1].arguments["fusion.batch"]


def retry_failures(simulation):
    pipeline = simulation.manifest.pipelines[0]
    queue_commands.enqueue_items(
        simulation.deployed, pipeline, queue_commands.list_retry_items(simulation.deployed, pipeline)
    )


@pytest.mark.parametrize(
    "trigger",
    [
        retry_failures,
        lambda simulation: simulation.upload("append/a.csv", CONTENT),
        lambda simulation: simulation.upload("append/other.csv", build_csv("b,two,1")),
    ],
    ids=["retry", "repeated upload", "next load"],
)
def test_pending_steps_and_downstream_pipelines_complete(trigger):
    simulation = Simulation(build_pipeline("append", **POST_PUBLISH_SETTINGS), DOWNSTREAM_PIPELINE)
    batch_id = run_with_failing_steps(simulation, lambda: simulation.upload("append/a.csv", CONTENT))
    assert simulation.get_statuses("append") == ["failed"]
    assert simulation.get_statuses("downstream") == []

    trigger(simulation)
    simulation.run_until_idle()

    assert batch_id in simulation.completed_batch_ids
    assert simulation.get_statuses("append")[0] == "loaded"
    assert simulation.get_notes("append").count("one") == 1
    assert "loaded" in simulation.get_statuses("downstream")
    assert simulation.list_state_objects("pending/") == []


def test_step_stays_pending_if_repeated_upload_fails():
    simulation = Simulation(pipeline := build_pipeline("append", **POST_PUBLISH_SETTINGS))
    for _ in range(2):
        run_with_failing_steps(simulation, lambda: simulation.upload("append/a.csv", CONTENT))

    assert simulation.get_statuses("append") == ["failed", "duplicate"]
    assert (
        len(queue_commands.list_retry_items(simulation.deployed, pipeline))
        == len(simulation.list_state_objects("pending/"))
        == 1
    )


def test_upsert_retry_writes_original_batch_directory():
    simulation = Simulation(build_pipeline("upsert", **POST_PUBLISH_SETTINGS))
    batch_id = run_with_failing_steps(simulation, lambda: simulation.upload("upsert/a.csv", CONTENT))
    retry_failures(simulation)
    simulation.run_until_idle()

    assert simulation.completed_batch_ids == {batch_id}


@pytest.mark.parametrize("kind", ["file", "direct"])
@pytest.mark.parametrize("writes_directories", [True, False])
def test_request_without_new_files_completes_pending_batch(kind, writes_directories):
    sources = (IngestSource("rows", kind, f"gs://{UPLOAD_BUCKET}/in/*.csv", FILE_SCHEMA),)
    simulation = Simulation(
        pipeline := build_pipeline(
            "append", sources=sources, has_post_publish_steps=True, writes_directories=writes_directories
        )
    )
    simulation.put_object("in/a.csv", CONTENT)
    batch_id = run_with_failing_steps(simulation, lambda: queue_commands.request_run(simulation.deployed, pipeline))

    queue_commands.request_run(simulation.deployed, pipeline)
    simulation.run_until_idle()

    assert simulation.completed_batch_ids == {batch_id}
    assert simulation.get_notes("append") == ["one"]
    assert simulation.list_state_objects("pending/") == []


def test_request_retry_repeats_batch_without_appending():
    simulation = Simulation(pipeline := PipelineConfig("copy", batching="all", has_post_publish_steps=True))
    batch_id = run_with_failing_steps(simulation, lambda: queue_commands.request_run(simulation.deployed, pipeline))
    retry_failures(simulation)
    simulation.run_until_idle()

    assert simulation.completed_batch_ids == {batch_id}
    assert len(simulation.live_loads) == 1


def test_failed_append_stays_retryable_after_upload_with_same_name():
    simulation = Simulation(pipeline := build_pipeline("append"))
    simulation.timeline.fault_rates["run fails"] = 1
    failed_upload = simulation.upload("append/daily.csv", build_csv("a,tuesday,1"))
    simulation.run_until_idle()
    simulation.timeline.fault_rates.clear()
    simulation.upload("append/daily.csv", build_csv("a,wednesday,1"))
    simulation.run_until_idle()

    assert [
        item.id for item in queue_commands.list_retry_items(simulation.deployed, pipeline, ["append/daily.csv"])
    ] == [failed_upload.id]
    retry_failures(simulation)
    simulation.run_until_idle()
    assert simulation.get_notes("append") == ["tuesday", "wednesday"]
