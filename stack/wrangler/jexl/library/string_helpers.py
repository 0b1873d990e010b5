"""SQL that the string libraries share. Indexes count UTF-16 code units from 0."""

from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.java.strings import SUPPLEMENTARY, get_length, is_ascii, to_code_units
from stack.wrangler.jexl.operands import Operand, Sql, bind_guarded

MAX_REPEATED_LENGTH = 1_000_000  # characters that padding or repeating may make
MAX_INSERTED_LENGTH = 100_000_000


def find_index(text: Sql, substring: Sql, start: Sql | None = None) -> str:
    if start is None:
        return f"coalesce(instr({to_code_units(str(text))}, {to_code_units(str(substring))}) - 1, -1)::INTEGER"
    offset = f"least(greatest({start}, 0), {get_length(str(text))})::BIGINT"
    position = f"nullif(instr({to_code_units(str(text))}[skipped + 1:], {to_code_units(str(substring))}), 0)"
    return f"invoke(lambda skipped: coalesce({position} - 1 + skipped, -1), {offset})::INTEGER"


def find_last_index(text: Sql, substring: Sql, start: Sql | None = None) -> str:
    searched_text = to_code_units(str(text))
    if start is not None:
        searched_text = (
            f"CASE WHEN {start} >= 0 THEN {searched_text}[:{start}::BIGINT + {get_length(str(substring))}] END"
        )
    index_sql = (
        "length(haystack) - length(needle) + 1 - "
        f"nullif(instr({reverse_string('haystack')}, {reverse_string('needle')}), 0)"
    )
    return (
        f"invoke(lambda haystack, needle: coalesce({index_sql}, -1), {searched_text}, "
        f"{to_code_units(str(substring))})::INTEGER"
    )


def reverse_string(text: Sql) -> str:
    # DuckDB's own reverse keeps an accent with its letter.
    letters = f"array_to_string(list_reverse(string_split({text}, '')), '')"
    return f"(CASE WHEN {is_ascii(str(text))} THEN reverse({text}) ELSE {letters} END)"


def fold_case(text: Sql) -> str:
    """Return SQL for the form of `text` that `equalsIgnoreCase` compares."""
    return f"lower(upper({text}))"


def repeat_string(builder: RecipeBuilder, text: Sql, count: Sql) -> str:
    is_too_long = bind_guarded(builder, f"length({text})::DOUBLE * {count} > {MAX_REPEATED_LENGTH}")
    builder.abort_if(is_too_long, f"text is padded or repeated to more than {MAX_REPEATED_LENGTH:,} characters")
    return f"repeat({text}, CASE WHEN {is_too_long} OR {text} = '' THEN 0 ELSE {count} END)"


def limit_insertion(builder: RecipeBuilder, new: Operand, count: str) -> str:
    """Return SQL for `new`, and abort where inserting it `count` times is too large.

    DuckDB's memory limit does not cover that.
    """
    if isinstance(new.constant, str) and len(new.constant) < 100:
        return new.sql
    is_too_long = bind_guarded(builder, f"length({new}) * ({count}) > {MAX_INSERTED_LENGTH}")
    builder.abort_if(
        is_too_long, f"a replacement or a separator adds more than {MAX_INSERTED_LENGTH:,} characters to a text"
    )
    return bind_guarded(builder, f"CASE WHEN {is_too_long} THEN '' ELSE {new} END")


def count_occurrences(text: Sql, substring: Sql) -> str:
    return f"coalesce(len(string_split({text}, nullif({substring}, ''))) - 1, 0)"


def abort_on_surrogates(builder: RecipeBuilder, text: Sql, description: str) -> None:
    if isinstance(text, Operand) and isinstance(text.constant, str) and max(text.constant, default="") <= "\uffff":
        return
    builder.abort_if(
        f"regexp_matches({text}, '[{SUPPLEMENTARY}]')", f"{description} contains a surrogate pair, such as an emoji"
    )


def has_only_characters(text: Sql, characters: str, at_least_one: bool = False) -> str:
    """Return SQL for whether every UTF-16 code unit of `text` is in the class `characters`. A surrogate is in none."""
    is_match = f"regexp_full_match({text}, '(?:{characters}){'+' if at_least_one else '*'}')"
    return f"coalesce({is_match} AND ({is_ascii(str(text))} OR NOT regexp_matches({text}, '[{SUPPLEMENTARY}]')), FALSE)"
