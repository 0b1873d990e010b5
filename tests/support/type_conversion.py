"""Run a column's type conversion recipe on the local engine."""

import duckdb
import pyarrow as pa

from stack.compiler.recipes.type_conversion import build_conversion_directives
from stack.schema.types import STRING, Column
from stack.spec.columns import ColumnSpec
from stack.wrangler.codegen.recipe_builder import RowStatus
from stack.wrangler.recipe import compile_recipe
from tests.support.typing_cases import REJECTED


def run_conversion_recipe(column, cells):
    directives = "\n".join(build_conversion_directives("size", column))
    recipe = compile_recipe(directives, (Column("size", STRING),), (Column("size", column.value_type),))
    with duckdb.connect() as connection:
        connection.register("cells", pa.table({"size": pa.array(list(cells), pa.string())}))
        return connection.sql(recipe.build_query(connection, "cells").sql).to_arrow_table()


def convert_cells(declaration, cells):
    """Map each of `cells` to its value in a column with the keys of `declaration`, or to `REJECTED`."""
    column = ColumnSpec.model_validate(declaration)
    results = run_conversion_recipe(column, cells)
    output = results["o0"].cast(pa.timestamp("us", "UTC")) if column.type == "timestamp" else results["o0"]
    values = [
        value.as_py() if status == RowStatus.VALID else REJECTED
        for status, value in zip(results["status"].to_pylist(), output, strict=True)
    ]
    return dict(zip(cells, values, strict=True))
