"""The `Warehouse` of local runs."""

import re
from contextlib import AbstractContextManager
from string.templatelib import Template
from typing import Any

from fusion_runtime.sql import join_templates, render_bigquery
from stack.engine.database import Database
from stack.engine.errors import MissingTableError, SqlExecutionError
from stack.engine.relation import Relation, build_select
from stack.engine.warehouse import TableId, WriteOptions, validate_columns
from stack.schema.duckdb import get_duckdb_type
from stack.schema.types import Schema, get_column_names
from stack.sql.duckdb import quote_identifier
from stack.sql.script import iter_statements, parse_script

_CREATE_TABLE = re.compile(r"CREATE OR REPLACE TABLE `[^`]+\.(\w+)\.(\w+)` AS (SELECT [^;]+)")


class LocalWarehouse:
    """A `Warehouse` in the run's own DuckDB, which ignores projects.

    Tables of `staging_dataset` last only for the run, so they are views and no rows are copied into them.
    """

    def __init__(self, db: Database, staging_dataset: str = "") -> None:
        self._db, self._staging_dataset = db, staging_dataset

    def get_source_schema(self, table: TableId) -> Schema:
        if table.dataset == self._staging_dataset and (table.dataset, table.table) in self._db.table_overrides:
            try:
                return self._db.get_query_schema(f"FROM {self._get_table_sql(table)}")
            except SqlExecutionError as error:
                raise MissingTableError(str(error).splitlines()[0].rstrip("!")) from error
        if (schema := self._db.get_table_schema(table.dataset, table.table)) is None:
            raise MissingTableError(f"there is no local table {table}")
        return schema

    def read_table(self, table: TableId, schema: Schema, row_filter: str) -> Relation:
        source_sql = self._get_table_sql(table)
        if row_filter:
            query = render_bigquery(t"SELECT * FROM {table.dataset:id}.{table.table:id} WHERE {row_filter:sql}")
            source_sql = f"({self._db.transpile_sql(query)[0]})"
        # The rows are copied, since a sink of this run may change the table.
        values = (f"CAST({quote_identifier(column.name)} AS {get_duckdb_type(column.type)})" for column in schema)
        with self._db.use_bigquery_division():
            return self._db.materialize(build_select(values, source_sql), schema)

    def write_table(self, table: TableId, rows: Relation, options: WriteOptions) -> None:
        db = self._db
        if table.dataset == self._staging_dataset:
            db.table_overrides[table.dataset, table.table] = quote_identifier(str(table))
            db.execute(f"CREATE OR REPLACE TEMP VIEW {self._get_table_sql(table)} AS {rows.named_query}")
            return
        table_sql = self._get_table_sql(table)
        if options.truncate and options.allow_schema_relaxation:
            db.execute(f"DROP TABLE IF EXISTS {table_sql}")
        if options.allow_schema_relaxation or db.get_table_schema(table.dataset, table.table) is None:
            db.create_table(table.dataset, table.table, rows.schema)
        table_schema = db.get_table_schema(table.dataset, table.table) or ()
        validate_columns(rows.schema, table_schema, table)
        if options.operation != "insert":
            db.execute(_build_merge(table_sql, table_schema, rows, options))
            return
        if options.truncate:
            db.execute(f"DELETE FROM {table_sql}")
        db.execute(f"INSERT INTO {table_sql} BY NAME {rows.named_query}")

    def group_writes(self) -> AbstractContextManager[None]:
        return self._db.begin_transaction()

    def validate_sql(self, sql: str) -> None:
        if not self._define_snapshot(sql):
            for statement in iter_statements(parse_script(sql)):
                self._db.transpile_sql(statement)

    def execute_sql(self, sql: str) -> list[dict[str, Any]]:
        return [] if self._define_snapshot(sql) else self._db.execute_bigquery(sql)

    def _define_snapshot(self, sql: str) -> bool:
        """Register `sql` as a subquery if it creates a staging table, and return whether it does.

        The query is deferred until a source reads it, since a file may override that source.
        """
        match = _CREATE_TABLE.fullmatch(sql)
        if not match or match[1] != self._staging_dataset:
            return False
        [query] = self._db.transpile_sql(match[3])
        self._db.table_overrides[match[1], match[2]] = f"({query})"
        return True

    def _get_table_sql(self, table: TableId) -> str:
        return self._db.get_table_sql(table.dataset, table.table)


def _build_merge(table_sql: str, table_schema: Schema, rows: Relation, options: WriteOptions) -> Template:
    keys, columns = options.key_columns, get_column_names(table_schema)
    order = [
        t"{column:id} DESC NULLS LAST" if is_descending else t"{column:id} NULLS FIRST"
        for column, is_descending in options.dedupe_order
    ] or [t"{key:id}" for key in keys]
    # The plugin sets the columns that the pipeline lacks to null.
    values = [t"new.{column:id}" if column in get_column_names(rows.schema) else t"NULL" for column in columns]
    assignments = [t"{column:id} = {value}" for column, value in zip(columns, values, strict=True)]
    condition = join_templates(" AND ", [t"old.{key:id} = new.{key:id}" for key in keys])
    insert = t" WHEN NOT MATCHED THEN INSERT ({columns:id}) VALUES ({values})" if options.operation == "upsert" else t""
    return (
        t"MERGE INTO {table_sql:sql} AS old USING (FROM ({rows.named_query:sql}) "
        t"QUALIFY row_number() OVER (PARTITION BY {keys:id} ORDER BY {order}) = 1) AS new "
        t"ON {condition} WHEN MATCHED THEN UPDATE SET {assignments}{insert}"
    )
