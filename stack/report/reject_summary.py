"""Summarizes a run's rejects by reason and, on request, lists their cells."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fusion_runtime.contract.staged_schema import MALFORMED_COLUMN
from fusion_runtime.ingest.rejects_csv import MASK, RejectedRow, format_reject_cell
from fusion_runtime.sql import render_bigquery
from stack.cdap.graph import PipelineGraph
from stack.compiler.models import CompiledPipeline
from stack.report.charts import MAX_TEXT_LENGTH, ChartSegment, TablePanel, build_bar_segments
from stack.report.sources.base import ReportDataSource

_MAX_REASON_COUNT = 12
_MAX_RULE_COUNT = 500
_MAX_ROW_COUNT = 100
_QUOTED_TEXT_PATTERN = re.compile(r"""(['"])(.*?)(?:\1(?!\w)|$)""", re.DOTALL)
_WRANGLER_SUFFIX_PATTERN = re.compile(r"\s*\(ecode: \d+, directive: [\w-]+\)$")


@dataclass(frozen=True)
class RejectSummary:
    row_count: int
    bars: Sequence[ChartSegment]
    rows: TablePanel | None


def summarize_rejects(
    compiled: CompiledPipeline,
    graph: PipelineGraph,
    data_source: ReportDataSource,
    attempt_id: str,
    include_cells: bool,
) -> RejectSummary:
    recipes = "\n".join(stage.properties.get("directives", "") for stage in graph.stages)
    from_clause = render_bigquery(
        t"FROM {data_source.rejects_table} WHERE pipeline = {compiled.name} AND attempt = {attempt_id}"
    )
    rules = data_source.run_query(f"""
        SELECT rule, COUNT(*) AS _rows, ANY_VALUE(cells) AS _cells, SUM(COUNT(*)) OVER () AS _all
        {from_clause} GROUP BY rule ORDER BY _rows DESC, rule LIMIT {_MAX_RULE_COUNT}""")
    counts: Counter[str] = Counter()
    for rule in rules:
        counts[_format_reason(rule["rule"] or "", rule["_cells"], recipes)] += rule["_rows"]
    total_count = int(rules[0]["_all"]) if rules else 0
    top_reasons = counts.most_common(_MAX_REASON_COUNT)
    if omitted_count := total_count - sum(count for _, count in top_reasons):
        top_reasons.append(("Other reasons", omitted_count))
    rows = (
        _build_rejected_rows_panel(compiled, data_source, from_clause, recipes, total_count)
        if include_cells and total_count
        else None
    )
    return RejectSummary(total_count, build_bar_segments(top_reasons), rows)


def _format_reason(rule: str, cells_json: str, recipes: str) -> str:
    """Return `rule` as the recipe spells it. Mask any other text, which is an error message and may quote the row."""
    rule = _WRANGLER_SUFFIX_PATTERN.sub("", rule)
    # Wrangler changes the whitespace of an expression in its error message.
    compact_rule = "".join(rule.split())
    if compact_rule in "".join(recipes.split()) and (
        recipe_match := re.search(r"\s*".join(map(re.escape, compact_rule)), recipes)
    ):
        return recipe_match[0][:MAX_TEXT_LENGTH]
    row = json.loads(cells_json)
    public_names = {*row, *(line.partition(" ")[0] for line in recipes.splitlines())}
    rule = _QUOTED_TEXT_PATTERN.sub(lambda match: match[0] if match[2] in public_names else MASK, rule)
    return RejectedRow("", "", None, rule, row).mask_cells(row).rule[:MAX_TEXT_LENGTH]


def _build_rejected_rows_panel(
    compiled: CompiledPipeline, data_source: ReportDataSource, from_clause: str, recipes: str, total_count: int
) -> TablePanel:
    rejects = data_source.run_query(f"""
        SELECT file, record, rule, cells {from_clause}
        ORDER BY upload NULLS LAST, record, rule LIMIT {_MAX_ROW_COUNT}""")
    masked_rows = [
        RejectedRow("", "", None, "", json.loads(row["cells"])).mask_cells(compiled.sensitive_columns).cells
        for row in rejects
    ]
    names = list({name: None for row in masked_rows for name, cell in row.items() if name != MALFORMED_COLUMN or cell})
    rows = [
        [
            (row["file"] or "").rpartition("/")[2],
            format_reject_cell(row["record"]),
            _format_reason(row["rule"] or "", row["cells"], recipes),
            *(format_reject_cell(row_cells.get(name))[:MAX_TEXT_LENGTH] for name in names),
        ]
        for row, row_cells in zip(rejects, masked_rows, strict=True)
    ]
    note = f"The first {len(rows)} of {total_count:,}." if total_count > len(rows) else ""
    is_number = [False, True, False, *(False for _ in names)]
    return TablePanel("Rejected rows", ["File", "Record", "Reason", *names], is_number, rows, note)
