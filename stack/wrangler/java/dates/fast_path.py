"""The fast path for well-formed dates, which DuckDB's `strptime` parses many times faster than the general path."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from stack.schema.types import DATETIME
from stack.sql.duckdb import quote_literal
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import Value
from stack.wrangler.java.dates.pattern import OptionalSection, PatternElement, PatternField
from stack.wrangler.java.regex.character_classes import escape_character
from stack.wrangler.java.regex.inclusion import get_match_condition

_FORMATS = {
    **dict.fromkeys(["yyyy", "uuuu"], ("%Y", "[1-9][0-9]{3}")),
    **{letter: (code, "[0-9][0-9]?") for letter, code in zip("MdHh", ["%m", "%d", "%H", "%I"], strict=True)},
    **{letter * 2: (code, "[0-9]{2}") for letter, code in zip("MdHh", ["%m", "%d", "%H", "%I"], strict=True)},
    "mm": ("%M", "[0-5][0-9]"),
    "ss": ("%S", "[0-5][0-9]"),
    "m": ("%M", "[0-5]?[0-9]"),
    "s": ("%S", "[0-5]?[0-9]"),
    "SSS": ("%g", "[0-9]{3}"),
    "a": ("%p", "[AP]M"),
    "MMM": ("%b", "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"),
}
_STRICT_FORMATS = {
    **dict.fromkeys(["yyyy", "uuuu"], ("%Y", "(?:[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])")),
    "SSSSSS": ("%f", "[0-9]{6}"),
}


def parse_with_fast_path(
    builder: RecipeBuilder,
    sql: str,
    elements: Sequence[PatternElement],
    parse_general: Callable[[str], str],
    *,
    simple: bool,
) -> str:
    """Return SQL that parses `sql`. Only the values that the fast path cannot parse go to `parse_general`."""
    formats = _FORMATS if simple else _FORMATS | _STRICT_FORMATS
    sql = builder.bind_sql(sql)
    format_by_regex = {}
    for variant in _expand_optional_suffix(elements):
        if _supports_fast_path(variant, formats) and (simple or any(str(element)[0] in "Hh" for element in variant)):
            pairs = [(e, escape_character(e)) if isinstance(e, str) else formats[str(e)] for e in variant]
            codes, regex = ("".join(side) for side in zip(*pairs, strict=True))
            format_by_regex[regex] = quote_literal(codes)
    if not format_by_regex:
        return builder.bind_sql(parse_general(sql))
    fast_result = builder.bind_sql(_build_fast_path(builder, sql, format_by_regex))
    # The general path has a high cost for each batch of rows, and cannot parse a string with no digit.
    with builder.apply_guard(
        f"CASE WHEN {fast_result} IS NULL AND {sql} IS NOT NULL THEN regexp_matches({sql}, '\\pN') END"
    ):
        general_result = builder.compute_lazily(
            lambda: Value(parse_general(builder.bind_sql(f"CASE WHEN {builder.guard} THEN {sql} END")), DATETIME)
        ).sql
        return builder.bind_sql(f"CASE WHEN {builder.guard} THEN {general_result} ELSE {fast_result} END")


def _build_fast_path(builder: RecipeBuilder, sql: str, format_by_regex: dict[str, str]) -> str:
    """Return SQL that applies the DuckDB format of the first matching regex.

    A string that is known to match skips the test.
    """
    cases = [
        f"WHEN regexp_full_match({sql}, {quote_literal(r)}) THEN try_strptime({sql}, {f})"
        for r, f in format_by_regex.items()
    ]
    # Pass only the formats that can match, because each failed attempt costs time.
    for regexes in [*([regex] for regex in format_by_regex), list(format_by_regex)]:
        if (match_condition := get_match_condition(builder, sql, "|".join(regexes))) != "FALSE":
            parse_sql = f"try_strptime({sql}, [{', '.join(map(format_by_regex.__getitem__, regexes))}])"
            if match_condition == "TRUE":
                return parse_sql
            cases.insert(0, f"WHEN {match_condition} THEN {parse_sql}")
            break
    return f"CASE {' '.join(cases)} END"


def _expand_optional_suffix(elements: Sequence[PatternElement]) -> list[list[PatternElement]]:
    """Return the pattern without and with each trailing optional section."""
    if elements and isinstance(last := elements[-1], OptionalSection):
        return [list(elements[:-1]), *([*elements[:-1], *suffix] for suffix in _expand_optional_suffix(last.elements))]
    return [list(elements)]


def _supports_fast_path(elements: Sequence[PatternElement], formats: dict[str, tuple[str, str]]) -> bool:
    fields = [element for element in elements if isinstance(element, PatternField)]
    letters = [field.letter.replace("u", "y") for field in fields]
    has_adjacent_fields = any(
        isinstance(a, PatternField) and isinstance(b, PatternField) for a, b in pairwise(elements)
    )
    return (
        all(element in "-/.:,_TZ " if isinstance(element, str) else str(element) in formats for element in elements)
        and len(set(letters)) == len(letters)
        and set("yMd") <= set(letters)
        and ("h" in letters) == ("a" in letters)
        and not set("hH") <= set(letters)
        and ("s" not in letters or "m" in letters)
        and ("S" not in letters or "s" in letters)
        and not (has_adjacent_fields and any(field.count == 1 and field.letter != "a" for field in fields))
        and "sS" not in "".join(map(str, elements))
    )
