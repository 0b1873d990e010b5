"""`fusion rejects --stack`: exports rejected rows from BigQuery as a CSV file that can be corrected and uploaded."""

from itertools import starmap
from typing import BinaryIO

from fusion_runtime.ingest.rejects_csv import RejectedRow, write_rejects
from stack.compiler.models import CompiledPipeline
from stack.errors import FusionError, format_unknown_name
from stack.local.commands.rejects import select_stage
from stack.operate.deployed_stack import DeployedStack, convert_to_command_errors


def write_deployed_rejects(
    deployed_stack: DeployedStack,
    compiled: CompiledPipeline,
    stage: str | None,
    output: BinaryIO,
    file: str | None = None,
) -> dict[str, int]:
    """Write one stage's rejects of the last run, or of `file`, and return the reject counts of the other stages."""
    config, manifest = deployed_stack.get_pipeline_config(compiled.name), deployed_stack.manifest
    if not config.publishes:
        raise FusionError(f"'{config.name}' does not publish through this stack, so the stack stores no rejects for it")
    history = deployed_stack.history
    with convert_to_command_errors():
        if file:
            attempt_id, upload_id = _find_attempt_and_upload(deployed_stack, config.name, file)
        else:
            attempt_id, upload_id = history.find_last_evaluated_attempt(config.name) or "", ""
        if not attempt_id:
            raise FusionError(f"no run of '{config.name}' has reached publishing in stack {manifest.stack} yet")
        reject_counts = history.count_rejects(config.name, attempt_id, upload_id)
        stage, file_schema = select_stage(compiled, stage, reject_counts)
        rows = history.iter_rejects(config.name, attempt_id, stage, upload_id)
        write_rejects(starmap(RejectedRow.from_row, rows), file_schema, output, compiled.sensitive_columns)
    return {name: count for name, count in reject_counts.items() if name != stage}


def _find_attempt_and_upload(deployed_stack: DeployedStack, pipeline: str, file: str) -> tuple[str, str]:
    """Return the attempt id and upload id of the last processed upload whose id or name is `file`."""
    results = [
        result
        for result in deployed_stack.ledger.list_results(pipeline)
        if result.attempt_id and result.item.object_version
    ]
    if not (matches := [result for result in results if file in (result.item.id, result.item.label)]):
        raise FusionError(format_unknown_name("processed file", file, (result.item.label for result in results)))
    result = max(matches, key=lambda result: result.finalized_at)
    return result.attempt_id, result.item.id
