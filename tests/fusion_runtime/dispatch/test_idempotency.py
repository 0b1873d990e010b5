"""A committed batch is rerun for its post-publish steps, and each run overwrites the batch's whole directory."""

from fusion_runtime.ledger.state import create_batch_id
from stack.operate import queue_commands
from tests.support.simulation.simulator import UPLOAD_BUCKET, Simulation, build_csv, build_pipeline

DIRECTORY_PIPELINE = build_pipeline("append", has_post_publish_steps=True, writes_directories=True)


def create_pending_batch():
    simulation = Simulation(DIRECTORY_PIPELINE)
    simulation.timeline.fault_rates["fails after publishing"] = 1
    for name in "abc":
        simulation.put_object(f"append/{name}.csv", build_csv(f"a,{name},1"))
    queue_commands.enqueue_items(
        simulation.deployed,
        DIRECTORY_PIPELINE,
        queue_commands.list_backfill_items(simulation.deployed, DIRECTORY_PIPELINE),
    )
    simulation.run_until_idle()
    simulation.timeline.fault_rates.clear()
    return simulation, queue_commands.list_retry_items(simulation.deployed, DIRECTORY_PIPELINE)


def test_tick_during_retry_enqueue_runs_whole_batch_once():
    simulation, (first_item, *other_items) = create_pending_batch()
    failed_runs = list(simulation.runs)
    for items in ([first_item], other_items):
        queue_commands.enqueue_items(simulation.deployed, DIRECTORY_PIPELINE, items)
        simulation.run_until_idle()

    assert [run.arguments["fusion.files"] for run in simulation.runs[len(failed_runs) :]] == [
        failed_runs[0].arguments["fusion.files"]
    ]
    assert simulation.get_statuses("append") == ["loaded"] * 3
    assert simulation.get_notes("append") == ["a", "b", "c"]


def test_batch_is_not_rerun_after_file_is_deleted():
    simulation, retry_items = create_pending_batch()
    run_count = len(simulation.runs)
    simulation.storage.buckets.purge(UPLOAD_BUCKET, "append/b.csv")
    queue_commands.enqueue_items(simulation.deployed, DIRECTORY_PIPELINE, retry_items)
    simulation.run_until_idle()

    assert len(simulation.runs) == run_count
    assert simulation.get_statuses("append") == ["failed", "refused", "failed"]
    assert "needs the other files of its batch" in simulation.get_results("append")[retry_items[0].id].message


def test_batch_ids_differ_between_stacks():
    assert create_batch_id("dev-state", "orders", 1, 0) != create_batch_id("prod-state", "orders", 1, 0)


def test_correction_with_failed_post_publish_step_reruns_same_files():
    simulation = Simulation(DIRECTORY_PIPELINE)
    version = simulation.upload("append/a.csv", build_csv("a,one,1", "b,two,x"))
    simulation.run_until_idle()
    simulation.timeline.fault_rates["fails after publishing"] = 1
    simulation.upload("append/correction.csv", simulation.build_correction(version, {2: "b,two,2"}))
    simulation.run_until_idle()
    simulation.timeline.fault_rates.clear()
    run_count = len(simulation.runs)
    queue_commands.enqueue_items(
        simulation.deployed,
        DIRECTORY_PIPELINE,
        queue_commands.list_retry_items(simulation.deployed, DIRECTORY_PIPELINE),
    )
    simulation.run_until_idle()

    failed_run, repeated_run = simulation.runs[run_count - 1 :]
    assert all(repeated_run.arguments[key] == failed_run.arguments[key] for key in ("fusion.batch", "fusion.files"))
    assert simulation.get_notes("append") == ["one", "two"]
