"""Builders of the plugin configurations that the compiler emits, with properties that avoid the plugins' unsafe
defaults.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from fusion_runtime.contract.staged_schema import FILE_COLUMN, RULE_COLUMN, STAGE_COLUMN
from stack.cdap.graph import StageType
from stack.compiler.models import CompileTarget, TableName
from stack.compiler.staged_types import get_staged_schema
from stack.errors import FusionError
from stack.schema.cdap import to_cdap
from stack.schema.types import Schema
from stack.spec.stages import Artifact, Plugin

# These are ranges, so that one document is valid on Data Fusion 6.10 and later.
ARTIFACT_VERSIONS = {
    "cdap-data-pipeline": "[6.10.0,7.0.0)",
    "google-cloud": "[0.23.0,1.0.0)",
    "wrangler-transform": "[4.10.0,5.0.0)",
    "core-plugins": "[2.12.0,3.0.0)",
}
PLUGIN_ARTIFACTS = {
    "Wrangler": "wrangler-transform",
    **dict.fromkeys(
        ("GCSFile", "GCS", "GCSMove", "GCSDoneFileMarker", "BigQueryTable", "BigQueryExecute"), "google-cloud"
    ),
    **dict.fromkeys(
        ("File", "ErrorCollector", "Joiner", "GroupByAggregate", "Deduplicate", "Distinct", "Projection"),
        "core-plugins",
    ),
}
# The type of a raw stage that states none, by the section of the spec that holds it.
DEFAULT_STAGE_TYPES = {
    "sources": StageType.SOURCE,
    "steps": StageType.TRANSFORM,
    "sinks": StageType.SINK,
    "actions": StageType.ACTION,
}
_CORE_PLUGIN_TYPES = {
    "ErrorCollector": StageType.ERROR_TRANSFORM,
    "Joiner": StageType.JOINER,
    **dict.fromkeys(("GroupByAggregate", "Deduplicate", "Distinct"), StageType.AGGREGATOR),
}
_CONTENT_TYPES = {"json": "application/json", "csv": "text/csv"}


@dataclass(frozen=True)
class PluginConfig:
    name: str
    type: str
    properties: dict[str, str] = field(default_factory=dict)
    artifact: Artifact | None = None


def get_plugin_type(plugin: Plugin, default_type: str) -> str:
    return plugin.type or _CORE_PLUGIN_TYPES.get(plugin.name, default_type)


def build_raw_plugin(
    plugin: Plugin, default_type: str, schema: Schema = (), input_schema: str | None = None
) -> PluginConfig:
    schema_property = {"schema": to_cdap(schema, plugin.record)} if schema else {}
    if plugin.same_schema:
        if not input_schema:
            raise FusionError("'same_schema' needs an input whose schema is known")
        schema_property = {"schema": input_schema}
    return PluginConfig(
        plugin.name, get_plugin_type(plugin, default_type), schema_property | plugin.properties, plugin.artifact
    )


def build_parquet_source(target: CompileTarget, reference_name: str, path: str, schema: Schema) -> PluginConfig:
    properties = {"referenceName": reference_name, "project": target.project, "path": path, "format": "parquet"}
    return PluginConfig("GCSFile", StageType.SOURCE, properties | {"schema": to_cdap(schema)})


def build_text_source(target: CompileTarget, reference_name: str, path: str, schema: Schema) -> PluginConfig:
    source = build_parquet_source(target, reference_name, path, schema)
    return PluginConfig(source.name, source.type, source.properties | {"format": "text", "pathField": FILE_COLUMN})


def build_table_source(target: CompileTarget, reference_name: str, table: TableName, schema: Schema) -> PluginConfig:
    # A table that the stack does not create may be a view or an external table.
    view_properties = {
        "enableQueryingViews": "true",
        "viewMaterializationProject": target.project,
        "viewMaterializationDataset": target.staging_dataset,
    }
    return PluginConfig(
        "BigQueryTable",
        StageType.SOURCE,
        _build_table_properties(target, reference_name, table, schema) | view_properties,
    )


def build_staging_sink(target: CompileTarget, reference_name: str, table: TableName, schema: Schema) -> PluginConfig:
    write_properties = {
        "operation": "insert",
        "truncateTable": "false",
        "allowSchemaRelaxation": "false",
        "partitioningType": "NONE",
        "location": target.location,
    }
    return PluginConfig(
        "BigQueryTable",
        StageType.SINK,
        _build_table_properties(target, reference_name, table, get_staged_schema(schema)) | write_properties,
    )


def _build_table_properties(
    target: CompileTarget, reference_name: str, table: TableName, schema: Schema
) -> dict[str, str]:
    return {
        "referenceName": reference_name,
        "project": target.project,
        "datasetProject": table.project,
        "dataset": table.dataset,
        "table": table.table,
        # Without a bucket, the plugin creates one on every run, which requires much broader permissions.
        "bucket": target.temporary_bucket,
        "schema": to_cdap(schema),
    }


def build_file_sink(
    target: CompileTarget, reference_name: str, path: str, schema: Schema, format_: str, delimiter: str = ","
) -> PluginConfig:
    properties = {"referenceName": reference_name, "project": target.project, "path": path, "format": format_}
    if format_ == "csv":
        properties["writeHeader"] = "true"
        if delimiter != ",":
            properties |= {"format": "delimited", "delimiter": delimiter}
    if content_type := _CONTENT_TYPES.get(properties["format"]):
        properties["contentType"] = content_type
    return PluginConfig("GCS", StageType.SINK, properties | {"location": target.location, "schema": to_cdap(schema)})


def build_move_action(target: CompileTarget, source: str, destination: str) -> PluginConfig:
    properties = {"sourcePath": source, "destPath": destination, "recursive": "true", "overwrite": "true"}
    return PluginConfig(
        "GCSMove", StageType.ACTION, {"project": target.project, "location": target.location} | properties
    )


def build_query_action(target: CompileTarget, sql: str) -> PluginConfig:
    properties = {
        "project": target.project,
        "location": target.location,
        "sql": sql,
        "dialect": "standard",
        "mode": "interactive",
        "useCache": "false",
        "rowAsArguments": "false",
        "storeResults": "false",
    }
    return PluginConfig("BigQueryExecute", StageType.ACTION, properties)


def build_wrangler(directives: list[str], schema: Schema, on_error: str = "send-to-error-port") -> PluginConfig:
    properties = {
        "field": "*",
        "precondition": "false",
        "on-error": on_error,
        "directives": "\n".join(directives),
        "schema": to_cdap(schema),
    }
    return PluginConfig("Wrangler", StageType.TRANSFORM, properties)


def build_error_collector() -> PluginConfig:
    return PluginConfig(
        "ErrorCollector", StageType.ERROR_TRANSFORM, {"messageField": RULE_COLUMN, "stageField": STAGE_COLUMN}
    )


def build_projection(keep: list[str], rename: dict[str, str] | None = None) -> PluginConfig:
    rename_property = (
        {"rename": ",".join(f"{old_name}:{new_name}" for old_name, new_name in rename.items())} if rename else {}
    )
    return PluginConfig("Projection", StageType.TRANSFORM, {"keep": ",".join(keep)} | rename_property)


def build_joiner(
    keys: Iterable[Mapping[str, str]],
    outputs: Mapping[str, tuple[str, str]],
    required_stages: Sequence[str],
    *,
    null_keys_match: bool = False,
) -> PluginConfig:
    """Build a Joiner. Each of `keys` has a column by stage, and `outputs` has a (stage, column) by output name."""
    properties = {
        "joinKeys": " & ".join(" = ".join(f"{stage}.{column}" for stage, column in key.items()) for key in keys),
        "selectedFields": ",".join(f"{stage}.{column} as {name}" for name, (stage, column) in outputs.items()),
        "joinNullKeys": str(null_keys_match).lower(),
        "conditionType": "basic",
    }
    if required_stages:
        properties["requiredInputs"] = ",".join(required_stages)
    return PluginConfig("Joiner", StageType.JOINER, properties)


def build_aggregator(name: str, **properties: str) -> PluginConfig:
    return PluginConfig(name, StageType.AGGREGATOR, properties)
