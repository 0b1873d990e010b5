"""Rerun the tests of tests/compiler/test_publish.py, comparing each script with ZetaSQL. Add scenarios there."""

from typing import get_args
from unittest.mock import patch

import pytest

from fusion_runtime.contract.batch import Outcome
from stack.compiler import project
from stack.spec.stages import Sink
from tests.compiler import test_publish as scenarios
from tests.support.googlesql.comparison import compare_with_zetasql

pytestmark = pytest.mark.real

globals().update({name: test for name, test in vars(scenarios).items() if name.startswith("test_")})


@pytest.fixture(scope="module")
def covered_cases():
    return set()


@pytest.fixture(autouse=True)
def zetasql_comparison(covered_cases):
    pipelines, compile_spec = [], project.compile_spec

    def record_pipeline(*arguments, **options):
        pipelines.append(compile_spec(*arguments, **options))
        return pipelines[-1]

    with compare_with_zetasql() as coverage, patch.object(project, "compile_spec", record_pipeline):
        yield
    covered_cases |= coverage.outcomes
    for pipeline in pipelines:
        covered_cases |= {table.mode for table in pipeline.tables if str(table.name) in coverage.changed_tables}
        covered_cases |= {"files"} if pipeline.route.writes_directories and coverage.script_count else set()


def test_scenarios_cover_every_outcome_and_sink_mode(covered_cases):
    """Check the coverage that the preceding tests recorded. This requires the whole module to run in one process."""
    modes = {mode for part in get_args(Sink.model_fields["mode"].annotation) for mode in get_args(part)}

    assert {"replace", "append", "upsert"} <= modes
    assert {*Outcome, *modes, "files"} - covered_cases == set()
