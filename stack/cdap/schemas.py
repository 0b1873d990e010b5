"""Infers the output schema of each core plugin, and raises the validation errors that CDAP would."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from stack.cdap.aggregates import read_aggregates, read_selection
from stack.cdap.graph import StageType
from stack.cdap.joins import read_join
from stack.cdap.properties import (
    Properties,
    get_column,
    get_required_property,
    parse_pairs,
    parse_schema_property,
    require_unique_names,
    split_list,
)
from stack.errors import FusionError, format_unknown_name
from stack.schema.cdap import get_cdap_storage_type
from stack.schema.types import INT, STRING, Column, Schema, Type, get_column_names

# The types to which Projection can convert each type, in addition to the type itself.
_PROJECTION_CONVERSIONS = {
    "string": ("boolean", "int", "long", "float", "double", "bytes"),
    "bytes": ("boolean", "int", "long", "float", "double", "string"),
    "boolean": ("string", "bytes"),
    "int": ("long", "float", "double", "string", "bytes"),
    "long": ("float", "double", "string", "bytes"),
    "float": ("int", "long", "double", "string", "bytes"),
    "double": ("int", "long", "string", "bytes"),
}
ERROR_FIELDS = {"messageField": STRING, "codeField": INT, "stageField": STRING}


def infer_output_schema(
    plugin_name: str, plugin_type: str, properties: Properties, inputs: Mapping[str, Schema]
) -> Schema | None:
    """Return the plugin's output schema, or None if it is unknown until the run."""
    can_infer = inputs and not any("${" in value for value in properties.values())
    if can_infer and (plugin_name, plugin_type) == ("Joiner", StageType.JOINER):
        return read_join(properties, inputs).schema
    if can_infer and (rule := _SCHEMA_RULES.get((plugin_name, plugin_type))):
        return require_unique_names(rule(properties, merge_input_schemas(inputs)))
    return parse_schema_property(properties)


def list_table_source_defects(schema: Schema) -> list[str]:
    """Describe each decimal in the `schema` of a BigQueryTable source, which does not rescale values."""
    defects = []
    for field in schema:
        type_ = field.type.items or field.type
        if type_.kind == "decimal":
            defects.append(
                f"'{field.name}' is off by a power of ten unless its BigQuery column has scale {type_.scale}"
            )
        defects += list_table_source_defects(type_.fields)
    return defects


def merge_input_schemas(inputs: Mapping[str, Schema]) -> Schema:
    """Return the schema that all `inputs` share. A column is nullable if it is in any input."""
    (first_stage, schema), *other_inputs = inputs.items()
    for stage, other_schema in other_inputs:
        if [(field.name, field.type) for field in other_schema] != [(field.name, field.type) for field in schema]:
            raise FusionError(
                f"'{first_stage}' and '{stage}' must have the same columns, in the same order and of the same types"
            )
        schema = tuple(
            replace(merged_column, nullable=merged_column.nullable or other_column.nullable)
            for merged_column, other_column in zip(schema, other_schema, strict=True)
        )
    return schema


def get_listed_columns(properties: Properties, name: str, schema: Schema) -> Schema:
    """Return the columns that the property `name` lists, or all columns if it is empty."""
    return tuple(get_column(schema, field) for field in split_list(properties.get(name, ""))) or schema


def list_projected_columns(properties: Properties, schema: Schema) -> list[tuple[Column, Column]]:
    """List each column that a Projection keeps, as a pair of its input and its output."""
    if properties.get("keep") and properties.get("drop"):
        raise FusionError("set 'keep' or 'drop', not both")
    kept_names = set(get_column_names(get_listed_columns(properties, "keep", schema))) - set(
        split_list(properties.get("drop", ""))
    )
    if not kept_names:
        raise FusionError("the Projection would drop every column")
    new_names = {
        get_column(schema, old_name).name: new_name for old_name, new_name in parse_pairs(properties, "rename").items()
    }
    types = {
        name: _resolve_conversion(get_column(schema, name), kind.lower())
        for name, kind in parse_pairs(properties, "convert").items()
    }
    return [
        (
            input_column,
            replace(
                input_column,
                name=new_names.get(input_column.name, input_column.name),
                type=types.get(input_column.name, input_column.type),
            ),
        )
        for input_column in schema
        if input_column.name in kept_names
    ]


def _resolve_conversion(input_column: Column, kind: str) -> Type:
    if kind not in _PROJECTION_CONVERSIONS:
        raise FusionError(format_unknown_name("type", kind, _PROJECTION_CONVERSIONS))
    storage_type = get_cdap_storage_type(input_column.type)
    if kind != storage_type and kind not in _PROJECTION_CONVERSIONS.get(storage_type, ()):
        raise FusionError(f"Projection cannot convert '{input_column.name}' from {input_column.type} to {kind}")
    return Type(kind)


def _infer_group_by_schema(properties: Properties, schema: Schema) -> Schema:
    keys = [get_column(schema, name) for name in split_list(get_required_property(properties, "groupByFields"))]
    return (*keys, *(aggregate.output for aggregate in read_aggregates(properties, schema)))


def _infer_deduplicate_schema(properties: Properties, schema: Schema) -> Schema:
    get_listed_columns(properties, "uniqueFields", schema)
    read_selection(properties, schema)
    return schema


def _infer_error_collector_schema(properties: Properties, schema: Schema) -> Schema:
    error_columns = (
        Column(properties[key], type_, nullable=False) for key, type_ in ERROR_FIELDS.items() if properties.get(key)
    )
    return (*schema, *error_columns)


_SCHEMA_RULES: dict[tuple[str, str], Callable[[Properties, Schema], Schema]] = {
    ("GroupByAggregate", StageType.AGGREGATOR): _infer_group_by_schema,
    ("Deduplicate", StageType.AGGREGATOR): _infer_deduplicate_schema,
    ("Distinct", StageType.AGGREGATOR): lambda properties, schema: get_listed_columns(properties, "fields", schema),
    ("Projection", StageType.TRANSFORM): lambda properties, schema: tuple(
        output_column for _, output_column in list_projected_columns(properties, schema)
    ),
    ("ErrorCollector", StageType.ERROR_TRANSFORM): _infer_error_collector_schema,
}
