"""Recipe cases, the real Wrangler's golden results for them, and the local engine's results in the same format.

A result is "refused" if the recipe does not deploy. Otherwise it has an entry for each input row: "filtered",
"rejected", "exception", or the output rows, each a list of [name, Java class, value as Java prints it].
"""

import base64
import hashlib
import importlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from types import SimpleNamespace

import pyarrow

from stack.engine.database import Database
from stack.schema.duckdb import get_duckdb_type
from stack.schema.types import Column, Type, create_array_type, create_decimal_type
from stack.wrangler import preview
from stack.wrangler.codegen import schema_coercion
from stack.wrangler.codegen.recipe_builder import Cell, RecipeBuilder, RowStatus
from stack.wrangler.codegen.values import Value
from stack.wrangler.errors import RecipeValidationError
from stack.wrangler.recipe import compile_recipe
from tests.support.corpus import ROOT
from tests.support.real import wrangler as real

WRANGLER_TEST_DIRECTORY = ROOT / "tests" / "wrangler"
STATUS_NAMES = {RowStatus.FILTERED: "filtered", RowStatus.REJECTED: "rejected", RowStatus.FAILED: "exception"}
JAVA_CLASSES = {
    "string": "String",
    "short": "Short",
    "int": "Integer",
    "long": "Long",
    "float": "Float",
    "double": "Double",
    "decimal": "BigDecimal",
    "boolean": "Boolean",
    "bytes": "byte[]",
    "date": "LocalDate",
    "time": "LocalTime",
    "datetime": "LocalDateTime",
    "timestamp": "ZonedDateTime",
    "zoned": "ZonedDateTime",
    "char": "Character",
}


@dataclass(frozen=True)
class RecipeCase:
    """A recipe and its input rows.

    Types have the form `long`, `decimal(9,2)`, `array<string>` or `{a:int b:int}`; `!` forbids null. Rows are coerced
    to the schema `output`, if set. If `is_nondeterministic`, only the classes of the values are compared. If
    `is_unsupported`, the local engine must raise UnsupportedLocallyError, and no result is recorded.
    """

    recipe: str
    rows: Sequence
    columns: dict = field(default_factory=lambda: {"body": "string"})
    output: dict | None = None
    is_nondeterministic: bool = False
    is_unsupported: bool = False

    @property
    def table(self):
        return [row if isinstance(row, tuple) else (row,) for row in self.rows]

    @property
    def key(self):
        return hashlib.sha256(ascii((self.recipe, self.table, self.columns, self.output)).encode()).hexdigest()[:10]


def parse_schema(columns):
    return columns and tuple(
        Column(name, _parse_type(kind.rstrip("!")), kind[-1] != "!") for name, kind in columns.items()
    )


def _parse_type(text):
    if text.startswith("decimal("):
        return create_decimal_type(*map(int, text[8:-1].split(",")))
    if text.startswith("{"):
        return Type("record", fields=parse_schema(dict(field.split(":") for field in text[1:-1].split())))
    return create_array_type(_parse_type(text[6:-1])) if text.startswith("array<") else Type(text)


def list_topics():
    return sorted(path.stem for path in (WRANGLER_TEST_DIRECTORY / "cases").glob("[a-z]*.py"))


def load_cases(topic):
    return importlib.import_module(f"tests.wrangler.cases.{topic}").CASES


@cache
def load_golden_results(topic):
    _, *lines = (
        (WRANGLER_TEST_DIRECTORY / "golden_results" / f"{topic}.jsonl")
        .read_text(encoding="utf-8")
        .rstrip("\n")
        .split("\n")
    )
    return {key: _unpack_result(recipe_result) for key, _, recipe_result in map(json.loads, lines)}


def record_golden_results(oracle, topic):
    lines = [{"wrangler": oracle.revision}]
    lines += [
        [c.key, c.recipe[:80], _pack_result(run_on_wrangler(oracle, c))]
        for c in load_cases(topic)
        if not c.is_unsupported
    ]
    text = "".join(json.dumps(line, ensure_ascii=False, separators=(",", ":")) + "\n" for line in lines)
    (WRANGLER_TEST_DIRECTORY / "golden_results" / f"{topic}.jsonl").write_text(
        text, encoding="utf-8", errors="backslashreplace"
    )
    load_golden_results.cache_clear()


def _pack_result(recipe_result):
    """Store each pair of column name and Java class once, and replace its occurrences with its index."""
    if isinstance(recipe_result, str):
        return recipe_result
    headers = {}

    def pack_row(row):
        return [
            item
            for name, java_class, raw in row
            for item in (headers.setdefault((name, java_class), len(headers)), raw)
        ]

    results = [result if isinstance(result, str) else [pack_row(row) for row in result] for result in recipe_result]
    return [list(headers), *results]


def _unpack_result(recipe_result):
    if isinstance(recipe_result, str):
        return recipe_result
    headers, *results = recipe_result

    def unpack_row(row):
        return [[*headers[header], raw] for header, raw in zip(row[::2], row[1::2], strict=True)]

    return [result if isinstance(result, str) else [unpack_row(row) for row in result] for result in results]


