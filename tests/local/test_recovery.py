"""Recovery from killed commands and corrupt workspace files."""

import random
import shutil
import signal
import subprocess
import sys
import tempfile

import pytest

from stack.errors import FusionError
from stack.local.temporary_directories import create_temporary_directory, remove_abandoned_directories
from stack.watch.watcher import Watcher
from tests.support.local_specs import build_orders_spec

UPLOAD = "id,amount\n1,1\n2,2\n3,3\n4,unpublished\n"
TOTALS_SQL = "SELECT COUNT(*), SUM(amount) FROM shop.orders"
# Runs the command, and kills it with SIGKILL when it is about to publish.
KILLED_COMMAND = """
import os, signal
from stack.cli.main import main
from stack.engine.database import Database
Database.execute_bigquery = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
main()
"""
CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) * 2 // 3],
    "garbage": lambda content: random.Random(0).randbytes(len(content) + 8),
    "garbage after the header": lambda content: content[:12288] + random.Random(0).randbytes(len(content))[12288:],
    "other JSON": lambda content: b'{"stages": [1], "taken": 2}',
    "missing": None,
}


def find_copies(*directories):
    paths = (path for directory in directories for path in directory.rglob("*") if path.is_file())
    return [path for path in paths if b"4,unpublished" in path.read_bytes()]


@pytest.fixture
def system_directory(tmp_path_factory, monkeypatch):
    directory = tmp_path_factory.mktemp("system")
    monkeypatch.setenv("TMPDIR", str(directory))
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    return directory


@pytest.mark.parametrize(
    "arguments", [("run", "orders", "/dev/stdin"), ("watch", "--no-browser", "--port=0", "--folder=in"), ("test",)]
)
def test_next_command_deletes_upload_copies_of_killed_command(fusion, system_directory, arguments):
    fusion.write_spec(build_orders_spec("mode: append") + "  - {files: out, from: orders}")
    fusion.load("id,amount\n7,7\n8,8\n9,x\n")
    fusion.write_file("in/orders/a.csv", UPLOAD)
    fusion.write_file(
        "pipeline_specs/orders/tests/a.yaml", f'case: {{given: {{orders: "{repr(UPLOAD)[1:-1]}"}}, outcome: loaded}}'
    )
    workspace = fusion.root / ".fusion"

    command = [sys.executable, "-c", KILLED_COMMAND, *arguments]
    assert subprocess.run(command, input=UPLOAD.encode(), timeout=120).returncode == -signal.SIGKILL
    assert find_copies(workspace, system_directory)

    assert fusion.query(TOTALS_SQL) == ["2,15.0"]
    assert find_copies(workspace, system_directory) == []
    assert not list(workspace.glob("buckets/local-temporary/attempts/*"))
    assert fusion.load(fusion("rejects", "orders").stdout.replace(",x", ",9")).exit_code == 0


def test_temporary_directory_in_use_is_not_deleted(tmp_path):
    with create_temporary_directory(tmp_path) as directory:
        remove_abandoned_directories(tmp_path)
        assert directory.is_dir()
    assert not directory.exists()


@pytest.fixture
def corrected_project(fusion):
    """Load an upload and one correction, and write fix.csv, which corrects the last rejected row."""
    fusion.write_spec(build_orders_spec(extra_yaml="rejects: {max_share: 0.9}\nreport: [{total: amount}]"))
    fusion.load("id,amount\n1,x\n2,y\n" + "".join(f"{number},1\n" for number in range(3, 10)))
    fusion.load(fusion("rejects", "orders").stdout.replace(",x", ",10"))
    fusion.write_file("fix.csv", fusion("rejects", "orders").stdout.replace(",y", ",20"))
    return fusion


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_file_gives_correct_result_or_remedy(corrected_project, corruption):
    fusion, workspace = corrected_project, corrected_project.root / ".fusion"
    backup = shutil.copytree(workspace, fusion.root / "backup")
    paths = [path for path in workspace.rglob("*") if path.is_file() and "buckets" not in path.parts]
    assert {"format", "tables.duckdb", "upload.csv"} < {path.name for path in paths}
    for path in paths:
        path.write_bytes(CORRUPTIONS[corruption](path.read_bytes())) if CORRUPTIONS[corruption] else path.unlink()

        report, rejects, run = (
            fusion("report", "orders"),
            fusion("rejects", "orders"),
            fusion("run", "orders", "fix.csv"),
        )
        query = fusion("query", TOTALS_SQL)
        for result in (report, rejects, run, query):
            assert result.exit_code == 0 or "damaged; " in result.stderr or "is missing, so" in result.stderr, (
                path,
                result,
            )
        assert query.exit_code or query.stdout.endswith("8,17.0\n" if run.exit_code else "9,37.0\n"), (path, query)

        shutil.rmtree(workspace)
        shutil.copytree(backup, workspace)


def test_missing_earlier_correction_fails_run(corrected_project):
    shutil.rmtree(max(corrected_project.root.glob(".fusion/uploads/orders/*")))
    result = corrected_project("run", "orders", "fix.csv")

    assert result.exit_code == 1
    assert "missing or damaged" in result.stderr


@pytest.mark.parametrize("has_manifests", [True, False], ids=["current", "0.2.0"])
def test_unrelated_files_are_ignored(corrected_project, has_manifests):
    workspace = corrected_project.root / ".fusion"
    for path in () if has_manifests else list(workspace.rglob(".fusion-copy.json")):
        path.unlink()
    for directory in list(workspace.glob("**/")):
        for name in (".DS_Store", "._upload.json", "Thumbs.db"):
            (directory / name).write_bytes(b"\0\5\26\7")

    for arguments in (("run", "orders", "fix.csv"), ("report", "orders")):
        result = corrected_project(*arguments)
        assert result.exit_code == 0
        assert result.stderr == ""
    assert corrected_project.query(TOTALS_SQL) == ["9,37.0"]


def test_corrupt_write_ahead_log_gives_tables_or_remedy(corrected_project):
    corrected_project.write_file(".fusion/tables.duckdb.wal", random.Random(0).randbytes(5000))

    for result in (corrected_project("query", TOTALS_SQL), corrected_project("run", "orders", "fix.csv")):
        assert result.exit_code == 0 or "damaged; " in result.stderr, result


@pytest.mark.parametrize("content", ["", "{}", '{"taken": [1]}', '{"taken": {"a": 1}}'])
def test_corrupt_watch_state_reports_remedy(fusion, content):
    fusion.write_spec(build_orders_spec())
    fusion.write_file(".fusion/landing/orders/a.csv", UPLOAD)
    watcher = Watcher(fusion.root, [], None)
    for now in (0, 5):
        watcher.process_changes(now)
    [record] = fusion.root.glob(".fusion/watched/*")
    record.write_text(content)

    with pytest.raises(FusionError, match="is damaged; delete it"):
        Watcher(fusion.root, [], None)
