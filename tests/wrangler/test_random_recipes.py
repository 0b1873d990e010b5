import pytest

from stack.errors import UnsupportedLocallyError
from stack.wrangler.directives.catalog import DIRECTIVES
from stack.wrangler.syntax import parse_recipe
from tests.support.wrangler.golden import run_locally
from tests.support.wrangler.random_recipes.comparison import compare_recipes
from tests.support.wrangler.random_recipes.recipes import generate_recipe_case

RECIPE_COUNT = 5000


@pytest.mark.conformance
def test_supported_random_recipes_match_wrangler(wrangler_oracle, capsys):
    with capsys.disabled():
        report = compare_recipes(wrangler_oracle, range(RECIPE_COUNT))
        print(f"\n{report}")
    assert not report.differences
    assert report.unsupported_reasons.total() < RECIPE_COUNT * 0.15, "too many recipes are unsupported locally"
    assert report.row_counts["good"] > report.row_counts.total() / 3


def test_random_recipes_use_every_local_directive():
    used_names = {
        statement.name
        for seed in range(600)
        for statement in parse_recipe(generate_recipe_case(seed).recipe).statements
    }
    assert {name for name, directive in DIRECTIVES.items() if directive.action} - used_names == set()


def test_random_recipes_run_locally_or_report_unsupported_feature():
    completed_count = 0
    for case in map(generate_recipe_case, range(40)):
        try:
            completed_count += len(run_locally(case)) == len(case.rows)
        except UnsupportedLocallyError as error:
            assert str(error).startswith("cannot run locally: ")
    assert completed_count > 25
