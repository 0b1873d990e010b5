import io
import subprocess
import sys
import zipfile

import pytest

from fusion_runtime.contract.manifest import Manifest
from stack.plan.function_archive import build_archive, build_manifest
from tests.support.corpus import ROOT
from tests.support.stack_projects import write_project_and_plan

BUILD_SCRIPT = """
import sys
sys.path.insert(0, sys.argv[1])
import fusion_runtime
from fusion_runtime.contract.manifest import Manifest
from stack.plan.function_archive import build_archive
assert fusion_runtime.__file__.startswith(sys.argv[1])
sys.stdout.buffer.write(build_archive(Manifest.from_json(sys.argv[2])))
"""


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    plan = write_project_and_plan(tmp_path_factory.mktemp("project"), compute={"max_runs": 5})
    return zipfile.ZipFile(io.BytesIO(build_archive(build_manifest(plan))))


def test_archive_contains_only_runtime_requirements_and_manifest(archive):
    other_names = [
        name for name in archive.namelist() if not (name.startswith("fusion_runtime/") and name.endswith(".py"))
    ]
    assert other_names == ["main.py", "manifest.json", "requirements.txt"]


def test_archive_timestamps_are_fixed(archive):
    assert {member.date_time for member in archive.infolist()} == {(1980, 1, 1, 0, 0, 0)}


def test_manifest_contains_pipelines_and_run_limit(archive):
    manifest = Manifest.from_json(archive.read("manifest.json").decode())
    assert [pipeline.name for pipeline in manifest.pipelines] == ["orders"]
    assert manifest.max_runs == 5


def test_installed_wheel_builds_identical_archive(tmp_path):
    build_command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build_command, cwd=ROOT, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    manifest = build_manifest(write_project_and_plan(tmp_path / "project"))
    command = [sys.executable, "-c", BUILD_SCRIPT, tmp_path / "site", manifest.to_json()]
    assert subprocess.run(command, cwd=tmp_path, check=True, capture_output=True).stdout == build_archive(manifest)
