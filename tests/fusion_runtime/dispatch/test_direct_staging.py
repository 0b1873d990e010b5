from dataclasses import replace

from fusion_runtime.contract.pipeline_config import IngestSource
from fusion_runtime.dispatch import direct_staging
from stack.operate import queue_commands
from tests.support.simulation.simulator import FILE_SCHEMA, UPLOAD_BUCKET, Simulation, build_csv, build_pipeline

SOURCE = IngestSource("rows", "direct", f"gs://{UPLOAD_BUCKET}/${{prefix}}/*", FILE_SCHEMA)
PIPELINE = build_pipeline("append", sources=(SOURCE,), arguments=(("prefix", "in"),))


def run_pipeline(simulation):
    item = queue_commands.request_run(simulation.deployed, PIPELINE)
    simulation.run_until_idle()
    return simulation.deployed.ledger.find_result(item).status


def test_each_generation_is_appended_once():
    simulation = Simulation(PIPELINE)
    simulation.put_object("in/a,{b}${c}.csv", build_csv("k,first,1"))
    assert run_pipeline(simulation) == "loaded"
    assert run_pipeline(simulation) == "duplicate"

    simulation.put_object("in/a,{b}${c}.csv", build_csv("k,second,1"))
    assert run_pipeline(simulation) == "loaded"
    assert simulation.get_notes("append") == ["first", "second"]
    assert len(simulation.runs) == 2
    assert simulation.list_state_objects("staged/") == []


def test_run_reads_listed_generation():
    simulation = Simulation(PIPELINE)
    simulation.put_object("in/a.csv", build_csv("k,first,1"))
    queue_commands.request_run(simulation.deployed, PIPELINE)
    while not simulation.runs:
        simulation.run_for(1)
    simulation.put_object("in/a.csv", build_csv("k,second,1"))
    simulation.run_until_idle()

    assert simulation.get_notes("append") == ["first"]


def test_objects_over_batch_limit_load_in_further_runs(monkeypatch):
    monkeypatch.setattr(direct_staging, "MAX_BATCH_FILES", 2)
    simulation = Simulation(PIPELINE)
    for note in "abcde":
        simulation.put_object(f"in/{note}.csv", build_csv(f"k,{note},1"))

    assert run_pipeline(simulation) == "loaded"
    assert simulation.get_notes("append") == list("abcde")
    assert len(simulation.runs) == 3


def create_upgraded_simulation():
    """Simulate an upgrade from 0.2.0, in which Spark listed a direct source and the load recorded no object."""
    simulation = Simulation(previous_pipeline := replace(PIPELINE, sources=(), appends=False))
    simulation.put_object("in/old.csv", build_csv("k,old,1"))
    queue_commands.request_run(simulation.deployed, previous_pipeline)
    simulation.run_until_idle()
    simulation.manifest = replace(simulation.manifest, pipelines=(PIPELINE,))
    return simulation


def test_objects_older_than_untracked_load_are_refused():
    simulation = create_upgraded_simulation()

    assert run_pipeline(simulation) == "refused"
    assert "in/old.csv" in simulation.get_events("run_failed")[0]["message"]
    assert simulation.get_notes("append") == []


def test_objects_newer_than_untracked_load_are_loaded():
    simulation = create_upgraded_simulation()
    simulation.put_object("in/new.csv", build_csv("k,new,1"))

    assert run_pipeline(simulation) == "loaded"
    assert simulation.get_notes("append") == ["new"]
    assert [entry["file"] for entry in simulation.get_events("file_refused")] == ["in/old.csv"]
