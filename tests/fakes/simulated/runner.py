"""A runner whose runs read their staged files and publish in simulated time, with injected faults."""

import csv
import io
from dataclasses import dataclass

import pyarrow.parquet as pq

from fusion_runtime.clients.errors import ServiceError
from fusion_runtime.contract.staged_schema import get_staged_argument_name
from fusion_runtime.runners.base import RunNotStartedError, RunStatus
from fusion_runtime.runners.data_fusion import DataFusionRunner
from fusion_runtime.runners.dataprep import DataprepRunner

POISON_VALUE = "poison"  # a cell value that crashes the run


@dataclass
class SimulatedRun:
    id: str
    pipeline: str
    arguments: dict
    started_at: float
    listed_at: float
    status: RunStatus = RunStatus.ACTIVE
    # Unlisted, or ignoring stop requests, beyond dispatch's timeouts. Only the publish checks constrain it.
    is_orphaned: bool = False
    is_committing: bool = False

    @property
    def staged_object_names(self):
        """The names of the staged objects, by runtime argument."""
        object_names = {}
        for argument_name, uri in self.arguments.items():
            if "gs://" in uri:
                prefix, _, glob = uri.split("/", 3)[3].rpartition("/")
                object_names[argument_name] = [f"{prefix}/{name}" for name in glob.strip("{}").split(",")]
        return object_names


class SimulatedRunner:
    """A fake of `DataFusionRunner` or, without `is_data_fusion`, of `DataprepRunner`."""

    def __init__(self, simulation, *, is_data_fusion=True):
        runner_class = DataFusionRunner if is_data_fusion else DataprepRunner
        self.display_name, self.capabilities = runner_class.display_name, runner_class.capabilities
        self.max_active_runs = simulation.manifest.max_runs if is_data_fusion else None
        self.simulation, self.timeline, self.is_data_fusion = simulation, simulation.timeline, is_data_fusion
        self.is_available, self.runs, self.pending_callback_count = True, [], 0

    def start_run(self, pipeline, arguments):
        if self.timeline.should_inject("429"):
            raise RunNotStartedError("too many runs", 429)
        run = self._simulate_call(lambda: self._launch_run(pipeline, dict(arguments)))
        if run.is_orphaned or self.timeline.should_inject("start response lost"):
            raise ServiceError("no response")
        return run.id

    def find_run(self, pipeline, attempt_id, since):
        runs = self._simulate_call(self._list_visible_runs) if self.is_data_fusion else []
        return next((run.id for run in runs if run.arguments["fusion.attempt"] == attempt_id), None)

    def get_status(self, pipeline, run_id):
        return self._simulate_call(
            lambda: next((run.status for run in self._list_visible_runs() if run.id == run_id), None)
        )

    def stop_run(self, pipeline, run_id):
        def request_stop():
            run = self.runs[int(run_id)]
            if not run.is_orphaned:
                self._call_later(self.timeline.random.uniform(1, 30), lambda: self._end_run(run, RunStatus.FAILED))

        self._simulate_call(request_stop)

    def _simulate_call(self, operation):
        return self.timeline.simulate_call(operation, ServiceError("the runner returned 503"))

    def _list_visible_runs(self):
        return [run for run in self.runs if run.listed_at <= self.timeline.time]

    def _call_later(self, delay_seconds, callback):
        def run_callback():
            self.pending_callback_count -= 1
            callback()

        self.pending_callback_count += 1
        self.timeline.call_later(delay_seconds, run_callback)

    def _launch_run(self, pipeline, arguments):
        timeline, uniform = self.timeline, self.timeline.random.uniform
        lag_seconds = uniform(30, 300) if timeline.should_inject("listed late") else 0
        run = SimulatedRun(str(len(self.runs)), pipeline.name, arguments, timeline.time, timeline.time + lag_seconds)
        self.runs.append(run)
        if self.is_data_fusion and timeline.should_inject("orphaned run"):
            run.is_orphaned, run.listed_at = True, timeline.time + 4000
        self.simulation.on_run_start(run)
        if self.is_data_fusion and timeline.should_inject("run rejected"):
            run.status = RunStatus.REJECTED
        else:
            self._call_later(uniform(20, 100), lambda: self._read_sources(run))
        return run

    def _read_sources(self, run):
        timeline, pipeline = self.timeline, self.simulation.manifest.find_pipeline(run.pipeline)
        sources = pipeline.sources if self.is_data_fusion else ()
        versions = [
            self.simulation.find_state_object(name)
            for source in sources
            for name in run.staged_object_names.get(get_staged_argument_name(source.name, source.file_schema), [""])
        ]
        if None in versions or timeline.should_inject("run fails"):
            return self._end_run(run, RunStatus.FAILED)
        files = [version.data for version in versions]
        rows = [row for data in files for row in _read_rows(data)]
        if any(POISON_VALUE in row.values() for row in rows):
            return self._end_run(run, RunStatus.FAILED)
        if timeline.should_inject("run hangs"):
            return None
        if self.is_data_fusion and timeline.should_inject("commits after run ends"):
            run.is_committing = True
            self._end_run(run, RunStatus.FAILED)
        delay_seconds = timeline.random.uniform(500, 3000) if run.is_orphaned else timeline.random.uniform(5, 50)
        return self._call_later(delay_seconds, lambda: self._publish_rows(run, files, rows))

    def _publish_rows(self, run, files, rows):
        if run.status is RunStatus.ACTIVE or run.is_committing:
            is_published = self.simulation.publish(run, files, rows)
            has_succeeded = is_published and not self.timeline.should_inject("fails after publishing")
            if has_succeeded and run.status is RunStatus.ACTIVE:
                self.simulation.completed_batch_ids.add(run.arguments.get("fusion.batch"))
            self._end_run(run, RunStatus.COMPLETED if has_succeeded else RunStatus.FAILED)

    def _end_run(self, run, status):
        if run.status is RunStatus.ACTIVE:
            run.status = status


def _read_rows(data):
    if data.startswith(b"PAR1"):
        return pq.ParquetFile(io.BytesIO(data)).read(use_threads=False).to_pylist()
    # A direct source is staged as an unmodified copy.
    return [row | {"_upload": None} for row in csv.DictReader(io.StringIO(data.decode()))]
