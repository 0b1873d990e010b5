"""JEXL's comparison, string and membership operators, and `empty` and `size`."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from stack.errors import UnsupportedLocallyError
from stack.schema.types import INT, LONG
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import NULL_TYPE, join_and, join_or, negate
from stack.wrangler.java import strings
from stack.wrangler.java.regex import operations
from stack.wrangler.jexl import decimal_comparison
from stack.wrangler.jexl.coercion import (
    FLOATING_KINDS,
    INTEGER_KINDS,
    NUMBER_KINDS,
    check_not_opaque,
    to_boolean,
    to_double,
    to_long,
    to_string,
)
from stack.wrangler.jexl.operands import (
    Operand,
    bind_guarded,
    bind_operand,
    build_coalesce,
    dispatch_operands,
    fail_all_rows,
    make_boolean,
    make_non_null,
    require_string_constant,
)

MAX_STRING_LENGTH = 2**30


def _compile_null_safe(
    builder: RecipeBuilder, left: Operand, right: Operand, operation: Callable[..., Operand], both_null: bool
) -> Operand:
    """Compile `operation` for the rows where neither operand is null.

    Elsewhere it is false, or `both_null` if both are.
    """
    if NULL_TYPE in (left.type, right.type):
        return make_boolean(join_and([left.is_null, right.is_null]) if both_null else "FALSE")
    left, right = (value if value.never_null else bind_operand(builder, value) for value in (left, right))
    are_present = negate(join_or([left.is_null, right.is_null]))
    with builder.apply_guard(are_present):
        result = dispatch_operands(
            builder, [replace(left, never_null=True), replace(right, never_null=True)], operation, INTEGER_KINDS
        )
    null_result = join_and([left.is_null, right.is_null]) if both_null else "FALSE"
    return make_boolean(
        join_or([join_and([are_present, "FALSE" if result.type == NULL_TYPE else result.sql]), null_result])
    )


def compile_comparison(builder: RecipeBuilder, operator: str, left: Operand, right: Operand) -> Operand:
    if operator == "!=":
        return make_boolean(negate(compile_comparison(builder, "==", left, right).sql))
    return _compile_null_safe(
        builder, left, right, lambda a, b: _compare_variants(builder, operator, a, b), both_null="=" in operator
    )


def _compare_variants(builder: RecipeBuilder, operator: str, left: Operand, right: Operand) -> Operand:
    check_not_opaque(left, right)
    kinds, sql_operator = {left.kind, right.kind}, "=" if operator == "==" else operator
    if sql_operator == "=" and "boolean" in kinds:
        first, second = to_boolean(builder, left), to_boolean(builder, right)
    elif kinds & set(NUMBER_KINDS) and (left.type.is_temporal or right.type.is_temporal):
        return fail_all_rows(builder, "a date or time is compared with a number")
    elif "decimal" in kinds:
        first, second = decimal_comparison.build_comparison_keys(
            builder, *(_to_single_variant(builder, value) for value in (left, right))
        )
    elif kinds & set(FLOATING_KINDS):
        # NaN is the least number to JEXL and the greatest to DuckDB. Negating both sides leaves it where it is.
        left_sql, right_sql = _try_compare_as_floats(left, right) or (
            to_double(builder, left),
            to_double(builder, right),
        )
        first, second = f"-({right_sql})", f"-({left_sql})"
    elif kinds & {*INTEGER_KINDS, "char"}:
        first, second = to_long(builder, left), to_long(builder, right)
    elif "string" in kinds:
        first, second = to_string(builder, left), to_string(builder, right)
        if sql_operator != "=" and not any(str(value.constant).isascii() and value.constant for value in (left, right)):
            first, second = to_utf16_sort_key(builder, first), to_utf16_sort_key(builder, second)
    elif len(kinds) == 1:
        if sql_operator != "=" and kinds & {"DayOfWeek", "Month"}:
            raise UnsupportedLocallyError("the order of days or months; compare their getValue()")
        first, second = left.sql, right.sql
    else:
        return (
            make_boolean("FALSE")
            if sql_operator == "="
            else fail_all_rows(builder, f"a {left.type} is compared with a {right.type}")
        )
    return make_boolean(f"({first}) {sql_operator} ({second})")


def _try_compare_as_floats(left: Operand, right: Operand) -> tuple[str, str] | None:
    """Return both operands as floats if `right` is a short constant, which gives the same order, or None.

    JEXL widens a float through its string, which is slow.
    """
    number = right.constant
    if left.kind == "float" and isinstance(number, int | float) and abs(number) < 1e7:
        return (left.sql, f"'{number}'::FLOAT") if float(f"{number:.6f}") == float(f"{number:.6g}") == number else None
    return None


def _to_single_variant(builder: RecipeBuilder, value: Operand) -> Operand:
    return make_non_null(to_long(builder, value), LONG) if value.alternatives else value


def to_utf16_sort_key(builder: RecipeBuilder, sql: str) -> str:
    """Return SQL that sorts `sql` as Java does, with surrogate pairs before U+E000 to U+FFFF."""
    text = bind_guarded(builder, sql)
    shifted_sql = rf"regexp_replace({text}, '[\x{{E000}}-\x{{FFFF}}]', chr(1114111) || '\0', 'g')"
    return f"CASE WHEN {strings.is_ascii(text)} THEN {text} ELSE {shifted_sql} END"


def compile_affix_test(builder: RecipeBuilder, function: str, left: Operand, right: Operand) -> Operand:
    """Compile `=^` or `=$`, which are `==` unless `left` is a string."""

    def compile_variants(left: Operand, right: Operand) -> Operand:
        if left.kind == "string":
            return make_boolean(f"{function}({left}, {to_string(builder, right)})")
        return _compare_variants(builder, "==", left, right)

    return _compile_null_safe(builder, left, right, compile_variants, both_null=True)


def compile_match(builder: RecipeBuilder, value: Operand, container: Operand) -> Operand:
    """Compile `=~` with any right operand but a literal list."""

    def compile_variants(value: Operand, container: Operand) -> Operand:
        if container.kind == "string":
            pattern = require_string_constant(container, "a regular expression")
            return make_boolean(operations.compile_full_match(builder, strings.to_string(builder, value).sql, pattern))
        if container.type.items and container.type.items.kind == "string" and not value.type.items:
            return make_boolean(f"list_contains({container}, {value})" if value.kind == "string" else "FALSE")
        return _compare_variants(builder, "==", container, value)

    return _compile_null_safe(builder, value, container, compile_variants, both_null=True)


def compile_membership(builder: RecipeBuilder, value: Operand, items: Sequence[Operand]) -> Operand:
    """Compile `=~` with a literal list, which matches only an item of the same class: a long is not in [1, 2]."""
    tests = []
    for variant in bind_operand(builder, value).variant_operands:
        candidates = [
            candidate for item in items for candidate in item.variant_operands if is_same_class(variant, candidate)
        ]
        if candidates:
            tests.append(
                f"coalesce({get_equality_key(variant)} IN ({', '.join(map(get_equality_key, candidates))}), FALSE)"
            )
    return make_boolean(join_or(tests))


def is_same_class(left: Operand, right: Operand) -> bool:
    if {left.kind, right.kind} == {"string", "json"}:
        return False
    check_not_opaque(left, right)
    return left.kind == right.kind != "null" and left.type.scale == right.type.scale


def get_equality_key(value: Operand) -> str:
    """Return SQL for what `Object.equals` compares within a class. It distinguishes 0.0 from -0.0."""
    return f"replace({value}::VARCHAR, '-nan', 'nan')" if value.kind in FLOATING_KINDS else value.sql


def compile_empty(builder: RecipeBuilder, value: Operand) -> Operand:
    """Compile `empty`, which is true for null, the empty string, zero and NaN."""
    nonempty_tests = []
    for variant in value.variant_operands:
        if variant.kind in ("json", "record", "other"):
            raise UnsupportedLocallyError(f"empty() of a value of type {variant.type}")
        if variant.kind in NUMBER_KINDS:
            nonempty_tests.append(to_boolean(builder, variant))
        elif variant.kind == "string":
            nonempty_tests.append(f"{variant} <> ''")
        elif variant.kind == "bytes" or variant.type.items:
            nonempty_tests.append(f"{'len' if variant.type.items else 'octet_length'}({variant}) > 0")
        elif variant.type != NULL_TYPE:
            nonempty_tests.append(f"{variant} IS NOT NULL")
    return make_boolean(negate(join_or(nonempty_tests)))


def compile_size(builder: RecipeBuilder, value: Operand) -> Operand:
    """Compile `size`, which is 0 for null, and null for a number or a date."""
    value, sizes = bind_operand(builder, value), []
    for variant in value.variant_operands:
        if variant.kind in ("json", "record", "other"):
            raise UnsupportedLocallyError(f"size() of a value of type {variant.type}")
        if variant.kind == "string":
            sizes.append(strings.get_length(variant.sql))
        elif variant.kind == "bytes" or variant.type.items:
            sizes.append(f"{'len' if variant.type.items else 'octet_length'}({variant})::INTEGER")
    sql = build_coalesce([*sizes, f"(CASE WHEN {value.is_null} THEN 0 END)"])
    return Operand(sql, INT, never_null=len(sizes) == len(value.variant_operands), max_magnitude=MAX_STRING_LENGTH)
