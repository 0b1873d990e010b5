"""Java's regex operations, as SQL. They use RE2 wherever it returns the same result."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

from stack.errors import UnsupportedLocallyError
from stack.sql.duckdb import quote_literal
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import join_and, join_or
from stack.wrangler.java.regex import fallback_matcher, re2_translation
from stack.wrangler.java.regex.parser import Assertion, ParsedRegex, RegexGroup, parse_regex
from stack.wrangler.java.strings import SUPPLEMENTARY
from stack.wrangler.jexl.operands import bind_guarded

_ANCHOR_MISMATCH_REASON = "a regular expression's $, ^ or \\b is applied to a line break or a letter outside ASCII"
_SEPARATOR = "\uffff"  # a Unicode noncharacter, which no text should contain


def _parse_with_size_check(pattern: str) -> ParsedRegex:
    parsed_pattern = parse_regex(pattern)
    re2_translation.check_size(parsed_pattern.tree)
    return parsed_pattern


def _parse_search_pattern(builder: RecipeBuilder, text: str, pattern: str) -> ParsedRegex:
    """Parse `pattern` for a search in `text`, and abort at the strings on which its anchors differ in RE2."""
    parsed_pattern = _parse_with_size_check(pattern)
    if re2_translation.can_end_inside_crlf(parsed_pattern.tree):
        builder.abort_if(f"ends_with({text}, chr(13) || chr(10))", _ANCHOR_MISMATCH_REASON)
    if "B" in re2_translation.get_assertion_kinds([parsed_pattern.tree]):
        builder.abort_if(_contains_match(text, f"[{SUPPLEMENTARY}]"), _ANCHOR_MISMATCH_REASON)
    return parsed_pattern


def _contains_match(text: str, pattern: str) -> str:
    return f"regexp_matches({text}, '{pattern}')" if pattern else "FALSE"


@lru_cache(maxsize=256)
def _translate_full_match(pattern: str) -> tuple[RegexGroup, str | None]:
    """Return the tree of `pattern`, and its RE2 translation if that returns Java's result for every string."""
    tree = re2_translation.replace_final_anchors(_parse_with_size_check(pattern).tree, {"Z": Assertion("z")})
    return tree, None if re2_translation.build_mismatch_regex([tree]) or re2_translation.has_lookaround(
        [tree]
    ) else re2_translation.format_re2([tree])


def compile_full_match(builder: RecipeBuilder, sql: str, pattern: str) -> str:
    """Return SQL for `Matcher.matches`: whether the whole of `sql` matches `pattern`."""
    tree, re2_pattern = _translate_full_match(pattern)
    if re2_pattern is not None:
        return f"regexp_full_match({sql}, {quote_literal(re2_pattern)})"
    text = bind_guarded(builder, sql)
    if not re2_translation.has_lookaround([tree]):
        builder.abort_if(_contains_match(text, re2_translation.build_mismatch_regex([tree])), _ANCHOR_MISMATCH_REASON)
        return f"regexp_full_match({text}, {quote_literal(re2_translation.format_re2([tree]))})"
    options = [fallback_matcher.split_for_full_match(items) for items in tree.alternatives]
    builder.abort_if(
        join_or(_contains_match(text, option.mismatch_regex) for option_pair in options for option in option_pair),
        _ANCHOR_MISMATCH_REASON,
    )
    return join_or(
        join_and(
            [
                start.build_condition("''", text),
                f"regexp_full_match({text}, {quote_literal(re2_translation.format_re2(start.body))})",
                end.build_condition(text, "''"),
            ]
        )
        for start, end in options
    )


def compile_search(builder: RecipeBuilder, sql: str, pattern: str) -> str:
    """Return SQL for `Matcher.find`: whether any substring of `sql` matches `pattern`."""
    text = bind_guarded(builder, sql)
    tree = re2_translation.replace_final_anchors(
        _parse_search_pattern(builder, text, pattern).tree, {"Z": fallback_matcher.LAST_LINE_END}
    )
    return _choose_matcher(
        builder,
        text,
        tree,
        build_re2=lambda: f"regexp_matches({text}, {quote_literal(re2_translation.format_re2([tree]))})",
        build_fallback=lambda options: f"len({fallback_matcher.find_matches(text, options, [])}) > 0",
    )


