"""Combinations of steps and sinks that are each valid in isolation."""

import json
from pathlib import Path

import pytest

from tests.support.projects import collect_diagnostics, compile_spec, run_fusion, write_specs

SOURCE = "sources: {a: {upload: a.csv, columns: {id: long, name: string, day: date}}}\n"
TABLE_SINK = "sinks: [{table: d.t, mode: replace}]\n"


def run_spec(root, spec):
    write_specs(root, orders=SOURCE + spec)
    (root / "a.csv").write_text("id,name,day\n1,x,2026-01-02\n1,,\n2,,\n")
    result = run_fusion(root, "run", "orders", "a.csv", "--json")
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout)


def query_rows(root):
    return sorted(run_fusion(root, "query", "SELECT * FROM d.t").stdout.splitlines()[1:])


def test_collected_list_omits_nulls(tmp_path):
    """BigQuery rejects an array that contains a null."""
    calls = "{all: CollectList(name), some: 'CollectSetIf(name):condition(id == 1 || id == 2)'}"

    run_spec(tmp_path, f"steps: [{{group_by: id, aggregate: {calls}}}]\n{TABLE_SINK}")

    assert query_rows(tmp_path) == ['1,"[""x""]","[""x""]"', "2,[],[]"]


def test_conditional_sum_of_count_is_null_without_matching_rows(tmp_path):
    count = "{group_by: id, aggregate: {n: Count(*)}}"

    run_spec(
        tmp_path, f"steps: [{count}, {{group_by: id, aggregate: {{many: 'SumIf(n):condition(n > 1)'}}}}]\n{TABLE_SINK}"
    )

    assert query_rows(tmp_path) == ["1,2", "2,"]


def test_union_matches_columns_by_name_despite_nullability(tmp_path):
    steps = """steps:
      - {name: counts, group_by: id, aggregate: {n: Count(*)}}
      - {name: swapped, from: a, group_by: name, aggregate: {n: Max(id), id: Min(id)}}
      - {name: narrow, select: [n, id]}
      - union: [counts, narrow]
    """

    run_spec(tmp_path, f"{steps.rstrip()}\n{TABLE_SINK}")

    assert query_rows(tmp_path) == ["1,1", "1,2", "1,2", "2,1"]


def test_file_sink_does_not_double_loaded_count(tmp_path):
    assert run_spec(tmp_path, "sinks: [{table: d.t, mode: replace}, {files: out}]")["loaded"] == 3


@pytest.mark.parametrize(
    "reader",
    [
        "steps: [{SPLIT}, {{select: [name, id], PORT}}]\nsinks: [{{files: out}}]",
        "steps: [{SPLIT}]\nsinks: [{{files: out, PORT}}]",
    ],
)
def test_port_applies_to_any_splitter_consumer(tmp_path, reader):
    split = "{name: s, plugin: {name: NullFieldSplitter, type: splittertransform}, columns: {id: long, name: string}}"
    spec = SOURCE + reader.format(SPLIT=split).replace("PORT", "ports: {s: Non-null}")

    connections = compile_spec(tmp_path, spec).document["config"]["connections"]

    assert [(c["from"], c.get("port")) for c in connections if c["from"] == "s" or "port" in c] == [("s", "Non-null")]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("sinks: [{files: out}, {files: out/, delimiter: ';'}]", "two sinks write 'out/'"),
        (f"steps: [{{filter: name = 'x'}}]\n{TABLE_SINK}", "write == for ="),
        (f"steps: [{{filter: name == 'x' AND id > 1}}]\n{TABLE_SINK}", "write && for AND"),
        (
            f"steps: [{{group_by: id, aggregate: {{n: 'CountIf(id):condition(id = 1)'}}}}]\n{TABLE_SINK}",
            "write == for =",
        ),
        (f"steps: [{{wrangle: 'rename :name :_record'}}, {{select: [id]}}]\n{TABLE_SINK}", "'_record' is reserved"),
        ("sinks: [{files: out, ports: {b: x}}]", "'b' is not an input"),
        ("sinks: [{table: d.t, mode: upsert, key: [id, id]}]", "key names a column twice"),
        (f"steps: [{{wrangle: [], on_error: send-to-error-port}}]\n{TABLE_SINK}", "its rejects would be lost"),
        (
            f"steps: [{{name: b, select: [id, day as name]}}, {{union: [a, b]}}]\n{TABLE_SINK}",
            "'name' is string in input 1 and date in input 2; 'day' is date in input 1 and missing in input 2",
        ),
        (
            "steps: [{group_by: id, aggregate: {days: CollectList(day)}}]\nsinks: [{files: out, format: json}]",
            "JSON would store 'days' of type array<date> as raw numbers",
        ),
    ],
)
def test_combination_that_loses_or_corrupts_rows_is_invalid(tmp_path, spec, message):
    [(_, actual_message)] = collect_diagnostics(tmp_path, orders=SOURCE + spec)

    assert message in actual_message


