"""Corrected rejects load without duplicating or deleting the valid rows."""

import pytest

from stack.operate import queue_commands
from tests.support.simulation.simulator import UPLOAD_BUCKET, Simulation, build_csv, build_pipeline

ROWS = ("a,one,1", "b,two,x", "c,three,3", "d,four,y")
parametrize_modes = pytest.mark.parametrize("mode", ["replace", "append", "upsert"])


def load_upload(mode, *rows, **overrides):
    simulation = Simulation(build_pipeline(mode, **overrides))
    version = simulation.upload(f"{mode}/original.csv", build_csv(*rows))
    simulation.run_until_idle()
    return simulation, version


def upload_correction(simulation, version, corrected_rows):
    [pipeline_name] = (config.name for config in simulation.manifest.pipelines)
    correction = simulation.upload(
        f"{pipeline_name}/correction.csv", simulation.build_correction(version, corrected_rows)
    )
    simulation.run_until_idle()
    return simulation.get_results(pipeline_name)[f"{version.id}-r{correction.created_micros}"]


@parametrize_modes
def test_partial_and_repeated_corrections_load_once(mode):
    simulation, version = load_upload(mode, *ROWS)

    assert upload_correction(simulation, version, {2: "b,two,2"}).status == "loaded"
    assert simulation.get_notes(mode) == ["one", "three", "two"]
    upload_correction(simulation, version, {2: "b,two,2", 4: "d,four,4"})
    upload_correction(simulation, version, {2: "b,two,2", 4: "d,four,4"})
    assert simulation.get_notes(mode) == ["four", "one", "three", "two"]


@parametrize_modes
def test_file_over_reject_threshold_loads_once_with_corrections(mode):
    simulation, version = load_upload(mode, "a,one,1", "b,two,x", "c,three,x")
    upload_correction(simulation, version, {2: "b,two,2"})
    queue_commands.enqueue_items(
        simulation.deployed,
        build_pipeline(mode),
        queue_commands.list_retry_items(simulation.deployed, build_pipeline(mode), [version.id]),
    )
    simulation.run_until_idle()

    assert simulation.get_notes(mode) == ["one", "two"]


@pytest.mark.parametrize(("mode", "expected_notes"), [("replace", ["newer"]), ("upsert", ["newer", "one", "three"])])
def test_correction_does_not_overwrite_newer_file(mode, expected_notes):
    simulation, version = load_upload(mode, *ROWS)
    simulation.upload(f"{mode}/newer.csv", build_csv("b,newer,1"))
    simulation.run_until_idle()
    upload_correction(simulation, version, {2: "b,two,2"})

    assert simulation.get_notes(mode) == expected_notes


def test_correction_of_loaded_row_is_duplicate():
    simulation, version = load_upload("append", *ROWS)

    assert upload_correction(simulation, version, {1: "a,again,1"}).status == "duplicate"
    assert len(simulation.runs) == 1


def test_one_file_corrects_several_uploads_in_one_run():
    simulation, first_upload = load_upload("append", "a,one,1", "b,two,x")
    second_upload = simulation.upload("append/second.csv", build_csv("c,three,3", "d,four,x"))
    simulation.run_until_idle()
    _, row = simulation.build_correction(second_upload, {2: "d,four,4"}).splitlines(keepends=True)
    simulation.upload("append/correction.csv", simulation.build_correction(first_upload, {2: "b,two,2"}) + row)
    simulation.run_until_idle()

    assert simulation.get_notes("append") == ["four", "one", "three", "two"]
    assert len(simulation.runs) == 3


def test_failed_correction_cannot_commit_after_next_correction():
    simulation, version = load_upload("append", *ROWS)
    deferred_calls = []
    publish, simulation.publish = simulation.publish, lambda *arguments: deferred_calls.append(arguments)
    assert upload_correction(simulation, version, {2: "b,two,2"}).status == "failed"

    simulation.publish = publish
    upload_correction(simulation, version, {2: "b,two,2", 4: "d,four,4"})
    simulation.publish(*deferred_calls[0])
    assert simulation.get_notes("append") == ["four", "one", "three", "two"]


@pytest.mark.parametrize(
    ("overrides", "record_number", "expected_message"),
    [({}, 9, "does not have"), ({"replaces": True, "batching": "each"}, 2, "both replaces and adds")],
)
def test_invalid_correction_is_refused_with_reason(overrides, record_number, expected_message):
    simulation, version = load_upload("append", *ROWS, **overrides)

    assert expected_message in upload_correction(simulation, version, {record_number: "b,two,2"}).message
    assert len(simulation.runs) == 1


def test_correction_of_unknown_or_deleted_upload_is_refused():
    simulation, version = load_upload("append", *ROWS)
    simulation.storage.buckets.purge(UPLOAD_BUCKET, version.name)

    assert "no longer in the bucket" in upload_correction(simulation, version, {2: "b,two,2"}).message
    assert (
        "did not receive"
        in upload_correction(
            simulation, simulation.put_object("elsewhere.csv", build_csv(*ROWS)), {2: "b,two,2"}
        ).message
    )
