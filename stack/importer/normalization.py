"""Normalizes a pipeline, so that a compiled spec can be compared with the export that it came from."""

import json
from typing import Any

from stack.cdap.graph import Stage, StageType
from stack.cdap.properties import split_list
from stack.importer.export import StudioExport

_LIST_PROPERTIES = ("groupByFields", "aggregates", "uniqueFields", "fields", "rename", "selectedFields")
_SET_PROPERTIES = ("keep", "requiredInputs")
_FORMATS_WITH_RECORD_NAMES = ("avro", "parquet", "orc")


def normalize_export(export: StudioExport) -> dict[str, Any]:
    """Return the normalized form of each stage. Pipelines with equal forms behave identically."""
    return {
        stage.name: (
            stage.plugin,
            stage.type,
            {source: export.ports.get((source, stage.name)) for source in stage.inputs},
            _normalize_properties(stage),
        )
        for stage in (*export.stages, *export.post_actions)
    }


def uses_record_name(stage: Stage) -> bool:
    """Return whether `stage` writes the schema's record name into files, where alone it has an effect."""
    format_hint = f"{stage.plugin} {stage.properties.get('format', '')}".lower()
    return stage.type == StageType.SINK and any(name in format_hint for name in _FORMATS_WITH_RECORD_NAMES)


def normalize_schema(text: str, stage: Stage) -> Any:
    try:
        schema = json.loads(text)
        return schema if uses_record_name(stage) else {key: schema[key] for key in schema.keys() - {"name"}}
    except ValueError, AttributeError, RecursionError:
        return text


def _normalize_properties(stage: Stage) -> dict[str, Any]:
    properties: dict[str, Any] = dict(stage.properties)
    if "schema" in properties:
        properties["schema"] = normalize_schema(properties["schema"], stage)
    if stage.plugin == "Wrangler":
        properties["directives"] = split_list(properties.get("directives", ""), "\n")
        properties.setdefault("on-error", "fail-pipeline")
    if stage.plugin in ("Joiner", "GroupByAggregate", "Deduplicate", "Distinct", "Projection"):
        properties |= {key: split_list(properties[key]) for key in _LIST_PROPERTIES if key in properties}
        properties |= {key: set(split_list(properties[key])) for key in _SET_PROPERTIES if key in properties}
    return properties
