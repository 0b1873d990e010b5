"""The inventory of a stack's data stores and sinks, and the data loss between two inventories.

`Inventory` and `SinkIndex` are stored in Pulumi's state, so their keys are a stored format.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

from stack.compiler.models import CompiledPipeline
from stack.compiler.sink_changes import TableWriter, TableWriters, build_table_writers, list_row_impacts
from stack.plan.settings import ALLOW_ALL_LOSSES
from stack.plan.stack_plan import StackPlan
from stack.plan.storage import format_table_id
from stack.schema.bigquery import to_bigquery

INVENTORY_FORMAT_VERSION = 1


class StoreRecord(TypedDict):
    """An inventory entry. Its keys and values are compared with those in the state, so none may be reworded."""

    fixed: Mapping[str, str]  # the properties that cannot change in place
    columns: NotRequired[Mapping[str, str]]  # a table's BigQuery types, by dotted column path


type Inventory = Mapping[str, StoreRecord]  # by store name, as in `allow_loss`
type SinkIndex = Mapping[str, TableWriters]  # by table ID
# Maps each dropped column to the sequence number of the table change that dropped it.
# Not a `type` alias, which Pulumi cannot resolve in the annotation of an output.
ColumnDrops = Mapping[str, float]

_TYPE_ALIASES = {"INT64": "INTEGER", "FLOAT64": "FLOAT", "BOOL": "BOOLEAN", "STRUCT": "RECORD"}
_CONTENTS_BY_STORE_KIND = {
    "bucket": "all of its objects",
    "dataset": "all of its tables",
    "table": "all of its rows",
    "instance": "its run history and everything created in Studio",
}


@dataclass(frozen=True)
class DataLoss:
    """A loss of data. `name` is its entry in `allow_loss`, and `impact` completes a sentence that starts with it."""

    name: str
    impact: str
    can_keep: bool = False  # whether listing the store under `keep` avoids the loss


def create_deletion_loss(store: str) -> DataLoss:
    kind = store.partition(":")[0]
    return DataLoss(store, f"would be deleted, with {_CONTENTS_BY_STORE_KIND[kind]}", can_keep=kind != "instance")


def is_loss_allowed(allow_loss: Collection[str], name: str) -> bool:
    return name in allow_loss or ALLOW_ALL_LOSSES in allow_loss


def build_inventory(plan: StackPlan) -> Inventory:
    config = plan.config
    location = {"location": config.location}
    inventory: dict[str, StoreRecord] = {}
    for bucket in plan.buckets:
        if bucket.is_durable and not bucket.is_existing:
            inventory[f"bucket:{bucket.name}"] = {"fixed": location | {"project": config.project}}
    for dataset in plan.datasets:
        if dataset.kind != "staging" and not dataset.is_existing:
            inventory[f"dataset:{dataset.id}"] = {"fixed": location}
    for table in plan.tables:
        requirement = table.requirement
        # A lookup table is rebuilt from the project's files, and a claim table only makes concurrent attempts conflict.
        is_claim_table = requirement.role == "control" and requirement.name.table.endswith("__claim")
        if not table.is_existing and requirement.role != "lookup" and not is_claim_table:
            partitioning = (
                f"{requirement.partition_by} by {requirement.partition_unit.lower()}"
                if requirement.partition_by
                else "none"
            )
            inventory[f"table:{table.id}"] = {
                "fixed": {"partitioning": partitioning}
                | (location if table.dataset_id in plan.managed_dataset_ids else {}),
                "columns": dict(iter_column_types(to_bigquery(requirement.schema))),
            }
    if plan.creates_instance:
        instance = config.instance
        network = f"private in {instance.subnet or 'its own network'}" if instance.private else "public"
        fixed_properties = {
            "project": config.project,
            "region": config.region,
            "edition": instance.edition,
            "network": network,
        }
        inventory[f"instance:{plan.names.instance}"] = {"fixed": fixed_properties}
    return inventory


def list_allowed_losses(plan: StackPlan) -> list[str]:
    """Return the entries of `allow_loss`, and the instance if `idle` is set, which implies its deletion."""
    return [*plan.config.allow_loss, *([f"instance:{plan.names.instance}"] if plan.config.idle else [])]


def list_retained_stores(plan: StackPlan) -> list[str]:
    """List the stores under `keep`, which Pulumi removes from its state instead of deleting.

    Retaining a table also retains its dataset.
    """
    names = set(plan.config.keep)
    names |= {f"dataset:{table.dataset_id}" for table in plan.tables if f"table:{table.id}" in names}
    return sorted(name for name in names & build_inventory(plan).keys() if not name.startswith("instance:"))


def iter_column_types(fields: list[dict[str, Any]], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield the dotted path and the type of each field in a BigQuery schema, including nested fields."""
    for field in fields:
        path, type_name = prefix + field["name"], _TYPE_ALIASES.get(field["type"], field["type"])
        yield path, f"ARRAY<{type_name}>" if field.get("mode") == "REPEATED" else type_name
        yield from iter_column_types(field.get("fields") or [], f"{path}.")


