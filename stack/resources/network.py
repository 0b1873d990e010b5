"""The network of a private instance and of its clusters."""

from collections.abc import Sequence

import pulumi
import pulumi_gcp as gcp

from stack.errors import FusionError
from stack.plan.stack_plan import StackPlan
from stack.resources.component import StackComponent
from stack.resources.foundation import ProjectFoundation

# The network is not peered, so any private range is valid.
_IP_RANGE = "10.124.0.0/20"


class ClusterNetwork(StackComponent):
    """A custom network. `profile_properties` configures a compute profile to create its clusters there."""

    type_token = "fusion:index:Network"

    def __init__(
        self,
        name: str,
        plan: StackPlan,
        dependencies: Sequence[pulumi.Resource],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, "network", opts)
        config = plan.config
        subnet: pulumi.Input[str]
        if subnet := config.instance.subnet or "":
            self.profile_properties = self._resolve_existing_subnet(subnet)
        else:
            network_name = plan.names.get_resource_name("network")
            subnet = self._declare_network(name, plan, network_name, dependencies).id
            self.profile_properties = {"network": network_name, "subnet": network_name}
        self.attachment = None
        if config.instance.private:
            self.attachment = gcp.compute.NetworkAttachment(
                f"{name}-attachment",
                name=plan.names.get_resource_name("attachment"),
                project=config.project,
                region=config.region,
                subnetworks=[subnet],
                # Data Fusion adds its tenant project to the list as it creates the instance.
                connection_preference="ACCEPT_MANUAL",
                opts=self.build_child_options(depends_on=dependencies, ignore_changes=["producerAcceptLists"]),
            )
        self.register_outputs({})

    def _resolve_existing_subnet(self, subnet: str) -> dict[str, str]:
        """Validate `subnet`, and return the profile properties that select it."""
        _, host_project, _, region, _, name = subnet.split("/")
        live_subnet = gcp.compute.get_subnetwork(
            project=host_project, region=region, name=name, opts=pulumi.InvokeOptions(parent=self)
        )
        if not live_subnet.private_ip_google_access:
            raise FusionError(f"the subnet {subnet} needs Private Google Access, or clusters cannot reach BigQuery")
        return {"network": live_subnet.network.rpartition("/")[2], "subnet": name, "networkHostProjectId": host_project}

    def _declare_network(
        self, name: str, plan: StackPlan, network_name: str, dependencies: Sequence[pulumi.Resource]
    ) -> pulumi.CustomResource:
        """Declare a network with a firewall rule and a subnet, and return the subnet."""
        project = plan.config.project
        network = gcp.compute.Network(
            f"{name}-network",
            name=network_name,
            project=project,
            auto_create_subnetworks=False,
            opts=self.build_child_options(depends_on=dependencies),
        )
        gcp.compute.Firewall(
            f"{name}-between-nodes",
            name=plan.names.get_resource_name("nodes"),
            project=project,
            network=network.id,
            source_ranges=[_IP_RANGE],
            allows=[{"protocol": protocol} for protocol in ("icmp", "tcp", "udp")],
            opts=self.build_child_options(),
        )
        return gcp.compute.Subnetwork(
            f"{name}-subnet",
            name=network_name,
            project=project,
            region=plan.config.region,
            network=network.id,
            ip_cidr_range=_IP_RANGE,
            private_ip_google_access=True,
            opts=self.build_child_options(),
        )


def require_default_network(
    plan: StackPlan, foundation: ProjectFoundation, parent: pulumi.Resource
) -> pulumi.Output[str]:
    """Return "default" once the project is known to have that network."""

    def check_networks(result: gcp.compute.GetNetworksResult) -> str:
        if "default" not in result.networks:
            setting = "instance.subnet SUBNET" if plan.config.instance.existing else "instance.private true"
            raise pulumi.RunError(
                f"a public instance needs the network `default`, and {plan.config.project} has none;"
                f" run `pulumi config set --path {setting}`"
            )
        return "default"

    # A preview defers a lookup only while a dependency has no ID. A deployed stack that has never enabled the Compute
    # API already has the pause, so the lookup depends on the service too.
    dependencies = [foundation.identity_propagation, foundation.services["compute"]]
    options = pulumi.InvokeOutputOptions(parent=parent, depends_on=dependencies)
    return gcp.compute.get_networks_output(project=plan.config.project, opts=options).apply(check_networks)
