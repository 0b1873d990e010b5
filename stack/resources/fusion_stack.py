"""A whole stack as one component, with the dependency order that an empty project requires."""

from collections.abc import Mapping, Sequence
from typing import Any

import pulumi

from stack.errors import FusionError
from stack.plan.grants import PIPELINE_STARTER_ROLE, Grant, derive_grants
from stack.plan.outputs import build_outputs
from stack.plan.stack_plan import StackPlan
from stack.resources.access import AccessGrants, ResourceRegistry
from stack.resources.alerts import AlertPolicies
from stack.resources.component import StackComponent
from stack.resources.dataprep import DataprepToken, get_latest_secret_version
from stack.resources.existing_resource_checks import check_existing_resources
from stack.resources.foundation import ProjectFoundation
from stack.resources.functions import CloudFunctions, FunctionEnvironment, declare_image_repository, declare_tick_job
from stack.resources.guard import DataGuard, DataLock
from stack.resources.instance import declare_instance, get_existing_instance
from stack.resources.network import ClusterNetwork, require_default_network
from stack.resources.pause import Pause
from stack.resources.pipelines import InstanceResources
from stack.resources.storage import DataStores

_INVOKER_GRANT_SECONDS = 120


class FusionStack(StackComponent):
    """All resources of `plan`. `outputs` contains the stack outputs.

    `secure_keys` and `dataprep_token` are the values of the secrets that the plan's settings declare.
    """

    type_token = "fusion:index:FusionStack"

    def __init__(
        self,
        name: str,
        plan: StackPlan,
        *,
        secure_keys: Mapping[str, pulumi.Input[str]] | None = None,
        dataprep_token: pulumi.Input[str] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, "", opts)
        self._name_prefix, self._plan = name, plan
        _require_secrets(plan, secure_keys or {}, dataprep_token)
        check_existing_resources(plan, pulumi.InvokeOptions(parent=self))
        instance = get_existing_instance(plan) if plan.has_instance and not plan.creates_instance else None

        guard = DataGuard(name, plan, self.build_child_options())
        foundation = ProjectFoundation(name, plan, guard, self.build_child_options())
        api_dependencies = [foundation.api_propagation]
        stores = DataStores(name, plan, guard, api_dependencies, self.build_child_options())
        registry: ResourceRegistry = dict(stores.registry)
        registry["repository", plan.names.get_resource_name("images")] = declare_image_repository(
            name, plan, self.build_child_options(depends_on=api_dependencies)
        )
        token_version: pulumi.Input[str] = ""
        if plan.dataprep_secret_path and plan.config.dataprep_token and dataprep_token:
            token = DataprepToken(name, plan, dataprep_token, api_dependencies, self.build_child_options())
            registry["secret", plan.dataprep_secret_path], token_version = token.secret, token.version
        elif plan.dataprep_secret_path:
            token_version = get_latest_secret_version(plan.dataprep_secret_path, pulumi.InvokeOptions(parent=self))

        grants = list(derive_grants(plan))
        members = foundation.members | (
            {"agent:datafusion": instance.agent_member} if instance and instance.agent_member else {}
        )
        base_grants = [grant for grant in grants if grant.scope != "function"]
        access = AccessGrants(
            name, plan, base_grants, members, registry, [foundation.identity_propagation], self.build_child_options()
        )
        function_dependencies: list[pulumi.Resource] = [self._wait_for_iam_propagation(base_grants, access), stores]

        network = (
            ClusterNetwork(name, plan, api_dependencies, self.build_child_options())
            if plan.uses_custom_network
            else None
        )
        function_dependencies += [network] if network else []
        if plan.creates_instance:
            instance = declare_instance(name, plan, guard, network, foundation, [access], self)
            assert instance.resource
            registry["instance", plan.names.instance] = instance.resource
        if instance:
            network_properties: Mapping[str, pulumi.Input[str]] = network.profile_properties if network else {}
            if not network and plan.names.instance_project != plan.config.project:
                # The profile would otherwise inherit both properties from the instance.
                network_name = require_default_network(plan, foundation, self)
                network_properties = {"network": network_name, "networkHostProjectId": plan.config.project}
            function_dependencies.append(
                InstanceResources(
                    name,
                    plan,
                    instance,
                    network_properties,
                    secure_keys or {},
                    list(function_dependencies),
                    self.build_child_options(),
                )
            )

        environment = FunctionEnvironment(instance.endpoint if instance else "", token_version)
        functions = CloudFunctions(name, plan, environment, registry, function_dependencies, self.build_child_options())
        invoker_grants = [grant for grant in grants if grant.scope == "function"]
        invoker_access = AccessGrants(
            f"{name}-invoke", plan, invoker_grants, members, functions.registry, [], self.build_child_options()
        )
        # A tick sent before `run.invoker` has propagated gets HTTP 403, which triggers an alert.
        invoker_pause = Pause(
            f"{name}-invoker-grants-propagate",
            seconds=min(_INVOKER_GRANT_SECONDS, plan.config.settle_seconds),
            after=map(str, invoker_grants),
            opts=self.build_child_options(depends_on=invoker_access),
        )
        job = declare_tick_job(name, plan, functions.tick, self.build_child_options(depends_on=invoker_pause))
        alerts = AlertPolicies(name, plan, api_dependencies, self.build_child_options())
        # Declared last, so that `destroy` reaches it before deleting anything, even without a preview.
        DataLock(name, plan, registry, self.build_child_options(depends_on=[functions, job, alerts]))

        self.outputs: dict[str, Any] = build_outputs(plan)
        if instance:
            self.outputs |= {"studio": instance.studio_url, "cdap_endpoint": instance.endpoint}
        self.register_outputs(self.outputs)

    def _wait_for_iam_propagation(self, grants: Sequence[Grant], access: AccessGrants) -> Pause:
        """Declare a pause for the grants that deployment and triggers depend on.

        Other grants do not repeat the pause, or each new table would add minutes to `up`.
        """
        base_name, seconds = self._plan.names.base_name, self._plan.config.settle_seconds
        awaited_grants = [
            f"{base_name} {grant}"
            for grant in grants
            if grant.is_for_agent
            or grant.principal in ("build", "trigger")
            or grant.scope == "secret"
            or grant.role == PIPELINE_STARTER_ROLE
        ]
        return Pause(
            f"{self._name_prefix}-grants-spread",
            seconds=seconds,
            after=awaited_grants,
            opts=self.build_child_options(depends_on=access),
        )


def _require_secrets(plan: StackPlan, keys: Mapping[str, pulumi.Input[str]], token: pulumi.Input[str] | None) -> None:
    missing_settings = [f"secure_keys.{key}" for key in plan.config.secure_keys if key not in keys]
    if plan.config.dataprep_token and token is None:
        missing_settings.append("dataprep_token")
    if missing_settings:
        raise FusionError(f"FusionStack received no value for {', '.join(missing_settings)}")
