"""Aggregates whose result would depend on row order or lose precision in CDAP's own plugin."""

import statistics

import pytest

from tests.support.projects import collect_diagnostics, compile_spec
from tests.support.publishing import PublishHarness

SINK = "sinks: [{table: d.t, mode: replace}]"


@pytest.mark.parametrize("column_type", ["long", "double"])
def test_variance_is_accurate_for_large_close_values(fusion, column_type):
    groups = {"a": [10**12 + n for n in (1, 2, 4, 9)], "": [-(10**11) + n for n in (0, 3)], "c": [7]}
    fusion.write_spec(f"""
        sources: {{a: {{upload: a/*.csv, columns: {{k: string, v: {column_type}}}}}}}
        steps: [{{group_by: k, aggregate: {{x: Variance(v), s: Stddev(v), c: CorrectedSumOfSquares(v), m: Max(v)}}}}]
        {SINK}
        """)

    fusion.load("k,v\na,\n" + "".join(f"{key},{value}\n" for key, values in groups.items() for value in values))

    rows = [row.split(",") for row in fusion.query("SELECT k, x, s, c, m FROM d.t")]
    assert {key: list(map(float, cells)) for key, *cells in rows} == {
        key: pytest.approx([statistics.pvariance(v), statistics.pstdev(v), statistics.pvariance(v) * len(v), max(v)])
        for key, v in groups.items()
    }


def test_conditional_variance_is_centered_on_matching_rows(fusion):
    fusion.write_spec(f"""
        sources: {{a: {{upload: a/*.csv, columns: {{k: string, v: long}}}}}}
        steps: [{{group_by: k, aggregate: {{x: "VarianceIf(v):condition(v > 5)"}}}}]
        {SINK}
        """)

    fusion.load(f"k,v\na,1\na,{10**12 + 1}\na,{10**12 + 3}\nb,1\n")

    assert fusion.query("SELECT k, x FROM d.t ORDER BY k") == ["a,1.0", "b,"]


@pytest.mark.parametrize(
    ("source", "steps"),
    [
        ("table: d.s", ""),
        ("file: a/*.csv, direct: true", ""),
        ("upload: a/*.csv", "{distinct: [k, v]}, "),
    ],
)
@pytest.mark.parametrize(("call", "error_count"), [("First(v)", 1), ("last(v)", 1), ("AnyIf(v):condition(true)", 0)])
def test_first_and_last_need_record_numbers(tmp_path, source, steps, call, error_count):
    spec = f"""
        sources: {{a: {{{source}, columns: {{k: string, v: string}}}}}}
        steps: [{steps}{{group_by: k, aggregate: {{x: "{call}"}}}}]
        {SINK}
        """

    assert ["no record numbers" in message for _, message in collect_diagnostics(tmp_path, orders=spec)] == [
        True
    ] * error_count


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("{deduplicate: id}", "1a"),
        ("{group_by: id, aggregate: {v: First(v)}}", "1a"),
        ("{group_by: id, aggregate: {v: Last(v)}}", "1c"),
    ],
)
def test_record_order_spans_files_of_pattern(tmp_path, step, expected):
    source = "sources: {a: {file: a/*.csv, columns: {id: long, v: string}}}"
    pipeline = PublishHarness(tmp_path, "{table: d.t, mode: replace}", f"steps: [{step}]")
    pipeline.compiled = compile_spec(tmp_path, f"{source}\nsteps: [{{filter: id == 1}}, {step}]\n{SINK}")

    pipeline.load({1: "2x 1a 1b", 2: "1c"})

    assert pipeline.read_rows() == expected


def test_upsert_after_multiplying_join_is_ambiguous(fusion):
    fusion.write_spec("""
        sources:
          a: {upload: a/*.csv, columns: {id: long, k: string}}
          b: {file: b.csv, columns: {k: string, v: string}}
        steps: [{join: {type: inner, keys: {a: k, b: k}}}]
        sinks: [{table: d.t, mode: upsert, key: id}]
        """)
    fusion.write_file("pipeline_specs/orders/samples/b.csv", "k,v\nx,1\nx,2\n")

    assert fusion.load("id,k\n1,x\n", "--json").json["outcome"] == "ambiguous_key"


@pytest.mark.parametrize(
    ("source", "other_mode", "error_count"),
    [
        ("file: a/*.csv", "replace", 1),
        ("file: a/", "upsert, key: k", 1),
        ("file: a/*.csv", "append", 0),
        ("file: a.csv", "replace", 0),
        ("upload: a/*.csv", "replace", 0),
    ],
)
def test_aggregates_of_reread_pattern_cannot_be_appended(tmp_path, source, other_mode, error_count):
    spec = f"""
        sources: {{a: {{{source}, columns: {{k: string}}}}}}
        steps: [{{group_by: k, aggregate: {{n: Count(*)}}}}]
        sinks: [{{table: d.t, mode: append}}, {{table: d.u, mode: {other_mode}}}]
        """

    assert ["earlier files again" in message for _, message in collect_diagnostics(tmp_path, orders=spec)] == [
        True
    ] * error_count
