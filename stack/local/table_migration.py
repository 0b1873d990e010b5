"""Creation and schema migration of the local tables."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from stack.compiler.models import TableName, TableRequirement
from stack.engine.database import Database, to_storage_type
from stack.engine.relation import Relation
from stack.errors import FusionError
from stack.schema.types import Schema, Type
from stack.sql.duckdb import quote_identifier


def create_tables(db: Database, requirements: Iterable[TableRequirement]) -> None:
    """Create the tables that publishing writes, and add their new columns."""
    with db.begin_transaction():
        for requirement in requirements:
            if requirement.role in ("sink", "control"):
                db.create_table(requirement.name.dataset, requirement.name.table, requirement.schema)


def fill_lookup_tables(
    db: Database, requirements: Iterable[TableRequirement], relations: Mapping[str, Relation]
) -> None:
    """Fill each lookup table from its file, as a deployed stack does, so that queries and SQL actions can read it."""
    for requirement in requirements:
        if requirement.filled_by and requirement.filled_by in relations:
            with db.begin_transaction():
                db.execute(f"DROP TABLE IF EXISTS {_get_table_sql(db, requirement)}")
                db.create_table(requirement.name.dataset, requirement.name.table, requirement.schema)
                db.execute(f"INSERT INTO {_get_table_sql(db, requirement)} FROM {relations[requirement.filled_by].sql}")


def find_tables_to_recreate(
    db: Database, requirements: Iterable[TableRequirement], truncate: bool
) -> list[TableRequirement]:
    """Return the tables whose schema has changed and whose rows this run does not keep.

    Raise `FusionError` if a column's type has changed in any other table.
    """
    changed_tables = []
    for requirement in requirements:
        stored_schema = (
            db.get_table_schema(requirement.name.dataset, requirement.name.table)
            if requirement.role == "sink"
            else None
        )
        if stored_schema is None or _list_storage_types(stored_schema) == _list_storage_types(requirement.schema):
            continue
        if (
            truncate
            or requirement.mode == "replace"
            or not db.fetch_all(f"SELECT 1 FROM {_get_table_sql(db, requirement)} LIMIT 1")
        ):
            changed_tables.append(requirement)
            continue
        stored_types = {name.lower(): type_ for name, type_ in _list_storage_types(stored_schema)}
        for name, type_ in _list_storage_types(requirement.schema):
            if stored_types.get(name.lower(), type_) != type_:
                raise FusionError(
                    f"the local table {requirement.name} stores '{name}' as {stored_types[name.lower()]}, "
                    f"but the spec declares "
                    f"{type_}; use --fresh to recreate the table"
                )
    return changed_tables


@contextmanager
def use_shadow_tables(
    db: Database, changed_tables: list[TableRequirement], row_counts: Mapping[TableName, int], notes: list[str]
) -> Iterator[None]:
    """Redirect `changed_tables` to new tables within the block. Each replaces its original only if it gains rows.

    A table in `row_counts` starts with that many null rows, so that `max_shrink` still sees the original's size.
    """
    originals = {
        requirement.name: (
            _get_table_sql(db, requirement),
            db.get_table_schema(requirement.name.dataset, requirement.name.table) or (),
        )
        for requirement in changed_tables
    }
    for requirement in changed_tables:
        dataset, table = requirement.name.dataset, requirement.name.table
        db.table_overrides[dataset, table] = db.get_table_sql(dataset, f"{table} (new)")
        db.execute(f"DROP TABLE IF EXISTS {_get_table_sql(db, requirement)}")
        db.create_table(dataset, f"{table} (new)", requirement.schema)
        first_column, row_count = quote_identifier(requirement.schema[0].name), row_counts.get(requirement.name, 0)
        db.execute(
            f"INSERT INTO {_get_table_sql(db, requirement)} ({first_column}) SELECT NULL FROM range({row_count})"
        )
    try:
        yield
    finally:
        for requirement in changed_tables:
            shadow_sql, (original_sql, original_schema) = (
                db.table_overrides.pop((requirement.name.dataset, requirement.name.table)),
                originals[requirement.name],
            )
            [(row_count, *value_counts)] = db.fetch_all(f"SELECT count(*), count(COLUMNS(*)) FROM {shadow_sql}")
            if not any(value_counts) and row_count in (0, row_counts.get(requirement.name)):
                db.execute(f"DROP TABLE {shadow_sql}")
                continue
            with db.begin_transaction():
                db.execute(
                    f"DROP TABLE {original_sql}; "
                    f"ALTER TABLE {shadow_sql} RENAME TO {quote_identifier(requirement.name.table)}"
                )
            column_names = {column.name for column in requirement.schema}
            if dropped_names := [column.name for column in original_schema if column.name not in column_names]:
                notes.append(
                    f"{requirement.name} no longer has {', '.join(dropped_names)}, which the spec has dropped."
                )


def _get_table_sql(db: Database, requirement: TableRequirement) -> str:
    return db.get_table_sql(requirement.name.dataset, requirement.name.table)


def _list_storage_types(schema: Schema) -> list[tuple[str, Type]]:
    return [(column.name, to_storage_type(column.type)) for column in schema]
