import pytest

from stack.plan.cost import estimate_monthly_costs, list_load_billing
from tests.support.stack_projects import build_orders_spec, write_project_and_plan


def estimate_costs(root, specs=None, **settings):
    return {
        cost.item.split(" (")[0]: cost
        for cost in estimate_monthly_costs(write_project_and_plan(root, specs, **settings))
    }


@pytest.mark.parametrize(("edition", "usd"), [("developer", 255.5), ("basic", 1098), ("enterprise", 3066)])
def test_instance_cost_is_list_price(tmp_path, edition, usd):
    assert estimate_costs(tmp_path, instance={"edition": edition})["Data Fusion instance"].usd == usd


def test_idle_stack_has_no_instance_cost(tmp_path):
    assert list(estimate_costs(tmp_path, idle=True)) == ["Cloud Scheduler", "Cloud Storage"]


def test_existing_instance_has_no_instance_cost(tmp_path):
    assert list(estimate_costs(tmp_path, instance={"existing": "shared"}))[:2] == [
        "Dataproc clusters",
        "Cloud Scheduler",
    ]


@pytest.mark.parametrize(
    ("schedule", "run_count"),
    [("*/5 * * * *", "8,640"), ("0 6 * * MON-FRI", "22"), ("0 0 1 1 *", "1"), ("0 0 31 * *", "1")],
)
def test_run_count_follows_schedule(tmp_path, schedule, run_count):
    spec = build_orders_spec(extra_yaml=f"schedule: '{schedule}'").replace("upload:", "file:")
    assert estimate_costs(tmp_path, {"orders": spec})["Dataproc clusters"].basis == f"{run_count} runs"


def test_cluster_reuse_increases_cost(tmp_path):
    baseline_usd = estimate_costs(tmp_path)["Dataproc clusters"].usd
    assert estimate_costs(tmp_path, compute={"reuse_minutes": 30})["Dataproc clusters"].usd == pytest.approx(
        4 * baseline_usd, abs=0.03
    )


def test_worker_count_increases_cost(tmp_path):
    baseline_usd = estimate_costs(tmp_path)["Dataproc clusters"].usd
    assert (
        estimate_costs(tmp_path, {"orders": build_orders_spec(extra_yaml="compute: {workers: 20}")})[
            "Dataproc clusters"
        ].usd
        > 6 * baseline_usd
    )


def test_tick_storage_operations_are_fixed_cost(tmp_path):
    assert estimate_costs(tmp_path, idle=True)["Cloud Storage"].usd == 0.66
    assert estimate_costs(tmp_path, multi_region="US")["Cloud Storage"].usd == 1.31


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("append", "the staged rows"),
        ("replace", "the staged rows; truncating the old rows is free"),
        ("upsert, key: id", "the staged rows, the whole table, and fusion_dev.orders__keys"),
        ("upsert, key: id, partition_by: day", "the staged rows, the whole table, and fusion_dev.orders__keys"),
        (
            "upsert, key: [id, day], partition_by: day",
            "the staged rows, the batch's partitions by day, and fusion_dev.orders__keys",
        ),
    ],
)
def test_table_sink_lists_billed_data(tmp_path, options, expected):
    spec = build_orders_spec(f"{{table: shop.orders, mode: {options}}}, {{files: out}}", "{id: long, day: date}")
    assert [load.billed_data for load in list_load_billing(write_project_and_plan(tmp_path, {"orders": spec}))] == [
        expected
    ]


@pytest.mark.parametrize(("column", "expected"), [("long", []), ("{type: decimal, precision: 9, scale: 2}", ["read"])])
def test_only_decimal_table_source_bills_scan(tmp_path, column, expected):
    spec = f"sources: {{orders: {{table: shop.orders, columns: {{total: {column}}}}}}}\nsinks: [{{files: out}}]"
    assert [load.mode for load in list_load_billing(write_project_and_plan(tmp_path, {"copy": spec}))] == expected
