"""Alert policies and their e-mail notification channels."""

from collections.abc import Sequence

import pulumi
import pulumi_gcp as gcp

from stack.plan.alerts import build_alerts
from stack.plan.stack_plan import StackPlan
from stack.resources.component import StackComponent


class AlertPolicies(StackComponent):
    type_token = "fusion:index:Alerts"

    def __init__(
        self,
        name: str,
        plan: StackPlan,
        dependencies: Sequence[pulumi.Resource],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, "alerts", opts)
        project, base_name, labels = plan.config.project, plan.names.base_name, plan.names.build_labels()
        channels = [
            gcp.monitoring.NotificationChannel(
                f"{name}-{address}",
                project=project,
                display_name=f"{base_name}: {address}",
                type="email",
                labels={"email_address": address},
                user_labels=labels,
                opts=self.build_child_options(depends_on=dependencies),
            ).name
            for address in dict.fromkeys(plan.config.alerts)
        ]
        for alert in build_alerts(plan):
            log_condition: gcp.monitoring.AlertPolicyConditionConditionMatchedLogArgsDict = {
                "filter": alert.filter,
                "label_extractors": {"pipeline": f"EXTRACT({alert.pipeline_field})"},
            }
            gcp.monitoring.AlertPolicy(
                f"{name}-{alert.name}",
                project=project,
                display_name=f"{base_name}: {alert.title}",
                combiner="OR",
                severity="ERROR",
                conditions=[{"display_name": alert.title, "condition_matched_log": log_condition}],
                alert_strategy={"notification_rate_limit": {"period": "1800s"}, "auto_close": "1800s"},
                documentation={"content": alert.documentation, "mime_type": "text/markdown"},
                notification_channels=channels,
                user_labels=labels,
                opts=self.build_child_options(depends_on=dependencies),
            )
        self.register_outputs({})
