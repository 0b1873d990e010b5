"""The `arithmetic:` namespace, which Studio's Calculate menu uses.

It computes in the widest operand's type, and propagates null.
"""

from collections.abc import Sequence
from functools import reduce

from stack.errors import UnsupportedLocallyError
from stack.schema.types import DOUBLE, INT, Type
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import get_storage_type, join_or
from stack.wrangler.java import numbers
from stack.wrangler.jexl.library.signatures import WIDENING_ORDER, FunctionTable, Implementation
from stack.wrangler.jexl.operands import Operand, bind_guarded


def _widen_operands(
    builder: RecipeBuilder, operands: Sequence[Operand], type_: Type | None = None
) -> tuple[Type, list[str]]:
    if any(number.kind == "decimal" for number in operands):
        raise UnsupportedLocallyError(
            "arithmetic: on a decimal, whose scale would differ by row; use decimal: or an operator"
        )
    type_ = type_ or max((number.type for number in operands), key=lambda type_: WIDENING_ORDER.index(type_.kind))
    return type_, [bind_guarded(builder, numbers.cast_number(builder, number, type_)) for number in operands]


def _make_fold(step: str, start: str = "") -> Implementation:
    def compile_fold(builder: RecipeBuilder, *operands: Operand) -> Operand:
        if len(operands) == 1:
            builder.fail_if(operands[0].is_null, "the only argument is null")
        type_, terms = _widen_operands(builder, operands)

        def combine_terms(total: str, term: str) -> str:
            if type_.kind in numbers.BIT_WIDTHS:
                return bind_guarded(builder, numbers.wrap_integer(step.format(f"{total}::HUGEINT", term), type_))
            return bind_guarded(builder, step.format(total, term))

        result = reduce(combine_terms, [f"{start}::{get_storage_type(type_)}", *terms] if start else terms)
        return Operand(f"(CASE WHEN NOT {join_or(n.is_null for n in operands)} THEN {result} END)", type_)

    return compile_fold


def _compile_quotient(builder: RecipeBuilder, *operands: Operand) -> str:
    dividend, divisor = _widen_operands(builder, operands, DOUBLE)[1]
    return f"{dividend} / nullif({divisor}, 0)"


def _compile_remainder(builder: RecipeBuilder, *operands: Operand) -> Operand:
    type_, (dividend, divisor) = _widen_operands(builder, operands)
    if type_.kind not in numbers.BIT_WIDTHS:
        return Operand(f"({dividend} % nullif({divisor}, 0))", type_)
    type_ = INT if type_.kind == "short" else type_
    return Operand(f"({dividend}::HUGEINT % nullif({divisor}, 0))::{get_storage_type(type_)}", type_)


def _compile_average(builder: RecipeBuilder, *operands: Operand) -> str:
    if len(operands) == 1:
        builder.fail_if(operands[0].is_null, "the only argument is null")
    mean, count = "0::DOUBLE", "0"
    for term in _widen_operands(builder, operands, DOUBLE)[1]:
        count = bind_guarded(builder, f"{count} + ({term} IS NOT NULL)::INTEGER")
        mean = bind_guarded(builder, f"coalesce({mean} + ({term} - {mean}) / {count}, {mean})")
    return f"CASE WHEN {count} > 0 THEN {mean} END"


FUNCTIONS: FunctionTable = {
    "add(Number?, Number?...)": _make_fold("{} + {}", start="0"),
    "multiply(Number?, Number?...)": _make_fold("{} * {}"),
    "minus(Number?, Number?)": _make_fold("{} - {}"),
    "max(Number?, Number?...)": _make_fold("CASE WHEN {1} > {0} AND NOT isnan({1}) THEN {1} ELSE {0} END"),
    "min(Number?, Number?...)": _make_fold("CASE WHEN {1} < {0} AND NOT isnan({0}) THEN {1} ELSE {0} END"),
    "divideq(Number?, Number?) -> double?": _compile_quotient,
    "divider(Number?, Number?)": _compile_remainder,
    "average(Number?, Number?...) -> double?": _compile_average,
}
UNSUPPORTED_NAMES = "equal lcm"
