import pytest

from stack.plan.grants import BUCKET_CREATOR_ROLE, Grant, derive_grants
from tests.support.stack_projects import SECRET, SHIPPED_PIPELINES, build_orders_spec, write_project_and_plan

PEOPLE = {"uploaders": ["up@acme.example"], "readers": ["read@acme.example"], "operators": ["user:op@acme.example"]}
PARTNER_SPEC = """
sources:
  rates: {table: partner-data.finance.rates, columns: {rate: double}}
sinks: [{table: legacy.rates, mode: replace, existing: table}]
"""


def get_grants(plan, principal):
    return {(grant.role, grant.scope, grant.resource) for grant in derive_grants(plan) if grant.principal == principal}


def test_grants_have_reasons_and_no_basic_or_admin_role(tmp_path):
    grants = derive_grants(write_project_and_plan(tmp_path, SHIPPED_PIPELINES, dataprep_token=SECRET, people=PEOPLE))
    assert all("." in grant.role and "admin" not in grant.role.lower() for grant in grants)
    assert all(grants.values())


def test_data_roles_are_not_project_wide(tmp_path):
    grants = derive_grants(write_project_and_plan(tmp_path, SHIPPED_PIPELINES, dataprep_token=SECRET, people=PEOPLE))
    data_grants = [grant for grant in grants if grant.role.startswith(("storage.", "bigquery.data", "secretmanager."))]
    project_grants = [grant for grant in data_grants if grant.scope == "project"]
    assert [(grant.principal, "gcf-v2-sources-" in grant.condition) for grant in project_grants] == [("build", True)]


def test_external_dataset_grants_are_table_scoped(tmp_path):
    plan = write_project_and_plan(tmp_path, {"rates": PARTNER_SPEC})
    assert {grant for grant in get_grants(plan, "pipeline") if "finance" in grant[2] or "legacy" in grant[2]} == {
        ("bigquery.dataViewer", "table", "partner-data.finance.rates"),
        ("bigquery.metadataViewer", "dataset", "partner-data.finance"),
        ("bigquery.dataEditor", "table", "acme-data.legacy.rates"),
        ("bigquery.metadataViewer", "dataset", "acme-data.legacy"),
    }


def test_instance_agent_gets_table_grants_for_deploy_validation(tmp_path):
    action = "actions: [{when: after, sql: 'TRUNCATE TABLE `far-data.log.seen`', writes: [far-data.log.seen]}]"
    source = "{name: BigQueryTable, properties: {referenceName: r, datasetProject: far-data, dataset: d, table: t}}"
    raw_spec = f"sources: {{t: {{plugin: {source}, columns: {{id: long}}}}}}\nsinks: [{{files: t}}]"
    plan = write_project_and_plan(
        tmp_path, {"rates": PARTNER_SPEC, "orders": build_orders_spec(extra_yaml=action), "raw": raw_spec}
    )
    assert {grant for grant in get_grants(plan, "agent:datafusion") if grant[0].startswith("bigquery")} == {
        ("bigquery.metadataViewer", "table", "partner-data.finance.rates"),
        ("bigquery.dataEditor", "table", "far-data.log.seen"),
        ("bigquery.metadataViewer", "table", "far-data.d.t"),
    }


def test_no_grants_on_excludes_resources(tmp_path):
    plan = write_project_and_plan(tmp_path, {"rates": PARTNER_SPEC}, no_grants_on=["partner-data.finance"])
    assert not [grant for grant in derive_grants(plan) if "partner-data" in grant.resource]


def test_view_base_tables_are_readable_and_public_tables_need_no_grant(tmp_path):
    query = "WITH a AS (SELECT id FROM crm.people) SELECT id FROM a JOIN `bigquery-public-data.geo.zones` USING (id)"
    spec = f"sources:\n  ids: {{table: shop.ids, query: '{query}', columns: {{id: long}}}}\nsinks: [{{files: ids}}]"
    tables = {
        grant[2]
        for grant in get_grants(write_project_and_plan(tmp_path, {"ids": spec}, multi_region="US"), "pipeline")
        if grant[1] == "table"
    }
    assert tables == {"acme-data.crm.people"}


def test_raw_google_plugins_get_grants_on_referenced_resources(tmp_path):
    spec = """
sources:
  lines:
    plugin: {name: GCSFile, properties: {path: "gs://old-landing/${name}", project: auto-detect}}
    columns: {body: string}
sinks: [{plugin: {name: BigQueryTable, properties: {dataset: old, table: lines, bucket: old-scratch}}}]
arguments: {name: a.csv}
"""
    assert get_grants(write_project_and_plan(tmp_path, {"old": spec}), "pipeline") >= {
        ("storage.objectViewer", "bucket", "old-landing"),
        ("storage.objectUser", "bucket", "old-scratch"),
        ("bigquery.dataEditor", "dataset", "acme-data.old"),
    }


