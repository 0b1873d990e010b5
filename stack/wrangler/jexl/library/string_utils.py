"""The `string:` namespace: `StringUtils` of Commons Lang 2.6. Most of its functions return null or false for null."""

from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.java import strings
from stack.wrangler.java.numbers import DIGIT
from stack.wrangler.java.strings import WHITESPACE, get_length, slice_string, trim_string
from stack.wrangler.jexl.comparison import MAX_STRING_LENGTH
from stack.wrangler.jexl.library import string_helpers
from stack.wrangler.jexl.library.signatures import FunctionTable, Implementation, UnsupportedOverload
from stack.wrangler.jexl.library.string_helpers import fold_case, has_only_characters
from stack.wrangler.jexl.operands import Operand, Sql, bind_guarded, make_string_constant

_SPACE = f"[{WHITESPACE}]"


def _is_blank(text: Operand) -> str:
    return f"coalesce(regexp_full_match({text}, '{_SPACE}*'), TRUE)"


def _strip_characters(builder: RecipeBuilder, text: Operand, function: str, characters: Operand | None = None) -> str:
    pattern = {"trim": f"^{_SPACE}+|{_SPACE}+$", "ltrim": f"^{_SPACE}+", "rtrim": f"{_SPACE}+$"}[function]
    whitespace_sql = f"regexp_replace({text}, '{pattern}', '', 'g')"
    if characters is None:
        return whitespace_sql
    string_helpers.abort_on_surrogates(builder, characters, "the list of characters to strip")
    return f"CASE WHEN {characters} IS NULL THEN {whitespace_sql} ELSE {function}({text}, {characters}) END"


def _slice_from_either_end(builder: RecipeBuilder, text: Operand, start: Operand, end: Operand | None = None) -> str:
    def resolve_index(index: Operand) -> str:
        return f"CASE WHEN {index} < 0 THEN {index} + {get_length(text.sql)} ELSE {index} END"

    return slice_string(builder, text.sql, resolve_index(start), resolve_index(end) if end else None)


def _compile_mid(builder: RecipeBuilder, text: Operand, start: Operand, size: Operand) -> str:
    end = f"greatest({start}, 0)::BIGINT + {size}"
    builder.fail_if(
        f"{start} <= {get_length(text.sql)} AND {end} > 2147483647", "an index is out of bounds for the string"
    )
    return slice_string(builder, text.sql, start.sql, end)


def _get_text_before(text: Sql, separator: Sql) -> str:
    return f"coalesce({text}[:nullif(instr({text}, {separator}), 0) - 1], {text})"


def _get_text_after(text: Sql, separator: Sql) -> str:
    return f"{text}[nullif(instr({text}, {separator}), 0) + length({separator}):]"


def _count_after_last(builder: RecipeBuilder, text: Operand, separator: Operand) -> str:
    """Return SQL for the number of characters after the last `separator`, or NULL if there is none."""
    reversed_text, reversed_separator = string_helpers.reverse_string(text), string_helpers.reverse_string(separator)
    return bind_guarded(builder, f"nullif(instr({reversed_text}, nullif({reversed_separator}, '')), 0) - 1")


def _get_text_between(builder: RecipeBuilder, text: Operand, open_tag: Operand, close_tag: Operand) -> str:
    remainder = bind_guarded(builder, _get_text_after(text, open_tag))
    return f"{remainder}[:nullif(instr({remainder}, {close_tag}), 0) - 1]"


def _build_padding(builder: RecipeBuilder, pad: Operand | None, size: str) -> str:
    if pad is None:
        return string_helpers.repeat_string(builder, "' '", size)
    string_helpers.abort_on_surrogates(builder, pad, "the padding")
    unit, size = (
        bind_guarded(builder, f"coalesce(nullif({pad}, ''), ' ')"),
        bind_guarded(builder, f"greatest({size}, 0)"),
    )
    return f"{string_helpers.repeat_string(builder, unit, f'({size} // length({unit}) + 1)')}[:{size}]"


