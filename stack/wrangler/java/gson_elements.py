"""Gson's elements in SQL. DuckDB would normalize a number such as 1.50, so each number is stored as a marked string."""

from dataclasses import replace

from stack.schema.types import BOOLEAN, DOUBLE, LONG, STRING
from stack.wrangler.codegen.python_fallback import compute_in_python
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import JSON, Value, combine_variants
from stack.wrangler.java import gson_parser
from stack.wrangler.java.numbers import wrap_integer

_OPEN, _CLOSE = "\ufdd0", "\ufdd1"  # Unicode noncharacters, which no text should contain
_STRING = r'"(?:[^"\\]|\\.)*"'
# Syntax that DuckDB accepts as JSON and that Gson reads differently.
_INCOMPATIBLE_SYNTAX = r",\s*[}\]]|(?i:[\[:,]\s*-?(nan|inf))"
_FLAT = rf'[^\[\]{{}}"]|{_STRING}'
_SHALLOW = rf"(?:{_FLAT}|[\[{{]" * gson_parser.MAX_DEPTH + f"(?:{_FLAT})*" + r"[\]}])*" * gson_parser.MAX_DEPTH
_MAX_UNCHECKED_BYTES = 1000  # too short for nesting that is deep enough to be slow
_NONCANONICAL_NUMBER = r"\.[0-9]+0[^0-9]|[0-9][eE][-+0-9]|[0-9.]{16}|\.0000|[\[:,]\s*-0[^.]"


def normalize_document(builder: RecipeBuilder, text: str) -> str:
    """Return SQL for `text` as equivalent strict JSON, or NULL where Gson throws."""
    text = builder.bind_sql(text)
    is_shallow = (
        f"CASE WHEN strlen({text}) > {_MAX_UNCHECKED_BYTES} THEN regexp_full_match({text}, '{_SHALLOW}') ELSE TRUE END"
    )
    is_strict = builder.bind_sql(
        f"json_valid({text}) AND NOT regexp_matches({text}, '{_INCOMPATIBLE_SYNTAX}') AND {is_shallow}"
    )
    lenient_result = compute_in_python(
        builder, f"CASE WHEN NOT {is_strict} THEN {text} END", gson_parser.normalize_json
    )
    return builder.bind_sql(f"CASE WHEN {is_strict} THEN {text} ELSE {lenient_result} END")


def mark_numbers(builder: RecipeBuilder, json: str) -> str:
    builder.abort_if(
        f"contains({json}, '{_OPEN}') OR contains({json}, '{_CLOSE}')", "a document holds U+FDD0 or U+FDD1"
    )
    wrapped_sql = f"regexp_replace({json}, '({_STRING})|(-?[0-9][0-9.eE+-]*)', '\\1{_OPEN}\\2{_CLOSE}', 'g')"
    numbers = (
        f"replace(replace(replace({wrapped_sql}, '{_OPEN}{_CLOSE}', ''), '{_OPEN}', '\"{_OPEN}'), '{_CLOSE}', '\"')"
    )
    return builder.bind_sql(
        f"CASE WHEN regexp_matches({json}, '{_NONCANONICAL_NUMBER}') THEN {numbers} ELSE {json} END"
    )


def get_element_kind(element: str) -> str:
    """Return SQL for the kind of `element`: `{`, `[`, `"`, `n` (null), `b` (boolean), `l` (long) or `d` (double)."""
    return (
        f"CASE WHEN {element} ^@ '\"' AND NOT {element} ^@ '\"{_OPEN}' THEN '\"' "
        f"WHEN {element}[1] IN ('{{', '[', 'n') THEN {element}[1] WHEN {element}[1] IN ('t', 'f') THEN 'b' "
        f"WHEN regexp_matches({element}, '[.eE]') THEN 'd' WHEN {element} IS NOT NULL THEN 'l' END"
    )


def to_row_value(builder: RecipeBuilder, element: str, kinds: str | None = None) -> Value:
    """Convert `element` to the value that Wrangler stores in a row. If `kinds` is None, a probe query finds them."""
    element = builder.bind_sql(element)
    kind_sql = builder.bind_sql(get_element_kind(element))
    if kinds is None:
        kinds = "".join(
            element_kind
            for (element_kind,) in builder.run_probe_query(
                "SELECT DISTINCT kind FROM active_rows WHERE kind <> ''", kind=kind_sql
            )
        )
    number = f"trim({element}, '\"{_OPEN}')"
    long_sql = f"coalesce(TRY_CAST({number} AS BIGINT), try({wrap_integer(f'TRY_CAST({number} AS HUGEINT)', LONG)}))"
    conversions = [
        ('"', Value(f"try(json_extract_string({element}, '$'))", STRING)),
        ("l", Value(long_sql, LONG)),
        ("d", Value(f"TRY_CAST({number} AS DOUBLE) + 0", DOUBLE)),
        ("b", Value(f"{element} = 'true'", BOOLEAN)),
        ("{[n", Value(format_as_gson(f"regexp_replace({element}, '\"{_OPEN}([^\"]*)\"', '\\1', 'g')"), JSON)),
    ]
    variants = [
        builder.bind_value(
            replace(conversion, sql=f"CASE WHEN contains('{accepted_kinds}', {kind_sql}) THEN {conversion.sql} END")
        )
        for accepted_kinds, conversion in conversions
        if set(accepted_kinds) & set(kinds)
    ]
    if set("{[") & set(kinds):
        descendants = f"try(json_extract('[' || {element} || ']', '$..*'))"
        has_duplicate_keys = (
            f"list_bool_or(list_transform({descendants}, lambda one: "
            f"len(json_keys(one)) > list_unique(json_keys(one))))"
        )
        builder.abort_if(
            f"CASE WHEN contains({element}, '\":') THEN {has_duplicate_keys} END", "a nested object has a key twice"
        )
    if "l" in kinds:
        builder.abort_if(f"{kind_sql} = 'l' AND strlen({element}) > 38", "an integer has more than 38 digits")
    return combine_variants(variants)


def has_marks(json: str) -> str:
    return f"contains({json}, '{_OPEN}')"


def format_as_gson(json: str) -> str:
    """Return SQL that converts DuckDB's escapes in `json` to Gson's."""
    lowercase_sql = json
    for code in ("000B", "000E", "000F", "001A", "001B", "001C", "001D", "001E", "001F"):
        lowercase_sql = f"replace({lowercase_sql}, '\\u{code}', '\\u{code.lower()}')"
    escaped_sql = f"CASE WHEN contains({json}, '\\u00') THEN {lowercase_sql} ELSE {json} END"
    return f"replace(replace({escaped_sql}, '\u2028', '\\u2028'), '\u2029', '\\u2029')"
