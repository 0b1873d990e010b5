"""The benchmark's command line. Prints its results as Markdown."""

import argparse
import compileall
import os
import platform
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import commands, directives, runs, workloads
from tests.support.corpus import ROOT
from tests.support.real import tools
lazy from fusion_runtime.cdap.client import CdapClient
lazy from tests.support.real.servers import run_cdap_server

PARTS = {
    "small": runs.benchmark_small_runs,
    "large": runs.benchmark_large_runs,
    "scale": runs.benchmark_scaling,
    "commands": commands.benchmark_commands,
    "outputs": commands.benchmark_row_outputs,
    "ingest": commands.benchmark_ingestion,
    "preview": commands.benchmark_preview,
    "directives": directives.benchmark_directives,
}

parser = argparse.ArgumentParser(prog="python -m bench", description="Prints its results as Markdown.")
parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}; default: all")
parser.add_argument("--plugins", type=Path, help="the jars that `make conformance` takes; adds CDAP and Wrangler")
parser.add_argument("--rows", type=int, default=5_000_000)
parser.add_argument("--repeats", type=int, default=3, help="number of runs per median; Spark and CDAP run once")
parser.add_argument("--only", nargs="+", default=(), help="run only these jobs or directives")
parser.add_argument("--no-spark", action="store_true")
parser.add_argument(
    "--directory", type=Path, default=tools.CACHE_DIRECTORY / "bench", help="for generated files, about 12 GB"
)
options = parser.parse_args()
parts = options.parts or [part for part in PARTS if options.plugins or part != "directives"]

# Under PYTHONDONTWRITEBYTECODE, every timed command would otherwise recompile the source.
for package in ("stack", "function_src/fusion_runtime"):
    compileall.compile_dir(ROOT / package, quiet=1)
options.directory.mkdir(parents=True, exist_ok=True)
workloads.create_project(options.directory / "project")
print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
if options.plugins:
    os.environ["FUSION_PLUGINS"] = str(options.plugins.resolve())
for part in parts:
    with ExitStack() as servers:
        cdap = None
        if options.plugins and part in ("small", "large"):
            url = os.environ.get("FUSION_CDAP_URL")
            cdap = CdapClient(
                url or servers.enter_context(run_cdap_server(Path(servers.enter_context(TemporaryDirectory()))))
            )
        settings = options.rows, options.repeats, tuple(options.only), not options.no_spark
        PARTS[part](runs.BenchmarkContext(options.directory.resolve(), *settings, cdap))
