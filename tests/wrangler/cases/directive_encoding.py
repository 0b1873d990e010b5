from tests.support.wrangler.golden import RecipeCase
from tests.support.wrangler.samples import PAIR_COLUMNS, PAIRS, STRINGS, TYPED_COLUMNS, TYPED_ROWS, repeat_for_columns

ENCODED_VALUES = [
    None,
    "",
    "é",
    "YQ==",
    "YQ",
    "Y",
    "w6k=",
    "YW Jj\nZA==YQ==",
    "_-8=",
    "/w==",
    "MFRGG===",
    "mfrgg",
    "MFRG",
    "M",
    "c3a9",
    "C3A",
    "ff41",
]
URL_ENCODED_VALUES = [*STRINGS, "a+b%20c", "%C3%A9", "%e9x", "%", "%4", "%zz", "100%25", "~*_-.!'()", "😀", "%00"]
AMOUNTS = [
    None,
    "",
    " ",
    "é",
    "$1",
    "$1,234.50",
    "1.5",
    "-$1",
    "$-1",
    "($1.5)",
    "($1",
    "$1,2,3x",
    "$.5",
    "$",
    "$1E2",
    " $1",
    "$1.2.3",
]
AMOUNTS += ["£1.50", "-£2", "1.234,5 €", "-1,5 €", "1\xa0234,5 €", "€ 1,5", "€1.5", "R$ 1,5", "$1,", "($0)", "$1.5,5"]
DOUBLES = [None, "", "é", "0", "-0.0", "0.005", "0.015", "1.005", "2.5", "0.125", "-1234567.891", "999.999", "-0.001"]
WORDS = [
    *PAIRS,
    ("kitten", "sitting"),
    ("martha", "marhta"),
    ("ca", "abc"),
    ("né à", "ne à"),
    ("a b a", "b a c"),
    (" ", "a"),
    (" ", " "),
]
LOCALES = ["en_US", "en_GB", "en_IE", "en_CA", "en_AU", "de_DE", "fr_FR", "es_ES", "it_IT", "pt_BR"]
METHODS = [
    "levenshtein",
    "damerau-levenshtein",
    "identity",
    "jaro",
    "jaccard",
    "dice",
    "overlap-cofficient",
    "cosine",
    "Other",
]

CASES = [
    RecipeCase("encode base64 body\nencode BASE32 body\nencode hex body", [*STRINGS, "x" * 100]),
    *(RecipeCase(f"decode {method} body", ENCODED_VALUES) for method in ["base64", "base32", "hex", "rot13"]),
    RecipeCase("encode hex i", TYPED_ROWS, TYPED_COLUMNS),
    *(
        RecipeCase(
            f"set-charset :body '{charset}'",
            [None, b"", b"a", "é日本".encode(), b"\xe9\x80\x81\xff"],
            {"body": "bytes"},
        )
        for charset in ["utf-8", "ISO-8859-1", "windows-1252", "US-ASCII"]
    ),
    RecipeCase("set-charset :body 'UTF-8'", STRINGS),
    RecipeCase("generate-uuid id\nhash id SHA-512", STRINGS, is_unsupported=True),
    RecipeCase("url-encode body", URL_ENCODED_VALUES),
    RecipeCase("url-decode body", URL_ENCODED_VALUES),
    *(
        RecipeCase(f"hash body {algorithm} true", [*STRINGS[:6], "286", "jk8ssl"])
        for algorithm in ["MD5", "SHA", "SHA-1", "SHA-224", "SHA-256", "SHA-384", "SHA-512", "SHA-512/256", "md5"]
    ),
    RecipeCase("hash body SHA-256\nencode base64 body\nhash body MD5 false", STRINGS),
    RecipeCase("hash body MD2", STRINGS, is_unsupported=True),
    RecipeCase("parse-as-currency :body :amount", AMOUNTS),
    *(RecipeCase(f"parse-as-currency :body :body '{locale}'", AMOUNTS) for locale in LOCALES[1:]),
    RecipeCase("set-type body double\n" + repeat_for_columns("format-as-currency :body :@ '@'", LOCALES), DOUBLES),
    RecipeCase(
        repeat_for_columns("format-as-currency :@ :x@\nparse-as-currency :@ :y@", "ilfm"), TYPED_ROWS, TYPED_COLUMNS
    ),
    *(
        RecipeCase(repeat_for_columns(f"{name} @ a b @", METHODS), WORDS, PAIR_COLUMNS)
        for name in ["text-distance", "text-metric"]
    ),
    RecipeCase("text-distance block a b c", WORDS, PAIR_COLUMNS, is_unsupported=True),
]
