"""Reads and compiles the project at a Git revision."""

import io
import subprocess
import tarfile
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from stack.compiler.models import CompiledPipeline, CompileTarget
from stack.compiler.project import SPEC_FILE, SPECS_DIRECTORY, compile_pipeline
from stack.errors import FusionError


def extract_revision(root: Path, ref: str, output_directory: Path) -> None:
    """Extract the specs and settings at `ref` into `output_directory`, without modifying the working tree."""
    commit = _run_git(root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}", ref=ref).decode().strip()
    entry_names = _run_git(root, "ls-tree", "-z", "--name-only", commit, ref=ref).decode().split("\0")
    if project_entries := [
        name for name in entry_names if name == SPECS_DIRECTORY or fnmatchcase(name, "Pulumi*.yaml")
    ]:
        with tarfile.open(
            fileobj=io.BytesIO(_run_git(root, "archive", commit, "--", *project_entries, ref=ref))
        ) as archive:
            try:
                archive.extractall(output_directory, filter="data")
            except tarfile.FilterError as error:
                raise FusionError(f"cannot read the project at {ref}: {error}") from None


def is_spec_unchanged(old_root: Path, root: Path, name: str) -> bool:
    old_path, new_path = (directory / SPECS_DIRECTORY / name / SPEC_FILE for directory in (old_root, root))
    return old_path.is_file() and new_path.is_file() and old_path.read_bytes() == new_path.read_bytes()


def compile_old_pipelines(
    old_root: Path,
    root: Path,
    names: Iterable[str],
    target: CompileTarget,
    current_pipelines: Mapping[str, CompiledPipeline],
) -> dict[str, CompiledPipeline]:
    """Compile the pipelines `names` in `old_root`, reusing `current_pipelines` for unchanged specs.

    `current_pipelines` must be compiled for `target`. A spec that does not compile cannot have been deployed, so it is
    omitted, and its fixed version shows as added.
    """
    pipelines = {}
    for name in names:
        if name in current_pipelines and is_spec_unchanged(old_root, root, name):
            pipelines[name] = current_pipelines[name]
            continue
        try:
            pipelines[name] = compile_pipeline(old_root, name, target)
        except FusionError:
            continue
    return pipelines


def _run_git(root: Path, *arguments: str, ref: str) -> bytes:
    process = subprocess.run(["git", *arguments], cwd=root, capture_output=True, check=False)
    if process.returncode:
        raise FusionError(f"git cannot read '{ref}': {process.stderr.decode(errors='replace').strip()}")
    return process.stdout
