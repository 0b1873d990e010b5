"""GroupByAggregate, Deduplicate and Distinct."""

from stack.cdap.aggregates import Aggregate, read_aggregates, read_selection
from stack.cdap.properties import get_required_property, split_list
from stack.cdap.schemas import get_listed_columns
from stack.engine.errors import build_error_sql
from stack.engine.plugins.context import StageContext
from stack.engine.plugins.value_encoding import from_physical_value, get_physical_type, to_physical_value
from stack.engine.plugins.wrangler import build_recipe_query
from stack.engine.relation import Relation, build_select
from stack.errors import UnsupportedLocallyError
from stack.schema.duckdb import get_duckdb_type
from stack.schema.types import Schema, Type, get_column_names
from stack.wrangler.codegen.recipe_builder import RowStatus
from stack.wrangler.java.numbers import wrap_integer
from stack.wrangler.java.strings import get_length
from stack.wrangler.recipe import CompiledRecipe, compile_recipe

# {x} is the column, {n} the column as a double, and {rows} the FILTER clause of the aggregate's condition.
_VARIANCE_TEMPLATE = (
    "CASE WHEN min({n}) {rows} = max({n}) {rows} AND isfinite(max({n}) {rows}) THEN 0 "
    "WHEN count({n}) {rows} > 0 THEN greatest(avg({n} * {n}) {rows} - pow(avg({n}) {rows}, 2), 0) END"
)
_CONCAT_TEMPLATE = (
    "coalesce(invoke(lambda v: array_to_string(ITEMS, ', '), [t FOR t IN list({x}) {rows} IF t IS NOT NULL]), '')"
)
_AGGREGATE_TEMPLATES = {
    "Count": "count({x}) {rows}",
    "CountNulls": "count(*) - count({x})",
    "CountDistinct": "count(DISTINCT {x}) {rows} + (count(*) {rows} > count({x}) {rows})::INTEGER",
    "Max": "max({x}) {rows}",
    "Min": "min({x}) {rows}",
    # Java's running mean stays finite where the sum does not.
    "Avg": "if(isinf(avg({n}) {rows}), avg({n} / 2 ** 64) {rows} * 2 ** 64, avg({n}) {rows})",
    "Variance": _VARIANCE_TEMPLATE,
    "Stddev": f"sqrt({_VARIANCE_TEMPLATE})",
    "SumOfSquares": "coalesce(sum({n} * {n}) {rows}, 0)",
    "CorrectedSumOfSquares": "coalesce(sum({n} * {n}) {rows} - pow(sum({n}) {rows}, 2) / count({n}) {rows}, 0)",
    "First": "first({x})",
    "Last": "last({x})",
    "Any": "first({x}) {rows}",
    "CollectList": "coalesce(list({x}) {rows}, [])",
    "CollectSet": "coalesce(list(DISTINCT {x}) {rows}, [])",
    # Java adds no separator while its buffer is empty.
    "Concat": _CONCAT_TEMPLATE.replace("ITEMS", "v[list_position([t = '' FOR t IN v], false):]"),
    "ConcatDistinct": _CONCAT_TEMPLATE.replace("ITEMS", "list_filter(v, lambda t, i: list_position(v, t) = i)"),
    "LongestString": "arg_max({x}, {length}) {rows}",
    "ShortestString": "arg_min({x}, {length}) {rows}",
    "LogicalAnd": "coalesce(bool_and({x}) {rows}, true)",
    "LogicalOr": "coalesce(bool_or({x}) {rows}, false)",
}


def group_rows(stage_context: StageContext) -> Relation:
    source = stage_context.input
    keys = [
        source.get_column_sql(name)
        for name in split_list(get_required_property(stage_context.properties, "groupByFields"))
    ]
    aggregates = read_aggregates(stage_context.properties, source.schema)
    conditions = list(dict.fromkeys(aggregate.condition for aggregate in aggregates if aggregate.condition))
    aggregate_expressions = [
        _build_aggregate(
            aggregate,
            source,
            f"FILTER ({_format_condition_alias(conditions.index(aggregate.condition))})" if aggregate.condition else "",
        )
        for aggregate in aggregates
    ]
    from_sql = (
        f"{_add_condition_columns(stage_context, source, conditions)} GROUP BY {', '.join(keys)} "
        f"ORDER BY {', '.join(keys)}"
    )
    return stage_context.materialize(
        build_select([*keys, *aggregate_expressions], from_sql), stage_context.output_schema
    )


def _format_condition_alias(index: int) -> str:
    return f"_condition{index}"


