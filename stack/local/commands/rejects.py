"""`fusion rejects`: exports the rows that the last local run rejected."""

from collections.abc import Collection
from itertools import starmap
from typing import BinaryIO

from fusion_runtime.contract.batch import LOADS_TABLE
from fusion_runtime.contract.staged_schema import (
    FILE_COLUMN,
    MALFORMED_COLUMN,
    RECORD_COLUMN,
    RULE_COLUMN,
    STAGE_COLUMN,
    UPLOAD_COLUMN,
    FileField,
    FileLayout,
)
from fusion_runtime.ingest.rejects_csv import RejectedRow, write_rejects
from stack.cdap.graph import read_graph
from stack.compiler.models import CompiledPipeline
from stack.compiler.project import LOCAL_TARGET
from stack.engine.database import Database
from stack.errors import FusionError, format_unknown_name
from stack.local.publish_results import open_load_history
from stack.schema.types import get_column_names


def write_last_rejects(db: Database, compiled: CompiledPipeline, stage: str | None, output: BinaryIO) -> dict[str, int]:
    """Write the last run's rejects of one stage as CSV, and return the reject counts of the other stages.

    Each stage has its own columns, so one file cannot contain several stages.
    """
    if not compiled.route.publishes:
        raise FusionError(f"'{compiled.name}' has no publishing step, so its rejects are only in its own error sinks")
    history = open_load_history(db)
    attempt_id = db.get_table_schema(LOCAL_TARGET.control_dataset, LOADS_TABLE) and history.find_last_evaluated_attempt(
        compiled.name
    )
    if not attempt_id:
        raise FusionError(f"'{compiled.name}' has not read a file locally yet; try `fusion run {compiled.name}`")
    reject_counts = history.count_rejects(compiled.name, attempt_id)
    stage, file_schema = select_stage(compiled, stage, reject_counts)
    rows = history.iter_rejects(compiled.name, attempt_id, stage)
    write_rejects(starmap(RejectedRow.from_row, rows), file_schema, output, compiled.sensitive_columns)
    return {name: count for name, count in reject_counts.items() if name != stage}


def select_stage(
    compiled: CompiledPipeline, stage: str | None, stages_with_rejects: Collection[str]
) -> tuple[str, FileLayout]:
    """Return `stage`, or by default the first stage with rejects, and the schema of its rejected rows."""
    file_schemas = get_reject_schemas(compiled)
    stage = stage or next((name for name in file_schemas if name in stages_with_rejects), next(iter(file_schemas), ""))
    if stage not in file_schemas:
        raise FusionError(
            format_unknown_name("stage", stage, file_schemas)
            if stage
            else f"no stage of '{compiled.name}' rejects rows"
        )
    return stage, file_schemas[stage]


def get_reject_schemas(compiled: CompiledPipeline) -> dict[str, FileLayout]:
    """Return the schema of each stage's rejected rows. The stages that read a file come first."""
    wrangler_stages = [stage for stage in read_graph(compiled.document).stages if stage.plugin == "Wrangler"]
    file_schemas = {
        wrangler.name: source.file_schema
        for source in compiled.route.sources
        for wrangler in wrangler_stages
        if source.name in wrangler.inputs
    }
    for stage in wrangler_stages:
        columns = get_column_names(compiled.schemas.get(stage.inputs[0], ()))
        metadata_columns = (UPLOAD_COLUMN, FILE_COLUMN, RECORD_COLUMN, MALFORMED_COLUMN, RULE_COLUMN, STAGE_COLUMN)
        file_schemas.setdefault(
            stage.name, FileLayout(tuple(FileField(name) for name in columns if name not in metadata_columns))
        )
    return file_schemas
