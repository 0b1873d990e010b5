"""`stack.testing` with the stricter fake of Google."""

from stack import testing
from stack.resources.fusion_stack import FusionStack
from tests.fakes.gcp import FakeGoogle


def run_program(program, google=None, *arguments, **options):
    return testing.run_program(program, google or FakeGoogle(), *arguments, **options)


def declare_stack(plan, google=None, **secrets):
    return run_program(lambda: FusionStack("fusion", plan, **secrets).outputs, google)
