"""Commands that create and validate specs."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated
lazy import json

import typer

from fusion_runtime.contract.staged_schema import MAX_HEADER_ROW
from stack.errors import FusionError
lazy from stack.compiler.project import LOCAL_TARGET, check_project, compile_pipeline, find_project_root
lazy from stack.formatting import format_count
lazy from stack.importer.command import run_import
lazy from stack.importer.import_warnings import list_check_warnings
lazy from stack.plan.config import load_config
lazy from stack.plan.names import build_target
lazy from stack.scaffold.command import run_init

app = typer.Typer()


class FirstRowKind(StrEnum):
    HEADER = "header"
    DATA = "data"


class DateOrderChoice(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


class DecimalMarkChoice(StrEnum):
    POINT = "point"
    COMMA = "comma"


@app.command("init", epilog="Example: fusion init my-pipelines --from orders.csv")
def init_project(
    directory: Annotated[Path, typer.Argument(help="The directory of a new or existing project.")] = Path(),
    data_file: Annotated[Path | None, typer.Option("--from", help="Infer the spec from this data file.")] = None,
    first_row: Annotated[FirstRowKind | None, typer.Option(help="The kind of the first row, if ambiguous.")] = None,
    dates: Annotated[DateOrderChoice | None, typer.Option(help="How to parse 01/02/2024, if ambiguous.")] = None,
    decimal_mark: Annotated[DecimalMarkChoice | None, typer.Option(help="How to parse 1,234, if ambiguous.")] = None,
    encoding: Annotated[str, typer.Option(help="The data file's encoding, such as windows-1252.")] = "utf-8",
    header_row: Annotated[
        int | None,
        typer.Option(min=1, max=MAX_HEADER_ROW, metavar="N", help="The header's row number. Default: detected."),
    ] = None,
) -> None:
    """Create a project with one working pipeline."""
    format_options: dict[str, str | None] = {"first-row": first_row, "dates": dates, "decimal-mark": decimal_mark}
    run_init(directory, data_file, encoding, header_row, format_options)


@app.command("import", epilog="Example: fusion import orders-cdap-data-pipeline.json")
def import_pipelines(
    files: Annotated[list[Path] | None, typer.Argument(help="Pipeline JSON files exported from Studio.")] = None,
    instance: Annotated[
        str | None, typer.Option(help="Import from this instance: PROJECT/REGION/NAME, or its API endpoint.")
    ] = None,
    namespace: Annotated[str | None, typer.Option(help="With --instance: import only this namespace.")] = None,
    into: Annotated[
        Path | None, typer.Option(help="A project or its pipeline_specs/ directory. Default: the current project.")
    ] = None,
) -> None:
    """Convert Studio pipelines to equivalent specs."""
    run_import(files or [], instance, namespace, into)


@app.command("check", epilog="Example: fusion check")
def check_specs() -> None:
    """Validate every spec, and report each error with its line."""
    pipelines = check_project(find_project_root())
    for name, compiled in pipelines.items():
        for warning in list_check_warnings(compiled):
            typer.echo(f"warning: {name}: {warning}", err=True)
    print(f"No errors in {format_count(len(pipelines), 'pipeline')}.")


@app.command("compile", epilog="Example: fusion compile invoices --stack dev > invoices.json")
def compile_spec(
    name: Annotated[str, typer.Argument(help="A pipeline in pipeline_specs/.")],
    stack: Annotated[str | None, typer.Option(help="Use this stack's project, buckets and overrides.")] = None,
) -> None:
    """Print a pipeline's CDAP JSON, which Studio can import."""
    root = find_project_root()
    target = build_target(load_config(root, stack)) if stack else LOCAL_TARGET
    document = compile_pipeline(root, name, target).document
    if document is None:
        raise FusionError(f"'{name}' runs on Dataprep, so it has no CDAP JSON")
    print(json.dumps(document, indent=2))
