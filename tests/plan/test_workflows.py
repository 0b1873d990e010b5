import subprocess

import pytest
from ruamel.yaml import YAML

from tests.support.corpus import ROOT
from tests.support.projects import run_fusion
from tests.support.real import tools

WORKFLOWS = ROOT / ".github/workflows"


def load_jobs(name):
    return YAML(typ="safe").load(WORKFLOWS / name)["jobs"]


def test_init_copies_all_workflows_except_ci(tmp_path):
    run_fusion(tmp_path, "init")
    workflows = {path.name: path.read_text() for path in (tmp_path / ".github/workflows").iterdir()}
    assert workflows == {path.name: path.read_text() for path in WORKFLOWS.iterdir() if path.name != "ci.yml"}


def test_prod_deploy_depends_on_dev_and_preview():
    deploy_jobs = load_jobs("deploy.yml")
    assert deploy_jobs["prod"]["needs"] == "preview-prod"
    assert deploy_jobs["prod"]["with"] == {"stack": "prod", "command": "up"}
    assert "dev" in deploy_jobs["preview-prod"]["needs"]


def test_pull_request_only_previews_without_write_token():
    for job in load_jobs("pull-request.yml").values():
        assert job.get("with", {}).get("command", "preview") == "preview"
        if job.get("permissions", {}).get("pull-requests"):
            assert not any("checkout" in step.get("uses", "") for step in job["steps"])


@pytest.mark.real
def test_actionlint_accepts_workflows_and_detects_typo(tmp_path):
    def run_actionlint(*files):
        return subprocess.run([tools.get_actionlint(), *files], cwd=ROOT, capture_output=True, text=True)

    result = run_actionlint(*WORKFLOWS.iterdir())
    assert result.returncode == 0
    assert result.stdout == ""
    (tmp_path / "wrong.yml").write_text((WORKFLOWS / "deploy.yml").read_text().replace("needs: check", "needs: chekc"))
    assert "chekc" in run_actionlint(tmp_path / "wrong.yml").stdout
