import json
from pathlib import Path

from tests.support.corpus import CORPUS, requires_corpus
from tests.support.local_specs import build_export, build_schema, build_stage

SOURCE = build_stage("read", "GCSFile", "batchsource", path="gs://in/${name}", format="text", connection="${conn(gcs)}")
TABLE_SINK = build_stage(
    "write", "BigQueryTable", "batchsink", "parse", dataset="shop", table="orders", truncateTable="true"
)


def build_parse_stage(**properties):
    directives = "parse-as-csv :body ',' false\nrename :body_1 :id\nset-type :id long\nsend-to-error id == 2"
    return build_stage(
        "parse", "Wrangler", "transform", "read", directives=directives, schema=build_schema("id:long"), **properties
    )


def test_export_routes_rejects_through_its_error_edge(fusion):
    collector = build_stage("errors", "ErrorCollector", "errortransform", "parse", messageField="msg", codeField="code")
    sink = build_stage("bad", "GCS", "batchsink", "errors", path="gs://out/bad", suffix="yyyy", format="json")
    fusion.write_file(
        "p.json",
        build_export(SOURCE, build_parse_stage(**{"on-error": "send-to-error-port"}), TABLE_SINK, collector, sink),
    )
    run = fusion.load("1,a\n2,b\nx,c\n", "--json", "--arg", "logical.start.time=0", name="p.json").json
    assert run["loaded"] == 1
    assert run["rejected"] == 2
    assert fusion.query("SELECT * FROM shop.orders") == ["1"]
    assert run["outputs"] == [str(fusion.root / ".fusion/buckets/out/bad/1970/part-r-00000")]
    errors = map(json.loads, Path(run["outputs"][0]).read_text().splitlines())
    assert [(row["offset"], row["body"], row["code"]) for row in errors] == [(4, "2,b", 1), (8, "x,c", 0)]


def test_reject_fails_export_by_default_without_writing(fusion):
    fusion.write_file("p.json", build_export(SOURCE, build_parse_stage(), TABLE_SINK))
    fusion.write_file(".fusion/buckets/in/good.txt", "1\n")
    assert fusion("run", "p.json", "--arg", "name=good.txt").exit_code == 0
    result = fusion.load("3\n2\n", name="p.json")
    assert result.exit_code == 1
    assert "fail-pipeline" in result.stderr
    assert fusion.query("SELECT * FROM shop.orders") == ["1"]


def test_skip_error_reports_dropped_row_count(fusion):
    fusion.write_file("p.json", build_export(SOURCE, build_parse_stage(**{"on-error": "skip-error"}), TABLE_SINK))
    assert "1 failed rows reach no error stage" in fusion.load("1\nx\n", name="p.json").stdout


def test_unsupported_stages_are_reported_before_run_and_can_be_overridden(fusion):
    first = build_stage("first", "BigQueryExecute", "action", sql="CREATE TABLE main.touched AS SELECT 1 AS n")
    source = build_stage(
        "db", "Database", "batchsource", "first", password="${secure(k)}", schema=build_schema("a-b:date n:decimal")
    )
    sinks = [TABLE_SINK | {"from": ["db"]}, build_stage("out", "Kafka", "batchsink", "db")]
    fusion.write_file("p.json", build_export(first, source, *sinks))
    result = fusion("run", "p.json")
    assert result.exit_code == 2
    assert "--input 'db=FILE'" in result.stderr
    assert "--skip 'out'" in result.stderr
    assert fusion("query", "SELECT * FROM main.touched").exit_code == 2
    assert fusion.load("n,a-b\n1.5,2026-01-02\n", "--skip", "out", name="p.json").exit_code == 0
    assert fusion.query("SELECT * FROM shop.orders") == ["2026-01-02,1.50"]


def test_invalid_export_exits_2(fusion):
    cycle = build_export(
        build_stage("a", "Projection", "transform", "b"), build_stage("b", "Projection", "transform", "a")
    )
    for text in (
        "",
        "[]",
        '{"config": {"stages": [{"name": 1}]}}',
        "[" * 100_000,
        cycle,
        build_export(TABLE_SINK | {"from": []}),
    ):
        assert fusion("run", fusion.write_file("p.json", text)).exit_code == 2


@requires_corpus
def test_corpus_exports_run_or_report_unsupported_stage(fusion):
    for path in (CORPUS / "pipelines").glob("*.json"):
        result = fusion("run", path)
        assert result.exit_code == 0 or "stage '" in result.stderr, path.name


@requires_corpus
def test_titanic_export_accounts_for_every_row(fusion):
    titanic = CORPUS / "pipelines" / "P00L__Titanic_02.json", CORPUS / "data" / "titanic.csv"
    options = ["--skip", "Valid Records", "--skip", "Bad Records", "--json"]
    run = fusion("run", *titanic, *options, "--arg", "wrangler.error.strategy.default=send-to-error-port").json
    metrics = run["stages"][1]
    assert metrics["rows_in"] == 892
    assert metrics["rows_out"] + metrics["rejected"] + metrics["filtered"] == 892
