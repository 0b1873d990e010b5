"""Conversion of column types to DuckDB's type names."""

from stack.schema.types import SCALARS, Type
from stack.sql.duckdb import quote_identifier


def get_duckdb_type(type_: Type) -> str:
    if type_.items:
        return f"{get_duckdb_type(type_.items)}[]"
    if type_.kind == "record":
        fields = (f"{quote_identifier(field.name)} {get_duckdb_type(field.type)}" for field in type_.fields)
        return f"STRUCT({', '.join(fields)})"
    if type_.kind == "decimal":
        return f"DECIMAL({type_.precision},{type_.scale})"
    return SCALARS[type_.kind].duckdb
