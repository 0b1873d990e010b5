"""The grouping and order of files in batches, and the number of runs that they need."""

from dataclasses import replace

from fusion_runtime.contract.staged_schema import FileField
from stack.operate import queue_commands
from tests.support.simulation.simulator import (
    FILE_SCHEMA,
    STATE_BUCKET,
    UPLOAD_BUCKET,
    Simulation,
    build_csv,
    build_pipeline,
)


def test_burst_of_500_files_needs_three_runs_without_throttling():
    simulation = Simulation(build_pipeline("append"))
    for index in range(500):
        simulation.upload(f"append/{index}.csv", build_csv(f"a,{index},1"), delays=[index / 50])
    simulation.run_until_idle()

    assert simulation.get_notes("append") == sorted(map(str, range(500)))
    assert len(simulation.runs) == 3
    assert simulation.storage.metrics["throttled"] == 0


def test_repeated_events_start_one_run():
    simulation = Simulation(build_pipeline("append"))
    simulation.upload("append/a.csv", build_csv("a,one,1"), delays=[0, 0, 0, 30, 3000])
    simulation.run_until_idle()

    assert len(simulation.runs) == 1
    assert simulation.get_statuses("append") == ["loaded"]
    assert simulation.list_state_objects("staged/") == []


def test_replace_skips_to_newest_file_and_ignores_late_event():
    simulation = Simulation(build_pipeline("replace"))
    simulation.upload("replace/a.csv", build_csv("a,late,1"), delays=[500])
    for note in ("first", "second", "third"):
        simulation.upload("replace/a.csv", build_csv(f"a,{note},1"))
        simulation.run_for(5)
    simulation.run_until_idle()

    assert simulation.get_notes("replace") == ["third"]
    assert simulation.get_statuses("replace") == ["superseded", "loaded", "superseded", "loaded"]
    assert len(simulation.runs) == 2


def test_previous_file_loads_if_newest_replacement_fails():
    simulation = Simulation(build_pipeline("replace"))
    queue_commands.set_paused(simulation.deployed, simulation.manifest.pipelines, paused=True)
    simulation.upload("replace/good.csv", build_csv("a,good,1"))
    simulation.upload("replace/bad.csv", build_csv("a,bad,x"))
    simulation.run_for(60)
    queue_commands.set_paused(simulation.deployed, simulation.manifest.pipelines, paused=False)
    simulation.run_until_idle()

    assert simulation.get_statuses("replace") == ["loaded", "failed"]
    assert simulation.get_notes("replace") == ["good"]


def test_duplicate_content_starts_no_run():
    simulation = Simulation(build_pipeline("append"))
    simulation.upload("append/first.csv", build_csv("a,first,1"))
    simulation.run_for(10)
    for name in ("a", "twin of a"):
        simulation.upload(f"append/{name}.csv", build_csv("a,one,1"))
    simulation.run_until_idle()
    simulation.upload("append/a.csv", build_csv("a,one,1"))
    simulation.run_until_idle()

    assert simulation.get_statuses("append") == ["loaded", "loaded", "duplicate", "duplicate"]
    assert len(simulation.runs) == 2
    assert simulation.get_notes("append") == ["first", "one"]


def test_batching_each_runs_oldest_file_first():
    simulation = Simulation(build_pipeline("append", batching="each"))
    versions = [
        simulation.upload(f"append/{name}.csv", build_csv(f"a,{name},1"), [5 * index])
        for index, name in enumerate("zyx")
    ]
    simulation.run_until_idle()

    assert [run.arguments["fusion.newest"] for run in simulation.runs] == [version.id for version in versions]


def test_pipelines_are_scheduled_fairly_under_max_runs():
    simulation = Simulation(
        build_pipeline("a", "append"), build_pipeline("b", "append"), build_pipeline("c", "append"), max_runs=1
    )
    for index in range(12):
        simulation.upload("a/busy.csv", build_csv(f"a,{index},1"), delays=[index * 50])
    simulation.upload("b/one.csv", build_csv("a,b,1"), delays=[5])
    simulation.upload("c/one.csv", build_csv("a,c,1"), delays=[5])
    simulation.run_until_idle()

    assert [run.pipeline for run in simulation.runs[:4]] == ["a", "b", "c", "a"]


def test_uploads_stay_queued_without_instance():
    simulation = Simulation(build_pipeline("append"))
    simulation.has_instance = False
    simulation.upload("append/a.csv", build_csv("a,one,1"))
    simulation.run_for(7200)
    assert simulation.runs == []
    assert simulation.get_events("dispatch_error") == []

    simulation.has_instance = True
    simulation.run_until_idle()
    assert simulation.get_notes("append") == ["one"]


def test_file_staged_under_old_spec_is_ingested_again():
    simulation = Simulation(pipeline := build_pipeline("append"))
    simulation.has_instance = False
    simulation.upload("append/wide.csv", "key,note,amount,extra\na,one,1,more\n")
    simulation.upload("append/narrow.csv", build_csv("a,two,1"))
    simulation.run_for(60)
    file_schema = replace(FILE_SCHEMA, fields=(*FILE_SCHEMA.fields, FileField("extra")))
    simulation.manifest = replace(
        simulation.manifest,
        pipelines=(replace(pipeline, sources=(replace(pipeline.sources[0], file_schema=file_schema),)),),
    )
    simulation.has_instance = True
    simulation.run_until_idle()

    [(_, _, [row])] = simulation.publish_calls
    assert row["extra"] == "more"
    assert simulation.get_statuses("append") == ["loaded", "refused"]


def test_deleted_staged_file_is_restaged():
    simulation = Simulation(build_pipeline("append"))
    simulation.has_instance = False
    simulation.upload("append/a.csv", build_csv("a,one,1"))
    simulation.run_for(60)
    simulation.storage.buckets.delete(STATE_BUCKET, *simulation.list_state_objects("staged/"))
    simulation.has_instance = True
    simulation.run_until_idle()

    assert len(simulation.runs) == 1
    assert simulation.get_notes("append") == ["one"]


def test_upload_deleted_before_ingestion_is_refused():
    simulation = Simulation(build_pipeline("append"))
    simulation.upload("append/a.csv", build_csv("a,one,1"), delays=[30])
    simulation.storage.buckets.purge(UPLOAD_BUCKET, "append/a.csv")
    simulation.run_until_idle()

    assert "no longer in the bucket" in simulation.get_events("file_refused")[0]["message"]


def test_unmatched_upload_is_logged_unless_directory_marker():
    simulation = Simulation(build_pipeline("append"))
    for name in ("apend/a.csv", "append/"):
        simulation.upload(name, build_csv("a,one,1"))
    simulation.run_until_idle()

    assert [entry["file"] for entry in simulation.get_events("file_ignored")] == ["apend/a.csv"]
    assert simulation.runs == []
