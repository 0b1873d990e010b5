"""Behavior that requires the real Pulumi engine: previews, replacements, blocked updates and stored state."""

import json
import re
import shutil
import uuid
from types import SimpleNamespace

import pytest

from fusion_runtime.cdap.client import CdapClient
from tests.fakes.cdap.server import FakeCdapServer
from tests.fakes.data_fusion import FakeDataFusionApi
from tests.fakes.gcp import FakeGoogle
from tests.support.doc_examples import find_code_block
from tests.support.projects import write_specs
from tests.support.real.fake_cloud import FakeCloud, set_config
from tests.support.resources.example_stacks import PASSWORD, TOKEN
from tests.support.stack_projects import build_orders_spec, write_project, write_stack

pytestmark = pytest.mark.real

ORDERS_TABLE_ID = "bigquery/table/acme-data/shop/orders"
VALIDATION_STEPS = "steps: [{wrangle: ['send-to-error id == 0']}]"
ARCHIVE_SPEC = build_orders_spec("{table: old.rows, mode: append}", prefix="old")
# Uses only core plugins, which every CDAP server has.
COPY_SPEC = """
sources:
  lines:
    plugin: {name: File, properties: {referenceName: in, path: "${secure(folder)}/in", format: text}}
    columns: {offset: long, body: string}
sinks: [{plugin: {name: File, properties: {referenceName: out, path: "${secure(folder)}/out", format: json}}}]
"""
# Only Data Fusion has Dataproc's provisioner.
WITHOUT_DATAPROC = """
import pulumi

def use_native_provisioner(args):
    if "provisioner" in args.props:
        return pulumi.ResourceTransformationResult(args.props | {"provisioner": "native"}, args.opts)

pulumi.runtime.register_stack_transformation(use_native_provisioner)
"""


def build_validated_spec(columns="{id: long, note: string}", extra_yaml=VALIDATION_STEPS):
    return build_orders_spec(columns=columns, extra_yaml=extra_yaml)


def build_people_spec(columns="{id: long}"):
    return build_orders_spec("{table: hr.people, mode: replace}", columns, prefix="hr")


@pytest.fixture(scope="module")
def shared_deployment(tmp_path_factory):
    directory = tmp_path_factory.mktemp("deployed")
    with FakeCdapServer() as cdap:
        cloud = FakeCloud(directory, FakeGoogle(cdap_endpoint=cdap.endpoint))
        specs = {"orders": build_validated_spec(), "people": build_people_spec(), "archive": ARCHIVE_SPEC}
        root = write_project(directory / "project", specs, keep=["table:acme-data.old.rows"])
        pulumi = cloud.create_stack(root)
        pulumi.up()
        yield SimpleNamespace(pulumi=pulumi, cloud=cloud, cdap=cdap, root=root)


@pytest.fixture
def deployment(shared_deployment):
    """The shared deployment, because `up` is slow. Its files are restored; only its last test changes its resources."""
    settings = (shared_deployment.root / "Pulumi.dev.yaml").read_text()
    yield shared_deployment
    (shared_deployment.root / "Pulumi.dev.yaml").write_text(settings)
    write_specs(shared_deployment.root, orders=build_validated_spec(), people=build_people_spec(), archive=ARCHIVE_SPEC)


def test_preview_shows_spec_edits_and_updates_settings_in_place(deployment):
    write_specs(
        deployment.root,
        orders=build_validated_spec("{id: long, note: string, city: string}", VALIDATION_STEPS.replace("==", "<=")),
    )
    for path, value in {"labels.team": "finance", "compute.autoscale": "true", "instance.version": "6.11.1"}.items():
        set_config(deployment.pulumi, path, value)
    write_specs(
        deployment.root, fresh=build_orders_spec("{table: fresh.rows, mode: append}", "{novel: long}", prefix="fresh")
    )
    preview = deployment.pulumi.preview("--diff")
    shutil.rmtree(deployment.root / "pipeline_specs/fresh")
    assert re.search(r'name *: "novel"', preview.text)
    replaced_names = {name for name, step in preview.steps.items() if step != "update" and "fresh" not in name}
    assert replaced_names == {"fusion-archive", "fusion-deployment"}
    assert preview.steps["fusion-instance"] == "update"
    assert re.findall(r"[-+] send-to-error .*", preview.text) == ["- send-to-error id == 0", "+ send-to-error id <= 0"]
    assert re.search(r'\+ +name *: "city"', preview.text)


