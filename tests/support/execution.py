"""Run a pipeline's JSON on the local engine, without ingestion or run history."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stack.cdap.graph import read_graph
from stack.compiler.project import LOCAL_TARGET
from stack.engine.database import CATALOG
from stack.engine.executor import Engine
from stack.engine.plugins.context import RunContext, StageMetrics
from stack.errors import FusionError, UnsupportedLocallyError
from stack.local.object_store import LocalObjectStore
from stack.local.warehouse import LocalWarehouse
from stack.local.workspace import Workspace
from stack.sql.duckdb import quote_identifier


@dataclass
class Execution:
    stages: list[StageMetrics] = field(default_factory=list)
    outputs: list[Path] = field(default_factory=list)
    error: str = ""


def execute_document(
    document: Any, arguments: Mapping[str, str], workspace: Workspace, staging_dataset: str = ""
) -> Execution:
    """Run `document` as a deployed pipeline would run. A failure is returned in `Execution.error`, not raised."""
    with workspace.open_for_writing() as db:
        warehouse = LocalWarehouse(db, staging_dataset)
        context = RunContext(db, LocalObjectStore(workspace), warehouse, workspace.scratch_directory, dict(arguments))
        engine = Engine(read_graph(document), context)
        try:
            engine.check_stages()
            with engine.run_post_actions_on_exit():
                engine.run_data_stages()
                engine.run_final_actions()
        except UnsupportedLocallyError:
            raise
        except FusionError as error:
            return Execution(
                engine.stage_metrics, [workspace.resolve_uri(uri) for uri in context.output_uris], str(error)
            )
        return Execution(engine.stage_metrics, [workspace.resolve_uri(uri) for uri in context.output_uris])


def fetch_tuples(db, sql):
    """Run the BigQuery query `sql` and return its rows as tuples."""
    return [tuple(row.values()) for row in db.execute_bigquery(sql)]


def create_staging_dataset(db):
    """Create the staging dataset, which a local run omits because only a rebuild keeps (shadow) tables in it."""
    db.execute(f"CREATE SCHEMA IF NOT EXISTS {quote_identifier(CATALOG)}.{LOCAL_TARGET.staging_dataset}")
