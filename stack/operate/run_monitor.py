"""Monitors a deployed run: its progress until it has a result, and its log."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from fusion_runtime.contract.batch import PUBLISH_ERROR_PREFIX, Outcome
from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.contract.run_diagnostics import LogLine
from fusion_runtime.ledger.items import UNSUCCESSFUL_STATUSES, ItemResult, ItemStatus, QueueItem
from fusion_runtime.ledger.state import BatchPhase, DispatchState, SchedulerState
from stack.errors import DataError, FusionError, format_unknown_name
from stack.formatting import escape_unprintable, format_unix_time
from stack.operate.deployed_stack import DeployedStack
from stack.operate.status import create_result_view, describe_activity, get_block_reason, list_recent_runs
from stack.operate.status_format import format_file_details, format_run_lines

SCHEDULER_TIMEOUT_SECONDS = 900
_POLL_SECONDS = 2
_LOG_LEVELS = ("TRACE", "DEBUG", "INFO", "WARN", "ERROR")
# Failure details that cannot quote a cell: exception class names, and the publishing outcome.
_SAFE_TEXT_PATTERN = re.compile(
    rf"\b(?:[a-z]\w*\.)+[A-Z]\w*(?:Exception|Error)\b|{PUBLISH_ERROR_PREFIX}(?:{'|'.join(Outcome)})"
)
_STACK_FRAME_PATTERN = re.compile(r"^[ \t]+at [\w.$<>/]+\([\w.: ]*\)", re.MULTILINE)


def wait_for_result(
    deployed_stack: DeployedStack, config: PipelineConfig, item: QueueItem, on_progress: Callable[[str], None]
) -> ItemResult:
    """Wait for the result of `item`, and call `on_progress` with each change of state.

    Raise FusionError if the pipeline is blocked or the scheduler is not running.
    """
    start_time, last_activity = deployed_stack.clock.now(), ""
    while not (result := deployed_stack.ledger.find_result(item)):
        dispatch_state, now = deployed_stack.ledger.read_state(DispatchState), deployed_stack.clock.now()
        if block_reason := get_block_reason(deployed_stack, config, dispatch_state):
            raise FusionError(f"the run is queued, and is {block_reason}")
        if (
            now - max(start_time, deployed_stack.ledger.read_state(SchedulerState).written_at)
            > SCHEDULER_TIMEOUT_SECONDS
        ):
            raise FusionError("the run is queued, but the stack's scheduler is not running; see `fusion doctor`")
        batch, description = (
            dispatch_state.get_pipeline_state(config.name).active_batch,
            describe_activity(deployed_stack, config, dispatch_state),
        )
        if batch and batch.phase is BatchPhase.BACKOFF:
            description = f"will retry: {batch.last_error}"
        elif batch and batch.phase is BatchPhase.RUNNING:
            description = ": ".join(
                filter(None, [description, deployed_stack.get_runner(config).describe_progress(config, batch.run_id)])
            )
        if description != last_activity:
            on_progress(f"{now - start_time:5.0f} s  {escape_unprintable(description)}")
            last_activity = description
        deployed_stack.clock.sleep(_POLL_SECONDS)
    return result


def summarize_result(deployed_stack: DeployedStack, result: ItemResult) -> str:
    """Format the status of `result` with its run's row counts.

    Raise the text as DataError if the run did not succeed.
    """
    runs = [
        run for run in list_recent_runs(deployed_stack, result.item.pipeline, 2) if run.attempt_id == result.attempt_id
    ]
    headline = ": ".join(
        filter(None, [result.item.pipeline, result.status, format_file_details(create_result_view(result))])
    )
    text = "\n".join([headline, *(line for run in runs for line in format_run_lines(run))])
    if result.status in (*UNSUCCESSFUL_STATUSES, ItemStatus.SKIPPED):
        raise DataError(text)
    return text


def iter_log_lines(
    deployed_stack: DeployedStack, config: PipelineConfig, run_key: str | None, level: str, reveal: bool = False
) -> Iterator[str]:
    """Yield the log lines of the last run, or of the run whose attempt id or run id is `run_key`."""
    if level.upper() not in _LOG_LEVELS:
        raise FusionError(format_unknown_name("level", level, (log_level.lower() for log_level in _LOG_LEVELS)))
    runner = deployed_stack.get_runner(config)
    if not runner.capabilities.has_logs:
        raise FusionError(
            f"{config.name} runs on {runner.display_name}, which stores the logs; `fusion status` has the job ids"
        )
    if not runner.is_available:
        raise FusionError("the stack has no instance, and run logs are deleted with the instance")
    run_ids = {run.attempt_id: run.run_id for run in deployed_stack.ledger.list_runs(config.name) if run.run_id}
    run_ids |= {run.attempt_id: run.run_id for run in list_recent_runs(deployed_stack, config.name, 1) if run.run_id}
    if not run_ids:
        raise FusionError(f"{config.name} has not run yet")
    run_id = run_ids.get(run_key, run_key) if run_key else list(run_ids.values())[-1]
    if run_id not in run_ids.values():
        raise FusionError(format_unknown_name("run", run_id, reversed(run_ids)))
    hidden_levels = _LOG_LEVELS[: _LOG_LEVELS.index(level.upper())]
    for line in runner.get_logs(config, run_id):
        if line.level not in hidden_levels:
            visible_line = _mask_log_line(line) if config.has_sensitive and not reveal else line
            text = f"{format_unix_time(line.time)} {line.level:5} {visible_line.message}\n{visible_line.trace}".rstrip()
            yield from map(escape_unprintable, text.expandtabs(4).split("\n"))


def _mask_log_line(line: LogLine) -> LogLine:
    """Mask all text of `line` that may quote a cell.

    A cell cannot be distinguished from the surrounding text, so only INFO progress messages are kept in full.
    """
    if line.level == "INFO" and not line.trace and not re.search("(?i)exception|error|fail", line.message):
        return line
    safe_fragments = dict.fromkeys(_SAFE_TEXT_PATTERN.findall(f"{line.message}\n{line.trace}"))
    message = " ".join([*safe_fragments, "(masked; --reveal shows it)"])
    return replace(line, message=message, trace="\n".join(_STACK_FRAME_PATTERN.findall(line.trace)))
