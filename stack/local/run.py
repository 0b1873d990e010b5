"""One local run: ingest the files, execute the pipeline's JSON, and read the result of its publishing transaction."""

import shutil
import time
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from pathlib import Path

from fusion_runtime.contract.batch import FAILED_OUTCOMES, Batch, Outcome
from fusion_runtime.contract.runtime_arguments import validate_arguments
from stack.cdap.graph import StageType, read_graph
from stack.cdap.start_time import START_TIME_ARGUMENT
from stack.compiler.models import CompiledPipeline, TableName
from stack.compiler.project import LOCAL_TARGET
from stack.compiler.publish.control_tables import build_history_tables
from stack.engine.database import Database
from stack.engine.errors import SqlExecutionError
from stack.engine.executor import Engine
from stack.engine.plugins.context import RunContext
from stack.engine.plugins.registry import PLUGINS
from stack.engine.relation import Relation
from stack.errors import DataError, FusionError, format_unknown_name
from stack.local import publish_results
from stack.local.corrections import AlreadyCorrectedError
from stack.local.data_guard import LocalDataGuard
from stack.local.input_files import InputFileError, PipeBuffers
from stack.local.object_store import LocalObjectStore
from stack.local.pending_batches import PendingBatches
from stack.local.progress import show_progress
from stack.local.run_history import FAILED_OUTCOME, INVALID_FILE_OUTCOME, LocalRunResult, save_run
from stack.local.stage_overrides import create_stage_overrides, format_override_hint, resolve_input_files
from stack.local.table_migration import create_tables, fill_lookup_tables, find_tables_to_recreate, use_shadow_tables
from stack.local.uploads import RunUploads
from stack.local.warehouse import LocalWarehouse
from stack.local.workspace import Workspace


@dataclass(frozen=True)
class LocalRunOptions:
    files: Mapping[str, Path] = field(default_factory=dict)  # by stage
    arguments: Mapping[str, str] = field(default_factory=dict)
    retained_stages: Collection[str] = ()  # stages whose rows are read after the run
    skipped_stages: Collection[str] = ()
    truncate: bool = False  # empties the appended and upserted tables in the load's transaction
    allow_shrink: bool = False  # exempts the load from `max_shrink`
    allow_loss: bool = False  # exempts the load from the data guard


def run_pipeline(
    pipeline: CompiledPipeline,
    workspace: Workspace,
    files: Mapping[str, Path] | None = None,
    arguments: Mapping[str, str] | None = None,
) -> LocalRunResult:
    """Run `pipeline` and return its recorded result, even if a file is rejected or a stage fails.

    Raise `FusionError` if the run cannot start.
    """
    attempt = LocalAttempt(pipeline, workspace, LocalRunOptions(files or {}, arguments or {}))
    with workspace.open_for_writing() as db:
        return attempt.run(db)


