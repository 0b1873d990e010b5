"""Validates, during the preview, the existing resources that the stack uses."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pulumi
import pulumi_gcp as gcp

from stack.errors import FusionError, format_unknown_name
from stack.plan.grants import derive_grants
from stack.plan.inventory import iter_column_types
from stack.plan.stack_plan import StackPlan
from stack.plan.storage import PlannedBucket, PlannedTable, format_table_id
from stack.resources.foundation import get_project_number
from stack.schema.bigquery import to_bigquery
from stack.schema.types import Schema

_DECIMAL_TYPES = {"NUMERIC", "BIGNUMERIC"}


def check_existing_resources(plan: StackPlan, opts: pulumi.InvokeOptions) -> None:
    """Raise a FusionError that lists each existing bucket, dataset or table that is missing or incompatible."""
    checks: dict[str, Callable[[], Iterator[str]]] = {}
    checks |= {
        f"bucket {bucket.name}": partial(_check_bucket, plan, bucket, opts)
        for bucket in plan.buckets
        if bucket.is_existing
    }
    checks |= {
        f"dataset {dataset.id}": partial(_check_dataset, plan, dataset.id, opts)
        for dataset in plan.datasets
        if dataset.is_existing
    }
    checks |= {f"table {table.id}": partial(_check_table, table, opts) for table in plan.tables if table.is_existing}
    # Buckets and datasets that specs and raw stages reference directly.
    managed_names = plan.managed_dataset_ids | {bucket.name for bucket in plan.buckets}
    for grant in derive_grants(plan):
        if grant.scope == "bucket" and grant.resource not in managed_names:
            checks.setdefault(f"bucket {grant.resource}", partial(_check_bucket_exists, grant.resource, opts))
        elif grant.scope == "dataset" and grant.resource not in managed_names:
            checks[f"dataset {grant.resource}"] = partial(_check_dataset, plan, grant.resource, opts)
    errors = []
    optional_resources = {f"table {format_table_id(name)}" for name in plan.action_tables}
    for resource, check in checks.items():
        try:
            errors += [f"the existing {resource} {message}" for message in check()]
        except Exception as error:  # Pulumi raises a plain Exception when a lookup fails.
            if resource in optional_resources:
                continue
            kind, _, name = resource.partition(" ")
            hint = f" If it is public, list {name} under `no_grants_on`." if kind == "bucket" else ""
            errors.append(f"the {resource} must already exist, but cannot be read.{hint}\n  {error}")
    if errors:
        raise FusionError("\n".join(errors))


def _check_location(plan: StackPlan, location: str) -> Iterator[str]:
    if location.lower() != plan.config.location.lower():
        yield f"is in {location}, but this stack's data is in {plan.config.location}; see `region` and `multi_region`"


def _check_bucket(plan: StackPlan, bucket: PlannedBucket, opts: pulumi.InvokeOptions) -> Iterator[str]:
    live_bucket = gcp.storage.get_bucket(name=bucket.name, opts=opts)
    yield from _check_location(plan, live_bucket.location)
    if bucket.kind == "uploads":
        if int(live_bucket.project_number) != get_project_number(plan.config.project, opts):
            yield f"is not in {plan.config.project}, and a bucket can trigger a function only in its own project"
        if not any(versioning.enabled for versioning in live_bucket.versionings or ()):
            command = f"gcloud storage buckets update gs://{bucket.name} --versioning"
            yield (
                f"is not versioned, so a file that is overwritten before it is ingested would be lost; run `{command}`"
            )


def _check_bucket_exists(name: str, opts: pulumi.InvokeOptions) -> Iterator[str]:
    """Look up a bucket that a spec references by URI. Its location is irrelevant, since files can cross locations."""
    gcp.storage.get_bucket(name=name, opts=opts)
    return iter(())


def _check_dataset(plan: StackPlan, dataset_id: str, opts: pulumi.InvokeOptions) -> Iterator[str]:
    project, _, name = dataset_id.rpartition(".")
    live_dataset = gcp.bigquery.get_dataset(project=project, dataset_id=name, opts=opts)
    yield from _check_location(plan, live_dataset.location)
    for table in plan.tables:
        if table.dataset_id == dataset_id and not table.is_existing:
            expires_partitions = table.requirement.partition_by and live_dataset.default_partition_expiration_ms
            if expires_partitions or live_dataset.default_table_expiration_ms:
                yield (
                    f"expires new {'partitions' if expires_partitions else 'tables'} by default, "
                    f"so {table.requirement.name} would"
                    " lose its rows; remove the default, or create the table yourself and set `existing: table`"
                )


def _check_table(table: PlannedTable, opts: pulumi.InvokeOptions) -> Iterator[str]:
    name = table.requirement.name
    live_table = gcp.bigquery.get_table(project=name.project, dataset_id=name.dataset, table_id=name.table, opts=opts)
    fields: list[dict[str, Any]] = json.loads(live_table.schema or "[]")
    actual_types = {column.lower(): expected_type for column, expected_type in iter_column_types(fields)}
    expected_types = dict(iter_column_types(to_bigquery(table.requirement.schema)))
    is_sink = table.requirement.role == "sink"
    # A source reads these through a query that casts them to text.
    decimal_columns = {
        column.name for column in table.requirement.schema if column.type.kind == "decimal" and table.readers
    }
    for column, expected_type in expected_types.items():
        if column.lower() not in actual_types:
            yield f"lacks a column that the spec declares: {format_unknown_name('column', column, actual_types)}"
        elif column in decimal_columns and not is_sink and actual_types[column.lower()] in _DECIMAL_TYPES:
            continue
        elif actual_types[column.lower()] != expected_type:
            yield f"has {column} as {actual_types[column.lower()]}, and the spec as {expected_type}"
    full_scans = [f"mode {mode}" for mode in sorted(table.modes - {"append"})] + ["a decimal source"] * bool(
        decimal_columns
    )
    if live_table.require_partition_filter and full_scans:
        command = f"bq update --norequire_partition_filter {name.project}:{name}"
        yield f"requires a partition filter, which {full_scans[0]} cannot supply; run `{command}`"
    if is_sink:
        if live_table.type != "TABLE":
            yield f"has the type {live_table.type}, and a sink can write only a TABLE"
        yield from _find_rounded_columns(table.requirement.schema, fields)
        written_columns = {column.lower() for column in expected_types}
        for field in fields:
            needs_value = field.get("mode") == "REQUIRED" and not field.get("defaultValueExpression")
            if needs_value and field["name"].lower() not in written_columns:
                yield f"requires {field['name']}, which the spec does not write"


def _find_rounded_columns(schema: Schema, fields: list[dict[str, Any]]) -> Iterator[str]:
    """Yield an error for each decimal column of `schema` whose scale exceeds that of its live field.

    BigQuery silently rounds a value that is inserted into a NUMERIC(P, S) or BIGNUMERIC(P, S) column.
    """
    fields_by_name = {field["name"].lower(): field for field in fields}
    for column in schema:
        field, element_type = fields_by_name.get(column.name.lower(), {}), column.type.items or column.type
        if "precision" in field and (scale := int(field.get("scale", 0))) < element_type.scale:
            yield f"has {column.name} with scale {scale}, and would round the spec's {element_type}"
        yield from _find_rounded_columns(element_type.fields, field.get("fields") or [])
