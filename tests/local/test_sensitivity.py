"""A sensitive column stays masked in every table, pipeline and command that it reaches."""

import subprocess
import sys

import pytest

from fusion_runtime.ingest.rejects_csv import MASK
from stack.compiler import sensitivity
from stack.compiler.models import CompileTarget
from stack.compiler.project import compile_pipeline, compile_project, create_sensitivity_index
from tests.support.local_specs import build_export, build_schema, build_stage
from tests.support.sample_project import extract_section_text, extract_text

PEOPLE_SPEC = """
sources:
  people: {upload: people.csv, columns: {id: long, name: string, day: date, pay: {type: long, sensitive: true}}}
sinks: [{table: hr.people, mode: append}]
"""
PEOPLE_CSV = "id,name,day,pay\n1,Ann,2024-01-01,91234\n2,Bob,2024-01-02,57777\n"
SECRETS = ("91234", "91,234", "57777", "57,777", "149,011")


def build_reader_spec(table, sink, columns="id: long, pay: long", source="", extra_yaml=""):
    sources = f"sources: {{t: {{table: {table}, columns: {{{columns}}}, {source}}}}}"
    return f"{sources}\nsinks: [{{table: {sink}, mode: replace}}]\n{extra_yaml}"


def assert_masked(*texts):
    for text in texts:
        assert MASK in text
        assert not [secret for secret in SECRETS if secret in text]


def read_report(fusion, name, *options):
    result = fusion("report", name, "--output", "page.html", *options)
    assert result.exit_code == 0, result.stderr
    return (fusion.root / "page.html").read_text(encoding="utf-8")


@pytest.fixture
def people_project(fusion):
    fusion.write_spec(PEOPLE_SPEC, "people")
    assert fusion.load(PEOPLE_CSV, name="people").exit_code == 0
    return fusion


def test_report_and_query_mask_same_aggregates(people_project):
    charts = (
        "{total: pay}, {bars: name, value: pay}, {share: name, value: pay, title: Split}, {trend: pay, over: day}, "
        "{rows: [name], value: pay}, {rows: [name, pay]}, {bars: name, value: id}"
    )
    people_project.write_spec(f"{PEOPLE_SPEC}report: [{charts}]", "people")
    page = read_report(people_project, "people")

    assert_masked(page)
    assert page.count("Not shown, because pay is sensitive.") == 5
    assert extract_section_text(page, "Id by name").endswith("Bob 2 Ann 1")
    assert people_project.query("SELECT SUM(pay), COUNT(pay), SUM(id) FROM hr.people") == [f"{MASK},2,3"]
    assert "149,011" in read_report(people_project, "people", "--reveal")


