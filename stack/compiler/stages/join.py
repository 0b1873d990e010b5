"""Compiles a `join` step to a Joiner."""

import re
from dataclasses import replace

from stack.cdap.schemas import infer_output_schema
from stack.compiler.builder import LINEAGE_COLUMNS, AlreadyReportedError, PipelineBuilder, StageOutput
from stack.compiler.identifiers import check_column_name
from stack.compiler.plugins import build_joiner
from stack.errors import FusionError, format_unknown_name
from stack.schema.types import get_column_names
from stack.spec.stages import Join
from stack.spec.validation import SpecPath

# The output column's name, its input, and its name in that input.
type SelectedColumn = tuple[str, StageOutput, str]


def add_join(builder: PipelineBuilder, path: SpecPath, name: str, join: Join, inputs: list[StageOutput]) -> StageOutput:
    if len(join.keys[0]) < 2 or any(key.keys() != join.keys[0].keys() for key in join.keys):
        raise FusionError("each join key must name one column of every input, and a join needs at least two inputs")
    sides = dict(zip(join.keys[0], inputs, strict=True))
    _check_keys(builder, path, join, sides)
    first_input = inputs[0]
    selected_columns = [
        (column, first_input, column) for column in get_column_names(first_input.columns)
    ] + _select_added_columns(builder, path, join, sides)
    primary_source = builder.select_primary_source(inputs)
    lineage_inputs = sorted(
        (upstream for upstream in inputs if upstream.has_lineage),
        key=lambda upstream: upstream.primary_source != primary_source,
    )
    lineage_columns = [
        (column, upstream, column) for upstream in lineage_inputs[:1] for column in get_column_names(LINEAGE_COLUMNS)
    ]
    required_inputs = {"inner": inputs, "left": [first_input], "full": []}[join.type]
    if join.type == "inner":
        builder.lookup_stages += [upstream.stage for upstream in inputs if upstream.primary_source != primary_source]
    plugin = build_joiner(
        ({sides[side].stage: key[side] for side in sides} for key in join.keys),
        {
            output_name: (upstream.stage, input_name)
            for output_name, upstream, input_name in selected_columns + lineage_columns
        },
        [upstream.stage for upstream in required_inputs],
    )
    joined_schema = (
        infer_output_schema(
            plugin.name, plugin.type, plugin.properties, {input_.stage: input_.full_schema for input_ in inputs}
        )
        or ()
    )
    builder.add_stage(name, plugin, [upstream.stage for upstream in inputs], joined_schema)
    # Where a file lacks an optional key, no row matches, and the columns of the other inputs are null.
    optional_keys = frozenset(
        index
        for side, upstream in sides.items()
        for index in upstream.get_optional_fields(key[side] for key in join.keys)
    )
    return StageOutput(
        name,
        tuple(
            replace(column, description=upstream.get_column(input_name).description)
            for column, (_, upstream, input_name) in zip(joined_schema, selected_columns, strict=False)
        ),
        primary_source,
        has_lineage=bool(lineage_columns),
        spans_files=any(upstream.spans_files for upstream in lineage_inputs[:1]),
        non_null_columns=frozenset(
            output_name
            for output_name, upstream, input_name in selected_columns
            if upstream in required_inputs and input_name in upstream.non_null_columns
        ),
        sensitive_columns=frozenset(
            output_name
            for output_name, upstream, input_name in selected_columns
            if input_name in upstream.sensitive_columns
        ),
        optional_fields={
            output_name: upstream.get_optional_fields([input_name])
            | (frozenset() if upstream in required_inputs else optional_keys)
            for output_name, upstream, input_name in selected_columns
        },
    )


def _check_keys(builder: PipelineBuilder, path: SpecPath, join: Join, sides: dict[str, StageOutput]) -> None:
    for side, upstream in sides.items():
        if not re.fullmatch(r"[A-Za-z0-9_-]+", upstream.stage):
            raise FusionError(f"a join's input needs a name of letters, digits, '_' and '-', not '{side}'")
    diagnostic_count = len(builder.spec_file.diagnostics)
    for index, key in enumerate(join.keys):
        types = {}
        for side, column in key.items():
            with builder.report_errors_at(*path, "keys", index):
                types[f"{side}.{column}"] = sides[side].get_column(column).type
        if len(set(types.values())) > 1:
            key_types = " and ".join(f"{column} is {type_}" for column, type_ in types.items())
            builder.spec_file.report_error(
                (*path, "keys", index), f"join keys must have the same type, but {key_types}"
            )
    if len(builder.spec_file.diagnostics) > diagnostic_count or any(upstream.is_invalid for upstream in sides.values()):
        raise AlreadyReportedError


def _select_added_columns(
    builder: PipelineBuilder, path: SpecPath, join: Join, sides: dict[str, StageOutput]
) -> list[SelectedColumn]:
    first_side, *other_sides = sides
    used_names = get_column_names(sides[first_side].columns)
    added_columns: list[SelectedColumn] = []
    if join.add is not None:
        for output_name, reference in join.add.items():
            with builder.report_errors_at(*path, "add", output_name):
                side, _, input_name = reference.rpartition(".")
                if side not in sides:
                    raise FusionError(f"{format_unknown_name('input', side, sides)} (write input.column)")
                check_column_name(output_name, used_names + [name for name, _, _ in added_columns])
                added_columns.append((output_name, sides[side], sides[side].get_column(input_name).name))
        if len(added_columns) < len(join.add):
            raise AlreadyReportedError
        return added_columns

    lowercase_names = {name.lower() for name in used_names}
    for side in other_sides:
        keys = [key[side] for key in join.keys]
        # After a full join, a row that the first input lacks has no other key.
        for input_name in (
            name for name in get_column_names(sides[side].columns) if name not in keys or join.type == "full"
        ):
            output_name = (
                f"{side.replace('-', '_')}_{input_name}"
                if input_name in keys and input_name.lower() in lowercase_names
                else input_name
            )
            if output_name.lower() in lowercase_names:
                raise FusionError(f"two inputs have a column '{output_name}'; choose and name the columns with 'add'")
            lowercase_names.add(output_name.lower())
            added_columns.append((output_name, sides[side], input_name))
    return added_columns
