"""A table source reads decimals at the column's own scale, and converts them to the declared type."""

import json

import pytest

from stack.compiler.project import compile_pipeline
from stack.schema.cdap import from_cdap

WRITER = """
sources: {a: {upload: a/*.csv, columns: {id: long, price: {type: decimal, precision: %d, scale: %d}}}}
sinks: [{table: shop.price, mode: replace}]
"""
READER = """
sources: {prices: {table: shop.price, columns: {id: long, price: {type: decimal, precision: 6, scale: 2}}}}
rejects: {max_share: 0.9}
sinks: [{table: shop.copy, mode: replace}]
"""


@pytest.mark.parametrize(("precision", "scale"), [(38, 9), (12, 3), (38, 20)])
def test_decimal_is_rescaled_exactly_or_rejected(fusion, precision, scale):
    fusion.write_spec(WRITER % (precision, scale), "writer")
    fusion.write_spec(READER, "reader")
    assert fusion("check").exit_code == 0
    assert fusion.load("id,price\n1,19.99\n2,-0.5\n3,\n4,9999.99\n5,0.001\n6,10000\n", name="writer").exit_code == 0

    result = fusion("run", "reader")

    assert result.exit_code == 0, result.stderr
    assert fusion.query("SELECT * FROM shop.copy ORDER BY id") == ["1,19.99", "2,-0.50", "3,", "4,9999.99"]
    rejects = fusion("rejects", "reader").stdout.splitlines()[1:]
    assert len(rejects) == 2
    assert all("up to 4 digits before it and 2 after" in line for line in rejects)


@pytest.mark.parametrize("lookup", ["", "query: SELECT 1,", "fill_from: prices.csv,"])
def test_source_plugin_schema_has_no_decimal(fusion, lookup):
    fusion.write_spec(READER.replace("columns:", f"{lookup} columns:"), "reader")
    fusion.write_file("pipeline_specs/reader/prices.csv", "id,price\n1,19.99\n")
    stages = {s["name"]: s["plugin"] for s in compile_pipeline(fusion.root, "reader").document["config"]["stages"]}

    source = stages["prices"]["properties"]
    assert [column.type.kind for column in from_cdap(source["schema"])] == ["long", "string"]
    assert f".{source['dataset']}.{source['table']}` AS SELECT" in stages["prices_snapshot"]["properties"]["sql"]


def test_lookup_file_fills_table_and_joins_on_decimal(fusion):
    fusion.write_spec("""
        sources:
          orders: {upload: a/*.csv, columns: {rate: {type: decimal, precision: 4, scale: 2}}}
          rates:
            table: shop.rates
            fill_from: rates.csv
            columns: {rate: {type: decimal, precision: 4, scale: 2, decimal_mark: ","}, label: string}
        steps: [{join: {type: inner, keys: {orders: rate, rates: rate}}}]
        sinks: [{table: shop.orders, mode: replace}]
        """)
    fusion.write_file("pipeline_specs/orders/rates.csv", 'rate,label\n"0,5",half\n')

    assert fusion.load("rate\n0.50\n").exit_code == 0

    assert fusion.query("SELECT * FROM shop.orders") == ["0.50,half"]
    assert fusion.query("SELECT rate * 2 FROM shop.rates") == ["1.00"]


def test_snapshots_run_between_before_actions_and_sources(fusion):
    fusion.write_spec("""
        sources:
          a: {upload: a/*.csv, columns: {n: decimal}}
          b: {table: d.b, columns: {n: decimal}}
          c: {table: d.c, columns: {n: decimal}}
        steps: [{union: [a, b, c]}]
        sinks: [{table: d.t, mode: replace}]
        actions: [{name: first, when: before, sql: SELECT 1}]
        """)
    edges = {(e["from"], e["to"]) for e in json.loads(fusion("compile", "orders").stdout)["config"]["connections"]}

    assert {("first", "b_snapshot"), ("b_snapshot", "c_snapshot"), *(("c_snapshot", name) for name in "abc")} <= edges


def test_missing_local_table_reports_remedy(fusion):
    fusion.write_spec(READER, "reader")

    result = fusion("run", "reader")

    assert result.exit_code == 2
    assert "price does not exist" in result.stderr
    assert "--input 'prices=FILE'" in result.stderr
