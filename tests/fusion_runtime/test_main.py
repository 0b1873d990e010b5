"""The deployed function, from an upload's event to the table, with the real clients on fakes."""

import json
import re
import tomllib
from contextlib import ExitStack
from importlib.metadata import version
from types import SimpleNamespace

import pytest

from fusion_runtime.cdap.client import CdapClient
from fusion_runtime.contract.manifest import Manifest
from stack.compiler.models import CompileTarget
from stack.compiler.project import compile_pipeline
from stack.compiler.publish.control_tables import build_history_tables
from stack.local.workspace import Workspace
from tests.fakes.bigquery import FakeBigQueryServer
from tests.fakes.cdap.engine import create_engine_callback
from tests.fakes.cdap.server import FakeCdapServer
from tests.fakes.storage import FakeStorageServer
from tests.support.corpus import ROOT
from tests.support.execution import fetch_tuples
from tests.support.function_server import FUNCTION_SOURCE_DIRECTORY, serve_function

TARGET = CompileTarget()
UPLOAD_BUCKET, STATE_BUCKET = TARGET.upload_bucket, "state"
HEADER = "id;status_code;invoice_number;item_category;channel;order_date;delivery_date;amount\n"
VALID_ROW = "1;2;3;Secret toys;web;01-02-2024 9:30;03-02-2024 10:00;12,5\n"
ZERO_AMOUNT_ROW = "2;2;4;Secret toys;web;01-02-2024 9:30;03-02-2024 10:00;0\n"


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    directory = tmp_path_factory.mktemp("function")
    invoices, workspace = compile_pipeline(ROOT, "invoices", TARGET), Workspace(directory)
    with workspace.open_for_writing() as db:
        for table in (*build_history_tables(TARGET), *invoices.tables):
            db.create_table(table.name.dataset, table.name.table, table.schema)
    manifest = Manifest(
        "dev", TARGET.project, "US", UPLOAD_BUCKET, STATE_BUCKET, TARGET.control_dataset, (invoices.route,)
    )
    (directory / "manifest.json").write_text(manifest.to_json())
    with ExitStack() as servers:
        storage = servers.enter_context(FakeStorageServer(directory / "buckets"))
        cdap = servers.enter_context(FakeCdapServer(create_engine_callback(workspace)))
        CdapClient(cdap.endpoint).deploy_pipeline("invoices", invoices.document)
        env = {
            "FUSION_MANIFEST": str(directory / "manifest.json"),
            "CDAP_ENDPOINT": cdap.endpoint,
            "STORAGE_EMULATOR_HOST": storage.url,
            "BIGQUERY_EMULATOR_HOST": servers.enter_context(FakeBigQueryServer(workspace)).url,
        }
        on_upload, on_tick = (
            servers.enter_context(serve_function(FUNCTION_SOURCE_DIRECTORY, name, env))
            for name in ("on_upload", "on_tick")
        )
        yield SimpleNamespace(storage=storage, cdap=cdap, workspace=workspace, on_upload=on_upload, on_tick=on_tick)


def list_results(stack, name):
    results = [
        json.loads(stack.storage.get(STATE_BUCKET, object_name))
        for object_name in stack.storage.list_names(STATE_BUCKET, "files/")
    ]
    return [result for result in results if result["item"]["origin"]["name"] == name]


def test_event_generation_loads_once_with_special_characters_in_name(stack):
    name = "invoices/${secure(k)} r[1] é?#.csv"
    event = stack.storage.put(UPLOAD_BUCKET, name, HEADER + VALID_ROW + VALID_ROW + ZERO_AMOUNT_ROW)
    stack.storage.put(UPLOAD_BUCKET, name, "overwritten before the function reads it")

    assert [stack.on_upload.send_upload_event(event).status_code for _ in range(2)] == [200, 200], stack.on_upload.log
    stack.cdap.wait_for_runs()
    assert stack.on_tick.send_tick().status_code == 200, stack.on_tick.log

    [result] = list_results(stack, name)
    assert result["fate"] == "loaded"
    assert result["records"] == 3
    assert result["rejected"] == 1
    [run] = CdapClient(stack.cdap.endpoint).list_runs("invoices")
    assert "secure" not in json.dumps(run.arguments)
    with stack.workspace.open_for_reading() as db:
        assert fetch_tuples(db, "SELECT SUM(amount) FROM sales.invoices") == [(25,)]
        assert fetch_tuples(db, "SELECT file, record FROM fusion.rejects") == [(name, 3)]
    assert stack.storage.list_names(STATE_BUCKET, "staged/") == stack.storage.list_names(STATE_BUCKET, "queue/") == []
    assert not re.search("Secret toys|test-token", stack.on_upload.log + stack.on_tick.log)


@pytest.mark.parametrize(
    ("name", "content", "expected_reason"),
    [
        ("invoices/narrow.csv", HEADER.replace(";amount", ""), "amount"),
        ("invoices/empty.csv", "", "empty"),
        ("invoices/late.csv", (HEADER + VALID_ROW * 40_000).encode() + b"\xff\n", "utf-8"),
    ],
    ids=["column", "empty", "encoding"],
)
def test_invalid_file_is_refused_and_event_acknowledged(stack, name, content, expected_reason):
    assert stack.on_upload.send_upload_event(stack.storage.put(UPLOAD_BUCKET, name, content)).status_code == 200

    [result] = list_results(stack, name)
    assert result["fate"] == "refused"
    assert expected_reason in result["cause"].lower()
    assert {"severity": "ERROR", "event": "file_refused", "file": name}.items() <= stack.on_upload.log_entries[
        -1
    ].items()
    assert stack.storage.list_names(STATE_BUCKET, "staged/") == []


def test_event_is_not_acknowledged_if_ledger_write_fails(stack):
    event = stack.storage.put(UPLOAD_BUCKET, "invoices/denied.csv", HEADER + VALID_ROW)
    stack.storage.denied.add(STATE_BUCKET)
    try:
        assert stack.on_upload.send_upload_event(event).status_code == 500
        assert stack.on_tick.send_tick().status_code == 500
    finally:
        stack.storage.denied.clear()


def test_non_upload_event_is_acknowledged_and_ignored(stack):
    object_names = stack.storage.list_names(STATE_BUCKET)
    event = stack.storage.put(UPLOAD_BUCKET, "invoices/deleted.csv", HEADER + VALID_ROW)

    assert stack.on_upload.send_upload_event({"bucket": UPLOAD_BUCKET}).status_code == 200
    assert stack.on_upload.send_upload_event(event, "google.cloud.storage.object.v1.deleted").status_code == 200
    assert stack.on_upload.send_upload_event(event | {"bucket": TARGET.output_bucket}).status_code == 200
    assert stack.storage.list_names(STATE_BUCKET) == object_names


def test_function_requirements_match_tested_versions():
    pins = dict(re.findall(r"(?m)^([\w.-]+)==(\S+)", (FUNCTION_SOURCE_DIRECTORY / "requirements.txt").read_text()))
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]

    assert {"functions-framework", "pyarrow", "cronsim"} <= pins.keys() & {
        re.split("[<>=]", entry)[0] for entry in dependencies
    }
    assert pins == {name: version(name) for name in pins}