def test_renamed_column_stays_masked_across_pipelines(people_project):
    people_project.write_spec(
        build_reader_spec("hr.people", "a.t", extra_yaml="steps: [{wrangle: ['rename :pay :wage']}]"), "first"
    )
    steps = "steps: [{wrangle: ['set-column :cost wage', 'send-to-error id == 2']}]\nreport: [{rows: [id, cost]}]"
    people_project.write_spec(
        build_reader_spec("local-project.a.t", "b.t", "id: long, wage: long", extra_yaml=steps), "second"
    )
    people_project.write_file(
        "pipeline_specs/second/tests/a.yaml", "c: {given: {t: [{id: 1, wage: 91234}]}, expect: {b.t: [{cost: 1}]}}"
    )

    assert_masked(
        people_project("run", "first", "--show", "t").stdout,
        people_project("run", "second", "--show", "t", "--json").stdout,
        people_project("rejects", "second").stdout,
        people_project("query", "SELECT cells FROM fusion.rejects").stdout,
        people_project("test", "second").stdout,
        read_report(people_project, "second", "--cells"),
    )
    assert people_project.query("SELECT * FROM b.t") == [f"1,{MASK},{MASK}"]
    assert people_project.query("SELECT * FROM b.t", "--reveal") == ["1,91234,91234"]
    assert compile_project(people_project.root, names=["second"])["second"].route.has_sensitive


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT id, pay * 2 AS x FROM hr.people", {"x"}),
        ("SELECT * EXCEPT (pay), pay AS x FROM `any-project.hr.people`", {"x"}),
        ("SELECT p.id, SUM(pay) AS x FROM hr.people AS p JOIN other.t AS o USING (id) GROUP BY 1", {"x"}),
        ("SELECT id, COUNT(pay) AS x FROM hr.people WHERE pay > 0 GROUP BY 1", set()),
        ("SELECT id, LENGTH(TO_JSON_STRING(p)) AS x FROM hr.people AS p", {"id", "x"}),
        ("FROM hr.people |> SELECT id, pay AS x |> CALL f()", {"id", "x"}),
        ("SELECT id, pay AS x FROM other.people", set()),
    ],
)
def test_view_propagates_sensitivity(fusion, query, expected):
    fusion.write_spec(PEOPLE_SPEC, "people")
    fusion.write_spec(build_reader_spec("v.v", "a.t", "id: long, x: long", f"query: '{query}'"), "viewer")
    fusion.write_spec(build_reader_spec("v.v", "b.t", "id: long, x: long"), "reader")

    assert compile_pipeline(fusion.root, "viewer").sensitive_columns == expected
    assert compile_pipeline(fusion.root, "reader").sensitive_columns == expected


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("CREATE OR REPLACE TABLE hr.copy AS SELECT id, pay AS x FROM hr.people", {"x"}),
        ("CREATE VIEW hr.copy (id, x) AS SELECT id, pay FROM hr.people", {"x"}),
        ("INSERT INTO hr.copy (x, id) SELECT pay, id FROM hr.people", {"x"}),
        ("INSERT INTO hr.copy SELECT id, pay FROM hr.people", {"*"}),
        ("INSERT INTO hr.copy SELECT id FROM hr.people WHERE pay > 0", set()),
        ("CREATE TEMP TABLE t AS SELECT id, pay y FROM hr.people; INSERT hr.copy (id, x) SELECT id, y FROM t", {"x"}),
        ("UPDATE hr.copy AS c SET x = p.pay, n = p.name FROM hr.people AS p WHERE c.id = p.id", {"x"}),
        ("MERGE hr.copy c USING hr.people p ON c.id = p.id WHEN MATCHED THEN UPDATE SET x = p.pay "
         "WHEN NOT MATCHED THEN INSERT (id, y) VALUES (p.id, p.pay)", {"x", "y"}),
        ("MERGE hr.copy c USING hr.people p ON FALSE WHEN NOT MATCHED THEN INSERT ROW", {"*"}),
        ("CREATE TABLE hr.copy CLONE hr.people", {"*"}),
        ("DECLARE v DEFAULT (SELECT MAX(pay) FROM hr.people); INSERT hr.copy (x) VALUES (v)", {"*"}),
        ("DELETE FROM hr.copy WHERE id IN (SELECT pay FROM hr.people)", set()),
    ],
)  # fmt: skip
def test_sql_action_propagates_sensitivity(fusion, sql, expected):
    fusion.write_spec(f"{PEOPLE_SPEC}actions: [{{sql: '{sql}', writes: [hr.copy]}}]", "people")

    columns_by_table = create_sensitivity_index(fusion.root).find_columns([("hr", "copy")])
    assert columns_by_table.get(("hr", "copy"), set()) == expected


def test_column_copied_by_action_within_sink_is_masked(fusion):
    action = "actions: [{sql: 'UPDATE hr.people SET name = CAST(pay AS STRING) WHERE TRUE'}]"
    fusion.write_spec(f"{PEOPLE_SPEC}{action}\nreport: [{{rows: [id, name]}}]", "people")
    fusion.load(PEOPLE_CSV, name="people")

    assert fusion.query("SELECT id, name FROM hr.people ORDER BY id") == [f"1,{MASK}", f"2,{MASK}"]
    assert_masked(extract_text(read_report(fusion, "people")))


def test_report_masks_column_marked_by_other_writer(people_project):
    people_project.write_spec(PEOPLE_SPEC.replace(", sensitive: true", "") + "report: [{rows: [id, pay]}]", "other")

    assert_masked(read_report(people_project, "other"))


