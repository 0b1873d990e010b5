"""Java's string operations, and `toString` for every type, as SQL. A function without a builder repeats its argument's
SQL.
"""

import re
from functools import cache

from stack.schema.types import STRING
from stack.sql.duckdb import quote_literal
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import Value
from stack.wrangler.java import numbers
from stack.wrangler.jexl.operands import bind_guarded, build_coalesce

# What Character.isWhitespace accepts.
WHITESPACE = "\t\n\v\f\r\x1c\x1d\x1e\x1f \u1680\u2028\u2029\u205f\u3000"
WHITESPACE += "".join(chr(code) for code in range(0x2000, 0x200B) if code != 0x2007)
# For use inside a character class: the code points that Java stores as surrogate pairs.
SUPPLEMENTARY = r"\x{10000}-\x{10FFFF}"

# Letters whose case mapping is newer than Java 11's Unicode 10, so that Java leaves them unchanged.
NEWER_LETTERS = (
    r"\x{19B}\x{264}\x{282}\x{10D0}-\x{10FF}\x{1C89}-\x{1CBF}\x{1D8E}\x{2C2F}\x{2C5F}\x{A794}\x{A7B8}-\x{A7F6}"
    r"\x{10570}-\x{105BC}\x{10D50}-\x{10D85}\x{16E40}-\x{16ED3}"
)
_FINAL_SIGMA = r"([\p{Lu}\p{Ll}\p{Lt}][\pM\pN]*)Σ([\pM\pN]*(?:[^\pL\pM\pN]|$))"


def is_ascii(sql: str) -> str:
    return f"strlen({sql}) = length({sql})"


def normalize_digits(builder: RecipeBuilder, sql: str) -> str:
    """Return SQL that converts non-ASCII digits in `sql` to ASCII, because Java parses the digits of every script."""
    sql = builder.bind_sql(sql)
    return builder.bind_sql(f"CASE WHEN NOT {is_ascii(sql)} THEN {numbers.to_ascii_digits(sql)} ELSE {sql} END")


def _is_ascii_literal(sql: str) -> bool:
    return sql.isascii() and re.fullmatch("'[^']*'", sql) is not None


def trim_string(sql: str) -> str:
    trimmed_sql = rf"regexp_replace({sql}, '^[\x00- ]+|[\x00- ]+$', '', 'g')"
    return f"(CASE WHEN {sql} >= '!' AND {sql}[-1] > ' ' THEN {sql} ELSE {trimmed_sql} END)"


def to_code_units(sql: str) -> str:
    """Return SQL that adds a filler after each supplementary character, so that indexes equal Java's UTF-16 indexes."""
    padded_sql = f"regexp_replace({sql}, '[{SUPPLEMENTARY}]', '\\0' || chr(65535), 'g')"
    return sql if _is_ascii_literal(sql) else f"(CASE WHEN {is_ascii(sql)} THEN {sql} ELSE {padded_sql} END)"


def get_length(sql: str) -> str:
    return f"length({to_code_units(sql)})::INTEGER"


def from_code_units(builder: RecipeBuilder, sql: str) -> str:
    """Reverse `to_code_units` for a substring of its result."""
    piece = bind_guarded(builder, sql)
    split_pair_regex = rf"(^|[^{SUPPLEMENTARY}])\x{{FFFF}}|[{SUPPLEMENTARY}]([^\x{{FFFF}}]|$)"
    splits_pair = f"NOT {is_ascii(piece)} AND regexp_matches({piece}, '{split_pair_regex}')"
    builder.abort_if(splits_pair, "a string is split inside a surrogate pair, such as an emoji")
    return f"replace({piece}, chr(65535), '')"


def slice_string(builder: RecipeBuilder, sql: str, start: str, end: str | None = None) -> str:
    """Return SQL for the substring from `start` to `end`, as 0-based UTF-16 indexes that are clamped to the string."""
    end_sql = "" if end is None else f"greatest({end}, 0)"
    span = f"[greatest({start}, 0)::BIGINT + 1:{end_sql}]"
    text = bind_guarded(builder, sql)
    return f"{text}{span}" if _is_ascii_literal(text) else from_code_units(builder, f"{to_code_units(text)}{span}")


