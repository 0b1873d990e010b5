"""Makes `First`, `Last` and `deduplicate` follow the order of the source's records, which Spark does not preserve."""

from collections.abc import Sequence

from fusion_runtime.contract.staged_schema import RECORD_COLUMN, UPLOAD_COLUMN
from stack.cdap.aggregates import AggregateCall
from stack.compiler import plugins
from stack.compiler.builder import PipelineBuilder, StageOutput
from stack.compiler.recipes.directive_builders import build_set_column
from stack.errors import FusionError
from stack.schema.types import Column, Schema, create_decimal_type, get_column_names
from stack.spec.pipeline import Spec
from stack.spec.stages import DeduplicateStep, GroupByStep

_SELECTION_FUNCTIONS = {"first": "Min", "last": "Max"}
# The 16-digit timestamp that starts an upload id, followed by the record number in 12 digits.
_POSITION = Column("_position", create_decimal_type(28, 0))
_POSITION_DIRECTIVES = [
    build_set_column(
        _POSITION.name,
        f"{UPLOAD_COLUMN} == null ? null : {UPLOAD_COLUMN}.substring(0, 16) "
        f"+ string:leftPad({RECORD_COLUMN}.toString(), 12, '0')",
    ),
    f"set-type :{_POSITION.name} decimal 0",
]


def needs_record_order(spec: Spec) -> bool:
    calls = [*step.aggregate.values() for step in spec.steps if isinstance(step, GroupByStep)]
    functions = (call.partition("(")[0].strip().lower() for call in calls)
    keeps_first = any(isinstance(step, DeduplicateStep) and not step.keep for step in spec.steps)
    return keeps_first or any(function in _SELECTION_FUNCTIONS for function in functions)


def check_record_order(call: AggregateCall, upstream: StageOutput) -> None:
    """Raise `FusionError` if `call` depends on an order that the rows of `upstream` do not have."""
    if call.function.lower() in _SELECTION_FUNCTIONS and not upstream.has_lineage:
        raise FusionError(
            f"{call.function}({call.field}) would choose an arbitrary row, "
            f"because the rows of '{upstream.stage}' have no "
            f"record numbers; use Min or Max, or 'deduplicate' with 'keep', or for any value of the group "
            f"AnyIf({call.field}):condition(true)"
        )


def list_ordered_calls(calls: Sequence[AggregateCall], upstream: StageOutput) -> list[AggregateCall]:
    return [call for call in calls if upstream.has_lineage and call.function.lower() in _SELECTION_FUNCTIONS]


def add_record_selector(
    builder: PipelineBuilder, name: str, function: str, keys: list[str], inputs: list[StageOutput]
) -> str:
    """Add the stage `name`, which keeps the `first` or `last` record for each value of `keys`."""
    stages, schema = [upstream.stage for upstream in inputs], inputs[0].full_schema
    order_column = _POSITION.name if inputs[0].spans_files else RECORD_COLUMN
    selection = f"{order_column}:{_SELECTION_FUNCTIONS[function]}"
    selector = plugins.build_aggregator("Deduplicate", uniqueFields=",".join(keys), filterOperation=selection)
    if not inputs[0].spans_files:
        return builder.add_stage(name, selector, stages, schema)
    extended_schema = (*schema, _POSITION)
    position_plugin = plugins.build_wrangler(_POSITION_DIRECTIVES, extended_schema, "fail-pipeline")
    stage = builder.add_stage(
        builder.generate_unique_name(f"{name}_position"), position_plugin, stages, extended_schema
    )
    stage = builder.add_stage(builder.generate_unique_name(f"{name}_selection"), selector, [stage], extended_schema)
    return builder.add_stage(name, plugins.build_projection(get_column_names(schema)), [stage], schema)


def add_ordered_values(
    builder: PipelineBuilder,
    name: str,
    aggregate_stage: str,
    schema: Schema,
    keys: list[str],
    calls: list[AggregateCall],
    inputs: list[StageOutput],
) -> None:
    """Add the stage `name`: the rows of `aggregate_stage`, with the outputs of `calls` from a first or last record."""
    selectors = {
        function: add_record_selector(
            builder, builder.generate_unique_name(f"{name}_{function}"), function, keys, inputs
        )
        for function in dict.fromkeys(call.function.lower() for call in calls)
    }
    outputs = {column: (aggregate_stage, column) for column in get_column_names(schema)}
    outputs |= {call.output_name: (selectors[call.function.lower()], call.field) for call in calls}
    stages = [aggregate_stage, *selectors.values()]
    plugin = plugins.build_joiner((dict.fromkeys(stages, key) for key in keys), outputs, stages, null_keys_match=True)
    builder.add_stage(name, plugin, stages, schema)
