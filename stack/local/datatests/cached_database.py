"""A database that is reused across test cases, and plans each recipe only once."""

from collections.abc import Hashable
from itertools import count
from pathlib import Path

from fusion_runtime.sql import join_templates
from stack.engine.database import CATALOG, Database
from stack.engine.relation import Relation
from stack.schema.duckdb import get_duckdb_type
from stack.schema.types import Schema


class PlanCachingDatabase(Database):
    """A database that caches prepared recipes, since planning one takes far longer than running it on a few rows.

    DuckDB keeps a prepared plan only while the catalog that it reads is unchanged, and only if the optimizer has not
    inspected the rows. So each recipe reads and writes tables in its own catalog.
    """

    def __init__(self, cache_directory: Path) -> None:
        super().__init__(cache_directory=cache_directory, max_thread_count=1)
        self._catalogs: dict[Hashable, str] = {}
        self._prepared_queries: dict[str, str] = {}  # by catalog

    def drop_all_tables(self) -> None:
        objects = self.fetch_all(
            "SELECT 'VIEW', view_name FROM duckdb_views() WHERE temporary AND NOT internal UNION ALL "
            "SELECT 'TABLE', table_name FROM duckdb_tables() WHERE temporary AND NOT internal"
        )
        drops = [t"DROP {kind:sql} {name:id}" for kind, name in objects]
        self.execute(join_templates("; ", [*drops, t"DETACH {CATALOG:id}", t"ATTACH ':memory:' AS {CATALOG:id}"]))
        self.table_overrides.clear()
        self._name_counter = count()

    def prepare_recipe_input(self, recipe_key: Hashable, source: Relation) -> Relation:
        is_new = recipe_key not in self._catalogs
        catalog = self._catalogs.setdefault(recipe_key, f"recipe_{len(self._catalogs)}")
        if is_new:
            columns = (f"c{index} {get_duckdb_type(column.type)}" for index, column in enumerate(source.schema))
            self.execute(f"ATTACH ':memory:' AS {catalog}; CREATE TABLE {catalog}.input ({', '.join(columns)})")
        self.fetch_all(f"DELETE FROM {catalog}.input")
        [(row_count,)] = self.fetch_all(f"INSERT INTO {catalog}.input FROM {source.sql}")
        return Relation(f"{catalog}.input", source.schema, row_count)

    def materialize(self, sql: str, schema: Schema) -> Relation:
        catalog = next((name for name in self._catalogs.values() if f" FROM {name}.input)" in sql), None)
        if catalog is None:
            return super().materialize(sql, schema)
        if self._prepared_queries.get(catalog) != sql:
            self.execute(f"CREATE OR REPLACE TABLE {catalog}.output AS FROM {sql} LIMIT 0")
            self.execute("PRAGMA disable_optimizer")
            try:
                self.execute(f"PREPARE {catalog} AS INSERT INTO {catalog}.output FROM {sql}")
            finally:
                self.execute("PRAGMA enable_optimizer")
            self._prepared_queries[catalog] = sql
        self.fetch_all(f"DELETE FROM {catalog}.output")
        [(row_count,)] = self.fetch_all(f"EXECUTE {catalog}")
        return Relation(f"{catalog}.output", schema, row_count)
