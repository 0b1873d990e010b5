"""Compiles sources, each with the Wrangler stage that converts its types."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fusion_runtime.contract.batch import ARGUMENT_PREFIX
from fusion_runtime.contract.pipeline_config import IngestSource
from fusion_runtime.contract.staged_schema import (
    FILE_COLUMN,
    MALFORMED_COLUMN,
    RECORD_COLUMN,
    UPLOAD_COLUMN,
    FileLayout,
    get_staged_argument_name,
)
from stack.cdap.graph import StageType
from stack.cdap.macros import list_macro_names
from stack.cdap.properties import parse_schema_property
from stack.cdap.schemas import list_table_source_defects
from stack.compiler import plugins
from stack.compiler.builder import AlreadyReportedError, PipelineBuilder, StageOutput
from stack.compiler.identifiers import find_column_name_errors, split_gcs_uri
from stack.compiler.layout import build_layout
from stack.compiler.macros import expand_with_defaults
from stack.compiler.models import BucketRequirement, CompiledSource, TableRequirement
from stack.compiler.recipes.delimited import MALFORMED_RULE, build_split_directives, build_to_string_directives
from stack.compiler.recipes.directive_builders import build_drop, build_reject
from stack.compiler.recipes.type_conversion import build_conversion_directives
from stack.compiler.stages.direct import (
    LINE_SCHEMA,
    MARKED_LINE_SCHEMA,
    REJECT_FRAGMENTS,
    add_format_checks,
    add_line_stages,
)
from stack.compiler.stages.record_order import needs_record_order
from stack.compiler.stages.snapshots import add_snapshot_actions, build_rescale_directives, get_snapshot_schema
from stack.compiler.stages.wrangler import add_wrangler_stage, compile_wrangle_steps
from stack.errors import FusionError
from stack.schema.staged import build_staged_schema
from stack.schema.types import Schema
from stack.spec.columns import build_declared_schema, get_sensitive_names
from stack.spec.loader import INVALID_PLACEHOLDER
from stack.spec.stages import (
    AnySource,
    FileSource,
    PluginSource,
    RecipeStep,
    SheetSource,
    Source,
    TableSource,
    UploadSource,
)
from stack.spec.validation import SpecPath

_REJECT_MALFORMED = build_reject(f"{MALFORMED_COLUMN} != null", MALFORMED_RULE)
_NO_TRIM = {"trim": False}


def build_ingest_source(builder: PipelineBuilder, name: str, source: AnySource) -> IngestSource | None:
    """Build the function's ingestion config for `source`, or return None if the function does not read it."""
    layout = build_layout(source)
    match source:
        case SheetSource():
            return IngestSource(name, "sheet", source.sheet, layout, source.tab)
        case UploadSource():
            if "://" in source.upload:
                raise FusionError("'upload' is a pattern in the stack's own bucket; for another bucket, use 'file'")
            return IngestSource(name, "upload", _parse_pattern(source.upload, builder)[1], layout)
        case FileSource(direct=False):
            bucket, pattern = _parse_pattern(source.file, builder)
            builder.buckets.append(BucketRequirement(bucket, "function", "read", f"{builder.name} ingests {name}"))
            return IngestSource(name, "file", f"gs://{bucket}/{pattern}", layout)
        case FileSource() if _is_appended_directly(builder, name):
            return _build_direct_ingest_source(builder, name, source.file, layout)
    return None


def _is_appended_directly(builder: PipelineBuilder, name: str) -> bool:
    """Return whether the direct source `name` is the main source of a pipeline that appends."""
    is_main = name == next(iter(builder.spec.sources)) and not builder.spec.upload_names
    return is_main and any(sink.mode == "append" for sink in builder.spec.sinks)


def _build_direct_ingest_source(builder: PipelineBuilder, name: str, location: str, layout: FileLayout) -> IngestSource:
    if any(sink.mode in ("replace", "upsert") for sink in builder.spec.sinks):
        raise FusionError(
            "a direct source that is appended reads only new objects, so it cannot also feed a sink in mode replace "
            "or upsert; move that sink to a separate pipeline"
        )
    bucket, pattern = split_gcs_uri(location, builder.target.upload_bucket)
    if re.search(r"[][{}]", re.sub(r"\$\{[\w.-]+\}", "", location)) or any(
        macro.startswith(ARGUMENT_PREFIX) for macro in list_macro_names(location)
    ):
        raise FusionError(
            "a direct source that is appended takes only '*', '?' and the spec's arguments in 'file'; "
            "each object is appended once, so the pattern need not select the new ones"
        )
    builder.buckets.append(BucketRequirement(bucket, "function", "read", f"{builder.name} stages {name}"))
    return IngestSource(name, "direct", f"gs://{bucket}/{pattern}", layout)


