"""The history of local runs, stored in `runs/PIPELINE/ATTEMPT.json`."""

import json
import re
import sys
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Annotated

from pydantic import TypeAdapter

from fusion_runtime.contract.batch import Outcome
from fusion_runtime.contract.serialization import stored_as
from stack.engine.plugins.context import StageMetrics
from stack.local.workspace import Workspace

INVALID_FILE_OUTCOME = "refused"
FAILED_OUTCOME = "failed"
MAX_RETAINED_RUN_COUNT = 100
_RUN_FILE_PATTERN = "[!.]*.json"  # excludes the ._NAME files that macOS adds on some file systems


@dataclass
class LocalRunResult:
    """The result of one local run. Each field is stored under its alias, or else under its name."""

    pipeline: str
    attempt_id: Annotated[str, stored_as("attempt")]
    started_at: str  # ISO 8601, in UTC
    duration_seconds: Annotated[float, stored_as("seconds")] = 0
    outcome: str = FAILED_OUTCOME  # an `Outcome`, `INVALID_FILE_OUTCOME` or `FAILED_OUTCOME`
    reason: Annotated[str, stored_as("cause")] = ""
    files: dict[str, str] = field(default_factory=dict)  # by stage
    loaded_count: Annotated[int, stored_as("loaded")] = 0
    rejected_count: Annotated[int, stored_as("rejected")] = 0
    stages: list[StageMetrics] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)  # the tables that the run changed
    outputs: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def has_failed(self) -> bool:
        return self.outcome not in (Outcome.LOADED, Outcome.ALREADY_LOADED)


def save_run(workspace: Workspace, run: LocalRunResult) -> None:
    directory = _get_history_directory(workspace, run.pipeline)
    workspace.write_text(
        directory / f"{run.attempt_id}.json", json.dumps(_get_adapter().dump_python(run, by_alias=True))
    )
    for expired_path in sorted(directory.glob(_RUN_FILE_PATTERN))[:-MAX_RETAINED_RUN_COUNT]:
        expired_path.unlink()


def list_runs(workspace: Workspace, pipeline: str, limit: int = 20) -> list[LocalRunResult]:
    """Return the last `limit` runs of `pipeline`, newest first."""
    results = []
    for path in sorted(_get_history_directory(workspace, pipeline).glob(_RUN_FILE_PATTERN), reverse=True)[:limit]:
        try:
            run = _get_adapter().validate_json(path.read_bytes())
            datetime.fromisoformat(run.started_at)
        except FileNotFoundError:  # deleted by a concurrent `save_run`
            continue
        except ValueError:
            print(f"{path} is damaged, so that run is not listed; delete the file.", file=sys.stderr)
            continue
        results.append(run)
    return results


@cache
def _get_adapter() -> TypeAdapter[LocalRunResult]:
    return TypeAdapter(LocalRunResult)


def _get_history_directory(workspace: Workspace, pipeline: str) -> Path:
    # An export may have any name.
    return workspace.directory / "runs" / re.sub(r"[^\w-]", "_", pipeline)[:100]
