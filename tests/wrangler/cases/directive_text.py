from tests.support.wrangler.golden import RecipeCase
from tests.support.wrangler.samples import PAIR_COLUMNS, PAIRS, STRINGS, TYPED_COLUMNS, TYPED_ROWS, repeat_for_columns

WHITESPACE_VALUES = [*STRINGS, "\xa0a\u3000", "\u200ba\ufeff", "\x1fa\x01", "\x85", "😀 "]
MIXED_CASE_VALUES = [
    *STRINGS,
    "o'NEIL mc-donald",
    "ǆ ßa ﬁn",
    "İSTANBUL ı",
    "ΟΔΟΣ ΣΑΣ",
    "a\xa0b\u2003c",
    "éa  Éb",
    "😀a",
    "ÿ µ ŉ ſ",
]
SED_INPUTS = [*STRINGS, "$1,234.50", "$", "-", "--", "-n", "-nn", "-a", "--a", "-.5", "-5a", "- a", "a$a", "A\na\n"]
SCRIPTS = ["s/a/X/", "s/a/X/g", "s/A/X/Ig", "s/[^0-9.]//g", "s/^$/empty/", "s/(a)(b)?/[$2$1\\$]/g", "s#a#/#", "s/a/$/"]
SCRIPTS += [
    "s/\\s+/ /g",
    "s/a/b/i",
    "s/(/x/",
    "s/a/b",
    "y/aé/Xe/",
    "s/\\//-/g",
    "s/^/x/",
    "s/$/x/g",
    "s/a/\\n/1g",
    "s/a/&/p",
]
NUMBERS = [None, "", "é", "0", "-0.0", "1", "2", "2.5", " 3 ", "4d", "10", "10.01", "NaN", "-5"]

CASES = [
    *(RecipeCase(f"{name} body\n{name} missing", WHITESPACE_VALUES) for name in ["trim", "ltrim", "rtrim"]),
    *(RecipeCase(f"{name} :body", MIXED_CASE_VALUES) for name in ["uppercase", "lowercase", "titlecase"]),
    RecipeCase(
        repeat_for_columns("trim @\nuppercase @\nfind-and-replace @ s/1/2/\nfill-null-or-empty @ none"),
        TYPED_ROWS,
        TYPED_COLUMNS,
    ),
    RecipeCase("fill-null-or-empty body N/A or so\nfill-null-or-empty missing 'x'", STRINGS),
    RecipeCase("fill-null-or-empty :body ''", STRINGS),
    RecipeCase("set-type body int\nfill-null-or-empty body 0\nset-type body int", [None, "", " ", "5"]),
    *(RecipeCase(f"find-and-replace body {script}", SED_INPUTS) for script in SCRIPTS),
    RecipeCase("find-and-replace a,b s/x/xx/g\nswap a b\nmerge a b c -", PAIRS, PAIR_COLUMNS),
    RecipeCase(
        "find-and-replace a,b s/x/xx/g\nfind-and-replace a,b s/1/11/\nmask-shuffle b\nfind-and-replace a s/x/xy/",
        PAIRS,
        PAIR_COLUMNS,
    ),
    RecipeCase("find-and-replace body s/a/b/2", STRINGS, is_unsupported=True),
    *(
        RecipeCase(f"cut-character body c {positions}", [None, "", "a", "abcdefghij", "éèêëē日本"])
        for positions in ["1-3", "2", "5,1-2,2-3", "3-", "3-2", "-2"]
    ),
    RecipeCase("cut-character body c 2-4\nmask-number body x##x", ["a😀bc"]),
    RecipeCase("cut-character body c 1", ["😀"], is_unsupported=True),
    RecipeCase("quantize body q 0:2='low',2:4='mid',4.5:10=\"high\"", NUMBERS),
    RecipeCase("quantize body body -5:0=1,1:1=true", NUMBERS),
    RecipeCase("quantize body q 2:1=1", NUMBERS),
    *(RecipeCase(f"quantize {name} q 1:2=1,2.5:9=2", TYPED_ROWS, TYPED_COLUMNS) for name in "ifd"),
    *(
        RecipeCase(f"mask-number body {mask}\nmask-number missing #", [*STRINGS, "123-45-6789", "123456789", "1--2"])
        for mask in ["xxx-xx-####", "##XX--#", "é#"]
    ),
    RecipeCase(repeat_for_columns("mask-number @ #x##", "ilfd"), TYPED_ROWS, TYPED_COLUMNS),
    RecipeCase("mask-number m #", TYPED_ROWS, TYPED_COLUMNS),
    RecipeCase("parse-as-csv body , false\nmask-number BODY_2 #", ["a,b", "a"], is_unsupported=True),
    RecipeCase("mask-shuffle body", [*STRINGS, "150 Mars Avenue, Marcity, Mars, 23232", "İK😀y"]),
]
