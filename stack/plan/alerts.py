"""The stack's alerts, as Cloud Logging filters.

They use logs because a new project has no metric data, and Cloud Monitoring may reject a policy on such a metric.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from fusion_runtime.log import LogEvent
from stack.plan.stack_plan import StackPlan


@dataclass(frozen=True)
class LogAlert:
    name: str
    title: str
    filter: str
    documentation: str
    pipeline_field: str = "jsonPayload.pipeline"  # The log field that separates incidents by pipeline.


def build_alerts(plan: StackPlan) -> list[LogAlert]:
    names, stack = plan.names, plan.config.stack
    service_names = _format_disjunction([names.get_resource_name("upload"), names.get_resource_name("tick")])
    function_filter = f'resource.type="cloud_run_revision" AND resource.labels.service_name={service_names}'
    scheduler_filter = (
        f'resource.type="cloud_scheduler_job" AND resource.labels.job_id="{names.get_resource_name("tick")}"'
    )
    status_command = f"`fusion status --stack {stack}`"
    event_alerts = {
        "refused": (
            "A file was refused",
            [LogEvent.FILE_REFUSED],
            f"{status_command} shows the reason. Fix the file and upload it again.",
        ),
        "failed": (
            "A run failed",
            [LogEvent.FILE_FAILED, LogEvent.RUN_FAILED, LogEvent.START_UNKNOWN],
            f"See {status_command}, then `fusion logs` and `fusion retry`.",
        ),
        "overdue": (
            "An expected upload is overdue",
            [LogEvent.UPLOAD_OVERDUE],
            f"{status_command} shows the latest upload.",
        ),
    }
    alerts = [
        LogAlert(
            name, title, f"{function_filter} AND jsonPayload.event={_format_disjunction(event_names)}", documentation
        )
        for name, (title, event_names, documentation) in event_alerts.items()
    ]
    # Matches all other errors, including a function that exceeded its timeout or memory and logged no event.
    alerted_events = _format_disjunction(
        [event_name for _, event_names, _ in event_alerts.values() for event_name in event_names]
    )
    # In a burst of uploads Cloud Run logs an error for each event that exceeds the instance limit. Eventarc retries it.
    exclusion_filter = f'NOT jsonPayload.event={alerted_events} AND NOT textPayload:"no available instance"'
    error_filter = f"severity>=ERROR AND (({function_filter} AND {exclusion_filter}) OR ({scheduler_filter}))"
    alerts.append(LogAlert("stuck", "Dispatch is failing", error_filter, f"Run `fusion doctor --stack {stack}`."))
    if any(pipeline.document and not pipeline.route.publishes for pipeline in plan.pipelines.values()):
        # A CDAP schedule may start these pipelines, and dispatch does not see those runs fail.
        run_filter = (
            f'resource.type="datafusion.googleapis.com/PipelineV2" AND resource.labels.instance_id="{names.instance}"'
            f' AND resource.labels.namespace="{names.namespace}" AND severity>=ERROR'
        )
        documentation = f"See `fusion logs PIPELINE --stack {stack}`."
        alerts.append(
            LogAlert("errors", "A pipeline logged an error", run_filter, documentation, "resource.labels.pipeline_id")
        )
    return alerts


def _format_disjunction(values: Sequence[str]) -> str:
    return "(" + " OR ".join(f'"{value}"' for value in values) + ")"
