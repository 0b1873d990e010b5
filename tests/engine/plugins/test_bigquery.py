from tests.support.local_specs import build_stage


def write_table(harness, content, columns="k:int v:long", **properties):
    sink = build_stage("t", "BigQueryTable", "batchsink", "a", dataset="d", table="t", **properties)
    return harness.execute(harness.create_source("a", columns, content), sink).error


def read_table(harness, **properties):
    return sorted(
        harness.read_rows(build_stage("t", "BigQueryTable", "batchsource", dataset="d", table="t", **properties))
    )


def test_sink_operations_accumulate_and_empty_input_does_not_truncate(harness):
    write_table(harness, "1,1\n2,2")
    write_table(harness, "2,5\n2,7\n3,3", operation="upsert", relationTableKey="k", dedupeBy="v DESC")
    write_table(harness, "1,9\n4,4", operation="update", relationTableKey="k")
    write_table(harness, "", truncateTable="true")
    assert read_table(harness) == [(1, 9), (2, 7), (3, 3)]
    assert read_table(harness, filter="`v` BETWEEN 4 AND 8") == [(2, 7)]


def test_new_column_needs_relaxation_and_type_change_needs_truncation(harness):
    write_table(harness, "1,1")
    assert "unknown column 'w'" in write_table(harness, "2,2", "k:int w:long")
    assert "is INTEGER in d.t" in write_table(harness, "x", "k:string", allowSchemaRelaxation="true")
    write_table(harness, "2,2", "k:int w:long", allowSchemaRelaxation="true")
    assert read_table(harness) == [(1, 1, None), (2, None, 2)]
    write_table(harness, "x", "k:string", allowSchemaRelaxation="true", truncateTable="true")
    assert read_table(harness) == [("x",)]


def test_query_sets_arguments_from_first_row(harness):
    harness.write_object("7", "seven")
    action = build_stage("q", "BigQueryExecute", "action", sql="SELECT 3 + 4 AS name", rowAsArguments="true")
    assert harness.read_rows(action, build_stage("s", "GCSFile", "batchsource", "q", path="gs://in/${name}")) == [
        (0, "seven")
    ]
