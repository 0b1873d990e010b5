"""The description of a deployed stack that the function and the operating commands read."""

from dataclasses import dataclass
from typing import Annotated

from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.contract.serialization import deserialize, serialize, stored_as

MANIFEST_FILE = "manifest.json"  # beside main.py in the function's archive
DEPLOYMENT_OBJECT = "stack.json"  # in the state bucket

# These values are known only after their resources exist, so the function reads them from its environment.
ENDPOINT_VARIABLE = "CDAP_ENDPOINT"
DATAPREP_TOKEN_VARIABLE = "DATAPREP_TOKEN"

FUNCTION_TIMEOUT_SECONDS = 540  # of both functions; the watchdog and the ledger also enforce it
TICK_SCHEDULE = "* * * * *"


@dataclass(frozen=True)
class Manifest:
    stack: str
    project: str
    location: str  # of the control dataset
    upload_bucket: str
    state_bucket: str
    control_dataset: str
    pipelines: Annotated[tuple[PipelineConfig, ...], stored_as("routes")] = ()
    namespace: str = "default"
    max_runs: int = 2  # concurrent clusters, over all pipelines
    dataprep_url: str = "https://api.clouddataprep.com"

    def find_pipeline(self, pipeline_name: str) -> PipelineConfig | None:
        return next((pipeline for pipeline in self.pipelines if pipeline.name == pipeline_name), None)

    def to_json(self) -> str:
        return serialize(self)

    @staticmethod
    def from_json(text: str) -> Manifest:
        return deserialize(Manifest, text)


@dataclass(frozen=True)
class Deployment:
    """The object that `pulumi up` writes to the state bucket, so that operating a stack does not need Pulumi."""

    manifest: Manifest
    endpoint: str = ""  # the instance's API endpoint; empty if the stack has no instance

    def to_json(self) -> str:
        return serialize(self)

    @staticmethod
    def from_json(text: str) -> Deployment:
        return deserialize(Deployment, text)
