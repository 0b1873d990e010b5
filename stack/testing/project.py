"""Runs a project's own `__main__.py` with a stack's config files, as `pulumi preview` does."""

import contextlib
import json
import os
import runpy
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from unittest import mock

from stack.cdap.instance import DataFusionInstance
from stack.compiler.project import find_project_root
from stack.plan.config import read_config_values
from stack.plan.grants import derive_grants
from stack.plan.stack_plan import StackPlan, build_unvalidated_plan
from stack.resources.program import read_pulumi_config
from stack.schema.bigquery import to_bigquery
from stack.testing.declarations import DeclaredStack
from stack.testing.google import PROJECT_NUMBER, MockGoogle, Properties
from stack.testing.runner import run_program

MOCK_SECRET = "mock-secret"


def declare_stack(
    stack: str,
    *,
    config: Mapping[str, Any] | None = None,
    existing: Mapping[str, Properties | None] | None = None,
    root: Path | str | None = None,
) -> DeclaredStack:
    """Return the resources that `stack` would declare in its first deployment.

    `config` overrides settings. Resources that the stack requires but does not create are assumed to exist and to be
    valid; `existing` overrides the properties of one, or with None removes it.
    """
    root = find_project_root(Path(root).resolve() if root else None)
    project, values, _ = read_config_values(root, stack)
    values = {
        key if ":" in key else f"{project}:{key}": value for key, value in [*values.items(), *(config or {}).items()]
    }
    plaintext_values = {key: _replace_secrets(value) for key, value in values.items()}
    secret_keys = [key for key in values if plaintext_values[key] != values[key]]
    encoded_values = {
        key: value if isinstance(value, str) else json.dumps(value) for key, value in plaintext_values.items()
    }
    google = MockGoogle()

    def run_main() -> None:
        google.existing = _describe_prerequisites(build_unvalidated_plan(root, read_pulumi_config()))
        for key, properties in (existing or {}).items():
            defaults = google.existing.pop(key, {})
            if properties is not None:
                google.existing[key] = defaults | properties
        runpy.run_path("__main__.py", run_name="__main__")

    with (
        contextlib.chdir(root),
        mock.patch.object(sys, "path", [str(root), *sys.path]),
        # With a token in the environment, nothing searches for default credentials.
        mock.patch.dict(os.environ, GOOGLE_OAUTH_ACCESS_TOKEN=MOCK_SECRET),
        # The program's only request that does not go through Pulumi.
        mock.patch("stack.resources.instance.find_instance", _get_mock_instance),
    ):
        return run_program(run_main, google, encoded_values, secret_keys, stack, project)


def _replace_secrets(value: Any) -> Any:
    """Replace each `{secure: CIPHERTEXT}` with `MOCK_SECRET`, so that a test needs no passphrase."""
    if isinstance(value, list):
        return [_replace_secrets(item) for item in value]
    if not isinstance(value, dict):
        return value
    return MOCK_SECRET if value.keys() == {"secure"} else {key: _replace_secrets(item) for key, item in value.items()}


def _describe_prerequisites(plan: StackPlan) -> dict[str, Properties]:
    """Return a valid lookup result for each bucket, dataset, table, subnet and secret that `plan` references."""
    config, grants = plan.config, derive_grants(plan)
    bucket_properties = {
        "location": config.location,
        "projectNumber": int(PROJECT_NUMBER),
        "versionings": [{"enabled": True}],
    }
    buckets = [store.name for store in plan.buckets] + [grant.resource for grant in grants if grant.scope == "bucket"]
    datasets = [store.id for store in plan.datasets] + [grant.resource for grant in grants if grant.scope == "dataset"]
    results: dict[str, Properties] = {f"bucket:{name}": bucket_properties for name in buckets}
    results |= {f"dataset:{name}": {"location": config.location} for name in datasets}
    for table in plan.tables:
        if table.is_existing:
            results[f"table:{table.id}"] = {
                "type": "TABLE",
                "schema": json.dumps(to_bigquery(table.requirement.schema)),
            }
    for secret in filter(None, [*config.secret_manager_keys.values(), plan.dataprep_secret_path]):
        results[f"secret:{secret.rpartition('/')[2]}"] = {"secretData": MOCK_SECRET, "version": "1"}
    if subnet := config.instance.subnet:
        network = f"projects/{subnet.split('/')[1]}/global/networks/mock-network"
        results[f"subnet:{subnet.rpartition('/')[2]}"] = {"network": network, "privateIpGoogleAccess": True}
    return results


def _get_mock_instance(project: str, region: str, name: str) -> DataFusionInstance:
    return DataFusionInstance(
        path=f"projects/{project}/locations/{region}/instances/{name}",
        api_endpoint=MockGoogle.cdap_endpoint,
        service_endpoint=MockGoogle.cdap_endpoint.removesuffix("/api"),
        created="2026-01-01 00:00:00+00:00",
        version="6.11.1",
        edition="BASIC",
        state="ACTIVE",
        service_agent=f"service-{PROJECT_NUMBER}@gcp-sa-datafusion.iam.gserviceaccount.com",
        dataproc_service_account="",
        private=False,
        rbac=False,
    )
