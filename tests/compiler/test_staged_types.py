"""Datetimes are staged as text, and the publishing SQL restores them."""

import datetime as dt
import json
from contextlib import closing

import pytest

from stack.compiler.identifiers import find_column_name_errors
from stack.compiler.project import compile_pipeline
from stack.compiler.staged_types import build_rows_sql, get_staged_schema
from stack.engine.database import Database
from stack.schema.cdap import from_cdap, to_cdap
from stack.schema.types import DATETIME, LONG, STRING, Column, Type, create_array_type
from tests.support.projects import write_specs

SAMPLE_DATETIME = dt.datetime(2024, 1, 2, 3, 4)


def build_nested_schema(leaf):
    record = Type("record", fields=(Column("n", LONG), Column("at", leaf), Column("all", create_array_type(leaf))))
    return Column("at", leaf), Column("one", record), Column("many", create_array_type(record))


def test_nested_datetimes_are_staged_as_strings():
    assert get_staged_schema(build_nested_schema(DATETIME)) == build_nested_schema(STRING)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024-01-02T03:04", SAMPLE_DATETIME),
        ("2024-01-02T03:04:05.123456789", SAMPLE_DATETIME.replace(second=5, microsecond=123456)),
        ("9999-12-31T23:59:59.999999", dt.datetime.max),
    ],
)
def test_rows_sql_restores_nested_datetimes(text, expected):
    record = f"STRUCT(1 AS n, '{text}' AS `at`, ['{text}', '0001-01-01T00:00:00'] AS `all`)"
    staged_sql = f"(SELECT '{text}' AS `at`, {record} AS one, [{record}] AS many UNION ALL SELECT NULL, NULL, [])"
    with closing(Database()) as db:
        rows = db.execute_bigquery(
            f"SELECT * FROM {build_rows_sql(staged_sql, build_nested_schema(DATETIME))} ORDER BY `at` DESC"
        )

    expected_record = {"n": 1, "at": expected, "all": [expected, dt.datetime.min]}
    assert rows == [
        {"at": expected, "one": expected_record, "many": [expected_record]},
        {"at": None, "one": None, "many": []},
    ]


@pytest.mark.parametrize("name", ["address", "record"])
def test_nested_record_keeps_its_name_when_staged(name):
    nested_schema = {"type": "record", "name": name, "fields": [{"name": "n", "type": "long"}]}
    declared_schema = {"type": "record", "name": "row", "fields": [{"name": "home", "type": [nested_schema, "null"]}]}

    staged_schema = json.loads(to_cdap(get_staged_schema(from_cdap(json.dumps(declared_schema)))))

    assert staged_schema["fields"] == declared_schema["fields"]
    assert staged_schema["name"] != name


def test_staging_sinks_have_no_datetime_column(tmp_path):
    spec = """
        sources: {a: {upload: a/*.csv, columns: {id: long, at: datetime}}}
        steps: [{deduplicate: id}, {filter: id > 0}]
        sinks: [{table: d.t, mode: append}]
        """
    stages = compile_pipeline(write_specs(tmp_path, p=spec), "p").document["config"]["stages"]
    schemas = [s["plugin"]["properties"]["schema"] for s in stages if s["plugin"]["name"] == "BigQueryTable"]

    assert len(schemas) == 3
    assert not any("datetime" in schema for schema in schemas)


@pytest.mark.parametrize("name", ["_change_type", "_CHANGE_TIMESTAMP", "_change_sequence_number_2"])
def test_change_history_prefixes_are_reserved(name):
    assert find_column_name_errors([name, "_change"]) == {name: f"the column name '{name}' is reserved"}
