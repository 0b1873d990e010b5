"""The smoke test's pipeline and synthetic rows, and the result that they have in a local run."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from fusion_runtime.contract.batch import REJECTS_TABLE
from fusion_runtime.sql import quote_bigquery_literal, render_bigquery
from stack.compiler.models import CompiledPipeline, CompileTarget, TableName, TableRequirement
from stack.compiler.project import LOCAL_TARGET, SPEC_FILE, SPECS_DIRECTORY, compile_pipeline
from stack.errors import FusionError
from stack.local.run import run_pipeline
from stack.local.workspace import Workspace
from stack.schema.types import Type, get_column_names

# The rows of each output, by a label that is the same in every environment.
type SmokeTestResults = dict[str, list[dict[str, Any]]]

# Each column's declaration, and its cell in a typical row, a row of low values and a row of high values.
COLUMNS: dict[str, tuple[dict[str, Any], tuple[str, str, str]]] = {
    "string_value": ({"type": "string"}, ("plain", 'Zoë, "quoted" 東京', "line one\nline two")),
    "json_value": ({"type": "json"}, ('{"a":[1,2]}', "[]", '{"b":null}')),
    "int_value": ({"type": "int"}, ("7", "-2147483648", "2147483647")),
    "long_value": ({"type": "long"}, ("9007199254740993", "-9223372036854775807", "9223372036854775807")),
    "float_value": ({"type": "float"}, ("0.1", "-1.5", "16777216")),
    "double_value": ({"type": "double"}, ("0.1", "-0.000123", "123456789.123456")),
    "numeric_value": ({"type": "decimal", "precision": 12, "scale": 2}, ("19.99", "-0.01", "9999999999.99")),
    "bignumeric_value": (
        {"type": "decimal", "precision": 38, "scale": 12},
        ("19.99", "-0.000000000001", "12345678901234567890123456.123456789012"),
    ),
    "boolean_value": ({"type": "boolean"}, ("true", "false", "true")),
    "date_value": ({"type": "date"}, ("2024-02-29", "1969-12-31", "2099-12-31")),
    "time_value": ({"type": "time"}, ("09:05:01", "00:00:00", "23:59:59.999999")),
    "datetime_value": (
        {"type": "datetime"},
        ("2024-02-29 09:05:00", "1969-12-31 23:59:59.5", "2099-12-31 23:59:59.999999"),
    ),
    "timestamp_value": (
        {"type": "timestamp"},
        ("2024-02-29 09:05:01+05:30", "1969-12-31 23:59:59.5+00:00", "2099-12-31 23:59:59.999999+00:00"),
    ),
}
_VALID_ROWS: list[dict[str, str]] = [
    *({"id": str(index + 1)} | {name: cells[index] for name, (_, cells) in COLUMNS.items()} for index in range(3)),
    {"id": "4"},
]
_INVALID_ROW = {"id": "5", "date_value": "2023-02-30"}
# BigQuery has no 32-bit types, so a table source cannot declare them.
_UPLOAD_ONLY_TYPES = ("int", "float", "json")


def compile_smoke_pipeline(root: Path, name: str, target: CompileTarget, *, has_file_sink: bool) -> CompiledPipeline:
    """Write the spec under `root` and compile it.

    `name` is used for the pipeline, its dataset and its bucket prefixes.
    """
    columns = {"id": {"type": "long"}} | {column: declaration for column, (declaration, _) in COLUMNS.items()}
    table_columns = {
        column: declaration for column, declaration in columns.items() if declaration["type"] not in _UPLOAD_ONLY_TYPES
    }
    sinks = [
        {"from": "upload", "table": f"{name}.appended", "mode": "append", "partition_by": "date_value"},
        {"from": "upload", "table": f"{name}.upserted", "mode": "upsert", "key": "id"},
        {"from": "table", "table": f"{name}.copied", "mode": "replace"},
        {"from": "join", "table": f"{name}.joined", "mode": "replace"},
    ]
    # The join also connects the two sources: CDAP rejects a phase that has disconnected stages.
    join = {"type": "inner", "keys": {"upload": "id", "table": "id"}, "add": {"table_numeric": "table.numeric_value"}}
    spec = {
        "description": "Temporary; created by fusion doctor --smoke-test.",
        "sources": {
            "upload": {"upload": get_upload_name(name), "columns": columns},
            "table": {"table": f"{name}.source", "columns": table_columns},
        },
        "steps": [{"name": "join", "join": join}],
        "sinks": sinks + ([{"from": "upload", "files": name}] if has_file_sink else []),
        "attempts": 1,
    }
    (directory := root / SPECS_DIRECTORY / name).mkdir(parents=True, exist_ok=True)
    (directory / SPEC_FILE).write_text(json.dumps(spec, indent=2), encoding="utf-8")
    return compile_pipeline(root, name, target)


def get_upload_name(name: str) -> str:
    # Not .csv, which a broad pattern of a user's pipeline would match.
    return f"{name}/rows.smoke"


def build_upload() -> str:
    writer = csv.DictWriter(text := io.StringIO(), ["id", *COLUMNS])
    writer.writeheader()
    writer.writerows([*_VALID_ROWS, _INVALID_ROW])
    return text.getvalue()


def get_source_table(compiled: CompiledPipeline) -> TableRequirement:
    return next(table for table in compiled.tables if table.role == "source")


def build_seed_sql(source: TableRequirement) -> str:
    """Build the INSERT statement that fills the source table, in BigQuery and locally."""
    rows = (
        ", ".join(_build_literal(row.get(column.name), column.type) for column in source.schema) for row in _VALID_ROWS
    )
    return f"INSERT INTO {source.name.sql} ({', '.join(get_column_names(source.schema))}) VALUES ({'), ('.join(rows)})"


def _build_literal(cell: str | None, type_: Type) -> str:
    """Build the SQL literal for `cell`.

    INSERT coerces a number exactly, whereas a local CAST to BIGNUMERIC rounds it.
    """
    if cell is None:
        return "NULL"
    return cell if type_.is_number or type_.kind == "boolean" else quote_bigquery_literal(cell)


def read_results(
    compiled: CompiledPipeline,
    target: CompileTarget,
    run_query: Callable[[str], list[dict[str, Any]]],
    output_files: Iterable[str],
) -> SmokeTestResults:
    """Read the rows of every sink table, the rejects, and the file sink, whose file contents are `output_files`."""
    results = {
        f"table {table.name.table}": run_query(f"SELECT * FROM {table.name.sql} ORDER BY id")
        for table in compiled.tables
        if table.role == "sink"
    }
    rejects_table = TableName(target.project, target.control_dataset, REJECTS_TABLE)
    results["rejects"] = run_query(
        render_bigquery(t"SELECT stage, record, rule FROM {rejects_table} WHERE pipeline = {compiled.name}")
    )
    file_rows = [row for text in output_files for row in csv.DictReader(io.StringIO(text, newline=""))]
    return results | {"file sink": sorted(file_rows, key=lambda row: row.get("id") or "")}


def compute_local_results(root: Path, name: str, *, has_file_sink: bool) -> SmokeTestResults:
    compiled = compile_smoke_pipeline(root, name, LOCAL_TARGET, has_file_sink=has_file_sink)
    workspace, source = Workspace(root / "workspace"), get_source_table(compiled)
    with workspace.open_for_writing() as db:
        db.create_table(source.name.dataset, source.name.table, source.schema)
        db.execute_bigquery(build_seed_sql(source))
    (upload := root / "rows.csv").write_text(build_upload(), encoding="utf-8", newline="")
    if (run := run_pipeline(compiled, workspace, {"upload": upload})).has_failed:
        raise FusionError(run.reason)
    paths = workspace.resolve_uri(f"gs://{LOCAL_TARGET.output_bucket}").rglob("part-*")
    with workspace.open_for_reading() as db:
        return read_results(compiled, LOCAL_TARGET, db.execute_bigquery, [path.read_bytes().decode() for path in paths])


def find_differences(expected: SmokeTestResults, actual: SmokeTestResults) -> Iterator[str]:
    """Yield a message for each difference. The messages quote cells, which are all synthetic."""
    for output, expected_rows in expected.items():
        if len(actual[output]) != len(expected_rows):
            yield f"{output}: expected {len(expected_rows)} row(s), got {len(actual[output])}"
            continue
        for row_number, (expected_row, row) in enumerate(zip(expected_rows, actual[output], strict=True), 1):
            for column in expected_row | row:
                if (value := row.get(column)) != (expected_value := expected_row.get(column)):
                    yield f"{output}, row {row_number}, {column}: expected {expected_value}, got {value}"
