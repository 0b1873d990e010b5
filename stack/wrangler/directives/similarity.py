"""Directives for string distance and similarity, computed in floats as SimMetrics does."""

from collections.abc import Callable

from stack.errors import UnsupportedLocallyError
from stack.schema.types import FLOAT
from stack.wrangler.codegen.python_fallback import compute_in_python
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import Value
from stack.wrangler.directives import column_operations
from stack.wrangler.directives.registry import register_directive
from stack.wrangler.java.strings import SUPPLEMENTARY, is_ascii

MAX_COMBINED_LENGTH = 5_000  # characters; for most methods the time grows with its square

_EDIT_DISTANCE_METHODS = ("levenshtein", "damerau-levenshtein")
_LINEAR_TIME_METHODS = ("identity", "jaccard", "dice", "overlap-cofficient")
_UNSUPPORTED_METHODS = ("euclidean", "block", "simon-white", "longest-common-subs", "generalized-jaccard")


@register_directive("text-distance", method="string", first="column", second="column", target="column")
def text_distance(builder: RecipeBuilder, method: str, first: str, second: str, target: str) -> None:
    """Compute the distance by `levenshtein`, `damerau-levenshtein`, `jaro`, `identity`, `jaccard`, `dice` or
    `cosine`.
    """

    def compute_distance(left: str, right: str) -> str:
        if method.lower() in _EDIT_DISTANCE_METHODS:
            return _compute_edit_distance(builder, method.lower(), left, right)
        return f"1::FLOAT - {_compute_similarity(builder, method.lower(), left, right)}"

    _add_metric_column(builder, method, first, second, target, compute_distance)


@register_directive("text-metric", method="string", first="column", second="column", target="column")
def text_metric(builder: RecipeBuilder, method: str, first: str, second: str, target: str) -> None:
    """Compute the similarity, from 0 to 1, by a method of `text-distance`."""
    _add_metric_column(
        builder,
        method,
        first,
        second,
        target,
        lambda left, right: _compute_similarity(builder, method.lower(), left, right),
    )


def _add_metric_column(
    builder: RecipeBuilder, method: str, first: str, second: str, target: str, measure: Callable[[str, str], str]
) -> None:
    left, right = (
        builder.bind_sql(
            f"nullif({column_operations.get_variant_sql(column_operations.read_column(builder, name).value)}, '')"
        )
        for name in (first, second)
    )
    if method.lower() not in _LINEAR_TIME_METHODS:
        is_too_long = builder.bind_sql(f"length({left}) + length({right}) > {MAX_COMBINED_LENGTH}")
        builder.abort_if(is_too_long, f"two texts of more than {MAX_COMBINED_LENGTH} characters together are compared")
        left, right = (builder.bind_sql(f"CASE WHEN NOT {is_too_long} THEN {side} END") for side in (left, right))
    result = f"CASE WHEN {left} IS NULL OR {right} IS NULL THEN 0 ELSE {measure(left, right)} END"
    column_operations.add_column(builder, target, Value(f"({result})::FLOAT", FLOAT))


def _abort_on_surrogates(builder: RecipeBuilder, left: str, right: str) -> None:
    builder.abort_if(
        f"regexp_matches({left} || {right}, '[{SUPPLEMENTARY}]')", "an emoji counts as two characters in a distance"
    )


def _compute_edit_distance(builder: RecipeBuilder, method: str, left: str, right: str) -> str:
    _abort_on_surrogates(builder, left, right)
    if method == "damerau-levenshtein":
        return f"{_compute_pair_in_python(builder, left, right, _compute_osa_distance)}::FLOAT"
    # DuckDB counts bytes, so each character of the pair is first given a byte of its own.
    combined_text = builder.bind_sql(f"{left} || {right}")
    letters = builder.bind_sql(
        f"CASE WHEN NOT {is_ascii(combined_text)} THEN array_to_string(list_distinct(string_split({combined_text}, "
        f"'')), '') END"
    )
    builder.abort_if(f"length({letters}) > 126", "two texts have more than 126 different characters")
    bytes_ = "array_to_string(list_transform(range(1, 127), lambda code: chr(code::INT)), '')"
    single_byte_texts = (f"coalesce(translate({side}, {letters}, {bytes_}), {side})" for side in (left, right))
    return f"levenshtein({', '.join(single_byte_texts)})::FLOAT"


