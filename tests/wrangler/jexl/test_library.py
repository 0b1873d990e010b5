import re

import pytest

from stack.schema.types import DATETIME, INT, STRING, Column
from stack.wrangler.errors import RecipeValidationError
from stack.wrangler.jexl.library.signatures import UnsupportedOverload
from stack.wrangler.recipe import compile_recipe
from tests.support.wrangler.golden import list_topics, load_cases, load_golden_results
from tests.support.wrangler.jexl_library import get_overloads
from tests.wrangler.cases.jexl_manual import EDGE_CASES

SCHEMA = (Column("name", STRING), Column("count", INT), Column("moment", DATETIME))


def get_error_message(expression):
    with pytest.raises(RecipeValidationError) as error_info:
        compile_recipe(f"set-column :out exp:{{{expression}}}", SCHEMA)
    [(_, message)] = error_info.value.errors
    return message


def test_every_local_function_has_successful_golden_case():
    successful_recipes = " ".join(
        case.recipe
        for topic in list_topics()
        if topic.startswith("jexl")
        for case in load_cases(topic)
        if any(isinstance(result, list) for result in load_golden_results(topic).get(case.key, ()))
    )
    local_names = [
        name
        for name, overloads in get_overloads().items()
        if any(not isinstance(overload.implementation, UnsupportedOverload) for overload in overloads)
    ]
    called_names = set(re.findall(r"(\.\w+|[\w:]+)\(", successful_recipes)) | {".[]"}
    assert len(local_names) > 250
    assert [name for name in local_names if name not in called_names] == []


@pytest.mark.parametrize(
    ("expression", "hint"),
    [
        ("nmae + 'x'", "unknown column 'nmae'; did you mean 'name'?"),
        ("string:uperCase(name)", "did you mean 'string:upperCase'?"),
        ("upper(name)", "did you mean 'string:upperCase'?"),
        ("trim(name)", "did you mean 'string:trim'?"),
        ("strng:trim(name)", "unknown namespace 'strng'; did you mean 'string'?"),
        ("name.toUppercase()", "did you mean 'toUpperCase'?"),
        ("toFloat(count)", "toFloat cannot be called with (int); it takes (string)"),
        ("date:YEAR(moment)", "it takes (timestamp)"),
        ("count * -0.5", "write -(0.5)"),
        ("count > 1 ? name : toLong(name)", "write (name)"),
        ("count = = 1", "unexpected '= 1'"),
    ],
)
def test_error_suggests_fix(expression, hint):
    assert hint in get_error_message(expression)


@pytest.mark.parametrize(
    ("expression", "function_name"),
    [("json:Parse(name)", "json:Parse"), ("math:sin(1)", "math:sin"), ("name.hashCode()", "hashCode")],
)
def test_valid_unsupported_call_is_reported_without_error(expression, function_name):
    [(_, reason)] = compile_recipe(f"set-column :out exp:{{{expression}}}", SCHEMA).unsupported_lines
    assert function_name in reason


@pytest.mark.parametrize(
    ("expression", "kind"),
    [("count + 1", "long"), ("count > 0 ? 1 : 0.5", "double"), ("name * 2", "double"), ("name.length() - 1", "int")],
)
def test_row_dependent_result_type_is_widened(expression, kind):
    assert compile_recipe(f"set-column :out exp:{{{expression}}}", SCHEMA).schema[-1].type.kind == kind


def test_documented_edge_cases_match_golden_results():
    results = [load_golden_results("jexl_manual")[case.key][0] for case in load_cases("jexl_manual")[: len(EDGE_CASES)]]
    assert len(EDGE_CASES) > 5
    assert ["fails" if result == "exception" else result[0][0][2] for result in results] == [
        example[1] for example in EDGE_CASES
    ]
