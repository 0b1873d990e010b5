"""The temporary pipeline through which `fusion doctor --smoke-test` reaches a deployed function."""

from dataclasses import dataclass, replace
from typing import Annotated

from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.contract.serialization import deserialize, stored_as
from fusion_runtime.dispatch.context import DispatchContext

LEASE_OBJECT = "smoke-test.json"  # in the state bucket


@dataclass(frozen=True)
class SmokeTestLease:
    """The object that exists from a smoke test's start until its cleanup. `pipeline` is active until `expires_at`."""

    pipeline: Annotated[PipelineConfig, stored_as("route")]
    expires_at: float


def add_smoke_test_pipeline(context: DispatchContext) -> DispatchContext:
    """Add the pipeline of an unexpired lease to this invocation's manifest."""
    manifest = context.manifest
    with context.log_and_suppress_errors():
        if lease_object := context.storage.read_text(manifest.state_bucket, LEASE_OBJECT):
            lease = deserialize(SmokeTestLease, lease_object[0])
            if context.clock.now() < lease.expires_at:
                context.manifest = replace(manifest, pipelines=(*manifest.pipelines, lease.pipeline))
    return context
