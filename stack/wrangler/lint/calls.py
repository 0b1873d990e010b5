"""Rules for calls that change an argument: a decimal loses its fraction, or an invalid date becomes a valid one."""

from collections.abc import Sequence

from stack.errors import UnsupportedLocallyError
from stack.wrangler.errors import RecipeError
from stack.wrangler.jexl.coercion import INTEGER_KINDS, NUMBER_KINDS
from stack.wrangler.jexl.library import registry
from stack.wrangler.lint.temporal import check_date_argument
from stack.wrangler.lint.terms import LintFix, Term

_REASON = "JEXL drops the fraction of a decimal that it passes to this function"
# BigDecimal's rounding modes 2, 3, 4 and 6 are CEILING, FLOOR, HALF_UP and HALF_EVEN.
_DECIMAL_METHODS = {
    "math:abs": "abs()",
    "math:ceil": "setScale(0, 2)",
    "math:floor": "setScale(0, 3)",
    "math:round": "setScale(0, 4)",
    "math:rint": "setScale(0, 6)",
    "math:signum": "signum()",
}


def check_call(function: str, arguments: Sequence[Term]) -> LintFix | None:
    if len(arguments) == 1 and function in ("datetime:GetDate", "datetime:GetDateTime"):
        return check_date_argument(arguments[0])
    if len(arguments) == 1 and arguments[0].is_one_of(["decimal"]) and function in _DECIMAL_METHODS:
        return LintFix(_REASON, f"{arguments[0]}.{_DECIMAL_METHODS[function]}")
    if function == "math:round" and len(arguments) == 1 and arguments[0].kinds & set(INTEGER_KINDS):
        replacement = (
            str(arguments[0]) if arguments[0].is_one_of(INTEGER_KINDS) else f"{function}({_to_double(arguments[0])})"
        )
        return LintFix("JEXL rounds an integer as a float, which has 7 digits", replacement)
    if not any("decimal" in argument.kinds for argument in arguments):
        return None
    kinds = _list_parameter_kinds(function, arguments)
    narrowing_flags = [
        "decimal" in argument.kinds and bool(accepted_kinds) and accepted_kinds <= {*NUMBER_KINDS} - {"decimal"}
        for argument, accepted_kinds in zip(arguments, kinds, strict=True)
    ]
    if not any(narrowing_flags):
        return None
    if function in ("math:max", "math:min"):
        return LintFix(f"{_REASON}; compare the values, as in a > b ? a : b")
    if not all(
        "double" in accepted_kinds
        for accepted_kinds, is_narrowed in zip(kinds, narrowing_flags, strict=True)
        if is_narrowed
    ):
        return LintFix(f"{_REASON}; call longValue() on it if that is intended")
    sources = (
        _to_double(a) if is_narrowed else a.source for a, is_narrowed in zip(arguments, narrowing_flags, strict=True)
    )
    return LintFix(_REASON, f"{function}({', '.join(sources)})")


def _to_double(term: Term) -> str:
    return f"{term}.doubleValue()"


def _list_parameter_kinds(function: str, arguments: Sequence[Term]) -> list[set[str]]:
    """Return, for each argument, the kinds of type that any overload of `function` accepts."""
    try:
        overloads = registry.get_function_overloads(function)
    except UnsupportedLocallyError:  # the remaining functions of java.lang.Math take primitives too
        return [{"double"} if function.startswith("math:") else set() for _ in arguments]
    except RecipeError:
        overloads = []
    signatures = [overload.expand_parameters([argument.operand for argument in arguments]) for overload in overloads]
    signatures = [parameters for parameters in signatures if len(parameters) == len(arguments)]
    return [
        {kind for signature in signatures for kind in signature[position].kinds} for position in range(len(arguments))
    ]
