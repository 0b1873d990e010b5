"""The `math:` namespace: `java.lang.Math`."""

from stack.schema.types import DOUBLE, INT, LONG, Type
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import Value, get_storage_type, join_or
from stack.wrangler.java import numbers
from stack.wrangler.jexl.library.signatures import FunctionTable, Implementation
from stack.wrangler.jexl.operands import Operand, bind_guarded

_PLATFORM_DEPENDENT_REASON = "gives a result whose last digit depends on the version of Java and on the processor"


def _compile_round(builder: RecipeBuilder, number: Operand, type_: Type) -> str:
    rounded_sql = f"floor({number}::DOUBLE) + ({number}::DOUBLE - floor({number}::DOUBLE) BETWEEN 0.5 AND 1)::INTEGER"
    return numbers.cast_number(builder, Value(f"({rounded_sql})", DOUBLE), type_)


def _compile_integer_abs(builder: RecipeBuilder, number: Operand) -> str:
    return f"CASE WHEN {number} = {numbers.get_integer_range(number.type)[0]} THEN {number} ELSE abs({number}) END"


def _make_min_or_max(operator: str) -> Implementation:
    """Return the implementation of `min` or `max`. NaN propagates, and -0.0 is less than 0.0."""
    return lambda builder, a, b: (
        f"CASE WHEN isnan({a}) THEN {a} WHEN isnan({b}) THEN {b}"
        f" WHEN ({a}, NOT signbit({a})) {operator} ({b}, NOT signbit({b})) THEN {a} ELSE {b} END"
    )


def _compile_floor_mod(builder: RecipeBuilder, a: Operand, b: Operand) -> str:
    remainder = f"{a}::HUGEINT % nullif({b}, 0)"
    return f"(({remainder} + {b}) % nullif({b}, 0))::{get_storage_type(b.type)}"


def _compile_floor_div(builder: RecipeBuilder, a: Operand, b: Operand) -> str:
    return numbers.wrap_integer(f"({a}::HUGEINT - {_compile_floor_mod(builder, a, b)}) // nullif({b}, 0)", a.type)


def _compile_power(builder: RecipeBuilder, base: Operand, exponent: Operand) -> str:
    """Compile `pow` for the results that are the same in every Java: squares, and those that a double represents
    exactly.
    """
    power = bind_guarded(builder, f"CASE WHEN {exponent} = 2 THEN {base} * {base} ELSE pow({base}, {exponent}) END")
    square = f"{power} * {power}"
    is_exact = join_or(
        [
            *(
                f"{base} * {factor} % 1 = 0 AND {exponent} % 1 = 0 AND {exponent} > 0"
                f" AND abs(pow({base} * {factor}, {exponent})) < pow(2, 53)"
                for factor in (1, 4)
            ),
            f"{exponent} = 0.5 AND ({base} < 0 OR {base} < 1e12 AND {power} * 4 % 1 = 0 AND {square} = {base})",
            f"{base} = 2 AND {exponent} % 1 = 0",
        ]
    )
    builder.abort_if(
        f"NOT ({exponent} IN (0, 1, 2) OR isnan({base}) OR {is_exact})", f"math:pow {_PLATFORM_DEPENDENT_REASON}"
    )
    return power


def _compile_log10(builder: RecipeBuilder, number: Operand) -> str:
    power = bind_guarded(builder, f"log10({number})")
    is_exact = f"{power} IN ({', '.join(map(str, range(23)))}) AND pow(10, {power}) = {number}"
    builder.abort_if(f"isfinite({power}) AND NOT ({is_exact})", f"math:log10 {_PLATFORM_DEPENDENT_REASON}")
    return power


def _make_sql_call(function: str) -> Implementation:
    return lambda builder, number: f"{function}({number})"


FUNCTIONS: FunctionTable = {
    **{f"abs({kind}) -> same": _compile_integer_abs for kind in ("int", "long")},
    **{f"abs({kind}) -> same": _make_sql_call("abs") for kind in ("float", "double")},
    **{f"max({kind}, {kind}) -> same": lambda builder, a, b: f"greatest({a}, {b})" for kind in ("int", "long")},
    **{f"min({kind}, {kind}) -> same": lambda builder, a, b: f"least({a}, {b})" for kind in ("int", "long")},
    **{f"max({kind}, {kind}) -> same": _make_min_or_max(">") for kind in ("float", "double")},
    **{f"min({kind}, {kind}) -> same": _make_min_or_max("<") for kind in ("float", "double")},
    **{f"floorMod({kind}, int) -> int!": _compile_floor_mod for kind in ("int", "long")},
    "floorMod(long, long) -> long!": _compile_floor_mod,
    **{f"floorDiv({kind}, {kind}) -> same!": _compile_floor_div for kind in ("int", "long")},
    **{
        f"signum({kind}) -> same": lambda builder, x: f"CASE WHEN {x} = 0 OR isnan({x}) THEN {x} ELSE sign({x}) END"
        for kind in ("float", "double")
    },
    "round(float) -> int": lambda builder, x: _compile_round(builder, x, INT),
    "round(double) -> long": lambda builder, x: _compile_round(builder, x, LONG),
    "rint(double) -> double": lambda builder, x: (
        f"CASE WHEN abs({x} % 1) = 0.5 THEN round({x} / 2) * 2 ELSE round({x}) END"
    ),
    "floor(double) -> double": _make_sql_call("floor"),
    "ceil(double) -> double": _make_sql_call("ceil"),
    "sqrt(double) -> double": _make_sql_call("sqrt"),
    "toIntExact(long) -> int!": lambda builder, n: f"TRY_CAST({n} AS INTEGER)",
    "pow(double, double) -> double": _compile_power,
    "log10(double) -> double": _compile_log10,
}
UNSUPPORTED_NAMES = """
    IEEEremainder acos addExact asin atan atan2 cbrt copySign cosh decrementExact expm1 getExponent hypot incrementExact
    log1p multiplyExact negateExact nextAfter nextDown nextUp random scalb sinh subtractExact tanh ulp
    cos exp log sin tan toDegrees toRadians absExact fma multiplyFull multiplyHigh
"""
