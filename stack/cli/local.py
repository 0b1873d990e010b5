"""Commands that run pipelines locally, and inspect their results."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from stack.errors import FusionError
lazy from stack.compiler.project import find_project_root
lazy from stack.local.commands.query import write_query_result
lazy from stack.local.commands.rejects import write_last_rejects
lazy from stack.local.commands.run import run_and_print
lazy from stack.local.commands.wrangle import print_recipe_preview
lazy from stack.local.datatests.runner import run_tests
lazy from stack.local.masking import find_mask_rules
lazy from stack.local.pipeline_lookup import find_pipeline, find_workspace, get_primary_source
lazy from stack.local.run import LocalAttempt, LocalRunOptions
lazy from stack.operate.deployed_stack import connect_to_stack
lazy from stack.operate.rejects import write_deployed_rejects
lazy from stack.report.command import write_report
lazy from stack.watch.watcher import watch_directory

app = typer.Typer()

PipelineArgument = Annotated[str, typer.Argument(help="A pipeline in pipeline_specs/.")]
PipelinesArgument = Annotated[list[str] | None, typer.Argument(help="Pipeline names. Default: all pipelines.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
RevealOption = Annotated[bool, typer.Option("--reveal", help="Show the values of sensitive columns.")]
LimitOption = Annotated[int, typer.Option(min=0, max=10**9, metavar="N", help="The maximum number of rows to show.")]


@contextmanager
def _terminate_on_interrupt() -> Iterator[None]:
    """Make Ctrl-C kill the process, since DuckDB may ignore an interrupt for hours. The workspace is crash-safe."""
    previous_handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)


def _parse_assignments(option: str, metavar: str, assignments: list[str] | None) -> dict[str, str]:
    values: dict[str, str] = {}
    for assignment in assignments or ():
        name, separator, value = assignment.partition("=")
        if not name or not separator or name in values:
            raise FusionError(f"{option} takes {metavar} with a unique name, got '{assignment}'")
        values[name] = value
    return values


@app.command("run", epilog="Example: fusion run invoices export.csv --show invoices_typed")
@_terminate_on_interrupt()
def run_locally(
    name: Annotated[str, typer.Argument(help="A pipeline in pipeline_specs/, or a Studio export's .json file.")],
    file: Annotated[Path | None, typer.Argument(help="The main source's input file. Default: its sample.")] = None,
    inputs: Annotated[
        list[str] | None, typer.Option("--input", metavar="SOURCE=FILE", help="Read a source or stage from a file.")
    ] = None,
    arguments: Annotated[
        list[str] | None, typer.Option("--arg", metavar="NAME=VALUE", help="Set a runtime argument.")
    ] = None,
    show: Annotated[list[str] | None, typer.Option(metavar="STAGE", help="Print this stage's rows.")] = None,
    limit: LimitOption = 20,
    skip: Annotated[list[str] | None, typer.Option(metavar="STAGE", help="Skip this sink or action.")] = None,
    stack: Annotated[str | None, typer.Option(help="Apply this stack's overrides. The run stays local.")] = None,
    truncate: Annotated[
        bool, typer.Option("--fresh", help="Truncate the pipeline's local tables in this load.")
    ] = False,
    allow_shrink: Annotated[bool, typer.Option("--allow-shrink", help="Exempt this load from max_shrink.")] = False,
    allow_loss: Annotated[
        bool, typer.Option("--allow-loss", help="Accept a spec change that deletes, duplicates or splits local rows.")
    ] = False,
    reveal: RevealOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run a pipeline locally, and print each stage's row counts."""
    runtime_arguments = _parse_assignments("--arg", "NAME=VALUE", arguments)
    compiled = find_pipeline(name, stack, runtime_arguments)
    main_input = [f"{get_primary_source(compiled)}={file}"] if file else []
    paths = _parse_assignments("--input", "SOURCE=FILE", [*main_input, *(inputs or ())])
    files = {source: Path(path).expanduser() for source, path in paths.items()}
    request = LocalRunOptions(files, runtime_arguments, show or (), skip or (), truncate, allow_shrink, allow_loss)
    run_and_print(LocalAttempt(compiled, find_workspace(), request), limit, as_json, reveal)


