import subprocess
import sys

import pytest

from fusion_runtime.clients.errors import ServiceError
from fusion_runtime.contract.manifest import FUNCTION_TIMEOUT_SECONDS
from fusion_runtime.ledger import items
from fusion_runtime.ledger.items import ItemStatus
from fusion_runtime.ledger.state import DispatchState
from fusion_runtime.watchdog import TIMEOUT_EXIT_CODE
from tests.support.simulation.simulator import STATE_BUCKET, Simulation, build_pipeline

PROGRAM_TEMPLATE = """
import threading
from fusion_runtime.watchdog import exit_on_timeout
with exit_on_timeout({timeout_seconds}):
    {statement}
"""


@pytest.mark.parametrize(
    ("timeout_seconds", "statement", "exit_code"),
    [(0.01, "threading.Event().wait()", TIMEOUT_EXIT_CODE), (3600, "pass", 0)],
)
def test_process_exits_only_on_handler_timeout(timeout_seconds, statement, exit_code):
    program = PROGRAM_TEMPLATE.format(timeout_seconds=timeout_seconds, statement=statement)

    assert subprocess.run([sys.executable, "-c", program], timeout=120).returncode == exit_code


@pytest.mark.parametrize(
    "write",
    [
        lambda context: context.ledger.delete_staged("append", "batch"),
        lambda context: context.finalize_item(
            context.create_result(items.create_request_item("append", 1, "test"), ItemStatus.FAILED)
        ),
        lambda context: context.ledger.update_state(
            DispatchState, lambda state: DispatchState(paused_pipelines=("append",))
        ),
    ],
    ids=["delete", "record", "swap"],
)
def test_timed_out_invocation_cannot_write_to_ledger(write):
    simulation = Simulation(build_pipeline("append"))
    simulation.storage.buckets.put(STATE_BUCKET, "staged/append/batch.retry.parquet", b"")
    context = simulation.create_context()
    simulation.run_for(FUNCTION_TIMEOUT_SECONDS)
    object_names = simulation.list_state_objects("")

    with pytest.raises(ServiceError, match="timeout"):
        write(context)
    assert simulation.list_state_objects("") == object_names
