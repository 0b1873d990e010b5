"""The Wrangler plugin, and the ErrorCollector plugin that receives its rejected rows."""

from collections.abc import Sequence
from functools import lru_cache

from stack.cdap.properties import Properties, parse_schema_property
from stack.cdap.schemas import ERROR_FIELDS
from stack.engine.database import Database
from stack.engine.plugins.context import StageContext
from stack.engine.relation import Relation, build_select
from stack.errors import DataError, FusionError, UnsupportedLocallyError
from stack.schema.types import Schema, get_column_names
from stack.sql.duckdb import quote_identifier, quote_literal
from stack.wrangler.codegen.recipe_builder import RowStatus
from stack.wrangler.recipe import CompiledRecipe, RecipeQuery, compile_recipe

# Rejected rows are read five times. Above this count, it is faster to copy them to their own table first.
_MATERIALIZE_REJECTS_THRESHOLD = 1_000_000
# Above this row count, checking whether a recipe passes every row unchanged costs less than copying the rows.
_PASSTHROUGH_CHECK_THRESHOLD = 100_000
_DEFAULT_STRATEGY_ARGUMENT = "wrangler.error.strategy.default"  # a runtime argument

# A stage is compiled when it is checked and again when it runs, and data tests run it many times.
_compile_cached = lru_cache(maxsize=64)(compile_recipe)


def compile_stage_recipe(properties: Properties, schema: Schema) -> CompiledRecipe:
    if properties.get("expressionLanguage", "jexl").lower() == "sql":
        raise UnsupportedLocallyError("its precondition is in Spark's SQL")
    declared_schema = parse_schema_property(properties)
    if declared_schema is None:
        raise FusionError("the property 'schema' is missing")
    recipe = _compile_cached(
        properties.get("directives", ""),
        schema,
        declared_schema,
        strict=False,
        field=properties.get("field") or "*",
        precondition=properties.get("precondition") or "false",
    )
    if recipe.unsupported_lines:
        raise UnsupportedLocallyError("; ".join(f"line {line}: {reason}" for line, reason in recipe.unsupported_lines))
    return recipe


def build_recipe_query(
    db: Database, recipe: CompiledRecipe, source: Relation, passthrough_columns: Sequence[str] = ()
) -> RecipeQuery:
    """Return the query of `recipe` over `source`. Its `passthrough_columns` are returned too, under their own names."""
    if len({name.lower() for name in get_column_names(source.schema)}) < len(source.schema):
        raise UnsupportedLocallyError("two of its input's columns differ only in letter case")
    columns = (f"c{index} AS {quote_identifier(name)}" for index, name in enumerate(get_column_names(source.schema)))
    with db.translate_errors():
        return recipe.build_query(
            db.connection,
            f"(SELECT {', '.join([*columns, *passthrough_columns])} FROM {source.sql})",
            passthrough_columns,
        )


def run_wrangler(context: StageContext) -> Relation:
    db, source, counts = context.db, context.input, context.metrics
    recipe = compile_stage_recipe(context.properties, source.schema)
    source = db.prepare_recipe_input((context.stage.name, source.schema), source)
    if source.row_count is None and recipe.needs_data:
        source = db.materialize(source.sql, source.schema)
    query = build_recipe_query(db, recipe, source)
    if source.row_count is None and query.splits_rows:
        source = db.materialize(source.sql, source.schema)
        query = build_recipe_query(db, recipe, source)
    original_input = context.input  # not `source`, whose table is reserved for this recipe
    may_pass_through = query.input_indexes and (original_input.row_count or 0) > _PASSTHROUGH_CHECK_THRESHOLD
    if may_pass_through and not db.fetch_all(
        f"SELECT 1 FROM ({query.sql}) WHERE status != {RowStatus.VALID:d} LIMIT 1"
    ):
        return Relation(
            build_select((f"c{index}" for index in query.input_indexes), original_input.sql),
            query.schema,
            original_input.row_count,
        )

    outputs = [f"o{index}" for index in range(len(query.schema))]
    cells = ", ".join(f"i{index} := i{index}" for index in range(len(source.schema)))
    # A null list uses no memory, unlike a null struct, so only rejected rows store their input cells.
    reject_sql = f"CASE WHEN status >= {RowStatus.REJECTED:d} THEN [struct_pack(message := message, {cells})] END"
    table = db.materialize(
        f"(SELECT {', '.join(outputs)}, status::TINYINT AS status, {reject_sql} AS reject FROM ({query.sql}))", ()
    ).sql

    count_by_status = dict(db.fetch_all(f"SELECT status, count(*) FROM {table} GROUP BY status"))
    counts.input_count = sum(count_by_status.values()) if source.row_count is None else source.row_count
    counts.filtered_count = count_by_status.get(RowStatus.FILTERED, 0)
    counts.rejected_count = count_by_status.get(RowStatus.REJECTED, 0) + count_by_status.get(RowStatus.FAILED, 0)
    rejects = f"(SELECT status, unnest(reject) AS reject FROM {table}{'' if counts.rejected_count else ' LIMIT 0'})"
    if counts.rejected_count > _MATERIALIZE_REJECTS_THRESHOLD:
        rejects = db.materialize(rejects, ()).sql
    if counts.rejected_count:
        counts.rejected_counts_by_rule = dict(
            db.fetch_all(f"SELECT reject.message, count(*) FROM {rejects} GROUP BY 1 ORDER BY 2 DESC, 1")
        )

    strategy = context.properties.get("on-error") or context.run_context.arguments.get(_DEFAULT_STRATEGY_ARGUMENT)
    strategy = (strategy or "fail-pipeline").lower()
    if strategy == "fail-pipeline" and counts.rejected_counts_by_rule:
        hint = f" by default (try --arg {_DEFAULT_STRATEGY_ARGUMENT}=send-to-error-port)"
        default_hint = "" if context.properties.get("on-error") else hint
        raise DataError(
            f"a row was rejected, and 'on-error' is fail-pipeline{default_hint}: "
            f"{next(iter(counts.rejected_counts_by_rule))}"
        )
    sent_count = counts.rejected_count
    if strategy != "send-to-error-port" and RowStatus.FAILED in count_by_status:
        sent_count -= count_by_status[RowStatus.FAILED]
        rejects += f" WHERE status = {RowStatus.REJECTED:d}"
        counts.note = (
            f"{count_by_status[RowStatus.FAILED]:,} failed rows reach no error stage, since 'on-error' is {strategy}"
        )
    errors = (
        f"(SELECT {', '.join(f'reject.i{index} AS c{index}' for index in range(len(source.schema)))}, "
        f"reject.message AS message, (status = {RowStatus.REJECTED:d})::INTEGER AS code, "
        f"{quote_literal(context.stage.name)} AS stage FROM {rejects})"
    )
    valid_rows_sql = build_select(outputs, f"{table} WHERE status = {RowStatus.VALID:d}")
    return Relation(
        valid_rows_sql,
        query.schema,
        count_by_status.get(RowStatus.VALID, 0),
        Relation(errors, source.schema, sent_count),
    )


def collect_errors(context: StageContext) -> Relation:
    errors = context.input
    added_columns = [key.removesuffix("Field") for key in ERROR_FIELDS if context.properties.get(key)]
    return Relation(
        build_select([*errors.column_aliases, *added_columns], errors.sql), context.output_schema, errors.row_count
    )
