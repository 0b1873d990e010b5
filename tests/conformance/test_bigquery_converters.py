"""The BigQuery source and sink converters, run with the generated properties between ZetaSQL and Wrangler."""

import datetime as dt
import json
import math
import re
import struct
import subprocess
from dataclasses import replace
from decimal import Decimal

import fastavro
import pytest

from stack.cdap.graph import read_graph
from stack.compiler.project import compile_pipeline
from stack.compiler.staged_types import build_rows_sql
from stack.schema.cdap import from_cdap, to_cdap
from stack.schema.types import DATETIME, DOUBLE, LONG, SCALARS, Column, Type, create_array_type, create_decimal_type
from tests.support.googlesql.evaluator import Table
from tests.support.googlesql.interpreter import Interpreter
from tests.support.googlesql.values import decode_value, encode_type, encode_value
from tests.support.projects import write_specs
from tests.support.real import tools
from tests.support.real.java_programs import build_java_command
from tests.support.real.wrangler import OracleCase

pytestmark = pytest.mark.conformance

PROVIDED_JARS = (
    "cdap-api-*",
    "cdap-error-api-*",
    "cdap-common-6*",
    "cdap-spark-core*",
    "kryo-*",
    "minlog-*",
    "objenesis-*",
)
PROVIDED_JARS += ("hadoop-common-*", "hadoop-mapreduce-client-core-*", "slf4j-api-*", "commons-*", "gson-*")
FLOAT_19_99 = struct.unpack("f", struct.pack("f", 19.99))[0]
SAMPLE_DATETIME = dt.datetime(2024, 2, 29, 3, 4)
# Each column's boundary values. A row of nulls is added.
VALUES = {
    Type("string"): ["", "é😀\n\"'\\"],
    Type("int"): [-(2**31), 2**31 - 1],
    Type("long"): [-(2**63), 2**63 - 1],
    Type("float"): [FLOAT_19_99, math.nan, -math.inf],
    Type("double"): [5e-324, 1.7976931348623157e308, math.nan, math.inf, -math.inf],
    Type("boolean"): [True, False],
    Type("bytes"): [b"", b"\x00\xff"],
    Type("date"): [dt.date.min, dt.date.max, dt.date(1582, 10, 10)],
    Type("time"): [dt.time.min, dt.time.max],
    Type("datetime"): [dt.datetime.min, dt.datetime.max, SAMPLE_DATETIME],
    Type("timestamp"): [dt.datetime.min.replace(tzinfo=dt.UTC), dt.datetime.max.replace(tzinfo=dt.UTC)],
    create_decimal_type(12, 2): [Decimal("19.99"), Decimal("-9999999999.99")],
    create_decimal_type(38, 9): [Decimal("9" * 29 + "." + "9" * 9), Decimal("-1E-9")],
    create_decimal_type(38, 20): [Decimal("-" + "9" * 18 + "." + "9" * 20), Decimal("1E-20")],
}
RECORD = Type(
    "record", fields=(Column("at", DATETIME), Column("ratio", DOUBLE), Column("price", create_decimal_type(12, 2)))
)
NESTED_VALUES = {
    create_array_type(DATETIME): [[dt.datetime.max, SAMPLE_DATETIME]],
    RECORD: [
        {"at": SAMPLE_DATETIME, "ratio": math.nan, "price": Decimal("0.01")},
        dict.fromkeys(("at", "ratio", "price")),
    ],
    create_array_type(RECORD): [[{"at": SAMPLE_DATETIME, "ratio": math.inf, "price": Decimal("-0.01")}]],
}


@pytest.fixture
def run_converter(tmp_path):
    """Return a function that runs a converter and returns its records, or raises RuntimeError with its stack trace."""
    command = build_java_command(tools.find_plugin_jar("google-cloud"), ("GoogleBigQuery",), PROVIDED_JARS)

    def run(converter, avro_schema, rows, *arguments):
        input_path, output_path = tmp_path / "input.avro", tmp_path / "output"
        with input_path.open("wb") as file:
            fastavro.writer(file, avro_schema, rows)
        process = subprocess.run(
            [*command, converter, input_path, output_path, *arguments], capture_output=True, text=True, timeout=300
        )
        if process.returncode:
            raise RuntimeError(process.stderr)
        with output_path.open("rb") as file:
            return list(map(json.loads, file) if "JSON" in process.stdout else fastavro.reader(file))

    return run