def compile_condition(condition: str, schema: Schema) -> CompiledRecipe:
    """Compile an aggregate's JEXL `condition` as a one-directive Wrangler recipe."""
    recipe = compile_recipe(f"filter-row exp:{{{condition}}} false", schema)
    if recipe.unsupported_lines:
        raise UnsupportedLocallyError(f"in the condition '{condition}', {recipe.unsupported_lines[0][1]}")
    return recipe


def _add_condition_columns(stage_context: StageContext, source: Relation, conditions: list[str]) -> str:
    """Return the SQL of `source` with an added boolean column for each condition."""
    sql = source.sql
    for index, condition in enumerate(conditions):
        condition_aliases = [_format_condition_alias(earlier_index) for earlier_index in range(index)]
        recipe = compile_condition(condition, source.schema)
        query = build_recipe_query(stage_context.db, recipe, Relation(sql, source.schema), condition_aliases)
        input_columns = [f"i{column_index} AS c{column_index}" for column_index in range(len(source.schema))]
        condition_error = build_error_sql(f"the condition '{condition}' is not true or false for every row")
        condition_sql = (
            f"CASE WHEN status >= {RowStatus.REJECTED:d} THEN {condition_error} "
            f"ELSE status = {RowStatus.VALID:d} END AS {_format_condition_alias(index)}"
        )
        sql = f"(SELECT {', '.join([*input_columns, *condition_aliases, condition_sql])} FROM ({query.sql}))"
    return sql


def _build_aggregate(aggregate: Aggregate, source: Relation, filter_sql: str) -> str:
    if aggregate.input is None:
        # CountIf(*) counts a column called *, which no row has.
        return "0::BIGINT" if aggregate.condition else "count(*)"
    column_sql, type_ = source.get_column_sql(aggregate.input.name), aggregate.input.type
    if aggregate.function == "Sum":
        aggregate_sql = _build_sum(column_sql, type_, filter_sql)
    elif aggregate.function == "Min" and type_.kind in ("float", "double"):
        # Java's minimum is NaN if any value is. DuckDB sorts NaN last.
        aggregate_sql = (
            f"CASE WHEN isnan(max({column_sql}) {filter_sql}) THEN 'NaN'::DOUBLE "
            f"ELSE min({column_sql}) {filter_sql} END"
        )
    else:
        aggregate_sql = _AGGREGATE_TEMPLATES[aggregate.function].format(
            x=column_sql,
            n=f"{to_physical_value(column_sql, type_)}::DOUBLE",
            rows=filter_sql,
            length=get_length(column_sql),
        )
    return f"CAST({aggregate_sql} AS {get_duckdb_type(aggregate.output.type)})"


def _build_sum(column_sql: str, type_: Type, filter_sql: str) -> str:
    sum_sql = f"sum({to_physical_value(column_sql, type_)}) {filter_sql}"
    if type_.kind == "double":
        return sum_sql
    if type_.kind == "float":
        return f"coalesce(TRY_CAST({sum_sql} AS FLOAT), {sum_sql} * 'Infinity'::DOUBLE)"
    # Java's sums wrap around.
    return from_physical_value(wrap_integer(sum_sql, get_physical_type(type_)), type_)


def deduplicate_rows(stage_context: StageContext) -> Relation:
    source = stage_context.input
    keys_sql = ", ".join(
        map(
            source.get_column_sql,
            get_column_names(get_listed_columns(stage_context.properties, "uniqueFields", source.schema)),
        )
    )
    order_sql = "position"
    if selection := read_selection(stage_context.properties, source.schema):
        column_sql = source.get_column_sql(selection[0].name)
        # On a tie Java keeps the later row, unless both values are null.
        tie_breaker_sql = f"NULLS LAST, CASE WHEN {column_sql} IS NULL THEN position ELSE -position END"
        orders_by_function = {
            "max": f"{column_sql} DESC {tie_breaker_sql}",
            "min": f"{column_sql} {tie_breaker_sql}",
            "any": f"{column_sql} IS NULL, position",
            "last": "-position",
        }
        order_sql = orders_by_function.get(selection[1], order_sql)
    numbered_query = f"(SELECT *, row_number() OVER () AS position FROM {source.sql})"
    from_sql = (
        f"{numbered_query} QUALIFY row_number() OVER (PARTITION BY {keys_sql} ORDER BY {order_sql}) = 1 "
        f"ORDER BY position"
    )
    return stage_context.db.materialize(build_select(source.column_aliases, from_sql), source.schema)


def select_distinct_rows(stage_context: StageContext) -> Relation:
    source, schema = stage_context.input, stage_context.output_schema
    return stage_context.db.materialize(
        build_select(map(source.get_column_sql, get_column_names(schema)), f"{source.sql} GROUP BY ALL ORDER BY ALL"),
        schema,
    )
