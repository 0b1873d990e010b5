"""Resolution of the NAME of `fusion run` to a spec or a Studio export."""

from collections.abc import Mapping
from pathlib import Path

from fusion_runtime.contract.pipeline_config import PipelineConfig
from stack.cdap.graph import PipelineGraph, StageType, read_graph
from stack.cdap.json_file import read_json
from stack.compiler.models import CompiledPipeline, CompileTarget
from stack.compiler.project import LOCAL_TARGET, compile_pipeline, create_sensitivity_index, find_project_root
from stack.errors import FusionError
from stack.local.workspace import Workspace
from stack.spec.pipeline import Spec
from stack.sql.table_keys import ALL_COLUMNS


def find_pipeline(name: str, stack: str | None = None, arguments: Mapping[str, str] = frozendict()) -> CompiledPipeline:
    """Compile the spec `name`, or read the export at that path.

    If `stack` is set, the spec takes that stack's values, but its project and buckets stay local.
    """
    if name.lower().endswith(".json") or ("/" in name and Path(name).is_file()):
        return _read_export(Path(name), arguments)
    return compile_pipeline(find_project_root(), name, CompileTarget(stack=stack) if stack else LOCAL_TARGET)


def find_workspace() -> Workspace:
    try:
        return Workspace.from_project(find_project_root())
    except FusionError:  # an export needs no project
        return Workspace.from_project(Path.cwd())


def get_primary_source(pipeline: CompiledPipeline) -> str:
    """Return the name of the stage that reads the FILE argument."""
    if pipeline.route.sources:
        return pipeline.route.sources[0].name
    stages = read_graph(pipeline.document).stages
    sources = list(pipeline.spec.sources)[:1] or [stage.name for stage in stages if stage.type == StageType.SOURCE]
    if len(sources) != 1:
        raise FusionError(f"name the file's source with --input SOURCE=FILE; sources: {', '.join(sources) or 'none'}")
    return sources[0]


def _read_export(path: Path, arguments: Mapping[str, str]) -> CompiledPipeline:
    try:
        document = read_json(path)
    except FusionError as error:
        raise FusionError(f"{path}: {error}") from None
    # An export's columns are not traced from stage to stage.
    sensitive = frozenset({ALL_COLUMNS} if _trace_export(read_graph(document), arguments) else ())
    return CompiledPipeline(
        path.stem,
        path.parent,
        Spec(),
        document,
        PipelineConfig(path.stem, publishes=False),
        sensitive_columns=sensitive,
    )


def _trace_export(graph: PipelineGraph, arguments: Mapping[str, str]) -> bool:
    """Return whether the export reads sensitive data, and if so record its outputs as sensitive."""
    try:
        return create_sensitivity_index(find_project_root()).trace_export(graph, arguments)
    except FusionError:  # an export needs no project
        return False
