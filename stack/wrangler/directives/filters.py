"""Directives that filter, reject or fail rows."""

from stack.errors import format_unknown_name
from stack.schema.types import LONG, STRING
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import Value, is_number, join_and, join_or, negate
from stack.wrangler.directives import column_operations
from stack.wrangler.directives.registry import register_directive
from stack.wrangler.errors import RecipeError
from stack.wrangler.java.regex import operations, parser
from stack.wrangler.jexl import compiler as jexl


@register_directive("send-to-error", condition="expression", metric="word?", message="string?")
def send_to_error(builder: RecipeBuilder, condition: str, metric: str = "", message: str | None = None) -> None:
    """Reject the rows where the condition is true."""
    builder.reject_if(jexl.compile_condition(builder, condition), condition.strip() if message is None else message)


@register_directive("send-to-error-and-continue", condition="expression", metric="word?", message="string?")
def send_to_error_and_continue(
    builder: RecipeBuilder, condition: str, metric: str = "", message: str | None = None
) -> None:
    """Reject like `send-to-error`, and count the checks in `dq_total`. A rejected row does not continue."""
    old_total = (
        column_operations.get_variant_sql(builder.variables["dq_total"], LONG)
        if "dq_total" in builder.variables
        else "0::BIGINT"
    )
    builder.variables["dq_total"] = builder.bind_value(Value(f"({old_total} + 1)", LONG))
    send_to_error(builder, condition, metric, message)
    builder.variables.setdefault("dq_failure", Value("(0::BIGINT)", LONG))


@register_directive("fail", condition="expression")
def fail(builder: RecipeBuilder, condition: str) -> None:
    """Raise an exception for the rows where the condition is true."""
    builder.fail_if(jexl.compile_condition(builder, condition), f"the condition to fail holds: {condition.strip()}")


@register_directive("filter-row", condition="expression", when="bool?")
def filter_row(builder: RecipeBuilder, condition: str, when: bool = True) -> None:
    """Remove the rows where the condition is `true` (the default) or `false`."""
    is_true = jexl.compile_condition(builder, condition)
    builder.filter_if(is_true if when else negate(is_true))


@register_directive("filter-by-regex", mode="word", column="column", regex="string")
def filter_by_regex(builder: RecipeBuilder, mode: str, column: str, regex: str) -> None:
    """Remove rows `if-matched` or `if-not-matched` by the whole value."""
    if mode.lower() not in (modes := ("if-matched", "if-not-matched")):
        raise RecipeError(format_unknown_name("mode", mode, modes))
    if regex.lower() in ("", "null"):
        return
    parser.parse_regex(regex)  # reports an invalid regex even if the columns are unknown
    cell = column_operations.read_column(builder, column)
    number_types = [variant.type for variant in cell.value.variants if is_number(variant.type)]
    with builder.apply_guard(cell.presence):
        builder.fail_if(cell.value.is_null, f"column '{column}' is null")
        builder.fail_if(
            column_operations.has_other_type(cell.value, STRING, *number_types),
            f"column '{column}' is neither text nor a number",
        )
        is_match = operations.compile_full_match(builder, column_operations.to_java_string(builder, cell.value), regex)
        builder.filter_if(is_match if mode.lower() == "if-matched" else negate(is_match))


@register_directive("filter-empty-or-null", columns="columns")
def filter_empty_or_null(builder: RecipeBuilder, columns: list[str]) -> None:
    """Remove the rows where all these columns are null.

    Empty strings stay. A row without one of them may be repeated.
    """
    source_cells = [column_operations.read_column(builder, name) for name in columns]
    are_all_null = join_and(cell.value.is_null for cell in source_cells)
    # Wrangler keeps the row once for each column that it lacks, and once if a column has a value.
    reasons = [*(negate(cell.presence) for cell in source_cells if cell.presence != "TRUE"), negate(are_all_null)]
    builder.filter_if(negate(join_or(reasons)))
    if len(source_cells) > 1 and len(reasons) > 1:
        repeat_count = builder.bind_sql(f"list_sum([{', '.join(reasons)}]::INT[])::INT")
        column_operations.unnest_rows(builder, f"range({repeat_count})")
        builder.repeat_condition = builder.bind_sql(join_or([builder.repeat_condition, f"{repeat_count} > 1"]))
