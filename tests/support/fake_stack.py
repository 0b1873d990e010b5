"""A project whose stack is deployed to fake servers. The function and the `fusion` command run in this process."""

import contextlib
import io
import sys
import time
from pathlib import Path

from fusion_runtime.app import FunctionApp
from fusion_runtime.cdap.client import CdapClient
from fusion_runtime.clients.clock import Clock
from fusion_runtime.contract.manifest import DEPLOYMENT_OBJECT, MANIFEST_FILE, Deployment, Manifest
from fusion_runtime.ledger.state import DispatchState
from stack.cli.main import main
from stack.compiler.publish.control_tables import build_history_tables
from stack.engine.database import CATALOG
from stack.local.table_migration import create_tables
from stack.local.workspace import Workspace
from stack.operate.deployed_stack import connect_to_stack
from stack.plan.config import load_config
from stack.plan.names import build_target
from stack.plan.stack_plan import build_unvalidated_plan
from tests.fakes.bigquery import FakeBigQueryServer
from tests.fakes.cdap.engine import create_engine_callback
from tests.fakes.cdap.server import FakeCdapServer
from tests.fakes.cloud_apis import FakeCloudApis
from tests.fakes.data_fusion import FakeDataFusionApi
from tests.fakes.storage import FakeStorageServer, InMemoryBuckets
from tests.support.function_server import FINALIZED_EVENT_TYPE
from tests.support.projects import CommandResult
from tests.support.stack_projects import write_project


class FakeStack:
    """A stack on fake servers, with a simulated clock.

    A sleep advances the clock. While a command waits, ticks and the upload events of a smoke test are delivered.
    """

    def __init__(self, root, monkeypatch, servers: contextlib.ExitStack, specs=None, **settings):
        self.root, self._monkeypatch, self.clock_offset_seconds, self.is_ticking = (
            write_project(root, specs, **settings),
            monkeypatch,
            0,
            True,
        )
        self.plan, self.workspace = build_unvalidated_plan(root, load_config(root, "dev")), Workspace(root / "cloud")
        self.upload_bucket, self.state_bucket = (self.plan.names.get_bucket_name(kind) for kind in ("uploads", "state"))
        self.storage = servers.enter_context(FakeStorageServer(root / "cloud/buckets", InMemoryBuckets(self.get_time)))
        self.cdap = servers.enter_context(FakeCdapServer(self._run_pipeline))
        self.bigquery = servers.enter_context(FakeBigQueryServer(self.workspace))
        self.delivers_events, self.allows_function_errors, self._delivered_generations = True, False, set()
        self.apis, self.instances = servers.enter_context(FakeCloudApis()), servers.enter_context(FakeDataFusionApi())
        environment = {
            "STORAGE_EMULATOR_HOST": self.storage.url,
            "BIGQUERY_EMULATOR_HOST": self.bigquery.url,
            "CDAP_ENDPOINT": self.cdap.endpoint,
        }
        for name, value in (environment | self.apis.environment | self.instances.environment).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(Clock, "now", lambda clock: self.get_time())
        monkeypatch.setattr(Clock, "sleep", lambda clock, seconds: self._sleep(seconds))
        monkeypatch.chdir(root)
        self.function = FunctionApp(root)

        config = self.plan.config
        self.region = f"projects/{config.project}/regions/{config.region}"
        quotas = [{"metric": metric, "limit": 2048, "usage": 0} for metric in ("CPUS", "DISKS_TOTAL_GB")]
        self.apis.enabled = ["cloudresourcemanager", "serviceusage", "compute"]
        self.apis.resources = {
            self.region: {"quotas": quotas},
            f"projects/{config.project}/global/networks/default": {"id": 1},
        }

    def deploy(self):
        config, names, pipelines = self.plan.config, self.plan.names, self.plan.pipelines.values()
        pipeline_configs = tuple(pipeline.route for pipeline in pipelines)
        manifest = Manifest(
            "dev", config.project, "US", self.upload_bucket, self.state_bucket, names.control_dataset, pipeline_configs
        )
        (self.root / MANIFEST_FILE).write_text(manifest.to_json())
        self.storage.put(self.state_bucket, DEPLOYMENT_OBJECT, Deployment(manifest, self.cdap.endpoint).to_json())
        with self.workspace.open_for_writing() as db:
            create_tables(
                db,
                [
                    *build_history_tables(build_target(config)),
                    *(table for pipeline in pipelines for table in pipeline.tables),
                ],
            )
            db.execute(f'CREATE SCHEMA IF NOT EXISTS "{CATALOG}".{names.staging_dataset}')
        for pipeline in pipelines:
            CdapClient(self.cdap.endpoint).deploy_pipeline(pipeline.name, pipeline.document)
        self.apis.enabled += self.plan.apis
        self.instances.add_instance(config.project, config.region, names.instance, self.cdap.endpoint)
        self.ledger = connect_to_stack(self.root, "dev").ledger
        self.send_tick()
        return self

    def get_time(self):
        return time.time() + self.clock_offset_seconds

    def upload_file(self, name, content):
        self.clock_offset_seconds += 1
        assert self.function.handle_upload_event(
            FINALIZED_EVENT_TYPE, self.storage.put(self.upload_bucket, name, content)
        )

    def send_tick(self):
        self.cdap.wait_for_runs()
        with contextlib.redirect_stdout(io.StringIO()) as log:
            assert self.function.handle_tick_request() or self.allows_function_errors, log.getvalue()

    def run_until_idle(self):
        for _ in range(20):
            dispatch_state = self.ledger.read_state(DispatchState)
            queued_pipelines = set(self.ledger.list_queued_pipelines()) - set(dispatch_state.paused_pipelines)
            if not queued_pipelines and not any(
                pipeline_state.active_batch for pipeline_state in dispatch_state.pipeline_states.values()
            ):
                return
            self.clock_offset_seconds += 60
            self.send_tick()
        raise AssertionError(f"not idle after 20 ticks: {dispatch_state}")

    def run_fusion(self, *arguments):
        stdout, stderr = io.TextIOWrapper(io.BytesIO(), write_through=True), io.StringIO()
        self._monkeypatch.setattr(sys, "argv", ["fusion", *arguments])
        with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
            try:
                main()
            except SystemExit as exit_:
                return CommandResult(exit_.code, stdout.buffer.getvalue().decode(), stderr.getvalue())

    def _sleep(self, seconds):
        self.clock_offset_seconds += seconds
        # The ledger's retry delays are shorter than this.
        if seconds >= 2:
            self.clock_offset_seconds += 60
            if self.delivers_events:
                self._deliver_smoke_test_events()
            if self.is_ticking:
                self.send_tick()

    def _deliver_smoke_test_events(self):
        for version in self.storage.buckets.list_objects(self.upload_bucket, "fusion_smoke_test_"):
            if version.generation not in self._delivered_generations:
                self._delivered_generations.add(version.generation)
                with contextlib.redirect_stdout(io.StringIO()):
                    self.function.handle_upload_event(FINALIZED_EVENT_TYPE, version.resource)
                self.cdap.wait_for_runs()

    def _run_pipeline(self, document, arguments):
        """Run `document` on the local engine, then register its output files as objects of the storage server."""
        try:
            run = create_engine_callback(self.workspace, staging_dataset=self.plan.names.staging_dataset)
            return run(document, arguments)
        finally:
            for bucket in map(self.plan.names.get_bucket_name, ("output", "errors", "temporary")):
                directory = self.storage.directory / bucket
                for path in filter(Path.is_file, list(directory.rglob("*"))):
                    self.storage.put(bucket, path.relative_to(directory).as_posix(), path.read_bytes())