def _choose_matcher(
    builder: RecipeBuilder,
    text: str,
    tree: RegexGroup,
    build_re2: Callable[[], str] | None,
    build_fallback: Callable[[Sequence[fallback_matcher.Alternative]], str],
) -> str:
    """Return SQL that uses `build_re2` where RE2 agrees with Java on `text`, and `build_fallback` elsewhere."""
    re2_sql = build_re2() if build_re2 and not re2_translation.has_lookaround([tree]) else None
    may_differ = _contains_match(text, re2_translation.build_mismatch_regex([tree])) if re2_sql else "TRUE"
    if re2_sql and may_differ == "FALSE":
        return re2_sql
    may_differ = bind_guarded(builder, may_differ)
    try:
        options = fallback_matcher.list_alternatives(tree)
        fallback_sql, is_unsupported = (
            build_fallback(options),
            join_or(_contains_match(text, option.mismatch_regex) for option in options),
        )
    except UnsupportedLocallyError:
        if re2_sql is None:
            raise
        builder.abort_if(may_differ, _ANCHOR_MISMATCH_REASON)
        return re2_sql
    with builder.apply_guard(may_differ):
        builder.abort_if(is_unsupported, _ANCHOR_MISMATCH_REASON)
        length_reason = (
            f"a text of more than {fallback_matcher.MAX_TEXT_LENGTH:,} characters is matched by a regex that "
            "RE2 does not support"
        )
        builder.abort_if(f"length({text}) > {fallback_matcher.MAX_TEXT_LENGTH}", length_reason)
    return f"(CASE WHEN {may_differ} THEN {fallback_sql} ELSE {re2_sql} END)" if re2_sql else f"({fallback_sql})"


def _parse_replacement(text: str, pattern: ParsedRegex) -> list[str | int] | None:
    """Parse `text` into literal strings and group numbers.

    Return None if Java throws once it has a match to replace.
    """
    parts: list[str | int] = []
    for escaped_char, digits, name, plain_char in re.findall(r"(?s)\\(.)|\$([0-9]+)|\$\{(\w+)\}|(.)", text):
        if (
            plain_char in ("$", "\\")
            or (name and name not in pattern.group_numbers)
            or (digits and int(digits[0]) > pattern.group_count)
        ):
            return None
        if digits:
            # Java consumes digits for as long as they form the number of a group.
            digit_count = 1
            while digit_count < min(len(digits), 99) and int(digits[: digit_count + 1]) <= pattern.group_count:
                digit_count += 1
            parts += [int(digits[:digit_count]), digits[digit_count:]]
        else:
            parts.append(pattern.group_numbers[name] if name else escaped_char or plain_char)
    return parts


def can_throw(pattern: str, replacement: str) -> bool:
    return _parse_replacement(replacement, parse_regex(pattern)) is None


def _abort_on_split_surrogates(builder: RecipeBuilder, text: str, tree: RegexGroup) -> None:
    """Abort at surrogate pairs if `tree` has an unanchored empty match, which Java also finds inside a pair."""
    if any(
        not option.assertions
        and not option.lookahead
        and re2_translation.get_width_range(RegexGroup((option.body,)))[0] == 0
        for option in fallback_matcher.list_alternatives(tree)
    ):
        builder.abort_if(
            _contains_match(text, f"[{SUPPLEMENTARY}]"),
            "a regular expression that can match the empty string is applied to an emoji",
        )


def _parse_for_iteration(builder: RecipeBuilder, text: str, pattern: str) -> RegexGroup:
    tree = _parse_search_pattern(builder, text, pattern).tree
    re2_translation.check_no_empty_repetition(tree)
    _abort_on_split_surrogates(builder, text, tree)
    return tree


@lru_cache(maxsize=256)
def _translate_replacement(pattern: str, replacement: str, is_global: bool) -> str | None:
    """Return the arguments of `regexp_replace`, or None unless it returns Java's result for every string.

    It is cached because type conversion recipes repeat their replacements.
    """
    parsed_pattern = _parse_with_size_check(pattern)
    tree, parts = parsed_pattern.tree, _parse_replacement(replacement, parsed_pattern)
    if (
        parts is None
        or not re2_translation.get_assertion_kinds([tree]) <= {"A", "z"}
        or re2_translation.get_literal_text(tree)
    ):
        return None
    if re2_translation.get_width_range(tree)[0] == 0 and any(
        option[:1] != (Assertion("A"),) for option in tree.alternatives
    ):
        return None
    re2_translation.check_no_empty_repetition(tree)
    used_groups = [number for number in re2_translation.list_group_numbers([tree]) if number in parts]
    return (
        f"{quote_literal(re2_translation.format_re2([tree], used_groups))}, "
        f"{quote_literal(re2_translation.format_replacement(parts, used_groups))}, '{'g' * is_global}'"
    )


