"""Adds the error edge of each Wrangler stage, and the row counts for the reject threshold."""

from dataclasses import dataclass, replace

from fusion_runtime.contract.batch import BatchArgument
from fusion_runtime.contract.staged_schema import RULE_COLUMN, STAGE_COLUMN
from stack.compiler import plugins
from stack.compiler.builder import PipelineBuilder
from stack.compiler.models import TableName
from stack.compiler.recipes.directive_builders import build_set_column
from stack.compiler.recipes.type_conversion import get_safe_identifier, wrap_with_safe_identifier
from stack.schema.types import LONG, STRING, Column, Schema
from stack.spec.stages import INGESTED_KINDS

_ERROR_COLUMNS = (Column(RULE_COLUMN, STRING, nullable=False), Column(STAGE_COLUMN, STRING, nullable=False))
_NON_FINITE_COLUMN = Column("_non_finite", STRING)


@dataclass(frozen=True)
class StagedRejects:
    """The staging table of one stage's rejects."""

    staging_table: TableName
    schema: Schema  # the stage's input
    primary_source: str
    is_from_file: bool  # the input is an ingested source, so each row has its file and record number


def add_error_edges(builder: PipelineBuilder) -> list[StagedRejects]:
    staged_rejects = []
    ingested_sources = {source.name for source in builder.sources if source.kind in INGESTED_KINDS}
    for stage, (upstream, _) in builder.error_edge_inputs.items():
        input_schema = upstream.full_schema
        schema = input_schema + _ERROR_COLUMNS
        collector = builder.add_stage(
            builder.generate_unique_name(f"{stage}_rejects"), plugins.build_error_collector(), [stage], schema
        )
        name = builder.generate_unique_name(f"{collector}_file")
        attempt_prefix = f"{builder.name}/{BatchArgument.DAY.macro}/{BatchArgument.ATTEMPT.macro}"
        path = f"gs://{builder.target.errors_bucket}/{attempt_prefix}/{collector}"
        file_input, file_schema = _add_non_finite_filter(builder, collector, schema)
        sink = plugins.build_file_sink(builder.target, builder.get_reference_name(name), path, file_schema, "json")
        builder.add_stage(name, sink, [file_input], file_schema)
        if builder.publishes:
            staging_table = add_staging_sink(
                builder, builder.generate_unique_name(f"{collector}_table"), collector, schema
            )
            staged_rejects.append(
                StagedRejects(
                    staging_table,
                    input_schema,
                    upstream.primary_source,
                    is_from_file=upstream.stage in ingested_sources,
                )
            )
    return staged_rejects


def _add_non_finite_filter(builder: PipelineBuilder, collector: str, schema: Schema) -> tuple[str, Schema]:
    """Replace NaN and infinity with null and list them in `_non_finite`, because CDAP's JSON format throws on them.

    Return the input stage of the rejects file, and its schema.
    """
    float_columns = [column.name for column in schema if column.type.kind in ("float", "double")]
    if not float_columns:
        return collector, schema
    schema = (*(replace(column, nullable=True) for column in schema), _NON_FINITE_COLUMN)
    plugin = plugins.build_wrangler(build_non_finite_directives(float_columns), schema, "fail-pipeline")
    return builder.add_stage(builder.generate_unique_name(f"{collector}_finite"), plugin, [collector], schema), schema


def build_non_finite_directives(columns: list[str]) -> list[str]:
    list_column = _NON_FINITE_COLUMN.name
    directives = [build_set_column(list_column, "''")]
    for name in columns:
        cell = get_safe_identifier(name)
        is_finite = f"{cell} == null || !({cell}.isNaN() || {cell}.isInfinite())"
        entry = f"'{name}=' + ({cell}.isNaN() ? 'NaN' : ({cell} > 0 ? 'Infinity' : '-Infinity')) + ' '"
        directives += wrap_with_safe_identifier(
            name,
            [
                build_set_column(list_column, f"{is_finite} ? {list_column} : {list_column} + {entry}"),
                build_set_column(cell, f"{is_finite} ? {cell} : null"),
            ],
        )
    directives.append(build_set_column(list_column, f"{list_column} == '' ? null : {list_column}.trim()"))
    return directives


def add_row_counts(builder: PipelineBuilder) -> list[TableName]:
    """Add a row count for each source that can have rejects and that ingestion has not counted."""
    ingested_sources = {source.name for source in builder.sources if source.kind in INGESTED_KINDS}
    primary_sources = {
        upstream.primary_source: None for upstream, can_reject in builder.error_edge_inputs.values() if can_reject
    }
    tables = []
    for source_name in (source_name for source_name in primary_sources if source_name not in ingested_sources):
        # A direct source's lines are counted after the header and blank lines are removed.
        tables.append(_add_count(builder, source_name, builder.line_stages.get(source_name, source_name)))
    return tables


def add_lookup_counts(builder: PipelineBuilder) -> list[TableName]:
    return [_add_count(builder, stage, stage) for stage in dict.fromkeys(builder.lookup_stages)]


def _add_count(builder: PipelineBuilder, base_name: str, counted_stage: str) -> TableName:
    """Write the row count of `counted_stage` to a staging table, which is empty if the count is 0."""
    marker_schema = (Column("source", STRING),)
    count_schema = (*marker_schema, Column("records", LONG, nullable=False))
    marker = plugins.build_wrangler([build_set_column("source", "'all'")], marker_schema, "fail-pipeline")
    counter = plugins.build_aggregator("GroupByAggregate", groupByFields="source", aggregates="records:Count(*)")
    stage = builder.add_stage(builder.generate_unique_name(f"{base_name}_rows"), marker, [counted_stage], marker_schema)
    stage = builder.add_stage(builder.generate_unique_name(f"{base_name}_count"), counter, [stage], count_schema)
    return add_staging_sink(builder, builder.generate_unique_name(f"{base_name}_count_table"), stage, count_schema)


def add_staging_sink(builder: PipelineBuilder, name: str, stage: str, schema: Schema) -> TableName:
    staging_table = builder.get_staging_table(name)
    builder.add_stage(
        name,
        plugins.build_staging_sink(builder.target, builder.get_reference_name(name), staging_table, schema),
        [stage],
        schema,
    )
    return staging_table
