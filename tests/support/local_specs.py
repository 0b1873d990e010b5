"""Small specs and exports that several test modules run."""

import json

from stack.schema.cdap import to_cdap
from stack.schema.types import Column, Type, create_decimal_type


def build_orders_spec(sink="mode: replace", columns="{id: long, amount: double}", extra_yaml=""):
    return (
        f"sources:\n  orders:\n    upload: orders/*.csv\n    columns: {columns}\n"
        f"sinks:\n  - {{table: shop.orders, {sink}}}\n{extra_yaml}"
    )


def build_schema(text):
    """Build a CDAP schema from `text` such as `id:long! name:string`, where `!` marks a non-nullable column."""
    columns = []
    for name, type_name in (item.split(":") for item in text.split()):
        type_ = create_decimal_type(10, 2) if type_name == "decimal" else Type(type_name.rstrip("!"))
        columns.append(Column(name, type_, not type_name.endswith("!")))
    return to_cdap(tuple(columns))


def build_stage(name, plugin, type_, *inputs, **properties):
    return {"name": name, "plugin": {"name": plugin, "type": type_, "properties": properties}, "from": inputs}


def build_export(*stages, **config):
    connections = [{"from": source, "to": stage["name"]} for stage in stages for source in stage["from"]]
    return json.dumps({"name": "exported", "config": {"stages": stages, "connections": connections, **config}})