def test_filter_resembling_sql_is_valid(tmp_path):
    run_spec(tmp_path, f"steps:\n  - filter: id >= 2 && name != 'a = b OR c' && !(name =~ 'x')\n{TABLE_SINK}")

    assert query_rows(tmp_path) == ["2,,"]


def test_single_null_cell_is_not_written_as_empty_line(tmp_path):
    [output_path] = run_spec(tmp_path, "steps: [{select: [name]}]\nsinks: [{files: out}]")["outputs"]

    assert Path(output_path).read_text() == 'name\nx\n""\n""\n'


def test_raw_core_plugin_needs_no_type(tmp_path):
    run_spec(tmp_path, f"steps: [{{plugin: {{name: Distinct, properties: {{fields: id}}}}}}]\n{TABLE_SINK}")

    assert query_rows(tmp_path) == ["1", "2"]


@pytest.mark.parametrize("column", ["Note: string", "note: long"])
def test_writers_of_shared_table_must_agree_on_columns(tmp_path, column):
    def build_append_spec(name, columns):
        return f"sources: {{a: {{upload: {name}.csv, columns: {{{columns}}}}}}}\nsinks: [{{table: d.t, mode: append}}]"

    specs = {"a": "id: long", "b": "note: string", "c": column}

    [(_, actual_message)] = collect_diagnostics(
        tmp_path, **{name: build_append_spec(name, columns) for name, columns in specs.items()}
    )

    assert "'b' creates d.t.note as string" in actual_message


def test_join_that_duplicates_key_fails_upsert(tmp_path):
    sources = SOURCE.replace("}}}", "}}, b: {file: b.csv, columns: {id: long, city: string}}}")
    steps = "steps: [{join: {type: left, keys: {a: id, b: id}}}]"
    write_specs(tmp_path, orders=f"{sources}{steps}\nsinks: [{{table: d.t, mode: upsert, key: id}}]")
    (tmp_path / "a.csv").write_text("id,name,day\n1,x,\n")
    (tmp_path / "b.csv").write_text("id,city\n1,Oslo\n1,Rome\n")

    result = run_fusion(tmp_path, "run", "orders", "a.csv", "--input", "b=b.csv")

    assert result.returncode == 1
    assert "Different rows have the same key (id of d.t)" in result.stdout + result.stderr
    assert query_rows(tmp_path) == []


def test_overflow_reject_names_column(tmp_path):
    write_specs(tmp_path, orders=f"sources: {{a: {{upload: a.csv, columns: {{size: int, n: long}}}}}}\n{TABLE_SINK}")
    (tmp_path / "a.csv").write_text(f"size,n\n1,1\n2,2\n{2**31},1\n1,{-(2**63) - 1}\n")

    stdout = run_fusion(tmp_path, "run", "orders", "a.csv").stdout

    assert "size is too large for an int" in stdout
    assert "n is too large for a long" in stdout
