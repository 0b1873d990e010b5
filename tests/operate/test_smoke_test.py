"""`fusion doctor --smoke-test` on the fakes: the real function and clients, and the local engine as Data Fusion."""

import json
import os
import re
import signal
import sys
import threading
import typing
from dataclasses import replace

import pytest
import typer

from fusion_runtime.cdap.client import CdapClient
from fusion_runtime.clients.clock import Clock
from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.contract.serialization import serialize
from fusion_runtime.dispatch import upload_ingestion
from fusion_runtime.ingest.limits import InvalidFileError
from fusion_runtime.ledger.state import DispatchState
from fusion_runtime.smoke_test import LEASE_OBJECT, SmokeTestLease
from stack.operate.smoke_test import pipeline
from stack.schema.types import LONG, Column
from stack.spec.columns import TypeName
from tests.fakes.cdap.runs import ProvisioningError
from tests.support.execution import fetch_tuples
from tests.support.pulumi_mocks import declare_stack
from tests.support.stack_projects import build_orders_spec

STEPS = "local route tables deploy upload event ingestion dispatch cluster run publish files ledger compare".split()  # noqa: SIM905


@pytest.fixture
def stack(stack_factory):
    return stack_factory({"orders": build_orders_spec("{table: shop.orders, mode: append}, {files: orders}")}).deploy()


def run_smoke_test(stack):
    """Return the command's result and the status of each step."""
    result = stack.run_fusion("doctor", "--smoke-test")
    _, _, output = result.stdout.partition("The smoke test loads")
    return result, {step: status for status, step in re.findall(r"(?m)^(ok|FAIL) +(\w+)", output)}


def take_snapshot(stack):
    """Return all state that a smoke test could modify or leak."""
    with stack.workspace.open_for_reading() as db:
        tables = {
            name: db.fetch_all(f"FROM {db.get_table_sql(*name.split('.', 1))} ORDER BY ALL")
            for name in db.list_tables()
        }
    return {
        "tables": tables,
        "datasets": list(stack.bigquery.datasets),
        "objects": [key for key in sorted(stack.storage.buckets.live) if not key[1].startswith("ledger/")],
        "pipelines": CdapClient(stack.cdap.endpoint).list_pipelines(),
        "pipeline_states": stack.ledger.read_state(DispatchState).pipeline_states,
    }


def wrap_run(stack, *, before=None, after=None):
    run = stack.cdap.state.run

    def run_with_hooks(document, arguments):
        if before:
            before(document, arguments)
        counts = run(document, arguments)
        if after:
            after(document["name"])
        return counts

    stack.cdap.state.run = run_with_hooks


def create_failing_function(error):
    def raise_error(*_, **__):
        raise error

    return raise_error


def test_columns_cover_every_type():
    assert {declaration["type"] for declaration, _ in pipeline.COLUMNS.values()} == set(typing.get_args(TypeName))


def test_table_source_is_seeded_without_rounding(tmp_path):
    """Guard against a literal that the local engine rounds and BigQuery does not: every real comparison would fail."""
    results = pipeline.compute_local_results(tmp_path, "smoke", has_file_sink=False)
    assert len(results["table copied"]) == 4
    for copied_row, uploaded_row in zip(results["table copied"], results["table appended"], strict=True):
        assert copied_row.items() <= uploaded_row.items()


@pytest.mark.real
def test_zetasql_matches_seed_publish_script_and_queries(tmp_path):
    from tests.support.googlesql.comparison import compare_with_zetasql

    with compare_with_zetasql() as coverage:
        pipeline.compute_local_results(tmp_path, "smoke", has_file_sink=True)
    assert {"smoke.source", "smoke.appended", "smoke.upserted", "smoke.copied"} <= coverage.changed_tables


def test_healthy_stack_passes_every_step_and_is_unchanged(stack):
    stack.upload_file("orders/a.csv", "id,note\n1,a\nx,b\n2,c\n")
    stack.run_until_idle()
    snapshot, observations = take_snapshot(stack), {}

    def record_results(name):
        observations["access"] = stack.bigquery.datasets[name]["access"]
        with stack.workspace.open_for_writing() as db:
            # Real sinks leave their staging tables behind, where the local engine uses views.
            db.create_table(stack.plan.names.staging_dataset, f"{name}__to_appended__1", (Column("id", LONG),))
            for table in ("appended", "upserted", "copied"):
                observations[table] = fetch_tuples(
                    db, f"SELECT id, CAST(numeric_value AS FLOAT64) FROM {name}.{table} ORDER BY id"
                )

    wrap_run(stack, before=lambda _, arguments: observations.update(arguments), after=record_results)
    result, steps = run_smoke_test(stack)

    assert result.exit_code == 0, result.stdout
    assert steps == dict.fromkeys([*STEPS, "cleanup"], "ok"), result.stdout
    assert re.search(r"Estimate: 15 minutes and \$0\.\d\d", result.stdout)
    assert "5 records, 1 rejected" in result.stdout
    expected_rows = [(1, 19.99), (2, -0.01), (3, 9999999999.99), (4, None)]
    assert observations["appended"] == observations["upserted"] == observations["copied"] == expected_rows
    assert [entry["role"] for entry in observations["access"]] == ["OWNER", "WRITER"]
    assert observations["access"][1]["userByEmail"] == stack.plan.names.get_account_email("pipeline")
    assert (
        observations["system.profile.name"] == f"USER:{declare_stack(stack.plan).get_resource('cdap:Profile')['name']}"
    )
    assert take_snapshot(stack) == snapshot
    assert not [sql for sql in stack.bigquery.queries if "shop." in sql]


