"""Formats a spec as readable YAML, and generates the JSON Schema that its first line refers editors to."""

import io
import json
import re
import textwrap
from collections.abc import Sequence
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString, SingleQuotedScalarString

from stack.spec.pipeline import Spec
from stack.spec.yaml_file import parse_plain_scalar

SCHEMA_FILE = "pipeline.schema.json"
_MAX_FLOW_STYLE_LENGTH = 90


def format_json_schema() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | Spec.model_json_schema()
    return json.dumps(schema, indent=1) + "\n"


def format_spec(data: dict[str, Any], warnings: Sequence[str] = ()) -> str:
    comments = [f"# yaml-language-server: $schema=../{SCHEMA_FILE}"]
    for warning in warnings:
        printable_text = "".join(character if character.isprintable() else " " for character in warning)
        comments.append(textwrap.fill(printable_text, 118, initial_indent="# Note: ", subsequent_indent="#   "))
    return "\n".join([*comments, format_yaml(data)])


def format_yaml(data: dict[str, Any]) -> str:
    buffer, yaml = io.StringIO(), YAML()
    yaml.width = 1_000_000
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(CommentedMap((key, _apply_style(value, key)) for key, value in data.items()), buffer)
    return buffer.getvalue()


def _apply_style(value: Any, key: Any = None) -> Any:
    if isinstance(value, str):
        return _apply_scalar_style(value)
    if not isinstance(value, dict | list):
        return value
    node: CommentedMap | CommentedSeq
    if isinstance(value, dict):
        node = CommentedMap((name, _apply_style(item, name)) for name, item in value.items())
    else:
        node = CommentedSeq(map(_apply_style, value))
    uses_block_style = key in (
        "columns",
        "properties",
        "sources",
        "steps",
        "sinks",
        "actions",
        "fields",
        "report",
        "expect",
    )
    if (
        len(representation := repr(value)) <= _MAX_FLOW_STYLE_LENGTH
        and not uses_block_style
        and not re.search(r"\\n|'(columns|properties)'", representation)
    ):
        node.fa.set_flow_style()
    return node


def _apply_scalar_style(text: str) -> object:
    lines = text.split("\n")
    if not all(line.isprintable() for line in lines) or (len(lines) > 1 and text[0] in " \n"):
        return DoubleQuotedScalarString(text)
    if len(lines) > 1:
        return LiteralScalarString(text)
    return text if isinstance(parse_plain_scalar(text), str) else SingleQuotedScalarString(text)
