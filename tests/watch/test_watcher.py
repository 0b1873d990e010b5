import hashlib
import http.client
import itertools
import json
import os
import signal
import subprocess
import threading

import pytest

from stack.errors import FusionError
from stack.local.run_history import list_runs
from stack.watch.server import PageServer
from stack.watch.watcher import Watcher
from tests.support.projects import FUSION, run_fusion
from tests.support.sample_project import CHARTS, HEADER, ORDERS, SPEC, SampleProject, extract_text


class WatchSession:
    """A watcher that is driven by a simulated clock."""

    def __init__(self, root, spec=SPEC + CHARTS):
        self.project, self.directory, self.clock = SampleProject(root, spec), root / "landing", itertools.count(0, 0.1)
        self.restart_watcher()

    def restart_watcher(self):
        self.watcher = Watcher(self.project.root, [], self.directory)

    def advance_clock(self, seconds=1.5):
        """Process changes for `seconds`, and return the loaded row count of each run, newest first."""
        for _ in range(round(seconds * 10)):
            self.watcher.process_changes(next(self.clock))
        return [run.loaded_count for run in list_runs(self.project.workspace, "orders")]

    def write_file(self, name, text=ORDERS):
        (self.directory / name).parent.mkdir(exist_ok=True)
        (self.directory / name).write_text(text, encoding="utf-8")

    def get_page_text(self):
        return extract_text(self.watcher.get_page("/")[1])


@pytest.fixture
def session(tmp_path):
    return WatchSession(tmp_path)


def test_new_file_loads_once_across_restart_and_updates_page(session):
    initial_version = session.watcher.get_page("/version")
    session.write_file("orders/r[1] é.CSV")
    assert session.advance_clock(0.5) == [5]
    assert session.watcher.get_page("/version") != initial_version
    assert "Total amount 1,224.50" in session.get_page_text()
    session.restart_watcher()
    assert session.advance_clock() == [5]
    session.write_file("orders/r[1] é.CSV", HEADER + "1,a,,,1\n")
    assert session.advance_clock() == [1, 5]


def test_open_file_is_not_read_until_closed(session):
    with (session.directory / "orders" / "a.csv").open("w") as file:
        print(HEADER + "1,a,,,1", file=file, flush=True)
        assert session.advance_clock(10) == []
        print("2,a,,,1", file=file)
    assert session.advance_clock() == [2]


def test_growing_file_is_read_after_debounce(session):
    for chunk, pause_seconds in [(HEADER, 0.2), ("1,a,,,1\n", 0.2), ("2,a,,,1", 0.9), ("0\n", 0.2)]:
        with (session.directory / "orders" / "a.csv").open("a") as file:
            file.write(chunk)
        assert session.advance_clock(pause_seconds) == []
    assert session.advance_clock() == [2]


def list_rows(session, sql):
    with session.project.workspace.open_for_reading() as db:
        return [tuple(row.values()) for row in db.execute_bigquery(sql)]


def test_grown_file_replaces_its_rows_and_output_files(tmp_path):
    session = WatchSession(tmp_path, SPEC.replace("replace", "append") + "  - {files: out}\n")
    session.write_file("orders/other.csv", HEADER + "1,a,,,1\n")
    session.advance_clock()
    for chunk in (HEADER + "1,a,,,1\n2,a,,,2", "5\n3,a,,,3", "\n", "4,a,,,4\n"):
        with (session.directory / "orders" / "a.csv").open("a") as file:
            file.write(chunk)
        session.advance_clock()
        session.restart_watcher()

    expected = [(1, 1), (1, 1), (2, 25), (3, 3), (4, 4)]
    assert list_rows(session, "SELECT id, amount FROM shop.orders ORDER BY id") == expected
    parts = (tmp_path / ".fusion/buckets/local-output").rglob("part*")
    assert sorted(len(part.read_text().split()) - 1 for part in parts) == [1, 4]


UPSERT_SPEC = """
sources:
  orders:
    upload: orders/*.csv
    columns: {note: string, amount: {type: decimal, scale: 2}, id: long}
sinks:
  - {table: shop.orders, mode: upsert, key: id}
"""
UPSERT_HEADER = "note,amount,id\n"


