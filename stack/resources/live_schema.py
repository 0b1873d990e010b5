"""Merges a spec's schema with the live table's, so that columns added outside Pulumi are never dropped.

Google's provider drops every live column that is not declared, unless `ignore_auto_generated_schema` is set. With it,
the provider appends the undeclared columns that the refresh found, and BigQuery rejects an update that omits a newer
one. But declaring one of the appended columns sends it twice, so a label records which columns were last declared.
"""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import pulumi
import pulumi_gcp as gcp

from stack.plan.inventory import ColumnDrops, DataLoss, format_loss_error, is_loss_allowed, iter_column_types
from stack.plan.stack_plan import StackPlan
from stack.plan.storage import PlannedTable
from stack.resources.guard import DataGuard
from stack.resources.legacy_sinks import MODE_LABEL, find_writer_loss
from stack.schema.bigquery import to_bigquery

type BigQueryFields = list[dict[str, Any]]

_LAST_DROP_LABEL = "fusion-last-drop"
_COLUMNS_LABEL = "fusion-columns"  # absent while `ignore_auto_generated_schema` is off in the state


@dataclass(frozen=True)
class _SchemaDeclaration:
    fields: BigQueryFields
    allows_drops: bool = False
    deferred_drops: Collection[str] = ()


class LiveSchemaResolver:
    def __init__(self, plan: StackPlan, guard: DataGuard, parent: pulumi.Resource) -> None:
        self._plan, self._allow_loss, self._guard = plan, plan.config.allow_loss, guard
        self._opts = pulumi.InvokeOptions(parent=parent)
        self._listings: dict[str, pulumi.Output[gcp.bigquery.GetTablesResult]] = {}

    def build_inputs(
        self, table: PlannedTable, dataset_id: pulumi.Input[str], labels: dict[str, str]
    ) -> dict[str, Any]:
        """Return the inputs of `gcp.bigquery.Table` that depend on the live table.

        `dataset_id` is unknown until the dataset exists, and then there is nothing to look up.
        """
        name, drops = table.requirement.name, self._guard.get_column_drops(f"table:{table.id}")
        if table.dataset_id not in self._listings:
            self._listings[table.dataset_id] = gcp.bigquery.get_tables_output(dataset_id, name.project, self._opts)

        def resolve_declaration(listing: Any) -> pulumi.Input[_SchemaDeclaration]:
            live_tables = () if isinstance(listing, pulumi.output.Unknown) else listing.tables or ()
            if not any(live_table.table_id == name.table for live_table in live_tables):
                return _SchemaDeclaration(to_bigquery(table.requirement.schema))
            live_table = gcp.bigquery.get_table_output(name.dataset, name.project, name.table, self._opts)
            return pulumi.Output.all(live_table, drops).apply(lambda values: self._reconcile_schema(table, *values))

        declaration = self._listings[table.dataset_id].apply(resolve_declaration, run_with_unknowns=True)
        return {
            "schema": declaration.apply(lambda value: json.dumps(value.fields, sort_keys=True)),
            "ignore_auto_generated_schema": declaration.apply(lambda value: not value.allows_drops),
            "labels": pulumi.Output.all(declaration, drops).apply(
                lambda values: labels | _build_labels(table, *values)
            ),
        }

    def _reconcile_schema(
        self, table: PlannedTable, live_table: gcp.bigquery.GetTableResult, drops: ColumnDrops
    ) -> _SchemaDeclaration:
        spec_fields, live_labels = to_bigquery(table.requirement.schema), live_table.labels or {}
        if loss := find_writer_loss(self._plan, table, live_labels):
            self._require_allowance(table, loss)
        if live_table.type != "TABLE":
            self._require_replacement_allowance(table, f"it is of the type {live_table.type} in BigQuery")
            return _SchemaDeclaration(spec_fields)
        live_fields = json.loads(live_table.schema or "[]") or []
        live_types = {column.lower(): type_name for column, type_name in iter_column_types(live_fields)}
        for column, spec_type in iter_column_types(spec_fields):
            if (live_type := live_types.get(column.lower(), spec_type)) != spec_type:
                cause = f"{column} is {live_type} in BigQuery and {spec_type} in the spec"
                self._require_replacement_allowance(table, cause)
        last_drop_number = int(live_labels.get(_LAST_DROP_LABEL, 0))
        pending_drops = [column for column, number in drops.items() if number > last_drop_number]
        if pending_drops and _needs_two_updates(spec_fields, live_fields, live_labels):
            pulumi.log.warn(
                f"{table.id} has columns that were added outside Pulumi, and this `up` only records them. To drop"
                f" {', '.join(pending_drops)}, run `pulumi up` again with the same `allow_loss`."
            )
            return _SchemaDeclaration(
                _merge_fields(spec_fields, live_fields, ()), allows_drops=True, deferred_drops=pending_drops
            )
        fields = _merge_fields(spec_fields, live_fields, pending_drops)
        if pending_drops or _COLUMNS_LABEL not in live_labels:
            return _SchemaDeclaration(fields, allows_drops=bool(pending_drops))
        # The spec's fields come first, and then the others in the order in which they were added to the table.
        existing_fields = [field for field in spec_fields if field["name"].lower() in live_types]
        for field_count in range(len(spec_fields), len(fields) + 1):
            other_fields = fields[len(spec_fields) : field_count]
            candidates = (existing_fields + other_fields, spec_fields + other_fields)
            if live_labels[_COLUMNS_LABEL] in map(_hash_column_names, candidates):
                return _SchemaDeclaration(fields[:field_count])
        impact = (
            "has declared columns that were added or removed outside Pulumi. To adopt that change, the provider must be"
            " allowed to drop columns, so add no other column during this `up`"
        )
        self._require_allowance(table, DataLoss(f"schema:{table.id}", impact))
        return _SchemaDeclaration(fields, allows_drops=True)

    def _require_replacement_allowance(self, table: PlannedTable, cause: str) -> None:
        """Raise unless `table` may be replaced. The guard would also block the replacement, but cannot name `cause`."""
        impact = f"would be recreated, losing all of its rows, because {cause}"
        self._require_allowance(table, DataLoss(f"table:{table.id}", impact))

    def _require_allowance(self, table: PlannedTable, loss: DataLoss) -> None:
        if not any(is_loss_allowed(self._allow_loss, name) for name in (loss.name, f"table:{table.id}")):
            raise pulumi.RunError(format_loss_error([loss], len(self._allow_loss)))