def test_files_step_is_omitted_without_file_sink(stack_factory):
    result, steps = run_smoke_test(stack_factory().deploy())
    assert result.exit_code == 0, result.stdout
    assert "files" not in steps, result.stdout
    assert steps["compare"] == "ok", result.stdout
    assert "omits the file sink" in result.stdout


def break_publishing(document, arguments):
    [stage] = [stage for stage in document["config"]["stages"] if stage["name"] == "publish"]
    properties = stage["plugin"]["properties"]
    properties["sql"] = properties["sql"].replace(".loads`", ".missing`")


def inject_fault(stack, monkeypatch, fault):
    stack.allows_function_errors = True
    match fault:
        case "tables":
            stack.bigquery.denied.add("^POST .*/datasets/.*/tables")
        case "deploy":
            stack.cdap.state.overrides["^PUT .*/apps/"] = ("Plugin Wrangler is missing.", 400)
        case "upload":
            stack.storage.denied.add(stack.upload_bucket)
        case "event":
            stack.delivers_events = False
        case "ingestion":
            monkeypatch.setattr(
                upload_ingestion, "ingest_file", create_failing_function(InvalidFileError("the header lacks id"))
            )
        case "dispatch":
            stack.cdap.state.overrides["^POST .*/start$"] = ("Not authorized.", 403)
        case "busy":
            stack.cdap.state.overrides["^POST .*/start$"] = ("Too many runs.", 429)
        case "cluster":
            wrap_run(stack, before=create_failing_function(ProvisioningError("Insufficient CPUS quota")))
        case "run":
            wrap_run(stack, before=create_failing_function(RuntimeError("Access Denied: bigquery.tables.create")))
        case "publish":
            wrap_run(stack, before=break_publishing)
        case "files":
            wrap_run(stack, after=create_failing_function(RuntimeError("GCSMove: 403 Forbidden")))
        case "ledger":
            stack.is_ticking = False


@pytest.mark.parametrize(
    ("fault", "failed_step", "cause", "remedy"),
    [
        ("tables", "tables", "Access Denied", "roles/bigquery.admin"),
        ("deploy", "deploy", "Wrangler is missing", "roles/datafusion.developer"),
        ("event", "event", "timed out after 5 minutes", "pulumi up --refresh"),
        ("ingestion", "ingestion", "the header lacks id", "gcloud functions logs read"),
        ("dispatch", "dispatch", "HTTP 403: Not authorized", "datafusion.pipelines.execute"),
        ("busy", "dispatch", "Too many runs", "fusion status"),
        ("cluster", "cluster", "Insufficient CPUS quota", "Compute Engine quota"),
        ("run", "run", "bigquery.tables.create", "was denied access"),
        ("publish", "publish", "missing", "bigquery.dataEditor"),
        ("files", "files", "GCSMove: 403", "storage.buckets.create"),
        ("ledger", "ledger", "timed out after 5 minutes", "needs access to"),
    ],
)
def test_failure_reports_step_and_remedy_and_cleans_up(stack, monkeypatch, fault, failed_step, cause, remedy):
    snapshot = take_snapshot(stack)
    inject_fault(stack, monkeypatch, fault)

    result, steps = run_smoke_test(stack)

    passed_steps = dict.fromkeys(STEPS[: STEPS.index(failed_step)], "ok")
    assert result.exit_code == 1, result.stdout
    assert steps == passed_steps | {failed_step: "FAIL", "cleanup": "ok"}, result.stdout
    reported_cause, _, reported_remedy = result.stdout.partition("FAIL")[2].partition("Remedy:")
    assert cause in reported_cause
    assert remedy in reported_remedy
    assert take_snapshot(stack) == snapshot


