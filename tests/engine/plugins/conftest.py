import json

import pytest

from stack.local.workspace import Workspace
from tests.support.execution import execute_document
from tests.support.local_specs import build_export, build_schema, build_stage


class PluginHarness:
    """A runner of stages on objects in a local bucket, with access to the output of the last stage."""

    def __init__(self, directory):
        self.workspace = Workspace(directory)
        self.run_count = 0

    def write_object(self, name, content):
        path = self.workspace.resolve_uri(f"gs://in/{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)

    def create_source(self, name, columns, content, format="csv", **properties):
        self.write_object(name, content)
        properties = {"path": f"gs://in/{name}", "schema": build_schema(columns), "format": format, **properties}
        return build_stage(name, "GCSFile", "batchsource", **properties)

    def execute(self, *stages, **config):
        self.execution = execute_document(json.loads(build_export(*stages, **config)), {}, self.workspace)
        return self.execution

    def write_output(self, *stages, **properties):
        self.run_count += 1
        sink = build_stage(
            "sink", "GCS", "batchsink", stages[-1]["name"], path=f"gs://out/{self.run_count}", **properties
        )
        assert not self.execute(*stages, sink).error
        return self.execution.outputs[0]

    def read_rows(self, *stages):
        lines = self.write_output(*stages, format="json").read_text().splitlines()
        return [tuple(json.loads(line).values()) for line in lines]

    def get_error(self, *stages):
        return self.execute(*stages, build_stage("sink", "Trash", "batchsink", stages[-1]["name"])).error


@pytest.fixture
def harness(tmp_path):
    return PluginHarness(tmp_path / "work [space]")
