"""Staging of the sources that are read again for every batch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from fusion_runtime.contract.batch import BatchFile, Outcome
from fusion_runtime.contract.pipeline_config import IngestSource, PipelineConfig
from fusion_runtime.contract.staged_schema import build_upload_id
from fusion_runtime.dispatch.context import DispatchContext
from fusion_runtime.dispatch.source_readers import SOURCE_READERS, SourceFile
from fusion_runtime.dispatch.upload_ingestion import write_staged_object
from fusion_runtime.ingest.limits import InvalidFileError
from fusion_runtime.ingest.record_batches import IngestedFile
from fusion_runtime.ledger.items import QueueItem, StagedFile
from fusion_runtime.log import LogEvent


@dataclass(frozen=True)
class StagedUpload:
    """A staged file with the upload id that its rows carry."""

    upload_id: str
    staged_file: StagedFile

    def to_batch_file(self) -> BatchFile:
        staged_file = self.staged_file
        return BatchFile(
            self.upload_id,
            staged_file.record_count,
            staged_file.digest,
            staged_file.legacy_digests,
            staged_file.absent_column_indexes,
        )


def stage_full_source(
    context: DispatchContext, pipeline: PipelineConfig, source: IngestSource, owner_id: str
) -> list[StagedUpload]:
    """Stage every file of `source`, or raise `InvalidFileError`."""
    return [
        _stage_file(context, pipeline, source, file, upload_id, owner_id)
        for file, upload_id in _list_files(context, source)
    ]


def stage_unloaded_files(
    context: DispatchContext, pipeline: PipelineConfig, epoch: int, request: QueueItem, owner_id: str
) -> list[StagedUpload]:
    """Stage the files of the primary source that are not yet appended. An invalid file does not block the others."""
    uploads: list[StagedUpload] = []
    errors: list[InvalidFileError] = []

    def log_skipped_file(event: LogEvent, file: SourceFile, message: str) -> None:
        context.log("ERROR", event, f"{pipeline.name}: {message}", pipeline=pipeline.name, file=file.name)

    def report_invalid_file(file: SourceFile, error: InvalidFileError) -> None:
        errors.append(error)
        log_skipped_file(LogEvent.FILE_REFUSED, file, error.reason)

    for file, upload in _iter_valid_uploads(context, pipeline, owner_id, report_invalid_file):
        if upload.staged_file.digest.startswith(request.excluded_digest_prefixes):
            log_skipped_file(LogEvent.FILE_FAILED, file, f"{file.name}: too many rejects; excluded from the batch")
        else:
            uploads.append(upload)
    new_uploads = {upload.staged_file.digest: upload for upload in uploads}
    digests = {digest for upload in uploads for digest in upload.staged_file.digests}
    loaded_digests = {load.digest for load in context.history.find_loaded_files(pipeline.name, epoch, [], digests)}
    new_uploads = {
        digest: upload for digest, upload in new_uploads.items() if not upload.staged_file.digests & loaded_digests
    }
    if errors and not new_uploads:
        raise errors[-1]
    return list(new_uploads.values())


def restage_batch_files(
    context: DispatchContext, pipeline: PipelineConfig, request: QueueItem, owner_id: str
) -> list[StagedUpload]:
    """Stage the content that batch `request.repeated_batch_id` loaded, or raise `InvalidFileError`."""
    missing_digests, uploads = get_repeated_batch_digests(context, pipeline, request), []
    for _, upload in _iter_valid_uploads(context, pipeline, owner_id):
        if upload.staged_file.digests & missing_digests:
            missing_digests -= upload.staged_file.digests
            uploads.append(upload)
    if missing_digests:
        raise InvalidFileError(f"the source no longer has the content of batch {request.repeated_batch_id}")
    return uploads


def get_repeated_batch_digests(context: DispatchContext, pipeline: PipelineConfig, request: QueueItem) -> set[str]:
    loads = context.history.list_batch_files(pipeline.name, request.repeated_batch_id)
    return {load.digest for load in loads if load.is_primary and load.outcome is Outcome.LOADED}


def stage_empty_file(context: DispatchContext, pipeline: PipelineConfig, owner_id: str) -> StagedUpload:
    """Stage an empty file, for a run that is needed only for publishing and the post-publish steps."""
    file_schema = pipeline.sources[0].file_schema
    empty_file = IngestedFile([], file_schema, str)
    return StagedUpload(
        build_upload_id(int(context.clock.now() * 1e6), owner_id),
        write_staged_object(context, pipeline, empty_file, file_schema, owner_id),
    )


def _iter_valid_uploads(
    context: DispatchContext,
    pipeline: PipelineConfig,
    owner_id: str,
    on_invalid: Callable[[SourceFile, InvalidFileError], None] | None = None,
) -> Iterator[tuple[SourceFile, StagedUpload]]:
    """Stage each valid file of the primary source, and pass each invalid one that can be skipped to `on_invalid`."""
    source = pipeline.sources[0]
    for file, upload_id in _list_files(context, source):
        try:
            yield file, _stage_file(context, pipeline, source, file, upload_id, owner_id)
        except InvalidFileError as error:
            if not SOURCE_READERS[source.kind].has_independent_files:
                raise
            if on_invalid:
                on_invalid(file, error)


def _list_files(context: DispatchContext, source: IngestSource) -> list[tuple[SourceFile, str]]:
    """List the source's files, each with a new upload id. The ids ascend in listing order, oldest first."""
    now_micros = int(context.clock.now() * 1e6)
    with add_source_context(source, source.location):
        files = SOURCE_READERS[source.kind].list_files(context, source)
    return [(file, build_upload_id(now_micros + index, source.name)) for index, file in enumerate(files)]


def _stage_file(
    context: DispatchContext,
    pipeline: PipelineConfig,
    source: IngestSource,
    file: SourceFile,
    upload_id: str,
    owner_id: str,
) -> StagedUpload:
    with add_source_context(source, file.location), file.open(upload_id) as ingested_file:
        if ingested_file.is_correction:
            raise InvalidFileError(
                "it contains corrected rejects, which only an `upload` source accepts; fix the source itself"
            )
        return StagedUpload(
            upload_id, write_staged_object(context, pipeline, ingested_file, source.file_schema, owner_id)
        )


@contextmanager
def add_source_context(source: IngestSource, location: str) -> Iterator[None]:
    """Prefix the message of an `InvalidFileError` with the source's name and `location`."""
    try:
        yield
    except InvalidFileError as error:
        raise InvalidFileError(f"source '{source.name}' ({location}): {error.reason}") from None
