"""Validation of an Avro schema, and its rewriting so that fastavro decodes values to the types of decoded JSON."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

import fastavro
import pyarrow as pa
from fastavro.read import LOGICAL_READERS

from fusion_runtime.ingest.formats.json.codec import MAX_NESTING_DEPTH
from fusion_runtime.ingest.formats.scalar_text import format_base64, format_duration, format_interval, normalize_float
from fusion_runtime.ingest.limits import MAX_ROW_BYTES, InvalidFileError, check_column_count

_MAX_SCHEMA_NODES = 50_000
# Nulls and records take no bytes, so a schema could otherwise decode a few bytes to any number of values.
_MAX_VALUES_PER_BYTE = 32
_MAX_DECIMAL_DIGITS = 1000
_EPOCH = datetime(1970, 1, 1)
_FRACTION_DIGITS = {"millis": 3, "micros": 6, "nanos": 9}
_PRIMITIVE_TYPES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
}


def _format_timestamp(fraction_digits: int, suffix: str, value: int, _: Any) -> str:
    days, remainder = divmod(value, 86_400 * 10**fraction_digits)
    return f"{_format_date(days, None)}T{format_duration(remainder, fraction_digits)}{suffix}"


def _format_date(days: int, _: Any) -> str:
    try:
        return date.isoformat(_EPOCH + timedelta(days))
    except OverflowError:
        return f"<{days} days from 1970>"  # not a date, so type conversion rejects only this row


def _format_decimal(data: bytes, schema: dict[str, Any]) -> bytes:
    return format(Decimal(f"{int.from_bytes(data, signed=True)}E-{schema.get('scale', 0)}"), "f").encode()


def _format_float(value: float, _: Any) -> bytes:
    """Format a 32-bit float. Python would print the digits of the nearest double: 0.10000000149011612 for 0.1."""
    return normalize_float(pa.scalar(value, pa.float32()).cast(pa.string()).as_py()).encode()


# By physical and logical type: the equivalent Arrow type, and the conversion to text or to a number's literal.
_CONVERSIONS: dict[tuple[str, str | None], tuple[pa.DataType, Callable[[Any, Any], str | bytes]]] = {
    ("float", None): (pa.float32(), _format_float),
    ("int", "date"): (pa.date32(), _format_date),
    ("int", "time-millis"): (pa.time64("us"), lambda value, _: format_duration(value, 3)),
    ("long", "time-micros"): (pa.time64("us"), lambda value, _: format_duration(value, 6)),
    ("fixed", "uuid"): (pa.string(), lambda value, _: str(UUID(bytes=value))),
    ("fixed", "duration"): (pa.string(), lambda value, _: format_interval(value)),
    **{(name, None): (pa.string(), lambda value, _: format_base64(value)) for name in ("bytes", "fixed")},
    **{(name, "decimal"): (pa.string(), _format_decimal) for name in ("bytes", "fixed")},
    **{
        ("long", f"{prefix}timestamp-{unit}"): (pa.timestamp("us", zone), partial(_format_timestamp, digits, suffix))
        for prefix, zone, suffix in (("", "UTC", "Z"), ("local-", None, ""))
        for unit, digits in _FRACTION_DIGITS.items()
    },
}
# These logical types have private names, so that other users of fastavro in the process are unaffected.
LOGICAL_READERS.update(
    {
        f"{physical}-fusion-{logical}": lambda value, schema, _, convert=convert: convert(value, schema)
        for (physical, logical), (_, convert) in _CONVERSIONS.items()
    }
)


@dataclass(frozen=True)
class AvroType:
    schema: Any  # for fastavro
    arrow_type: pa.DataType
    min_bytes: int = 1  # of one encoded value
    value_count: int = 1  # Python objects that those bytes decode to


def compile_schema(schema: Any) -> tuple[AvroType, int]:
    """Return the record's type, and the maximum size of one record in bytes."""
    compiler = _SchemaCompiler()
    root = compiler.compile_type(schema, "", 0)
    if not pa.types.is_struct(root.arrow_type):
        raise InvalidFileError("the Avro file's schema is not a record, so it has no columns")
    check_column_count(root.arrow_type.num_fields)
    return replace(root, schema=fastavro.parse_schema(root.schema)), MAX_ROW_BYTES // compiler.max_values_per_byte


