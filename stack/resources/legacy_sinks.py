"""The data guard's sink checks for a stack last deployed by 0.2.0 or earlier, whose guard stored no `SinkIndex`.

The modes and keys are recovered from each pipeline's stored SQL, and a table's first writer from its live label.
"""

import json
import re
from collections.abc import Mapping

from stack.compiler.sink_changes import TableWriter
from stack.plan.inventory import DataLoss, find_sink_losses, format_rows_loss_name
from stack.plan.stack_plan import StackPlan
from stack.plan.storage import PlannedTable

# Only a table that a later release deployed has this label.
MODE_LABEL = "fusion-mode"
_PIPELINE_LABEL = "fusion-pipeline"


def find_mode_losses(pipeline: str, stored_document: str, writers: Mapping[str, TableWriter]) -> list[DataLoss]:
    """Compare `writers`, by table ID, with the publishing SQL in `stored_document`."""
    stages = json.loads(stored_document)["config"].get("stages", ())
    scripts = [stage["plugin"].get("properties", {}).get("sql", "") for stage in stages]
    script = next((script for script in scripts if "fusion_verdict" in script), "")
    old_index = {table: {pipeline: writer} for table in writers if (writer := _parse_writer(script, table))}
    new_index = {
        table: {pipeline: TableWriter(mode=writer["mode"], key=writer["key"])} for table, writer in writers.items()
    }
    return find_sink_losses(old_index, new_index)


def find_writer_loss(plan: StackPlan, table: PlannedTable, live_labels: Mapping[str, str]) -> DataLoss | None:
    """Return a loss if the pipeline that `live_labels` names no longer writes `table`."""
    previous_writer = live_labels.get(_PIPELINE_LABEL)
    current_writers = {plan.names.build_labels(writer)[_PIPELINE_LABEL] for writer in table.writers}
    if not table.modes or MODE_LABEL in live_labels or not previous_writer or previous_writer in current_writers:
        return None
    cause = f"{previous_writer} no longer writes the table, and {table.writers[0]} has no record of its loads"
    return DataLoss(format_rows_loss_name(table.id), f"would be duplicated or deleted by later loads, because {cause}")


def _parse_writer(script: str, table: str) -> TableWriter | None:
    table_pattern = re.escape(f"`{table}`")
    if re.search(rf"DELETE FROM {table_pattern} WHERE EXISTS [^;]* AND NOT is_stale\)", script):
        return TableWriter(mode="replace", key="")
    if upsert_match := re.search(rf"(?:MERGE INTO|UPDATE) {table_pattern} AS _kept[^;]*", script):
        return TableWriter(mode="upsert", key=", ".join(re.findall(r"_kept\.`([^`]+)` = ", upsert_match[0])))
    return TableWriter(mode="append", key="") if re.search(rf"INSERT INTO {table_pattern} \(", script) else None
