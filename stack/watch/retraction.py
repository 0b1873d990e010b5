"""Loads of watched files. When a file grows, its previous load is retracted, since it may have ended mid-record."""

import hashlib
import shutil
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fusion_runtime.contract.batch import LOAD_FILES_TABLE, Outcome
from fusion_runtime.sql import render_bigquery
from stack.compiler.models import CompiledPipeline, TableName
from stack.compiler.project import LOCAL_TARGET
from stack.compiler.publish.control_tables import build_keys_table
from stack.engine.database import Database
from stack.local.publish_results import count_rows, get_last_load_position
from stack.local.run import LocalAttempt, LocalRunOptions
from stack.local.run_history import LocalRunResult
from stack.local.workspace import Workspace
from stack.schema.types import LONG, STRING, Column, Type, get_column_names
from stack.sql.duckdb import render_duckdb
from stack.sql.transpile import transpile_sql

_STRING_ARRAY = Type("array", items=STRING)
# The last load of each pipeline and watched path.
_LOADS_TABLE = (LOCAL_TARGET.control_dataset, "watched_loads")
# A hash of each row that those loads appended.
_APPENDS_TABLE = (LOCAL_TARGET.control_dataset, "watched_rows")
# Each key that they upserted, with its previous row. It contains unmasked cells, so its dataset name is one that
# `fusion query` does not accept.
_UPSERTS_TABLE = ("watch state", "upserts")
_SCHEMAS = {
    _LOADS_TABLE: {
        **dict.fromkeys(("pipeline", "path", "attempt"), STRING),
        "size": LONG,
        "digest": STRING,
        "parts": _STRING_ARRAY,
    },
    _APPENDS_TABLE: {"attempt": STRING, "dataset": STRING, "name": STRING, "columns": _STRING_ARRAY, "hash": STRING},
    _UPSERTS_TABLE: {
        **dict.fromkeys(("attempt", "run", "sink", "row_key", "position"), STRING),
        "columns": _STRING_ARRAY,
        **dict.fromkeys(("hash", "old_position", "old_row"), STRING),
    },
}


class _WatchedLoad(NamedTuple):
    attempt_id: str
    file_size: int
    digest: str
    part_uris: list[str]  # of the files that its file sinks wrote


def run_watched_file(
    compiled: CompiledPipeline, workspace: Workspace, files: Mapping[str, Path], watched_path: Path
) -> LocalRunResult:
    """Run the pipeline on `files`, after retracting the previous load of `watched_path` if that file has grown.

    The main source's entry in `files` is a copy of `watched_path`.
    """
    attempt, pipeline_config = LocalAttempt(compiled, workspace, LocalRunOptions(files)), compiled.route
    with workspace.open_for_writing() as db:
        if not (pipeline_config.appends or pipeline_config.upserts or pipeline_config.writes_directories):
            return attempt.run(db)
        for table, columns in _SCHEMAS.items():
            db.create_table(*table, tuple(Column(*column) for column in columns.items()))
        loads_table, file = db.get_table_sql(*_LOADS_TABLE), files[pipeline_config.sources[0].name]
        file_size, load_key = file.stat().st_size, (compiled.name, ascii(str(watched_path)))
        load_query = t"SELECT attempt, size, digest, parts FROM {loads_table:sql} WHERE (pipeline, path) = ({load_key})"
        previous_load = next(map(_WatchedLoad._make, db.fetch_all(render_duckdb(load_query))), None)
        unchanged_load, has_grown = None, False
        if previous_load and _is_live_prefix(db, compiled, previous_load, file):
            if has_grown := file_size > previous_load.file_size:
                _retract_load(db, workspace, compiled, previous_load)
            else:
                unchanged_load = previous_load

        row_counts = {
            table.name: count_rows(db, table.name) if db.get_table_schema(table.name.dataset, table.name.table) else 0
            for table in compiled.tables
            if table.mode == "append"
        }
        snapshots = {sink: sink.create_snapshot(db) for sink in _iter_upsert_sinks(compiled)}
        run = attempt.run(db)
        if has_grown:
            run.notes.append("The file has grown, so its previous load was retracted first.")
        if run.outcome != Outcome.LOADED and not run.tables:
            return run
        with db.begin_transaction():
            # An unchanged file appends nothing, but upserts its keys again. Both runs are retracted together.
            for sink, snapshot in snapshots.items():
                sink.record_changes(db, snapshot, unchanged_load.attempt_id if unchanged_load else run.attempt_id, run)
            if unchanged_load:
                return run
            if previous_load:
                for log_table in (db.get_table_sql(*table) for table in _SCHEMAS):
                    db.execute(render_duckdb(t"DELETE FROM {log_table:sql} WHERE attempt = {previous_load.attempt_id}"))
            part_uris = [workspace.get_uri(Path(part)) for part in run.outputs if run.attempt_id in part]
            values = t"{load_key}, {run.attempt_id}, {file_size}, {_hash_prefix(file, file_size)}, [{part_uris}]"
            db.execute(render_duckdb(t"INSERT INTO {loads_table:sql} VALUES ({values})"))
            for table_name, row_count in row_counts.items():
                _record_appended_rows(db, run.attempt_id, table_name, row_count)
        return run