def append_and_load(session, name, text):
    with (session.directory / "orders" / name).open("a") as file:
        file.write(text)
    session.advance_clock()


def list_notes(session):
    return list_rows(session, "SELECT id, note FROM shop.orders ORDER BY id")


def test_grown_file_removes_truncated_upsert_key(tmp_path):
    session = WatchSession(tmp_path, UPSERT_SPEC)
    append_and_load(session, "a.csv", UPSERT_HEADER + "first,1,7\nsecond,1,12")
    assert list_notes(session) == [(7, "first"), (12, "second")]

    session.restart_watcher()
    append_and_load(session, "a.csv", "3\n")

    assert list_notes(session) == [(7, "first"), (123, "second")]


@pytest.mark.parametrize("is_touched", [False, True])
def test_grown_file_restores_row_overwritten_by_truncated_key(tmp_path, is_touched):
    session = WatchSession(tmp_path, UPSERT_SPEC)
    append_and_load(session, "old.csv", UPSERT_HEADER + '"NULL, {\'x\': ""y""} \\",19.99,12\n')
    [old_row] = list_rows(session, "SELECT * FROM shop.orders")
    append_and_load(session, "a.csv", UPSERT_HEADER + "new,1,12")
    if is_touched:
        (session.directory / "orders" / "a.csv").touch()
        session.advance_clock()

    append_and_load(session, "a.csv", "3\n")

    assert list_rows(session, "SELECT * FROM shop.orders ORDER BY id") == [old_row, ("new", 1, 123)]


def test_grown_file_keeps_key_that_later_file_set(tmp_path):
    session = WatchSession(tmp_path, UPSERT_SPEC)
    append_and_load(session, "a.csv", UPSERT_HEADER + "same,1,12")
    append_and_load(session, "b.csv", UPSERT_HEADER + "same,1,12\n")

    append_and_load(session, "a.csv", "3\n")

    assert list_notes(session) == [(12, "same"), (123, "same")]


@pytest.mark.parametrize("growth_order", ["ab", "ba"])
def test_two_files_truncated_at_same_key_leave_neither_row(tmp_path, growth_order):
    session = WatchSession(tmp_path, UPSERT_SPEC)
    for name in "ab":
        append_and_load(session, f"{name}.csv", f"{UPSERT_HEADER}{name},1,1")

    for name in growth_order:
        append_and_load(session, f"{name}.csv", f"{'ab'.index(name)}\n")

    assert list_notes(session) == [(10, "a"), (11, "b")]


def test_query_cannot_read_upsert_undo_log(tmp_path):
    append_and_load(WatchSession(tmp_path, UPSERT_SPEC), "a.csv", UPSERT_HEADER + "first,1,7\n")

    result = run_fusion(tmp_path, "query", "SELECT * FROM `watch state`.upserts")

    assert result.returncode == 2
    assert "unknown table" in result.stderr


def test_overwritten_file_keeps_earlier_rows(tmp_path):
    session = WatchSession(tmp_path, SPEC.replace("replace", "append"))
    for rows in ("1,a,,,1\n", "2,a,,,1\n", "2,a,,,1\n", "2,a,,,1\n3,a,,,1\n"):
        session.write_file("orders/a.csv", HEADER + rows)
        session.advance_clock()

    assert list_rows(session, "SELECT id FROM shop.orders ORDER BY id") == [(1,), (2,), (3,)]


def test_partial_files_are_ignored_and_unmatched_file_is_reported(session):
    for name in ("orders/a.csv.part", "orders/.a.csv", "orders/~$a.csv", "elsewhere/a.csv"):
        session.write_file(name)
    assert session.advance_clock() == []
    assert "elsewhere/a.csv matches no pipeline" in session.get_page_text()


def test_files_wait_until_spec_is_valid(session):
    spec = session.project.pipeline.directory / "pipeline.yaml"
    spec.write_text(SPEC.replace("double", "doubel"))
    session.write_file("orders/a.csv")
    assert session.advance_clock() == []
    assert "did you mean 'double'" in session.get_page_text()
    spec.write_text(SPEC)
    assert session.advance_clock() == [5]


