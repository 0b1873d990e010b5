"""Declared service accounts, roles and grants."""

from stack.resources.custom_role import RandomIdProvider


def test_no_authoritative_grants_or_account_keys(full_stack):
    kinds = {resource.kind.lower() for resource in full_stack[1].resources}
    assert not [kind for kind in kinds if kind.endswith(("binding", "iampolicy", "/key", "datasetiammember"))]


def test_shared_project_grants_are_retained_on_delete(full_stack):
    for grant in full_stack[1].get_resources("projects/iAMMember"):
        is_owned_by_stack = "fusion-dev" in grant["member"] + grant.inputs.get("condition", {}).get("title", "")
        assert grant.request.retainOnDelete != is_owned_by_stack, grant.name


def test_group_dataset_access_uses_group_email(full_stack):
    assert full_stack[1].get_resource("bigquery/datasetAccess", datasetId="sales", groupByEmail="read@acme.example")


def test_file_sinks_get_bucket_creation_custom_role(full_stack, invoices_stack):
    _, stack = full_stack
    role = stack.get_resource("projects/iAMCustomRole", permissions=["storage.buckets.create"])
    (grant,) = [grant for grant in stack.get_resources("projects/iAMMember") if grant["role"].endswith(role["roleId"])]
    assert grant["member"].startswith("serviceAccount:fusion-dev-pipeline@")
    assert not invoices_stack.get_resources("projects/iAMCustomRole")


def test_recreated_custom_role_gets_new_id(full_stack):
    _, stack = full_stack
    assert (
        stack.get_resource("fusion:RandomId").urn in stack.get_resource("projects/iAMCustomRole").request.dependencies
    )
    assert RandomIdProvider().create({}).id != RandomIdProvider().create({}).id


def test_function_gets_developer_role_before_propagation_wait(invoices_stack):
    grant = invoices_stack.get_resource("projects/iAMMember", role="roles/datafusion.developer")
    assert grant["member"].startswith("serviceAccount:fusion-dev-function@")
    assert any(
        "datafusion.developer" in item for item in invoices_stack.get_resource("fusion:Pause", seconds=420)["after"]
    )
