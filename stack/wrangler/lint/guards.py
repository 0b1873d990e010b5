"""Directives that the compiler adds around a lenient directive, so that no row gets a wrong value.

The regexes use a backslash only in `\\x`: Wrangler, JEXL and Java each read other escapes in their own way.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from stack.schema.types import Column
from stack.wrangler.directives import currency
from stack.wrangler.directives.conversion import TARGET_TYPES
from stack.wrangler.errors import RecipeError
from stack.wrangler.java import sed
from stack.wrangler.java.numbers import DECIMAL_REGEX, get_integer_range
from stack.wrangler.jexl.coercion import FLOATING_KINDS, INTEGER_KINDS, NUMBER_KINDS
from stack.wrangler.jexl.syntax import is_variable_name
from stack.wrangler.lint.date_regex import build_date_regex, escape_regex

_PADDING = r"[\x00- ]*"
_STRING_RULES = {
    "boolean": (f"(?i)true|false|{_PADDING}", "is not true or false"),
    **dict.fromkeys(
        FLOATING_KINDS,
        (f"{_PADDING}({DECIMAL_REGEX.replace(r'\.', '[.]')}|NaN|[-+]?Infinity)?{_PADDING}", "is not a number"),
    ),
}
_ALIAS = "_guarded"  # for a column whose name is not a JEXL identifier
_ORIGINAL = "_original"

# Returns the kinds of type that a column can have: an empty set if they are unknown.
type KindLookup = Callable[[str], set[str]]


@dataclass(frozen=True)
class Guard:
    """The directives to run before and after a lenient one."""

    hazard: str  # what Wrangler does without them
    before: tuple[str, ...]
    after: tuple[str, ...] = ()


def build_directive_guard(directive: str, arguments: Mapping[str, Any], get_kinds: KindLookup) -> Guard | None:
    """Return the guard that `directive` needs, if any. Raise an error if its result is wrong for every row."""
    column = arguments.get("column") or arguments.get("source") or arguments.get("columns", [""])[0]
    kinds, variable = get_kinds(column), _get_variable(column)
    may_be_string = not kinds or "string" in kinds
    match directive:
        case "set-type" if target := TARGET_TYPES.get(arguments["type"].lower()):
            if target.kind not in INTEGER_KINDS:
                return _guard_string_conversion(column, kinds, target.kind)
            if not kinds or kinds & set(NUMBER_KINDS[NUMBER_KINDS.index(target.kind) + 1 :]):
                minimum, maximum = get_integer_range(target)
                # The bounds are doubles, since JEXL has no literal for the lowest long.
                in_range = f"{variable} >= {minimum}.0 && {variable} <= {maximum}.0"
                hazard = f"set-type {target.kind} wraps or clamps a number that is out of range"
                rule = f"is out of range for the type {target.kind}"
                return _reject_if(column, f"!{_format_string_test(variable)} && !({in_range})", rule, hazard)
        case "parse-as-datetime" | "parse-as-simple-date" if may_be_string or kinds <= set(INTEGER_KINDS):
            regex = build_date_regex(arguments["pattern"], is_simple=directive == "parse-as-simple-date")
            rule = "is not a real date in the form " + re.sub(r"['\\$]", "", arguments["pattern"])
            hazard = f"{directive} changes an impossible date, such as 31 February, and does not reject it"
            return _reject_unless_matches(column, kinds, regex, rule, hazard)
        case "parse-as-currency" if may_be_string and (
            style := currency.CURRENCY_FORMATS.get(arguments.get("locale", "en_US"))
        ):
            groups = f"[0-9]{{1,3}}({escape_regex(style.grouping)}[0-9]{{3}})+"
            number = f"([0-9]*|{groups})({escape_regex(style.point)}[0-9]*)?"
            regex = f"-?{escape_regex(style.positive).replace(escape_regex('#'), number)}{_PADDING}|{_PADDING}"
            hazard = "parse-as-currency ignores misplaced separators and trailing text"
            return _reject_unless_matches(column, kinds, regex, "is not an amount in the format of its locale", hazard)
        case "parse-as-json" if may_be_string:
            regex = r"(?s)[\x00- \x{FEFF}]*([\x5b\x7b/#].*)?"
            hazard = "parse-as-json drops a row whose text is neither an object nor an array"
            return _reject_unless_matches(column, kinds, regex, "is not a JSON object or array", hazard)
        case "indexsplit" if may_be_string:
            hazard = "after a short value, indexsplit cuts every later row short too"
            rule = f"is shorter than {arguments['end']} characters, the end of indexsplit"
            return _reject_if(column, f"size({variable}) < {arguments['end']}", rule, hazard)
        case "find-and-replace" if may_be_string and (script := sed.parse_script(arguments["script"])):
            return _guard_replacement(column, script)
        case "diff-date":
            for name in (arguments["later"], arguments["earlier"]):
                _check_kinds(directive, name, get_kinds(name), {"timestamp", "zoned"}, "convert it to a timestamp")
        case "format-as-currency":
            _check_kinds(directive, column, kinds, {"double"}, f"add set-type :{column} double")
        case "write-as-json-object":
            for name in arguments.get("columns", ()):
                _check_kinds(
                    directive, name, get_kinds(name), {*NUMBER_KINDS, "string", "json"}, "convert it to a string"
                )
    return None


def build_output_guard(column: Column, kinds: set[str]) -> Guard | None:
    """Return the guard for the conversion of a value of `kinds` to the declared type of `column`, if it needs one."""
    kind = column.type.kind
    if kind in ("date", "time", "timestamp") and (not kinds or "string" in kinds):
        hazard = f"digits in the {kind} column '{column.name}' are read as an offset from 1970"
        condition = f"{_get_variable(column.name)} =~ '[-+]?[0-9]+'"
        return _reject_if(column.name, condition, f"is a number, not a {kind}; parse it first", hazard)
    return _guard_string_conversion(column.name, kinds, kind)


def _check_kinds(directive: str, column: str, kinds: set[str], supported_kinds: set[str], advice: str) -> None:
    if kinds and not kinds & supported_kinds:
        raise RecipeError(f"{directive} ignores '{column}', whose type is {' or '.join(sorted(kinds))}; {advice} first")


def _guard_string_conversion(column: str, kinds: set[str], target_kind: str) -> Guard | None:
    if target_kind not in _STRING_RULES or (kinds and "string" not in kinds):
        return None
    example = "any string but 'true' as false" if target_kind == "boolean" else "'12d' as 12"
    hazard = f"the conversion of '{column}' to {target_kind} reads {example}"
    return _reject_unless_matches(column, kinds, *_STRING_RULES[target_kind], hazard)


def _guard_replacement(column: str, script: sed.SedScript) -> Guard:
    """Apply `script` in JEXL to the values that Unix4j's `echo` takes for a variable or an option."""
    variable, old, new = _get_variable(column), _quote_string(script.old), _quote_string(script.new)
    if script.is_transliteration:
        edit = f"string:replaceChars({_ORIGINAL}, {old}, {new})"
    else:
        edit = f"{_ORIGINAL}.replace{'All' if script.is_global else 'First'}({old}, {new})"
    is_skipped = f"{variable} != null && {variable} =~ '(?s)[$].*|-([^0-9].*)?'"
    save_directive = f"set-column :{_ORIGINAL} exp:{{{is_skipped} ? ('' + {variable}) : null}}"
    restore_directive = f"set-column :{variable} exp:{{{_ORIGINAL} != null ? {edit} : {variable}}}"
    hazard = "find-and-replace skips a value that starts with $, or with - and no digit"
    return Guard(
        hazard, _use_alias(column, save_directive), (*_use_alias(column, restore_directive), f"drop :{_ORIGINAL}")
    )


def _reject_unless_matches(column: str, kinds: set[str], regex: str, rule: str, hazard: str) -> Guard:
    variable = _get_variable(column)
    string_test = "" if len(kinds) == 1 else f" && {_format_string_test(variable)}"
    return _reject_if(column, f"{variable} !~ '{regex}'{string_test}", rule, hazard)


def _reject_if(column: str, condition: str, rule: str, hazard: str) -> Guard:
    directive = f"send-to-error exp:{{{_get_variable(column)} != null && {condition}}} '{column} {rule}'"
    return Guard(hazard, _use_alias(column, directive))


def _format_string_test(variable: str) -> str:
    """Return a test that `variable` is a string. JEXL 3.1 has no `instanceof`, and the allowlist blocks reflection."""
    return f"('' + {variable}).equals({variable})"


def _get_variable(column: str) -> str:
    return column if is_variable_name(column) else _ALIAS


def _use_alias(column: str, directive: str) -> tuple[str, ...]:
    if is_variable_name(column):
        return (directive,)
    return f"rename :{column} :{_ALIAS}", directive, f"rename :{_ALIAS} :{column}"


def _quote_string(text: str) -> str:
    return "'" + text.replace("\\", r"\u005c").replace("'", r"\u0027") + "'"
