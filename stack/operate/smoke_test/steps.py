"""The steps of a smoke test. Each returns what it verified, or raises FusionError with the cause."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from fusion_runtime.cdap.models import CdapRun
from fusion_runtime.contract.batch import BatchArgument, Outcome
from fusion_runtime.ledger.items import ItemResult, ItemStatus
from fusion_runtime.ledger.state import BatchPhase, DispatchState
from fusion_runtime.routing import is_read_by_any_source
from stack.errors import FusionError
from stack.operate.smoke_test import pipeline
from stack.operate.smoke_test.resources import POLL_SECONDS, TemporaryResources
from stack.operate.start_diagnostics import get_rejected_start_remedy
from stack.operate.status import describe_activity
from stack.plan.names import build_target

# The event timeout is shorter than the reconciliation scan's delay, so a queued upload proves that its event arrived.
_TIMEOUT_MINUTES = {"event": 5, "dispatch": 15, "cluster": 20, "run": 20, "ledger": 5}
TOTAL_TIMEOUT_MINUTES = sum(_TIMEOUT_MINUTES.values())
_LEASE_SECONDS = (TOTAL_TIMEOUT_MINUTES + 20) * 60
_MAX_LOG_LINES, _MAX_LOG_LINE_LENGTH = 8, 600
_RESTORE_GRANTS = "`pulumi up --refresh` restores the stack's grants"
_REPORT_BUG = "report this output as a bug in Fusion Stack"


@dataclass(frozen=True)
class SmokeTestStep:
    name: str
    execute: Callable[[], str]
    remedy: str


class SmokeTestStepError(FusionError):
    """A failure that has a more specific remedy than its step's."""

    def __init__(self, message: str, remedy: str) -> None:
        super().__init__(message)
        self.remedy = remedy


