"""The generated publish transaction. tests/googlesql/test_publish.py reruns these tests with ZetaSQL."""

import shutil
from datetime import date, timedelta

import pytest
import sqlglot
from sqlglot import exp

from fusion_runtime.contract.batch import Batch
from fusion_runtime.contract.staged_schema import build_revision_id
from stack.cdap.graph import read_graph
from stack.cdap.macros import expand_macros
from stack.compiler.identifiers import find_column_name_errors
from stack.compiler.project import compile_project
from stack.schema.types import LONG, Column
from stack.sql.script import iter_statements, parse_script
from tests.support.projects import compile_spec, write_specs
from tests.support.publishing import PublishHarness, get_upload_id, hash_rows
from tests.support.spec_variants import compile_spec_variants


def test_replace_keeps_newest_file(tmp_path):
    pipeline = PublishHarness(tmp_path, "{table: d.t, mode: replace}")

    assert pipeline.load({1: "1a 2a"}) == pipeline.load({3: "3c"}) == "loaded"
    assert pipeline.load({2: "2b"}) == pipeline.load({build_revision_id(get_upload_id(2), 1): "2z"}) == "superseded"
    assert pipeline.read_rows() == "3c"
    assert pipeline.error == ""
    assert pipeline.load({build_revision_id(get_upload_id(3), 1): "3c 4c"}) == "loaded"
    assert pipeline.read_rows() == "3c 4c"


@pytest.mark.parametrize(
    ("extra_yaml", "rows", "outcome"),
    [
        ("", "xa ya 3a", "over_budget"),
        ("", "", "too_few_rows"),
        ("rejects: {max_share: 1}", "xa", "too_few_rows"),
        ("rejects: {max_rows: 0}", "xa 2a 3a", "over_budget"),
        ("steps: [{distinct: [id, v]}, {wrangle: [send-to-error v == 'z']}]", "1z 2z 3a", "over_budget"),
    ],
)
def test_invalid_file_fails_run_and_changes_no_table(tmp_path, extra_yaml, rows, outcome):
    pipeline = PublishHarness(tmp_path, "{table: d.t, mode: replace}, {table: d.log, mode: append}", extra_yaml)
    pipeline.load({1: "9a"})

    assert pipeline.load({2: rows}) == outcome
    assert outcome in pipeline.error
    assert pipeline.read_rows() == pipeline.read_rows("log") == "9a"


def test_min_rows_blocks_truncated_file(tmp_path):
    pipeline = PublishHarness(tmp_path, "{table: d.t, mode: replace, min_rows: 2}")

    assert pipeline.load({1: "1a 2a"}) == "loaded"
    assert pipeline.load({2: "1b"}) == "too_few_rows"
    assert pipeline.read_rows() == "1a 2a"


def test_append_skips_duplicate_batch_upload_or_content(tmp_path):
    pipeline = PublishHarness(tmp_path, "{table: d.t, mode: append}")

    assert pipeline.load({2: "1a xa"}, batch="first") == "loaded"
    assert pipeline.load({2: "1a xa"}, batch="first") == "already_loaded"
    assert pipeline.query("SELECT record FROM fusion.rejects") == [2]
    assert pipeline.load({2: "1z"}) == pipeline.load({3: "1a xa"}) == "already_loaded"
    assert pipeline.load({2: "1a xa", 4: "4d"}) == "already_loaded held_back"
    assert pipeline.load({1: "0a", 4: "4d"}) == "loaded loaded"
    assert pipeline.read_rows() == "0a 1a 4d"


def test_reject_threshold_applies_per_file(tmp_path):
    pipeline = PublishHarness(tmp_path, "{table: d.t, mode: append}")

    assert pipeline.load({1: "1a 2a 3a 4a 5a", 2: "xb yb 6b"}) == "held_back over_budget"
    assert pipeline.read_rows() == ""


def test_late_file_appends_but_does_not_replace(tmp_path):
    pipeline = PublishHarness(tmp_path, "{table: d.t, mode: replace}, {table: d.log, mode: append}")

    assert pipeline.load({2: "2b"}) == pipeline.load({1: "1a"}) == "loaded"
    assert pipeline.read_rows() == "2b"
    assert pipeline.read_rows("log") == "1a 2b"


