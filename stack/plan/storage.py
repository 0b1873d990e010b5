"""The buckets, datasets and tables that a stack's pipelines require."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

lazy import sqlglot

from stack.compiler.models import CompiledPipeline, TableName, TableRequirement
from stack.compiler.publish.control_tables import build_history_tables
from stack.errors import FusionError
from stack.plan.names import BucketKind, ResourceNames, build_target

_UNMANAGED_ROLES = ("source", "changed")


@dataclass(frozen=True)
class PlannedBucket:
    kind: BucketKind
    name: str
    is_existing: bool

    @property
    def is_durable(self) -> bool:
        return self.kind not in ("temporary", "source")


@dataclass(frozen=True)
class PlannedDataset:
    project: str
    name: str
    kind: Literal["data", "control", "staging"]
    is_existing: bool

    @property
    def id(self) -> str:
        return f"{self.project}.{self.name}"


@dataclass(frozen=True)
class PlannedTable:
    """A table, with the merged requirements of all pipelines that use it."""

    requirement: TableRequirement
    writers: tuple[str, ...] = ()
    readers: tuple[str, ...] = ()
    owner: CompiledPipeline | None = None  # the first pipeline that writes or fills it
    modes: frozenset[str] = frozenset()  # of the sinks that write it

    @property
    def id(self) -> str:
        return format_table_id(self.requirement.name)

    @property
    def dataset_id(self) -> str:
        return self.id.rpartition(".")[0]

    @property
    def is_existing(self) -> bool:
        return self.requirement.role in _UNMANAGED_ROLES or self.requirement.existing == "table"


def format_table_id(name: TableName) -> str:
    return f"{name.project}.{name}"


def find_view_sources(requirement: TableRequirement) -> list[TableRequirement]:
    """Return the tables that the view `requirement` selects from. A reader of the view also needs access to them."""
    if not requirement.query:
        return []
    try:
        table_nodes = sqlglot.parse_one(requirement.query, dialect="bigquery").find_all(sqlglot.exp.Table)
    except sqlglot.errors.SqlglotError as error:
        raise FusionError(f"cannot parse the query of {requirement.name}: {str(error).splitlines()[0]}") from None
    names = {
        TableName(table.catalog or requirement.name.project, table.db, table.name) for table in table_nodes if table.db
    }
    return [TableRequirement(name, "source", ()) for name in sorted(names, key=format_table_id)]


def plan_buckets(names: ResourceNames, pipelines: Iterable[CompiledPipeline]) -> list[PlannedBucket]:
    # Includes unused buckets, so that editing a spec never deletes one. Empty buckets are free.
    kinds: list[BucketKind] = ["uploads", "state", "source"]
    if any(pipeline.document for pipeline in pipelines):
        kinds += ["temporary", "errors", "output"]
    return [PlannedBucket(kind, names.get_bucket_name(kind), bool(names.get_existing_bucket(kind))) for kind in kinds]


def plan_tables(names: ResourceNames, pipelines: Iterable[CompiledPipeline]) -> list[PlannedTable]:
    tables: dict[TableName, PlannedTable] = {}
    for pipeline in pipelines:
        if pipeline.document and not tables:
            tables = {
                requirement.name: PlannedTable(requirement)
                for requirement in build_history_tables(build_target(names.config))
            }
        view_source_tables = [source for view in pipeline.tables for source in find_view_sources(view)]
        for requirement in (*pipeline.tables, *view_source_tables):
            is_read = requirement.role in ("source", "lookup")
            previous_table = tables.get(requirement.name) or PlannedTable(requirement)
            tables[requirement.name] = PlannedTable(
                _merge_requirements(previous_table.requirement, requirement),
                previous_table.writers + (() if is_read else (pipeline.name,)),
                previous_table.readers + ((pipeline.name,) if is_read else ()),
                previous_table.owner or (None if requirement.role in _UNMANAGED_ROLES else pipeline),
                previous_table.modes | {requirement.mode} if requirement.mode else previous_table.modes,
            )
    return sorted(tables.values(), key=lambda table: table.id)


def plan_datasets(names: ResourceNames, tables: list[PlannedTable]) -> list[PlannedDataset]:
    """Return the datasets of `tables`, and the control and staging datasets.

    The stack manages a dataset if it creates a table in it and no spec marks it as `existing`.
    """
    if not tables:
        return []
    project = names.config.project
    tables_by_dataset: dict[tuple[str, str], list[PlannedTable]] = {}
    for table in tables:
        tables_by_dataset.setdefault((table.requirement.name.project, table.requirement.name.dataset), []).append(table)
    internal_datasets = [
        PlannedDataset(project, names.control_dataset, "control", is_existing=False),
        PlannedDataset(project, names.staging_dataset, "staging", is_existing=False),
    ]
    for dataset in internal_datasets:
        for table in tables_by_dataset.pop((project, dataset.name), []):
            if table.requirement.role in ("sink", "lookup"):
                raise FusionError(
                    f"{table.requirement.name}: dataset {dataset.name} is reserved for the stack's internal tables"
                )
    return internal_datasets + [
        PlannedDataset(
            *name,
            "data",
            any(table.requirement.existing for table in dataset_tables)
            or all(table.is_existing for table in dataset_tables),
        )
        for name, dataset_tables in tables_by_dataset.items()
    ]


def _merge_requirements(previous: TableRequirement, requirement: TableRequirement) -> TableRequirement:
    """Return the union of the columns of two requirements. The compiler has checked that their types match.

    A requirement that does not create the table adds no column to one that does.
    """
    if (previous.role in _UNMANAGED_ROLES) != (requirement.role in _UNMANAGED_ROLES):
        return requirement if previous.role in _UNMANAGED_ROLES else previous
    column_names = {column.name.lower() for column in previous.schema}
    new_columns = tuple(column for column in requirement.schema if column.name.lower() not in column_names)
    return replace(previous, schema=previous.schema + new_columns) if new_columns else previous
