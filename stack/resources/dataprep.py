"""Dataprep's token in Secret Manager."""

from collections.abc import Sequence

import pulumi
import pulumi_gcp as gcp

from stack.errors import FusionError
from stack.plan.stack_plan import StackPlan
from stack.resources.component import StackComponent


class DataprepToken(StackComponent):
    type_token = "fusion:index:DataprepToken"

    def __init__(
        self,
        name: str,
        plan: StackPlan,
        token: pulumi.Input[str],
        dependencies: Sequence[pulumi.Resource],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, "dataprep", opts)
        self.secret = gcp.secretmanager.Secret(
            f"{name}-dataprep-token",
            secret_id=plan.names.get_resource_name("dataprep-token"),
            project=plan.config.project,
            labels=plan.names.build_labels(),
            replication={"user_managed": {"replicas": [{"location": plan.config.region}]}},
            opts=self.build_child_options(depends_on=dependencies),
        )
        # A function reads its secrets at startup. Pinning this version redeploys it when the token changes.
        self.version = gcp.secretmanager.SecretVersion(
            f"{name}-dataprep-token",
            secret=self.secret.id,
            secret_data=pulumi.Output.secret(token),
            opts=self.build_child_options(),
        ).version
        self.register_outputs({})


def get_latest_secret_version(secret_path: str, opts: pulumi.InvokeOptions) -> str:
    """Return the number of the secret's latest version, without reading its value."""
    _, project, _, secret = secret_path.split("/")
    try:
        result = gcp.secretmanager.get_secret_version(
            project=project, secret=secret, fetch_secret_data=False, opts=opts
        )
    except Exception as error:  # Pulumi raises a plain Exception when a lookup fails.
        raise FusionError(
            f"dataprep_secret: cannot read the latest version of {secret_path}. The secret must exist, and the caller"
            f" needs roles/secretmanager.viewer on it.\n{error}"
        ) from None
    return result.version
