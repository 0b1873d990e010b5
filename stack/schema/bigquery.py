"""Conversion of schemas to the representation of BigQuery's API."""

from typing import Any

from stack.schema.types import SCALARS, Column, Schema, Type


def get_bigquery_type(type_: Type) -> str:
    if type_.items:
        return get_bigquery_type(type_.items)
    if type_.kind == "record":
        return "RECORD"
    if type_.kind == "decimal" and (type_.scale > 9 or type_.precision - type_.scale > 29):
        return "BIGNUMERIC"
    return SCALARS[type_.kind].bigquery


def to_bigquery(schema: Schema) -> list[dict[str, Any]]:
    return [_build_field(column) for column in schema]


def _build_field(column: Column) -> dict[str, Any]:
    # Never REQUIRED: adding such a column, or requiring one, would replace the table.
    mode = "REPEATED" if column.type.items else "NULLABLE"
    field: dict[str, Any] = {"name": column.name, "type": get_bigquery_type(column.type), "mode": mode}
    if nested_fields := (column.type.items or column.type).fields:
        field["fields"] = to_bigquery(nested_fields)
    if column.description:
        field["description"] = column.description
    return field