def _compute_similarity(builder: RecipeBuilder, method: str, left: str, right: str) -> str:
    if method.startswith(_UNSUPPORTED_METHODS):
        raise UnsupportedLocallyError(f"the method {method}")
    if method == "identity":
        return f"({left} = {right})::FLOAT"
    if method in _EDIT_DISTANCE_METHODS:
        return (
            f"(1::FLOAT - {_compute_edit_distance(builder, method, left, right)} / greatest(length({left}), "
            f"length({right}))::FLOAT)"
        )
    if method == "jaro":
        _abort_on_surrogates(builder, left, right)
        counts = builder.bind_sql(
            f"string_split({_compute_pair_in_python(builder, left, right, _count_jaro_matches)}, ' ')::FLOAT[]"
        )
        left_count, right_count, swap_count = (f"{counts}[{index}]" for index in (1, 2, 3))
        ratio_sum = f"{left_count} / length({left})::FLOAT + {right_count} / length({right})::FLOAT"
        ratio_sum += f" + ({left_count} - {swap_count} / 2::FLOAT) / {left_count}"
        return f"CASE WHEN {left_count} = 0 THEN 0::FLOAT ELSE ({ratio_sum}) / 3::FLOAT END"
    left_words, right_words = (
        builder.bind_sql(f"regexp_extract_all({side}, '[^\\t-\\r ]+')") for side in (left, right)
    )
    denominators = {
        "jaccard": f"list_unique({left_words} || {right_words})",
        "dice": f"(list_unique({left_words}) + list_unique({right_words})) / 2",
        "overlap-cofficient": f"least(list_unique({left_words}), list_unique({right_words}))",
    }
    if method in denominators:
        similarity = f"len(list_intersect({left_words}, {right_words}))::FLOAT / ({denominators[method]})::FLOAT"
    else:
        # Any other name means cosine.
        def compute_dot_product(a: str, b: str) -> str:
            return f"list_sum(list_transform({a}, lambda word: len(list_filter({b}, lambda other: other = word))))"

        similarity = (
            f"({compute_dot_product(left_words, right_words)} / (sqrt({compute_dot_product(left_words, left_words)}) "
            f"* sqrt({compute_dot_product(right_words, right_words)})))::FLOAT"
        )
    return (
        f"CASE WHEN len({left_words}) = 0 OR len({right_words}) = 0 "
        f"THEN (len({left_words}) = len({right_words}))::FLOAT ELSE {similarity} END"
    )


def _compute_pair_in_python(builder: RecipeBuilder, left: str, right: str, function: Callable[[str, str], str]) -> str:
    def apply_to_pair(encoded_pair: str) -> str:
        left_length, _, combined_text = encoded_pair.partition(" ")
        return function(combined_text[: int(left_length)], combined_text[int(left_length) :])

    return compute_in_python(builder, f"length({left}) || ' ' || {left} || {right}", apply_to_pair)


def _compute_osa_distance(left: str, right: str) -> str:
    """Return the optimal string alignment distance.

    Unlike DuckDB's `damerau_levenshtein`, it edits no substring twice.
    """
    second_last_costs, last_costs = [0], list(range(len(right) + 1))
    for i, left_char in enumerate(left, 1):
        costs = [i]
        for j, right_char in enumerate(right, 1):
            swap_cost = (
                second_last_costs[j - 2] + 1
                if i > 1 and j > 1 and (left[i - 2], left_char) == (right_char, right[j - 2])
                else i + j
            )
            costs.append(
                min(last_costs[j] + 1, costs[-1] + 1, last_costs[j - 1] + (left_char != right_char), swap_cost)
            )
        second_last_costs, last_costs = last_costs, costs
    return str(last_costs[-1])


def _count_jaro_matches(left: str, right: str) -> str:
    """Return the number of matching characters in each string and the number of transposed ones, separated by
    spaces.
    """
    window = max(0, max(len(left), len(right)) // 2 - 1)

    def find_matches(left_chars: str, right_chars: str) -> list[str]:
        unused_chars, matches = list(right_chars), []
        for index, letter in enumerate(left_chars):
            start = max(0, index - window)
            if letter in unused_chars[start : index + window + 1]:
                unused_chars[unused_chars.index(letter, start)] = ""
                matches.append(letter)
        return matches

    left_chars, right_chars = find_matches(left, right), find_matches(right, left)
    return f"{len(left_chars)} {len(right_chars)} {sum(a != b for a, b in zip(left_chars, right_chars, strict=False))}"
