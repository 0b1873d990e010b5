from tests.support.wrangler.golden import RecipeCase
from tests.support.wrangler.samples import PAIR_COLUMNS, PAIRS, TYPED_COLUMNS, TYPED_ROWS, repeat_for_columns

RAGGED = [None, "", "é", "a,b", "a,b,c", ",,", "1,2,3,4"]
CSV = "parse-as-csv :body ',' false\n"

CASES = [
    *(
        RecipeCase(f"{recipe}\nwrite-as-csv order", PAIRS, PAIR_COLUMNS)
        for recipe in [
            "drop A,missing",
            "keep a,B",
            "rename a c",
            "rename :A :a",
            "rename a B",
            "rename missing a",
            "swap a B",
            "swap a missing",
            "copy a c",
            "copy a b",
            "copy a b true",
            "copy a A",
            "copy missing c",
            "merge a b c ' '",
            "merge a b a '\\n\\u00e9\\q'\ndrop a",
            "merge a missing c ,",
            "set-column A b\nset-column c missing",
            "set-headers :x",
            "set columns x, y,z",
            "change-column-case upper\nrename B b",
            "rename a X\nchange-column-case other",
            "rename a A-b:c\ncleanse-column-names",
            "columns-replace s/^(.)/c_$1/g",
            "columns-replace y/ab/ba/",
            "columns-replace s/A/$9/I",
            "columns-replace nonsense",
            "columns-replace s/{1}b/x/",
            r"columns-replace s/\x6\Qa\E|\Qb\E/x/",
            r"columns-replace s/(?<first>\p{L})/${first}$11/",
            "columns-replace s/[a-z&&[^a]]/-x/\ncolumns-replace s/a/b/",
            "set-variable v a\nset-column a 'x'\nset-column c v",
            "set-variable a 'hidden'\nset-column c a",
            "increment-variable n 2 a == null\nincrement-variable n 3 b == null\nset-column c n",
        ]
    ),
    RecipeCase("generate-uuid a\ngenerate-uuid c", PAIRS, PAIR_COLUMNS, is_nondeterministic=True),
    RecipeCase(repeat_for_columns("merge @ s x@ |"), TYPED_ROWS, TYPED_COLUMNS),
    *(
        RecipeCase(CSV + recipe, RAGGED)
        for recipe in [
            "drop body\nset-headers :x,:y,:z\nwrite-as-csv line",
            "rename body_3 c\nfill-null-or-empty c '-'",
            "swap body_1 body_3",
            "copy body_2 c",
            "copy body body_3",
            "merge body_1 body_3 c -",
            "rename body_1 body_3\nuppercase body_3",
            "set-column body_3 'x'",
        ]
    ),
    RecipeCase("parse-as-csv body , true\ncleanse-column-names", [" First Name ,Größe (cm),😀,İd", "a,b,c,d"]),
    RecipeCase(CSV + "set-column x 1\nset-headers :a,:b,:c\nwrite-as-csv line", RAGGED),
    RecipeCase(CSV + "filter-rows-on empty-or-null-columns body_1,body_3\nuppercase body", RAGGED),
]
