"""Staging of the new objects of an appended direct source. They are copied, and never parsed."""

import hashlib
import re
from uuid import uuid4

from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.dispatch.batch_selection import MAX_BATCH_FILES
from fusion_runtime.dispatch.context import DispatchContext
from fusion_runtime.dispatch.source_readers import list_objects
from fusion_runtime.dispatch.source_staging import StagedUpload, add_source_context, get_repeated_batch_digests
from fusion_runtime.ingest.limits import InvalidFileError
from fusion_runtime.ledger import items
from fusion_runtime.ledger.items import ObjectVersion, QueueItem, StagedFile
from fusion_runtime.log import LogEvent


def stage_new_objects(
    context: DispatchContext, pipeline: PipelineConfig, epoch: int, request: QueueItem, owner_id: str
) -> list[StagedUpload]:
    """Stage the oldest generations that are not loaded, and queue a request for any that exceed one batch."""
    versions_by_digest = _list_versions_by_digest(context, pipeline, request)
    for load in context.history.list_loaded_files(pipeline.name, epoch):
        versions_by_digest.pop(load.digest, None)
    uploads: list[StagedUpload] = []
    for version in _exclude_untracked_objects(context, pipeline, epoch, list(versions_by_digest.values())):
        if len(uploads) == MAX_BATCH_FILES or (uploads and not context.has_time_left):
            # The id depends on the first remaining object, so a batch that keeps failing queues only one request.
            next_request = items.create_request_item(
                pipeline.name, request.created_at, f"the objects from {version.id} on", request.arguments
            )
            if next_request.id != request.id:
                context.ledger.enqueue(next_request)
            break
        uploads.append(_copy_object(context, pipeline, version, owner_id))
    return uploads


def restage_batch_objects(
    context: DispatchContext, pipeline: PipelineConfig, request: QueueItem, owner_id: str
) -> list[StagedUpload]:
    """Stage the generations that batch `request.repeated_batch_id` loaded, or raise `InvalidFileError`."""
    versions_by_digest, digests = (
        _list_versions_by_digest(context, pipeline, request),
        get_repeated_batch_digests(context, pipeline, request),
    )
    if digests - versions_by_digest.keys():
        raise InvalidFileError(f"an object of batch {request.repeated_batch_id} has been overwritten or deleted")
    return [
        _copy_object(context, pipeline, version, owner_id)
        for digest, version in versions_by_digest.items()
        if digest in digests
    ]


def _exclude_untracked_objects(
    context: DispatchContext, pipeline: PipelineConfig, epoch: int, versions: list[ObjectVersion]
) -> list[ObjectVersion]:
    """Exclude, with an alert, the objects that a load may have read without recording them.

    Release 0.2.0 recorded none, and neither does a source that replaces its table or is not direct.
    """
    cutoff_micros = context.history.get_last_untracked_load_micros(pipeline.name, epoch) if versions else 0
    new_versions = [version for version in versions if version.created_micros > cutoff_micros]
    if excluded_count := len(versions) - len(new_versions):
        message = (
            f"{excluded_count} object(s), such as {versions[0].name}, were not appended because they predate a load "
            "that did not record its objects; move the loaded ones out of the pattern, and upload any other again"
        )
        if not new_versions:
            raise InvalidFileError(message)
        context.log(
            "ERROR",
            LogEvent.FILE_REFUSED,
            f"{pipeline.name}: {message}",
            pipeline=pipeline.name,
            file=versions[0].name,
        )
    return new_versions


def _list_versions_by_digest(
    context: DispatchContext, pipeline: PipelineConfig, request: QueueItem
) -> dict[str, ObjectVersion]:
    arguments = dict(pipeline.arguments) | request.arguments
    uri = re.sub(r"\$\{(.+?)\}", lambda macro: arguments[macro[1]], pipeline.sources[0].location)
    with add_source_context(pipeline.sources[0], uri):
        return {_hash_generation(version): version for version in list_objects(context, uri)}


def _hash_generation(version: ObjectVersion) -> str:
    identity = f"{version.bucket}/{version.name}#{version.generation}"
    return hashlib.sha256(identity.encode(errors="replace")).hexdigest()


def _copy_object(
    context: DispatchContext, pipeline: PipelineConfig, version: ObjectVersion, owner_id: str
) -> StagedUpload:
    """Copy `version` to the state bucket, where it cannot change during the run and its name is safe in a macro."""
    # Rejects show this name, and Hadoop chooses a codec by its extension.
    file_name = re.sub(r"[^A-Za-z0-9_.-]", "_", version.name.rpartition("/")[2])[-60:]
    object_name = context.ledger.build_staged_name(pipeline.name, owner_id, uuid4().hex[:8], file_name)
    context.storage.copy_object(
        version.bucket, version.name, version.generation, context.manifest.state_bucket, object_name
    )
    return StagedUpload(
        version.id, StagedFile(object_name, pipeline.sources[0].file_schema.fingerprint, 0, _hash_generation(version))
    )
