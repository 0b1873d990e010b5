import pytest

from stack.errors import UnsupportedLocallyError
from stack.wrangler.directives.catalog import DIRECTIVES
from stack.wrangler.syntax import parse_recipe
from tests.support.wrangler.golden import (
    diff_results,
    list_topics,
    load_cases,
    load_golden_results,
    record_golden_results,
    run_locally,
)

CASES = [pytest.param(topic, case, id=f"{topic}-{case.key}") for topic in list_topics() for case in load_cases(topic)]


@pytest.mark.conformance
@pytest.mark.parametrize("topic", list_topics())
def test_local_engine_matches_rerecorded_results(wrangler_oracle, topic):
    record_golden_results(wrangler_oracle, topic)
    golden_results = load_golden_results(topic)
    assert [
        case.recipe
        for case in load_cases(topic)
        if not case.is_unsupported and run_locally(case) != golden_results[case.key]
    ] == []


@pytest.mark.parametrize(("topic", "case"), CASES)
def test_local_engine_matches_golden_result(topic, case):
    if case.is_unsupported:
        with pytest.raises(UnsupportedLocallyError, match="cannot run locally"):
            run_locally(case)
        return
    assert case.key in load_golden_results(topic), "this case is new or has changed: run `make conformance`"
    mismatches = diff_results(case, load_golden_results(topic)[case.key], run_locally(case))
    assert not mismatches, "\n".join([case.recipe, *mismatches])


def test_local_directives_have_null_empty_and_non_ascii_cases():
    value_kinds = {name: set() for name, directive in DIRECTIVES.items() if directive.action}
    for case in (case for topic in list_topics() if topic.startswith("directive") for case in load_cases(topic)):
        values = [value for row in case.table for value in row if not case.is_unsupported]
        kinds = {
            "null" if v is None else "empty" if v == "" else "ascii" if str(v).isascii() else "other" for v in values
        }
        for statement in parse_recipe(case.recipe).statements:
            value_kinds.get(statement.name, set()).update(kinds)
    assert [name for name, kinds in value_kinds.items() if len(kinds) < 4] == []
