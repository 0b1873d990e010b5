"""The comparison with ZetaSQL detects injected errors, and its interpreter follows BigQuery's scripting rules."""

import pytest
from zetasql.core.exceptions import ServerError

from stack.compiler import plugins
from stack.engine import database
from tests.support.googlesql.comparison import compare_with_zetasql, decode_rows
from tests.support.googlesql.interpreter import Interpreter, ScriptError
from tests.support.publishing import PublishHarness

pytestmark = pytest.mark.real


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        ("= '${fusion.batch}'", "= 1", "No matching signature"),
        ("COUNT(*)", "COUNT()", "COUNT"),
        ("LPAD(CAST(_record AS STRING), 12, '0')", "CAST(CAST(_record AS FLOAT64) AS STRING)", "__keys differs"),
    ],
    ids=["type error", "DuckDB's syntax", "different result"],
)
def test_injected_script_error_fails_only_with_zetasql(tmp_path, monkeypatch, original, replacement, message):
    build_query_action = plugins.build_query_action
    monkeypatch.setattr(
        plugins,
        "build_query_action",
        lambda target, sql: build_query_action(target, sql.replace(original, replacement)),
    )
    local_harness, compared_harness = (
        PublishHarness(tmp_path / name, "{table: d.t, mode: upsert, key: id}") for name in "ab"
    )

    assert local_harness.load({1: "1a"}) == "loaded"
    with compare_with_zetasql(), pytest.raises((AssertionError, ServerError), match=message):
        compared_harness.load({1: "1a"})


def test_injected_transpiler_error_is_detected(tmp_path, monkeypatch):
    transpile_sql = database.transpile_sql
    monkeypatch.setattr(
        database, "transpile_sql", lambda sql, *arguments: transpile_sql(sql.replace(" DESC)", ")"), *arguments)
    )

    with compare_with_zetasql(), pytest.raises(AssertionError, match="differs"):
        PublishHarness(tmp_path, "{table: d.t, mode: upsert, key: id}").load({1: "1a 1b"})


def run_script(sql):
    interpreter = Interpreter({})
    interpreter.run_script(f"BEGIN CREATE TABLE `p.d.t` (n INT64); INSERT INTO `p.d.t` VALUES (1), (2); {sql}; END")
    return [row["n"] for row in decode_rows(interpreter.tables["p.d.t"])]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        (
            "IF NULL THEN SELECT 'é'; ELSEIF TRUE THEN IF FALSE THEN ELSE TRUNCATE TABLE `p.d.t`; END IF; END IF",
            [],
        ),
        ("BEGIN TRANSACTION; DELETE `p.d.t` WHERE n = 1; ROLLBACK TRANSACTION", [1, 2]),
        ("BEGIN TRANSACTION; DELETE `p.d.t` WHERE n = 1; COMMIT TRANSACTION", [2]),
        ("BEGIN TRANSACTION; DELETE `p.d.t` WHERE n = 1", [1, 2]),
        (
            "BEGIN DECLARE a, b INT64 DEFAULT 3; SET (a, b) = (a + 1, 5); UPDATE `p.d.t` SET n = a*b WHERE n = 2; END",
            [1, 20],
        ),
        ("CREATE TABLE IF NOT EXISTS `p.d.t` (s STRING); DROP TABLE IF EXISTS x; RETURN; DROP TABLE `p.d.t`", [1, 2]),
        ("CREATE TABLE `p.d.u` LIKE `p.d.t`; CREATE OR REPLACE TABLE `p.d.t` AS SELECT * FROM `p.d.u`", []),
    ],
)
def test_control_flow_transactions_and_variables(sql, expected):
    assert run_script(sql) == expected


@pytest.mark.parametrize(
    ("sql", "error", "message"),
    [
        ("BEGIN TRANSACTION; DROP TABLE `p.d.t`", AssertionError, "inside a transaction"),
        ("CREATE TEMP TABLE x AS SELECT 1 AS n; CREATE TEMP TABLE x AS SELECT 1 AS n", AssertionError, "exists"),
        ("DECLARE late INT64", AssertionError, "start of a block"),
        ("IF 1 THEN END IF", ServerError, "No matching signature"),
        ("IF TRUE THEN SELECT 1", ServerError, "Syntax error"),
        ("RAISE USING MESSAGE = 'stop'", ScriptError, "stop"),
    ],
)
def test_invalid_scripts_fail(sql, error, message):
    with pytest.raises(error, match=message):
        run_script(sql)