class SmokeTest:
    def __init__(self, resources: TemporaryResources, work_directory: Path, *, has_file_sink: bool) -> None:
        self._resources, self._work_directory, self._has_file_sink = resources, work_directory, has_file_sink
        self._deployed_stack, self._cdap, self._names = resources.deployed_stack, resources.cdap, resources.names
        self._name, self._target = resources.name, build_target(resources.names.config)
        self._compiled = pipeline.compile_smoke_pipeline(
            work_directory, self._name, self._target, has_file_sink=has_file_sink
        )
        self._expected_results: pipeline.SmokeTestResults = {}
        self._outcome: Outcome | None = None  # of the publishing transaction
        self._failure_message = ""  # the status and log of a run that did not complete
        self.has_resources = False

    def iter_steps(self) -> Iterator[SmokeTestStep]:
        names, region = self._names, self._names.config.region
        upload_log_command, scheduler_log_command = (
            f"`gcloud functions logs read {names.get_resource_name(kind)} --region {region}`"
            for kind in ("upload", "tick")
        )
        account = names.get_account_email("pipeline")
        yield SmokeTestStep("local", self._run_locally, _REPORT_BUG)
        yield SmokeTestStep(
            "route", self._add_route, "wait for any other smoke test; you need write access to the state bucket"
        )
        yield SmokeTestStep("tables", self._create_tables, f"you need roles/bigquery.admin on {names.config.project}")
        yield SmokeTestStep(
            "deploy", self._deploy_pipeline, f"you need roles/datafusion.developer; otherwise {_REPORT_BUG}"
        )
        yield SmokeTestStep("upload", self._upload_rows, "you need roles/storage.objectUser on the upload bucket")
        yield SmokeTestStep(
            "event",
            self._wait_for_event,
            f"run `pulumi up --refresh`: the function must be of this release, and a new trigger can take several "
            f"minutes to deliver events. Otherwise see {upload_log_command}",
        )
        yield SmokeTestStep(
            "ingestion", self._check_ingestion, f"see {upload_log_command}; run `pulumi up` if it is an older release"
        )
        yield SmokeTestStep(
            "dispatch", self._wait_for_start, f"if `fusion status` shows no other runs, see {scheduler_log_command}"
        )
        yield SmokeTestStep(
            "cluster",
            self._wait_for_cluster,
            f"check Compute Engine quota, organization policies and the network; {_RESTORE_GRANTS}",
        )
        yield SmokeTestStep(
            "run", self._wait_for_run, f"if {account} was denied access, {_RESTORE_GRANTS}; else {_REPORT_BUG}"
        )
        yield SmokeTestStep(
            "publish",
            self._check_publishing,
            f"{account} needs bigquery.dataEditor on {names.control_dataset}, and {_RESTORE_GRANTS}; "
            f"otherwise {_REPORT_BUG}",
        )
        if self._has_file_sink:
            yield SmokeTestStep(
                "files",
                self._check_file_sink,
                f"{account} needs write access to the output bucket, and storage.buckets.create; {_RESTORE_GRANTS}",
            )
        yield SmokeTestStep(
            "ledger",
            self._wait_for_result,
            f"the function needs access to {names.control_dataset}; {_RESTORE_GRANTS}. See {scheduler_log_command}",
        )
        yield SmokeTestStep(
            "compare", self._compare_results, f"do not rely on these types in this stack, and {_REPORT_BUG}"
        )

    def _run_locally(self) -> str:
        self._expected_results = pipeline.compute_local_results(
            self._work_directory, self._name, has_file_sink=self._has_file_sink
        )
        return "computed the expected result"

    def _add_route(self) -> str:
        manifest, upload_name = self._deployed_stack.manifest, pipeline.get_upload_name(self._name)
        if readers := [
            config.name
            for config in manifest.pipelines
            if is_read_by_any_source([config], manifest.upload_bucket, upload_name)
        ]:
            raise SmokeTestStepError(
                f"{', '.join(readers)} would also load the test's upload, {upload_name}",
                "give each `upload` and `file` pattern a prefix or an extension, and run `pulumi up`",
            )
        # A runtime argument selects the stack's compute profile even where it is not the namespace's default.
        profile = ("system.profile.name", f"USER:{self._names.get_resource_name('clusters')}")
        self.has_resources = True
        self._resources.acquire_lease(replace(self._compiled.route, arguments=(profile,)), _LEASE_SECONDS)
        return f"added the temporary route {self._name}"

    def _create_tables(self) -> str:
        self._resources.create_tables(self._compiled)
        self._deployed_stack.run_query(pipeline.build_seed_sql(pipeline.get_source_table(self._compiled)))
        return f"created the dataset {self._name}"

    def _deploy_pipeline(self) -> str:
        assert self._compiled.document
        self._cdap.deploy_pipeline(self._name, self._compiled.document)
        return "the instance accepted the pipeline"

    def _upload_rows(self) -> str:
        bucket, name = self._deployed_stack.manifest.upload_bucket, pipeline.get_upload_name(self._name)
        self._deployed_stack.storage.write_text(bucket, name, pipeline.build_upload())
        return f"wrote gs://{bucket}/{name}"

    def _wait_for_event(self) -> str:
        # Read the queue first, since an item's result is written before it leaves the queue.
        self._wait_until(
            "event",
            lambda: self._deployed_stack.ledger.list_queued(self._name) or self._get_result(),
            lambda: "the function did not record the upload",
        )
        return "the function received the upload"

    def _check_ingestion(self) -> str:
        queued_items, result = self._deployed_stack.ledger.list_queued(self._name), self._get_result()
        if result and result.status is ItemStatus.REFUSED:
            raise FusionError(f"the function refused the file: {result.message}")
        if queued_items and not queued_items[0].staged_file:
            raise FusionError("the function queued the file, but could not stage it")
        return "the function parsed and staged the file"

    def _wait_for_start(self) -> str:
        deployed_stack, config = self._deployed_stack, self._compiled.route

        def has_started() -> bool:
            result, batch = (
                self._get_result(),
                deployed_stack.ledger.read_state(DispatchState).get_pipeline_state(self._name).active_batch,
            )
            if self._get_run():
                return True
            if result:
                raise FusionError(f"the upload is {result.status} without a run: {result.message}")
            if (
                batch
                and batch.phase is BatchPhase.BACKOFF
                and (remedy := get_rejected_start_remedy(config, batch, self._names))
            ):
                raise SmokeTestStepError(batch.last_error, remedy)
            return False

        self._wait_until(
            "dispatch",
            has_started,
            lambda: describe_activity(deployed_stack, config, deployed_stack.ledger.read_state(DispatchState)),
        )
        return "the function started a run"

    def _wait_for_cluster(self) -> str:
        def get_started_or_ended_run() -> CdapRun | None:
            run = self._get_run()
            return run if run and (run.running_since or not run.is_active) else None

        run = self._wait_until("cluster", get_started_or_ended_run, lambda: "the run has no cluster yet")
        if not run.running_since:
            raise FusionError(self._describe_failure(run))
        return f"the run was on its cluster after {run.running_since - run.submitted_at} s"

    def _wait_for_run(self) -> str:
        def get_ended_run() -> CdapRun | None:
            run = self._get_run()
            return run if run and not run.is_active else None

        run = self._wait_until("run", get_ended_run, lambda: "the run is still active")
        self._outcome = self._deployed_stack.history.get_batch_outcome(self._name, run.arguments[BatchArgument.BATCH])
        self._failure_message = "" if run.status == "COMPLETED" else self._describe_failure(run)
        # A failed transaction leaves no load history, so only the log shows that the run reached that stage.
        if self._failure_message and not self._outcome and not re.search(r"\bpublish\b", self._failure_message):
            raise FusionError(self._failure_message)
        return "read both sources, and wrote the staging tables"

    def _check_publishing(self) -> str:
        if self._outcome is not Outcome.LOADED:
            raise FusionError(f"the transaction recorded {self._outcome or 'no outcome'}\n{self._failure_message}")
        if self._failure_message and not self._has_file_sink:
            raise FusionError(f"the transaction committed, but {self._failure_message}")
        return "the transaction committed"

    def _check_file_sink(self) -> str:
        if self._failure_message:
            raise FusionError(self._failure_message)
        return "moved the file sink's output to the output bucket"

    def _wait_for_result(self) -> str:
        result = self._wait_until("ledger", self._get_result, lambda: "the function did not record the result")
        if result.status is not ItemStatus.LOADED:
            raise FusionError(f"the function recorded the upload as {result.status}: {result.message}")
        return f"the function recorded {result.record_count} records, {result.rejected_count} rejected"

    def _compare_results(self) -> str:
        storage, bucket = self._deployed_stack.storage, self._target.output_bucket
        part_names = [
            stored_object.name
            for stored_object in storage.list_objects(bucket, f"{self._name}/")
            if "/part-" in stored_object.name
        ]
        texts = [content[0] for name in part_names if (content := storage.read_text(bucket, name))]
        actual = pipeline.read_results(self._compiled, self._target, self._deployed_stack.run_query, texts)
        if differences := list(pipeline.find_differences(self._expected_results, actual)):
            raise FusionError("\n".join([f"{len(differences)} difference(s) from the local result:", *differences]))
        return f"all {sum(len(row) for rows in actual.values() for row in rows)} values equal the local result"

    def _get_result(self) -> ItemResult | None:
        return next(iter(self._deployed_stack.ledger.list_results(self._name)), None)

    def _get_run(self) -> CdapRun | None:
        """Return the test's run, skipping any that an instance at its run limit rejected. Dispatch restarts those."""
        return next((run for run in self._cdap.list_runs(self._name) if run.status != "REJECTED"), None)

    def _describe_failure(self, run: CdapRun) -> str:
        """Format the status of `run` with an excerpt of its log, since cleanup deletes the log with the pipeline."""
        self._deployed_stack.clock.sleep(POLL_SECONDS)  # the log lags behind the status
        lines = []
        for line in self._cdap.get_logs(self._name, run.id):
            if line.level == "ERROR":
                lines += [line.message, *re.findall(r"(?m)^(?:Caused by: )?[\w.$]+(?:Exception|Error)\b.*", line.trace)]
        excerpt = [line[:_MAX_LOG_LINE_LENGTH] for line in dict.fromkeys(lines)][:_MAX_LOG_LINES]
        return "\n".join([f"run {run.id} ended as {run.status}", *excerpt])

    def _wait_until[T](self, step: str, get_result: Callable[[], T | None], describe_state: Callable[[], str]) -> T:
        clock = self._deployed_stack.clock
        deadline = clock.now() + _TIMEOUT_MINUTES[step] * 60
        while not (result := get_result()):
            if clock.now() > deadline:
                raise FusionError(f"timed out after {_TIMEOUT_MINUTES[step]} minutes: {describe_state()}")
            clock.sleep(POLL_SECONDS)
        return result
