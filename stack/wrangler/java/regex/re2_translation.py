"""Translation of a Java regex to RE2, and the analyses that find where the two differ."""

from collections.abc import Iterable, Iterator, Mapping

from stack.errors import UnsupportedLocallyError
from stack.wrangler.java.regex.character_classes import LINE_END, CharacterSet
from stack.wrangler.java.regex.parser import Assertion, RegexGroup, RegexNode, Repetition

MAX_REPEAT_COUNT = 1000  # RE2's own limit
MAX_SIZE = 20_000  # approximate RE2 instructions; it rejects a program of several times this size

NEVER_MATCHING = str(CharacterSet())
_ANCHORS = {"A": r"\A", "z": r"\z", "Z": r"\z", "b": r"\b", "B": r"\B", "^": "(?m:^)", "$": "(?m:$)"}
# For each anchor, a pattern that finds the texts on which RE2's version may not act as Java's does.
_ANCHOR_MISMATCHES = {
    "Z": rf"{LINE_END}\z",
    "b": r"[^\x00-\x7F\pP\pS\pZ]",
    "B": r"[^\x00-\x7F]",
    "^": r"[\r\x{85}\x{2028}\x{2029}]|\n\z|\A\z",
    "$": r"[\r\x{85}\x{2028}\x{2029}]",
}


def walk_nodes(items: Iterable[RegexNode]) -> Iterator[RegexNode]:
    for item in items:
        yield item
        if isinstance(item, Repetition):
            yield from walk_nodes([item.item])
        elif not isinstance(item, CharacterSet):
            for alternative in (item if isinstance(item, RegexGroup) else item.body).alternatives:
                yield from walk_nodes(alternative)


def list_group_numbers(items: Iterable[RegexNode]) -> list[int]:
    return [item.number for item in walk_nodes(items) if isinstance(item, RegexGroup) and item.number]


def get_assertion_kinds(items: Iterable[RegexNode]) -> set[str]:
    return {item.kind for item in walk_nodes(items) if isinstance(item, Assertion)}


def has_lookaround(items: Iterable[RegexNode]) -> bool:
    return not get_assertion_kinds(items) <= _ANCHORS.keys()


def build_mismatch_regex(items: Iterable[RegexNode]) -> str:
    return "|".join(_ANCHOR_MISMATCHES[kind] for kind in sorted(get_assertion_kinds(items) & _ANCHOR_MISMATCHES.keys()))


def can_end_inside_crlf(tree: RegexGroup) -> bool:
    """Return whether `tree` can reach a `$` between a final CR and LF, where Java's does not match."""
    items = list(walk_nodes([tree]))
    greedy_ids = [
        id(item.item) for item in items if isinstance(item, Repetition) and item.max_count is None and not item.lazy
    ]
    carriage_return_flags = (
        isinstance(item, CharacterSet) and item.may_contain("\r") and id(item) not in greedy_ids for item in items
    )
    return Assertion("Z") in items and any(carriage_return_flags)


def get_width_range(item: RegexNode) -> tuple[float, float]:
    """Return the minimum and maximum number of characters that `item` can match."""
    match item:
        case CharacterSet():
            return 1, 1
        case Assertion():
            return 0, 0
        case Repetition():
            min_width, max_width = get_width_range(item.item)
            repeat_count = float("inf") if item.max_count is None else item.max_count
            return min_width * item.min_count, max_width * repeat_count if max_width and repeat_count else 0
    ranges = [[get_width_range(part) for part in alternative] for alternative in item.alternatives]
    return min(sum(w[0] for w in alternative) for alternative in ranges), max(
        sum(w[1] for w in alternative) for alternative in ranges
    )


def check_size(tree: RegexGroup) -> None:
    if _estimate_size(tree, 1) > MAX_SIZE:
        raise UnsupportedLocallyError("a regular expression that is too large once its repetitions are expanded")


def _estimate_size(item: RegexNode, outer_count: int) -> int:
    if isinstance(item, CharacterSet):
        return 1 + len(item.ranges) + 150 * len(item.properties)
    if isinstance(item, Repetition):
        repeat_count = max(item.min_count, item.max_count or 1)
        if outer_count * repeat_count > MAX_REPEAT_COUNT:
            raise UnsupportedLocallyError(f"a regular expression that counts to more than {MAX_REPEAT_COUNT:,}")
        return repeat_count * _estimate_size(item.item, outer_count * repeat_count)
    group = item if isinstance(item, RegexGroup) else item.body
    return 1 + sum(_estimate_size(part, outer_count) for alternative in group.alternatives for part in alternative)


def check_no_empty_repetition(tree: RegexGroup) -> None:
    """Raise an error if `tree` repeats an item that can be empty. Java and RE2 may then match different substrings."""
    if any(
        isinstance(item, Repetition) and item.max_count != 1 and get_width_range(item.item)[0] == 0
        for item in walk_nodes([tree])
    ):
        raise UnsupportedLocallyError("a regular expression that repeats a part which can be empty")


def format_re2(
    items: Iterable[RegexNode], group_numbers: Iterable[int] = (), anchors: Mapping[str, str] = _ANCHORS
) -> str:
    """Format `items` in RE2's syntax. Only the groups in `group_numbers` capture."""
    capturing_groups, anchor_syntax = set(group_numbers), {**_ANCHORS, **anchors}

    def format_item(item: RegexNode) -> str:
        match item:
            case CharacterSet():
                return str(item)
            case Repetition():
                body = f"(?:{format_item(item.item)})" if isinstance(item.item, Assertion) else format_item(item.item)
                return f"{body}{{{item.min_count},{'' if item.max_count is None else item.max_count}}}{'?' * item.lazy}"
            case RegexGroup():
                body = "|".join("".join(map(format_item, alternative)) for alternative in item.alternatives)
                return f"({body})" if item.number in capturing_groups else f"(?:{body})"
        if item.kind not in anchor_syntax:
            raise UnsupportedLocallyError("a lookahead or lookbehind in the middle of a regular expression")
        return anchor_syntax[item.kind]

    return "".join(map(format_item, items))


def replace_final_anchors(group: RegexGroup, replacements: Mapping[str, RegexNode]) -> RegexGroup:
    """Return `group` with `replacements` for the anchors after which nothing more is matched."""

    def replace_anchor(item: RegexNode) -> RegexNode:
        if isinstance(item, Assertion):
            return replacements.get(item.kind, item)
        return replace_final_anchors(item, replacements) if isinstance(item, RegexGroup) else item

    return RegexGroup(
        tuple((*alternative[:-1], *map(replace_anchor, alternative[-1:])) for alternative in group.alternatives),
        group.number,
    )


def get_literal_text(tree: RegexGroup) -> str | None:
    """Return the only string that `tree` matches, or None if it is not a plain literal."""
    characters = [item.single_character if isinstance(item, CharacterSet) else None for item in tree.alternatives[0]]
    return "".join(filter(None, characters)) if len(tree.alternatives) == 1 and characters and all(characters) else None


def format_replacement(replacement: Iterable[str | int], group_numbers: list[int]) -> str:
    """Format `replacement` in RE2's syntax. A group that is not in `group_numbers` did not participate in the match."""
    references = {group: rf"\{index}" for index, group in enumerate(group_numbers, 1)}
    if len(group_numbers) > 9:
        raise UnsupportedLocallyError("a replacement that uses more than nine groups")
    references.setdefault(0, r"\0")
    return "".join(
        part.replace("\\", r"\\") if isinstance(part, str) else references.get(part, "") for part in replacement
    )
