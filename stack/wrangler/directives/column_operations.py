"""The column operations that directives share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from stack.errors import UnsupportedLocallyError
from stack.schema.types import STRING, Type
from stack.wrangler.codegen.recipe_builder import Cell, RecipeBuilder
from stack.wrangler.codegen.values import NULL, Value, ZonedType, combine_variants, join_and, join_or, make_null, negate
from stack.wrangler.java.dates.formatting import format_zoned_datetime
from stack.wrangler.java.strings import to_string

MAX_COLUMN_COUNT = 5_000

type MissingColumnPolicy = Literal["ignore", "fail", "filter"]


def read_column(builder: RecipeBuilder, name: str, on_missing: MissingColumnPolicy = "ignore") -> Cell:
    """Return the column `name`, after applying the policy `on_missing` to the rows that do not have it."""
    index = builder.require_column(name)
    cell = Cell(name, NULL, "FALSE") if index is None else builder.cells[index]
    if on_missing == "fail":
        builder.fail_if(negate(cell.presence), f"column '{name}' does not exist")
    elif on_missing == "filter":
        builder.filter_if(negate(cell.presence))
    return cell


def get_variant_sql(value: Value, type_: Type = STRING) -> str:
    """Return SQL for `value` where it has `type_`, and NULL elsewhere."""
    return next((variant for variant in value.variants if variant.type == type_), make_null(type_)).sql


def has_other_type(value: Value, *types: Type) -> str:
    """Return a condition that `value` is neither null nor of one of `types`."""
    return join_or(f"{variant.sql} IS NOT NULL" for variant in value.variants if variant.type not in types)


def read_string(builder: RecipeBuilder, name: str, on_missing: MissingColumnPolicy = "fail") -> str:
    """Return SQL for the string in column `name`, and fail the rows where it is null or of another type."""
    cell = read_column(builder, name, on_missing)
    builder.fail_if(
        join_and([cell.presence, f"{get_variant_sql(cell.value)} IS NULL"]), f"column '{name}' is null or is not text"
    )
    return get_variant_sql(cell.value)


def read_nullable_string(builder: RecipeBuilder, name: str, on_missing: MissingColumnPolicy = "fail") -> str:
    value = read_column(builder, name, on_missing).value
    builder.fail_if(has_other_type(value, STRING), f"column '{name}' is not text")
    return get_variant_sql(value)


def is_blank(sql: str) -> str:
    return f"({sql} < '!' AND regexp_full_match({sql}, '[\\x00- ]*'))"


def to_java_string(builder: RecipeBuilder, value: Value) -> str:
    """Return SQL for Java's `toString()` of `value`, or NULL for null."""
    if not any(isinstance(variant.type, ZonedType) for variant in value.variants):
        return builder.bind_sql(to_string(builder, value).sql)
    return builder.bind_sql(
        builder.dispatch_by_type(
            value,
            lambda plain_value: (
                format_zoned_datetime(builder, plain_value)
                if isinstance(plain_value.type, ZonedType)
                else to_string(builder, plain_value)
            ),
        ).sql
    )


def update_column(
    builder: RecipeBuilder, name: str, operation: Callable[[Value], Value], on_missing: MissingColumnPolicy = "ignore"
) -> None:
    """Replace the value of column `name` with the result of `operation`, which must preserve nulls."""
    cell = read_column(builder, name, on_missing)
    if (index := builder.find_column(name)) is not None:
        builder.cells[index] = replace(cell, value=builder.bind_value(builder.dispatch_by_type(cell.value, operation)))


def update_string(builder: RecipeBuilder, name: str, operation: Callable[[str], str]) -> None:
    """Replace the value of column `name` with the result of `operation`, where it is a string."""
    cell = read_column(builder, name)
    if (index := builder.find_column(name)) is not None:
        variants = [Value(operation(v.sql), STRING) if v.type == STRING else v for v in cell.value.variants]
        builder.cells[index] = replace(cell, value=builder.bind_value(combine_variants(variants)))


def add_column(builder: RecipeBuilder, name: str, value: Value, condition: str = "TRUE") -> None:
    """Append a column in the rows where `condition` is true. An earlier column of the same name shadows it."""
    append_cell(builder, name, builder.choose_value([(condition, value)]), condition)


def append_cell(builder: RecipeBuilder, name: str, value: Value, presence: str) -> None:
    """Append a column like `add_column`, for a `value` that is already null where `presence` is false."""
    if presence != "FALSE":
        builder.cells.append(Cell(name, builder.bind_value(value), builder.bind_sql(presence)))
    check_column_count(len(builder.cells))


def set_column(builder: RecipeBuilder, name: str, value: Value, condition: str = "TRUE") -> None:
    """Set the column `name` in the rows where `condition` is true, appending it if it is absent."""
    index = builder.resolve_column(name)
    if index is None:
        add_column(builder, name, value, condition)
        return
    cell = builder.cells[index]
    if cell.name != name:
        is_added = join_and([condition, negate(cell.presence)])
        builder.abort_if(is_added, f"some rows have a column '{cell.name}', and others '{name}'")
    if cell.presence not in ("TRUE", condition) and index < len(builder.cells) - 1:
        # Where it was missing, Wrangler appends it.
        builder.reorder_conditions.append(join_and([condition, negate(cell.presence)]))
    merged_value = builder.bind_value(builder.choose_value([(condition, value)], cell.value))
    builder.cells[index] = Cell(cell.name, merged_value, builder.bind_sql(join_or([cell.presence, condition])))


def check_column_count(column_count: int) -> None:
    if column_count > MAX_COLUMN_COUNT:
        raise UnsupportedLocallyError(f"a row would have more than {MAX_COLUMN_COUNT:,} columns")


def require_column_order(builder: RecipeBuilder) -> None:
    builder.abort_if(join_or(builder.reorder_conditions), "the order of the columns differs from row to row")


def unnest_rows(builder: RecipeBuilder, *lists: str) -> list[str]:
    """Make a row for each item of `lists`, in parallel, and return the items' names.

    A row with no items is filtered out.
    """
    materialize_copies(builder)
    names = [builder.bind_sql(items) for items in lists]
    count = builder.bind_sql(f"coalesce(greatest({', '.join(f'len({items})' for items in names)}), 0)")
    builder.filter_if(f"{count} = 0")
    is_active = builder.bind_sql(builder.active_condition)
    if not builder.split_indexes:
        builder.check_count_before_split = len(builder.checks)
    active_lists = [f"CASE WHEN {is_active} THEN {items} END" for items in names]
    item_index, *items = builder.graph.unnest_lists(
        [f"range(CASE WHEN {is_active} THEN {count} ELSE 1 END)", *active_lists]
    )
    builder.split_indexes.append(item_index)
    return items


def materialize_copies(builder: RecipeBuilder) -> None:
    """Turn repeated references to one row object into separate rows, as a directive that creates new rows does."""
    if builder.copy_count > 1:
        copy_count, builder.copy_count = builder.copy_count, 1
        unnest_rows(builder, f"range({copy_count})")
