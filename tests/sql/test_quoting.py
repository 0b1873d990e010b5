from pathlib import Path

import duckdb
import pytest
import sqlglot

from fusion_runtime.contract.batch import Outcome
from fusion_runtime.sql import join_templates, render_bigquery
from stack.compiler.models import TableName
from stack.sql.duckdb import render_duckdb

SPECIAL_STRINGS = ["O'Brien", "'; DROP TABLE t; --", "a\\", "\\'", 'a"b', "a`b", "a\nb\r", "{x} ${y}", "é😀"]


@pytest.mark.parametrize("text", SPECIAL_STRINGS)
def test_duckdb_literal_and_identifier_round_trip(text):
    result = duckdb.sql(render_duckdb(t"SELECT {text} AS {text:id}"))

    assert result.columns == [text]
    assert result.fetchall() == [(text,)]


def test_duckdb_literal_preserves_nul():
    assert duckdb.sql(render_duckdb(t"SELECT {'a\0b'}")).fetchall() == [("a\0b",)]


@pytest.mark.parametrize("text", SPECIAL_STRINGS)
def test_bigquery_literal_round_trips(text):
    [column] = sqlglot.parse_one(render_bigquery(t"SELECT {text}"), "bigquery").selects

    assert column.name == text


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (t"{None} {True} {False} {7} 1-{-7}", "NULL TRUE FALSE 7 1-(-7)"),
        (t"{Outcome.LOADED} {Path('a/b')}", "'loaded' 'a/b'"),
        (t"{'a`b\\':id} {'x + 1':sql}", r"`a\`b\\` x + 1"),
        (t"{['b', 'a']} / {set('ba')} / {['b', 'a']:id} / [{[]}]", "'b', 'a' / 'a', 'b' / `b`, `a` / []"),
        (t"FROM {TableName('p', 'd', 't')} WHERE {t'a = {"b"}'}", "FROM `p.d.t` WHERE a = 'b'"),
        (join_templates(" OR ", [t"a = {'x'}", t"{True}"]), "a = 'x' OR TRUE"),
        (join_templates(" OR ", []), ""),
    ],
)
def test_interpolations_render_by_type_and_format_spec(template, expected):
    assert render_bigquery(template) == expected


@pytest.mark.parametrize("value", [b"a", 1.5, object()])
def test_unsupported_type_raises(value):
    with pytest.raises(TypeError, match=type(value).__name__):
        render_bigquery(t"{value}")


@pytest.mark.parametrize("template", [t"{'a':raw}", t"{'a'!r}"])
def test_unsupported_format_raises(template):
    with pytest.raises(ValueError, match="invalid format"):
        render_bigquery(template)
