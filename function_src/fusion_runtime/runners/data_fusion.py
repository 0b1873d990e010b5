"""The runner that executes a pipeline on Spark, through a Data Fusion instance."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from fusion_runtime.cdap.client import CdapClient
from fusion_runtime.cdap.http import CdapError
from fusion_runtime.clients.errors import ServiceError, translate_service_errors
from fusion_runtime.contract.batch import BatchArgument
from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.contract.run_diagnostics import LogLine, StageRowCounts
from fusion_runtime.runners.base import RunnerCapabilities, RunNotStartedError, RunStatus, is_start_rejected

_CLOCK_SKEW_SECONDS = 300
_FINAL_STATUSES = {"COMPLETED": RunStatus.COMPLETED, "REJECTED": RunStatus.REJECTED}


class DataFusionRunner:
    display_name = "Data Fusion"
    capabilities = RunnerCapabilities(
        reads_staged_files=True, can_find_run=True, retries_failed_runs=True, has_logs=True
    )

    def __init__(self, client: CdapClient | None, max_active_runs: int | None = None) -> None:
        """Create the runner. `client` is None while the stack has no instance."""
        self._client, self.max_active_runs = client, max_active_runs
        self.is_available = client is not None

    def start_run(self, pipeline: PipelineConfig, arguments: Mapping[str, str]) -> str:
        with self._use_client() as client:
            try:
                return client.start_run(pipeline.name, arguments)
            except CdapError as error:
                if is_start_rejected(error.status):
                    raise RunNotStartedError(f"{self.display_name}: {error}", error.status) from None
                raise

    def find_run(self, pipeline: PipelineConfig, attempt_id: str, since: float) -> str | None:
        with self._use_client() as client:
            runs = client.list_runs(pipeline.name, since=int(since) - _CLOCK_SKEW_SECONDS)
        return next((run.id for run in runs if run.arguments.get(BatchArgument.ATTEMPT) == attempt_id), None)

    def get_status(self, pipeline: PipelineConfig, run_id: str) -> RunStatus | None:
        with self._use_client() as client:
            run = client.find_run(pipeline.name, run_id)
        if run is None:
            return None
        return RunStatus.ACTIVE if run.is_active else _FINAL_STATUSES.get(run.status, RunStatus.FAILED)

    def stop_run(self, pipeline: PipelineConfig, run_id: str) -> None:
        with self._use_client() as client:
            client.stop_run(pipeline.name, run_id)

    def describe_progress(self, pipeline: PipelineConfig, run_id: str) -> str:
        with self._use_client() as client:
            run = client.find_run(pipeline.name, run_id)
        if run is None:
            return ""
        return "creating a cluster" if run.status == "PENDING" else run.status.lower()

    def get_logs(self, pipeline: PipelineConfig, run_id: str) -> list[LogLine]:
        with self._use_client() as client:
            return client.get_logs(pipeline.name, run_id)

    def iter_stage_metrics(
        self, pipeline: PipelineConfig, run_ids: Iterable[str]
    ) -> Iterator[dict[str, StageRowCounts]]:
        with self._use_client() as client:
            if deployed_pipeline := client.find_pipeline(pipeline.name):
                stage_names = [stage["name"] for stage in deployed_pipeline.document["config"]["stages"]]
                for run_id in run_ids:
                    yield client.get_stage_metrics(pipeline.name, run_id, stage_names)

    @contextmanager
    def _use_client(self) -> Iterator[CdapClient]:
        if self._client is None:
            raise ServiceError(f"{self.display_name}: the stack has no instance")
        with translate_service_errors(self.display_name, CdapError):
            yield self._client
