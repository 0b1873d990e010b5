from tests.support.wrangler.golden import RecipeCase
from tests.support.wrangler.samples import PAIR_COLUMNS, PAIRS

RECIPES = [
    *[
        "",
        "// c\n# c\n\n  drop a;  \r\n",
        "/* c */ drop :a",
        "drop :a // c",
        "uppercase :a; uppercase :b",
        "drop a, b",
        "drop :a,:b;",
    ],
    *[
        "drop a;;",
        "drop",
        "drop\ta",
        "DROP a",
        "dorp a",
        "rename a",
        "rename a b c",
        "rename a 1st",
        "rename a é",
        "rename a b.c",
    ],
    *[
        "rename a: b",
        "rename :a :b-c",
        "rename a 'x y'",
        "set-headers a,b",
        "set-headers :x, :y",
        "set column c a",
        "set other a",
    ],
    *[
        "set-column :c exp:{ a }; drop :b",
        "set-column c exp : {a}",
        "set-column :c exp:{a} // c",
        "set-column c 'exp:'",
    ],
    *["set-column c 1e3", "set-column c 007", "set-column c 0.5", "set-column c 2-1", "set-column c 1 - -1"],
    *[
        "set-column c a == null ? b :a",
        "set-column c 'a;b'",
        "set-column c 'it\\'s'",
        "set-column c \"é\" + '}'",
        "set-column c 5L",
    ],
    *[
        "set-column c a == null && b != null",
        "set-column c 1 & 1",
        "set-column c 1 -- c",
        "set-column c if (a == null) {1} else {2}",
    ],
    *[
        "set-column c '\\\\'\nset-column d 'x'",
        "fill-null-or-empty a it's",
        "fill-null-or-empty a 'x",
        "fill-null-or-empty a \\t",
    ],
    *[
        "#pragma version 2.0;\ndrop a",
        "#pragma version 2.0\ndrop a",
        "filter-rows-on CONDITION-TRUE a == null",
        "filter-rows-on x a",
    ],
    *[
        "send-to-error exp:{a == null} 'm' 'n'",
        "send-to-error :a",
        "copy a c yes",
        "change-column-case",
        "merge a b c ;",
        "set-type a",
    ],
    *[
        "parse-as-csv a ; false",
        "parse-as-csv a ;",
        "parse-as-json a x",
        "cleanse-column-names a",
        "parse-as-xml a",
        "trim :a :b",
    ],
    *[
        "drop a\n:b\ndrop b",
        "set-variable version 1",
        "exp a\ndrop a",
        "merge a b c \\",
        "parse-as-csv a \\",
        "drop a\n5 é",
        'set-column c "x"\nset-column d "\\"y"',
    ],
]

CASES = [
    *(RecipeCase(recipe, PAIRS[2:5], PAIR_COLUMNS) for recipe in RECIPES),
    RecipeCase("stemming a", PAIRS, PAIR_COLUMNS, is_unsupported=True),
    RecipeCase("#pragma load-directives mine;\nmine :a", PAIRS, PAIR_COLUMNS, is_unsupported=True),
]
