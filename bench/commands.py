"""Benchmarks of ingestion and of the commands other than `fusion run`."""

import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from bench import workloads
from bench.measure import FUSION, Timing, measure_median, print_heading, print_row, time_command
from bench.runs import SHIPPED_PIPELINES, BenchmarkContext
from tests.support.corpus import ROOT
lazy from tests.fakes.gcp import FakeGoogle
lazy from tests.fakes.gcp_plugin import write_plugin
lazy from tests.support.real.pulumi import PulumiCli

PIPELINE_COUNT = 200
TEST_CASE_COUNT = 100
_INGEST_PROGRAM = """
import os, sys
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
from pathlib import Path
from fusion_runtime.ingest.formats.parquet.files import write_staged_file
from fusion_runtime.ingest.reader import ingest_file
from stack.compiler.project import compile_pipeline
layout = compile_pipeline(Path(), "invoices").sources[0].layout
with open(sys.argv[1], "rb") as stream, open(os.devnull, "wb") as sink:
    ingested_file = ingest_file(stream, layout=layout, upload_id="u", file_name="f")
    write_staged_file(ingested_file.batches, sink)
print(ingested_file.record_count)
"""


def benchmark_commands(bench: BenchmarkContext) -> None:
    print_heading("Commands", "Command", "Time")

    def report_command_timing(label: str, directory: Path, *arguments: object, **environment: object) -> None:
        print_row(
            label,
            measure_median(lambda: time_command([FUSION, *arguments], directory, **environment), bench.repeat_count),
        )

    report_command_timing("`fusion --help`", bench.project_directory, "--help")
    large_project = _create_large_project(bench.create_empty_directory("many"), PIPELINE_COUNT)
    git = ["git", "-C", large_project, "-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    for git_arguments in (["init"], ["add", "."], ["commit", "-m", "before"]):
        subprocess.run(git + git_arguments, check=True, capture_output=True)
    edited_spec = large_project / "pipeline_specs/invoices_0/pipeline.yaml"
    edited_spec.write_text(edited_spec.read_text().replace("amount == 0", "amount <= 0"))
    for command in ("check", "plan", "diff HEAD"):
        report_command_timing(f"`fusion {command}`, {PIPELINE_COUNT} pipelines", large_project, *command.split())

    report_command_timing(
        f"`fusion test`, {TEST_CASE_COUNT} cases", _create_test_project(bench.create_empty_directory("cases")), "test"
    )
    bench.run_pipeline("invoices", workloads.create_invoices_job(bench.directory, bench.row_count).files)
    page_path = bench.directory / "report.html"
    report_arguments = ["report", "invoices", "--output", page_path]
    report_command_timing(
        f"`fusion report`, {bench.row_count:,} rows",
        bench.project_directory,
        *report_arguments,
        FUSION_WORKSPACE=bench.directory / "workspace",
    )
    print_row("its page", f"{page_path.stat().st_size / 1000:.0f} kB")


def benchmark_row_outputs(bench: BenchmarkContext) -> None:
    """Time the commands that read or print every row."""
    row_count = bench.row_count // 5
    print_heading(f"Other commands, {row_count:,} rows", "Command", "Time")
    files = workloads.create_invoices_job(bench.directory, row_count, reject_ratio=0.3).files
    recipe = bench.directory / "recipe.txt"
    recipe.write_text("parse-as-csv :body ';' true\ndrop :body\nuppercase :channel\n")
    commands = {
        "`fusion query`, every row as CSV": ["query", "SELECT * FROM sales.invoices"],
        "`fusion rejects`, 30% of the rows": ["rejects", "invoices"],
        "`fusion wrangle`": ["wrangle", recipe, files["invoices"]],
        "`fusion wrangle --json`": ["wrangle", recipe, files["invoices"], "--json"],
    }
    bench.run_pipeline("invoices", files)
    for label, arguments in commands.items():
        run = partial(
            time_command, [FUSION, *arguments], bench.project_directory, FUSION_WORKSPACE=bench.directory / "workspace"
        )
        print_row(label, measure_median(run, bench.repeat_count))


def benchmark_preview(bench: BenchmarkContext) -> None:
    print_heading("`pulumi preview`, with a fake `gcp` plugin", "Pipelines", "Resources", "Time")
    for pipeline_count in (PIPELINE_COUNT // 4, PIPELINE_COUNT // 2, PIPELINE_COUNT):
        state_directory = bench.create_empty_directory("state")
        write_plugin(state_directory / "plugin", FakeGoogle())
        pulumi = PulumiCli(
            _create_large_project(bench.create_empty_directory("many"), pipeline_count),
            state_directory,
            path=[state_directory / "plugin"],
        )
        start = time.perf_counter()
        steps = pulumi.preview().steps
        print_row(pipeline_count, len(steps), Timing(time.perf_counter() - start))


def benchmark_ingestion(bench: BenchmarkContext) -> None:
    print_heading("Ingest to Parquet, on one core", "File", "Time", "Rate")
    # About 2 GB at the default size.
    row_count = bench.row_count * 26 // 5
    path = workloads.create_invoices_job(bench.directory, row_count).files["invoices"]
    timing = time_command([sys.executable, "-c", _INGEST_PROGRAM, path], bench.project_directory)
    if int(timing.output) != row_count:
        raise SystemExit(f"ingestion returned {timing.output} records, expected {row_count}")
    megabytes = path.stat().st_size / 1e6
    print_row(f"{megabytes:,.0f} MB", timing, f"{megabytes / timing.seconds:.0f} MB/s")


def _create_large_project(root: Path, pipeline_count: int) -> Path:
    """Create `pipeline_count` copies of the shipped specs, each with its own tables and upload prefixes."""
    for index in range(pipeline_count):
        template_name = SHIPPED_PIPELINES[index % len(SHIPPED_PIPELINES)]
        spec_path = (
            shutil.copytree(ROOT / "pipeline_specs" / template_name, root / f"pipeline_specs/{template_name}_{index}")
            / "pipeline.yaml"
        )
        text = spec_path.read_text().replace("upload: ", f"upload: p{index}/").replace("files: ", f"files: p{index}/")
        for dataset in ("sales", "demo", "trips", "retail"):
            text = text.replace(f"table: {dataset}.", f"table: {dataset}.p{index}_")
        spec_path.write_text(text.replace("trip_distance > 0", f"trip_distance > {index}"))
    for name in ("Pulumi.yaml", "__main__.py"):
        shutil.copy(ROOT / name, root)
    (root / "Pulumi.dev.yaml").write_text("config: {'gcp:project': bench-project, 'fusion-stack:pipelines': ['*']}")
    return root


def _create_test_project(root: Path) -> Path:
    tests_directory = shutil.copytree(ROOT / "pipeline_specs/invoices", root / "pipeline_specs/invoices") / "tests"
    shutil.rmtree(tests_directory)
    tests_directory.mkdir()
    valid_dates = "order_date: 02-03-2026 9:05, delivery_date: 04-03-2026 17:30"
    cases = (
        f"case {n}:\n  given: {{invoices: [{{id: {n}, {valid_dates}, amount: {n}.5}}, "
        f"{{id: 0, {valid_dates}, amount: 0}}]}}\n"
        f"  expect: {{sales.invoices: [{{id: {n}, amount: {n}.5}}]}}\n  rejects: [{{record: 2}}]\n"
        for n in range(1, TEST_CASE_COUNT + 1)
    )
    (tests_directory / "many.yaml").write_text("".join(cases))
    return root
