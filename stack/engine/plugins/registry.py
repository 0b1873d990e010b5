"""The registry of the plugins that the engine implements."""

from collections.abc import Callable
from dataclasses import dataclass

from stack.cdap.aggregates import read_aggregates
from stack.cdap.graph import StageType
from stack.engine.plugins import (
    aggregators,
    bigquery,
    file_sink,
    file_source,
    gcs_actions,
    joiner,
    projection,
    wrangler,
)
from stack.engine.plugins.context import StageContext
from stack.engine.relation import Relation
from stack.errors import UnsupportedLocallyError
from stack.schema.types import Schema

STAGE_TYPES_WITHOUT_OUTPUT = (
    StageType.SINK,
    StageType.SPARK_SINK,
    StageType.ACTION,
    StageType.POST_ACTION,
    StageType.ALERT_PUBLISHER,
)


def _get_output_schema(stage_context: StageContext) -> Schema:
    return stage_context.output_schema


@dataclass(frozen=True)
class EnginePlugin:
    """The engine's implementation of one CDAP plugin."""

    run: Callable[[StageContext], Relation | None]
    # Called before any stage runs, on inputs that have a schema and no rows. It returns the output schema, if any.
    check: Callable[[StageContext], Schema | None] = _get_output_schema
    limitations: str = ""  # for the manual
    ignored_properties: frozenset[str] = frozenset()  # properties whose macros need no value


def _check_join(stage_context: StageContext) -> Schema:
    if stage_context.properties.get("conditionType", "").lower() == "advanced":
        raise UnsupportedLocallyError("conditionType 'advanced' is not supported, because it is Spark SQL")
    return stage_context.output_schema


def _check_group_by(stage_context: StageContext) -> Schema:
    for aggregate in read_aggregates(stage_context.properties, stage_context.input.schema):
        if aggregate.condition:
            aggregators.compile_condition(aggregate.condition, stage_context.input.schema)
    return stage_context.output_schema


def _create_properties_check(check_properties: Callable[..., object]) -> Callable[[StageContext], None]:
    def check_stage(stage_context: StageContext) -> None:
        check_properties(stage_context.properties)

    return check_stage


FILE_SOURCE = EnginePlugin(
    file_source.read_source,
    lambda stage_context: file_source.read_source_schema(stage_context.stage),
    "Not Avro, blob, `copyHeader` or `enableMultilineSupport`.",
)
_FILE_SINK = EnginePlugin(
    file_sink.write_files, _create_properties_check(file_sink.read_sink_format), "Not Avro or ORC. One part file."
)

PLUGINS: dict[tuple[str, str], EnginePlugin] = {
    ("GCSFile", StageType.SOURCE): FILE_SOURCE,
    ("File", StageType.SOURCE): FILE_SOURCE,
    ("BigQueryTable", StageType.SOURCE): EnginePlugin(
        bigquery.read_table, bigquery.check_table_source, "Not by partition."
    ),
    ("Wrangler", StageType.TRANSFORM): EnginePlugin(
        wrangler.run_wrangler,
        lambda stage_context: (
            wrangler.compile_stage_recipe(stage_context.properties, stage_context.input.schema).schema
        ),
        "See [Wrangler](wrangler.md). Not a precondition in SQL.",
    ),
    ("ErrorCollector", StageType.ERROR_TRANSFORM): EnginePlugin(wrangler.collect_errors),
    ("Projection", StageType.TRANSFORM): EnginePlugin(
        projection.project_columns, projection.check_projection, "Not conversions to or from bytes."
    ),
    ("Joiner", StageType.JOINER): EnginePlugin(joiner.join_inputs, _check_join, "Not `advanced` conditions."),
    ("GroupByAggregate", StageType.AGGREGATOR): EnginePlugin(aggregators.group_rows, _check_group_by),
    ("Deduplicate", StageType.AGGREGATOR): EnginePlugin(aggregators.deduplicate_rows),
    ("Distinct", StageType.AGGREGATOR): EnginePlugin(aggregators.select_distinct_rows),
    ("GCS", StageType.SINK): _FILE_SINK,
    ("File", StageType.SINK): _FILE_SINK,
    ("BigQueryTable", StageType.SINK): EnginePlugin(
        bigquery.write_table, _create_properties_check(bigquery.read_table_id), "Not `partitionFilter`."
    ),
    ("Trash", StageType.SINK): EnginePlugin(lambda stage_context: None),
    ("BigQueryExecute", StageType.ACTION): EnginePlugin(
        bigquery.execute_sql, bigquery.check_sql, "Not scripting, legacy SQL or a destination table."
    ),
    ("GCSMove", StageType.ACTION): EnginePlugin(
        gcs_actions.move_objects, _create_properties_check(gcs_actions.check_move), "Not patterns."
    ),
    ("GCSDoneFileMarker", StageType.POST_ACTION): EnginePlugin(gcs_actions.create_done_marker),
}
