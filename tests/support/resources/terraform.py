"""Converts declared inputs to Terraform JSON, which Google's provider validates."""

import json
import os
import re
import subprocess
from pathlib import Path

import pulumi

from tests.support.real import tools

TERRAFORM_TYPES = {
    "artifactregistry/repository": "artifact_registry_repository",
    "artifactregistry/repositoryIamMember": "artifact_registry_repository_iam_member",
    "bigquery/dataset": "bigquery_dataset",
    "bigquery/datasetAccess": "bigquery_dataset_access",
    "bigquery/iamMember": "bigquery_table_iam_member",
    "bigquery/table": "bigquery_table",
    "cloudfunctionsv2/function": "cloudfunctions2_function",
    "cloudrun/iamMember": "cloud_run_service_iam_member",
    "cloudscheduler/job": "cloud_scheduler_job",
    "compute/firewall": "compute_firewall",
    "compute/network": "compute_network",
    "compute/networkAttachment": "compute_network_attachment",
    "compute/subnetwork": "compute_subnetwork",
    "compute/subnetworkIAMMember": "compute_subnetwork_iam_member",
    "datafusion/instance": "data_fusion_instance",
    "monitoring/alertPolicy": "monitoring_alert_policy",
    "monitoring/notificationChannel": "monitoring_notification_channel",
    "projects/iAMCustomRole": "project_iam_custom_role",
    "projects/iAMMember": "project_iam_member",
    "projects/service": "project_service",
    "secretmanager/secret": "secret_manager_secret",
    "secretmanager/secretIamMember": "secret_manager_secret_iam_member",
    "secretmanager/secretVersion": "secret_manager_secret_version",
    "serviceaccount/account": "service_account",
    "serviceaccount/iAMMember": "service_account_iam_member",
    "storage/bucket": "storage_bucket",
    "storage/bucketIAMMember": "storage_bucket_iam_member",
    "storage/bucketObject": "storage_bucket_object",
}
# Only Google's beta provider has this one, and conda-forge does not have that provider.
BETA_ONLY_KIND = "projects/serviceIdentity"

_BLOCK_NAMES = {
    "lifecycleRules": "lifecycle_rule",
    "allows": "allow",
    "clusterings": "clustering",
}
_MAP_INPUTS = ("labels", "userLabels", "environmentVariables", "labelExtractors")
_PROVIDER = {"google": {"source": "registry.terraform.io/hashicorp/google"}}


def validate_resources(directory: Path, resources) -> list[str]:
    """Return every error and warning. `tofu validate` does not configure the provider, so it sends no request."""
    document = {"terraform": {"required_providers": _PROVIDER}, "resource": {}}
    for index, resource in enumerate(resources):
        if "/" in resource.kind and resource.kind != BETA_ONLY_KIND:
            document["resource"].setdefault(f"google_{TERRAFORM_TYPES[resource.kind]}", {})[f"r{index}"] = (
                _convert_value(resource.inputs)
            )
    (directory / "main.tf.json").write_text(json.dumps(document, indent=1))
    overrides = f'"{_PROVIDER["google"]["source"]}" = "{tools.get_google_provider().parent}"'
    (directory / "tofurc").write_text(f"provider_installation {{\n  dev_overrides {{\n    {overrides}\n  }}\n}}\n")
    environment = os.environ | {"TF_CLI_CONFIG_FILE": str(directory / "tofurc"), "HOME": str(directory)}
    process = subprocess.run(
        [tools.get_tofu(), "validate", "-json"], cwd=directory, env=environment, capture_output=True
    )
    messages = [
        f"{diagnostic.get('address')}: {diagnostic['summary']} {diagnostic['detail']}"
        for diagnostic in json.loads(process.stdout)["diagnostics"]
    ]
    return [message for message in messages if "development overrides" not in message]


def _convert_value(value, keep_keys=False):
    if isinstance(value, pulumi.FileAsset):
        return str(value.path)
    if isinstance(value, dict):
        if pulumi.runtime.rpc.is_rpc_secret(value):
            return _convert_value(value["value"])
        return {
            key if keep_keys else _convert_key(key): _convert_value(item, key in _MAP_INPUTS)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_convert_value(item) for item in value]
    return re.sub(r"([$%])\{", r"\1\1{", value) if isinstance(value, str) else value


def _convert_key(key):
    return _BLOCK_NAMES.get(key) or re.sub("[A-Z]", lambda match: f"_{match[0].lower()}", key)
