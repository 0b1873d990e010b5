import pytest

from stack.errors import UnsupportedLocallyError
from tests.support.wrangler.fuzzing import (
    generate_date_case,
    generate_directive_case,
    generate_pattern_letter_case,
    generate_regex_case,
)
from tests.support.wrangler.golden import diff_results, run_locally, run_on_wrangler


def iter_supported_results(generate_case, case_count):
    for case in map(generate_case, range(case_count)):
        try:
            yield case, run_locally(case)
        except UnsupportedLocallyError:
            continue


@pytest.mark.parametrize(
    ("generate_case", "case_count"),
    [
        (generate_directive_case, 500),
        (generate_regex_case, 100),
        (generate_date_case, 50),
        (generate_pattern_letter_case, 300),
    ],
)
def test_fuzzed_recipe_returns_result_or_expected_error(generate_case, case_count):
    results = [result for _, result in iter_supported_results(generate_case, case_count)]
    assert sum(result != "refused" for result in results) > case_count / 10
    assert "refused" in results


@pytest.mark.conformance
@pytest.mark.parametrize(
    ("generate_case", "case_count"),
    [
        (generate_directive_case, 6000),
        (generate_regex_case, 1000),
        (generate_date_case, 1000),
        (generate_pattern_letter_case, 1000),
    ],
)
def test_fuzzed_recipes_match_wrangler(wrangler_oracle, generate_case, case_count):
    mismatches = {
        case.recipe: diff_results(case, run_on_wrangler(wrangler_oracle, case), local_result)
        for case, local_result in iter_supported_results(generate_case, case_count)
    }
    assert len(mismatches) > case_count / 2
    assert {recipe: lines for recipe, lines in mismatches.items() if lines} == {}
