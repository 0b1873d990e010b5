"""Computes a top-to-bottom layout of a pipeline graph, which suits narrow screens, with each edge's row count."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median

from stack.cdap.graph import PipelineGraph, Stage, StageType
from stack.compiler.models import CompiledPipeline

BOX_HEIGHT = 50
_BOX_WIDTH, _REJECTS_WIDTH = 148, 72
_GAP, _RANK_HEIGHT, _DUMMY_NODE_WIDTH = 16, 112, 56

_PLUGIN_LABELS = {
    "Wrangler": "Check and transform",
    "Joiner": "Join",
    "GroupByAggregate": "Group",
    "Projection": "Select columns",
    "GCSFile": "File",
    "GCS": "Files",
    "BigQueryTable": "Table",
}
_ROLES: dict[str, str] = {StageType.SOURCE: "source", StageType.SINK: "sink", StageType.ERROR_TRANSFORM: "rejects"}

# A stage name, or a dummy node: an edge's two endpoints and a rank that it crosses.
type _Node = str | tuple[str, str, int]


@dataclass(frozen=True)
class StageBox:
    name: str
    plugin_label: str
    role: str  # `source`, `step`, `sink` or `rejects`
    x: float
    y: float
    width: int


@dataclass(frozen=True)
class GraphEdge:
    endpoints: tuple[str, str]
    path: str
    row_count: int | None
    is_error: bool
    x: float  # the position of its label
    y: float


@dataclass(frozen=True)
class GraphLayout:
    boxes: Sequence[StageBox]
    edges: Sequence[GraphEdge]
    width: float
    height: float


def compute_layout(
    compiled: CompiledPipeline, graph: PipelineGraph, stage_counts: Mapping[str, tuple[int, int, int]]
) -> GraphLayout | None:
    """Compute the layout of the user's stages in `graph`, or return None if there are none."""
    stages = _select_visible_stages(compiled, graph)
    if not stages:
        return None
    ranks = _assign_ranks(stages)
    edge_paths: dict[tuple[str, str], list[_Node]] = {
        (source, name): [source, *((source, name, rank) for rank in range(ranks[source] + 1, ranks[name])), name]
        for name, stage in stages.items()
        for source in stage.inputs
        if source in stages
    }
    widths = {name: _REJECTS_WIDTH if _get_role(stage) == "rejects" else _BOX_WIDTH for name, stage in stages.items()}
    centers, width = _compute_centers(ranks, widths, list(edge_paths.values()))
    boxes = [
        StageBox(
            name,
            _get_plugin_label(stage),
            _get_role(stage),
            centers[name] - widths[name] / 2,
            ranks[name] * _RANK_HEIGHT,
            widths[name],
        )
        for name, stage in stages.items()
    ]
    edges = []
    for (source, target), edge_path in edge_paths.items():
        is_error = stages[target].type == StageType.ERROR_TRANSFORM
        row_count = stage_counts.get(source, (0, 0, 0))[2 if is_error else 1] if stage_counts else None
        x_positions, top = [centers[node] for node in edge_path], ranks[source] * _RANK_HEIGHT + BOX_HEIGHT
        # Put the label where the edges are furthest apart: low where they diverge, and halfway where they converge.
        label_fraction = 0.5 if len(stages[target].inputs) > 1 or x_positions[0] == x_positions[1] else 0.85
        label_position = (
            x_positions[0] + (x_positions[1] - x_positions[0]) * label_fraction,
            top + (_RANK_HEIGHT - BOX_HEIGHT) * (0.2 + label_fraction / 2),
        )
        edges.append(
            GraphEdge((source, target), _build_svg_path(x_positions, top), row_count, is_error, *label_position)
        )
    return GraphLayout(boxes, edges, width, max(ranks.values()) * _RANK_HEIGHT + BOX_HEIGHT)


