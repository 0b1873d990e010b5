"""Rules for JEXL's implicit conversions. Each returns a fix if a conversion changes the meaning of an operation."""

import re
from collections.abc import Sequence
from decimal import Decimal

from stack.wrangler.java.dates.pattern import MONTHS, WEEKDAYS
from stack.wrangler.jexl.coercion import FLOATING_KINDS, INTEGER_KINDS, NUMBER_KINDS
from stack.wrangler.jexl.syntax import DECIMAL_CLASS
from stack.wrangler.lint.temporal import TEMPORAL, check_temporal_comparison
from stack.wrangler.lint.terms import LintFix, Term, guard_nulls

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")

_ENUMS = {"DayOfWeek": WEEKDAYS, "Month": MONTHS}
_SCALARS = (*NUMBER_KINDS, *TEMPORAL, *_ENUMS, "boolean", "char", "string")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")


def check_binary(operator: str, left: Term, right: Term) -> LintFix | None:
    if operator in COMPARISONS:
        return (
            check_temporal_comparison(operator, left, right)
            or _check_string_comparison(operator, left, right)
            or _check_string_comparison(operator.translate(str.maketrans("<>", "><")), right, left)
            or _check_decimal_literal(operator, left, right)
            or _check_null_order(operator, left, right)
        )
    if operator[1:] in ("^", "$") and left.is_one_of(_SCALARS) and "string" not in left.kinds:
        test = guard_nulls(operator, f"{left}.toString() {operator} {right}", left)
        return LintFix(f"{operator} tests for equality unless its left operand is a string", test)
    if operator == "^" and (left.kinds | right.kinds) & {*FLOATING_KINDS, "decimal"}:
        return LintFix("^ is the bitwise exclusive or, and truncates its operands; call math:pow for a power")
    if operator in ("+", "-", "*", "/", "%"):
        return _check_decimal_literal(operator, left, right) or _check_arithmetic(operator, left, right)
    return None


def _check_string_comparison(operator: str, value: Term, string: Term) -> LintFix | None:
    if not string.is_one_of(["string"]):
        return None
    text, is_equality = None if string.is_macro else string.string_literal, operator in ("==", "!=")
    negation = "!" * (operator == "!=")
    if value.is_one_of(["char"]):
        comparison = guard_nulls(operator, f"{value}.toString() {operator} {string}", value)
        return LintFix("JEXL compares a char as a number", comparison)
    if text == "" and is_equality and value.is_one_of([*NUMBER_KINDS, "boolean"]):
        return LintFix("JEXL converts '' to 0 or false", f"{negation}({value.format_null_test()})")
    if value.is_one_of(["boolean"]) and is_equality and text not in ("true", "false"):
        reason = "JEXL converts every string but 'false' and '' to true"
        if text is not None and text.lower() not in ("true", "false"):
            return LintFix(f"{reason}; compare with true or false")
        if text is not None:
            return LintFix(reason, f"{value} {operator} {text.lower()}")
        expected = f"'{value}'" if value.source in ("true", "false") else f"{value}.toString()"
        comparison = f"{negation}string:equalsIgnoreCase({string}, {expected})"
        return LintFix(
            reason, comparison if value.operand.never_null else guard_nulls(operator, comparison, value, string)
        )
    if text is None:
        return None
    for kind, names in _ENUMS.items():
        if value.is_one_of([kind]) and not is_equality:
            return LintFix(f"JEXL compares a {kind} with a string as text; compare getValue() with a number")
        if value.is_one_of([kind]) and text not in map(str.upper, names):
            replacement = f"{value} {operator} '{text.upper()}'" if text.title() in names else None
            return LintFix(f"a {kind} equals only its full name in capitals, such as '{names[0].upper()}'", replacement)
    if value.kinds & set(INTEGER_KINDS) and "." in text and _NUMBER.fullmatch(text):
        return LintFix("JEXL parses this string as an integer", f"{value} {operator} ({text})")
    return None


def _check_null_order(operator: str, left: Term, right: Term) -> LintFix | None:
    if operator not in ("<=", ">=") or left.operand.never_null or right.operand.never_null:
        return None
    comparison = f"({left} {operator[0]} {right} || {left} != null && {left} == {right})"
    return LintFix(f"null {operator} null is true in JEXL", comparison, is_optional=True)


def _check_decimal_literal(operator: str, left: Term, right: Term) -> LintFix | None:
    for literal, other_term in ((left, right), (right, left)):
        digits = literal.number_literal
        is_rounded = digits and "." in digits and Decimal(digits) != Decimal(repr(float(digits)))
        if is_rounded and "decimal" in other_term.kinds:
            operands = [_to_decimal(term) if term is literal else term.source for term in (left, right)]
            return LintFix(f"{digits} is a double, which has too few digits for it", f" {operator} ".join(operands))
    return None


