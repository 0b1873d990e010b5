"""Builds a spec from an export. A stage keeps its shorthand only if that compiles back to the same stage."""

import copy
from pathlib import Path
from typing import Any

from stack.cdap.graph import Stage, StageType
from stack.compiler.models import CompileTarget
from stack.compiler.pipeline import compile_spec
from stack.compiler.plugins import DEFAULT_STAGE_TYPES
from stack.errors import FusionError, SpecValidationError
from stack.importer.export import StudioExport, read_export
from stack.importer.normalization import normalize_export
from stack.importer.stage_candidates import Candidate, list_candidates
from stack.spec.loader import parse_spec_file
from stack.spec.validation import SpecPath
from stack.spec.yaml_file import YamlFile


def build_spec_stages(name: str, export: StudioExport) -> dict[str, Any]:
    """Build the `sources`, `steps`, `sinks` and `actions` of the spec."""
    leading_actions, trailing_actions = _find_action_chains(export)
    sections = _assign_sections(export, leading_actions, trailing_actions)
    candidates = {
        stage.name: list_candidates(
            export, stage, StageType.POST_ACTION if stage in export.post_actions else DEFAULT_STAGE_TYPES[section]
        )
        for section, stages in sections.items()
        for stage in stages
    }
    order = [stage.name for stage in (*export.stages, *export.post_actions)]
    expected = normalize_export(export)
    while True:
        data, stages_by_path = _assemble_spec(
            export,
            sections,
            leading_actions,
            {stage: stage_candidates[0] for stage, stage_candidates in candidates.items()},
        )
        mismatched_stages, reason = _find_mismatches(name, data, stages_by_path, expected)
        if not mismatched_stages:
            return data
        # A stage may differ only because its input does, so only the first mismatch on each path changes its candidate.
        affected_stages: set[str] = set()
        first_mismatches = []
        for stage in (*export.stages, *export.post_actions):
            if affected_stages.intersection(stage.inputs):
                affected_stages.add(stage.name)
            elif stage.name in mismatched_stages and len(candidates[stage.name]) > 1:
                affected_stages.add(stage.name)
                first_mismatches.append(stage.name)
        if not first_mismatches:
            failed_stage = next((stage for stage in order if stage in mismatched_stages), name)
            raise FusionError(f"'{failed_stage}' cannot be written as a spec: {reason}")
        for stage_name in first_mismatches:
            del candidates[stage_name][0]


def _find_action_chains(export: StudioExport) -> tuple[list[Stage], list[Stage]]:
    """Return the actions that run sequentially before all sources, and those after all sinks.

    Any other action remains a step of the graph.
    """
    data_stages = [stage for stage in export.stages if stage.type != StageType.ACTION]
    data_stage_names = {stage.name for stage in data_stages}
    actions = [stage for stage in export.stages if stage.type == StageType.ACTION]
    first_data_index = export.stages.index(data_stages[0]) if data_stages else 0
    leading_actions = [stage for stage in actions if export.stages.index(stage) < first_data_index]
    trailing_actions = actions[len(leading_actions) :]
    expected_inputs: dict[str, set[str]] = {}
    previous_names: set[str] = set()
    for stage in leading_actions:
        expected_inputs[stage.name], previous_names = previous_names, {stage.name}
    for stage in data_stages:
        expected_inputs[stage.name] = data_stage_names.intersection(stage.inputs) or previous_names
    previous_names = {
        stage.name for stage in data_stages if not any(stage.name in consumer.inputs for consumer in data_stages)
    }
    for stage in trailing_actions:
        expected_inputs[stage.name], previous_names = previous_names, {stage.name}
    has_no_ports = not any(
        source not in data_stage_names or target not in data_stage_names for source, target in export.ports
    )
    is_sequential = has_no_ports and all(set(stage.inputs) == expected_inputs[stage.name] for stage in export.stages)
    return (leading_actions, trailing_actions) if is_sequential else ([], [])


def _assign_sections(
    export: StudioExport, leading_actions: list[Stage], trailing_actions: list[Stage]
) -> dict[str, list[Stage]]:
    sections: dict[str, list[Stage]] = {section: [] for section in DEFAULT_STAGE_TYPES}
    chained_names = {stage.name for stage in leading_actions + trailing_actions}
    for stage in export.stages:
        has_consumers = any(consumer.name not in chained_names for consumer in export.list_consumers(stage.name))
        if stage.name in chained_names:
            sections["actions"].append(stage)
        elif stage.type == StageType.SOURCE and chained_names.issuperset(stage.inputs) and has_consumers:
            sections["sources"].append(stage)
        elif (
            stage.type in (StageType.SINK, StageType.SPARK_SINK, StageType.ALERT_PUBLISHER)
            and stage.inputs
            and not has_consumers
        ):
            sections["sinks"].append(stage)
        else:
            sections["steps"].append(stage)
    sections["actions"] += export.post_actions
    return sections


def _assemble_spec(
    export: StudioExport,
    sections: dict[str, list[Stage]],
    leading_actions: list[Stage],
    selected_candidates: dict[str, Candidate],
) -> tuple[dict[str, Any], dict[SpecPath, str]]:
    data: dict[str, Any] = {"sources": {stage.name: selected_candidates[stage.name] for stage in sections["sources"]}}
    stages_by_path: dict[SpecPath, str] = {("sources", name): name for name in data["sources"]}
    previous_name = next(iter(data["sources"]), None)
    for section in ("steps", "sinks", "actions"):
        data[section] = []
        for index, stage in enumerate(sections[section]):
            entry: Candidate = {"name": stage.name}
            inputs = [name for name in stage.inputs if all(name != action.name for action in leading_actions)]
            if stage in leading_actions or stage in export.post_actions:
                entry["when"] = "before" if stage in leading_actions else "finally"
            elif section != "actions" and inputs != [previous_name] and "join" not in selected_candidates[stage.name]:
                entry["from"] = inputs[0] if len(inputs) == 1 else inputs
            if ports := {source: port for (source, target), port in export.ports.items() if target == stage.name}:
                entry["ports"] = ports
            data[section].append(entry | selected_candidates[stage.name])
            stages_by_path[section, index] = stage.name
            previous_name = stage.name if section == "steps" else previous_name
    return {section: entries for section, entries in data.items() if entries}, stages_by_path


def _find_mismatches(
    name: str, data: dict[str, Any], stages_by_path: dict[SpecPath, str], expected: dict[str, Any]
) -> tuple[set[str], str]:
    # Each stage gets a synthetic line number, so that a diagnostic's line identifies its stage.
    stages_by_line = dict(enumerate(stages_by_path.values(), 2))
    yaml_file = YamlFile(Path(name), copy.deepcopy(data), dict(zip(stages_by_path, stages_by_line, strict=True)))
    try:
        document = compile_spec(name, Path(name), parse_spec_file(yaml_file), CompileTarget()).document
    except SpecValidationError as error:
        return {stages_by_line.get(diagnostic.line, name) for diagnostic in error.diagnostics}, error.diagnostics[
            0
        ].message
    actual = normalize_export(read_export(document, name))
    mismatched_stages = {stage for stage in expected.keys() | actual.keys() if expected.get(stage) != actual.get(stage)}
    return mismatched_stages, "it would not compile back to the same stage"
