"""The input files of one local run, ingested as the Cloud Function ingests an upload."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from fusion_runtime.contract.batch import BatchFile, Outcome
from fusion_runtime.contract.staged_schema import build_upload_id
from fusion_runtime.ingest.record_batches import build_batch_file
from stack.compiler.models import CompiledPipeline
from stack.engine.database import Database
from stack.local.corrections import UploadArchive
from stack.local.input_files import InputFile, InputFileError, open_input_file
from stack.local.workspace import Workspace

# Publishing identifies the primary file by its non-empty digest, and compares digests only when it appends.
PLACEHOLDER_DIGEST = "none"


class RunUploads:
    """The ingested files of one run, by source."""

    def __init__(
        self, pipeline: CompiledPipeline, workspace: Workspace, upload_micros: int, open_files: ExitStack
    ) -> None:
        self.pipeline, self.upload_micros, self.open_files = pipeline, upload_micros, open_files
        self.archive = UploadArchive(workspace, pipeline)
        self.input_files: dict[str, InputFile] = {}
        self.primary_file: InputFile | None = None
        self._direct_files: list[BatchFile] = []
        self._initial_version = (0, 0)

    def ingest_files(self, db: Database, files: Mapping[str, Path], truncate: bool) -> None:
        pipeline_config = self.pipeline.route
        for ingest_source in pipeline_config.sources:
            path, is_primary = files[ingest_source.name], ingest_source is pipeline_config.sources[0]
            stream = self.open_files.enter_context(path.open("rb"))
            new_upload_id = build_upload_id(self.upload_micros, ingest_source.name)
            if ingest_source.kind == "direct":
                # A local file has no generation, so its content identifies it.
                self._direct_files.append(
                    BatchFile(new_upload_id, 0, hashlib.file_digest(stream, "sha256").hexdigest())
                )
                continue
            input_file = open_input_file(
                path,
                stream,
                ingest_source.file_schema,
                new_upload_id,
                compute_digest=is_primary and (pipeline_config.appends or pipeline_config.has_post_publish_steps),
            )
            if input_file.ingested_file.is_correction:
                if not is_primary:
                    raise InputFileError(
                        path.name, f"source '{ingest_source.name}' is re-read on every run; correct its original file"
                    )
                input_file = self.archive.open_patched_upload(db, input_file, self.open_files, truncate)
            self.input_files[ingest_source.name] = input_file
            if is_primary:
                self.primary_file, self._initial_version = input_file, _get_file_version(path)

    @property
    def notes(self) -> list[str]:
        """The ingestion warnings, which are complete only after the files have been read."""
        return [
            input_file.ingested_file.note for input_file in self.input_files.values() if input_file.ingested_file.note
        ]

    @property
    def newest_upload_id(self) -> str:
        return self.primary_file.upload_id if self.primary_file else build_upload_id(self.upload_micros, "")

    @property
    def file_sizes(self) -> dict[str, int]:
        """The size in bytes of each source's file. For a correction, this is the size of the original upload."""
        return {source: os.fstat(input_file.stream.fileno()).st_size for source, input_file in self.input_files.items()}

    def list_batch_files(self) -> tuple[BatchFile, ...]:
        """Return the batch's files. Their record counts and digests are final only after they have been read."""
        files = list(self._direct_files)
        for input_file in self.input_files.values():
            file = BatchFile(input_file.upload_id, input_file.ingested_file.record_count)
            if input_file is self.primary_file:
                file = build_batch_file(
                    input_file.upload_id, file.record_count, input_file.original_file, input_file.layout
                )
                if input_file.digest_source is not input_file.original_file:
                    file = replace(file, digest=input_file.digest_source.digest, legacy_digests="")
                file = replace(file, digest=file.digest or PLACEHOLDER_DIGEST)
            files.append(file)
        return tuple(files)

    def archive_primary_file(self, has_rejects: bool) -> None:
        """Archive the primary file if a correction may need it, and raise if it changed while it was read."""
        if not self.primary_file:
            return
        if has_rejects or self.primary_file.upload_id != build_upload_id(
            self.upload_micros, self.pipeline.route.sources[0].name
        ):
            self.archive.add_upload(self.primary_file)
        if _get_file_version(self.primary_file.path) != self._initial_version:
            self.archive.delete_upload(self.primary_file.upload_id)
            raise InputFileError(self.primary_file.path.name, "it changed while it was being read")

    def prune_archive(self, outcome: str, is_truncated: bool) -> None:
        if not self.primary_file:
            return
        if outcome in (Outcome.ALREADY_LOADED, Outcome.SUPERSEDED):
            # A correction would treat this upload as never loaded, and load all of it again.
            self.archive.delete_upload(self.primary_file.upload_id)
        elif outcome == Outcome.LOADED and (is_truncated or self.pipeline.route.batching == "newest"):
            self.archive.delete_other_uploads(self.primary_file.upload_id)


def _get_file_version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
