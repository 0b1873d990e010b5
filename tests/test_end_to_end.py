"""End-to-end test from `pulumi up` to table rows, with the archive and the pipeline JSON that the stack deployed."""

import json
import shutil
import subprocess
import sys
import zipfile
from contextlib import ExitStack

import pytest

from stack.local.workspace import Workspace
from stack.schema.types import SCALARS, Column, Type
from tests.fakes.bigquery import FakeBigQueryServer
from tests.fakes.cdap.engine import create_engine_callback
from tests.fakes.cdap.server import FakeCdapServer
from tests.fakes.gcp import FakeGoogle
from tests.fakes.storage import FakeStorageServer
from tests.support.corpus import ROOT
from tests.support.execution import fetch_tuples
from tests.support.function_server import serve_function
from tests.support.real.fake_cloud import FakeCloud, set_config
from tests.support.stack_projects import write_project

pytestmark = pytest.mark.real

INVOICES = """id;status_code;invoice_number;item_category;channel;order_date;delivery_date;amount
1;11;7001;"Tools; small";Web;02-03-2026 9:05;03-03-2026 19:20;1.112,10
2;11;7002;Hardware;Web;02-03-2026 12:54;03-03-2026 21:58;0,00
3;20;7003;Training;Phone;02-03-2026 14:37;;171,20
4;20;7004;Hardware;Branch;30-02-2026 22:36;07-03-2026 20:42;119,26
5;20;7005;Hardware;Branch;04-03-2026 8:00;07-03-2026 20:42;19,25
6;20;7006;Training;Web;05-03-2026 8:00;08-03-2026 20:42;7
7;20;7007;Training;Web;06-03-2026 8:00;09-03-2026 20:42;8,5
"""
# Of two kinds with the same BigQuery type, the last is the wider and takes precedence.
KIND_BY_BIGQUERY_TYPE = {mapping.bigquery: kind for kind, mapping in SCALARS.items()}


def create_declared_tables(google, workspace):
    with workspace.open_for_writing() as db:
        for table in google.list_resources("bigquery/table"):
            schema = tuple(
                Column(field["name"], Type(KIND_BY_BIGQUERY_TYPE[field["type"]]))
                for field in json.loads(table["schema"])
            )
            db.create_table(table["datasetId"], table["tableId"], schema)


def install_function(google, function, directory):
    """Extract the function's archive, and return an interpreter that has only its requirements installed."""
    source = function["buildConfig"]["source"]["storageSource"]
    archive = google.live[f"storage/bucketObject/{source['bucket']}/{source['object']}"]["source"]["path"]
    zipfile.ZipFile(archive).extractall(directory / "source")
    python = directory / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", directory / "venv"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, "--requirement", directory / "source/requirements.txt"], check=True)
    return python


