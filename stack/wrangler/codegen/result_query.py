"""The query that returns each row's values and status."""

from collections.abc import Sequence

from stack.sql.duckdb import quote_literal
from stack.wrangler.codegen.recipe_builder import RecipeBuilder, RowCheck, RowStatus, build_first_match_sql
from stack.wrangler.errors import encode_unsupported_error

_CHECK_GROUP_SIZE = 32


def build_result_query(builder: RecipeBuilder, items: Sequence[str]) -> str:
    """Return a query for `items`, the row's status and its message, in input order."""
    checks = builder.checks
    # Checks are evaluated in groups, so that a long recipe need not project every tested value to the last layer.
    groups = [
        builder.bind_sql(build_first_match_sql(checks[start : start + _CHECK_GROUP_SIZE], start + 1))
        for start in range(0, len(checks), _CHECK_GROUP_SIZE)
    ]
    cases = " ".join(f"WHEN {group} IS NOT NULL THEN {group}" for group in groups)
    check_number = builder.bind_sql(f"CASE {cases} END") if len(groups) > 1 else [*groups, "NULL::INT"][0]
    messages = f"[{', '.join(map(_format_message, checks))}]::VARCHAR[]"
    statuses = f"{[int(check.status) for check in checks]}::TINYINT[]"
    status = builder.bind_sql(f"coalesce(({statuses})[{check_number}], 0)::TINYINT")
    message = builder.bind_sql(f"CASE WHEN {status} > {RowStatus.FILTERED:d} THEN ({messages})[{check_number}] END")
    # error() is volatile, which also keeps DuckDB from inlining every subexpression into a filter on the status.
    columns = [
        *items,
        f"CASE WHEN {status} = {RowStatus.UNSUPPORTED:d} THEN error({message}) ELSE {status} END AS status",
    ]
    columns.append(f"{message} AS message")

    sort_key = ", ".join([builder.row_number, *builder.split_indexes])
    if builder.split_indexes and any(
        check.status > RowStatus.FILTERED for check in checks[builder.check_count_before_split :]
    ):
        # An error in any row that was split from an input row rejects that input row once, and drops all its other
        # rows.
        errors = builder.bind_sql(
            f"CASE WHEN {status} > {RowStatus.FILTERED:d} THEN [{check_number}, {', '.join(builder.split_indexes)}] END"
        )
        first_error = f"min({errors}) OVER (PARTITION BY {builder.row_number})"
        qualify_clause = f"QUALIFY {first_error} IS NULL OR {first_error} = {errors}"
        return builder.graph.build_select(columns, builder.relation, f"{qualify_clause} ORDER BY {sort_key}")
    return builder.graph.build_select(columns, builder.relation, f"ORDER BY {sort_key}" if builder.is_unordered else "")


def _format_message(check: RowCheck) -> str:
    line_prefix = f"line {check.line}: " if check.line else ""
    is_unsupported = check.status == RowStatus.UNSUPPORTED
    return quote_literal(encode_unsupported_error(line_prefix + check.message) if is_unsupported else check.message)
