"""Conversions of a string that has just matched a regex: some may skip their own validation, and the others must
not.
"""

from tests.support.wrangler.golden import RecipeCase

NUMBERS = [
    None,
    "",
    " ",
    "7",
    "-7",
    "+7",
    " 7 ",
    "007",
    "1.5",
    "1,5",
    "1_0",
    "1e3",
    "1e999",
    "1d",
    "inf",
    "?",
    "-",
    "٣",
]
NUMBERS += ["9223372036854775808"]
CONDITIONALS = [
    "body =~ '[-+]?[0-9]+' ? body : null",
    "body =~ '[0-9]+' ? body : '?'",
    "body =~ '[0-9]*' ? body : ' '",
    "body =~ '[0-9]+' ? body : body",
    "body =~ '[0-9._]+|inf' ? body : null",
    "body =~ '[0-9]+' || body != null ? body : null",
    "body !~ '[0-9]+' ? body : null",
    "body =~ '[0-9]+' && (body = '1_0') != null ? body : null",
    "body =~ ' *[0-9]+ *' ? body.trim() : null",
    "body =~ ' *[0-9]* *' ? body.trim() : null",
    "body =~ '[0-9]+(,[0-9]+)?' ? body.replace(',', '.') : null",
    "body =~ '[0-9]+(,[0-9]+)?' ? body.replace(',', '_') : null",
    "body =~ '[0-9]+' ? body.concat('_0') : null",
    "body =~ '[0-9]+' ? body.replaceAll('[7]', '') : null",
    "body =~ '[0-9]+' ? body : (body =~ '[0-9]+e[0-9]+' ? body : (body == 'inf' ? '1d' : null))",
]
DATETIMES = [None, "", "?", "2024-02-29 10:05", "2024-02-31 10:05", "2024-02-29 24:00", "2024-02-29 10:05:07"]
DATETIMES += ["0012-01-02 03:04", "0000-01-02 03:04", "2024-2-9 1:05", "2024-02-29 10:05:61", " 2024-02-29 10:05"]
_DAY = "[0-9]{3}[1-9]-[0-9]{2}-[0-9]{2}"
DATETIME_REGEXES = [f"{_DAY} [0-9]{{2}}:[0-5][0-9]", f"{_DAY} [0-9]{{2}}:[0-5][0-9](:[0-5][0-9])?", "[-0-9 :]+"]

CASES = [
    *(
        RecipeCase(f"set-column :body exp:{{{choice}}}\nset-type :body {kind}", NUMBERS)
        for choice in CONDITIONALS
        for kind in ("long", "double")
    ),
    *(
        RecipeCase(f"set-column :body exp:{{body =~ '{test}' ? body : {other}}}\n{parsing}", DATETIMES)
        for test in DATETIME_REGEXES
        for other in ("null", "body")
        for parsing in (
            "parse-as-datetime :body 'yyyy-MM-dd HH:mm[:ss]'",
            "parse-as-simple-date :body 'yyyy-MM-dd HH:mm'",
        )
    ),
]
