"""Compiles sinks. Tables and files are written to a staging location, and published from there."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from fusion_runtime.contract.batch import BatchArgument
from stack.cdap.graph import StageType
from stack.compiler import plugins
from stack.compiler.builder import LINEAGE_COLUMNS, OTHER_INPUT, AlreadyReportedError, PipelineBuilder, StageOutput
from stack.compiler.identifiers import find_column_name_errors, split_gcs_uri
from stack.compiler.macros import expand_with_defaults
from stack.compiler.models import BucketRequirement, TableName, TableRequirement
from stack.compiler.recipes.delimited import build_quoting_directives, build_to_string_directives
from stack.compiler.recipes.directive_builders import build_reject, build_set_column
from stack.compiler.recipes.type_conversion import get_safe_identifier, wrap_with_safe_identifier
from stack.compiler.staged_types import build_rows_sql
from stack.compiler.stages.steps import align_input_schemas, drop_lineage
from stack.compiler.stages.wrangler import add_wrangler_stage
from stack.errors import FusionError
from stack.schema.types import SCALARS, STRING, Column, Schema, Type, get_column_names
from stack.spec.columns import build_declared_schema
from stack.spec.loader import INVALID_PLACEHOLDER
from stack.spec.stages import Sink
from stack.spec.validation import SpecPath


@dataclass(frozen=True)
class TableOutput:
    sink: Sink
    staging_table: TableName
    table: TableName
    schema: Schema
    has_lineage: bool
    optional_fields: Mapping[str, frozenset[int]]  # as in `StageOutput`, for the columns that have any

    @property
    def rows_sql(self) -> str:
        """A FROM-clause item that yields the staged rows in the types of `schema`, with any lineage columns."""
        return build_rows_sql(self.staging_table.sql, self.schema + (LINEAGE_COLUMNS if self.has_lineage else ()))


@dataclass(frozen=True)
class FileOutput:
    stage: str
    staging_uri: str
    destination_uri: str


def add_sink(
    builder: PipelineBuilder, path: SpecPath, sink: Sink, inputs: list[StageOutput]
) -> TableOutput | FileOutput | None:
    if sink.plugin:
        if sink.plugin.name == INVALID_PLACEHOLDER or any(upstream.is_invalid for upstream in inputs):
            raise AlreadyReportedError
        inputs = [drop_lineage(builder, upstream) for upstream in inputs]
        input_schema = builder.get_input_schema_json(inputs) if sink.plugin.same_schema else None
        plugin = plugins.build_raw_plugin(
            sink.plugin, StageType.SINK, build_declared_schema(sink.columns or {}), input_schema
        )
        name, schema = (
            sink.name or builder.generate_unique_name(plugin.name),
            next((upstream.schema for upstream in inputs), None),
        )
        builder.add_stage(name, plugin, [upstream.stage for upstream in inputs], schema)
        return None
    inputs = align_input_schemas(builder, inputs)
    if name_errors := find_column_name_errors(get_column_names(inputs[0].columns)):
        raise FusionError("; ".join(name_errors.values()))
    if sink.table:
        return _add_table_sink(builder, path, sink, builder.parse_table_name(sink.table), inputs)
    return _add_file_sink(builder, sink, inputs)


def _add_table_sink(
    builder: PipelineBuilder, path: SpecPath, sink: Sink, table: TableName, inputs: list[StageOutput]
) -> TableOutput:
    upstream = inputs[0]
    _check_table(builder, path, sink, table, upstream)
    name = sink.name or builder.generate_unique_name(f"to_{table.table}")
    if nullable_keys := [
        key for key in sink.key if key not in upstream.non_null_columns and upstream.get_column(key).nullable
    ]:
        guards = [
            directive
            for key in nullable_keys
            for directive in wrap_with_safe_identifier(
                key, [build_reject(f"{get_safe_identifier(key)} == null", f"the key {key} is empty")]
            )
        ]
        inputs = [add_wrangler_stage(builder, builder.generate_unique_name(f"{name}_key"), guards, inputs, upstream)]

    has_lineage = upstream.has_lineage and sink.mode != "replace"
    staged_schema = upstream.full_schema if has_lineage else upstream.columns
    staging_table = builder.get_staging_table(
        name if sink.name is None else builder.generate_unique_name(f"{name}_rows")
    )
    plugin = plugins.build_staging_sink(builder.target, builder.get_reference_name(name), staging_table, staged_schema)
    builder.add_stage(name, plugin, [input_.stage for input_ in inputs], upstream.full_schema)
    builder.tables.append(
        TableRequirement(
            table,
            "sink",
            tuple(
                replace(column, description=sink.descriptions.get(column.name, column.description))
                for column in upstream.columns
            ),
            mode=sink.mode,
            existing=sink.existing,
            description=sink.description or builder.spec.description,
            partition_by=sink.partition_by,
            partition_unit=sink.partition_unit.upper(),
            cluster_by=tuple(sink.cluster_by),
        )
    )
    optional_fields = {name: indexes for name, indexes in upstream.optional_fields.items() if indexes - OTHER_INPUT}
    return TableOutput(sink, staging_table, table, upstream.columns, has_lineage, optional_fields)


def _check_table(builder: PipelineBuilder, path: SpecPath, sink: Sink, table: TableName, upstream: StageOutput) -> None:
    diagnostic_count = len(builder.spec_file.diagnostics)
    for key, columns in (("key", sink.key), ("cluster_by", sink.cluster_by), ("descriptions", list(sink.descriptions))):
        if len(set(columns)) < len(columns):
            builder.spec_file.report_error((*path, key), f"{key} names a column twice")
        for name in columns:
            with builder.report_errors_at(*path, key):
                kind = upstream.get_column(name).type.kind
                if key != "descriptions" and kind in ("float", "double", "array", "record"):
                    raise FusionError(f"{key} cannot use '{name}', which is {kind}")
                if key == "cluster_by" and kind in ("time", "bytes"):
                    raise FusionError(f"BigQuery cannot cluster by '{name}', which is {kind}")
    with builder.report_errors_at(*path, "partition_by"):
        kind = upstream.get_column(sink.partition_by).type.kind if sink.partition_by else "timestamp"
        if kind not in ("date", "datetime", "timestamp"):
            raise FusionError(f"partition_by needs a date, datetime or timestamp, and '{sink.partition_by}' is {kind}")
        if kind == "date" and sink.partition_unit == "hour":
            raise FusionError("a date cannot be partitioned by the hour")
    with builder.report_errors_at(*path, "table"):
        if table.project != builder.target.project and not sink.existing:
            raise FusionError("a table in another project needs 'existing: dataset' or 'existing: table'")
        if table.dataset in (builder.target.control_dataset, builder.target.staging_dataset):
            raise FusionError(f"the dataset '{table.dataset}' is reserved for the stack")
        if any(requirement.name == table and requirement.role == "sink" for requirement in builder.tables):
            raise FusionError(f"two sinks write {table}; list both inputs in the 'from' of one sink")
    if len(builder.spec_file.diagnostics) > diagnostic_count:
        raise AlreadyReportedError


def _add_file_sink(builder: PipelineBuilder, sink: Sink, inputs: list[StageOutput]) -> FileOutput:
    upstream = inputs[0]
    bucket, path = split_gcs_uri(sink.files or "", builder.target.output_bucket)
    if bucket == builder.target.upload_bucket:
        raise FusionError("files written to the upload bucket would trigger further runs")
    if any(character in expand_with_defaults(path, builder.spec.arguments) for character in "*?[]{}\\"):
        raise FusionError("'files' must be a directory, not a pattern")
    if (destination := f"gs://{bucket}/{path.rstrip('/')}") in builder.output_prefixes:
        raise FusionError(f"two sinks write '{sink.files}', and one's files would replace the other's")
    builder.output_prefixes.add(destination)
    name = sink.name or builder.generate_unique_name(f"to_{path.rstrip('/').rpartition('/')[2]}")
    schema = upstream.columns
    if sink.format != "parquet":
        # Both text formats would write dates as numbers, and CSV is written with no quoting at all.
        schema, directives = _plan_text_conversion(upstream.columns, sink)
        if directives:
            text_output = StageOutput(upstream.stage, schema, upstream.primary_source)
            inputs = [
                add_wrangler_stage(
                    builder,
                    builder.generate_unique_name(f"{name}_text"),
                    directives,
                    inputs,
                    text_output,
                    can_reject=False,
                )
            ]
    directory_name = builder.generate_unique_name(f"{name}_files")
    staging_uri = f"gs://{builder.target.temporary_bucket}/attempts/{BatchArgument.ATTEMPT.macro}/{builder.name}/{directory_name}/"
    plugin = plugins.build_file_sink(
        builder.target, builder.get_reference_name(name), staging_uri, schema, sink.format, sink.delimiter
    )
    builder.add_stage(name, plugin, [drop_lineage(builder, upstream).stage for upstream in inputs], schema)
    builder.buckets.append(BucketRequirement(bucket, "pipeline", "write", f"{builder.name} writes {path}"))
    return FileOutput(name, staging_uri, f"{destination}/{BatchArgument.DAY.macro}/{BatchArgument.BATCH.macro}/")


def _plan_text_conversion(schema: Schema, sink: Sink) -> tuple[Schema, list[str]]:
    if sink.format == "json":
        for column in schema:
            if column.type.items and _is_logical_type(column.type.items):
                raise FusionError(
                    f"JSON would store '{column.name}' of type {column.type} as raw numbers; "
                    "convert its values to strings first, or use parquet"
                )
        logical_columns = tuple(column for column in schema if _is_logical_type(column.type))
        return tuple(
            Column(field.name, STRING) if field in logical_columns else field for field in schema
        ), build_to_string_directives(logical_columns)
    for column in schema:
        if column.type.kind not in SCALARS or column.type.kind == "bytes":
            raise FusionError(f"CSV cannot store '{column.name}' of type {column.type}; use json or parquet")
    directives = build_quoting_directives(schema, sink.delimiter)
    if len(schema) == 1:
        # In a single-column file, null would be an empty line, which readers skip.
        cell = get_safe_identifier(schema[0].name)
        directives += wrap_with_safe_identifier(
            schema[0].name, [build_set_column(cell, f"""{cell} == null ? '""' : {cell}""")]
        )
    return tuple(Column(column.name, STRING) for column in schema), directives


def _is_logical_type(type_: Type) -> bool:
    return type_.kind in SCALARS and SCALARS[type_.kind].cdap_logical is not None
