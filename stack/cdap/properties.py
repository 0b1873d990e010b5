"""Parses plugin properties, which are all strings, as CDAP does."""

from collections.abc import Mapping

from stack.errors import FusionError, format_unknown_name
from stack.schema.cdap import from_cdap
from stack.schema.types import Column, Schema, get_column_names

type Properties = Mapping[str, str]


def get_boolean_property(properties: Properties, name: str, default: bool = False) -> bool:
    return properties[name].lower() == "true" if name in properties else default


def get_required_property(properties: Properties, name: str) -> str:
    if not properties.get(name):
        raise FusionError(f"the property '{name}' is missing")
    return properties[name]


def split_list(text: str, separator: str = ",") -> list[str]:
    return [part.strip() for part in text.split(separator) if part.strip()]


def parse_pairs(properties: Properties, name: str) -> dict[str, str]:
    """Parse the property `name`, which has the form `a:b,c:d`."""
    values: dict[str, str] = {}
    for item in split_list(properties.get(name, "")):
        parts = split_list(item, ":")
        if len(parts) != 2:
            raise FusionError(f"'{item}' in '{name}' is not of the form column:value")
        if parts[0] in values:
            raise FusionError(f"'{name}' names the column '{parts[0]}' twice")
        values[parts[0]] = parts[1]
    return values


def parse_schema_property(properties: Properties) -> Schema | None:
    text = properties.get("schema", "")
    return from_cdap(text) if text and "${" not in text else None


def get_column(schema: Schema, name: str) -> Column:
    for candidate in schema:
        if candidate.name == name:
            return candidate
    raise FusionError(format_unknown_name("column", name, get_column_names(schema)))


def require_unique_names(schema: Schema) -> Schema:
    seen_names: set[str] = set()
    for name in get_column_names(schema):
        if name in seen_names:
            raise FusionError(f"two columns would be named '{name}'")
        seen_names.add(name)
    return schema
