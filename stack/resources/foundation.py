"""The prerequisites in an empty project: APIs, service agents and the stack's service accounts."""

import pulumi
import pulumi_gcp as gcp

from stack.errors import FusionError
from stack.plan.stack_plan import AGENT_DOMAINS, StackPlan
from stack.resources.component import StackComponent
from stack.resources.pause import Pause

_API_PROPAGATION_SECONDS = 60
_ACCOUNT_PROPAGATION_SECONDS = 30


class ProjectFoundation(StackComponent):
    """APIs, service agents and accounts. `members` maps the `principal` of a `Grant` to its IAM member."""

    type_token = "fusion:index:Foundation"

    def __init__(
        self, name: str, plan: StackPlan, dependency: pulumi.Resource, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__(name, "foundation", opts)
        project, names, max_wait_seconds = plan.config.project, plan.names, plan.config.settle_seconds
        project_number = get_project_number(project, pulumi.InvokeOptions(parent=self))
        self.services = {
            # Never disabled, because other stacks and users may depend on them.
            api: gcp.projects.Service(
                f"{name}-{api}",
                project=project,
                service=f"{api}.googleapis.com",
                disable_on_destroy=False,
                opts=self.build_child_options(depends_on=dependency),
            )
            for api in plan.apis
        }
        self.api_propagation = Pause(
            f"{name}-apis-answer",
            seconds=min(_API_PROPAGATION_SECONDS, max_wait_seconds),
            after=[f"{project} {api}" for api in plan.apis],
            opts=self.build_child_options(depends_on=list(self.services.values())),
        )
        agents = [
            gcp.projects.ServiceIdentity(
                f"{name}-{agent}",
                project=project,
                service=f"{agent}.googleapis.com",
                opts=self.build_child_options(depends_on=self.api_propagation),
            )
            for agent in plan.service_agents
        ]
        accounts = [
            gcp.serviceaccount.Account(
                f"{name}-{account}",
                project=project,
                account_id=names.get_account_id(account),
                display_name=f"Fusion Stack {plan.config.stack[:60]}: {account}",
                opts=self.build_child_options(depends_on=self.api_propagation),
            )
            for account in plan.accounts
        ]
        # The Cloud Storage agent is created by this lookup, so its address must not be constructed.
        storage_agent = gcp.storage.get_project_service_account_output(
            project=project, opts=pulumi.InvokeOutputOptions(parent=self, depends_on=[self.api_propagation])
        )
        self.members: dict[str, pulumi.Input[str]] = {
            **{account: f"serviceAccount:{names.get_account_email(account)}" for account in plan.accounts},
            **{
                f"agent:{agent}": (
                    f"serviceAccount:service-{project_number}@{AGENT_DOMAINS[agent]}.iam.gserviceaccount.com"
                )
                for agent in plan.service_agents
            },
            "agent:storage": storage_agent.member,
        }
        self.identity_propagation = Pause(
            f"{name}-accounts-exist",
            seconds=min(_ACCOUNT_PROPAGATION_SECONDS, max_wait_seconds),
            after=[*plan.service_agents, *map(names.get_account_email, plan.accounts)],
            opts=self.build_child_options(depends_on=[*agents, *accounts]),
        )
        self.register_outputs({})


def get_project_number(project: str, opts: pulumi.InvokeOptions) -> int:
    try:
        return int(gcp.organizations.get_project(project_id=project, opts=opts).number)
    except Exception as error:  # Pulumi raises a plain Exception when a lookup fails.
        apis = "serviceusage.googleapis.com cloudresourcemanager.googleapis.com"
        raise FusionError(
            f"cannot read the project {project}. Check `gcp:project`, and run `gcloud auth application-default login`"
            f" and `gcloud services enable {apis} --project {project}`.\n{error}"
        ) from None
