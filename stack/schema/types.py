"""Column types, and the one table that maps them to CDAP, BigQuery and DuckDB."""

from dataclasses import dataclass, field
from typing import NamedTuple


class TypeMapping(NamedTuple):
    cdap: str
    cdap_logical: str | None
    bigquery: str
    duckdb: str


SCALARS = {
    "string": TypeMapping("string", None, "STRING", "VARCHAR"),
    "int": TypeMapping("int", None, "INTEGER", "INTEGER"),
    "long": TypeMapping("long", None, "INTEGER", "BIGINT"),
    "float": TypeMapping("float", None, "FLOAT", "FLOAT"),
    "double": TypeMapping("double", None, "FLOAT", "DOUBLE"),
    "decimal": TypeMapping("bytes", "decimal", "NUMERIC", "DECIMAL"),
    "boolean": TypeMapping("boolean", None, "BOOLEAN", "BOOLEAN"),
    "bytes": TypeMapping("bytes", None, "BYTES", "BLOB"),
    "date": TypeMapping("int", "date", "DATE", "DATE"),
    "time": TypeMapping("long", "time-micros", "TIME", "TIME"),
    "datetime": TypeMapping("string", "datetime", "DATETIME", "TIMESTAMP"),
    "timestamp": TypeMapping("long", "timestamp-micros", "TIMESTAMP", "TIMESTAMPTZ"),
}


@dataclass(frozen=True)
class Type:
    """A column type. `kind` is a key of `SCALARS`, `array`, `record`, or `other` for CDAP's maps, enums and unions."""

    kind: str
    precision: int = 0
    scale: int = 0
    items: Type | None = None
    fields: tuple[Column, ...] = ()
    # The name that a raw stage declared. Avro matches a nullable record to the sink's schema by this name.
    record_name: str = field(default="", compare=False)

    @property
    def is_number(self) -> bool:
        return self.kind in ("int", "long", "float", "double", "decimal")

    @property
    def is_temporal(self) -> bool:
        return self.kind in ("date", "time", "datetime", "timestamp")

    def __str__(self) -> str:
        if self.kind == "decimal":
            return f"decimal({self.precision},{self.scale})"
        return f"array<{self.items}>" if self.kind == "array" else self.kind


@dataclass(frozen=True)
class Column:
    name: str
    type: Type
    nullable: bool = True
    description: str = ""


type Schema = tuple[Column, ...]

STRING = Type("string")
INT = Type("int")
LONG = Type("long")
FLOAT = Type("float")
DOUBLE = Type("double")
BOOLEAN = Type("boolean")
BYTES = Type("bytes")
DATE = Type("date")
TIME = Type("time")
DATETIME = Type("datetime")
TIMESTAMP = Type("timestamp")


def create_decimal_type(precision: int, scale: int) -> Type:
    return Type("decimal", precision, scale)


def create_array_type(item_type: Type) -> Type:
    return Type("array", items=item_type)


def get_column_names(schema: Schema) -> list[str]:
    return [column.name for column in schema]
