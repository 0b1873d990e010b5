"""A case for every overload of every function and method in the registry."""

from itertools import zip_longest

from stack.wrangler.jexl.library.signatures import UnsupportedOverload
from tests.support.wrangler.jexl_library import get_overloads
from tests.support.wrangler.jexl_values import SMALL_NUMBERS, VALUES, build_expression_case

# Extra inputs for the functions whose names contain the key.
STRINGS_BY_FUNCTION = {
    "to": ["12", "-7", "+7", "1.5", " 1e3 ", "12d", "1_0", "+-1", "0x1.8p3", "NaN", "inf", "٤٢", "2147483648"],
    "dq:is": [
        "12",
        "1,234.5",
        "1.234,5",
        "1e3",
        "TRUE",
        "10.0.0.1",
        "256.1.1.1",
        "4111111111111111",
        "378282246310005",
    ],
    "isMaster": ["5555555555554444", "5555555555554445"],
    "isDi": ["30569309025904", "6011111111111117"],
    "isEmail": ["a.b@example.com", "é@example.de", "a@example.test", "a b@example.com", "a@b", "a@example.com."],
    "isUrl": ["https://example.com/a/b.html?q=1#top", "http://10.0.0.1:80", "www.example.com", "http://example"],
    "isDomain": ["example.co.uk", "-a.com", "example.zz"],
    "isDate": ["2/29/20", "2/29/21", "12/31/1999", "13/1/20"],
    ":Get": ["2021-02-31", "2021-13-01", "2020-02-29 23:59:59.5", "2021-01-31 24:00:00", "10:11:12", "24:00:00", "1:2"],
    "Weekday": ["mon", "Friday", "SAT", "Saturday"],
    "unquote": ['"a"', "'a'", '"', "'a\""],
    "ength": ["a😀"],
    "Case": ["ǆ ŉ ﬁ İ ΟΔΟΣ", "ABC", "abc"],
    "capitali": ["ßa", "ǆa", "Éa"],
    "chom": ["a\r\n", "a\n\n"],
    "chop": ["a\r\n"],
}
# Expressions for the argument types that no column can have.
ARGUMENT_TEMPLATES = {
    "String[]": "{}.split('l')",
    "Month": "{}.getMonth()",
    "DayOfWeek": "{}.getDayOfWeek()",
    "Instant": "{}.toInstant()",
    "char": "'*'.charAt(0)",
    "Row": "this",
}
COLUMN_KINDS = {"String[]": "string", "Month": "date", "DayOfWeek": "date", "Instant": "timestamp", "short": "int"}
RESULT_TEMPLATES = {
    "String[]": "string:join({}, '|')",
    "char": "'' + {}",
    "Month": "{}.name()",
    "DayOfWeek": "{}.name()",
}
RESULT_TEMPLATES["Instant"] = "{}.getNano()"
# These need a literal argument or read the clock. Their cases are in jexl_calls.
EXCLUDED_NAMES = {
    *("format", ".matches", ".split", ".replaceAll", ".replaceFirst", ".[]", ".getValue", ".setScale", "dq:hascolumn"),
    *("math:pow", "math:log10", "date:DAYS_BETWEEN_NOW", "datetime:DateFromDaysSince", "dq:isDate"),
    *(
        ".contains",
        ".plusNanos",
        "decimal:divideq",
        "datetime:DateFromJulianDay",
        "number:Mantissa",
        "decimal:add",
        "decimal:subtract",
        "decimal:multiply",
    ),
}
SIZE_ARGUMENT_KEYWORDS = ("pad", "repeat", "center", "plus", "minus", "offset", "nth", "datetimefrom")


def _get_argument_values(name, kind):
    if "FromComponents" in name:
        return [number for number in SMALL_NUMBERS if number != 0 or "Time" in name]
    if (
        kind in ("int", "long")
        and "arithmetic" not in name
        and any(word in name.lower() for word in SIZE_ARGUMENT_KEYWORDS)
    ):
        return SMALL_NUMBERS
    extra_values = (
        [text for key, texts in STRINGS_BY_FUNCTION.items() if key in name for text in texts]
        if kind == "string"
        else []
    )
    return VALUES[kind] + extra_values


def _build_overload_case(name, overload):
    parameters = overload.parameters + overload.parameters[-1:] * overload.is_variadic
    kinds = ["string" if parameter.type is None else parameter.kinds[-1] for parameter in parameters]
    if name.startswith("arithmetic:"):
        kinds = ["int", "double", "long"][: len(kinds)]
    elif "Nth" in name:
        kinds[-1] = "int"
    arguments = [
        ARGUMENT_TEMPLATES.get(kind, "{}").format(column) for kind, column in zip(kinds, "abcdefg", strict=False)
    ]
    call = f"{arguments[0]}{name}({', '.join(arguments[1:])})" if name[0] == "." else f"{name}({', '.join(arguments)})"
    kinds = [COLUMN_KINDS.get(kind, kind if kind in VALUES else "int") for kind in kinds]
    pools = [_get_argument_values(name, kind) for kind in kinds]
    # Use each value once with typical values, and once with the values at the same index. The typical later string
    # argument is a substring of the first.
    typical_values = [pool[0] if index == 0 or kinds[index] != "string" else "l" for index, pool in enumerate(pools)]
    rows = [
        (*typical_values[:index], value, *typical_values[index + 1 :])
        for index, pool in enumerate(pools)
        for value in pool
    ]
    rows += zip_longest(*pools) if len(pools) > 1 else []
    return build_expression_case(
        RESULT_TEMPLATES.get(overload.result_signature.rstrip("?"), "{}").format(call), *kinds, rows=rows
    )


CASES = [
    _build_overload_case(name, overload)
    for name, overloads in get_overloads().items()
    for overload in overloads
    if name not in EXCLUDED_NAMES
    and overload.parameters
    and not isinstance(overload.implementation, UnsupportedOverload)
]
