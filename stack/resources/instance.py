"""Creates the Data Fusion instance, or looks up an existing one."""

from collections.abc import Sequence
from dataclasses import dataclass

import pulumi
import pulumi_gcp as gcp

from stack.cdap.instance import find_instance
from stack.errors import FusionError
from stack.plan.grants import PIPELINE_STARTER_ROLE
from stack.plan.stack_plan import StackPlan
from stack.resources.foundation import ProjectFoundation
from stack.resources.guard import DataGuard
from stack.resources.network import ClusterNetwork, require_default_network

# A change to any of these replaces the instance. The stack sets none of them, but Google and the console do.
_REPLACEMENT_PROPERTIES = ["description", "displayName", "eventPublishConfig", "options", "tags", "zone"]
# Set in the console. The next `up` would otherwise reset them, including access control.
_CONSOLE_PROPERTIES = ["accelerators", "enableRbac", "maintenancePolicy"]


@dataclass(frozen=True)
class InstanceReference:
    endpoint: pulumi.Input[str]
    studio_url: pulumi.Input[str]
    create_time: pulumi.Input[str]
    agent_member: str | None = None  # Set for an existing instance, which may be in another project.
    resource: pulumi.CustomResource | None = None  # Set for an instance that the stack creates.


def get_existing_instance(plan: StackPlan) -> InstanceReference:
    instance = find_instance(plan.names.instance_project, plan.config.region, plan.names.instance)
    if instance.rbac:
        pulumi.log.warn(
            f"{instance.path} has role-based access control. To start runs, "
            f"{plan.names.get_account_email('function')} is granted"
            f" roles/{PIPELINE_STARTER_ROLE} on the project {plan.names.instance_project}, which covers every namespace"
        )
    if instance.private and plan.names.instance_project != plan.config.project and not plan.config.instance.subnet:
        raise FusionError(
            f"{instance.path} is private and in another project; "
            f"set `instance.subnet` to a subnet that the instance can"
            f" reach and that clusters in {plan.config.project} can use"
        )
    return InstanceReference(
        instance.api_endpoint, instance.service_endpoint, instance.created, f"serviceAccount:{instance.service_agent}"
    )


def declare_instance(
    name: str,
    plan: StackPlan,
    guard: DataGuard,
    network: ClusterNetwork | None,
    foundation: ProjectFoundation,
    dependencies: Sequence[pulumi.Resource],
    parent: pulumi.Resource,
) -> InstanceReference:
    config = plan.config
    labels: pulumi.Input[dict[str, str]] = plan.names.build_labels()
    network_config: gcp.datafusion.InstanceNetworkConfigArgsDict | None = None
    if network and network.attachment:
        network_config = {
            "connection_type": "PRIVATE_SERVICE_CONNECT_INTERFACES",
            "private_service_connect_config": {"network_attachment": network.attachment.id},
        }
    else:
        network_name = require_default_network(plan, foundation, parent)
        # The instance depends on the check through its labels, the only input that can be unknown without a
        # replacement.
        labels = network_name.apply(lambda _: plan.names.build_labels())
    instance = gcp.datafusion.Instance(
        f"{name}-instance",
        name=plan.names.instance,
        project=config.project,
        region=config.region,
        type=config.instance.edition.upper(),
        version=config.instance.version,
        private_instance=config.instance.private,
        network_config=network_config,
        dataproc_service_account=plan.names.get_account_email("pipeline"),
        enable_stackdriver_logging=True,
        enable_stackdriver_monitoring=True,
        labels=labels,
        opts=pulumi.ResourceOptions(
            parent=parent,
            depends_on=dependencies,
            ignore_changes=_REPLACEMENT_PROPERTIES + _CONSOLE_PROPERTIES,
            delete_before_replace=False if guard.is_protected(f"instance:{plan.names.instance}") else None,
        ),
    )
    return InstanceReference(instance.api_endpoint, instance.service_endpoint, instance.create_time, resource=instance)
