import json
import subprocess
import sys

import pytest

from tests.support.stack_projects import build_orders_spec, commit_project, write_project

WITHOUT_PULUMI = """
import sys
from stack.cli.main import main
sys.modules.update(dict.fromkeys(["pulumi", "google.auth", "duckdb"]))
main()
"""


def run_fusion_without_pulumi(root, *arguments):
    return subprocess.run([sys.executable, "-c", WITHOUT_PULUMI, *arguments], cwd=root, capture_output=True, text=True)


def test_plan_prints_summary_without_pulumi_or_credentials(tmp_path):
    text = run_fusion_without_pulumi(write_project(tmp_path), "plan").stdout
    assert "acme-data-fusion-dev-uploads" in text
    assert "roles/bigquery.dataEditor on dataset acme-data.shop\n      orders writes shop.orders" in text
    assert "About $258 a month" in text
    assert "bills in BigQuery, as bytes processed\n  orders, append shop.orders: the staged rows\n" in text
    assert "730 hours a month" in text


def test_plan_json_contains_resources_grants_cost_and_outputs(tmp_path):
    plan = json.loads(
        run_fusion_without_pulumi(write_project(tmp_path, stack="prod"), "plan", "--json", "--stack", "prod").stdout
    )
    assert plan["resources"]["pipelines"] == ["orders"]
    assert all(grant["reasons"] for grant in plan["grants"])
    assert plan["cost"]["monthly_usd"] == 257.70
    assert plan["outputs"]["upload_to"] == {"orders": "gs://acme-data-fusion-prod-uploads/orders/*.csv"}


def test_invalid_stack_exits_2_with_one_line_error(tmp_path):
    result = run_fusion_without_pulumi(write_project(tmp_path, region="nowhere"), "plan")
    assert result.returncode == 2
    assert result.stdout == ""
    assert len(result.stderr.splitlines()) == 1


def test_diff_prints_markdown(tmp_path):
    commit_project(write_project(tmp_path))
    write_project(tmp_path, idle=True)
    assert "- Removed instances: `fusion-dev`" in run_fusion_without_pulumi(tmp_path, "diff", "HEAD").stdout


@pytest.mark.parametrize(
    ("mode", "settings", "expected_code"),
    [("append", {"alerts": ["a@acme.example"]}, 0), ("replace", {}, 1), ("replace", {"allow_loss": ["everything"]}, 1)],
)
def test_diff_fails_on_destructive_change_only_with_fail_on(tmp_path, mode, settings, expected_code):
    commit_project(write_project(tmp_path))
    write_project(tmp_path, {"orders": build_orders_spec(f"{{table: shop.orders, mode: {mode}}}")}, **settings)
    default_result, fail_on_result = (
        run_fusion_without_pulumi(tmp_path, "diff", "HEAD"),
        run_fusion_without_pulumi(tmp_path, "diff", "HEAD", "--fail-on", "destructive"),
    )
    assert default_result.returncode == 0
    assert fail_on_result.returncode == expected_code
    assert fail_on_result.stdout == default_result.stdout
    assert ("### Destructive\n\n- `rows:acme-data.shop.orders` would all be" in default_result.stdout) == bool(
        expected_code
    )


def test_diff_fails_on_destructive_change_to_undeployed_spec(tmp_path):
    specs = {
        "orders": build_orders_spec("{table: shop.orders, mode: append}"),
        "draft": build_orders_spec("{table: a.t, mode: append}"),
    }
    commit_project(write_project(tmp_path, specs, pipelines=["orders"]))
    write_project(tmp_path, specs | {"draft": build_orders_spec("{table: a.t, mode: replace}")}, pipelines=["orders"])

    result = run_fusion_without_pulumi(tmp_path, "diff", "HEAD", "--fail-on", "destructive")

    assert result.returncode == 1
    _, _, undeployed_section = result.stdout.partition("## Specs that no stack deploys")
    assert "### Destructive\n\n- `rows:local-project.a.t` would all be deleted" in undeployed_section
