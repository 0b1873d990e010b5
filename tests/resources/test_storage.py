"""Declared buckets, datasets and tables."""

import json


def get_bucket(stack, kind):
    return stack.get_resource("storage/bucket", name=f"acme-data-fusion-dev-{kind}")


def test_buckets_are_private(invoices_stack):
    assert invoices_stack.get_resources("storage/bucket") == invoices_stack.get_resources(
        "storage/bucket", uniformBucketLevelAccess=True, publicAccessPrevention="enforced"
    )


def test_only_temporary_storage_expires(invoices_stack):
    lifecycle_rules = {
        bucket_resource["name"].rpartition("-")[2]: bucket_resource.inputs.get("lifecycleRules")
        for bucket_resource in invoices_stack.get_resources("storage/bucket")
    }
    assert {kind: rules[0]["condition"] for kind, rules in lifecycle_rules.items() if rules} == {
        "temporary": {"age": 14}
    }
    datasets = [
        dataset["datasetId"]
        for dataset in invoices_stack.get_resources("bigquery/dataset")
        if "defaultTableExpirationMs" in dataset.inputs
    ]
    assert datasets == ["fusion_dev_staging"]


def test_uploads_are_versioned(invoices_stack):
    assert get_bucket(invoices_stack, "uploads")["versioning"] == {"enabled": True}
    assert "softDeletePolicy" not in get_bucket(invoices_stack, "uploads").inputs


def test_temporary_bucket_disables_soft_delete(invoices_stack):
    assert get_bucket(invoices_stack, "temporary")["softDeletePolicy"] == {"retentionDurationSeconds": 0}


def test_data_stores_are_not_force_destroyed(invoices_stack):
    force_destroyed_buckets = invoices_stack.get_resources("storage/bucket", forceDestroy=True)
    assert {bucket_resource["name"].rpartition("-")[2] for bucket_resource in force_destroyed_buckets} == {
        "temporary",
        "source",
    }
    assert (
        invoices_stack.get_resource("bigquery/dataset", deleteContentsOnDestroy=True)["datasetId"]
        == "fusion_dev_staging"
    )


def test_table_schema_matches_spec(invoices_stack):
    table = invoices_stack.get_resource("bigquery/table", datasetId="sales", tableId="invoices")
    fields = {field["name"]: (field["type"], field["mode"]) for field in json.loads(table["schema"])}
    assert len(fields) == 8
    assert fields["amount"] == ("FLOAT", "NULLABLE")
    assert fields["order_date"] == ("DATETIME", "NULLABLE")


def test_encryption_and_data_policy_changes_are_ignored(invoices_stack):
    table = invoices_stack.get_resource("bigquery/table", tableId="invoices", ignoreSchemaChanges=["dataPolicies"])
    assert "encryptionConfiguration" in table.request.ignoreChanges
    assert (
        "defaultEncryptionConfiguration"
        in invoices_stack.get_resource("bigquery/dataset", datasetId="sales").request.ignoreChanges
    )


def test_lookup_is_external_table_over_typed_rows(full_stack):
    _, stack = full_stack
    (uri,) = stack.get_resource("bigquery/table", tableId="zone_id_mapping")["externalDataConfiguration"]["sourceUris"]
    rows = stack.get_resource("storage/bucketObject", name=uri.split("/", 3)[3])["content"]["value"].splitlines()
    assert type(json.loads(rows[0])["zone_id"]) is int


def test_view_uses_standard_sql_and_depends_on_table(full_stack):
    _, stack = full_stack
    view = stack.get_resource("bigquery/table", tableId="big")
    assert view["view"]["useLegacySql"] is False
    assert stack.get_resource("bigquery/table", tableId="invoices") in stack.get_dependencies(view)
