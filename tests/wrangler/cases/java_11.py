"""Behaviour that depends on the version of Java, JEXL or org.json."""

import datetime as dt

from tests.support.wrangler.golden import RecipeCase
from tests.support.wrangler.jexl_values import build_expression_case
from tests.wrangler.cases.java_regexes import quote_pattern

CODE_POINTS = [chr(code) for code in range(0x80, 0x20000) if not 0xD800 <= code <= 0xDFFF]
# Every letter that has a case mapping, in rows that each hold one block of 256 code points.
CASED_LETTERS = [
    " ".join(letters)
    for start in range(0, len(CODE_POINTS), 256)
    if (letters := [letter for letter in CODE_POINTS[start : start + 256] if letter.upper() != letter.lower()])
]
SEVENS = [digit for digit in CODE_POINTS if digit.isdecimal() and int(digit) == 7]
LETTERS = ["a", "b", "c", "A", "é", "É", "1", "\u180e"]
CLASSES = [r"(?i)\p{Lower}", r"(?i)[\p{Upper}b]", r"(?i)\p{Lu}", r"(?i)\P{Ll}", "[^a[b]]", "[^a-c&&[^b]]", "[^[^a]b]"]
AMOUNTS = ["-$5.00", "($5.00)", "$1e2", "$1E2", "1.234,5\xa0€", "-1\xa0234,5\xa0€", "1\xa0€", "5 €", "-R$\xa01,5"]
XML_NUMBERS = ["1.10", "100.0", "0.0", "-0.0", "-0", "1e3", "1.50E-9", "0.00000001", "1.5f", "1.e2", "00.5", "007"]
XML_NUMBERS += ["12345678901234567890", "0.12345678901234567890", "1e7d", "-.5"]
DATE_PATTERNS = {
    "yyyyMMddHHmmssS": ["202103040506078", "20210304050607", "2021030405060789"],
    "yyyyMMddHHmmssSSSSSS": ["20210304050607890123", "20210304050607890"],
    "yyyy-DD HH": ["2021-5 01", "2021-05 01", "2021-005 01", "2021-365 01", "2021-366 01"],
    "yyyyDD HH": ["202105 01"],
}
NULL_RECEIVERS = [
    *("((a)).trim()", "(a).trim().length()", "(a.trim()).length()", "(a).trim() ?: 'x'", "true ? (a).trim() : 'x'"),
    *("(a.trim()) ?: 'x'", "empty((a).trim())", "(a).size()", "(string:trim(a)).length()", "string:trim(a).length()"),
    *("(a ?: null).trim()", "var b = a; (b).trim()", "var b = a; b.trim()", "(a).trim().size()"),
    *("empty(a + 'x')", "size(toInteger(a) ?: 'xyz')", "empty(1 / size(a))", "empty(upper(a))", "a.trim().size() ?: 5"),
    *("true ? string:trim(a).length() : 0", "string:split(a)[0]", "size(concat(a.trim(), 'x'))", "a.size().toString()"),
]

CASES = [
    *(RecipeCase(f"{directive} body", CASED_LETTERS) for directive in ("uppercase", "lowercase", "titlecase")),
    RecipeCase("set-type body int", SEVENS),
    build_expression_case("string:isBlank(a) + '|' + string:deleteWhitespace(a)", rows=["\u180e", "\u1680"]),
    *(RecipeCase(f"{directive} body", ["\u180ea\u180eb\u180e"]) for directive in ("trim", "titlecase")),
    *(build_expression_case(f"a =~ {quote_pattern(pattern)}", rows=LETTERS) for pattern in CLASSES),
    *(
        RecipeCase(f"parse-as-currency :body :body '{locale}'", AMOUNTS)
        for locale in ("en_US", "en_CA", "de_DE", "fr_FR", "it_IT", "pt_BR")
    ),
    RecipeCase("parse-as-currency :body :amount", ["NaN"], is_unsupported=True),
    RecipeCase("parse-xml-to-json body", [f"<a><b>{number}</b><b/></a>" for number in XML_NUMBERS]),
    RecipeCase("parse-xml-to-json body", [f"<a>{number}</a>" for number in XML_NUMBERS]),
    *(RecipeCase(f'parse-as-datetime :body "{pattern}"', rows) for pattern, rows in DATE_PATTERNS.items()),
    RecipeCase(
        "parse-as-simple-date :body 'M/d/yyyy K:mma'", ["5/14/2019 5:024AM", "5/14/2019 5:2PM", "5/14/2019 5: 2PM"]
    ),
    RecipeCase("parse-as-simple-date :body dMMMyyyy", ["14May2019", "4May2019"]),
    RecipeCase("parse-as-simple-date :body yyyy-LL-dd", ["2021-03-04", "2021-\ufffd-04"]),
    RecipeCase(
        'format-datetime :body "DD n nnnn"',
        [dt.datetime(2021, 1, 5), dt.datetime(2021, 7, 4, 1, 2, 3, 4000)],
        {"body": "datetime"},
    ),
    RecipeCase('format-datetime :body "g"', [dt.datetime(2021, 1, 5)], {"body": "datetime"}, is_unsupported=True),
    *(build_expression_case(expression, rows=[None, " a "]) for expression in NULL_RECEIVERS),
    build_expression_case("empty(a.split(',')[1])", rows=["a", "a,b", "a", "a,b"]),
    *(
        build_expression_case(f"{name}(a)", kind)
        for name in ("toDouble", "toInteger")
        for kind in ("long", "double", "decimal", "date")
    ),
    build_expression_case("empty(a * 2)", rows=["x"], is_unsupported=True),
    RecipeCase("parse-as-json body", [f'{{"a":"\\{escaped}"}}' for escaped in "'\"/\\bfnrt\n0xU"]),
]
