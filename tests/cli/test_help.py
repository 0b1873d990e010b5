import re
import shlex
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from stack.cli.main import app

COMMANDS = typer.main.get_command(app).commands
COMMAND_NAMES = "init check compile run query wrangle test report watch plan diff import rejects"
COMMAND_NAMES += " status logs start retry backfill pause resume doctor"


def test_all_commands_are_registered():
    assert set(COMMAND_NAMES.split()) == set(COMMANDS)


def test_help_lists_each_command_once_under_its_group():
    _, *sections = re.split(r"\n\n(?=\w)", CliRunner().invoke(app, ["--help"]).output)[1:]

    groups = {section.partition(":")[0]: re.findall(r"(?m)^  (\w+)", section) for section in sections}

    assert sorted([*names for names in groups.values()]) == sorted(COMMANDS)
    assert groups["Review a deployment"] == ["plan", "diff"]


@pytest.mark.parametrize("name", COMMANDS)
def test_help_example_is_valid(name):
    output = CliRunner().invoke(app, [name, "--help"], terminal_width=200).output
    [example] = re.findall(r"Example: ([^>\n]*)", output)
    program, command, *arguments = shlex.split(example)
    assert program == "fusion"
    assert command == name
    assert COMMANDS[name].make_context(name, arguments).args == []


def test_help_imports_no_heavy_library():
    script = "import sys, stack.cli.main; print(*sys.modules)"
    module_names = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()

    assert not {"duckdb", "pyarrow", "pydantic", "pulumi", "rich", "sqlglot", "google.auth", "requests"} & set(
        module_names
    )