def add_source(
    builder: PipelineBuilder, name: str, source: AnySource, leading_steps: Sequence[tuple[SpecPath, RecipeStep]]
) -> StageOutput:
    """Add the stages of `source`. `leading_steps` share its type-conversion stage."""
    sensitive_columns = get_sensitive_names(source.columns) | builder.spec_file.inherited_sensitive_columns.get(
        name, frozenset()
    )
    builder.sensitive_columns |= sensitive_columns
    if isinstance(source, PluginSource):
        return _add_raw_source(builder, name, source, sensitive_columns)
    if not source.columns:
        raise FusionError("declare the source's 'columns'; `fusion init --from FILE` infers them")
    conversion_directives = _build_conversion_directives(builder, name, source)
    # All columns are nullable: for a null in any other, Wrangler fails the row with no rule to report.
    schema = tuple(replace(column, nullable=True) for column in build_declared_schema(source.columns))
    typed_output = StageOutput(name, schema, name, sensitive_columns=sensitive_columns)
    if isinstance(source, TableSource):
        decimal_columns = tuple(column for column in schema if column.type.kind == "decimal")
        _register_source(
            builder,
            name,
            source,
            get_snapshot_schema(schema),
            conversion_directives + build_to_string_directives(decimal_columns),
        )
        return _add_table_source(builder, source, typed_output)

    required_columns = frozenset(column for column, column_spec in source.columns.items() if column_spec.required)
    _register_source(builder, name, source, schema, conversion_directives)
    if source.kind == "direct":
        text_output = _add_direct_source(builder, name, source)
        read_directives = [REJECT_FRAGMENTS, *build_split_directives(source.columns, source.delimiter)]
        builder.sensitive_columns |= {"body"} if sensitive_columns else set()
    else:
        text_output, modes = _add_staged_source(builder, name, source), {sink.mode for sink in builder.spec.sinks}
        # An upsert orders rows by lineage. An append beside a replace uses it to skip a pattern's duplicate files.
        has_lineage = "upsert" in modes or (source.kind == "file" and modes >= {"append", "replace"})
        has_lineage |= builder.publishes and needs_record_order(builder.spec)
        read_directives = [
            _REJECT_MALFORMED,
            build_drop(FILE_COLUMN, MALFORMED_COLUMN, *(() if has_lineage else (UPLOAD_COLUMN, RECORD_COLUMN))),
        ]
        optional_columns = [
            (index, column_name)
            for index, column_name in enumerate(source.columns)
            if source.columns[column_name].optional
        ]
        optional_fields = {
            column_name: frozenset([index]) for index, column_name in optional_columns if name == builder.main_source
        }
        spans_files = source.kind == "file" and bool(re.search(r"[*?]|/$", source.location))
        typed_output = replace(
            typed_output, has_lineage=has_lineage, spans_files=spans_files, optional_fields=optional_fields
        )
        builder.sensitive_columns |= {MALFORMED_COLUMN} if sensitive_columns else set()
    step_directives, output = compile_wrangle_steps(
        builder, replace(typed_output, non_null_columns=required_columns), leading_steps
    )
    stage = (leading_steps[-1][1].name if leading_steps else None) or builder.generate_unique_name(f"{name}_typed")
    return add_wrangler_stage(
        builder, stage, read_directives + conversion_directives + step_directives, [text_output], output
    )


def _build_conversion_directives(builder: PipelineBuilder, name: str, source: Source) -> list[str]:
    directives: list[str] = []
    is_text = source.format == "text"
    name_errors = find_column_name_errors(source.columns)
    for column, message in name_errors.items():
        builder.spec_file.report_error(("sources", name, "columns", column), message)
    for column, column_spec in source.columns.items():
        with builder.report_errors_at("sources", name, "columns", column):
            # The user's recipe parses a line of text, so its whitespace is preserved.
            directives += build_conversion_directives(
                column, column_spec.model_copy(update=_NO_TRIM) if is_text else column_spec
            )
    if is_text and [column_spec.type for column_spec in source.columns.values()] != ["string"]:
        builder.spec_file.report_error(
            ("sources", name, "format"), "a text source has one string column, such as 'body: string'"
        )
    if name_errors:
        raise AlreadyReportedError
    return directives


def _parse_pattern(location: str, builder: PipelineBuilder) -> tuple[str, str]:
    if "${" in location:
        raise FusionError("a pattern cannot contain a macro; for a path that differs by stack, use 'stacks'")
    bucket, path = split_gcs_uri(location, builder.target.upload_bucket)
    return bucket, f"{path}*" if path.endswith("/") else path


def _register_source(
    builder: PipelineBuilder, name: str, source: Source, schema: Schema, conversion_directives: list[str]
) -> None:
    directives = (
        _REJECT_MALFORMED,
        build_drop(UPLOAD_COLUMN, FILE_COLUMN, RECORD_COLUMN, MALFORMED_COLUMN),
        *conversion_directives,
    )
    builder.sources.append(
        CompiledSource(name, source.kind, schema, build_layout(source), directives, _find_sample(builder, name, source))
    )


def _find_sample(builder: PipelineBuilder, name: str, source: Source) -> Path | None:
    key, relative_path = "sample", source.sample
    if isinstance(source, TableSource) and source.fill_from:
        key, relative_path = "fill_from", source.fill_from
    if not relative_path:
        return next(
            (path for path in sorted((builder.directory / "samples").glob("*")) if _strip_extensions(path) == name),
            None,
        )
    if not (builder.directory / relative_path).is_file():
        builder.spec_file.report_error(("sources", name, key), f"there is no file '{relative_path}' beside the spec")
    return builder.directory / relative_path


