"""A seeded sequence of uploads, operator commands and faults, and the invariants of its final state.

The expected tables are computed from the uploaded text alone, independently of the ledger and of publishing.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from random import Random

from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.dispatch.periodic_tasks import SCAN_DELAY_SECONDS
from fusion_runtime.ledger.items import UNSUCCESSFUL_STATUSES, ItemStatus, ObjectVersion, QueueItemKind
from fusion_runtime.ledger.state import DispatchState, SchedulerState
from stack.errors import FusionError
from stack.operate import queue_commands
from stack.operate.rebuild_plan import plan_rebuild
from tests.fakes.simulated.runner import POISON_VALUE
from tests.fakes.simulated.warehouse import get_table_modes, is_valid_amount
from tests.support.simulation.simulator import FILE_SCHEMA, UPLOAD_BUCKET, Simulation, build_csv, build_pipeline

# The maximum probability of each fault: per call, per start or run, or per event.
MAX_FAULT_RATES = {
    "crash": 0.01,
    "stall": 0.01,
    "5xx": 0.02,
    "response lost": 0.02,
    "write sent twice": 0.1,
    "429": 0.3,
    "start response lost": 0.4,
    "listed late": 0.5,
    "run rejected": 0.1,
    "orphaned run": 0.3,
    "run fails": 0.4,
    "run hangs": 0.15,
    "commits after run ends": 0.2,
    "fails after publishing": 0.3,
    "event lost": 0.3,
    "event late": 0.5,
    "event repeated": 0.6,
}
DOWNSTREAM_PIPELINE = PipelineConfig("downstream", replaces=True, timeout_seconds=600)


@dataclass
class Upload:
    version: ObjectVersion
    rows: list[list[str]]  # with all corrections applied; empty for a file with an invalid header
    is_originally_valid: bool = True

    @property
    def valid_rows(self):
        return [(key, note, int(amount)) for key, note, amount in self.rows if is_valid_amount(amount)]

    @property
    def can_load(self):
        is_within_threshold = 2 * len(self.valid_rows) >= len(self.rows)
        return bool(self.rows) and is_within_threshold and all(POISON_VALUE not in row for row in self.rows)


class Scenario:
    def __init__(self, seed, warehouse=None):
        self.random = random = Random(seed)
        modes = random.sample(
            ["append", "append", "replace", "upsert", "mixed", "dataprep"], random.choice([1, 1, 2, 3])
        )
        settings = {"max_attempts": random.randint(1, 3), "has_post_publish_steps": random.random() < 0.25}
        settings["writes_directories"] = settings["has_post_publish_steps"]
        pipelines = [build_pipeline(mode, **settings) for mode in dict.fromkeys(modes)]
        self.uploads = {pipeline.name: [] for pipeline in pipelines}
        if random.random() < 0.3:
            pipelines.append(replace(DOWNSTREAM_PIPELINE, after=(pipelines[0].name,)))
        self.simulation = Simulation(
            *pipelines, seed=seed, max_runs=random.randint(1, 2), warehouse=warehouse, tick_seconds=(20, 400)
        )
        self.simulation.storage.page_size = random.choice([3, 1000])
        # Counts the injected faults and the operator's actions, by name.
        self.coverage = self.simulation.timeline.fault_counts
        self._sequence = iter(range(1000))

    def run(self):
        simulation, random = self.simulation, self.random
        for pipeline_name in self.uploads:
            self._put_preexisting_files(pipeline_name)
        simulation.timeline.fault_rates = {
            name: random.uniform(0, max_rate) for name, max_rate in MAX_FAULT_RATES.items() if random.random() < 0.6
        }
        actions = [self._upload_file] * 8 + [self._upload_correction] * 7
        actions += [self._pause_pipeline, self._resume_pipeline, self._resume_pipeline, self._request_backfill]
        actions += [self._request_rebuild, self._request_rebuild, self._retry_failures, self._change_spec]
        for _ in range(random.randint(6, 24)):
            random.choice(actions)(simulation.manifest.find_pipeline(random.choice(list(self.uploads))))
            simulation.run_for(random.choice([0, 0, 0.5, 30, 200, 600]))
        simulation.run_for(random.uniform(0, 1500))

        simulation.timeline.fault_rates = {}
        for pipeline in simulation.manifest.pipelines:
            self._resume_pipeline(pipeline)
            if pipeline.sources:
                self._request_backfill(pipeline)
        while simulation.deployed.ledger.read_state(SchedulerState).scan_cursor.since < self._last_upload_time:
            simulation.run_for(SCAN_DELAY_SECONDS)
        simulation.run_until_idle()
        for pipeline in simulation.manifest.pipelines:
            self._retry_failures(pipeline)
        simulation.run_until_idle()
        self._check_final_state()
        return self

    @property
    def _last_upload_time(self):
        versions = self.simulation.storage.buckets.list_objects(UPLOAD_BUCKET)
        return max((version.created / 1e6 + 1 for version in versions), default=0)

    def _put_preexisting_files(self, pipeline_name):
        for _ in range(self.random.choice([0, 0, 2])):
            rows, number = self._generate_rows(["1", "2"]), next(self._sequence)
            content = build_csv(*map(",".join, rows))
            version = self.simulation.put_object(f"{pipeline_name}/old{number}.csv", content, 86400 - number)
            self.uploads[pipeline_name].append(Upload(version, rows))

    def _generate_rows(self, amounts):
        return [[self.random.choice("abcd"), f"cell{next(self._sequence)}", amount] for amount in amounts]

    def _upload_file(self, pipeline):
        uploads, random = self.uploads[pipeline.name], self.random
        amounts = random.choice([["1"], ["1", "2"], ["1", "x", "3", "y"], ["1", "x", "3", "y", "5", "z"]])
        rows = self._generate_rows(amounts)
        valid_contents = [upload.rows for upload in uploads if upload.can_load and upload.is_originally_valid]
        if (sample := random.random()) < 0.15 and valid_contents:
            rows = random.choice(valid_contents)
        elif sample > 0.75 and sum(not upload.can_load for upload in uploads) < 2:
            rows = random.choice(
                [[], self._generate_rows(["1", "x", "y", "z"]), self._generate_rows(["1", POISON_VALUE])]
            )
        name = "same" if random.random() < 0.3 else f"r[{next(self._sequence)}]"
        content = build_csv(*map(",".join, rows)) if rows else "another,header\n1,2\n"
        version = self._upload_with_event_faults(f"{pipeline.name}/{name}.csv", content)
        uploads.append(Upload(version, rows, all(is_valid_amount(row[2]) for row in rows)))

    def _upload_with_event_faults(self, name, content):
        timeline = self.simulation.timeline
        delays = [self.random.uniform(0, 1500) if timeline.should_inject("event late") else 0]
        if timeline.should_inject("event repeated"):
            delays.append(self.random.choice([delays[0], self.random.uniform(0, 1500)]))
        return self.simulation.upload(name, content, [] if timeline.should_inject("event lost") else delays)

    def _upload_correction(self, pipeline):
        ids_with_rejects = {row["_upload"] for _, row in self.simulation.warehouse.rejects[pipeline.name]}
        candidates = [upload for upload in self.uploads[pipeline.name] if upload.version.id in ids_with_rejects]
        # A pipeline that both replaces and appends does not accept corrections.
        if not candidates or pipeline.name == "mixed":
            return
        upload = self.random.choice(candidates)
        # Some of these may be corrected already, as when a user edits an outdated rejects file.
        rejected_numbers = [number for number, row in enumerate(upload.rows, 1) if row[2] in ("x", "y", "z", "77")]
        record_numbers = self.random.sample(rejected_numbers, self.random.randint(1, len(rejected_numbers)))
        for number in record_numbers:
            upload.rows[number - 1][2] = "77"
        correction = self.simulation.build_correction(
            upload.version, {number: ",".join(upload.rows[number - 1]) for number in record_numbers}
        )
        self._upload_with_event_faults(f"{pipeline.name}/correction{next(self._sequence)}.csv", correction)
        self.coverage["correction"] += 1

    def _pause_pipeline(self, pipeline):
        queue_commands.set_paused(self.simulation.deployed, [pipeline], paused=True)
        self.coverage["pause"] += 1

    def _resume_pipeline(self, pipeline):
        queue_commands.set_paused(self.simulation.deployed, [pipeline], paused=False)

    def _request_backfill(self, pipeline):
        deployed = self.simulation.deployed
        # Only the preexisting files, so that the reconciliation scan must find the lost events.
        items = queue_commands.list_backfill_items(deployed, pipeline, f"{pipeline.name}/old")
        queue_commands.enqueue_items(deployed, pipeline, items)
        self.coverage["backfill"] += bool(items)

    def _request_rebuild(self, pipeline):
        deployed = self.simulation.deployed
        with suppress(FusionError):
            queue_commands.enqueue_items(deployed, pipeline, [plan_rebuild(deployed, pipeline).request])
            self.coverage["rebuild"] += 1

    def _retry_failures(self, pipeline):
        deployed, results = self.simulation.deployed, self.simulation.get_results(pipeline.name).values()
        failed_ids = [result.item.id for result in results if result.status is ItemStatus.FAILED]
        if failed_ids and not pipeline.dataprep_recipe:
            # The default selection omits a failure only if every sink replaces.
            files = failed_ids if pipeline.batching == "newest" else ()
            queue_commands.enqueue_items(deployed, pipeline, queue_commands.list_retry_items(deployed, pipeline, files))

    def _change_spec(self, pipeline):
        key_field, *other_fields = FILE_SCHEMA.fields
        key_field = replace(key_field, aliases=(f"key{next(self._sequence)}",))
        source = replace(pipeline.sources[0], file_schema=replace(FILE_SCHEMA, fields=(key_field, *other_fields)))
        manifest, new_pipeline = self.simulation.manifest, replace(pipeline, sources=(source,))
        pipelines = tuple(new_pipeline if other is pipeline else other for other in manifest.pipelines)
        self.simulation.manifest = replace(manifest, pipelines=pipelines)
        self.coverage["new spec"] += 1

    def _check_final_state(self):
        simulation = self.simulation
        assert not simulation.list_state_objects("staged/"), "a staged file was not deleted"
        errors = simulation.get_events("dispatch_error")
        unexpected_errors = [entry for entry in errors if not re.search("503|stop", entry["message"])]
        assert not unexpected_errors, unexpected_errors[0]
        assert not re.search(r"cell\d", str(simulation.logs)), "a cell was logged"
        pipeline_states = simulation.deployed.ledger.read_state(DispatchState).pipeline_states
        self.coverage["switch"] += any(state.epoch for state in pipeline_states.values())
        for pipeline_name, uploads in self.uploads.items():
            results = simulation.get_results(pipeline_name)
            assert all(upload.version.id in results for upload in uploads), "an upload has no result"
            if pipeline_name == "dataprep":
                self._check_dataprep_jobs(uploads, results)
            else:
                self._check_tables(pipeline_name, uploads, results)
        if (downstream := simulation.manifest.find_pipeline("downstream")) and downstream.after != ("dataprep",):
            load_order = [name for name, _ in simulation.live_loads if name in ("downstream", *downstream.after)]
            assert load_order[-1:] in ([], ["downstream"]), "the downstream pipeline did not run after the last load"

    def _check_tables(self, pipeline_name, uploads, results):
        simulation, warehouse = self.simulation, self.simulation.warehouse
        loadable_uploads = [upload for upload in uploads if upload.can_load]
        rows = [row for upload in loadable_uploads for row in upload.valid_rows]
        expected_rows = {
            "append": set(rows),
            "upsert": {row[0]: row for row in rows}.values(),
            "replace": loadable_uploads[-1].valid_rows if loadable_uploads else [],
        }
        pipeline = simulation.manifest.find_pipeline(pipeline_name)
        for name, mode in get_table_modes(pipeline).items():
            assert sorted(warehouse.tables[name]) == sorted(expected_rows[mode]), f"{name} has the wrong rows"
        if pipeline.has_post_publish_steps and pipeline.batching != "newest":
            loads = warehouse.list_loaded_files(pipeline_name, warehouse.get_live_epoch(pipeline_name))
            assert {load.batch_id for load in loads} <= simulation.completed_batch_ids, "a step is still pending"
            assert not simulation.list_state_objects(f"pending/{pipeline_name}/"), "a pending retry was not deleted"
        for upload in uploads:
            statuses = {result.status for result in results.values() if result.item.upload_id == upload.version.id}
            if upload.can_load:
                assert statuses - set(UNSUCCESSFUL_STATUSES), "a valid file is recorded as failed"
            else:
                allowed_statuses = {ItemStatus.FAILED, ItemStatus.REFUSED, ItemStatus.SUPERSEDED}
                assert statuses <= allowed_statuses, "an invalid file is recorded as loaded"
        corrections = [result for result in results.values() if result.item.kind is QueueItemKind.CORRECTION]
        assert all(result.status is not ItemStatus.REFUSED for result in corrections)

    def _check_dataprep_jobs(self, uploads, results):
        for name in {upload.version.name for upload in uploads}:
            job_count = sum(f"dataprep/{run.arguments['FileName']}" == name for run in self.simulation.dataprep.runs)
            statuses = [result.status for result in results.values() if result.item.label == name]
            max_job_count = sum(map(statuses.count, (ItemStatus.LOADED, ItemStatus.FAILED, ItemStatus.UNKNOWN)))
            assert statuses.count(ItemStatus.LOADED) <= job_count <= max_job_count, "a Dataprep job was repeated"
