"""An instance on which the deprecated `POST /v3/metrics/query` no longer works."""

import pytest

from tests.support.stack_projects import build_orders_spec

METRICS_REQUEST = ("POST", "/v3/metrics/query")


@pytest.mark.parametrize(
    "response",
    [
        ("Problem accessing: /v3/metrics/query. Reason: Not Found", 404),
        ("Forbidden.", 403),
        ("Gone.", 410),
        ("Service unavailable.", 503),
        ("", 200),
        ("{}", 200),
    ],
)
def test_commands_work_without_stage_counts(stack_factory, response):
    stack = stack_factory({"orders": build_orders_spec("{table: shop.orders, mode: replace}")}).deploy()
    stack.cdap.state.overrides[" ".join(METRICS_REQUEST)] = response

    stack.upload_file("orders/a.csv", "id,note\n1,a\n2,b\nthree,c\n")
    stack.run_until_idle()
    assert METRICS_REQUEST not in stack.cdap.state.requests

    for command in ("status orders", "start orders --wait"):
        stack.cdap.state.requests.clear()
        result = stack.run_fusion(*command.split())
        assert result.exit_code == 0, result
        assert "loaded" in result.stdout
        assert "Stage counts are unavailable" in result.stdout
        assert stack.cdap.state.requests.count(METRICS_REQUEST) == 1
    assert "3 records, 1 rejected" in stack.run_fusion("status").stdout
    [run] = stack.run_fusion("status", "--json").json[0]["runs"]
    assert run["status"] == "completed"
    assert run["stages"] == {}
    assert "/v3/metrics/query" in run["stages_error"]
    assert "succeeded" in stack.run_fusion("logs", "orders").stdout

    assert stack.run_fusion("report", "orders", "--stack", "dev", "--output", "report.html").exit_code == 0
    page = (stack.root / "report.html").read_text()
    assert "Loaded" in page
    assert "Rejects by reason" in page
