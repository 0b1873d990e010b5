"""Commands that show what a stack would deploy. They need no credentials."""

from typing import Annotated, Literal
lazy import json

import typer

from stack.errors import DataError
lazy from stack.compiler.project import find_project_root
lazy from stack.plan.checks import make_plan
lazy from stack.plan.config import load_config
lazy from stack.plan.diff.stack_diff import compute_diff
lazy from stack.plan.summary import build_summary, format_summary

app = typer.Typer()


@app.command("plan", epilog="Example: fusion plan --stack prod")
def show_plan(
    stack: Annotated[str, typer.Option(help="The stack name, as in Pulumi.STACK.yaml.")] = "dev",
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """List a stack's resources, IAM grants and monthly cost."""
    root = find_project_root()
    summary = build_summary(make_plan(root, load_config(root, stack)))
    print(json.dumps(summary, indent=2) if as_json else format_summary(summary))


@app.command("diff", epilog="Example: fusion diff origin/main --fail-on destructive")
def show_diff(
    ref: Annotated[str, typer.Argument(help="The Git revision to compare the working tree with.")],
    stack: Annotated[str | None, typer.Option(help="Compare only this stack. Default: all stacks.")] = None,
    fail_on: Annotated[
        Literal["destructive"] | None,
        typer.Option(help="Exit with 1 if any change is destructive, even one that allow_loss permits."),
    ] = None,
) -> None:
    """Print the changes since a Git revision, as Markdown.

    The output covers destructive changes, stages, columns, resources, grants and cost.
    """
    result = compute_diff(find_project_root(), ref, stack)
    print(result.markdown)
    if fail_on and result.destructive_count:
        raise DataError(f"--fail-on destructive: {result.destructive_count} destructive change(s) since {ref}")
