"""A slow search that tries each position, for the patterns and strings on which RE2's search differs from Java's.

With the string split at each position, a pattern's leading assertions can be tested separately, and its trailing ones
can be matched without being consumed. That reproduces Java's lookarounds, anchors and empty matches.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import cast

from stack.errors import UnsupportedLocallyError
from stack.sql.duckdb import quote_literal
from stack.wrangler.java.regex import re2_translation
from stack.wrangler.java.regex.character_classes import ANY, LINE_END, SHORTHANDS, CharacterSet
from stack.wrangler.java.regex.parser import Assertion, RegexGroup, RegexNode, Repetition, parse_regex

MAX_TEXT_LENGTH = 10_000  # characters; the time grows with its square

_WORD = r"[\pL\p{Nd}_]"
_END = Assertion("z")
LAST_LINE_END = RegexGroup(((parse_regex(rf"\r\n|{LINE_END}|").tree, _END),))


@dataclass(frozen=True)
class Alternative:
    """One top-level alternative of a pattern: its leading assertions, the text that it consumes, and its lookahead."""

    assertions: tuple[Assertion, ...]
    body: tuple[RegexNode, ...]
    lookahead: tuple[RegexNode, ...] = ()

    @property
    def mismatch_regex(self) -> str:
        """A regex that finds the strings on which even this search may differ from Java's."""
        items = [
            *self.body,
            *self.lookahead,
            *(_expand_end_anchor(test.body) for test in self.assertions if test.body.alternatives),
        ]
        if re2_translation.get_assertion_kinds(items) & {"b", "B", "^"}:
            raise UnsupportedLocallyError(
                r"a regular expression that has \b or (?m)^ in its middle, and a lookaround or empty match"
            )
        return re2_translation.build_mismatch_regex(items)

    def build_condition(self, prefix: str, suffix: str) -> str:
        """Return SQL for whether the assertions are true between the strings `prefix` and `suffix`."""
        return " AND ".join([_compile_assertion(test, prefix, suffix) for test in self.assertions] or ["TRUE"])


def list_alternatives(tree: RegexGroup) -> list[Alternative]:
    return [_build_alternative(items) for items in tree.alternatives]


def _take_leading_assertions(items: Iterable[RegexNode]) -> tuple[Assertion, ...]:
    return tuple(cast(Assertion, item) for item in takewhile(lambda item: isinstance(item, Assertion), items))


def split_for_full_match(items: tuple[RegexNode, ...]) -> tuple[Alternative, Alternative]:
    """Split `items` into the leading assertions with the body, and the trailing assertions."""
    first = _take_leading_assertions(items)
    last = _take_leading_assertions(reversed(items[len(first) :]))
    return Alternative(first, items[len(first) : len(items) - len(last)]), Alternative(last, ())


def _build_alternative(items: tuple[RegexNode, ...]) -> Alternative:
    tests = _take_leading_assertions(items)
    body = items[len(tests) :]
    if not body or not isinstance(last := body[-1], Assertion):
        return Alternative(tests, body)
    consumed_items = body[:-1]
    min_width, max_width = re2_translation.get_width_range(RegexGroup((consumed_items,)))
    if last.kind == "Z":
        return Alternative(tests, consumed_items, (LAST_LINE_END,))
    if last.kind == "=":
        return Alternative(tests, consumed_items, (_expand_end_anchor(last.body),))
    if last.kind == "b" and consumed_items and _ends_in_word(consumed_items[-1]):
        return Alternative(tests, consumed_items, (RegexGroup(((parse_regex(r"[^\pL\p{Nd}\p{Mn}_]").tree,), (_END,))),))
    if last.kind == "!":
        if min_width == max_width:
            return Alternative((*tests, Assertion("!", RegexGroup(((*consumed_items, last.body),)))), consumed_items)
        match last.body.alternatives:
            case ((CharacterSet() as excluded_set,),):
                return Alternative(tests, consumed_items, (RegexGroup(((~excluded_set,), (_END,))),))
            case ((Assertion("Z"),),):
                not_at_end = parse_regex(r"(?s)[^\r\n\x85\u2028\u2029]|\r[^\n]|[\n\x85\u2028\u2029].|...").tree
                return Alternative(tests, consumed_items, (not_at_end,))
    return Alternative(tests, body)


def _expand_end_anchor(group: RegexGroup) -> RegexGroup:
    return re2_translation.replace_final_anchors(group, {"Z": LAST_LINE_END})


def _ends_in_word(item: RegexNode) -> bool:
    if isinstance(item, CharacterSet):
        return not item.properties and item | SHORTHANDS["w"] == SHORTHANDS["w"]
    if isinstance(item, Repetition):
        return item.min_count > 0 and _ends_in_word(item.item)
    return isinstance(item, RegexGroup) and all(
        alternative and _ends_in_word(alternative[-1]) for alternative in item.alternatives
    )


def _format_anchored_call(
    suffix: str, prefix: str, call: str, items: Sequence[RegexNode], group_numbers: Sequence[int] = ()
) -> str:
    """Substitute `items`, anchored at `suffix`, into the template `call`. `^` matches only if `prefix` is empty."""
    at_start, after_start = (
        call.replace(
            "{pattern}", quote_literal(rf"\A{re2_translation.format_re2(items, group_numbers, {'A': start})}"), 1
        ).replace("{}", suffix, 1)
        for start in (r"\A", re2_translation.NEVER_MATCHING)
    )
    return at_start if at_start == after_start else f"(CASE WHEN {prefix} = '' THEN {at_start} ELSE {after_start} END)"


