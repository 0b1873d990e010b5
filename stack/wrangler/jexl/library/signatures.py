"""The signatures in the library's tables: `name|alias(parameter, ...) -> result`, each mapped to its implementation.

A parameter is a kind, or several joined by `|`. `int`, `long`, `float` and `double` are Java's primitives, which
smaller numbers widen to; `Integer` and `Long` accept only that class; `object` accepts any single variant, and `any` a
value with several. Null fails the row, unless a `?` follows. A final `...` makes the parameter variadic.

A result is a kind, `same` for the first argument's type, or `count` for an int that is at most a string's length. With
`?` it is nullable. With `!`, NULL in the SQL means that Java throws. With no result, the implementation returns an
Operand.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from stack.errors import UnsupportedLocallyError
from stack.schema.types import Type
from stack.wrangler.jexl.coercion import NUMBER_KINDS
from stack.wrangler.jexl.comparison import MAX_STRING_LENGTH
from stack.wrangler.jexl.operands import STRING_ARRAY, Operand

type Implementation = Callable[..., str | Operand]
type FunctionTable = Mapping[str, Implementation]

WIDENING_ORDER = ("short", "int", "long", "float", "double")
_CLASSES = {"Integer": ("int",), "Long": ("long",), "Double": ("double",), "Float": ("float",), "Number": NUMBER_KINDS}


def _get_type(kind: str) -> Type:
    return {"String[]": STRING_ARRAY, "count": Type("int")}.get(kind, Type(kind))


@dataclass(frozen=True)
class OverloadParameter:
    signature: str

    @property
    def nullable(self) -> bool:
        return self.signature.endswith("?")

    @property
    def is_primitive(self) -> bool:
        return self.signature in WIDENING_ORDER

    @property
    def kinds(self) -> list[str]:
        return [kind for name in self.signature.rstrip("?").split("|") for kind in _CLASSES.get(name, (name,))]

    @property
    def type(self) -> Type | None:
        """The type that a null argument is given."""
        kind = self.kinds[0]
        return None if kind in ("object", "any") else Type(kind, 1) if kind == "decimal" else _get_type(kind)

    def accepts(self, value: Operand) -> bool:
        if self.is_primitive:
            return value.kind in WIDENING_ORDER[: WIDENING_ORDER.index(self.signature) + 1]
        return self.type is None or value.kind in (*self.kinds, "null")


@dataclass(frozen=True)
class Overload:
    parameters: tuple[OverloadParameter, ...]
    is_variadic: bool
    result_signature: str
    implementation: Implementation

    def expand_parameters(self, values: Sequence[Operand]) -> list[OverloadParameter]:
        parameters = list(self.parameters)
        if self.is_variadic:
            parameters[-1:] = parameters[-1:] * (len(values) - len(parameters) + 1)
        return parameters

    def find_mismatches(self, values: Sequence[Operand]) -> list[int] | None:
        """Return the indexes of the `values` whose types are not accepted, or None if their number is wrong."""
        parameters = self.expand_parameters(values)
        if len(parameters) != len(values):
            return None
        return [index for index, value in enumerate(values) if not parameters[index].accepts(value)]

    @property
    def accepts_mixed_types(self) -> bool:
        return any(parameter.kinds == ["any"] for parameter in self.parameters)

    @property
    def result_type(self) -> Type | None:
        kind = self.result_signature.rstrip("?!")
        return None if kind == "same" else _get_type(kind)

    @property
    def nullable(self) -> bool:
        return self.result_signature.endswith("?")

    @property
    def throws(self) -> bool:
        return self.result_signature.endswith("!")

    @property
    def max_magnitude(self) -> float:
        return MAX_STRING_LENGTH if self.result_signature.startswith("count") else math.inf


def parse_overloads(table: FunctionTable) -> dict[str, list[Overload]]:
    """Return the overloads in `table` by name.

    The first that matches is called, so a table lists the narrowest first.
    """
    overloads_by_name: dict[str, list[Overload]] = {}
    for signature, implementation in table.items():
        match = re.fullmatch(r"(.+)\((.*?)(\.\.\.)?\)(?: -> (.+))?", signature)
        assert match, signature
        parameters = tuple(
            OverloadParameter(parameter_text) for parameter_text in match[2].split(", ") if parameter_text
        )
        for name in match[1].split("|"):
            overloads_by_name.setdefault(name, []).append(
                Overload(parameters, bool(match[3]), match[4] or "", implementation)
            )
    return overloads_by_name


@dataclass(frozen=True)
class UnsupportedOverload:
    """The implementation of an overload that only Java has, so that a call to it is not reported as a type mismatch."""

    description: str

    def __call__(self, *_: object) -> str:
        raise UnsupportedLocallyError(self.description)
