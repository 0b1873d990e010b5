"""The reference tables of docs/spec.md, generated from the models."""

import json
from collections.abc import Iterator
from typing import Any

from stack.spec.pipeline import Spec

_TYPES = {"string": "string", "integer": "integer", "number": "number", "boolean": "boolean"}


def format_reference_tables() -> str:
    schema = Spec.model_json_schema()
    models = {"Spec": schema} | schema["$defs"]
    order = ["Spec"]
    for name in order:
        order += [reference for reference in dict.fromkeys(_iter_references(models[name])) if reference not in order]
    return "\n".join(line for name in order for line in _iter_table_lines(name, models[name]))


def _iter_references(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if "$ref" in node:
            yield node["$ref"].rpartition("/")[2]
        node = [value for key, value in node.items() if key != "$defs"]
    for child in node if isinstance(node, list) else ():
        yield from _iter_references(child)


def _iter_table_lines(name: str, model: dict[str, Any]) -> Iterator[str]:
    yield from (f"### {name}", "", model["description"], "", "| Key | Value | Default | Meaning |", "|---|---|---|---|")
    for key, field in model["properties"].items():
        default = field.get("default")
        default_text = f"`{json.dumps(default).strip(chr(34))}`" if default not in (None, "", [], {}) else ""
        default_text = "required" if key in model.get("required", ()) else default_text
        yield f"| `{key}` | {_format_value_type(field)} | {default_text} | {field['description']} |"
    yield ""


def _format_value_type(field: dict[str, Any]) -> str:
    if "$ref" in field:
        name = field["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if "anyOf" in field:
        options = [option for option in field["anyOf"] if option.get("type") != "null"]
        if [option.get("type") for option in options] == ["string", "number", "boolean"]:
            return "string"
        return " or ".join(map(_format_value_type, [option for option in options if "$ref" in option] or options))
    if "enum" in field:
        return " ".join(f"`{choice}`" for choice in field["enum"])
    if field.get("type") == "array":
        return "list" if field["items"].get("type") == "string" else f"list of {_format_value_type(field['items'])}"
    if field.get("type") == "object":
        child = field["additionalProperties"]
        return (
            f"{_format_value_type(child)} by name"
            if isinstance(child, dict) and any(_iter_references(child))
            else "mapping"
        )
    return _TYPES[field["type"]]