def compile_replace(builder: RecipeBuilder, sql: str, pattern: str, replacement: str, is_global: bool = True) -> str:
    """Return SQL for `String.replaceAll` or `replaceFirst`.

    It is NULL where Java throws on an invalid `replacement`.
    """
    text = bind_guarded(builder, sql)
    if arguments := _translate_replacement(pattern, replacement, is_global):
        return f"regexp_replace({text}, {arguments})"
    parsed_pattern = _parse_search_pattern(builder, text, pattern)
    tree, parts = parsed_pattern.tree, _parse_replacement(replacement, parsed_pattern)
    if parts is None:
        return f"(CASE WHEN NOT {compile_search(builder, text, pattern)} THEN {text} END)"
    re2_translation.check_no_empty_repetition(tree)
    used_groups = [number for number in re2_translation.list_group_numbers([tree]) if number in parts]
    if (
        is_global
        and (literal_text := re2_translation.get_literal_text(tree))
        and all(isinstance(part, str) for part in parts)
    ):
        return f"replace({text}, {quote_literal(literal_text)}, {quote_literal(''.join(map(str, parts)))})"

    def build_re2() -> str:
        arguments = (
            f"{quote_literal(re2_translation.format_re2([tree], used_groups))}, "
            f"{quote_literal(re2_translation.format_replacement(parts, used_groups))}"
        )
        return f"regexp_replace({text}, {arguments}, '{'g' * is_global}')"

    # Unlike Java, RE2 skips an empty match directly after another match.
    is_anchored = all(option[:1] == (Assertion("A"),) for option in tree.alternatives)
    skips_empty_match = is_global and bool(parts) and not is_anchored and re2_translation.get_width_range(tree)[0] == 0
    if skips_empty_match:
        _abort_on_split_surrogates(builder, text, tree)
    return _choose_matcher(
        builder,
        text,
        tree,
        build_re2=None if skips_empty_match else build_re2,
        build_fallback=lambda options: fallback_matcher.replace_matches(
            text, fallback_matcher.find_matches(text, options, parts), None if is_global else 1
        ),
    )


def compile_split(builder: RecipeBuilder, sql: str, pattern: str, limit: int = 0) -> str:
    """Return SQL for `String.split`. If `limit` is 0, trailing empty strings are removed."""
    text = bind_guarded(builder, sql)
    tree = _parse_for_iteration(builder, text, pattern)

    def build_re2() -> str:
        if literal_text := re2_translation.get_literal_text(tree):
            return f"string_split({text}, {quote_literal(literal_text)})"
        return f"regexp_split_to_array({text}, {quote_literal(re2_translation.format_re2([tree]))})"

    def build_fallback(options: Sequence[fallback_matcher.Alternative]) -> str:
        builder.abort_if(f"contains({text}, '{_SEPARATOR}')", "text that holds U+FFFF is split")
        hits = f"list_filter({fallback_matcher.find_matches(text, options, [_SEPARATOR])}, lambda hit: hit.stop > 0)"
        separated_text = fallback_matcher.replace_matches(text, hits, limit - 1 if limit > 0 else None)
        return f"string_split({separated_text}, '{_SEPARATOR}')"

    pieces = _choose_matcher(
        builder,
        text,
        tree,
        build_re2 if limit <= 0 and re2_translation.get_width_range(tree)[0] > 0 else None,
        build_fallback,
    )
    if limit:
        return pieces
    pieces = bind_guarded(builder, pieces)
    last_index = f"coalesce(list_max(list_transform({pieces}, lambda piece, n: CASE WHEN piece <> '' THEN n END)), 0)"
    return f"(CASE WHEN {pieces}[-1] <> '' OR {text} = '' THEN {pieces} ELSE {pieces}[:{last_index}] END)"


def compile_group_extraction(builder: RecipeBuilder, sql: str, pattern: str) -> list[str]:
    """Return, for each capturing group, SQL for the list of its values in each match of `Matcher.find`."""
    text = bind_guarded(builder, sql)
    tree = _parse_for_iteration(builder, text, pattern)
    group_numbers = re2_translation.list_group_numbers([tree])

    def build_re2(number: int) -> str:
        return f"regexp_extract_all({text}, {quote_literal(re2_translation.format_re2([tree], [number]))}, 1)"

    def build_fallback(number: int, options: Sequence[fallback_matcher.Alternative]) -> str:
        if len(options) > 1 or not any(
            isinstance(item, RegexGroup) and item.number == number for item in options[0].body
        ):
            raise UnsupportedLocallyError(
                "a group that is optional, nested or in a lookaround, in a pattern that has a lookaround"
            )
        builder.abort_if(f"contains({text}, '{_SEPARATOR}')", "text that holds U+FFFF is searched")
        marked_text = fallback_matcher.replace_matches(
            text, fallback_matcher.find_matches(text, options, [_SEPARATOR, number, _SEPARATOR]), None
        )
        return f"list_filter(string_split({marked_text}, '{_SEPARATOR}'), lambda piece, n: n % 2 = 0)"

    return [
        _choose_matcher(builder, text, tree, partial(build_re2, number), partial(build_fallback, number))
        for number in group_numbers
    ]
