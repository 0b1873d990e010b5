"""Builds a batch from the claimed items, and finalizes those whose result needs no run."""

from dataclasses import dataclass, replace
from itertools import takewhile
from textwrap import shorten
from zoneinfo import ZoneInfo

from fusion_runtime.clients.load_history import FileLoad
from fusion_runtime.contract.batch import Batch, BatchFile, Outcome
from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.contract.runtime_arguments import validate_arguments
from fusion_runtime.contract.staged_schema import build_upload_id, get_staged_argument_name
from fusion_runtime.dispatch.batch_selection import is_outdated
from fusion_runtime.dispatch.context import DispatchContext
from fusion_runtime.dispatch.corrections import stage_correction
from fusion_runtime.dispatch.direct_staging import restage_batch_objects, stage_new_objects
from fusion_runtime.dispatch.post_publish import create_post_publish_failure, enqueue_pending_retries
from fusion_runtime.dispatch.publish_results import create_load_result, trigger_downstream_pipelines
from fusion_runtime.dispatch.source_staging import (
    StagedUpload,
    restage_batch_files,
    stage_empty_file,
    stage_full_source,
    stage_unloaded_files,
)
from fusion_runtime.dispatch.upload_ingestion import stage_upload
from fusion_runtime.ingest.limits import InvalidFileError
from fusion_runtime.ledger.items import ItemStatus, QueueItem, QueueItemKind, StagedFile
from fusion_runtime.ledger.state import ActiveBatch, PipelineState, parse_batch_time
from fusion_runtime.routing import find_upload_source, get_fixed_prefix
from fusion_runtime.runners.base import OBJECT_NAME_ARGUMENT

_MAX_WARNING_LENGTH = 400  # a result must fit in an object's metadata


class _RunNotNeededError(Exception):
    """The item's result is known without a run."""

    def __init__(self, status: ItemStatus, message: str = "") -> None:
        self.status, self.message = status, message


