import math

import pytest

from stack.compiler.stages.error_edges import build_non_finite_directives
from stack.schema.types import DOUBLE, FLOAT, STRING, Column
from tests.support.real.wrangler import OracleCase


@pytest.mark.conformance
def test_real_wrangler_nulls_and_lists_non_finite_values(wrangler_oracle):
    schema = (Column("amount", DOUBLE), Column("size", FLOAT))
    recipe = "\n".join(build_non_finite_directives(["amount", "size"]))
    rows = [[1.5, 0.5], [None, None], [math.nan, math.inf], [-math.inf, math.nan]]

    response = wrangler_oracle.run_recipe(OracleCase(recipe, schema, rows, (*schema, Column("_non_finite", STRING))))

    assert [[cell.value for cell in result.rows[0]] for result in response.results] == [
        [1.5, 0.5, None],
        [None, None, None],
        [None, None, "amount=NaN size=Infinity"],
        [None, None, "amount=-Infinity size=NaN"],
    ]