def _strip_extensions(path: Path) -> str:
    return path.name.partition(".")[0]


def _add_source_stage(builder: PipelineBuilder, name: str, plugin: plugins.PluginConfig, schema: Schema | None) -> None:
    """Add the stage after the last snapshot action, so that CDAP plans all sources as one Spark phase."""
    builder.add_stage(name, plugin, list(add_snapshot_actions(builder).values())[-1:], schema)


def _add_staged_source(builder: PipelineBuilder, name: str, source: Source) -> StageOutput:
    schema = build_staged_schema(build_layout(source))
    path = f"${{{get_staged_argument_name(name, build_layout(source))}}}"
    _add_source_stage(
        builder,
        name,
        plugins.build_parquet_source(builder.target, builder.get_reference_name(name), path, schema),
        schema,
    )
    return StageOutput(name, schema, name)


def _add_direct_source(builder: PipelineBuilder, name: str, source: Source) -> StageOutput:
    if source.format != "delimited" or source.encoding != "utf-8" or any(c.optional for c in source.columns.values()):
        raise FusionError("direct mode reads delimited UTF-8 text that has every column; otherwise use a raw source")
    bucket, path = split_gcs_uri(source.location, builder.target.upload_bucket)
    expand_with_defaults(path, builder.spec.arguments)  # raises for an undeclared argument
    uri = f"gs://{bucket}/{path}"
    if name == builder.main_source:
        uri = f"${{{get_staged_argument_name(name, build_layout(source))}}}"
    else:
        builder.buckets.append(BucketRequirement(bucket, "pipeline", "read", f"{builder.name} reads {name}"))
    _add_source_stage(
        builder,
        name,
        plugins.build_text_source(builder.target, builder.get_reference_name(name), uri, LINE_SCHEMA),
        LINE_SCHEMA,
    )
    lines_stage = add_line_stages(builder, name, source)
    if builder.publishes:
        add_format_checks(builder, name, source)
    return StageOutput(lines_stage, MARKED_LINE_SCHEMA, name)


def _add_table_source(builder: PipelineBuilder, source: TableSource, output: StageOutput) -> StageOutput:
    name, table = output.stage, builder.parse_table_name(source.table)
    if not source.is_lookup:
        builder.tables.append(TableRequirement(table, "source", output.columns))
    elif table.project != builder.target.project:
        raise FusionError("the stack creates a lookup table, so it must be in the stack's own project")
    else:
        filled_by = name if source.fill_from else None
        builder.tables.append(
            TableRequirement(table, "lookup", output.columns, query=source.query, filled_by=filled_by)
        )
    for column in output.columns:
        if column.type.kind in ("int", "float"):
            wider_type = "long" if column.type.kind == "int" else "double"
            builder.spec_file.report_error(
                ("sources", name, "columns", column.name),
                f"BigQuery returns this column as a {wider_type}; declare that type",
            )
    snapshot, schema = add_snapshot_actions(builder).get(name), get_snapshot_schema(output.columns)
    table = builder.get_staging_table(snapshot) if snapshot else table
    _add_source_stage(
        builder,
        name,
        plugins.build_table_source(builder.target, builder.get_reference_name(name), table, schema),
        schema,
    )
    if not snapshot:
        return output
    directives = build_rescale_directives(output.columns)
    return add_wrangler_stage(
        builder, builder.generate_unique_name(f"{name}_typed"), directives, [replace(output, schema=schema)], output
    )


def _add_raw_source(
    builder: PipelineBuilder, name: str, source: PluginSource, sensitive_columns: frozenset[str]
) -> StageOutput:
    if source.plugin.name == INVALID_PLACEHOLDER:
        raise AlreadyReportedError
    plugin = plugins.build_raw_plugin(source.plugin, StageType.SOURCE, build_declared_schema(source.columns))
    schema = build_declared_schema(source.columns) or parse_schema_property(plugin.properties)
    if builder.publishes and plugin.name == "BigQueryTable" and (defects := list_table_source_defects(schema or ())):
        raise FusionError(
            f"in a raw BigQueryTable source, {'; '.join(defects)}; write 'table: DATASET.TABLE' instead of 'plugin', "
            "with a 'query' for any filter"
        )
    _add_source_stage(builder, name, plugin, schema)
    if source.columns:
        # These directives convert only a local file that overrides the stage. A raw stage's columns may have any name.
        columns = {column: column_spec.model_copy(update=_NO_TRIM) for column, column_spec in source.columns.items()}
        conversion_directives = [
            directive
            for column, column_spec in columns.items()
            for directive in build_conversion_directives(column, column_spec)
        ]
        _register_source(builder, name, source, build_declared_schema(source.columns), conversion_directives)
    return StageOutput(name, schema, name, sensitive_columns=sensitive_columns)
