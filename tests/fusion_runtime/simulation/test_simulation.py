"""Seeded fault scenarios against the real ingestion, dispatch and operating code. A failure reports its seed."""

from collections import Counter
from dataclasses import replace

import pytest

from fusion_runtime.contract.batch import Outcome
from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.dispatch import transitions
from fusion_runtime.dispatch.dispatcher import Dispatcher
from fusion_runtime.ledger.items import ItemStatus
from fusion_runtime.ledger.state import DispatchState
from stack.compiler.project import compile_project
from stack.local.workspace import Workspace
from tests.fakes.simulated.warehouse import CheckedWarehouse, ModelWarehouse
from tests.support.projects import write_specs
from tests.support.simulation.scenario import MAX_FAULT_RATES, Scenario
from tests.support.simulation.simulator import Simulation, build_csv, build_manifest, build_pipeline

SPEC_TEMPLATE = """
sources:
  rows:
    upload: {0}/*.csv
    columns: {{key: string, note: string, amount: long}}
sinks:
  - {{table: shop.{0}, mode: {0}{1}}}
"""


def run_scenario(seed, warehouse=None):
    try:
        return Scenario(seed, warehouse).run()
    except Exception as error:
        error.add_note(f"seed {seed}")
        raise


def iter_violations(create_warehouse=ModelWarehouse):
    for seed in range(200):
        try:
            run_scenario(seed, create_warehouse())
        except AssertionError as violation:
            yield str(violation).splitlines()[0]


@pytest.fixture
def checked_warehouse_factory(tmp_path):
    specs = {
        mode: SPEC_TEMPLATE.format(mode, ", key: key" * (mode == "upsert")) for mode in ("replace", "append", "upsert")
    }
    specs["mixed"] = SPEC_TEMPLATE.format("mixed", "").partition("  - {table")[0] + "".join(
        f"  - {{table: shop.mixed_{mode}, mode: {mode}{', key: key' * (mode == 'upsert')}}}\n" for mode in specs
    )
    compiled_pipelines = compile_project(write_specs(tmp_path, **specs))
    for mode, pipeline in compiled_pipelines.items():
        assert replace(pipeline.route, sources=(), timeout_seconds=600) == replace(build_pipeline(mode), sources=())
    return lambda name: CheckedWarehouse(Workspace(tmp_path / str(name)), build_manifest(), compiled_pipelines)


@pytest.mark.parametrize(
    "seeds",
    [range(40), *(pytest.param(range(start, start + 500), marks=pytest.mark.real) for start in range(0, 2000, 500))],
    ids=str,
)
def test_invariants_hold_under_all_faults(seeds):
    coverage = sum((run_scenario(seed).coverage for seed in seeds), Counter())

    assert coverage.keys() >= {*MAX_FAULT_RATES, "correction", "pause", "backfill", "rebuild", "switch", "new spec"}


def test_seed_is_deterministic():
    assert run_scenario(3).simulation.logs == run_scenario(3).simulation.logs


def test_detects_duplicate_run_without_compare_and_swap(monkeypatch):
    def swap_unconditionally(self, pipeline_state, **options):
        new_states = {self.pipeline.name: pipeline_state}
        self.dispatch_state = self.context.ledger.update_state(
            DispatchState, lambda state: replace(state, pipeline_states=state.pipeline_states | new_states)
        )
        return True

    monkeypatch.setattr(Dispatcher, "_compare_and_swap", swap_unconditionally)

    expected_violations = (
        "an attempt was started twice",
        "a pipeline has two concurrent runs",
        "a Dataprep job was repeated",
    )
    assert next(iter_violations()) in expected_violations


@pytest.mark.parametrize("violation", ["a row was appended twice", "an older file replaced a newer one"])
def test_detects_wrong_tables_without_publish_checks(violation):
    assert violation in iter_violations(lambda: ModelWarehouse(has_checks=False))


def test_detects_partial_table_without_shadow_tables():
    assert "a partial table was visible" in iter_violations(lambda: ModelWarehouse(has_shadow_tables=False))


def test_detects_stale_table_if_duplicates_skip_all_sinks(monkeypatch):
    monkeypatch.setattr(PipelineConfig, "skips_duplicates", property(lambda pipeline: pipeline.appends))

    assert "mixed_replace has the wrong rows" in iter_violations()


def test_detects_pending_step_if_incomplete_load_is_finalized(monkeypatch):
    def finalize_as_loaded(self, active_batch):
        if (
            active_batch.batch
            and self.context.history.get_batch_outcome(self.pipeline.name, active_batch.batch_id) is Outcome.LOADED
        ):
            return transitions.finalize_all(self.context, self.pipeline, self.state, active_batch, ItemStatus.LOADED)
        return handle_exhausted_attempts(self, active_batch)

    handle_exhausted_attempts = Dispatcher._handle_exhausted_attempts
    monkeypatch.setattr(Dispatcher, "_handle_exhausted_attempts", finalize_as_loaded)

    assert "a step is still pending" in iter_violations()


def test_publish_model_matches_generated_sql_for_all_outcomes(checked_warehouse_factory):
    simulation = Simulation(
        build_pipeline("append"),
        build_pipeline("replace"),
        build_pipeline("upsert"),
        warehouse=(warehouse := checked_warehouse_factory("all")),
    )
    simulation.upload("replace/old.csv", build_csv("a,old,1"))
    first_upload = simulation.upload("append/first.csv", build_csv("a,one,1", "b,two,x"))
    simulation.upload("upsert/older.csv", build_csv("a,older,1", "b,kept,1"), delays=[600])
    simulation.upload("upsert/newer.csv", build_csv("a,early,1", "a,newer,1"))
    simulation.run_for(10)
    simulation.upload("append/bad.csv", build_csv("a,bad,x"))
    simulation.upload("append/beside.csv", build_csv("a,beside,1"))
    simulation.upload("replace/new.csv", build_csv("a,new,1"))
    simulation.run_until_idle()
    simulation.upload("append/correction.csv", simulation.build_correction(first_upload, {2: "b,two,2"}))
    simulation.upload("replace/none.csv", build_csv())
    simulation.run_until_idle()
    for run, files, rows in simulation.publish_calls[:3]:
        for index, batch_id in enumerate([run.arguments["fusion.batch"], f"another_{run.id}"]):
            overrides = {"fusion.batch": batch_id, "fusion.attempt": f"again_{run.id}_{index}"}
            simulation.publish(replace(run, arguments=run.arguments | overrides), files, rows)

    # These pipelines have no grouping, join, partitioning or large table.
    unreachable_outcomes = {
        Outcome.AMBIGUOUS_KEY,
        Outcome.EMPTY_LOOKUP,
        Outcome.TOO_MANY_PARTITIONS,
        Outcome.OVER_MAX_SHRINK,
    }
    outcomes = set(Outcome) - unreachable_outcomes
    assert warehouse.coverage.keys() >= {
        *outcomes,
        "get_batch_outcome",
        "list_batch_files",
        "find_loaded_files",
        "find_rejected_records",
    }
    assert not simulation.violations


@pytest.mark.real
@pytest.mark.parametrize("seed", range(8))
def test_publish_model_matches_generated_sql_under_faults(checked_warehouse_factory, seed):
    run_scenario(seed, checked_warehouse_factory(seed))