def test_losses_fail_preview_and_up_with_allowance_commands(deployment):
    write_specs(deployment.root, orders=build_validated_spec("{id: long}"), people=build_people_spec("{id: string}"))
    write_specs(deployment.root, archive=ARCHIVE_SPEC.replace("append", "replace"))
    resources_before = deployment.cloud.google.live
    for result in (deployment.pulumi.preview(check=False), deployment.pulumi.up(check=False)):
        assert result.exit_code
        assert "pulumi config set --path 'allow_loss[0]' table:acme-data.hr.people" in result.text
        assert "id changes from INTEGER to STRING" in result.text
        assert "column:acme-data.shop.orders.note would be dropped" in result.text
        assert "rows:acme-data.old.rows would all be deleted by the next load" in result.text
        assert "Traceback" not in result.text
    assert deployment.cloud.google.live == resources_before


@pytest.mark.parametrize(
    ("key", "change", "store"),
    [
        (ORDERS_TABLE_ID, {"timePartitioning": {"type": "DAY", "field": "day"}}, "table:acme-data.shop.orders"),
        ("bigquery/dataset/acme-data/shop", {"location": "EU"}, "dataset:acme-data.shop"),
    ],
)
def test_drift_replacement_deletes_nothing_without_preview(deployment, key, change, store):
    cloud, original_google = deployment.cloud, deployment.cloud.google
    cloud.update_resource(key, **change)
    resources_before, state = cloud.google.live, deployment.pulumi.run("stack", "export").text
    preview, up_result = deployment.pulumi.preview(check=False), deployment.pulumi.up(check=False)
    resources_after = cloud.google.live
    original_google.save(cloud.file)
    (cloud.directory / "state.json").write_text(state)
    deployment.pulumi.run("stack", "import", "--file", str(cloud.directory / "state.json"))
    assert f"{store} would be recreated" in preview.text
    assert "Traceback" not in preview.text
    assert f"{key} exists already" in up_result.text
    assert resources_after == resources_before


def test_up_applies_only_allowed_losses_and_idle_keeps_data(deployment):
    pulumi, cloud = deployment.pulumi, deployment.cloud
    external_column = {"name": "by_hand", "type": "STRING", "mode": "NULLABLE"}
    cloud.update_resource(
        ORDERS_TABLE_ID, schema=json.dumps([*json.loads(cloud.google.live[ORDERS_TABLE_ID]["schema"]), external_column])
    )
    write_specs(deployment.root, orders=build_validated_spec("{id: long}"))
    shutil.rmtree(deployment.root / "pipeline_specs/people")
    shutil.rmtree(deployment.root / "pipeline_specs/archive")
    allowances = ["column:acme-data.shop.orders.note", "table:acme-data.hr.people", "dataset:acme-data.hr"]
    for index, loss in enumerate(allowances):
        set_config(pulumi, f"allow_loss[{index}]", loss)
    set_config(pulumi, "idle", "true")
    assert pulumi.preview().steps["fusion-acme-data.shop.orders"] == "update"
    assert "To drop note, run `pulumi up` again" in pulumi.up().text
    pulumi.up()
    assert [field["name"] for field in json.loads(cloud.google.live[ORDERS_TABLE_ID]["schema"])] == ["id", "by_hand"]
    assert {
        ORDERS_TABLE_ID,
        "bigquery/table/acme-data/old/rows",
        "bigquery/dataset/acme-data/old",
    } <= cloud.google.live.keys()
    (guard,) = [resource for resource in pulumi.export_resources() if resource["type"].endswith("DataGuard")]
    assert set(guard["inputs"]["spent"]) == {*allowances, "instance:fusion-dev"}
    assert not [key for key in cloud.google.live if "/hr" in key or key.startswith("datafusion/")]

    restored_schema = [*json.loads(cloud.google.live[ORDERS_TABLE_ID]["schema"]), external_column | {"name": "note"}]
    cloud.update_resource(ORDERS_TABLE_ID, schema=json.dumps(restored_schema))
    pulumi.up()
    assert json.loads(cloud.google.live[ORDERS_TABLE_ID]["schema"]) == restored_schema

    deployment.cdap.reset()
    pulumi.run("config", "rm", "allow_loss")
    set_config(pulumi, "idle", "false")
    pulumi.up()
    assert CdapClient(deployment.cdap.endpoint).list_pipelines() == ["orders"]


