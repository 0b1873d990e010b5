import re

from fusion_runtime.ingest.rejects_csv import MASK
from stack.engine.plugins import wrangler
from tests.support.corpus import ROOT
from tests.support.local_specs import build_orders_spec

COLUMNS = "{id: long, amount: {type: double, decimal_mark: ','}, card: {sensitive: true}}"


def run_cases(fusion, cases, sink="mode: replace"):
    fusion.write_spec(build_orders_spec(sink, COLUMNS))
    fusion.write_file("pipeline_specs/orders/tests/cases.yaml", cases)
    return fusion("test")


def test_failing_case_prints_row_and_reject_differences(fusion):
    cases = """
passes:
  given: {orders: [{id: 1, amount: 1.5, card: 007}]}
  expect: {shop.orders: [{amount: 1.50, card: 007}], orders_typed: [{id: 1}]}
fails:
  given: {orders: [{id: 1, card: secret}, {id: 1, card: secret}, {id: x}]}
  expect: {shop.orders: [{id: 1, card: secret}, {id: 2}]}
  rejects: [{record: 1}]
"""
    result = run_cases(fusion, cases)
    assert result.exit_code == 1
    assert result.stderr == "1 of 2 cases failed.\n"
    output = " ".join(result.stdout.split())
    assert "ok orders: passes FAIL orders: fails pipeline_specs/orders/tests/cases.yaml:5" in output
    assert re.search(
        rf"1 row missing: id card [- ]+ 2 null .* 1 row unexpected: id card [- ]+ 1 {re.escape(MASK)}", output
    )
    assert "missing reject: record 1 unexpected reject: record 3, rule id" in output
    assert [path.name for path in fusion.root.glob(".fusion/*")] in ([], ["cache"])


def test_sequential_uploads_share_tables_but_cases_do_not(fusion):
    cases = """
in turn:
  - given: &first {orders: [{id: 1}]}
  - {given: *first, outcome: already_loaded}
  - {given: {orders: "id,amount,card\\n2,,\\n"}, expect: {shop.orders: [{id: 2}, {id: 1}]}}
alone:
  given: *first
  outcome: already_loaded
"""
    result = run_cases(fusion, cases, "mode: append")
    assert "ok    orders: in turn" in result.stdout
    assert "the outcome is loaded, not already_loaded" in result.stdout
    assert fusion("test", "orders", "-k", "TURN").exit_code == 0


def test_test_file_errors_are_reported_together_with_lines(fusion):
    cases = (
        "a:\n  givn: {}\nb:\n  given: {order: []}\n  expect:\n    shop.orders:\n      - {amout: 1}\nc:\n  given: {}\n"
    )
    result = run_cases(fusion, cases)
    assert result.exit_code == 2
    errors = re.findall(r"yaml:(\d+): .*(given|'orders'|'amount'|expects nothing)", result.stderr)
    assert errors == [("2", "given"), ("4", "'orders'"), ("7", "'amount'"), ("8", "expects nothing")]


def test_no_cases_exits_2(fusion):
    fusion.write_spec(build_orders_spec())
    assert fusion("test").exit_code == 2


def test_documented_example_passes(fusion):
    fusion.copy_shipped_spec("invoices")
    [example] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / "local.md").read_text(), re.DOTALL)
    fusion.write_file("pipeline_specs/invoices/tests/example.yaml", example)
    result = fusion("test", "-k", re.search(r"(?m)^\w[^:]*", example)[0])
    assert result.exit_code == 0, result.stdout + result.stderr


def test_consumers_of_passthrough_stage_have_independent_results(fusion, monkeypatch):
    monkeypatch.setattr(wrangler, "_PASSTHROUGH_CHECK_THRESHOLD", 0)
    fusion.write_spec("""
sources: {orders: {upload: a.csv, columns: {id: long, shop: string}}}
steps:
  - select: [id, shop]
  - {name: valid, wrangle: [send-to-error id < 0]}
  - {name: total, from: valid, group_by: shop, aggregate: {n: Sum(id)}}
  - {name: top, from: valid, group_by: shop, aggregate: {n: Max(id)}}
  - union: [total, top]
sinks: [{table: shop.orders, mode: replace}]""")
    case = "{given: {orders: [{id: 1, shop: a}, {id: 2, shop: a}]}, expect: {shop.orders: [{n: 3}, {n: 2}]}}"
    fusion.write_file("pipeline_specs/orders/tests/cases.yaml", f"both: {case}")
    assert fusion("test").exit_code == 0
