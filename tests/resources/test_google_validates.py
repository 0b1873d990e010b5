"""terraform-provider-google, which pulumi-gcp wraps, validates the inputs of every kind of resource."""

from dataclasses import replace

import pytest

from tests.fakes.gcp import FakeGoogle
from tests.support.pulumi_mocks import declare_stack
from tests.support.resources.example_stacks import declare_on_existing_resources
from tests.support.resources.terraform import BETA_ONLY_KIND, TERRAFORM_TYPES, validate_resources
from tests.support.stack_projects import SECRET, SHIPPED_PIPELINES, write_project_and_plan

pytestmark = pytest.mark.real


def test_provider_accepts_every_resource(tmp_path, monkeypatch, invoices_stack, full_stack):
    edge_case_names = {"project": "google.com:a-google-project-of-thirty-chr", "stack": "Jane_Doe.feature-" + "x" * 80}
    stacks = [
        invoices_stack,
        full_stack[1],
        declare_on_existing_resources(tmp_path / "existing", monkeypatch)[1],
        declare_stack(
            write_project_and_plan(
                tmp_path / "awkward",
                SHIPPED_PIPELINES,
                dataprep_secret="token",
                instance={"private": True},
                **edge_case_names,
            ),
            FakeGoogle(existing={"secret:token": {"version": "3"}}),
        ),
        declare_stack(
            write_project_and_plan(tmp_path / "dataprep", ["customers_dataprep"], dataprep_token=SECRET),
            dataprep_token="t",
        ),
    ]
    resources = [resource for stack in stacks for resource in stack.resources]
    assert {resource.kind for resource in resources if "/" in resource.kind} == {*TERRAFORM_TYPES, BETA_ONLY_KIND}
    assert validate_resources(tmp_path, resources) == []


def test_provider_rejects_invalid_name_enum_key_and_nesting(tmp_path, invoices_stack):
    invalid_inputs = {
        "serviceaccount/account": {"accountId": "Too_Wild"},
        "datafusion/instance": {"type": "CHEAPEST"},
        "bigquery/dataset": {"locatoin": "EU"},
        "cloudscheduler/job": {"httpTarget": {"uri": "https://a.example/", "oidcToken": {}}},
    }
    resource_by_kind = {kind: invoices_stack.get_resources(kind)[0] for kind in invalid_inputs}
    diagnostics = "\n".join(
        validate_resources(
            tmp_path,
            [
                replace(resource, inputs=resource.inputs | invalid_inputs[kind])
                for kind, resource in resource_by_kind.items()
            ],
        )
    )
    assert [
        word for word in ("Too_Wild", "CHEAPEST", "locatoin", "service_account_email") if word not in diagnostics
    ] == []
