"""Golden tests of the names in Pulumi's state. A new URN replaces the resource; a moved provider fails to load."""

import base64
import json
import pickletools
from pathlib import Path

import pulumi
import pytest

from stack.resources.fusion_stack import FusionStack
from tests.support.cdap_documents import build_driver_jar
from tests.support.pulumi_mocks import run_program
from tests.support.resources.provider_driver import get_provider_inputs, load_provider
from tests.support.stack_projects import SECRET, build_orders_spec, write_project_and_plan

GOLDEN_DIRECTORY = Path(__file__).with_name("golden")
SPECS = {
    "orders": build_orders_spec("{table: shop.orders, mode: upsert, key: id}, {files: orders}"),
    "prepared": "sources: {rows: {upload: prepared/*.csv}}\ndataprep: {recipe: 7}",
}
SETTINGS = {
    "instance": {"private": True},
    "alerts": ["data@acme.example"],
    "people": {"readers": ["read@acme.example"]},
    "secure_keys": {"db": SECRET},
    "connections": {"shop": {"plugin": "Database", "properties": {"password": "${secure(db)}"}}},
    "jars": {"pg": {"file": "pg.jar", "version": "1.0.0", "jdbc_driver": "org.example.Driver"}},
    "dataprep_token": SECRET,
    "keep": ["table:acme-data.shop.orders"],
}
CDAP_PROPERTIES = "created endpoint instance name namespace owner"
# By resource kind: the pickled provider's module and class, and the names of the inputs.
PROVIDERS = {
    "fusion:DataGuard": ("guard", "GuardProvider", "allow_loss dropped format inventory kept sinks"),
    "fusion:DataLock": ("guard", "LockProvider", "allow_loss format ids kept"),
    "fusion:Pause": ("pause", "PauseProvider", "after seconds"),
    "fusion:RandomId": ("custom_role", "RandomIdProvider", ""),
    "cdap:Connection": ("cdap.connection", "ConnectionProvider", f"{CDAP_PROPERTIES} adopt artifact plugin properties"),
    "cdap:Namespace": ("cdap.namespace", "NamespaceProvider", f"{CDAP_PROPERTIES} preferences shared"),
    "cdap:Pipeline": (
        "cdap.pipeline",
        "PipelineProvider",
        f"{CDAP_PROPERTIES} adopt document guarded_sinks jars outline preferences schedule",
    ),
    "cdap:PluginJar": ("cdap.plugin_jar", "PluginJarProvider", f"{CDAP_PROPERTIES} adopt digest driver files version"),
    "cdap:Profile": ("cdap.profile", "ProfileProvider", f"{CDAP_PROPERTIES} adopt default properties provisioner"),
    "cdap:SecureKey": ("cdap.secure_key", "SecureKeyProvider", f"{CDAP_PROPERTIES} adopt value"),
}


@pytest.fixture(scope="module")
def urns():
    """The `TYPES::NAME` part of each URN, components included. The `stack` fixture fills it."""
    return []


@pytest.fixture(scope="module")
def stack(tmp_path_factory, urns):
    root = tmp_path_factory.mktemp("stored")
    (root / "pg.jar").write_bytes(build_driver_jar())
    plan, type_paths = write_project_and_plan(root, SPECS, **SETTINGS), {}

    def record_urn(args):
        type_paths[args.resource] = [*type_paths.get(args.opts.parent, ()), args.type_]
        urns.append(f"{'$'.join(type_paths[args.resource])}::{args.name}")

    def declare_resources():
        opts = pulumi.ResourceOptions(transformations=[record_urn])
        FusionStack("fusion", plan, secure_keys={"db": "made-up"}, dataprep_token="made-up", opts=opts)

    return run_program(declare_resources)


def test_urns_match_golden_file(stack, urns):
    assert sorted(urns) == (GOLDEN_DIRECTORY / "urns.txt").read_text().splitlines()


def test_every_dynamic_resource_kind_is_pinned(stack):
    assert {resource.kind for resource in stack.resources if "__provider" in resource.inputs} == PROVIDERS.keys()


@pytest.mark.parametrize("kind", PROVIDERS)
def test_pickled_provider_holds_only_its_module_and_class_names(stack, kind):
    module, class_name, _ = PROVIDERS[kind]
    pickle = base64.b64decode(get_provider_inputs(stack.get_resources(kind)[0])["__provider"])
    strings = [argument for _, argument, _ in pickletools.genops(pickle) if isinstance(argument, str)]
    assert strings == [f"stack.resources.{module}", class_name]


@pytest.mark.parametrize("kind", PROVIDERS)
def test_provider_property_names_are_unchanged(stack, kind):
    assert stack.get_resources(kind)[0].inputs.keys() == {"__provider", *PROVIDERS[kind][2].split()}


def test_guard_state_matches_golden_file(stack):
    inputs = get_provider_inputs(stack.get_resource("fusion:DataGuard"))
    state = load_provider(inputs).check({}, inputs).inputs
    del state["__provider"]
    assert state == json.loads((GOLDEN_DIRECTORY / "guard.json").read_text())
