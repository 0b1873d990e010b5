"""The temporary resources of one smoke test. Each is found by the test's name, so a later test can delete it too."""

import re
import secrets
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property

from google.cloud import bigquery

from fusion_runtime.cdap.client import CdapClient
from fusion_runtime.cdap.http import CdapError
from fusion_runtime.clients.errors import translate_service_errors
from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.contract.serialization import deserialize, serialize
from fusion_runtime.credentials import get_google_credentials
from fusion_runtime.ledger.state import DispatchState
from fusion_runtime.smoke_test import LEASE_OBJECT, SmokeTestLease
from fusion_runtime.sql import render_bigquery
from stack.compiler.models import CompiledPipeline
from stack.compiler.publish.control_tables import build_history_tables
from stack.errors import FusionError
from stack.formatting import format_unix_time
from stack.operate.deployed_stack import DeployedStack, convert_to_command_errors
from stack.plan.names import ResourceNames, build_target
from stack.schema.bigquery import to_bigquery

POLL_SECONDS = 10
_NAME_PREFIX = "fusion_smoke_test_"
_STOP_TIMEOUT_SECONDS = 600
_TABLE_EXPIRATION_MS = 86_400_000
_RETRY = bigquery.DEFAULT_RETRY.with_timeout(60)


def generate_name() -> str:
    return _NAME_PREFIX + secrets.token_hex(4)


