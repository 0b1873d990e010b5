"""A DuckDB connection that executes DuckDB SQL and transpiled BigQuery SQL."""

import os
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from string.templatelib import Template
from typing import Any

import duckdb
lazy import pyarrow as pa

from stack.engine.errors import translate_duckdb_error
from stack.engine.relation import Relation
from stack.schema.duckdb import get_duckdb_type
from stack.schema.types import DOUBLE, LONG, SCALARS, Column, Schema, Type, create_array_type, create_decimal_type
from stack.sql.duckdb import quote_identifier, render_duckdb
from stack.sql.script import iter_statements, parse_script
from stack.sql.transpile import transpile_sql

CATALOG = "local tables"  # no dataset can have this name
DEFAULT_MEMORY_LIMIT = "1200MB"
MAX_THREAD_COUNT = 8  # each thread holds its own buffers within that limit
_WORK_CATALOG_SQL = quote_identifier("work tables")
# Thresholds for the ratio of input size to memory limit. Materialized rows take up to 1.5 times the size of their text.
_MAX_IN_MEMORY_RATIO = 0.6
_MAX_IN_PLACE_UPDATE_RATIO = 0.02
ROW_GROUP_ROW_COUNT = 122_880
MAX_ROW_GROUP_BYTES = 32 * 2**20
_KINDS_BY_DUCKDB_TYPE = {mapping.duckdb: kind for kind, mapping in SCALARS.items()} | {
    "TIMESTAMP WITH TIME ZONE": "timestamp"
}


