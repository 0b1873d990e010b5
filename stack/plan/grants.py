"""Derives the stack's IAM grants, each with its reasons. A source implies read access, and a sink write access."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from fusion_runtime.contract.batch import LOAD_FILES_TABLE, LOADS_TABLE
from stack.compiler.models import BucketRequirement
from stack.plan.outputs import find_sensitive_columns
from stack.plan.stack_plan import StackPlan
from stack.plan.storage import format_table_id
from stack.spec.stages import Plugin, PluginSource

type GrantScope = Literal[
    "project", "account", "repository", "subnet", "bucket", "dataset", "table", "secret", "function"
]

PUBLIC_DATA_PROJECT = "bigquery-public-data"
# Under role-based access control `datafusion.viewer` lacks `datafusion.pipelines.execute`.
PIPELINE_STARTER_ROLE = "datafusion.developer"
BUCKET_CREATOR_ROLE = "custom.bucketCreator"
CUSTOM_ROLES = {BUCKET_CREATOR_ROLE: ["storage.buckets.create"]}
_BUILD_BUCKET_PREFIXES = ("gcf-v2-sources-", "gcf-v2-uploads-", "run-sources-")
_BUCKET_PATTERN = re.compile(r"(?:gs://)?([a-z0-9][a-z0-9._-]+)(?:/|$)")
_ALWAYS_TRUE_CONDITION = 'request.time > timestamp("2000-01-01T00:00:00Z")'


@dataclass(frozen=True, order=True)
class Grant:
    """An IAM binding.

    `principal` is a stack account's short name, `agent:SERVICE`, or a user's or group's IAM member.
    """

    principal: str
    role: str  # a predefined role without roles/, or a key of CUSTOM_ROLES
    scope: GrantScope
    resource: str
    condition: str = ""

    @property
    def is_for_agent(self) -> bool:
        return self.principal.startswith("agent:")

    @property
    def role_label(self) -> str:
        permissions = CUSTOM_ROLES.get(self.role)
        return f"{self.role} ({', '.join(permissions)})" if permissions else f"roles/{self.role}"

    def __str__(self) -> str:
        """Return the grant's resource name. It is part of a URN, so it must not change."""
        return f"{self.principal} {self.role} on {self.scope} {self.resource}"


type _GrantsWithReasons = Iterator[tuple[Grant, str]]


def derive_grants(plan: StackPlan) -> dict[Grant, list[str]]:
    """Return each distinct grant that `plan` needs, with all of its reasons."""
    reasons: dict[Grant, dict[str, None]] = {}
    generators = [_iter_agent_grants, _iter_function_grants, _iter_spec_bucket_grants, _iter_people_grants]
    generators += [_iter_cluster_grants, _iter_deploy_validation_grants] if plan.uses_data_fusion else []
    generators += [_iter_runner_grants, _iter_table_grants, _iter_raw_stage_grants] if plan.uses_bigquery else []
    for iter_grants in generators:
        for grant, reason in iter_grants(plan):
            if not _is_managed_externally(plan, grant):
                reasons.setdefault(grant, {})[reason] = None
    return {grant: list(reasons[grant]) for grant in sorted(reasons)}


def _is_managed_externally(plan: StackPlan, grant: Grant) -> bool:
    container = grant.resource.rpartition(".")[0] if grant.scope == "table" else grant.resource
    is_data_scope = grant.scope in ("bucket", "dataset", "table")
    return is_data_scope and (container in plan.config.no_grants_on or container.startswith(f"{PUBLIC_DATA_PROJECT}."))


def _iter_agent_grants(plan: StackPlan) -> _GrantsWithReasons:
    project = plan.config.project
    for service in plan.service_agents:
        grant = Grant(f"agent:{service}", f"{service}.serviceAgent", "project", project)
        yield grant, "the agent's default role, which Google may grant too late"
    yield Grant("agent:storage", "pubsub.publisher", "project", project), "publishes upload events to Eventarc's topic"


