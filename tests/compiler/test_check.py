import random
import shutil

import pytest

from tests.support.corpus import ROOT
from tests.support.projects import collect_diagnostics, run_fusion, write_specs

SOURCE = "sources: {a: {upload: a/*.csv, columns: {id: long, n: int, name: string, day: date}}}\n"
TWO_SOURCES = SOURCE.replace("}}}", "}}, b: {file: b.csv, columns: {id: long, name: string}}}")
SINK = "sinks: [{table: d.t, mode: replace}]\n"
APPEND_SPEC = SOURCE + SINK.replace("replace", "append")


def test_check_reports_all_errors_with_lines_and_suggestions(tmp_path):
    write_specs(
        tmp_path,
        orders="""
        descripton: Orders
        sources:
          orders:
            upload: orders/*.csv
            colums:
              id: lng
              amount: {type: double, decimal_mrk: ","}
              day: {type: date, format: yyyy-mm-dd}
        steps:
          - wrangle: |
              send-to-eror amount == 0
              drop :amont
        sinks:
          - {table: shop.orders, mode: replase}
          - {table: shop.copy}
        """,
        other="sinks: 3",
    )

    result = run_fusion(tmp_path, "check")

    assert result.returncode == 2
    assert result.stdout == ""
    assert result.stderr.replace("pipeline_specs/", "").replace("/pipeline.yaml", "").splitlines() == [
        "orders:1: unknown key 'descripton'; did you mean 'description'?",
        "orders:5: unknown key 'colums'; did you mean 'columns'?",
        "orders:6: unknown type 'lng'; did you mean 'long'?",
        "orders:7: unknown key 'decimal_mrk'; did you mean 'decimal_mark'?",
        "orders:8: format 'yyyy-mm-dd' has minutes but no hour; mm is the minute and MM the month",
        "orders:11: unknown directive 'send-to-eror'; did you mean 'send-to-error'?",
        "orders:12: unknown column 'amont'; did you mean 'amount'?",
        "orders:14: unknown mode 'replase'; did you mean 'replace'?",
        "orders:15: a table needs a mode: replace, append or upsert",
        "other:1: sinks: expected a list",
    ]


def test_shipped_specs_are_valid():
    result = run_fusion(ROOT, "check")

    assert result.returncode == 0
    assert result.stdout == "No errors in 6 pipelines.\n"


def build_step_spec(text, sources=SOURCE):
    return f"{sources}steps: [{text}]\n{SINK}"


def build_column_spec(text):
    return f"sources: {{a: {{upload: a.csv, columns: {{{text}}}}}}}\n{SINK}"


