"""Compiles one spec."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from fusion_runtime.contract.pipeline_config import IngestSource, PipelineConfig
from stack.cdap.macros import list_macro_names
from stack.compiler.builder import PipelineBuilder, StageOutput
from stack.compiler.cdap_json import build_document
from stack.compiler.macros import DISPATCH_PREFIXES, list_user_arguments
from stack.compiler.models import CompiledPipeline, CompileTarget
from stack.compiler.publish.config import PublishConfig
from stack.compiler.spec_checks import check_report, check_settings
from stack.compiler.stage_graph import MISSING_INPUT, StageGraph, check_connected, resolve_inputs
from stack.compiler.stages.actions import add_actions
from stack.compiler.stages.error_edges import add_error_edges, add_lookup_counts, add_row_counts
from stack.compiler.stages.sinks import FileOutput, TableOutput, add_sink
from stack.compiler.stages.sources import add_source, build_ingest_source
from stack.compiler.stages.steps import add_step
from stack.errors import FusionError, SpecValidationError
from stack.spec.base import parse_duration_seconds
from stack.spec.loader import SpecFile
from stack.spec.pipeline import Spec
from stack.spec.stages import (
    INGESTED_KINDS,
    FilterStep,
    Join,
    JoinStep,
    PluginStep,
    RecipeStep,
    SelectStep,
    WrangleStep,
)
from stack.spec.validation import SpecPath
lazy from stack.cdap.cron import convert_cron_to_cdap

_INVALID_OUTPUT = StageOutput("", None, "", is_invalid=True)


def compile_spec(
    name: str, directory: Path, spec_file: SpecFile, target: CompileTarget, shares_tables: bool = False
) -> CompiledPipeline:
    """Compile `spec_file`, which has the stack's overrides applied. Raise `SpecValidationError` with every error."""
    builder = PipelineBuilder(name, directory, spec_file, target)
    graph = resolve_inputs(builder)
    check_settings(builder)
    runtime_config = _build_runtime_config(builder, shares_tables)
    builder.main_source = runtime_config.sources[0].name if runtime_config.sources else ""
    if builder.spec.dataprep:
        _check_dataprep(builder, runtime_config)
    else:
        _add_stages(builder, graph, runtime_config, shares_tables)
    if spec_file.diagnostics:
        raise SpecValidationError(spec_file.diagnostics)

    runtime_config = replace(runtime_config, undeclared_arguments=_list_undeclared_arguments(builder))
    cdap_schedule = None
    if builder.spec.schedule and not builder.spec.dataprep and _can_run_without_dispatch(builder):
        cdap_schedule = convert_cron_to_cdap(builder.spec.schedule)
    return CompiledPipeline(
        name,
        directory,
        builder.spec,
        None if builder.spec.dataprep else build_document(builder, cdap_schedule),
        replace(
            runtime_config,
            has_sensitive=bool(builder.sensitive_columns),
            schedule="" if cdap_schedule else runtime_config.schedule,
        ),
        tuple(sorted(builder.sources, key=lambda source: source.kind != "upload")),
        tuple(builder.tables),
        tuple(builder.buckets),
        {name: stage.schema for name, stage in builder.stages.items() if stage.schema},
        frozenset(builder.sensitive_columns),
        spec_stages=builder.spec_stages,
        publish_stage=builder.publish_stage,
        format_check_stages=frozenset(builder.format_check_stages),
    )


