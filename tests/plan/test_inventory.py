import pytest

from stack.plan.inventory import build_inventory, find_store_losses, is_loss_allowed, list_allowed_losses
from tests.support.stack_projects import SECRET, build_orders_spec, write_project_and_plan

TABLE = "table:acme-data.shop.orders"
COLUMNS_WITH_DATE = "{id: long, note: string, day: date}"


def find_blocked_losses(root, specs=None, old_specs=None, **settings):
    old, new = write_project_and_plan(root / "old", old_specs), write_project_and_plan(root / "new", specs, **settings)
    losses = find_store_losses(build_inventory(old), build_inventory(new))
    return {loss.name: loss.impact for loss in losses if not is_loss_allowed(list_allowed_losses(new), loss.name)}


def test_stored_format_matches_earlier_releases(tmp_path):
    inventory = build_inventory(write_project_and_plan(tmp_path))
    assert inventory[TABLE] == {
        "fixed": {"partitioning": "none", "location": "us-central1"},
        "columns": {"id": "INTEGER", "note": "STRING"},
    }
    assert inventory["instance:fusion-dev"] == {
        "fixed": {"project": "acme-data", "region": "us-central1", "edition": "developer", "network": "public"}
    }


@pytest.mark.parametrize(
    "spec",
    [
        build_orders_spec(columns=COLUMNS_WITH_DATE),
        build_orders_spec(columns="{note: string, id: int}"),
        build_orders_spec(columns="{id: {type: long, required: true, description: Ours.}, note: string}"),
        build_orders_spec("{table: shop.orders, mode: append, cluster_by: id}"),
    ],
)
def test_in_place_schema_change_is_not_a_loss(tmp_path, spec):
    assert find_blocked_losses(tmp_path, {"orders": spec}) == {}


def test_nondestructive_settings_are_not_losses(tmp_path):
    assert (
        find_blocked_losses(tmp_path, labels={"team": "x"}, instance={"version": "6.11.1"}, compute={"workers": 4})
        == {}
    )


def test_idle_is_not_loss(tmp_path):
    assert find_blocked_losses(tmp_path, idle=True) == {}


def test_removed_column_is_only_loss(tmp_path):
    assert list(find_blocked_losses(tmp_path, {"orders": build_orders_spec(columns="{id: long}")})) == [
        "column:acme-data.shop.orders.note"
    ]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (build_orders_spec(columns="{id: string, note: string}"), "id changes from INTEGER to STRING"),
        (build_orders_spec(columns="{id: long, Note: string}"), "removes note and adds Note"),
        (
            build_orders_spec("{table: shop.orders, mode: append, partition_by: day}", COLUMNS_WITH_DATE),
            "from none to day by day",
        ),
        (build_orders_spec("{table: shop.sales, mode: append}"), "would be deleted"),
        (build_orders_spec("{table: shop.orders, mode: append, existing: table}"), "would be deleted"),
    ],
)
def test_table_replacement_or_deletion_reports_cause(tmp_path, spec, cause):
    assert cause in find_blocked_losses(tmp_path, {"orders": spec})[TABLE]


def test_removed_nested_field_replaces_table():
    old = {"table:t": {"fixed": {}, "columns": {"a": "RECORD", "a.b": "STRING", "a.c": "STRING"}}}
    new = {"table:t": {"fixed": {}, "columns": {"a": "RECORD", "a.b": "STRING"}}}
    assert [loss.name for loss in find_store_losses(old, new)] == ["table:t"]
    assert [loss.name for loss in find_store_losses(old, {"table:t": {"fixed": {}, "columns": {}}})] == ["column:t.a"]


def test_deleted_spec_loses_table_and_dataset(tmp_path):
    other_specs = {"other": build_orders_spec("{table: hr.people, mode: replace}", prefix="hr")}
    assert set(find_blocked_losses(tmp_path, other_specs, other_specs | {"orders": build_orders_spec()})) == {
        TABLE,
        "dataset:acme-data.shop",
    }


def test_deleted_spec_keeps_shared_table(tmp_path):
    assert (
        find_blocked_losses(
            tmp_path / "shared",
            {"a": build_orders_spec()},
            {"a": build_orders_spec(), "b": build_orders_spec(prefix="b")},
        )
        == {}
    )


def test_region_change_loses_all_regional_resources(tmp_path):
    kinds = {name.partition(":")[0] for name in find_blocked_losses(tmp_path, region="europe-west1")}
    assert kinds == {"bucket", "dataset", "table", "instance"}


@pytest.mark.parametrize("instance", [{"edition": "basic"}, {"private": True}, {"existing": "shared"}])
def test_instance_replacement_is_a_loss(tmp_path, instance):
    assert list(find_blocked_losses(tmp_path, instance=instance)) == ["instance:fusion-dev"]


def test_removing_last_data_fusion_pipeline_loses_instance(tmp_path):
    assert "instance:fusion-dev" in find_blocked_losses(tmp_path, ["customers_dataprep"], dataprep_token=SECRET)


def test_allowance_covers_only_named_loss(tmp_path):
    specs, allowances = {"orders": build_orders_spec(columns="{id: long}")}, ["column:acme-data.shop.orders.day"]
    losses = find_blocked_losses(
        tmp_path, specs, {"orders": build_orders_spec(columns=COLUMNS_WITH_DATE)}, allow_loss=allowances
    )
    assert list(losses) == ["column:acme-data.shop.orders.note"]


def test_claim_tables_are_unique_and_unguarded(tmp_path):
    sink = "{table: shop.orders, mode: upsert, key: id}"
    plan = write_project_and_plan(tmp_path, {"a": build_orders_spec(sink), "b": build_orders_spec(sink, prefix="b")})
    claims = [table.id for table in plan.tables if table.id.endswith("__claim")]
    assert len(claims) == len(set(claims)) >= 2
    assert not [name for name in build_inventory(plan) if name.endswith("__claim")]
