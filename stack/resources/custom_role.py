"""Custom IAM roles, for a permission that no narrow predefined role has."""

import secrets
from typing import Any

import pulumi
import pulumi_gcp as gcp
from pulumi import dynamic

from stack.plan.grants import CUSTOM_ROLES
from stack.plan.names import build_resource_name
from stack.plan.stack_plan import StackPlan

_MAX_ROLE_ID_LENGTH = 64


class RandomIdProvider(dynamic.ResourceProvider):
    serialize_as_secret_always = False

    def create(self, props: dict[str, Any]) -> dynamic.CreateResult:
        return dynamic.CreateResult(secrets.token_hex(4), props)


class RandomId(dynamic.Resource, module="fusion", name="RandomId"):
    """A resource whose `id` is generated at creation and then persisted in the state."""

    def __init__(self, name: str, opts: pulumi.ResourceOptions) -> None:
        super().__init__(RandomIdProvider(), name, {}, opts)


def create_custom_role(
    name: str, plan: StackPlan, role: str, opts: pulumi.ResourceOptions
) -> gcp.projects.IAMCustomRole:
    """Declare `role`, a key of `CUSTOM_ROLES`, in the stack's project.

    The role ID has a random part because Google reserves a deleted role's ID for up to 37 days. The provider's
    auto-naming cannot supply it: it inserts a hyphen, which role IDs must not contain.
    """
    base_name, purpose = plan.names.base_name, role.removeprefix("custom.")
    random_id = RandomId(f"{name}-{role}", opts)
    return gcp.projects.IAMCustomRole(
        f"{name}-{role}",
        project=plan.config.project,
        role_id=random_id.id.apply(
            lambda suffix: build_resource_name(f"{base_name}-{suffix}", purpose, _MAX_ROLE_ID_LENGTH, "_")
        ),
        title=f"Fusion Stack {plan.config.stack[:60]}: {purpose}",
        permissions=CUSTOM_ROLES[role],
        opts=opts,
    )
