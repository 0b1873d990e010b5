"""Run an expression's SQL on three rows: typical values, boundary values and nulls."""

import duckdb

from stack.errors import UnsupportedLocallyError
from stack.schema.types import DOUBLE, INT, STRING, Column
from stack.wrangler.codegen import result_query
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.errors import RecipeError, encode_unsupported_error
from stack.wrangler.jexl.compiler import compile_expression

SCHEMA = (Column("s", STRING), Column("n", INT), Column("x", DOUBLE))
RELATION = "(VALUES ('ab 12', 3, 1.5::DOUBLE), ('', -2147483648, 'nan'), (NULL, NULL, NULL)) t(s, n, x)"


def execute_sql(connection, build_sql):
    """Return the rows of the SQL that `build_sql` builds, or None on a recipe error or an unsupported value."""
    builder = RecipeBuilder(SCHEMA, RELATION, connection)
    try:
        return connection.execute(result_query.build_result_query(builder, build_sql(builder))).fetchall()
    except RecipeError, UnsupportedLocallyError:
        return None
    except duckdb.InvalidInputException as error:
        assert encode_unsupported_error("") in str(error)
        return None


def create_sql_builder(expression):
    return lambda builder: [variant.sql for variant in compile_expression(builder, expression).variants]
