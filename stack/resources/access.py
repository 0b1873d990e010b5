"""Declares the plan's IAM grants. Each is additive, so existing bindings are never modified."""

from collections.abc import Mapping, Sequence
from typing import Any

import pulumi
import pulumi_gcp as gcp

from stack.plan.grants import CUSTOM_ROLES, Grant
from stack.plan.stack_plan import StackPlan
from stack.resources.component import StackComponent
from stack.resources.custom_role import create_custom_role

# The resources that the stack creates, by the `scope` and `resource` of a `Grant`.
type ResourceRegistry = dict[tuple[str, str], pulumi.CustomResource]


class AccessGrants(StackComponent):
    type_token = "fusion:index:Access"

    def __init__(
        self,
        name: str,
        plan: StackPlan,
        grants: Sequence[Grant],
        members: Mapping[str, pulumi.Input[str]],
        registry: ResourceRegistry,
        dependencies: Sequence[pulumi.Resource],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, "access", opts)
        custom_roles = {
            role: create_custom_role(name, plan, role, self.build_child_options(depends_on=dependencies)).id
            for role in {grant.role for grant in grants} & CUSTOM_ROLES.keys()
        }
        for grant in grants:
            target = registry.get((grant.scope, grant.resource))
            options = self.build_child_options(
                depends_on=dependencies,
                # If the replacement were created first, deleting the old resource would remove the identical binding.
                delete_before_replace=True,
                # A service agent is shared by the whole project, so other stacks may depend on the same binding.
                retain_on_delete=grant.is_for_agent and not target and grant.scope != "account",
            )
            role = custom_roles.get(grant.role, f"roles/{grant.role}")
            _declare_grant(
                f"{name}-{grant}", plan, grant, role, members.get(grant.principal, grant.principal), target, options
            )
        self.register_outputs({})


def _declare_grant(
    name: str,
    plan: StackPlan,
    grant: Grant,
    role: pulumi.Input[str],
    member: pulumi.Input[str],
    target: pulumi.CustomResource | None,
    opts: pulumi.ResourceOptions,
) -> None:
    def add_target_dependency(value: str) -> pulumi.Input[str]:
        """Return `value`, made unknown while `target` is being replaced, so that Pulumi also recreates the grant."""
        return target.id.apply(lambda _: value) if target else value

    project, region, resource = plan.config.project, plan.config.region, grant.resource
    arguments: dict[str, Any] = {"role": role, "member": member, "opts": opts}
    match grant.scope:
        case "project":
            if grant.condition:
                arguments["condition"] = {"title": plan.names.get_resource_name("stack"), "expression": grant.condition}
            gcp.projects.IAMMember(name, project=resource, **arguments)
        case "account":
            gcp.serviceaccount.IAMMember(
                name, service_account_id=f"projects/{project}/serviceAccounts/{resource}", **arguments
            )
        case "repository":
            gcp.artifactregistry.RepositoryIamMember(
                name, project=project, location=region, repository=add_target_dependency(resource), **arguments
            )
        case "subnet":
            _, host_project, _, _, _, subnet = resource.split("/")
            gcp.compute.SubnetworkIAMMember(name, project=host_project, region=region, subnetwork=subnet, **arguments)
        case "bucket":
            gcp.storage.BucketIAMMember(name, bucket=add_target_dependency(resource), **arguments)
        case "secret":
            _, resource_project, _, secret = resource.split("/")
            gcp.secretmanager.SecretIamMember(
                name, project=resource_project, secret_id=add_target_dependency(secret), **arguments
            )
        case "function":
            gcp.cloudrun.IamMember(
                name, project=project, location=region, service=add_target_dependency(resource), **arguments
            )
        case "table":
            resource_project, dataset, table = resource.rsplit(".", 2)
            gcp.bigquery.IamMember(
                name, project=resource_project, dataset_id=dataset, table_id=add_target_dependency(table), **arguments
            )
        case "dataset":
            # Not DatasetIamMember, which removes a dataset's authorized views.
            resource_project, dataset = resource.rsplit(".", 1)
            member_argument = "group_by_email" if grant.principal.startswith("group:") else "user_by_email"
            arguments[member_argument] = pulumi.Output.from_input(arguments.pop("member")).apply(
                lambda text: text.partition(":")[2]
            )
            gcp.bigquery.DatasetAccess(
                name, project=resource_project, dataset_id=add_target_dependency(dataset), **arguments
            )
