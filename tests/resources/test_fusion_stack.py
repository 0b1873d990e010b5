"""The resources that `FusionStack` declares, and their dependencies."""

import json
from collections import Counter
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pulumi
import pytest

from stack.errors import FusionError
from stack.plan.grants import derive_grants
from stack.plan.summary import list_managed_resources
from stack.resources.fusion_stack import FusionStack
from tests.support.pulumi_mocks import declare_stack, run_program
from tests.support.resources.example_stacks import PASSWORD, TOKEN
from tests.support.snapshots import assert_current
from tests.support.stack_projects import SECRET, SHIPPED_PIPELINES, build_orders_spec, write_project_and_plan

KIND_BY_SUMMARY_KEY = {
    "apis": "projects/service",
    "service_accounts": "serviceaccount/account",
    "custom_roles": "projects/iAMCustomRole",
    "buckets": "storage/bucket",
    "datasets": "bigquery/dataset",
    "tables": "bigquery/table",
    "networks": "compute/network",
    "instances": "datafusion/instance",
    "namespaces": "cdap:Namespace",
    "compute_profiles": "cdap:Profile",
    "secure_keys": "cdap:SecureKey",
    "connections": "cdap:Connection",
    "jars": "cdap:PluginJar",
    "pipelines": "cdap:Pipeline",
    "secrets": "secretmanager/secret",
    "image_repositories": "artifactregistry/repository",
    "functions": "cloudfunctionsv2/function",
    "scheduler_jobs": "cloudscheduler/job",
    "alerts": "monitoring/alertPolicy",
    "alert_addresses": "monitoring/notificationChannel",
}


def list_grants(stack):
    return [resource for resource in stack.resources if resource.kind.lower().endswith(("iammember", "datasetaccess"))]


@pytest.mark.parametrize("spec", SHIPPED_PIPELINES)
def test_shipped_spec_inventory_is_current(tmp_path, spec):
    """Pin the types and names in users' state: changing a line deletes a resource."""
    plan = write_project_and_plan(tmp_path, [spec], dataprep_token=SECRET)
    lines = []
    for resource in declare_stack(plan, dataprep_token=TOKEN).resources:
        *parents, _ = resource.urn.split("::")[2].split("$")
        lines.append(f"{parents[-1].rpartition(':')[2]} {resource.kind} {resource.name}")
        if resource.kind == "bigquery/table" and "schema" in resource.inputs:
            lines += [f"    {field['name']} {field['type']}" for field in json.loads(resource["schema"])]
    assert_current(Path(__file__).parent / "inventories" / f"{spec}.txt", "\n".join(lines) + "\n")


def test_plan_summary_matches_declared_resources(full_stack):
    plan, stack = full_stack
    summary_counts = {KIND_BY_SUMMARY_KEY[kind]: len(names) for kind, names in list_managed_resources(plan).items()}
    assert summary_counts == {kind: len(stack.get_resources(kind)) for kind in KIND_BY_SUMMARY_KEY.values()}
    assert len(derive_grants(plan)) == len(list_grants(stack))


def test_dependencies_order_apis_identities_grants_and_functions(invoices_stack):
    apis = invoices_stack.get_resources("projects/service")
    assert not any(api["disableOnDestroy"] for api in apis)
    identities = invoices_stack.get_resources("projects/serviceIdentity") + invoices_stack.get_resources(
        "serviceaccount/account"
    )
    early_grants = [grant for grant in list_grants(invoices_stack) if grant.kind != "cloudrun/iamMember"]
    (propagation_wait,) = [pause for pause in invoices_stack.get_resources("fusion:Pause") if pause["seconds"] == 420]
    for resource in invoices_stack.resources:
        if "/" in resource.kind and resource not in apis:
            assert all(api in invoices_stack.get_dependencies(resource) for api in apis), resource.name
    assert all(identity in invoices_stack.get_dependencies(grant) for grant in early_grants for identity in identities)
    assert all(grant in invoices_stack.get_dependencies(propagation_wait) for grant in early_grants)
    for function in invoices_stack.get_resources("cloudfunctionsv2/function"):
        assert propagation_wait in invoices_stack.get_dependencies(function)
        assert invoices_stack.get_resource("cdap:Pipeline") in invoices_stack.get_dependencies(function)
    assert propagation_wait not in invoices_stack.get_dependencies(invoices_stack.get_resource("datafusion/instance"))


def test_pipeline_depends_on_tables(invoices_stack):
    assert all(
        table in invoices_stack.get_dependencies(invoices_stack.get_resource("cdap:Pipeline"))
        for table in invoices_stack.get_resources("bigquery/table")
    )


def test_scheduler_depends_on_grants(invoices_stack):
    assert all(
        grant in invoices_stack.get_dependencies(invoices_stack.get_resource("cloudscheduler/job"))
        for grant in list_grants(invoices_stack)
    )


