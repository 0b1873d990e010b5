"""A model of the publishing transaction and of the queries on its records, for rows of `key`, `note` and `amount`.

It exists for speed. `CheckedWarehouse` compares each of its results with that of the generated SQL on DuckDB.
"""

import time
from collections import Counter, defaultdict
from itertools import dropwhile
from types import SimpleNamespace

from fusion_runtime.clients.errors import ServiceError
from fusion_runtime.clients.load_history import FileLoad, LoadHistory
from fusion_runtime.contract.batch import Outcome
from fusion_runtime.contract.staged_schema import UPLOAD_ID_LENGTH, get_staged_argument_name
from stack.compiler.project import LOCAL_TARGET
from stack.compiler.publish.control_tables import build_history_tables
from stack.local.table_migration import create_tables
from tests.support.execution import create_staging_dataset, execute_document

MAX_REJECT_RATIO = 0.5


def is_valid_amount(amount):
    return amount.isdigit()


def get_table_modes(pipeline):
    """Map each of the pipeline's table names to its load mode. A pipeline has one table per mode."""
    flags = {"append": pipeline.appends, "replace": pipeline.replaces, "upsert": pipeline.upserts}
    modes = [mode for mode, is_set in flags.items() if is_set] or ["upsert"]
    return {pipeline.name if len(modes) == 1 else f"{pipeline.name}_{mode}": mode for mode in modes}


