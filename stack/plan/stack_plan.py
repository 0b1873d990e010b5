"""The contents of a stack, derived from its settings and specs without calling Pulumi or Google Cloud."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from fusion_runtime.contract.pipeline_config import RunnerName
from stack.compiler.models import CompiledPipeline, TableName
from stack.compiler.project import compile_project, list_pipeline_names
from stack.errors import FusionError, format_unknown_name
from stack.plan.action_tables import find_created_tables
from stack.plan.names import AccountKind, ResourceNames, build_target
from stack.plan.settings import Config
from stack.plan.storage import (
    PlannedBucket,
    PlannedDataset,
    PlannedTable,
    format_table_id,
    plan_buckets,
    plan_datasets,
    plan_tables,
)

_REQUIRED_APIS = (
    "artifactregistry cloudbuild cloudfunctions cloudscheduler eventarc iam logging monitoring pubsub run storage"
)

# The service agents that the stack creates. Each is service-NUMBER@DOMAIN.iam.gserviceaccount.com.
AGENT_DOMAINS = {
    "cloudfunctions": "gcf-admin-robot",
    "cloudscheduler": "gcp-sa-cloudscheduler",
    "datafusion": "gcp-sa-datafusion",
    "dataproc": "dataproc-accounts",
    "eventarc": "gcp-sa-eventarc",
    "pubsub": "gcp-sa-pubsub",
    "run": "serverless-robot-prod",
}


@dataclass(frozen=True)
class StackPlan:
    root: Path
    config: Config
    pipelines: Mapping[str, CompiledPipeline]
    buckets: list[PlannedBucket]
    datasets: list[PlannedDataset]
    tables: list[PlannedTable]

    @property
    def names(self) -> ResourceNames:
        return ResourceNames(self.config)

    @cached_property
    def managed_dataset_ids(self) -> frozenset[str]:
        return frozenset(dataset.id for dataset in self.datasets if not dataset.is_existing)

    @cached_property
    def action_tables(self) -> list[TableName]:
        """Tables that may not exist before the first run.

        An action's SQL creates them, or an action writes them in a dataset that does not exist before the first `up`.
        """
        pipelines = self.pipelines.values()
        names = {name for pipeline in pipelines for name in find_created_tables(pipeline, self.config.project)}
        names |= {
            table.requirement.name
            for table in self.tables
            if table.writers and table.dataset_id in self.managed_dataset_ids
        }
        return sorted(
            names - {table.requirement.name for table in self.tables if not table.is_existing or table.modes},
            key=format_table_id,
        )

    @property
    def uses_bigquery(self) -> bool:
        """Whether the stack has datasets, and with them the `pipeline` account and its grants on tables and buckets."""
        return bool(self.datasets)

    @cached_property
    def uses_data_fusion(self) -> bool:
        """Whether any pipeline runs on Data Fusion, and so needs an instance, a network and Dataproc clusters."""
        return any(pipeline.document for pipeline in self.pipelines.values())

    @property
    def has_instance(self) -> bool:
        return self.uses_data_fusion and not self.config.idle

    @property
    def creates_instance(self) -> bool:
        return self.has_instance and not self.config.instance.existing

    @property
    def uses_custom_network(self) -> bool:
        """Whether clusters use a network other than the project's `default`."""
        return self.uses_data_fusion and bool(self.config.instance.private or self.config.instance.subnet)

    @property
    def creates_network(self) -> bool:
        return self.uses_custom_network and not self.config.instance.subnet

    @property
    def uses_dataprep(self) -> bool:
        return any(pipeline.route.runner is RunnerName.DATAPREP for pipeline in self.pipelines.values())

    @property
    def dataprep_secret_path(self) -> str | None:
        """The path of the secret that contains Dataprep's token."""
        secret = self.config.dataprep_secret or self.names.get_resource_name("dataprep-token")
        return self.names.get_secret_path(secret) if self.uses_dataprep else None

    @property
    def reads_sheets(self) -> bool:
        return any(source.kind == "sheet" for pipeline in self.pipelines.values() for source in pipeline.route.sources)

    @property
    def accounts(self) -> list[AccountKind]:
        return ["build", "function", "pipeline", "trigger"] if self.uses_bigquery else ["build", "function", "trigger"]

    @property
    def apis(self) -> list[str]:
        apis = _REQUIRED_APIS.split()
        apis += ["bigquery"] if self.uses_bigquery else []
        apis += ["compute", "datafusion", "dataproc"] if self.uses_data_fusion else []
        apis += ["secretmanager"] if self.uses_dataprep else []
        apis += ["sheets"] if self.reads_sheets else []
        return sorted(apis)

    @property
    def service_agents(self) -> list[str]:
        return [api for api in self.apis if api in AGENT_DOMAINS]


def resolve_pipeline_names(root: Path, config: Config) -> list[str]:
    """Return the names of the pipelines in `root` that match the `pipelines` setting."""
    available_names = list_pipeline_names(root)
    selected_names = set(config.pipelines).intersection(available_names)
    for pattern in config.pipelines:
        if pattern not in selected_names:
            matches = [name for name in available_names if fnmatchcase(name, pattern)]
            if not matches:
                raise FusionError(
                    f"Pulumi.{config.stack}.yaml: pipelines: "
                    f"{format_unknown_name('pipeline', pattern, available_names)}"
                )
            selected_names.update(matches)
    return sorted(selected_names)


def build_unvalidated_plan(
    root: Path, config: Config, pipelines: Mapping[str, CompiledPipeline] | None = None
) -> StackPlan:
    """Build a plan without the validation of `stack.plan.checks`. Pass `pipelines` if they are already compiled."""
    if pipelines is None:
        pipelines = compile_project(root, build_target(config), resolve_pipeline_names(root, config))
    names = ResourceNames(config)
    tables = plan_tables(names, pipelines.values())
    return StackPlan(
        root, config, pipelines, plan_buckets(names, pipelines.values()), plan_datasets(names, tables), tables
    )