def _iter_function_grants(plan: StackPlan) -> _GrantsWithReasons:
    names, project = plan.names, plan.config.project
    build_bucket_condition = " || ".join(
        f'resource.name.startsWith("projects/_/buckets/{prefix}")' for prefix in _BUILD_BUCKET_PREFIXES
    )
    yield Grant("build", "logging.logWriter", "project", project), "writes build logs"
    yield (
        Grant("build", "storage.objectViewer", "project", project, build_bucket_condition),
        "reads Google's copy of the archive",
    )
    yield (
        Grant("build", "artifactregistry.writer", "repository", names.get_resource_name("images")),
        "stores the images",
    )
    yield Grant("trigger", "eventarc.eventReceiver", "project", project), "receives upload events"
    yield Grant("trigger", "run.invoker", "function", names.get_resource_name("upload")), "delivers upload events"
    yield Grant("trigger", "run.invoker", "function", names.get_resource_name("tick")), "delivers scheduler ticks"
    yield Grant("function", "storage.objectViewer", "bucket", names.get_bucket_name("uploads")), "ingests uploads"
    yield (
        Grant("function", "storage.objectUser", "bucket", names.get_bucket_name("state")),
        "reads and writes the ledger and staged files",
    )
    if plan.dataprep_secret_path:
        yield (
            Grant("function", "secretmanager.secretAccessor", "secret", plan.dataprep_secret_path),
            "starts Dataprep jobs",
        )
    if plan.uses_data_fusion:
        yield Grant("function", PIPELINE_STARTER_ROLE, "project", names.instance_project), "starts and monitors runs"
    if plan.uses_bigquery:
        control_dataset_id = f"{project}.{names.control_dataset}"
        yield Grant("function", "bigquery.jobUser", "project", project), "queries the load history"
        yield Grant("function", "bigquery.dataViewer", "dataset", control_dataset_id), "queries the load history"


def _iter_runner_grants(plan: StackPlan) -> _GrantsWithReasons:
    """Yield the data access that the `pipeline` account needs on any runner."""
    config, names = plan.config, plan.names
    yield Grant("pipeline", "bigquery.jobUser", "project", config.project), "runs loads and queries"
    yield from _iter_bucket_grants(
        BucketRequirement(names.get_bucket_name("state"), "pipeline", "read", "reads staged files and lookups")
    )
    yield from _iter_bucket_grants(
        BucketRequirement(
            names.get_bucket_name("temporary"), "pipeline", "write", "transfers rows to and from BigQuery"
        )
    )
    yield from _iter_bucket_grants(
        BucketRequirement(names.get_bucket_name("errors"), "pipeline", "write", "writes rejects")
    )


def _iter_cluster_grants(plan: StackPlan) -> _GrantsWithReasons:
    config, names = plan.config, plan.names
    yield (
        Grant("agent:datafusion", "iam.serviceAccountUser", "account", names.get_account_email("pipeline")),
        "starts clusters as this account",
    )
    yield Grant("pipeline", "datafusion.runner", "project", names.instance_project), "reports a run's progress"
    yield Grant("pipeline", "dataproc.worker", "project", config.project), "runs a cluster"
    if config.pipeline_storage_admin:
        yield Grant("pipeline", "storage.admin", "project", config.project), "pipeline_storage_admin is set"
    else:
        yield from _iter_bucket_creation_grants(plan)
    if (subnet := config.instance.subnet) and (host_project := subnet.split("/")[1]) != config.project:
        yield Grant("agent:datafusion", "compute.networkViewer", "project", host_project), "looks up the shared network"
        for agent in ("agent:datafusion", "agent:dataproc"):
            yield Grant(agent, "compute.networkUser", "subnet", subnet), "creates clusters in the shared subnet"
    elif names.instance_project != config.project:
        scope: GrantScope = "subnet" if subnet else "project"
        grant = Grant("agent:datafusion", "compute.networkUser", scope, subnet or config.project)
        yield grant, "starts clusters from another project's instance"