def test_raw_stages_and_exports_propagate_sensitivity(people_project):
    properties = {"dataset": "hr", "table": "people", "schema": build_schema("id:long pay:long")}
    raw_sink = "{plugin: {name: BigQueryTable, properties: {dataset: a, table: t}}}"
    people_project.write_spec(
        f"sources: {{t: {{plugin: {{name: BigQueryTable, properties: {properties}}}}}}}\nsinks: [{raw_sink}]"
    )
    source = build_stage("t", "BigQueryTable", "batchsource", **properties)
    rename_stage = build_stage(
        "w", "Wrangler", "transform", "t", field="*", directives="rename :pay :x", schema=build_schema("id:long x:long")
    )
    people_project.write_file(
        "export.json", build_export(source, rename_stage, build_stage("out", "Trash", "batchsink", "w"))
    )

    assert_masked(
        people_project("run", "orders", "--show", "t").stdout,
        people_project("query", "SELECT * FROM a.t").stdout,
        people_project("run", "export.json", "--show", "t", "--show", "w").stdout,
    )


@pytest.mark.parametrize(
    ("plugin", "columns", "expected"),
    [
        ("JavaScript", "{id: long, name: string}", {"id", "name", "pay"}),
        ("JavaScript", "{id: {type: long, sensitive: false}, name: string}", {"name", "pay"}),
        ("Distinct", "{id: long, name: string}", {"pay"}),
    ],
)
def test_opaque_raw_step_makes_all_columns_sensitive(fusion, plugin, columns, expected):
    step = f"{{plugin: {{name: {plugin}, artifact: {{name: core-plugins}}}}, columns: {columns}}}"
    fusion.write_spec(f"{PEOPLE_SPEC}steps: [{step}]", "people")

    assert compile_project(fusion.root)["people"].sensitive_columns & {"id", "name", "day", "pay"} == expected


def test_column_overwritten_by_raw_recipe_is_masked(fusion):
    properties = {"field": "*", "directives": "set-column :name exp:{pay.toString()}"}
    step = f"{{plugin: {{name: Wrangler, properties: {properties}}}, columns: {{id: long, name: string}}}}"
    fusion.write_spec(f"{PEOPLE_SPEC}steps: [{step}]", "people")
    assert fusion.load(PEOPLE_CSV, name="people").exit_code == 0

    assert_masked(fusion("query", "SELECT name FROM hr.people").stdout)


def test_table_renamed_by_stack_is_masked(fusion):
    fusion.write_spec(PEOPLE_SPEC + "stacks: {prod: {datasets: {hr: hr_prod}}}", "people")
    fusion.load(PEOPLE_CSV, "--stack", "prod", name="people")

    assert_masked(fusion("query", "SELECT * FROM hr_prod.people").stdout)


def test_sensitivity_propagates_through_table_cycle(fusion):
    columns = "a: long, b: long, c: long, d: long"
    shift = "steps: [{wrangle: ['set-column :c b', 'set-column :b a']}]"
    fusion.write_spec(
        build_reader_spec("x.t", "y.t", columns.replace("long", "{type: long, sensitive: true}", 1), extra_yaml=shift),
        "p",
    )
    fusion.write_spec(build_reader_spec("y.t", "x.t", columns), "q")

    assert compile_pipeline(fusion.root, "q").sensitive_columns == {"a", "b", "c"}


@pytest.mark.parametrize("invalid_yaml", ["steps: [{select: [absent]}]", "steps: ["])
def test_upstream_spec_error_masks_all_columns_without_failing_run(people_project, invalid_yaml):
    people_project.write_spec(build_reader_spec("hr.people", "a.t"))
    people_project.write_spec(PEOPLE_SPEC + invalid_yaml, "people")
    run, query = people_project("run", "orders", "--show", "t"), people_project("query", "SELECT id FROM hr.people")

    assert run.exit_code == 0
    assert run.stdout.count(MASK) == 4
    assert query.exit_code == 2
    assert "--reveal" in query.stderr


