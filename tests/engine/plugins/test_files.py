import gzip

import pytest

from tests.support.local_specs import build_schema, build_stage

TYPED_COLUMNS = "d:date t:timestamp dt:datetime n:decimal f:double s:string"
TYPED_CSV = "1,1000000,2026-01-02T03:04:00,1.50,1.0E10,é\n,,,,,\n"


def test_text_source_splits_all_line_endings_and_reports_offsets(harness):
    source = harness.create_source(
        "a", "offset:long body:string file:string", b"\xef\xbb\xbfa\r\n\xff\r\rc", "text", pathField="file"
    )
    assert harness.read_rows(source) == [
        (n, body, "gs://in/a") for n, body in ((0, "a"), (6, "\ufffd"), (8, ""), (9, "c"))
    ]


def test_delimited_source_parses_quotes_like_cdap(harness):
    content = 'header\n"a,b","5"" nail"\n\nshort\n'
    source = harness.create_source("a", "x:string y:string", content, skipHeader="true", enableQuotedValues="true")
    assert harness.read_rows(source) == [("a,b", "5 nail"), (None, None), ("short", None)]


def test_delimited_source_fails_on_extra_fields(harness):
    content = 'header\n"a,b","5"" nail"\n\nshort\n'

    assert "more than the schema's 2 fields" in harness.get_error(
        harness.create_source("a", "x:string y:string", content)
    )


def test_delimited_source_fails_on_multiline_cell(harness):
    assert "not closed" in harness.get_error(
        harness.create_source("a", "x:string", '"a\nb"', enableQuotedValues="true")
    )


@pytest.mark.parametrize(
    ("column_type", "text"), [("long", "1.5"), ("date", "2026-01-02"), ("decimal", "1.234"), ("long!", "\n")]
)
def test_type_mismatch_fails_run(harness, column_type, text):
    assert "stage 'a': 'x' " in harness.get_error(harness.create_source("a", f"x:{column_type}", text))


def read_bodies(harness, path, **properties):
    source = build_stage("s", "GCSFile", "batchsource", path=f"gs://in/{path}", format="text", **properties)
    return "".join(body for _, body in harness.read_rows(source))


def test_source_path_is_glob_that_skips_hidden_files(harness):
    for name in ("d/a", "d/b", "d/_c", "d/.d", "d/sub/e"):
        harness.write_object(name, name[-1])
    harness.write_object("d/f.gz", gzip.compress(b"f"))

    assert read_bodies(harness, "d") == "abf"
    assert read_bodies(harness, "d", recursive="true") == "abfe"
    assert read_bodies(harness, "d/{a,[b]}") == "ab"
    assert read_bodies(harness, "d/*", fileRegex=".*/b") == "b"


def test_missing_source_path_fails_unless_ignored(harness):
    harness.write_object("d/a", "a")

    assert read_bodies(harness, "none", ignoreNonExistingFolders="true") == ""
    assert "does not exist" in harness.get_error(build_stage("s", "GCSFile", "batchsource", path="gs://in/none"))


def test_source_path_with_parent_segments_is_invalid(harness):
    assert "invalid URI" in harness.get_error(build_stage("s", "GCSFile", "batchsource", path="gs://in/../../x"))


@pytest.mark.parametrize("format", ["json", "parquet", "tsv"])
def test_sink_output_round_trips_through_source(harness, format):
    output_path = harness.write_output(harness.create_source("a", TYPED_COLUMNS, TYPED_CSV), format=format)
    source = build_stage(
        "b",
        "File",
        "batchsource",
        path=harness.workspace.get_uri(output_path),
        format=format,
        schema=build_schema(TYPED_COLUMNS),
    )
    assert harness.write_output(source, format="csv", writeHeader="true").read_text() == f"d,t,dt,n,f,s\n{TYPED_CSV}"


def test_json_source_matches_keys_case_insensitively(harness):
    assert harness.read_rows(
        harness.create_source("a", "id:long s:string", '{"x": [1], "ID": 3, "s": "a\\nb"}\n{}', "json")
    ) == [
        (3, "a\nb"),
        (None, None),
    ]


def test_json_source_fails_on_type_mismatch(harness):
    assert "not long" in harness.get_error(harness.create_source("a", "id:long", '{"id": "3"}', "json"))


def test_existing_output_directory_prevents_all_writes(harness):
    source = harness.create_source("a", "x:long", "1")
    table = build_stage("t", "BigQueryTable", "batchsink", "a", dataset="d", table="t")
    sinks = [build_stage(name, "GCS", "batchsink", "a", path=f"gs://{name}", format="csv") for name in ("out", "in")]
    assert "exists already" in harness.execute(source, table, *sinks).error
    with harness.workspace.open_for_reading() as db:
        assert db.list_tables() == []
        assert harness.workspace.resolve_uri("gs://out").exists() is False


def test_move_matches_by_prefix_and_marker_is_written(harness):
    for name in ("a.csv", "a2", "b.csv"):
        harness.write_object(f"new/{name}", name)
    move = build_stage("m", "GCSMove", "action", sourcePath="gs://in/new/a", destPath="gs://in/old")
    marker = build_stage("done", "GCSDoneFileMarker", "postaction", path="gs://in/done", runCondition="success")
    assert not harness.execute(move, postActions=[marker]).error
    bucket_directory = harness.workspace.resolve_uri("gs://in")
    assert sorted(str(p.relative_to(bucket_directory)) for p in bucket_directory.rglob("*") if p.is_file()) == [
        "done",
        "new/b.csv",
        "old/.csv",
        "old/2",
    ]
