import json
from pathlib import Path

from stack.plan.summary import build_summary
from tests.support.snapshots import assert_current
from tests.support.stack_projects import build_orders_spec, write_project_and_plan


def test_plan_json_is_current(tmp_path):
    sinks = "{table: shop.orders, mode: upsert, key: id}, {table: lake.orders, mode: append, existing: table}"
    plan = write_project_and_plan(
        tmp_path, {"orders": build_orders_spec(sinks)}, people={"readers": ["read@acme.example"]}
    )
    assert_current(Path(__file__).with_name("plan.json"), json.dumps(build_summary(plan), indent=2) + "\n")
