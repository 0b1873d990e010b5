"""Compiles a `group_by` step to a GroupByAggregate, with the stages that its sums, variances and conditions need."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil

from stack.cdap.aggregates import VARIANCE_FUNCTIONS, Aggregate, AggregateCall, parse_call, read_aggregates
from stack.cdap.properties import get_column, split_list
from stack.compiler import plugins
from stack.compiler.builder import AlreadyReportedError, PipelineBuilder, StageOutput
from stack.compiler.filters import compile_condition
from stack.compiler.identifiers import IDENTIFIER_PATTERN, check_column_name
from stack.compiler.macros import check_quoting, expand_with_defaults, mask_string_literals
from stack.compiler.recipes.directive_builders import build_set_column
from stack.compiler.recipes.type_conversion import get_safe_identifier, wrap_with_safe_identifier
from stack.compiler.stages.record_order import add_ordered_values, check_record_order, list_ordered_calls
from stack.compiler.stages.wrangler import check_condition, make_columns_nullable
from stack.errors import FusionError
from stack.schema.bigquery import get_bigquery_type
from stack.schema.types import BOOLEAN, DOUBLE, LONG, Column, Schema, create_decimal_type, get_column_names
from stack.spec.stages import GroupByStep
from stack.spec.validation import SpecPath
from stack.wrangler.errors import RecipeValidationError
from stack.wrangler.lint.recipe import RecipeLinter
from stack.wrangler.recipe import compile_recipe

_NON_NULL_FUNCTION_PREFIXES = ("Count", "Collect", "Logical")

_EXACT_SUM_KINDS = ("int", "long", "decimal")
_LIMB_DIGITS = 9
_MAX_ROW_COUNT = 9 * 10**9  # of a group; the sum of this many limbs fits a long


def add_group_by(
    builder: PipelineBuilder, path: SpecPath, name: str, step: GroupByStep, inputs: list[StageOutput]
) -> StageOutput:
    keys = step.group_by
    calls: list[AggregateCall] = []
    for column, raw_call in step.aggregate.items():
        with builder.report_errors_at(*path, "aggregate", column):
            text = f"{column}:{raw_call.strip()}"
            check_column_name(column, keys + [call.output_name for call in calls])
            check_quoting(text, builder.spec.arguments)
            _check_aggregate(expand_with_defaults(text, builder.spec.arguments), inputs[0].columns)
            _compile_call_condition(builder, parse_call(text), inputs[0].columns)
            if builder.publishes:
                check_record_order(parse_call(text), inputs[0])
            calls.append(parse_call(text))
    builder.require_columns(inputs[0], (*path, "group_by"), keys)
    if len(calls) < len(step.aggregate):
        raise AlreadyReportedError
    if not keys or len(set(keys)) < len(keys):
        raise FusionError("group_by needs at least one column, and no duplicates")
    if any(map(_may_violate_not_null, _read_calls(builder, calls, inputs[0].columns))):
        inputs = [make_columns_nullable(builder, upstream) for upstream in inputs]

    upstream, prefix = inputs[0], "_group_"
    while any(column.lower().startswith(prefix) for column in (*get_column_names(upstream.columns), *step.aggregate)):
        prefix += "_"
    aggregates = _read_calls(builder, calls, upstream.columns)
    plans = [_plan_aggregate(builder, *pair, upstream.columns, prefix) for pair in zip(calls, aggregates, strict=True)]
    ordered_calls = list_ordered_calls(calls, upstream)
    aggregate_stage = builder.generate_unique_name(f"{name}_unordered") if ordered_calls else name
    schema = _add_stages(builder, aggregate_stage, keys, plans, inputs)
    if ordered_calls:
        add_ordered_values(builder, name, aggregate_stage, schema, keys, ordered_calls, inputs)
    sensitive_outputs = {
        aggregate.output.name
        for aggregate in aggregates
        if aggregate.input and aggregate.input.name in upstream.sensitive_columns
    }
    for plan in (plan for plan in plans if plan.output.name in sensitive_outputs):
        plan_calls = filter(None, [*plan.calls, plan.mean_call])
        builder.sensitive_columns |= {*get_column_names(plan.added_columns), *(call.output_name for call in plan_calls)}
    sensitive_columns = upstream.sensitive_columns & set(keys) | sensitive_outputs
    optional_fields = {
        aggregate.output.name: upstream.get_optional_fields([aggregate.input.name])
        for aggregate in aggregates
        if aggregate.input
    }
    optional_fields |= {key: upstream.get_optional_fields([key]) for key in keys}
    non_null_columns = upstream.non_null_columns & set(keys)
    return StageOutput(
        name,
        schema,
        upstream.primary_source,
        non_null_columns=non_null_columns,
        sensitive_columns=sensitive_columns,
        optional_fields=optional_fields,
    )


def _add_stages(
    builder: PipelineBuilder, name: str, keys: list[str], plans: list[AggregatePlan], inputs: list[StageOutput]
) -> Schema:
    """Add the stages of `plans`, of which the last is `name`, and return its schema."""
    key_columns, input_stages = tuple(map(inputs[0].get_column, keys)), [upstream.stage for upstream in inputs]
    input_schema = inputs[0].columns + tuple(column for plan in plans for column in plan.added_columns)
    if directives_before := [directive for plan in plans for directive in plan.directives_before]:
        plugin = plugins.build_wrangler(directives_before, input_schema, "fail-pipeline")
        input_stages = [
            builder.add_stage(builder.generate_unique_name(f"{name}_input"), plugin, input_stages, input_schema)
        ]
    if mean_calls := [plan.mean_call for plan in plans if plan.mean_call]:
        input_stages = [_add_centering(builder, name, keys, mean_calls, input_stages[0])]

    calls = [call for plan in plans for call in plan.calls]
    directives_after = [directive for plan in plans for directive in plan.directives_after]
    aggregator_schema = key_columns + tuple(aggregate.output for aggregate in _read_calls(builder, calls, input_schema))
    plugin = _build_group_by(keys, calls)
    aggregator = builder.add_stage(
        builder.generate_unique_name(f"{name}_unchecked") if directives_after else name,
        plugin,
        input_stages,
        aggregator_schema,
    )
    schema = key_columns + tuple(plan.output for plan in plans)
    if directives_after:
        builder.add_stage(name, plugins.build_wrangler(directives_after, schema, "fail-pipeline"), [aggregator], schema)
    return schema


def _add_centering(
    builder: PipelineBuilder, name: str, keys: list[str], mean_calls: list[AggregateCall], input_stage: str
) -> str:
    """Add the stages that subtract each group's mean from the columns of `mean_calls`, and return the last one."""
    schema = builder.stages[input_stage].schema or ()
    mean_columns = tuple(Column(call.output_name, DOUBLE) for call in mean_calls)
    plugin = _build_group_by(keys, mean_calls)
    key_columns = tuple(get_column(schema, key) for key in keys)
    means_stage = builder.add_stage(
        builder.generate_unique_name(f"{name}_means"), plugin, [input_stage], key_columns + mean_columns
    )
    stages = [input_stage, means_stage]
    outputs = {column_name: (input_stage, column_name) for column_name in get_column_names(schema)} | {
        column_name: (means_stage, column_name) for column_name in get_column_names(mean_columns)
    }
    plugin = plugins.build_joiner((dict.fromkeys(stages, key) for key in keys), outputs, stages, null_keys_match=True)
    joiner = builder.add_stage(
        builder.generate_unique_name(f"{name}_with_means"), plugin, stages, schema + mean_columns
    )
    directives = [
        build_set_column(
            call.field, f"{call.field} == null || {call.output_name} == null ? null : {call.field} - {call.output_name}"
        )
        for call in mean_calls
    ]
    plugin = plugins.build_wrangler(directives, schema, "fail-pipeline")
    return builder.add_stage(builder.generate_unique_name(f"{name}_centered"), plugin, [joiner], schema)


