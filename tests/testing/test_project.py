"""`stack.testing` as a user's project calls it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from stack.testing import declare_stack
from tests.support.doc_examples import find_code_block
from tests.support.projects import run_fusion
from tests.support.stack_projects import SECRET, SHIPPED_PIPELINES, build_orders_spec, write_project

OFFLINE_CONFTEST = """
import socket

def block_network(*_):
    raise AssertionError("the test used the network")

socket.socket.connect = socket.getaddrinfo = block_network
"""
CUSTOM_RESOURCES = """
import pulumi, pulumi_gcp as gcp
from topics import TOPIC_NAME
zone = gcp.dns.get_managed_zone(name="internal")
topic = gcp.pubsub.Topic("events", name=TOPIC_NAME, labels={"zone": zone.dns_name})
pulumi.export("topic", topic.name)
"""


def run_pytest(project):
    """Run pytest in `project` with no network, no credentials and no Pulumi CLI on PATH."""
    (project / "conftest.py").write_text(OFFLINE_CONFTEST)
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("GOOGLE_", "PYTEST_"))}
    command = [sys.executable, "-m", "pytest", "-q"]
    return subprocess.run(command, cwd=project, env=environment | {"PATH": ""}, capture_output=True, text=True).stdout


def test_generated_test_and_documented_example_pass(tmp_path):
    run_fusion(tmp_path, "init")
    example = find_code_block("python", "testing.md")
    (tmp_path / "tests/test_example.py").write_text(example)
    assert "4 passed in" in (output := run_pytest(tmp_path)), output


def test_generated_test_detects_renamed_table(tmp_path, monkeypatch):
    (tmp_path / "Orders 2026.csv").write_text("id,name\n1,x\n")
    run_fusion(tmp_path, "init", "--from", "Orders 2026.csv")
    monkeypatch.chdir(tmp_path)
    exec((tmp_path / "tests/test_stack.py").read_text(), namespace := {})
    [run_test] = (value for name, value in namespace.items() if name.startswith("test_"))
    run_test()

    spec = tmp_path / "pipeline_specs/orders_2026/pipeline.yaml"
    spec.write_text(spec.read_text().replace("orders_2026.orders_2026", "orders_2026.renamed"))
    with pytest.raises(AssertionError, match=r"(?s)found 0.*'tableId': 'renamed'"):
        run_test()


def test_new_project_requires_python_3_15(tmp_path):
    run_fusion(tmp_path, "init")
    assert (tmp_path / ".python-version").read_text() == "3.15\n"
    assert "python3.15 -m venv" in (tmp_path / "README.md").read_text()


def test_new_project_installs_and_runs_pytest(tmp_path):
    run_fusion(tmp_path, "init")
    assert re.search(r"(?m)^pytest\b", (tmp_path / "requirements.txt").read_text())
    workflows = {path.stem: path.read_text() for path in (tmp_path / ".github/workflows").iterdir()}
    assert set(re.findall(r"python-version: (.*)", "".join(workflows.values()))) == {'"3.15"'}
    for name in ("deploy", "pull-request"):
        steps = YAML(typ="safe").load(workflows[name])["jobs"]["check"]["steps"]
        assert {"run": ".venv/bin/pytest", "if": "hashFiles('tests/test_stack.py') != ''"} in steps


def test_secrets_and_existing_resources_need_no_setup(tmp_path):
    write_project(tmp_path, SHIPPED_PIPELINES)
    write_project(
        tmp_path,
        {
            "orders": build_orders_spec(
                "{table: acme-lake.shop.orders, mode: append, existing: table}, {files: 'gs://partner/in'}"
            )
        },
        existing_buckets={"uploads": "acme-landing"},
        instance={
            "existing": "projects/acme-tools/locations/us-central1/instances/shared",
            "subnet": "projects/acme-network/regions/us-central1/subnetworks/data",
        },
        secure_keys={"db": SECRET},
        secret_manager_keys={"api": "partner-key"},
        dataprep_secret="dataprep",
    )
    directory, environment = Path.cwd(), dict(os.environ)

    stack = declare_stack("dev", root=tmp_path)

    # The count includes orders, and excludes the Dataprep pipeline.
    assert len(stack.get_resources("cdap:Pipeline")) == len(SHIPPED_PIPELINES)
    assert {key["name"] for key in stack.get_resources("cdap:SecureKey")} == {"db", "api"}
    assert stack.get_resource("cdap:SecureKey", name="db")["value"]["value"] == "mock-secret"
    assert not stack.get_resources("datafusion/instance")
    assert Path.cwd() == directory
    assert dict(os.environ) == environment


def test_existing_parameter_overrides_or_removes_lookup_result(tmp_path):
    write_project(tmp_path, {"orders": build_orders_spec("{table: lake.orders, mode: append, existing: table}")})
    schema = json.dumps([{"name": "id", "type": "STRING"}, {"name": "note", "type": "STRING"}])
    for properties, message in [({"schema": schema}, "has id as STRING"), (None, "must already exist")]:
        with pytest.raises(Exception, match=message):
            declare_stack("dev", root=tmp_path, existing={"table:acme-data.lake.orders": properties})


@pytest.fixture(scope="module")
def custom_stack(tmp_path_factory):
    root = tmp_path_factory.mktemp("custom")
    write_project(root)
    (root / "topics.py").write_text('TOPIC_NAME = "loaded"')
    with (root / "__main__.py").open("a") as program:
        program.write(CUSTOM_RESOURCES)

    return declare_stack("dev", root=root, existing={"gcp:dns/getManagedZone:getManagedZone": {"dnsName": "a."}})


def test_custom_resources_lookups_modules_and_exports_are_included(custom_stack):
    assert custom_stack.get_resource("pubsub/topic")["labels"] == {"zone": "a."}
    assert custom_stack.outputs["topic"] == "loaded"
    assert custom_stack.outputs["cdap_endpoint"].endswith("/api")


def test_invalid_query_reports_cause(custom_stack):
    with pytest.raises(AssertionError, match="did you mean 'storage/bucket'"):
        custom_stack.get_resource("storage/buckets")
    with pytest.raises(AssertionError, match="did you mean 'tableId'"):
        custom_stack.get_resource("bigquery/table", table_id="orders")
    with pytest.raises(AssertionError, match=r"expected one storage/bucket matching \{\}, found 6"):
        custom_stack.get_resource("storage/bucket")
    with pytest.raises(KeyError, match="did you mean 'labels'"):
        custom_stack.get_resource("pubsub/topic")["label"]
