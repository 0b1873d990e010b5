from urllib.parse import parse_qs, urlsplit

from stack.plan.outputs import build_outputs
from tests.support.stack_projects import build_orders_spec, write_project_and_plan

SENSITIVE = "{type: string, sensitive: true}"
REPORT = "report: [{rows: [note]}]"


def test_report_link_excludes_sensitive_columns_of_all_writers(tmp_path):
    specs = {
        "a": build_orders_spec(extra_yaml=REPORT),
        "b": build_orders_spec(columns=f"{{id: long, note: {SENSITIVE}, email: {SENSITIVE}}}", prefix="b"),
    }
    query = parse_qs(urlsplit(build_outputs(write_project_and_plan(tmp_path, specs))["reports"]["a"]).query)
    assert query["ds.sql"] == ["SELECT * EXCEPT (`note`, `email`) FROM `acme-data.shop.orders`"]
    assert query["ds.type"] == ["CUSTOM_QUERY"]
    assert "ds.tableId" not in query


def test_fully_sensitive_table_has_no_report_link(tmp_path):
    plan = write_project_and_plan(
        tmp_path, {"a": build_orders_spec(columns=f"{{note: {SENSITIVE}}}", extra_yaml=REPORT)}
    )
    assert build_outputs(plan)["reports"] == {}
