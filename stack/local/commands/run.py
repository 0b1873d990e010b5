"""`fusion run`: executes a local run, and prints its result as text or JSON."""

import json
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from fusion_runtime.contract.batch import Outcome
from stack.cdap.graph import StageType
from stack.compiler.stages.direct import FRAGMENT_STAGE_SUFFIXES
from stack.engine.database import Database
from stack.engine.plugins.context import StageMetrics
from stack.engine.plugins.registry import PLUGINS
from stack.engine.relation import Relation
from stack.errors import DataError, relativize_path
from stack.formatting import escape_unprintable, format_count, format_table, to_json_value
from stack.local.masking import find_masked_columns, mask_rows
from stack.local.run import LocalAttempt
from stack.local.run_history import LocalRunResult
from stack.schema.types import get_column_names

_MAX_RULE_COUNT = 10
# Actions have no rows to count.
_ACTION_PLUGINS = {name for name, type_ in PLUGINS if type_ in (StageType.ACTION, StageType.POST_ACTION)}


def run_and_print(attempt: LocalAttempt, row_limit: int, as_json: bool, reveal: bool) -> None:
    """Execute `attempt` and print its result. Raise DataError if the run failed."""
    compiled = attempt.pipeline
    with attempt.workspace.open_for_writing() as db:
        run = attempt.run(db)
        relations = {
            name: attempt.relations[name] for name in attempt.options.retained_stages if name in attempt.relations
        }
        sample_rows = {
            name: _fetch_first_rows(db, rows, row_limit, () if reveal else compiled.sensitive_columns)
            for name, rows in relations.items()
        }
    if as_json:
        rows = {
            name: [dict(zip(get_column_names(relations[name].schema), row, strict=True)) for row in sample_rows[name]]
            for name in sample_rows
        }
        print(json.dumps(to_json_value(_serialize_run(run) | ({"shown": rows} if rows else {})), indent=2))
    else:
        sections = [_format_stage_counts(run)]
        for name, relation in relations.items():
            title = f"{name}: {len(sample_rows[name]):,} of {format_count(relation.row_count or 0, 'row')}"
            sections.append(f"{title}\n{format_table(get_column_names(relation.schema), sample_rows[name])}")
        if text := "\n\n".join(filter(None, [*sections, "" if run.has_failed else _format_outcome(run)])):
            print(text, end="\n\n" if run.has_failed else "\n")
        if run.rejected_count and compiled.route.publishes and not run.reason:
            print(f"`fusion rejects {run.pipeline}` prints the rejected rows.")
    if run.has_failed:
        sys.stdout.flush()
        raise DataError(_format_outcome(run))


def _serialize_run(run: LocalRunResult) -> dict[str, object]:
    """Convert `run` to the documented keys of `fusion run --json`."""
    return {
        "pipeline": run.pipeline,
        "attempt": run.attempt_id,
        "started_at": run.started_at,
        "seconds": run.duration_seconds,
        "outcome": run.outcome,
        "cause": run.reason,
        "files": run.files,
        "loaded": run.loaded_count,
        "rejected": run.rejected_count,
        "stages": list(map(_serialize_stage_counts, run.stages)),
        "tables": run.tables,
        "outputs": run.outputs,
        "notes": run.notes,
    }


def _serialize_stage_counts(stage: StageMetrics) -> dict[str, object]:
    return {
        "name": stage.name,
        "plugin": stage.plugin,
        "rows_in": stage.input_count,
        "rows_out": stage.output_count,
        "rejected": stage.rejected_count,
        "filtered": stage.filtered_count,
        "rules": stage.rejected_counts_by_rule,
        "unmatched": stage.unmatched_counts,
        "multiplied": stage.multiplied_counts,
        "note": stage.note,
    }


def _fetch_first_rows(
    db: Database, relation: Relation, row_limit: int, sensitive_columns: Collection[str]
) -> list[Any]:
    rows = db.fetch_all(f"SELECT {', '.join(relation.column_aliases)} FROM {relation.sql} LIMIT {row_limit:d}")
    return list(mask_rows(rows, find_masked_columns(get_column_names(relation.schema), sensitive_columns)))


def format_run_summary(run: LocalRunResult) -> str:
    """Format the stage counts of `run`, followed by its outcome."""
    return "\n\n".join(filter(None, [_format_stage_counts(run), _format_outcome(run)]))


def _format_stage_counts(run: LocalRunResult) -> str:
    # Hide the generated error edges: the Wrangler stage's row already has their counts.
    hidden_prefixes = tuple(f"{stage.name}_rejects" for stage in run.stages if stage.plugin == "Wrangler")
    # Also hide the stages that detect a direct source's multi-line records.
    direct_sources = [
        stage.name.removesuffix("_boundaries") for stage in run.stages if stage.name.endswith("_boundaries")
    ]
    hidden_prefixes += tuple(f"{name}_{suffix}" for name in direct_sources for suffix in FRAGMENT_STAGE_SUFFIXES)
    stages = [
        stage
        for stage in run.stages
        if stage.note or not (stage.name.startswith(hidden_prefixes) or stage.plugin in _ACTION_PLUGINS)
    ]
    if not stages:
        return ""
    rows = [
        [
            stage.name,
            stage.plugin,
            *(
                f"{row_count:,}" if row_count else "-"
                for row_count in (stage.input_count, stage.output_count, stage.filtered_count, stage.rejected_count)
            ),
        ]
        for stage in stages
    ]
    lines = [format_table(["stage", "plugin", "in", "out", "filtered", "rejected"], rows, [False] * 2 + [True] * 4)]
    for stage in stages:
        if details := _format_stage_details(stage):
            lines += ["", *map(escape_unprintable, details)]
    return "\n".join(lines)


def _format_stage_details(stage: StageMetrics) -> list[str]:
    lines = [f"{stage.name}: {stage.note}"] if stage.note else []
    if stage.rejected_counts_by_rule:
        rules = list(stage.rejected_counts_by_rule.items())
        if remaining_count := sum(row_count for _, row_count in rules[_MAX_RULE_COUNT:]):
            rules[_MAX_RULE_COUNT:] = [(f"by {len(rules) - _MAX_RULE_COUNT:,} other rules", remaining_count)]
        lines += [f"Rejected by {stage.name}:", *(f"{row_count:9,}  {rule}" for rule, row_count in rules)]
    if stage.unmatched_counts:
        lines.append(f"Joined by {stage.name}:")
        lines += [
            f"  {name}: {format_count(unmatched_count, 'row')} unmatched, {stage.multiplied_counts[name]:,} multiplied"
            for name, unmatched_count in stage.unmatched_counts.items()
        ]
    return lines


def _format_outcome(run: LocalRunResult) -> str:
    lines = list(run.notes)
    if run.outcome == Outcome.LOADED or run.tables:
        destination = f" into {', '.join(run.tables)}" if run.tables else ""
        lines.append(
            f"Loaded {format_count(run.loaded_count, 'row')}{destination}, and rejected {run.rejected_count:,}."
        )
        lines += [f"Wrote {relativize_path(Path(path))}" for path in run.outputs]
    if run.reason:
        suffix = "" if run.tables or run.outcome == "failed" else " No table was changed."
        lines.append(f"{run.reason.rstrip('.')}.{suffix}")
    return "\n".join(map(escape_unprintable, lines))
