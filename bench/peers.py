"""The benchmark jobs in hand-written DuckDB and Spark SQL, and on a real CDAP.

The SQL peers do the checks that matter for these files: trimmed text, strict numbers and dates, a reason for each
reject, and its cells and record number stored in a table and a JSON file.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

lazy import pyarrow.parquet as pq

from bench.measure import Timing, time_command
from bench.workloads import Job
from stack.compiler.project import compile_pipeline
lazy from fusion_runtime.cdap.client import CdapClient
lazy from tests.support.real.file_pipelines import build_file_pipeline, get_sink_properties
lazy from tests.support.real.parity import list_part_files

PYSPARK_VERSION = "4.3.0"

_COMMON_PARSERS = {
    "string": "nullif(trim({0}), '')",
    "long": "CASE WHEN {matches}({0}, '^ *[-+]?[0-9]+ *$') THEN TRY_CAST({0} AS BIGINT) END",
    "double": "CASE WHEN {matches}({0}, '^ *[-+]?[0-9]+([.][0-9]+)? *$') THEN TRY_CAST({0} AS DOUBLE) END",
    "comma": "CASE WHEN {matches}({0}, '^ *[-+]?([0-9]+|[0-9]{{1,3}}([.][0-9]{{3}})+)(,[0-9]+)? *$') "
    "THEN TRY_CAST(replace(replace({0}, '.', ''), ',', '.') AS DOUBLE) END",
}
_DUCKDB_PARSERS = _COMMON_PARSERS | {
    "date": "try_strptime({0}, '%Y-%m-%d')::DATE",
    "datetime": "try_strptime({0}, ['%Y-%m-%dT%H:%M:%S', '%Y-%m-%d %H:%M:%S'])",
    "day-first": "try_strptime({0}, ['%d-%m-%Y %H:%M', '%Y-%m-%dT%H:%M:%S'])",
}
_SPARK_PARSERS = _COMMON_PARSERS | {
    "datetime": "try_to_timestamp({0}, \"yyyy-MM-dd'T'HH:mm:ss\")",
    "day-first": "coalesce(try_to_timestamp({0}, 'dd-MM-yyyy H:mm'), try_to_timestamp({0}))",
}
_DUCKDB_PROGRAM = "import duckdb; duckdb.connect('peer.duckdb').execute(open('peer.sql').read())"
_SPARK_PROGRAM = """
import json
from pyspark.sql import SparkSession
job = json.load(open("peer.json"))
builder = SparkSession.builder.master("local[*]")
for key, value in job["settings"].items():
    builder.config(key, value)
spark = builder.getOrCreate()
for name, (path, delimiter) in job["files"].items():
    spark.read.csv(path, header=True, sep=delimiter).createTempView(name)
