import re
from random import Random

from stack.wrangler.java.regex import operations
from tests.support.wrangler.fuzzing import JEXL_TOKENS, REGEX_TOKENS
from tests.support.wrangler.jexl_execution import create_sql_builder, execute_sql


def test_random_tokens_return_rows_or_expected_error(connection):
    rng = Random(1)
    expressions = (rng.choice(["", " "]).join(rng.choices(JEXL_TOKENS, k=rng.randint(1, 6))) for _ in range(4000))
    assert sum(execute_sql(connection, create_sql_builder(text)) is not None for text in expressions) > 100


def test_random_regexes_match_python_or_raise_expected_error(connection):
    rng, compared_count = Random(1), 0
    for _ in range(700):
        pattern = "".join(rng.choices(REGEX_TOKENS, k=rng.randint(1, 5)))

        def compile_operations(builder, pattern=pattern):
            text = builder.get_value("s").sql
            searches = (operations.compile_search, operations.compile_full_match, operations.compile_split)
            return [
                *(search(builder, text, pattern) for search in searches),
                operations.compile_replace(builder, text, pattern, "$0"),
            ]

        rows = execute_sql(connection, compile_operations)
        if rows and re.fullmatch(r"([ab1.^$|()]|[ab1.)][*+?])+", pattern):
            compared_count += 1
            assert rows[0][:2] == (bool(re.search(pattern, "ab 12")), bool(re.fullmatch(pattern, "ab 12"))), pattern
    assert compared_count > 10
