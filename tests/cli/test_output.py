"""Output that is piped, or cannot be written."""

import csv
import json
import os
import resource
import subprocess

import pytest

from tests.support.projects import FUSION

ONE_ROW_SQL = "SELECT 1 AS n"
MANY_ROWS_SQL = "SELECT n FROM UNNEST(GENERATE_ARRAY(1, 100000)) AS n"


@pytest.fixture
def process_factory(tmp_path):
    # Buffered, as a user's output is.
    environment = os.environ | {"PYTHONUNBUFFERED": "", "TMPDIR": str(tmp_path)}

    def start_fusion(*arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen([FUSION, *arguments], cwd=tmp_path, env=environment, text=True, **options)

    return start_fusion


@pytest.mark.parametrize("sql", [ONE_ROW_SQL, MANY_ROWS_SQL])
def test_closed_pipe_exits_141_silently(process_factory, sql):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    process = process_factory("query", sql, stdout=write_descriptor)
    os.close(write_descriptor)
    assert process.communicate()[1] == ""
    assert process.returncode == 141


def test_write_error_exits_2_with_cause(process_factory, tmp_path):
    with (tmp_path / "out.csv").open("w") as output_file:
        output_file.seek(2**20)
        process = process_factory(
            "query",
            ONE_ROW_SQL,
            stdout=output_file,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20)),
        )
    [message] = process.communicate()[1].splitlines()
    assert "File too large" in message
    assert process.returncode == 2


def test_closed_stdout_is_not_an_error(process_factory):
    process = process_factory("query", ONE_ROW_SQL, preexec_fn=lambda: os.close(1))
    assert process.communicate()[1] == ""
    assert process.returncode == 0


def test_killed_query_leaves_no_temporary_csv(process_factory, tmp_path):
    process = process_factory("query", MANY_ROWS_SQL)
    assert process.stdout.readline() == "n\n"
    process.kill()
    process.communicate()
    assert not list(tmp_path.rglob("*.csv"))


def test_nested_infinity_is_valid_json(process_factory):
    output = process_factory(
        "query", "SELECT [CAST('inf' AS FLOAT64), CAST('nan' AS FLOAT64), 1.5, NULL]"
    ).communicate()[0]
    [_, [cell]] = csv.reader(output.splitlines())
    assert json.loads(cell) == ["Infinity", "NaN", 1.5, None]
