"""The data guard of local runs, which blocks a spec change that would lose, duplicate or split stored rows."""

import json
from collections.abc import Iterator, Sequence
from copy import deepcopy

from fusion_runtime.contract.batch import LOAD_FILES_TABLE, Outcome
from stack.compiler.models import CompiledPipeline, TableName
from stack.compiler.project import LOCAL_TARGET, compile_pipeline, list_pipeline_names
from stack.compiler.publish.control_tables import build_keys_table
from stack.compiler.sink_changes import TableWriter, build_table_writers, list_row_impacts
from stack.engine.database import Database
from stack.errors import FusionError
from stack.local.run_history import list_runs
from stack.local.uploads import PLACEHOLDER_DIGEST
from stack.local.workspace import Workspace
from stack.local.writer_records import WRITERS_FILE_NAME, WriterRecord, WriterRecords, read_writer_index
from stack.schema.types import get_column_names
from stack.sql.table_keys import is_column_listed


class LocalDataGuard:
    """A comparison of one pipeline's sinks with the recorded writers of its local tables."""

    def __init__(self, pipeline: CompiledPipeline, workspace: Workspace, db: Database) -> None:
        self._pipeline, self._workspace, self._db = pipeline, workspace, db
        self._path = workspace.directory / WRITERS_FILE_NAME
        self._writers = build_table_writers(pipeline, LOCAL_TARGET.project)
        for writer in self._writers.values():
            del writer["can_rebuild"]  # locally, only an explicit --fresh rebuilds a table
        self._columns = {
            table.name: get_column_names(table.schema) for table in pipeline.tables if table.role == "sink"
        }
        self._index = read_writer_index(workspace.directory) if self._writers else {}
        self._saved_json = json.dumps(self._index)
        for table in self._writers:
            if not (
                db.get_table_schema(table.dataset, table.table)
                and db.fetch_all(f"SELECT 1 FROM {self._get_table_sql(table)} LIMIT 1")
            ):
                self._index[_format_key(table)] = {}
            elif not self._index.get(_format_key(table)):
                self._index[_format_key(table)] = self._infer_records(table)
        self.impacts = self._list_impacts()

    def has_only_sample_rows(self, table: TableName) -> bool:
        """Return whether all rows of `table` came from samples. False for a table that no sink has written."""
        records = self._index.get(_format_key(table))
        return records is not None and all(record["samples_only"] for record in records.values())

    def _list_impacts(self) -> list[str]:
        """Describe, in one sentence each, what the next load would do to rows that were loaded under another spec."""
        impacts: list[str] = []
        for table, writer in self._writers.items():
            records = self._index[_format_key(table)]
            recorded_writers = {name: record["writer"] for name, record in records.items()}
            if recorded_writers.get(self._pipeline.name) != writer:
                current_writers = dict(self._iter_other_writers(table)) | {self._pipeline.name: writer}
                impacts += (
                    f"The rows of {table} {impact}." for impact in list_row_impacts(recorded_writers, current_writers)
                )
            if (record := records.get(self._pipeline.name)) and writer["mode"] != "replace":
                removed_columns = _subtract_columns(record["columns"], self._columns[table])
                added_columns = _subtract_columns(self._columns[table], record["columns"])
                if removed_columns and added_columns:
                    impacts.append(
                        f"The rows of {table} would be split, because the spec removes {', '.join(removed_columns)} "
                        f"and adds {', '.join(added_columns)}: stored rows would have only the old columns."
                    )
        return impacts

    def record_intent(self, *, samples_only: bool) -> None:
        """Store, before publishing, what the guard must know if the process is killed just after the commit."""
        index = deepcopy(self._index) if self.impacts else self._build_index(samples_only, is_truncated=False)
        for table in self._writers:
            for record in index[_format_key(table)].values():
                record["samples_only"] &= samples_only
        self._save_index(index)

    def record_load(self, *, samples_only: bool, is_truncated: bool) -> None:
        """Store the pipeline as a writer of its tables. `is_truncated` means that `--fresh` has emptied them."""
        self._save_index(self._build_index(samples_only, is_truncated))

    def discard_intent(self) -> None:
        self._save_index(self._index)

    def _build_index(self, samples_only: bool, is_truncated: bool) -> dict[str, WriterRecords]:
        """Return the records of every table as they are after a successful load."""
        name, index = self._pipeline.name, deepcopy(self._index)
        for table, writer in self._writers.items():
            records = {} if is_truncated or writer["mode"] == "replace" else index[_format_key(table)]
            record: WriterRecord = {
                "writer": writer,
                "columns": list(self._columns[table]),
                "sensitive_columns": self._list_sensitive_columns(table, records),
                "samples_only": samples_only and all(record["samples_only"] for record in records.values()),
            }
            if name not in records or records[name]["writer"] != writer:
                other_writers = dict(self._iter_other_writers(table))
                records = {other_name: records[other_name] for other_name in records if other_name in other_writers}
            index[_format_key(table)] = records | {name: record}
        return index

    def _list_sensitive_columns(self, table: TableName, records: WriterRecords) -> list[str]:
        """Return the spec's sensitive columns of `table`, and those of `records` that the spec has dropped."""
        columns = {name.lower() for name in self._columns[table]}
        sensitive_names = {name.lower() for name in self._pipeline.sensitive_columns}
        dropped_columns = {*record["sensitive_columns"] for record in records.values()} - columns
        return sorted(dropped_columns | {name for name in columns if is_column_listed(name, sensitive_names)})

    def _iter_other_writers(self, table: TableName) -> Iterator[tuple[str, TableWriter]]:
        """Yield the other recorded writers of `table` whose specs still write it, each with its current source."""
        root = self._pipeline.directory.parent.parent
        for name, record in self._index[_format_key(table)].items():
            if name == self._pipeline.name or name not in list_pipeline_names(root):
                continue
            try:
                writer = build_table_writers(compile_pipeline(root, name), LOCAL_TARGET.project).get(table)
            except FusionError:  # an invalid spec is assumed to be unchanged
                writer = record["writer"]
            if writer:
                yield name, {**record["writer"], "source": writer["source"]}

    def _infer_records(self, table: TableName) -> WriterRecords:
        """Infer the writers of `table` from the run history, since releases up to 0.2.0 recorded none."""
        records: WriterRecords = {}
        columns = list(get_column_names(self._db.get_table_schema(table.dataset, table.table) or ()))
        for directory in sorted(self._workspace.directory.glob("runs/*/")):
            if any(str(table) in run.tables for run in list_runs(self._workspace, directory.name)):
                writer = self._infer_writer(directory.name, table)
                records[directory.name] = {
                    "writer": writer,
                    "columns": columns,
                    "sensitive_columns": [],
                    "samples_only": False,
                }
        return records

    def _infer_writer(self, name: str, table: TableName) -> TableWriter:
        """Return the current writer, with the mode that the control tables show where that differs."""
        db, writer, pipeline_config = self._db, self._writers[table], self._pipeline.route
        keys_table_name = build_keys_table(LOCAL_TARGET, name).name
        if db.get_table_schema(keys_table_name.dataset, keys_table_name.table) and (
            rows := db.fetch_all(
                t"SELECT row_key FROM {self._get_table_sql(keys_table_name):sql} WHERE sink = {str(table)} LIMIT 1"
            )
        ):
            return {**writer, "mode": "upsert", "key": ", ".join(json.loads(rows[0][0]))}
        # A file has a digest only if its pipeline appends, or has a step after publishing.
        if not (pipeline_config.appends or pipeline_config.has_post_publish_steps) and db.fetch_all(
            t"SELECT 1 FROM {db.get_table_sql(LOCAL_TARGET.control_dataset, LOAD_FILES_TABLE):sql} "
            t"WHERE pipeline = {name} "
            t"AND outcome = {Outcome.LOADED} AND digest NOT IN ('', {PLACEHOLDER_DIGEST}) LIMIT 1"
        ):
            return {**writer, "mode": "append", "key": ""}
        return writer

    def _save_index(self, index: dict[str, WriterRecords]) -> None:
        if (index_json := json.dumps(index)) != self._saved_json:
            self._workspace.write_text(self._path, index_json)
            self._saved_json = index_json

    def _get_table_sql(self, table: TableName) -> str:
        return self._db.get_table_sql(table.dataset, table.table)


def _format_key(table: TableName) -> str:
    return str(table).lower()  # DuckDB's names are case-insensitive


def _subtract_columns(columns: Sequence[str], excluded_columns: Sequence[str]) -> list[str]:
    excluded_names = {name.lower() for name in excluded_columns}
    return [name for name in columns if name.lower() not in excluded_names]
