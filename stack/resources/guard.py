"""The data guard: `DataGuard` precedes every data store, and `DataLock` follows them.

Both validate in `check`, which also runs during a preview.
"""

from collections.abc import Mapping
from typing import Any

import pulumi
from pulumi import dynamic

from stack.plan.inventory import (
    INVENTORY_FORMAT_VERSION,
    ColumnDrops,
    DataLoss,
    build_inventory,
    build_sink_index,
    create_deletion_loss,
    find_dropped_columns,
    find_sink_losses,
    find_store_losses,
    format_loss_error,
    is_loss_allowed,
    list_allowed_losses,
    list_retained_stores,
)
from stack.plan.settings import ALLOW_ALL_LOSSES
from stack.plan.stack_plan import StackPlan
from stack.resources.access import ResourceRegistry


class _DataLossProvider(dynamic.ResourceProvider):
    serialize_as_secret_always = False

    def find_losses(self, olds: dict[str, Any], news: dict[str, Any]) -> list[DataLoss]:
        raise NotImplementedError

    def check(self, olds: dict[str, Any], news: dict[str, Any]) -> dynamic.CheckResult:
        allowances = news.get("allow_loss", [])
        if olds.get("format", INVENTORY_FORMAT_VERSION) > INVENTORY_FORMAT_VERSION:
            message = "a newer release of fusion-stack deployed this stack; upgrade before you change it"
            return dynamic.CheckResult(news, [dynamic.CheckFailure("", message)])
        blocked_losses = [loss for loss in self.find_losses(olds, news) if not is_loss_allowed(allowances, loss.name)]
        failures = (
            [dynamic.CheckFailure("", format_loss_error(blocked_losses, len(allowances)))] if blocked_losses else []
        )
        return dynamic.CheckResult(news, failures)

    def create(self, props: dict[str, Any]) -> dynamic.CreateResult:
        return dynamic.CreateResult("guard", props)

    def update(self, _id: str, olds: dict[str, Any], news: dict[str, Any]) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(news)


class GuardProvider(_DataLossProvider):
    def find_losses(self, olds: dict[str, Any], news: dict[str, Any]) -> list[DataLoss]:
        store_losses = find_store_losses(olds.get("inventory", {}), news.get("inventory", {}), olds.get("kept", ()))
        return store_losses + find_sink_losses(olds.get("sinks", {}), news.get("sinks", {}), store_losses)

    def check(self, olds: dict[str, Any], news: dict[str, Any]) -> dynamic.CheckResult:
        """Block losses that are not allowed, and record the used allowances and the dropped columns.

        An allowance is valid once, so that one left in the settings does not permit later changes.
        """
        if (result := super().check(olds, news)).failures:
            return result
        allowances = set(news.get("allow_loss", ()))
        used_allowances, losses = allowances.intersection(olds.get("spent", ())), self.find_losses(olds, news)
        # Pulumi would retain the old store, and then fail to create a new one with the same name.
        blockers = dict.fromkeys(olds.get("kept", ()), "It is retained: remove it from `keep`")
        if ALLOW_ALL_LOSSES not in allowances:
            blockers |= dict.fromkeys(
                used_allowances, "Its allowance was used by an earlier `up`: remove it from `allow_loss`"
            )
        failures = [
            dynamic.CheckFailure("", f"{loss.name} {loss.impact}. {hint}, run `up` without this change, and try again.")
            for loss in losses
            if (hint := blockers.get(loss.name))
        ]
        used_allowances |= allowances.intersection(loss.name for loss in losses)
        drops = find_dropped_columns(olds.get("inventory", {}), news["inventory"], olds.get("dropped", {}), allowances)
        return dynamic.CheckResult(news | {"spent": sorted(used_allowances), "dropped": drops}, failures)


class LockProvider(_DataLossProvider):
    def find_losses(self, olds: dict[str, Any], news: dict[str, Any]) -> list[DataLoss]:
        """Return the stores that are deleted or replaced.

        In a preview, only a resource to be created has an unknown ID.
        """
        impact = "would be recreated empty: it was changed or deleted outside Pulumi, or is being replaced"
        ids = news.get("ids", {})
        old_stores = sorted(olds.get("ids", {}))
        # After a partially failed `up`, the guard has the new inventory while the stores are unchanged.
        deletions = [
            create_deletion_loss(name) for name in old_stores if name not in ids and name not in olds.get("kept", ())
        ]
        return deletions + [DataLoss(name, impact) for name in old_stores if pulumi.contains_unknowns(ids.get(name))]


class DataGuard(dynamic.Resource, module="fusion", name="DataGuard"):
    """A resource that blocks spec and setting changes that lose data. Every data store depends on it."""

    dropped: pulumi.Output[Mapping[str, ColumnDrops] | None]  # see `find_dropped_columns`

    def __init__(self, name: str, plan: StackPlan, opts: pulumi.ResourceOptions | None = None) -> None:
        self._inventory, self._allowances = build_inventory(plan), list_allowed_losses(plan)
        props = {
            "format": INVENTORY_FORMAT_VERSION,
            "inventory": self._inventory,
            "sinks": build_sink_index(plan),
            "kept": list_retained_stores(plan),
            "allow_loss": self._allowances,
            "dropped": {},
        }
        super().__init__(GuardProvider(), f"{name}-guard", props, opts)

    def get_column_drops(self, table: str) -> pulumi.Output[ColumnDrops]:
        return self.dropped.apply(lambda drops: (drops or {}).get(table, {}))

    def is_protected(self, store: str) -> bool:
        """Return whether `store` must be created before its predecessor is deleted.

        The name is in use, so creation fails and nothing is deleted. This blocks a replacement in an `up` without a
        preview, where `DataLock` is checked too late.
        """
        return store in self._inventory and not is_loss_allowed(self._allowances, store)


class DataLock(dynamic.Resource, module="fusion", name="DataLock"):
    """A resource that blocks `destroy`, and any replacement of a data store during a preview.

    It depends on every store, so it would be deleted first, and it is protected. Protecting each table instead would
    make removing one impossible, because a deleted spec declares no resource to unprotect.
    """

    def __init__(
        self, name: str, plan: StackPlan, registry: ResourceRegistry, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        inventory, allowances = build_inventory(plan), list_allowed_losses(plan)
        ids = {
            key: resource.id for (kind, store), resource in registry.items() if (key := f"{kind}:{store}") in inventory
        }
        props = {
            "format": INVENTORY_FORMAT_VERSION,
            "ids": ids,
            "kept": list_retained_stores(plan),
            "allow_loss": allowances,
        }
        opts = pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(protect=ALLOW_ALL_LOSSES not in allowances))
        # Pulumi's error for a protected resource shows only its name, so the name contains the instruction.
        super().__init__(LockProvider(), f"{name}-to-destroy-first-up-with-allow_loss-everything", props, opts)
