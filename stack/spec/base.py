"""The base model and the field types that all spec models use."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

_SECONDS_PER_UNIT = {"m": 60, "h": 3600, "d": 86400}


class SpecModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)

    @classmethod
    def list_keys(cls) -> list[str]:
        """List the keys of the model as they are written in YAML."""
        return [info.alias or name for name, info in cls.model_fields.items()]

    def get_exclusive_key(self, *keys: str) -> str:
        """Return the only key of `keys` that is set. Raise `ValueError` if none or several are."""
        set_keys = [key for key in keys if getattr(self, key) not in (None, False)]
        if len(set_keys) != 1:
            detail = f"; found {' and '.join(set_keys)}" if set_keys else ""
            raise ValueError(f"set exactly one of {', '.join(keys)}{detail}")
        return set_keys[0]

    def forbid_keys(self, scope: str, *keys: str) -> None:
        """Raise `ValueError` if any of `keys` is set, because they apply only to `scope`."""
        for key in keys:
            if key in self.model_fields_set:
                raise ValueError(f"'{key}' applies only to {scope}")


def create_pattern_validator(pattern: str, expected_description: str) -> AfterValidator:
    def validate_value(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"'{value}' is not {expected_description}")
        return value

    return AfterValidator(validate_value)


def _coerce_to_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _coerce_to_string(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def parse_duration_seconds(duration: str) -> int:
    return int(duration[:-1]) * _SECONDS_PER_UNIT[duration[-1]]


StringList = Annotated[list[str], BeforeValidator(_coerce_to_list, json_schema_input_type=str | list[str])]
ScalarString = Annotated[str, BeforeValidator(_coerce_to_string, json_schema_input_type=str | float | bool)]
Duration = Annotated[str, create_pattern_validator(r"[1-9]\d{0,5}[mhd]", "a duration such as 30m, 2h or 7d")]
TableId = Annotated[
    str,
    create_pattern_validator(
        r"(?a)([a-z][a-z0-9:.-]{4,60}\.)?\w{1,1024}\.\w{1,900}", "dataset.table or project.dataset.table"
    ),
]