class Database:
    def __init__(
        self,
        file: Path | None = None,
        *,
        read_only: bool = False,
        scratch_directory: Path | None = None,
        cache_directory: Path | None = None,
        max_thread_count: int = MAX_THREAD_COUNT,
    ) -> None:
        """Open the tables in `file`, or in memory if it is None.

        Intermediate results that exceed the memory limit spill to `scratch_directory`. Transpiled SQL is cached in
        `cache_directory`.
        """
        # The SQL to use instead of a table's name, by (dataset, table): a view, a subquery or a shadow table.
        self.table_overrides: dict[tuple[str, str], str] = {}
        self._name_counter = count()
        self._stream_error: BaseException | None = None
        self._parsed_statements: dict[str, Any] = {}
        self.scratch_directory = scratch_directory
        self._cache_directory = cache_directory
        self._work_catalog_prefix = ""  # empty while intermediate results are in memory
        with self.translate_errors():
            self.connection = duckdb.connect(
                config={
                    "autoinstall_known_extensions": False,
                    "autoload_known_extensions": False,
                    "python_enable_replacements": False,
                    "memory_limit": os.environ.get("FUSION_MEMORY_LIMIT") or DEFAULT_MEMORY_LIMIT,
                    "temp_directory": str(scratch_directory / f"spill-{os.urandom(8).hex()}")
                    if scratch_directory
                    else "",
                    "threads": min(os.cpu_count() or 1, max_thread_count),
                }
            )
        attach_options = " (TYPE duckdb, READ_ONLY)" if read_only else " (TYPE duckdb)"
        self.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        if file and scratch_directory and not file.exists():
            # Create the file under a temporary name, since DuckDB cannot open a partially created file.
            temporary_file = scratch_directory / file.name
            self.execute(t"ATTACH {temporary_file} AS draft{attach_options:sql}; DETACH draft")
            temporary_file.rename(file)
        self.execute(t"ATTACH {file or ':memory:'} AS {CATALOG:id}{attach_options:sql}")

    def close(self) -> None:
        self.connection.close()

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Convert the DuckDB errors that the block raises to `FusionError`."""
        try:
            yield
        except (duckdb.Error, RuntimeError) as error:
            # After Ctrl-C, DuckDB's other threads would otherwise continue until the query ends.
            if isinstance(error, RuntimeError):
                self.connection.interrupt()
            stream_error, self._stream_error = self._stream_error, None
            raise stream_error or translate_duckdb_error(error, CATALOG) from error

    def execute(self, sql: str | Template) -> duckdb.DuckDBPyConnection:
        with self.translate_errors():
            return self.connection.execute(sql if isinstance(sql, str) else render_duckdb(sql))

    def fetch_all(self, sql: str | Template) -> list[tuple[Any, ...]]:
        """Execute one statement and return its rows.

        The parsed statement is cached, since data tests execute the same long statements for every case.
        """
        statement = sql if isinstance(sql, str) else render_duckdb(sql)
        with self.translate_errors():
            if statement not in self._parsed_statements:
                [self._parsed_statements[statement]] = self.connection.extract_statements(statement)
            return self.connection.execute(self._parsed_statements[statement]).fetchall()

    def iter_result_rows(self) -> Iterator[tuple[Any, ...]]:
        """Yield the rows of the last `execute` call, fetching them in batches."""
        with self.translate_errors():
            while rows := self.connection.fetchmany(10_000):
                yield from rows

    def transpile_sql(self, sql: str) -> list[str]:
        """Transpile each statement of the BigQuery SQL `sql` to DuckDB SQL."""
        return transpile_sql(sql, self.get_table_sql, self._cache_directory)

    def execute_bigquery(self, script: str) -> list[dict[str, Any]]:
        """Execute the BigQuery `script`, and return the rows of its last statement."""

        def evaluate_condition(condition: str) -> bool:
            [query] = self.transpile_sql(f"SELECT {condition}")
            return bool(self.fetch_all(query)[0][0])

        rows, column_names = [], []
        with self.use_bigquery_division(), self.roll_back_on_error():
            for statement in iter_statements(parse_script(script), evaluate_condition):
                *_, rows = map(self.fetch_all, self.transpile_sql(statement))
                column_names = [name for name, *_ in self.connection.description or ()]
        return [dict(zip(column_names, row, strict=True)) for row in rows]

    @contextmanager
    def use_bigquery_division(self) -> Iterator[None]:
        """Make division by zero an error within the block. In Java, and so in a recipe, it returns infinity."""
        self.fetch_all("SET ieee_floating_point_ops = false")
        try:
            yield
        finally:
            with suppress(duckdb.Error):  # a full disk invalidates the connection
                self.connection.execute("RESET ieee_floating_point_ops")

    @contextmanager
    def roll_back_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            with suppress(duckdb.Error):  # there may be no open transaction
                self.connection.execute("ROLLBACK")
            raise

    @contextmanager
    def begin_transaction(self) -> Iterator[None]:
        self.execute("BEGIN")
        with self.roll_back_on_error():
            yield
            self.execute("COMMIT")

    def generate_temporary_name(self) -> str:
        return f"work_{next(self._name_counter)}"

    def prepare_recipe_input(self, recipe_key: Hashable, source: Relation) -> Relation:
        """Return the relation from which the recipe identified by `recipe_key` reads `source`.

        A subclass that caches query plans copies the rows to a fixed table for each key.
        """
        return source

    def materialize(self, sql: str, schema: Schema) -> Relation:
        """Evaluate `sql` once into a temporary table, and return that table as a relation."""
        table_sql = self._work_catalog_prefix + self.generate_temporary_name()
        [(row_count,)] = self.fetch_all(
            f"CREATE {'' if self._work_catalog_prefix else 'TEMP '}TABLE {table_sql} AS FROM {sql}"
        )
        return Relation(table_sql, schema, row_count)

    def configure_for_input_size(self, input_bytes: int) -> None:
        """Configure DuckDB so that processing `input_bytes` of input stays within the memory limit."""
        [(memory_limit_bytes,)] = self.fetch_all("SELECT parse_formatted_bytes(current_setting('memory_limit'))")
        if input_bytes > memory_limit_bytes * _MAX_IN_PLACE_UPDATE_RATIO:
            # For upserts: in-place string updates cannot spill, and a plain window selects each key's row in half the
            # time.
            self.execute(
                "SET force_update_to_del_and_insert = true; SET disabled_optimizers = 'top_n_window_elimination'"
            )
        if self.scratch_directory and input_bytes > memory_limit_bytes * _MAX_IN_MEMORY_RATIO:
            # A database file compresses columns much better than spill files do.
            file = self.scratch_directory / "work.duckdb"
            self.execute(t"ATTACH {file} AS {_WORK_CATALOG_SQL:sql} (TYPE duckdb, RECOVERY_MODE no_wal_writes)")
            self._work_catalog_prefix = f"{_WORK_CATALOG_SQL}."

    def register_stream(self, batches: Iterable[pa.RecordBatch], arrow_schema: pa.Schema) -> str:
        """Register `batches` as a view that can be read once, and return its name.

        An exception from the iterator is raised by the query that reads the view.
        """

        def iter_batches() -> Iterator[pa.RecordBatch]:
            try:
                yield from rebatch_as_row_groups(batches)
            except (Exception, KeyboardInterrupt) as error:
                self._stream_error = error
                raise

        name = self.generate_temporary_name()
        self.connection.register(name, pa.RecordBatchReader.from_batches(arrow_schema, iter_batches()))
        return name

    def get_table_sql(self, dataset: str, table: str) -> str:
        return self.table_overrides.get((dataset, table)) or ".".join(map(quote_identifier, (CATALOG, dataset, table)))

    def list_tables(self) -> list[str]:
        """Return the name of each table and view, as `dataset.table`."""
        rows = self.fetch_all(
            t"SELECT schema_name || '.' || table_name FROM duckdb_tables() WHERE database_name = {CATALOG} UNION ALL "
            t"SELECT schema_name || '.' || view_name FROM duckdb_views() WHERE database_name = {CATALOG}"
        )
        return sorted(name for (name,) in rows)

    def get_table_schema(self, dataset: str, table: str) -> Schema | None:
        # Querying a missing table would abort the open transaction.
        if f"{dataset}.{table}".lower() not in map(str.lower, self.list_tables()):
            return None
        return self.get_query_schema(f"FROM {self.get_table_sql(dataset, table)}")

    def get_query_schema(self, query: str) -> Schema:
        """Return the result columns of `query` without executing it."""
        with self.translate_errors():
            return tuple(
                Column(name, from_duckdb_type(type_)) for name, type_, *_ in self.connection.sql(query).description
            )

    def create_table(self, dataset: str, table: str, schema: Schema) -> None:
        """Create the table, or add the columns of `schema` that it lacks."""
        table_sql = self.get_table_sql(dataset, table)
        definitions = {
            schema_column.name.lower(): (
                f"{quote_identifier(schema_column.name)} {get_duckdb_type(to_storage_type(schema_column.type))}"
            )
            for schema_column in schema
        }
        self.fetch_all(t"CREATE SCHEMA IF NOT EXISTS {CATALOG:id}.{dataset:id}")
        self.fetch_all(f"CREATE TABLE IF NOT EXISTS {table_sql} ({', '.join(definitions.values())})")
        existing_names = {column_sql.name.lower() for column_sql in self.get_query_schema(f"FROM {table_sql}")}
        for column_sql in (
            definition for lowercase_name, definition in definitions.items() if lowercase_name not in existing_names
        ):
            self.execute(f"ALTER TABLE {table_sql} ADD COLUMN {column_sql}")


def to_storage_type(type_: Type) -> Type:
    """Return the type of a table column for `type_`. BigQuery has only 64-bit numbers, and every field is nullable."""
    if type_.items:
        return create_array_type(to_storage_type(type_.items))
    if type_.fields:
        return replace(type_, fields=tuple(Column(field.name, to_storage_type(field.type)) for field in type_.fields))
    return {"int": LONG, "float": DOUBLE}.get(type_.kind, type_)


def from_duckdb_type(type_: Any) -> Type:
    if type_.id == "decimal":
        return create_decimal_type(*(value for _, value in type_.children))
    if type_.id == "list":
        return create_array_type(from_duckdb_type(type_.children[0][1]))
    if type_.id == "struct":
        return Type("record", fields=tuple(Column(name, from_duckdb_type(child)) for name, child in type_.children))
    return Type(_KINDS_BY_DUCKDB_TYPE.get(str(type_), "other"))


def rebatch_as_row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Regroup `batches` to DuckDB's row group size.

    To preserve the order of smaller batches, DuckDB would store them twice.
    """
    pending_batches: list[pa.RecordBatch] = []
    row_count = byte_count = 0
    for batch in batches:
        while len(batch):
            pending_batches.append(batch.slice(0, ROW_GROUP_ROW_COUNT - row_count))
            batch = batch.slice(len(pending_batches[-1]))
            row_count, byte_count = row_count + len(pending_batches[-1]), byte_count + pending_batches[-1].nbytes
            if row_count == ROW_GROUP_ROW_COUNT or byte_count >= MAX_ROW_GROUP_BYTES:
                yield pa.concat_batches(pending_batches)
                pending_batches, row_count, byte_count = [], 0, 0
    if pending_batches:
        yield pa.concat_batches(pending_batches)
