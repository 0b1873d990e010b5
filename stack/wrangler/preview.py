"""A preview of a recipe on lines of text, with each row as Wrangler has it before any schema is applied."""

import math
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from duckdb import DuckDBPyConnection

from stack.schema.types import DOUBLE, FLOAT, STRING, Column, Type
from stack.wrangler.codegen import result_query, schema_coercion
from stack.wrangler.codegen.recipe_builder import RecipeBuilder, RowStatus
from stack.wrangler.codegen.values import JSON, Value
from stack.wrangler.directives import column_operations
from stack.wrangler.recipe import compile_recipe

ABSENT = sentinel("ABSENT")  # the value of a cell that a row does not have

_FETCH_CELL_COUNT = 100_000

# Takes a type and a value: a list, bytes, or the text that Java prints for any other value.
type ValueDecoder = Callable[[Type, Any], Any]


class RowResults:
    """The status and values of each row of a recipe's run, stored in a temporary table."""

    def __init__(self, builder: RecipeBuilder, connection: DuckDBPyConnection) -> None:
        self._connection = connection
        self.names = [cell.name for cell in builder.cells]
        self._types = [[variant.type for variant in cell.value.variants] for cell in builder.cells]
        column_sql = [
            sql
            for cell in builder.cells
            for sql in (cell.presence, *(_build_fetch_sql(builder, v) for v in cell.value.variants))
        ]
        items = [f"{builder.row_number} AS number", *(f"{sql} AS c{index}" for index, sql in enumerate(column_sql))]
        connection.execute(f"CREATE TEMP TABLE outcomes AS {result_query.build_result_query(builder, items)}")

    def iter_valid_rows(self, decode: ValueDecoder) -> Iterator[tuple[Any, ...]]:
        """Yield, for each valid row, the 1-based number of its input row and then its cells."""
        self._connection.execute(f"SELECT * EXCLUDE (status, message) FROM outcomes WHERE status = {RowStatus.VALID:d}")
        while rows := self._connection.fetchmany(1 + _FETCH_CELL_COUNT // (1 + len(self.names))):
            columns = zip(*rows, strict=True)
            numbers = next(columns)
            decoded_columns = [
                _decode_column(next(columns), list(islice(columns, len(types))), types, decode) for types in self._types
            ]
            yield from zip(numbers, *decoded_columns, strict=True)


class RecipePreview:
    """A recipe's results on the table `lines_table`, which has the column `body`.

    The iterators share one connection, so starting one ends the other.
    """

    def __init__(self, connection: DuckDBPyConnection, text: str, lines_table: str) -> None:
        self._connection, self._lines_table = connection, lines_table
        recipe = compile_recipe(text, (Column("body", STRING),), strict=False)
        builder = recipe.apply_to(RecipeBuilder(recipe.input_schema, lines_table, connection))
        self._results = RowResults(builder, connection)
        self.schema = schema_coercion.infer_schema(builder, recipe.input_schema)
        counts = f"SELECT count(*) FILTER (status = {RowStatus.VALID:d}), count(message) FROM outcomes"
        [(self.row_count, self.error_count)] = connection.execute(counts).fetchall()

    def iter_rows(self) -> Iterator[dict[str, Any]]:
        """Yield each valid row by column name. Of two columns with one name, the first is used."""
        for _, *values in self._results.iter_valid_rows(_to_json_value):
            values_by_name: dict[str, Any] = {}
            for name, value in zip(self._results.names, values, strict=True):
                if value is not ABSENT and name not in values_by_name:
                    values_by_name[name] = value
            yield values_by_name

    def iter_errors(self) -> Iterator[dict[str, Any]]:
        self._connection.execute(
            f"SELECT number, message, body FROM outcomes JOIN {self._lines_table} AS lines ON lines.rowid + 1 = number "
            f"WHERE status > {RowStatus.FILTERED:d} ORDER BY number"
        )
        while rows := self._connection.fetchmany(_FETCH_CELL_COUNT):
            yield from ({"row": number, "message": message, "input": line} for number, message, line in rows)


def _decode_column(
    presence: Sequence[bool], variants: list[Sequence[Any]], types: list[Type], decode: ValueDecoder
) -> list[Any]:
    """Decode each row's first non-null variant, or ABSENT where the row does not have the column."""
    values = [decode(types[0], value) for value in variants[0]]
    for type_, alternatives in zip(types[1:], variants[1:], strict=True):
        values = [decode(type_, new) if old is None else old for old, new in zip(values, alternatives, strict=True)]
    return (
        values
        if all(presence)
        else [v if is_present else ABSENT for v, is_present in zip(values, presence, strict=True)]
    )


def _build_fetch_sql(builder: RecipeBuilder, value: Value) -> str:
    return (
        value.sql
        if value.type.kind in ("bytes", "array", "record")
        else column_operations.to_java_string(builder, value)
    )


def _to_json_value(type_: Type, value: Any) -> Any:
    """Convert `value`, as Java prints it, to a value for JSON."""
    if type_.kind == "string":
        return value
    if isinstance(value, bytes):
        return b64encode(value).decode()
    if not isinstance(value, str):
        return value
    if type_.kind in ("short", "int", "long"):
        return int(value)
    if type_ in (FLOAT, DOUBLE):
        return float(value) if math.isfinite(float(value)) else value
    if type_.kind == "boolean":
        return value == "true"
    if type_ == JSON:
        return None if value == "null" else value
    return _to_iso_8601(value) if type_.kind in ("time", "datetime", "timestamp", "zoned") else value


def _to_iso_8601(java_text: str) -> str:
    """Convert Java's text for a time to ISO 8601. Java omits zero seconds and appends the zone's name."""
    day, separator, time = java_text.partition("[")[0].rpartition("T")
    return day + separator + (time if time[5:6] == ":" else f"{time[:5]}:00{time[5:]}")
