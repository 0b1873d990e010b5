"""The state that a plugin receives when its stage runs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from fusion_runtime.contract.serialization import stored_as
from stack.cdap.graph import Stage
from stack.cdap.properties import Properties
from stack.cdap.schemas import infer_output_schema, merge_input_schemas
from stack.engine.database import Database
from stack.engine.object_store import ObjectStore
from stack.engine.relation import Relation, union_relations
from stack.engine.warehouse import Warehouse
from stack.errors import DataError
from stack.schema.types import Schema

# These properties only configure access to Google Cloud, so a macro in them, such as ${conn(name)}, needs no local
# value.
_CLOUD_PROPERTIES = frozenset(
    (
        *("bucket", "cmekKey", "connection", "datasetProject", "location", "project", "referenceName"),
        *("serviceAccountJSON", "serviceAccountType", "serviceFilePath", "viewMaterializationProject"),
    )
)


@dataclass
class StageMetrics:
    """The row counts of one stage. The aliases are keys of the workspace's `runs/*.json`."""

    name: str
    plugin: str
    input_count: Annotated[int, stored_as("rows_in")] = 0
    output_count: Annotated[int, stored_as("rows_out")] = 0
    rejected_count: Annotated[int, stored_as("rejected")] = 0
    filtered_count: Annotated[int, stored_as("filtered")] = 0
    rejected_counts_by_rule: Annotated[dict[str, int], stored_as("rules")] = field(default_factory=dict)
    # By input of a join: the number of its rows with no match, and the number that were output more than once.
    unmatched_counts: Annotated[dict[str, int], stored_as("unmatched")] = field(default_factory=dict)
    multiplied_counts: Annotated[dict[str, int], stored_as("multiplied")] = field(default_factory=dict)
    note: str = ""


@dataclass
class RunContext:
    """The state shared by the stages of one run."""

    db: Database
    object_store: ObjectStore
    warehouse: Warehouse
    scratch_directory: Path
    arguments: dict[str, str]
    ignored_properties: frozenset[str] = _CLOUD_PROPERTIES  # neither expanded nor passed to plugins
    output_uris: list[str] = field(default_factory=list)  # the URIs of the files that sinks have written
    # The local directory of each file sink, by the URI that it is uploaded to once every sink has succeeded.
    pending_uploads: dict[str, Path] = field(default_factory=dict)


@dataclass(frozen=True)
class StageContext:
    """The inputs and properties of one stage."""

    run_context: RunContext
    stage: Stage  # with its macros expanded
    inputs: dict[str, Relation]
    metrics: StageMetrics

    @property
    def db(self) -> Database:
        return self.run_context.db

    @property
    def properties(self) -> Properties:
        return self.stage.properties

    @property
    def input_schemas(self) -> dict[str, Schema]:
        return {name: relation.schema for name, relation in self.inputs.items()}

    @property
    def input(self) -> Relation:
        return union_relations(list(self.inputs.values()), merge_input_schemas(self.input_schemas))

    @property
    def output_schema(self) -> Schema:
        """The output schema of a plugin whose properties determine it."""
        return infer_output_schema(self.stage.plugin, self.stage.type, self.properties, self.input_schemas) or ()

    def materialize(self, sql: str, schema: Schema) -> Relation:
        return self.validate_nullability(self.db.materialize(sql, schema))

    def validate_nullability(self, relation: Relation) -> Relation:
        """Return `relation`, or raise as CDAP does if a non-nullable column has a null."""
        if required_names := [column.name for column in relation.schema if not column.nullable]:
            counts_sql = ", ".join(f"count({relation.get_column_sql(name)})" for name in required_names)
            [value_counts] = self.db.fetch_all(f"SELECT {counts_sql} FROM {relation.sql}")
            for name, value_count in zip(required_names, value_counts, strict=True):
                if null_count := (relation.row_count or 0) - value_count:
                    raise DataError(f"'{name}' may not be null, but is null in {null_count:,} rows")
        return relation
