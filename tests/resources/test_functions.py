"""Declared Cloud Functions, their archive and their triggers."""

import hashlib
import re
from pathlib import Path

from fusion_runtime.contract.manifest import Deployment
from tests.fakes.gcp import FakeGoogle
from tests.support.pulumi_mocks import declare_stack
from tests.support.stack_projects import write_project_and_plan


def test_upload_trigger_retries_and_uses_separate_accounts(invoices_stack):
    function = invoices_stack.get_resource("cloudfunctionsv2/function", name="fusion-dev-upload")
    trigger, build, service = (function[key] for key in ("eventTrigger", "buildConfig", "serviceConfig"))
    assert trigger["eventFilters"] == [{"attribute": "bucket", "value": "acme-data-fusion-dev-uploads"}]
    assert trigger["retryPolicy"] == "RETRY_POLICY_RETRY"
    assert build["entryPoint"] == "on_upload"
    accounts = [trigger["serviceAccountEmail"], build["serviceAccount"], service["serviceAccountEmail"]]
    assert [re.search(r"fusion-dev-(\w+)@", account)[1] for account in accounts] == ["trigger", "build", "function"]
    assert service["timeoutSeconds"] == 540
    assert service["ingressSettings"] == "ALLOW_INTERNAL_ONLY"
    assert service["environmentVariables"]["CDAP_ENDPOINT"] == FakeGoogle.cdap_endpoint


def test_scheduler_uses_trigger_oidc_token(invoices_stack):
    target = invoices_stack.get_resource("cloudscheduler/job", schedule="* * * * *")["httpTarget"]
    assert target["uri"] == target["oidcToken"]["audience"] + "/" == "https://fusion-dev-tick.a.run.app/"
    assert invoices_stack.get_resource("cloudrun/iamMember", service="fusion-dev-tick")["member"].endswith(
        target["oidcToken"]["serviceAccountEmail"]
    )


def test_scheduler_waits_for_invoker_grant_propagation(invoices_stack):
    pause = invoices_stack.get_resource("fusion:Pause", seconds=120)
    assert invoices_stack.get_resource(
        "cloudrun/iamMember", service="fusion-dev-tick"
    ) in invoices_stack.get_dependencies(pause)
    assert pause in invoices_stack.get_dependencies(invoices_stack.get_resource("cloudscheduler/job"))


def test_existing_dataprep_secret_is_pinned_to_latest_version(tmp_path):
    plan = write_project_and_plan(tmp_path, ["customers_dataprep"], dataprep_secret="token")
    functions = declare_stack(plan, FakeGoogle(existing={"secret:token": {"version": "7"}})).get_resources(
        "cloudfunctionsv2/function"
    )
    assert [item["serviceConfig"]["secretEnvironmentVariables"][0]["version"] for item in functions] == ["7", "7"]


def test_archive_is_named_by_content_hash(invoices_stack):
    archive = invoices_stack.get_resource("storage/bucketObject", contentType="application/zip")
    assert hashlib.sha256(Path(archive["source"].path).read_bytes()).hexdigest().startswith(archive["name"][:-4])
    for function in invoices_stack.get_resources("cloudfunctionsv2/function"):
        assert function["buildConfig"]["source"]["storageSource"]["object"] == archive["name"]


def test_deployment_is_stored_in_state_bucket(invoices_stack):
    state_object = invoices_stack.get_resource(
        "storage/bucketObject", bucket="acme-data-fusion-dev-state", name="stack.json"
    )
    deployment = Deployment.from_json(state_object["content"]["value"])
    assert deployment.endpoint == FakeGoogle.cdap_endpoint
    assert deployment.manifest.pipelines[0].name == "invoices"