def test_upsert_prefers_newest_file_then_last_record(tmp_path):
    steps = "steps: [{wrangle: ['keep :id,:v']}, {select: [v, id]}]"
    pipeline = PublishHarness(tmp_path, "{table: d.t, mode: upsert, key: id}", steps)

    pipeline.load({3: "1c " + "2x " * 10 + "2c", 2: "1b 3b 3d z"})
    assert pipeline.read_rows() == "1c 2c 3d"
    assert pipeline.query("SELECT rule FROM fusion.rejects")[0].startswith("the key id is empty")
    pipeline.load({1: "1a 4a"})
    assert pipeline.read_rows() == "1c 2c 3d 4a"
    pipeline.load({4: "1e"})
    assert pipeline.read_rows() == "1e 2c 3d 4a"


@pytest.mark.parametrize(
    ("steps", "rows"),
    [
        ("{distinct: [id, v]}", "2b 3b 3c"),
        ("{group_by: [id, v], aggregate: {n: Count(*)}}", "2b 3b 3c"),
        ("""{wrangle: ["set-column :v v == 'c' ? 'b,c' : v", "split-to-rows :v ','"]}""", "2b 3c"),
    ],
)
def test_upsert_fails_on_ambiguous_key(tmp_path, steps, rows):
    pipeline = PublishHarness(tmp_path, "{table: d.t, mode: upsert, key: id}", f"steps: [{steps}]")
    assert pipeline.load({1: "1a 1a 2a"}) == "loaded"

    assert pipeline.load({2: rows}) == "ambiguous_key"
    assert "ambiguous_key" in pipeline.error
    assert pipeline.read_rows() == "1a 2a"


def test_later_record_resolves_ambiguous_key(tmp_path):
    steps = """steps: [{wrangle: ["set-column :v v == 'c' ? 'b,c' : v", "split-to-rows :v ','"]}]"""
    pipeline = PublishHarness(tmp_path, "{table: d.t, mode: upsert, key: id}", steps)

    assert pipeline.load({1: "1c 1d 2c", 2: "2e"}) == "loaded loaded"
    assert pipeline.load({3: "1a 1c"}) == "ambiguous_key"
    assert pipeline.read_rows() == "1d 2e"


def test_rows_of_one_record_may_repeat_or_have_distinct_keys(tmp_path):
    steps = """steps: [{wrangle: ["set-column :v v + ',' + v + ',z'", "split-to-rows :v ','"]}]"""
    pipeline = PublishHarness(tmp_path, "{table: d.t, mode: upsert, key: [id, v]}", steps)

    assert pipeline.load({1: "1a 1b"}) == "loaded"
    assert pipeline.read_rows() == "1a 1b 1z"


@pytest.mark.parametrize("mode", ["append", "upsert, key: id"])
def test_rebuild_truncates_once_and_supersedes_older_epochs(tmp_path, mode):
    pipeline = PublishHarness(tmp_path, f"{{table: d.t, mode: {mode}}}")
    pipeline.load({1: "1a", 5: "1e 5e"})

    assert pipeline.load({1: "xa"}, epoch=1) == "over_budget"
    assert "5e" in pipeline.read_rows()
    assert pipeline.load({1: "1a"}, epoch=1) == pipeline.load({2: "2b"}, epoch=1) == "loaded"
    assert pipeline.load({6: "6f"}) == "superseded"
    assert pipeline.read_rows() == "1a 2b"


def test_retry_deletes_output_files_of_earlier_attempt(tmp_path):
    pipeline = PublishHarness(tmp_path, "{files: out}")
    output_directory = pipeline.workspace.resolve_uri("gs://local-output/out/2026-01-01/b")
    pipeline.load({1: "1a"}, batch="b")
    (output_directory / "part-r-00001").write_text("id,v\n1,a\n")

    assert pipeline.load({1: "1a"}, batch="b") == "already_loaded"
    assert [part.read_text() for part in output_directory.glob("part*")] == ["id,v\n1,a\n"]