def _is_live_prefix(db: Database, compiled: CompiledPipeline, load: _WatchedLoad, file: Path) -> bool:
    """Return whether `file` starts with the content of `load`, and neither a retraction nor `--fresh` removed that."""
    if _hash_prefix(file, load.file_size) != load.digest:
        return False
    epoch = get_last_load_position(db, compiled.name)[0]
    query = t"""SELECT 1 FROM {db.get_table_sql(LOCAL_TARGET.control_dataset, LOAD_FILES_TABLE):sql}
WHERE attempt = {load.attempt_id} AND outcome = {Outcome.LOADED} AND epoch = {epoch}"""
    return bool(db.fetch_all(render_duckdb(query)))


def _retract_load(db: Database, workspace: Workspace, compiled: CompiledPipeline, load: _WatchedLoad) -> None:
    """Delete the output files and appended rows of `load`, and revert its upserts."""
    for uri in load.part_uris:
        shutil.rmtree(workspace.resolve_uri(uri).parent, ignore_errors=True)
    supersede = t"""UPDATE {db.get_table_sql(LOCAL_TARGET.control_dataset, LOAD_FILES_TABLE):sql}
SET outcome = {Outcome.SUPERSEDED} WHERE attempt = {load.attempt_id} AND outcome = {Outcome.LOADED}"""
    with db.begin_transaction():
        db.execute(render_duckdb(supersede))
        _delete_appended_rows(db, load.attempt_id)
        for sink in _iter_upsert_sinks(compiled):
            sink.revert_changes(db, load.attempt_id)


def _record_appended_rows(db: Database, attempt_id: str, table: TableName, previous_row_count: int) -> None:
    columns = get_column_names(db.get_table_schema(table.dataset, table.table) or ())
    # A scan returns rows in insertion order.
    statement = t"""INSERT INTO {db.get_table_sql(*_APPENDS_TABLE):sql}
SELECT {attempt_id}, {table.dataset}, {table.table}, [{columns}], {_build_row_hash(columns):sql}
FROM (FROM {db.get_table_sql(table.dataset, table.table):sql} OFFSET {previous_row_count})"""
    db.execute(render_duckdb(statement))


def _delete_appended_rows(db: Database, attempt_id: str) -> None:
    appends = t"{db.get_table_sql(*_APPENDS_TABLE):sql} WHERE attempt = {attempt_id}"
    for dataset, name, columns in db.fetch_all(render_duckdb(t"SELECT DISTINCT dataset, name, columns FROM {appends}")):
        if not set(columns) <= set(get_column_names(db.get_table_schema(dataset, name) or ())):
            continue
        table = db.get_table_sql(dataset, name)
        # Another file may have appended equal rows, so each hash is deleted only as often as it was recorded.
        statement = t"""DELETE FROM {table:sql} WHERE rowid IN (
  SELECT id FROM (SELECT rowid AS id, {_build_row_hash(columns):sql} AS hash FROM {table:sql})
  JOIN (
    SELECT hash, count(*) AS row_count FROM {appends} AND (dataset, name) = ({dataset}, {name}) GROUP BY hash
  ) USING (hash)
  QUALIFY row_number() OVER (PARTITION BY hash) <= row_count
)"""
        db.execute(render_duckdb(statement))


