import os
import resource
import signal
import subprocess
import time

import duckdb
import pytest

from stack.engine import database
from stack.engine.errors import translate_duckdb_error
from stack.local.workspace import Workspace
from tests.support.local_specs import build_orders_spec
from tests.support.projects import FUSION

ROWS_SQL = "SELECT * FROM shop.orders ORDER BY id"


def start_fusion(*arguments, **options):
    command = [FUSION, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def test_concurrent_runs_and_queries_wait_for_lock(fusion):
    fusion.write_spec(build_orders_spec("mode: append"))
    fusion.load("id,amount\n0,0\n")
    with Workspace(fusion.root / ".fusion").open_for_writing():
        processes = [
            start_fusion("run", "orders", fusion.write_file(f"{n}.csv", f"id,amount\n{n},{n}\n")) for n in (1, 2)
        ]
        processes.append(start_fusion("query", "SELECT MIN(id) FROM shop.orders"))
        assert all("Waiting" in process.stderr.readline() for process in processes)
    outputs = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0, 0]
    assert outputs[2].splitlines()[1] == "0"
    assert fusion.query(ROWS_SQL) == ["0,0.0", "1,1.0", "2,2.0"]


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_run_killed_in_transaction_leaves_table_unchanged(fusion, signal_number):
    fusion.write_spec(build_orders_spec())
    fusion.load("id,amount\n1,1\n")
    slow_sql = (
        "BEGIN TRANSACTION; DELETE FROM shop.orders WHERE TRUE; SELECT COUNT(*) FROM UNNEST(GENERATE_ARRAY(1, 999999))"
        " AS a, UNNEST(GENERATE_ARRAY(1, 999999)) AS b WHERE a * b = a + b; COMMIT TRANSACTION"
    )
    fusion.write_spec(build_orders_spec(extra_yaml=f"actions:\n  - {{when: before, sql: '{slow_sql}'}}"))
    marker = fusion.write_file(".fusion/scratch.tmp/left by the last run", "")
    process = start_fusion("run", "orders", "upload.csv")
    while marker.exists() and process.poll() is None:
        time.sleep(0.02)
    time.sleep(0.7)
    process.send_signal(signal_number)
    try:
        assert "Traceback" not in process.communicate(timeout=20)[1]
    finally:
        process.kill()
    assert process.returncode == -signal_number
    assert fusion.query(ROWS_SQL) == ["1,1.0"]
    fusion.write_spec(build_orders_spec())
    assert fusion.load("id,amount\n2,2\n").exit_code == 0


def test_full_disk_during_publish_leaves_table_unchanged(fusion):
    fusion.write_spec(build_orders_spec())
    fusion.load("id,amount\n1,1\n")
    file = fusion.write_file("large.csv", "id,amount\n" + "".join(f"{n * 7919**3},{n / 7}\n" for n in range(130_000)))
    size_limit = (fusion.root / ".fusion" / "tables.duckdb").stat().st_size + 4096
    process = start_fusion(
        "run", "orders", file, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit))
    )
    error = process.communicate()[1]
    assert process.returncode == 2
    assert "File too large" in error
    assert "Traceback" not in error
    assert fusion.query(ROWS_SQL) == ["1,1.0"]
    assert fusion.load("id,amount\n2,2\n").exit_code == 0


def test_newer_workspace_format_is_rejected(fusion):
    fusion.write_spec(build_orders_spec())
    fusion.load("id,amount\n1,1\n")
    marker = fusion.root / ".fusion" / "format"
    assert marker.read_text() == "1\n"
    marker.write_text("2\n")
    for result in (fusion.load("id,amount\n2,2\n"), fusion("query", ROWS_SQL)):
        assert result.exit_code == 2
        assert "format 2" in result.stderr


def test_disk_backed_run_matches_in_memory_run(fusion, monkeypatch):
    def run_and_read_tables(name):
        result = fusion("run", name, "--json").json
        return result["stages"], [sorted(fusion.query(f"SELECT * FROM {table}")) for table in result["tables"]]

    names = ("invoices", "flights", "taxi", "customers", "customers")
    for name in set(names):
        fusion.copy_shipped_spec(name)
    in_memory_results = list(map(run_and_read_tables, names))
    monkeypatch.setenv("FUSION_WORKSPACE", str(fusion.root / "other"))
    monkeypatch.setattr(database, "_MAX_IN_MEMORY_RATIO", 0)
    monkeypatch.setattr(database, "_MAX_IN_PLACE_UPDATE_RATIO", 0)
    relations, materialize = [], database.Database.materialize
    monkeypatch.setattr(
        database.Database, "materialize", lambda *arguments: relations.append(materialize(*arguments)) or relations[-1]
    )
    assert list(map(run_and_read_tables, names)) == in_memory_results
    assert {relation.sql.partition(".")[0] for relation in relations} == {'"work tables"'}
    assert not list((fusion.root / "other" / "scratch.tmp").iterdir())


def test_full_disk_error_is_translated():
    cause = duckdb.IOException('Async write failed: {"exception_message": "tables.duckdb: No space left on device"}')
    assert str(translate_duckdb_error(cause, "")).startswith("No space left on device; free some disk")


def test_piped_input_is_sized_by_bytes_read(fusion, monkeypatch):
    fusion.write_spec(build_orders_spec())
    input_sizes, content = [], b"id,amount\n1,1\n"
    monkeypatch.setattr(database.Database, "configure_for_input_size", lambda db, size: input_sizes.append(size))
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, content)
    os.close(write_descriptor)
    with os.fdopen(read_descriptor):
        assert fusion("run", "orders", f"/dev/fd/{read_descriptor}").exit_code == 0
    assert input_sizes == [len(content)]


def test_query_can_be_piped_into_run_in_same_workspace(fusion):
    fusion.write_spec(build_orders_spec())
    fusion.load("id,amount\n1,1\n")
    # The output exceeds the pipe buffer, so the query still holds the lock when the run requests it.
    query = start_fusion("query", "SELECT n AS id, 1 AS amount FROM UNNEST(GENERATE_ARRAY(1, 50000)) AS n")
    run = start_fusion("run", "orders", "/dev/stdin", stdin=query.stdout)
    try:
        run.communicate(timeout=60)
    finally:
        run.kill()
        query.communicate()
    assert fusion.query("SELECT COUNT(*) FROM shop.orders") == ["50000"]
