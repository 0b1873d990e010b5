"""Golden tests for the documented JSON of `fusion run` and `fusion wrangle`."""

from unittest.mock import ANY

SPEC = """
sources:
  orders: {upload: orders/*.csv, columns: {id: long, kind: string, amount: {type: decimal, scale: 2}}}
  kinds: {file: kinds.csv, columns: {name: string}}
steps:
  - {name: join, join: {type: inner, keys: {orders: kind, kinds: name}}}
sinks: [{table: shop.orders, mode: replace}]
rejects: {max_share: 0.5}
"""


def test_run_json_matches_golden(fusion):
    fusion.write_spec(SPEC)
    kinds = fusion.write_file("kinds.csv", "name\ntoys\n")
    upload = "id,kind,amount\n1,toys,1.5\n2,books,3\nx,toys,1\n"

    result = fusion.load(upload, "--input", f"kinds={kinds}", "--show", "join", "--json").json

    assert result == {
        "pipeline": "orders",
        "attempt": ANY,
        "started_at": ANY,
        "seconds": ANY,
        "outcome": "loaded",
        "cause": "",
        "files": {"orders": str(fusion.root / "upload.csv"), "kinds": str(kinds)},
        "loaded": 1,
        "rejected": 1,
        "stages": ANY,
        "tables": ["shop.orders"],
        "outputs": [ANY],
        "notes": [],
        "shown": {"join": [{"id": 1, "kind": "toys", "amount": "1.50"}]},
    }
    stages = {stage["name"]: stage for stage in result["stages"]}
    assert stages["join"] == {
        "name": "join",
        "plugin": "Joiner",
        "rows_in": 3,
        "rows_out": 1,
        "rejected": 0,
        "filtered": 0,
        "rules": {},
        "unmatched": {"orders_typed": 1, "kinds_typed": 0},
        "multiplied": {"orders_typed": 0, "kinds_typed": 0},
        "note": "",
    }
    assert list(stages["orders_typed"]["rules"].values()) == [1]


def test_wrangle_json_matches_golden(fusion):
    recipe = fusion.write_file("recipe.txt", "send-to-error body == 'b'\n")

    result = fusion("wrangle", recipe, fusion.write_file("lines.txt", "a\nb\n"), "--json").json

    assert result == {
        "rows": [{"body": "a"}],
        "errors": [{"row": 2, "message": ANY, "input": "b"}],
        "schema": {"body": "string"},
    }
