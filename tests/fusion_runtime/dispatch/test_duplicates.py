import hashlib
from dataclasses import replace

import pytest

from fusion_runtime.contract.pipeline_config import IngestSource
from fusion_runtime.contract.staged_schema import FileField, FileLayout
from stack.operate import queue_commands
from tests.support.simulation.simulator import Simulation, build_csv, build_pipeline


def upload_sequentially(simulation, pipeline_name, *contents):
    versions = []
    for index, content in enumerate(contents):
        versions.append(simulation.upload(f"{pipeline_name}/{index}.csv", content))
        simulation.run_until_idle()
    return versions


def test_duplicate_detection_ignores_line_endings():
    simulation = Simulation(build_pipeline("append"))
    upload_sequentially(simulation, "append", build_csv("a,one,1"), build_csv("a,one,1").replace("\n", "\r\n"))

    assert simulation.get_statuses("append") == ["loaded", "duplicate"]
    assert len(simulation.runs) == 1


@pytest.mark.parametrize("prefix", ["", "\ufeff"])
@pytest.mark.parametrize("line_ending", ["\r\n", "\n"])
def test_legacy_byte_digest_detects_duplicate(prefix, line_ending):
    simulation, content = Simulation(build_pipeline("append")), prefix + build_csv("a,one,1").replace("\n", "\r\n")
    upload_sequentially(simulation, "append", content)
    [(epoch, load)] = simulation.warehouse.files["append"]
    simulation.warehouse.files["append"] = [(epoch, replace(load, digest=hashlib.sha256(content.encode()).hexdigest()))]
    upload_sequentially(simulation, "append", content.replace("\r\n", line_ending))

    assert simulation.get_statuses("append") == ["loaded", "duplicate"]
    assert len(simulation.runs) == 1


def test_duplicate_content_reaches_replace_and_upsert_sinks():
    simulation = Simulation(build_pipeline("mixed"))
    upload_sequentially(simulation, "mixed", build_csv("k,a,1"), build_csv("k,b,1"), build_csv("k,a,1"))

    assert [simulation.get_notes(f"mixed_{mode}") for mode in ("append", "replace", "upsert")] == [
        ["a", "b"],
        ["a"],
        ["a"],
    ]


def test_correction_of_duplicate_upload_is_refused():
    simulation = Simulation(build_pipeline("append", upserts=True))
    versions = upload_sequentially(simulation, "append", *[build_csv("a,one,1", "b,two,x")] * 2)
    upload_sequentially(
        simulation, "append", *(simulation.build_correction(version, {2: "b,two,2"}) for version in reversed(versions))
    )

    assert simulation.get_notes("append_append") == ["one", "two"]
    assert f"repeats upload {versions[0].id}" in simulation.get_events("file_refused")[0]["message"]


def test_files_with_different_absent_columns_use_separate_upserts():
    file_schema = FileLayout((FileField("key"), FileField("note", optional=True), FileField("amount")))
    simulation = Simulation(
        pipeline := build_pipeline("upsert", sources=(IngestSource("rows", "upload", "upsert/*.csv", file_schema),))
    )
    simulation.put_object("upsert/a.csv", build_csv("k,a,1"))
    simulation.put_object("upsert/b.csv", "key,amount\nk,2\n")
    queue_commands.enqueue_items(
        simulation.deployed, pipeline, queue_commands.list_backfill_items(simulation.deployed, pipeline)
    )
    simulation.run_until_idle()

    assert [run.arguments["fusion.files"].rpartition(":")[2] for run in simulation.runs] == ["", ".1."]