INVALID_SPECS = {
    "": "expected a mapping",
    SOURCE: "writes nothing",
    SINK: "has no input",
    build_column_spec("Order Date: date"): "such as 'Order_Date'",
    build_column_spec("id: long, ID: long"): "Wrangler and BigQuery ignore case",
    build_column_spec("_record: long"): "is reserved",
    build_column_spec('"${x}": long'): "needs a name of letters",
    build_column_spec("d: {type: date, format: [dd/MM/yyyy, MM/dd/yyyy]}"): "parse the same string as different dates",
    build_column_spec("d: {type: date, format: YYYY-MM-dd}"): "write yyyy",
    build_column_spec("d: {type: datetime, format: yyyy-MM-dd hh:mm}"): "needs both h and a",
    build_column_spec("d: {type: datetime, format: yyyy-MM-dd HH:mmX}"): "requires the type timestamp",
    build_column_spec("d: {type: timestamp, time_zone: Europe/Pariss}"): "did you mean 'Europe/Paris'",
    build_column_spec("d: {type: string, format: yyyy}"): "'format' applies only to dates",
    TWO_SOURCES + SINK: "nothing reads source 'b'",
    TWO_SOURCES.replace("file:", "upload:")
    + "sinks: [{table: d.t, mode: replace}, {from: b, files: x}]": "only one source",
    build_step_spec("{filter: id > 1}, {from: a, filter: id > 2}"): "nothing reads this step",
    build_step_spec("{from: aa, filter: id > 1}"): "did you mean 'a'",
    build_step_spec("{name: a, filter: id > 1}"): "the name 'a' is already used",
    build_step_spec("{filter: idd > 1}"): "did you mean 'id'",
    build_step_spec("{filter: 'id > ${least}'}"): "unknown argument 'least'",
    build_step_spec("{filter: 'name == ${who}'}") + "arguments: {who: me}": "put quotes around ${who}",
    build_step_spec("{select: [id, nam]}"): "did you mean 'name'",
    build_step_spec("{wrangle: ['parse-as-json :name 1']}"): "declare this step's output with 'columns'",
    build_step_spec("{group_by: name, aggregate: {s: Summ(id)}}"): "did you mean 'Sum'",
    build_step_spec("{group_by: name, aggregate: {s: Sum(day)}}"): "would overflow",
    build_step_spec("{group_by: name, aggregate: {s: 'CountIf(*):condition(id > 1)'}}"): "always returns 0",
    build_step_spec("{group_by: name, aggregate: {s: 'Sum(id):condition(id > 1)'}}"): "use SumIf",
    build_step_spec("{group_by: name, aggregate: {s: 'SumIf(id):condition(idd > 1)'}}"): "did you mean 'id'",
    build_step_spec("{deduplicate: id, keep: {max: name}}"): "expected a number",
    build_step_spec("{union: [a, b]}", TWO_SOURCES): "must have the same columns",
    build_step_spec("{join: {type: inner, keys: {a: id, b: id}}}", TWO_SOURCES): "two inputs have a column 'name'",
    build_step_spec("{join: {type: inner, keys: {a: n, b: id}, add: {}}}", TWO_SOURCES): "a.n is int and b.id is long",
    SOURCE + SINK + "actions: [{sql: 'DELETE `d`.t'}]\nstacks: {prod: {datasets: {d: e}}}": "still use 'd'",
    build_step_spec("{join: {keys: {a: id, b: id}}}", TWO_SOURCES): "'type' is missing",
    build_step_spec("{plugin: {name: JavaScript}}"): "declare them on that stage with 'columns'",
    TWO_SOURCES + "sinks: [{plugin: {name: Trash}}, {from: b, plugin: {name: Trash}}]": "is not connected",
    SOURCE + "sinks: [{table: d.t, mode: upsert}]": "needs a key",
    SOURCE + "sinks: [{table: d.t, mode: append, partition_by: name}]": "needs a date",
    SOURCE + "sinks: [{table: other-project.d.t, mode: append}]": "needs 'existing",
    SOURCE + "sinks: [{table: 'd.t`; DROP TABLE x', mode: append}]": "is not dataset.table",
    SOURCE + "sinks: [{files: ../up}]": "no empty, '.' or '..' part",
    SOURCE + SINK + "report: [{total: name}]": "cannot be summed",
    SOURCE + SINK + "report: [{trend: id, over: dai}]": "did you mean 'day'",
    SOURCE + SINK + "schedule: 0 25 * * *": "is not valid",
    SOURCE + SINK + "after: order": "did you mean 'orders'",
    SOURCE + SINK + "stacks: {prod: {datasets: {dd: x}}}": "unknown dataset 'dd'",
    SOURCE + SINK + "stacks: {prod: {sources: {a: 'gs://other/a.csv'}}}": "in stack prod: 'upload' is a pattern",
    "actions: [{sql: SELEC a}]": "did you mean 'SELECT'",
    "actions: [{sql: 'CALL d.p(); DELETE FROM d.t WHER id = 1'}]": "BigQuery SQL at 'id'",
    "actions: [{sql: CREATE TABLE d.u AS SELECT a FORM d.t}]": "BigQuery SQL at 'd'",
    "actions: [{sql: SELECT 'a}]": "a quote is not closed",
    f"actions: [{{sql: SELECT {'STRUCT(' * 30}1{')' * 30}}}]": "over 10 levels deep",
    """actions: [{sql: "MERGE d.t USING u ON 'drop' WHEN NOT MATCHED THEN INSERT (a) VALUE 1"}]""": "BigQuery SQL at",
    "actions: [{sql: ';'}]": "contains no statement",
    "actions: [{sql: 'SELECT ${n}'}]": "unknown argument 'n'",
    "sources: {v: {table: d.v, query: SELECT (1, columns: {id: long}}}\n" + SINK: "Expecting )",
    SOURCE + SINK + "dataprep: {recipe: 1}": "has no 'sinks'",
}


@pytest.mark.parametrize(("spec", "expected_message"), INVALID_SPECS.items(), ids=list(INVALID_SPECS.values()))
def test_spec_error_is_reported_once_with_cause(tmp_path, spec, expected_message):
    [(_, message)] = collect_diagnostics(tmp_path, orders=spec)

    assert expected_message in message


