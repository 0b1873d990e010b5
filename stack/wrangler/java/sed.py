"""Unix4j's `sed`, to which Wrangler pipes each value through Unix4j's `echo`."""

import re
from dataclasses import dataclass
from functools import cache

lazy import duckdb

from stack.errors import UnsupportedLocallyError
from stack.schema.types import STRING, Column
from stack.sql.duckdb import quote_literal
from stack.wrangler.codegen.recipe_builder import RecipeBuilder, build_first_match_sql
from stack.wrangler.errors import RecipeError
from stack.wrangler.java.regex import operations, parser

MAX_NAME_LENGTH = 1_000

_SCRIPT = re.compile(r"\s*([sy])([^\\])((?:\\.|(?!\2)[^\\])*)\2((?:\\.|(?!\2)[^\\])*)\2(\+?\d*)([gpI]*)\s*", re.DOTALL)
# Echo parses a value that starts with $ or - as a variable or an option, and throws on those that it does not know.
_ECHO_OPTIONS = "-n*|--|--noNewline"
_ECHO_INVALID_ARGUMENTS = r"(?s)\$.*|-[^0-9].*"


@dataclass(frozen=True)
class SedScript:
    is_transliteration: bool  # y/from/to/
    old: str
    new: str
    is_global: bool


def parse_script(script: str) -> SedScript | None:
    """Parse `script`, or return None if Unix4j throws on it."""
    match = _SCRIPT.fullmatch(script)
    if not match:
        # Its other commands follow an address, as in /x/d.
        stripped_script = script.lstrip()
        if stripped_script[:1] not in "sy\\" and re.search(
            "[paicd]", stripped_script[1:].partition(stripped_script[0])[2]
        ):
            raise UnsupportedLocallyError("of sed's commands, only s and y run locally")
        return None
    command, _, old, new, occurrence, flags = match.groups()
    if command == "y":
        if len(old) != len(new) or len(set(old)) < len(old):
            raise UnsupportedLocallyError(
                "the two sides of y/// must be equally long, with no character twice on the left"
            )
        return None if occurrence or flags else SedScript(True, old, new, True)
    if occurrence not in ("", "1"):
        raise UnsupportedLocallyError("a sed script may replace the first match or every match, but not the nth")
    try:
        parser.parse_regex(old)
    except RecipeError:
        return None
    return SedScript(False, "(?i)" * ("I" in flags) + old, new, "g" in flags)


def apply_script(builder: RecipeBuilder, script: SedScript, sql: str, error_value: str) -> str:
    """Return SQL that applies `script` to `sql`. The result is `error_value` wherever Unix4j throws."""

    def edit_text(text: str) -> str:
        if script.is_transliteration:
            return f"translate({text}, {quote_literal(script.old)}, {quote_literal(script.new)})"
        replace_sql = operations.compile_replace(builder, text, script.old, script.new, script.is_global)
        return (
            f"coalesce({replace_sql}, {error_value})" if operations.can_throw(script.old, script.new) else replace_sql
        )

    is_echo_argument = f"{sql} < '.' AND regexp_full_match({sql}, '{_ECHO_INVALID_ARGUMENTS}|-')"
    echo_result = (
        f"CASE WHEN regexp_full_match({sql}, '{_ECHO_OPTIONS}') THEN {edit_text(quote_literal(''))} "
        f"ELSE {error_value} END"
    )
    return f"CASE WHEN {is_echo_argument} THEN {echo_result} ELSE {edit_text(sql)} END"


def edit_names(script: SedScript, names: list[str]) -> list[str | None]:
    """Apply `script` to column `names`, which must be known without data. A result is None where Unix4j throws."""
    if max(map(len, names), default=0) > MAX_NAME_LENGTH:
        raise UnsupportedLocallyError(
            f"a sed script is applied to a column name of more than {MAX_NAME_LENGTH} characters"
        )
    builder = RecipeBuilder(
        (Column("name", STRING),), f"unnest([{', '.join(map(quote_literal, names))}]::VARCHAR[]) AS names(name)"
    )
    edited_sql = apply_script(builder, script, builder.inputs[0], "NULL")
    query = builder.graph.build_select(
        [edited_sql, build_first_match_sql(builder.checks, 0) if builder.checks else "NULL"], builder.relation
    )
    with _get_connection().cursor() as connection:
        results = connection.execute(query).fetchall()
    for _, check_index in results:
        if check_index is not None:
            raise UnsupportedLocallyError(builder.checks[check_index].message)
    return [name for name, _ in results]


@cache
def _get_connection() -> duckdb.DuckDBPyConnection:
    """Return a DuckDB connection to evaluate regexes on. Python's differ from Java's, and can take exponential time."""
    return duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
