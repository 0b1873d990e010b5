"""Normalizes a pipeline's JSON for comparison, and builds the outline that a preview shows."""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from stack.resources.cdap.provider import redact_secrets

type JsonObject = dict[str, Any]

_EDITOR_SETTINGS = {"comments", "numOfRecordsPreview", "rangeRecordsPreview", "preview", "__ui__"}
_DEFAULT_RESOURCES = {"memoryMB": 1024, "virtualCores": 1}
_DEFAULT_SETTINGS = {
    "stageLoggingEnabled": True,
    "processTimingEnabled": True,
    "pushdownEnabled": False,
    "resources": _DEFAULT_RESOURCES,
    "driverResources": _DEFAULT_RESOURCES,
    "clientResources": _DEFAULT_RESOURCES,
}


def normalize_pipeline(document: JsonObject) -> JsonObject:
    """Return `document` without what the server ignores: layout, labels, order, defaults and schema formatting."""
    config = dict(document["config"])
    targets = defaultdict(list)
    for edge in config.pop("connections", None) or ():
        branch = "".join(
            f" ({key} {_format_value(edge[key])})" for key in ("port", "condition") if edge.get(key) is not None
        )
        targets[edge["from"]].append(edge["to"] + branch)
    stages = {
        stage["name"]: _normalize_stage(stage) | {"to": sorted(targets[stage["name"]])}
        for stage in config.pop("stages", None) or ()
    }
    # Post-actions run in the order of their list.
    post_actions = [
        _normalize_stage(action) | {"name": action["name"]} for action in config.pop("postActions", None) or ()
    ]
    if not config.get("schedule"):
        config.pop("maxConcurrentRuns", None)
    settings = {
        key: value
        for key, value in config.items()
        if key not in _EDITOR_SETTINGS and value not in (None, "", [], {}, _DEFAULT_SETTINGS.get(key))
    }
    return {"artifact": _format_artifact(document), "settings": settings, "stages": stages, "postActions": post_actions}


def build_outline(document: JsonObject) -> JsonObject:
    """Return a readable form of `document` for previews.

    Pulumi shows only the changed keys, and only the changed lines of a string, so each column is on its own line.
    """
    normalized_pipeline = normalize_pipeline(document)
    stages = normalized_pipeline["stages"] | {
        f"{action['name']} (afterwards)": action for action in normalized_pipeline["postActions"]
    }
    stage_outlines = {name: _build_stage_outline(stage) for name, stage in stages.items()}
    return {
        "artifact": normalized_pipeline["artifact"],
        "settings": redact_secrets(_flatten_settings(normalized_pipeline["settings"])),
        "stages": stage_outlines,
    }


def _format_artifact(element: JsonObject) -> str:
    artifact = element.get("artifact") or {}
    return " ".join(filter(None, [artifact.get("name"), artifact.get("version"), artifact.get("scope", "").upper()]))


def _normalize_stage(stage: JsonObject) -> JsonObject:
    plugin = stage["plugin"]
    properties = {
        name: _format_value(value) for name, value in (plugin.get("properties") or {}).items() if value is not None
    }
    if "schema" in properties:
        properties["schema"] = _format_columns(properties["schema"])
    return {"plugin": f"{plugin['name']} {plugin['type']} {_format_artifact(plugin)}".strip(), "properties": properties}


def _build_stage_outline(stage: JsonObject) -> JsonObject:
    properties = redact_secrets(stage["properties"])
    return {"plugin": stage["plugin"], "to": ", ".join(stage.get("to", ())), "properties": properties}


def _format_value(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def _format_columns(schema: str) -> str:
    """Format `schema` with one line per column. A value that is not a record schema, such as a macro, is unchanged."""
    try:
        return "".join(
            f"{column['name']} {_format_avro_type(column['type'])}\n" for column in json.loads(schema)["fields"]
        )
    except ValueError, TypeError, KeyError:
        return schema


def _format_avro_type(avro_type: Any) -> str:
    if isinstance(avro_type, list):
        return " or ".join(sorted(map(_format_avro_type, avro_type), key=lambda name: name == "null"))
    if isinstance(avro_type, dict) and "logicalType" in avro_type:
        parameters = f"({avro_type['precision']},{avro_type.get('scale', 0)})" if "precision" in avro_type else ""
        return f"{avro_type['logicalType']}{parameters}"
    return _format_value(avro_type)


def _flatten_settings(settings: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat_settings: dict[str, str] = {}
    for key, value in settings.items():
        flat_settings |= (
            _flatten_settings(value, f"{prefix}{key}.")
            if isinstance(value, dict)
            else {prefix + key: _format_value(value)}
        )
    return flat_settings