class _SchemaCompiler:
    """A compiler that inlines every named type, which also detects a recursive one."""

    def __init__(self) -> None:
        self._named_types: dict[str, tuple[Any, str]] = {}
        self._node_count = 0
        self.max_values_per_byte = 1

    def compile_type(self, schema: Any, namespace: str, depth: int) -> AvroType:
        self._node_count += 1
        if depth > MAX_NESTING_DEPTH:
            raise InvalidFileError(f"the Avro schema is recursive, or is nested deeper than {MAX_NESTING_DEPTH} levels")
        if self._node_count > _MAX_SCHEMA_NODES:
            raise InvalidFileError(f"the Avro schema expands to over {_MAX_SCHEMA_NODES:,} types, which is the limit")
        match {"type": schema} if isinstance(schema, str) else schema:
            case list() as branches:
                return self._compile_union([self.compile_type(branch, namespace, depth + 1) for branch in branches])
            case {"type": "array", "items": items}:
                item = self._check_density(self.compile_type(items, namespace, depth + 1))
                return AvroType({"type": "array", "items": item.schema}, pa.list_(item.arrow_type))
            case {"type": "map", "values": values}:
                item = self._check_density(self.compile_type(values, namespace, depth + 1), 1)
                return AvroType({"type": "map", "values": item.schema}, pa.map_(pa.string(), item.arrow_type))
            case {"type": "record" | "error" | "enum" | "fixed"} as definition:
                return self._compile_named_type(definition, namespace, depth)
            case {"type": str(name)} as definition if name in _PRIMITIVE_TYPES or name in ("string", "bytes"):
                return _compile_scalar(definition, {"type": name}, min_bytes=int(name != "null"))
            case {"type": str(name)}:
                definition, namespace = self._named_types.get(f"{namespace}.{name}") or self._named_types[name]
                return self.compile_type(definition, namespace, depth)
        return self.compile_type(schema["type"], namespace, depth + 1)

    def _compile_named_type(self, definition: dict[str, Any], namespace: str, depth: int) -> AvroType:
        prefix, _, name = definition["name"].rpartition(".")
        namespace = prefix or definition.get("namespace", namespace) or ""
        self._named_types[f"{namespace}.{name}".removeprefix(".")] = definition, namespace
        schema = {"type": definition["type"], "name": f"type_{self._node_count}"}
        if definition["type"] == "fixed":
            return _compile_scalar(definition, {**schema, "size": definition["size"]}, max(0, definition["size"]))
        if definition["type"] == "enum":
            return AvroType({**schema, "symbols": definition["symbols"]}, pa.string())
        members = {
            field["name"]: self.compile_type(field["type"], namespace, depth + 1) for field in definition["fields"]
        }
        if len(members) < len(definition["fields"]):
            raise InvalidFileError("the Avro schema has a record with two fields of one name")
        return AvroType(
            {**schema, "fields": [{"name": name, "type": member.schema} for name, member in members.items()]},
            pa.struct({name: member.arrow_type for name, member in members.items()}),
            sum(member.min_bytes for member in members.values()),
            1 + sum(member.value_count for member in members.values()),
        )

    def _compile_union(self, branches: list[AvroType]) -> AvroType:
        types = {self._check_density(branch, 1).arrow_type for branch in branches} - {pa.null()}
        if len(types) != 1:
            types = {pa.json_() if any(map(pa.types.is_nested, types)) else pa.string()}
        return AvroType([branch.schema for branch in branches], types.pop())

    def _check_density(self, item: AvroType, prefix_bytes: int = 0) -> AvroType:
        byte_count = item.min_bytes + prefix_bytes
        if item.value_count > _MAX_VALUES_PER_BYTE * byte_count:
            raise InvalidFileError(
                f"the Avro schema decodes to over {_MAX_VALUES_PER_BYTE} values per byte, which is the limit"
            )
        self.max_values_per_byte = max(self.max_values_per_byte, item.value_count // byte_count)
        return item


def _compile_scalar(definition: dict[str, Any], schema: dict[str, Any], min_bytes: int) -> AvroType:
    physical_type, logical_type = schema["type"], definition.get("logicalType")
    if (physical_type, logical_type) not in _CONVERSIONS:
        logical_type = None
    if (physical_type, logical_type) not in _CONVERSIONS:
        return AvroType(physical_type, _PRIMITIVE_TYPES.get(physical_type, pa.string()), min_bytes)
    arrow_type = _CONVERSIONS[physical_type, logical_type][0]
    if logical_type == "decimal":
        schema["scale"] = scale = definition.get("scale", 0)
        if not 0 <= scale <= _MAX_DECIMAL_DIGITS:
            raise InvalidFileError(
                f"the Avro schema has a decimal whose scale is not between 0 and {_MAX_DECIMAL_DIGITS:,}"
            )
        arrow_type = pa.decimal256(min(76, definition.get("precision", 76)), scale)
    return AvroType({**schema, "logicalType": f"fusion-{logical_type}"}, arrow_type, min_bytes)
