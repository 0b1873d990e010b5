import re
from types import SimpleNamespace

import pytest

from fusion_runtime.contract.manifest import DEPLOYMENT_OBJECT, Deployment, Manifest
from stack.errors import FusionError
from stack.local.run_history import list_runs
from stack.operate.status import RunView
from stack.plan.config import load_config
from stack.plan.names import ResourceNames
from stack.report.page import render_report
from stack.report.sources import deployed_stack
from stack.report.sources.workspace import open_workspace_source
from tests.fakes.bigquery import FakeBigQueryServer
from tests.fakes.storage import FakeStorageServer
from tests.support.projects import run_fusion
from tests.support.sample_project import SampleProject, extract_section_text

# The control dataset has its local name, because a local run fills the tables of the fake BigQuery.
MANIFEST = Manifest("dev", "shop-project", "us-central1", "uploads", "state", "fusion")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return SampleProject(tmp_path_factory.mktemp("shop")).load_orders()


def test_deployed_report_matches_local_report(project, tmp_path):
    (project.root / "Pulumi.yaml").write_text("name: shop\nruntime: python\n")
    (project.root / "Pulumi.dev.yaml").write_text("config:\n  gcp:project: shop-project\n  shop:pipelines: [orders]\n")
    with FakeStorageServer() as storage, FakeBigQueryServer(project.workspace) as bigquery:
        state_bucket = ResourceNames(load_config(project.root, "dev")).get_bucket_name("state")
        storage.put(state_bucket, DEPLOYMENT_OBJECT, Deployment(MANIFEST).to_json().encode())
        hosts = {"STORAGE_EMULATOR_HOST": storage.url, "BIGQUERY_EMULATOR_HOST": bigquery.url}
        arguments = ["report", "orders", "--stack=dev", "--cells", "--output", tmp_path / "page.html"]
        result = run_fusion(project.root, *arguments, GOOGLE_OAUTH_ACCESS_TOKEN="token", **hosts)
    assert result.returncode == 0
    assert result.stderr == ""
    page, local_page = (tmp_path / "page.html").read_text(encoding="utf-8"), project.render_page(include_cells=True)
    for title in ("Total amount", "Rows by kind", "Amount by day", "Amount by kind", "Top 2", "Rejected rows"):
        assert extract_section_text(page, title) == extract_section_text(local_page, title)
    assert "Loaded 5 2" in extract_section_text(page, "Recent runs")
    assert all("`shop-project." in sql for sql in bigquery.queries)


def render_deployed_page(project, denied_table=None):
    def run_query(sql):
        if denied_table and denied_table in sql:
            raise FusionError("Access denied")
        return local_source.run_query(sql)

    with open_workspace_source(project.workspace, "orders") as local_source:
        data_source = deployed_stack.create_deployed_source(
            SimpleNamespace(manifest=MANIFEST, run_query=run_query), "orders"
        )
        return render_report(project.pipeline, data_source), data_source.warnings


def test_load_history_overrides_run_status_and_run_supplies_counts(project, monkeypatch):
    stages = {"orders": (7, 7, 0), "orders_typed": (7, 5, 2)}
    runs = [
        RunView("next", "2", "running", 900, None),
        RunView(list_runs(project.workspace, "orders")[0].attempt_id, "1", "failed", 60, 420, stages),
    ]
    monkeypatch.setattr(deployed_stack, "list_recent_runs", lambda *_: runs)
    page, _ = render_deployed_page(project)
    assert re.search("00:15 Running .* 00:01 Loaded 5 2 6 min", extract_section_text(page, "Recent runs"))
    assert sorted(re.findall(r'class="count[^>]*>(\d+)<', page)) == ["2", "5", "7"]


def test_charts_render_without_access_to_runs_or_rejects(project, monkeypatch):
    def raise_access_denied(*_):
        raise FusionError("Access denied")

    monkeypatch.setattr(deployed_stack, "list_recent_runs", raise_access_denied)
    page, warnings = render_deployed_page(project, denied_table="fusion.rejects")
    assert "1,224.50" in page
    assert "could not be read" in extract_section_text(page, "Rejects by reason")
    assert len(warnings) == 2
