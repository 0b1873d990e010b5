from tests.support.wrangler.golden import RecipeCase
from tests.support.wrangler.samples import PAIR_COLUMNS, PAIRS, TYPED_COLUMNS, TYPED_ROWS

CASES = [
    *(
        RecipeCase(recipe, PAIRS, PAIR_COLUMNS)
        for recipe in [
            "send-to-error empty(a)",
            "send-to-error exp:{a == b} same 'they are equal'",
            "send-to-error a",
            "send-to-error-and-continue exp:{a == null}\nsend-to-error-and-continue exp:{b == null} m\n"
            "set-column n dq_total\nset-column f dq_failure",
            "fail a == null",
            "filter-row exp:{a == '1'}",
            "filter-row exp:{empty(a)} false",
            "filter-rows-on condition-true a == null\nsend-to-error b == null",
            "filter-row-if-false a != null",
            "filter-rows-on regex-match a .",
            "filter-rows-on regex-not-match a ^\\s*x\\s*$",
            "filter-row-if-matched missing .*",
            "filter-by-regex if-matched :a 'null'",
            "filter-by-regex sometimes :a 'x'",
            "filter-by-regex if-matched :a '('",
            "filter-rows-on empty-or-null-columns a",
            "filter-rows-on empty-or-null-columns a, b",
            "filter-empty-or-null :missing",
        ]
    ),
    *(
        RecipeCase(f"filter-rows-on regex-match {name} .*1.*", TYPED_ROWS, TYPED_COLUMNS)
        for name in ["i", "d", "m", "b", "day"]
    ),
    RecipeCase("filter-empty-or-null :a,:missing\nswap a b", PAIRS, PAIR_COLUMNS, is_unsupported=True),
]
