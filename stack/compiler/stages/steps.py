"""Compiles each step to a core plugin or a Wrangler stage."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from stack.cdap.aggregates import list_aggregate_defects
from stack.cdap.graph import StageType
from stack.cdap.schemas import infer_output_schema
from stack.compiler import plugins
from stack.compiler.builder import LINEAGE_COLUMNS, OTHER_INPUT, AlreadyReportedError, PipelineBuilder, StageOutput
from stack.compiler.identifiers import check_column_name
from stack.compiler.macros import expand_with_defaults
from stack.compiler.plugins import PluginConfig
from stack.compiler.stages.record_order import add_record_selector
from stack.compiler.stages.wrangler import add_wrangler_stage, compile_wrangle_steps, make_columns_nullable
from stack.errors import FusionError
from stack.schema.types import Schema, get_column_names
from stack.spec.columns import build_declared_schema, get_sensitive_names
from stack.spec.loader import INVALID_PLACEHOLDER
from stack.spec.stages import (
    AnyStep,
    DeduplicateStep,
    DistinctStep,
    FilterStep,
    GroupByStep,
    JoinStep,
    PluginStep,
    RecipeStep,
    SelectStep,
    UnionStep,
    WrangleStep,
)
from stack.spec.validation import SpecPath
lazy from stack.compiler.stages.group_by import add_group_by
lazy from stack.compiler.stages.join import add_join

# These never move a value to another column. An error's message may quote one, so ErrorCollector is not among them.
_VALUE_PRESERVING_PLUGINS = ("Deduplicate", "Distinct")


def add_step(builder: PipelineBuilder, path: SpecPath, step: AnyStep, inputs: list[StageOutput]) -> StageOutput:
    name = step.name or builder.generate_unique_name(step.plugin.name if isinstance(step, PluginStep) else step.key)
    if not isinstance(step, JoinStep | PluginStep):
        inputs = align_input_schemas(builder, inputs)
    match step:
        case JoinStep():
            return add_join(builder, (*path, "join"), name, step.join, inputs)
        case PluginStep():
            return _add_raw_step(builder, name, step, inputs)
        case WrangleStep() | FilterStep():
            return _add_recipe_step(builder, path, name, step, inputs)
        case UnionStep():
            return _add_stage(
                builder, name, plugins.build_projection(get_column_names(inputs[0].full_schema)), inputs, inputs[0]
            )
        case SelectStep():
            return _add_select(builder, path, name, step, inputs)
        case DistinctStep():
            return _add_distinct(builder, path, name, step, inputs)
        case DeduplicateStep():
            return _add_deduplicate(builder, path, name, step, inputs)
        case GroupByStep():
            return add_group_by(builder, path, name, step, inputs)


def align_input_schemas(builder: PipelineBuilder, inputs: list[StageOutput]) -> list[StageOutput]:
    """Align `inputs` to one schema, which CDAP requires. The first result has the merged properties of all."""
    if len(inputs) == 1:
        return inputs
    if not all(upstream.has_lineage for upstream in inputs):
        inputs = [drop_lineage(builder, upstream) for upstream in inputs]
    _check_same_columns(inputs)
    if len({tuple((column.name, column.nullable) for column in upstream.columns) for upstream in inputs}) > 1:
        inputs = [make_columns_nullable(builder, upstream, get_column_names(inputs[0].columns)) for upstream in inputs]
    merged_input = replace(
        inputs[0],
        primary_source=builder.select_primary_source(inputs),
        spans_files=any(
            upstream.spans_files or upstream.primary_source != inputs[0].primary_source for upstream in inputs
        ),
        non_null_columns=frozenset.intersection(*(upstream.non_null_columns for upstream in inputs)),
        sensitive_columns=frozenset.union(*(upstream.sensitive_columns for upstream in inputs)),
        optional_fields={
            name: frozenset.union(*(upstream.get_optional_fields([name]) for upstream in inputs))
            for name in get_column_names(inputs[0].columns)
        },
    )
    return [merged_input, *inputs[1:]]


def _check_same_columns(inputs: list[StageOutput]) -> None:
    first_types, *other_inputs = ({column.name: str(column.type) for column in upstream.columns} for upstream in inputs)
    for input_number, other_types in enumerate(other_inputs, 2):
        if differences := [
            f"'{name}' is {first_types.get(name, 'missing')} in input 1 and {other_types.get(name, 'missing')} in "
            f"input {input_number}"
            for name in first_types | other_types
            if first_types.get(name) != other_types.get(name)
        ]:
            raise FusionError(f"the inputs must have the same columns, but {'; '.join(differences)}")


def drop_lineage(builder: PipelineBuilder, upstream: StageOutput) -> StageOutput:
    if not upstream.has_lineage:
        return upstream
    name = builder.generate_unique_name(f"{upstream.stage}_columns")
    builder.add_stage(
        name, plugins.build_projection(get_column_names(upstream.columns)), [upstream.stage], upstream.columns
    )
    return replace(upstream, stage=name, has_lineage=False)


def _add_stage(
    builder: PipelineBuilder, name: str, plugin: PluginConfig, inputs: Sequence[StageOutput], output: StageOutput
) -> StageOutput:
    builder.add_stage(name, plugin, [upstream.stage for upstream in inputs], output.full_schema)
    return replace(output, stage=name)


def _infer_schema(plugin: PluginConfig, upstream: StageOutput) -> Schema | None:
    return infer_output_schema(plugin.name, plugin.type, plugin.properties, {upstream.stage: upstream.columns})


def _add_recipe_step(
    builder: PipelineBuilder, path: SpecPath, name: str, step: RecipeStep, inputs: list[StageOutput]
) -> StageOutput:
    directives, output = compile_wrangle_steps(builder, inputs[0], [(path, step)])
    if isinstance(step, FilterStep) or not step.on_error:
        return add_wrangler_stage(builder, name, directives, inputs, output)
    if step.on_error == "send-to-error-port" and builder.publishes and not _has_error_collector(builder, name):
        raise FusionError("no ErrorCollector reads this step, so its rejects would be lost; remove 'on_error'")
    return _add_stage(
        builder, name, plugins.build_wrangler(directives, output.full_schema, step.on_error), inputs, output
    )


def _has_error_collector(builder: PipelineBuilder, name: str) -> bool:
    return any(
        step.inputs is None or name in step.inputs
        for step in builder.spec.steps
        if isinstance(step, PluginStep) and plugins.get_plugin_type(step.plugin, "") == StageType.ERROR_TRANSFORM
    )


def _add_select(
    builder: PipelineBuilder, path: SpecPath, name: str, step: SelectStep, inputs: list[StageOutput]
) -> StageOutput:
    upstream = inputs[0]
    items = (re.split(r"\s+as\s+", item.strip(), maxsplit=1) for item in step.select)
    pairs = [(parts[0], parts[-1]) for parts in items]
    builder.require_columns(upstream, (*path, "select"), [old_name for old_name, _ in pairs])
    if not pairs or len(dict(pairs)) < len(pairs):
        raise FusionError("select needs at least one column, and no duplicates")
    for index, (_, new_name) in enumerate(pairs):
        check_column_name(new_name, (earlier_name for _, earlier_name in pairs[:index]))
    new_names = {old_name: new_name for old_name, new_name in pairs if old_name != new_name}
    output = replace(
        upstream,
        schema=tuple(replace(upstream.get_column(old_name), name=new_name) for old_name, new_name in pairs),
        non_null_columns=frozenset(new_name for old_name, new_name in pairs if old_name in upstream.non_null_columns),
        sensitive_columns=frozenset(new_name for old_name, new_name in pairs if old_name in upstream.sensitive_columns),
        optional_fields={new_name: upstream.get_optional_fields([old_name]) for old_name, new_name in pairs},
    )
    kept_names = [old_name for old_name, _ in pairs]
    plugin = plugins.build_projection(
        kept_names + get_column_names(LINEAGE_COLUMNS if upstream.has_lineage else ()), new_names
    )
    if kept_names == [column for column in get_column_names(upstream.columns) if column in kept_names]:
        return _add_stage(builder, name, plugin, inputs, output)
    # Projection preserves the input's column order, and Wrangler applies its schema's.
    projected_schema = tuple(
        output.get_column(new_names.get(column, column))
        for column in get_column_names(upstream.columns)
        if column in kept_names
    )
    projected_output = _add_stage(
        builder,
        builder.generate_unique_name(f"{name}_columns"),
        plugin,
        inputs,
        replace(output, schema=projected_schema),
    )
    return add_wrangler_stage(builder, name, [], [projected_output], output, can_reject=False)


def _add_distinct(
    builder: PipelineBuilder, path: SpecPath, name: str, step: DistinctStep, inputs: list[StageOutput]
) -> StageOutput:
    columns = step.distinct or get_column_names(inputs[0].columns)
    builder.require_columns(inputs[0], (*path, "distinct"), columns)
    plugin = plugins.build_aggregator("Distinct", fields=",".join(columns))
    return _add_stage(
        builder, name, plugin, inputs, replace(inputs[0], schema=_infer_schema(plugin, inputs[0]), has_lineage=False)
    )


def _add_deduplicate(
    builder: PipelineBuilder, path: SpecPath, name: str, step: DeduplicateStep, inputs: list[StageOutput]
) -> StageOutput:
    columns = step.deduplicate or get_column_names(inputs[0].columns)
    builder.require_columns(inputs[0], (*path, "deduplicate"), columns)
    selection = "".join(f"{column}:{function.title()}" for function, column in (step.keep or {}).items())
    selection_property = {"filterOperation": selection} if selection else {}
    plugin = plugins.build_aggregator("Deduplicate", uniqueFields=",".join(columns), **selection_property)
    _infer_schema(plugin, inputs[0])  # raises for a `keep` that CDAP would reject
    if not selection and inputs[0].has_lineage:
        return replace(inputs[0], stage=add_record_selector(builder, name, "first", columns, inputs))
    return _add_stage(builder, name, plugin, inputs, inputs[0])


def _add_raw_step(builder: PipelineBuilder, name: str, step: PluginStep, inputs: list[StageOutput]) -> StageOutput:
    if step.plugin.name == INVALID_PLACEHOLDER or any(upstream.is_invalid for upstream in inputs):
        raise AlreadyReportedError
    inputs = [drop_lineage(builder, upstream) for upstream in inputs]
    declared_columns = build_declared_schema(step.columns or {})
    plugin = plugins.build_raw_plugin(
        step.plugin,
        StageType.TRANSFORM,
        declared_columns,
        builder.get_input_schema_json(inputs) if step.plugin.same_schema else None,
    )
    # An error transform receives the input rows of the previous stage, not its output rows.
    input_stages = [upstream.stage for upstream in inputs]
    if plugin.type == StageType.ERROR_TRANSFORM:
        input_stages = [source for stage in input_stages for source in builder.stages[stage].inputs]
    input_schemas = {stage: input_schema for stage in input_stages if (input_schema := builder.stages[stage].schema)}
    if builder.publishes and plugin.name == "GroupByAggregate":
        aggregates = plugin.properties.get("aggregates", "")
        with suppress(FusionError):  # an action may set the macro
            aggregates = expand_with_defaults(aggregates, builder.spec.arguments)
        if defects := list_aggregate_defects(aggregates, next(iter(input_schemas.values()), ())):
            raise FusionError(f"in a raw GroupByAggregate, {'; '.join(defects)}; write a 'group_by' step instead")
    try:
        schema = declared_columns or infer_output_schema(
            plugin.name,
            plugin.type,
            plugin.properties,
            input_schemas if len(input_schemas) == len(input_stages) else {},
        )
    except FusionError:
        schema = None  # CDAP validates a raw stage.
    builder.add_stage(name, plugin, [upstream.stage for upstream in inputs], schema)
    return StageOutput(
        name,
        schema,
        builder.select_primary_source(inputs) if inputs else name,
        sensitive_columns=_find_sensitive_outputs(step, schema, inputs),
        optional_fields={
            column: OTHER_INPUT.union(*(upstream.get_optional_fields([column]) for upstream in inputs))
            for column in get_column_names(schema or ())
        },
    )


def _find_sensitive_outputs(step: PluginStep, schema: Schema | None, inputs: list[StageOutput]) -> frozenset[str]:
    """Return the sensitive outputs of a raw step.

    It may write a sensitive input to any column, except one that is declared with `sensitive: false`.
    """
    declared_columns = step.columns or {}
    sensitive_columns = frozenset(column for upstream in inputs for column in upstream.sensitive_columns)
    if sensitive_columns and step.plugin.name not in _VALUE_PRESERVING_PLUGINS:
        exempt_columns = {column for column, spec in declared_columns.items() if "sensitive" in spec.model_fields_set}
        outputs = (
            get_column_names(schema)
            if schema
            else [column for upstream in inputs for column in get_column_names(upstream.schema or ())]
        )
        sensitive_columns |= set(outputs) - exempt_columns
    return sensitive_columns | get_sensitive_names(declared_columns)