def test_deployed_stack_loads_upload_and_stores_rejects(tmp_path):
    project, workspace = write_project(tmp_path / "project", ["invoices"]), Workspace(tmp_path / "workspace")
    shutil.copy(ROOT / "Pulumi.dev.yaml", project)
    with ExitStack() as exit_stack:
        cdap = exit_stack.enter_context(FakeCdapServer(create_engine_callback(workspace)))
        storage = exit_stack.enter_context(FakeStorageServer(workspace.directory / "buckets"))
        bigquery = exit_stack.enter_context(FakeBigQueryServer(workspace))
        cloud = FakeCloud(tmp_path, FakeGoogle(cdap_endpoint=cdap.endpoint))
        pulumi = cloud.create_stack(project)
        set_config(pulumi, "gcp:project", "acme-data")
        pulumi.run("up", "--yes")

        google, outputs = cloud.google, pulumi.get_outputs()
        create_declared_tables(google, workspace)
        functions = {
            function["buildConfig"]["entryPoint"]: function
            for function in google.list_resources("cloudfunctionsv2/function")
        }
        python = install_function(google, functions["on_upload"], tmp_path)
        emulators = {"STORAGE_EMULATOR_HOST": storage.url, "BIGQUERY_EMULATOR_HOST": bigquery.url, "PYTHONPATH": ""}
        upload_server, tick_server = (
            exit_stack.enter_context(
                serve_function(
                    tmp_path / "source",
                    name,
                    functions[name]["serviceConfig"]["environmentVariables"] | emulators,
                    python,
                )
            )
            for name in ("on_upload", "on_tick")
        )

        bucket, pattern = outputs["upload_to"]["invoices"].removeprefix("gs://").split("/", 1)
        assert functions["on_upload"]["eventTrigger"]["eventFilters"] == [{"attribute": "bucket", "value": bucket}]
        event = storage.put(bucket, pattern.replace("*", "March [final]"), INVOICES.encode())
        assert upload_server.send_upload_event(event).ok, upload_server.log
        cdap.wait_for_runs()
        assert tick_server.send_tick().ok, tick_server.log
        (record,) = storage.list_names("acme-data-fusion-dev-state", "files/invoices/")
        assert json.loads(storage.get("acme-data-fusion-dev-state", record))["fate"] == "loaded", tick_server.log

        with workspace.open_for_reading() as db:
            columns = "id, item_category, CAST(order_date AS STRING), amount"
            rows = fetch_tuples(db, f"SELECT {columns} FROM sales.invoices ORDER BY id")
            rejects = fetch_tuples(db, "SELECT record, file, rule, cells FROM fusion_dev.rejects ORDER BY record")
        assert rows == [
            (1, "Tools; small", "2026-03-02 09:05:00", 1112.10),
            (5, "Hardware", "2026-03-04 08:00:00", 19.25),
            (6, "Training", "2026-03-05 08:00:00", 7),
            (7, "Training", "2026-03-06 08:00:00", 8.5),
        ]
        assert [(record, file) for record, file, _, _ in rejects] == [
            (n, "invoices/March [final].csv") for n in (2, 3, 4)
        ]
        rejects_by_column = zip(("amount", "delivery_date", "order_date"), rejects, strict=True)
        assert [json.loads(cells)[column] for column, (_, _, rule, cells) in rejects_by_column if column in rule] == [
            "0,00",
            None,
            "30-02-2026 22:36",
        ]
        files = [path for path in workspace.resolve_uri(outputs["rejects"]).rglob("*") if path.is_file()]
        record_numbers = [json.loads(line)["_record"] for path in files for line in path.read_text().splitlines()]
        assert sorted(record_numbers) == [2, 3, 4]

        assert upload_server.send_upload_event(
            storage.put(bucket, pattern.replace("*", "wrong"), b"name;age\nAda;36\n")
        ).ok
        (error_entry,) = [entry for entry in upload_server.log_entries if entry["severity"] == "ERROR"]
        (alert,) = [
            policy for policy in google.list_resources("monitoring/alertPolicy") if "refused" in policy["displayName"]
        ]
        assert (
            f'jsonPayload.event=("{error_entry["event"]}")' in alert["conditions"][0]["conditionMatchedLog"]["filter"]
        )

        assert pulumi.up().steps == {}

        for resource_id in (f"storage/bucket/{bucket}", "storage/bucket/acme-data-fusion-dev-state"):
            cloud.update_resource(resource_id, holdsData=True)
        original_resources = cloud.google.live
        destroy_result = pulumi.destroy(check=False)
        assert destroy_result.exit_code
        assert "allow_loss-everything" in destroy_result.text
        assert cloud.google.live == original_resources

        set_config(pulumi, "allow_loss[0]", "everything")
        pulumi.up()
        pulumi.destroy()
        assert pulumi.export_resources() == []
        # APIs stay enabled, and Google's service agents keep their roles.
        assert {key.partition("/")[0] for key in cloud.google.live} == {"projects"}
        assert "fusion-dev" not in json.dumps(cloud.google.live)