def _build_group_by(keys: list[str], calls: list[AggregateCall]) -> plugins.PluginConfig:
    return plugins.build_aggregator(
        "GroupByAggregate", groupByFields=",".join(keys), aggregates=",".join(map(str, calls))
    )


def _plan_aggregate(
    builder: PipelineBuilder, call: AggregateCall, aggregate: Aggregate, schema: Schema, prefix: str
) -> AggregatePlan:
    condition_columns: Schema = ()
    directives: tuple[str, ...] = ()
    # The aggregator passes the physical value to a condition: bytes for a decimal, and an integer for a date.
    identifiers = set(IDENTIFIER_PATTERN.findall(mask_string_literals(aggregate.condition)))
    has_logical_type = any(
        column.name in identifiers and (column.type.is_temporal or column.type.kind == "decimal") for column in schema
    )
    # A rewritten condition may call Wrangler's functions.
    condition = _compile_call_condition(builder, call, schema)
    if has_logical_type or condition != call.condition:
        condition_columns = (Column(f"{prefix}{call.output_name}_condition", BOOLEAN),)
        directives = (build_set_column(condition_columns[0].name, " ".join(condition.splitlines())),)
        call = replace(call, condition=condition_columns[0].name)
    if aggregate.function == "Sum" and aggregate.input and aggregate.input.type.kind in _EXACT_SUM_KINDS:
        plan = _plan_exact_sum(call, aggregate, prefix)
    elif aggregate.function in VARIANCE_FUNCTIONS:
        plan = _plan_centered_variance(call, aggregate, prefix)
    else:
        plan = AggregatePlan(aggregate.output, [_exclude_nulls(call, aggregate) if builder.publishes else call])
    return replace(
        plan,
        added_columns=condition_columns + plan.added_columns,
        directives_before=directives + plan.directives_before,
    )


