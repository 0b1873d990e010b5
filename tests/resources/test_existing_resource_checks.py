import json

import pulumi
import pytest

from stack.errors import FusionError
from tests.fakes.gcp import FakeGoogle
from tests.support.pulumi_mocks import declare_stack
from tests.support.resources.example_stacks import create_google_with_existing_resources, declare_on_existing_resources
from tests.support.stack_projects import build_orders_spec, write_project_and_plan

ORDERS_TABLE = "table:acme-lake.shop.orders"


def build_schema_property(*fields):
    return {
        "schema": json.dumps([dict(zip(("name", "type", "mode"), field.split(), strict=False)) for field in fields])
    }


def test_existing_resources_get_grants_and_are_not_declared_or_guarded(tmp_path, monkeypatch):
    _, stack = declare_on_existing_resources(tmp_path, monkeypatch)
    assert not stack.get_resources("datafusion/instance") + stack.get_resources("bigquery/table", tableId="orders")
    assert not stack.get_resources("bigquery/dataset", datasetId="shop") + stack.get_resources(
        "storage/bucket", name="acme-landing"
    )
    assert stack.get_resource("bigquery/table", project="acme-lake")["tableId"] == "returns"
    assert stack.get_resource("bigquery/iamMember", tableId="orders")["role"] == "roles/bigquery.dataEditor"
    assert stack.get_resource("storage/bucketIAMMember", bucket="acme-landing")["role"] == "roles/storage.objectViewer"
    guarded_names = [name for name in stack.get_resource("fusion:DataGuard")["inventory"] if "fusion" not in name]
    assert guarded_names == ["table:acme-lake.shop.returns"]


def test_existing_instance_subnet_and_bucket_configure_dependent_resources(tmp_path, monkeypatch):
    _, stack = declare_on_existing_resources(tmp_path, monkeypatch)
    assert stack.get_resource("cdap:Namespace", name="fusion_dev")["endpoint"] == "https://shared.example/api"
    assert stack.get_resource("serviceaccount/iAMMember")["member"].startswith("serviceAccount:service-9@")
    profile = stack.get_resource("cdap:Profile")["properties"]
    assert [profile[key] for key in ("network", "networkHostProjectId", "projectId")] == [
        "shared",
        "acme-network",
        "acme-data",
    ]
    assert (
        stack.get_resource("cloudfunctionsv2/function", name="fusion-dev-upload")["eventTrigger"]["triggerRegion"]
        == "eu"
    )


def test_all_mismatches_are_reported_together(tmp_path, monkeypatch):
    changes = {
        "bucket:acme-landing": {"projectNumber": 7, "versionings": []},
        "bucket:acme-exports": None,
        "dataset:acme-lake.shop": {"location": "US"},
        ORDERS_TABLE: build_schema_property("id STRING", "notes STRING", "tenant STRING REQUIRED"),
    }
    with pytest.raises(FusionError) as error:
        declare_on_existing_resources(tmp_path, monkeypatch, create_google_with_existing_resources(**changes))
    for part in (
        "acme-landing is not in acme-data",
        "acme-landing is not versioned",
        "the bucket acme-exports must already exist",
        "acme-lake.shop is in US, but this stack's data is in EU",
        "has id as STRING, and the spec as INTEGER",
        "unknown column 'note'; did you mean 'notes'",
        "requires tenant, which the spec does not write",
    ):
        assert part in str(error.value)


def test_subnet_without_private_google_access_is_rejected(tmp_path, monkeypatch):
    with pytest.raises(FusionError, match="Private Google Access"):
        declare_on_existing_resources(
            tmp_path,
            monkeypatch,
            create_google_with_existing_resources(**{"subnet:data": {"privateIpGoogleAccess": False}}),
        )


def test_referenced_bucket_must_exist(tmp_path):
    with pytest.raises(FusionError, match="the bucket acme-typo must already exist"):
        declare_stack(
            write_project_and_plan(tmp_path, {"orders": build_orders_spec("{files: 'gs://acme-typo/orders'}")})
        )


def test_cross_project_instance_stages_jars_in_stack_bucket(tmp_path, monkeypatch, invoices_stack):
    _, stack = declare_on_existing_resources(tmp_path, monkeypatch)
    assert stack.get_resource("cdap:Profile")["properties"]["gcsBucket"] == "acme-data-fusion-dev-temporary"
    assert "gcsBucket" not in invoices_stack.get_resource("cdap:Profile")["properties"]


def test_dataset_with_default_expiration_is_rejected(tmp_path, monkeypatch):
    google = create_google_with_existing_resources(
        **{"dataset:acme-lake.shop": {"defaultTableExpirationMs": 86_400_000}}
    )
    with pytest.raises(FusionError, match=r"expires new tables by default, so shop\.returns would") as error:
        declare_on_existing_resources(tmp_path, monkeypatch, google)
    assert "shop.orders" not in str(error.value)


