"""Serialization of dataclasses as versioned JSON.

Unknown keys are ignored, so a renamed field would silently reset. Declare its key with `stored_as`; a golden test pins
every key.
"""

import json
from functools import cache
from typing import Any

from pydantic import Field, TypeAdapter

FORMAT_VERSION = 1


class UnsupportedFormatError(Exception):
    """A later release wrote the object. Reading it anyway could lose or repeat a load."""


def stored_as(key: str) -> object:
    """Declare a field's JSON key where it differs from the field's name: `Annotated[int, stored_as("records")]`."""
    return Field(alias=key)


@cache
def _get_type_adapter(value_type: type) -> TypeAdapter[Any]:
    return TypeAdapter(value_type)


def serialize(value: object) -> str:
    value_type: type = type(value)
    fields = _get_type_adapter(value_type).dump_python(value, mode="json", by_alias=True)
    return json.dumps({"format": FORMAT_VERSION, **fields}, ensure_ascii=False, separators=(",", ":"))


def deserialize[T](value_type: type[T], text: str) -> T:
    fields = json.loads(text)
    if (version := fields.pop("format")) > FORMAT_VERSION:
        raise UnsupportedFormatError(
            f"the stack's state has format {version}, and this release reads {FORMAT_VERSION}; upgrade fusion-stack"
        )
    value: T = _get_type_adapter(value_type).validate_python(fields)  # type: ignore[arg-type]
    return value