def _compile_call_condition(builder: PipelineBuilder, call: AggregateCall, schema: Schema) -> str:
    return call.condition and compile_condition(call.condition, RecipeLinter(schema), builder.spec.arguments)


def _read_calls(builder: PipelineBuilder, calls: Sequence[AggregateCall], schema: Schema) -> list[Aggregate]:
    return [_read_aggregate(expand_with_defaults(str(call), builder.spec.arguments), schema) for call in calls]


def _read_aggregate(text: str, schema: Schema) -> Aggregate:
    """Resolve the call as CDAP does, except that `Sum` also accepts a decimal."""
    call = parse_call(text)
    decimal_column = next(
        (column for column in schema if column.name == call.field and column.type.kind == "decimal"), None
    )
    if decimal_column and call.function.lower() in ("sum", "sumif"):
        return replace(
            read_aggregates({"aggregates": text}, (replace(decimal_column, type=LONG),))[0], input=decimal_column
        )
    return read_aggregates({"aggregates": text}, schema)[0]


def _check_aggregate(text: str, schema: Schema) -> None:
    """Raise `FusionError` for a call that CDAP accepts and then computes incorrectly."""
    first_call, *extra_calls = split_list(text)
    aggregate = _read_aggregate(first_call, schema)
    if extra_calls:
        raise FusionError("set one function for each column")
    if aggregate.condition and not aggregate.input:
        raise FusionError("CountIf(*) always returns 0 in CDAP; count a column that is never null")
    if ":condition(" in text.lower() and not aggregate.condition:
        raise FusionError(f"CDAP would ignore the condition; use {aggregate.function}If")
    if (
        aggregate.function == "Sum"
        and aggregate.input
        and aggregate.input.type.kind not in (*_EXACT_SUM_KINDS, "double")
    ):
        raise FusionError(
            f"CDAP sums in the column's own type, and {aggregate.input.type} would overflow or lose digits; "
            f"make '{aggregate.input.name}' a long, a decimal or a double"
        )
    if aggregate.function in VARIANCE_FUNCTIONS and aggregate.input and aggregate.input.type.is_temporal:
        raise FusionError(
            f"{aggregate.function} takes a number, and '{aggregate.input.name}' is {aggregate.input.type}; "
            "convert it in a 'wrangle' step first"
        )
    if aggregate.condition:
        check_condition(aggregate.condition)
        try:
            compile_recipe(f"filter-row exp:{{{aggregate.condition}}} false", schema)
        except RecipeValidationError as errors:
            raise FusionError("; ".join(message for _, message in errors.errors)) from None


def _may_violate_not_null(aggregate: Aggregate) -> bool:
    """Return whether a group with no matching row would put null in a non-nullable column, failing the run."""
    return (
        bool(aggregate.condition)
        and not aggregate.output.nullable
        and not aggregate.function.startswith(_NON_NULL_FUNCTION_PREFIXES)
    )


def _exclude_nulls(call: AggregateCall, aggregate: Aggregate) -> AggregateCall:
    """Add a not-null condition to a list aggregate. CDAP keeps nulls in lists, and BigQuery rejects them."""
    if not aggregate.function.startswith("Collect") or not aggregate.input or not aggregate.input.nullable:
        return call
    column = aggregate.input.name
    if get_safe_identifier(column) != column:
        raise FusionError(f"'{column}' is a JEXL keyword, so its nulls cannot be excluded; rename it with 'select'")
    condition = f"{column} != null" + (f" && ({call.condition})" if call.condition else "")
    return replace(call, function=f"{aggregate.function}If", condition=condition)


@dataclass(frozen=True)
class AggregatePlan:
    """The calls and directives that compute one output column."""

    output: Column
    calls: list[AggregateCall]
    # Columns that `directives_before` add to the aggregator's input.
    added_columns: Schema = ()
    directives_before: tuple[str, ...] = ()
    directives_after: tuple[str, ...] = ()
    # The group's mean of the column `mean_call.field`, which is subtracted from that column before `calls` read it.
    mean_call: AggregateCall | None = None