class ModelWarehouse:
    """In-memory tables and load history.

    Without `has_checks`, publishing also loads repeated and stale batches. Without `has_shadow_tables`, a
    rebuild writes the live tables.
    """

    def __init__(self, has_checks=True, has_shadow_tables=True):
        self.has_checks, self.has_shadow_tables = has_checks, has_shadow_tables
        self.get_time, self.commit_times = time.time, {}
        # By name; a shadow table's key is (name, epoch).
        self.tables, self.positions = defaultdict(list), defaultdict(dict)
        self.loads, self.files, self.rejects = defaultdict(list), defaultdict(list), defaultdict(list)

    def publish(self, pipeline, arguments, files, rows):
        self.commit_times[arguments["fusion.batch"]] = self.get_time()
        pipeline_name, batch_id, attempt_id = pipeline.name, arguments["fusion.batch"], arguments["fusion.attempt"]
        epoch, newest_upload_id, target = (
            int(arguments["fusion.epoch"]),
            arguments["fusion.newest"],
            arguments["fusion.target"],
        )
        batch_files = [file.split(":")[:3] for file in arguments["fusion.files"].split(",") if file != "-"]
        rejected_rows = [row for row in rows if not is_valid_amount(row["amount"])]
        rejected_counts = Counter(row["_upload"] for row in rejected_rows)
        committed_loads = [load for load in self.loads[pipeline_name] if load.outcome is Outcome.LOADED]
        live_epoch = self.get_live_epoch(pipeline_name)
        is_repeat = self.has_checks and any(load.batch_id == batch_id for load in committed_loads)
        is_stale = self.has_checks and any(
            load.epoch == epoch and load.newest_upload_id > newest_upload_id for load in committed_loads
        )
        loads_since_rebuild = list(
            dropwhile(lambda load: not (load.is_shadow and load.epoch == epoch), committed_loads)
        )

        file_outcomes, duplicate_ids = {}, set()
        for upload_id, record_count, digest in batch_files:
            matching_loads = (
                self.find_loaded_files(pipeline_name, epoch, [upload_id], [digest])
                if self.has_checks and pipeline.appends and digest
                else []
            )
            if matching_loads:
                duplicate_ids.add(upload_id)
            if any(
                pipeline.skips_duplicates or load.upload_id.startswith(upload_id[:UPLOAD_ID_LENGTH])
                for load in matching_loads
            ):
                file_outcomes[upload_id] = Outcome.ALREADY_LOADED
            elif rejected_counts[upload_id] > MAX_REJECT_RATIO * int(record_count):
                file_outcomes[upload_id] = Outcome.OVER_BUDGET
        is_complete = loads_since_rebuild and all(load.is_shadow for load in loads_since_rebuild)
        cases = [
            (is_repeat, Outcome.ALREADY_LOADED),
            (
                self.has_checks and (live_epoch > epoch or (target != "live" and live_epoch == epoch)),
                Outcome.SUPERSEDED,
            ),
            (target == "switch", Outcome.LOADED if is_complete else Outcome.SUPERSEDED),
            (pipeline.batching == "newest" and is_stale, Outcome.SUPERSEDED),
            (Outcome.OVER_BUDGET in file_outcomes.values(), Outcome.OVER_BUDGET),
            (file_outcomes, Outcome.ALREADY_LOADED),
            (
                pipeline.replaces and not is_stale and batch_files and len(rows) == len(rejected_rows),
                Outcome.TOO_FEW_ROWS,
            ),
        ]
        outcome = next((outcome for is_applicable, outcome in cases if is_applicable), Outcome.LOADED)

        for name, mode in get_table_modes(pipeline).items() if outcome is Outcome.LOADED else ():
            valid_rows = [row for row in rows if is_valid_amount(row["amount"])]
            table = (name, epoch) if target == "shadow" else name
            if target == "switch" or (target == "live" and live_epoch < epoch):
                self._copy_shadow_table(name, epoch)
            if target != "switch" and not (mode == "replace" and is_stale):
                self._load_rows(
                    table, mode, [row for row in valid_rows if mode != "append" or row["_upload"] not in duplicate_ids]
                )
            if target == "shadow" and not self.has_shadow_tables:
                self._copy_shadow_table(name, epoch)
        self.loads[pipeline_name].append(
            SimpleNamespace(
                batch_id=batch_id,
                epoch=epoch,
                newest_upload_id=newest_upload_id,
                outcome=outcome,
                is_shadow=target == "shadow",
            )
        )
        has_file_outcomes = any(upload_id in file_outcomes for upload_id, _, digest in batch_files if digest)
        has_file_outcomes = has_file_outcomes and not is_repeat and outcome is not Outcome.SUPERSEDED
        for upload_id, record_count, digest in batch_files:
            file_outcome = file_outcomes.get(upload_id, Outcome.HELD_BACK) if has_file_outcomes else outcome
            load = FileLoad(
                upload_id, batch_id, attempt_id, digest, file_outcome, int(record_count), rejected_counts[upload_id]
            )
            self.files[pipeline_name].append((epoch, load))
        if not is_repeat:
            self.rejects[pipeline_name] += [(attempt_id, row) for row in rejected_rows]
        return outcome

    def _copy_shadow_table(self, name, epoch):
        self.tables[name], self.positions[name] = list(self.tables[name, epoch]), dict(self.positions[name, epoch])

    def _load_rows(self, name, mode, rows):
        table, positions = self.tables[name], self.positions[name]
        if mode == "replace":
            table.clear()
        for row in rows:
            if mode == "upsert":
                position = (row["_upload"][:UPLOAD_ID_LENGTH], row["_record"])
                if position < positions.get(row["key"], ()):
                    continue
                positions[row["key"]] = position
                table[:] = [existing_row for existing_row in table if existing_row[0] != row["key"]]
            table.append((row["key"], row["note"], int(row["amount"])))

    def get_live_epoch(self, pipeline_name):
        loads = [load for load in self.loads[pipeline_name] if load.outcome is Outcome.LOADED and not load.is_shadow]
        return max((load.epoch for load in loads), default=0)

    def list_loaded_files(self, pipeline_name, epoch):
        return [
            load
            for load_epoch, load in self.files[pipeline_name]
            if load_epoch == epoch and load.outcome is Outcome.LOADED
        ]

    def get_last_untracked_load_micros(self, pipeline_name, epoch):
        tracked_batch_ids = {
            load.batch_id for _, load in self.files[pipeline_name] if load.digest and not load.record_count
        }
        loaded_batch_ids = {
            load.batch_id
            for load in self.loads[pipeline_name]
            if load.outcome is Outcome.LOADED and load.epoch == epoch
        }
        return max(
            (int(self.commit_times[batch_id] * 1e6) for batch_id in loaded_batch_ids - tracked_batch_ids), default=0
        )

    def get_batch_outcome(self, pipeline_name, batch_id):
        outcomes = [load.outcome for load in self.loads[pipeline_name] if load.batch_id == batch_id]
        return Outcome.LOADED if Outcome.LOADED in outcomes else next(reversed(outcomes), None)

    def list_batch_files(self, pipeline_name, batch_id):
        return [load for _, load in self.files[pipeline_name] if load.batch_id == batch_id]

    def find_loaded_files(self, pipeline_name, epoch, upload_ids, digests=()):
        loads = self.list_loaded_files(pipeline_name, epoch)
        return [load for load in loads if load.upload_id in upload_ids or load.digest in digests]

    def get_loaded_upload_ids(self, pipeline_name):
        return {load.upload_id for _, load in self.files[pipeline_name] if load.outcome is Outcome.LOADED}

    def find_rejected_records(self, pipeline_name, load, record_numbers):
        rows = [row for attempt_id, row in self.rejects[pipeline_name] if attempt_id == load.attempt_id]
        return {row["_record"] for row in rows if row["_upload"] == load.upload_id and row["_record"] in record_numbers}