@dataclass(frozen=True)
class TemporaryResources:
    deployed_stack: DeployedStack
    cdap: CdapClient
    names: ResourceNames
    name: str

    def __post_init__(self) -> None:
        # The name selects what is deleted, and may come from a lease, which any operator can write.
        if not re.fullmatch(_NAME_PREFIX + "[0-9a-f]{8}", self.name):
            uri = f"gs://{self.deployed_stack.manifest.state_bucket}/{LEASE_OBJECT}"
            raise FusionError(f"{self.name!r} is not the name of a smoke test; delete {uri}")

    def acquire_lease(self, config: PipelineConfig, duration_seconds: float) -> None:
        """Acquire the lease that makes the function route this test's upload, after cleaning up an expired test."""
        now = self.deployed_stack.clock.now()
        previous_lease, _ = self._read_lease()
        if previous_lease and previous_lease.expires_at > now:
            raise FusionError(
                f"another smoke test holds the lease until {format_unix_time(previous_lease.expires_at)} UTC"
            )
        if previous_lease and (errors := replace(self, name=previous_lease.pipeline.name).delete_all()):
            raise FusionError("\n".join([f"cannot clean up after {previous_lease.pipeline.name}:", *errors]))
        if not self._write_lease(SmokeTestLease(config, now + duration_seconds), generation=0):
            raise FusionError("another smoke test has just acquired the lease")

    def create_tables(self, compiled: CompiledPipeline) -> None:
        """Create the dataset and its tables, with the grant that the pipeline account has on the stack's own
        datasets.
        """
        dataset = bigquery.Dataset(self._dataset_id)
        dataset.location = self.deployed_stack.manifest.location
        dataset.default_table_expiration_ms = _TABLE_EXPIRATION_MS
        dataset.labels = self.names.build_labels()
        with _translate_bigquery_errors():
            dataset = self._client.create_dataset(dataset, exists_ok=True, retry=_RETRY)
            grant = bigquery.AccessEntry("WRITER", "userByEmail", self.names.get_account_email("pipeline"))
            dataset.access_entries = [*dataset.access_entries, grant]
            self._client.update_dataset(dataset, ["access_entries"], retry=_RETRY)
            for requirement in compiled.tables:
                table = bigquery.Table(
                    f"{requirement.name.project}.{requirement.name}", to_bigquery(requirement.schema)
                )
                table.clustering_fields = list(requirement.cluster_by) or None
                if requirement.partition_by:
                    table.time_partitioning = bigquery.TimePartitioning(
                        requirement.partition_unit, requirement.partition_by
                    )
                self._client.create_table(table, exists_ok=True, retry=_RETRY)

    def delete_all(self) -> list[str]:
        """Attempt every deletion, and return the error messages.

        After an error the lease remains, so the next test retries.
        """
        errors: list[str] = []
        deletions: dict[str, Callable[[], None]] = {
            "route": self._expire_lease,
            "pipeline": self._delete_pipeline,
            "dataset": self._delete_dataset,
            "staging and control tables": self._delete_tables,
            "load records": self._delete_control_rows,
            "objects": self._delete_objects,
            "lease": lambda: None if errors else self._delete_lease(),
        }
        for resource, delete in deletions.items():
            try:
                with convert_to_command_errors():
                    delete()
            except FusionError as error:
                errors.append(f"{resource}: {str(error).splitlines()[0]}")
        return errors

    def _read_lease(self) -> tuple[SmokeTestLease | None, int]:
        stored_object = self.deployed_stack.storage.read_text(self.deployed_stack.manifest.state_bucket, LEASE_OBJECT)
        return (deserialize(SmokeTestLease, stored_object[0]), stored_object[1]) if stored_object else (None, 0)

    def _write_lease(self, lease: SmokeTestLease, generation: int) -> bool:
        bucket = self.deployed_stack.manifest.state_bucket
        return self.deployed_stack.storage.write_text(bucket, LEASE_OBJECT, serialize(lease), generation=generation)

    def _expire_lease(self) -> None:
        lease, generation = self._read_lease()
        if lease and lease.pipeline.name == self.name:
            self._write_lease(replace(lease, expires_at=0), generation)

    def _delete_lease(self) -> None:
        lease, generation = self._read_lease()
        if lease and lease.pipeline.name == self.name:
            self.deployed_stack.storage.delete_object(
                self.deployed_stack.manifest.state_bucket, LEASE_OBJECT, generation
            )

    def _delete_pipeline(self) -> None:
        """Stop any active run, and delete the pipeline.

        CDAP responds with 409 until the run stops, which takes minutes.
        """
        clock = self.deployed_stack.clock
        deadline = clock.now() + _STOP_TIMEOUT_SECONDS
        while True:
            try:
                return self.cdap.delete_pipeline(self.name)
            except CdapError as error:
                if error.status != 409 or clock.now() > deadline:
                    raise
            for run in self.cdap.list_runs(self.name):
                if run.is_active and run.status != "STOPPING":
                    self.cdap.stop_run(self.name, run.id)
            clock.sleep(POLL_SECONDS)

    def _delete_dataset(self) -> None:
        with _translate_bigquery_errors():
            self._client.delete_dataset(self._dataset_id, delete_contents=True, not_found_ok=True, retry=_RETRY)

    def _delete_tables(self) -> None:
        with _translate_bigquery_errors():
            for dataset in (self.names.staging_dataset, self.names.control_dataset):
                for table in list(self._client.list_tables(dataset, retry=_RETRY)):
                    if table.table_id.startswith(f"{self.name}__"):
                        self._client.delete_table(table, not_found_ok=True, retry=_RETRY)

    def _delete_control_rows(self) -> None:
        """Delete the test's load history.

        Other pipelines only insert there, and BigQuery allows that during a DELETE.
        """
        for table in build_history_tables(build_target(self.names.config)):
            from_clause = render_bigquery(t"FROM {table.name} WHERE pipeline = {self.name}")
            if self.deployed_stack.run_query(f"SELECT pipeline {from_clause} LIMIT 1"):
                self.deployed_stack.run_query(f"DELETE {from_clause}")

    def _delete_objects(self) -> None:
        storage, state_bucket = self.deployed_stack.storage, self.deployed_stack.manifest.state_bucket
        prefixes = [(self.names.get_bucket_name(kind), f"{self.name}/") for kind in ("uploads", "errors", "output")]
        prefixes += [
            (state_bucket, f"{directory}/{self.name}/") for directory in storage.list_prefixes(state_bucket, "")
        ]
        prefixes.append((self.names.get_bucket_name("temporary"), "attempts/"))
        for bucket, prefix in prefixes:
            for stored_object in storage.list_objects(bucket, prefix):
                if self.name in stored_object.name.split("/"):
                    # By generation, so that the versioned upload bucket keeps no noncurrent version.
                    storage.delete_object(bucket, stored_object.name, stored_object.generation)
        self.deployed_stack.ledger.update_state(
            DispatchState,
            lambda state: replace(
                state,
                pipeline_states={
                    key: pipeline_state for key, pipeline_state in state.pipeline_states.items() if key != self.name
                },
            ),
        )

    @property
    def _dataset_id(self) -> str:
        return f"{self.deployed_stack.manifest.project}.{self.name}"

    @cached_property
    def _client(self) -> bigquery.Client:
        return bigquery.Client(project=self.deployed_stack.manifest.project, credentials=get_google_credentials())


def _translate_bigquery_errors() -> AbstractContextManager[None]:
    return translate_service_errors("BigQuery", TimeoutError)
