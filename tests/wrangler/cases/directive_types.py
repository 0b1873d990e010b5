from tests.support.wrangler.golden import RecipeCase
from tests.support.wrangler.samples import PAIR_COLUMNS, PAIRS, STRINGS, TYPED_COLUMNS, TYPED_ROWS, repeat_for_columns

INTEGER_STRINGS = [
    None,
    "",
    " ",
    "é",
    "0",
    "-0",
    "+7",
    "007",
    " 1",
    "1.0",
    "1e3",
    "٤٢",
    "1_0",
    "0x1F",
    "32768",
    "2147483647",
]
INTEGER_STRINGS += ["2147483648", "-2147483648", "9223372036854775807", "9223372036854775808", "-", "1L"]
FLOAT_STRINGS = [
    *INTEGER_STRINGS,
    "12d",
    "1.5f",
    ".5",
    "5.",
    "1,5",
    "NaN",
    "-Infinity",
    "inf",
    "1e400",
    "1e-400",
    "0.1",
    "16777217",
]
DECIMAL_STRINGS = [
    None,
    "",
    " ",
    "é",
    "1",
    "1.5",
    "1.005",
    "1.015",
    "-1.025",
    "2.0051",
    "0.001",
    "-0.009",
    ".5",
    "5.",
    ".",
    "+1",
]
DECIMAL_STRINGS += [
    " 1",
    "1e2",
    "1.5E-3",
    "e2",
    "٤.٢",
    "00012.50",
    "99.995",
    "12345678901234567890123.456",
    "0e9",
    "1e-99",
    "1,5",
]
COERCION_INPUTS = [None, "", " ", "é", "1", " 1", "1.5", "true", "TRUE", "yes", "3000000000", "2021-03-04"]
DATETIMES = [None, "", "2021-03-04T05:06", "2021-03-04T05:06:07", "2021-03-04t05:06:07.5", "2021-02-30T00:00"]
DATETIMES += ["2021-03-04 05:06", "2021-03-04T24:00", "2021-03-04T05:06:07.123456"]

CASES = [
    *(
        RecipeCase(f"set-type body {kind}", INTEGER_STRINGS)
        for kind in ["int", "LONG", "short", "i64", "string", "bytes", "text"]
    ),
    *(RecipeCase(f"set-type :body {kind}", FLOAT_STRINGS) for kind in ["float", "double"]),
    RecipeCase("set-type body boolean", [*STRINGS, "true", "TRUE", " true", "yes", "1", "false"]),
    RecipeCase("set-type body bytes\nset-type body string", STRINGS),
    *(
        RecipeCase(repeat_for_columns(f"set-type @ {kind}", "ilfdm"), TYPED_ROWS, TYPED_COLUMNS)
        for kind in ["int", "long", "short", "float", "double", "boolean"]
    ),
    RecipeCase(repeat_for_columns("set-type @ string"), TYPED_ROWS, TYPED_COLUMNS),
    RecipeCase(repeat_for_columns("set-type @ decimal 1", "ilfdm"), TYPED_ROWS[:2], TYPED_COLUMNS),
    RecipeCase(repeat_for_columns("set-type @ decimal", "ilfdm"), TYPED_ROWS[:2], TYPED_COLUMNS),
    *(RecipeCase(f"set-type {name} long", TYPED_ROWS, TYPED_COLUMNS) for name in ["b", "day"]),
    RecipeCase("set-type body double\nset-type body int\nset-type body boolean", FLOAT_STRINGS),
    *(RecipeCase(f"set-type body decimal {scale}", DECIMAL_STRINGS) for scale in [0, 2, 9]),
    *(
        RecipeCase(f"set-type :body decimal 2 '{mode}'", DECIMAL_STRINGS)
        for mode in ["UP", "DOWN", "CEILING", "FLOOR", "HALF_UP", "HALF_DOWN", "UNNECESSARY", "half_up"]
    ),
    RecipeCase("set-type :body decimal 2 HALF_UP", DECIMAL_STRINGS),
    RecipeCase(
        "set-type :body decimal 1 prop:{precision=3}", [value for value in DECIMAL_STRINGS if value != "99.995"]
    ),
    RecipeCase("set-type body decimal", [None, "", "é", "1", "1.50", "-0.5", "1.5E-3"]),
    RecipeCase("set-type body decimal 9", ["9" * 29 + "." + "9" * 9, "-" + "1" * 29 + ".0000000015"]),
    RecipeCase("set-type body decimal 2", ["1e40"], is_unsupported=True),
    *(
        RecipeCase("trim missing", COERCION_INPUTS, output={"body": kind})
        for kind in ["string", "string!", "int", "long!", "float", "double", "boolean", "bytes"]
    ),
    *(RecipeCase("trim missing", [None, "1"], output={"body": kind}) for kind in ["date", "timestamp"]),
    RecipeCase("trim missing", ["2021-03-04"], output={"body": "date"}, is_unsupported=True),
    RecipeCase("trim missing", DATETIMES, output={"body": "datetime"}),
    RecipeCase("trim missing", TYPED_ROWS, TYPED_COLUMNS, TYPED_COLUMNS),
    RecipeCase("trim missing", TYPED_ROWS, TYPED_COLUMNS, dict.fromkeys(TYPED_COLUMNS, "string")),
    RecipeCase(
        "trim missing",
        TYPED_ROWS,
        TYPED_COLUMNS,
        {"I": "long", "l": "float", "f": "double", "m": "double", "absent": "long"},
    ),
    *(
        RecipeCase("trim missing", TYPED_ROWS, TYPED_COLUMNS, {name: kind})
        for name, kind in [
            *[
                ("l", "int"),
                ("d", "float"),
                ("d", "long"),
                ("i", "boolean"),
                ("m", "decimal(9,3)"),
                ("m", "decimal(3,2)"),
            ],
            *[("ts", "date"), ("ts", "datetime"), ("dt", "timestamp"), ("day", "long"), ("b", "int")],
        ]
    ),
    RecipeCase("set-type body long", INTEGER_STRINGS, output={"body": "long"}),
    RecipeCase("set-type body short", INTEGER_STRINGS, output={"body": "int"}),
    RecipeCase("set-type body decimal 2", [None, "1.5", "123"], output={"body": "decimal(4,2)"}),
    RecipeCase("set-type body decimal 2", ["", " "], output={"body": "decimal(4,2)"}, is_unsupported=True),
    RecipeCase("merge a b a -", PAIRS, PAIR_COLUMNS, {"a": "string", "b": "string", "A": "string"}),
    RecipeCase(
        "parse-as-json body",
        ['{"a":null,"b":[1]}', '{"a":1,"b":"x"}', '{"a":1.5}'],
        output={"body_a": "long", "body_b": "string"},
    ),
]
