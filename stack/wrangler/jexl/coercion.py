"""JEXL's type coercions. A row in which one throws fails."""

import re
from collections.abc import Callable

from stack.errors import UnsupportedLocallyError
from stack.schema.types import DOUBLE, LONG, Type
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import get_storage_type, join_and, join_or
from stack.wrangler.java import numbers, strings
from stack.wrangler.jexl import literals
from stack.wrangler.jexl.operands import Operand, bind_guarded, bind_operand, build_coalesce

INTEGER_KINDS = ("short", "int", "long")
FLOATING_KINDS = ("float", "double")
NUMBER_KINDS = (*INTEGER_KINDS, *FLOATING_KINDS, "decimal")
# Kinds whose Java class, and so whose behaviour under an operator, is not modelled.
OPAQUE_KINDS = ("zoned", "json", "bytes", "record", "array", "other", "String[]", "Instant", "Row")


def fail_if_unparsed(builder: RecipeBuilder, condition: str, expected_kind: str = "number") -> None:
    """Fail the rows where `condition` is true, as Java's NumberFormatException does."""
    builder.fail_if(condition, f"text that is not a {expected_kind} is used as one", is_parse_failure=True)


def to_boolean(builder: RecipeBuilder, value: Operand) -> str:
    """Return SQL for `value` as a boolean. Null is false, but most operators fail on it first."""
    if value.kind == "boolean" and value.never_null and not value.alternatives:
        return value.sql
    tests = []
    for variant in value.variant_operands:
        if variant.kind == "boolean":
            tests.append(f"{variant} IS TRUE")
        elif variant.kind == "string":
            tests.append(f"coalesce({variant} NOT IN ('', 'false'), FALSE)")
        elif variant.kind in FLOATING_KINDS:
            tests.append(f"coalesce({variant} NOT IN (0, 'nan'::DOUBLE), FALSE)")
        elif variant.kind in NUMBER_KINDS:
            tests.append(f"coalesce({variant} <> 0, FALSE)")
        elif variant.kind != "null":
            tests.append(f"{variant} IS NOT NULL")
    return join_or(tests)


def to_string(builder: RecipeBuilder, value: Operand) -> str:
    """Return SQL for `toString` of `value`, except that a Double's NaN is the empty string."""
    parts = []
    for variant in value.variant_operands:
        string_sql = strings.to_string(builder, variant).sql
        parts.append(f"replace({string_sql}, 'NaN', '')" if variant.kind == "double" else string_sql)
    return build_coalesce(parts)


def to_long(builder: RecipeBuilder, value: Operand, type_: Type = LONG, *, unbounded: bool = False) -> str:
    """Return SQL for `value` as an integer of `type_`.

    If `unbounded`, Java parses a string of any length as a BigInteger.
    """
    if isinstance(value.constant, str) and re.fullmatch(r"[+-]?[0-9]{1,9}", value.constant):
        return literals.make_integer(int(value.constant), type_).sql

    def convert_variant(variant: Operand) -> str:
        if variant.kind in NUMBER_KINDS:
            return numbers.cast_number(builder, variant, type_)
        return f"{f'ord({variant})' if variant.kind == 'char' else variant}::{get_storage_type(type_)}"

    return _convert_to_number(builder, value, type_, convert_variant, empty_value="0", unbounded=unbounded)


def to_double(builder: RecipeBuilder, value: Operand) -> str:
    def convert_variant(variant: Operand) -> str:
        if variant.kind == "float":  # through its string, so that 0.1f is 0.1
            return f"{numbers.format_floating(builder, variant)}::DOUBLE"
        if variant.kind in NUMBER_KINDS:
            return numbers.cast_number(builder, variant, DOUBLE)
        return f"{f'ord({variant})' if variant.kind == 'char' else variant}::DOUBLE"

    return _convert_to_number(builder, value, DOUBLE, convert_variant, empty_value="'nan'::DOUBLE")


def _convert_to_number(
    builder: RecipeBuilder,
    value: Operand,
    type_: Type,
    convert: Callable[[Operand], str],
    empty_value: str,
    unbounded: bool = False,
) -> str:
    number_sql = []
    for variant in value.variant_operands:
        if variant.kind in (*NUMBER_KINDS, "boolean", "char"):
            number_sql.append(convert(variant))
        elif variant.kind == "string":
            variant = bind_operand(builder, variant)
            parsed_sql = "NULL" if variant.is_blank else numbers.parse_number(builder, variant.sql, type_)
            number = bind_guarded(
                builder, f"CASE WHEN {variant} = '' THEN {empty_value}::{get_storage_type(type_)} ELSE {parsed_sql} END"
            )
            is_unparsed = f"{variant} IS NOT NULL AND {number} IS NULL"
            if unbounded and not variant.is_blank:
                is_integer = f"regexp_full_match({variant}, '[+-]?{numbers.DIGIT}+')"
                builder.abort_if(join_and([is_unparsed, is_integer]), "arithmetic on an integer too large for a long")
            fail_if_unparsed(builder, is_unparsed, "number" if type_ == DOUBLE else "whole number")
            number_sql.append(number)
        elif variant.kind != "null":
            builder.fail_if(f"{variant} IS NOT NULL", f"a value of type {variant.type} is used as a number")
    return build_coalesce(number_sql or [f"NULL::{get_storage_type(type_)}"])


def check_not_opaque(*values: Operand) -> None:
    for value in values:
        if value.kind in OPAQUE_KINDS:
            raise UnsupportedLocallyError(f"an operator on a value of type {value.type}")
