import pytest

from fusion_runtime.cdap.client import CdapClient

SUBNET = "projects/host-project/regions/us-central1/subnetworks/data"


def collect_failures(stack):
    result = stack.run_fusion("doctor")
    failures = {line.split()[1]: line for line in result.stdout.splitlines() if line.startswith("FAIL")}
    assert result.exit_code == bool(failures), result
    return failures


def test_new_project_requires_only_bootstrap_apis(stack_factory):
    stack = stack_factory()
    stack.apis.enabled = ["serviceusage"]
    assert (
        "gcloud services enable cloudresourcemanager.googleapis.com --project acme-data"
        in collect_failures(stack)["apis"]
    )

    stack.apis.enabled.append("cloudresourcemanager")
    assert not collect_failures(stack)


def test_invalid_credentials_suggest_login(stack_factory):
    stack = stack_factory()
    stack.apis.token = "another"
    assert "gcloud auth application-default login" in collect_failures(stack)["credentials"]


def test_all_failures_are_reported_with_remedies(stack_factory):
    stack = stack_factory().deploy()
    stack.apis.enabled.remove("dataproc")
    stack.apis.resources = {stack.region: {"quotas": [{"metric": "CPUS", "limit": 8, "usage": 4}]}}
    CdapClient(stack.cdap.endpoint).delete_pipeline("orders")
    stack.clock_offset_seconds += 3600

    failures = collect_failures(stack)

    assert "enable dataproc.googleapis.com" in failures["apis"]
    assert "instance.private: true" in failures["network"]
    assert "6 CPUS (4 free)" in failures["quota"]
    assert "is missing orders; run `pulumi up --refresh`" in failures["instance"]
    assert "60 minutes ago" in failures["scheduler"]


def test_subnet_requires_private_google_access(stack_factory):
    stack = stack_factory(instance={"private": True, "subnet": SUBNET})
    assert "does not exist" in collect_failures(stack)["network"]

    stack.apis.resources[SUBNET] = {"privateIpGoogleAccess": False}
    assert "--enable-private-ip-google-access" in collect_failures(stack)["network"]


def bind_function_role(stack, role):
    return [{"role": role, "members": [f"serviceAccount:{stack.plan.names.get_account_email('function')}"]}]


def test_rbac_requires_execute_role_on_project_instance_or_namespace(stack_factory):
    stack = stack_factory().deploy()
    names, other_member = stack.plan.names, {"role": "roles/datafusion.operator", "members": ["user:a@acme.example"]}
    stack.apis.bindings["acme-data"] = [*bind_function_role(stack, "roles/datafusion.viewer"), other_member]
    assert not collect_failures(stack)

    stack.instances.instances[names.instance_path]["enableRbac"] = True
    message = collect_failures(stack)["rbac"]
    assert f"{names.get_account_email('function')} has no role with datafusion.pipelines.execute" in message
    assert "gcloud projects add-iam-policy-binding acme-data" in message

    for resource in (names.instance_path, f"{names.instance_path}/namespaces/default"):
        stack.instances.bindings = {resource: bind_function_role(stack, "roles/datafusion.operator")}
        assert not collect_failures(stack)

    stack.instances.bindings = {}
    stack.apis.roles["projects/acme-data/roles/starter"] = ["datafusion.pipelines.execute"]
    stack.apis.bindings["acme-data"] += bind_function_role(stack, "projects/acme-data/roles/starter")
    assert "through projects/acme-data/roles/starter" in stack.run_fusion("doctor").stdout


@pytest.mark.parametrize(
    ("status", "retry_count", "remedy"),
    [(403, 0, "roles/datafusion.developer"), (404, 0, "restores the pipeline"), (429, 2, "lower `compute.max_runs`")],
)
def test_rejected_starts_are_reported_until_run_starts(stack_factory, status, retry_count, remedy):
    stack = stack_factory().deploy()
    stack.cdap.state.overrides["POST .*/start$"] = ("Refused.", status)
    stack.upload_file("orders/a.csv", "id,note\n1,a\n")
    for _ in range(retry_count):
        assert not collect_failures(stack)
        stack.clock_offset_seconds += 130
        stack.send_tick()

    result = stack.run_fusion("doctor")

    assert result.exit_code == 1
    assert f"FAIL  dispatch     orders failed to start {retry_count + 1} time(s)" in result.stdout
    assert f"HTTP {status}: Refused." in result.stdout
    assert remedy in result.stdout

    stack.cdap.state.overrides.clear()
    stack.clock_offset_seconds += 300
    stack.send_tick()
    assert not collect_failures(stack)