def build_table(values):
    schema = tuple(Column(f"c{index}", type_) for index, type_ in enumerate(values))
    row_count = max(map(len, values.values())) + 1
    rows = [{c.name: [*values[c.type], *[None] * row_count][index] for c in schema} for index in range(row_count)]
    return schema, rows


def encode_table(schema, rows):
    columns = tuple((column.name, encode_type(column.type)) for column in schema)
    return Table(columns, tuple(tuple(encode_value(row[name], type_) for name, type_ in columns) for row in rows))


def decode_table(table):
    return [{n: decode_value(cell, t) for cell, (n, t) in zip(row, table.columns, strict=True)} for row in table.rows]


def map_values(value, convert):
    if isinstance(value, dict):
        return {name: map_values(item, convert) for name, item in value.items()}
    return [map_values(item, convert) for item in value] if isinstance(value, list) else convert(value)


def normalize_rows(rows):
    """Return the rows as sorted strings, in which NaN equals itself and decimals compare by value."""

    def normalize(value):
        return str(value.as_integer_ratio() if isinstance(value, Decimal) else value)

    return sorted(str(map_values(row, normalize)) for row in rows)


def format_datetime(value):
    """Format a naive datetime as CDAP may store it: ISO 8601, with zero seconds omitted."""
    if not isinstance(value, dt.datetime) or value.tzinfo:
        return value
    return value.isoformat(timespec="auto" if value.second else "minutes")


def compile_stage_properties(tmp_path, spec):
    document = compile_pipeline(write_specs(tmp_path, p=spec), "p").document
    return {stage.name: stage.properties for stage in read_graph(document).stages}


def test_every_scalar_type_has_values():
    assert {type_.kind for type_ in VALUES} == set(SCALARS)


@pytest.mark.parametrize("use_kryo", ["false", "true"])
def test_sink_and_publish_sql_preserve_all_values(run_converter, tmp_path, use_kryo):
    schema, rows = build_table(VALUES | NESTED_VALUES)
    # A raw source may give its nested records any name.
    input_schema = to_cdap(schema, "other")
    source = {"plugin": {"name": "Custom", "artifact": {"name": "custom"}, "properties": {"schema": input_schema}}}
    sink = {"name": "sink", "table": "d.t", "mode": "append"}
    stages = compile_stage_properties(
        tmp_path, json.dumps({"sources": {"a": source}, "steps": [{"deduplicate": "c2"}], "sinks": [sink]})
    )
    properties, cdap_rows = stages["sink"], map_values(rows, format_datetime)

    staged_rows = run_converter(
        "sink", json.loads(input_schema), cdap_rows, properties["schema"], input_schema, use_kryo
    )

    table = f"{properties['datasetProject']}.{properties['dataset']}.{properties['table']}"
    rows_sql = build_rows_sql(f"`{table}`", schema)
    interpreter = Interpreter({table: encode_table(from_cdap(properties["schema"]), staged_rows)})
    interpreter.run_script(f"SELECT * FROM {rows_sql}")
    # BigQuery stores a null array as an empty one.
    expected = [row | {c.name: row[c.name] or [] for c in schema if c.type.items} for row in rows]
    assert normalize_rows(decode_table(interpreter.result)) == normalize_rows(expected)
    assert interpreter.result.columns == encode_table(schema, []).columns


@pytest.mark.parametrize(
    ("type_", "value", "use_kryo", "error"),
    [
        (DOUBLE, math.nan, "false", "JSON forbids NaN"),
        (create_decimal_type(12, 2), Decimal(1), "true", "ClassCastException"),
    ],
)
def test_sink_fails_when_schema_has_datetime(run_converter, type_, value, use_kryo, error):
    schema = to_cdap((Column("at", DATETIME), Column("value", type_)))

    with pytest.raises(RuntimeError, match=error):
        run_converter("sink", json.loads(schema), [{"at": None, "value": value}], schema, schema, use_kryo)


def test_kryo_corrupts_fields_after_empty_array(run_converter):
    schema = to_cdap((Column("items", create_array_type(LONG)), Column("count", LONG)))
    rows = [{"items": [], "count": 2}]

    assert run_converter("sink", json.loads(schema), rows, schema, schema, "false") == rows
    assert run_converter("sink", json.loads(schema), rows, schema, schema, "true") != rows


def test_sink_changes_values_when_schema_has_datetime(run_converter):
    schema = to_cdap((Column("at", DATETIME), Column("value", Type("float"))))
    rows = [{"at": "2024-02-29T03:04", "value": FLOAT_19_99}]

    output_rows = run_converter("sink", json.loads(schema), rows, schema, schema, "false")

    # BigQuery rejects a datetime with no seconds, and Avro encodes the float as 19.989999771118164.
    assert output_rows == [{"at": "2024-02-29T03:04", "value": 19.99}]