def _pad_string(builder: RecipeBuilder, side: str, text: Operand, size: Operand, pad: Operand | None = None) -> str:
    builder.abort_if(f"{text} IS NOT NULL AND {size} < -{MAX_STRING_LENGTH}", "the size to pad to overflows")
    pad_length = bind_guarded(builder, f"{size}::BIGINT - {get_length(text.sql)}")
    left_length = {"left": pad_length, "right": "0", "both": f"({pad_length} // 2)"}[side]
    return (
        f"{_build_padding(builder, pad, left_length)} || {text} "
        f"|| {_build_padding(builder, pad, f'({pad_length} - {left_length})')}"
    )


def _replace_substring(builder: RecipeBuilder, text: Operand, old: Operand, new: Operand) -> str:
    return (
        f"coalesce(replace({text}, {old}, "
        f"{string_helpers.limit_insertion(builder, new, string_helpers.count_occurrences(text, old))}), {text})"
    )


def _replace_characters(builder: RecipeBuilder, text: Operand, old: Operand, new: Operand) -> str:
    for characters in (old, new):
        string_helpers.abort_on_surrogates(builder, characters, "a list of characters to replace")
    return f"translate({text}, coalesce({old}, ''), coalesce({new}, ''))"


def _convert_first_letter(text: Operand, conversion: str) -> str:
    """Apply the SQL template `conversion` to the first letter. Java's `Character` methods never expand a letter."""
    is_unchanged = rf"regexp_matches({text}, '^[ß{strings.NEWER_LETTERS}{strings.SUPPLEMENTARY}]')"
    return f"CASE WHEN {is_unchanged} THEN {text} ELSE {conversion.format(f'{text}[1]')} || {text}[2:] END"


def _contains_any(builder: RecipeBuilder, text: Operand, characters: Operand, inside: bool = True) -> str:
    string_helpers.abort_on_surrogates(builder, characters, "the list of characters")
    remainder = f"translate({text}, {characters}, '')"
    return f"{remainder} <> {text}" if inside else f"{remainder} <> ''"


def _split_words(builder: RecipeBuilder, text: Operand, separators: Operand | None = None) -> str:
    pieces = f"regexp_split_to_array({text}, '{_SPACE}')"
    if separators is not None:
        string_helpers.abort_on_surrogates(builder, separators, "the list of separators")
        unified_text = f"translate({text}, {separators}, repeat({separators}[1], length({separators})))"
        pieces = (
            f"CASE WHEN {separators} <> '' THEN string_split({unified_text}, {separators}[1])"
            f" WHEN {separators} IS NULL THEN {pieces} WHEN {text} IS NOT NULL THEN [{text}] END"
        )
    return f"list_filter({pieces}, lambda piece: piece <> '')"


def _join_items(builder: RecipeBuilder, items: Operand, separator: Operand) -> str:
    separator_sql = string_helpers.limit_insertion(builder, separator, f"len({items})")
    prefixed_items = f"list_transform({items}, lambda item, n: concat(CASE WHEN n > 1 THEN {separator_sql} END, item))"
    return f"coalesce(array_to_string({prefixed_items}, ''), '')"


def _abbreviate_string(builder: RecipeBuilder, text: Operand, width: Operand) -> str:
    builder.fail_if(f"{text} IS NOT NULL AND {width} < 4", "abbreviate needs a width of at least 4")
    with builder.apply_guard(is_too_long := bind_guarded(builder, f"{get_length(text.sql)} > {width}")):
        start = slice_string(builder, text.sql, "0", f"{width}::BIGINT - 3")
    return f"CASE WHEN {is_too_long} THEN {start} || '...' ELSE {text} END"


def _reverse_string(builder: RecipeBuilder, text: Operand) -> str:
    string_helpers.abort_on_surrogates(builder, text, "the text to reverse")
    return string_helpers.reverse_string(text)


def _make_affix_test(test: str) -> Implementation:
    return lambda builder, s, options: f"list_filter({options}, lambda t: {test}(nullif({s}, ''), t))[1] IS NOT NULL"


def _compare_nullable(text: Operand, other: Operand, test: str) -> str:
    """Return `test`, extended to be true for two nulls and false for one."""
    return f"coalesce({test}, {text} IS NULL AND {other} IS NULL)"


