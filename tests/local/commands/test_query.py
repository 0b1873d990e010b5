import csv
import io
import json
import sys
from contextlib import closing

import pytest

from fusion_runtime.ingest.rejects_csv import MASK
from stack.engine.database import Database
from stack.formatting import format_cell
from stack.local.commands.query import write_csv
from tests.support.local_specs import build_orders_spec


@pytest.fixture
def loaded_project(fusion):
    fusion.write_spec(build_orders_spec(columns="{id: long, card: {sensitive: true}, note: string}"))
    fusion.load('id,card,note\n1,4111-a,"a,""b""\x1b[2J"\n2,,\nx,4222-b,bad\n')
    return fusion


def test_piped_output_is_csv_with_header(loaded_project, monkeypatch):
    sql = "SELECT id, `note`, CAST('1.23456' AS NUMERIC) AS n FROM `any-project.shop.orders` ORDER BY 1"
    assert loaded_project("query", sql).stdout == 'id,note,n\n1,"a,""b""\x1b[2J",1.234560000\n2,,1.234560000\n'


def test_terminal_output_escapes_control_characters(loaded_project, monkeypatch):
    sql = "SELECT id, `note`, CAST('1.23456' AS NUMERIC) AS n FROM `any-project.shop.orders` ORDER BY 1"

    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert loaded_project("query", sql).stdout.splitlines()[2] == ' 1  a,"b"\\x1b[2J  1.234560000'


def test_double_quoted_column_name_is_literal_with_warning(loaded_project):
    result = loaded_project("query", 'SELECT DISTINCT "note" AS x FROM shop.orders')
    assert result.stdout == "x\nnote\n"
    assert "write `note`" in result.stderr


def test_only_values_derived_from_sensitive_column_are_masked(loaded_project):
    expected_rows = {
        "SELECT * EXCEPT (note) FROM shop.orders ORDER BY id": [f"1,{MASK}", "2,"],
        "SELECT id, UPPER(CARD) FROM shop.orders WHERE card = '4111-a'": [f"1,{MASK}"],
        "WITH t AS (SELECT card AS id, id AS card FROM shop.orders) SELECT * FROM t WHERE card = 1": [f"{MASK},1"],
        "SELECT 'a' AS x UNION ALL SELECT card FROM shop.orders WHERE id = 1": [MASK, MASK],
        "SELECT (SELECT MAX(card) FROM shop.orders) AS x, 5 AS y": [f"{MASK},5"],
        "SELECT TO_JSON_STRING(t) FROM shop.orders AS t WHERE id = 1": [MASK],
        "SELECT x FROM shop.orders, UNNEST([card]) AS x WHERE id = 1": [MASK],
        "SELECT card FROM shop /* a comment */ .orders WHERE id = 1": [MASK],
        "SELECT COLUMNS('card') FROM shop.orders WHERE id = 1": [MASK],
        "SELECT COUNT(*), COUNT(DISTINCT card), SUM(id) FROM shop.orders": ["2,1,3"],
        "SELECT JSON_VALUE(cells, '$.card'), JSON_VALUE(cells, '$.note') FROM fusion.rejects": [f"{MASK},bad"],
    }
    assert {sql: loaded_project.query(sql) for sql in expected_rows} == expected_rows


def test_reveal_disables_masking(loaded_project):
    assert loaded_project.query("SELECT card FROM shop.orders WHERE id = 1", "--reveal") == ["4111-a"]


def test_query_error_masks_sensitive_cells(loaded_project):
    result = loaded_project("query", "SELECT CAST(card AS INT64) FROM shop.orders")
    assert result.exit_code == 2
    assert MASK in result.stderr
    assert "4111" not in result.stderr
    assert "-a" not in loaded_project("query", "SELECT ERROR(card) FROM shop.orders WHERE id = 1").stderr


def test_show_masks_sensitive_cells(loaded_project):
    show_output = loaded_project.load(
        "id,card,note\n1,4111-a,\n2,4222-b,x,y\n", "--show", "orders", "--show", "orders_typed"
    ).stdout
    assert show_output.count(MASK) == 3
    assert "4111" not in show_output
    assert "4222" not in show_output


def test_invalid_query_exits_2_without_changes(loaded_project):
    expected_messages = {
        "SELECT * FROM shop.order": "did you mean 'shop.orders'",
        "SELECT nope FROM shop.orders": "nope",
        "SELECT 'open": "invalid BigQuery SQL",
        "SELECT FROM WHERE": "invalid BigQuery SQL",
        "": "expected one SELECT",
        "DELETE FROM shop.orders WHERE TRUE": "expected one SELECT",
        "SELECT 1; DROP TABLE shop.orders": "expected one SELECT",
    }
    for sql, expected_message in expected_messages.items():
        result = loaded_project("query", sql)
        assert result.exit_code == 2, result.stderr
        assert expected_message in result.stderr, result.stderr
    assert loaded_project.query("SELECT COUNT(*) FROM shop.orders") == ["2"]


