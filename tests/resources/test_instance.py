"""The Data Fusion instance and its network."""

import pulumi
import pytest

from tests.fakes.gcp import FakeGoogle
from tests.support.pulumi_mocks import declare_stack
from tests.support.stack_projects import write_project_and_plan


def test_replacement_triggering_fields_are_unset_and_ignored(invoices_stack):
    instance = invoices_stack.get_resource("datafusion/instance", type="DEVELOPER", privateInstance=False)
    replacement_fields = {"description", "displayName", "options", "tags", "zone", "eventPublishConfig"}
    assert not (replacement_fields | {"version", "patchRevision"}) & instance.inputs.keys()
    assert replacement_fields <= set(instance.request.ignoreChanges)


def test_rbac_changes_are_ignored(invoices_stack):
    assert "enableRbac" in invoices_stack.get_resource("datafusion/instance").request.ignoreChanges


def test_public_instance_requires_default_network(tmp_path):
    with pytest.raises(pulumi.RunError, match=r"instance\.private true"):
        declare_stack(write_project_and_plan(tmp_path), FakeGoogle(networks=[]))


def test_private_instance_gets_dataproc_compatible_network(full_stack):
    _, stack = full_stack
    subnet = stack.get_resource("compute/subnetwork", privateIpGoogleAccess=True)
    assert stack.get_resource("compute/firewall")["sourceRanges"] == [subnet["ipCidrRange"]]
    network = stack.get_resource("datafusion/instance", privateInstance=True)["networkConfig"]
    assert network["privateServiceConnectConfig"]["networkAttachment"].endswith("fusion-dev-attachment")
    assert stack.get_resource("cdap:Profile")["properties"]["subnet"] == subnet["name"]


def test_idle_removes_instance_and_keeps_storage_and_functions(tmp_path, invoices_stack):
    idle_stack = declare_stack(write_project_and_plan(tmp_path, ["invoices"], idle=True))
    removed_urns = {resource.urn for resource in invoices_stack.resources} - {
        resource.urn for resource in idle_stack.resources
    }
    kinds = {resource.kind for resource in invoices_stack.resources if resource.urn in removed_urns}
    assert kinds == {"datafusion/instance", "cdap:Namespace", "cdap:Profile", "cdap:Pipeline"}
    assert "CDAP_ENDPOINT" not in repr(
        [function.inputs for function in idle_stack.get_resources("cloudfunctionsv2/function")]
    )
