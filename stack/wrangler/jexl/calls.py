"""Function and method calls: JEXL's overload resolution, and the exceptions that a call can throw."""

from collections.abc import Sequence
from dataclasses import replace

from stack.errors import UnsupportedLocallyError
from stack.schema.types import FLOAT, INT, LONG, TIMESTAMP
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import (
    NULL_TYPE,
    SHORT,
    ZonedType,
    get_storage_type,
    join_and,
    join_or,
    make_null,
    negate,
)
from stack.wrangler.errors import RecipeError
from stack.wrangler.java import numbers
from stack.wrangler.java.dates import zones
from stack.wrangler.jexl.coercion import NUMBER_KINDS
from stack.wrangler.jexl.library import registry
from stack.wrangler.jexl.library.signatures import Overload, OverloadParameter
from stack.wrangler.jexl.operands import (
    NULL_OPERAND,
    Operand,
    bind_guarded,
    bind_operand,
    choose_operand,
    dispatch_operands,
    fail_all_rows,
    make_non_null,
    require_non_null,
    to_operand,
)

_ZONE_INDEPENDENT_METHODS = ("getNano", "toEpochSecond", "toInstant")


def compile_function_call(builder: RecipeBuilder, name: str, arguments: Sequence[Operand]) -> Operand:
    try:
        overloads = registry.get_function_overloads(name)
    except RecipeError as error:
        # Wrangler deploys the call, and fails each row that reaches it.
        builder.add_warning(str(error))
        return fail_all_rows(builder, str(error))
    return _compile_call(builder, name, overloads, arguments, 0)


def compile_method_call(builder: RecipeBuilder, name: str, receiver: Operand, arguments: Sequence[Operand]) -> Operand:
    return _compile_call(
        builder, name, registry.get_method_overloads(name), [replace(receiver, never_null=True), *arguments], 1
    )


def _compile_call(
    builder: RecipeBuilder, name: str, overloads: Sequence[Overload], arguments: Sequence[Operand], receiver_count: int
) -> Operand:
    invoked_overloads = []

    def resolve_overload(*values: Operand, is_narrowed: bool = False) -> Operand:
        if name in _ZONE_INDEPENDENT_METHODS and isinstance(zoned_type := values[0].type, ZonedType):
            values = (
                replace(values[0], sql=zones.to_utc(builder, values[0].sql, zoned_type.zone), type=TIMESTAMP),
                *values[1:],
            )
        if any(value.kind == "zoned" for value in values) and not overloads[0].accepts_mixed_types:
            raise UnsupportedLocallyError(f"{name} of a timestamp in a zone other than UTC")
        for overload in overloads:
            if overload.find_mismatches(values) == []:
                invoked_overloads.append(overload)
                return _invoke_overload(builder, name, overload, values)
        branches = _list_null_branches(builder, name, overloads, values)
        with builder.apply_guard(negate(join_or(test for test, _ in branches))):
            candidates = (
                []
                if is_narrowed
                else [
                    candidate for candidate in overloads if _can_match_by_narrowing(candidate, values, receiver_count)
                ]
            )
            if candidates:
                narrowed_values = [
                    _narrow_argument(
                        builder, value, [candidate.expand_parameters(values)[position] for candidate in candidates]
                    )
                    if position >= receiver_count
                    else value
                    for position, value in enumerate(values)
                ]
                default = dispatch_operands(
                    builder, narrowed_values, lambda *values: resolve_overload(*values, is_narrowed=True)
                )
            else:
                default = fail_all_rows(builder, _describe_mismatch(name, values))
        return choose_operand(builder, branches, default)

    values = [bind_operand(builder, value) for value in arguments]
    result = (
        resolve_overload(*values)
        if overloads[0].accepts_mixed_types
        else dispatch_operands(builder, values, resolve_overload)
    )
    if not invoked_overloads:
        builder.add_warning(f"{_describe_mismatch(name, values)}; {registry.format_usage(overloads)}")
    return result


