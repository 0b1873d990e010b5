"""The queries of the Cloud Function, the report and `fusion rejects --stack`, on tables populated by local runs."""

import io
from dataclasses import replace
from types import SimpleNamespace

import pytest

from fusion_runtime.clients.load_history import LoadHistory
from fusion_runtime.contract.batch import Outcome
from fusion_runtime.contract.manifest import Manifest
from stack.compiler.project import LOCAL_TARGET
from stack.errors import FusionError
from stack.operate.rejects import write_deployed_rejects
from stack.report.page import render_report
from stack.report.sources import deployed_stack
from stack.report.sources.workspace import open_workspace_source
from tests.support.googlesql.comparison import compare_with_zetasql, decode_rows, read_tables
from tests.support.googlesql.interpreter import Interpreter, ScriptError
from tests.support.sample_project import CHARTS, HEADER, SPEC, SampleProject, extract_section_text, extract_text

pytestmark = pytest.mark.real

MANIFEST = Manifest(
    "dev", LOCAL_TARGET.project, LOCAL_TARGET.location, "uploads", "state", LOCAL_TARGET.control_dataset
)
COLUMNS = {
    "id": ("long", "1", "-9223372036854775807"),
    "small": ("int", "7", "-8"),
    "name": ("string", "Zoë \\ 'a'", "b"),
    "price": ("{type: decimal, precision: 12, scale: 2}", "19.90", "-100.00"),
    "exact": ("{type: decimal, precision: 38, scale: 12}", "0.000000000001", "5"),
    "ratio": ("double", "0.1", "3"),
    "day": ("date", "2024-02-29", "1969-12-31"),
    "clock": ("time", "01:02:03", "23:59:59.5"),
    "seen": ("datetime", "2024-02-29T01:02:03", "2024-03-01T00:00:00.25"),
    "sent": ("timestamp", "2024-02-29T23:02:03Z", "2024-03-01T00:00:00.25Z"),
    "ok": ("boolean", "true", "false"),
}


def build_spec(columns, extra_yaml):
    column_yaml = ", ".join(f"{name}: {type_}" for name, (type_, *_) in columns.items())
    return f"sources: {{orders: {{upload: a.csv, columns: {{{column_yaml}}}}}}}\n{extra_yaml}"


def build_csv(columns):
    return "".join(
        ",".join(row) + "\n" for row in zip(*((name, *cells) for name, (_, *cells) in columns.items()), strict=True)
    )


@pytest.fixture
def coverage():
    with compare_with_zetasql() as coverage:
        yield coverage


def test_history_queries(tmp_path, coverage):
    project = (
        SampleProject(tmp_path, SPEC.replace("replace", "append"))
        .load_orders()
        .load_orders()
        .load_orders(f"{HEADER}x,,,,\n")
    )
    with project.workspace.open_for_reading() as db:
        history, script_count = LoadHistory.from_bigquery(MANIFEST, db.execute_bigquery), coverage.script_count
        batches = [row["batch"] for row in db.execute_bigquery("SELECT batch FROM fusion.loads ORDER BY finished_at")]
        [load] = history.list_batch_files("orders", batches[0])

        assert [history.get_batch_outcome("orders", batch) for batch in (*batches, "absent")] == [
            *(Outcome.LOADED, Outcome.ALREADY_LOADED, Outcome.OVER_BUDGET, None)
        ]
        assert (
            history.find_loaded_files("orders", 0, [load.upload_id])
            == history.find_loaded_files("orders", 0, [], [load.digest])
            == [load]
        )
        assert (history.list_loaded_files("orders", 0), history.get_live_epoch("orders")) == ([load], 0)
        assert history.get_last_untracked_load_micros("orders", 0) >= int(load.upload_id.partition("-")[0])
        assert history.get_last_untracked_load_micros("orders", 1) == 0
        assert history.list_attempt_files("orders", load.attempt_id) == [load]
        assert history.list_upload_versions("orders", load.upload_id) == [load]
        assert history.get_attempt_result("orders", load.attempt_id) == (Outcome.LOADED, 5)
        assert history.get_newest_upload_micros("orders") > int(load.upload_id.partition("-")[0])
        assert history.get_loaded_upload_ids("orders") == {load.upload_id}
        assert history.find_rejected_records("orders", load, {1, 6, 7}) == {6, 7}
    assert coverage.script_count > script_count


