from tests.support.wrangler.golden import RecipeCase
from tests.support.wrangler.samples import TYPED_COLUMNS, TYPED_ROWS

LINES = [None, "", " ", "a", "a,b", "a,,", ",", " a , b ", '"a,b",c', '"a""b",""', 'a"b,c"', '"a" ,b', '"a"b,c', '"a']
LINES += [' "a,b"', "é,日本,😀", '"a\nb",c', "a,b\n", "\n", "\r\na,b\r\n", '""', "a\\,b", "a;b\tc|d", '"a",', '"""']
DELIMITED_VALUES = [None, "", ",", "a", "a,b", ",a,,b,,", "é|日本.x", "a  b c", "a1b22c"]
EMAILS = [None, "", "é@ü.de", "a", "a@b@c", "@", "Al <a@b.c>", "Al <a@b.c", "<a> <b@c> x", "a@b> <", "<a@b>>"]
URLS = [
    None,
    "",
    "é",
    "http://example.com",
    "https://u:p@example.com:8080/a/../b.html?x=1&y=é#top",
    "HTTP://A.b?q",
    "ftp://h:/",
]
URLS += [
    "example.com/a",
    "gs://b/o",
    "http://h:x/",
    "file:///tmp/a",
    "file:a",
    " http://h/a b ",
    "http://h/?",
    "http://h#a?b",
    "http://",
]

CASES = [
    RecipeCase("parse-as-csv body ,", ['"a"\u180e,b', '"a"\u2007,b', '"a"\u2008']),
    *(RecipeCase("parse-as-csv body , true", [f"a,1{space}000", "b,c"]) for space in "\xa0\u2007\u202f"),
    *(
        RecipeCase(f"parse-as-csv :body {delimiter} false", LINES)
        for delimiter in ["','", "';'", "'\\t'", "|", "'\\u0020'", "é", "'\"'"]
    ),
    *(
        RecipeCase("parse-as-csv :body ',' true\ndrop :body", [None, "", header, "1,é", "1", "1,2,3", header, ""])
        for header in [
            "id,name",
            " a  b ,c\td",
            "a,a",
            "a,A",
            "a,",
            "a,1",
            "a,true",
            "a,1.5e3",
            "a,2021-03-04",
            "q1 2020,b",
            '"a',
        ]
    ),
    RecipeCase("set-record-delim body ;\nparse-as-csv body , true", ["a,b;1,2", "3,4;5,6"]),
    *(
        RecipeCase(
            f"parse-as-csv body , {header}\ndrop body_1", ["x,y\nz", "a\nb,c", '"a\n",b\r\n\n,\n""', "1", 'a\n"b']
        )
        for header in ["true", "false"]
    ),
    RecipeCase("parse-as-csv body ,", ["a\n" * 11], is_unsupported=True),
    RecipeCase("parse-as-csv i ,", TYPED_ROWS, TYPED_COLUMNS),
    RecipeCase("parse-as-csv :body", LINES),
    *(
        RecipeCase(f"{name} body {regex}", DELIMITED_VALUES)
        for name in ["split-to-columns", "split-to-rows"]
        for regex in [",", "\\|", "|", ".", "\\s+", "'\\d'", "(", "' '"]
    ),
    *(
        RecipeCase(f"{name} {column} ,", TYPED_ROWS, TYPED_COLUMNS)
        for name in ["split-to-columns", "split-to-rows"]
        for column in ["i", "missing"]
    ),
    RecipeCase(
        "split-to-rows body ,\nset-type body int\nfilter-row-if-true body == 2", ["1,2,3", "2,2", "1,x,3", "4", ","]
    ),
    RecipeCase("split-to-rows body ;\nsplit-to-rows body ,\nsend-to-error body == 'x'", ["a,b;c,d", "a;b,x;x", "e"]),
    *(RecipeCase(f"set-column c 1\nset-record-delim body , {limit}", DELIMITED_VALUES) for limit in ["", "1", "0"]),
    *(RecipeCase(f"split body {regex} x y", DELIMITED_VALUES) for regex in [",", "\\d+"]),
    *(
        RecipeCase(f"extract-regex-groups body {regex}", DELIMITED_VALUES)
        for regex in ["(\\w)", "([a-z])(\\d+)?", "a", "^(.*),(.*)$", "(", "(\\d*)", "(.*)"]
    ),
    *(
        RecipeCase(f"parse-as-fixed-length body {widths}", [*DELIMITED_VALUES, "ab_cd__ef_"])
        for widths in ["1,2", "3,2 _", "2 ' '"]
    ),
    *(RecipeCase(f"indexsplit body {span} c", [None, "abcd", "é日本語x"]) for span in ["1 3", "0 4", "3 2"]),
    RecipeCase("indexsplit body 0 0 c", [""]),
    RecipeCase("indexsplit body 2 5 c", ["abcdef", "abc", "abcdef", "a", "abcdef"]),
    RecipeCase("parse-as-fixed-length body 1,2,1\nindexsplit body 2 4 c", ["a😀b"]),
    RecipeCase("split-url body", ["mailto:a@b.c", "mailto:a@b.c?subject=x#y"]),
    RecipeCase("split-email body", EMAILS),
    RecipeCase("split-url body", URLS),
    *(
        RecipeCase(f"{name} i", TYPED_ROWS, TYPED_COLUMNS)
        for name in ["split-email", "split-url", "url-encode", "mask-shuffle"]
    ),
]
