"""The compiler's input and output types."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.contract.staged_schema import FileLayout
from stack.schema.types import Schema
from stack.spec.pipeline import Spec
from stack.spec.stages import SourceKind


@dataclass(frozen=True)
class CompileTarget:
    """The resource names of the stack that a pipeline is compiled for. The defaults are for a local run."""

    stack: str = "local"
    project: str = "local-project"
    location: str = "us-central1"
    upload_bucket: str = "local-uploads"
    temporary_bucket: str = "local-temporary"
    errors_bucket: str = "local-errors"
    output_bucket: str = "local-output"
    control_dataset: str = "fusion"
    staging_dataset: str = "fusion_staging"


@dataclass(frozen=True)
class TableName:
    project: str
    dataset: str
    table: str

    def __str__(self) -> str:
        return f"{self.dataset}.{self.table}"

    @property
    def sql(self) -> str:
        return f"`{self.project}.{self.dataset}.{self.table}`"


@dataclass(frozen=True)
class TableRequirement:
    """A table that a pipeline reads or writes.

    A `source` is only read: it already exists, or belongs to another pipeline. A `lookup` is read, and the stack
    creates it from `query` or from the file of the source `filled_by`. A `control` table belongs to the publish stage.
    A `changed` table is like a `source`, but a SQL action writes it. The schema is empty if only an action names the
    table.
    """

    name: TableName
    role: Literal["sink", "source", "changed", "lookup", "control"]
    schema: Schema
    mode: Literal["replace", "append", "upsert"] | None = None
    existing: Literal["dataset", "table"] | None = None
    description: str = ""
    partition_by: str | None = None
    partition_unit: str = "DAY"
    cluster_by: tuple[str, ...] = ()
    query: str | None = None
    filled_by: str | None = None


@dataclass(frozen=True)
class BucketRequirement:
    """Required access to a bucket: one of the stack's, or one that already exists."""

    bucket: str
    principal: Literal["pipeline", "function"]
    access: Literal["read", "write"]
    reason: str


@dataclass(frozen=True)
class CompiledSource:
    """A source, whose stage has the same name, with the data needed to read a local file instead."""

    name: str
    kind: SourceKind
    schema: Schema  # as declared, with its types
    layout: FileLayout
    conversion_directives: tuple[str, ...]  # these convert the staged strings to `schema`
    sample: Path | None  # for a lookup, the file that fills it


@dataclass(frozen=True)
class CompiledPipeline:
    name: str
    directory: Path
    spec: Spec  # with the stack's overrides applied
    document: dict[str, Any] | None  # the CDAP JSON; None for Dataprep
    route: PipelineConfig
    sources: tuple[CompiledSource, ...] = ()
    tables: tuple[TableRequirement, ...] = ()
    buckets: tuple[BucketRequirement, ...] = ()
    schemas: Mapping[str, Schema] = field(default_factory=dict)  # by stage; a sink has its input's
    sensitive_columns: frozenset[str] = frozenset()  # the columns to mask, including derived ones
    spec_stages: tuple[str, ...] = ()  # of the sources, steps and sinks, without error edges, row counts and actions
    publish_stage: str = ""  # empty for a pipeline of raw sinks
    format_check_stages: frozenset[str] = frozenset()  # a row that they skip is rejected, and counted, elsewhere
