"""The methods of `java.lang.String`, and of the array that `split` returns."""

from stack.errors import UnsupportedLocallyError
from stack.schema.types import INT
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.java import numbers, strings
from stack.wrangler.java.regex import operations
from stack.wrangler.jexl.library import string_helpers
from stack.wrangler.jexl.library.signatures import FunctionTable, UnsupportedOverload
from stack.wrangler.jexl.operands import Operand, bind_guarded, require_string_constant


def _require_regex(value: Operand) -> str:
    return require_string_constant(value, "a regular expression")


def _compile_substring(builder: RecipeBuilder, text: Operand, start: Operand, end: Operand | str | None = None) -> str:
    size = strings.get_length(text.sql)
    is_past_end = f"{start} > {size}" if end is None else f"{start} > {end} OR {end} > {size}"
    builder.fail_if(f"{start} < 0 OR {is_past_end}", "an index is out of bounds for the string")
    return strings.slice_string(builder, text.sql, start.sql, None if end is None else str(end))


def _compile_replace(builder: RecipeBuilder, text: Operand, old: Operand, replacement: Operand) -> str:
    occurrence_count = (
        f"CASE WHEN {old} = '' THEN length({text}) ELSE {string_helpers.count_occurrences(text, old)} END"
    )
    new = string_helpers.limit_insertion(builder, replacement, occurrence_count)
    if old.constant:
        return f"replace({text}, {old}, {new})"
    with builder.apply_guard(f"{old} = ''"):
        string_helpers.abort_on_surrogates(builder, text, "text in which '' is replaced")
    interleaved = f"{new} || array_to_string(list_transform(string_split({text}, ''), lambda c: c || {new}), '')"
    return (
        f"CASE WHEN {old} <> '' THEN replace({text}, {old}, {new}) WHEN {text} = '' THEN {new} ELSE {interleaved} END"
    )


def _replace_pattern(builder: RecipeBuilder, text: Operand, pattern: Operand, new: Operand, is_global: bool) -> str:
    regex, replacement = _require_regex(pattern), require_string_constant(new, "a replacement")
    result = operations.compile_replace(builder, text.sql, regex, replacement, is_global)
    if operations.can_throw(regex, replacement):
        result = bind_guarded(builder, result)
        builder.fail_if(
            f"{result} IS NULL", "the replacement has an unescaped $ or \\, or names a group that does not exist"
        )
    return result


def _compile_split(builder: RecipeBuilder, text: Operand, pattern: Operand, limit: Operand | None = None) -> str:
    max_count = 0 if limit is None else limit.constant
    if not isinstance(max_count, int):
        raise UnsupportedLocallyError("a limit for split that is not a literal")
    return operations.compile_split(builder, text.sql, _require_regex(pattern), max_count)


def _compare_strings(builder: RecipeBuilder, text: str, other: str) -> str:
    """Return SQL for `compareTo`: the difference of the first characters that differ, or else of the lengths."""
    text, other = bind_guarded(builder, text), bind_guarded(builder, other)
    string_helpers.abort_on_surrogates(builder, f"{text} || {other}", "text given to compareTo")
    pairs = f"list_zip(string_split(nullif({text}, ''), ''), string_split(nullif({other}, ''), ''))"
    differences = f"list_transform({pairs}, lambda pair: ord(pair[1]) - ord(pair[2]))"
    return f"coalesce(list_filter({differences}, lambda step: step <> 0)[1], length({text}) - length({other}))::INTEGER"


def _get_item(builder: RecipeBuilder, items: Operand, index: Operand) -> str:
    position = bind_guarded(builder, numbers.cast_number(builder, index, INT))
    builder.fail_if(f"{position} < 0 OR {position} >= len({items})", "an index is out of bounds for the list")
    return f"{items}[{position}::BIGINT + 1]"


FUNCTIONS: FunctionTable = {
    "length(string) -> count": lambda builder, s: strings.get_length(s.sql),
    "isEmpty(string) -> boolean": lambda builder, s: f"{s} = ''",
    "trim(string) -> string": lambda builder, s: strings.trim_string(s.sql),
    "toUpperCase(string) -> string": lambda builder, s: strings.to_uppercase(builder, s.sql),
    "toLowerCase(string) -> string": lambda builder, s: strings.to_lowercase(builder, s.sql),
    "concat(string, string) -> string": lambda builder, s, t: f"{s} || {t}",
    "contains(string, string) -> boolean": lambda builder, s, t: f"contains({s}, {t})",
    "startsWith(string, string) -> boolean": lambda builder, s, t: f"starts_with({s}, {t})",
    "startsWith(string, string, int)": UnsupportedOverload("startsWith from a position"),
    "endsWith(string, string) -> boolean": lambda builder, s, t: f"ends_with({s}, {t})",
    "equalsIgnoreCase(string, string?) -> boolean": lambda builder, s, t: (
        f"({string_helpers.fold_case(s)} = {string_helpers.fold_case(t)}) IS TRUE"
    ),
    "compareTo(string, string) -> int": lambda builder, s, t: _compare_strings(builder, s.sql, t.sql),
    "compareToIgnoreCase(string, string) -> int": lambda builder, s, t: _compare_strings(
        builder, string_helpers.fold_case(s), string_helpers.fold_case(t)
    ),
    "indexOf(string, string) -> count": lambda builder, s, t: string_helpers.find_index(s, t),
    "indexOf(string, string, int) -> count": lambda builder, s, t, start: string_helpers.find_index(s, t, start),
    "lastIndexOf(string, string) -> count": lambda builder, s, t: string_helpers.find_last_index(s, t),
    "lastIndexOf(string, string, int) -> count": lambda builder, s, t, start: string_helpers.find_last_index(
        s, t, start
    ),
    "indexOf|lastIndexOf(string, int, int...)": UnsupportedOverload("a search for a character by its number"),
    "substring(string, int) -> string": _compile_substring,
    "substring|subSequence(string, int, int) -> string": _compile_substring,
    "charAt(string, int) -> char": lambda builder, s, at: _compile_substring(builder, s, at, f"{at}::BIGINT + 1"),
    "replace(string, string, string) -> string": _compile_replace,
    "replace(string, char, char) -> string": _compile_replace,
    "replaceAll(string, string, string) -> string": lambda builder, s, p, new: _replace_pattern(
        builder, s, p, new, True
    ),
    "replaceFirst(string, string, string) -> string": lambda builder, s, p, new: _replace_pattern(
        builder, s, p, new, False
    ),
    "matches(string, string) -> boolean": lambda builder, s, p: operations.compile_full_match(
        builder, s.sql, _require_regex(p)
    ),
    "split(string, string) -> String[]": _compile_split,
    "split(string, string, int) -> String[]": _compile_split,
    "[](String[], Number) -> string?": _get_item,
    "get(String[], int) -> string?": _get_item,
    "contains(String[], string?) -> boolean": lambda builder, items, s: f"list_position({items}, {s}) IS NOT NULL",
    "[]|get|indexOf|lastIndexOf(String[]|array|json|record|other|bytes, object?)": UnsupportedOverload(
        "this use of a list"
    ),
}
UNSUPPORTED_NAMES = """
    codePointAt codePointBefore codePointCount contentEquals copyValueOf format getBytes intern join offsetByCodePoints
    regionMatches toCharArray valueOf isBlank strip stripLeading stripTrailing repeat lines
"""
