"""Local input files and pipes, ingested as streams of Arrow batches."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp
from typing import BinaryIO

import pyarrow as pa

from fusion_runtime.contract.staged_schema import FILE_COLUMN, UPLOAD_COLUMN, FileLayout
from fusion_runtime.ingest.limits import LOCAL_LIMITS, InvalidFileError
from fusion_runtime.ingest.reader import ingest_file
from fusion_runtime.ingest.record_batches import IngestedFile
from stack.engine.database import Database
from stack.engine.relation import Relation, build_select
from stack.errors import DataError
from stack.schema.staged import build_staged_schema
from stack.schema.types import get_column_names
from stack.sql.duckdb import quote_identifier, quote_literal


class InputFileError(DataError):
    """An input file that is rejected as a whole."""

    def __init__(self, file_name: str, reason: str) -> None:
        self.reason = f"{file_name} was refused: {reason}"
        super().__init__(self.reason)


@contextmanager
def add_file_to_errors(file_name: str) -> Iterator[None]:
    """Convert an ingestion error that the block raises to an `InputFileError` that names `file_name`."""
    try:
        yield
    except InvalidFileError as error:
        raise InputFileError(file_name, error.reason) from error


@dataclass
class InputFile:
    """An open input file and its ingested rows."""

    path: Path
    stream: BinaryIO
    layout: FileLayout
    upload_id: str
    file_name: str  # the value of `_file`; for a correction, the original file's name
    ingested_file: IngestedFile
    digest_source: IngestedFile  # the file whose digest identifies the content
    original_file: IngestedFile  # the upload before any correction

    def create_relation(self, db: Database) -> Relation:
        """Return the rows as a stream. Constant columns are SQL literals, so DuckDB need not read them for each row."""
        schema = build_staged_schema(self.layout)
        constants = {UPLOAD_COLUMN: quote_literal(self.upload_id), FILE_COLUMN: quote_literal(self.file_name)}
        streamed_columns = [name for name in get_column_names(schema) if name not in constants]
        view_name = db.register_stream(
            self._iter_batches(streamed_columns),
            pa.schema(map(self.ingested_file.batches.schema.field, streamed_columns)),
        )
        return Relation(
            build_select(
                (constants.get(name) or quote_identifier(name) for name in get_column_names(schema)), view_name
            ),
            schema,
        )

    def get_read_fraction(self) -> float:
        descriptor = self.stream.fileno()
        return os.lseek(descriptor, 0, os.SEEK_CUR) / max(os.fstat(descriptor).st_size, 1)

    def _iter_batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        with add_file_to_errors(self.path.name):
            yield from (batch.select(columns) for batch in self.ingested_file.batches)


def open_input_file(
    path: Path, stream: BinaryIO, layout: FileLayout, upload_id: str, compute_digest: bool = False
) -> InputFile:
    file_name = path.name.encode(errors="replace").decode()
    with add_file_to_errors(path.name):
        ingested_file = ingest_file(
            stream,
            layout=layout,
            upload_id=upload_id,
            file_name=file_name,
            limits=LOCAL_LIMITS,
            compute_digest=compute_digest,
        )
    return InputFile(path, stream, layout, upload_id, file_name, ingested_file, ingested_file, ingested_file)


class PipeBuffers:
    """Temporary copies of the inputs that are pipes.

    Pipes are read before the workspace is locked, since a `fusion query` that writes to one needs the lock.
    """

    def __init__(self, files: Mapping[str, Path]) -> None:
        self._files = files
        pipes = (name for name, path in files.items() if not (path.is_file() or path.is_dir()))
        self._buffers = {name: TemporaryFile() for name in pipes}  # noqa: SIM115
        for name, buffer in self._buffers.items():
            with files[name].open("rb") as pipe:
                shutil.copyfileobj(pipe, buffer)

    def write_files(self, scratch_directory: Path) -> dict[str, Path]:
        """Return all input paths, with each pipe replaced by a file of the same name in `scratch_directory`."""
        files = dict(self._files)
        for name, buffer in self._buffers.items():
            files[name] = Path(mkdtemp(dir=scratch_directory)) / files[name].name
            with buffer, files[name].open("wb") as copy:
                buffer.seek(0)
                shutil.copyfileobj(buffer, copy)
        return files
