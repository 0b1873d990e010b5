from datetime import time

import duckdb
import pytest

from stack.compiler.recipes.delimited import build_to_string_directives
from stack.schema.types import STRING, TIME, Column
from stack.wrangler.recipe import compile_recipe
from tests.support.real.wrangler import OracleCase

TIMES = {time(9, 5): "09:05:00", time(9, 5, 7): "09:05:07", time(9, 5, 0, 120_000): "09:05:00.120", None: None}
INPUT_SCHEMA, OUTPUT_SCHEMA = (Column("at", TIME),), (Column("at", STRING),)
RECIPE = "\n".join(build_to_string_directives(INPUT_SCHEMA))


def test_time_is_formatted_with_seconds():
    with duckdb.connect() as db:
        db.execute('CREATE TABLE input AS SELECT unnest(?::TIME[]) AS "at"', [list(TIMES)])
        query = compile_recipe(RECIPE, INPUT_SCHEMA, OUTPUT_SCHEMA).build_query(db, "input")
        assert db.sql(f"SELECT o0, status FROM ({query.sql})").fetchall() == [(text, 0) for text in TIMES.values()]


@pytest.mark.conformance
def test_real_wrangler_formats_time_with_seconds(wrangler_oracle):
    response = wrangler_oracle.run_recipe(OracleCase(RECIPE, INPUT_SCHEMA, [[value] for value in TIMES], OUTPUT_SCHEMA))
    assert [result.rows[0][0].value for result in response.results] == list(TIMES.values())
