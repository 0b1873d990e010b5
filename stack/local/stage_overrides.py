"""The plugins that replace stages in a local run: input files and `--skip`."""

from collections.abc import Collection, Mapping
from pathlib import Path

from stack.cdap.graph import PipelineGraph, Stage
from stack.cdap.properties import parse_schema_property
from stack.compiler.models import CompiledPipeline, CompiledSource
from stack.engine.errors import MissingTableError
from stack.engine.plugins.context import StageContext
from stack.engine.plugins.file_source import read_source, read_source_schema
from stack.engine.plugins.registry import FILE_SOURCE, PLUGINS, STAGE_TYPES_WITHOUT_OUTPUT, EnginePlugin
from stack.engine.relation import Relation
from stack.errors import FusionError, UnsupportedLocallyError, format_unknown_name
from stack.local.input_files import InputFile
from stack.local.typed_input import create_source_from_schema, read_typed_file
from stack.local.workspace import Workspace
from stack.schema.cdap import from_cdap
from stack.schema.staged import build_staged_schema


def resolve_input_files(
    pipeline: CompiledPipeline, graph: PipelineGraph, requested_files: Mapping[str, Path]
) -> dict[str, Path]:
    """Return the input file of each stage that has one: its entry in `requested_files`, or else its sample."""
    stages_with_output = [stage.name for stage in graph.stages if stage.type not in STAGE_TYPES_WITHOUT_OUTPUT]
    for name in requested_files:
        if name not in stages_with_output:
            raise FusionError(
                format_unknown_name("source", name, [source.name for source in pipeline.sources] + stages_with_output)
            )
    files = {source.name: source.sample for source in pipeline.sources if source.sample} | dict(requested_files)
    for source in pipeline.sources:
        if source.name not in files and any(other.name == source.name for other in pipeline.route.sources):
            raise FusionError(
                f"the source '{source.name}' has no sample; pass a file with --input {source.name}=FILE, "
                f"or add a sample at {pipeline.directory / 'samples' / source.name}.csv"
            )
    return files


def create_stage_overrides(
    pipeline: CompiledPipeline,
    graph: PipelineGraph,
    files: Mapping[str, Path],
    input_files: Mapping[str, InputFile],
    skipped_stages: Collection[str],
    workspace: Workspace,
) -> dict[str, EnginePlugin]:
    stages = {stage.name: stage for stage in (*graph.stages, *graph.post_actions)}
    sources = {source.name: source for source in pipeline.sources}
    overrides = {}
    for name, path in files.items():
        if name in input_files:
            overrides[name] = _create_ingest_override(stages[name], input_files[name])
        elif _is_supported_file_source(stages[name]):
            overrides[name] = _create_path_override(workspace.get_uri(path.absolute()))
        else:
            overrides[name] = _create_typed_override(
                stages[name], sources.get(name) or _create_source_for_stage(pipeline, stages[name]), path
            )
    skippable_stages = [name for name, stage in stages.items() if stage.type in STAGE_TYPES_WITHOUT_OUTPUT]
    for name in skipped_stages:
        if name not in skippable_stages:
            raise FusionError(format_unknown_name("sink or action", name, skippable_stages))
        overrides[name] = EnginePlugin(
            _skip_stage, lambda stage_context: None, ignored_properties=frozenset(stages[name].properties)
        )
    return overrides


def format_override_hint(stage: Stage, error: FusionError) -> str:
    """Return a suffix for the message of `error` that names the option which overrides `stage`, if that would help."""
    option = f"--skip '{stage.name}'" if stage.type in STAGE_TYPES_WITHOUT_OUTPUT else f"--input '{stage.name}=FILE'"
    if isinstance(error, UnsupportedLocallyError):
        return f". Use {option} to override the stage."
    return f"; pass a file with {option}" if isinstance(error, MissingTableError) else ""


def _create_ingest_override(stage: Stage, input_file: InputFile) -> EnginePlugin:
    """Return a plugin that streams ingested batches to DuckDB. In the cloud they are staged as Parquet."""
    columns = build_staged_schema(input_file.layout)
    return EnginePlugin(
        lambda stage_context: input_file.create_relation(stage_context.db),
        lambda stage_context: columns,
        ignored_properties=frozenset(stage.properties),
    )


def _is_supported_file_source(stage: Stage) -> bool:
    if PLUGINS.get((stage.plugin, stage.type)) is not FILE_SOURCE:
        return False
    try:
        return "${" in stage.properties.get("format", "") or bool(read_source_schema(stage))
    except UnsupportedLocallyError:
        return False


def _create_path_override(uri: str) -> EnginePlugin:
    """Return a plugin that reads `uri` with the stage's own format properties, exactly as CDAP would."""
    return EnginePlugin(
        lambda stage_context: read_source(stage_context, [uri]),
        FILE_SOURCE.check,
        ignored_properties=frozenset({"path"}),
    )


def _create_source_for_stage(pipeline: CompiledPipeline, stage: Stage) -> CompiledSource:
    schema = pipeline.schemas.get(stage.name) or parse_schema_property(stage.properties)
    if not schema and not stage.studio_schema.startswith("{"):
        raise FusionError(f"stage '{stage.name}' declares no output schema, so a file cannot override it")
    return create_source_from_schema(stage.name, schema or from_cdap(stage.studio_schema))


def _create_typed_override(stage: Stage, source: CompiledSource, path: Path) -> EnginePlugin:
    def read_rows(stage_context: StageContext) -> Relation:
        rows, stage_context.metrics.note = read_typed_file(stage_context.db, source, path)
        return rows

    return EnginePlugin(read_rows, lambda stage_context: source.schema, ignored_properties=frozenset(stage.properties))


def _skip_stage(stage_context: StageContext) -> None:
    stage_context.metrics.note = "skipped"
