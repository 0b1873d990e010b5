"""Conversions between Python values and ZetaSQL's protocol buffers."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Context, Decimal

from zetasql.wasi._pb2.zetasql.public import type_pb2
from zetasql.wasi._pb2.zetasql.public.value_pb2 import ValueProto

from stack.schema.bigquery import get_bigquery_type

_EXACT_CONTEXT = Context(prec=100)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SCALES = {"numeric": 9, "bignumeric": 38}
_TYPE_ALIASES = {"INTEGER": "INT64", "FLOAT": "DOUBLE", "FLOAT64": "DOUBLE", "BOOLEAN": "BOOL"}


def encode_type(type_):
    """Return the TypeProto of the BigQuery column that stores `type_`."""
    if type_.items:
        return type_pb2.TypeProto(type_kind="TYPE_ARRAY", array_type={"element_type": encode_type(type_.items)})
    if type_.fields:
        fields = [{"field_name": field.name, "field_type": encode_type(field.type)} for field in type_.fields]
        return type_pb2.TypeProto(type_kind="TYPE_STRUCT", struct_type={"field": fields})
    name = get_bigquery_type(type_)
    return type_pb2.TypeProto(type_kind=f"TYPE_{_TYPE_ALIASES.get(name, name)}")


def encode_value(value, type_):
    if value is None:
        return ValueProto()
    match kind := _get_kind(type_):
        case "array":
            encoded = {"element": [encode_value(item, type_.array_type.element_type) for item in value]}
        case "struct":
            encoded = {"field": [encode_value(value[f.field_name], f.field_type) for f in type_.struct_type.field]}
        case "numeric" | "bignumeric":
            unscaled = int(value.scaleb(_SCALES[kind], _EXACT_CONTEXT))
            encoded = unscaled.to_bytes(unscaled.bit_length() // 8 + 1, "little", signed=True)
        case "date":
            encoded = (value - _EPOCH.date()).days
        case "time":
            encoded = _pack_time(value) << 30 | value.microsecond * 1000
        case "datetime":
            seconds = value.year << 26 | value.month << 22 | value.day << 17 | _pack_time(value)
            encoded = {"bit_field_datetime_seconds": seconds, "nanos": value.microsecond * 1000}
        case "timestamp":
            encoded = {"seconds": (value - _EPOCH) // timedelta(seconds=1), "nanos": value.microsecond * 1000}
        case "string" if isinstance(value, datetime):
            encoded = value.isoformat(timespec="auto" if value.second or value.microsecond else "minutes")  # as in Java
        case _:
            encoded = value
    return ValueProto(**{f"{kind}_value": encoded})


def decode_value(proto, type_):
    if proto.WhichOneof("value") is None:
        return None
    value = getattr(proto, f"{(kind := _get_kind(type_))}_value")
    match kind:
        case "array":
            return [decode_value(item, type_.array_type.element_type) for item in value.element]
        case "struct":
            fields = zip(value.field, type_.struct_type.field, strict=True)
            return {field.field_name: decode_value(item, field.field_type) for item, field in fields}
        case "numeric" | "bignumeric":
            return Decimal(int.from_bytes(value, "little", signed=True)).scaleb(-_SCALES[kind], _EXACT_CONTEXT)
        case "date":
            return _EPOCH.date() + timedelta(days=value)
        case "time":
            return _unpack_time(value >> 30, value % 2**30)
        case "datetime":
            bits = value.bit_field_datetime_seconds
            return datetime.combine(date(bits >> 26, bits >> 22 & 15, bits >> 17 & 31), _unpack_time(bits, value.nanos))
        case "timestamp":
            return _EPOCH + timedelta(seconds=value.seconds, microseconds=value.nanos // 1000)
    return value


def _get_kind(type_):
    return type_pb2.TypeKind.Name(type_.type_kind).removeprefix("TYPE_").lower()


def _pack_time(value):
    return value.hour << 12 | value.minute << 6 | value.second


def _unpack_time(bits, nanoseconds):
    return time(bits >> 12 & 31, bits >> 6 & 63, bits & 63, nanoseconds // 1000)
