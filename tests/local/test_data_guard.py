import json
import shutil

import pytest

from stack.local.data_guard import LocalDataGuard
from tests.support.local_specs import build_orders_spec

ROWS_SQL = "SELECT * FROM shop.orders ORDER BY id"
COLUMNS = "{id: long, amount: long}"
APPEND, UPSERT, REPLACE = (
    build_orders_spec(f"mode: {mode}", COLUMNS) for mode in ("append", "upsert, key: id", "replace")
)
RENAMED_COLUMN = build_orders_spec("mode: append", "{id: long, total: {type: long, header: amount}}")
FIRST_FILE, SECOND_FILE = "id,amount\n1,1\n", "id,amount\n2,2\n"
BLOCKED_CHANGES = {
    "append to replace": (APPEND, REPLACE, "changes from append to replace"),
    "upsert to replace": (UPSERT, REPLACE, "to replace"),
    "upsert key": (UPSERT, build_orders_spec("mode: upsert, key: [id, amount]", COLUMNS), "(id, amount)"),
    "renamed column": (APPEND, RENAMED_COLUMN, "removes amount and adds total"),
}
parametrize_changes = pytest.mark.parametrize(
    ("old_spec", "new_spec", "expected_message"), BLOCKED_CHANGES.values(), ids=BLOCKED_CHANGES
)


def write_sample(fusion, name="orders"):
    fusion.write_file(f"pipeline_specs/{name}/samples/orders.csv", FIRST_FILE)


def rename_pipeline(fusion):
    shutil.move(fusion.root / "pipeline_specs/orders", fusion.root / "pipeline_specs/sales")


@parametrize_changes
@pytest.mark.parametrize("has_records", [True, False], ids=["current workspace", "0.2.0 workspace"])
def test_destructive_change_is_blocked(fusion, old_spec, new_spec, expected_message, has_records):
    fusion.write_spec(old_spec)
    fusion.load(FIRST_FILE)
    if not has_records:
        (fusion.root / ".fusion/writers.json").unlink()
    fusion.write_spec(new_spec)

    result = fusion.load(SECOND_FILE)

    assert result.exit_code == 2
    assert expected_message in result.stderr
    assert "--fresh" in result.stderr
    assert fusion.query(ROWS_SQL) == ["1,1"]


@parametrize_changes
def test_fresh_accepts_change_permanently(fusion, old_spec, new_spec, expected_message):
    fusion.write_spec(old_spec)
    fusion.load(FIRST_FILE)
    fusion.write_spec(new_spec)

    assert fusion.load(SECOND_FILE, "--fresh").exit_code == 0
    assert fusion.query(ROWS_SQL) == ["2,2"]
    assert fusion.load("id,amount\n3,3\n").exit_code == 0


@parametrize_changes
def test_sample_run_reloads_tables_that_hold_only_samples(fusion, old_spec, new_spec, expected_message):
    fusion.write_spec(old_spec)
    write_sample(fusion)
    fusion("run", "orders")
    fusion.write_spec(new_spec)

    result = fusion("run", "orders")

    assert result.exit_code == 0
    assert "emptied first" in result.stdout
    assert fusion.query(ROWS_SQL) == ["1,1"]


def test_sample_run_does_not_delete_rows_of_other_input(fusion):
    fusion.write_spec(APPEND)
    write_sample(fusion)
    fusion.load(SECOND_FILE)
    fusion("run", "orders")
    fusion.write_spec(REPLACE)

    assert fusion("run", "orders").exit_code == 2
    assert fusion.query(ROWS_SQL) == ["1,1", "2,2"]


def test_downstream_pipeline_of_sample_table_is_not_blocked(fusion):
    downstream_spec = "sources:\n  all: {table: shop.orders, columns: {id: long}}\nsinks: [{table: shop.ids, mode: %s}]"
    fusion.write_spec(REPLACE)
    write_sample(fusion)
    fusion.write_spec(downstream_spec % "append", "ids")
    fusion("run", "orders")
    fusion("run", "ids")
    fusion.write_spec(downstream_spec % "replace", "ids")

    assert fusion("run", "ids").exit_code == 0


@pytest.mark.parametrize("options", [["--fresh"], ["--allow-loss"]])
def test_failed_load_does_not_accept_change(fusion, options):
    fusion.write_spec(APPEND)
    fusion.load(FIRST_FILE)
    rename_pipeline(fusion)

    assert fusion.load("id,amount\nx,y\n", *options, name="sales").exit_code == 1
    assert fusion.load(FIRST_FILE, name="sales").exit_code == 2


def test_renamed_pipeline_is_blocked(fusion):
    fusion.write_spec(APPEND)
    fusion.load(FIRST_FILE)
    rename_pipeline(fusion)

    result = fusion.load(FIRST_FILE, name="sales")

    assert result.exit_code == 2
    assert "has no record of the files" in result.stderr
    assert fusion.query(ROWS_SQL) == ["1,1"]


def test_allow_loss_keeps_rows_of_renamed_pipeline(fusion):
    fusion.write_spec(APPEND)
    fusion.load(FIRST_FILE)
    rename_pipeline(fusion)

    assert fusion.load(SECOND_FILE, "--allow-loss", name="sales").exit_code == 0
    assert fusion.load("id,amount\n3,3\n", name="sales").exit_code == 0
    assert fusion.query(ROWS_SQL) == ["1,1", "2,2", "3,3"]


def test_second_writer_of_table_is_not_blocked(fusion):
    fusion.write_spec(APPEND)
    fusion.load(FIRST_FILE)
    fusion.write_spec(APPEND.replace("orders/*", "web/*"), "web")

    assert fusion.load(SECOND_FILE, name="web").exit_code == 0
    assert fusion.load("id,amount\n3,3\n").exit_code == 0


@pytest.mark.parametrize(("old_spec", "new_spec"), [(REPLACE, APPEND), (REPLACE, UPSERT), (UPSERT, APPEND)])
def test_mode_change_that_keeps_rows_is_not_blocked(fusion, old_spec, new_spec):
    fusion.write_spec(old_spec)
    fusion.load(FIRST_FILE)
    fusion.write_spec(new_spec)

    assert fusion.load(SECOND_FILE).exit_code == 0
    assert fusion.query(ROWS_SQL) == ["1,1", "2,2"]


def test_rows_are_guarded_if_run_stops_after_commit(fusion, monkeypatch):
    fusion.write_spec(APPEND)
    write_sample(fusion)
    fusion("run", "orders")
    with monkeypatch.context() as patch:
        patch.setattr(LocalDataGuard, "record_load", lambda *arguments, **options: None)
        fusion.load(SECOND_FILE)
    fusion.write_spec(REPLACE)

    assert fusion("run", "orders").exit_code == 2


def test_corrupt_records_are_inferred_again(fusion):
    fusion.write_spec(APPEND)
    fusion.load(FIRST_FILE)
    fusion.write_file(".fusion/writers.json", "[1")
    fusion.write_spec(REPLACE)

    result = fusion.load(SECOND_FILE)

    assert result.exit_code == 2
    assert "writers.json is corrupt" in result.stderr


def test_writer_records_have_stable_format(fusion):
    fusion.write_spec(UPSERT)
    fusion.load(FIRST_FILE)

    writer = {"mode": "upsert", "key": "id", "source": "orders/*.csv", "direct": False}
    assert json.loads((fusion.root / ".fusion/writers.json").read_text()) == {
        "shop.orders": {
            "orders": {"writer": writer, "columns": ["id", "amount"], "sensitive_columns": [], "samples_only": False}
        }
    }