@app.command("test", epilog="Example: fusion test invoices")
def run_data_tests(
    names: PipelinesArgument = None,
    name_filter: Annotated[
        str, typer.Option("-k", metavar="TEXT", help="Run only the cases whose name contains this text.")
    ] = "",
    reveal: RevealOption = False,
) -> None:
    """Run the data tests in pipeline_specs/NAME/tests/."""
    run_tests(find_project_root(), names or None, name_filter, reveal)


@app.command("wrangle", epilog="Example: fusion wrangle recipe.txt orders.csv")
@_terminate_on_interrupt()
def preview_recipe(
    recipe: Annotated[Path, typer.Argument(help="A file of Wrangler directives.")],
    file: Annotated[Path, typer.Argument(help="A text file. Each line is a row, in the column `body`.")],
    limit: LimitOption = 20,
    as_json: JsonOption = False,
) -> None:
    """Preview a Wrangler recipe on a file."""
    print_recipe_preview(recipe, file, limit, as_json)


@app.command(
    "query", epilog='Example: fusion query "SELECT channel, SUM(amount) AS total FROM sales.invoices GROUP BY 1"'
)
@_terminate_on_interrupt()
def query_tables(
    sql: Annotated[str, typer.Argument(help="A query in BigQuery SQL.")],
    reveal: RevealOption = False,
    raw: Annotated[bool, typer.Option("--raw", help="Do not escape spreadsheet formulas in the CSV.")] = False,
) -> None:
    """Query the local tables. The output is CSV when piped."""
    rules = [] if reveal else find_mask_rules(sql)
    with find_workspace().open_for_reading() as db:
        write_query_result(db, sql, rules, sys.stdout, raw)


@app.command("rejects", epilog="Example: fusion rejects invoices > rejects.csv")
def export_rejects(
    name: PipelineArgument,
    stage: Annotated[str | None, typer.Option(help="The stage name. Default: the first stage with rejects.")] = None,
    stack: Annotated[str | None, typer.Option(help="Read this deployed stack instead of the workspace.")] = None,
    file: Annotated[str | None, typer.Option(help="With --stack: select this upload, by name or id.")] = None,
    reveal: RevealOption = False,
) -> None:
    """Print the last run's rejected rows as CSV, to fix and reload."""
    compiled = find_pipeline(name, stack)
    compiled = replace(compiled, sensitive_columns=frozenset()) if reveal else compiled
    if stack:
        other_counts = write_deployed_rejects(
            connect_to_stack(find_project_root(), stack), compiled, stage, sys.stdout.buffer, file
        )
    elif file:
        raise FusionError("--file requires --stack; a local run has only one upload")
    else:
        with find_workspace().open_for_reading() as db:
            other_counts = write_last_rejects(db, compiled, stage, sys.stdout.buffer)
    for other_stage, row_count in other_counts.items():
        hint = f"{other_stage} rejected {row_count:,} more, with different columns: add --stage {other_stage}"
        print(hint, file=sys.stderr)


@app.command("report", epilog="Example: fusion report invoices --output invoices.html")
def create_report(
    name: PipelineArgument,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The output file. Default: in the workspace's reports/.")
    ] = None,
    stack: Annotated[str | None, typer.Option(help="Read this deployed stack instead of the workspace.")] = None,
    cells: Annotated[bool, typer.Option("--cells", help="Also list the rejected rows with their values.")] = False,
    reveal: Annotated[bool, typer.Option("--reveal", help="Show sensitive columns and their sums.")] = False,
) -> None:
    """Write an HTML report of a pipeline's data, runs and rejects."""
    print(write_report(find_project_root(), name, output, stack, cells, reveal))


@app.command("watch", epilog="Example: fusion watch invoices --folder landing")
def watch_uploads(
    names: PipelinesArgument = None,
    directory: Annotated[
        Path | None, typer.Option("--folder", help="The directory to watch. Default: the workspace's landing/.")
    ] = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="The port on 127.0.0.1. 0 selects a free port.")
    ] = 8765,
    browser: Annotated[bool, typer.Option(help="Open the report in a browser.")] = True,
) -> None:
    """Load each new file in a directory, and serve a live report."""
    watch_directory(find_project_root(), names or [], directory, port, browser)