def test_division_by_zero_fails_like_bigquery(fusion):
    fusion.write_spec(
        build_orders_spec(extra_yaml="actions: [{when: after, sql: 'SELECT id / amount FROM shop.orders'}]")
    )
    run = fusion.load("id,amount\n1,0\n")
    assert run.exit_code == 1
    assert "Division by zero" in run.stderr
    result = fusion("query", "SELECT id / amount FROM shop.orders")
    assert result.exit_code == 2
    assert "Division by zero" in result.stderr
    assert fusion.query("SELECT SAFE_DIVIDE(id, amount), id FROM shop.orders") == [",1"]


def test_csv_cells_match_terminal_formatting():
    values = [
        *(f"'{text}'::DOUBLE" for text in ("1", "0.1", "1e15", "1e16", "1.5e-7", "-inf", "inf", "nan", "1e300")),
        *(
            f"{type_name} '2026-03-02 09:05:00{fraction}'"
            for type_name in ("TIMESTAMP", "TIMESTAMPTZ")
            for fraction in ("", ".25")
        ),
        *("TIME '09:05'", "TIME '09:05:00.000010'", "DATE '0001-03-02'", "TIMESTAMP '1901-01-01 00:00:00.5'"),
        *("0.1::FLOAT", "-0.5::DECIMAL(38,9)", "2::HUGEINT", "true", "'\\xff'::BLOB", "[1]", "''", "NULL"),
        *("NULL::DOUBLE", "NULL::TIMESTAMPTZ", "' a,\"b\"' || chr(13) || chr(10)", "'é'"),
    ]
    with closing(Database()) as db:
        for sql in (f"SELECT {', '.join(values)}", "SELECT NULL AS a"):
            write_csv(
                db, sql, schema := db.get_query_schema(sql), [False] * len(schema), output := io.StringIO(newline="")
            )
            output.seek(0)
            assert list(csv.reader(output))[1:] == [list(map(format_cell, row)) for row in db.fetch_all(sql)]


def test_nested_cells_are_formatted_as_json(loaded_project):
    inner = "STRUCT(DATETIME '2026-03-02 09:05:00' AS t, [NUMERIC '1.5'] AS n, b'a' AS b, 'x\"' AS s, 2 AS i)"
    [_, [cell_text]] = csv.reader(io.StringIO(loaded_project("query", f"SELECT [{inner}, NULL] AS a").stdout))
    assert json.loads(cell_text) == [
        {"t": "2026-03-02T09:05:00", "n": ["1.500000000"], "b": "YQ==", "s": 'x"', "i": 2},
        None,
    ]


def test_piped_formulas_are_escaped(fusion):
    formulas = ["=1+1", "@SUM(A1)", "-2+cmd|' /C calc'!A0", '+HYPERLINK("x")', '+"a;"&HYPERLINK("x")']
    non_formulas = ["+1(555) 0100", "@ada (Ada)", "-5", "a=b", "f(x)", "- a | b", "a,=b"]
    texts = [*formulas, "a;=1+1", "+x|y;=1+1;z!", *non_formulas]
    sql = "SELECT " + ", ".join(f"{json.dumps(text)} AS c{n}" for n, text in enumerate(texts))

    def query_cells(*options):
        return list(csv.reader(io.StringIO(fusion("query", sql, *options).stdout)))[1]

    assert query_cells() == [*(f"'{text}" for text in formulas), "a;'=1+1", "'+x|y;'=1+1;z!", *non_formulas]


def test_raw_disables_formula_escaping(fusion):
    formulas = ["=1+1", "@SUM(A1)", "-2+cmd|' /C calc'!A0", '+HYPERLINK("x")', '+"a;"&HYPERLINK("x")']
    non_formulas = ["+1(555) 0100", "@ada (Ada)", "-5", "a=b", "f(x)", "- a | b", "a,=b"]
    texts = [*formulas, "a;=1+1", "+x|y;=1+1;z!", *non_formulas]
    sql = "SELECT " + ", ".join(f"{json.dumps(text)} AS c{n}" for n, text in enumerate(texts))

    def query_cells(*options):
        return list(csv.reader(io.StringIO(fusion("query", sql, *options).stdout)))[1]

    assert query_cells("--raw") == texts
