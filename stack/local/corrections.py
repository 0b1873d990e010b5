"""Corrections in a local run. The workspace archives each file that had rejects, as the upload bucket would."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from fusion_runtime.contract.batch import Outcome
from fusion_runtime.contract.staged_schema import UPLOAD_ID_LENGTH, build_revision_id
from fusion_runtime.correction_rules import check_accepts_corrections, plan_correction
from fusion_runtime.ingest.corrections import apply_patches, read_correction
from fusion_runtime.ingest.limits import InvalidFileError
from stack.compiler.models import CompiledPipeline
from stack.engine.database import Database
from stack.local.input_files import InputFile, add_file_to_errors, open_input_file
from stack.local.publish_results import open_load_history
from stack.local.upload_copies import CORRUPT_COPY_MESSAGE, find_copy, write_copy
from stack.local.workspace import Workspace


class AlreadyCorrectedError(Exception):
    """Every record of the correction is already loaded, so it needs no run."""


@dataclass(frozen=True)
class UploadArchive:
    """One directory per upload or correction, named by its id, with a copy of the file under its original name."""

    workspace: Workspace
    pipeline: CompiledPipeline

    @property
    def directory(self) -> Path:
        return self.workspace.directory / "uploads" / self.pipeline.name

    def add_upload(self, input_file: InputFile) -> None:
        temporary_directory = self.workspace.scratch_directory / input_file.upload_id
        temporary_directory.mkdir()
        write_copy(input_file.path, temporary_directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        temporary_directory.rename(self.directory / input_file.upload_id)

    def delete_upload(self, upload_id: str) -> None:
        shutil.rmtree(self.directory / upload_id, ignore_errors=True)

    def delete_other_uploads(self, upload_id: str) -> None:
        for upload_directory in self.directory.glob("*"):
            if not upload_directory.name.startswith(upload_id[:UPLOAD_ID_LENGTH]):
                self.delete_upload(upload_directory.name)

    def open_patched_upload(
        self, database: Database, correction: InputFile, open_files: ExitStack, is_fresh: bool = False
    ) -> InputFile:
        """Return the upload that `correction` corrects, with this and every earlier correction applied."""
        pipeline, history = self.pipeline.route, open_load_history(database)
        with add_file_to_errors(correction.path.name):
            check_accepts_corrections(pipeline)
            (original_id, new_patch), *other_uploads = read_correction(correction.ingested_file).items()
            if other_uploads:
                raise InvalidFileError(
                    f"it corrects {len(other_uploads) + 1} uploads; run the corrections of each on their own"
                )
            original_file, *earlier_corrections = self._open_versions(original_id, correction, open_files)
            patches = {
                version.upload_id: read_correction(version.ingested_file)[original_id]
                for version in earlier_corrections
            }
            versions = history.list_upload_versions(pipeline.name, original_id)
            if any(
                load.outcome is Outcome.LOADED and load.upload_id not in (original_id, *patches) for load in versions
            ):
                raise InvalidFileError(CORRUPT_COPY_MESSAGE)
            # A correction number is never reused, even if its file was not archived.
            used_ids = (original_id, *patches, *(load.upload_id for load in versions))
            upload_id = build_revision_id(
                original_id, max(int(version[UPLOAD_ID_LENGTH + 2 :] or 0) for version in used_ids) + 1
            )
            patches[upload_id] = new_patch
            epoch = history.get_live_epoch(pipeline.name) + is_fresh
            plan = plan_correction(pipeline, history, epoch, upload_id, [original_id, *patches], patches.__getitem__)
            if plan.is_empty:
                raise AlreadyCorrectedError("Every record that it corrects has been loaded already.")
            patched_file = apply_patches(
                original_file.ingested_file.batches,
                [*patches.values()],
                layout=original_file.layout,
                upload_id=upload_id,
                record_numbers=plan.record_numbers,
            )
        # A fully patched upload has the original's digest, so that the original cannot be appended as well.
        digest_source = patched_file if plan.record_numbers else original_file.ingested_file
        return replace(
            original_file,
            path=correction.path,
            upload_id=upload_id,
            ingested_file=patched_file,
            digest_source=digest_source,
        )

    def _open_versions(self, original_id: str, correction: InputFile, open_files: ExitStack) -> Iterator[InputFile]:
        if not (self.directory / original_id).is_dir():
            raise InvalidFileError(
                f"it corrects the upload {original_id}, which this workspace does not hold for {self.pipeline.name}: "
                "a newer file has replaced it, or it was run elsewhere"
            )
        for version_directory in sorted(self.directory.glob(f"{original_id}*")):
            path = find_copy(version_directory)
            stream = open_files.enter_context(path.open("rb"))
            yield open_input_file(
                path, stream, correction.layout, version_directory.name, compute_digest=self.pipeline.route.appends
            )
