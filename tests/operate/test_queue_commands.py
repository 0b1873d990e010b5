"""Selection of the files that `retry`, `backfill` and a rebuild enqueue."""

from dataclasses import replace
from datetime import date

import pytest

from fusion_runtime.contract.staged_schema import FileField, FileLayout
from stack.errors import FusionError
from stack.operate import queue_commands
from stack.operate.rebuild_plan import plan_rebuild
from tests.support.simulation.simulator import FILE_SCHEMA, UPLOAD_BUCKET, Simulation, build_csv, build_pipeline

DAY_SECONDS = 86400
APPEND = build_pipeline("append")


def request_rebuild(simulation, pipeline):
    plan = plan_rebuild(simulation.deployed, pipeline)
    queue_commands.enqueue_items(simulation.deployed, pipeline, [plan.request])
    return plan


def list_labels(items):
    return [item.label for item in items]


def test_retry_skips_corrected_and_reuploaded_files_unless_named():
    simulation = Simulation(APPEND)
    simulation.upload("append/forgotten.csv", build_csv("a,one,x"))
    invalid_upload = simulation.upload("append/resent.csv", "another,header\n1,2\n")
    simulation.upload("append/resent.csv", build_csv("a,two,2"))
    simulation.upload("append/valid.csv", build_csv("a,four,4"))
    corrected_upload = simulation.upload("append/corrected.csv", build_csv("a,three,x"))
    simulation.run_until_idle()
    simulation.upload("append/mended.csv", simulation.build_correction(corrected_upload, {1: "a,three,3"}))
    simulation.run_until_idle()

    assert list_labels(queue_commands.list_retry_items(simulation.deployed, APPEND)) == ["append/forgotten.csv"]
    assert list_labels(queue_commands.list_retry_items(simulation.deployed, APPEND, [corrected_upload.id])) == [
        corrected_upload.name
    ]
    assert [
        item.id for item in queue_commands.list_retry_items(simulation.deployed, APPEND, [invalid_upload.name])
    ] == [invalid_upload.id]
    with pytest.raises(FusionError, match="is loaded"):
        queue_commands.list_retry_items(simulation.deployed, APPEND, ["append/valid.csv"])


@pytest.mark.parametrize("invalid_content", [build_csv("a,one,x"), "another,header\n1,2\n"], ids=["failed", "refused"])
@pytest.mark.parametrize("is_paused", [False, True], ids=["loaded", "waiting"])
def test_retry_only_lists_invalid_file_with_reused_name(invalid_content, is_paused):
    simulation = Simulation(APPEND)
    invalid_upload = simulation.upload("append/daily.csv", invalid_content)
    simulation.run_until_idle()
    queue_commands.set_paused(simulation.deployed, [APPEND], paused=is_paused)
    simulation.upload("append/daily.csv", build_csv("a,one,1"))
    simulation.run_for(600)

    assert queue_commands.list_retry_items(simulation.deployed, APPEND) == []
    listing = queue_commands.format_reuploaded_failures(
        queue_commands.list_reuploaded_failures(simulation.deployed, APPEND)
    )
    assert f"fusion retry append {invalid_upload.id}  # " in listing
    assert [item.id for item in queue_commands.list_retry_items(simulation.deployed, APPEND, [invalid_upload.id])] == [
        invalid_upload.id
    ]


@pytest.mark.parametrize("mode", ["append", "upsert"])
def test_backfill_into_shared_table_requires_selection(mode):
    simulation = Simulation(pipeline := build_pipeline(mode, can_rebuild=False))
    simulation.put_object(f"{mode}/a.csv", build_csv("a,one,1"), age_seconds=DAY_SECONDS)

    with pytest.raises(FusionError, match="--since"):
        queue_commands.list_backfill_items(simulation.deployed, pipeline)
    assert list_labels(queue_commands.list_backfill_items(simulation.deployed, pipeline, since=date(2027, 1, 1))) == [
        f"{mode}/a.csv"
    ]


def test_retry_skips_reuploaded_replace_failure():
    simulation = Simulation(pipeline := build_pipeline("replace"))
    for row in ("a,one,x", "a,one,1"):
        simulation.upload("replace/daily.csv", build_csv(row))
        simulation.run_until_idle()

    assert simulation.get_statuses("replace") == ["failed", "loaded"]
    assert queue_commands.list_retry_items(simulation.deployed, pipeline) == []


def test_allow_shrink_applies_only_to_its_retry():
    simulation = Simulation(pipeline := build_pipeline("replace"))
    simulation.upload("replace/a.csv", build_csv("a,one,x"))
    simulation.run_until_idle()
    for allow_shrink in (True, False):
        queue_commands.enqueue_items(
            simulation.deployed,
            pipeline,
            queue_commands.list_retry_items(simulation.deployed, pipeline, allow_shrink=allow_shrink),
        )
        simulation.run_until_idle()

    assert [run.arguments["fusion.allow_shrink"] for run in simulation.runs] == ["false", "true", "false"]


