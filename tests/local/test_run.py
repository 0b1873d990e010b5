import json
import os
import threading
from pathlib import Path

import pytest

from stack.local.run_history import list_runs
from stack.local.workspace import Workspace
from tests.support.local_specs import build_orders_spec

ROWS_SQL = "SELECT * FROM shop.orders ORDER BY id"


def test_invalid_cell_rejects_row_with_file_record_and_rule(fusion):
    fusion.write_spec(build_orders_spec())
    result = fusion.load("id,amount\n1,2.5\n1.5,3\n3,4\n4,NaN\n5,1\n", "--json")
    assert result.exit_code == 0
    assert result.json["loaded"] == 3
    assert result.json["rejected"] == 2
    metrics = next(stage for stage in result.json["stages"] if stage["name"] == "orders_typed")
    assert metrics["rows_in"] == 5
    assert metrics["rows_out"] == 3
    assert metrics["rejected"] == 2
    assert sum(metrics["rules"].values()) == 2
    assert fusion.query(ROWS_SQL) == ["1,2.5", "3,4.0", "5,1.0"]
    [output_path] = result.json["outputs"]
    first, second = map(json.loads, Path(output_path).read_text().splitlines())
    assert first["_file"] == "upload.csv"
    assert first["_record"] == 2
    assert first["id"] == "1.5"
    assert second["amount"] == "NaN"
    assert first["_rule"].startswith("id ")


@pytest.mark.parametrize(
    ("content", "outcome", "expected_message"),
    [
        ("id,total\n1,2\n", "refused", "amount"),
        ("id,amount\nx,1\ny,2\n3,3\n", "over_budget", "2 rejected of 3 records"),
        ("id,amount\n", "too_few_rows", "No valid row"),
        ('id,amount\n1,2\n2,3\n3,"' + "9" * 5_000_000, "refused", "upload.csv was refused"),
    ],
    ids=["missing column", "mostly rejects", "no rows", "found while streaming"],
)
def test_invalid_file_exits_1_and_changes_no_table(fusion, content, outcome, expected_message):
    fusion.write_spec(build_orders_spec())
    fusion.load("id,amount\n7,7\n")
    result = fusion.load(content, "--json")
    assert result.exit_code == 1
    assert result.json["outcome"] == outcome
    assert result.json["loaded"] == 0
    assert expected_message in result.stderr
    assert fusion.query(ROWS_SQL) == ["7,7.0"]
    assert [run.outcome for run in list_runs(Workspace(fusion.root / ".fusion"), "orders")] == [outcome, "loaded"]


def test_replace_below_min_rows_reports_limit(fusion):
    fusion.write_spec(build_orders_spec("mode: replace, min_rows: 3"))
    result = fusion.load("id,amount\n1,1\n")
    assert result.exit_code == 1
    assert "min_rows is 3 for shop.orders" in result.stderr


def test_duplicate_content_is_reported_and_not_appended(fusion):
    fusion.write_spec(build_orders_spec("mode: append"))
    fusion.load("id,amount\n1,1\n")
    duplicate_result = fusion("run", "orders", fusion.write_file("other name.csv", "id,amount\n1,1\n"))
    assert duplicate_result.exit_code == 0
    assert "not appended again" in duplicate_result.stdout
    fusion.load("id,amount\n1,2\n")
    assert sorted(fusion.query(ROWS_SQL)) == ["1,1.0", "1,2.0"]


def test_append_adds_new_columns_and_keeps_dropped_columns(fusion):
    fusion.write_spec(build_orders_spec("mode: append"))
    fusion.load("id,amount\n1,1\n")
    fusion.write_spec(build_orders_spec("mode: append", "{id: long, amount: double, note: string}"))
    fusion.load("id,amount,note\n2,2,added\n")
    fusion.write_spec(build_orders_spec("mode: append", "{id: long, note: string}"))
    fusion.load("id,note\n3,dropped\n")
    assert fusion.query(ROWS_SQL) == ["1,1.0,", "2,2.0,added", "3,,dropped"]


def test_type_change_in_append_table_needs_fresh(fusion):
    fusion.write_spec(build_orders_spec("mode: append"))
    fusion.load("id,amount\n1,1\n")
    fusion.write_spec(build_orders_spec("mode: append", "{id: long, amount: string}"))
    blocked_result = fusion.load("id,amount\n2,two\n")
    assert blocked_result.exit_code == 2
    assert "--fresh" in blocked_result.stderr
    assert fusion.load("id,amount\nx,y\n", "--fresh").exit_code == 1
    assert fusion.query(ROWS_SQL) == ["1,1.0"]
    assert fusion.load("id,amount\n1,1\n", "--fresh").exit_code == 0
    assert fusion.query(ROWS_SQL) == ["1,1"]


def test_replace_changes_schema_only_if_load_succeeds(fusion):
    fusion.write_spec(build_orders_spec())
    fusion.load("id,amount\n1,1\n")
    fusion.write_spec(build_orders_spec(columns="{id: date}"))
    assert fusion.load("id\nnever\n").exit_code == 1
    assert fusion.query(ROWS_SQL) == ["1,1.0"]
    assert "no longer has amount" in fusion.load("id\n2026-01-02\n").stdout
    assert fusion.query(ROWS_SQL) == ["2026-01-02"]