def _to_decimal(term: Term) -> str:
    if term.number_literal:
        return f"new('{DECIMAL_CLASS}', '{term.number_literal}')"
    return f"new('{DECIMAL_CLASS}', {term.source if term.is_one_of(INTEGER_KINDS) else f'{term}.toString()'})"


def _check_arithmetic(operator: str, left: Term, right: Term) -> LintFix | None:
    for narrowed_term, other_term in ((left, right), (right, left)):
        # A decimal times an integer is an int or a long in the rows where the result is a whole number.
        is_narrowed = "decimal" in narrowed_term.kinds and narrowed_term.kinds & set(INTEGER_KINDS)
        truncates = (
            operator == "/"
            and other_term.kinds & set(INTEGER_KINDS)
            and other_term.is_one_of([*INTEGER_KINDS, "decimal"])
        )
        is_real_literal = other_term.is_one_of(FLOATING_KINDS) and (other_term.number_literal or other_term.is_macro)
        if is_narrowed and (truncates or is_real_literal):
            operands = [_to_decimal(term) if term is other_term else term.source for term in (left, right)]
            reason = (
                f"{narrowed_term.source} is an integer in the rows where it has no fraction, so {operator} is not exact"
            )
            return LintFix(reason, f" {operator} ".join(operands))
    if operator == "/" and all(term.kinds & {*INTEGER_KINDS, "string"} for term in (left, right)):
        dividend, divisor = (None if term.is_macro else term.operand.constant for term in (left, right))
        is_exact = isinstance(dividend, int) and isinstance(divisor, int) and divisor and dividend % divisor == 0
        if not is_exact and not any("." in (term.string_literal or "") for term in (left, right)):
            reason = "JEXL drops the remainder when it divides integers (call math:floorDiv if that is intended)"
            return LintFix(reason, f"{left.source} * 1.0 / {right.source}")
    for string, number in ((left, right), (right, left)):
        is_column = string.is_one_of(["string"]) and string.source.isidentifier() and not string.is_macro
        if operator == "+" and is_column and number.number_literal:
            alternatives = f"toDouble({string}) to add, or '{number.number_literal}' in quotes to concatenate"
            return LintFix(f"+ concatenates, since {string} is a string; write {alternatives}")
    return None


def check_membership(operator: str, value: Term, items: Sequence[Term]) -> LintFix | None:
    """Check `=~` or `!~` with a literal list, which matches only an item of the same Java class and scale."""
    if not value.is_one_of(_SCALARS) or not all(item.is_one_of(_SCALARS) or not item.kinds for item in items):
        return None
    is_exact = len(value.kinds) == 1 and not value.kinds & {"decimal", "zoned"}
    if all(
        is_exact and item.kinds == value.kinds and not (item.is_macro and item.kinds != {"string"}) for item in items
    ):
        return None
    reason = (
        f"a list matches only items of the same Java class, and {value.source} is {' or '.join(sorted(value.kinds))}"
    )
    # Wrangler's lexer splits `0L`.
    if value.kinds == {"long"} and all(re.fullmatch("-?[1-9][0-9]{0,17}L?", item.source) for item in items):
        longs = ", ".join(f"{item.source.removesuffix('L')}L" for item in items)
        return LintFix(reason, f"{value} {operator} [{longs}]")
    tests = " || ".join(f"{value} == {item}" for item in items)
    return LintFix(reason, f"{'!' * (operator == '!~')}({tests})")


def check_equals(receiver: Term, argument: Term) -> LintFix | None:
    is_same_class = receiver.kinds == argument.kinds and len(receiver.kinds) == 1 and receiver.kinds != {"decimal"}
    if is_same_class or not (receiver.is_one_of(_SCALARS) and argument.is_one_of(_SCALARS)):
        return None
    return LintFix("equals is false for a value of another Java class or scale", f"({receiver} == {argument})")


def check_empty_or_size(function: str, argument: Term) -> LintFix | None:
    """Check a call of `function`, which is `empty` or `size`."""
    if function == "empty" and argument.is_one_of(NUMBER_KINDS):
        return LintFix("empty is true for zero", f"({argument.format_null_test()})")
    if function == "size" and argument.is_one_of([*NUMBER_KINDS, *TEMPORAL]):
        return LintFix("size is null for a number or a date", f"size({argument}.toString())")
    return None


def check_elvis(value: Term, default: Term) -> LintFix | None:
    """Check the expression `value ?: default`."""
    is_harmless = not default.is_macro and (default.operand.constant == 0 or default.source in ("false", "null"))
    if is_harmless or not value.is_one_of([*NUMBER_KINDS, "boolean"]):
        return None
    replacement = f"coalesce({value.source}, {default.source})"
    if value.can_be_blank:
        replacement = f"({value.format_null_test()} ? ({default.source}) : ({value.source}))"
    return LintFix("?: replaces zero and false as well as null", replacement)