def run_source_converter(run_converter, table_schema, rows, source_schema):
    """Export `rows` in the documented format of a BigQuery extract job, and read them with the plugin."""
    string_columns = {c.name for c in table_schema if c.type.kind in ("date", "time", "datetime")}
    export_schema = tuple(replace(c, type=Type("string")) if c.name in string_columns else c for c in table_schema)
    rows = [row | {name: row[name] and row[name].isoformat() for name in string_columns} for row in rows]
    return run_converter("source", json.loads(to_cdap(export_schema, "Root")), rows, source_schema)


def read_table_source(run_converter, oracle, tmp_path, declared_schema, table_schema, rows):
    """Run the snapshot, the source and the Wrangler stage. Return the valid rows and the rules of the rejected rows."""
    columns = {
        c.name: {"type": c.type.kind} | ({"precision": c.type.precision, "scale": c.type.scale} if c.type.scale else {})
        for c in declared_schema
    }
    spec = {"sources": {"a": {"table": "d.c0", "columns": columns}}, "sinks": [{"table": "d.t", "mode": "append"}]}
    stages = compile_stage_properties(tmp_path, json.dumps(spec))
    source, source_schema = stages["a"], from_cdap(stages["a"]["schema"])
    interpreter = Interpreter({"local-project.d.c0": encode_table(table_schema, rows)})
    interpreter.run_script(stages["a_snapshot"]["sql"])
    snapshot = interpreter.tables[f"{source['datasetProject']}.{source['dataset']}.{source['table']}"]
    assert snapshot.columns == encode_table(source_schema, []).columns

    records = run_source_converter(run_converter, source_schema, decode_table(snapshot), source["schema"])

    wrangler_properties = stages["a_typed"]
    cells = [list(record.values()) for record in records]
    error, results = oracle.run_recipe(
        OracleCase(wrangler_properties["directives"], source_schema, cells, from_cdap(wrangler_properties["schema"]))
    )
    assert not error
    valid_rows = [{cell.name: cell.value for cell in row} for result in results for row in result.rows]
    return valid_rows, [re.sub(r" \(ecode.*", "", result.message) for result in results if result.status != "good"]


def test_source_preserves_all_values(run_converter, wrangler_oracle, tmp_path):
    schema, rows = build_table({t: values for t, values in VALUES.items() if t.kind not in ("int", "float", "bytes")})

    valid_rows, rules = read_table_source(run_converter, wrangler_oracle, tmp_path, schema, schema, rows)

    assert normalize_rows(valid_rows) == normalize_rows(rows)
    assert rules == []


@pytest.mark.parametrize(
    ("table_type", "max_value"),
    [(create_decimal_type(38, 9), "9" * 29), (create_decimal_type(76, 38), "5" * 39)],
    ids=str,
)
def test_source_rescales_or_rejects_decimal(run_converter, wrangler_oracle, tmp_path, table_type, max_value):
    valid_values = ["19.99", "-0.01", "0", "9999999999.99", "100"]
    invalid_values = ["19.999", "10000000000", f"1E-{table_type.scale}", max_value]
    rows = [{"c0": Decimal(text)} for text in valid_values + invalid_values]
    declared_schema = (Column("c0", create_decimal_type(12, 2)),)

    valid_rows, rules = read_table_source(
        run_converter, wrangler_oracle, tmp_path, declared_schema, (Column("c0", table_type),), rows
    )

    assert sorted(str(row["c0"]) for row in valid_rows) == sorted(f"{Decimal(text):.2f}" for text in valid_values)
    assert len(rules) == len(invalid_values)
    assert all("up to 10 digits before it and 2 after" in rule for rule in rules)


@pytest.mark.parametrize(
    ("table_type", "declared_type", "expected"),
    [
        (create_decimal_type(38, 9), create_decimal_type(12, 2), "199900000.00"),
        (create_decimal_type(12, 2), create_decimal_type(38, 9), "0.000001999"),
    ],
    ids=str,
)
def test_source_misreads_decimal_with_different_declared_scale(run_converter, table_type, declared_type, expected):
    table_schema, rows = (Column("id", LONG), Column("price", table_type)), [{"id": 1, "price": Decimal("19.99")}]

    [record] = run_source_converter(run_converter, table_schema, rows, to_cdap((Column("price", declared_type),)))

    assert record == {"price": Decimal(expected)}