@pytest.mark.parametrize("charts", [CHARTS, ""], ids=["charts", "overview"])
def test_deployed_report_and_rejects_queries(tmp_path, coverage, monkeypatch, charts):
    project = SampleProject(tmp_path, SPEC + charts).load_orders()
    monkeypatch.setattr(deployed_stack, "list_recent_runs", lambda *_: [])
    with project.workspace.open_for_reading() as db:
        stack = SimpleNamespace(
            history=LoadHistory.from_bigquery(MANIFEST, db.execute_bigquery),
            manifest=MANIFEST,
            run_query=db.execute_bigquery,
            bigquery=db.execute_bigquery,
            get_pipeline_config=lambda _: project.pipeline.route,
        )
        page = render_report(
            project.pipeline, deployed_stack.create_deployed_source(stack, "orders"), include_cells=True
        )
        write_deployed_rejects(stack, project.pipeline, None, rejects := io.BytesIO())

    assert "Loaded 5 2" in extract_section_text(page, "Recent runs")
    assert b"unshared" in rejects.getvalue()
    assert coverage.script_count > 8


def test_every_chart_on_every_type(tmp_path, coverage):
    numbers, dates = ("id", "small", "price", "exact", "ratio"), ("day", "seen", "sent")
    charts = [
        *(f"{{total: {name}}}, {{share: ok, value: {name}}}, {{trend: {name}, over: day}}" for name in numbers),
        *(f"{{trend: small, over: {name}}}" for name in dates),
        *(f"{{bars: {name}}}" for name in COLUMNS),
        f"{{rows: [{', '.join(COLUMNS)}], value: price}}",
    ]
    extra_yaml = f"sinks: [{{table: d.t, mode: replace}}]\nreport: [{', '.join(charts)}]"
    project = SampleProject(tmp_path, build_spec(COLUMNS, extra_yaml)).load_orders(build_csv(COLUMNS))

    assert "-80.10" in extract_section_text(project.render_page(), "Total price")


def test_upsert_keys_of_every_type(tmp_path):
    key = ", ".join(name for name in COLUMNS if name != "ratio")
    project = SampleProject(tmp_path, build_spec(COLUMNS, f"sinks: [{{table: d.t, mode: upsert, key: [{key}]}}]"))
    with compare_with_zetasql(json_columns=("row_key",)):
        project.load_orders(build_csv(COLUMNS)).load_orders(build_csv(COLUMNS | {"ratio": ("double", "8", "9")}))

    with project.workspace.open_for_reading() as db:
        assert db.execute_bigquery("SELECT ratio FROM d.t ORDER BY 1") == [{"ratio": 8}, {"ratio": 9}]


@pytest.mark.parametrize(("column", "unit"), [("seen", "hour"), ("sent", "day")])
def test_time_partitioned_upsert(tmp_path, column, unit):
    columns = {name: COLUMNS[name] for name in ("id", column)}
    sink = f"{{table: d.t, mode: upsert, key: {column}, partition_by: {column}, partition_unit: {unit}}}"
    project = SampleProject(tmp_path, build_spec(columns, f"sinks: [{sink}]"))
    with compare_with_zetasql(json_columns=("row_key",)) as coverage:
        project.load_orders(build_csv(columns).replace("2024-03", "1990-03")).load_orders(build_csv(columns))

    assert coverage.outcomes == {Outcome.LOADED}


def test_rejected_cells_of_every_type(tmp_path):
    steps = f"steps: [{{distinct: [{', '.join(COLUMNS)}]}}, {{wrangle: [send-to-error small != 0]}}]"
    project = SampleProject(tmp_path, build_spec(COLUMNS, f"{steps}\nsinks: [{{table: d.t, mode: append}}]"))
    with compare_with_zetasql(json_columns=("cells",)) as coverage:
        project.load_orders(build_csv(COLUMNS))

    assert "fusion.rejects" in coverage.changed_tables


@pytest.mark.parametrize(
    ("type_", "cell", "expected"),
    [
        ("long", str(2**63 - 1), f"{3 * (2**63 - 1):,}"),
        ("{type: decimal, precision: 31, scale: 2}", "9" * 29 + ".99", f"{3 * 10**29 - 1:,}.97"),
        ("decimal", "9" * 29, "The sum is too large"),
        ("double", "1e308", "The sum is too large"),
    ],
)
def test_sum_overflow_does_not_fail_deployed_report(tmp_path, type_, cell, expected):
    columns = {"amount": (type_, cell, cell, cell), "day": ("date", *["2024-01-01"] * 3)}
    charts = "report: [{total: amount}, {bars: day, value: amount}, {trend: amount, over: day}]"
    project = SampleProject(tmp_path, build_spec(columns, f"sinks: [{{table: d.t, mode: append}}]\n{charts}"))

    def query_zetasql(sql):
        interpreter = Interpreter(read_tables(db, sql))
        try:
            interpreter.run_script(sql)
        except ScriptError as error:
            raise FusionError(str(error)) from error
        return decode_rows(interpreter.result)

    with open_workspace_source(project.load_orders(build_csv(columns)).workspace, "orders") as source:
        db = source.run_query.__self__
        page = render_report(project.pipeline, replace(source, run_query=query_zetasql))

    assert extract_text(page).count(expected) >= 3
