"""Run generated SQL on the local engine and on ZetaSQL, from the same tables, and compare the results."""

import json
import re
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, time
from decimal import Context, Decimal
from unittest.mock import patch

from stack.compiler.models import CompileTarget
from stack.compiler.staged_types import get_staged_schema
from stack.engine.database import Database
from stack.engine.errors import SqlExecutionError
from tests.support.googlesql.evaluator import Table
from tests.support.googlesql.interpreter import Interpreter, ScriptError
from tests.support.googlesql.values import decode_value, encode_type, encode_value

# Generated SQL qualifies every table name. A test's own queries and actions do not, and run only locally.
_TABLE_NAME = re.compile(r"`([\w-]+\.(\w+)\.([\w-]+))`")


@dataclass
class Coverage:
    """The number and the effects of the compared scripts."""

    script_count: int = 0
    outcomes: set = field(default_factory=set)  # values of any changed table's `outcome` column
    changed_tables: set = field(default_factory=set)  # as dataset.table


@contextmanager
def compare_with_zetasql(json_columns=()):
    """Patch `Database.execute_bigquery` to raise AssertionError if ZetaSQL's result differs.

    The engines' TO_JSON_STRING format decimals, large longs and times differently. The JSON objects in `json_columns`
    are therefore compared by value, and ZetaSQL reads back the text that it wrote there itself.
    """
    run_locally, coverage = Database.execute_bigquery, Coverage()
    previous_tables = {}  # by name: the local table and ZetaSQL's, after the last script

    def run_on_both_engines(db, sql, *arguments, **options):
        if not (names := _find_table_names(sql)):
            return run_locally(db, sql, *arguments, **options)
        started_at, tables_before = datetime.now(UTC), read_tables(db, sql)
        reference_tables = {
            name: table
            for name, (local_table, table) in previous_tables.items()
            if tables_before.get(name) == local_table
        }
        reference, expected_error, error, rows = Interpreter(tables_before | reference_tables), None, None, None
        try:
            reference.run_script(sql)
        except ScriptError as exception:
            expected_error = exception
        try:
            rows = run_locally(db, sql, *arguments, **options)
        except SqlExecutionError as exception:
            error = exception

        normalizer = _Normalizer(started_at, datetime.now(UTC), json_columns)
        assert str(error) == str(expected_error), f"the local error is {error}, and ZetaSQL's {expected_error}:\n{sql}"
        if not error and reference.result.columns:
            actual, expected = map(normalizer.normalize, (rows, decode_rows(reference.result)))
            _assert_same_rows(f"the result of\n{sql}\n", actual, expected, reference.is_ordered)
        tables_after = read_tables(db, sql)
        assert tables_after.keys() == names.keys() & reference.tables.keys(), "different tables exist"
        for name, table in tables_after.items():
            assert table.columns == reference.tables[name].columns, f"{name} has different columns"
            actual, expected = (
                normalizer.normalize(decode_rows(engine_table)) for engine_table in (table, reference.tables[name])
            )
            _assert_same_rows(name, actual, expected, is_ordered=False)
            if any(column in json_columns for column, _ in table.columns):
                previous_tables[name] = table, reference.tables[name]
            if table != tables_before.get(name):
                coverage.changed_tables.add(".".join(names[name]))
                coverage.outcomes |= {row["outcome"] for row in decode_rows(table) if "outcome" in row}
        coverage.script_count += 1
        if error:
            raise error
        return rows

    with patch.object(Database, "execute_bigquery", run_on_both_engines):
        yield coverage


def decode_rows(table):
    return [
        {name: decode_value(cell, type_) for (name, type_), cell in zip(table.columns, row, strict=True)}
        for row in table.rows
    ]


def _find_table_names(sql):
    return {name: (dataset, table) for name, dataset, table in _TABLE_NAME.findall(sql)}


def read_tables(db, sql):
    """Read the local tables that `sql` references, in ZetaSQL's representation."""
    tables, existing_names = {}, set(db.list_tables())
    for name, key in _find_table_names(sql).items():
        if key in db.table_overrides or ".".join(key) in existing_names:
            query = f"FROM {db.get_table_sql(*key)}"
            schema = db.get_query_schema(query)
            # BigQuery's staging tables store datetimes as strings, though the local ones do not.
            is_staged = key[0] == CompileTarget.staging_dataset and key in db.table_overrides  # unlike a shadow table
            schema = get_staged_schema(schema) if is_staged else schema
            columns = tuple((column.name, encode_type(column.type)) for column in schema)
            types = [type_ for _, type_ in columns]
            rows = db.execute(query).fetchall()
            tables[name] = Table(columns, tuple(tuple(map(encode_value, row, types, strict=True)) for row in rows))
    return tables


def _assert_same_rows(subject, actual, expected, is_ordered):
    only_local, only_reference = Counter(actual) - Counter(expected), Counter(expected) - Counter(actual)
    assert not only_local and not only_reference, (
        f"{subject} differs.\nOnly local: {list(only_local)}\nOnly in ZetaSQL: {list(only_reference)}"
    )
    assert not is_ordered or actual == expected, f"{subject} is ordered differently: {actual} and {expected}"


@dataclass(frozen=True)
class _Normalizer:
    """A normalizer that makes values hashable, and equal if they differ only by the current time or a double's last
    digits.
    """

    started_at: datetime
    finished_at: datetime
    json_columns: tuple

    def normalize(self, value):
        match value:
            case dict():
                return tuple(
                    (name, _parse_json_values(item) if name in self.json_columns else self.normalize(item))
                    for name, item in value.items()
                )
            case list():
                return tuple(map(self.normalize, value))
            case float():
                return "double", f"{value:.14g}"
            case Decimal():
                return value.normalize(Context(prec=100))
            case datetime(tzinfo=zone) if zone and self.started_at <= value <= self.finished_at:
                return "CURRENT_TIMESTAMP()"
        return value


def _parse_json_values(text):
    def parse_value(value):
        for parse in (Decimal, datetime.fromisoformat, time.fromisoformat):
            with suppress(ArithmeticError, TypeError, ValueError):
                return parse(value)
        return value

    return tuple((name, parse_value(value)) for name, value in json.loads(text, parse_float=Decimal).items())
