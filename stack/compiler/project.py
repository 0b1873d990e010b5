"""Finds a project's specs, and compiles them with the checks that span several pipelines."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from stack.compiler.cross_pipeline_checks import check_cross_pipeline
from stack.compiler.identifiers import PIPELINE_NAME_PATTERN
from stack.compiler.models import CompiledPipeline, CompileTarget
from stack.compiler.pipeline import compile_spec
from stack.compiler.sensitivity import SensitivityIndex
from stack.compiler.stack_overrides import apply_stack_overrides, check_stack_overrides
from stack.compiler.stages.actions import check_sql
from stack.errors import Diagnostic, FusionError, SpecValidationError, format_unknown_name, relativize_path
from stack.spec.loader import SpecFile, read_spec

SPECS_DIRECTORY = "pipeline_specs"
SPEC_FILE = "pipeline.yaml"
LOCAL_TARGET = CompileTarget()


def find_project_root(start: Path | None = None) -> Path:
    start = start or Path.cwd()
    for directory in (start, *start.parents):
        if (directory / SPECS_DIRECTORY).is_dir():
            return directory
    raise FusionError(
        f"there is no {SPECS_DIRECTORY}/ in this directory or its parents; `fusion init DIR` creates a project"
    )


def list_pipeline_names(root: Path) -> list[str]:
    return sorted({path.parent.name for path in (root / SPECS_DIRECTORY).glob("*/pipeline.y*ml")})


def get_workspace_directory(root: Path) -> Path:
    return Path(os.environ.get("FUSION_WORKSPACE") or root / ".fusion")


def create_sensitivity_index(
    root: Path, files: Mapping[str, SpecFile] = frozendict(), target: CompileTarget = LOCAL_TARGET
) -> SensitivityIndex:
    """Create the index, reusing the parsed YAML of each of `files` that has no diagnostics.

    Validation modifies invalid data in place.
    """
    yaml_files = {name: spec_file.yaml_file for name, spec_file in files.items() if not spec_file.diagnostics}
    paths = {name: root / SPECS_DIRECTORY / name / SPEC_FILE for name in list_pipeline_names(root)}
    # What is deployed must not depend on the local workspace.
    return SensitivityIndex(
        paths, yaml_files, get_workspace_directory(root) if target.project == LOCAL_TARGET.project else None
    )


def compile_pipeline(root: Path, name: str, target: CompileTarget = LOCAL_TARGET) -> CompiledPipeline:
    """Compile one spec. Errors in other specs are ignored."""
    _require_pipelines(root, [name])
    spec_file = _load_spec(root, name, target)
    spec_file.inherited_sensitive_columns = create_sensitivity_index(root, target=target).find_inherited_columns(
        spec_file.spec
    )
    files = {name: spec_file}
    # Only a spec that mentions one of these tables can share it, so the others are not parsed.
    tables = [sink.table.rpartition(".")[2] for sink in spec_file.spec.sinks if sink.table and sink.mode != "replace"]
    for other_name in list_pipeline_names(root) if tables else ():
        path = root / SPECS_DIRECTORY / other_name / SPEC_FILE
        if other_name != name and path.is_file() and any(table.encode() in path.read_bytes() for table in tables):
            try:
                files[other_name] = _load_spec(root, other_name, target)
            except SpecValidationError:
                continue
    return compile_spec(
        name,
        root / SPECS_DIRECTORY / name,
        spec_file,
        target,
        name in _find_pipelines_with_shared_tables(files, target),
    )


def compile_project(
    root: Path, target: CompileTarget = LOCAL_TARGET, names: Iterable[str] | None = None, *, with_sql: bool = False
) -> dict[str, CompiledPipeline]:
    """Compile the specs in `names`, or all specs, as one stack."""
    selected_names = list_pipeline_names(root) if names is None else _require_pipelines(root, names)
    diagnostics: list[Diagnostic] = []
    files: dict[str, SpecFile] = {}
    for name in selected_names:
        try:
            files[name] = _load_spec(root, name, target)
        except SpecValidationError as error:
            diagnostics += error.diagnostics
    pipelines, sharing_pipelines, sensitivity_index = (
        {},
        _find_pipelines_with_shared_tables(files, target),
        create_sensitivity_index(root, files, target),
    )
    for name, spec_file in files.items():
        spec_file.inherited_sensitive_columns = sensitivity_index.find_inherited_columns(spec_file.spec)
        if with_sql:
            check_sql(spec_file)
        try:
            pipelines[name] = compile_spec(
                name, root / SPECS_DIRECTORY / name, spec_file, target, name in sharing_pipelines
            )
        except SpecValidationError:
            continue
    check_cross_pipeline(files, pipelines, selected_names, list_pipeline_names(root))
    if diagnostics := diagnostics + [
        diagnostic for spec_file in files.values() for diagnostic in spec_file.diagnostics
    ]:
        raise SpecValidationError(diagnostics)
    return pipelines


def check_project(root: Path) -> dict[str, CompiledPipeline]:
    """Compile every spec, and again for each stack that has overrides. Return the pipelines for `LOCAL_TARGET`."""
    pipelines = compile_project(root, with_sql=True)
    for stack in sorted({stack for pipeline in pipelines.values() for stack in pipeline.spec.stacks}):
        try:
            compile_project(root, CompileTarget(stack=stack))
        except SpecValidationError as error:
            raise SpecValidationError(
                [
                    replace(diagnostic, message=f"in stack {stack}: {diagnostic.message}")
                    for diagnostic in error.diagnostics
                ]
            ) from None
    return pipelines


def _require_pipelines(root: Path, names: Iterable[str]) -> list[str]:
    known_names, selected_names = list_pipeline_names(root), list(names)
    for name in selected_names:
        if name not in known_names:
            raise FusionError(format_unknown_name("pipeline", name, known_names))
    return selected_names


def _load_spec(root: Path, name: str, target: CompileTarget) -> SpecFile:
    path = relativize_path(root / SPECS_DIRECTORY / name / SPEC_FILE)
    if not path.is_file():
        raise SpecValidationError([Diagnostic(path.with_suffix(".yml"), 1, f"rename this file to {SPEC_FILE}")])
    spec_file = read_spec(path)
    if not PIPELINE_NAME_PATTERN.fullmatch(name):
        spec_file.report_error(
            (), f"invalid pipeline directory name '{name}': use up to 100 letters, digits, '_' or '-', not '-' first"
        )
    check_stack_overrides(spec_file)
    spec_file.spec = apply_stack_overrides(spec_file.spec, target.stack)
    return spec_file


def _find_pipelines_with_shared_tables(files: dict[str, SpecFile], target: CompileTarget) -> set[str]:
    """Return the pipelines that write a table which another pipeline also writes."""
    table_writes = {
        (name, sink.table.removeprefix(f"{target.project}."))
        for name, spec_file in files.items()
        for sink in spec_file.spec.sinks
        if sink.table
    }
    writer_counts = Counter(table for _, table in table_writes)
    return {name for name, table in table_writes if writer_counts[table] > 1}