def test_arguments_apply_to_recipes_and_sql(fusion):
    extra_yaml = """arguments: {least: 1}
steps:
  - {name: large, filter: 'amount >= ${least}'}
actions:
  - sql: CREATE OR REPLACE TABLE shop.totals AS SELECT SUM(amount) + ${least} AS total FROM shop.orders
    writes: [shop.totals]
"""
    fusion.write_spec(build_orders_spec(extra_yaml=extra_yaml))
    result = fusion.load("id,amount\n1,1\n2,5\n", "--arg", "least=2", "--show", "large", "--json")
    assert result.json["shown"] == {"large": [{"id": 2, "amount": 5.0}]}
    assert fusion.query("SELECT * FROM shop.totals") == ["7.0"]


def test_failure_after_load_reports_load_and_error(fusion):
    fusion.write_spec(build_orders_spec(extra_yaml="actions:\n  - sql: SELECT ERROR('not today')\n"))
    result = fusion.load("id,amount\n1,1\n")
    assert result.exit_code == 1
    assert "Loaded 1 row into shop.orders" in result.stderr
    assert "not today" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["order"], "did you mean 'orders'"),
        (["orders"], "has no sample"),
        (["orders", "absent.csv"], "absent.csv: No such file"),
        (["orders", "--input", "order=a.csv"], "did you mean 'orders'"),
        (["orders", "--input", "a.csv"], "takes SOURCE=FILE"),
        (["orders", "a.csv", "--show", "orders_type"], "did you mean 'orders_typed'"),
        (["orders", "a.csv", "--arg", "fusion.batch=x"], "no argument"),
    ],
)
def test_invalid_arguments_exit_2_without_creating_workspace(fusion, arguments, message):
    fusion.write_spec(build_orders_spec())
    fusion.write_file("a.csv", "id,amount\n1,1\n")
    result = fusion("run", *arguments)
    assert result.exit_code == 2
    assert result.stdout == ""
    assert message in result.stderr
    assert not (fusion.root / ".fusion").exists()


def test_special_characters_in_names_and_cells_stay_literal(fusion, monkeypatch):
    text = "'); DROP TABLE shop.orders; -- ${secure(k)} \\ [1]*{a,b}?"
    monkeypatch.setenv("FUSION_WORKSPACE", str(fusion.root / text.replace("\\", "").rstrip("?")))
    fusion.write_spec(build_orders_spec(columns=f"{{id: long, note: {{header: {json.dumps(text)}}}}}"))
    file = fusion.write_file(f"{text}.csv", f'id,"{text}"\n1,"{text}"\nx,"{text}"\n')
    assert fusion("run", "orders", file).exit_code == 0
    assert fusion.query("SELECT note FROM shop.orders") == [text]
    assert fusion.query("SELECT file FROM fusion.rejects") == [f"{text}.csv"]
    assert not (fusion.root / ".fusion").exists()


def test_named_pipe_loads_like_file(fusion):
    fusion.write_spec(build_orders_spec())
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_text, args=["id,amount\n1,1\nx,2\n"], daemon=True).start()
    assert fusion("run", "orders", "pipe", "--json").json["loaded"] == 1


def test_table_source_reads_input_file_or_local_table(fusion):
    fusion.write_spec(build_orders_spec())
    fusion.write_spec(
        "sources:\n  all: {table: shop.orders, columns: {id: long}}\nsinks:\n  - {table: shop.ids, mode: replace}",
        "ids",
    )
    assert "no local table shop.orders" in fusion("run", "ids").stderr
    fusion.load("id,amount\n1,1\n")
    assert fusion("run", "ids").exit_code == 0
    assert fusion.query("SELECT * FROM shop.ids") == ["1"]
    invalid_result = fusion.load("id\n2\nthree\n", name="ids")
    assert invalid_result.exit_code == 1
    assert "in record 2" in invalid_result.stderr
    fusion.load("id\n2\n", name="ids")
    assert fusion.query("SELECT * FROM shop.ids") == ["2"]


def test_direct_source_reads_like_spark_and_checks_header(fusion):
    fusion.write_spec(build_orders_spec().replace("upload: orders/*.csv", "file: big.csv\n    direct: true"))
    assert fusion.load('id,amount\r\n1,"2"\r\nx,3\r\n', "--json").json["loaded"] == 1
    assert fusion.load("amount,id\n5,6\n").exit_code == 1
    assert fusion.query(ROWS_SQL) == ["1,2.0"]
    assert "x,3" in fusion("rejects", "orders").stdout


def test_skipped_preamble_row_is_reported(fusion):
    fusion.write_spec(build_orders_spec(columns="{name: string, city: string}"))
    assert "Skipped row 1 of upload.csv" in fusion.load("Bob,\nname,city\nAl,Rome\n").stdout


def test_skipped_preamble_row_of_lookup_is_reported(fusion):
    fusion.copy_shipped_spec("taxi")
    zones = fusion.write_file("zones.csv", "Zones\nLocationID,zone,borough\n1,a,b\n")
    assert "Skipped row 1 of zones.csv" in fusion("run", "taxi", "--input", f"zones={zones}").stdout


@pytest.mark.parametrize("sink", ["mode: append", "mode: replace", "mode: upsert, key: id"])
def test_fresh_run_of_correction_loads_whole_file(fusion, sink):
    fusion.write_spec(build_orders_spec(sink))
    fusion.load("id,amount\n1,1\n2,2\n3,wrong\n")
    correction = fusion("rejects", "orders").stdout.replace("wrong", "3")

    assert fusion.load(correction, "--fresh").exit_code == 0
    assert fusion.query(ROWS_SQL) == ["1,1.0", "2,2.0", "3,3.0"]
