"""The Java values of a Wrangler row, represented as SQL expressions."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from stack.schema.duckdb import get_duckdb_type
from stack.schema.types import STRING, Type, create_array_type
from stack.sql.duckdb import quote_literal

# Types that a row can contain and a schema cannot.
NULL_TYPE = Type("null")
SHORT = Type("short")
JSON = Type("json")  # Gson's JsonElement, stored as its JSON text
STRING_LIST = create_array_type(STRING)


@dataclass(frozen=True)
class ZonedType(Type):
    """The type of a ZonedDateTime in a zone that the recipe names, stored as that zone's local time."""

    zone: str = ""


_NULL_TEST = re.compile(r"\(*(\w+)\)* IS (NOT )?NULL\)*")
# A timestamp is a ZonedDateTime in UTC. It is stored without a zone, because DuckDB's zoned functions are slow.
_STORAGE_TYPES = {
    "null": "VARCHAR",
    "short": "SMALLINT",
    "json": "VARCHAR",
    "timestamp": "TIMESTAMP",
    "zoned": "TIMESTAMP",
}


@dataclass(frozen=True)
class Value:
    """A SQL expression that never raises, and the Java type of its result.

    Wrangler has no column types, so the type can differ by row. Such a value has `alternatives`, each of another type,
    and in any row at most one variant is not NULL. `RecipeBuilder.dispatch_by_type` handles each in turn.
    """

    sql: str
    type: Type
    alternatives: tuple[Value, ...] = ()
    is_blank: bool = False  # a string that contains only whitespace, which `set-type` does not convert

    @property
    def variants(self) -> tuple[Value, ...]:
        return (replace(self, alternatives=()), *self.alternatives) if self.alternatives else (self,)

    @property
    def is_null(self) -> str:
        return join_and(f"{variant.sql} IS NULL" for variant in self.variants)


NULL = Value("(NULL::VARCHAR)", NULL_TYPE)


def make_string(content: str) -> Value:
    return Value(quote_literal(content), STRING)


def make_null(type_: Type) -> Value:
    return Value(f"(NULL::{get_storage_type(type_)})", type_)


def combine_variants(variants: Sequence[Value]) -> Value:
    """Combine values of different types into one value. In any row, at most one of `variants` may be non-NULL."""
    return replace(variants[0], alternatives=tuple(variants[1:])) if variants else NULL


def is_number(type_: Type) -> bool:
    return type_.is_number or type_ == SHORT


def get_storage_type(type_: Type) -> str:
    """Return the DuckDB type that stores a value of `type_` while the recipe runs."""
    return _STORAGE_TYPES.get(type_.kind) or get_duckdb_type(type_)


def join_and(conditions: Iterable[str]) -> str:
    return _join_conditions(conditions, " AND ", identity="TRUE", absorbing_value="FALSE")


def join_or(conditions: Iterable[str]) -> str:
    return _join_conditions(conditions, " OR ", identity="FALSE", absorbing_value="TRUE")


def negate(condition: str) -> str:
    """Return a condition that is true wherever `condition` is false or NULL."""
    if null_test := _NULL_TEST.fullmatch(condition):
        return f"({null_test[1]} IS {'' if null_test[2] else 'NOT '}NULL)"
    return {"TRUE": "FALSE", "FALSE": "TRUE"}.get(condition) or f"(({condition}) IS NOT TRUE)"


def _join_conditions(conditions: Iterable[str], operator: str, identity: str, absorbing_value: str) -> str:
    parts = [condition for condition in dict.fromkeys(conditions) if condition != identity]
    if absorbing_value in parts:
        return absorbing_value
    return "(" + operator.join(f"({part})" if len(parts) > 1 else part for part in parts) + ")" if parts else identity
