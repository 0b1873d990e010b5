"""A new user's first commands, with the installed package and no checkout."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.fakes.gcp import FakeGoogle
from tests.fakes.gcp_plugin import write_plugin
from tests.support.corpus import ROOT
from tests.support.real.pulumi import PulumiCli

pytestmark = pytest.mark.real


def run_command(*command, cwd):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build_wheel(directory):
    run_command(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", directory, cwd=ROOT)
    return next(directory.glob("*.whl"))


def create_git_repository(directory):
    """Create a repository of the working tree's files, committed or not, and return its pip URL."""
    for name in run_command("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name)
    run_command("git", "init", cwd=directory)
    run_command("git", "add", ".", cwd=directory)
    run_command(
        "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "test", cwd=directory
    )
    return f"git+{directory.as_uri()}"


@pytest.mark.parametrize("build_package", [build_wheel, create_git_repository])
def test_installed_package_initializes_runs_reports_and_previews(tmp_path, build_package):
    project = tmp_path / "my project"
    project.mkdir()
    run_command(sys.executable, "-m", "venv", ".venv", cwd=project)
    constraints_path = ROOT / "requirements.txt"
    run_command(
        ".venv/bin/pip",
        "install",
        "--no-compile",
        "--constraint",
        constraints_path,
        build_package(tmp_path / "package"),
        cwd=project,
    )

    for command in ("init", "test"):
        run_command(".venv/bin/fusion", command, cwd=project)
    run_command(
        ".venv/bin/pip",
        "install",
        "--no-compile",
        "--constraint",
        constraints_path,
        "--requirement",
        "requirements.txt",
        cwd=project,
    )
    assert "1 passed" in run_command(".venv/bin/pytest", cwd=project)
    loaded_count = json.loads(run_command(".venv/bin/fusion", "run", "invoices", "--json", cwd=project))["loaded"]
    run_command(".venv/bin/fusion", "report", "invoices", "--output", "report.html", cwd=project)
    write_plugin(tmp_path / "plugin", FakeGoogle())
    pulumi = PulumiCli(project, tmp_path / "state", path=[tmp_path / "plugin"])
    pulumi.run("config", "set", "gcp:project", "example-project")
    steps = pulumi.preview().steps

    assert loaded_count > 200
    assert "Hardware" in (project / "report.html").read_text()
    assert set(steps.values()) == {"create"}
    assert any("invoices" in name for name in steps)
    assert (tmp_path / "package").as_uri() in (project / "requirements.txt").read_text()
    assert not list(project.glob("function_src"))