def _list_null_branches(
    builder: RecipeBuilder, name: str, overloads: Sequence[Overload], values: Sequence[Operand]
) -> list[tuple[str, Operand]]:
    """Return the calls that succeed only where the mismatched arguments are null, since null has no type."""
    branches: list[tuple[str, Operand]] = []
    for overload in overloads:
        mismatches, parameters = overload.find_mismatches(values), overload.expand_parameters(values)
        if mismatches and all(
            parameters[position].nullable and not values[position].never_null for position in mismatches
        ):
            are_null = join_and(
                [*(values[position].is_null for position in mismatches), *(negate(test) for test, _ in branches)]
            )
            with builder.apply_guard(are_null):
                null_arguments = [
                    NULL_OPERAND if position in mismatches else value for position, value in enumerate(values)
                ]
                branches.append((are_null, _invoke_overload(builder, name, overload, null_arguments)))
    return branches


def _describe_mismatch(name: str, values: Sequence[Operand]) -> str:
    return f"{name} cannot be called with ({', '.join(str(value.type) for value in values)})"


def _can_match_by_narrowing(overload: Overload, values: Sequence[Operand], receiver_count: int) -> bool:
    """Return whether narrowing the numeric `values` could make them match `overload`."""
    parameters, mismatches = overload.expand_parameters(values), overload.find_mismatches(values) or []
    number_indexes = [
        n
        for n in mismatches
        if n >= receiver_count and values[n].kind in NUMBER_KINDS and parameters[n].kinds[0] in NUMBER_KINDS
    ]
    return bool(number_indexes) and all(
        position in number_indexes or parameters[position].nullable for position in mismatches
    )


def _narrow_argument(builder: RecipeBuilder, value: Operand, parameters: Sequence[OverloadParameter]) -> Operand:
    """Narrow `value` to the smallest type that can represent it, as JEXL's second attempt does.

    A decimal loses its fraction.
    """
    if value.kind == "double":
        is_in_range = f"{value} BETWEEN '1.401298464324817e-45'::DOUBLE AND '3.4028234663852886e38'::DOUBLE"
        return choose_operand(
            builder, [(is_in_range, make_non_null(numbers.cast_number(builder, value, FLOAT), FLOAT))], value
        )
    if value.kind not in ("int", "long", "decimal"):
        return value
    sign_test = f"{value} > 0 AND " if value.kind == "decimal" else ""
    number = bind_guarded(builder, numbers.cast_number(builder, value, LONG))
    branches = [
        (
            sign_test + numbers.is_in_range(number, type_),
            make_non_null(f"TRY_CAST({number} AS {get_storage_type(type_)})", type_),
        )
        for type_ in (INT, SHORT)
    ]
    is_integral = "FALSE"
    if value.kind == "decimal":  # An integral decimal becomes an int or a long, however small it is.
        is_integral = f"{value} > 0 AND {value} = trunc({value}) AND TRY_CAST({value} AS BIGINT) IS NOT NULL"
        is_exact_int = f"{is_integral} AND {numbers.is_in_range(number, INT)}"
        branches += [(is_integral, make_non_null(number, LONG)), (is_exact_int, branches[0][1])]
    if all(parameter.is_primitive for parameter in parameters):
        del branches[1]  # A primitive takes a short as it takes an int.
    elif all(parameter.kinds == ["int"] for parameter in parameters):
        is_short = join_and([branches.pop(1)[0], negate(is_integral)])
        builder.fail_if(is_short, "a small number that is narrowed is no longer an Integer")
    return choose_operand(builder, branches[::-1], value)


def _invoke_overload(builder: RecipeBuilder, name: str, overload: Overload, values: Sequence[Operand]) -> Operand:
    arguments = []
    for parameter, value in zip(overload.expand_parameters(values), values, strict=True):
        if not parameter.nullable:
            value = require_non_null(builder, value, f"an argument of {name} is null")
            if value.type == NULL_TYPE:
                return NULL_OPERAND
        if value.type == NULL_TYPE and parameter.type:
            value = to_operand(make_null(parameter.type))
        elif parameter.is_primitive and parameter.type and value.type != parameter.type:
            widened_sql = numbers.cast_number(builder, value, parameter.type)
            value = bind_operand(builder, replace(value, sql=widened_sql, type=parameter.type))
        arguments.append(value)
    result = overload.implementation(builder, *arguments)
    if isinstance(result, Operand):
        return result
    value = Operand(f"({result})", overload.result_type or arguments[0].type, max_magnitude=overload.max_magnitude)
    if overload.throws:
        return require_non_null(builder, value, f"{name} cannot use its argument")
    return replace(value, never_null=not overload.nullable)
