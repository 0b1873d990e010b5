"""Buckets, datasets and tables.

They have no deletion protection except `DataGuard` and `DataLock`, so use all three.
"""

import hashlib
import json
from collections.abc import Sequence
from graphlib import TopologicalSorter
from typing import Any

import pulumi
import pulumi_gcp as gcp

from stack.plan.inventory import list_retained_stores
from stack.plan.stack_plan import StackPlan
from stack.plan.storage import PlannedBucket, PlannedDataset, PlannedTable, find_view_sources, format_table_id
from stack.resources.access import ResourceRegistry
from stack.resources.component import StackComponent
from stack.resources.guard import DataGuard
from stack.resources.live_schema import LiveSchemaResolver
from stack.schema.bigquery import to_bigquery
lazy from stack.local.typed_input import format_lookup_jsonl

_TEMPORARY_DATA_DAYS = 14


class DataStores(StackComponent):
    type_token = "fusion:index:Stores"

    def __init__(
        self,
        name: str,
        plan: StackPlan,
        guard: DataGuard,
        dependencies: Sequence[pulumi.Resource],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, "stores", opts)
        self._name_prefix, self._plan, self._guard, self._dependencies = name, plan, guard, list(dependencies)
        self._retained_stores, self._schema_resolver = (
            set(list_retained_stores(plan)),
            LiveSchemaResolver(plan, guard, self),
        )
        self.registry: ResourceRegistry = {}
        for bucket in plan.buckets:
            if not bucket.is_existing:
                self.registry["bucket", bucket.name] = self._declare_bucket(bucket)
        for dataset in plan.datasets:
            if not dataset.is_existing:
                self.registry["dataset", dataset.id] = self._declare_dataset(dataset)
        tables = {table.id: table for table in plan.tables if not table.is_existing}
        source_ids = {
            key: [format_table_id(requirement.name) for requirement in find_view_sources(table.requirement)]
            for key, table in tables.items()
        }
        for key in TopologicalSorter(source_ids).static_order():
            if key in tables:
                self.registry["table", key] = self._declare_table(tables[key], source_ids[key])
        self.register_outputs({})

    def _build_store_options(self, store: str, **options: Any) -> pulumi.ResourceOptions:
        options |= {"delete_before_replace": False} if self._guard.is_protected(store) else {}
        return self.build_child_options(
            **{"depends_on": self._dependencies, **options}, retain_on_delete=store in self._retained_stores
        )

    def _declare_bucket(self, bucket: PlannedBucket) -> gcp.storage.Bucket:
        expiration_rule: gcp.storage.BucketLifecycleRuleArgsDict = {
            "action": {"type": "Delete"},
            "condition": {"age": _TEMPORARY_DATA_DAYS},
        }
        store, has_short_lived_objects = f"bucket:{bucket.name}", bucket.kind in ("state", "temporary", "source")
        return gcp.storage.Bucket(
            f"{self._name_prefix}-{bucket.kind}",
            name=bucket.name,
            project=self._plan.config.project,
            location=self._plan.config.location.upper(),
            labels=self._plan.names.build_labels(),
            uniform_bucket_level_access=True,
            public_access_prevention="enforced",
            # The function reads the exact generation that triggered the event.
            versioning={"enabled": bucket.kind == "uploads"},
            # Soft delete would bill a week of storage for each temporary file and each ledger write.
            soft_delete_policy={"retention_duration_seconds": 0} if has_short_lived_objects else None,
            lifecycle_rules=[expiration_rule] if bucket.kind == "temporary" else None,
            force_destroy=not self._guard.is_protected(store),
            opts=self._build_store_options(store),
        )

    def _declare_dataset(self, dataset: PlannedDataset) -> gcp.bigquery.Dataset:
        store = f"dataset:{dataset.id}"
        return gcp.bigquery.Dataset(
            f"{self._name_prefix}-{dataset.id}",
            project=dataset.project,
            dataset_id=dataset.name,
            location=self._plan.config.location,
            labels=self._plan.names.build_labels(),
            default_table_expiration_ms=_TEMPORARY_DATA_DAYS * 86_400_000 if dataset.kind == "staging" else None,
            delete_contents_on_destroy=not self._guard.is_protected(store),
            opts=self._build_store_options(store, ignore_changes=["defaultEncryptionConfiguration", "resourceTags"]),
        )

    def _declare_table(self, table: PlannedTable, source_ids: list[str]) -> gcp.bigquery.Table:
        requirement = table.requirement
        dataset = self.registry.get(("dataset", table.dataset_id))
        sources = [self.registry["table", key] for key in source_ids if ("table", key) in self.registry]
        # Depends on the dataset's ID, so that recreating the dataset also recreates its tables.
        dataset_id = dataset.id.apply(lambda _: requirement.name.dataset) if dataset else requirement.name.dataset
        return gcp.bigquery.Table(
            f"{self._name_prefix}-{table.id}",
            project=requirement.name.project,
            dataset_id=dataset_id,
            table_id=requirement.name.table,
            description=requirement.description or None,
            # The provider's protection does not cover a dropped column, fails only midway through `up`, and cannot be
            # disabled in the same `up` as the deletion.
            deletion_protection=False,
            **self._build_table_inputs(table, dataset_id),
            opts=self._build_store_options(
                f"table:{table.id}",
                depends_on=[*self._dependencies, *sources],
                delete_before_replace=True,
                # The table inherits a default encryption key, and removing that key would replace the table.
                ignore_changes=["encryptionConfiguration", "resourceTags"],
                # BigQuery cannot convert between a table, a view and an external table.
                replace_on_changes=["view", "externalDataConfiguration.sourceFormat"],
            ),
        )

    def _build_table_inputs(self, table: PlannedTable, dataset_id: pulumi.Input[str]) -> dict[str, Any]:
        """Return the inputs that differ between a view, an external lookup table and a native table."""
        requirement, labels = (
            table.requirement,
            self._plan.names.build_labels(table.owner.name if table.owner else None),
        )
        if requirement.query:
            return {"labels": labels, "view": {"query": requirement.query, "use_legacy_sql": False}}
        if requirement.filled_by:
            schema = json.dumps(to_bigquery(requirement.schema), sort_keys=True)
            external_config = {"source_format": "NEWLINE_DELIMITED_JSON", "autodetect": False, "schema": schema}
            external_config["source_uris"] = [self._upload_lookup_file(table)]
            return {"labels": labels, "external_data_configuration": external_config}
        return {
            **self._schema_resolver.build_inputs(table, dataset_id, labels),
            "ignore_schema_changes": ["dataPolicies"],
            "time_partitioning": {"type": requirement.partition_unit, "field": requirement.partition_by}
            if requirement.partition_by
            else None,
            "clusterings": list(requirement.cluster_by) or None,
        }

    def _upload_lookup_file(self, table: PlannedTable) -> pulumi.Output[str]:
        """Declare the object with the rows of the lookup `table`, and return its URI."""
        assert table.owner
        rows = format_lookup_jsonl(
            next(source for source in table.owner.sources if source.name == table.requirement.filled_by)
        )
        bucket = self._plan.names.get_bucket_name("state")
        bucket_object = gcp.storage.BucketObject(
            f"{self._name_prefix}-lookup-{table.id}",
            bucket=self.registry["bucket", bucket].id.apply(lambda _: bucket),
            # The name contains a content hash, so the table never references a partial or deleted file.
            name=f"lookups/{table.id}/{hashlib.sha256(rows.encode()).hexdigest()[:16]}.json",
            content=rows or "\n",
            content_type="application/x-ndjson",
            opts=self.build_child_options(),
        )
        return pulumi.Output.format("gs://{}/{}", bucket_object.bucket, bucket_object.name)
