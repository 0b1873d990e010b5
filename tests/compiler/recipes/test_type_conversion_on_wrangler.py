import pytest

from stack.compiler.recipes.type_conversion import build_conversion_directives
from stack.schema.types import STRING, Column
from stack.spec.columns import ColumnSpec
from tests.support.real.wrangler import OracleCase, WranglerOracle
from tests.support.type_conversion import convert_cells
from tests.support.typing_cases import COLUMNS, NUMBER_COLUMNS, REJECTED, generate_number_texts

pytestmark = pytest.mark.conformance


@pytest.fixture(scope="module", params=[False, True], ids=["no allowlist", "default allowlist"])
def oracle(request):
    with WranglerOracle(allowlist=request.param) as oracle:
        yield oracle


@pytest.mark.parametrize("name", ["cell", "size"])
@pytest.mark.parametrize(("declaration", "cells"), COLUMNS, ids=[str(declaration) for declaration, _ in COLUMNS])
def test_real_wrangler_converts_or_rejects_cells(oracle, declaration, cells, name):
    assert_cells_convert(oracle, declaration, cells, name)


@pytest.mark.parametrize("declaration", NUMBER_COLUMNS, ids=str)
def test_real_wrangler_matches_local_engine_on_random_numbers(oracle, declaration):
    assert_cells_convert(oracle, declaration, convert_cells(declaration, generate_number_texts(3000)), "cell")


def assert_cells_convert(oracle, declaration, cells, name):
    column = ColumnSpec.model_validate(declaration)
    recipe = "\n".join(build_conversion_directives(name, column))
    case = OracleCase(recipe, (Column(name, STRING),), [[text] for text in cells], (Column(name, column.value_type),))

    response = oracle.run_recipe(case)

    assert response.error is None
    values = [result.rows[0][0].value if result.status == "good" else REJECTED for result in response.results]
    assert dict(zip(cells, values, strict=True)) == cells
    assert all(f"{name} is " in result.message for result in response.results if result.status != "good")
