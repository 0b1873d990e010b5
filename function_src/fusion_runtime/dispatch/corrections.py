"""Staging of an upload that is patched with its corrected rejects."""

import hashlib
from dataclasses import replace
from functools import cache

from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.correction_rules import check_accepts_corrections, plan_correction
from fusion_runtime.dispatch.context import DispatchContext
from fusion_runtime.dispatch.upload_ingestion import open_upload, write_staged_object
from fusion_runtime.ingest.corrections import Patch, apply_patches, read_correction
from fusion_runtime.ingest.limits import InvalidFileError
from fusion_runtime.ledger.items import ItemStatus, QueueItem, QueueItemKind, StagedFile
from fusion_runtime.ledger.store import get_latest_results


def stage_correction(
    context: DispatchContext, pipeline: PipelineConfig, epoch: int, item: QueueItem, owner_id: str
) -> StagedFile | None:
    """Stage the patched upload for `item`, or return None if every corrected record is already loaded."""
    check_accepts_corrections(pipeline)
    results = get_latest_results(context.ledger.list_results(pipeline.name, upload_id=item.upload_id))
    versions = {
        queued_item.id: queued_item
        for queued_item in context.ledger.list_queued(pipeline.name, upload_id=item.upload_id)
    }
    versions |= {result.item.id: result.item for result in results.values()} | {item.id: item}
    original_item = versions.get(item.upload_id)
    if not original_item or not original_item.object_version or original_item.kind is not QueueItemKind.UPLOAD:
        raise InvalidFileError(f"it corrects upload {item.upload_id}, which this pipeline did not receive")

    accepted_ids = {version_id for version_id, result in results.items() if result.status is not ItemStatus.REFUSED} | {
        item.id
    }
    get_patch = cache(lambda version_id: _read_patch(context, pipeline, versions[version_id]))
    patches = [get_patch(version_id) for version_id in sorted(accepted_ids - {original_item.id})]
    plan = plan_correction(pipeline, context.history, epoch, item.id, versions, get_patch)

    file_schema = pipeline.sources[0].file_schema
    with open_upload(context, original_item.object_version, file_schema, original_item.id) as ingested_file:
        if ingested_file.is_correction:
            raise InvalidFileError(f"it corrects {original_item.label}, which is itself a file of corrections")
        patched_file = apply_patches(
            ingested_file.batches, patches, layout=file_schema, upload_id=item.id, record_numbers=plan.record_numbers
        )
        staged_file = write_staged_object(context, pipeline, patched_file, file_schema, owner_id, ingested_file)
    # Check this after staging has validated the patch, since an accepted correction is applied to every later one.
    if plan.is_empty:
        return None
    if not plan.previous_loads:
        return staged_file
    # Publishing appends each digest once. This digest identifies the loads that preceded the correction, so only the
    # first loads of two concurrent corrections, or of a fully patched upload and its original.
    digest_input = " ".join([ingested_file.digest, *(load.upload_id for load in plan.previous_loads)])
    return replace(staged_file, digest=hashlib.sha256(digest_input.encode()).hexdigest(), legacy_digests="")


def _read_patch(context: DispatchContext, pipeline: PipelineConfig, correction: QueueItem) -> Patch:
    assert correction.object_version
    with open_upload(
        context, correction.object_version, pipeline.sources[0].file_schema, correction.id
    ) as ingested_file:
        return read_correction(ingested_file)[correction.upload_id]
