"""The control tables, in which publishing records its history. Users store these, so columns are only ever added."""

from fusion_runtime.contract.batch import LOAD_FILES_TABLE, LOADS_TABLE, REJECTS_TABLE, BatchArgument
from stack.compiler.models import CompileTarget, TableName, TableRequirement
from stack.schema.types import BOOLEAN, LONG, STRING, TIMESTAMP, Column

_NON_STRING_COLUMN_TYPES = dict.fromkeys(("epoch", "loaded", "rejected", "records", "record"), LONG) | {
    "finished_at": TIMESTAMP,
    "is_shadow": BOOLEAN,
}


def build_history_tables(target: CompileTarget) -> tuple[TableRequirement, TableRequirement, TableRequirement]:
    """Build the stack's tables of loads, of their files and of their rejects."""
    return (
        _build_control_table(
            target,
            LOADS_TABLE,
            "pipeline batch attempt epoch newest outcome loaded rejected finished_at is_shadow",
            "How each attempt to publish ended.",
            ("pipeline", "batch"),
        ),
        _build_control_table(
            target,
            LOAD_FILES_TABLE,
            "pipeline batch attempt epoch upload digest outcome records rejected finished_at",
            "What became of each file of each attempt.",
            ("pipeline", "batch"),
        ),
        _build_control_table(
            target,
            REJECTS_TABLE,
            "pipeline attempt stage upload file record rule cells finished_at",
            "Each rejected row, with its cells as JSON.",
            ("pipeline", "attempt"),
        ),
    )


def build_claim_table(target: CompileTarget, pipeline: str) -> TableRequirement:
    """Build the table on which a pipeline's attempts conflict.

    BigQuery detects conflicts per table, and not per row.
    """
    return _build_control_table(
        target, f"{_normalize_table_name(pipeline)}__claim", "attempt", f"Makes two attempts of {pipeline} conflict."
    )


def build_shared_claim_table(target: CompileTarget, table: TableName) -> TableRequirement:
    """Build the table that serializes the pipelines that upsert `table`.

    Two transactions that only insert the same new key would not otherwise conflict.
    """
    name = _normalize_table_name(f"{table.dataset}__{table.table}__claim")
    return _build_control_table(target, name, "attempt", f"Makes two upserts of {table} conflict.")


def build_shadow_name(target: CompileTarget, pipeline: str, table: TableName) -> TableName:
    """Return the table that a rebuild fills instead of `table`. It expires like all staging tables."""
    name = _normalize_table_name(f"{pipeline}__{table.dataset}__{table.table}")
    return TableName(target.project, target.staging_dataset, f"{name}__shadow_{BatchArgument.EPOCH.macro}")


def build_keys_table(target: CompileTarget, pipeline: str) -> TableRequirement:
    description = f"The file and record that last set each key that {pipeline} upserts."
    return _build_control_table(
        target, f"{_normalize_table_name(pipeline)}__keys", "sink row_key position", description, ("sink", "row_key")
    )


def _normalize_table_name(name: str) -> str:
    return name.replace("-", "_")


def _build_control_table(
    target: CompileTarget, name: str, columns: str, description: str, cluster_by: tuple[str, ...] = ()
) -> TableRequirement:
    schema = tuple(Column(column, _NON_STRING_COLUMN_TYPES.get(column, STRING)) for column in columns.split())
    table = TableName(target.project, target.control_dataset, name)
    return TableRequirement(table, "control", schema, description=description, cluster_by=cluster_by)
