"""Runs a smoke test's steps in order, and always cleans up."""

import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stack.errors import FusionError
from stack.operate.deployed_stack import connect_to_stack, convert_to_command_errors
from stack.operate.doctor import CheckResult
from stack.operate.smoke_test.resources import TemporaryResources, generate_name
from stack.operate.smoke_test.steps import TOTAL_TIMEOUT_MINUTES, SmokeTest, SmokeTestStep, SmokeTestStepError
from stack.plan.cluster import resolve_cluster
from stack.plan.cost import get_hourly_cost
from stack.plan.stack_plan import StackPlan

_ESTIMATED_MINUTES = 15


def run_smoke_test(
    plan: StackPlan, confirm: Callable[[str], None], report_result: Callable[[CheckResult], None]
) -> None:
    """Run the smoke test, and clean up even if a step fails.

    `confirm` receives the estimated time and cost before anything is created, and raises to cancel.
    """
    deployed_stack = connect_to_stack(plan.root, plan.config.stack)
    if not deployed_stack.cdap:
        raise FusionError(f"the smoke test needs a Data Fusion instance, and stack {plan.config.stack} has none")
    # Only a stack with a file sink in its output bucket has the IAM grants for one.
    has_file_sink = any(
        (requirement.bucket, requirement.access) == (plan.names.get_bucket_name("output"), "write")
        for pipeline in plan.pipelines.values()
        for requirement in pipeline.buckets
    )
    confirm(_describe_test(plan, has_file_sink))
    resources = TemporaryResources(deployed_stack, deployed_stack.cdap, plan.names, generate_name())
    with tempfile.TemporaryDirectory() as directory, _interrupt_on_termination():
        test = SmokeTest(resources, Path(directory), has_file_sink=has_file_sink)
        try:
            for step in test.iter_steps():
                report_result(result := _execute_step(step))
                if not result.is_ok:
                    break
        finally:
            if test.has_resources:
                report_result(_clean_up(resources))


def _describe_test(plan: StackPlan, has_file_sink: bool) -> str:
    cluster_hours = (_ESTIMATED_MINUTES + plan.config.compute.reuse_minutes) / 60
    cost_usd = get_hourly_cost(resolve_cluster(plan.config)) * cluster_hours
    return (
        f"The smoke test loads synthetic rows into a temporary dataset in {plan.config.project}, on one Dataproc "
        f"cluster.\nEstimate: {_ESTIMATED_MINUTES} minutes and ${cost_usd:.2f}; its timeouts add up to "
        f"{TOTAL_TIMEOUT_MINUTES} minutes. After Ctrl-C, wait for the cleanup."
        + (
            ""
            if has_file_sink
            else "\nIt omits the file sink, since no pipeline of this stack writes to the output bucket."
        )
    )


def _execute_step(step: SmokeTestStep) -> CheckResult:
    try:
        with convert_to_command_errors():
            return CheckResult(step.name, True, step.execute())
    except FusionError as error:
        remedy = error.remedy if isinstance(error, SmokeTestStepError) else step.remedy
        return CheckResult(step.name, False, f"{str(error).strip()}\nRemedy: {remedy}")


def _clean_up(resources: TemporaryResources) -> CheckResult:
    with suppress(OSError):  # the terminal is gone after SIGHUP
        print("Cleaning up. Stopping an active run takes a few minutes.", file=sys.stderr)
    if errors := resources.delete_all():
        remedy = "Remedy: fix the cause and run the smoke test again; it first deletes what remains"
        return CheckResult("cleanup", False, "\n".join([f"could not delete all of {resources.name}:", *errors, remedy]))
    return CheckResult("cleanup", True, "deleted every temporary resource")


@contextmanager
def _interrupt_on_termination() -> Iterator[None]:
    """Handle SIGTERM and SIGHUP like Ctrl-C, so that cleanup runs after a canceled CI job or a closed terminal."""
    previous_handlers = {
        signal_number: signal.signal(signal_number, signal.default_int_handler)
        for signal_number in (signal.SIGTERM, signal.SIGHUP)
    }
    try:
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