@cache
def _get_uppercase_expansions() -> dict[str, str]:
    """Return the uppercase form of each letter that expands to several, such as ß."""
    blocks = (range(0xDF, 0x3B1), range(0x587, 0x588), range(0x1E96, 0x2000), range(0xFB00, 0xFB18))
    return {chr(code): chr(code).upper() for block in blocks for code in block if len(chr(code).upper()) > 1}


def _convert_case(text: str, function: str, exceptions: dict[str, str]) -> str:
    """Convert case with DuckDB's `function`, or letter by letter if `text` contains a letter on which Java differs."""
    letters, results = "".join(exceptions), quote_literal(" ".join(exceptions.values()))
    letter = (
        f"CASE WHEN regexp_matches(c, '[{NEWER_LETTERS}]') THEN c"
        f" ELSE coalesce(string_split({results}, ' ')[instr('{letters}', c)], {function}(c)) END"
    )
    is_compatible = f"{is_ascii(text)} OR NOT regexp_matches({text}, '[{letters}{NEWER_LETTERS}]')"
    return (
        f"(CASE WHEN {is_compatible} THEN {function}({text})"
        f" ELSE array_to_string(list_transform(string_split({text}, ''), lambda c: {letter}), '') END)"
    )


def to_uppercase(builder: RecipeBuilder, sql: str) -> str:
    return _convert_case(bind_guarded(builder, sql), "upper", _get_uppercase_expansions())


def to_lowercase(builder: RecipeBuilder, sql: str) -> str:
    text = bind_guarded(builder, sql)
    final_sigma_sql = rf"regexp_replace({text}, '{_FINAL_SIGMA}', '\1ς\2', 'g')"
    unicode_sql = _convert_case("t", "lower", {"İ": "i̇"})
    return (
        f"(CASE WHEN {is_ascii(text)} THEN lower({text}) ELSE invoke(lambda t: {unicode_sql}, {final_sigma_sql}) END)"
    )


def to_titlecase_letter(letter: str) -> str:
    """Return SQL for the title case of `letter`, which differs from its uppercase for four digraphs."""
    return f"translate(upper({letter}), 'ǄǇǊǱ', 'ǅǈǋǲ')"


def to_string(builder: RecipeBuilder, value: Value) -> Value:
    """Return `Object.toString` of every variant of `value`. Null stays null."""
    return Value(build_coalesce([_format_variant(builder, variant) for variant in value.variants]), STRING)


def _format_variant(builder: RecipeBuilder, value: Value) -> str:
    match value.type.kind:
        case "string" | "char" | "json" | "null" | "DayOfWeek" | "Month":
            return value.sql
        case "short" | "int" | "long" | "boolean":
            return f"{value.sql}::VARCHAR"
        case "float" | "double":
            return numbers.format_floating(builder, value)
        case "decimal":
            return numbers.format_decimal(builder, value)
        case "date":
            return _format_date(bind_guarded(builder, value.sql))
        case "time":
            return _format_time(f"(DATE '1970-01-01' + {bind_guarded(builder, value.sql)})")
        case "datetime" | "timestamp":
            timestamp = bind_guarded(builder, value.sql)
            zone = " || 'Z[UTC]'" if value.type.kind == "timestamp" else ""
            return f"({_format_date(timestamp)} || 'T' || {_format_time(timestamp)}{zone})"
    builder.abort_if(f"{value.sql} IS NOT NULL", f"a value of type {value.type} is converted to a string")
    return "NULL::VARCHAR"


def _format_date(sql: str) -> str:
    extended_format = f"printf('%+05d-%02d-%02d', year({sql}), month({sql}), day({sql})).replace('+0000', '0000')"
    return f"(CASE WHEN year({sql}) BETWEEN 1 AND 9999 THEN {sql}::DATE::VARCHAR ELSE {extended_format} END)"


def _format_time(sql: str) -> str:
    """Return SQL for `LocalTime.toString`, which omits trailing seconds and fractions that are zero."""
    return (
        f"(CASE WHEN microsecond({sql}) = 0 THEN strftime({sql}, '%H:%M')"
        f" WHEN microsecond({sql}) % 1000000 = 0 THEN strftime({sql}, '%H:%M:%S')"
        f" WHEN microsecond({sql}) % 1000 = 0 THEN strftime({sql}, '%H:%M:%S.%g')"
        f" ELSE strftime({sql}, '%H:%M:%S.%f') END)"
    )
