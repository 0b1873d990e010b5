"""Directives that edit strings."""

import re

from stack.errors import UnsupportedLocallyError
from stack.schema.types import DOUBLE, FLOAT, STRING
from stack.sql.duckdb import quote_literal
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import Value, join_or, make_string
from stack.wrangler.directives import column_operations
from stack.wrangler.directives.registry import register_directive
from stack.wrangler.errors import RecipeError
from stack.wrangler.java import numbers, sed
from stack.wrangler.java.strings import (
    NEWER_LETTERS,
    SUPPLEMENTARY,
    WHITESPACE,
    from_code_units,
    to_code_units,
    to_lowercase,
    to_titlecase_letter,
    to_uppercase,
)

_SPACES = quote_literal(
    "\t\n\v\f\r \x85\xa0\u1680\u180e\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
)
_MAX_COPY_COUNT = 64


def _trim_column(builder: RecipeBuilder, column: str, function: str) -> None:
    def trim_if_needed(sql: str, arguments: str) -> str:
        may_trim_start = f"({sql} < '!' OR {sql} >= '\x7f')"
        may_trim_end = f"(ascii({sql}[-1]) NOT BETWEEN 33 AND 126)"
        may_trim = {"ltrim": may_trim_start, "rtrim": may_trim_end, "trim": f"{may_trim_start} OR {may_trim_end}"}[
            function
        ]
        return builder.bind_sql(f"CASE WHEN {may_trim} THEN {function}({sql}{arguments}) ELSE {sql} END")

    def trim_string(sql: str) -> str:
        # DuckDB's trim is slow, and slower with a character list. Its default characters are usually enough.
        return trim_if_needed(trim_if_needed(sql, ""), f", {_SPACES}")

    column_operations.update_string(builder, column, trim_string)


@register_directive("trim", column="column")
def trim(builder: RecipeBuilder, column: str) -> None:
    """Remove whitespace, including Unicode's, from both ends."""
    _trim_column(builder, column, "trim")


@register_directive("ltrim", column="column")
def ltrim(builder: RecipeBuilder, column: str) -> None:
    """Remove leading whitespace."""
    _trim_column(builder, column, "ltrim")


@register_directive("rtrim", column="column")
def rtrim(builder: RecipeBuilder, column: str) -> None:
    """Remove trailing whitespace."""
    _trim_column(builder, column, "rtrim")


@register_directive("uppercase", column="column")
def uppercase(builder: RecipeBuilder, column: str) -> None:
    """Convert a string to uppercase."""
    column_operations.update_string(builder, column, lambda sql: to_uppercase(builder, sql))


@register_directive("lowercase", column="column")
def lowercase(builder: RecipeBuilder, column: str) -> None:
    """Convert a string to lowercase."""
    column_operations.update_string(builder, column, lambda sql: to_lowercase(builder, sql))


@register_directive("titlecase", column="column")
def titlecase(builder: RecipeBuilder, column: str) -> None:
    """Capitalize each word, and lowercase its other letters."""

    def to_title_case(sql: str) -> str:
        lowercase_sql = builder.bind_sql(to_lowercase(builder, sql))
        # Java has no title case for ß or for letters beyond U+FFFF.
        is_unchanged = f"regexp_matches(word, '^[ß{NEWER_LETTERS}{SUPPLEMENTARY}]')"
        unicode_initial = f"CASE WHEN {is_unchanged} THEN word[1] ELSE {to_titlecase_letter('word[1]')} END"
        initial = f"CASE WHEN word < '\x7f' THEN upper(word[1]) ELSE {unicode_initial} END"
        words = f"regexp_extract_all({lowercase_sql}, {quote_literal(f'(?s).*?(?:[{WHITESPACE}]|$)')})"
        return f"array_to_string(list_transform({words}, lambda word: {initial} || word[2:]), '')"

    column_operations.update_string(builder, column, to_title_case)


