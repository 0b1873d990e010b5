import datetime as dt
import re

import pytest

from stack.schema.types import STRING, Column
from stack.wrangler.lint.date_regex import build_date_regex
from stack.wrangler.lint.recipe import RecipeLinter
from tests.support.real.wrangler import WranglerOracle
from tests.support.wrangler.golden import RecipeCase, parse_schema, run_locally, run_on_wrangler

REJECTED = "rejected"
# A recipe, the output columns or None, and for each input the last column's value as Java prints it.
CASES = [
    ("set-type :body boolean", None, {"TRUE": "true", "false": "false", "yes": REJECTED, "1": REJECTED, None: None}),
    ("set-type body double", None, {" 1.5e3": "1500.0", "": "", "12d": REJECTED, "0x1p3": REJECTED}),
    ("set-type :body long\nset-type :body int", None, {"-2147483648": "-2147483648", "2147483648": REJECTED}),
    ("set-type :body double\nset-type :body long", None, {"-7": "-7", "": "", "1e19": REJECTED, "NaN": REJECTED}),
    ("parse-as-csv :body ','\nset-type :body_1 long", None, {"9223372036854775807": "9223372036854775807"}),
    ("rename :body :is-set\nset-type :is-set bool", None, {"true": "true", "yes": REJECTED}),
    ("rename :body :size\nset-type :size float", None, {"2": "2.0", "2f": REJECTED}),
    (
        "parse-as-json :body\nset-type :body_a boolean",
        None,
        {'{"a": 1}': "true", '{"a": "1"}': REJECTED, '{"a": false}': "false", "oops": REJECTED},
    ),
    (
        "parse-as-json :body",
        {"body_a": "boolean"},
        {'{"a": null}': None, '{"a": "yes"}': REJECTED, '{"a": true}': "true"},
    ),
    ("parse-as-csv :body ','", {"body_1": "date"}, {"20240131": REJECTED}),
    (
        "parse-as-simple-date :body dd/MM/yyyy",
        None,
        {"29/2/2024": "2024-02-29T00:00Z", "31/01/2024 10:00": "2024-01-31T00:00Z", None: None}
        | dict.fromkeys(["29/02/2023", "01/13/2024", "01/02/24", "01/02/2024x"], REJECTED),
    ),
    (
        "parse-as-simple-date :body yyyy-MM-dd'T'HH:mm:ss",
        None,
        {"2024-01-31T10:00:05.25Z": "2024-01-31T10:00:05Z"}
        | dict.fromkeys(["2024-01-31T10:61:00", "2024-01-31T10:00:00+02:00"], REJECTED),
    ),
    (
        "parse-as-simple-date :body EEE, d MMM yyyy h:mm a Z",
        None,
        {"Wed, 31 January 2024 1:05 PM +0100": "2024-01-31T12:05Z", "Wed, 31 Apr 2024 1:05 PM +0100": REJECTED},
    ),
    (
        "parse-as-datetime :body 'yyyyMMdd HH:mm[:ss]'",
        None,
        {"20240229 10:00": "2024-02-29T10:00", "20240131 10:00:07": "2024-01-31T10:00:07", "20240231 10:00": REJECTED},
    ),
    (
        "parse-as-currency :body :total",
        None,
        {"-$1,234.50": "-1234.5", "$.5": "0.5", "$1.234,50": REJECTED, "$12k": REJECTED},
    ),
    (r"find-and-replace :body s/[\$,]//g", None, {"$1,234": "1234", "1,2": "12", "-$5": "-5", "-": "-", None: None}),
    (r"find-and-replace :body s/(\d)/<$1>/", None, {"$12": "$<1>2", "12": "<1>2"}),
    ("rename :body :a-b\nfind-and-replace :a-b y/ab/xy/", None, {"$ab": "$xy", "ab": "xy"}),
    ("indexsplit :body 1 3 :code", None, {"a": REJECTED, "abcd": "ab"}),
]


def build_guarded_case(recipe, output, inputs):
    linter = RecipeLinter((Column("body", STRING),))
    assert linter.lint_recipe(recipe, parse_schema(output)) == []
    lines = [[line] for line in recipe.split("\n")] + [[]]
    for line_number, guard in linter.guards:
        lines[line_number - 1] = [*guard.before, *lines[line_number - 1], *guard.after]
    return RecipeCase("\n".join([*directives for directives in lines]), list(inputs), output=output)


def get_last_values(recipe_result):
    return [result if isinstance(result, str) else result[0][-1][2] for result in recipe_result]


@pytest.fixture(scope="module", params=[False, True], ids=["no allowlist", "default allowlist"])
def oracle(request):
    with WranglerOracle(allowlist=request.param) as oracle:
        yield oracle


@pytest.mark.parametrize(("recipe", "output", "expected"), CASES, ids=[case[0] for case in CASES])
def test_guarded_recipe_converts_or_rejects_each_value(recipe, output, expected):
    recipe_result = run_locally(build_guarded_case(recipe, output, expected))

    assert get_last_values(recipe_result) == list(expected.values())


@pytest.mark.conformance
@pytest.mark.parametrize(("recipe", "output", "expected"), CASES, ids=[case[0] for case in CASES])
def test_guarded_recipe_matches_on_wrangler(oracle, recipe, output, expected):
    recipe_result = run_on_wrangler(oracle, build_guarded_case(recipe, output, expected))

    assert get_last_values(recipe_result) == list(expected.values())


@pytest.mark.parametrize("is_simple", [False, True])
def test_date_regex_matches_only_valid_dates(is_simple):
    regex = re.compile(build_date_regex("yyyyMMdd", is_simple=is_simple))
    years = (1900, 2000, 2023, 2024)
    candidates = {f"{year}{month:02}{day:02}" for year in years for month in range(14) for day in range(33)}
    days = {f"{dt.date(year, 1, 1) + dt.timedelta(offset):%Y%m%d}" for year in years for offset in range(366)}

    assert set(filter(regex.fullmatch, candidates)) == days & candidates


@pytest.mark.parametrize(
    ("recipe", "expected"),
    [
        ("parse-as-simple-date :body YYYY-MM-dd", "write yyyy"),
        ("parse-as-simple-date :body yyyy-mm-dd", "write MM"),
        ("parse-as-simple-date :body yyyy-MM-DD", "write dd"),
        ("parse-as-simple-date :body yyyy-MM-dd hh:mm", "write HH"),
        ("diff-date :day :day :age", "diff-date ignores 'day', whose type is date"),
        ("format-as-currency :count :price", "add set-type :count double"),
        ("write-as-json-object :json :count,:day", "write-as-json-object ignores 'day'"),
        ("set-column :a exp:{body}; set-type :a boolean", "on a line of its own"),
    ],
)
def test_unguardable_directive_is_error(recipe, expected):
    linter = RecipeLinter(parse_schema({"body": "string", "day": "date", "count": "long"}))

    [(_, message)] = linter.lint_recipe(recipe)

    assert expected in message


def test_typed_column_conversion_has_no_guard():
    linter = RecipeLinter(parse_schema({"count": "int"}))

    linter.lint_recipe("set-type :count long\nset-type :count double", parse_schema({"count": "double"}))

    assert linter.guards == []
