"""The mutable state of a pipeline during compilation: its stages and its resource requirements."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from fusion_runtime.contract.batch import BatchArgument
from fusion_runtime.contract.staged_schema import RECORD_COLUMN, UPLOAD_COLUMN
from stack.cdap.properties import get_column
from stack.compiler.models import BucketRequirement, CompiledSource, CompileTarget, TableName, TableRequirement
from stack.compiler.plugins import PluginConfig
from stack.errors import FusionError, format_unknown_name
from stack.schema.cdap import to_cdap
from stack.schema.types import LONG, STRING, Column, Schema, get_column_names
from stack.spec.loader import SpecFile
from stack.spec.pipeline import Spec
from stack.spec.validation import SpecPath

# These columns follow the user's columns wherever a later stage, such as an upsert, needs the row order.
LINEAGE_COLUMNS = (Column(UPLOAD_COLUMN, STRING), Column(RECORD_COLUMN, LONG))
# In `StageOutput.optional_fields`, represents every input that is not an optional field of the main source.
OTHER_INPUT = frozenset([-1])


class AlreadyReportedError(Exception):
    """An error in this stage or its input has been reported, so the stage cannot be checked further."""


@dataclass(frozen=True)
class StageOutput:
    """The schema and the properties of the rows that a stage emits."""

    stage: str
    schema: Schema | None  # the user's columns; None if unknown
    primary_source: str  # the source whose reject threshold applies to rejects here
    has_lineage: bool = False
    spans_files: bool = False  # record numbers may repeat, because the rows come from several files
    non_null_columns: frozenset[str] = frozenset()
    sensitive_columns: frozenset[str] = frozenset()
    is_invalid: bool = False
    # For each column, the indexes of the main source's optional fields that it is computed from.
    optional_fields: Mapping[str, frozenset[int]] = frozendict()

    @property
    def columns(self) -> Schema:
        if self.is_invalid:
            raise AlreadyReportedError
        if self.schema is None:
            raise FusionError(f"the columns of '{self.stage}' are unknown; declare them on that stage with 'columns'")
        return self.schema

    @property
    def full_schema(self) -> Schema:
        """The user's columns, followed by any lineage columns."""
        return self.columns + (LINEAGE_COLUMNS if self.has_lineage else ())

    def get_column(self, name: str) -> Column:
        return get_column(self.columns, name)

    def get_optional_fields(self, columns: Iterable[str]) -> frozenset[int]:
        return frozenset(index for name in columns for index in self.optional_fields.get(name) or OTHER_INPUT)


@dataclass(frozen=True)
class StageDefinition:
    name: str
    plugin: PluginConfig
    inputs: tuple[str, ...]
    schema: Schema | None  # the output schema; for a sink, the input schema
    ports: dict[str, str]


@dataclass
class PipelineBuilder:
    name: str
    directory: Path
    spec_file: SpecFile
    target: CompileTarget
    stages: dict[str, StageDefinition] = field(default_factory=dict)
    post_actions: dict[str, PluginConfig] = field(default_factory=dict)
    sources: list[CompiledSource] = field(default_factory=list)
    tables: list[TableRequirement] = field(default_factory=list)
    buckets: list[BucketRequirement] = field(default_factory=list)
    output_prefixes: set[str] = field(default_factory=set)
    sensitive_columns: set[str] = field(default_factory=set)
    # Each Wrangler stage that gets an error edge: its input, and whether it can reject a row.
    error_edge_inputs: dict[str, tuple[StageOutput, bool]] = field(default_factory=dict)
    ports: dict[str, str] = field(default_factory=dict)  # of the step or sink that is being added
    lookup_stages: list[str] = field(default_factory=list)  # the side inputs of inner joins
    line_stages: dict[str, str] = field(default_factory=dict)  # for each direct source, the stage of its data lines
    format_check_stages: set[str] = field(default_factory=set)
    main_source: str = ""  # the source whose files have a digest
    publish_stage: str = ""
    spec_stages: tuple[str, ...] = ()
    used_names: set[str] = field(default_factory=set)

    @property
    def spec(self) -> Spec:
        return self.spec_file.spec

    @property
    def publishes(self) -> bool:
        return any(not sink.plugin for sink in self.spec.sinks)

    @contextmanager
    def report_errors_at(self, *path: str | int) -> Iterator[None]:
        """Report a `FusionError` from the block at `path` in the spec, and suppress it."""
        try:
            yield
        except AlreadyReportedError:
            pass
        except FusionError as error:
            self.spec_file.report_error(path, str(error))

    def require_columns(self, upstream: StageOutput, path: SpecPath, column_names: Sequence[str]) -> None:
        """Report every name in `column_names` that `upstream` lacks, and then raise `AlreadyReportedError`."""
        available_names = get_column_names(upstream.columns)
        missing_columns = [(index, name) for index, name in enumerate(column_names) if name not in available_names]
        for index, name in missing_columns:
            self.spec_file.report_error((*path, index), format_unknown_name("column", name, available_names))
        if missing_columns:
            raise AlreadyReportedError

    def select_primary_source(self, inputs: Sequence[StageOutput]) -> str:
        """Return the upload source if it feeds any of `inputs`, or else the first input's primary source."""
        return next(
            (upstream.primary_source for upstream in inputs if upstream.primary_source in self.spec.upload_names),
            inputs[0].primary_source,
        )

    def generate_unique_name(self, base_name: str) -> str:
        """Reserve an unused stage name that is valid in a table name, a path and a Joiner."""
        name = stem = re.sub(r"[^A-Za-z0-9_]+", "_", base_name)[:100]
        suffix = 1
        while name.lower() in self.used_names:
            suffix += 1
            name = f"{stem}_{suffix}"
        self.used_names.add(name.lower())
        return name

    def get_reference_name(self, stage: str) -> str:
        return re.sub(r"[^A-Za-z0-9_.-]", "_", f"{self.name}.{stage}")

    def add_stage(
        self, name: str, plugin: PluginConfig, inputs: Sequence[str] = (), schema: Schema | None = None
    ) -> str:
        self.stages[name] = StageDefinition(name, plugin, tuple(inputs), schema, self.ports)
        return name

    @contextmanager
    def enter_stage(self, path: SpecPath, ports: dict[str, str]) -> Iterator[None]:
        """Report errors as `report_errors_at` does, and apply `ports` to the stages that the block adds."""
        self.ports = ports
        with self.report_errors_at(*path):
            yield
        self.ports = {}

    def get_input_schema_json(self, inputs: Sequence[StageOutput]) -> str | None:
        """Return the first input's schema as its stage declares it, which may use types that we do not model."""
        if not inputs:
            return None
        stage = self.stages[inputs[0].stage]
        return stage.plugin.properties.get("schema") or (to_cdap(stage.schema) if stage.schema else None)

    def parse_table_name(self, table_id: str) -> TableName:
        *project, dataset, table = table_id.rsplit(".", 2)
        return TableName(project[0] if project else self.target.project, dataset, table)

    def get_staging_table(self, stage: str) -> TableName:
        name = re.sub(r"[^A-Za-z0-9_]", "_", f"{self.name}__{stage}")
        return TableName(self.target.project, self.target.staging_dataset, f"{name}__{BatchArgument.ATTEMPT.macro}")
