"""Error paths of the operating commands. test_documented_commands.py covers the normal cases."""

import io
import json

import pytest

from fusion_runtime.cdap.client import CdapClient
from fusion_runtime.contract.run_diagnostics import LogLine
from tests.support.stack_projects import build_orders_spec, write_stack

NIGHTLY_SPEC = """
sources:
  rows: {file: in/rows.csv, columns: {id: long, pin: {type: string, sensitive: true}}}
arguments: {least: "1"}
sinks: [{table: shop.rows, mode: replace}]
"""
RUN_PER_FILE_SPEC = """
sources:
  orders: {upload: orders/*.csv, columns: {id: long}}
sinks: [{table: shop.all, mode: append}, {table: shop.last, mode: replace}]
"""


@pytest.fixture
def stack(stack_factory):
    return stack_factory({"orders": build_orders_spec(), "nightly": NIGHTLY_SPEC}).deploy()


def test_invalid_command_exits_2_and_queues_nothing(stack):
    stack.upload_file("orders/wrong.csv", "another,header\n")
    for command, cause in [
        ("status order", "did you mean 'orders'"),
        ("start orders", "runs once for each upload"),
        ("start nightly --arg least", "NAME=VALUE"),
        ("start nightly --arg least=${secure(k)}", "may not contain '$'"),
        ("start nightly --arg fusion.epoch=9", "no argument 'fusion.epoch'"),
        ("retry orders orders/wrong.cvs", "did you mean 'orders/wrong.csv'"),
        ("backfill nightly", "nothing to backfill"),
        ("backfill orders --since 2025-02-01 --until 2025-01-01", "after --until"),
        ("backfill orders --rebuild --prefix orders/a", "takes every file"),
        ("backfill orders --rebuild", "loaded nothing yet"),
        ("logs orders", "has not run yet"),
        ("logs orders --level loud", "unknown level"),
        ("rejects orders --stack dev", "no run of 'orders'"),
    ]:
        result = stack.run_fusion(*command.split())
        assert result.exit_code == 2, (command, result)
        assert cause in result.stderr, (command, result)
        assert result.stdout == "", (command, result)
    assert stack.storage.list_names(stack.state_bucket, "queue/") == []


def test_undeployed_stack_suggests_pulumi_up(stack_factory):
    stack = stack_factory()
    assert "run `pulumi up`" in stack.run_fusion("status").stderr


def test_denied_state_bucket_exits_2(stack_factory):
    stack = stack_factory()
    stack.storage.denied.add(stack.state_bucket)
    assert stack.run_fusion("status").exit_code == 2
    assert "403" in stack.run_fusion("status").stderr


def test_stack_option_is_required_with_two_stacks(stack_factory):
    stack = stack_factory()
    write_stack(stack.root, "prod")
    assert stack.run_fusion("pause").stderr == "--stack is required; choose from dev, prod\n"


def test_failed_run_exits_1_with_progress_log_and_masked_rejects(stack):
    stack.storage.put(stack.upload_bucket, "in/rows.csv", "id,pin\n=1+1,4321\n")

    result = stack.run_fusion("start", "nightly", "--wait")

    assert result.exit_code == 1
    assert "running 1 item(s)" in result.stderr
    assert "nightly: failed: 1 records, 1 rejected; too many rows were rejected" in result.stderr
    assert "over_budget" in stack.run_fusion("logs", "nightly", "--level", "error").stdout
    assert stack.run_fusion("rejects", "nightly", "--stack", "dev").stdout.splitlines()[1].startswith("'=1+1,(masked),")


def test_logs_mask_sensitive_cells_unless_revealed(stack, monkeypatch):
    stack.storage.put(stack.upload_bucket, "in/rows.csv", "id,pin\n1,4321\n")
    stack.upload_file("orders/a.csv", "id,amount,note\n1,2,a\n")
    stack.run_fusion("start", "nightly", "--wait")
    exception_text = 'java.lang.NumberFormatException: For input string: "4321\n4321"'
    lines = [
        LogLine(0, "INFO", "Pipeline is started"),
        LogLine(0, "INFO", f"Job 0 failed: {exception_text}"),
        LogLine(0, "WARN", "Skipped 4321"),
        LogLine(0, "ERROR", "Cannot read 4321", f"{exception_text}\n\tat io.cdap.Wrangler.transform(Wrangler.java:7)"),
    ]
    monkeypatch.setattr(CdapClient, "get_logs", lambda *_: lines)

    output = stack.run_fusion("logs", "nightly").stdout

    assert "4321" not in output
    assert all(part in output for part in ("is started", "NumberFormatException", "Wrangler.java:7", "--reveal"))
    assert "Cannot read 4321" in stack.run_fusion("logs", "nightly", "--reveal").stdout
    assert "Cannot read 4321" in stack.run_fusion("logs", "orders").stdout


def test_wait_aborts_when_scheduler_is_not_running(stack):
    stack.is_ticking = False
    assert "scheduler is not running" in stack.run_fusion("start", "nightly", "--wait").stderr


def test_wait_aborts_when_pipeline_is_paused(stack):
    stack.run_fusion("pause")
    assert "blocked until `fusion resume`" in stack.run_fusion("start", "nightly", "--wait").stderr


def test_status_keeps_file_name_in_json_and_escapes_it_on_terminal(stack):
    stack.upload_file(name := "orders/é\x1b[2J\n.csv", "")

    [status] = stack.run_fusion("status", "orders", "--json").json
    assert [file["name"] for file in status["files"]] == [name]
    assert status["fates"] == {"refused": 1}
    assert r"orders/é\x1b[2J\n.csv" in stack.run_fusion("status").stdout


def test_multi_batch_rebuild_prompts_only_on_terminal(stack_factory, monkeypatch):
    stack = stack_factory({"orders": RUN_PER_FILE_SPEC}).deploy()
    for number in "12":
        stack.upload_file(f"orders/{number}.csv", f"id\n{number}\n")
    stack.run_until_idle()

    def run_rebuild(*options, is_terminal=True):
        monkeypatch.setattr("sys.stdin", stdin := io.StringIO("n\n"))
        stdin.isatty = lambda: is_terminal
        result = stack.run_fusion("backfill", "orders", "--rebuild", *options)
        assert ("2 files take several batches" in result.stderr) == (is_terminal and not options)
        return result.exit_code, len(stack.storage.list_names(stack.state_bucket, "queue/"))

    assert [run_rebuild("--dry-run"), run_rebuild(), run_rebuild("--yes"), run_rebuild(is_terminal=False)] == [
        (0, 0),
        (1, 0),
        (0, 1),
        (0, 2),
    ]


def test_status_and_log_explain_ignored_uploads(stack, capsys):
    for name in ("orders/march.xlsx", "orders/a.csv.part", "in/rows.csv", "elsewhere/a.csv"):
        stack.upload_file(name, "id\n")

    log_messages = [json.loads(line)["message"] for line in capsys.readouterr().out.splitlines()]
    [status] = stack.run_fusion("status", "orders", "--json").json

    [file] = status["files"]
    assert file["name"] == "orders/march.xlsx"
    assert status["fates"] == {"ignored": 1}
    assert "does not match orders/*.csv" in file["cause"]
    assert log_messages == [
        f"orders/march.xlsx: ignored: {file['cause']}",
        "elsewhere/a.csv: ignored: no pipeline reads uploads under its prefix",
    ]
