"""The candidate representations of a stage in a spec, shortest first. The last, the raw stage, is always exact."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, get_args

from stack.cdap.graph import Stage, StageType
from stack.cdap.properties import parse_pairs, parse_schema_property, split_list
from stack.compiler.plugins import PLUGIN_ARTIFACTS
from stack.errors import FusionError
from stack.importer.export import StudioExport
from stack.importer.normalization import normalize_schema, uses_record_name
from stack.schema.cdap import to_cdap
from stack.schema.types import Column
from stack.spec.columns import MAX_COLUMN_COUNT, TypeName
from stack.spec.yaml_file import MAX_DEPTH

type Candidate = dict[str, Any]


def list_candidates(export: StudioExport, stage: Stage, default_type: str) -> list[Candidate]:
    plugin = _build_plugin(export, stage, default_type)
    columns = _build_columns(stage) if default_type in (StageType.SOURCE, StageType.TRANSFORM, StageType.SINK) else None
    candidates: list[Candidate] = []
    if default_type == StageType.TRANSFORM and "artifact" not in plugin:
        # If a property cannot be parsed, only the raw stage remains.
        with suppress(FusionError, KeyError, ValueError):
            candidates += _iter_shorthands(stage, columns)
    properties = {key: value for key, value in stage.properties.items() if key != "schema"}
    if "schema" in stage.properties and stage.inputs and default_type in (StageType.TRANSFORM, StageType.SINK):
        candidates.append({"plugin": plugin | {"same_schema": True} | _wrap_properties(properties)})
    if columns:
        record = {"record": json.loads(stage.properties["schema"]).get("name")} if uses_record_name(stage) else {}
        candidates.append({"plugin": plugin | record | _wrap_properties(properties), "columns": columns})
    return [*candidates, {"plugin": plugin | _wrap_properties(_inline_schema_json(stage))}]


def _build_plugin(export: StudioExport, stage: Stage, default_type: str) -> Candidate:
    plugin: Candidate = {"name": stage.plugin}
    # A step with no consumer needs an explicit type, or the compiler reports it as unused.
    if stage.type != default_type or (default_type == StageType.TRANSFORM and not export.list_consumers(stage.name)):
        plugin["type"] = stage.type
    artifact = export.artifacts.get(stage.name, {})
    if str(artifact.get("scope")).upper() == "USER" and artifact.get("name"):
        version = {"version": str(artifact["version"])} if artifact.get("version") else {}
        plugin["artifact"] = {"name": str(artifact["name"]), **version, "scope": "USER"}
    elif artifact.get("name") and artifact["name"] != PLUGIN_ARTIFACTS.get(stage.plugin):
        # A system plugin's version depends on the instance, so the export's version is dropped.
        plugin["artifact"] = {"name": str(artifact["name"])}
    return plugin


def _wrap_properties(properties: dict[str, Any]) -> Candidate:
    return {"properties": properties} if properties else {}


def _build_columns(stage: Stage) -> Candidate | None:
    """Return the stage's schema as `columns`, or None if they cannot represent it exactly."""
    try:
        schema = parse_schema_property(stage.properties) or ()
        if not 0 < len(schema) <= MAX_COLUMN_COUNT or any(
            column.type.kind not in get_args(TypeName) for column in schema
        ):
            return None
        is_exact = json.loads(to_cdap(schema))["fields"] == json.loads(stage.properties["schema"])["fields"]
    except FusionError:
        return None
    return {column.name: _build_column(column) for column in schema} if is_exact else None


def _build_column(column: Column) -> str | Candidate:
    decimal_keys = (
        {"precision": column.type.precision, "scale": column.type.scale} if column.type.kind == "decimal" else {}
    )
    extra_keys = decimal_keys | ({} if column.nullable else {"required": True})
    return {"type": column.type.kind, **extra_keys} if extra_keys else column.type.kind


def _inline_schema_json(stage: Stage) -> dict[str, Any]:
    text = stage.properties.get("schema", "")
    if isinstance(normalize_schema(text, stage), dict) and _measure_depth(schema := json.loads(text)) < MAX_DEPTH - 8:
        return stage.properties | {"schema": schema}
    return stage.properties


def _measure_depth(value: Any) -> int:
    level, depth = [value], 0
    while level := [
        child
        for node in level
        if isinstance(node, dict | list)
        for child in (node.values() if isinstance(node, dict) else node)
    ]:
        depth += 1
    return depth


def _iter_shorthands(stage: Stage, columns: Candidate | None) -> Iterator[Candidate]:
    properties = stage.properties
    match stage.plugin:
        case "Wrangler":
            recipe = "".join(f"{line}\n" for line in split_list(properties.get("directives", ""), "\n"))
            candidate: Candidate = {"wrangle": recipe or [], "on_error": properties.get("on-error", "fail-pipeline")}
            yield candidate
            if columns:
                yield candidate | {"columns": columns}
        case "GroupByAggregate":
            calls = dict(call.split(":", 1) for call in split_list(properties["aggregates"]))
            yield {"group_by": split_list(properties["groupByFields"]), "aggregate": calls}
        case "Distinct":
            yield {"distinct": split_list(properties["fields"])}
        case "Deduplicate":
            keep = {function.lower(): column for column, function in parse_pairs(properties, "filterOperation").items()}
            yield {"deduplicate": split_list(properties["uniqueFields"])} | ({"keep": keep} if keep else {})
        case "Projection":
            new_names = parse_pairs(properties, "rename")
            kept_names = split_list(properties["keep"])
            yield {"select": [f"{name} as {new_names[name]}" if name in new_names else name for name in kept_names]}
        case "Joiner":
            yield _build_join(stage)


def _build_join(stage: Stage) -> Candidate:
    keys = [
        dict(side.split(".") for side in split_list(term, "="))
        for term in split_list(stage.properties["joinKeys"], "&")
    ]
    selected_fields = [item.split(" as ") for item in split_list(stage.properties["selectedFields"])]
    required_inputs = split_list(stage.properties.get("requiredInputs", ""))
    first_input = next(iter(next(iter(keys), {})), "")
    join = {
        "type": "inner" if len(required_inputs) > 1 else "left" if required_inputs else "full",
        "keys": keys[0] if len(keys) == 1 else keys,
        "add": {
            output_name: reference
            for reference, output_name in selected_fields
            if reference != f"{first_input}.{output_name}"
        },
    }
    return {"join": join}
