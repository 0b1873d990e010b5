"""Language inclusion: whether one regex matches every string that another matches."""

from collections.abc import Iterable
from functools import lru_cache

from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.java.regex.character_classes import CharacterSet
from stack.wrangler.java.regex.parser import RegexGroup, RegexNode, Repetition, parse_regex

_MAX_STATE_COUNT = 2000
_MAX_STEP_COUNT = 20_000
_ACCEPT_STATE = 0


class _UnsupportedPatternError(Exception):
    """The pattern has an anchor or a Unicode property, or is too large to analyze cheaply."""


class _Nfa:
    """A nondeterministic finite automaton. Each state has either one character transition or epsilon transitions."""

    def __init__(self, tree: RegexGroup) -> None:
        self.states: list[tuple[CharacterSet | None, list[int]]] = [(CharacterSet(), [])]
        self.start = self.get_closure([self._add_item(tree, _ACCEPT_STATE)])

    def _add_state(self, characters: CharacterSet | None, next_states: list[int]) -> int:
        if len(self.states) > _MAX_STATE_COUNT:
            raise _UnsupportedPatternError
        self.states.append((characters, next_states))
        return len(self.states) - 1

    def _add_item(self, item: RegexNode, next_state: int) -> int:
        if isinstance(item, CharacterSet) and not item.properties:
            return self._add_state(item, [next_state])
        if isinstance(item, RegexGroup):
            return self._add_state(None, [self._add_sequence(option, next_state) for option in item.alternatives])
        if not isinstance(item, Repetition):
            raise _UnsupportedPatternError
        start = next_state
        if item.max_count is None:
            start = self._add_state(None, choices := [next_state])
            choices.append(self._add_item(item.item, start))
        else:
            for _ in range(item.max_count - item.min_count):
                start = self._add_state(None, [next_state, self._add_item(item.item, start)])
        return self._add_sequence((item.item,) * item.min_count, start)

    def _add_sequence(self, items: tuple[RegexNode, ...], next_state: int) -> int:
        for item in reversed(items):
            next_state = self._add_item(item, next_state)
        return next_state

    def get_closure(self, states: Iterable[int]) -> frozenset[int]:
        """Return the character-consuming and accepting states in the epsilon closure of `states`."""
        visited, stack = set(), list(states)
        while stack:
            if (state := stack.pop()) not in visited:
                visited.add(state)
                characters, next_states = self.states[state]
                stack += next_states if characters is None else ()
        return frozenset(state for state in visited if self.states[state][0] is not None)

    def get_ranges(self, state: int) -> tuple[tuple[int, int], ...]:
        return (self.states[state][0] or CharacterSet()).ranges

    def advance_states(self, states: Iterable[int], code: int) -> frozenset[int]:
        matching_states = (
            state for state in states if any(low <= code <= high for low, high in self.get_ranges(state))
        )
        return self.get_closure(self.states[state][1][0] for state in matching_states)


def get_match_condition(builder: RecipeBuilder, sql: str, pattern: str) -> str:
    """Return a condition under which `sql` is known to be null or to match `pattern`: TRUE, FALSE or a name."""
    return next(
        (condition for condition, tree in builder.inferred_patterns.get(sql, ()) if is_subset(tree, pattern)), "FALSE"
    )


@lru_cache(maxsize=256)
def is_subset(tree: RegexGroup, pattern: str) -> bool:
    """Return whether `pattern` matches every string that `tree` matches. Return False if that cannot be decided."""
    try:
        inner_nfa, outer_nfa = _Nfa(tree), _Nfa(parse_regex(pattern).tree)
    except _UnsupportedPatternError:
        return False
    # Between two consecutive boundaries, the outer automaton treats all characters the same.
    edges = {
        edge
        for state in range(len(outer_nfa.states))
        for low, high in outer_nfa.get_ranges(state)
        for edge in (low, high + 1)
    }
    advance = lru_cache(maxsize=None)(outer_nfa.advance_states)
    stack = [(state, outer_nfa.start) for state in inner_nfa.start]
    visited = set(stack)
    while stack:
        state, outer_states = stack.pop()
        if (state == _ACCEPT_STATE and _ACCEPT_STATE not in outer_states) or len(visited) > _MAX_STEP_COUNT:
            return False
        codes = {code for low, high in inner_nfa.get_ranges(state) for code in (low, *edges) if low <= code <= high}
        next_states, results = (
            inner_nfa.get_closure(inner_nfa.states[state][1]),
            {advance(outer_states, code) for code in codes},
        )
        new_pairs = {(next_state, result) for next_state in next_states for result in results} - visited
        visited |= new_pairs
        stack += new_pairs
    return True
