"""The tasks that only the tick runs: schedules, the reconciliation scan for lost events, and upload deadlines."""

from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim

from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.dispatch.context import DispatchContext
from fusion_runtime.ledger import items
from fusion_runtime.ledger.items import ItemStatus, ObjectVersion, QueueItemKind
from fusion_runtime.ledger.state import ScanCursor, SchedulerState
from fusion_runtime.log import LogEvent
from fusion_runtime.routing import list_triggered_pipelines

SCAN_DELAY_SECONDS = 600  # the time allowed for an upload's event to arrive


def run_periodic_tasks(context: DispatchContext) -> None:
    """Run each task. All are idempotent, and the stored progress of each advances only if it succeeds."""
    now, old_state = context.clock.now(), context.ledger.read_state(SchedulerState)
    # The first pass starts in the past, because a new trigger takes minutes to deliver its first event.
    cursor = old_state.scan_cursor or ScanCursor(now - SCAN_DELAY_SECONDS, now - SCAN_DELAY_SECONDS)
    new_state = replace(old_state, scan_cursor=cursor)
    with context.log_and_suppress_errors():
        for pipeline in context.manifest.pipelines:
            if pipeline.schedule and (
                scheduled_at := find_last_scheduled_time(pipeline, old_state.scheduled_until or now, now)
            ):
                context.ledger.enqueue(items.create_request_item(pipeline.name, scheduled_at, "schedule"))
        new_state = replace(new_state, scheduled_until=now)
    with context.log_and_suppress_errors():
        new_state = replace(new_state, scan_cursor=_scan_upload_bucket(context, cursor, now))
    with context.log_and_suppress_errors():
        monitored_pipelines = [pipeline for pipeline in context.manifest.pipelines if pipeline.expect_upload_seconds]
        deadlines = {
            pipeline.name: _check_upload_deadline(context, pipeline, old_state.upload_deadlines, now)
            for pipeline in monitored_pipelines
        }
        new_state = replace(new_state, upload_deadlines=deadlines)
    context.ledger.update_state(SchedulerState, lambda stored_state: new_state if stored_state == old_state else None)


def find_last_scheduled_time(pipeline: PipelineConfig, since: float, until: float) -> float | None:
    """Return the schedule's last time after `since` and up to `until`, so that missed times cause one run."""
    times_descending = CronSim(
        pipeline.schedule, datetime.fromtimestamp(int(until) + 1, ZoneInfo(pipeline.time_zone)), reverse=True
    )
    scheduled_at = next(times_descending, None)
    return scheduled_at.timestamp() if scheduled_at and scheduled_at.timestamp() > since else None


def _scan_upload_bucket(context: DispatchContext, cursor: ScanCursor, now: float) -> ScanCursor:
    """Queue the unknown uploads on one page, so that a larger bucket lengthens a pass and not a tick."""
    if not cursor.page_token:
        cursor = replace(cursor, until=max(cursor.since, now - SCAN_DELAY_SECONDS))
    bucket = context.manifest.upload_bucket
    page, next_page_token = context.storage.list_versions_page(bucket, cursor.page_token)
    for stored_object in page:
        if not cursor.since <= stored_object.created_micros / 1e6 < cursor.until:
            continue
        for pipeline in list_triggered_pipelines(context.manifest.pipelines, stored_object.name):
            item = items.create_upload_item(pipeline.name, ObjectVersion.from_stored_object(bucket, stored_object))
            if not context.ledger.find_result(item) and context.ledger.enqueue(item):
                message = f"{pipeline.name}: {stored_object.name}: its event was not received"
                context.log(
                    "WARNING",
                    LogEvent.FILE_RECOVERED,
                    message,
                    pipeline=pipeline.name,
                    file=stored_object.name,
                    upload=item.id,
                )
    return replace(cursor, page_token=next_page_token) if next_page_token else ScanCursor(cursor.until, cursor.until)


def _check_upload_deadline(
    context: DispatchContext, pipeline: PipelineConfig, deadlines: dict[str, float], now: float
) -> float:
    """Return the next deadline, and alert once for each period in which no valid upload arrived."""
    period_seconds = pipeline.expect_upload_seconds
    deadline = min(deadlines.get(pipeline.name, now + period_seconds), now + period_seconds)
    if now < deadline:
        return deadline
    queued_items = context.ledger.list_queued(pipeline.name)
    results = context.ledger.list_results(pipeline.name, since=now - period_seconds)
    received_items = queued_items + [
        result.item for result in results if result.status not in (ItemStatus.REFUSED, ItemStatus.EXPANDED)
    ]
    last_upload_at = max((item.created_at for item in received_items if item.kind is QueueItemKind.UPLOAD), default=0)
    if last_upload_at + period_seconds > now:
        return last_upload_at + period_seconds
    pattern = pipeline.sources[0].location
    message = f"{pipeline.name}: no upload to {pattern} has arrived for {period_seconds / 3600:g} hour(s)"
    context.log("ERROR", LogEvent.UPLOAD_OVERDUE, message, pipeline=pipeline.name)
    return now + period_seconds
