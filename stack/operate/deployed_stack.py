"""Connects to a deployed stack, using the deployment record that `pulumi up` wrote to its state bucket."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from google.auth.exceptions import GoogleAuthError

from fusion_runtime.cdap.client import CdapClient
from fusion_runtime.cdap.http import CdapError
from fusion_runtime.clients.bigquery import create_query_function
from fusion_runtime.clients.clock import Clock
from fusion_runtime.clients.errors import ServiceError
from fusion_runtime.clients.load_history import LoadHistory, QueryFunction
from fusion_runtime.clients.storage import StorageClient
from fusion_runtime.contract.manifest import DEPLOYMENT_OBJECT, Deployment, Manifest
from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.contract.serialization import UnsupportedFormatError
from fusion_runtime.credentials import get_google_credentials
from fusion_runtime.ledger.store import Ledger
from fusion_runtime.runners.base import Runner
from fusion_runtime.runners.registry import create_runners
from stack.errors import FusionError, format_unknown_name
from stack.plan.config import list_stack_names, load_config
from stack.plan.names import ResourceNames
from stack.plan.settings import Config

SIGN_IN_HINT = "run `gcloud auth application-default login`, or set GOOGLE_OAUTH_ACCESS_TOKEN to a valid token"
_CDAP_RETRY_TIMEOUT_SECONDS = 5


class StackNotDeployedError(FusionError):
    """The error for a stack whose first `pulumi up` has not finished."""


@dataclass(frozen=True)
class DeployedStack:
    """The manifest of a deployed stack, with clients for its services."""

    manifest: Manifest
    storage: StorageClient
    bigquery: QueryFunction
    cdap: CdapClient | None  # None while the stack has no instance
    clock: Clock = field(default_factory=Clock)

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.storage, self.manifest.state_bucket, self.clock)

    @property
    def history(self) -> LoadHistory:
        return LoadHistory.from_bigquery(self.manifest, self.bigquery)

    def get_runner(self, config: PipelineConfig) -> Runner:
        return create_runners(self.manifest, self.cdap)[config.runner]

    def run_query(self, sql: str) -> list[dict[str, Any]]:
        with convert_to_command_errors():
            return list(self.bigquery(sql))

    def get_pipeline_config(self, pipeline: str) -> PipelineConfig:
        if config := self.manifest.find_pipeline(pipeline):
            return config
        deployed_names = (config.name for config in self.manifest.pipelines)
        raise FusionError(f"stack {self.manifest.stack}: {format_unknown_name('pipeline', pipeline, deployed_names)}")

    def list_pipeline_configs(self, pipeline: str | None) -> list[PipelineConfig]:
        """Return the config of `pipeline`, or of all pipelines if it is None."""
        return [self.get_pipeline_config(pipeline)] if pipeline else list(self.manifest.pipelines)


@contextmanager
def convert_to_command_errors() -> Iterator[None]:
    """Convert errors of Google Cloud services to FusionError, with a hint."""
    try:
        yield
    except GoogleAuthError:
        raise FusionError(f"no Google credentials; {SIGN_IN_HINT}") from None
    except (ServiceError, CdapError) as error:
        hint = SIGN_IN_HINT if isinstance(error.__cause__, GoogleAuthError) else "run `fusion doctor` to diagnose it"
        raise FusionError(f"{error}\n({hint})") from None
    except UnsupportedFormatError as error:
        raise FusionError(str(error)) from None


def load_stack_config(root: Path, stack: str | None) -> Config:
    """Load the config of `stack`. It may be None only in a project with one stack, so that prod is never a default."""
    if stack is None:
        if len(stacks := list_stack_names(root)) != 1:
            raise FusionError(
                f"--stack is required; choose from {', '.join(stacks)}" if stacks else f"no Pulumi.STACK.yaml in {root}"
            )
        stack = stacks[0]
    return load_config(root, stack)


def connect_to_stack(root: Path, stack: str | None) -> DeployedStack:
    config = load_stack_config(root, stack)
    bucket = ResourceNames(config).get_bucket_name("state")
    with convert_to_command_errors():
        credentials = get_google_credentials()
        storage = StorageClient(config.project, credentials)
        if not (stored_object := storage.read_text(bucket, DEPLOYMENT_OBJECT)):
            uri = f"gs://{bucket}/{DEPLOYMENT_OBJECT}"
            raise StackNotDeployedError(f"stack {config.stack} is not deployed: {uri} does not exist; run `pulumi up`")
        deployment = Deployment.from_json(stored_object[0])
    manifest, endpoint = deployment.manifest, deployment.endpoint
    cdap = (
        CdapClient(endpoint, manifest.namespace, retry_timeout_seconds=_CDAP_RETRY_TIMEOUT_SECONDS)
        if endpoint
        else None
    )
    return DeployedStack(manifest, storage, create_query_function(manifest, credentials), cdap)
