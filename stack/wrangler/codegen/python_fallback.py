"""Operations that SQL cannot express, computed in Python once for each distinct value."""

from collections.abc import Callable
from uuid import uuid4

lazy import pyarrow

from stack.wrangler.codegen.recipe_builder import RecipeBuilder


def compute_in_python(builder: RecipeBuilder, sql: str, function: Callable[[str], str | None]) -> str:
    """Return SQL for `function` of the string `sql`, or NULL for null.

    The results are looked up in a registered table.
    """
    sql = builder.bind_sql(sql)
    builder.needs_data = True
    if builder.connection is None:
        return builder.bind_sql(f"CASE WHEN {sql} IS NULL THEN NULL::VARCHAR END")
    distinct_values = [
        text
        for (text,) in builder.run_probe_query(
            "SELECT DISTINCT argument FROM active_rows WHERE argument IS NOT NULL", argument=sql
        )
    ]
    lookup_sql = "(NULL::VARCHAR[])"
    if distinct_values:
        table = f"computed_{uuid4().hex}"
        results = pyarrow.array(([function(text)] for text in distinct_values), pyarrow.list_(pyarrow.large_string()))
        builder.connection.register(table, pyarrow.table({"argument": distinct_values, "result": results}))
        builder.is_unordered = True
        lookup_sql = builder.bind_sql(f"(SELECT result FROM {table} WHERE argument = {sql})")
    builder.abort_if(
        f"{sql} IS NOT NULL AND {lookup_sql} IS NULL",
        "a random value or the current time is passed to a directive that is computed in Python",
    )
    return builder.bind_sql(f"{lookup_sql}[1]")


def decode_utf8(builder: RecipeBuilder, blob: str) -> str:
    """Return SQL that decodes `blob` as UTF-8, with U+FFFD for invalid bytes."""
    blob = builder.bind_sql(blob)
    decoded_sql = builder.bind_sql(f"try(decode({blob}))")
    invalid_hex = f"CASE WHEN {decoded_sql} IS NULL THEN hex({blob}) END"
    fallback_sql = compute_in_python(
        builder, invalid_hex, lambda digits: bytes.fromhex(digits).decode(errors="replace")
    )
    return f"coalesce({decoded_sql}, {fallback_sql})"
