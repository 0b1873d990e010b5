"""A whole stack in simulated time: the real ingestion, dispatch and operating code, on simulated services."""

import io
import json
import random
import re
from dataclasses import dataclass

from fusion_runtime.contract.batch import Outcome
from fusion_runtime.contract.manifest import Manifest
from fusion_runtime.contract.pipeline_config import IngestSource, PipelineConfig, RunnerName
from fusion_runtime.contract.staged_schema import FileField, FileLayout
from fusion_runtime.dispatch.context import DispatchContext
from fusion_runtime.dispatch.handlers import handle_tick, handle_upload
from fusion_runtime.ingest.limits import InvalidFileError
from fusion_runtime.ingest.rejects_csv import RejectedRow, write_rejects
from fusion_runtime.ledger.items import ObjectVersion
from fusion_runtime.ledger.state import DispatchState
from fusion_runtime.ledger.store import get_latest_results
from fusion_runtime.runners.base import RunStatus
from stack.compiler.project import LOCAL_TARGET
from stack.operate.deployed_stack import DeployedStack
from tests.fakes.simulated.runner import SimulatedRunner
from tests.fakes.simulated.storage import SimulatedStorage
from tests.fakes.simulated.timeline import Timeline
from tests.fakes.simulated.warehouse import ModelWarehouse, SimulatedHistory, get_table_modes

UPLOAD_BUCKET, STATE_BUCKET = LOCAL_TARGET.upload_bucket, "state"
FILE_SCHEMA = FileLayout((FileField("key"), FileField("note"), FileField("amount")))
SETTINGS_BY_MODE = {
    "replace": {"batching": "newest", "replaces": True},
    "append": {"batching": "all", "appends": True},
    "upsert": {"batching": "all", "upserts": True},
    "mixed": {"batching": "each", "appends": True, "replaces": True, "upserts": True},
    "dataprep": {"batching": "each", "dataprep_recipe": 7, "publishes": False},
}


def build_pipeline(name, mode=None, **overrides):
    """Build the configuration of a pipeline that loads `name/*.csv`. `mode` defaults to `name`."""
    sources = (IngestSource("rows", "upload", f"{name}/*.csv", FILE_SCHEMA),)
    settings = {"sources": sources, "timeout_seconds": 600, **SETTINGS_BY_MODE[mode or name], **overrides}
    return PipelineConfig(name, **settings)


def build_manifest(*pipelines, max_runs=2):
    project, dataset = LOCAL_TARGET.project, LOCAL_TARGET.control_dataset
    return Manifest("dev", project, "US", UPLOAD_BUCKET, STATE_BUCKET, dataset, pipelines, max_runs=max_runs)


def build_csv(*rows):
    return "".join(f"{row}\n" for row in ("key,note,amount", *rows))


@dataclass(frozen=True)
class SimulatedStack(DeployedStack):
    @property
    def history(self):
        return self.bigquery


