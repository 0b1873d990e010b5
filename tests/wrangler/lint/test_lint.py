import pytest

from stack.compiler.filters import compile_condition
from stack.errors import FusionError
from stack.schema.types import DOUBLE, STRING, Column
from stack.wrangler.lint.recipe import RecipeLinter
from tests.support.wrangler.golden import parse_schema, run_locally, run_on_wrangler
from tests.support.wrangler.random_recipes.recipes import generate_recipe_case
from tests.wrangler.lint import cases


@pytest.fixture(
    params=["local", *(pytest.param(name, marks=pytest.mark.conformance) for name in ("real", "allowlist"))]
)
def run_case(request):
    if request.param == "local":
        return run_locally
    oracle = request.getfixturevalue("wrangler_oracle" if request.param == "real" else "allowlist_oracle")
    return lambda case: run_on_wrangler(oracle, case)


def lint_recipe(recipe, schema=cases.SCHEMA, declared_schema=None):
    return RecipeLinter(schema).lint_recipe(recipe, declared_schema)


def compile_filter(condition, **arguments):
    return compile_condition(condition, RecipeLinter(cases.SCHEMA), arguments)


@pytest.mark.parametrize(("condition", "default", "value", "expected"), cases.CONDITIONS)
def test_filter_keeps_expected_rows(run_case, condition, default, value, expected):
    assert cases.get_kept_rows(run_case(cases.build_filter_case(condition, default, value))) == expected


@pytest.mark.parametrize("condition", [text for text in cases.MISREAD_CONDITIONS if "if (" not in text])
def test_recipe_error_suggests_compiled_filter(condition):
    [(line, message)] = lint_recipe(f"trim :answer\nfilter-row exp:{{{condition}}} false")
    assert line == 2
    assert message.rpartition("; write ")[2] in compile_filter(condition)
    assert lint_recipe(f"filter-row exp:{{{compile_filter(condition)}}} false") == []


@pytest.mark.parametrize("condition", cases.CORRECT_CONDITIONS | cases.IDIOMATIC_CONDITIONS)
def test_correct_recipe_has_no_error(condition):
    assert lint_recipe(f"filter-row exp:{{{condition}}} false") == []


@pytest.mark.parametrize("condition", cases.CORRECT_CONDITIONS | cases.IDIOMATIC_CONDITIONS)
def test_only_idiomatic_filter_is_rewritten(condition):
    assert (compile_filter(condition) == condition) == (condition in cases.CORRECT_CONDITIONS)


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("day > '02/03/2026'", "write a valid date in the form '2026-03-02'"),
        ("day == '2026-02-30'", "write a valid date"),
        ("day =~ ['2026-03-01', 'soon']", "write a valid date"),
        ("local > '2026-03-02T12:00Z'", "write a valid datetime"),
        ("utc > '2026-03-02T12:00:00.0000001Z'", "write a valid timestamp"),
        ("day == datetime:GetDate('2024-02-31')", "2024-02 has no day 31"),
        ("local > datetime:GetDateTime('2023-02-29 12:00:00')", "2023-02 has no day 29"),
        ("clock < '9:00'", "write a valid time"),
        ("utc > answer", "parse the string first"),
        ("day > 20260302", "cannot be compared with a value of type int"),
        ("clock == local", "cannot be compared with a value of type datetime"),
        ("flag == 'no'", "compare with true or false"),
        ("day.getMonth() == 'Mar'", "its full name in capitals"),
        ("day.getMonth() > 'MARCH'", "compare getValue"),
        ("answer + 1 > 5", "to concatenate"),
        ("math:max(price, 1) > 1", "compare the values"),
        ("math:floorMod(price, 2) == 1", "longValue"),
        ("ratio ^ 2 > 4", "math:pow"),
    ],
)
def test_ambiguous_condition_is_error_in_filter_and_recipe(condition, message):
    with pytest.raises(FusionError, match=message):
        compile_filter(condition)
    assert message in lint_recipe(f"filter-row exp:{{{condition}}} false")[0][1]


@pytest.mark.parametrize("argument", ["'2024-02-29'", "'2024-01-31 24:00:00'", "answer"])
def test_valid_or_non_literal_date_argument_has_no_error(argument):
    assert lint_recipe(f"set-column :parsed datetime:GetDate({argument})") == []


@pytest.mark.parametrize("condition", ["answer", "count + 1"])
def test_non_boolean_filter_is_error(condition):
    with pytest.raises(FusionError, match="expected boolean"):
        compile_filter(condition)


def test_decimal_argument_of_unsupported_function_is_converted_to_double():
    assert compile_filter("math:log(price) > 1") == "math:log(price.doubleValue()) > 1"


def test_rewritten_condition_over_limit_is_error():
    with pytest.raises(FusionError, match="once that is fixed, the expression is longer"):
        compile_filter("(" * 20 + f"ratio =~ [{', '.join(['1'] * 8000)}]" + ")" * 20)


def test_error_quotes_unexpanded_macro():
    with pytest.raises(FusionError, match=r"in utc > '\$\{x\}'"):
        compile_filter("utc > '${x}'", x="2026-03-02T12:00+01:00")


def test_quotes_inside_macro_do_not_end_string():
    literal = "'${logicalStartTime(yyyy-MM-dd'T'HH:mm,1d)}'"
    assert f"string:replaceChars({literal}, " in compile_filter(f"utc > {literal}")


@pytest.mark.parametrize(("expression", "scale", "expected"), cases.DEGRADED_DECIMALS)
def test_decimal_precision_error_suggests_exact_conversion(run_case, expression, scale, expected):
    recipe = f"set-column :out exp:{{{expression}}}"
    [(_, message)] = lint_recipe(recipe)
    directive = f"set-type :out decimal {scale}"
    assert message.endswith(directive)
    assert lint_recipe(f"{recipe}\n{directive}") == lint_recipe(recipe, declared_schema=(Column("out", DOUBLE),)) == []
    assert cases.get_decimals(run_case(cases.build_decimal_case(expression, scale))) == expected


def test_suggested_integer_division_runs(run_case):
    condition = "id != null && math:floorDiv(id, 2) == 3 || count != null && math:floorDiv(count, 2) == -2"
    assert cases.get_kept_rows(run_case(cases.build_filter_case(condition, "", ""))) == "34"


def test_unsupported_call_does_not_suppress_diagnostics():
    assert "[1L]" in compile_filter("math:log(ratio) > 1 && id =~ [1]")
    assert [line for line, _ in lint_recipe("set-column :x exp:{math:log(ratio)}\nsend-to-error exp:{empty(id)}")] == [
        2
    ]


def test_converted_column_is_checked_when_schema_is_unknown():
    recipe = "parse-as-csv :body ',' true\nset-type :n long\nsend-to-error exp:{n =~ [1] || other =~ [1]}"
    [(line, message)] = lint_recipe(recipe, (Column("body", STRING),))
    assert line == 3
    assert message.rpartition("; ")[2] == "write n =~ [1L]"


def test_filter_uses_types_from_earlier_recipe_in_stage():
    linter = RecipeLinter(cases.SCHEMA)
    linter.lint_recipe("set-column :next exp:{count + 1}")
    assert compile_condition("next =~ [1, 2]", linter, {}) == "(next == 1 || next == 2)"


def test_linter_reports_errors_in_random_recipes_without_raising():
    random_cases = map(generate_recipe_case, range(300))
    assert sum(len(lint_recipe(case.recipe, parse_schema(case.columns))) for case in random_cases) > 0
