import subprocess
import sys

import pytest

from stack.sql.transpile import transpile_sql

PROGRAM = """
import sys
from pathlib import Path
from stack.sql.transpile import transpile_sql
print(transpile_sql(sys.argv[1], "{}/{}".format, Path(sys.argv[2])), "sqlglot" in sys.modules)
"""
SQL = "SELECT `a b`, '{upload}:3:ab::.1.', CAST('{epoch}' AS INT64) FROM `p.d.t__{attempt}`; SELECT ';{attempt}'"
FIRST_RUN = {"attempt": "20260101_000000_000001", "upload": "1767225600000001-0123abcd", "epoch": 0}
SECOND_RUN = {"attempt": "20260202_101010_999999", "upload": "1770027010999999-ffffffff", "epoch": 12}


def transpile_in_subprocess(run, cache_directory):
    return subprocess.check_output([sys.executable, "-c", PROGRAM, SQL.format(**run), cache_directory], text=True)


def format_expected_output(run, imports_sqlglot):
    statements = [
        """SELECT "a b", '{upload}:3:ab::.1.', CAST('{epoch}' AS BIGINT) FROM d/t__{attempt}""",
        "SELECT ';{attempt}'",
    ]
    return f"{[statement.format(**run) for statement in statements]} {imports_sqlglot}\n"


def test_second_run_does_not_import_sqlglot(tmp_path):
    assert transpile_in_subprocess(FIRST_RUN, tmp_path / "cache") == format_expected_output(FIRST_RUN, True)
    assert transpile_in_subprocess(SECOND_RUN, tmp_path / "cache") == format_expected_output(SECOND_RUN, False)


def test_truncated_cache_entry_is_rebuilt(tmp_path):
    transpile_in_subprocess(FIRST_RUN, tmp_path)
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:-1])

    assert transpile_in_subprocess(FIRST_RUN, tmp_path) == format_expected_output(FIRST_RUN, True)
    assert transpile_in_subprocess(FIRST_RUN, tmp_path) == format_expected_output(FIRST_RUN, False)


def test_unwritable_cache_directory_is_ignored(tmp_path):
    (tmp_path / "file").touch()

    assert transpile_sql("SELECT 1 FROM d.t", "{}/{}".format, tmp_path / "file") == ["SELECT 1 FROM d/t"]


@pytest.mark.parametrize("literal", ["00000001_000000_000000", "00000000_000000_000000 20260101_000000_000001"])
def test_literal_resembling_placeholder_is_preserved(literal):
    sql = f"SELECT '{literal}', '20260101_000000_000001'"

    assert transpile_sql(sql, "{}/{}".format) == [sql]
