"""The model of a declared column."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from stack.schema.types import Column, Schema, Type, create_decimal_type
from stack.spec.base import ScalarString, SpecModel, StringList, create_pattern_validator

TypeName = Literal[
    "string", "int", "long", "float", "double", "decimal", "boolean", "date", "time", "datetime", "timestamp", "json"
]

MAX_COLUMN_COUNT = 2000


def _validate_pattern(pattern: str) -> str:
    try:
        group_count = re.compile(pattern).groups
    except re.PatternError as error:
        raise ValueError(f"'pattern' is not a regular expression: {error}") from None
    if group_count > 1:
        raise ValueError(
            f"'pattern' has {group_count} capturing groups, expected at most 1; write the others as (?:...)"
        )
    return pattern


def _parse_null_values(value: Any) -> Any:
    values = value if isinstance(value, list) else [value]
    if None in values:
        raise ValueError("'null_values' has a YAML null; quote the value, as in ['NULL']")
    return values


NullValues = Annotated[
    list[ScalarString], BeforeValidator(_parse_null_values, json_schema_input_type=ScalarString | list[ScalarString])
]


class ColumnSpec(SpecModel):
    """A column. If it needs only a type, write the type name alone."""

    # Built once at import, or each kind of source and step would build it again.
    model_config = ConfigDict(defer_build=False)

    type: TypeName = Field("string", description="A row is rejected if its cell is not of this type.")
    format: StringList = Field(
        [], description="A Java date or time pattern, such as `dd-MM-yyyy H:mm`, or a list. ISO 8601 is always valid."
    )
    time_zone: str = Field("UTC", description="The time zone of a `timestamp` that has no offset.")
    decimal_mark: Literal[".", ","] = Field(".", description="With `,`, `1.234,56` is read as 1234.56.")
    precision: int = Field(38, ge=1, le=38, description="The total number of digits of a `decimal`.")
    scale: int = Field(9, ge=0, le=38, description="The fractional digits of a `decimal`. More reject the row.")
    currency: (
        Annotated[str, create_pattern_validator(r"[^\d\s]{1,8}", "a currency symbol or code such as $ or EUR")] | None
    ) = Field(
        None, description="The symbol or code that a number may have, such as `$`. Another symbol rejects the row."
    )
    percent: bool = Field(False, description="Reads `2.5%` as 0.025.")
    null_values: NullValues | None = Field(
        None, description="Cell values that mean null, such as `NA`. Replaces the source's list for this column."
    )
    trim: bool = Field(
        True, description="For a `string`: strips surrounding whitespace, and reads a blank cell as null."
    )
    required: bool = Field(False, description="A row is rejected if its cell is empty.")
    optional: bool = Field(False, description="A file may lack the column; its cells are then null.")
    header: StringList = Field([], description="Alternative header names of the column.")
    path: Annotated[str, create_pattern_validator(r"[^.]+(\.[^.]+)*", "a path such as user.geo.country")] | None = (
        Field(None, description="A nested value in JSON, Parquet or Avro, such as `user.geo.country`.")
    )
    origin: Literal["file_name"] | None = Field(
        None, alias="from", description="Takes the value from the file's name, not from a column of the file."
    )
    pattern: Annotated[str, Field(min_length=1), AfterValidator(_validate_pattern)] | None = Field(
        None, description="For `from`: a regular expression whose group is the value. Default: the entire name."
    )
    description: str = Field("", max_length=1024, description="Becomes the BigQuery column's description.")
    sensitive: bool = Field(
        False, description="Masks the column, and columns derived from it, wherever cells are shown."
    )

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        if not self.value_type.is_temporal:
            self.forbid_keys("dates and times", "format")
        if not self.value_type.is_number:
            self.forbid_keys("numbers", "decimal_mark", "currency")
        if self.type not in ("decimal", "double", "float"):
            self.forbid_keys("a decimal, a double or a float", "percent")
        if self.currency and self.percent:
            raise ValueError("set 'currency' or 'percent', not both")
        if self.origin:
            self.forbid_keys("a column of the file", "header", "path")
        else:
            self.forbid_keys("a column with 'from: file_name'", "pattern")
        if self.path:
            self.forbid_keys("a column without 'path'", "header")
        if self.type != "string":
            self.forbid_keys("a string", "trim")
        if self.type != "timestamp":
            self.forbid_keys("a timestamp", "time_zone")
        if self.type != "decimal":
            self.forbid_keys("a decimal", "precision", "scale")
        if self.scale > self.precision:
            raise ValueError(f"scale {self.scale} exceeds precision {self.precision}")
        if self.required and self.optional:
            raise ValueError("a column cannot be both required and optional")
        return self

    @property
    def value_type(self) -> Type:
        """The column's type in the schema. A `json` column is a string."""
        if self.type == "json":
            return Type("string")
        return create_decimal_type(self.precision, self.scale) if self.type == "decimal" else Type(self.type)


def _expand_type_shorthand(value: Any) -> Any:
    return {"type": value} if isinstance(value, str) else value


Columns = Annotated[
    dict[
        str,
        Annotated[ColumnSpec, BeforeValidator(_expand_type_shorthand, json_schema_input_type=TypeName | ColumnSpec)],
    ],
    Field(max_length=MAX_COLUMN_COUNT),
]


def build_declared_schema(columns: Columns) -> Schema:
    return tuple(
        Column(name, column.value_type, not column.required, column.description) for name, column in columns.items()
    )


def get_sensitive_names(columns: Columns) -> frozenset[str]:
    return frozenset(name for name, column in columns.items() if column.sensitive)
