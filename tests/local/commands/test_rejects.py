import json

import pytest

from tests.support.local_specs import build_orders_spec

ROWS_SQL = "SELECT * FROM shop.orders ORDER BY id"


def load_correction(fusion, *replacements):
    text = fusion("rejects", "orders").stdout
    for old_text, new_text in replacements:
        assert old_text in text
        text = text.replace(old_text, new_text)
    return fusion("run", "orders", fusion.write_file("rejects.csv", text), "--json")


@pytest.mark.parametrize("sink", ["mode: replace", "mode: append", "mode: upsert, key: id"])
def test_correction_neither_duplicates_nor_deletes_valid_rows(fusion, sink):
    fusion.write_spec(build_orders_spec(sink, extra_yaml="rejects: {max_share: 1}"))
    fusion.load("id,amount\n1,1\n2,two\n3,3\n4,four\n5,5\n")
    (fusion.root / "upload.csv").unlink()
    assert load_correction(fusion, ("two", "2")).json["rejected"] == 1
    first_correction = (fusion.root / "rejects.csv").read_text()
    assert load_correction(fusion, ("four", "4")).json["rejected"] == 0
    assert fusion.query(ROWS_SQL) == [f"{n},{n}.0" for n in range(1, 6)]
    fusion.load(first_correction.replace("four", "4"))
    assert fusion.query(ROWS_SQL) == [f"{n},{n}.0" for n in range(1, 6)]


def test_rejects_can_be_corrected_incrementally(fusion):
    fusion.write_spec(build_orders_spec("mode: append"))
    fusion.load("id,amount\n1,1\n2,2\n3,3\n4,four\n5,five\n6,six\n")
    header, four, five, _ = (
        fusion("rejects", "orders").stdout.replace("four", "4").replace("five", "5").splitlines(True)
    )
    assert fusion.load(header + four, "--json").json["loaded"] == 1
    assert fusion.load(header + four + five, "--json").json["loaded"] == 1
    assert "loaded already" in fusion.load(header + five).stdout
    assert len(fusion.query(ROWS_SQL)) == 5


def test_correction_of_file_over_threshold_loads_whole_file(fusion):
    fusion.write_spec(build_orders_spec("mode: append"))
    assert fusion.load("id,amount\n1,1\n2,two\n3,three\n").exit_code == 1
    load_correction(fusion, ("two", "2"), ("three", "3"))
    assert fusion("run", "orders", "upload.csv", "--json").json["loaded"] == 0
    assert fusion.query(ROWS_SQL) == ["1,1.0", "2,2.0", "3,3.0"]


def test_duplicate_file_reports_rejects_of_original_load(fusion):
    fusion.write_spec(build_orders_spec("mode: append"))
    for _ in range(2):
        fusion.load("id,amount\n1,1\n2,two\n")
    load_correction(fusion, ("two", "2"))
    assert fusion.query(ROWS_SQL) == ["1,1.0", "2,2.0"]


def test_correction_of_replaced_file_fails(fusion):
    fusion.write_spec(build_orders_spec())
    fusion.load("id,amount\n1,1\n2,two\n")
    old_rejects = fusion("rejects", "orders").stdout
    fusion.load("id,amount\n9,9\n")
    result = fusion.load(old_rejects.replace("two", "2"))
    assert result.exit_code == 1
    assert "a newer file has replaced it" in result.stderr
    assert fusion.query(ROWS_SQL) == ["9,9.0"]


def test_correction_restores_masked_cells(fusion):
    fusion.write_spec(build_orders_spec(columns="{id: long, card: {sensitive: true}}"))
    fusion.load("id,card\n1,4111-a\ntwo,4222-b\n")
    assert "4222-b" not in fusion("rejects", "orders").stdout
    assert "4222-b" in fusion("rejects", "orders", "--reveal").stdout
    load_correction(fusion, ("two", "2"))
    assert fusion.query(ROWS_SQL, "--reveal") == ["1,4111-a", "2,4222-b"]


def test_stage_option_selects_rejects_of_later_stage(fusion):
    steps = "steps:\n  - select: [id, amount as total]\n  - {name: checked, wrangle: send-to-error total > 5}\n"
    fusion.write_spec(build_orders_spec(extra_yaml=steps))
    fusion.load("id,amount\n1,1\n2,2\n3,three\n4,6\n")
    result = fusion("rejects", "orders")
    assert "three" in result.stdout
    assert "--stage checked" in result.stderr
    assert fusion("rejects", "orders", "--stage", "checked").stdout.splitlines()[1].startswith("4,6.0,")


def test_rejects_before_first_run_suggests_run_command(fusion):
    fusion.write_spec(build_orders_spec())
    result = fusion("rejects", "orders")
    assert result.exit_code == 2
    assert "fusion run orders" in result.stderr


def test_rejected_row_may_contain_nan_and_infinity(fusion):
    fusion.write_spec("""
sources:
  orders: {upload: orders/*.csv, columns: {id: long, amount: double, size: float}}
steps:
  - wrangle: ["set-column :amount exp:{id == 4 ? amount : -(math:sqrt(amount) * amount)}"]
  - select: [id, amount, size]
  - wrangle: ["send-to-error exp:{id > 1} 'late'"]
rejects: {max_share: 1}
sinks: [{table: shop.orders, mode: append}]
""")

    result = fusion.load("id,amount,size\n1,0,\n2,-1,0.1\n3,1e300,\n4,1.5,\n")

    assert result.exit_code == 0, result.stdout + result.stderr
    parts = (fusion.root / ".fusion/buckets/local-errors").rglob("part*")
    rows = [json.loads(line) for part in parts for line in part.read_text().splitlines()]
    assert [(row["amount"], row["_non_finite"]) for row in rows] == [
        (None, "amount=NaN"),
        (None, "amount=-Infinity"),
        (1.5, None),
    ]
