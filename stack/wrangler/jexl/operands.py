"""The operands of an expression, and operations that bind, select and dispatch on their SQL."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from stack.errors import UnsupportedLocallyError
from stack.schema.types import BOOLEAN, STRING, Type
from stack.sql.duckdb import quote_literal
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import NULL, NULL_TYPE, Value, negate

# Java types that exist only inside an expression. The first three are stored as strings.
CHAR = Type("char")  # the result of charAt: a string beside a string, and otherwise a number
WEEKDAY = Type("DayOfWeek")
MONTH = Type("Month")
STRING_ARRAY = Type("String[]", items=STRING)
INSTANT = Type("Instant")
ROW = Type("Row")  # `this`
INTERMEDIATE_TYPES = (CHAR, WEEKDAY, MONTH, STRING_ARRAY, INSTANT, ROW)

MAX_TYPE_COMBINATION_COUNT = 100

_FUNCTION_CALL = re.compile(r"\w\(")


@dataclass(frozen=True)
class Operand(Value):
    """A value with the facts that are known about it at compile time."""

    never_null: bool = False
    constant: str | int | float | Decimal | None = None
    max_magnitude: float = math.inf  # a bound on the absolute value, which rules out some overflows

    def __str__(self) -> str:
        return self.sql

    @property
    def kind(self) -> str:
        return self.type.kind

    @property
    def is_null(self) -> str:
        if self.type == NULL_TYPE:
            return "TRUE"
        return "FALSE" if self.never_null else super().is_null

    @property
    def variant_operands(self) -> list[Operand]:
        """The variants, each as an operand."""
        return [to_operand(variant) for variant in self.variants] if self.alternatives else [self]


type Sql = Operand | str


def to_operand(value: Value, *, never_null: bool = False) -> Operand:
    return Operand(_parenthesize_null(value.sql), value.type, value.alternatives, value.is_blank, never_null)


def _parenthesize_null(sql: str) -> str:
    """Parenthesize a typed NULL. DuckDB would parse a subscript after `NULL::VARCHAR` as part of the type."""
    return f"({sql})" if sql.startswith("NULL::") else sql


NULL_OPERAND = to_operand(NULL)


def make_non_null(sql: str, type_: Type) -> Operand:
    return Operand(f"({sql})", type_, never_null=True)


def make_boolean(sql: str) -> Operand:
    return Operand(sql, BOOLEAN, never_null=True) if sql in ("TRUE", "FALSE") else make_non_null(sql, BOOLEAN)


def make_string_constant(content: str) -> Operand:
    return Operand(quote_literal(content), STRING, never_null=True, constant=content)


def require_string_constant(value: Operand, purpose: str) -> str:
    if not isinstance(value.constant, str):
        raise UnsupportedLocallyError(f"{purpose} that is not a string literal")
    return value.constant


def bind_guarded(builder: RecipeBuilder, sql: str) -> str:
    """Return a name for `sql` like `RecipeBuilder.bind_sql`, but evaluate function calls only under the current
    guard.
    """
    is_expensive = not sql.startswith("'") and _FUNCTION_CALL.search(sql)
    return _parenthesize_null(builder.bind_sql(sql, builder.guard if is_expensive else "TRUE"))


def bind_operand(builder: RecipeBuilder, value: Operand) -> Operand:
    """Return `value` with its SQL bound to names, so that it is cheap to repeat."""
    if value.constant is not None:
        return value
    alternatives = tuple(
        replace(alternative, sql=bind_guarded(builder, alternative.sql)) for alternative in value.alternatives
    )
    return replace(value, sql=bind_guarded(builder, value.sql), alternatives=alternatives)


def choose_operand(
    builder: RecipeBuilder, branches: Sequence[tuple[str, Operand]], default: Operand = NULL_OPERAND
) -> Operand:
    branches = [(condition, value) for condition, value in branches if condition != "FALSE"]
    if not branches or branches[0][0] == "TRUE":
        return branches[0][1] if branches else default
    never_null = default.never_null and all(value.never_null for _, value in branches)
    return to_operand(builder.choose_value([(negate(builder.guard), NULL), *branches], default), never_null=never_null)


def combine_operands(variants: Sequence[Value]) -> Operand:
    """Return a non-null operand that is exactly one of `variants` in each row."""
    first, *alternatives = (Value(variant.sql, variant.type, is_blank=variant.is_blank) for variant in variants)
    return Operand(first.sql, first.type, tuple(alternatives), first.is_blank, never_null=True)


def dispatch_operands(
    builder: RecipeBuilder,
    values: Sequence[Operand],
    operation: Callable[..., Operand],
    merged_kinds: Collection[str] = (),
) -> Operand:
    """Apply `operation` to each combination of the variants of `values`.

    A value whose variants all have kinds in `merged_kinds` is passed whole.
    """
    split_flags = (
        value.alternatives and any(part.kind not in merged_kinds for part in value.variant_operands) for value in values
    )
    split_index = next((index for index, needs_split in enumerate(split_flags) if needs_split), None)
    if split_index is None:
        return operation(*values)
    if math.prod(len(value.variant_operands) for value in values) > MAX_TYPE_COMBINATION_COUNT:
        raise UnsupportedLocallyError(
            f"an operation on values that can have more than {MAX_TYPE_COMBINATION_COUNT} combinations of types"
        )
    values = [bind_operand(builder, value) for value in values]
    results = []

    def apply_to_variant(variant: Value) -> Value:
        is_primary = variant.type == values[split_index].type
        variant_operand = to_operand(variant, never_null=values[split_index].never_null or not is_primary)
        try:
            results.append(
                dispatch_operands(
                    builder,
                    [*values[:split_index], variant_operand, *values[split_index + 1 :]],
                    operation,
                    merged_kinds,
                )
            )
        except UnsupportedLocallyError as error:
            if is_primary:
                raise
            builder.abort_if("TRUE", str(error))
            return NULL
        return results[-1]

    merged_value = builder.dispatch_by_type(values[split_index], apply_to_variant)
    return to_operand(merged_value, never_null=all(result.never_null for result in results))


def require_non_null(
    builder: RecipeBuilder, value: Operand, message: str, *, is_parse_failure: bool = False
) -> Operand:
    """Fail the rows where `value` is null with `message`, and return it as a non-null operand."""
    if value.never_null:
        return value
    value = bind_operand(builder, value)
    builder.fail_if(value.is_null, message, is_parse_failure=is_parse_failure)
    return replace(value, never_null=value.type != NULL_TYPE)


def fail_all_rows(builder: RecipeBuilder, message: str) -> Operand:
    """Fail every row under the current guard with `message`, and return null."""
    builder.fail_if("TRUE", message)
    return NULL_OPERAND


def build_coalesce(parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else f"coalesce({', '.join(parts)})"
