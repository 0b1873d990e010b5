"""Renders a pipeline's report as a single HTML page."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from stack.cdap.graph import read_graph
from stack.compiler.models import CompiledPipeline
from stack.errors import FusionError
from stack.formatting import format_count, format_duration, format_number, format_percent, format_timestamp
from stack.report import graph_layout
from stack.report.panels import build_panels
from stack.report.reject_summary import summarize_rejects
from stack.report.sources.base import ReportDataSource

# The label and CSS class of each outcome.
_OUTCOME_BADGES = {
    "loaded": ("Loaded", "good"),
    "completed": ("Completed", "good"),
    "running": ("Running", "neutral"),
    "already_loaded": ("Already loaded", "neutral"),
    "superseded": ("Superseded", "neutral"),
    "over_budget": ("Too many rejects", "bad"),
    "too_few_rows": ("Too few rows", "bad"),
    "over_max_shrink": ("Too many rows removed", "bad"),
    "empty_lookup": ("Empty lookup", "bad"),
    "too_many_partitions": ("Too many partitions", "bad"),
    "ambiguous_key": ("Ambiguous key", "bad"),
    "refused": ("File refused", "bad"),
    "failed": ("Failed", "bad"),
    "lost": ("Lost", "bad"),
}
_OUTCOMES_WITHOUT_COUNTS = ("running", "refused", "failed")


def render_report(
    compiled: CompiledPipeline,
    data_source: ReportDataSource,
    *,
    include_cells: bool = False,
    reveal: bool = False,
    live_context: Mapping[str, Any] | None = None,
) -> str:
    """Render the report of `compiled`.

    Only `fusion watch` passes `live_context`, which adds links and a reload script.
    """
    if compiled.document is None:
        raise FusionError(f"'{compiled.name}' runs on Dataprep, so it has no tables to report on")
    compiled = replace(compiled, sensitive_columns=frozenset()) if reveal else compiled
    graph = read_graph(compiled.document)
    evaluated_run = next(
        (
            run
            for run in data_source.runs
            if run.rejected_count is not None and run.outcome not in _OUTCOMES_WITHOUT_COUNTS
        ),
        None,
    )
    counted_run = next(
        (run for run in data_source.runs if run.stage_counts and run.outcome not in _OUTCOMES_WITHOUT_COUNTS), None
    )
    reject_summary = None
    if evaluated_run and evaluated_run.rejected_count and data_source.has_table(data_source.rejects_table):
        reject_summary = summarize_rejects(compiled, graph, data_source, evaluated_run.attempt_id, include_cells)
    return render_template(
        "report.html",
        name=compiled.name,
        description=compiled.spec.description,
        data_source=data_source,
        generated_at=datetime.now(UTC),
        panels=build_panels(compiled, data_source, reveal),
        evaluated_run=evaluated_run,
        reject_summary=reject_summary,
        counted_run=counted_run,
        layout=graph_layout.compute_layout(compiled, graph, counted_run.stage_counts if counted_run else {}),
        live=live_context,
    )


def render_template(template_name: str, **context: Any) -> str:
    return _get_environment().get_template(template_name).render(context)


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("stack.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        format_count=format_count,
        format_duration=format_duration,
        format_number=format_number,
        format_percent=format_percent,
        format_timestamp=format_timestamp,
        describe_outcome=lambda outcome: _OUTCOME_BADGES.get(outcome, (outcome, "neutral")),
        to_percent=lambda fraction: f"{fraction * 100:.2f}",
    )
    environment.globals.update(BOX_HEIGHT=graph_layout.BOX_HEIGHT)
    return environment