@pytest.mark.parametrize(
    "sql",
    [
        "DECLARE n INT64; again: LOOP SET n = n + 1; IF n > ${n} THEN LEAVE again; ELSE SELECT ';'; END IF; END LOOP",
        "BEGIN SELECT 1; EXCEPTION WHEN ERROR THEN RAISE; END; -- a; b",
        "begin transaction; delete ${dataset.d}.t where true; commit transaction;",
        "CREATE SNAPSHOT TABLE d.s CLONE d.t; CREATE TABLE d.u AS (WITH a AS (SELECT 1 AS n) SELECT n FROM a)",
        "CREATE TABLE d.u AS (SELECT 1); FROM d.t |> SET id = 1; EXPORT DATA OPTIONS(uri = 'gs://b/*') AS SELECT 1",
        "INSERT d.u SELECT * FROM ML.EVALUATE(MODEL `d.m`, TABLE d.t); SELECT * FROM ML.WEIGHTS(MODEL d.m)",
        "SELECT WITH(a AS 1, a + 1); SELECT 'a' NOT LIKE ALL UNNEST(['b']); SELECT COUNT(a WHERE b > 1) FROM d.t",
        "SELECT WITH AGGREGATION_THRESHOLD OPTIONS(threshold = 3) a, COUNT(*) FROM d.t GROUP BY a",
        "SELECT returning FROM d.t; SELECT a, insert FROM d.t; SELECT SUM(a) FROM d.t GROUP BY offset",
    ],
)
def test_valid_bigquery_only_sql_is_accepted(tmp_path, sql):
    assert collect_diagnostics(tmp_path, orders=f'arguments: {{n: 1}}\nactions: [{{sql: "{sql}"}}]') == []


def test_join_without_inputs_is_invalid(tmp_path):
    diagnostics = collect_diagnostics(tmp_path, orders=build_step_spec("{join: {type: inner, keys: {}}}"))

    assert any("at least two inputs" in message for _, message in diagnostics)


def test_alias_ending_in_dataset_name_is_not_dataset_reference(tmp_path):
    extra_yaml = "actions: [{sql: 'SELECT old.a FROM ${dataset.d}.t AS old'}]\nstacks: {prod: {datasets: {d: e}}}"

    assert collect_diagnostics(tmp_path, orders=SOURCE + SINK + extra_yaml) == []


def test_compile_with_sql_does_not_import_sqlglot(tmp_path):
    write_specs(tmp_path, orders="actions: [{sql: SELECT 1}]")

    imported = run_fusion(tmp_path, "compile", "orders", PYTHONPROFILEIMPORTTIME=1).stderr

    assert "stack.compiler.stages.actions" in imported
    assert "sqlglot" not in imported


def test_pipelines_may_append_to_shared_table(tmp_path):
    assert collect_diagnostics(tmp_path, one=APPEND_SPEC, two=APPEND_SPEC) == []


def test_replacing_shared_table_is_invalid(tmp_path):
    diagnostics = collect_diagnostics(tmp_path, one=APPEND_SPEC, two=SOURCE + SINK)

    assert "would delete the other pipeline's rows" in diagnostics[0][1]


def test_conflicting_column_type_in_shared_table_is_invalid(tmp_path):
    diagnostics = collect_diagnostics(tmp_path, one=APPEND_SPEC, two=APPEND_SPEC.replace("string", "long"))

    assert "creates d.t.name as STRING" in diagnostics[0][1]


def test_table_source_columns_must_match_writer(tmp_path):
    reader_spec = "sources: {t: {table: d.t, columns: {nam: string}}}\nsinks: [{files: out}]"

    assert "did you mean 'name'" in collect_diagnostics(tmp_path, one=SOURCE + SINK, two=reader_spec)[0][1]


def test_after_cycle_is_invalid(tmp_path):
    specs = {name: f"after: {upstream}\nactions: [{{sql: SELECT 1}}]" for name, upstream in ("ab", "bc", "ca")}

    assert collect_diagnostics(tmp_path, **specs) == [(1, "'after' forms a cycle: a -> c -> b -> a")]


def test_mutated_spec_never_crashes_compiler(tmp_path):
    generator = random.Random(1)
    texts = [path.read_text() for path in sorted(ROOT.glob("pipeline_specs/*/pipeline.yaml"))]
    texts += [spec for spec in INVALID_SPECS if "steps" in spec]
    words = [word for text in texts for word in text.replace(",", " ").split()]
    words += ["[]", "{}", "null", "''", "-1", "1e999", "${", "'", "\n", "- ", "[[a]]", "{a: {b: 1}}", "é", "true"]
    shutil.copytree(ROOT / "pipeline_specs/taxi", tmp_path / "pipeline_specs/orders")
    outcomes = set()
    for _ in range(300):
        parts = generator.choice(texts).split(" ")
        for index in generator.sample([n for n, part in enumerate(parts) if part], generator.randint(1, 2)):
            suffix = parts[index][len(parts[index].rstrip("\n,}]")) :]
            parts[index] = generator.choice(words).rstrip("}]") + suffix
        outcomes.add(bool(collect_diagnostics(tmp_path, orders=" ".join(parts))))

    assert outcomes == {True, False}


def test_subgraphs_connected_only_by_publish_are_invalid(tmp_path):
    sinks = "sinks: [{from: a, table: d.a, mode: append}, {from: b, table: d.b, mode: replace}]"

    [(_, message)] = collect_diagnostics(tmp_path, orders=TWO_SOURCES + sinks)

    assert "'b' is not connected" in message
