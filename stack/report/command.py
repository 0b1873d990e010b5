"""`fusion report`: writes one pipeline's report to a file."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from stack.compiler.models import CompiledPipeline
from stack.compiler.project import compile_pipeline
from stack.local.workspace import Workspace
from stack.report.page import render_report
from stack.report.sources.base import ReportDataSource
from stack.report.sources.workspace import open_workspace_source
lazy from stack.operate.deployed_stack import connect_to_stack
lazy from stack.plan.config import load_config
lazy from stack.plan.names import build_target
lazy from stack.report.sources.deployed_stack import create_deployed_source

type _Renderer = Callable[[CompiledPipeline, ReportDataSource], str]


def write_report(
    root: Path, name: str, output: Path | None, stack: str | None, include_cells: bool, reveal: bool
) -> Path:
    workspace = Workspace.from_project(root)
    render_page = partial(render_report, include_cells=include_cells, reveal=reveal)
    page = (
        _render_deployed_report(root, name, stack, render_page)
        if stack
        else _render_local_report(root, name, workspace, render_page)
    )
    path = output or workspace.directory / "reports" / f"{name}{f'.{stack}' if stack else ''}.html"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8", errors="replace")
    return path


def _render_local_report(root: Path, name: str, workspace: Workspace, render_page: _Renderer) -> str:
    compiled = compile_pipeline(root, name)
    with open_workspace_source(workspace, name) as data_source:
        if not data_source.runs and compiled.document:
            print(f"'{name}' has not run locally yet; try `fusion run {name}`.", file=sys.stderr)
        return render_page(compiled, data_source)


def _render_deployed_report(root: Path, name: str, stack: str, render_page: _Renderer) -> str:
    compiled = compile_pipeline(root, name, build_target(load_config(root, stack)))
    data_source = create_deployed_source(connect_to_stack(root, stack), name)
    for warning in data_source.warnings:
        print(warning, file=sys.stderr)
    return render_page(compiled, data_source)