def test_resources_share_region_and_cost_labels(tmp_path):
    stack = declare_stack(write_project_and_plan(tmp_path, region="europe-west4", labels={"team": "finance"}))
    assert "us-central1" not in json.dumps([resource.inputs for resource in stack.resources], default=str).lower()
    billed_kinds = ("storage/bucket", "bigquery/dataset", "datafusion/instance", "cloudfunctionsv2/function")
    for resource in (
        resource for kind in (*billed_kinds, "artifactregistry/repository") for resource in stack.get_resources(kind)
    ):
        assert (resource.inputs.get("location") or resource["region"]).lower() == "europe-west4"
        assert resource["labels"] == {"team": "finance", "managed-by": "fusion-stack", "fusion-stack": "fusion-dev"}
    assert stack.get_resource("bigquery/table", tableId="orders")["labels"]["fusion-pipeline"] == "orders"
    assert "team|finance" in stack.get_resource("cdap:Profile")["properties"]["clusterLabels"]


def test_dataprep_only_stack_has_no_instance_and_waits_for_grants(tmp_path):
    stack = declare_stack(
        write_project_and_plan(tmp_path, ["customers_dataprep"], dataprep_token=SECRET), dataprep_token=TOKEN
    )
    assert not [
        resource for resource in stack.resources if resource.kind.startswith(("datafusion", "cdap", "bigquery"))
    ]
    assert not stack.get_resources("projects/service", service="datafusion.googleapis.com")
    function = stack.get_resource("cloudfunctionsv2/function", name="fusion-dev-upload")
    assert function["serviceConfig"]["secretEnvironmentVariables"] == [
        {"key": "DATAPREP_TOKEN", "projectId": "acme-data", "secret": "fusion-dev-dataprep-token", "version": "1"}
    ]
    assert stack.get_resource("secretmanager/secretIamMember") in stack.get_dependencies(function)
    propagation_wait = stack.get_resource("fusion:Pause", seconds=420)
    assert propagation_wait in stack.get_dependencies(function)
    # The wait must repeat when a deployed stack gains its first Dataprep spec.
    assert any("secretAccessor" in grant for grant in propagation_wait["after"])


def test_secret_is_marked_input_of_one_resource(full_stack):
    _, stack = full_stack
    for secret, key in ((PASSWORD, "value"), (TOKEN, "secretData"), ("from-secret-manager", "value")):
        (secret_resource,) = [resource for resource in stack.resources if secret in repr(resource.inputs)]
        assert secret_resource[key][pulumi.runtime.rpc._special_sig_key] == pulumi.runtime.rpc._special_secret_sig
        assert secret not in repr(stack.outputs)


def test_outputs_contain_upload_uris_and_links(full_stack):
    outputs = full_stack[1].outputs
    assert outputs["upload_to"]["invoices"] == "gs://acme-data-fusion-dev-uploads/invoices/*.csv"
    assert outputs["studio"] == "https://fusion-dot-usc1.datafusion.googleusercontent.com"
    assert "acme-data.sales.invoices" in outputs["tables"]
    assert sorted(outputs["reports"]) == ["customers", "invoices", "taxi", "titanic"]
    query = parse_qs(urlsplit(outputs["reports"]["taxi"]).query)
    assert [query[f"ds.{key}Id"] for key in ("project", "dataset", "table")] == [
        ["acme-data"],
        ["trips"],
        ["trips_pickup_name"],
    ]


def test_two_stacks_coexist_under_custom_parent(tmp_path):
    plans = {
        name: write_project_and_plan(tmp_path / name, {"orders": build_orders_spec("{files: out}")}, prefix=name)
        for name in ("eu", "us")
    }

    def declare_stacks():
        parent = pulumi.ComponentResource("acme:data:Platform", "platform")
        opts = pulumi.ResourceOptions(parent=parent)
        return {name: FusionStack(name, plan, opts=opts).outputs for name, plan in plans.items()}

    stack = run_program(declare_stacks)
    assert max(Counter(resource.urn for resource in stack.resources).values()) == 1
    assert len(stack.get_resources("datafusion/instance")) == 2


def test_configured_secret_requires_value(tmp_path):
    with pytest.raises(FusionError, match=r"no value for secure_keys\.db"):
        declare_stack(write_project_and_plan(tmp_path, secure_keys={"db": SECRET}))


# The 200-pipeline case needs no external tool, but is too slow for `make test`.
@pytest.mark.parametrize("pipeline_count", [5, pytest.param(200, marks=pytest.mark.real)])
def test_graph_grows_linearly_without_duplicate_project_resources(tmp_path, pipeline_count):
    def measure_graph(count):
        specs = {f"p{n}": build_orders_spec(f"{{table: d{n}.t, mode: append}}", prefix=f"p{n}") for n in range(count)}
        stack = declare_stack(
            write_project_and_plan(tmp_path / str(count), specs, people={"operators": ["op@acme.example"]})
        )
        project_inputs = [
            json.dumps(resource.inputs, sort_keys=True)
            for resource in stack.resources
            if resource.kind.startswith("projects/")
        ]
        assert len(project_inputs) == len(set(project_inputs))
        return (
            len(stack.resources),
            sum(len(resource.request.dependencies) for resource in stack.resources),
            len(project_inputs),
        )

    size_of_one, size_of_two, size_of_many = measure_graph(1), measure_graph(2), measure_graph(pipeline_count)
    assert size_of_many == tuple(
        a + (pipeline_count - 1) * (b - a) for a, b in zip(size_of_one, size_of_two, strict=True)
    )
    assert size_of_one[2] == size_of_many[2]