spark.sql(job["validated"]).cache().createTempView("validated")
spark.sql(job["result"]).write.parquet("result")
spark.sql("SELECT record, rule, cells FROM validated WHERE rule IS NOT NULL").write.json("rejects")
"""


def _build_validation_sql(job: Job, source: str, parsers: dict[str, str], matches: str, record: str, cells: str) -> str:
    parsed = {
        name: parsers[kind].format(name, matches=matches) for name, kind in job.column_types.items() if kind in parsers
    }
    reasons = {
        f"bad {name}": f"{name} IS NOT NULL AND typed_{name} IS NULL"
        for name in parsed
        if job.column_types[name] != "string"
    }
    reasons |= {reason: f"typed_{condition}" for reason, condition in job.rules.items()}
    rule = " ".join(f"WHEN {condition} THEN '{reason}'" for reason, condition in reasons.items())
    typed = ", ".join(f"{sql} AS typed_{name}" for name, sql in parsed.items())
    columns = ", ".join(f"typed_{name} AS {name}" if name in parsed else name for name in job.column_types)
    return f"""SELECT {columns}, rule, CASE WHEN rule IS NOT NULL THEN record END AS record,
        CASE WHEN rule IS NOT NULL THEN {cells} END AS cells
        FROM (SELECT *, CASE {rule} END AS rule FROM (SELECT *, {typed}, {record} AS record FROM {source})) AS raw"""


def _build_result_sql(job: Job) -> str:
    return f"WITH checked AS (SELECT {', '.join(job.column_types)} FROM validated WHERE rule IS NULL) {job.result_sql}"


def _build_upsert_statements(job: Job) -> list[str]:
    latest_rows_sql = f"""SELECT {", ".join(job.column_types)} FROM validated
        WHERE rule IS NULL AND {job.key} IS NOT NULL
        QUALIFY row_number() OVER (PARTITION BY {job.key} ORDER BY rowid DESC) = 1"""
    merge = f"""MERGE INTO result USING ({latest_rows_sql}) USING ({job.key})
        WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT"""
    return [f"CREATE TABLE result AS {_build_result_sql(job)} LIMIT 0", merge]


def run_on_duckdb(job: Job, directory: Path) -> Timing:
    """Run `job` as hand-written SQL, creating the tables `result` and `rejects` in peer.duckdb."""
    primary_source, *lookup_sources = job.files
    cells = f"to_json(struct_pack({', '.join(f'{name} := raw.{name}' for name in job.column_types)}))"
    validation_sql = _build_validation_sql(job, primary_source, _DUCKDB_PARSERS, "regexp_matches", "0", cells)
    statements = [
        f"CREATE TEMP VIEW {primary_source} AS "
        f"FROM read_csv('{job.files[primary_source]}', all_varchar = true, delim = '{job.delimiter}')",
        *(
            f"CREATE TEMP VIEW {name} AS FROM read_csv('{job.files[name]}', all_varchar = true)"
            for name in lookup_sources
        ),
        # `rowid` serves as the record number, which avoids a serial window function.
        f"CREATE TEMP TABLE validated AS {validation_sql}",
        *(_build_upsert_statements(job) if job.key else [f"CREATE TABLE result AS {_build_result_sql(job)}"]),
        "CREATE TABLE rejects AS SELECT rowid + 1 AS record, rule, cells FROM validated WHERE rule IS NOT NULL",
        "COPY rejects TO 'rejects.json'",
        *([] if job.table else ["COPY result TO 'result.csv'"]),
    ]
    (directory / "peer.sql").write_text(";\n".join(statements))
    return time_command([sys.executable, "-c", _DUCKDB_PROGRAM], directory)


def run_on_spark(job: Job, directory: Path, cache_directory: Path) -> Timing:
    """Run `job` as Spark SQL, writing Parquet files to `result`. Requires Java 17 or later."""
    venv_directory = cache_directory / f"pyspark-{PYSPARK_VERSION}"
    python = venv_directory / "bin/python"
    if not (venv_directory / "bin/pyspark").exists():
        subprocess.run([sys.executable, "-m", "venv", venv_directory], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", f"pyspark=={PYSPARK_VERSION}"], check=True)
    primary_source = next(iter(job.files))
    cells = f"to_json(struct({', '.join(f'raw.{name}' for name in job.column_types)}))"
    settings = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1", "spark.driver.memory": "8g"}
    settings |= {"spark.sql.shuffle.partitions": "4", "spark.sql.timestampType": "TIMESTAMP_NTZ"}
    settings |= {"spark.sql.legacy.timeParserPolicy": "CORRECTED"}
    description = {
        "settings": settings,
        "files": {
            name: (str(path), job.delimiter if name == primary_source else ",") for name, path in job.files.items()
        },
        "validated": _build_validation_sql(
            job, primary_source, _SPARK_PARSERS, "regexp_like", "monotonically_increasing_id()", cells
        ),
        "result": _build_result_sql(job),
    }
    (directory / "peer.json").write_text(json.dumps(description))
    return time_command([python, "-c", _SPARK_PROGRAM], directory, SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=python)


def run_on_cdap(
    cdap: CdapClient, project: Path, name: str, files: dict[str, Path], directory: Path
) -> tuple[Timing, dict[str, int]]:
    """Time a deployed pipeline from start to end on staged files, and return each sink's row count too."""
    compiled = compile_pipeline(project, name)
    document, arguments = build_file_pipeline(compiled, {source: [path] for source, path in files.items()}, directory)
    cdap.deploy_pipeline(name, document)
    start = time.perf_counter()
    run_id = cdap.start_run(name, {**arguments, "out": str(directory / "out")})
    while (run := cdap.find_run(name, run_id)) is None or run.is_active:
        time.sleep(0.1)
    timing = Timing(time.perf_counter() - start)
    if run.status != "COMPLETED":
        raise SystemExit(f"{name} ended as {run.status} on CDAP")
    return timing, {
        sink: _count_output_rows(directory / "out" / sink, properties)
        for sink, properties in get_sink_properties(compiled).items()
    }


def _count_output_rows(directory: Path, properties: dict[str, str]) -> int:
    if properties["format"] == "parquet":
        return sum(pq.read_metadata(part).num_rows for part in list_part_files(directory))
    return sum(
        max(part.read_bytes().count(b"\n") - ("writeHeader" in properties), 0) for part in list_part_files(directory)
    )
