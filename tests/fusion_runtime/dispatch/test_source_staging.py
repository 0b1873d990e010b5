"""Sources that are read at each run, and requested runs."""

from dataclasses import replace

from fusion_runtime.contract.pipeline_config import IngestSource
from fusion_runtime.ledger import items
from stack.operate import queue_commands
from tests.support.simulation.simulator import FILE_SCHEMA, UPLOAD_BUCKET, Simulation, build_csv, build_pipeline

SHEET_SOURCE = IngestSource("lookup", "sheet", "sheet-id", FILE_SCHEMA)


def build_file_pipeline(mode, pattern, **overrides):
    return build_pipeline(
        mode, sources=(IngestSource("rows", "file", f"gs://{UPLOAD_BUCKET}/{pattern}", FILE_SCHEMA),), **overrides
    )


def build_sheet_pipeline(mode):
    return replace(build_pipeline(mode), sources=(*build_pipeline(mode).sources, SHEET_SOURCE))


def run_pipeline(simulation, *assignments):
    item = queue_commands.request_run(simulation.deployed, simulation.manifest.pipelines[0], assignments)
    simulation.run_until_idle()
    return simulation.deployed.ledger.find_result(item)


def test_file_source_is_reread_on_each_run():
    simulation = Simulation(build_file_pipeline("replace", "in/r[1].csv"))
    simulation.put_object("in/r1.csv", build_csv("a,other,1"))
    for note in ("first", "second", "first"):
        simulation.put_object("in/r[1].csv", build_csv(f"a,{note},1"))
        assert run_pipeline(simulation).status == "loaded"
        assert simulation.get_notes("replace") == [note]
    assert simulation.list_state_objects("staged/") == []


def test_appending_file_source_loads_only_new_files():
    simulation = Simulation(build_file_pipeline("append", "in/*.csv"))
    for note in ("first", "second"):
        simulation.put_object(f"in/{note}.csv", build_csv(f"a,{note},1"))
        run_pipeline(simulation)

    assert run_pipeline(simulation).status == "duplicate"
    assert len(simulation.runs) == 2
    assert simulation.get_notes("append") == ["first", "second"]


def test_invalid_file_does_not_block_rest_of_file_source():
    simulation = Simulation(build_file_pipeline("append", "in/*.csv"))
    simulation.put_object("in/bad.csv", build_csv("a,bad,x"))
    simulation.put_object("in/wrong.csv", "another,header\n")
    simulation.put_object("in/good.csv", build_csv("a,good,1"))

    assert run_pipeline(simulation).status == "failed"
    assert simulation.get_notes("append") == ["good"]
    assert [simulation.get_events(event)[0]["file"] for event in ("file_failed", "file_refused")] == [
        "in/bad.csv",
        "in/wrong.csv",
    ]


def test_missing_or_invalid_file_source_fails_before_run():
    simulation = Simulation(build_file_pipeline("replace", "in/a.csv"))
    assert f"(gs://{UPLOAD_BUCKET}/in/a.csv): there is no such object" in run_pipeline(simulation).message

    simulation.put_object("in/a.csv", "key,note\na,b\n")
    assert "amount" in run_pipeline(simulation).message
    assert simulation.runs == []
    assert len(simulation.get_events("run_failed")) == 2


def test_uploads_stay_queued_until_sheet_is_readable():
    simulation = Simulation(build_sheet_pipeline("append"))
    simulation.upload("append/a.csv", build_csv("a,one,1"))
    simulation.run_for(7200)
    assert simulation.runs == []
    assert simulation.get_statuses("append") == []
    assert "source 'lookup' (sheet sheet-id)" in simulation.get_events("dispatch_error")[0]["message"]

    simulation.sheets["sheet-id"] = [["key", "note", "amount"], ["a", "from the sheet", 1]]
    simulation.run_until_idle()
    primary_file, side_input = simulation.runs[0].arguments["fusion.files"].split(",")
    assert simulation.get_statuses("append") == ["loaded"]
    assert bool(primary_file.split(":")[2])
    assert side_input.split(":")[1:3] == ["1", ""]


def test_request_reloads_current_upload_with_latest_sheet():
    simulation = Simulation(build_sheet_pipeline("replace"))
    assert run_pipeline(simulation).status == "skipped"

    simulation.sheets["sheet-id"] = [["key", "note", "amount"], ["a", "monday", 1]]
    simulation.upload("replace/a.csv", build_csv("a,one,1"))
    simulation.run_until_idle()
    simulation.sheets["sheet-id"][1][1] = "tuesday"
    assert run_pipeline(simulation).status == "loaded"
    assert simulation.get_notes("replace") == ["one", "tuesday"]


def test_request_arguments_override_defaults_and_are_validated():
    simulation = Simulation(build_file_pipeline("replace", "a.csv", arguments=(("city", "Paris"), ("least", "1"))))
    simulation.put_object("a.csv", build_csv("a,one,1"))
    simulation.deployed.ledger.enqueue(
        items.create_request_item("replace", simulation.timeline.now(), "other", {"city": "${secure(k)}"})
    )
    run_pipeline(simulation, "city=New York")

    [run] = simulation.runs
    assert run.arguments["city"] == "New York"
    assert run.arguments["least"] == "1"
    assert sorted(simulation.get_statuses("replace")) == ["loaded", "refused"]


def test_result_reports_skipped_preamble_of_file_source():
    simulation = Simulation(build_file_pipeline("replace", "in/*.csv"))
    simulation.put_object("in/a.csv", "Orders\n" + build_csv("a,first,1"))
    assert run_pipeline(simulation).message == "Skipped row 1 of in/a.csv, as a title above the header."


def test_result_reports_skipped_preamble_of_upload():
    simulation = Simulation(build_pipeline("append"))
    simulation.upload("append/a.csv", "Orders\n" + build_csv("a,first,1"))
    simulation.upload("append/b.csv", build_csv("b,second,1"))
    simulation.run_until_idle()
    assert sorted((result.status, result.message) for result in simulation.get_results("append").values()) == [
        ("loaded", ""),
        ("loaded", "Skipped row 1 of append/a.csv, as a title above the header."),
    ]