def _add_stages(
    builder: PipelineBuilder, graph: StageGraph, runtime_config: PipelineConfig, shares_tables: bool
) -> None:
    spec = builder.spec
    has_raw_steps = any(isinstance(step, PluginStep) for step in spec.steps)
    if not spec.sinks and not spec.actions and not has_raw_steps and not builder.spec_file.diagnostics:
        builder.spec_file.report_error((), "the pipeline writes nothing; add 'sinks'")
    stage_outputs: dict[SpecPath, StageOutput] = {MISSING_INPUT: _INVALID_OUTPUT}
    for name, source in spec.sources.items():
        leading_steps = (
            _find_leading_steps(spec, graph, ("sources", name)) if source.kind in (*INGESTED_KINDS, "direct") else []
        )
        paths = [("sources", name), *(path for path, _ in leading_steps)]
        stage_outputs |= dict.fromkeys(paths, _INVALID_OUTPUT)
        with builder.report_errors_at(*paths[-1]):
            stage_outputs[paths[-1]] = add_source(builder, name, source, leading_steps)
    for index, step in enumerate(spec.steps):
        if (path := ("steps", index)) not in stage_outputs:
            stage_outputs[path] = _INVALID_OUTPUT
            with builder.enter_stage(path, step.ports):
                stage_outputs[path] = add_step(
                    builder, path, step, [stage_outputs[source] for source in graph.inputs[path]]
                )
    builder.sensitive_columns.update(*(stage_output.sensitive_columns for stage_output in stage_outputs.values()))
    outputs = []
    for index, sink in enumerate(spec.sinks):
        with builder.enter_stage(path := ("sinks", index), sink.ports):
            outputs.append(
                output := add_sink(builder, path, sink, [stage_outputs[source] for source in graph.inputs[path]])
            )
            if isinstance(output, TableOutput) and sink.mode == "append" and not output.has_lineage:
                _check_append_without_lineage(runtime_config)
    check_report(builder)
    builder.spec_stages = tuple(builder.stages)

    file_outputs = [output for output in outputs if isinstance(output, FileOutput)]
    with builder.report_errors_at():
        rejects = add_error_edges(builder)
        publish_config = None
        if builder.publishes:
            tables = [output for output in outputs if isinstance(output, TableOutput)]
            row_counts, lookup_counts = add_row_counts(builder), add_lookup_counts(builder)
            publish_config = PublishConfig(
                runtime_config, builder.target, spec.rejects, tables, rejects, row_counts, lookup_counts, shares_tables
            )
        add_actions(builder, publish_config, file_outputs)
        if not builder.spec_file.diagnostics:
            check_connected(builder)


def _check_append_without_lineage(runtime_config: PipelineConfig) -> None:
    """Raise `FusionError` if rows with no upload id would be appended again for each new matching file."""
    for ingest_source in runtime_config.sources[:1]:
        if (
            ingest_source.kind == "file"
            and runtime_config.appends
            and not runtime_config.skips_duplicates
            and {"*", "?"} & set(ingest_source.location)
        ):
            raise FusionError(
                "mode 'append' would add the aggregated rows of earlier files again, because a replace or upsert sink "
                f"makes every run read all files of source '{ingest_source.name}'; "
                f"move this sink to its own pipeline, or "
                "make the source an 'upload'"
            )


def _find_leading_steps(spec: Spec, graph: StageGraph, path: SpecPath) -> list[tuple[SpecPath, RecipeStep]]:
    """Return the recipe steps that are the only consumers of the source at `path`.

    They share its type-conversion stage, so that their rejects contain the original cells.
    """
    leading_steps: list[tuple[SpecPath, RecipeStep]] = []
    while len(consumers := graph.consumers[path]) == 1 and graph.inputs[consumers[0]] == [path]:
        path = consumers[0]
        section, index = path
        match step := spec.steps[int(index)] if section == "steps" else None:
            case FilterStep():
                leading_steps.append((path, step))
            case WrangleStep(on_error=None):
                leading_steps.append((path, step))
                if step.columns:
                    break
            case _:
                break
    return leading_steps


