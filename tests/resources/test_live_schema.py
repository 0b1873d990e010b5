import json

import pulumi
import pytest

from stack.resources.guard import DataGuard
from stack.resources.live_schema import _merge_fields
from stack.testing.google import GoogleError
from tests.fakes.gcp import FakeGoogle, find_replacement_inputs, read_schema
from tests.support.pulumi_mocks import declare_stack
from tests.support.stack_projects import build_orders_spec, write_project_and_plan

TABLE = "table:acme-data.shop.orders"


def build_field(name, kind="STRING", **properties):
    return {"name": name, "type": kind, "mode": "NULLABLE", **properties}


def declare_over_live_table(root, fields, allow_loss=(), **live):
    """Declare a table with the columns `id` and `note` over a live table with `fields`."""
    live |= {"tableId": "orders", "schema": json.dumps(fields)}
    google = FakeGoogle(live={"bigquery/table/acme-data/shop/orders": live})
    return declare_stack(write_project_and_plan(root, allow_loss=allow_loss), google).get_resource(
        "bigquery/table", tableId="orders"
    )


def test_external_column_and_policy_tag_are_preserved(tmp_path):
    tags = {"names": ["projects/p/locations/us/taxonomies/1/policyTags/2"]}
    live = [
        build_field("id", "INTEGER"),
        build_field("note", policyTags=tags),
        build_field("by_hand", description="Theirs."),
    ]
    assert json.loads(declare_over_live_table(tmp_path, live)["schema"]) == live


def test_external_column_keeps_its_case_and_is_not_duplicated(tmp_path):
    table = declare_over_live_table(tmp_path, live := [build_field("id", "INTEGER"), build_field("Note")])
    assert json.loads(table["schema"]) == live


def test_nested_field_is_preserved_unless_dropped():
    spec_fields, live = ([build_field("a", "RECORD", fields=list(map(build_field, names)))] for names in ("b", "bcd"))
    assert _merge_fields(spec_fields, live, ["a.c"]) == [
        build_field("a", "RECORD", fields=[build_field("b"), build_field("d")])
    ]


@pytest.mark.parametrize(
    ("live", "cause"),
    [({}, "id is NUMERIC in BigQuery and INTEGER in the spec"), ({"view": {}}, "it is of the type VIEW")],
)
def test_incompatible_live_table_is_blocked_until_allowed(tmp_path, live, cause):
    with pytest.raises(pulumi.RunError, match=cause):
        declare_over_live_table(tmp_path, [build_field("ID", "NUMERIC")], **live)
    table = declare_over_live_table(tmp_path, [build_field("ID", "NUMERIC")], [TABLE], **live)
    assert json.loads(table["schema"])[0]["type"] == "INTEGER"


class DeployedTable:
    """The table shop.orders in a fake project, and the provider's state of it."""

    KEY = "bigquery/table/acme-data/shop/orders"

    def __init__(self, root):
        self.root, self.google = root, FakeGoogle()
        self.state = self.google.live[self.KEY] = self.declare_inputs("{id: long, note: string}")

    def declare_inputs(self, columns, **settings):
        plan = write_project_and_plan(self.root, {"orders": build_orders_spec(columns=columns)}, **settings)
        return dict(declare_stack(plan, self.google).get_resource("bigquery/table", tableId="orders").inputs)

    def set_columns(self, *names):
        fields = [build_field(name, "INTEGER" if name == "id" else "STRING") for name in names]
        self.google.live[self.KEY] = self.google.live[self.KEY] | {"schema": json.dumps(fields)}

    def list_columns(self):
        return sorted(field["name"] for field in json.loads(self.google.live[self.KEY]["schema"]))

    def run_up(self, columns, concurrent_column=None, **settings):
        self.state = self.state | read_schema(self.google.live[self.KEY], self.state)
        inputs = self.declare_inputs(columns, **settings)
        assert not find_replacement_inputs("bigquery/table", self.state, inputs)
        if concurrent_column:
            self.set_columns(*self.list_columns(), concurrent_column)
        self.google.update("bigquery/table", self.KEY, inputs, self.state)
        self.state = inputs


def test_column_added_during_up_fails_the_update_and_survives_the_retry(tmp_path):
    table, columns = DeployedTable(tmp_path), "{id: long, note: string, city: string}"
    table.set_columns("id", "note", "earlier")
    with pytest.raises(GoogleError, match="Field concurrent is missing"):
        table.run_up(columns, concurrent_column="concurrent")
    table.run_up(columns)
    assert table.list_columns() == ["city", "concurrent", "earlier", "id", "note"]


def test_declaring_an_externally_added_column_requires_one_allowance(tmp_path):
    table, columns = DeployedTable(tmp_path), "{id: long, note: string, city: string}"
    table.set_columns("id", "note", "city", "other")
    with pytest.raises(pulumi.RunError, match=r"'allow_loss\[0\]' schema:acme-data\.shop\.orders"):
        table.run_up(columns)
    table.run_up(columns, allow_loss=["schema:acme-data.shop.orders"])
    for new_column in ("later", "latest"):
        live_names = [field["name"] for field in json.loads(table.google.live[table.KEY]["schema"])]
        table.set_columns(*live_names, new_column)
        table.run_up(columns)
        assert table.state["ignoreAutoGeneratedSchema"]
    assert table.list_columns() == ["city", "id", "later", "latest", "note", "other"]


@pytest.mark.parametrize(("external_columns", "up_count"), [([], 1), (["other"], 2)])
def test_allowed_drop_keeps_external_columns_and_the_table(tmp_path, monkeypatch, external_columns, up_count):
    table = DeployedTable(tmp_path)
    table.set_columns("id", "note", *external_columns)
    monkeypatch.setattr(DataGuard, "get_column_drops", lambda _, name: {"note": 1} if name == TABLE else {})
    for _ in range(up_count):
        table.run_up("{id: long}")
    assert table.list_columns() == ["id", *external_columns]


def test_externally_dropped_spec_column_is_restored(tmp_path):
    table = DeployedTable(tmp_path)
    table.set_columns("id", "other")
    table.run_up("{id: long, note: string}")
    assert table.list_columns() == ["id", "note", "other"]