def _needs_two_updates(
    spec_fields: BigQueryFields, live_fields: BigQueryFields, live_labels: Mapping[str, str]
) -> bool:
    """Return whether a drop must wait until the state contains the columns that were added outside Pulumi.

    The provider replaces a table whose update both removes and adds columns, and it counts those columns as added.
    """
    live_hash = _hash_column_names(live_fields)
    spec_columns, live_columns = (
        {(column.lower(), type_name) for column, type_name in iter_column_types(fields)}
        for fields in (spec_fields, live_fields)
    )
    # A new or retyped column in the spec replaces the table in any case.
    return live_labels.get(_COLUMNS_LABEL, live_hash) != live_hash and spec_columns <= live_columns


def _build_labels(table: PlannedTable, declaration: _SchemaDeclaration, drops: ColumnDrops) -> dict[str, str]:
    labels = {MODE_LABEL: "-".join(sorted(table.modes))} if table.modes else {}
    if drop_numbers := [number for column, number in drops.items() if column not in declaration.deferred_drops]:
        # Records which drops were applied, so that none removes a later column with the same name.
        labels[_LAST_DROP_LABEL] = f"{max(drop_numbers):.0f}"
    if not declaration.allows_drops:
        labels[_COLUMNS_LABEL] = _hash_column_names(declaration.fields)
    return labels


def _hash_column_names(fields: BigQueryFields) -> str:
    names = sorted(field["name"].lower() for field in fields)
    return hashlib.sha256(json.dumps(names).encode()).hexdigest()[:12]


def _merge_fields(
    spec_fields: BigQueryFields, live_fields: BigQueryFields, dropped_columns: Collection[str], prefix: str = ""
) -> BigQueryFields:
    """Return `spec_fields`, followed by the `live_fields` that are neither in the spec nor in `dropped_columns`."""
    dropped_columns = {column.lower() for column in dropped_columns}
    unmatched_fields = {
        field["name"].lower(): field for field in live_fields if (prefix + field["name"]).lower() not in dropped_columns
    }
    merged_fields = []
    for field in spec_fields:
        live_field = unmatched_fields.pop(field["name"].lower(), {})
        # The provider treats a name in another case as a different column. Removing a policy tag would expose the
        # column.
        field = field | {key: live_field[key] for key in ("name", "policyTags") if live_field.get(key)}
        if "fields" in field:
            field["fields"] = _merge_fields(
                field["fields"], live_field.get("fields", []), dropped_columns, f"{prefix}{field['name']}."
            )
        merged_fields.append(field)
    return merged_fields + list(unmatched_fields.values())