def test_shared_grant_is_deduplicated_with_both_reasons(tmp_path):
    grants = derive_grants(
        write_project_and_plan(tmp_path, {"a": build_orders_spec(), "b": build_orders_spec(prefix="b")})
    )
    reasons = [grant_reasons for grant, grant_reasons in grants.items() if grant.resource == "acme-data.shop"]
    assert reasons == [["a writes shop.orders", "b writes shop.orders"]]


def test_readers_access_only_published_data(tmp_path):
    plan = write_project_and_plan(tmp_path, ["customers"], people=PEOPLE)
    assert get_grants(plan, "group:read@acme.example") == {
        ("bigquery.jobUser", "project", "acme-data"),
        ("bigquery.dataViewer", "dataset", "acme-data.retail"),
        ("bigquery.dataViewer", "table", "acme-data.fusion_dev.loads"),
        ("bigquery.dataViewer", "table", "acme-data.fusion_dev.load_files"),
        ("storage.objectViewer", "bucket", "acme-data-fusion-dev-output"),
    }


def test_stack_without_data_fusion_keeps_bigquery_access_and_has_no_cluster_grants(tmp_path, monkeypatch):
    plan = write_project_and_plan(tmp_path, people=PEOPLE)
    grants = set(derive_grants(plan))
    monkeypatch.setitem(vars(plan), "uses_data_fusion", False)
    assert grants - set(derive_grants(plan)) == {
        grant
        for grant in grants
        if grant.role.startswith(("datafusion.", "dataproc.")) or "agent:data" in grant.principal
    }
    assert {"bigquery", "compute", "datafusion", "dataproc"}.intersection(plan.apis) == {"bigquery"}
    assert "pipeline" in plan.accounts


def test_no_user_has_access_by_default(tmp_path):
    members = {
        grant.principal
        for grant in derive_grants(write_project_and_plan(tmp_path, ["customers"]))
        if not grant.is_for_agent
    }
    assert members == {"build", "function", "pipeline", "trigger"}


def test_reader_grant_lists_exposed_sensitive_columns(tmp_path):
    plan = write_project_and_plan(
        tmp_path, {"orders": build_orders_spec(columns="{id: long, ssn: {sensitive: true}}")}, people=PEOPLE
    )
    reasons = derive_grants(plan)[Grant("group:read@acme.example", "bigquery.dataViewer", "dataset", "acme-data.shop")]
    assert reasons == ["people.readers, including the sensitive columns orders.ssn"]


def test_uploaders_access_only_upload_bucket(tmp_path):
    plan = write_project_and_plan(tmp_path, people=PEOPLE)
    assert get_grants(plan, "group:up@acme.example") == {
        ("storage.objectUser", "bucket", "acme-data-fusion-dev-uploads")
    }


def test_operators_access_ledger_and_instance(tmp_path):
    plan = write_project_and_plan(tmp_path, people=PEOPLE)
    assert get_grants(plan, "user:op@acme.example") >= {
        ("storage.objectUser", "bucket", "acme-data-fusion-dev-state"),
        ("datafusion.viewer", "project", "acme-data"),
        ("bigquery.dataViewer", "dataset", "acme-data.fusion_dev"),
    }


def test_cross_project_instance_and_subnet_get_grants_in_their_projects(tmp_path):
    subnet = "projects/acme-network/regions/us-central1/subnetworks/data"
    instance_path = "projects/acme-tools/locations/us-central1/instances/shared"
    plan = write_project_and_plan(tmp_path, instance={"existing": instance_path, "subnet": subnet})
    assert ("datafusion.developer", "project", "acme-tools") in get_grants(plan, "function")
    assert ("datafusion.runner", "project", "acme-tools") in get_grants(plan, "pipeline")
    assert ("compute.networkUser", "subnet", subnet) in get_grants(plan, "agent:dataproc")


def test_cross_project_instance_can_use_stack_project_subnet(tmp_path):
    subnet = "projects/acme-data/regions/us-central1/subnetworks/data"
    instance_path = "projects/acme-tools/locations/us-central1/instances/shared"
    plan = write_project_and_plan(tmp_path, instance={"existing": instance_path, "subnet": subnet})
    assert {grant for grant in get_grants(plan, "agent:datafusion") if grant[0].startswith("compute.")} == {
        ("compute.networkUser", "subnet", subnet)
    }


@pytest.mark.parametrize(
    ("spec", "settings", "is_expected"),
    [
        (build_orders_spec("{files: out}"), {}, True),
        ("actions: [{plugin: {name: GCSCopy, properties: {sourcePath: a/b, destPath: a/c}}}]", {}, True),
        (build_orders_spec("{files: out}"), {"pipeline_storage_admin": True}, False),
        (build_orders_spec(), {}, False),
    ],
)
def test_bucket_creation_is_granted_only_to_plugins_that_need_it(tmp_path, spec, settings, is_expected):
    plan = write_project_and_plan(tmp_path, {"orders": spec}, **settings)
    assert ((BUCKET_CREATOR_ROLE, "project", "acme-data") in get_grants(plan, "pipeline")) == is_expected
