"""Diagnoses why the function cannot start runs: a missing permission, or rejected starts that the ledger records."""

from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

from fusion_runtime.contract.pipeline_config import PipelineConfig, RunnerName
from fusion_runtime.ledger.state import ActiveBatch, BatchPhase, DispatchState
from stack.operate.deployed_stack import DeployedStack
from stack.operate.google_apis import DATA_FUSION, IAM, RESOURCE_MANAGER, fetch_json
from stack.plan.grants import PIPELINE_STARTER_ROLE
from stack.plan.names import ResourceNames

START_PERMISSION = "datafusion.pipelines.execute"
_TRANSIENT_REJECTION_THRESHOLD = 3


def find_start_role(names: ResourceNames) -> str | None:
    """Return a role with `START_PERMISSION` that is bound directly to the function's service account, or None."""
    member = f"serviceAccount:{names.get_account_email('function')}"
    for policy in _fetch_policies(names):
        for binding in (policy or {}).get("bindings", ()):
            if member in binding.get("members", ()):
                role = fetch_json(IAM, binding["role"]) or {}
                if START_PERMISSION in role.get("includedPermissions", ()) and not role.get("deleted"):
                    return str(binding["role"])
    return None


def _fetch_policies(names: ResourceNames) -> Iterator[Any]:
    # Below version 3, Google renames the role of a conditional binding.
    request = {"options": {"requestedPolicyVersion": 3}}
    yield fetch_json(RESOURCE_MANAGER, f"projects/{names.instance_project}:getIamPolicy", body=request)
    for resource in (names.instance_path, f"{names.instance_path}/namespaces/{names.namespace}"):
        yield fetch_json(DATA_FUSION, f"{resource}:getIamPolicy")


def describe_start_remedy(names: ResourceNames) -> str:
    return (
        f"run `pulumi up --refresh`, which restores the grant, or `gcloud projects add-iam-policy-binding "
        f"{names.instance_project} --member serviceAccount:{names.get_account_email('function')} --role "
        f"roles/{PIPELINE_STARTER_ROLE}`"
    )


def get_rejected_start_remedy(pipeline: PipelineConfig, active_batch: ActiveBatch, names: ResourceNames) -> str | None:
    """Return the remedy for a rejected start that no retry can fix, or None for any other failure."""
    if active_batch.start_status_code in (0, HTTPStatus.TOO_MANY_REQUESTS):
        return None
    if pipeline.runner is RunnerName.DATAPREP:
        return f"check Dataprep's token, and that recipe {pipeline.dataprep_recipe} exists and is shared with its owner"
    if active_batch.start_status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return f"the function needs {START_PERMISSION}: {describe_start_remedy(names)}"
    return "run `pulumi up --refresh`, which restores the pipeline and its compute profile"


def describe_blocked_pipelines(deployed_stack: DeployedStack, names: ResourceNames) -> Iterator[str]:
    """Yield an error and a remedy for each pipeline whose starts are rejected.

    A rejected start does not count as an attempt, so dispatch retries it indefinitely and no file fails.
    """
    dispatch_state = deployed_stack.ledger.read_state(DispatchState)
    for pipeline in deployed_stack.manifest.pipelines:
        active_batch = dispatch_state.get_pipeline_state(pipeline.name).active_batch
        if (
            not active_batch
            or not active_batch.last_error
            or active_batch.phase in (BatchPhase.RUNNING, BatchPhase.FINALIZING)
        ):
            continue
        rejection_count = (
            active_batch.attempt_count - active_batch.failure_count - (active_batch.phase is not BatchPhase.BACKOFF)
        )
        remedy = get_rejected_start_remedy(pipeline, active_batch, names)
        if remedy or rejection_count >= _TRANSIENT_REJECTION_THRESHOLD:
            remedy = remedy or "fix that cause, or lower `compute.max_runs` if the instance is at its limit of runs"
            yield f"{pipeline.name} failed to start {rejection_count} time(s): {active_batch.last_error}"
            yield f"  Remedy: {remedy}. Its files wait meanwhile."