def _iter_bucket_creation_grants(plan: StackPlan) -> _GrantsWithReasons:
    """Yield the grant that lets GCSMove and GCSCopy attempt to create a bucket.

    Before google-cloud 0.24.4, they create the destination bucket and tolerate only HTTP 409.
    """
    for name, pipeline in plan.pipelines.items():
        stages = pipeline.document["config"]["stages"] if pipeline.document else ()
        if any(stage["plugin"]["name"] in ("GCSMove", "GCSCopy") for stage in stages):
            reason = f"{name} moves files, and the plugin first tries to create their bucket"
            yield Grant("pipeline", BUCKET_CREATOR_ROLE, "project", plan.config.project), reason


def _iter_bucket_grants(requirement: BucketRequirement) -> _GrantsWithReasons:
    role = "storage.objectUser" if requirement.access == "write" else "storage.objectViewer"
    yield Grant(requirement.principal, role, "bucket", requirement.bucket), requirement.reason
    if requirement.principal == "pipeline":
        yield (
            Grant(requirement.principal, "storage.legacyBucketReader", "bucket", requirement.bucket),
            "plugins read the bucket's metadata",
        )


def _iter_spec_bucket_grants(plan: StackPlan) -> _GrantsWithReasons:
    for pipeline in plan.pipelines.values():
        for requirement in pipeline.buckets:
            yield from _iter_bucket_grants(requirement)


def _iter_raw_stage_grants(plan: StackPlan) -> _GrantsWithReasons:
    """Yield the grants for raw BigQuery and Cloud Storage stages, except where a macro determines the resource."""
    for name, pipeline in plan.pipelines.items():
        stages: list[tuple[Plugin | None, bool]] = [
            (source.plugin, False) for source in pipeline.spec.sources.values() if isinstance(source, PluginSource)
        ]
        for plugin, is_sink in stages + [(sink.plugin, True) for sink in pipeline.spec.sinks]:
            if not plugin or plugin.name not in ("BigQueryTable", "GCS", "GCSFile"):
                continue
            properties = {key: value for key, value in plugin.properties.items() if value not in ("", "auto-detect")}
            reason = f"{name} has a raw {plugin.name} {'sink' if is_sink else 'source'}"
            if bucket_match := _BUCKET_PATTERN.match(properties.get("path") or properties.get("bucket", "")):
                access: Literal["read", "write"] = "write" if is_sink or "bucket" in properties else "read"
                yield from _iter_bucket_grants(BucketRequirement(bucket_match[1], "pipeline", access, reason))
            project = properties.get("datasetProject") or properties.get("project") or plan.config.project
            if "dataset" in properties and "${" not in (dataset := f"{project}.{properties['dataset']}"):
                role = "bigquery.dataEditor" if is_sink else "bigquery.dataViewer"
                yield Grant("pipeline", role, "dataset", dataset), reason
                is_external_project = project not in (plan.config.project, plan.names.instance_project)
                if is_external_project and not is_sink and (table := properties.get("table")) and "${" not in table:
                    yield Grant("agent:datafusion", "bigquery.metadataViewer", "table", f"{dataset}.{table}"), reason


def _iter_table_grants(plan: StackPlan) -> _GrantsWithReasons:
    """Yield the `pipeline` account's grants for the tables that specs use.

    A grant is on the dataset if the stack manages it or an action creates the table, and otherwise on the table.
    """
    managed_dataset_ids = plan.managed_dataset_ids
    for dataset in plan.datasets:
        if dataset.kind != "data":
            yield Grant("pipeline", "bigquery.dataEditor", "dataset", dataset.id), "stages rows and records loads"
    for table in plan.tables:
        for role, verb, pipelines in (("dataEditor", "writes", table.writers), ("dataViewer", "reads", table.readers)):
            for pipeline in pipelines:
                reason = f"{pipeline} {verb} {table.requirement.name}"
                if table.dataset_id in managed_dataset_ids or table.requirement.name in plan.action_tables:
                    yield Grant("pipeline", f"bigquery.{role}", "dataset", table.dataset_id), reason
                else:
                    yield Grant("pipeline", f"bigquery.{role}", "table", table.id), reason
                    yield Grant("pipeline", "bigquery.metadataViewer", "dataset", table.dataset_id), reason


