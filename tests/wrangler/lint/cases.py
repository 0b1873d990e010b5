"""Conditions and expressions that JEXL misinterprets, each with its intended result."""

from stack.compiler.filters import compile_condition
from stack.compiler.macros import expand_with_defaults
from stack.compiler.recipes.type_conversion import build_conversion_directives
from stack.schema.types import Column
from stack.spec.columns import ColumnSpec
from stack.wrangler.lint.recipe import RecipeLinter
from tests.support.wrangler.golden import RecipeCase

# A column's declaration and its text in four rows. Row 0 is null in every column.
COLUMNS = {
    "id": ("long", "0", "1", "7", "9007199254740993"),
    "count": ("int", "0", "1", "2", "-3"),
    "ratio": ("double", "0", "1", "2.5", "-0.75"),
    "price": ({"type": "decimal", "precision": 18, "scale": 2}, "0.00", "1.00", "0.10", "1234567890123456.78"),
    "flag": ("boolean", "false", "true", "false", "true"),
    "answer": ("string", "no", "TRUE", "False", "1"),
    "day": ("date", "2026-03-01", "2026-03-02", "2026-03-02", "2026-03-03"),
    "clock": ("time", "09:00", "12:00", "12:00:00.5", "12:00:30"),
    "local": ("datetime", "2026-03-01T00:00", "2026-03-02T10:00", "2026-03-02T12:00", "2026-03-02T12:00:30"),
    "utc": ("timestamp", "2026-03-02T10:00Z", "2026-03-02T12:00Z", "2026-03-02T12:00:00.000001Z", "2026-03-03T00:00Z"),
    "paris": (
        {"type": "timestamp", "time_zone": "Europe/Paris"},
        *("2026-03-02T00:30", "2026-03-02T13:00", "2026-03-02T12:00:30Z", "2026-03-03T01:00"),
    ),
}
SPECS = {
    name: ColumnSpec.model_validate({"type": declared} if isinstance(declared, str) else declared)
    for name, (declared, *_) in COLUMNS.items()
}
SCHEMA = tuple(Column(name, spec.value_type) for name, spec in SPECS.items())

