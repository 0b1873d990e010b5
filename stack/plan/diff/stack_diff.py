"""`fusion diff`: the changes to each stack since a Git revision, as Markdown for a pull request."""

import filecmp
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from stack.compiler.models import CompiledPipeline
from stack.compiler.project import LOCAL_TARGET, SPECS_DIRECTORY, compile_pipeline, list_pipeline_names
from stack.errors import FusionError
from stack.plan.checks import make_plan
from stack.plan.config import list_stack_names, load_config
from stack.plan.cost import estimate_monthly_costs
from stack.plan.diff.git_revision import compile_old_pipelines, extract_revision, is_spec_unchanged
from stack.plan.diff.pipeline_diff import format_code_span, format_pipeline_changes, format_value_changes
from stack.plan.grants import derive_grants
from stack.plan.inventory import (
    build_inventory,
    build_sink_index,
    find_sink_losses,
    find_store_losses,
    index_sinks,
    is_loss_allowed,
    list_allowed_losses,
    list_retained_stores,
)
from stack.plan.names import build_target
from stack.plan.stack_plan import StackPlan, build_unvalidated_plan, resolve_pipeline_names
from stack.plan.summary import list_managed_resources


@dataclass(frozen=True)
class ProjectDiff:
    markdown: str
    destructive_count: int  # including the changes that `allow_loss` permits


def compute_diff(root: Path, ref: str, stack: str | None = None) -> ProjectDiff:
    """Compare the working tree with `ref`, for `stack`, or for every stack and the specs that no stack deploys."""
    lines: list[str] = []
    destructive_count = 0
    with TemporaryDirectory() as temporary_directory:
        old_root = Path(temporary_directory)
        extract_revision(root, ref, old_root)
        deployed_pipelines: set[str] = set()
        for name in [stack] if stack else list_stack_names(root):
            new = make_plan(root, load_config(root, name))
            old = _build_old_plan(old_root, new)
            deployed_pipelines |= {*new.pipelines, *(old.pipelines if old else ())}
            loss_lines = list(_format_losses(old, new)) if old else []
            destructive_count += len(loss_lines)
            changes = [
                *_format_edits(old_root, old, new),
                *_format_section("### Destructive", loss_lines),
                *_format_deployment_changes(old, new),
            ]
            lines += _format_section(f"## Stack {format_code_span(name)}", changes or ["No changes."])
        if not stack:
            for name in sorted(set(list_stack_names(old_root)) - set(list_stack_names(root))):
                lines += _format_section(
                    f"## Stack {format_code_span(name)}",
                    ["Its config file is removed. Its deployed resources are not deleted."],
                )
            old_specs, new_specs = _compile_undeployed_specs(old_root, root, deployed_pipelines)
            sink_losses = find_sink_losses(
                index_sinks(old_specs, LOCAL_TARGET.project), index_sinks(new_specs, LOCAL_TARGET.project)
            )
            loss_lines = [f"- {format_code_span(loss.name)} {loss.impact}." for loss in sink_losses]
            destructive_count += len(loss_lines)
            changes = [
                *_format_pipeline_sections(old_specs, new_specs),
                *_format_section("### Destructive", loss_lines),
            ]
            lines += _format_section("## Specs that no stack deploys", changes)
    return ProjectDiff("\n".join(lines).strip() or "No changes.", destructive_count)


def _build_old_plan(old_root: Path, new: StackPlan) -> StackPlan | None:
    """Return the plan at the old revision, or None if the stack did not exist or was invalid."""
    with suppress(FusionError, FileNotFoundError):
        config = load_config(old_root, new.config.stack)
        target = build_target(config)
        current_pipelines = new.pipelines if target == build_target(new.config) else {}
        pipelines = compile_old_pipelines(
            old_root, new.root, resolve_pipeline_names(old_root, config), target, current_pipelines
        )
        return build_unvalidated_plan(old_root, config, pipelines)
    return None


def _format_edits(old_root: Path, old: StackPlan | None, new: StackPlan) -> Iterator[str]:
    """Yield the sections for what the user edited: settings, specs and the files of lookup tables."""
    if old:
        yield from _format_section("### Settings", list(format_value_changes(old.config, new.config)))
    yield from _format_pipeline_sections(old.pipelines if old else {}, new.pipelines)
    yield from _format_section("### Lookup tables", list(_format_lookup_changes(old_root, new)) if old else [])


