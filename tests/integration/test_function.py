"""The Cloud Function under functions-framework, with fake-gcs-server and a real CDAP server."""

import json
import time
import uuid
from contextlib import ExitStack

import pytest
import requests
from google.auth.credentials import AnonymousCredentials
from google.cloud.storage import Client

from fusion_runtime.clients.storage import StorageClient
from fusion_runtime.contract.manifest import Manifest
from fusion_runtime.contract.pipeline_config import IngestSource, PipelineConfig
from fusion_runtime.contract.staged_schema import FileField, FileLayout, get_staged_argument_name
from stack.operate import queue_commands, run_monitor, status
from stack.operate.deployed_stack import DeployedStack
from tests.fakes.faulty_proxy import LOST_RESPONSE, FaultyProxy
from tests.support.cdap_documents import PIPELINE_ARTIFACT, build_schema_json, build_stage
from tests.support.function_server import FUNCTION_SOURCE_DIRECTORY, serve_function

pytestmark = pytest.mark.real

FILE_SCHEMA = FileLayout((FileField("id"), FileField("note")))
OBJECT_NAMES = ["in/r[1].csv", "in/_a.csv", "in/${secure(k)} é.csv"]
STAGED_SCHEMA_JSON = build_schema_json(
    id="string", note="string", _upload="string", _file="string", _record="long", _malformed="string"
)


def build_copy_pipeline(directory, bucket):
    """Build a pipeline that copies the staged files to JSON.

    The core plugins have no Cloud Storage client, so Hadoop mounts `directory` as `bucket`.
    """
    mount_properties = {
        "fs.gs.impl": "org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme",
        "fs.gs.impl.disable.cache": "true",
    }
    mount_properties[f"fs.viewfs.mounttable.{bucket}.link./staged"] = (directory / "staged").as_uri()
    path = f"${{{get_staged_argument_name('rows', FILE_SCHEMA)}}}"
    source_properties = {
        "path": path,
        "format": "parquet",
        "schema": STAGED_SCHEMA_JSON,
        "fileSystemProperties": json.dumps(mount_properties),
    }
    stages = [
        build_stage("read", "File", "batchsource", referenceName="read", **source_properties),
        build_stage(
            "write", "File", "batchsink", referenceName="write", path=(directory / "out").as_uri(), format="json"
        ),
    ]
    config = {"engine": "spark", "stages": stages, "connections": [{"from": "read", "to": "write"}]}
    return {"artifact": PIPELINE_ARTIFACT, "config": config}


def test_batch_runs_once_and_completes_after_lost_start_response(real_cdap, cdap_url, gcs_url, tmp_path, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", gcs_url)
    upload_bucket, state_bucket = (f"{kind}-{uuid.uuid4().hex}" for kind in ("uploads", "state"))
    for name, is_versioned in ((upload_bucket, True), (state_bucket, False)):
        bucket = {"name": name, "versioning": {"enabled": is_versioned}}
        requests.post(f"{gcs_url}/storage/v1/b", json=bucket, timeout=60).raise_for_status()
    client = Client("test", AnonymousCredentials())
    config = PipelineConfig(
        "batch", (IngestSource("rows", "upload", "in/*.csv", FILE_SCHEMA),), batching="all", publishes=False
    )
    manifest = Manifest("dev", "test", "US", upload_bucket, state_bucket, "fusion", (config,), real_cdap.namespace)
    (tmp_path / "manifest.json").write_text(manifest.to_json())
    real_cdap.deploy_pipeline("batch", build_copy_pipeline(tmp_path, state_bucket))
    deployed_stack = DeployedStack(manifest, StorageClient("test", AnonymousCredentials()), None, real_cdap)

    with ExitStack() as servers:
        proxy = servers.enter_context(FaultyProxy(cdap_url))
        proxy.inject("POST", "/start$", LOST_RESPONSE)
        env = {"FUSION_MANIFEST": str(tmp_path / "manifest.json"), "CDAP_ENDPOINT": proxy.endpoint}
        on_upload, on_tick = (
            servers.enter_context(serve_function(FUNCTION_SOURCE_DIRECTORY, name, env))
            for name in ("on_upload", "on_tick")
        )
        queue_commands.set_paused(deployed_stack, [config], paused=True)
        for index, name in enumerate(OBJECT_NAMES):
            (blob := client.bucket(upload_bucket).blob(name)).upload_from_string(f'Note,ID\n"two\nlines",{index}\n')
            event = {"bucket": upload_bucket, "name": name, "generation": str(blob.generation)}
            event["timeCreated"] = blob.time_created.isoformat()
            client.bucket(upload_bucket).blob(name).upload_from_string("overwritten")
            assert [on_upload.send_upload_event(event).status_code for _ in range(2)] == [200, 200], on_upload.log
        for blob in client.list_blobs(state_bucket, prefix="staged/"):
            (tmp_path / blob.name).parent.mkdir(parents=True, exist_ok=True)
            blob.download_to_filename(tmp_path / blob.name)
        queue_commands.set_paused(deployed_stack, [config], paused=False)

        deadline = time.monotonic() + 900
        while deployed_stack.ledger.list_queued("batch"):
            assert on_tick.send_tick().status_code == 200 and time.monotonic() < deadline, on_tick.log
            assert "see `fusion logs`" not in on_tick.log, list(
                run_monitor.iter_log_lines(deployed_stack, config, None, "error")
            )
            time.sleep(1)

    pipeline_status = status.get_pipeline_status(deployed_stack, config, file_count=10, run_count=5)
    rows = [json.loads(line) for part in tmp_path.glob("out/part*") for line in part.read_text().splitlines()]
    assert sorted((row["id"], row["_file"], row["note"]) for row in rows) == [
        (str(index), name, "two\nlines") for index, name in enumerate(OBJECT_NAMES)
    ]
    assert pipeline_status.status_counts == {"loaded": 3}
    assert len(real_cdap.list_runs("batch")) == 1
    assert proxy.unused_rules == []
    assert [(run.status, run.stage_counts["write"][0]) for run in pipeline_status.runs] == [("completed", 3)]
    assert any("succeeded" in line for line in run_monitor.iter_log_lines(deployed_stack, config, None, "info"))
    assert not list(client.list_blobs(state_bucket, prefix="staged/"))
