"""Example stacks that together declare every kind of resource."""

import json
import zipfile

from stack.testing.google import PROJECT_NUMBER
from tests.fakes.data_fusion import FakeDataFusionApi
from tests.fakes.gcp import FakeGoogle
from tests.support.projects import write_specs
from tests.support.pulumi_mocks import declare_stack
from tests.support.stack_projects import (
    SECRET,
    SHIPPED_PIPELINES,
    build_orders_spec,
    load_plan,
    write_project,
    write_project_and_plan,
)

PASSWORD, TOKEN = "correct-horse", "battery-staple"
SUBNET = "projects/acme-network/regions/europe-west1/subnetworks/data"
VIEW_SPEC = """
sources:
  big: {table: sales.big, query: SELECT id FROM sales.invoices WHERE amount > 100, columns: {id: long}}
sinks: [{files: big}]
compute: {workers: 0}
"""
RAW_SPEC = """
sources:
  lines: {plugin: {name: File, properties: {path: /in, format: text, referenceName: in}}, columns: {body: string}}
sinks: [{plugin: {name: File, properties: {path: /out, format: csv, referenceName: out}}}]
"""


def declare_full_stack(root):
    write_project(
        root,
        SHIPPED_PIPELINES,
        labels={"team": "finance"},
        instance={"private": True, "edition": "basic", "version": "6.11.1"},
        compute={"autoscale": True, "reuse_minutes": 15},
        people={
            "uploaders": ["up@acme.example"],
            "readers": ["read@acme.example"],
            "operators": ["user:op@acme.example"],
        },
        alerts=["data@acme.example"],
        secure_keys={"db": SECRET},
        secret_manager_keys={"api": "partner-key"},
        connections={
            "shop": {"plugin": "PostgreSQL", "properties": {"password": "${secure(db)}", "jdbcPluginName": "pg"}}
        },
        jars={"pg": {"file": "pg.jar", "version": "42.7.4", "jdbc_driver": "org.postgresql.Driver"}},
        dataprep_token=SECRET,
        adopt=["titanic"],
    )
    write_specs(root, big=VIEW_SPEC)
    write_specs(root, raw=RAW_SPEC)
    with zipfile.ZipFile(root / "pg.jar", "w") as jar:
        jar.writestr("org/postgresql/Driver.class", "")
    plan, google = load_plan(root), FakeGoogle(existing={"secret:partner-key": {"secretData": "from-secret-manager"}})
    return plan, declare_stack(plan, google, secure_keys={"db": PASSWORD}, dataprep_token=TOKEN)


def create_google_with_existing_resources(**changes):
    """Return a fake project with the resources that `declare_on_existing_resources` requires."""
    schema = [{"name": "ID", "type": "INT64"}, {"name": "note", "type": "STRING"}, {"name": "more", "type": "BOOL"}]
    existing = {
        "bucket:acme-landing": {
            "location": "EU",
            "projectNumber": int(PROJECT_NUMBER),
            "versionings": [{"enabled": True}],
        },
        "bucket:acme-exports": {"location": "EU", "projectNumber": 1},
        "dataset:acme-lake.shop": {"location": "EU"},
        "table:acme-lake.shop.orders": {"type": "TABLE", "schema": json.dumps(schema)},
        "subnet:data": {"network": "projects/acme-network/global/networks/shared", "privateIpGoogleAccess": True},
    }
    for name, change in changes.items():
        if change is None:
            del existing[name]
        else:
            existing[name] |= change
    return FakeGoogle(existing=existing)


def declare_on_existing_resources(root, monkeypatch, google=None, subnet=SUBNET, **instance_fields):
    specs = {
        "orders": build_orders_spec("{table: acme-lake.shop.orders, mode: append, existing: table}"),
        "returns": build_orders_spec(
            "{table: acme-lake.shop.returns, mode: append, existing: dataset}", prefix="returns"
        ),
    }
    plan = write_project_and_plan(
        root,
        specs,
        region="europe-west1",
        multi_region="EU",
        existing_buckets={"uploads": "acme-landing", "output": "acme-exports"},
        instance={"existing": "projects/acme-tools/locations/europe-west1/instances/shared", "subnet": subnet},
    )
    with FakeDataFusionApi() as api:
        agent = "service-9@gcp-sa-datafusion.iam.gserviceaccount.com"
        api.add_instance(
            "acme-tools",
            "europe-west1",
            "shared",
            "https://shared.example/api",
            p4ServiceAccount=agent,
            **instance_fields,
        )
        for name, value in api.environment.items():
            monkeypatch.setenv(name, value)
        return plan, declare_stack(plan, google or create_google_with_existing_resources())
