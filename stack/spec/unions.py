"""Unions of models that are discriminated by which key a mapping has, such as `upload` or `table`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

from pydantic import Field, GetJsonSchemaHandler, create_model
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, core_schema

from stack.spec.base import SpecModel


class Variant(SpecModel):
    """A member of a `KeyedUnion`."""

    key: ClassVar[str]  # the field that selects this member


class KeyedUnion[V: Variant]:
    """An annotation that validates a mapping as the one variant whose key it has.

    Pydantic's own tagged union would add the tag to each error's location, and build every variant at start-up.
    """

    def __init__(self, title: str, description: str, variants: Sequence[type[V]]) -> None:
        self._title, self._description = title, description
        self._variants = {variant.key: variant for variant in variants}

    def parse_variant(self, value: Any) -> V:
        """Validate `value` as its variant. Raise `ValueError` unless it has the key of exactly one."""
        keys = [key for key in self._variants if value.get(key) is not None] if isinstance(value, dict) else []
        if len(keys) == 1:
            variant = self._variants[keys[0]]
            fields = {key: item for key, item in value.items() if key in keys or key not in self._variants}
            if not (foreign_keys := [key for key in fields if key not in variant.list_keys()]):
                return variant.model_validate(fields)
        # A typo or a wrong type is reported first, since it is usually the cause.
        self.merged_model.model_validate(value).get_exclusive_key(*self._variants)
        owners = " or ".join(key for key, variant in self._variants.items() if foreign_keys[0] in variant.list_keys())
        raise ValueError(f"'{foreign_keys[0]}' applies only to a {owners} {self._title.lower()}")

    @cached_property
    def merged_model(self) -> type[SpecModel]:
        """A model with the keys of all variants, for typo suggestions, the JSON Schema and the reference."""
        fields: dict[str, Any] = dict.fromkeys(self._variants)
        for variant in self._variants.values():
            for name, info in variant.model_fields.items():
                annotation: Any = info.rebuild_annotation()
                optional = (annotation | None, Field(None, description=info.description))
                fields[name] = optional if name == variant.key else (info.annotation, info)
        return create_model(self._title, __base__=SpecModel, __doc__=self._description, **fields)

    def __get_pydantic_core_schema__(self, _source: Any, _handler: Any) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(self.parse_variant)

    def __get_pydantic_json_schema__(self, _schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        self.merged_model.model_rebuild()
        return handler(self.merged_model.__pydantic_core_schema__)