@dataclass(frozen=True)
class BatchBuilder:
    """The builder of one batch. Its invocation owns the batch, so no other finalizes these items concurrently."""

    context: DispatchContext
    pipeline: PipelineConfig
    state: PipelineState
    active_batch: ActiveBatch

    @property
    def epoch(self) -> int:
        return self.active_batch.items[0].rebuild_epoch or self.state.epoch

    def build_batch(self) -> ActiveBatch | None:
        """Return the built batch, or None if no item needs a run.

        Raise `InvalidFileError` if the uploads must wait until another source is fixed.
        """
        items = [item for item in self.active_batch.items if not self.context.ledger.discard_if_finalized(item)]
        if not items:
            return None
        try:
            if not items[0].object_version:
                return self._build_request_batch(items)
            if not find_upload_source(self.pipeline):
                raise _RunNotNeededError(ItemStatus.REFUSED, "the pipeline no longer has an `upload` source")
            if self.context.runners[self.pipeline.runner].capabilities.reads_staged_files:
                return self._build_file_batch(items)
            return self._build_unstaged_batch(items[0])
        except _RunNotNeededError as error:
            self._finalize_items(items, error.status, error.message)
            return None

    def _build_file_batch(self, items: list[QueueItem]) -> ActiveBatch | None:
        staged_names = self.context.ledger.list_staged_names(self.pipeline.name)
        uploads_by_key = {}
        for item in items:
            try:
                if is_outdated(self.pipeline, self.state, item):
                    raise _RunNotNeededError(ItemStatus.SUPERSEDED, "a newer file has loaded")
                uploads_by_key[item.key] = StagedUpload(
                    item.id, self._find_reusable_staged_file(item, staged_names) or self._stage_item(item)
                )
            except _RunNotNeededError as error:
                self._finalize_items([item], error.status, error.message)
            if not self.context.has_time_left:
                break
        items = [item for item in items if item.key in uploads_by_key]
        repeated_batch_id = None
        if items and self.pipeline.publishes and (self.pipeline.appends or self.pipeline.has_post_publish_steps):
            item_ids, digests = (
                [item.id for item in items],
                {digest for upload in uploads_by_key.values() for digest in upload.staged_file.digests},
            )
            loads = self.context.history.find_loaded_files(self.pipeline.name, self.epoch, item_ids, digests)
            batch_ids_by_upload = {load.upload_id: load.batch_id for load in loads if load.upload_id in item_ids}
            if batch_ids_by_upload and self.pipeline.has_post_publish_steps:
                # Its rows are loaded, but the post-publish steps may not have run. Repeating the batch runs only those.
                repeated_batch_id = min(batch_ids_by_upload.values())
                items = [item for item in items if batch_ids_by_upload.get(item.id) == repeated_batch_id]
                if self.pipeline.writes_directories:
                    items = self._restage_whole_batch(repeated_batch_id, items, uploads_by_key)
            elif self.pipeline.appends:
                items = self._exclude_loaded_items(items, uploads_by_key, loads)
        if not items:
            return None
        if self.pipeline.upserts and not repeated_batch_id:
            # A row that lacks a column keeps the stored value, so the rows before it must be stored first.
            absent_indexes = uploads_by_key[items[0].key].staged_file.absent_column_indexes
            items = list(
                takewhile(
                    lambda item: uploads_by_key[item.key].staged_file.absent_column_indexes == absent_indexes, items
                )
            )
        current_ids = (
            [self.state.current_file.id] if self.state.current_file and self.pipeline.batching == "newest" else []
        )
        newest_upload_id = max(current_ids + [item.id for item in items])
        return self._assemble_batch(
            items, [uploads_by_key[item.key] for item in items], newest_upload_id, repeated_batch_id
        )

    def _restage_whole_batch(
        self, batch_id: str, items: list[QueueItem], uploads_by_key: dict[str, StagedUpload]
    ) -> list[QueueItem]:
        """Add the other files of `batch_id`, or fail `items`, since a partial batch would overwrite the full output."""
        ledger, pipeline_name = self.context.ledger, self.pipeline.name
        loads = self.context.history.list_batch_files(pipeline_name, batch_id)
        missing_ids = {load.upload_id for load in loads if load.is_primary and load.outcome is Outcome.LOADED}
        missing_ids -= {item.id for item in items}
        if not missing_ids:
            return items
        # Read the queue first, because an item gets its result before it is dequeued.
        known_items = [
            *ledger.list_queued(pipeline_name),
            *(result.item.create_retry() for result in ledger.list_results(pipeline_name)),
        ]
        other_items = {
            item.id: item for item in sorted(known_items, key=lambda item: item.sort_key) if item.id in missing_ids
        }
        try:
            if len(other_items) < len(missing_ids):
                raise _RunNotNeededError(ItemStatus.FAILED, "some of them are not in the ledger")
            for item in other_items.values():
                if not self.context.has_time_left:
                    raise _RunNotNeededError(
                        ItemStatus.FAILED, "they take too long to read; `fusion backfill --rebuild` rewrites the output"
                    )
                uploads_by_key[item.key] = StagedUpload(item.id, self._stage_item(item))
        except _RunNotNeededError as error:
            reason = f"it needs the other files of its batch: {error.message}"
            for item in items:
                self.context.finalize_item(create_post_publish_failure(self.context, item, reason))
            return []
        return sorted([*items, *other_items.values()], key=lambda item: item.sort_key)

    def _find_reusable_staged_file(self, item: QueueItem, staged_names: set[str]) -> StagedFile | None:
        """Return the file that was staged at upload, unless it was deleted or the schema has changed since."""
        if item.staged_file and item.staged_file.object_name in staged_names:
            return (
                item.staged_file
                if item.staged_file.schema_fingerprint == self.pipeline.sources[0].file_schema.fingerprint
                else None
            )
        return None

    def _stage_item(self, item: QueueItem) -> StagedFile:
        try:
            if item.kind is QueueItemKind.CORRECTION:
                if staged_file := stage_correction(self.context, self.pipeline, self.epoch, item, self.active_batch.id):
                    return staged_file
                raise _RunNotNeededError(ItemStatus.DUPLICATE, "none of its records is still rejected")
            if staged_file := stage_upload(self.context, self.pipeline, item, self.active_batch.id):
                return staged_file
            raise _RunNotNeededError(ItemStatus.EXPANDED)
        except InvalidFileError as error:
            raise _RunNotNeededError(ItemStatus.REFUSED, error.reason) from None

    def _exclude_loaded_items(
        self, items: list[QueueItem], uploads_by_key: dict[str, StagedUpload], loads: list[FileLoad]
    ) -> list[QueueItem]:
        """Finalize the duplicates and return the other items.

        Publishing would also detect them, but only after a run.
        """
        loads_by_upload, loads_by_digest = (
            {load.upload_id: load for load in loads},
            {load.digest: load for load in loads},
        )
        new_items: dict[str, QueueItem] = {}
        for item in items:
            staged_file = uploads_by_key[item.key].staged_file
            duplicate_load = next(
                (loads_by_digest[digest] for digest in sorted(staged_file.digests) if digest in loads_by_digest), None
            )
            if load := loads_by_upload.get(item.id):
                # Use an earlier time than the batch's, which must trigger them again when its other items load.
                trigger_downstream_pipelines(self.context, self.pipeline, self.active_batch.claimed_at - 0.001)
                self.context.finalize_item(create_load_result(self.context, item, load))
            elif duplicate_load and (
                self.pipeline.skips_duplicates or duplicate_load.upload_id.startswith(item.upload_id)
            ):
                # A correction that another version of its upload has just overtaken stays queued, to be staged again.
                if item.kind is QueueItemKind.UPLOAD or not duplicate_load.upload_id.startswith(item.upload_id):
                    enqueue_pending_retries(self.context, self.pipeline, [duplicate_load.upload_id])
                    self._finalize_items(
                        [item],
                        ItemStatus.DUPLICATE,
                        f"the same content was loaded as upload {duplicate_load.upload_id}",
                    )
            else:
                # Publishing cannot detect a duplicate within a batch, so the second waits for the first one's result.
                new_items.setdefault(staged_file.digest, item)
        return list(new_items.values())

    def _build_request_batch(self, items: list[QueueItem]) -> ActiveBatch:
        if errors := validate_arguments(items[0].arguments, self.pipeline.argument_defaults):
            raise _RunNotNeededError(ItemStatus.REFUSED, "; ".join(errors))
        repeated_batch_id = items[0].repeated_batch_id
        try:
            if (
                find_upload_source(self.pipeline)
                and self.pipeline.batching != "newest"
                and (repeated_batch_id or items[0].rebuild_epoch)
            ):
                upload = stage_empty_file(self.context, self.pipeline, self.active_batch.id)
                return self._assemble_batch(
                    items, [upload], build_upload_id(0, self.active_batch.id), repeated_batch_id
                )
            if find_upload_source(self.pipeline):
                current_file = self.state.current_file if self.pipeline.batching == "newest" else None
                if not current_file:
                    raise _RunNotNeededError(
                        ItemStatus.SKIPPED, "the pipeline has an `upload` source, and no upload to run on"
                    )
                return self._assemble_batch(
                    items,
                    [StagedUpload(current_file.id, self._stage_item(current_file))],
                    current_file.id,
                    repeated_batch_id,
                )
            uploads = self._stage_primary_source(items[0])
            if self.pipeline.sources and not uploads:
                enqueue_pending_retries(self.context, self.pipeline)
                raise _RunNotNeededError(ItemStatus.DUPLICATE, "all of the source's content is already loaded")
            return self._assemble_batch(
                items,
                uploads,
                build_upload_id(int(self.context.clock.now() * 1e6), self.active_batch.id),
                repeated_batch_id,
            )
        except InvalidFileError as error:
            raise _RunNotNeededError(ItemStatus.REFUSED, error.reason) from None

    def _stage_primary_source(self, request: QueueItem) -> list[StagedUpload]:
        if not self.pipeline.sources:
            return []
        if self.pipeline.sources[0].kind == "direct":
            if request.repeated_batch_id:
                return restage_batch_objects(self.context, self.pipeline, request, self.active_batch.id)
            return stage_new_objects(self.context, self.pipeline, self.epoch, request, self.active_batch.id)
        if self.pipeline.skips_duplicates and self.pipeline.publishes:
            if request.repeated_batch_id and self.pipeline.writes_directories:
                return restage_batch_files(self.context, self.pipeline, request, self.active_batch.id)
            if request.repeated_batch_id:
                return [stage_empty_file(self.context, self.pipeline, self.active_batch.id)]
            return stage_unloaded_files(self.context, self.pipeline, self.state.epoch, request, self.active_batch.id)
        return stage_full_source(self.context, self.pipeline, self.pipeline.sources[0], self.active_batch.id)

    def _build_unstaged_batch(self, item: QueueItem) -> ActiveBatch:
        """Build a batch for a runner that receives an object name, and reads whichever generation is live by then."""
        assert item.object_version
        live_object = self.context.storage.find_object(item.object_version.bucket, item.object_version.name)
        if not live_object:
            raise _RunNotNeededError(ItemStatus.REFUSED, "the object is no longer in the bucket")
        if live_object.generation != item.object_version.generation:
            raise _RunNotNeededError(ItemStatus.SUPERSEDED, "the object was overwritten")
        relative_name = item.object_version.name.removeprefix(get_fixed_prefix(self.pipeline.sources[0].location))
        return replace(self.active_batch, items=(item,), arguments={OBJECT_NAME_ARGUMENT: relative_name})

    def _assemble_batch(
        self,
        items: list[QueueItem],
        primary_uploads: list[StagedUpload],
        newest_upload_id: str,
        repeated_batch_id: str | None = None,
    ) -> ActiveBatch:
        files = [upload.to_batch_file() for upload in primary_uploads]
        arguments, side_uploads = dict(items[0].arguments), []
        for index, source in enumerate(self.pipeline.sources):
            uploads = primary_uploads
            if index > 0:
                uploads = stage_full_source(self.context, self.pipeline, source, self.active_batch.id)
                files += [BatchFile(upload.upload_id, upload.staged_file.record_count) for upload in uploads]
                side_uploads += uploads
            arguments[get_staged_argument_name(source.name, source.file_schema)] = self._build_staged_uri(uploads)
        batch_id = repeated_batch_id or self.active_batch.id
        day = parse_batch_time(batch_id).astimezone(ZoneInfo(self.pipeline.time_zone)).date().isoformat()
        batch = Batch(batch_id, tuple(files), newest_upload_id, day, self.epoch, allow_shrink=items[0].allow_shrink)
        if items[0].rebuild_epoch:
            batch = replace(batch, target="shadow" if items[0].object_version else "switch")
        items_with_warnings = tuple(_attach_warnings(item, primary_uploads, side_uploads) for item in items)
        return replace(self.active_batch, items=items_with_warnings, batch=batch, arguments=arguments)

    def _build_staged_uri(self, uploads: list[StagedUpload]) -> str:
        prefix = uploads[0].staged_file.object_name.rpartition("/")[0]
        names = ",".join(upload.staged_file.object_name.rpartition("/")[2] for upload in uploads)
        return f"gs://{self.context.manifest.state_bucket}/{prefix}/{names if len(uploads) == 1 else f'{{{names}}}'}"

    def _finalize_items(self, items: list[QueueItem], status: ItemStatus, message: str = "") -> None:
        for item in items:
            self.context.finalize_item(self.context.create_result(item, status, message))


def _attach_warnings(
    item: QueueItem, primary_uploads: list[StagedUpload], side_uploads: list[StagedUpload]
) -> QueueItem:
    item_uploads = [
        upload for upload in primary_uploads if item.kind is QueueItemKind.REQUEST or upload.upload_id == item.id
    ]
    warning = " ".join(filter(None, (upload.staged_file.warning for upload in item_uploads + side_uploads)))
    return replace(item, warning=shorten(warning, _MAX_WARNING_LENGTH, placeholder=" ... and more."))
