"""Enabled APIs and Google's service agents."""

import pytest

from stack.errors import FusionError
from stack.testing.google import PROJECT_NUMBER
from tests.fakes.gcp import FakeGoogle
from tests.support.pulumi_mocks import declare_stack
from tests.support.stack_projects import write_project_and_plan


def test_service_agents_are_created_and_granted_their_roles(invoices_stack):
    agents = [
        identity["service"].partition(".")[0] for identity in invoices_stack.get_resources("projects/serviceIdentity")
    ]
    assert {"datafusion", "dataproc", "eventarc", "pubsub", "cloudfunctions", "run"} <= set(agents)
    for agent in agents:
        grant = invoices_stack.get_resource("projects/iAMMember", role=f"roles/{agent}.serviceAgent")
        assert grant["member"].startswith(f"serviceAccount:service-{PROJECT_NUMBER}@")


def test_unreadable_project_reports_manual_steps(tmp_path):
    with pytest.raises(FusionError, match=r"gcloud services enable serviceusage"):
        declare_stack(write_project_and_plan(tmp_path), FakeGoogle(forbidden_projects=["acme-data"]))
