"""The Joiner plugin."""

from stack.cdap.joins import JoinerConfig, read_join
from stack.engine.plugins.context import StageContext
from stack.engine.plugins.value_encoding import to_physical_value
from stack.engine.relation import Relation, build_select


def join_inputs(stage_context: StageContext) -> Relation:
    join_config = read_join(stage_context.properties, stage_context.input_schemas)
    # With the required inputs first, every later input joins to the first one's key.
    input_names = sorted(stage_context.inputs, key=lambda name: name not in join_config.required_inputs)
    keys = _build_key_expressions(stage_context, join_config, input_names)
    operator = "IS NOT DISTINCT FROM" if join_config.null_keys_match else "="
    from_sql = f"{stage_context.inputs[input_names[0]].sql} AS t0"
    for index, name in enumerate(input_names[1:], 1):
        join_type = (
            "INNER" if name in join_config.required_inputs else "LEFT" if join_config.required_inputs else "FULL"
        )
        earlier_keys = keys[:1] if join_config.required_inputs else keys[:index]
        left_keys = [
            key_expressions[0] if len(key_expressions) == 1 else f"coalesce({', '.join(key_expressions)})"
            for key_expressions in zip(*earlier_keys, strict=True)
        ]
        condition = " AND ".join(
            f"{left_key} {operator} {right_key}" for left_key, right_key in zip(left_keys, keys[index], strict=True)
        )
        from_sql += f" {join_type} JOIN {stage_context.inputs[name].sql} AS t{index} ON {condition}"
    columns = (
        f"t{input_names.index(stage)}.{stage_context.inputs[stage].get_column_sql(name)}"
        for stage, name in join_config.selected_fields
    )
    return Relation(
        build_select(columns, from_sql),
        join_config.schema,
        _count_joined_rows(stage_context, join_config, input_names, keys),
    )


def _build_key_expressions(
    stage_context: StageContext, join_config: JoinerConfig, input_names: list[str]
) -> list[list[str]]:
    """Return the key expressions of each input. CDAP joins a date to an int by its physical representation."""
    columns = [
        [stage_context.inputs[name].get_column_sql(key) for key in join_config.keys[name]] for name in input_names
    ]
    types = [
        [stage_context.inputs[name].schema[int(column_sql[1:])].type for column_sql in input_keys]
        for name, input_keys in zip(input_names, columns, strict=True)
    ]
    has_mixed_types = [len({type_.kind for type_ in key_types}) > 1 for key_types in zip(*types, strict=True)]
    return [
        [
            to_physical_value(f"t{index}.{column_sql}", type_) if is_mixed else f"t{index}.{column_sql}"
            for column_sql, type_, is_mixed in zip(*input_keys, has_mixed_types, strict=True)
        ]
        for index, input_keys in enumerate(zip(columns, types, strict=True))
    ]


def _count_joined_rows(
    stage_context: StageContext, join_config: JoinerConfig, input_names: list[str], keys: list[list[str]]
) -> int:
    """Return the output row count, and set the stage's unmatched and multiplied counts.

    Only the keys are read, so the joined rows need not be materialized.
    """
    input_indexes = range(len(input_names))
    count_queries = []
    for index, name in enumerate(input_names):
        has_null_key_sql = (
            "false" if join_config.null_keys_match else " OR ".join(f"{key} IS NULL" for key in keys[index])
        )
        keys_sql = ", ".join(f"{key} AS k{key_index}" for key_index, key in enumerate(keys[index]))
        count_queries.append(
            f"SELECT {keys_sql}, {index} AS input, CASE WHEN {has_null_key_sql} THEN {index} END AS lone, "
            f"count(*) AS n "
            f"FROM {stage_context.inputs[name].sql} AS t{index} GROUP BY {', '.join(keys[index])}"
        )
    counts_sql = ", ".join(f"coalesce(sum(n) FILTER (input = {index}), 0) AS n{index}" for index in input_indexes)
    group_by_sql = ", ".join(f"k{key_index}" for key_index in range(len(keys[0])))
    counts_by_key_query = (
        f"SELECT {counts_sql} FROM ({' UNION ALL '.join(count_queries)}) GROUP BY {group_by_sql}, lone"
    )
    output_count_sql = " * ".join(
        f"n{index}" if input_names[index] in join_config.required_inputs else f"greatest(n{index}, 1)"
        for index in input_indexes
    )
    is_unmatched_sql = " OR ".join(f"n{index} = 0" for index in input_indexes)
    total_expressions = [
        f"sum({output_count_sql})",
        *(f"sum(n{index}) FILTER ({is_unmatched_sql})" for index in input_indexes),
        *(f"sum(n{index}) FILTER ({output_count_sql} > n{index})" for index in input_indexes),
    ]
    row_count, *input_counts = (
        total or 0
        for total in stage_context.db.fetch_all(f"SELECT {', '.join(total_expressions)} FROM ({counts_by_key_query})")[
            0
        ]
    )
    stage_context.metrics.unmatched_counts = dict(zip(input_names, input_counts[: len(input_names)], strict=True))
    stage_context.metrics.multiplied_counts = dict(zip(input_names, input_counts[len(input_names) :], strict=True))
    return int(row_count)
