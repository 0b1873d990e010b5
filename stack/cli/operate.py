"""Commands that operate a deployed stack."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated
lazy import json

import typer

from stack.errors import DataError, FusionError
lazy from fusion_runtime.dispatch.batch_selection import MAX_BATCH_FILES
lazy from fusion_runtime.ledger.items import QueueItem
lazy from stack.compiler.project import find_project_root
lazy from stack.formatting import escape_unprintable, format_unix_time
lazy from stack.operate import queue_commands
lazy from stack.operate.deployed_stack import (
    DeployedStack,
    connect_to_stack,
    convert_to_command_errors,
    load_stack_config,
)
lazy from stack.operate.doctor import CheckResult, StackChecker, format_check_result
lazy from stack.operate.rebuild_plan import plan_rebuild
lazy from stack.operate.run_monitor import iter_log_lines, summarize_result, wait_for_result
lazy from stack.operate.smoke_test.command import run_smoke_test
lazy from stack.operate.status import get_pipeline_status
lazy from stack.operate.status_format import format_status, serialize_status
lazy from stack.plan.stack_plan import build_unvalidated_plan

app = typer.Typer()

PipelineArgument = Annotated[str, typer.Argument(help="A deployed pipeline.")]
OptionalPipelineArgument = Annotated[str | None, typer.Argument(help="A deployed pipeline. Default: all pipelines.")]
StackOption = Annotated[str | None, typer.Option(help="The stack name. Required if the project has several stacks.")]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="List the files without queueing them.")]


@contextmanager
def _connect_to_stack(stack: str | None) -> Iterator[DeployedStack]:
    with convert_to_command_errors():
        yield connect_to_stack(find_project_root(), stack)


def _print_queued_items(items: Sequence[QueueItem], dry_run: bool, empty_message: str) -> None:
    for item in items:
        print(f"{format_unix_time(item.created_at)}  {escape_unprintable(item.label)}")
    suffix = "would be queued." if dry_run else "queued; follow them with `fusion status`."
    print(f"{len(items):,} {suffix}" if items else empty_message)


@app.command("status", epilog="Example: fusion status invoices --stack prod")
def show_status(
    name: OptionalPipelineArgument = None,
    stack: StackOption = None,
    file_count: Annotated[int, typer.Option("--files", min=0, metavar="N", help="The number of files to list.")] = 10,
    run_count: Annotated[int, typer.Option("--runs", min=0, metavar="N", help="The number of runs to list.")] = 1,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Show each file's status and each run's row counts."""
    with _connect_to_stack(stack) as deployed_stack:
        statuses = [
            get_pipeline_status(deployed_stack, config, file_count=file_count, run_count=run_count)
            for config in deployed_stack.list_pipeline_configs(name)
        ]
    if as_json:
        print(json.dumps(list(map(serialize_status, statuses)), indent=2))
    else:
        print("\n\n".join(map(format_status, statuses)))


@app.command("logs", epilog="Example: fusion logs invoices --level warn")
def show_logs(
    name: PipelineArgument,
    stack: StackOption = None,
    run_id: Annotated[str | None, typer.Option("--run", help="A run id from `status`. Default: the last run.")] = None,
    level: Annotated[str, typer.Option(help="The minimum log level: debug, info, warn or error.")] = "info",
    reveal: Annotated[bool, typer.Option("--reveal", help="Show messages that may quote a sensitive cell.")] = False,
) -> None:
    """Print the Data Fusion log of a run."""
    with _connect_to_stack(stack) as deployed_stack:
        for line in iter_log_lines(deployed_stack, deployed_stack.get_pipeline_config(name), run_id, level, reveal):
            print(line)


@app.command("start", epilog="Example: fusion start titanic --wait")
def start_run(
    name: PipelineArgument,
    stack: StackOption = None,
    arguments: Annotated[
        list[str] | None, typer.Option("--arg", metavar="NAME=VALUE", help="Set a runtime argument of the spec.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Show progress, and exit with 1 if the run fails.")] = False,
) -> None:
    """Run a pipeline now, on the current data of its sources."""
    with _connect_to_stack(stack) as deployed_stack:
        config = deployed_stack.get_pipeline_config(name)
        item = queue_commands.request_run(deployed_stack, config, arguments or ())
        if not wait:
            print(f"{name} is queued, and starts within a minute if a cluster is free.")
            return
        print(
            summarize_result(
                deployed_stack, wait_for_result(deployed_stack, config, item, lambda line: print(line, file=sys.stderr))
            )
        )


