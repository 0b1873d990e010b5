"""Parses a pipeline's stages, and sorts them into execution order."""

from dataclasses import dataclass
from enum import StrEnum
from graphlib import CycleError, TopologicalSorter
from typing import Any

from stack.errors import FusionError, format_unknown_name


class StageType(StrEnum):
    """CDAP's plugin types for batch pipelines. A raw stage may have any other string."""

    SOURCE = "batchsource"
    TRANSFORM = "transform"
    SPLITTER = "splittertransform"
    ERROR_TRANSFORM = "errortransform"
    AGGREGATOR = "batchaggregator"
    JOINER = "batchjoiner"
    SPARK_COMPUTE = "sparkcompute"
    SINK = "batchsink"
    SPARK_SINK = "sparksink"
    ALERT_PUBLISHER = "alertpublisher"
    ACTION = "action"
    SPARK_PROGRAM = "sparkprogram"
    CONDITION = "condition"
    POST_ACTION = "postaction"


@dataclass(frozen=True)
class Stage:
    """A stage of a CDAP pipeline document."""

    name: str
    plugin: str
    type: str
    properties: dict[str, str]
    inputs: tuple[str, ...] = ()
    # The output schema that Studio displays and CDAP ignores. For some plugins no other is available.
    studio_schema: str = ""


@dataclass(frozen=True)
class PipelineGraph:
    stages: tuple[Stage, ...]
    post_actions: tuple[Stage, ...] = ()

    def list_consumers(self, name: str) -> list[Stage]:
        return [stage for stage in self.stages if name in stage.inputs]


def read_graph(document: Any) -> PipelineGraph:
    """Parse a complete export, or only its `config`."""
    try:
        config = document.get("config", document)
        inputs: dict[str, list[str]] = {stage["name"]: [] for stage in config["stages"]}
        if len(inputs) < len(config["stages"]):
            raise FusionError("two stages have the same name")
        for connection in config.get("connections") or ():
            for name in (connection["from"], connection["to"]):
                if name not in inputs:
                    raise FusionError(f"a connection names an {format_unknown_name('stage', name, inputs)}")
            inputs[connection["to"]].append(connection["from"])
        stages = {stage["name"]: _parse_stage(stage, inputs[stage["name"]]) for stage in config["stages"]}
        post_actions = tuple(_parse_stage(action, []) for action in config.get("postActions") or ())
    except (AttributeError, KeyError, TypeError) as error:
        raise FusionError(
            "not a CDAP batch pipeline: it needs stages with a name and a plugin, and connections"
        ) from error
    try:
        order = list(TopologicalSorter(inputs).static_order())
    except CycleError as error:
        raise FusionError(f"the stages form a cycle: {' -> '.join(error.args[1])}") from error
    for stage in stages.values():
        if stage.type not in (StageType.ACTION, StageType.CONDITION) and any(
            stages[name].type == StageType.SINK for name in stage.inputs
        ):
            raise FusionError(f"the stage '{stage.name}' follows a sink; only an action may")
    leading_actions = _find_leading_actions(stages, order)
    # Spark runs all data stages as one phase, between the leading and the trailing actions.
    order.sort(key=lambda name: 0 if name in leading_actions else 2 if stages[name].type == StageType.ACTION else 1)
    return PipelineGraph(tuple(stages[name] for name in order), post_actions)


def _find_leading_actions(stages: dict[str, Stage], order: list[str]) -> set[str]:
    action_names: set[str] = set()
    for name in order:
        if stages[name].type == StageType.ACTION and action_names.issuperset(stages[name].inputs):
            action_names.add(name)
    return action_names


def _parse_stage(stage_json: Any, inputs: list[str]) -> Stage:
    plugin = stage_json["plugin"]
    properties = {
        key: str(value).lower() if isinstance(value, bool) else str(value)
        for key, value in (plugin.get("properties") or {}).items()
        if value is not None
    }
    studio_schema = stage_json.get("outputSchema") or ""
    studio_schema = studio_schema if isinstance(studio_schema, str) else studio_schema[0].get("schema") or ""
    return Stage(
        str(stage_json["name"]),
        str(plugin["name"]),
        str(plugin["type"]),
        properties,
        tuple(dict.fromkeys(inputs)),
        str(studio_schema),
    )
