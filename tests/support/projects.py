"""Temporary projects, and the `fusion` command in a subprocess."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from stack.compiler.project import check_project, compile_pipeline
from stack.errors import SpecValidationError

FUSION = Path(sys.executable).with_name("fusion")


@dataclass(frozen=True)
class CommandResult:
    """The result of a command that ran in the test's process."""

    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def write_specs(root, **specs):
    for name, text in specs.items():
        directory = root / "pipeline_specs" / name
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "pipeline.yaml").write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return root


def compile_spec(root, text, name="orders"):
    return compile_pipeline(write_specs(root, **{name: text}), name)


def collect_diagnostics(root, **specs):
    """Return the errors of `fusion check`, as (line, message)."""
    try:
        check_project(write_specs(root, **specs))
    except SpecValidationError as error:
        return [(diagnostic.line, diagnostic.message) for diagnostic in error.diagnostics]
    return []


def run_fusion(root, *arguments, **environment):
    command = [FUSION, *map(str, arguments)]
    env = os.environ | {name: str(value) for name, value in environment.items()}
    return subprocess.run(command, cwd=root, env=env, capture_output=True, text=True, timeout=300, check=False)