@app.command("retry", epilog="Example: fusion retry invoices invoices/march.csv")
def retry_files(
    name: PipelineArgument,
    files: Annotated[list[str] | None, typer.Argument(help="File names or ids. Default: all failed files.")] = None,
    stack: StackOption = None,
    allow_shrink: Annotated[bool, typer.Option("--allow-shrink", help="Exempt these loads from max_shrink.")] = False,
    dry_run: DryRunOption = False,
) -> None:
    """Queue failed or refused files again."""
    with _connect_to_stack(stack) as deployed_stack:
        config = deployed_stack.get_pipeline_config(name)
        items = queue_commands.list_retry_items(deployed_stack, config, files or (), allow_shrink=allow_shrink)
        reuploaded_items = [] if files else queue_commands.list_reuploaded_failures(deployed_stack, config)
        queue_commands.enqueue_items(deployed_stack, config, () if dry_run else items)
    _print_queued_items(items, dry_run, "Nothing to retry.")
    if reuploaded_items:
        print(queue_commands.format_reuploaded_failures(reuploaded_items))


@app.command("backfill", epilog="Example: fusion backfill orders --prefix orders/2025/ --since 2025-03-01 --dry-run")
def backfill_files(
    name: PipelineArgument,
    stack: StackOption = None,
    prefix: Annotated[str, typer.Option(help="Select only objects with this name prefix.")] = "",
    since: Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="The first upload date (UTC).")] = None,
    until: Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="The last upload date (UTC).")] = None,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Reload every file, then replace the tables atomically.")
    ] = False,
    skip_confirmation: Annotated[
        bool, typer.Option("--yes", help="Skip the confirmation of a rebuild with several batches.")
    ] = False,
    dry_run: DryRunOption = False,
) -> None:
    """Load existing objects from the bucket, or rebuild the tables.

    Readers see the old rows until the whole rebuild has succeeded.
    """
    if rebuild and (prefix or since or until):
        raise FusionError("--rebuild replaces the tables, so it takes every file: omit --prefix, --since and --until")
    with _connect_to_stack(stack) as deployed_stack:
        config = deployed_stack.get_pipeline_config(name)
        if rebuild:
            plan = plan_rebuild(deployed_stack, config)
            items, queue_items = plan.reload_items, [plan.request]
            batch_size = 1 if config.batching == "each" else MAX_BATCH_FILES
            if len(items) > batch_size and not (dry_run or skip_confirmation) and sys.stdin.isatty():
                question = f"{len(items):,} files take several batches, and new uploads wait meanwhile. Start it?"
                typer.confirm(question, abort=True, err=True)
        else:
            items = queue_items = queue_commands.list_backfill_items(
                deployed_stack, config, prefix, since and since.date(), until and until.date()
            )
        queue_commands.enqueue_items(deployed_stack, config, () if dry_run else queue_items)
    _print_queued_items(items, dry_run, "Nothing to backfill: every matching object has already been queued.")


@app.command("pause", epilog="Example: fusion pause invoices --stack prod")
def pause_pipelines(name: OptionalPipelineArgument = None, stack: StackOption = None) -> None:
    """Stop starting new runs. Uploads are still ingested and queued."""
    with _connect_to_stack(stack) as deployed_stack:
        queue_commands.set_paused(deployed_stack, deployed_stack.list_pipeline_configs(name), paused=True)
    print(f"Paused {name or 'every pipeline'}. An active run will finish.")


@app.command("resume", epilog="Example: fusion resume invoices --stack prod")
def resume_pipelines(name: OptionalPipelineArgument = None, stack: StackOption = None) -> None:
    """Resume paused pipelines, and load their queued files."""
    with _connect_to_stack(stack) as deployed_stack:
        queue_commands.set_paused(deployed_stack, deployed_stack.list_pipeline_configs(name), paused=False)
    print(f"Resumed {name or 'every pipeline'}.")


@app.command("doctor", epilog="Example: fusion doctor --stack dev --smoke-test")
def diagnose_stack(
    stack: StackOption = None,
    smoke_test: Annotated[
        bool, typer.Option("--smoke-test", help="Also load synthetic rows end to end, into temporary tables.")
    ] = False,
    skip_confirmation: Annotated[bool, typer.Option("--yes", help="Skip the confirmation of the smoke test.")] = False,
) -> None:
    """Diagnose a stack, and suggest a fix for each failed check.

    The checks cover credentials, APIs, the network, quota, the instance, the scheduler and dispatch.
    """
    root = find_project_root()
    plan, failed_checks = build_unvalidated_plan(root, load_stack_config(root, stack)), []

    def report_result(result: CheckResult) -> None:
        print(format_check_result(result), flush=True)
        if not result.is_ok:
            failed_checks.append(result.name)

    def confirm_smoke_test(description: str) -> None:
        print(f"\n{description}\n", flush=True)
        if not skip_confirmation and sys.stdin.isatty():
            typer.confirm("Start it?", abort=True, err=True)

    for result in StackChecker(plan).run_checks():
        report_result(result)
    if smoke_test and "credentials" not in failed_checks:
        run_smoke_test(plan, confirm_smoke_test, report_result)
    if failed_checks:
        raise DataError(f"{len(failed_checks)} check(s) failed: {', '.join(failed_checks)}.")