def _plan_exact_sum(call: AggregateCall, aggregate: Aggregate, prefix: str) -> AggregatePlan:
    """Plan a `Sum` that is exact or fails the run. No input column's name may start with `prefix`.

    CDAP's Sum wraps around on overflow and does not support decimals, so Wrangler stages before and after it handle
    both.
    """
    assert aggregate.input
    plan = _plan_decimal_sum if aggregate.input.type.kind == "decimal" else _plan_integer_sum
    return plan(call, aggregate.input, aggregate.output, f"{prefix}{call.output_name}")


def _plan_centered_variance(call: AggregateCall, aggregate: Aggregate, prefix: str) -> AggregatePlan:
    """Plan a variance over the deviations from the group's mean, for which CDAP's one-pass formula is accurate."""
    deviation = Column(f"{prefix}{call.output_name}_deviation", DOUBLE)
    return AggregatePlan(
        replace(aggregate.output, nullable=True),
        [replace(call, field=deviation.name)],
        (deviation,),
        (f"copy :{call.field} :{deviation.name}", f"set-type :{deviation.name} double"),
        mean_call=_derive_call(call, f"{deviation.name}_mean", "Avg", deviation.name),
    )


def _plan_integer_sum(call: AggregateCall, source: Column, output: Column, base_name: str) -> AggregatePlan:
    """Plan a long sum with an overflow check.

    A sum that has wrapped is off by a multiple of 2^64, which a comparison with average times count detects despite
    rounding.
    """
    total, average, count, overflows = (
        get_safe_identifier(output.name),
        f"{base_name}_avg",
        f"{base_name}_count",
        f"{base_name}_overflows",
    )
    check = build_set_column(overflows, f"{total} != null && math:abs({average} * {count} - {total}) > {2**63}.0")
    widened_columns = () if source.type == LONG else (Column(f"{base_name}_long", LONG),)
    return AggregatePlan(
        replace(output, type=LONG),
        [
            replace(call, field=widened_columns[0].name) if widened_columns else call,
            _derive_call(call, average, "Avg", source.name),
            _derive_call(call, count, "Count", source.name),
        ],
        widened_columns,
        tuple(f"copy :{source.name} :{column.name}" for column in widened_columns),
        (*wrap_with_safe_identifier(output.name, [check]), f"fail exp:{{{overflows}}}"),
    )


def _plan_decimal_sum(call: AggregateCall, source: Column, output: Column, base_name: str) -> AggregatePlan:
    """Split the unscaled value into signed limbs of nine digits, sum each as a long, and recombine the sums."""
    value, digits, count, scale = (
        get_safe_identifier(source.name),
        f"{base_name}_digits",
        f"{base_name}_count",
        source.type.scale,
    )
    limbs = [f"{base_name}_limb{index}" for index in range(ceil(source.type.precision / _LIMB_DIGITS))]
    # One more digit than the limbs hold, for the leading zero of 0.123.
    unscaled_digits = f"{value}.abs().toPlainString().replace('.', '')"
    split_directives = [
        build_set_column(
            digits, f"{value} == null ? null : string:leftPad({unscaled_digits}, {len(limbs) * _LIMB_DIGITS + 1}, '0')"
        )
    ]
    for index, limb in enumerate(limbs):
        start = 1 + index * _LIMB_DIGITS
        text = f"{digits}.substring({start}, {start + _LIMB_DIGITS})"
        split_directives.append(
            build_set_column(limb, f"{value} == null ? null : ({value}.signum() < 0 ? '-' : '+') + {text}")
        )

    merge_directives = [f"fail exp:{{{count} > {_MAX_ROW_COUNT}L}}"]
    for index, limb in enumerate(reversed(limbs)):
        text = f"{limb}.toString() + 'E{index * _LIMB_DIGITS - scale}'"
        merge_directives += [
            build_set_column(limb, f"{limb} == null ? null : {text}"),
            f"set-type :{limb} decimal {scale}",
        ]
    total = limbs[-1] + "".join(f".add({limb})" for limb in reversed(limbs[:-1]))
    precision = 29 + scale if get_bigquery_type(source.type) == "NUMERIC" else 38
    return AggregatePlan(
        Column(output.name, create_decimal_type(precision, scale)),
        [*(_derive_call(call, limb, "Sum", limb) for limb in limbs), _derive_call(call, count, "Count", limbs[0])],
        tuple(Column(limb, LONG) for limb in limbs),
        tuple(wrap_with_safe_identifier(source.name, split_directives)),
        (*merge_directives, build_set_column(output.name, f"{limbs[0]} == null ? null : {total}")),
    )


def _derive_call(call: AggregateCall, output_name: str, function: str, field: str) -> AggregateCall:
    return AggregateCall(output_name, f"{function}If" if call.condition else function, field, call.condition)