@dataclass(frozen=True)
class _UpsertSink:
    """The undo log of one upserted table. A truncated record can insert a wrong key, or overwrite another key's row."""

    table: TableName
    key_columns: tuple[str, ...]
    keys_table: TableName  # has the position of the record that last set each key

    def create_snapshot(self, db: Database) -> str:
        """Copy the table's rows with their keys and positions, and return the name of the copy."""
        query = "SELECT NULL::VARCHAR AS row_key, NULL::VARCHAR AS position, NULL::VARCHAR AS cells"
        has_keys_table = db.get_table_schema(self.keys_table.dataset, self.keys_table.table) is not None
        if set(self.key_columns) <= set(self._list_columns(db)):
            positions = self._build_positions(db) if has_keys_table else f"({query})"
            query = f"""SELECT _key AS row_key, position, cells
FROM (SELECT _key, struct_pack(*COLUMNS(* EXCLUDE (_key))) AS cells FROM {self._build_keyed_rows(db)})
LEFT JOIN (SELECT row_key AS _key, position FROM {positions}) USING (_key)"""
        return db.materialize(f"({query})", ()).sql

    def record_changes(self, db: Database, snapshot: str, attempt_id: str, run: LocalRunResult) -> None:
        """Log each key that `run` has set since `snapshot`, as part of the load `attempt_id`."""
        columns = self._list_columns(db)
        statement = t"""INSERT INTO {db.get_table_sql(*_UPSERTS_TABLE):sql}
SELECT {attempt_id}, {run.attempt_id}, {str(self.table)}, row_key, latest.position, [{columns}], hash,
  previous.position, previous.cells::VARCHAR
FROM {self._build_positions(db):sql} AS latest
JOIN {self._build_row_hashes(db, columns):sql} USING (row_key)
LEFT JOIN {snapshot:sql} AS previous USING (row_key)
WHERE latest.position IS DISTINCT FROM previous.position"""
        db.execute(render_duckdb(statement))

    def revert_changes(self, db: Database, attempt_id: str) -> None:
        """Restore the previous row of each key that the load `attempt_id` set, unless a later load has set it again."""
        log_table, sink = db.get_table_sql(*_UPSERTS_TABLE), str(self.table)
        table, keys = (db.get_table_sql(name.dataset, name.table) for name in (self.table, self.keys_table))
        log = t"{log_table:sql} WHERE attempt = {attempt_id} AND sink = {sink}"
        for run_id, columns in db.fetch_all(
            render_duckdb(t"SELECT DISTINCT run, columns FROM {log} ORDER BY run DESC")
        ):
            if not {*columns, *self.key_columns} <= set(self._list_columns(db)):
                continue
            # The position shows a later load of this pipeline, and the hash one of another pipeline.
            current_entries = t"""(FROM (FROM {log} AND run = {run_id})
SEMI JOIN {self._build_positions(db):sql} USING (row_key, position)
SEMI JOIN {self._build_row_hashes(db, columns):sql} USING (row_key, hash))"""
            entries = db.materialize(render_duckdb(current_entries), ())
            row_type = ", ".join(
                render_duckdb(t"{name:id} {type_:sql}") for name, type_, *_ in db.fetch_all(f"DESCRIBE {table}")
            )
            script = t"""
DELETE FROM {table:sql} WHERE {self._build_key(db):sql} IN (SELECT row_key FROM {entries});
INSERT INTO {table:sql} SELECT unnest(old_row::STRUCT({row_type:sql})) FROM {entries} WHERE old_row IS NOT NULL;
DELETE FROM {keys:sql} WHERE sink = {sink} AND row_key IN (SELECT row_key FROM {entries});
INSERT INTO {keys:sql} (sink, row_key, position)
SELECT sink, row_key, old_position FROM {entries} WHERE old_position IS NOT NULL"""
            db.execute(render_duckdb(script))
            # If a later load overwrote one of these rows, its own retraction must not bring the row back.
            relink = t"""UPDATE {log_table:sql} AS later SET old_position = own.old_position, old_row = own.old_row
FROM (FROM {log} AND run = {run_id}) AS own
WHERE (later.sink, later.row_key, later.old_position) = (own.sink, own.row_key, own.position)"""
            db.execute(render_duckdb(relink))

    def _list_columns(self, db: Database) -> list[str]:
        return list(get_column_names(db.get_table_schema(self.table.dataset, self.table.table) or ()))

    def _build_key(self, db: Database) -> str:
        """Build the DuckDB expression for the `row_key` that publishing stores in the keys table."""
        [query] = transpile_sql(
            render_bigquery(t"SELECT TO_JSON_STRING(STRUCT({self.key_columns:id}))"), db.get_table_sql
        )
        return query.removeprefix("SELECT ")

    def _build_keyed_rows(self, db: Database) -> str:
        return (
            f"(SELECT {self._build_key(db)} AS _key, * FROM {db.get_table_sql(self.table.dataset, self.table.table)})"
        )

    def _build_row_hashes(self, db: Database, columns: Iterable[str]) -> str:
        return f"(SELECT _key AS row_key, {_build_row_hash(columns)} AS hash FROM {self._build_keyed_rows(db)})"

    def _build_positions(self, db: Database) -> str:
        keys = db.get_table_sql(self.keys_table.dataset, self.keys_table.table)
        return render_duckdb(t"(SELECT row_key, position FROM {keys:sql} WHERE sink = {str(self.table)})")


def _iter_upsert_sinks(compiled: CompiledPipeline) -> Iterator[_UpsertSink]:
    tables = (table.name for table in compiled.tables if table.mode == "upsert")
    sinks = (sink for sink in compiled.spec.sinks if sink.mode == "upsert")
    for table, sink in zip(tables, sinks, strict=True):
        yield _UpsertSink(table, tuple(sink.key), build_keys_table(LOCAL_TARGET, compiled.name).name)


def _build_row_hash(columns: Iterable[str]) -> str:
    return render_duckdb(t"md5(json_array({columns:id}))")


def _hash_prefix(file: Path, byte_count: int) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while chunk := stream.read(min(2**20, byte_count - stream.tell())):
            digest.update(chunk)
    return digest.hexdigest()
