"""Filters and recipes in a spec. The rules themselves are tested in tests/wrangler/lint/."""

from stack.local.run import run_pipeline
from stack.local.workspace import Workspace
from tests.support.projects import collect_diagnostics, compile_spec

SOURCE = """
sources:
  a: {upload: a/*.csv, columns: {id: long, at: timestamp, price: {type: decimal, precision: 9, scale: 2}}}
"""
SINK = "sinks: [{table: d.t, mode: replace}]"


def test_filter_compares_typed_values(tmp_path):
    steps = """arguments: {since: 2026-03-02 12:00}\nsteps: [{filter: "at >= '${since}' && id =~ [1, 2]"}]\n"""
    source = SOURCE.replace("columns", "sample: a.csv, columns")
    sample = tmp_path / "pipeline_specs/orders/a.csv"
    sample.parent.mkdir(parents=True)
    sample.write_text("id,at,price\n1,2026-03-02T10:00Z,1\n2,2026-03-02T12:00Z,1\n3,2026-03-02T13:00Z,1\n")

    run = run_pipeline(compile_spec(tmp_path, source + steps + SINK), Workspace(tmp_path / "workspace"))

    assert run.outcome == "loaded"
    assert run.loaded_count == 1
    assert run.rejected_count == 0


def test_check_reports_misevaluated_expressions_with_lines(tmp_path):
    steps = """steps:
  - wrangle:
      - send-to-error exp:{id =~ [1, 2]}
      - set-column :total exp:{price * id}
"""
    [(list_line, list_error), (decimal_line, decimal_error)] = collect_diagnostics(
        tmp_path, orders=SOURCE + steps + SINK
    )

    assert list_line == 5
    assert decimal_line == 6
    assert list_error.endswith("write id =~ [1L, 2L]")
    assert decimal_error.endswith("set-type :total decimal 2")


def test_check_reports_invalid_filter_literal(tmp_path):
    [(line, message)] = collect_diagnostics(tmp_path, orders=SOURCE + """steps: [{filter: "at > 'today'"}]\n""" + SINK)

    assert line == 3
    assert "write a valid timestamp" in message


def test_on_error_does_not_disable_lint_in_publishing_pipeline(tmp_path):
    steps = "steps: [{wrangle: ['send-to-error exp:{empty(id)}'], on_error: fail-pipeline}]\n"

    [(_, message)] = collect_diagnostics(tmp_path, orders=SOURCE + steps + SINK)

    assert message.endswith("write (id == null)")


def test_run_rejects_rows_that_lenient_directive_would_change(tmp_path):
    spec = """
sources:
  a: {upload: a/*.csv, sample: a.csv, columns: {paid: string, day: string, total: string}}
steps:
  - wrangle: ['set-type :paid boolean', 'parse-as-simple-date :day dd/MM/yyyy']
    columns: {paid: boolean, day: timestamp, total: double}
"""
    valid_rows = "true,29/02/2024,12\n" * 200
    sample = tmp_path / "pipeline_specs/orders/a.csv"
    sample.parent.mkdir(parents=True)
    sample.write_text(f"paid,day,total\n{valid_rows}yes,01/02/2024,1\ntrue,31/02/2024,1\ntrue,01/02/2024,12d\n")

    run = run_pipeline(compile_spec(tmp_path, spec + SINK), Workspace(tmp_path / "workspace"))

    assert run.loaded_count == 200
    assert run.rejected_count == 3


def test_check_reports_macro_in_guarded_directive(tmp_path):
    spec = """
sources: {a: {upload: a/*.csv, columns: {day: string}}}
arguments: {pattern: yyyy-MM-dd}
steps: [{wrangle: ["parse-as-simple-date :day '${pattern}'"]}]
"""
    [(_, message)] = collect_diagnostics(tmp_path, orders=spec + SINK)

    assert "cannot be guarded with a macro" in message
