"""Staging of datetimes as strings, which the publishing transaction casts back.

One DATETIME column switches the BigQuery sink from Avro to JSON. Its JSON converter throws on NaN and on the decimals
that Kryo deserializes, and it writes a float with other digits than Avro does.
"""

from dataclasses import replace
from string.templatelib import Template

from fusion_runtime.sql import render_bigquery
from stack.schema.types import DATETIME, STRING, Schema, Type


def get_staged_schema(schema: Schema) -> Schema:
    """Return `schema` with every datetime, at any depth, replaced by a string."""
    types = (_get_staged_type(column.type) for column in schema)
    return tuple(
        column if type_ is column.type else replace(column, type=type_)
        for column, type_ in zip(schema, types, strict=True)
    )


def build_rows_sql(table_sql: str, schema: Schema) -> str:
    """Build a FROM-clause item that reads the staging table `table_sql` in the types of `schema`."""
    if get_staged_schema(schema) == schema:
        return table_sql
    columns = [t"{_build_cast(t'{column.name:id}', column.type)} AS {column.name:id}" for column in schema]
    return render_bigquery(t"(SELECT {columns} FROM {table_sql:sql})")


def _get_staged_type(type_: Type) -> Type:
    if type_.items:
        return replace(type_, items=_get_staged_type(type_.items))
    if type_.fields:
        return replace(type_, fields=get_staged_schema(type_.fields))
    return STRING if type_ == DATETIME else type_


def _build_cast(value: Template, type_: Type, depth: int = 0) -> Template:
    if _get_staged_type(type_) == type_:
        return value
    if type_.items:
        item, index = t"_item{depth}", t"_index{depth}"
        cast = _build_cast(item, type_.items, depth + 1)
        return t"ARRAY(SELECT {cast} FROM UNNEST({value}) AS {item} WITH OFFSET AS {index} ORDER BY {index})"
    if type_.fields:
        fields = [
            t"{_build_cast(t'{value}.{field.name:id}', field.type, depth)} AS {field.name:id}" for field in type_.fields
        ]
        return t"IF({value} IS NULL, NULL, STRUCT({fields}))"
    # CDAP allows a datetime with no seconds or with nanoseconds, and BigQuery parses neither. The local staging view
    # holds typed values, for which the first cast costs nothing.
    text = t"CAST({value} AS STRING)"
    normalized_text = t"IF(LENGTH({text}) = 16, CONCAT({text}, ':00'), SUBSTR({text}, 1, 26))"
    return t"COALESCE(SAFE_CAST({value} AS DATETIME), CAST({normalized_text} AS DATETIME))"
