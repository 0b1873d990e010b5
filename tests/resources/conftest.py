import logging

import pulumi
import pytest

from tests.support.pulumi_mocks import declare_stack
from tests.support.resources.example_stacks import declare_full_stack
from tests.support.stack_projects import write_project_and_plan

# An expected RunError in an `apply` also fails every dependent future, and asyncio would log each one at exit.
logging.getLogger("asyncio").addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], pulumi.RunError))
)


@pytest.fixture(scope="session")
def invoices_stack(tmp_path_factory):
    """The declared resources of the shipped dev stack."""
    return declare_stack(write_project_and_plan(tmp_path_factory.mktemp("invoices"), ["invoices"]))


@pytest.fixture(scope="session")
def full_stack(tmp_path_factory):
    """The plan and the declared resources of a stack with every feature."""
    return declare_full_stack(tmp_path_factory.mktemp("full"))