class CheckedWarehouse(ModelWarehouse):
    """A model that also runs each compiled pipeline on the local engine, and each query as the function's SQL."""

    def __init__(self, workspace, manifest, compiled_pipelines):
        super().__init__()
        self.workspace, self.compiled_pipelines, self.coverage = workspace, compiled_pipelines, Counter()
        self._history = LoadHistory.from_bigquery(manifest, self.execute_query)
        with workspace.open_for_writing() as db:
            create_staging_dataset(db)
            create_tables(
                db,
                [
                    *build_history_tables(LOCAL_TARGET),
                    *(table for pipeline in compiled_pipelines.values() for table in pipeline.tables),
                ],
            )

    def execute_query(self, sql):
        with self.workspace.open_for_reading() as db:
            return db.execute_bigquery(sql)

    def publish(self, pipeline, arguments, files, rows):
        outcome = super().publish(pipeline, arguments, files, rows)
        if compiled_pipeline := self.compiled_pipelines.get(pipeline.name):
            directory = self.workspace.directory / "staged" / arguments["fusion.attempt"]
            directory.mkdir(parents=True, exist_ok=True)
            for index, data in enumerate(files):
                (directory / f"{index}.parquet").write_bytes(data)
            [source] = compiled_pipeline.route.sources
            path = f"{directory}/{{{','.join(f'{index}.parquet' for index in range(len(files)))}}}"
            run = execute_document(
                compiled_pipeline.document,
                arguments | {get_staged_argument_name(source.name, source.file_schema): path},
                self.workspace,
            )
            assert bool(run.error) == (outcome in (Outcome.OVER_BUDGET, Outcome.TOO_FEW_ROWS)), (outcome, run.error)
            for name in get_table_modes(pipeline):
                table = self.execute_query(f"SELECT key, note, amount FROM shop.{name}")
                assert sorted(tuple(row.values()) for row in table) == sorted(self.tables[name])
            self.check_query("list_batch_files", pipeline.name, arguments["fusion.batch"])
            self.coverage.update([outcome, *(load.outcome for _, load in self.files[pipeline.name][-len(files) :])])
        return outcome

    def check_query(self, method_name, pipeline_name, *arguments):
        model_result = getattr(self, method_name)(pipeline_name, *arguments)
        if pipeline_name in self.compiled_pipelines:
            sql_result = getattr(self._history, method_name)(pipeline_name, *arguments)
            # Files of one transaction share a timestamp, so their order is undefined.
            sorted_results = [
                sorted(value, key=repr) if isinstance(value, list) else value for value in (sql_result, model_result)
            ]
            assert sorted_results[0] == sorted_results[1], method_name
            self.coverage[method_name] += 1


class SimulatedHistory:
    """A fake `LoadHistory`, with injected call faults."""

    def __init__(self, timeline, warehouse, on_violation):
        self._timeline, self._warehouse, self._on_violation = timeline, warehouse, on_violation

    def __getattr__(self, method_name):
        def run_query(*arguments):
            if isinstance(self._warehouse, CheckedWarehouse):
                try:
                    self._warehouse.check_query(method_name, *arguments)
                except Exception as error:
                    # If raised, the function would handle it as a transient error.
                    self._on_violation(f"the model and the SQL differ: {error!r}")
            return getattr(self._warehouse, method_name)(*arguments)

        return lambda *arguments: self._timeline.simulate_call(
            lambda: run_query(*arguments), ServiceError("BigQuery: 503")
        )
