"""Resolves the inputs of each step and sink, before any schema is checked."""

from collections import defaultdict
from dataclasses import dataclass, field

from stack.cdap.graph import StageType
from stack.compiler.builder import PipelineBuilder
from stack.compiler.identifiers import IDENTIFIER_PATTERN
from stack.errors import FusionError, format_unknown_name
from stack.spec.stages import JoinStep, PluginStep, Sink, Step, UnionStep
from stack.spec.validation import SpecPath

MISSING_INPUT: SpecPath = ()


@dataclass
class StageGraph:
    """The edges between sources, steps and sinks, by their paths in the spec. An unknown input is `MISSING_INPUT`."""

    inputs: dict[SpecPath, list[SpecPath]] = field(default_factory=dict)
    consumers: dict[SpecPath, list[SpecPath]] = field(default_factory=lambda: defaultdict(list))
    paths_by_name: dict[str, SpecPath] = field(default_factory=dict)


def resolve_inputs(builder: PipelineBuilder) -> StageGraph:
    spec, graph = builder.spec, StageGraph()
    for name, source in spec.sources.items():
        if source.kind != "plugin" and not IDENTIFIER_PATTERN.fullmatch(name):
            builder.spec_file.report_error(
                ("sources", name), f"source '{name}' needs a name of letters, digits and '_'"
            )
        _reserve_name(builder, ("sources", name), name)
        graph.paths_by_name[name] = ("sources", name)
    previous_path: SpecPath = next(iter(graph.paths_by_name.values()), MISSING_INPUT)
    for index, step in enumerate(spec.steps):
        _connect_stage(builder, graph, ("steps", index), step, previous_path)
        previous_path = ("steps", index)
        if step.name:
            graph.paths_by_name[step.name] = previous_path
    for index, sink in enumerate(spec.sinks):
        _connect_stage(builder, graph, ("sinks", index), sink, previous_path)
    for index, action in enumerate(spec.actions):
        if action.name:
            _reserve_name(builder, ("actions", index, "name"), action.name)
    if spec.sinks and not builder.spec_file.diagnostics:
        _report_unused_stages(builder, graph)
    return graph


def check_connected(builder: PipelineBuilder) -> None:
    """Raise `FusionError` if the graph is disconnected, or if only an action connects its data stages.

    CDAP rejects both.
    """
    _check_subgraph_connected(builder, set(builder.stages))
    types = {name: stage.plugin.type for name, stage in builder.stages.items()}
    if StageType.CONDITION not in types.values():
        _check_subgraph_connected(
            builder, {name for name in types if types[name] not in (StageType.ACTION, StageType.SPARK_PROGRAM)}
        )


def _check_subgraph_connected(builder: PipelineBuilder, names: set[str]) -> None:
    neighbors = {name: names.intersection(stage.inputs) for name, stage in builder.stages.items() if name in names}
    for name in neighbors:
        for source in names.intersection(builder.stages[name].inputs):
            neighbors[source].add(name)
    stack = list(neighbors)[:1]
    while stack:
        stack += neighbors.pop(stack.pop(), ())
    if neighbors:
        raise FusionError(f"'{next(iter(neighbors))}' is not connected to the first stage; move it to a separate spec")


def _reserve_name(builder: PipelineBuilder, path: SpecPath, name: str) -> None:
    if not name.strip() or "${" in name:
        builder.spec_file.report_error(path, "a stage name cannot be blank or contain a macro")
    elif name in builder.used_names:
        builder.spec_file.report_error(
            path, f"the name '{name}' is already used; each source, step, sink and action needs a unique name"
        )
    builder.used_names |= {name, name.lower()} if builder.publishes else {name}


def _connect_stage(
    builder: PipelineBuilder, graph: StageGraph, path: SpecPath, stage: Step | Sink, previous_path: SpecPath
) -> None:
    if stage.name is not None:
        _reserve_name(builder, (*path, "name"), stage.name)
    key, input_names = "from", stage.inputs
    if isinstance(stage, JoinStep):
        key, input_names = "join", list(stage.join.keys[0])
    elif isinstance(stage, UnionStep):
        key, input_names = "union", stage.union
    for name in input_names or ():
        if name not in graph.paths_by_name:
            builder.spec_file.report_error(
                (*path, key), format_unknown_name("source or earlier step", name, graph.paths_by_name)
            )
    if input_names and len(set(input_names)) < len(input_names):
        builder.spec_file.report_error((*path, key), "an input is named twice")
    if (input_names == [] and path not in builder.spec.raw_plugins) or (
        input_names is None and previous_path == MISSING_INPUT
    ):
        builder.spec_file.report_error(path, "this stage has no input; add a source")
        input_names, previous_path = None, MISSING_INPUT
    graph.inputs[path] = (
        [previous_path]
        if input_names is None
        else [graph.paths_by_name.get(name, MISSING_INPUT) for name in input_names]
    )
    for name in stage.ports:
        if graph.paths_by_name.get(name) not in graph.inputs[path]:
            builder.spec_file.report_error((*path, "ports", name), f"'{name}' is not an input of this stage")
    for source in graph.inputs[path]:
        graph.consumers[source].append(path)


def _report_unused_stages(builder: PipelineBuilder, graph: StageGraph) -> None:
    """Report each source and step that has no consumer, because its rows would be silently dropped."""
    for name in builder.spec.sources:
        if not graph.consumers["sources", name]:
            builder.spec_file.report_error(("sources", name), f"nothing reads source '{name}'")
    for index, step in enumerate(builder.spec.steps):
        if not graph.consumers["steps", index] and not (isinstance(step, PluginStep) and step.plugin.type):
            builder.spec_file.report_error(
                ("steps", index),
                "nothing reads this step; set its 'name', and list that in the 'from' of a step or sink",
            )
