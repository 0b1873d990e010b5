"""Every operator, on every pair of types for which it has distinct behaviour."""

from decimal import Decimal
from itertools import product

from tests.support.wrangler.golden import RecipeCase
from tests.support.wrangler.jexl_values import INFINITY, NAN, VALUES, build_expression_case, to_float32

STRINGS = [None, "", " ", "7", "-7", "1.5", "1e3", ".", "12d", "x", "٤٢", "false", "2147483648"]
INTS = [None, 0, -1, 7, 2**31 - 1, -(2**31)]
POOLS = VALUES | {
    "string": STRINGS,
    "int": INTS,
    "long": [None, 0, -5, 2**31],
    "double": [None, -0.0, 2.5, NAN],
    "float": [None, to_float32(0.1)],
    "decimal": [None, Decimal("1.50"), Decimal("0.00"), Decimal("-7.00")],
    "date": VALUES["date"][2:],
    "timestamp": VALUES["timestamp"][2:],
}


def build_binary_cases(operators, *kinds):
    return [
        build_expression_case(f"a {operator} b", left, right, rows=list(product(POOLS[left], POOLS[right])))
        for operator in operators.split()
        for left, right in (pair.split() for pair in kinds)
    ]


def build_cases_for_each_type(*expressions):
    kinds = ("string", "int", "long", "float", "double", "decimal", "boolean", "datetime")
    return [
        build_expression_case(e, kind, rows=STRINGS if kind == "string" else None)
        for e in expressions
        for kind in kinds
    ]


FORMATTED_DOUBLES = [
    1e7,
    9999999.5,
    1e-3,
    9e-4,
    2e23,
    1e23,
    2.0**-31,
    2.0**63,
    2.0**60,
    5e-324,
    1.7976931348623157e308,
    INFINITY,
]
FLOATS = [to_float32(number) for number in (1057564.25, 16777216, 3e10, 2.0**-27, 1e-45, 3.4028235e38, 1.00390625)]

CASES = [
    *build_binary_cases("+ - * / %", "int int", "string int", "double long"),
    *build_binary_cases("+ - * %", "decimal int"),
    *(
        build_expression_case(text, "decimal", "int", rows=list(product(POOLS["decimal"], [None, 0, 7, 30])))
        for text in ("a / b", "b / a")
    ),
    *build_binary_cases("+", "string double", "float boolean", "decimal decimal", "string timestamp", "date int"),
    *build_binary_cases("* /", "string float", "decimal decimal", "decimal double"),
    *build_binary_cases(
        "== <", "string string", "string int", "double string", "decimal string", "decimal double", "boolean string"
    ),
    *build_binary_cases("== <", "float double", "date timestamp", "date string", "date int"),
    *build_binary_cases("!= <= > >=", "int double", "timestamp timestamp"),
    *build_binary_cases("eq ne lt le gt ge div mod", "long long"),
    *build_binary_cases("&& || and or ?:", "boolean string"),
    *build_binary_cases("=^ !^ =$ !$", "string int"),
    *build_binary_cases("| ^", "int string"),
    *build_binary_cases("=^ =~", "int long"),
    *build_cases_for_each_type(
        "-a", "!a", "empty(a)", "size(a)", "'' + a", "a ? 1 : 0.5", "a == 0", "a =~ [7, 12, 2.5, '7', null]"
    ),
    *(
        build_expression_case(text, "int", rows=INTS)
        for text in ("~a", "not a", "a + null", "null >= a", "a !~ {0, 7}", "a * 1000L")
    ),
    *(
        build_expression_case(text, "decimal")
        for text in ("a * 1.1", "a / 4", "a / 3 * 100", "a / 100.0 > 0.01", "a - '0.005'")
    ),
    *(
        build_expression_case(text, rows=STRINGS)
        for text in ("a * 2 + 1", "a * 2 > 3 ? a : null", "1 + 2 + a + 1 + 2", "a.size()")
    ),
    build_expression_case("a", "double", rows=FORMATTED_DOUBLES),
    build_expression_case("a + '|' + a * 1", "float", rows=FLOATS),
    build_expression_case("'' + (a == 0.1) + (a > 0.1) + (a < 0) + (a == 0.10000000149011612)", "float"),
    build_expression_case(
        "a < b", "string", "string", rows=[("😀", "\ufb01"), ("\ufb01", "😀"), ("Z", "a"), ("é", "z")]
    ),
    build_expression_case("1 + 2 * 3 - 8 / 3 % 2 == 7 || false && null", rows=["x"]),
    build_expression_case("-2147483648 + '|' + (-2147483648 - 1) + '|' + 2147483648 * 1", rows=["x"]),
    build_expression_case(r"""'a\tb\\c\'d\u00e9' + "e\"f\'g" """, rows=["x"]),
    build_expression_case("2 * -0.5", rows=["x"]),
    build_expression_case("2 * -(0.5) + -1.5", rows=["x"]),
    build_expression_case("A + missing", rows=["x"]),
    build_expression_case("missing == null && A == 'x'", rows=["x"]),
    # A method of a null column throws, but not directly under ?: or within empty().
    *(
        build_expression_case(text)
        for text in ("a.trim() ?: 'none'", "true ? a.length() : 0", "true ? (a.length()) : 0", "(a).trim()")
    ),
    *(
        build_expression_case(text)
        for text in ("empty(a.trim())", "empty(toInteger(a))", "size(a.substring(3))", "a.trim().size()")
    ),
    build_expression_case("if (a == '12') { 1 } else if (empty(a)) { 'none' } else { a }"),
    build_expression_case("if (a) 'yes'"),
    build_expression_case("var n = size(a); if (n > 2) { n += 10; a = 'long' } if (n == 0) return null; a + n"),
    *(
        build_expression_case(text, rows=["x"])
        for text in ("a b", "a == 1 == 2", "a +", "(a", "true ? a : toLong(a)", "1e3", "a & 1")
    ),
    *(RecipeCase(f"send-to-error exp:{{{text}}}", [*STRINGS, "TRUE"]) for text in ("body", "size(body)", "body > 1.5")),
    RecipeCase("set-type :body long\nset-column :n body * 2\nsend-to-error body == 0", STRINGS),
    RecipeCase("set-column :n body * 2\nset-type :n string\nset-column :m n.length()", STRINGS),
    build_expression_case("a + 1", "long", rows=[2**63 - 1], is_unsupported=True),
    build_expression_case("a * 2", rows=["9223372036854775808"], is_unsupported=True),
    build_expression_case("'' + a", "double", rows=[2.9574383428174224e25], is_unsupported=True),
    *(
        build_expression_case(text, is_unsupported=True)
        for text in ("[a]", "a.bytes", "for (x : a) { x }", "a =~ a", "new('x')")
    ),
]
