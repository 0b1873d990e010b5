"""Ingestion of an upload: read its exact generation, stage it, and queue it or record why it is invalid."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from uuid import uuid4

from fusion_runtime.clients.errors import ServiceError
from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.contract.staged_schema import FileLayout, build_revision_id
from fusion_runtime.dispatch.context import DispatchContext
from fusion_runtime.ingest.corrections import read_correction
from fusion_runtime.ingest.formats.parquet.files import write_staged_file
from fusion_runtime.ingest.limits import FUNCTION_LIMITS, InvalidFileError
from fusion_runtime.ingest.reader import ingest_file
from fusion_runtime.ingest.record_batches import IngestedFile, build_batch_file
from fusion_runtime.ledger import items
from fusion_runtime.ledger.items import ItemStatus, ObjectVersion, QueueItem, QueueItemKind, StagedFile
from fusion_runtime.log import LogEvent
from fusion_runtime.routing import describe_ignored_object, is_read_by_any_source, is_upload, list_triggered_pipelines

_MAX_CORRECTED_UPLOAD_COUNT = 1000


def ingest_upload(context: DispatchContext, version: ObjectVersion) -> bool:
    """Ingest `version` for each pipeline that it triggers, and return whether there is any.

    This is idempotent, and safe to run concurrently.
    """
    if version.bucket != context.manifest.upload_bucket or not is_upload(version.name):
        return False
    pipelines = list_triggered_pipelines(context.manifest.pipelines, version.name)
    if not is_read_by_any_source(context.manifest.pipelines, version.bucket, version.name):
        reason = describe_ignored_object(context.manifest.pipelines, version.name)
        context.log("WARNING", LogEvent.FILE_IGNORED, f"{version.name}: ignored: {reason}", file=version.name)
    for pipeline in pipelines:
        with context.log_and_suppress_errors(pipeline.name):
            _ingest_item(context, pipeline, items.create_upload_item(pipeline.name, version))
    return bool(pipelines)


def _ingest_item(context: DispatchContext, pipeline: PipelineConfig, item: QueueItem) -> None:
    # Check the queue first, because an item gets its result before it is dequeued.
    if context.ledger.is_queued(item) or context.ledger.discard_if_finalized(item):
        return
    if context.runners[pipeline.runner].capabilities.reads_staged_files and context.has_time_left:
        try:
            staged_file = stage_upload(context, pipeline, item, owner_id=item.key)
        except ServiceError:
            raise
        except InvalidFileError as error:
            context.finalize_item(context.create_result(item, ItemStatus.REFUSED, error.reason))
            return
        except Exception as error:
            # Dispatch retries it and limits the attempts, which event redelivery would not.
            context.report_error(error, pipeline.name)
        else:
            if not staged_file:
                context.finalize_item(context.create_result(item, ItemStatus.EXPANDED))
                return
            item = replace(item, staged_file=staged_file)
    if context.ledger.enqueue(item):
        description = f"{pipeline.name}: {item.label}"
        context.log(
            "INFO",
            LogEvent.FILE_QUEUED,
            f"{description}: waiting",
            pipeline=pipeline.name,
            file=item.label,
            upload=item.id,
        )
    else:
        context.ledger.discard_if_finalized(item)


def stage_upload(
    context: DispatchContext, pipeline: PipelineConfig, item: QueueItem, owner_id: str
) -> StagedFile | None:
    """Stage the upload of `item`. For a correction file, queue one item per corrected upload and return None."""
    assert item.object_version
    file_schema = pipeline.sources[0].file_schema
    with open_upload(context, item.object_version, file_schema, item.id) as ingested_file:
        if not ingested_file.is_correction:
            return write_staged_object(context, pipeline, ingested_file, file_schema, owner_id)
        corrected_upload_ids = sorted(read_correction(ingested_file))
    if not 0 < len(corrected_upload_ids) <= _MAX_CORRECTED_UPLOAD_COUNT:
        raise InvalidFileError(
            f"a file of corrected rejects must contain rows of 1 to {_MAX_CORRECTED_UPLOAD_COUNT:,} uploads"
        )
    for corrected_id in corrected_upload_ids:
        context.ledger.enqueue(
            QueueItem(
                item.pipeline,
                build_revision_id(corrected_id, item.object_version.created_micros),
                QueueItemKind.CORRECTION,
                object_version=item.object_version,
            )
        )
    return None


@contextmanager
def open_upload(
    context: DispatchContext, version: ObjectVersion, file_schema: FileLayout, upload_id: str
) -> Iterator[IngestedFile]:
    if not (stored_object := context.storage.find_object(version.bucket, version.name, version.generation)):
        raise InvalidFileError(f"generation {version.generation} of {version.name} is no longer in the bucket")
    FUNCTION_LIMITS.check_size(stored_object.size_bytes, stored_object.size_bytes)
    with context.storage.open_reader(version.bucket, version.name, version.generation) as stream:
        yield ingest_file(stream, layout=file_schema, upload_id=upload_id, file_name=version.name)


def write_staged_object(
    context: DispatchContext,
    pipeline: PipelineConfig,
    ingested_file: IngestedFile,
    file_schema: FileLayout,
    owner_id: str,
    original_file: IngestedFile | None = None,
) -> StagedFile:
    """Write `ingested_file` to the state bucket. If it is a patched upload, `original_file` supplies the digests."""
    # The name is never reused, so the object cannot change during a run.
    object_name = context.ledger.build_staged_name(pipeline.name, owner_id, uuid4().hex[:8])
    with context.storage.open_writer(context.manifest.state_bucket, object_name) as sink:
        write_staged_file(ingested_file.batches, sink)
    batch_file = build_batch_file("", ingested_file.record_count, original_file or ingested_file, file_schema)
    return StagedFile(
        object_name,
        file_schema.fingerprint,
        batch_file.record_count,
        batch_file.digest,
        ingested_file.note,
        batch_file.legacy_digests,
        batch_file.absent_column_indexes,
    )
