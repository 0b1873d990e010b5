"""Synthetic Studio exports, and the assertion that an imported export compiles to an equivalent pipeline."""

import json
from collections import Counter

from stack.compiler.project import check_project, compile_pipeline
from stack.importer.converter import import_export, save_spec
from stack.importer.export import read_export
from stack.spec.yaml_file import read_yaml


def build_schema(name="record", /, **fields):
    return json.dumps({"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]})


PEOPLE_SCHEMA = build_schema("output", id=["long", "null"], name=["string", "null"])


def build_stage(name, plugin, plugin_type, /, **properties):
    editor_keys = {
        "$$hashKey": "object:1",
        "_uiPosition": {"left": "1px"},
        "outputSchema": properties.get("schema", ""),
    }
    return {
        "name": name,
        "plugin": {"name": plugin, "type": plugin_type, "label": name, "properties": properties},
        **editor_keys,
    }


def build_source(name="in", **properties):
    return build_stage(name, "File", "batchsource", **{"path": "/in", "schema": PEOPLE_SCHEMA} | properties)


def build_sink(name="out", **properties):
    return build_stage(name, "File", "batchsink", **{"path": "/out", "format": "json"} | properties)


def build_wrangler(name="w", **properties):
    return build_stage(
        name, "Wrangler", "transform", **{"field": "*", "precondition": "false", "schema": PEOPLE_SCHEMA} | properties
    )


def build_export(*stages, edges=None, **config):
    """Build an export whose `stages` are connected by `edges`, or in sequence by default."""
    edges = [(a["name"], b["name"]) for a, b in zip(stages, stages[1:], strict=False)] if edges is None else edges  # noqa: RUF007
    connections = [{"from": edge[0], "to": edge[1], **(edge[2] if edge[2:] else {})} for edge in edges]
    config = {"stages": list(stages), "connections": connections, "engine": "spark", **config}
    return {"name": "p", "artifact": {"name": "cdap-data-pipeline", "version": "6.9.1"}, "config": config}


def normalize_document(document, defaults):
    """Normalize `document` independently of the importer's normalization, so that each verifies the other."""
    config = document.get("config", document)
    stages = {}
    for stage in (*config["stages"], *config.get("postActions", ())):
        plugin = stage["plugin"]
        properties = defaults.get(f"{plugin['name']}-{plugin['type']}", {}) | plugin["properties"]
        properties = {
            k: v for k, v in properties.items() if k not in ("workspaceId", "preconditionSQL") and v is not None
        }
        if properties.get("schema", "").startswith("{"):
            properties["schema"] = json.loads(properties["schema"])["fields"]
        if plugin["name"] == "Wrangler":
            properties.setdefault("on-error", "fail-pipeline")
            properties["directives"] = [
                line.strip() for line in properties.get("directives", "").split("\n") if line.strip()
            ]
        if plugin["name"] == "Joiner":
            properties.setdefault("conditionType", "basic")
        stages[stage["name"]] = plugin["name"], plugin["type"], properties
    edges = Counter((c["from"], c["to"], c.get("port"), c.get("condition")) for c in config["connections"])
    return stages, edges, config.get("engine", "mapreduce")


def assert_round_trip(directory, document, defaults=None):
    imported_spec = import_export(read_export(document, "p"))
    path = save_spec(imported_spec, directory)

    assert imported_spec.name in check_project(directory)
    assert normalize_document(
        compile_pipeline(directory, imported_spec.name).document, defaults or {}
    ) == normalize_document(document, defaults or {})
    return read_yaml(path).data
