"""Benchmarks of `fusion run` on small and large inputs, against its peers."""

import json
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import duckdb

from bench import peers, workloads
from bench.measure import (
    FUSION,
    Timing,
    format_peer_timing,
    measure_median,
    measure_medians,
    print_heading,
    print_row,
    time_command,
)
from bench.workloads import Job
lazy from fusion_runtime.cdap.client import CdapClient

SHIPPED_PIPELINES = ("invoices", "titanic", "flights", "taxi", "customers")
SMALL_ROW_COUNT = 300


@dataclass(frozen=True)
class BenchmarkContext:
    directory: Path  # generated files are reused between runs
    row_count: int
    repeat_count: int
    selected_names: tuple[str, ...]
    includes_spark: bool
    cdap: CdapClient | None

    @property
    def project_directory(self) -> Path:
        return self.directory / "project"

    def create_empty_directory(self, name: str) -> Path:
        shutil.rmtree(self.directory / name, ignore_errors=True)
        (self.directory / name).mkdir()
        return self.directory / name

    def run_pipeline(self, pipeline: str, files: dict[str, Path]) -> Timing:
        """Time `fusion run` in a new workspace, so that nothing is cached."""
        inputs = [f"--input={source}={path}" for source, path in files.items()]
        command = [FUSION, "run", pipeline, *inputs, "--json"]
        return time_command(command, self.project_directory, FUSION_WORKSPACE=self.create_empty_directory("workspace"))

    def run_on_duckdb(self, job: Job) -> Timing:
        return peers.run_on_duckdb(job, self.create_empty_directory("duckdb"))

    def run_on_cdap(self, pipeline: str, files: dict[str, Path], local_timing: Timing) -> Timing | None:
        if not self.cdap:
            return None
        timing, sinks = peers.run_on_cdap(
            self.cdap, self.project_directory, pipeline, files, self.create_empty_directory("cdap")
        )
        run = json.loads(local_timing.output)
        _check_equal_results(
            pipeline, "CDAP", {s["name"]: s["rows_in"] for s in run["stages"] if s["name"] in sinks}, sinks
        )
        return timing


def benchmark_small_runs(bench: BenchmarkContext) -> None:
    print_heading(f"Small runs, {SMALL_ROW_COUNT} rows", "Pipeline", "`fusion run`", "Warm CDAP")
    for index, name in enumerate(SHIPPED_PIPELINES):
        files = _create_small_files(bench, name)
        local_timing = measure_median(partial(bench.run_pipeline, name, files), 2 * bench.repeat_count + 1)
        if index == 0:
            bench.run_on_cdap(name, files, local_timing)  # warms the server
        print_row(name, local_timing, format_peer_timing(bench.run_on_cdap(name, files, local_timing), local_timing))


def _create_small_files(bench: BenchmarkContext, name: str) -> dict[str, Path]:
    if name in workloads.TYPICAL_JOBS:
        return workloads.TYPICAL_JOBS[name](bench.directory, SMALL_ROW_COUNT).files
    source = {"titanic": "passengers", "customers": "customers"}[name]
    header, *lines = (
        (bench.project_directory / "pipeline_specs" / name / "samples" / f"{source}.csv").read_text().splitlines()
    )
    renumbered_lines = [f"{n + 1},{lines[n % len(lines)].partition(',')[2]}" for n in range(SMALL_ROW_COUNT)]
    (bench.directory / f"{name}.csv").write_text("\n".join([header, *renumbered_lines]))
    return {source: bench.directory / f"{name}.csv"}


def benchmark_large_runs(bench: BenchmarkContext) -> None:
    print_heading(
        f"{bench.row_count:,} rows", "Job", "Input", "`fusion run`", "DuckDB", "Ours ÷ DuckDB", "Spark", "CDAP"
    )
    for name, create_job in (workloads.TYPICAL_JOBS | workloads.STRESS_JOBS).items():
        if bench.selected_names and name not in bench.selected_names:
            continue
        job = create_job(bench.directory, bench.row_count)
        runs = partial(bench.run_pipeline, job.pipeline, job.files), partial(bench.run_on_duckdb, job)
        local_timing, duckdb_timing = measure_medians(runs, bench.repeat_count)
        expected = _query_local_totals(bench, job, local_timing)
        peer_database = bench.directory / "duckdb/peer.duckdb"
        _check_equal_results(name, "DuckDB", expected, _query_totals(job, "result", peer_database))
        _check_equal_results(
            name,
            "DuckDB",
            [(json.loads(local_timing.output)["rejected"],)],
            _fetch_rows(peer_database, "SELECT count(*) FROM rejects"),
        )
        spark_timing = cdap_timing = None
        if name in workloads.TYPICAL_JOBS:
            if bench.includes_spark:
                spark_timing = peers.run_on_spark(job, bench.create_empty_directory("spark"), bench.directory)
                _check_equal_results(
                    name, "Spark", expected, _query_totals(job, f"'{bench.directory}/spark/result/*.parquet'")
                )
            cdap_timing = bench.run_on_cdap(job.pipeline, job.files, local_timing)
        size = f"{next(iter(job.files.values())).stat().st_size / 1e6:,.0f} MB"
        ratio = f"{local_timing.seconds / duckdb_timing.seconds:.2f}"
        print_row(
            job.label,
            size,
            local_timing,
            duckdb_timing,
            ratio,
            format_peer_timing(spark_timing, local_timing),
            format_peer_timing(cdap_timing, local_timing),
        )


def benchmark_scaling(bench: BenchmarkContext) -> None:
    print_heading("Ten times the rows", "Rows", "`fusion run invoices`", "Against the first")
    row_counts = bench.row_count, 10 * bench.row_count
    runs = [
        partial(bench.run_pipeline, "invoices", workloads.create_invoices_job(bench.directory, row_count).files)
        for row_count in row_counts
    ]
    timings = measure_medians(runs, bench.repeat_count)
    for row_count, timing in zip(row_counts, timings, strict=True):
        run = json.loads(timing.output)
        _check_equal_results("invoices", "the file", run["loaded"] + run["rejected"], row_count)
        print_row(f"{row_count:,}", timing, f"{timing.seconds / timings[0].seconds:.1f}×")


def _query_local_totals(bench: BenchmarkContext, job: Job, timing: Timing) -> list[tuple]:
    if job.table:
        workspace, totals_path = bench.directory / "workspace", bench.directory / "totals.csv"
        sql = f"SELECT {job.totals_sql} FROM {job.table}"
        totals_path.write_text(
            time_command([FUSION, "query", sql], bench.project_directory, FUSION_WORKSPACE=workspace).output
        )
        return _fetch_rows(":memory:", f"FROM read_csv('{totals_path}', header = true, all_varchar = true)")
    files = [path for path in json.loads(timing.output)["outputs"] if "errors" not in path]
    return _query_totals(job, f"read_csv({[str(bench.project_directory / path) for path in files]})")


def _query_totals(job: Job, relation: str, database: Path | str = ":memory:") -> list[tuple]:
    return _fetch_rows(database, f"SELECT COLUMNS(*)::STRING FROM (SELECT {job.totals_sql} FROM {relation})")


def _fetch_rows(database: Path | str, sql: str) -> list[tuple]:
    with duckdb.connect(database) as db:
        return db.sql(sql).fetchall()


def _check_equal_results(job_name: str, peer_name: str, local_result: object, peer_result: object) -> None:
    if local_result != peer_result:
        raise SystemExit(f"{job_name}: local result {local_result} differs from {peer_name}'s {peer_result}")