def declare_with_table(root, specs, **table):
    table = {"type": "TABLE"} | build_schema_property("id INT64", "note STRING") | table
    existing = {"dataset:acme-data.shop": {"location": "us-central1"}, "table:acme-data.shop.orders": table}
    return declare_stack(write_project_and_plan(root, specs), FakeGoogle(existing=existing))


def build_sink_spec(mode, **options):
    return build_orders_spec(f"{{table: shop.orders, mode: {mode}, existing: table}}", **options)


@pytest.mark.parametrize("table_type", ["VIEW", "MATERIALIZED_VIEW", "EXTERNAL", "SNAPSHOT"])
def test_sink_rejects_table_type_without_dml(tmp_path, table_type):
    with pytest.raises(FusionError, match=f"has the type {table_type}"):
        declare_with_table(tmp_path, {"orders": build_sink_spec("append")}, type=table_type)


@pytest.mark.parametrize("mode", ["replace", "upsert, key: id"])
def test_required_partition_filter_allows_only_append_sinks(tmp_path, mode):
    specs = {"a": build_sink_spec("append")}
    assert declare_with_table(tmp_path, specs, requirePartitionFilter=True).get_resource(
        "bigquery/iamMember", tableId="orders"
    )
    specs["a" if mode == "replace" else "b"] = build_sink_spec(mode, prefix="other")
    with pytest.raises(FusionError, match=f"requires a partition filter, which mode {mode.partition(',')[0]} cannot"):
        declare_with_table(tmp_path, specs, requirePartitionFilter=True)


def test_sink_rejects_decimal_column_with_smaller_scale(tmp_path):
    def declare_with_parameters(**parameters):
        specs = {"orders": build_sink_spec("append", columns="{total: {type: decimal, precision: 12, scale: 2}}")}
        field = {"name": "Total", "type": "NUMERIC", **parameters}
        return declare_with_table(tmp_path, specs, schema=json.dumps([field]))

    assert declare_with_parameters().resources
    assert declare_with_parameters(precision="12", scale="2").resources
    for parameters in ({"precision": "12", "scale": "1"}, {"precision": "12"}):
        with pytest.raises(FusionError, match=r"has total with scale \d, and would round the spec's decimal\(12,2\)"):
            declare_with_parameters(**parameters)


def test_decimal_source_accepts_both_decimal_types_without_partition_filter(tmp_path):
    source = "{table: shop.orders, columns: {total: {type: decimal, precision: 12, scale: 2}}}"
    specs = {"copy": f"sources: {{orders: {source}}}\nsinks: [{{table: copy.orders, mode: replace}}]"}
    assert declare_with_table(tmp_path, specs, **build_schema_property("total BIGNUMERIC")).resources
    with pytest.raises(FusionError, match="has total as FLOAT"):
        declare_with_table(tmp_path, specs, **build_schema_property("total FLOAT64"))
    with pytest.raises(FusionError, match="which a decimal source cannot supply"):
        declare_with_table(tmp_path, specs, requirePartitionFilter=True, **build_schema_property("total NUMERIC"))


def test_clusters_do_not_inherit_cross_project_instance_network(tmp_path, monkeypatch):
    _, stack = declare_on_existing_resources(tmp_path, monkeypatch, subnet=None)
    profile = stack.get_resource("cdap:Profile")["properties"]
    assert profile["network"] == "default"
    assert profile["networkHostProjectId"] == "acme-data"
    grant = stack.get_resource("projects/iAMMember", role="roles/compute.networkUser", project="acme-data")
    assert grant["member"].startswith("serviceAccount:service-9@")


def test_private_cross_project_instance_requires_subnet(tmp_path, monkeypatch):
    with pytest.raises(FusionError, match=r"private and in another project; set `instance\.subnet`"):
        declare_on_existing_resources(tmp_path, monkeypatch, subnet=None, privateInstance=True)


def test_cross_project_instance_without_default_network_requires_subnet(tmp_path, monkeypatch):
    google = create_google_with_existing_resources()
    google.networks = []
    with pytest.raises(pulumi.RunError, match=r"instance\.subnet SUBNET"):
        declare_on_existing_resources(tmp_path, monkeypatch, google, subnet=None)


def test_rbac_warning_names_declared_project_grant(tmp_path, monkeypatch):
    warnings = []
    monkeypatch.setattr(pulumi.log, "warn", warnings.append)
    _, stack = declare_on_existing_resources(tmp_path, monkeypatch, enableRbac=True)
    assert len([text for text in warnings if "roles/datafusion.developer on the project acme-tools" in text]) == 1
    grant = stack.get_resource("projects/iAMMember", role="roles/datafusion.developer", project="acme-tools")
    assert grant["member"].startswith("serviceAccount:fusion-dev-function@")
