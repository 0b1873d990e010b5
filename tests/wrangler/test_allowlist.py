"""Wrangler's default JEXL allowlist, which a later Data Fusion may enable."""

from collections import Counter

import pytest

from stack.cdap.graph import read_graph
from stack.cdap.macros import expand_macros
from stack.cdap.properties import parse_schema_property
from stack.local.workspace import Workspace
from stack.schema.types import DATE, Column
from tests.support.conformance_specs import CDAP_PIPELINE_NAMES, compile_conformance_spec
from tests.support.execution import execute_document
from tests.support.invalid_values import write_invalid_values_csv
from tests.support.real.file_pipelines import build_file_pipeline
from tests.support.real.parity import read_parquet
from tests.support.real.wrangler import OracleCase
from tests.support.wrangler.jexl_values import VALUES

pytestmark = pytest.mark.conformance


def capture_wrangler_inputs(pipeline, files, directory):
    """Run `pipeline` locally, and yield a case with the input rows of each Wrangler stage that has directives."""
    document, arguments = build_file_pipeline(pipeline, files, directory)
    stages = {stage.name: stage for stage in read_graph(document).stages}
    wranglers = [
        stage for stage in stages.values() if stage.plugin == "Wrangler" and stage.properties.get("directives")
    ]
    for stage in wranglers:
        properties = {"referenceName": stage.name, "path": f"${{out}}/{stage.name}_input", "format": "parquet"}
        sink = {
            "name": f"{stage.name}_capture",
            "plugin": {"name": "File", "type": "batchsink", "properties": properties},
        }
        document["config"]["stages"].append(sink)
        document["config"]["connections"] += [{"from": source, "to": sink["name"]} for source in stage.inputs]
    execution = execute_document(document, {**arguments, "out": str(directory)}, Workspace(directory / "workspace"))
    assert not execution.error
    for stage in wranglers:
        schema = parse_schema_property(stages[stage.inputs[0]].properties) or pipeline.schemas[stage.inputs[0]]
        rows = [[row[column.name] for column in schema] for row in read_parquet(directory / f"{stage.name}_input")]
        yield OracleCase(
            expand_macros(stage.properties["directives"], arguments),
            schema,
            rows,
            parse_schema_property(stage.properties),
        )


@pytest.mark.parametrize("name", [name for name in CDAP_PIPELINE_NAMES if name != "raw"])
def test_allowlist_does_not_change_generated_recipe_results(wrangler_oracle, allowlist_oracle, tmp_path, name):
    pipeline = compile_conformance_spec(name)
    source = pipeline.sources[0]
    # The boundary values would overflow the sums, which fails the run by design.
    uses_invalid_values = source.sample.suffix == ".csv" and name != "sums"
    files = {source.name: [write_invalid_values_csv(source, tmp_path / "invalid.csv")]} if uses_invalid_values else {}
    status_counts = Counter()

    for case in capture_wrangler_inputs(pipeline, files, tmp_path):
        expected, actual = wrangler_oracle.run_recipe(case), allowlist_oracle.run_recipe(case)
        assert actual.error is None
        assert [result[:2] for result in actual.results] == [result[:2] for result in expected.results]
        status_counts.update(result.status for result in actual.results)

    assert status_counts["good"] > 0
    assert status_counts["crash"] == 0


@pytest.mark.parametrize(
    ("blocked_call", "allowed_call"),
    [
        ("day.getMonth().getValue()", "day.getMonthValue()"),
        ("day.getDayOfWeek().getValue()", "datetime:WeekdayFromDate(day)"),
        ("day.getClass()", "day"),
        ("'1'.toInteger()", "toInteger('1')"),
        ("toDouble(day.getYear())", "day.getYear().doubleValue()"),
    ],
)
def test_blocked_call_fails_run(wrangler_oracle, allowlist_oracle, blocked_call, allowed_call):
    def get_status(oracle, expression):
        case = OracleCase(f"set-column :out exp:{{{expression}}}", (Column("day", DATE),), [VALUES["date"][:1]])
        return oracle.run_recipe(case).results[0].status

    assert get_status(wrangler_oracle, blocked_call) == get_status(allowlist_oracle, allowed_call) == "good"
    assert get_status(allowlist_oracle, blocked_call) == "crash"