FUNCTIONS: FunctionTable = {
    "isEmpty(string?) -> boolean": lambda builder, s: f"coalesce({s} = '', TRUE)",
    "isNotEmpty(string?) -> boolean": lambda builder, s: f"coalesce({s} <> '', FALSE)",
    "isBlank(string?) -> boolean": lambda builder, s: _is_blank(s),
    "isNotBlank(string?) -> boolean": lambda builder, s: f"NOT {_is_blank(s)}",
    "isAlpha(string?) -> boolean": lambda builder, s: has_only_characters(s, r"\pL"),
    "isAlphaSpace(string?) -> boolean": lambda builder, s: has_only_characters(s, r"\pL| "),
    "isAlphanumeric(string?) -> boolean": lambda builder, s: has_only_characters(s, rf"\pL|{DIGIT}"),
    "isAlphanumericSpace(string?) -> boolean": lambda builder, s: has_only_characters(s, rf"\pL|{DIGIT}| "),
    "isNumeric(string?) -> boolean": lambda builder, s: has_only_characters(s, DIGIT),
    "isNumericSpace(string?) -> boolean": lambda builder, s: has_only_characters(s, f"{DIGIT}| "),
    "isWhitespace(string?) -> boolean": lambda builder, s: has_only_characters(s, _SPACE),
    "isAsciiPrintable(string?) -> boolean": lambda builder, s: has_only_characters(s, "[ -~]"),
    "isAllLowerCase(string?) -> boolean": lambda builder, s: has_only_characters(
        s, r"[\p{Ll}ªºʰ-ʸˀˁˠ-ˤᴬ-ᵪⁱⁿⅰ-ⅿⓐ-ⓩ]", at_least_one=True
    ),
    "isAllUpperCase(string?) -> boolean": lambda builder, s: has_only_characters(
        s, r"[\p{Lu}Ⅰ-ⅯⒶ-Ⓩ]", at_least_one=True
    ),
    "length(string?) -> count": lambda builder, s: f"coalesce({get_length(s.sql)}, 0)",
    "trim(string?) -> string?": lambda builder, s: trim_string(s.sql),
    "trimToNull(string?) -> string?": lambda builder, s: f"nullif({bind_guarded(builder, trim_string(s.sql))}, '')",
    "trimToEmpty|clean(string?) -> string": lambda builder, s: f"coalesce({trim_string(s.sql)}, '')",
    "strip(string?) -> string?": lambda builder, s: _strip_characters(builder, s, "trim"),
    "strip(string?, string?) -> string?": lambda builder, s, chars: _strip_characters(builder, s, "trim", chars),
    "stripStart(string?, string?) -> string?": lambda builder, s, chars: _strip_characters(builder, s, "ltrim", chars),
    "stripEnd(string?, string?) -> string?": lambda builder, s, chars: _strip_characters(builder, s, "rtrim", chars),
    "stripToNull(string?) -> string?": lambda builder, s: f"nullif({_strip_characters(builder, s, 'trim')}, '')",
    "stripToEmpty(string?) -> string": lambda builder, s: f"coalesce({_strip_characters(builder, s, 'trim')}, '')",
    "deleteWhitespace(string?) -> string?": lambda builder, s: f"regexp_replace({s}, '{_SPACE}', '', 'g')",
    "normalizeSpace(string?) -> string?": lambda builder, s: f"trim(regexp_replace({s}, '{_SPACE}+', ' ', 'g'), ' ')",
    "chomp(string?) -> string?": lambda builder, s: rf"regexp_replace({s}, '(\r\n|\r|\n)$', '')",
    "chop(string?) -> string?": lambda builder, s: slice_string(
        builder, s.sql, "0", f"{get_length(s.sql)} - 1 - ends_with({s}, chr(13) || chr(10))::INTEGER"
    ),
    "upperCase(string?) -> string?": lambda builder, s: strings.to_uppercase(builder, s.sql),
    "lowerCase(string?) -> string?": lambda builder, s: strings.to_lowercase(builder, s.sql),
    "capitalize|capitalise(string?) -> string?": lambda builder, s: _convert_first_letter(
        s, strings.to_titlecase_letter("{}")
    ),
    "uncapitalize|uncapitalise(string?) -> string?": lambda builder, s: _convert_first_letter(s, "lower({})"),
    "reverse(string?) -> string?": _reverse_string,
    "defaultString(string?) -> string": lambda builder, s: f"coalesce({s}, '')",
    "defaultString(string?, string?) -> string?": lambda builder, s, t: f"coalesce({s}, {t})",
    "defaultIfEmpty(string?, string?) -> string?": lambda builder, s, t: f"coalesce(nullif({s}, ''), {t})",
    "defaultIfBlank(string?, string?) -> string?": lambda builder, s, t: (
        f"CASE WHEN {_is_blank(s)} THEN {t} ELSE {s} END"
    ),
    "equals(string?, string?) -> boolean": lambda builder, s, t: _compare_nullable(s, t, f"{s} = {t}"),
    "equalsIgnoreCase(string?, string?) -> boolean": lambda builder, s, t: _compare_nullable(
        s, t, f"{fold_case(s)} = {fold_case(t)}"
    ),
    "startsWith(string?, string?) -> boolean": lambda builder, s, t: _compare_nullable(s, t, f"starts_with({s}, {t})"),
    "endsWith(string?, string?) -> boolean": lambda builder, s, t: _compare_nullable(s, t, f"ends_with({s}, {t})"),
    "startsWithIgnoreCase(string?, string?) -> boolean": lambda builder, s, t: _compare_nullable(
        s, t, f"starts_with({fold_case(s)}, {fold_case(t)})"
    ),
    "endsWithIgnoreCase(string?, string?) -> boolean": lambda builder, s, t: _compare_nullable(
        s, t, f"ends_with({fold_case(s)}, {fold_case(t)})"
    ),
    "contains(string?, string?) -> boolean": lambda builder, s, t: f"contains({s}, {t}) IS TRUE",
    "containsIgnoreCase(string?, string?) -> boolean": lambda builder, s, t: (
        f"contains({fold_case(s)}, {fold_case(t)}) IS TRUE"
    ),
    "containsAny(string?, string?) -> boolean": lambda builder, s, t: f"({_contains_any(builder, s, t)}) IS TRUE",
    "containsNone(string?, string?) -> boolean": lambda builder, s, t: f"({_contains_any(builder, s, t)}) IS NOT TRUE",
    "containsOnly(string?, string?) -> boolean": lambda builder, s, t: (
        f"({_contains_any(builder, s, t, inside=False)}) IS FALSE"
    ),
    "countMatches(string?, string?) -> count": lambda builder, s, t: (
        f"{string_helpers.count_occurrences(s, t)}::INTEGER"
    ),
    "indexOf(string?, string?) -> count": lambda builder, s, t: string_helpers.find_index(s, t),
    "indexOf(string?, string?, int) -> count": lambda builder, s, t, start: string_helpers.find_index(s, t, start),
    "indexOfIgnoreCase(string?, string?) -> count": lambda builder, s, t: string_helpers.find_index(
        fold_case(s), fold_case(t)
    ),
    "indexOfIgnoreCase(string?, string?, int)": UnsupportedOverload("string:indexOfIgnoreCase from a position"),
    "startsWithAny(string?, String[]?) -> boolean": _make_affix_test("starts_with"),
    "endsWithAny(string?, String[]?) -> boolean": _make_affix_test("ends_with"),
    "startsWithAny|endsWithAny(string?, string?...)": UnsupportedOverload(
        "string:startsWithAny or endsWithAny without a list"
    ),
    "lastIndexOf(string?, string?) -> count": lambda builder, s, t: string_helpers.find_last_index(s, t),
    "lastIndexOf(string?, string?, int) -> count": lambda builder, s, t, start: string_helpers.find_last_index(
        s, t, start
    ),
    "substring(string?, int) -> string?": _slice_from_either_end,
    "substring(string?, int, int) -> string?": _slice_from_either_end,
    "left(string?, int) -> string?": lambda builder, s, n: slice_string(builder, s.sql, "0", n.sql),
    "right(string?, int) -> string?": lambda builder, s, n: slice_string(
        builder, s.sql, f"{get_length(s.sql)}::BIGINT - {n}"
    ),
    "mid(string?, int, int) -> string?": _compile_mid,
    "substringBefore(string?, string?) -> string?": lambda builder, s, t: _get_text_before(s, t),
    "substringAfter(string?, string?) -> string?": lambda builder, s, t: f"coalesce({_get_text_after(s, t)}, {s}[:0])",
    "substringBeforeLast(string?, string?) -> string?": lambda builder, s, t: (
        f"coalesce({s}[:length({s}) - length({t}) - {_count_after_last(builder, s, t)}], {s})"
    ),
    "substringAfterLast(string?, string?) -> string?": lambda builder, s, t: (
        f"{s}[length({s}) + 1 - coalesce({_count_after_last(builder, s, t)}, 0):]"
    ),
    "substringBetween(string?, string?) -> string?": lambda builder, s, tag: _get_text_between(builder, s, tag, tag),
    "substringBetween(string?, string?, string?) -> string?": _get_text_between,
    "abbreviate(string?, int) -> string?": _abbreviate_string,
    "abbreviate(string?, int, int)": UnsupportedOverload("string:abbreviate from a position"),
    "removeStart(string?, string?) -> string?": lambda builder, s, t: (
        f"CASE WHEN starts_with({s}, {t}) THEN {s}[length({t}) + 1:] ELSE {s} END"
    ),
    "removeEnd|chomp(string?, string?) -> string?": lambda builder, s, t: (
        f"CASE WHEN ends_with({s}, {t}) THEN {s}[:length({s}) - length({t})] ELSE {s} END"
    ),
    "removeStartIgnoreCase(string?, string?) -> string?": lambda builder, s, t: (
        f"CASE WHEN starts_with({fold_case(s)}, {fold_case(t)}) THEN {s}[length({t}) + 1:] ELSE {s} END"
    ),
    "removeEndIgnoreCase(string?, string?) -> string?": lambda builder, s, t: (
        f"CASE WHEN ends_with({fold_case(s)}, {fold_case(t)}) THEN {s}[:length({s}) - length({t})] ELSE {s} END"
    ),
    "remove(string?, string?) -> string?": lambda builder, s, t: _replace_substring(
        builder, s, t, make_string_constant("")
    ),
    "replace(string?, string?, string?) -> string?": _replace_substring,
    "replace(string?, string?, string?, int)": UnsupportedOverload("string:replace with a limit"),
    "replaceOnce(string?, string?, string?) -> string?": lambda builder, s, old, new: (
        f"coalesce(CASE WHEN {old} <> '' THEN {_get_text_before(s, old)} || {new} || {_get_text_after(s, old)} END, "
        f"{s})"
    ),
    "replaceChars(string?, string?, string?) -> string?": _replace_characters,
    "repeat(string?, int) -> string?": string_helpers.repeat_string,
    "repeat(string?, string?, int)": UnsupportedOverload("string:repeat with a separator"),
    "leftPad(string?, int) -> string?": lambda builder, s, n: _pad_string(builder, "left", s, n),
    "leftPad(string?, int, string?) -> string?": lambda builder, s, n, pad: _pad_string(builder, "left", s, n, pad),
    "rightPad(string?, int) -> string?": lambda builder, s, n: _pad_string(builder, "right", s, n),
    "rightPad(string?, int, string?) -> string?": lambda builder, s, n, pad: _pad_string(builder, "right", s, n, pad),
    "center(string?, int) -> string?": lambda builder, s, n: _pad_string(builder, "both", s, n),
    "center(string?, int, string?) -> string?": lambda builder, s, n, pad: _pad_string(builder, "both", s, n, pad),
    "split(string?) -> String[]?": _split_words,
    "split(string?, string?) -> String[]?": _split_words,
    "split(string?, string?, int)": UnsupportedOverload("string:split with a limit"),
    "join(String[], string?) -> string": _join_items,
    "join(object?...)": UnsupportedOverload("string:join of anything but a list of text and a separator"),
    "contains|indexOf|lastIndexOf|remove|split|replaceChars(string?, char, object...)": UnsupportedOverload(
        "a char as an argument"
    ),
    "leftPad|rightPad|center(string?, int, char)": UnsupportedOverload("a char as an argument"),
}
UNSUPPORTED_NAMES = """
    abbreviateMiddle capitaliseAllWords chompLast chopNewline concatenate deleteSpaces difference escape
    getChomp getCommonPrefix getLevenshteinDistance getNestedString getPrechomp indexOfAny indexOfAnyBut
    indexOfDifference lastIndexOfAny lastIndexOfIgnoreCase lastOrdinalIndexOf ordinalIndexOf overlay
    overlayString prechomp replaceEach replaceEachRepeatedly reverseDelimited
    reverseDelimitedString splitByCharacterType splitByCharacterTypeCamelCase splitByWholeSeparator
    splitByWholeSeparatorPreserveAllTokens splitPreserveAllTokens stripAll substringsBetween swapCase
"""
