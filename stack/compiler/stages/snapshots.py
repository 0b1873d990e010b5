"""Snapshots for table sources with a decimal column, in which the decimals are strings.

The BigQuery source copies a decimal's unscaled bytes under whatever scale its schema declares. The column's own scale
is 9, 38 or a type parameter, and can change after a deploy, so only a string is correct for every table.
"""

from dataclasses import replace

from fusion_runtime.sql import render_bigquery
from stack.cdap.graph import StageType
from stack.compiler import plugins
from stack.compiler.builder import PipelineBuilder
from stack.compiler.models import TableName
from stack.compiler.recipes.type_conversion import build_conversion_directives
from stack.schema.types import STRING, Schema
from stack.spec.columns import ColumnSpec, build_declared_schema


def add_snapshot_actions(builder: PipelineBuilder) -> dict[str, str]:
    """Add the chain of snapshot actions on the first call, and return each action's stage name by source name."""
    sources = {
        name: (builder.parse_table_name(source.table), build_declared_schema(source.columns))
        for name, source in builder.spec.table_sources.items()
        if any(column.type == "decimal" for column in source.columns.values())
    }
    # Sources are compiled first, so no other action exists yet.
    actions = [name for name, stage in builder.stages.items() if stage.plugin.type == StageType.ACTION]
    for name, (table, schema) in list(sources.items())[len(actions) :]:
        action = builder.generate_unique_name(f"{name}_snapshot")
        sql = _build_snapshot_sql(builder.get_staging_table(action), table, schema)
        actions.append(builder.add_stage(action, plugins.build_query_action(builder.target, sql), actions[-1:]))
    return dict(zip(sources, actions, strict=False))


def get_snapshot_schema(schema: Schema) -> Schema:
    return tuple(replace(column, type=STRING) if column.type.kind == "decimal" else column for column in schema)


def build_rescale_directives(schema: Schema) -> list[str]:
    """Build the directives that parse a snapshot's decimals, and reject a value outside the declared type."""
    return [
        directive
        for column in schema
        if column.type.kind == "decimal"
        for directive in build_conversion_directives(
            column.name, ColumnSpec(type="decimal", precision=column.type.precision, scale=column.type.scale)
        )
    ]


def _build_snapshot_sql(snapshot: TableName, table: TableName, schema: Schema) -> str:
    columns = [
        t"CAST({column.name:id} AS STRING) AS {column.name:id}"
        if column.type.kind == "decimal"
        else t"{column.name:id}"
        for column in schema
    ]
    # The alias keeps a column that is named like the table from resolving to the whole row.
    return render_bigquery(t"CREATE OR REPLACE TABLE {snapshot} AS SELECT {columns} FROM {table} AS _cell")