def test_file_sink_keeps_output_of_nested_sink(tmp_path):
    pipeline = PublishHarness(tmp_path, "{files: 'out/${fusion.day}/${fusion.batch}', from: a}, {files: out, from: a}")
    pipeline.load({1: "1a"}, batch="b")

    assert len(list(pipeline.workspace.resolve_uri("gs://local-output/out").rglob("part*"))) == 2


def test_rebuild_never_truncates_existing_table(tmp_path):
    pipeline = compile_spec(
        tmp_path,
        "sources: {a: {upload: a.csv, columns: {id: long}}}\nsinks: [{table: d.t, mode: append, existing: table}]",
    )

    assert not pipeline.route.can_rebuild
    assert "TRUNCATE" not in read_graph(pipeline.document).stages[-1].properties["sql"]


def test_script_starts_with_dry_run_guard_and_locks_before_reading(tmp_path):
    for pipeline in compile_spec_variants(tmp_path).values():
        script = build_script(pipeline)
        top_level = [node.split()[0] if isinstance(node, str) else "IF" for node in parse_script(script)]

        assert script.startswith("IF NOT EXISTS")
        assert top_level[top_level.index("BEGIN") :] == ["BEGIN", "UPDATE", "IF", "COMMIT", "SELECT"]


def test_replace_uses_unbilled_truncate(tmp_path):
    script = build_script(PublishHarness(tmp_path, "{table: d.t, mode: replace}").compiled)

    assert "TRUNCATE TABLE `local-project.d.t`" in script
    assert "DELETE" not in script


def test_rerun_of_attempt_records_no_duplicates(tmp_path):
    pipeline = PublishHarness(tmp_path, "{table: d.t, mode: append}")

    pipeline.load({1: "xa ya 1a"}, attempt="a")
    shutil.rmtree(pipeline.workspace.resolve_uri("gs://local-errors"))

    assert pipeline.load({1: "xa ya 1a"}, attempt="a") == "over_budget"
    assert "over_budget" in pipeline.error
    assert pipeline.query("SELECT record FROM fusion.rejects ORDER BY record") == [1, 2]


def test_upserts_to_shared_table_share_claim_table(tmp_path):
    spec = "sources: {{a: {{upload: {}.csv, columns: {{id: long}}}}}}\nsinks: [{{table: d.t, mode: upsert, key: id}}]"
    pipelines = compile_project(write_specs(tmp_path, one=spec.format("one"), two=spec.format("two")))

    for pipeline in pipelines.values():
        assert "UPDATE `local-project.fusion.d__t__claim`" in build_script(pipeline)
        assert "fusion.d__t__claim" in (str(requirement.name) for requirement in pipeline.tables)


def test_duplicate_content_replaces_and_upserts_but_does_not_append(tmp_path):
    sinks = "{table: d.t, mode: replace}, {table: d.log, mode: append}, {table: d.keyed, mode: upsert, key: id}"
    pipeline = PublishHarness(tmp_path, sinks)

    assert [pipeline.load({upload_time: rows}) for upload_time, rows in enumerate(["1a", "1b", "1a"])] == ["loaded"] * 3
    assert pipeline.read_rows() == "1a"
    assert pipeline.read_rows("log") == "1a 1b"
    assert pipeline.read_rows("keyed") == "1a"
    assert pipeline.load({2: "1a"}) == "already_loaded"


def test_batch_with_upsert_appends_only_new_files(tmp_path):
    pipeline = PublishHarness(tmp_path, "{table: d.log, mode: append}, {table: d.t, mode: upsert, key: id}")
    pipeline.load({1: "1a"})

    assert pipeline.load({2: "1b 2b", 3: "1a"}) == "loaded loaded"
    assert pipeline.read_rows() == "1a 2b"
    assert pipeline.read_rows("log") == "1a 1b 2b"


REPLACE_AND_APPEND_SINKS = "{table: d.t, mode: replace}, {table: d.log, mode: append}"
FILE_PATTERN = "file: 'gs://b-1/*.csv'"


def test_identical_files_in_one_batch_append_once(tmp_path):
    pipeline = PublishHarness(tmp_path, REPLACE_AND_APPEND_SINKS, location=FILE_PATTERN)

    assert pipeline.load({1: "1a 1a", 2: "2b", 3: "1a 1a"}) == "loaded loaded loaded"
    assert pipeline.read_rows() == "1a 1a 1a 1a 2b"
    assert pipeline.read_rows("log") == "1a 1a 2b"
    assert pipeline.query("SELECT loaded FROM fusion.loads") == [8]


