"""Builds the CDAP JSON, in the format that Studio exports and imports."""

from typing import Any

from stack.cdap.graph import StageType
from stack.compiler.builder import PipelineBuilder, StageDefinition
from stack.compiler.plugins import ARTIFACT_VERSIONS, PLUGIN_ARTIFACTS, PluginConfig
from stack.schema.cdap import to_cdap
from stack.schema.types import Column, Schema
from stack.spec.stages import Artifact


def build_document(builder: PipelineBuilder, cdap_schedule: str | None) -> dict[str, Any]:
    spec = builder.spec
    studio_schemas = {
        name: to_cdap(definition.schema)
        for name, definition in builder.stages.items()
        if definition.schema and _is_serializable(definition.schema)
    }
    config = {
        "description": spec.description or builder.name,
        "engine": spec.engine,
        "resources": {"memoryMB": spec.compute.executor_memory_mb, "virtualCores": 1},
        "driverResources": {"memoryMB": spec.compute.driver_memory_mb, "virtualCores": 1},
        "properties": {},
        "stages": [_serialize_stage(stage, studio_schemas) for stage in builder.stages.values()],
        "connections": [
            _serialize_connection(builder, stage, source)
            for stage in builder.stages.values()
            for source in stage.inputs
        ],
        "postActions": [
            {"name": name, "plugin": _serialize_plugin(name, plugin)} for name, plugin in builder.post_actions.items()
        ],
        **({"schedule": cdap_schedule, "maxConcurrentRuns": 1} if cdap_schedule else {}),
    }
    return {
        "name": builder.name,
        "description": config["description"],
        "artifact": _serialize_artifact(Artifact(name="cdap-data-pipeline")),
        "config": config | spec.cdap,
    }


def _serialize_stage(stage: StageDefinition, studio_schemas: dict[str, str]) -> dict[str, Any]:
    # The server reads only the name and the plugin. Studio displays the schemas.
    return {
        "name": stage.name,
        "id": stage.name,
        "plugin": _serialize_plugin(stage.name, stage.plugin),
        "inputSchema": [
            {"name": name, "schema": studio_schemas[name]}
            for name in stage.inputs
            if name in studio_schemas and stage.plugin.type not in (StageType.ACTION, StageType.ERROR_TRANSFORM)
        ],
        "outputSchema": [{"name": "etlSchemaBody", "schema": studio_schemas.get(stage.name, "")}],
    }


def _serialize_plugin(label: str, plugin: PluginConfig) -> dict[str, Any]:
    artifact = plugin.artifact or (
        Artifact(name=PLUGIN_ARTIFACTS[plugin.name]) if plugin.name in PLUGIN_ARTIFACTS else None
    )
    artifact_entry = {"artifact": _serialize_artifact(artifact)} if artifact else {}
    return {
        "name": plugin.name,
        "type": str(plugin.type),
        "label": label,
        **artifact_entry,
        "properties": plugin.properties,
    }


def _serialize_artifact(artifact: Artifact) -> dict[str, str]:
    default_version = ARTIFACT_VERSIONS.get(artifact.name) if artifact.scope == "SYSTEM" else None
    return {
        "name": artifact.name,
        "version": artifact.version or default_version or "[0.0.0,1000.0.0)",
        "scope": artifact.scope,
    }


def _serialize_connection(builder: PipelineBuilder, stage: StageDefinition, source: str) -> dict[str, Any]:
    connection: dict[str, Any] = {"from": source, "to": stage.name}
    if source in stage.ports and builder.stages[source].plugin.type == StageType.CONDITION:
        connection["condition"] = stage.ports[source] == "true"
    elif source in stage.ports:
        connection["port"] = stage.ports[source]
    return connection


def _is_serializable(schema: Schema) -> bool:
    return all(
        column.type.kind != "other"
        and _is_serializable((Column(column.name, column.type.items),) if column.type.items else column.type.fields)
        for column in schema
    )