def test_only_sensitive_upstream_pipelines_are_compiled(fusion, monkeypatch):
    fusion.write_spec(PEOPLE_SPEC, "people")
    fusion.write_spec(PEOPLE_SPEC.replace("hr.people", "else.where"), "unrelated")
    fusion.write_spec(PEOPLE_SPEC.replace("hr.people", "hr.plain").replace(", sensitive: true", ""), "plain")
    fusion.write_spec(build_reader_spec("hr.people", "a.t"), "reader")
    fusion.write_spec(build_reader_spec("hr.people", "b.t"), "sibling")
    fusion.write_spec(build_reader_spec("hr.plain", "c.t"), "plain_reader")
    compiled_names, compile_spec = [], sensitivity.compile_spec
    monkeypatch.setattr(
        sensitivity, "compile_spec", lambda *arguments: compiled_names.append(arguments[0]) or compile_spec(*arguments)
    )

    for name in ("people", "plain_reader", "reader"):
        compile_pipeline(fusion.root, name)
    assert compiled_names == ["people"]


def test_table_source_lineage_does_not_import_sqlglot(fusion):
    fusion.write_spec(PEOPLE_SPEC, "people")
    fusion.write_spec(build_reader_spec("hr.people", "a.t"))
    program = (
        "import sys; from stack.compiler.project import compile_pipeline, find_project_root; "
        "print(*compile_pipeline(find_project_root(), 'orders').sensitive_columns, 'sqlglot' in sys.modules)"
    )

    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "pay False\n"


def build_file_reader_spec(source):
    return f"sources: {{t: {{{source}}}}}\nsinks: [{{table: a.t, mode: replace}}]"


def test_sensitivity_propagates_through_file(fusion):
    fusion.write_spec(PEOPLE_SPEC.replace("table: hr.people, mode: append", "files: out/people"), "people")
    fusion.write_spec(build_file_reader_spec("file: 'gs://local-output/out/people/**', columns: {id: long, pay: long}"))
    fusion.load(PEOPLE_CSV, name="people")
    [path] = fusion.root.glob(".fusion/buckets/local-output/out/people/*/*/part*")

    assert_masked(fusion("run", "orders", str(path), "--show", "t").stdout)
    assert fusion.query("SELECT * FROM a.t ORDER BY id") == [f"1,{MASK}", f"2,{MASK}"]


FILE_SINK = "sinks: [{files: out/people}]"
RAW_FILE_SINK = "sinks: [{plugin: {name: GCS, properties: {path: 'gs://b-1/out/people', format: json}}}]"
TABLE_SINK = "sinks: [{table: hr.people, mode: append}]"
COPY = "{plugin: {name: GCSCopy, properties: {sourcePath: 'gs://b-1/out', destPath: 'gs://b-2/copy'}}}"
EXPORT_DATA = """{sql: 'EXPORT DATA OPTIONS (uri = "gs://b-2/x*.csv", format = "CSV") AS SELECT pay FROM hr.people'}"""
MACRO_PATH_SOURCE = "plugin: {name: GCSFile, properties: {path: '${input}'}}"
ID_AND_PAY = "columns: {id: long, pay: long}"


