import pytest

from stack.cdap.schemas import infer_output_schema
from stack.errors import FusionError
from stack.schema.types import DOUBLE, INT, LONG, STRING, Column, create_array_type, create_decimal_type

ORDERS = (
    Column("id", LONG, False),
    Column("name", STRING),
    Column("size", INT),
    Column("price", create_decimal_type(9, 2)),
)
PLUGIN_TYPES = {"Joiner": "batchjoiner", "Projection": "transform", "ErrorCollector": "errortransform"}


def infer_schema(plugin, **properties):
    inputs = {"a": ORDERS, "b": ORDERS} if plugin == "Joiner" else {"a": ORDERS}
    return infer_output_schema(plugin, PLUGIN_TYPES.get(plugin, "batchaggregator"), properties, inputs)


def test_joiner_makes_columns_of_optional_input_nullable():
    assert infer_schema("Joiner", joinKeys="a.id = b.id", selectedFields="a.id,b.id as other", requiredInputs="a") == (
        Column("id", LONG, False),
        Column("other", LONG, True),
    )


def test_group_by_outputs_keys_and_aggregates():
    aggregates = "n:countdistinct(id),mean:Avg(size),all:CollectListIf(id):condition(size > (1))"
    assert infer_schema("GroupByAggregate", groupByFields="name", aggregates=aggregates) == (
        ORDERS[1],
        Column("n", INT, False),
        Column("mean", DOUBLE),
        Column("all", create_array_type(LONG), False),
    )


def test_distinct_outputs_fields_in_listed_order():
    assert infer_schema("Distinct", fields="size,id") == (ORDERS[2], ORDERS[0])


def test_projection_keeps_renames_and_converts_columns():
    assert infer_schema("Projection", keep="size,id", rename="id:key", convert="id:string") == (
        Column("key", STRING, False),
        ORDERS[2],
    )


def test_error_collector_appends_code_column():
    assert infer_schema("ErrorCollector", codeField="code") == (*ORDERS, Column("code", INT, False))


def test_schema_is_unknown_if_property_has_macro():
    assert infer_schema("Distinct", fields="${columns}") is None


@pytest.mark.parametrize(
    ("plugin", "properties", "message"),
    [
        ("Distinct", {"fields": "nam"}, "did you mean 'name'"),
        ("GroupByAggregate", {"groupByFields": "id", "aggregates": "n:Summ(id)"}, "did you mean 'Sum'"),
        ("GroupByAggregate", {"groupByFields": "id", "aggregates": "n:Sum(price)"}, "does not accept 'price'"),
        ("GroupByAggregate", {"groupByFields": "id", "aggregates": "n:SumIf(id)"}, "needs a condition"),
        ("GroupByAggregate", {"groupByFields": "id", "aggregates": "id:Count(*)"}, "two columns"),
        ("Deduplicate", {"uniqueFields": "id", "filterOperation": "name:Max"}, "does not accept 'name'"),
        ("Joiner", {"joinKeys": "a.id = b.size", "selectedFields": "a.id"}, "the same type"),
        ("Joiner", {"joinKeys": "a.id = a.id", "selectedFields": "a.id"}, "one column of each"),
        ("Projection", {"convert": "id:int"}, "from long to int"),
    ],
)
def test_invalid_plugin_properties_raise(plugin, properties, message):
    with pytest.raises(FusionError, match=message):
        infer_schema(plugin, **properties)
