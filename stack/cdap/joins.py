"""Parses the properties of a Joiner."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from stack.cdap.properties import (
    Properties,
    get_boolean_property,
    get_column,
    get_required_property,
    require_unique_names,
    split_list,
)
from stack.errors import FusionError, format_unknown_name
from stack.schema.cdap import get_cdap_storage_type
from stack.schema.types import Column, Schema


@dataclass(frozen=True)
class JoinerConfig:
    keys: dict[str, list[str]]  # each input's key columns; empty where the condition is an expression
    required_inputs: frozenset[str]
    selected_fields: list[tuple[str, str]]  # the source input and column of each column of `schema`
    schema: Schema
    null_keys_match: bool


def read_join(properties: Properties, inputs: Mapping[str, Schema]) -> JoinerConfig:
    if len(inputs) < 2:
        raise FusionError("a join needs at least two inputs")
    required_inputs = frozenset(
        _require_input(name, inputs) for name in split_list(properties.get("requiredInputs", ""))
    )
    selected_fields, columns = [], []
    for item in split_list(get_required_property(properties, "selectedFields")):
        reference, _, alias = item.partition(" as ")
        stage, input_column = _resolve_reference(reference, inputs)
        selected_fields.append((stage, input_column.name))
        columns.append(
            replace(
                input_column,
                name=alias.strip() or input_column.name,
                nullable=input_column.nullable or stage not in required_inputs,
            )
        )
    keys = {} if properties.get("conditionType", "").lower() == "advanced" else _parse_keys(properties, inputs)
    return JoinerConfig(
        keys,
        required_inputs,
        selected_fields,
        require_unique_names(tuple(columns)),
        get_boolean_property(properties, "joinNullKeys", default=True),
    )


def _parse_keys(properties: Properties, inputs: Mapping[str, Schema]) -> dict[str, list[str]]:
    keys: dict[str, list[str]] = {stage: [] for stage in inputs}
    for term in split_list(get_required_property(properties, "joinKeys"), "&"):
        sides = [_resolve_reference(side, inputs) for side in split_list(term, "=")]
        if sorted(stage for stage, _ in sides) != sorted(inputs):
            raise FusionError(f"the key '{term}' must name one column of each of {', '.join(inputs)}")
        if len({get_cdap_storage_type(key.type) for _, key in sides}) > 1:
            key_types = " and ".join(f"{stage}.{key.name} is {key.type}" for stage, key in sides)
            raise FusionError(f"keys must have the same type, but {key_types}")
        for stage, key in sides:
            keys[stage].append(key.name)
    return keys


def _require_input(name: str, inputs: Mapping[str, Schema]) -> str:
    if name not in inputs:
        raise FusionError(format_unknown_name("input", name, inputs))
    return name


def _resolve_reference(text: str, inputs: Mapping[str, Schema]) -> tuple[str, Column]:
    parts = split_list(text, ".")
    if len(parts) != 2:
        raise FusionError(f"'{text.strip()}' is not of the form input.column")
    return parts[0], get_column(inputs[_require_input(parts[0], inputs)], parts[1])