def _select_visible_stages(compiled: CompiledPipeline, graph: PipelineGraph) -> dict[str, Stage]:
    user_stages = set(compiled.spec_stages)
    return {
        stage.name: stage
        for stage in graph.stages
        if stage.name in user_stages
        or (stage.type == StageType.ERROR_TRANSFORM and user_stages.issuperset(stage.inputs))
    }


def _assign_ranks(stages: Mapping[str, Stage]) -> dict[str, int]:
    """Assign each stage a rank below its inputs, and move each source down to just above its first consumer."""
    ranks: dict[str, int] = {}
    for name, stage in stages.items():
        ranks[name] = 1 + max((ranks[source] for source in stage.inputs if source in ranks), default=-1)
    for name, stage in stages.items():
        consumer_ranks = [ranks[consumer] for consumer in stages if name in stages[consumer].inputs]
        if consumer_ranks and not any(source in stages for source in stage.inputs):
            ranks[name] = min(consumer_ranks) - 1
    return ranks


def _compute_centers(
    ranks: Mapping[str, int], widths: Mapping[str, int], edge_paths: Sequence[Sequence[_Node]]
) -> tuple[dict[_Node, float], float]:
    """Return each node's horizontal center, and the total width.

    Each rank is sorted by the mean position of its inputs, to reduce edge crossings, and then shifted under them.
    """
    predecessors: defaultdict[_Node, list[_Node]] = defaultdict(list)
    successors: defaultdict[_Node, list[_Node]] = defaultdict(list)
    for edge_path in edge_paths:
        for source, target in pairwise(edge_path):
            predecessors[target].append(source)
            successors[source].append(target)
    nodes_by_rank: defaultdict[int, list[_Node]] = defaultdict(list)
    for node in dict.fromkeys([*ranks, *predecessors]):
        nodes_by_rank[ranks[node] if isinstance(node, str) else node[2]].append(node)

    def get_node_width(node: _Node) -> int:
        return (widths[node] if isinstance(node, str) else _DUMMY_NODE_WIDTH) + _GAP

    width = max(sum(map(get_node_width, nodes)) for nodes in nodes_by_rank.values())
    centers: dict[_Node, float] = {}

    def position_nodes(nodes: Sequence[_Node], neighbors: Mapping[_Node, list[_Node]]) -> None:
        barycenters = {
            node: fmean(centers[neighbor] for neighbor in neighbors[node]) for node in nodes if neighbors.get(node)
        }
        used_width = 0
        for node in sorted(nodes, key=lambda node: barycenters.get(node, width)):
            centers[node] = used_width + get_node_width(node) / 2
            used_width += get_node_width(node)
        shift = median(
            [barycenter - centers[node] for node, barycenter in barycenters.items()] or [(width - used_width) / 2]
        )
        for node in nodes:
            centers[node] += min(max(shift, 0), width - used_width)

    for _, nodes in sorted(nodes_by_rank.items()):
        position_nodes(nodes, predecessors)
    if len(nodes_by_rank) > 1 and len(nodes_by_rank[0]) < len(nodes_by_rank[1]):
        position_nodes(nodes_by_rank[0], successors)
    return centers, width


def _build_svg_path(x_positions: Sequence[float], top: float) -> str:
    height = _RANK_HEIGHT - BOX_HEIGHT
    curves = [
        f"c0 {height / 2:g} {end_x - start_x:g} {height / 2 - 8:g} {end_x - start_x:g} {height:g}"
        for start_x, end_x in pairwise(x_positions)
    ]
    return f"M{x_positions[0]:g} {top:g}" + f"v{BOX_HEIGHT}".join(curves)


def _get_plugin_label(stage: Stage) -> str:
    return "Rejects" if stage.type == StageType.ERROR_TRANSFORM else _PLUGIN_LABELS.get(stage.plugin, stage.plugin)


def _get_role(stage: Stage) -> str:
    return _ROLES.get(stage.type, "step")
