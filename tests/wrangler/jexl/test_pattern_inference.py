import re
from itertools import product

import duckdb
import pytest

from stack.compiler.recipes.directive_builders import PADDING_REGEX
from stack.schema.types import STRING, Column
from stack.wrangler.java.regex.inclusion import is_subset
from stack.wrangler.java.regex.parser import parse_regex
from stack.wrangler.recipe import compile_recipe

PATTERNS = ["", "a", "a?", "a*", "a+b", "a{2,3}", "[ab]+", "[^b]*", "(a|b)c?", "(ab)*", "a(ba)*b|", "(a*)*c", "[a-c]*"]
STRINGS = ["".join(letters) for size in range(6) for letters in product("abcd", repeat=size)]


def test_is_subset_matches_brute_force():
    matches = {pattern: {text for text in STRINGS if re.fullmatch(pattern, text)} for pattern in PATTERNS}
    for subset_pattern, superset_pattern in product(PATTERNS, repeat=2):
        assert is_subset(parse_regex(subset_pattern).tree, superset_pattern) == (
            matches[subset_pattern] <= matches[superset_pattern]
        ), (subset_pattern, superset_pattern)


@pytest.mark.parametrize("pattern", ["^a", r"\p{L}", "(a{900}){900}"])
def test_is_subset_is_false_for_anchors_properties_and_huge_patterns(pattern):
    assert not is_subset(parse_regex(pattern).tree, "(?s).*")


@pytest.mark.parametrize(
    ("regex", "conversion"),
    [
        ("[0-9]+", "set-type :c long"),
        ("[0-9]+[.][0-9]", "set-type :c double"),
        ("20[0-9]{2}-01-01 [0-9]{2}", "parse-as-datetime :c 'yyyy-MM-dd HH'"),
    ],
)
def test_matched_string_is_not_validated_again(regex, conversion):
    recipe = compile_recipe(f"set-column :c exp:{{c =~ '{regex}' ? c : null}}\n{conversion}", (Column("c", STRING),))
    with duckdb.connect() as connection:
        assert recipe.build_query(connection, "input").sql.count("regexp_full_match") == 1


@pytest.mark.parametrize("padding", [" *", PADDING_REGEX])
def test_trimmed_string_is_not_validated_again(padding):
    guard = f"set-column :c exp:{{c =~ '{padding}20[0-9]{{2}}-01-01 [0-9]{{2}}{padding}' ? c.trim() : null}}"
    recipe = compile_recipe(f"{guard}\nparse-as-datetime :c 'yyyy-MM-dd HH'", (Column("c", STRING),))
    with duckdb.connect() as connection:
        assert recipe.build_query(connection, "input").sql.count("regexp_full_match") == 1