def _format_deployment_changes(old: StackPlan | None, new: StackPlan) -> Iterator[str]:
    """Yield the sections for the resources, grants and cost that change as a result of the edits."""
    old_resources, new_resources = (
        [
            f"{kind.replace('_', ' ')}: {format_code_span(name)}"
            for kind, names in list_managed_resources(plan).items()
            for name in names
        ]
        if plan
        else []
        for plan in (old, new)
    )
    yield from _format_section(
        "### Resources",
        _format_additions_and_removals(dict.fromkeys(old_resources, ""), dict.fromkeys(new_resources, "")),
    )
    yield from _format_section(
        "### Grants", _format_additions_and_removals(_format_grants(old) if old else {}, _format_grants(new))
    )
    old_usd, new_usd = (
        round(sum(cost.usd for cost in estimate_monthly_costs(plan))) if plan else 0 for plan in (old, new)
    )
    yield from _format_section("### Cost", [f"About ${old_usd:,} → ${new_usd:,} a month."] * (new_usd != old_usd))


def _format_losses(old: StackPlan, new: StackPlan) -> Iterator[str]:
    allowances = list_allowed_losses(new)
    store_losses = find_store_losses(build_inventory(old), build_inventory(new), list_retained_stores(old))
    for loss in store_losses + find_sink_losses(build_sink_index(old), build_sink_index(new), store_losses):
        guard_status = (
            "**Allowed by the settings.**"
            if is_loss_allowed(allowances, loss.name)
            else "Blocked until `allow_loss` lists it."
        )
        yield f"- {format_code_span(loss.name)} {loss.impact}. {guard_status}"


def _format_pipeline_sections(
    old: Mapping[str, CompiledPipeline], new: Mapping[str, CompiledPipeline]
) -> Iterator[str]:
    for name in sorted({*old, *new}):
        yield from _format_section(
            f"### Pipeline {format_code_span(name)}", format_pipeline_changes(old.get(name), new.get(name))
        )


def _format_lookup_changes(old_root: Path, plan: StackPlan) -> Iterator[str]:
    for table in plan.tables:
        for source in table.owner.sources if table.owner and table.requirement.filled_by else ():
            if source.name == table.requirement.filled_by and source.sample:
                old_path = old_root / os.path.relpath(source.sample, plan.root)
                if old_path.is_file() and not filecmp.cmp(old_path, source.sample, shallow=False):
                    yield f"- The rows of {format_code_span(str(table.requirement.name))} change"


def _format_grants(plan: StackPlan) -> dict[str, str]:
    return {
        (
            f"{format_code_span(grant.principal)}: "
            f"{format_code_span(grant.role_label)} on {grant.scope} {format_code_span(grant.resource)}"
        ): f", {format_code_span(reasons[0])}"
        for grant, reasons in derive_grants(plan).items()
    }


def _compile_undeployed_specs(
    old_root: Path, root: Path, deployed_pipelines: set[str]
) -> tuple[Mapping[str, CompiledPipeline], Mapping[str, CompiledPipeline]]:
    """Compile the old and the new version of each changed spec that is not in `deployed_pipelines`."""
    names = {*list_pipeline_names(old_root), *list_pipeline_names(root)} - deployed_pipelines
    changed_names = [name for name in names if not is_spec_unchanged(old_root, root, name)]
    new_pipelines = {
        name: compile_pipeline(root, name) for name in changed_names if (root / SPECS_DIRECTORY / name).is_dir()
    }
    return compile_old_pipelines(old_root, root, changed_names, LOCAL_TARGET, {}), new_pipelines


def _format_additions_and_removals(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    removal_lines = [f"- Removed {item}" for item in old if item not in new]
    return removal_lines + [f"- Added {item}{detail}" for item, detail in new.items() if item not in old]


def _format_section(heading: str, lines: list[str]) -> list[str]:
    return [heading, "", *lines, *[""] * bool(lines[-1])] if lines else []