# Each with the indexes of the rows that it keeps. In a recipe, each is an error that suggests the filter's text.
MISREAD_CONDITIONS = {
    "utc >= '2026-03-02 12:00:00'": "234",
    "utc > '2026-03-02T12:00:00Z'": "34",
    "'2026-03-02T13:00+01:00' >= utc": "12",
    "utc == '2026-03-03'": "4",
    "utc != '2026-03-02 12:00'": "0134",
    "paris == '2026-03-02T12:00:00Z'": "2",
    "local >= '2026-03-02T12:00:00'": "34",
    "local <= '2026-03-02'": "1",
    "clock == '12:00:00'": "2",
    "clock <= '12:00:00.5'": "123",
    "day == '2026-03-02 00:00:00'": "23",
    "day < '2026-03-02T08:00'": "123",
    "day == local": "01",
    "day != utc": "123",
    "local < utc": "1234",
    "utc >= datetime:GetDateTime('2026-03-02 12:00:00')": "234",
    "day =~ ['2026-03-01', '2026-03-03']": "14",
    "utc !~ ['2026-03-02 12:00', '2026-03-03']": "013",
    "id =~ [1, 7]": "23",
    "price != null && math:abs(price) == 0.1": "3",
    "price != null && math:ceil(price) == 1": "23",
    "price != null && math:floor(-price) == -1": "23",
    "price != null && math:round(price) == 1234567890123457L": "4",
    "price != null && math:rint(price) == 0": "13",
    "price != null && math:signum(price) == 1": "234",
    "price != null && math:sqrt(price) > 0.3": "234",
    "price != null && dq:inrange(price, 0.05, 0.5)": "3",
    "id != null && math:round(id) == 9007199254740993L": "4",
    "id !~ {0, 7}": "024",
    "id =~ [1, null]": "02",
    "ratio =~ [1, 2.5]": "23",
    "price =~ [1, 0.1]": "23",
    "count =~ ['1', '-3']": "24",
    "id != null && id.equals(7)": "3",
    "id =^ '90'": "4",
    "id !$ '7'": "0124",
    "id != ''": "1234",
    "count > '1.5'": "3",
    "flag == 'False'": "13",
    "answer == true": "2",
    "answer != false": "0124",
    "flag == answer": "023",
    "answer != null && answer.charAt(0) == '1'": "4",
    "day != null && day.getDayOfWeek() == 'Monday'": "23",
    "!empty(count)": "1234",
    "size(id) > 3": "4",
    "(count ?: 5) == 5": "0",
    "count != null && count / 2 > 0": "23",
    "count != null && (count > 0 ? 3 / count == 1.5 : false)": "3",
    "price != null && price * count / 2 == 0.5": "2",
    "price != null && price * count * 3 * 0.1 == 0.3": "2",
    "price == 1234567890123456.78": "4",
    "var limit = 2; if (count != null) { count / limit > 0 } else { false }": "23",
}
# These are fixed in a filter, and pass in a recipe.
IDIOMATIC_CONDITIONS = {
    "utc >= '2026-03-03'": "4",
    "paris < '2026-03-02'": "1",
    "paris == utc": "024",
    "count >= id": "12",
}
# These compile to themselves.
CORRECT_CONDITIONS = {
    "day >= '2026-03-02'": "234",
    "day < '2026-04'": "1234",
    "day == null || day == ''": "0",
    "local >= '2026-03-02T12:00'": "34",
    "local < '2026-03-02'": "1",
    "clock > '12:00'": "34",
    "id =~ [1L, 7L]": "23",
    "count =~ [1, 2]": "23",
    "answer =~ ['no', '1']": "14",
    "id > '1'": "34",
    "price >= 0.1 && price != 1": "34",
    "price != null && price * count > 0": "23",
    "count != null && count / 2 * 2 == count": "13",
    "count != null && count / 2.0 > 0": "23",
    "count != null && count > 6 / 3 - 1": "3",
    "(count ?: 0) == 0": "01",
    "flag == 'true'": "24",
    "!empty(answer) && answer + '1' != '11'": "123",
}
# A condition, the default of its argument, the value for the run, and the rows that it keeps.
PARAMETERIZED_CONDITIONS = [
    ("utc >= '${x}'", "2020-01-01", "2026-03-02T12:00:00Z", "234"),
    ("paris > '${x}'", "2020-01-01T00:00:00Z", "2026-03-02 12:00", "34"),
    ("'${x}' == '' || local > '${x}'", "", "2026-03-02", "234"),
    ("day < '${x} 08:00'", "2020-01-01", "2026-03-02", "123"),
    ("day >= '${x}'", "2020-01-01", "2026-03-02T00:00", "234"),
    ("clock == '${x}'", "00:00:01", "12:00", "2"),
    ("id =~ [${x}, 7]", "1", "0", "13"),
    ("flag == '${x}'", "true", "FALSE", "13"),
    ("count != null && count > 4 / ${x}", "2", "-3", "123"),
    ("count == ${x} / 2", "2", "3", ""),
    ("ratio < -0.5 && count < ${x}", "-1", "0", "4"),
]
CONDITIONS = [
    (text, "", "", rows) for text, rows in (MISREAD_CONDITIONS | IDIOMATIC_CONDITIONS | CORRECT_CONDITIONS).items()
]
CONDITIONS += PARAMETERIZED_CONDITIONS

# An expression for `out`, the scale that the error suggests, and the values of rows 1 to 4 with that directive.
DEGRADED_DECIMALS = [
    ("price * count", 2, ["0.00", "1.00", "0.20", "-3703703670370370.34"]),
    ("price + id", 2, ["0.00", "2.00", "7.10", "10241767144864449.78"]),
    ("count == 1 ? 0 : price", 2, ["0.00", "0.00", "0.10", "1234567890123456.78"]),
    ("count == 1 ? price * 1.5 : price", 3, ["0.000", "1.500", "0.100", "1234567890123456.780"]),
]


def build_case(directives):
    """Build a case that runs `directives` after the type conversions, with which they share a stage in a pipeline."""
    names = [name for name in COLUMNS if name in directives]
    conversions = [directive for name in names for directive in build_conversion_directives(name, SPECS[name])]
    rows = [tuple(None for _ in names), *zip(*(COLUMNS[name][1:] for name in names), strict=True)]
    return RecipeCase("\n".join([*conversions, directives]), rows, dict.fromkeys(names, "string"))


def build_filter_case(condition, default, value):
    expression = expand_with_defaults(compile_condition(condition, RecipeLinter(SCHEMA), {"x": default}), {"x": value})
    return build_case(f"filter-row exp:{{{expression}}} false\nset-column :out exp:{{1}}\nkeep :out")


def build_decimal_case(expression, scale):
    return build_case(f"set-column :out exp:{{{expression}}}\nset-type :out decimal {scale}\nkeep :out")


def get_kept_rows(recipe_result):
    assert recipe_result != "refused"
    assert all(isinstance(result, list) or result == "filtered" for result in recipe_result), recipe_result
    return "".join(str(index) for index, result in enumerate(recipe_result) if result != "filtered")


def get_decimals(recipe_result):
    return [value for [[[_, java_class, value]]] in recipe_result[1:] if java_class == "BigDecimal"]
