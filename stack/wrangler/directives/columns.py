"""Directives that add, remove, rename and compute columns."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

from stack.errors import UnsupportedLocallyError
from stack.schema.types import LONG, STRING
from stack.sql.duckdb import quote_literal
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import Value, join_and, join_or, make_null, negate
from stack.wrangler.directives import column_operations
from stack.wrangler.directives.registry import register_directive
from stack.wrangler.escapes import trim_java_string, unescape_java_string
from stack.wrangler.java import sed
from stack.wrangler.jexl import compiler as jexl

_SHARED_VARIABLE_REASON = "a variable is shared by the rows that one row was split into"


@register_directive("drop", columns="columns")
def drop(builder: RecipeBuilder, columns: list[str]) -> None:
    """Remove columns."""
    for name in columns:
        if (index := builder.require_column(name)) is not None:
            del builder.cells[index]


@register_directive("keep", columns="columns")
def keep(builder: RecipeBuilder, columns: list[str]) -> None:
    """Remove all other columns. This is the only directive whose column names are case-sensitive."""
    requested_names, existing_names = set(columns), {cell.name for cell in builder.cells}
    for name in sorted(requested_names - existing_names):
        builder.warn_unknown_column(name)
    builder.cells = [cell for cell in builder.cells if cell.name in requested_names]


@register_directive("rename", old="column", new="column")
def rename(builder: RecipeBuilder, old: str, new: str) -> None:
    """Rename a column. The row fails if the new name exists."""
    if (index := builder.require_column(old)) is None:
        return
    cell = builder.cells[index]
    if (existing_index := builder.resolve_column(new)) not in (None, index):
        builder.fail_if(
            join_and([cell.presence, builder.cells[existing_index].presence]), f"column '{new}' already exists"
        )
    builder.cells[index] = replace(cell, name=new)


@register_directive("swap", left="column", right="column")
def swap(builder: RecipeBuilder, left: str, right: str) -> None:
    """Swap the names of two columns."""
    column_operations.read_column(builder, left, "fail")
    column_operations.read_column(builder, right, "fail")
    for index, name in [(builder.find_column(left), right), (builder.find_column(right), left)]:
        if index is not None:
            builder.cells[index] = replace(builder.cells[index], name=name)


@register_directive("copy", source="column", target="column", force="bool?")
def copy(builder: RecipeBuilder, source: str, target: str, force: bool = False) -> None:
    """Copy a column. With `true`, overwrite an existing target."""
    value = column_operations.read_column(builder, source, "fail").value
    if not force and (existing_index := builder.resolve_column(target)) not in (None, builder.find_column(source)):
        builder.fail_if(builder.cells[existing_index].presence, f"column '{target}' already exists")
    column_operations.set_column(builder, target, value)


@register_directive("merge", first="column", second="column", target="column", separator="string")
def merge(builder: RecipeBuilder, first: str, second: str, target: str, separator: str) -> None:
    """Concatenate two columns as strings. A null becomes `null`."""
    separator_sql = quote_literal(unescape_java_string(separator))
    operands = [column_operations.read_column(builder, first), column_operations.read_column(builder, second)]
    left, right = (f"coalesce({column_operations.to_java_string(builder, cell.value)}, 'null')" for cell in operands)
    column_operations.add_column(
        builder,
        target,
        Value(f"({left} || {separator_sql} || {right})", STRING),
        join_and(c.presence for c in operands),
    )


@register_directive("set-column", column="column", value="expression")
def set_column(builder: RecipeBuilder, column: str, value: str) -> None:
    """Set or add a column."""
    column_operations.set_column(builder, column, jexl.compile_expression(builder, value))


@register_directive("set-variable", name="word", value="expression")
def set_variable(builder: RecipeBuilder, name: str, value: str) -> None:
    """Set a variable for the later expressions of the same input row."""
    result = builder.bind_value(jexl.compile_expression(builder, value))
    if builder.graph.depends_on_unnest(variant.sql for variant in result.variants):
        raise UnsupportedLocallyError(_SHARED_VARIABLE_REASON)
    builder.variables[name] = result


@register_directive("increment-variable", name="word", amount="number", condition="expression")
def increment_variable(builder: RecipeBuilder, name: str, amount: int, condition: str) -> None:
    """Add to a variable where the condition is true."""
    is_true = builder.bind_sql(jexl.compile_condition(builder, condition))
    if builder.split_indexes:
        raise UnsupportedLocallyError(_SHARED_VARIABLE_REASON)
    if name not in builder.variables and builder.find_column(name) is not None:
        raise UnsupportedLocallyError(f"variable '{name}' has the name of a column")
    old_value = builder.variables.get(name, make_null(LONG))
    builder.fail_if(
        join_and([is_true, column_operations.has_other_type(old_value, LONG)]), f"variable '{name}' is not a long"
    )
    total = builder.bind_sql(f"try(coalesce({column_operations.get_variant_sql(old_value, LONG)}, 0) + {amount})")
    builder.abort_if(f"{is_true} AND {total} IS NULL", "the variable overflows")
    builder.variables[name] = builder.bind_value(builder.choose_value([(is_true, Value(total, LONG))], old_value))


@register_directive("generate-uuid", column="column")
def generate_uuid(builder: RecipeBuilder, column: str) -> None:
    """Set a column to a random UUID."""
    column_operations.set_column(
        builder, column, Value(builder.graph.bind_sql("uuid()::VARCHAR", volatile=True), STRING)
    )


@register_directive("set-headers", names="columns")
def set_headers(builder: RecipeBuilder, names: list[str]) -> None:
    """Rename the first columns, in order."""
    column_operations.require_column_order(builder)
    has_gaps = join_or(
        join_and([negate(cell.presence), next_cell.presence]) for cell, next_cell in pairwise(builder.cells)
    )
    if has_gaps == "FALSE" or not builder.run_probe_query("FROM active_rows WHERE gaps LIMIT 1", gaps=has_gaps):
        builder.cells[: len(names)] = [
            replace(cell, name=name) for cell, name in zip(builder.cells, names, strict=False)
        ]
        return
    # In a row where a column is absent, the later columns shift left.
    column_operations.check_column_count(len(names) * len(builder.cells))
    flags = builder.bind_sql(f"[{', '.join(cell.presence for cell in builder.cells)}]::INT[]")
    ranks = [builder.bind_sql(f"list_sum({flags}[:{position}])") for position in range(1, len(builder.cells) + 1)]
    ranked_cells, builder.cells = list(zip(builder.cells, ranks, strict=True)), []
    for position, name in enumerate(names, 1):
        value = builder.choose_value([(f"{rank} = {position}", cell.value) for cell, rank in ranked_cells])
        column_operations.append_cell(builder, name, value, f"{ranks[-1]} >= {position}")
    for cell, rank in ranked_cells[len(names) :]:
        column_operations.add_column(builder, cell.name, cell.value, f"{cell.presence} AND {rank} > {len(names)}")


@register_directive("change-column-case", case="word?")
def change_column_case(builder: RecipeBuilder, case: str = "lower") -> None:
    """Convert every column name to `lower` or `upper` case."""
    _rename_columns(builder, str.upper if case.lower() in ("upper", "uppercase") else str.lower)


@register_directive("cleanse-column-names")
def cleanse_column_names(builder: RecipeBuilder) -> None:
    """Trim and lowercase every column name, and replace all but letters and digits with `_`."""
    _rename_columns(builder, lambda name: re.sub(r"[^a-z0-9_]", "_", trim_java_string(name).lower()))


@register_directive("columns-replace", script="string")
def columns_replace(builder: RecipeBuilder, script: str) -> None:
    """Edit every column name with a sed script."""
    parsed_script = sed.parse_script(script)
    names = (
        sed.edit_names(parsed_script, [cell.name for cell in builder.cells])
        if parsed_script
        else [None] * len(builder.cells)
    )
    for index, (cell, name) in enumerate(zip(builder.cells, names, strict=True)):
        if name is None:
            builder.fail_if(cell.presence, f"the sed script fails on the name '{cell.name}'")
        else:
            builder.cells[index] = replace(cell, name=name)


def _rename_columns(builder: RecipeBuilder, get_new_name: Callable[[str], str]) -> None:
    builder.cells = [replace(cell, name=get_new_name(cell.name)) for cell in builder.cells]