def _iter_deploy_validation_grants(plan: StackPlan) -> _GrantsWithReasons:
    """Yield the grants with which the instance validates tables at deploy time.

    It does so as its service agent, whose role covers only its own project and the stack's. The grants are never on a
    dataset: creating a dataset grant fails if it already exists, and other stacks share the agent.
    """
    requirements = [
        ("metadataViewer", table.id, "validates a source at deploy time") for table in plan.tables if table.readers
    ]
    for name, pipeline in plan.pipelines.items():
        for action in pipeline.spec.actions:
            if action.sql and "${" not in action.sql:
                reason = f"dry-runs {name}'s SQL at deploy time"
                requirements += [("dataViewer", table, reason) for table in action.reads]
                requirements += [("dataEditor", table, reason) for table in action.writes]
    accessible_projects = (plan.config.project, plan.names.instance_project)
    validated_tables = [table for table in plan.tables if table.requirement.name not in plan.action_tables]
    external_table_ids = {
        table.id for table in validated_tables if table.requirement.name.project not in accessible_projects
    }
    for role, table, reason in requirements:
        if table in external_table_ids:
            yield Grant("agent:datafusion", f"bigquery.{role}", "table", table), reason


def _iter_people_grants(plan: StackPlan) -> _GrantsWithReasons:
    sensitive_columns: dict[str, list[str]] = {}  # by the ID of the table, and of its dataset
    for table, columns in find_sensitive_columns(plan).items():
        column_names = [f"{table.table}.{column}" for column, is_sensitive in columns.items() if is_sensitive]
        for resource in (format_table_id(table), f"{table.project}.{table.dataset}"):
            sensitive_columns.setdefault(resource, []).extend(column_names)
    for group, members in plan.config.people:
        for member in members:
            principal = member if ":" in member else f"group:{member}"
            for role, scope, resource in _iter_group_roles(plan, group):
                reason = f"people.{group}"
                if exposed_columns := sensitive_columns.get(resource):
                    reason += f", including the sensitive columns {', '.join(exposed_columns)}"
                # The condition's title contains the stack's name. This keeps the binding distinct from another stack's
                # identical one, which would otherwise be deleted together with it.
                yield (
                    Grant(principal, role, scope, resource, _ALWAYS_TRUE_CONDITION if scope == "project" else ""),
                    reason,
                )


def _iter_group_roles(plan: StackPlan, group: str) -> Iterator[tuple[str, GrantScope, str]]:
    names, project = plan.names, plan.config.project
    if group == "uploaders":
        yield "storage.objectUser", "bucket", names.get_bucket_name("uploads")
        return
    if group == "operators":
        yield "storage.objectViewer", "bucket", names.get_bucket_name("uploads")
        yield "storage.objectUser", "bucket", names.get_bucket_name("state")
    if not plan.uses_bigquery:
        return
    control_dataset_id, managed_dataset_ids = f"{project}.{names.control_dataset}", plan.managed_dataset_ids
    yield "bigquery.jobUser", "project", project
    yield "storage.objectViewer", "bucket", names.get_bucket_name("output")
    for table in plan.tables:
        if table.requirement.role == "sink" and table.dataset_id in managed_dataset_ids:
            yield "bigquery.dataViewer", "dataset", table.dataset_id
        elif table.requirement.role == "sink":
            yield "bigquery.dataViewer", "table", table.id
    if group == "operators":
        if plan.uses_data_fusion:
            yield "datafusion.viewer", "project", names.instance_project
        yield "bigquery.dataViewer", "dataset", control_dataset_id
        yield "storage.objectViewer", "bucket", names.get_bucket_name("errors")
    else:
        # Not the whole dataset, which also contains the cells of rejected rows and upsert keys.
        yield from (
            ("bigquery.dataViewer", "table", f"{control_dataset_id}.{table}")
            for table in (LOADS_TABLE, LOAD_FILES_TABLE)
        )
