"""Process timing and Markdown output."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

FUSION = Path(sys.executable).with_name("fusion")
# A small launcher starts the command, because a child's reported peak memory is never below its parent's.
_LAUNCHER_PROGRAM = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:])
print("", time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
sys.exit(code)
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float = 0
    output: str = ""

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s" + (f", {self.megabytes:,.0f} MB" if self.megabytes else "")


def time_command(command: Sequence[object], cwd: Path, **environment: object) -> Timing:
    env = os.environ | {name: str(value) for name, value in environment.items()}
    with tempfile.TemporaryFile("w+") as output:
        launcher = [sys.executable, "-c", _LAUNCHER_PROGRAM, *map(str, command)]
        process = subprocess.run(
            launcher, cwd=cwd, env=env, stdout=output, stderr=subprocess.PIPE, text=True, check=False
        )
        output.seek(0)
        if process.returncode:
            raise SystemExit(f"{command} failed:\n{output.read()[-2000:]}{process.stderr[-2000:]}")
        seconds, peak_rss = map(float, process.stderr.split()[-2:])
        return Timing(seconds, peak_rss / (2**20 if sys.platform == "darwin" else 2**10), output.read())


def measure_median(run: Callable[[], Timing], repeat_count: int) -> Timing:
    return measure_medians([run], repeat_count)[0]


def measure_medians(runs: Sequence[Callable[[], Timing]], repeat_count: int) -> list[Timing]:
    """Return the median timing of each of `runs`. They are interleaved, so that machine noise affects all equally."""
    rounds = [[run() for run in runs] for _ in range(repeat_count)]
    return [
        Timing(
            statistics.median(timing.seconds for timing in timings),
            max(timing.megabytes for timing in timings),
            timings[-1].output,
        )
        for timings in zip(*rounds, strict=True)
    ]


def print_heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def format_peer_timing(peer: Timing | None, baseline: Timing) -> str:
    return f"{peer.seconds:.1f} s ({peer.seconds / baseline.seconds:.0f}× ours)" if peer else "not run"