@pytest.mark.parametrize(
    ("outputs", "source", "expected"),
    [
        (FILE_SINK, "file: 'gs://b-1/out/**', columns: {id: long, wage: {header: PAY}}", {"wage"}),
        (FILE_SINK, "file: 'gs://b-1/out/**', format: jsonl, columns: {id: long, wage: {path: pay}}", {"wage"}),
        (FILE_SINK, "file: 'gs://b-1/out/**', format: text, columns: {line: string}", {"line"}),
        (FILE_SINK, f"file: 'gs://b-1/out/people/*', direct: true, {ID_AND_PAY}", {"id", "pay"}),
        (FILE_SINK, f"plugin: {{name: GCSFile, properties: {{path: 'gs://b-1/out'}}}}, {ID_AND_PAY}", {"id", "pay"}),
        (FILE_SINK, f"{MACRO_PATH_SOURCE}, {ID_AND_PAY}", {"id", "pay"}),
        (RAW_FILE_SINK, f"{MACRO_PATH_SOURCE}, {ID_AND_PAY}", {"id", "pay"}),
        (FILE_SINK, f"file: 'gs://b-1/out/people2/*', {ID_AND_PAY}", set()),
        (FILE_SINK, f"upload: 'out/people/*', {ID_AND_PAY}", set()),
        (FILE_SINK + "\nstacks: {prod: {files: {out/people: x}}}", f"file: 'gs://b-1/x/', {ID_AND_PAY}", {"pay"}),
        ("sinks: [{files: 'gs://b-2/out'}]", f"file: 'gs://b-1/out/', {ID_AND_PAY}", set()),
        (RAW_FILE_SINK, f"upload: 'out/people/*', {ID_AND_PAY}", {"pay"}),
        (TABLE_SINK, f"file: 'gs://p-errors/people/**', format: jsonl, {ID_AND_PAY}", {"pay"}),
        (TABLE_SINK, f"file: 'gs://b-1/people/**', {ID_AND_PAY}", set()),
        (f"{FILE_SINK}\nactions: [{COPY}]", f"file: 'gs://b-2/copy/**', {ID_AND_PAY}", {"id", "pay"}),
        (f"{TABLE_SINK}\nactions: [{EXPORT_DATA}]", f"file: 'gs://b-2/x*', {ID_AND_PAY}", {"id", "pay"}),
        (f"{FILE_SINK}\nsteps: [", f"file: 'gs://b-1/out/**', {ID_AND_PAY}", {"id", "pay"}),
    ],
)
def test_file_source_inherits_from_overlapping_outputs(fusion, outputs, source, expected):
    fusion.write_spec(PEOPLE_SPEC.replace(TABLE_SINK, outputs), "people")
    fusion.write_spec(build_file_reader_spec(source))

    assert compile_pipeline(fusion.root, "orders").sensitive_columns & {"id", "pay", "wage", "line"} == expected


@pytest.mark.parametrize(("default", "expected"), [("gs://b-1/out", {"id", "pay"}), ("gs://b-1/other", set())])
def test_macro_path_with_default_is_traced_by_default_value(fusion, default, expected):
    fusion.write_spec(PEOPLE_SPEC.replace(TABLE_SINK, FILE_SINK), "people")
    fusion.write_spec(
        build_file_reader_spec(f"{MACRO_PATH_SOURCE}, {ID_AND_PAY}") + f"\narguments: {{input: '{default}'}}"
    )

    assert compile_pipeline(fusion.root, "orders").sensitive_columns == expected


def test_outputs_of_export_with_sensitive_input_are_masked(people_project):
    columns = build_schema("id:long pay:long")
    source = build_stage("t", "BigQueryTable", "batchsource", dataset="hr", table="${input}", schema=columns)
    table_sink = build_stage("a", "BigQueryTable", "batchsink", "t", dataset="copy", table="${output}", schema=columns)
    file_sink = build_stage("b", "GCS", "batchsink", "t", path="gs://b-1/out", format="json", schema=columns)
    people_project.write_file("export.json", build_export(source, table_sink, file_sink))
    people_project.write_spec(build_reader_spec("copy.t", "a.t"))
    people_project.write_spec(
        build_file_reader_spec("file: 'gs://b-1/out/*', format: jsonl, columns: {pay: long}"), "file_reader"
    )

    assert people_project("run", "export.json", "--arg", "input=people", "--arg", "output=t").exit_code == 0

    assert_masked(
        people_project("query", "SELECT * FROM copy.t").stdout, people_project("run", "orders", "--show", "t").stdout
    )
    assert "pay" in compile_pipeline(people_project.root, "file_reader").sensitive_columns
    assert not compile_pipeline(people_project.root, "orders", CompileTarget(project="deployed")).sensitive_columns


@pytest.mark.parametrize(("column", "expected"), [("pay", MASK), ("id", "1")])
def test_table_written_by_export_sql_is_masked(people_project, column, expected):
    sql = f"CREATE TABLE hr.copy AS SELECT MIN({column}) AS x FROM hr.people"
    people_project.write_file("export.json", build_export(build_stage("a", "BigQueryExecute", "action", sql=sql)))

    assert people_project("run", "export.json").exit_code == 0

    assert people_project.query("SELECT x FROM hr.copy") == [expected]
