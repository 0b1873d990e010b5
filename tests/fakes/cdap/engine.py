"""A callback with which the fake CDAP runs pipelines on the local engine."""

from collections.abc import Callable

from stack.errors import DataError
from stack.local.workspace import Workspace
from tests.fakes.cdap.server import RunCallback
from tests.support.execution import execute_document


def create_engine_callback(
    workspace: Workspace, before: Callable[[], None] | None = None, staging_dataset: str = ""
) -> RunCallback:
    """Create a callback that runs on `workspace`'s buckets and tables. `before` may write the run's input.

    The engine needs `staging_dataset` to recognize the snapshot of a table source.
    """

    def run(document, arguments):
        if before:
            before()
        execution = execute_document(document, arguments, workspace, staging_dataset)
        if execution.error:
            raise DataError(execution.error)
        return {stage.name: (stage.input_count, stage.output_count, stage.rejected_count) for stage in execution.stages}

    return run
