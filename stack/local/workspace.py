"""The directory that holds the tables and buckets of local runs."""

import fcntl
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Self

from fusion_runtime.contract.batch import LOAD_FILES_TABLE
from stack.compiler.models import CompileTarget
from stack.compiler.project import get_workspace_directory
from stack.engine.database import Database
from stack.engine.object_store import normalize_uri
from stack.errors import FusionError
from stack.local.temporary_directories import create_temporary_directory, remove_abandoned_directories

FORMAT_VERSION = "1"

# DuckDB's messages for a truncated or corrupt file. It has no exception type for these.
_CORRUPTION_PATTERN = re.compile(
    r"Corrupt (database|WAL) file|not a valid DuckDB database|Could not read enough bytes|replaying WAL"
    r"|Failed to deserialize|database file with version number"
)


class Workspace:
    def __init__(self, directory: Path) -> None:
        self.directory = directory.absolute()
        # The writer's temporary files. Any that exist when a command starts are from a killed writer.
        self.scratch_directory = self.directory / "scratch.tmp"
        self.buckets_directory = self.directory / "buckets"
        self.sql_cache_directory = self.directory / "cache" / "sql"
        self._database_path = self.directory / "tables.duckdb"

    @classmethod
    def from_project(cls, root: Path) -> Self:
        return cls(get_workspace_directory(root))

    def resolve_uri(self, uri: str) -> Path:
        """Return the local path of `uri`."""
        scheme, _, location = normalize_uri(uri).partition(":")
        return self.buckets_directory / location.lstrip("/") if scheme == "gs" else Path(location)

    def get_uri(self, path: Path) -> str:
        buckets_directory = self.buckets_directory
        return (
            f"gs://{path.relative_to(buckets_directory)}" if path.is_relative_to(buckets_directory) else f"file:{path}"
        )

    @contextmanager
    def open_for_reading(self) -> Iterator[Database]:
        if not self._database_path.exists():
            self._warn_if_database_missing()
            with closing(Database()) as db:
                yield db
            return
        with (
            self._acquire_lock(fcntl.LOCK_SH),
            create_temporary_directory(self.directory) as scratch_directory,
            self._open_database(scratch_directory, read_only=True) as db,
        ):
            yield db

    @contextmanager
    def open_for_writing(self) -> Iterator[Database]:
        if {"?", "\\"} & set(str(self.directory)):
            raise FusionError(
                f"DuckDB cannot write under {self.directory}; set FUSION_WORKSPACE to a path without ? or \\"
            )
        self.directory.mkdir(parents=True, exist_ok=True)
        with self._acquire_lock(fcntl.LOCK_EX):
            self.scratch_directory.mkdir(exist_ok=True)
            (self.scratch_directory / "writing").touch()
            try:
                if not self._database_path.exists():
                    self._warn_if_database_missing()
                    self._database_path.with_suffix(".duckdb.wal").unlink(missing_ok=True)
                    self.write_text(self.directory / "format", FORMAT_VERSION + "\n")
                with self._open_database(self.scratch_directory, read_only=False) as db:
                    yield db
            finally:
                self._clear_scratch_directory()

    def write_text(self, path: Path, text: str) -> None:
        """Write `text` to `path` atomically. The caller must hold the write lock."""
        temporary_path = self.scratch_directory / path.name
        temporary_path.write_text(text, encoding="utf-8")
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path.replace(path)

    @contextmanager
    def _open_database(self, scratch_directory: Path, read_only: bool) -> Iterator[Database]:
        try:
            db = Database(
                self._database_path,
                read_only=read_only,
                scratch_directory=scratch_directory,
                cache_directory=self.sql_cache_directory,
            )
            with closing(db):
                self._remove_unpublished_uploads(db)
                yield db
        except FusionError as error:
            if not _CORRUPTION_PATTERN.search(str(error)):
                raise
            raise FusionError(
                f"{self._database_path} is damaged; restore the workspace from a backup, or delete {self.directory} "
                "and run the pipelines again"
            ) from error

    def _warn_if_database_missing(self) -> None:
        if any(self.directory.glob("runs/*/*.json")):
            print(
                f"{self._database_path} is missing, so the tables are empty; run the pipelines again.", file=sys.stderr
            )

    def _remove_unpublished_uploads(self, db: Database) -> None:
        """Delete the archived uploads that no load record refers to.

        A run archives its upload just before publishing, and may be killed in between.
        """
        directories = list(self.directory.glob("uploads/*/*/"))
        if directories and f"{CompileTarget.control_dataset}.{LOAD_FILES_TABLE}" in db.list_tables():
            rows = db.fetch_all(
                f"SELECT DISTINCT upload FROM {db.get_table_sql(CompileTarget.control_dataset, LOAD_FILES_TABLE)}"
            )
            published_upload_ids = {upload_id for (upload_id,) in rows}
            for directory in (directory for directory in directories if directory.name not in published_upload_ids):
                shutil.rmtree(directory, ignore_errors=True)

    def _remove_temporary_files(self) -> None:
        """Delete the temporary files of killed commands. The lock, in either mode, ensures that no writer is active."""
        remove_abandoned_directories(self.directory)
        remove_abandoned_directories()
        if any(self.scratch_directory.glob("*")):
            shutil.rmtree(self.resolve_uri(f"gs://{CompileTarget.temporary_bucket}/attempts"), ignore_errors=True)
            self._clear_scratch_directory()

    def _clear_scratch_directory(self) -> None:
        shutil.rmtree(self.scratch_directory, ignore_errors=True)
        self.scratch_directory.mkdir(exist_ok=True)

    @contextmanager
    def _acquire_lock(self, mode: int) -> Iterator[None]:
        with (self.directory / "lock").open("a") as lock_file:
            try:
                fcntl.flock(lock_file, mode | fcntl.LOCK_NB)
            except BlockingIOError:
                print(f"Waiting for another command that is using {self.directory}", file=sys.stderr)
                fcntl.flock(lock_file, mode)
            format_path = self.directory / "format"
            if (
                format_path.exists()
                and (stored_version := format_path.read_text(errors="replace").strip()) != FORMAT_VERSION
            ):
                if not stored_version.isdecimal():
                    raise FusionError(f"{format_path} is damaged; delete that file, which loses no data")
                raise FusionError(
                    f"{self.directory} is a workspace of format {stored_version[:20]}, "
                    f"and this release reads format {FORMAT_VERSION}; "
                    "upgrade fusion-stack, or set FUSION_WORKSPACE to another directory"
                )
            self._remove_temporary_files()
            yield
