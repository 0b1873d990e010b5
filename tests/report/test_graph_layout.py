from itertools import combinations

import pytest

from stack.cdap.graph import read_graph
from stack.compiler.project import compile_pipeline
from stack.report.graph_layout import compute_layout
from tests.support.corpus import ROOT


@pytest.mark.parametrize("name", ["invoices", "flights", "taxi", "customers"])
def test_boxes_do_not_overlap_and_edges_point_down_with_counts(name):
    pipeline = compile_pipeline(ROOT, name)
    graph = read_graph(pipeline.document)
    layout = compute_layout(pipeline, graph, {stage.name: (9, 7, 2) for stage in graph.stages})
    boxes = {box.name: box for box in layout.boxes}
    assert set(pipeline.spec_stages) <= boxes.keys()
    assert all(0 <= box.x <= layout.width - box.width for box in layout.boxes)
    assert all(a.y != b.y or a.x + a.width < b.x or b.x + b.width < a.x for a, b in combinations(layout.boxes, 2))
    assert {endpoint for edge in layout.edges for endpoint in edge.endpoints} == boxes.keys()
    for edge in layout.edges:
        source_box, target_box = (boxes[endpoint] for endpoint in edge.endpoints)
        assert source_box.y < edge.y < target_box.y
        assert edge.row_count == (2 if target_box.role == "rejects" else 7)