def test_dataprep_stack_previews_first_pipeline_after_state_migration(tmp_path):
    """Migrate the state with the commands of docs/deploying.md, then preview with the Compute API disabled."""
    root = write_project(tmp_path / "project", ["customers_dataprep"])
    pulumi = FakeCloud(tmp_path, FakeGoogle()).create_stack(root)
    set_config(pulumi, "dataprep_token", TOKEN, "--secret")
    pulumi.up()

    export, login, init, import_ = re.findall(
        r"^pulumi (.*)$", find_code_block("sh", "deploying.md", containing="pulumi stack import"), re.MULTILINE
    )
    assert login == "login $STATE"
    pulumi.run(*export.removesuffix(" --stack $STACK").split())
    (tmp_path / "bucket").mkdir()
    pulumi.env["PULUMI_BACKEND_URL"] = (tmp_path / "bucket").as_uri()
    for command in (init, import_):
        pulumi.run(*command.removesuffix(" --stack $STACK").split())

    write_specs(root, orders=build_orders_spec())
    steps = pulumi.preview().steps
    assert steps["fusion-compute"] == steps["fusion-instance"] == "create"
    assert "fusion-uploads" not in steps
    assert "fusion-dataprep-token" not in steps


def test_destroy_leaves_other_stack_on_shared_instance_intact(tmp_path, cdap_url):
    prefix = f"t{uuid.uuid4().hex[:8]}"
    root = write_project(tmp_path / "project", {"copy": COPY_SPEC})
    write_project(root, ["customers_dataprep"])
    (root / "__main__.py").write_text(WITHOUT_DATAPROC + (root / "__main__.py").read_text())
    cloud = FakeCloud(tmp_path, FakeGoogle())
    with FakeDataFusionApi() as api:
        api.add_instance("acme-data", "us-central1", "shared", cdap_url)
        stacks = {}
        for name in ("dev", "prod"):
            write_stack(root, name, prefix=prefix, instance={"existing": "shared"}, allow_loss=["everything"])
            stacks[name] = cloud.create_stack(root, name, api.environment)
            set_config(stacks[name], "secure_keys.folder", PASSWORD, "--secret")
            set_config(stacks[name], "dataprep_token", TOKEN, "--secret")
        dev, prod = stacks.values()
        output = prod.up("--diff").text + json.dumps(prod.export_resources()) + (root / "Pulumi.prod.yaml").read_text()
        assert PASSWORD not in output
        assert TOKEN not in output
        prod_resources = cloud.google.live
        dev.up()
        assert CdapClient(cdap_url, f"{prefix}_dev").list_pipelines() == ["copy"]

        dev.destroy()
        assert cloud.google.live == prod_resources
        assert CdapClient(cdap_url, f"{prefix}_prod").list_pipelines() == ["copy"]
        assert prod.preview().steps == {}
