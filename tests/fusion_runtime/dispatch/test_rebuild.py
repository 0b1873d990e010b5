from dataclasses import replace

from fusion_runtime.ledger.state import DispatchState
from stack.operate import queue_commands
from stack.operate.rebuild_plan import plan_rebuild
from tests.support.simulation.simulator import Simulation, build_csv, build_pipeline

PIPELINE = build_pipeline("append", batching="each")


def start_rebuild():
    simulation = Simulation(PIPELINE)
    for note in "abc":
        simulation.upload(f"append/{note}.csv", build_csv(f"k,{note},1"))
    simulation.run_until_idle()
    # Represents the output of an earlier recipe, which the rebuild replaces.
    simulation.warehouse.tables["append"][0] = ("k", "a", -1)
    queue_commands.enqueue_items(simulation.deployed, PIPELINE, [plan_rebuild(simulation.deployed, PIPELINE).request])
    return simulation


def get_targets(simulation):
    return [run.arguments["fusion.target"] for run in simulation.runs[3:]]


def wait_for_shadow_load(simulation):
    while not simulation.warehouse.tables["append", 1]:
        simulation.run_for(5)


def test_live_table_is_unchanged_and_uploads_wait_until_switch():
    simulation = start_rebuild()
    wait_for_shadow_load(simulation)
    simulation.upload("append/d.csv", build_csv("k,d,1"))
    assert simulation.warehouse.tables["append"] == [("k", "a", -1), ("k", "b", 1), ("k", "c", 1)]

    simulation.run_until_idle()
    assert get_targets(simulation) == ["shadow"] * 3 + ["switch", "live"]
    assert simulation.warehouse.tables["append"] == [("k", note, 1) for note in "abcd"]


def test_failed_file_aborts_rebuild_and_next_rebuild_succeeds():
    simulation = start_rebuild()
    wait_for_shadow_load(simulation)
    simulation.timeline.fault_rates["run fails"] = 1
    simulation.run_until_idle()
    simulation.timeline.fault_rates.clear()
    simulation.upload("append/d.csv", build_csv("k,d,1"))
    simulation.run_until_idle()

    assert "switch" not in get_targets(simulation)
    assert simulation.warehouse.tables["append"] == [("k", "a", -1), *(("k", note, 1) for note in "bcd")]
    assert "the rebuild was abandoned" in simulation.get_events("run_failed")[0]["message"]

    queue_commands.enqueue_items(simulation.deployed, PIPELINE, [plan_rebuild(simulation.deployed, PIPELINE).request])
    simulation.run_until_idle()
    assert simulation.warehouse.tables["append"] == [("k", note, 1) for note in "abcd"]
    assert simulation.deployed.ledger.read_state(DispatchState).get_pipeline_state("append").epoch == 2


def test_items_of_unstarted_rebuild_are_skipped_without_affecting_uploads():
    simulation = Simulation(pipeline := build_pipeline("append"))
    simulation.upload("append/a.csv", build_csv("k,a,1"))
    simulation.run_until_idle()
    queue_commands.set_paused(simulation.deployed, [pipeline], paused=True)
    [result] = simulation.get_results("append").values()
    simulation.deployed.ledger.enqueue(replace(result.item.create_retry(), rebuild_epoch=1))
    simulation.upload("append/b.csv", build_csv("k,b,1"))
    simulation.run_for(60)
    queue_commands.set_paused(simulation.deployed, [pipeline], paused=False)
    simulation.run_until_idle()

    assert simulation.get_statuses("append") == ["skipped", "loaded"]
    assert simulation.get_notes("append") == ["a", "b"]
    assert simulation.deployed.ledger.read_state(DispatchState).get_pipeline_state("append").last_rebuild_epoch == 1
