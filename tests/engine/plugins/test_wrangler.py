import pytest

from stack.engine.plugins import wrangler
from tests.support.local_specs import build_schema, build_stage

COLUMNS = "id:long name:string seen:timestamp"


@pytest.mark.parametrize(
    ("recipe", "columns"),
    [
        ("send-to-error empty(id)", COLUMNS),
        ("send-to-error id == 2", COLUMNS),
        ("filter-row exp:{id == 3} true", COLUMNS),
        ("rename :name :title\ncopy :id :twin\ndrop :seen", "id:long title:string twin:long"),
        ("uppercase :name", COLUMNS),
        ("split-to-rows :name 'b'", COLUMNS),
        ("drop :name", "id:string seen:timestamp"),
    ],
)
def test_passthrough_optimization_preserves_results(harness, monkeypatch, recipe, columns):
    source = harness.create_source("a", COLUMNS, "1,a b,1700000000000000\n2,,\n3,c,5\n")
    first = build_stage("first", "Wrangler", "transform", "a", directives="trim :name", schema=build_schema(COLUMNS))
    properties = {"directives": recipe, "schema": build_schema(columns), "on-error": "send-to-error-port"}
    stages = source, first, build_stage("second", "Wrangler", "transform", "first", **properties)
    baseline = harness.read_rows(*stages), harness.execution.stages
    monkeypatch.setattr(wrangler, "_PASSTHROUGH_CHECK_THRESHOLD", 0)
    assert (harness.read_rows(*stages), harness.execution.stages) == baseline
    assert baseline[0]