def test_backfill_orders_by_age_within_date_range_and_skips_queued_files():
    simulation = Simulation(APPEND)
    for name, days in (("z", 4), ("y", 3), ("x", 2), ("w", 1), ("y.txt", 3)):
        simulation.put_object(
            f"append/{name}" + ".csv" * ("." not in name), build_csv(f"a,{name},1"), age_seconds=days * DAY_SECONDS
        )
    items = queue_commands.list_backfill_items(
        simulation.deployed, APPEND, since=date(2027, 1, 12), until=date(2027, 1, 13)
    )
    assert list_labels(items) == ["append/y.csv", "append/x.csv"]

    queue_commands.enqueue_items(simulation.deployed, APPEND, items)
    assert list_labels(queue_commands.list_backfill_items(simulation.deployed, APPEND)) == [
        "append/z.csv",
        "append/w.csv",
    ]


@pytest.mark.parametrize("mode", ["append", "upsert", "replace"])
def test_rebuild_reproduces_rows_with_new_runs(mode):
    simulation = Simulation(build_pipeline(mode))
    for note in ("one", "two"):
        simulation.upload(f"{mode}/same.csv", build_csv(f"{note},{note},1"))
        simulation.run_until_idle()
    notes = simulation.get_notes(mode)
    simulation.warehouse.tables[mode][:] = [("a", "one", -1)]

    request_rebuild(simulation, build_pipeline(mode))
    simulation.run_until_idle()
    assert simulation.get_notes(mode) == notes
    assert len(simulation.runs) == 3 if mode == "replace" else 4
    assert ("a", "one", -1) not in simulation.warehouse.tables[mode]


@pytest.mark.parametrize(
    ("batching", "is_corrected", "expected_run_count"), [("all", False, 2), ("all", True, 3), ("each", False, 4)]
)
def test_rebuild_uses_one_run_per_batch_plus_table_swap(batching, is_corrected, expected_run_count):
    simulation = Simulation(pipeline := build_pipeline("append", batching=batching))
    uploads = [
        simulation.upload(f"append/{name}.csv", build_csv(f"a,{name},1", f"b,{name}2,1", "c,bad,x")) for name in "abc"
    ]
    simulation.run_until_idle()
    if is_corrected:
        simulation.upload("append/mended.csv", simulation.build_correction(uploads[0], {3: "c,mended,3"}))
        simulation.run_until_idle()
    initial_run_count = len(simulation.runs)

    request_rebuild(simulation, pipeline)
    simulation.run_until_idle()

    assert len(simulation.runs) - initial_run_count == expected_run_count


def test_lossy_rebuild_is_blocked_by_command_and_function():
    simulation = Simulation(APPEND)
    for note in ("kept", "purged"):
        simulation.upload(f"append/{note}.csv", build_csv(f"a,{note},1"))
    simulation.run_until_idle()
    with pytest.raises(FusionError, match="another pipeline or owner"):
        request_rebuild(simulation, build_pipeline("append", can_rebuild=False))

    request_rebuild(simulation, APPEND)
    simulation.storage.buckets.purge(UPLOAD_BUCKET, "append/purged.csv")
    with pytest.raises(FusionError, match=r"such as append/purged\.csv"):
        request_rebuild(simulation, APPEND)
    simulation.run_until_idle()
    assert simulation.get_notes("append") == ["kept", "purged"]
    assert len(simulation.get_events("run_failed")) == 1


def test_rebuild_fails_if_old_file_lacks_new_column():
    simulation = Simulation(APPEND)
    simulation.upload("append/old.csv", build_csv("a,one,1"))
    simulation.run_until_idle()
    extended_source = replace(APPEND.sources[0], file_schema=FileLayout((*FILE_SCHEMA.fields, FileField("region"))))

    with pytest.raises(FusionError, match=r"append/old\.csv.*region"):
        request_rebuild(simulation, build_pipeline("append", sources=(extended_source,)))
    assert simulation.list_state_objects("queue/") == []


def test_post_publish_failure_retries_whole_batch():
    simulation = Simulation(pipeline := build_pipeline("append", has_post_publish_steps=True))
    simulation.timeline.fault_rates["fails after publishing"] = 1
    for name in "ab":
        simulation.put_object(f"append/{name}.csv", build_csv(f"a,{name},1"))
    queue_commands.enqueue_items(
        simulation.deployed, pipeline, queue_commands.list_backfill_items(simulation.deployed, pipeline)
    )
    simulation.run_until_idle()

    assert list_labels(queue_commands.list_retry_items(simulation.deployed, pipeline, ["append/b.csv"])) == [
        "append/a.csv",
        "append/b.csv",
    ]
