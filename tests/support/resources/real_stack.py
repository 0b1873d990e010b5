"""A stack of the program in cdap_program/, which a test edits and then runs with the real CLI."""

import json
import shutil
import uuid
from pathlib import Path

from fusion_runtime.cdap.http import iter_attempts
from fusion_runtime.cdap.namespace_client import NamespaceClient
from tests.support.cdap_documents import NATIVE_PROFILE_ARGUMENTS
from tests.support.real.pulumi import PulumiCli


class RealStack(PulumiCli):
    """A stack whose providers call `endpoint`. The `cdap` client calls `server` directly, as Studio does."""

    def __init__(self, directory: Path, server: str, endpoint: str, stack: str = "dev"):
        shutil.copytree(Path(__file__).with_name("cdap_program"), directory / "project", dirs_exist_ok=True)
        self.cdap = NamespaceClient(server, f"{stack}_{uuid.uuid4().hex[:12]}")
        self.namespace = {"endpoint": endpoint, "name": self.cdap.namespace, "created": "Monday"}
        self.pipelines, self.keys, self.connections, self.jars = {}, {}, {}, {}
        super().__init__(directory / "project", directory / "state", stack)

    def declare_pipeline(self, name, document):
        self.pipelines[name] = {"name": name, "document": document}

    def start(self, *arguments, **options):
        declarations = {key: getattr(self, key) for key in ("namespace", "pipelines", "keys", "connections", "jars")}
        (self.project / f"{self.stack}.json").write_text(json.dumps(declarations))
        return super().start(*arguments, **options)

    def run_pipeline_to_completion(self, pipeline, arguments):
        run_id = self.cdap.start_run(pipeline, arguments | NATIVE_PROFILE_ARGUMENTS)
        for _ in iter_attempts(600):
            if (run := self.cdap.find_run(pipeline, run_id)) and not run.is_active:
                return run
        raise AssertionError(f"the run did not finish within 600 s: {run}")

    def read_backend_files(self) -> str:
        """Return the concatenated checkpoint, backup and history files of the backend."""
        return "".join(file.read_text() for file in self.backend.rglob("*.json"))