def _compile_assertion(assertion: Assertion, prefix: str, suffix: str) -> str:
    negation = "NOT " * assertion.kind.endswith("!")
    outside_line_end = f"NOT (ends_with({prefix}, chr(13)) AND starts_with({suffix}, chr(10)))"
    match assertion.kind:
        case "A":
            return f"{prefix} = ''"
        case "^":
            is_line_start = rf"({prefix} = '' OR regexp_matches({prefix}, '{LINE_END}\z'))"
            return f"{is_line_start} AND {suffix} <> '' AND {outside_line_end}"
        case "$":
            return rf"regexp_matches({suffix}, '^(?:{LINE_END}|\z)') AND {outside_line_end}"
        case "b" | "B":
            # A combining mark counts as part of the letter or digit before it.
            follows_letter = rf"regexp_matches({prefix}, '[\pL\p{{Nd}}]\p{{Mn}}*\z')"
            left = f"(ends_with({prefix}, '_') OR {follows_letter})"
            right = (
                rf"(regexp_matches({suffix}, '^{_WORD}') OR regexp_matches({suffix}, '^\p{{Mn}}') AND {follows_letter})"
            )
            return f"{left} {'<>' if assertion.kind == 'b' else '='} {right}"
        case "Z":
            return (
                f"regexp_full_match({suffix}, '{re2_translation.format_re2([LAST_LINE_END])}') AND {outside_line_end}"
            )
        case "<=" | "<!":
            if re2_translation.get_width_range(assertion.body)[1] == float(
                "inf"
            ) or re2_translation.get_assertion_kinds([assertion.body]) - {"A"}:
                raise UnsupportedLocallyError("a lookbehind that has no maximum length, or contains an anchor")
            lookbehind_regex = re2_translation.format_re2([assertion.body, _END])
            return f"{negation}regexp_matches({prefix}, {quote_literal(lookbehind_regex)})"
    lookahead = _expand_end_anchor(assertion.body if assertion.body.alternatives else RegexGroup(((assertion,),)))
    return negation + _format_anchored_call(suffix, prefix, "regexp_matches({}, {pattern})", [lookahead])


def find_matches(text: str, alternatives: Sequence[Alternative], replacement: Sequence[str | int]) -> str:
    """Return SQL for the list of matches that start at each position, including overlapping ones, with their
    replacements.
    """
    used_groups = {part for part in replacement if isinstance(part, int)}
    cases = []
    for alternative in alternatives:
        if used_groups & set(
            re2_translation.list_group_numbers([*alternative.assertions, *alternative.lookahead])
        ) - set(re2_translation.list_group_numbers(alternative.body)):
            raise UnsupportedLocallyError("a replacement that uses a group inside a lookaround")
        items = [RegexGroup((alternative.body,), -1), *alternative.lookahead]
        body_groups = [
            number for number in re2_translation.list_group_numbers(alternative.body) if number in used_groups
        ]
        rewrite = quote_literal(re2_translation.format_replacement(replacement, [0, *body_groups]))
        is_match = _format_anchored_call("rest", "before", "regexp_matches({}, {pattern})", items)
        match_length = _format_anchored_call("rest", "before", "length(regexp_extract({}, {pattern}, 1))", items, [-1])
        items_to_end = [*items, Repetition(ANY, 0, None, lazy=False)]
        new_text = _format_anchored_call(
            "rest", "before", f"regexp_replace({{}}, {{pattern}}, {rewrite})", items_to_end, [-1, *body_groups]
        )
        hit = f"{{'start': p, 'stop': p + {match_length}, 'text': {new_text}}}"
        cases.append(f"WHEN {alternative.build_condition('before', 'rest')} AND {is_match} THEN {hit}")
    position_sql = f"invoke(lambda before, rest: CASE {' '.join(cases)} END, {text}[:p], {text}[p + 1:])"
    is_anchored = all(Assertion("A") in alternative.assertions for alternative in alternatives)
    positions = (
        f"range(CASE WHEN length({text}) <= {MAX_TEXT_LENGTH} THEN {0 if is_anchored else f'length({text})'} + 1 END)"
    )
    return f"list_filter(list_transform({positions}, lambda p: {position_sql}), lambda hit: hit IS NOT NULL)"


def replace_matches(text: str, matches: str, max_count: int | None) -> str:
    """Return SQL that replaces the first `max_count` non-overlapping `matches`.

    The accumulator's `start` counts them.
    """
    new_text = f"done.text || {text}[done.stop + 1:hit.start] || hit.text"
    step = f"{{'start': done.start + 1, 'stop': hit.stop, 'text': {new_text}}}"
    is_applied = "hit.start >= done.stop" + ("" if max_count is None else f" AND done.start < {max_count}")
    initial_state = "{'start': 0::BIGINT, 'stop': 0::BIGINT, 'text': ''}"
    result = (
        f"list_reduce({matches}, lambda done, hit: CASE WHEN {is_applied} THEN {step} ELSE done END, {initial_state})"
    )
    return f"invoke(lambda done: done.text || {text}[done.stop + 1:], {result})"
