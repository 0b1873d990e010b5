"""A temporary project that runs the `fusion` command in-process, to avoid its start-up time."""

import csv
import io
import shutil
import sys

import pytest

from stack.cli.main import main
from tests.support.corpus import ROOT
from tests.support.projects import CommandResult, write_specs


class Project:
    def __init__(self, root, monkeypatch, capsys):
        self.root, self.monkeypatch, self.capsys = root, monkeypatch, capsys

    def __call__(self, *arguments):
        self.monkeypatch.setattr(sys, "argv", ["fusion", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CommandResult(exit_info.value.code or 0, *self.capsys.readouterr())

    def write_spec(self, text, name="orders"):
        write_specs(self.root, **{name: text})

    def copy_shipped_spec(self, name):
        shutil.copytree(ROOT / "pipeline_specs" / name, self.root / "pipeline_specs" / name)

    def write_file(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def load(self, content, *options, name="orders"):
        return self("run", name, self.write_file("upload.csv", content), *options)

    def query(self, sql, *options):
        """Run `sql` and return each result row as comma-separated cells."""
        result = self("query", sql, *options)
        assert result.exit_code == 0, result.stderr
        return [",".join(row) for row in csv.reader(io.StringIO(result.stdout))][1:]


@pytest.fixture
def fusion(tmp_path, monkeypatch, capsys):
    (tmp_path / "pipeline_specs").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FUSION_WORKSPACE", raising=False)
    return Project(tmp_path, monkeypatch, capsys)