def run_on_wrangler(oracle, case):
    error, results = oracle.run_recipe(
        real.OracleCase(case.recipe, parse_schema(case.columns), case.table, parse_schema(case.output))
    )
    if error:
        return "refused"
    return [
        [_normalize_row(case, [_convert_oracle_cell(*cell) for cell in row]) for row in rows]
        if status == "good"
        else status
        for status, rows, _ in results
    ]


def _convert_oracle_cell(name, java_class, raw):
    if isinstance(raw, list):
        return [name, "List", [None if item[2] is None else str(item[2]) for item in raw]]
    if java_class == "ZonedDateTime":
        raw = raw.removesuffix("[UTC]")
    return [name, java_class, json.dumps(raw) if isinstance(raw, bool) else raw]


def _normalize_row(case, cells):
    """Sort `cells` by name, because JSON keys have no defined order. Cases test column order with write-as-csv."""
    return sorted(
        ([name, java_class, None if case.is_nondeterministic else raw] for name, java_class, raw in cells),
        key=lambda cell: cell[0],
    )


@cache
def _get_database():
    return Database(max_thread_count=1)


def preview_recipe(recipe, lines):
    with _get_database().translate_errors(), _get_database().connection.cursor() as connection:
        connection.execute("CREATE TEMP TABLE lines AS SELECT unnest(?::VARCHAR[]) AS body", [lines])
        recipe_preview = preview.RecipePreview(connection, recipe, "lines")
        return SimpleNamespace(
            rows=list(recipe_preview.iter_rows()),
            errors=list(recipe_preview.iter_errors()),
            schema=recipe_preview.schema,
        )


def run_locally(case):
    """Return the local engine's result for `case`, or raise UnsupportedLocallyError."""
    schema, output = parse_schema(case.columns), parse_schema(case.output)
    try:
        recipe = compile_recipe(case.recipe, schema, output, strict=False)
        with _get_database().translate_errors(), _get_database().connection.cursor() as connection:
            _create_input_table(connection, schema, case.table)
            builder = recipe.apply_to(
                RecipeBuilder(schema, "input", connection, [f"c{index}" for index in range(len(schema))])
            )
            if output:
                coerced_columns = zip(output, schema_coercion.coerce_to_schema(builder, output), strict=True)
                builder.cells = [
                    Cell(column.name, builder.bind_value(Value(sql, column.type))) for column, sql in coerced_columns
                ]
            row_results = preview.RowResults(builder, connection)
            valid_rows = list(
                row_results.iter_valid_rows(lambda type_, value: None if value is None else (type_, value))
            )
            errors = connection.execute(
                f"SELECT number, status FROM outcomes WHERE status > {RowStatus.FILTERED:d}"
            ).fetchall()
    except RecipeValidationError:
        return "refused"
    recipe_result = ["filtered"] * len(case.table)
    for row_number, *values in valid_rows:
        present_cells = [
            (name, value) for name, value in zip(row_results.names, values, strict=True) if value is not preview.ABSENT
        ]
        cells = [_convert_local_cell(name, *value) if value else [name, None, None] for name, value in present_cells]
        previous_rows = recipe_result[row_number - 1] if isinstance(recipe_result[row_number - 1], list) else []
        recipe_result[row_number - 1] = [*previous_rows, _normalize_row(case, cells)]
    for row_number, status in errors:
        recipe_result[row_number - 1] = STATUS_NAMES[status]
    return recipe_result


def _create_input_table(connection, schema, rows):
    def serialize_value(value):
        return value if value is None or isinstance(value, bytes | list) else str(value)

    columns = {
        f"c{index}": pyarrow.array([serialize_value(row[index]) for row in rows]) for index in range(len(schema))
    }
    connection.register("raw_input", pyarrow.table(columns))
    select_list = ", ".join(
        f"c{index}::{get_duckdb_type(column.type)} AS c{index}" for index, column in enumerate(schema)
    )
    connection.execute(f"CREATE TEMP TABLE input AS SELECT {select_list} FROM raw_input")


def _convert_local_cell(name, type_, value):
    if isinstance(value, list):
        return [name, "List", [None if item is None else str(item) for item in value]]
    if type_.kind == "json":
        return [name, {"{": "JsonObject", "[": "JsonArray", "n": "JsonNull"}[value[0]], value]
    raw = base64.b64encode(value).decode() if isinstance(value, bytes) else value
    return [
        name,
        JAVA_CLASSES.get(type_.kind, type_.kind),
        raw.removesuffix("[UTC]") if type_.kind == "timestamp" else raw,
    ]


def diff_results(case, expected, actual):
    """Return a description of each difference between Wrangler's `expected` result and the local `actual` one."""
    if isinstance(expected, str) or isinstance(actual, str):
        return [] if expected == actual else [f"Wrangler: {str(expected)[:200]}; local: {str(actual)[:200]}"]
    row_results = zip(case.table, expected, actual, strict=True)
    return [
        f"{row!r}\n    Wrangler: {expected_row}\n    local:    {actual_row}"
        for row, expected_row, actual_row in row_results
        if expected_row != actual_row
    ]
