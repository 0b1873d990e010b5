"""Run one CDAP document on Spark and on the local engine, and compare the output files."""

import json
import math
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from fusion_runtime.cdap.client import WORKFLOW, CdapClient
from stack.cdap.schemas import infer_output_schema
from stack.local.workspace import Workspace
from stack.schema.cdap import from_cdap, to_cdap
from stack.schema.types import STRING, Schema, Type
from tests.support.execution import execute_document

# Spark's default of 200 partitions for a join takes half a minute on a few rows.
FEW_PARTITIONS_PROPERTIES = {"system.spark.spark.sql.shuffle.partitions": "2"}
# The Parquet reader returns a decimal as a buffer that Java's default serializer cannot pass between stages.
_KRYO_PROPERTIES = {"system.spark.spark.serializer": "org.apache.spark.serializer.KryoSerializer"}
_ARROW_TYPES = {
    "string": pa.string(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "datetime": pa.string(),
    "timestamp": pa.timestamp("us", "UTC"),
}


class ParityPipelineBuilder:
    """A builder for a pipeline of core plugins. Its sinks write under the runtime argument `out`."""

    def __init__(self, directory: Path):
        self.directory, self.stages, self.connections, self.schemas = directory, [], [], {}

    def add_stage(self, name: str, plugin: str, type_: str, inputs: Sequence[str] = (), **properties: str) -> str:
        self.stages.append({"name": name, "plugin": {"name": plugin, "type": type_, "properties": properties}})
        self.connections += [{"from": source, "to": name} for source in inputs]
        self.schemas[name] = infer_output_schema(
            plugin, type_, properties, {input_name: self.schemas[input_name] for input_name in inputs}
        )
        return name

    def add_file_source(self, name: str, path: Path | str, format_: str, schema: Schema, **properties: str) -> str:
        properties |= {"referenceName": name, "path": str(path), "format": format_, "schema": to_cdap(schema)}
        return self.add_stage(name, "File", "batchsource", **properties)

    def add_row_source(self, name: str, schema: Schema, rows: Sequence[Sequence]) -> str:
        write_parquet(self.directory / f"{name}.parquet", schema, rows)
        return self.add_file_source(name, self.directory / f"{name}.parquet", "parquet", schema)

    def add_file_sink(self, name: str, inputs: Sequence[str], format_: str = "parquet", **properties: str) -> None:
        properties |= {"referenceName": f"{name}_out", "path": f"${{out}}/{name}", "format": format_}
        self.add_stage(
            f"{name}_out", "File", "batchsink", inputs, schema=to_cdap(self.schemas[inputs[0]]), **properties
        )

    def build_document(self) -> dict:
        """Build the CDAP JSON.

        CDAP rejects a disconnected graph, so a string column of every source is also written to one shared sink.
        """
        connector_stages = []
        for source in [stage["name"] for stage in self.stages if stage["plugin"]["type"] == "batchsource"]:
            column_name = next(
                column.name for column in self.schemas[source] if column.type == STRING and column.nullable
            )
            connector_stages.append(
                self.add_stage(
                    f"{source}_tie", "Projection", "transform", [source], keep=column_name, rename=f"{column_name}:tie"
                )
            )
        self.add_file_sink("ties", connector_stages)
        config = {"engine": "spark", "stages": self.stages, "connections": self.connections}
        return {
            "artifact": {"name": "cdap-data-pipeline", "version": "[6.0.0,7.0.0)", "scope": "SYSTEM"},
            "config": config | {"properties": FEW_PARTITIONS_PROPERTIES | _KRYO_PROPERTIES},
        }


class ParityRun:
    """One run on each engine. `spark_error` and `local_error` are empty on success."""

    def __init__(self, cdap: CdapClient, name: str, document: dict, directory: Path, arguments: Mapping[str, str] = {}):
        self.spark_directory, self.local_directory = directory / "spark", directory / "local"
        cdap.deploy_pipeline(name, document)
        _check_inferred_schemas(cdap, name)
        run_id = cdap.start_run(name, {**arguments, "out": str(self.spark_directory)})
        try:
            self.execution = execute_document(
                document, {**arguments, "out": str(self.local_directory)}, Workspace(directory / "workspace")
            )
        finally:
            self.spark_error = _wait_for_run(cdap, name, run_id)
        self.local_error = self.execution.error

    def assert_completed(self) -> ParityRun:
        assert not self.spark_error, f"on Spark: {self.spark_error}"
        assert not self.local_error, f"locally: {self.local_error}"
        return self

    def assert_same_rows(self, sink: str, columns: Sequence[str] | None = None) -> list[dict]:
        """Assert that both engines wrote equal values and types, in any order, and return the rows."""
        spark_rows, local_rows = (
            read_parquet(self.spark_directory / sink, columns),
            read_parquet(self.local_directory / sink, columns),
        )
        assert_same_rows(spark_rows, local_rows)
        return spark_rows

    def assert_same_lines(self, sink: str) -> list[str]:
        spark_lines, local_lines = read_lines(self.spark_directory / sink), read_lines(self.local_directory / sink)
        assert_same_rows(spark_lines, local_lines)
        return spark_lines


def assert_same_rows(spark: Iterable, local: Iterable, context: str = "") -> None:
    # `repr` distinguishes 1 from 1.0 and 0.0 from -0.0, and makes NaN equal to itself.
    spark_counts, local_counts = Counter(map(repr, spark)), Counter(map(repr, local))
    differences = [f"only on Spark: {row}" for row in sorted((spark_counts - local_counts).elements())[:10]]
    differences += [f"only local:    {row}" for row in sorted((local_counts - spark_counts).elements())[:10]]
    assert not differences, "\n".join([context, *(line[:1000] for line in differences)])


def round_floats(rows: Iterable[Mapping]) -> list[dict]:
    """Round floats to 12 digits, because the last digits of a sum depend on Spark's row order."""

    def round_cell(cell):
        return float(f"{cell:.12g}") if isinstance(cell, float) and math.isfinite(cell) else cell

    return [{name: round_cell(cell) for name, cell in row.items()} for row in rows]


def list_part_files(directory: Path) -> list[Path]:
    return sorted(path for path in directory.rglob("*") if path.is_file() and path.name[0] not in "._")


def read_parquet(directory: Path, columns: Sequence[str] | None = None) -> list[dict]:
    return [
        row
        for path in list_part_files(directory)
        for row in _read_typed_table(pq.ParquetFile(path), columns).to_pylist()
    ]


def read_lines(directory: Path) -> list[str]:
    return [line for path in list_part_files(directory) for line in path.read_bytes().decode().split("\n")[:-1]]


def read_json(directory: Path) -> list[dict]:
    return [json.loads(line) for line in read_lines(directory)]


def write_parquet(path: Path, schema: Schema, rows: Sequence[Sequence]) -> None:
    fields = pa.schema(pa.field(column.name, _to_arrow_type(column.type), column.nullable) for column in schema)
    pq.write_table(pa.Table.from_pylist([dict(zip(fields.names, row, strict=True)) for row in rows], fields), path)


def _read_typed_table(file: pq.ParquetFile, columns: Sequence[str] | None) -> pa.Table:
    """Read `file` with its logical types.

    The Parquet plugin on Maven Central declares dates and decimals only in the Avro schema in the file's footer.
    """
    table, avro = file.read(columns), (file.metadata.metadata or {}).get(b"parquet.avro.schema")
    for column in from_cdap(avro.decode()) if avro else ():
        if column.name in table.column_names and (column.type.is_temporal or column.type.kind == "decimal"):
            values = table[column.name].to_pylist()
            if column.type.kind == "decimal":
                values = [v and Decimal(f"{int.from_bytes(v, signed=True)}E-{column.type.scale}") for v in values]
            index = table.column_names.index(column.name)
            table = table.set_column(index, column.name, pa.array(values, _to_arrow_type(column.type)))
    return table


def _to_arrow_type(type_: Type) -> pa.DataType:
    return pa.decimal128(type_.precision, type_.scale) if type_.kind == "decimal" else _ARROW_TYPES[type_.kind]


def _check_inferred_schemas(cdap: CdapClient, name: str) -> None:
    """Assert that the local engine infers the output schema that the server inferred for each stage on deploy."""
    workflow = cdap.http.send_request("GET", f"{cdap.get_app_path(name)}/workflows/{WORKFLOW}").json()
    for stage in json.loads(workflow["properties"]["pipeline.spec"])["stages"]:
        plugin = stage["plugin"]
        if plugin["type"] != "batchsink":
            inputs = {source: from_cdap(json.dumps(schema)) for source, schema in stage["inputSchemas"].items()}
            local_schema = infer_output_schema(plugin["name"], plugin["type"], plugin["properties"], inputs)
            server_schema = from_cdap(json.dumps(stage["outputSchema"]))
            assert local_schema == server_schema, (
                f"{stage['name']}: {set(local_schema) ^ set(server_schema) or 'the column order differs'}"
            )


def _wait_for_run(cdap: CdapClient, name: str, run_id: str) -> str:
    deadline = time.monotonic() + 1200
    while (run := cdap.find_run(name, run_id)) is None or run.is_active:
        assert time.monotonic() < deadline, f"{name} is still running"
        time.sleep(0.5)
    if run.status == "COMPLETED":
        return ""
    # Logs arrive some seconds after the run ends.
    deadline, errors = time.monotonic() + 30, []
    while not errors and time.monotonic() < deadline:
        time.sleep(1)
        errors = [
            f"{line.message}\n{line.trace[:1500]}" for line in cdap.get_logs(name, run_id) if line.level == "ERROR"
        ]
    return "\n".join([run.status, *errors[:3]])
