"""The examples of docs/connections.md work."""

import json

from ruamel.yaml import YAML

from fusion_runtime.cdap.namespace_client import NamespaceClient
from tests.support.cdap_documents import build_copy_pipeline, build_driver_jar
from tests.support.doc_examples import find_code_block
from tests.support.projects import run_fusion
from tests.support.pulumi_mocks import declare_stack, run_program
from tests.support.resources.provider_driver import get_provider_inputs, load_provider
from tests.support.stack_projects import load_plan, write_project


def find_example(label, substring):
    return find_code_block(label, "connections.md", containing=substring)


def create_cdap_resources(stack, endpoint):
    cdap_resources = [resource for resource in stack.resources if resource.kind.startswith("cdap:")]
    for resource in sorted(cdap_resources, key=lambda resource: len(stack.get_dependencies(resource))):
        properties = get_provider_inputs(resource) | {"endpoint": endpoint}
        load_provider(properties).create(properties)


def test_database_example_deploys_and_runs_on_file(server, studio_client, tmp_path):
    settings = YAML(typ="safe").load(find_example("yaml config", "jars:"))
    write_project(
        tmp_path,
        {"orders": find_example("yaml spec", "conn(shop)")},
        secure_keys={"shop-password": {"secure": "x"}},
        **settings,
    )
    (tmp_path / "jars").mkdir()
    (tmp_path / settings["jars"]["postgresql"]["file"]).write_bytes(build_driver_jar(name="org/postgresql/Driver"))

    create_cdap_resources(declare_stack(load_plan(tmp_path), secure_keys={"shop-password": "hunter2"}), server.endpoint)
    assert {"artifact postgresql", "connection shop", "pipeline orders"} <= set(studio_client.describe_resources())
    assert studio_client.has_key_value("shop-password", "hunter2")
    assert "hunter2" not in str([studio_client.find_pipeline("orders"), studio_client.get_connection("shop")])

    (tmp_path / "orders.csv").write_text("id,customer,total\n1,Ada,9.5\n")
    assert json.loads(run_fusion(tmp_path, "run", "orders", "orders.csv", "--json").stdout)["loaded"] == 1


def test_custom_program_example_deploys_export(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "orders.json").write_text(json.dumps(build_copy_pipeline()))
    config = {"fusion-stack:endpoint": server.endpoint}
    create_cdap_resources(
        run_program(lambda: exec(find_example("python", "orders.json"), {}) or {}, config=config), server.endpoint
    )
    assert NamespaceClient(server.endpoint, "sales").list_pipelines() == ["orders"]
