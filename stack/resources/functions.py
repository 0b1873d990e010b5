"""The upload and tick functions, built from one archive, and their triggers."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pulumi
import pulumi_gcp as gcp

from fusion_runtime.contract import manifest
from stack.plan.function_archive import build_archive, build_manifest
from stack.plan.stack_plan import StackPlan
from stack.resources.access import ResourceRegistry
from stack.resources.component import StackComponent

_RUNTIME = "python315"


@dataclass(frozen=True)
class FunctionEnvironment:
    """The functions' environment values that are outputs of other resources."""

    endpoint: pulumi.Input[str] = ""
    token_version: pulumi.Input[str] = ""


class CloudFunctions(StackComponent):
    type_token = "fusion:index:Functions"

    def __init__(
        self,
        name: str,
        plan: StackPlan,
        environment: FunctionEnvironment,
        stores: ResourceRegistry,
        dependencies: Sequence[pulumi.Resource],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, "functions", opts)
        self._plan, self._environment, self._dependencies = plan, environment, dependencies
        config, names = plan.config, plan.names
        self._archive = self._upload_archive(name, stores["bucket", names.get_bucket_name("source")])
        upload = self._declare_function(
            name,
            "upload",
            max_instance_count=10,
            event_trigger={
                "event_type": "google.cloud.storage.object.v1.finalized",
                "event_filters": [{"attribute": "bucket", "value": names.get_bucket_name("uploads")}],
                "trigger_region": config.location.lower(),
                "service_account_email": names.get_account_email("trigger"),
                "retry_policy": "RETRY_POLICY_RETRY",
            },
        )
        self.tick = self._declare_function(name, "tick", max_instance_count=2)
        self.registry: ResourceRegistry = {
            ("function", names.get_resource_name("upload")): upload,
            ("function", names.get_resource_name("tick")): self.tick,
        }
        gcp.storage.BucketObject(
            f"{name}-deployment",
            bucket=stores["bucket", names.get_bucket_name("state")].id.apply(lambda _: names.get_bucket_name("state")),
            name=manifest.DEPLOYMENT_OBJECT,
            content=pulumi.Output.from_input(environment.endpoint).apply(
                lambda endpoint: manifest.Deployment(build_manifest(plan), endpoint).to_json()
            ),
            content_type="application/json",
            opts=self.build_child_options(depends_on=[upload, self.tick], delete_before_replace=True),
        )
        self.register_outputs({})

    def _upload_archive(self, name: str, bucket: pulumi.CustomResource) -> gcp.storage.BucketObject:
        archive = build_archive(build_manifest(self._plan))
        # The name contains a content hash, because new content under the same name would not redeploy the functions.
        file_name = f"{hashlib.sha256(archive).hexdigest()[:24]}.zip"
        path = self._plan.root / ".fusion" / "archives" / self._plan.config.stack / file_name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.is_file() or path.read_bytes() != archive:
            path.write_bytes(archive)
        return gcp.storage.BucketObject(
            f"{name}-archive",
            bucket=bucket.id.apply(lambda _: self._plan.names.get_bucket_name("source")),
            name=file_name,
            source=pulumi.FileAsset(path),
            content_type="application/zip",
            opts=self.build_child_options(),
        )

    def _declare_function(
        self, name: str, kind: str, max_instance_count: int, **trigger: Any
    ) -> gcp.cloudfunctionsv2.Function:
        config, names, archive = self._plan.config, self._plan.names, self._archive
        secrets: list[gcp.cloudfunctionsv2.FunctionServiceConfigSecretEnvironmentVariableArgsDict] = []
        if self._plan.dataprep_secret_path:
            _, project, _, secret = self._plan.dataprep_secret_path.split("/")
            key, version = manifest.DATAPREP_TOKEN_VARIABLE, self._environment.token_version
            secrets = [{"key": key, "project_id": project, "secret": secret, "version": version}]
        endpoint_variables = {manifest.ENDPOINT_VARIABLE: self._environment.endpoint} if self._plan.has_instance else {}
        location_path = f"projects/{config.project}/locations/{config.region}"
        return gcp.cloudfunctionsv2.Function(
            f"{name}-{kind}",
            name=names.get_resource_name(kind),
            project=config.project,
            location=config.region,
            labels=names.build_labels(),
            build_config={
                "runtime": _RUNTIME,
                "entry_point": f"on_{kind}",
                "service_account": f"projects/{config.project}/serviceAccounts/{names.get_account_email('build')}",
                "docker_repository": f"{location_path}/repositories/{names.get_resource_name('images')}",
                "source": {
                    "storage_source": {
                        "bucket": archive.bucket,
                        "object": archive.name,
                        "generation": archive.generation,
                    }
                },
            },
            service_config={
                "service_account_email": names.get_account_email("function"),
                "timeout_seconds": manifest.FUNCTION_TIMEOUT_SECONDS,
                "available_memory": "1Gi",
                "available_cpu": "1",
                "max_instance_count": max_instance_count,
                "max_instance_request_concurrency": 1,
                "ingress_settings": "ALLOW_INTERNAL_ONLY",
                # Google adds this variable to every function, so omitting it would cause a permanent diff.
                "environment_variables": {"LOG_EXECUTION_ID": "true", **endpoint_variables},
                "secret_environment_variables": secrets,
            },
            **trigger,
            opts=self.build_child_options(depends_on=self._dependencies),
        )


def declare_image_repository(
    name: str, plan: StackPlan, opts: pulumi.ResourceOptions
) -> gcp.artifactregistry.Repository:
    """Declare the repository for the functions' images.

    Access to Google's default repository could only be granted project-wide.
    """
    return gcp.artifactregistry.Repository(
        f"{name}-images",
        repository_id=plan.names.get_resource_name("images"),
        project=plan.config.project,
        location=plan.config.region,
        format="DOCKER",
        labels=plan.names.build_labels(),
        cleanup_policies=[
            {"id": "old", "action": "DELETE", "condition": {"older_than": "2592000s", "tag_state": "ANY"}},
            {"id": "newest", "action": "KEEP", "most_recent_versions": {"keep_count": 3}},
        ],
        opts=opts,
    )


def declare_tick_job(
    name: str, plan: StackPlan, tick_function: gcp.cloudfunctionsv2.Function, opts: pulumi.ResourceOptions
) -> gcp.cloudscheduler.Job:
    function_uri = tick_function.service_config.apply(lambda service: (service and service.uri) or "")
    return gcp.cloudscheduler.Job(
        f"{name}-tick",
        name=plan.names.get_resource_name("tick"),
        project=plan.config.project,
        region=plan.config.region,
        schedule=manifest.TICK_SCHEDULE,
        time_zone="Etc/UTC",
        attempt_deadline=f"{manifest.FUNCTION_TIMEOUT_SECONDS}s",
        http_target={
            "http_method": "POST",
            "uri": function_uri.apply(lambda uri: f"{uri}/"),
            "oidc_token": {"service_account_email": plan.names.get_account_email("trigger"), "audience": function_uri},
        },
        opts=opts,
    )