def _build_runtime_config(builder: PipelineBuilder, shares_tables: bool) -> PipelineConfig:
    spec = builder.spec
    ingest_sources: list[IngestSource] = []
    for name, source in sorted(spec.sources.items(), key=lambda item: item[1].kind != "upload"):
        with builder.report_errors_at("sources", name, source.key):
            ingest_sources += filter(None, [build_ingest_source(builder, name, source)])
    modes = {sink.mode for sink in spec.sinks}
    # If the first source is a table, an unchanged file does not imply unchanged rows.
    has_main_file = bool(ingest_sources) and (
        ingest_sources[0].kind == "upload" or ingest_sources[0].name == next(iter(spec.sources))
    )
    # A raw stage may have written half of its rows when a run fails.
    is_idempotent = builder.publishes and not any(
        [sink.plugin for sink in spec.sinks] + [action.plugin for action in spec.actions]
    )
    return PipelineConfig(
        builder.name,
        tuple(ingest_sources),
        batching=_select_batching(spec),
        appends="append" in modes and has_main_file,
        replaces="replace" in modes,
        upserts="upsert" in modes,
        can_rebuild=not shares_tables and not any(sink.existing == "table" for sink in spec.sinks),
        publishes=builder.publishes,
        has_post_publish_steps=any(sink.files for sink in spec.sinks)
        or any(action.when == "after" for action in spec.actions),
        writes_directories=any(sink.files for sink in spec.sinks),
        arguments=tuple(spec.arguments.items()),
        schedule=spec.schedule or "",
        time_zone=spec.time_zone,
        after=tuple(spec.after),
        timeout_seconds=parse_duration_seconds(spec.timeout),
        max_attempts=spec.attempts or (3 if is_idempotent else 1),
        expect_upload_seconds=parse_duration_seconds(spec.expect_upload) if spec.expect_upload else 0,
        dataprep_recipe=spec.dataprep.recipe if spec.dataprep else 0,
    )


def _list_undeclared_arguments(builder: PipelineBuilder) -> tuple[str, ...]:
    spec = builder.spec
    used_arguments = list_user_arguments([*plugin.properties.values() for plugin in spec.raw_plugins.values()])
    return tuple(name for name in used_arguments if name not in spec.arguments)


def _select_batching(spec: Spec) -> Literal["newest", "all", "each"]:
    modes = {sink.mode for sink in spec.sinks}
    if modes == {"replace"}:
        return "newest"
    is_row_wise = all(
        isinstance(step, WrangleStep | FilterStep | SelectStep)
        or (isinstance(step, JoinStep) and _is_lookup_join(spec, step.join))
        for step in spec.steps
    )
    has_only_managed_sinks = spec.sinks and not any(sink.plugin for sink in spec.sinks)
    return "all" if has_only_managed_sinks and "replace" not in modes and is_row_wise else "each"


def _is_lookup_join(spec: Spec, join: Join) -> bool:
    """Return whether each uploaded row is joined only to side inputs, and unmatched side rows are dropped."""
    sides = [spec.sources.get(name) for name in join.keys[0]]
    side_flags = [source is not None and source.kind != "upload" for source in sides]
    return side_flags.count(False) == 1 and (join.type == "inner" or (join.type == "left" and not side_flags[0]))


def _can_run_without_dispatch(builder: PipelineBuilder) -> bool:
    values = (*stage.plugin.properties.values() for stage in builder.stages.values())
    needs_dispatch = any(name.startswith(DISPATCH_PREFIXES) for value in values for name in list_macro_names(value))
    return not needs_dispatch and builder.spec.time_zone == "UTC"


def _check_dataprep(builder: PipelineBuilder, runtime_config: PipelineConfig) -> None:
    spec = builder.spec
    with builder.report_errors_at("dataprep"):
        if [ingest_source.kind for ingest_source in runtime_config.sources] != ["upload"] or len(spec.sources) != 1:
            raise FusionError("a Dataprep pipeline has one source, an 'upload'")
    for key in ("steps", "sinks", "actions", "report", "schedule", "after"):
        if getattr(spec, key):
            builder.spec_file.report_error(
                (key,), f"a Dataprep pipeline has no '{key}': its recipe processes each upload"
            )
