"""Conversion between schemas and CDAP's schema JSON."""

import json
from typing import Any

from stack.errors import FusionError
from stack.schema.types import SCALARS, Column, Schema, Type, create_array_type, create_decimal_type

_KINDS_BY_CDAP_TYPE = {mapping.cdap_logical or mapping.cdap: kind for kind, mapping in SCALARS.items()} | {
    "time-millis": "time",
    "timestamp-millis": "timestamp",
}


def to_cdap(schema: Schema, name: str = "record") -> str:
    """Serialize `schema` as the value of a plugin's `schema` property."""
    record = _serialize_record(schema, name)
    # A nested record with the outer one's name would be read as a reference to it.
    while f'"record", "name": {json.dumps(record["name"])}' in json.dumps(record["fields"]):
        record["name"] += "_"
    return json.dumps(record, separators=(",", ":"))


def from_cdap(text: str) -> Schema:
    try:
        return _parse_columns(json.loads(text))
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise FusionError(f"invalid CDAP record schema: {text[:80]}") from error


def get_cdap_storage_type(type_: Type) -> str:
    """Return the physical type in which CDAP stores the values, such as `int` for a date."""
    return SCALARS[type_.kind].cdap if type_.kind in SCALARS else type_.kind


def _serialize_record(schema: Schema, name: str) -> dict[str, Any]:
    fields = []
    for column in schema:
        cdap_type = _serialize_type(column.type, f"{name}_{column.name}")
        # Null goes last: Wrangler converts by a union's first branch.
        fields.append({"name": column.name, "type": [cdap_type, "null"] if column.nullable else cdap_type})
    return {"type": "record", "name": name, "fields": fields}


def _serialize_type(type_: Type, name: str) -> Any:
    if type_.items:
        return {"type": "array", "items": _serialize_type(type_.items, name)}
    if type_.kind == "record":
        return _serialize_record(type_.fields, type_.record_name or name)
    if type_.kind not in SCALARS:
        raise FusionError("a map, enum or union column can only pass between raw stages; drop it or convert it there")
    mapping = SCALARS[type_.kind]
    if not mapping.cdap_logical:
        return mapping.cdap
    decimal_parameters = {"precision": type_.precision, "scale": type_.scale} if type_.kind == "decimal" else {}
    return {"type": mapping.cdap, "logicalType": mapping.cdap_logical, **decimal_parameters}


def _parse_columns(record: Any) -> Schema:
    return tuple(
        Column(
            str(field["name"]), _parse_type(field["type"]), isinstance(field["type"], list) and "null" in field["type"]
        )
        for field in record["fields"]
    )


def _parse_type(cdap_type: Any) -> Type:
    if isinstance(cdap_type, list):
        branches = [branch for branch in cdap_type if branch != "null"]
        return _parse_type(branches[0]) if len(branches) == 1 else Type("other")
    if isinstance(cdap_type, str):
        return Type(_KINDS_BY_CDAP_TYPE.get(cdap_type, "other"))
    if cdap_type.get("logicalType") == "decimal":
        return create_decimal_type(int(cdap_type["precision"]), int(cdap_type.get("scale", 0)))
    if cdap_type["type"] == "array":
        return create_array_type(_parse_type(cdap_type["items"]))
    if cdap_type["type"] == "record":
        return Type("record", fields=_parse_columns(cdap_type), record_name=str(cdap_type.get("name", "")))
    return _parse_type(cdap_type.get("logicalType", cdap_type["type"]))