class LocalAttempt:
    """One execution of a pipeline in a workspace."""

    def __init__(self, pipeline: CompiledPipeline, workspace: Workspace, options: LocalRunOptions) -> None:
        """Validate `options` before the workspace is opened."""
        if pipeline.document is None:
            raise FusionError(f"'{pipeline.name}' runs on Dataprep, so it cannot run locally")
        self.pipeline, self.workspace, self.options = pipeline, workspace, options
        self.graph = read_graph(pipeline.document)
        self.files = resolve_input_files(pipeline, self.graph, options.files)
        self.relations: Mapping[str, Relation] = {}
        stages_with_rows = [stage.name for stage in self.graph.stages if stage.type != StageType.ACTION]
        for name in options.retained_stages:
            if name not in stages_with_rows:
                raise FusionError(format_unknown_name("stage", name, stages_with_rows))
        if options.truncate and not (pipeline.route.can_rebuild and pipeline.route.publishes):
            raise FusionError(
                f"--fresh cannot empty the tables of '{pipeline.name}': they are shared, `existing` or raw sinks"
            )
        user_arguments = {name: value for name, value in options.arguments.items() if name != START_TIME_ARGUMENT}
        if pipeline.route.publishes and (
            errors := validate_arguments(user_arguments, pipeline.route.argument_defaults)
        ):
            raise FusionError("\n".join(errors))
        self._pending_batches = PendingBatches(workspace, pipeline.name)
        self._failed_after_publishing = False
        self._row_counts: dict[TableName, int] = {}  # of the replaced tables, before the load
        self._pipe_buffers = PipeBuffers(self.files)

    def run(self, db: Database, now: datetime | None = None) -> LocalRunResult:
        pipeline, start_time, now = self.pipeline, time.monotonic(), now or datetime.now(UTC)
        epoch, newest_upload_micros = 0, 0
        if pipeline.route.publishes:
            create_tables(db, build_history_tables(LOCAL_TARGET))
            epoch, newest_upload_micros = publish_results.get_last_load_position(db, pipeline.name)
        self._guard = LocalDataGuard(pipeline, self.workspace, db)
        self._samples_only = self._has_only_sample_input()
        guard_notes = self._check_spec_changes()
        # The upload must sort after every earlier one, even if the clock has been set back.
        upload_micros = max(int(now.timestamp() * 1e6), newest_upload_micros + 1)
        run = LocalRunResult(pipeline.name, f"{now:%Y%m%d_%H%M%S_%f}", now.isoformat(timespec="seconds"))
        run.files = {name: str(path) for name, path in self.files.items()}
        self.files = self._pipe_buffers.write_files(self.workspace.scratch_directory)
        with ExitStack() as open_files:
            uploads = RunUploads(pipeline, self.workspace, upload_micros, open_files)
            try:
                uploads.ingest_files(db, self.files, self.options.truncate)
                file_sizes = {name: path.stat().st_size for name, path in self.files.items()} | uploads.file_sizes
                db.configure_for_input_size(sum(file_sizes.values()))
                self._execute_stages(db, run, uploads, epoch + self.options.truncate)
            except AlreadyCorrectedError as empty_correction:
                run.outcome, run.reason = Outcome.ALREADY_LOADED, str(empty_correction)
            except InputFileError as file_error:
                run.outcome, run.reason = INVALID_FILE_OUTCOME, file_error.reason
            except DataError as error:
                run.outcome, run.reason = FAILED_OUTCOME, self._format_masked_error(error)
            run.notes[:0] = uploads.notes
            self._apply_publish_result(db, run, uploads)
        if run.tables or (run.outcome == Outcome.ALREADY_LOADED and self.options.allow_loss):
            self._guard.record_load(samples_only=self._samples_only, is_truncated=self.options.truncate)
            run.notes += guard_notes
        else:
            self._guard.discard_intent()
        run.duration_seconds = round(time.monotonic() - start_time, 3)
        save_run(self.workspace, run)
        return run

    def _has_only_sample_files(self) -> bool:
        samples = [source.sample.resolve() for source in self.pipeline.sources if source.sample]
        return all(path.resolve() in samples for path in self.files.values())

    def _has_only_sample_input(self) -> bool:
        """Return whether each source reads its sample, or a local table that holds only sample rows."""
        kinds = {source.kind for source in self.pipeline.sources if source.name not in self.files}
        tables = [table.name for table in self.pipeline.tables if kinds and table.role == "source"]
        return (
            self._has_only_sample_files() and kinds <= {"table"} and all(map(self._guard.has_only_sample_rows, tables))
        )

    def _check_spec_changes(self) -> list[str]:
        """Raise if the data guard blocks the load, and otherwise return the notes to print if it succeeds.

        If only sample rows are affected, set `truncate` instead of raising.
        """
        if self.options.truncate or self.options.allow_loss or not (impacts := self._guard.impacts):
            return []
        can_rebuild = self.pipeline.route.can_rebuild
        sinks = [table.name for table in self.pipeline.tables if table.role == "sink"]
        if not (self._samples_only and all(map(self._guard.has_only_sample_rows, sinks))):
            fresh_option = f"--fresh to empty the tables of '{self.pipeline.name}' first, or " if can_rebuild else ""
            remedy = f"Undo the change, or repeat `fusion run` with {fresh_option}--allow-loss to accept that."
            raise FusionError("\n".join(["The spec has changed since the last load.", *impacts, remedy]))
        if not can_rebuild:
            return [f"Warning: {impact}" for impact in impacts]
        self.options = replace(self.options, truncate=True)
        return ["The spec has changed and its tables held only sample rows, so they were emptied first."]

    def _execute_stages(self, db: Database, run: LocalRunResult, uploads: RunUploads, epoch: int) -> None:
        pipeline, options = self.pipeline, self.options
        is_on_samples = bool(self.files) and self._has_only_sample_files()
        batch = Batch(run.attempt_id, (), uploads.newest_upload_id, run.started_at[:10], epoch)
        batch = replace(batch, allow_shrink=options.allow_shrink or is_on_samples)
        arguments = {**dict(pipeline.route.arguments), **batch.build_arguments(run.attempt_id), **options.arguments}
        warehouse = LocalWarehouse(db, LOCAL_TARGET.staging_dataset)
        context = RunContext(
            db, LocalObjectStore(self.workspace), warehouse, self.workspace.scratch_directory, arguments
        )
        overrides = create_stage_overrides(
            pipeline, self.graph, self.files, uploads.input_files, options.skipped_stages, self.workspace
        )
        if pipeline.publish_stage:
            # Checking the generated script would transpile every branch, and a run executes only a few.
            unchecked_plugin = replace(PLUGINS["BigQueryExecute", StageType.ACTION], check=lambda stage_context: None)
            overrides.setdefault(pipeline.publish_stage, unchecked_plugin)
        engine = Engine(self.graph, context, overrides, options.retained_stages, format_override_hint)
        self.relations = engine.relations
        changed_tables = find_tables_to_recreate(db, pipeline.tables, options.truncate)
        create_tables(db, [requirement for requirement in pipeline.tables if requirement not in changed_tables])
        engine.check_stages()
        try:
            with show_progress(lambda: _format_progress(engine, uploads)), engine.run_post_actions_on_exit():
                engine.run_data_stages()
                batch = self._mark_pending(db, replace(batch, files=uploads.list_batch_files()))
                arguments.update(batch.build_arguments(run.attempt_id))
                uploads.archive_primary_file(has_rejects=any(stage.rejected_count for stage in engine.stage_metrics))
                self._guard.record_intent(samples_only=self._samples_only)
                fill_lookup_tables(db, pipeline.tables, engine.relations)
                self._row_counts = publish_results.count_replaced_rows(db, pipeline) if not is_on_samples else {}
                with use_shadow_tables(db, changed_tables, self._row_counts, run.notes):
                    engine.run_final_actions()
            run.outcome = Outcome.LOADED
            self._complete_pending(db, run, batch)
        finally:
            self._failed_after_publishing = run.has_failed and engine.current_stage_name != pipeline.publish_stage
            shutil.rmtree(
                self.workspace.resolve_uri(f"gs://{LOCAL_TARGET.temporary_bucket}/attempts"), ignore_errors=True
            )
            run.stages = [stage for stage in engine.stage_metrics if stage.name not in pipeline.format_check_stages]
            run.rejected_count = sum(stage.rejected_count for stage in run.stages)
            run.outputs = self._list_output_files([self.workspace.resolve_uri(uri) for uri in context.output_uris])

    def _mark_pending(self, db: Database, batch: Batch) -> Batch:
        """Return the batch to publish: a pending batch with the same content, or else `batch`, now marked as
        pending.
        """
        if not (self.pipeline.route.publishes and self.pipeline.route.has_post_publish_steps):
            return batch
        if self.pipeline.route.skips_duplicates and (
            pending_batch_id := self._pending_batches.find_same_content(db, batch)
        ):
            return replace(batch, id=pending_batch_id, day=date.fromisoformat(pending_batch_id[:8]).isoformat())
        self._pending_batches.add(batch.id)
        return batch

    def _complete_pending(self, db: Database, run: LocalRunResult, batch: Batch) -> None:
        """Clear the pending markers after all steps have succeeded, except where other content still lacks its output
        files.
        """
        pipeline_config = self.pipeline.route
        if not (pipeline_config.publishes and pipeline_config.has_post_publish_steps):
            return
        if batch.id != run.attempt_id:
            run.notes.append(f"Completed the steps that run {batch.id} left unfinished.")
        self._pending_batches.remove(batch.id)
        for digest, pending_batch_id in self._pending_batches.get_committed_batch_ids(db, batch.epoch).items():
            if pipeline_config.writes_directories and digest not in (file.digest for file in batch.files):
                run.notes.append(f"Run {pending_batch_id} did not write its output files; run its input file again.")
            else:
                self._pending_batches.remove(pending_batch_id)

    def _apply_publish_result(self, db: Database, run: LocalRunResult, uploads: RunUploads) -> None:
        """Update `run` from the load records, which are authoritative: a run can fail after its load has committed."""
        publish_result = (
            publish_results.open_load_history(db).get_attempt_result(self.pipeline.name, run.attempt_id)
            if self.pipeline.route.publishes
            else None
        )
        if not publish_result:
            run.loaded_count = 0 if run.has_failed else publish_results.count_written_rows(self.graph, run)
            return
        outcome, loaded_count = publish_result
        uploads.prune_archive(outcome, self.options.truncate)
        if outcome == Outcome.LOADED:
            sinks = [requirement for requirement in self.pipeline.tables if requirement.role == "sink"]
            if "append" in (requirement.mode for requirement in sinks) and publish_results.is_duplicate(
                db, self.pipeline, run.attempt_id
            ):
                appended_tables = ", ".join(
                    str(requirement.name) for requirement in sinks if requirement.mode == "append"
                )
                run.notes.append(f"The same content is in {appended_tables} already, so it was not appended again.")
                sinks = [requirement for requirement in sinks if requirement.mode != "append"]
            run.tables = [str(requirement.name) for requirement in sinks]
            run.notes += publish_results.describe_shrinkage(db, self._row_counts)
            run.loaded_count = loaded_count if run.tables else publish_results.count_written_rows(self.graph, run)
        elif outcome in FAILED_OUTCOMES or not self._failed_after_publishing:
            self._pending_batches.remove(run.attempt_id)
            run.outcome = outcome
            run.reason = publish_results.describe_outcome(db, self.pipeline, run)

    def _list_output_files(self, paths: list[Path]) -> list[str]:
        """Return the pipeline's own output files, followed by its non-empty reject files."""
        errors_directory = self.workspace.resolve_uri(f"gs://{LOCAL_TARGET.errors_bucket}")
        sink_paths = [path for path in paths if not path.is_relative_to(errors_directory) and path.exists()]
        reject_paths = [
            path for path in paths if path.is_relative_to(errors_directory) and path.exists() and path.stat().st_size
        ]
        return [str(path) for path in sink_paths + reject_paths]

    def _format_masked_error(self, error: DataError) -> str:
        return (
            error.format_masked_message()
            if self.pipeline.sensitive_columns and isinstance(error, SqlExecutionError)
            else str(error)
        )


def _format_progress(engine: Engine, uploads: RunUploads) -> str:
    active_files = [
        input_file
        for input_file in uploads.input_files.values()
        if input_file.ingested_file.record_count and input_file.get_read_fraction() < 1
    ]
    return engine.current_stage_name + "".join(
        f": {input_file.get_read_fraction():.0%} of its file" for input_file in active_files[:1]
    )