def test_identical_files_append_row_that_deduplicate_selects_from_either(tmp_path):
    steps = "steps: [{deduplicate: id, keep: {max: v}}]"
    pipeline = PublishHarness(tmp_path, REPLACE_AND_APPEND_SINKS, steps, "{id: long, v: long}", location=FILE_PATTERN)

    # The rows of upload 2 are staged first, so a tie in `keep` can select them.
    assert pipeline.load({2: "11 12 23", 1: "11 12 23"}) == "loaded loaded"
    assert pipeline.query("SELECT v FROM d.log ORDER BY id") == [2, 3]


def test_content_recorded_by_byte_digest_is_duplicate(tmp_path):
    pipeline = PublishHarness(tmp_path, "{table: d.t, mode: append}")
    pipeline.load({1: "1a"})

    assert pipeline.load({2: "01a"}, file_options={"legacy_digests": hash_rows("1a")}) == "already_loaded"


@pytest.mark.parametrize(
    ("key", "old_row_count", "new_row_count", "outcome"),
    [
        ("", 100, 49, "over_max_shrink"),
        ("", 100, 50, "loaded"),
        ("", 99, 1, "loaded"),
        (", max_shrink: 1", 100, 1, "loaded"),
        (", max_shrink: 0.1", 10, 8, "over_max_shrink"),
    ],
)
def test_replace_enforces_max_shrink(tmp_path, key, old_row_count, new_row_count, outcome):
    pipeline = PublishHarness(tmp_path, f"{{table: d.t, mode: replace{key}}}")
    pipeline.load({1: "1a " * old_row_count})

    assert pipeline.load({2: "2b " * new_row_count}) == outcome
    assert pipeline.query("SELECT COUNT(*) FROM d.t") == [new_row_count if outcome == "loaded" else old_row_count]
    assert pipeline.load({3: "3c"}, allow_shrink=True) == "loaded"


@pytest.mark.parametrize(("lookup_rows", "outcome"), [("", "empty_lookup"), ("INSERT INTO d.l VALUES (2)", "loaded")])
def test_inner_join_requires_nonempty_side_input(tmp_path, lookup_rows, outcome):
    join = "steps: [{join: {type: inner, keys: {a: id, l: id}}}]"
    pipeline = PublishHarness(
        tmp_path, "{table: d.t, mode: append}", join, other_sources="l: {table: d.l, columns: {id: long}}"
    )
    with pipeline.workspace.open_for_writing() as db:
        db.create_table("d", "l", (Column("id", LONG),))
        db.execute_bigquery(lookup_rows or "SELECT 1")

    assert pipeline.load({1: "1a"}) == outcome
    assert bool(pipeline.error) == (outcome != "loaded")


def test_upsert_keeps_values_of_absent_optional_column(tmp_path):
    steps = "steps: [{wrangle: ['rename :v :w']}, {select: [id, w as v]}]"
    columns = "{id: long, v: {optional: true}}"
    pipeline = PublishHarness(tmp_path, "{table: d.t, mode: upsert, key: id}", steps, columns)
    pipeline.load({1: "1a 2a"})

    pipeline.load({2: "1- 3-"}, without_v=[2])
    assert pipeline.query("SELECT v FROM d.t ORDER BY id") == ["a", "a", None]
    pipeline.load({3: "1-"})
    assert pipeline.query("SELECT v FROM d.t ORDER BY id") == [None, "a", None]


def test_upsert_takes_optional_column_from_newest_file_that_has_it(tmp_path):
    pipeline = PublishHarness(
        tmp_path, "{table: d.t, mode: upsert, key: id}", columns="{id: long, v: {optional: true}}"
    )
    pipeline.load({1: "1a 2a 3a 4a"})
    pipeline.load({5: "6e"})

    pipeline.load({2: "1b 2b 5b 6b", 3: "1x 1c 2-", 6: "1- 2- 3- 5- 6- 7-", 7: "3-"}, without_v=[6, 7])

    assert pipeline.query("SELECT v FROM d.t ORDER BY id") == ["c", None, "a", "a", "b", "e", None]


