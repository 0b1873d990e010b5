"""Compiler output other than the JSON: stack overrides, the pipeline config and sensitive columns."""

import pytest

from stack.cdap.graph import read_graph
from stack.compiler.models import CompileTarget
from stack.compiler.project import compile_pipeline
from tests.support.projects import compile_spec, write_specs


def test_stack_overrides_apply_only_to_their_stack(tmp_path):
    write_specs(
        tmp_path,
        orders="""
        schedule: 0 6 * * *
        sources: {a: {sheet: one, columns: {id: long}}}
        sinks: [{table: shop.orders, mode: replace}]
        actions: [{sql: 'SELECT * FROM ${dataset.shop}.orders'}]
        stacks:
          dev: {datasets: {shop: shop_dev}, sources: {a: two}, schedule: null, compute: {workers: 0}}
        """,
    )

    def compile_stack_values(stack):
        pipeline = compile_pipeline(tmp_path, "orders", CompileTarget(stack=stack))
        sql = read_graph(pipeline.document).stages[-1].properties["sql"]
        route = pipeline.route
        return (
            str(pipeline.tables[0].name),
            sql,
            route.sources[0].location,
            route.schedule,
            pipeline.spec.compute.workers,
        )

    assert compile_stack_values("dev") == ("shop_dev.orders", "SELECT * FROM shop_dev.orders", "two", "", 0)
    assert compile_stack_values("prod") == ("shop.orders", "SELECT * FROM shop.orders", "one", "0 6 * * *", None)


def test_raw_pipeline_uses_cdap_schedule_with_weekday_names(tmp_path):
    pipeline = compile_spec(tmp_path, "schedule: 0 6 * * 0,1-5\nactions: [{sql: SELECT 1}]")

    assert pipeline.document["config"]["schedule"] == "0 6 * * SUN,MON-FRI"
    assert pipeline.route.schedule == ""


def test_derived_columns_inherit_sensitivity(tmp_path):
    pipeline = compile_spec(
        tmp_path,
        """
        sources: {a: {upload: a.csv, columns: {id: long, ssn: {sensitive: true}}}}
        steps:
          - wrangle: ['copy :ssn :copied', 'set-column :next id + 1']
          - select: [copied as renamed, next]
          - {group_by: next, aggregate: {joined: Concat(renamed)}}
        sinks: [{table: d.t, mode: replace}]
        """,
    )

    assert pipeline.sensitive_columns == {"ssn", "copied", "renamed", "joined", "_malformed"}


@pytest.mark.parametrize(
    ("steps", "sinks", "batching"),
    [
        ("[]", "[{table: d.t, mode: replace}]", "newest"),
        ("[{filter: id > 0}]", "[{table: d.t, mode: append}]", "all"),
        ("[{distinct: id}]", "[{table: d.t, mode: append}]", "each"),
        ("[]", "[{table: d.t, mode: append}, {table: d.u, mode: replace}]", "each"),
    ],
)
def test_files_are_batched_only_if_result_is_unchanged(tmp_path, steps, sinks, batching):
    spec = f"sources: {{a: {{upload: a.csv, columns: {{id: long}}}}}}\nsteps: {steps}\nsinks: {sinks}"

    assert compile_spec(tmp_path, spec).route.batching == batching
