"""Committed loads whose post-publish steps (file moves, actions and `after` pipelines) have not yet succeeded."""

from collections.abc import Iterable

from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.dispatch.context import DispatchContext
from fusion_runtime.ledger.items import ErrorCode, ItemResult, ItemStatus, QueueItem
from fusion_runtime.ledger.store import get_latest_results


def create_post_publish_failure(
    context: DispatchContext, item: QueueItem, reason: str, attempt_id: str = ""
) -> ItemResult:
    message = f"its tables are loaded, but a step after that did not finish: {reason}"
    return context.create_result(
        item, ItemStatus.FAILED, message, attempt_id=attempt_id, error_code=ErrorCode.POST_PUBLISH_FAILED
    )


def save_pending_retry(context: DispatchContext, pipeline: PipelineConfig, result: ItemResult) -> None:
    """Store the retry of `result` if it has pending steps.

    A request that reads all of its sources needs none, since the next request runs every step again.
    """
    if result.has_pending_steps and (
        result.item.object_version or result.item.rebuild_epoch or pipeline.skips_duplicates
    ):
        context.ledger.add_pending(result.create_retry())


def enqueue_pending_retries(
    context: DispatchContext, pipeline: PipelineConfig, repeated_upload_ids: Iterable[str] = ()
) -> None:
    """Queue the pending retries, and a retry of each of `repeated_upload_ids` that loaded but is recorded as failed."""
    retries = context.ledger.list_pending(pipeline.name) if pipeline.has_post_publish_steps else []
    for upload_id in repeated_upload_ids:
        result = get_latest_results(context.ledger.list_results(pipeline.name, upload_id=upload_id)).get(upload_id)
        if result and result.status is ItemStatus.FAILED:
            retries.append(result.create_retry())
    for retry in retries:
        context.ledger.enqueue(retry)
