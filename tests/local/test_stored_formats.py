"""Golden tests of the files in a workspace of format 1."""

import json
import re
import zlib

from stack.local.run_history import list_runs, save_run
from stack.local.workspace import Workspace
from tests.support.local_specs import build_orders_spec

STORED_RUN = {
    "pipeline": "orders",
    "attempt": "20260302_120000_000001",
    "started_at": "2026-03-02T12:00:00+00:00",
    "seconds": 0.25,
    "outcome": "over_budget",
    "cause": "Too many rejects.",
    "files": {"orders": "upload.csv"},
    "loaded": 1,
    "rejected": 2,
    "stages": [
        {
            "name": "join",
            "plugin": "Joiner",
            "rows_in": 3,
            "rows_out": 4,
            "rejected": 5,
            "filtered": 6,
            "rules": {"id is required": 7},
            "unmatched": {"zones": 8},
            "multiplied": {"zones": 9},
            "note": "skipped",
        }
    ],
    "tables": ["shop.orders"],
    "outputs": ["part-r-00000"],
    "notes": ["Skipped row 1."],
}


def test_run_record_round_trips(fusion):
    path = fusion.write_file(".fusion/runs/orders/20260302_120000_000001.json", json.dumps(STORED_RUN))
    workspace = Workspace(fusion.root / ".fusion")

    [run] = list_runs(workspace, "orders")
    path.unlink()
    with workspace.open_for_writing():
        save_run(workspace, run)

    assert path.read_text() == json.dumps(STORED_RUN)


def test_workspace_paths_are_stable(fusion):
    content = b"id,amount\n1,1\n2,2\nx,3\n"
    fusion.write_spec(build_orders_spec("mode: append", extra_yaml="actions:\n  - sql: SELECT ERROR('unavailable')\n"))

    attempt_id = fusion.load(content, "--json").json["attempt"]

    root = fusion.root / ".fusion"
    [upload_directory] = (root / "uploads/orders").iterdir()
    paths = {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}
    assert re.fullmatch(r"\d{8}_\d{6}_\d{6}", attempt_id)
    assert {path for path in paths if not path.startswith(("buckets/", "cache/"))} == {
        "format",
        "lock",
        "tables.duckdb",
        "writers.json",
        f"pending/orders/{attempt_id}",
        f"runs/orders/{attempt_id}.json",
        f"uploads/orders/{upload_directory.name}/upload.csv",
        f"uploads/orders/{upload_directory.name}/.fusion-copy.json",
    }
    assert (root / "format").read_text() == "1\n"
    assert (root / "pending/orders" / attempt_id).read_text() == ""
    manifest = json.loads((upload_directory / ".fusion-copy.json").read_text())
    assert manifest == {"name": "upload.csv", "crc32": zlib.crc32(content)}
