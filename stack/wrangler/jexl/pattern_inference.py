"""Inference of the pattern that the result of `text =~ 'regex' ? text : ...` matches, so that a conversion can skip its
test.

An inferred pattern is the tree of a regex that the string matches unless it is null.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

from stack.schema.types import STRING
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import Value
from stack.wrangler.java.regex.character_classes import CharacterSet, make_character_set
from stack.wrangler.java.regex.inclusion import is_subset
from stack.wrangler.java.regex.parser import RegexGroup, RegexNode, Repetition, parse_regex
from stack.wrangler.java.regex.re2_translation import walk_nodes
from stack.wrangler.jexl import literals
from stack.wrangler.jexl.syntax import SyntaxNode

_EMPTY_LANGUAGE = RegexGroup(())
_SELECTION = re.compile(r"\\A\(\?:\(([^()]*(?:\([^()]*\)[^()]*)*)\)\|\(\?s:\.\*\)\)\\z")
_TRIMMED = "[!-~]([ -~]*[!-~])?"


def record_patterns(builder: RecipeBuilder, result: Value, nodes: Sequence[SyntaxNode], first_condition: str) -> None:
    """Record the patterns of `result`.

    `nodes` are the alternating tests and arms of a `?:`, in a script with no assignment.
    """
    arms = [
        _infer_arm_pattern(arm, _infer_from_test(builder, test))
        for test, arm in zip(nodes[::2], nodes[1::2], strict=False)
    ]
    arms.append(_infer_arm_pattern(nodes[-1], {}))
    known_patterns = [arm for arm in arms if arm]
    facts = [("TRUE", RegexGroup(tuple((arm,) for arm in known_patterns)))] if len(known_patterns) == len(arms) else []
    if result.type == STRING and not result.alternatives:
        builder.inferred_patterns[result.sql] = facts + ([(first_condition, arms[0])] if arms[0] else [])


def _get_string_literal(node: SyntaxNode) -> str | None:
    constant = literals.parse_string(node.tokens[0]).constant if node.kind == "string" else None
    return constant if isinstance(constant, str) else None


def _infer_from_test(builder: RecipeBuilder, test: SyntaxNode) -> dict[str, RegexGroup]:
    """Return the pattern that each name matches where `test` is true."""
    if test.kind == "chain" and test.tokens[0] == "&&":
        return {
            name: inferred_tree
            for part in test.children
            for name, inferred_tree in _infer_from_test(builder, part).items()
        }
    if (
        test.tokens != ("=~",)
        or test.children[0].kind != "name"
        or (pattern := _get_string_literal(test.children[1])) is None
    ):
        return {}
    name = test.children[0].tokens[0]
    if (
        name == "this"
        or builder.find_column(name) is None
        or (value := builder.get_value(name)).type != STRING
        or value.alternatives
    ):
        return {}
    return {name: parse_regex(pattern).tree} if _has_only_character_ranges(pattern) else {}


@lru_cache(maxsize=256)
def _has_only_character_ranges(pattern: str) -> bool:
    parts = [item for item in walk_nodes([parse_regex(pattern).tree]) if not isinstance(item, RegexGroup | Repetition)]
    return all(isinstance(item, CharacterSet) and not item.properties for item in parts)


def _infer_arm_pattern(node: SyntaxNode, known_patterns_by_name: dict[str, RegexGroup]) -> RegexGroup | None:
    return (
        _EMPTY_LANGUAGE
        if (node.kind, node.tokens) == ("word", ("null",))
        else _infer_pattern(node, known_patterns_by_name)
    )


def _infer_pattern(node: SyntaxNode, known_patterns_by_name: dict[str, RegexGroup]) -> RegexGroup | None:
    if node.kind == "name":
        return known_patterns_by_name.get(node.tokens[0])
    if (text := _get_string_literal(node)) is not None:
        return _make_literal_pattern(text)
    if node.kind == "method" and (inferred_tree := _infer_selection_pattern(node)) is not None:
        return inferred_tree
    if node.kind != "method" or (inferred_tree := _infer_pattern(node.children[0], known_patterns_by_name)) is None:
        return None
    match node.tokens[0], *map(_get_string_literal, node.children[1:]):
        case ("trim",):
            return _trim_pattern(inferred_tree)
        case ("concat", str(end)):
            return RegexGroup(((inferred_tree, _make_literal_pattern(end)),))
        case ("replace", str(old), str(new)) if len(old) == 1:
            return _substitute_characters(inferred_tree, make_character_set(old), _make_literal_pattern(new))
        case ("replaceAll", str(pattern), ""):
            match parse_regex(pattern).tree.alternatives:
                case ((CharacterSet(properties=()) as removed_set,),):
                    return _substitute_characters(inferred_tree, removed_set, _make_literal_pattern(""))
    return None


def _infer_selection_pattern(node: SyntaxNode) -> RegexGroup | None:
    """Infer the pattern of a replacement that keeps a full match or returns a default, whatever its input."""
    receiver = node.children[0]
    if node.tokens != ("replaceAll",) or receiver.kind != "method" or receiver.tokens != ("replaceAll",):
        return None
    match *map(_get_string_literal, receiver.children[1:]), *map(_get_string_literal, node.children[1:]):
        case str(pattern), "$1", r"\A\z", str(default) if not {"$", "\\"} & set(default):
            selection = _SELECTION.fullmatch(pattern)
            if selection and _has_only_character_ranges(selection[1]):
                return RegexGroup(((parse_regex(selection[1]).tree,), (_make_literal_pattern(default),)))
    return None


def _make_literal_pattern(text: str) -> RegexGroup:
    return RegexGroup((tuple(map(make_character_set, text)),))


def _trim_pattern(inferred_tree: RegexGroup) -> RegexGroup | None:
    def is_padding(item: RegexNode) -> bool:
        return isinstance(item, Repetition) and item.item in (make_character_set(" "), make_character_set(" ", "\t"))

    if len(inferred_tree.alternatives) != 1 or len(items := inferred_tree.alternatives[0]) < 2:
        return None
    core = RegexGroup((items[is_padding(items[0]) : len(items) - is_padding(items[-1])],))
    return core if is_subset(core, _TRIMMED) else None


@lru_cache(maxsize=256)
def _substitute_characters(inferred_tree: RegexGroup, old: CharacterSet, new: RegexGroup) -> RegexGroup:
    complement = ~old

    def substitute_set(characters: CharacterSet) -> RegexNode:
        remaining_set = characters & complement
        return characters if remaining_set == characters else RegexGroup(((remaining_set,), (new,)))

    return _map_character_sets(inferred_tree, substitute_set)


def _map_character_sets(group: RegexGroup, transform: Callable[[CharacterSet], RegexNode]) -> RegexGroup:
    def map_item(item: RegexNode) -> RegexNode:
        if isinstance(item, Repetition):
            return replace(item, item=map_item(item.item))
        if isinstance(item, RegexGroup):
            return _map_character_sets(item, transform)
        return transform(item) if isinstance(item, CharacterSet) else item

    return RegexGroup(tuple(tuple(map(map_item, option)) for option in group.alternatives))