@pytest.mark.parametrize(
    "batches", [[[1], [2], [3]], [[3], [1], [2]], [[3], [2], [1]], [[1, 3], [2]], [[2, 3], [1]], [[3], [1, 2]]], ids=str
)
def test_upsert_of_optional_column_is_independent_of_arrival_order(tmp_path, batches):
    # The second character of each row becomes the required column `w`.
    steps = """steps: [{wrangle: ["set-column :w id.substring(1)", "set-column :id id.substring(0, 1)"]}]"""
    columns = "{id: string, v: {optional: true}}"
    pipeline = PublishHarness(tmp_path, "{table: d.t, mode: upsert, key: id}", steps, columns)
    files = {1: "1xa 2xa 3xa 5xa", 2: "2yb 3y- 4yb 5yb", 3: "1z- 2z- 3z- 4z- 6z-"}

    for upload_times in batches:
        pipeline.load({upload_time: files[upload_time] for upload_time in upload_times}, without_v=[3])

    assert pipeline.query("SELECT v FROM d.t ORDER BY id") == ["a", "b", None, "b", "b", None]
    assert pipeline.query("SELECT w FROM d.t ORDER BY id") == ["z", "z", "z", "z", "y", "z"]


def test_stored_position_without_column_positions_applies_to_every_column(tmp_path):
    pipeline = PublishHarness(
        tmp_path, "{table: d.t, mode: upsert, key: id}", columns="{id: long, v: {optional: true}}"
    )
    pipeline.load({2: "1b"})
    assert pipeline.query("SELECT position FROM fusion.orders__keys") == [f"{get_upload_id(2)}{1:012d}"]

    pipeline.load({4: "1-"}, without_v=[4])
    pipeline.load({1: "1a"})
    assert pipeline.read_rows() == "1b"
    pipeline.load({3: "1c"})
    assert pipeline.read_rows() == "1c"


def test_upsert_of_aggregate_uses_files_that_have_optional_column(tmp_path):
    steps = "steps: [{group_by: id, aggregate: {v: Max(v)}}]"
    pipeline = PublishHarness(
        tmp_path, "{table: d.t, mode: upsert, key: id}", steps, "{id: long, v: {type: long, optional: true}}"
    )
    pipeline.load({1: "11 21"})

    pipeline.load({2: "12", 3: "1- 2-"}, without_v=[3])

    assert pipeline.query("SELECT v FROM d.t ORDER BY id") == [2, 1]


@pytest.mark.parametrize("stored_keys", [["e\u0301"], ["e\u0301", "\u00e9"]])
def test_upsert_matches_unnormalized_stored_key(tmp_path, stored_keys):
    pipeline = PublishHarness(tmp_path, "{table: d.t, mode: upsert, key: id}", columns="{id: string, v: string}")
    for upload_time, key in enumerate(stored_keys, 2):
        pipeline.load({upload_time: f"{key}a"})

    pipeline.load({1: "\u00e9z"})
    assert pipeline.read_rows() == "\u00e9a"
    pipeline.load({9: "\u00e9b"})
    assert pipeline.read_rows() == "\u00e9b"
    assert pipeline.query("SELECT COUNT(*) FROM fusion.orders__keys") == [1]


def build_days(first_day, day_count):
    return " ".join(f"{first_day + timedelta(days)}a" for days in range(day_count))


def test_load_enforces_job_and_table_partition_limits(tmp_path):
    sink = "{table: d.t, mode: append, partition_by: id}"
    pipeline = PublishHarness(tmp_path, sink, columns="{id: date, v: string}")

    assert pipeline.load({1: build_days(date(1970, 1, 1), 4001)}) == "too_many_partitions"
    for year, day_count in [(1970, 4000), (1985, 4000), (2000, 2000)]:
        assert pipeline.load({year: build_days(date(year, 1, 1), day_count)}) == "loaded"
    assert pipeline.load({2: "2020-01-01a"}) == "too_many_partitions"
    assert pipeline.load({3: "1970-01-01b"}) == "loaded"