@register_directive("fill-null-or-empty", column="column", value="string")
def fill_null_or_empty(builder: RecipeBuilder, column: str, value: str) -> None:
    """Set a column to a string where it is null, empty or missing."""
    if not value:
        raise RecipeError("the value may not be empty")
    old_value = column_operations.read_column(builder, column).value
    if old_value.type == STRING and not old_value.alternatives:
        column_operations.set_column(
            builder,
            column,
            Value(f"CASE WHEN {old_value.sql} <> '' THEN {old_value.sql} ELSE {quote_literal(value)} END", STRING),
        )
        return
    is_empty = join_or([old_value.is_null, f"{column_operations.get_variant_sql(old_value)} = ''"])
    column_operations.set_column(
        builder, column, builder.choose_value([(f"{is_empty} IS NOT TRUE", old_value)], make_string(value))
    )


@register_directive("find-and-replace", columns="columns", script="string")
def find_and_replace(builder: RecipeBuilder, columns: list[str], script: str) -> None:
    """Edit a string with a sed script."""
    parsed_script = sed.parse_script(script)
    if parsed_script is None:
        builder.add_warning(f"Wrangler would ignore the sed script '{script}', which is not valid")
    if builder.copy_count * len(columns) > _MAX_COPY_COUNT:
        raise UnsupportedLocallyError(f"Wrangler would repeat each row more than {_MAX_COPY_COUNT} times")
    for column in columns * (builder.copy_count if len(columns) > 1 else 1):
        column_operations.update_string(
            builder,
            column,
            lambda sql: sed.apply_script(builder, parsed_script, sql, error_value=sql) if parsed_script else sql,
        )
    if len(columns) > 1:
        builder.add_warning(
            "Wrangler would repeat each row once for each column; write one find-and-replace for each column"
        )
        builder.copy_count *= len(columns)


@register_directive("cut-character", source="column", target="column", positions="string")
def cut_character(builder: RecipeBuilder, source: str, target: str, positions: str) -> None:
    """Extract the characters at some positions, such as `'1-3,7'`."""
    if re.fullmatch(r"-[0-9]+", positions):
        positions = f"1{positions}"
    spans = []
    for span in positions.split(","):
        match = re.fullmatch(r"([1-9][0-9]{0,8})(?:(-)([1-9][0-9]{0,8})?)?", span)
        if not match:
            raise UnsupportedLocallyError("positions must be written like 1-3,7,9-")
        spans.append((int(match[1]), int(match[3] or (10**9 if match[2] else match[1]))))
    sql = builder.bind_sql(to_code_units(column_operations.read_string(builder, source)))
    pieces, end_position = ["''"], 0
    for first, last in sorted(spans):
        if last >= (first := max(first, end_position + 1)):
            pieces.append(f"substr({sql}, {first}, {last - first + 1})")
            end_position = last
    builder.abort_if(f"contains({sql}, chr(10)) OR contains({sql}, chr(13))", "the text has several lines")
    column_operations.set_column(
        builder, target, Value(from_code_units(builder, f"concat({', '.join(pieces)})"), STRING)
    )


@register_directive("quantize", source="column", target="column", label="ranges")
def quantize(builder: RecipeBuilder, source: str, target: str, label: list[tuple[float, float, str]]) -> None:
    """Label a number by its range. It accepts strings, floats and doubles, and fails on integers."""
    if any(low > high for low, high, _ in label):
        raise RecipeError("a range must run from low to high")
    value = column_operations.read_column(builder, source, "fail").value
    parsed_sql = numbers.parse_number(builder, column_operations.get_variant_sql(value), DOUBLE)
    number = builder.bind_sql(
        f"coalesce({parsed_sql}, {column_operations.get_variant_sql(value, DOUBLE)}, "
        f"{column_operations.get_variant_sql(value, FLOAT)}::DOUBLE)"
    )
    builder.fail_if(f"{number} IS NULL", f"column '{source}' is null or is not a number")
    # Java orders -0.0 below 0.0.
    sort_value = builder.bind_sql(f"CASE WHEN {number} = 0 AND signbit({number}) THEN -5e-324 ELSE {number} END")
    cases = (
        f"WHEN {sort_value} BETWEEN '{low!r}'::DOUBLE AND '{high!r}'::DOUBLE THEN {quote_literal(name)}"
        for low, high, name in reversed(label)
    )
    column_operations.set_column(builder, target, Value(f"CASE {' '.join(cases)} END", STRING))