def find_store_losses(old: Inventory, new: Inventory, retained_stores: Collection[str] = ()) -> list[DataLoss]:
    """Return the losses that a change from the inventory `old` to `new` causes.

    `retained_stores` are those of `old`, because Pulumi deletes a resource with the options in its state.
    """
    losses = []
    for name, old_record in sorted(old.items()):
        contents = _CONTENTS_BY_STORE_KIND[name.partition(":")[0]]
        if name not in new:
            if name not in retained_stores:
                losses.append(create_deletion_loss(name))
            continue
        old_columns, new_columns = old_record.get("columns", {}), new[name].get("columns", {})
        removed_columns = [column for column in old_columns if column not in new_columns]
        causes = [
            f"{key} changes from {value} to {new_values[key]}"
            for old_values, new_values in ((old_record["fixed"], new[name]["fixed"]), (old_columns, new_columns))
            for key, value in old_values.items()
            if new_values.get(key, value) != value
        ]
        # Google's provider drops a column in place only if it is top-level and no column is added in the same update.
        if removed_columns and (added_columns := [column for column in new_columns if column not in old_columns]):
            causes.append(
                f"the same update removes {', '.join(removed_columns)} and adds {', '.join(added_columns)} (to keep "
                f"the rows, add"
                " columns in one `up` and remove columns in the next)"
            )
        elif nested_columns := [column for column in removed_columns if column.rpartition(".")[0] in new_columns]:
            causes.append(f"the nested field {nested_columns[0]} is removed")
        if causes:
            losses.append(DataLoss(name, f"would be recreated, losing {contents}, because {'; '.join(causes)}"))
        else:
            losses += [
                DataLoss(_format_column_loss_name(name, column), "would be dropped, with its values")
                for column in removed_columns
                if "." not in column
            ]
    return losses


def find_dropped_columns(
    old: Inventory, new: Inventory, previous_drops: Mapping[str, ColumnDrops], allow_loss: Collection[str]
) -> dict[str, ColumnDrops]:
    """Return, by table, the columns that were removed from the specs. Other undeclared columns are left in place.

    `previous_drops` stay pending while their allowance is set, because an `up` may have failed before it updated the
    table.
    """
    drops: dict[str, ColumnDrops] = {}
    for name, record in new.items():
        previous_table_drops = previous_drops.get(name, {})
        drop_numbers = dict.fromkeys(
            old[name].get("columns", ()) if name in old else (), max(previous_table_drops.values(), default=0) + 1
        ) | dict(previous_table_drops)
        if table_drops := {
            column: drop_numbers[column]
            for column in sorted(drop_numbers.keys() - record.get("columns", {}).keys())
            if is_loss_allowed(allow_loss, name) or is_loss_allowed(allow_loss, _format_column_loss_name(name, column))
        }:
            drops[name] = table_drops
    return drops


def _format_column_loss_name(table: str, column: str) -> str:
    return f"column:{table.removeprefix('table:')}.{column}"


def build_sink_index(plan: StackPlan) -> SinkIndex:
    """Return the writers of each sink table, including `existing` tables, which the inventory omits."""
    return index_sinks(plan.pipelines, plan.config.project)


def index_sinks(pipelines: Mapping[str, CompiledPipeline], project: str) -> SinkIndex:
    index: dict[str, dict[str, TableWriter]] = {}
    for name, pipeline in pipelines.items():
        for table, writer in build_table_writers(pipeline, project).items():
            index.setdefault(format_table_id(table), {})[name] = writer
    return index


def find_sink_losses(old: SinkIndex, new: SinkIndex, store_losses: Collection[DataLoss] = ()) -> list[DataLoss]:
    """Return a `rows:TABLE` loss for each table whose rows a later load would lose or duplicate.

    Tables that `store_losses` already empties are omitted.
    """
    emptied_stores = {loss.name for loss in store_losses}
    return [
        DataLoss(format_rows_loss_name(table), "; ".join(dict.fromkeys(impacts)))
        for table in sorted(old.keys() & new.keys())
        if f"table:{table}" not in emptied_stores and (impacts := list_row_impacts(old[table], new[table]))
    ]


def format_rows_loss_name(table: str) -> str:
    """Return the name under which `allow_loss` permits a sink change to the table with the ID `table`."""
    return f"rows:{table}"


def format_loss_error(losses: list[DataLoss], allowance_count: int) -> str:
    """Format the guard's error: each of `losses`, and the command that appends it to `allow_loss`."""
    lines = ["This change would lose stored data:"]
    lines += [f"  {loss.name} {loss.impact}" for loss in losses]
    lines.append("Revert it, or allow it for one `pulumi up` and then run `pulumi config rm allow_loss`:")
    lines += [
        f"  pulumi config set --path 'allow_loss[{index}]' {loss.name}"
        for index, loss in enumerate(losses, allowance_count)
    ]
    if any(loss.can_keep for loss in losses):
        lines.append(
            "To stop managing a store but keep its data: revert the change, list it under `keep`, run `up`, and retry."
        )
    return "\n".join(lines)