def test_upsert_on_partition_key_reads_only_batch_partitions(tmp_path):
    sink = "{table: d.t, mode: upsert, key: id, partition_by: id}"
    pipeline = PublishHarness(tmp_path, sink, columns="{id: date, v: string}")
    pipeline.load({1: "2026-01-01a 2026-01-02a 2026-01-09a"})

    assert pipeline.load({2: "2026-01-02b 2026-01-03b"}) == "loaded"
    assert pipeline.read_rows() == "2026-01-01a 2026-01-02b 2026-01-03b 2026-01-09a"
    assert "_kept.`id` BETWEEN _min_partition AND _max_partition" in build_script(pipeline.compiled)


def test_rebuild_changes_no_live_table_before_switch(tmp_path):
    sinks = "{table: d.log, mode: append, partition_by: id}, {table: d.t, mode: upsert, key: id}"
    pipeline = PublishHarness(tmp_path, sinks, columns="{id: date, v: string}")
    pipeline.load({1: "2026-01-01a", 2: "2026-01-02a"})

    assert pipeline.load({1: "2026-01-01b"}, epoch=1, target="shadow") == "loaded"
    assert pipeline.load({2: "2026-01-02b"}, epoch=1, target="shadow") == "loaded"
    assert pipeline.read_rows() == pipeline.read_rows("log") == "2026-01-01a 2026-01-02a"
    assert pipeline.load({0: ""}, epoch=1, target="switch") == "loaded"
    assert pipeline.read_rows() == pipeline.read_rows("log") == "2026-01-01b 2026-01-02b"
    assert pipeline.load({3: "2026-01-03c"}) == "superseded"
    assert pipeline.load({3: "2026-01-03c"}, epoch=1, target="shadow") == "superseded"


def test_switch_keeps_load_committed_during_rebuild(tmp_path):
    pipeline = PublishHarness(tmp_path, "{table: d.t, mode: append}")
    pipeline.load({1: "1a"})
    pipeline.load({1: "1b"}, epoch=1, target="shadow")

    assert pipeline.load({2: "2a"}) == "loaded"
    assert pipeline.load({0: ""}, epoch=1, target="switch") == "superseded"
    assert pipeline.read_rows() == "1a 2a"


def test_reject_threshold_is_inclusive(tmp_path):
    pipeline = PublishHarness(tmp_path, "{table: d.t, mode: append}", "rejects: {max_share: 0.58}")

    assert pipeline.load({1: "xa " * 29 + "1a " * 21}) == "loaded"
    assert pipeline.load({2: "xa " * 30 + "1a " * 20}) == "over_budget"


def test_reject_threshold_uses_only_integer_literals(tmp_path):
    pipeline = PublishHarness(tmp_path, "{table: d.t, mode: append}", "rejects: {max_share: 0.58}")

    # BigQuery reads 0.58 as a float, so 29 > 0.58 * 50 is true there, but false in DuckDB.
    numbers = [
        n for statement in parse_statements(pipeline.compiled) for n in statement.find_all(exp.Literal) if n.is_number
    ]
    assert all(number.is_int for number in numbers)


def test_script_aliases_are_reserved_column_names(tmp_path):
    # If a column had the name of an alias, BigQuery would resolve one to the other.
    sink = "sinks: [{table: d.t, mode: upsert, key: id}]"
    pipeline = compile_spec(tmp_path, f"sources: {{a: {{upload: a.csv, columns: {{id: long}}}}}}\n{sink}")
    data_statements = [statement for statement in parse_statements(pipeline) if "`id`" in statement.sql("bigquery")]
    aliases = {
        node.alias for statement in data_statements for node in statement.find_all(exp.Alias, exp.Table, exp.Subquery)
    } - {""}

    assert len(aliases) > 2
    assert find_column_name_errors(aliases).keys() == aliases


def build_script(pipeline):
    [sql] = [stage.properties["sql"] for stage in read_graph(pipeline.document).stages if stage.name == "publish"]
    return expand_macros(sql, Batch("b", (), get_upload_id(1), "2026-01-01").build_arguments("a"))


def parse_statements(pipeline):
    return [
        sqlglot.parse_one(statement, "bigquery") for statement in iter_statements(parse_script(build_script(pipeline)))
    ]
