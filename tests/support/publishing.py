"""Run a compiled pipeline as it is deployed: on staged files, with the runtime arguments of a batch."""

import hashlib
from dataclasses import replace
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq

from fusion_runtime.contract.batch import Batch, BatchFile
from fusion_runtime.contract.staged_schema import build_upload_id, get_staged_argument_name
from stack.compiler.models import CompileTarget
from stack.compiler.publish.control_tables import build_history_tables
from stack.local.table_migration import create_tables
from stack.local.workspace import Workspace
from tests.support.execution import create_staging_dataset, execute_document, fetch_tuples
from tests.support.projects import compile_spec

STAGED_COLUMNS = ("id", "v", "_upload", "_file", "_record", "_malformed")


class PublishHarness:
    def __init__(
        self,
        directory,
        sinks,
        extra_yaml="",
        columns="{id: long, v: string}",
        other_sources="",
        location="upload: a.csv",
    ):
        source = f"sources: {{a: {{{location}, columns: {columns}}}, {other_sources}}}"
        self.compiled = compile_spec(directory, f"{source}\nsinks: [{sinks}]\n{extra_yaml}")
        self.workspace = Workspace(directory / "workspace")
        self.attempt_numbers = count()
        with self.workspace.open_for_writing() as db:
            create_staging_dataset(db)
            create_tables(db, [*build_history_tables(CompileTarget()), *self.compiled.tables])

    def load(self, files, batch=None, epoch=0, attempt=None, file_options=None, without_v=(), **batch_options):
        """Load `files`, which maps an upload time to rows such as "1a 2b", and return the outcome of each file."""
        attempt = attempt or f"a{next(self.attempt_numbers)}"
        uploads = {
            upload_time if isinstance(upload_time, str) else get_upload_id(upload_time): rows.split()
            for upload_time, rows in files.items()
        }
        rows = [
            {
                "id": row[:-1] or None,
                "v": row[-1].strip("-") or None,
                "_upload": name,
                "_file": "f",
                "_record": record,
                "_malformed": None,
            }
            for name, file in uploads.items()
            for record, row in enumerate(file, 1)
        ]
        schema = pa.schema([(name, pa.int64() if name == "_record" else pa.string()) for name in STAGED_COLUMNS])
        path = self.workspace.directory / f"{attempt}.parquet"
        pq.write_table(pa.Table.from_pylist(rows, schema), path)
        batch_files = tuple(
            BatchFile(name, len(file), hash_rows("".join(file)), **file_options or {}) for name, file in uploads.items()
        )
        upload_ids_without_v = set(map(get_upload_id, without_v))
        batch_files = tuple(
            replace(file, absent_column_indexes=(1,)) if file.upload_id in upload_ids_without_v else file
            for file in batch_files
        )
        arguments = Batch(
            batch or attempt, batch_files, max(uploads), "2026-01-01", epoch, **batch_options
        ).build_arguments(attempt)
        arguments[get_staged_argument_name("a", self.compiled.route.sources[0].file_schema)] = str(path)
        self.error = execute_document(self.compiled.document, arguments, self.workspace).error
        return " ".join(
            self.query(f"SELECT outcome FROM fusion.load_files WHERE attempt = '{attempt}' ORDER BY upload")
        )

    def query(self, sql):
        with self.workspace.open_for_reading() as db:
            return [row[0] for row in fetch_tuples(db, sql)]

    def read_rows(self, table="t"):
        return " ".join(self.query(f"SELECT CONCAT(CAST(id AS STRING), v) FROM d.{table} ORDER BY id, v"))


def hash_rows(rows):
    return hashlib.sha256(rows.encode()).hexdigest()


def get_upload_id(upload_time):
    return build_upload_id(upload_time, "file")
