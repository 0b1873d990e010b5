"""Expressions over a limit are rejected, and the SQL of other expressions grows linearly with their length."""

import pytest

from stack.wrangler.codegen import result_query
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.errors import RecipeError
from stack.wrangler.java.regex import parser
from stack.wrangler.jexl import syntax
from tests.support.wrangler.jexl_execution import SCHEMA, create_sql_builder, execute_sql


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("(" * 10_000 + "1" + ")" * 10_000, "nested more than 50 deep"),
        ("!" * 10_000 + "s", "nested more than 50 deep"),
        ("s" + ".trim()" * 10_000, "nested more than 50 deep"),
        ("1 + " * 30_000 + "1", "longer than 100,000 characters"),
    ],
    ids=["brackets", "negations", "methods", "length"],
)
def test_expression_over_limit_is_rejected(text, limit):
    with pytest.raises(RecipeError, match=limit):
        syntax.parse_expression(text)


@pytest.mark.parametrize(
    ("pattern", "limit"),
    [
        ("(" * 60 + ")" * 60, "50 levels"),
        ("[" * 60, "50 levels"),
        ("a" * 10_001, "longer than 10,000"),
        ("(a)" * 251, "250 groups"),
    ],
    ids=["nested groups", "classes", "length", "groups"],
)
def test_regex_over_limit_is_rejected(pattern, limit):
    with pytest.raises(RecipeError, match=limit):
        parser.parse_regex(pattern)


@pytest.mark.parametrize(
    "wrapper",
    [
        "({} * s + n)",
        "({} ? s : n)",
        "({} && s.isEmpty())",
        "(x < {})",
        "empty({})",
        "('' + {}).trim()",
        "math:max({}, n)",
        "string:left('' + {}, n)",
        "coalesce({}, x)",
        "({} ?: x)",
    ],
)
def test_sql_size_is_linear_in_nesting_depth(wrapper):
    def get_sql_length(depth):
        expression = "s"
        for _ in range(depth):
            expression = wrapper.format(expression)
        builder = RecipeBuilder(SCHEMA)
        return len(result_query.build_result_query(builder, create_sql_builder(expression)(builder)))

    assert get_sql_length(12) < 4 * get_sql_length(6)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (" + ".join(["s"] * 1000), "ab 12" * 1000),
        (" || ".join(f"n == {number}" for number in range(1000)), True),
        (" + ".join(["x"] * 1000), 1500.0),
        (" : ".join(f"n == {number} ? 'is {number}'" for number in range(500)) + " : 'other'", "is 3"),
    ],
    ids=["text", "tests", "sum", "choices"],
)
def test_long_operator_chain_does_not_exceed_depth_limit(connection, expression, expected):
    assert execute_sql(connection, create_sql_builder(expression))[0][0] == expected
