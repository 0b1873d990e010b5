"""Patterns on which Java and RE2 differ, in each of the ways that a pattern is used."""

from tests.support.wrangler.golden import RecipeCase
from tests.support.wrangler.jexl_values import build_expression_case

STRINGS = [
    None,
    "",
    "aab b",
    "a\n",
    "a\rb",
    " a\x0bb ",
    "007",
    "0",
    "Éa é_a",
    "fooBarBaz",
    "1234567",
    '"a,b",c',
    "K\u212a",
]
SEARCH_PATTERNS = [
    *(r"a$", r"^\s+|\s+$", r"$", r"^", r"a*", r".*", r"", r"\ba\b", r"\b", r"(?i)k|é", r"(?s)a.", r"a+?"),
    *(r"^0+(?!$)", r"(?=[A-Z])", r"(?<=[a-z])(?=[A-Z])", r"(?<!a)b", r"\B(?=(\d{3})+$)", r".(?=.{4})", r"a(?!a)"),
    r',(?=(?:[^"]*"[^"]*")*[^"]*$)',
    *(r"[a-z&&[^b]]", r"[^\p{L}\d]", r"\p{Punct}|\p{Upper}", r"\Q,b\E", r"\x41|\u00e9|\060", r"[\w-]{2,3}", r"(^|,)c"),
]
FULL_MATCH_PATTERNS = [
    r"a$",
    r"a.b",
    r"(?i)[a-z]+",
    r"^(?=.*\d)(?!00).*$",
    r"0+(?!$)",
    r".*(?<=z)",
    r"\s*a\s*b\s*",
    r"[]a]+.*",
]


def quote_pattern(pattern):
    return "'" + pattern.replace("\\", "\\\\") + "'"


CASES = [
    *(
        build_expression_case(f"a.replaceAll({text}, '<$0>') + ' ' + string:join(a.split({text}), '|')", rows=STRINGS)
        for text in map(quote_pattern, SEARCH_PATTERNS)
    ),
    *(build_expression_case(f"a =~ {quote_pattern(pattern)}", rows=STRINGS) for pattern in FULL_MATCH_PATTERNS),
    *(
        build_expression_case(f"a.replaceFirst('(a)(?<n>x)?', {quote_pattern(replacement)})", rows=STRINGS)
        for replacement in ("$2$1", "$10", r"\$\\", "$3", "$", "x\\")
    ),
    *(
        RecipeCase(f"extract-regex-groups :body '{pattern}'", STRINGS[1:])
        for pattern in ("(?<=a)(.)", "([a-z])([A-Z]?)$")
    ),
    RecipeCase("find-and-replace :body 's/$/x/g'", ["a\r\n", "a\n\n", "a"]),
    RecipeCase("find-and-replace :body 's/(?m)^a/x/g'", ["a\na", "ba\nb"]),
    build_expression_case("a.replaceAll('(?m)^|(?m)$', '-')", rows=[*STRINGS, "a\r\nb\n"]),
    *(
        build_expression_case(f"a =~ {quote_pattern(pattern)}", is_unsupported=True)
        for pattern in (r"(a)\1", "a++", "a(?=b)b", "(?x)a", "a{1001}")
    ),
    build_expression_case("a.replaceAll('(a*)*', '-')", is_unsupported=True),
    build_expression_case("a.replaceAll('x*', '-')", rows=["😀"], is_unsupported=True),
]
