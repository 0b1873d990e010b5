"""The arguments and results of the rules: typed subexpressions, and fixes."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from stack.wrangler.codegen.values import NULL_TYPE
from stack.wrangler.jexl.operands import Operand

_NUMBER_LITERAL = re.compile(r"-?\(?[0-9]+(\.[0-9]+)?\)?")


@dataclass(frozen=True)
class Term:
    """A subexpression: its source, with the fixes inside it applied, and its value."""

    source: str
    operand: Operand
    is_primary: bool = True  # it needs no parentheses as an operand or a receiver
    is_macro: bool = False  # a literal that holds a macro; `operand` has the default, and a run may pass another

    def __str__(self) -> str:
        return self.source if self.is_primary else f"({self.source})"

    @property
    def kinds(self) -> set[str]:
        """The kinds of type that the term can have, apart from null and the blank strings that `set-type` leaves."""
        return {part.kind for part in self.operand.variant_operands if part.type != NULL_TYPE and not part.is_blank}

    @property
    def can_be_blank(self) -> bool:
        return any(part.is_blank for part in self.operand.variant_operands)

    @property
    def string_literal(self) -> str | None:
        return self.operand.constant if isinstance(self.operand.constant, str) else None

    @property
    def number_literal(self) -> str | None:
        """The digits of the term if it is a numeric literal, or None."""
        return re.sub("[()]", "", self.source) if _NUMBER_LITERAL.fullmatch(self.source) else None

    def is_one_of(self, kinds: Collection[str]) -> bool:
        return bool(self.kinds) and self.kinds <= set(kinds)

    def format_null_test(self) -> str:
        if self.can_be_blank:
            return f"({self} == null || string:isBlank({self}.toString()))"
        return f"{self} == null"


@dataclass(frozen=True)
class LintFix:
    reason: str
    replacement: str | None = None  # None if the intent is ambiguous; `reason` then names the alternatives
    is_optional: bool = False  # applied to a filter, but no error in a recipe, where the original is idiomatic


def guard_nulls(operator: str, comparison: str, *terms: Term) -> str:
    """Return `comparison`, which calls methods of `terms`, with null handled as `operator` handles it."""
    nullable_terms = [term for term in terms if not term.operand.never_null]
    if not nullable_terms:
        return comparison
    any_null = " || ".join(f"{term} == null" for term in nullable_terms)
    if len(nullable_terms) > 1 and operator in ("==", "!="):
        # Two nulls are equal.
        return f"({any_null} ? ({nullable_terms[0]} == null) {operator} ({nullable_terms[1]} == null) : ({comparison}))"
    if operator.startswith("!"):
        return f"({any_null} || {comparison})"
    return f"({' && '.join(f'{term} != null' for term in nullable_terms)} && {comparison})"