class Simulation:
    """A simulated stack, which checks its invariants at every step and collects the `violations`."""

    def __init__(self, *pipelines, seed=0, max_runs=2, warehouse=None, tick_seconds=(60, 60)):
        self.manifest, self.random = build_manifest(*pipelines, max_runs=max_runs), random.Random(seed)
        self.timeline, self.warehouse = Timeline(self.random), warehouse or ModelWarehouse()
        self.warehouse.get_time = self.timeline.now
        self.storage, self.violations = SimulatedStorage(self.timeline), []
        self.history = SimulatedHistory(self.timeline, self.warehouse, self.violations.append)
        self.data_fusion, self.dataprep = SimulatedRunner(self), SimulatedRunner(self, is_data_fusion=False)
        self.has_instance, self.sheets, self.logs, self.live_loads = True, {}, [], []
        self.publish_calls, self.completed_batch_ids = [], set()
        self._pending_event_count, self._tick_seconds = 0, tick_seconds
        self._dispatch_state = {"lanes": {}, "paused": []}
        self.storage.on_change = self._on_object_change
        self._schedule_tick()
        self.timeline.run_for(5)

    @property
    def deployed(self):
        return SimulatedStack(self.manifest, self.storage, self.history, None, self.timeline)

    @property
    def runs(self):
        return self.data_fusion.runs

    def put_object(self, name, content, age_seconds=0):
        """Store an object in the upload bucket without delivering its event."""
        data = content.encode() if isinstance(content, str) else content
        version = self.storage.buckets.put(UPLOAD_BUCKET, name, data, age=age_seconds)
        self.timeline.run_for(0.002)
        return ObjectVersion(UPLOAD_BUCKET, name, version.generation, version.created)

    def upload(self, name, content, delays=(0,)):
        """Store an object, and deliver its event once after each of `delays`, in seconds."""
        version = self.put_object(name, content)
        for delay_seconds in delays:
            self.deliver_event(version, delay_seconds)
        return version

    def deliver_event(self, version, delay_seconds=0):
        """Deliver the event of `version`, and redeliver it until it is acknowledged."""

        def on_finish(is_acknowledged):
            self._pending_event_count -= 1
            if not is_acknowledged:
                self.deliver_event(version, self.random.uniform(10, 600))

        self._pending_event_count += 1
        self.timeline.call_later(
            delay_seconds,
            lambda: self.timeline.invoke(lambda: handle_upload(self.create_context(), version), on_finish),
        )

    def build_correction(self, version, rows_by_record_number):
        """Build a rejects file that corrects records of the upload `version`."""
        rejected_rows = []
        for record_number, row in rows_by_record_number.items():
            cells = dict(zip(("key", "note", "amount"), row.split(","), strict=True))
            rejected_rows.append(RejectedRow(version.id, version.name, record_number, "amount", cells))
        output = io.BytesIO()
        write_rejects(rejected_rows, FILE_SCHEMA, output)
        return output.getvalue()

    def run_for(self, seconds):
        self.timeline.run_for(seconds)
        assert not self.violations, self.violations[0]

    def run_until_idle(self, timeout_hours=24):
        for _ in range(timeout_hours * 30):
            self.run_for(120)
            if self._is_idle():
                return
        state = self.deployed.ledger.read_state(DispatchState)
        raise AssertionError(f"not idle after {timeout_hours} hours: {state} {self.logs[-3:]}")

    def create_context(self):
        self.data_fusion.is_available = self.has_instance
        runners = {RunnerName.DATA_FUSION: self.data_fusion, RunnerName.DATAPREP: self.dataprep}
        services = (self.storage, self.history, self._read_sheet, runners, self.timeline)
        return DispatchContext(self.manifest, *services, self._log_event)

    def list_state_objects(self, prefix):
        """List the names of the state bucket's objects that start with `prefix`."""
        return [version.name for version in self.storage.buckets.list_objects(STATE_BUCKET, prefix)]

    def find_state_object(self, name):
        return self.storage.buckets.find(STATE_BUCKET, name)

    def get_results(self, pipeline_name):
        return get_latest_results(self.deployed.ledger.list_results(pipeline_name))

    def get_statuses(self, pipeline_name):
        return [result.status for result in self.get_results(pipeline_name).values()]

    def get_notes(self, table_name):
        """Return the sorted values of the table's `note` column."""
        return sorted(note for _, note, _ in self.warehouse.tables[table_name])

    def get_events(self, event_name):
        return [entry for entry in self.logs if entry["event"] == event_name]

    def publish(self, run, files, rows):
        """Run the publish transaction, check the tables' invariants, and return whether the run continues."""
        pipeline = self.manifest.find_pipeline(run.pipeline)
        if not pipeline.publishes:
            return True
        self.publish_calls.append((run, files, rows))
        previous_notes = {name: set(self.get_notes(name)) for name in get_table_modes(pipeline)}
        outcome = self.warehouse.publish(pipeline, run.arguments, files, rows)
        if outcome is Outcome.LOADED and run.arguments["fusion.target"] != "shadow":
            self.live_loads.append((run.pipeline, run.arguments["fusion.newest"]))
            upload_ids = [upload_id for name, upload_id in self.live_loads if name == run.pipeline]
            self._check_invariant(
                pipeline.batching != "newest" or upload_ids == sorted(upload_ids), "an older file replaced a newer one"
            )
        for name, mode in get_table_modes(pipeline).items():
            if mode == "append":
                notes = self.get_notes(name)
                self._check_invariant(len(notes) == len(set(notes)), "a row was appended twice")
                self._check_invariant(previous_notes[name] <= set(notes), "a partial table was visible")
        return outcome not in (Outcome.OVER_BUDGET, Outcome.TOO_FEW_ROWS)

    def on_run_start(self, run):
        if "fusion.attempt" not in run.arguments:
            return
        pipeline = self.manifest.find_pipeline(run.pipeline)
        attempt_ids = [other_run.arguments["fusion.attempt"] for other_run in self.runs]
        active_names = [active_run.pipeline for active_run in self._list_tracked_runs()]
        self._check_invariant(len(attempt_ids) == len(set(attempt_ids)), "an attempt was started twice")
        if pipeline.writes_directories:
            upload_ids = re.findall("(?:^|,)([^,:]+):", run.arguments["fusion.files"])
            loads = self.warehouse.list_batch_files(run.pipeline, run.arguments["fusion.batch"])
            loaded_ids = {load.upload_id for load in loads if load.outcome is Outcome.LOADED}
            is_request = not any(source.kind == "upload" for source in pipeline.sources)
            is_switch = not any(load.record_count for load in loads)
            self._check_invariant(
                is_request or is_switch or loaded_ids <= set(upload_ids),
                "a subset of a batch overwrote the batch's directory",
            )
        self._check_invariant(len(active_names) == len(set(active_names)), "a pipeline has two concurrent runs")
        self._check_invariant(len(active_names) <= self.manifest.max_runs, "max_runs was exceeded")

    def _is_idle(self):
        return not (
            self._pending_event_count
            or self.timeline.active_invocation_count
            or self.data_fusion.pending_callback_count
            or self.dataprep.pending_callback_count
            or self.list_state_objects("queue/")
            or any(state["work"] for state in self._dispatch_state["lanes"].values())
        )

    def _list_tracked_runs(self):
        return [run for run in self.runs if run.status is RunStatus.ACTIVE and not run.is_orphaned]

    def _on_object_change(self, name, text):
        if name.startswith("staged/"):
            is_in_use = any(
                name in names for run in self._list_tracked_runs() for names in run.staged_object_names.values()
            )
            self._check_invariant(not is_in_use, "a staged file was deleted during its run")
        elif name == "ledger/lanes.json":
            old_state, new_state = self._dispatch_state, json.loads(text)
            self._dispatch_state = new_state
            for pipeline_name in set(old_state["paused"]) & set(new_state["paused"]):
                old_time, new_time = (
                    state["lanes"].get(pipeline_name, {}).get("served_at") for state in (old_state, new_state)
                )
                self._check_invariant(old_time == new_time, "a paused pipeline claimed a run slot")

    def _check_invariant(self, condition, violation):
        if not condition:
            self.violations.append(violation)

    def _schedule_tick(self):
        self.timeline.call_later(0, lambda: self.timeline.invoke(lambda: handle_tick(self.create_context())))
        self.timeline.call_later(self.random.uniform(*self._tick_seconds), self._schedule_tick)

    def _read_sheet(self, sheet_id, tab):
        if sheet_id not in self.sheets:
            raise InvalidFileError(f"sheet {sheet_id} does not exist")
        return self.sheets[sheet_id]

    def _log_event(self, severity, event, message, **fields):
        self.logs.append({"severity": severity, "event": event, "message": message, **fields})