def test_mismatch_reports_output_row_and_column(stack):
    def corrupt_results(name):
        with stack.workspace.open_for_writing() as db:
            db.execute_bigquery(f"UPDATE {name}.copied SET numeric_value = 199900000 WHERE id = 1")
            db.execute_bigquery(
                f"UPDATE {name}.appended SET datetime_value = DATETIME '2099-12-31 23:59:59.999' WHERE id = 3"
            )
            db.execute_bigquery(f"DELETE FROM {name}.upserted WHERE id = 4")
        bucket = stack.plan.names.get_bucket_name("output")
        [part] = [object_name for object_name in stack.storage.list_names(bucket, name) if "/part-" in object_name]
        stack.storage.put(bucket, part, stack.storage.get(bucket, part).replace(b"1969-12-31,", b"-1,"))

    wrap_run(stack, after=corrupt_results)
    result, steps = run_smoke_test(stack)

    assert result.exit_code == 1
    assert steps["compare"] == "FAIL"
    assert steps["cleanup"] == "ok"
    assert "4 difference(s)" in result.stdout
    assert re.search(r"table copied, row 1, numeric_value: expected 19\.990*, got 199900000", result.stdout)
    assert "table appended, row 3, datetime_value: expected 2099-12-31 23:59:59.999999, got" in result.stdout
    assert "table upserted: expected 4 row(s), got 3" in result.stdout
    assert "file sink, row 2, date_value: expected 1969-12-31, got -1" in result.stdout


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_interrupt_stops_active_run_and_cleans_up(stack, monkeypatch, request, signal_number):
    # A shell starts a background job with SIGINT ignored.
    inherited_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited_handler))
    snapshot, release, sleep = take_snapshot(stack), threading.Event(), Clock.sleep
    stack.cdap.state.run = lambda *_: release.wait(60) and None
    monkeypatch.setattr(stack.cdap, "wait_for_runs", lambda: None)

    def interrupt_once_running(clock, seconds):
        if stack.cdap.state.threads and seconds >= 2:
            monkeypatch.setattr(Clock, "sleep", sleep)
            os.kill(os.getpid(), signal_number)
        sleep(clock, seconds)

    monkeypatch.setattr(Clock, "sleep", interrupt_once_running)
    result, steps = run_smoke_test(stack)
    release.set()

    assert result.exit_code == 130, result.stdout
    assert list(steps)[-2:] == ["cluster", "cleanup"], result.stdout
    assert steps["cleanup"] == "ok", result.stdout
    assert any(path.endswith("/stop") for _, path in stack.cdap.state.requests)
    assert take_snapshot(stack) == snapshot


def test_next_smoke_test_completes_failed_cleanup(stack, monkeypatch):
    snapshot = take_snapshot(stack)
    inject_fault(stack, monkeypatch, "upload")
    stack.bigquery.denied.add("^DELETE ")
    result, steps = run_smoke_test(stack)
    assert result.exit_code == 1
    assert steps["upload"] == "FAIL"
    assert steps["cleanup"] == "FAIL"
    assert "roles/storage.objectUser on the upload bucket" in result.stdout
    assert json.loads(stack.storage.get(stack.state_bucket, LEASE_OBJECT))["expires_at"] == 0
    assert len(stack.bigquery.datasets) == 1
    assert CdapClient(stack.cdap.endpoint).list_pipelines() == ["orders"]

    stack.storage.denied.clear()
    stack.bigquery.denied.clear()
    assert run_smoke_test(stack)[0].exit_code == 0
    assert take_snapshot(stack) == snapshot


@pytest.mark.parametrize(
    ("name", "remaining_seconds", "cause"),
    [("fusion_smoke_test_0123abcd", 600, "holds the lease until"), ("shop", -1, "not the name of a smoke test")],
)
def test_active_or_invalid_lease_aborts_without_deleting(stack, name, remaining_seconds, cause):
    stack.storage.put(
        stack.state_bucket,
        LEASE_OBJECT,
        serialize(SmokeTestLease(PipelineConfig(name), stack.get_time() + remaining_seconds)),
    )
    snapshot = take_snapshot(stack)
    result, steps = run_smoke_test(stack)
    assert result.exit_code == 1
    assert steps["route"] == "FAIL"
    assert cause in result.stdout
    assert take_snapshot(stack) == snapshot


def test_function_ignores_expired_lease(stack):
    route = replace(stack.plan.pipelines["orders"].route, name="fusion_smoke_test_0123abcd")
    stack.storage.put(stack.state_bucket, LEASE_OBJECT, serialize(SmokeTestLease(route, stack.get_time())))
    stack.upload_file("orders/a.csv", "id,note\n1,a\n")
    assert stack.ledger.list_queued_pipelines() == ["orders"]
    stack.run_until_idle()


def test_aborts_if_user_pipeline_matches_upload(stack_factory):
    stack = stack_factory({"orders": build_orders_spec().replace("orders/*.csv", "'**'")}).deploy()
    result, steps = run_smoke_test(stack)
    assert result.exit_code == 1
    assert steps == {"local": "ok", "route": "FAIL"}
    assert "orders would also load the test's upload" in result.stdout
    assert not [key for key in stack.storage.buckets.versions if key[0] == stack.upload_bucket]


def test_undeployed_stack_exits_2(stack_factory):
    stack = stack_factory()
    result, _ = run_smoke_test(stack)
    assert result.exit_code == 2
    assert "run `pulumi up`" in result.stderr


def test_declined_prompt_changes_nothing(stack_factory, monkeypatch):
    stack = stack_factory().deploy()
    snapshot = take_snapshot(stack)
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr(typer, "confirm", create_failing_function(typer.Abort()))
    result, steps = run_smoke_test(stack)
    assert result.exit_code == 1
    assert steps == {}
    assert "Estimate" in result.stdout
    assert take_snapshot(stack) == snapshot