def test_file_source_reads_watched_directory(tmp_path):
    side_source = "  kinds: {file: kinds/all.csv, columns: {name: string}}\nsteps:\n"
    join = "  - join: {type: inner, keys: {orders: kind, kinds: name}}\nsinks: [{table: shop.orders, mode: replace}]"
    session = WatchSession(tmp_path, SPEC.partition("steps:")[0] + side_source + join)
    session.write_file("kinds/all.csv", "name\ntoys\n")
    assert session.advance_clock() == []
    session.write_file("orders/a.csv")
    assert session.advance_clock() == [3]


def test_run_waits_for_changing_side_input(tmp_path):
    side_source = "  kinds: {file: kinds/all.csv, columns: {name: string}}\nsteps:\n"
    join = "  - join: {type: inner, keys: {orders: kind, kinds: name}}\nsinks: [{table: shop.orders, mode: replace}]"
    session = WatchSession(tmp_path, SPEC.partition("steps:")[0] + side_source + join)
    session.write_file("orders/a.csv")
    session.write_file("kinds/all.csv", "name\nto")
    assert session.advance_clock(0.8) == []

    session.write_file("kinds/all.csv", "name\ntoys\n")

    assert session.advance_clock() == [3]


def test_watch_command_loads_new_files_and_survives_undecodable_name(tmp_path):
    directory = SampleProject(tmp_path).workspace.directory / "landing" / "orders"
    command = [FUSION, "watch", "--port", "0", "--no-browser"]
    # A shell starts a background job with SIGINT ignored. A child inherits that, but not an installed handler.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()
        assert any(b"http://127.0.0.1" in line for line in process.stdout)

        for name in (b"a.csv", b"\xff.csv", b"b.csv"):
            (directory / os.fsdecode(name)).write_text(ORDERS)
            assert any(b"Loaded 5 rows" in line for line in process.stdout)

        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
        watchdog.cancel()


def test_server_binds_loopback_and_validates_host_header(session):
    def get_status(path, host):
        connection = http.client.HTTPConnection(*server.server_address)
        connection.request("GET", path, headers={"Host": host})
        with connection.getresponse() as response:
            return response.status

    with PageServer(0, session.watcher.get_page) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address, port = server.server_address
        assert address == "127.0.0.1"
        assert get_status("/", f"localhost:{port}") == get_status("/pipelines/orders", f"127.0.0.1:{port}") == 200
        assert get_status("/", f"localhost.example.com:{port}") == get_status("/version", "") == 403
        assert get_status("/../pipeline_specs/orders/pipeline.yaml", "localhost") == 404
        with pytest.raises(FusionError, match="--port"):
            PageServer(port, session.watcher.get_page)
        server.shutdown()


def test_processed_file_record_matches_golden(session):
    session.write_file("orders/a.csv")
    session.advance_clock()

    [record] = (session.project.workspace.directory / "watched").iterdir()

    status = (session.directory / "orders" / "a.csv").stat()
    expected_stem = hashlib.sha256(f"[PosixPath('{session.directory}'), []]".encode()).hexdigest()[:16]
    assert record.name == f"{expected_stem}.json"
    assert json.loads(record.read_text()) == {
        "version": 1,
        "taken": {"orders/a.csv": [status.st_ctime_ns, status.st_size]},
    }


@pytest.mark.parametrize(
    ("dataset", "table", "expected_columns"),
    [
        ("fusion", "watched_loads", "pipeline path attempt size digest parts"),
        ("fusion", "watched_rows", "attempt dataset name columns hash"),
        ("watch state", "upserts", "attempt run sink row_key position columns hash old_position old_row"),
    ],
)
def test_state_table_columns_match_golden(tmp_path, dataset, table, expected_columns):
    session = WatchSession(tmp_path, UPSERT_SPEC)
    append_and_load(session, "a.csv", UPSERT_HEADER + "first,1,7\n")

    with session.project.workspace.open_for_reading() as db:
        assert [column.name for column in db.get_table_schema(dataset, table)] == expected_columns.split()
