"""The engine's interface to BigQuery."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from stack.engine.relation import Relation
from stack.errors import DataError, format_unknown_name
from stack.schema.bigquery import get_bigquery_type
from stack.schema.types import Schema


class TableId(NamedTuple):
    """A table of the warehouse. `project` is empty for the default project."""

    dataset: str
    table: str
    project: str = ""

    def __str__(self) -> str:
        return f"{self.dataset}.{self.table}"


class SortKey(NamedTuple):
    column: str
    is_descending: bool


@dataclass(frozen=True)
class WriteOptions:
    """The properties of a BigQueryTable sink. The defaults describe a load into a staging table."""

    operation: Literal["insert", "update", "upsert"] = "insert"
    truncate: bool = False
    allow_schema_relaxation: bool = False
    key_columns: tuple[str, ...] = ()  # for `update` and `upsert`
    dedupe_order: tuple[SortKey, ...] = ()  # of the rows with one key, the first in this order is written


class Warehouse(Protocol):
    """Tables and SQL. Every SQL argument is untranslated BigQuery SQL, and every `Relation` is in the run's DuckDB."""

    def get_source_schema(self, table: TableId) -> Schema:
        """Return the columns of a table, view or snapshot. Raise `MissingTableError` if it cannot be read."""

    def read_table(self, table: TableId, schema: Schema, row_filter: str) -> Relation:
        """Materialize the `schema` columns of the rows that satisfy `row_filter`, or of all rows if it is empty."""

    def write_table(self, table: TableId, rows: Relation, options: WriteOptions) -> None:
        """Write `rows` to `table`, creating the table if it does not exist."""

    def group_writes(self) -> AbstractContextManager[None]:
        """Enclose the sinks of one run. If the block raises, roll back their writes where that is possible."""

    def validate_sql(self, sql: str) -> None:
        """Raise if the script `sql` cannot be executed. This is called before any stage runs."""

    def execute_sql(self, sql: str) -> list[dict[str, Any]]:
        """Execute the script `sql`, and return the rows of its last statement."""


def validate_columns(schema: Schema, table_schema: Schema, table: TableId) -> None:
    """Raise `DataError` unless each column of a stage's `schema` is in `table_schema` with a compatible type."""
    table_types = {column.name: get_bigquery_type(column.type) for column in table_schema}
    for column in schema:
        if column.name not in table_types:
            raise DataError(f"{table}: {format_unknown_name('column', column.name, table_types)}")
        types = {table_types[column.name], get_bigquery_type(column.type)}
        if len(types) > 1 and types not in ({"STRING", "DATETIME"}, {"NUMERIC", "BIGNUMERIC"}):
            raise DataError(f"'{column.name}' is {table_types[column.name]} in {table}, but {column.type} in the stage")
