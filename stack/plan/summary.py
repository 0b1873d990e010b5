"""`fusion plan`: the resources, each grant with its reasons, and the monthly cost."""

from collections.abc import Iterator
from typing import Any

from stack.plan.alerts import build_alerts
from stack.plan.cost import COST_ASSUMPTIONS, estimate_monthly_costs, list_load_billing
from stack.plan.grants import CUSTOM_ROLES, derive_grants
from stack.plan.outputs import build_outputs
from stack.plan.stack_plan import StackPlan
from stack.plan.storage import format_table_id

_MAX_REASON_COUNT = 3


def list_managed_resources(plan: StackPlan) -> dict[str, list[str]]:
    """Return the names of the resources that the stack creates, by kind."""
    config, names, has_instance = plan.config, plan.names, plan.has_instance
    names_by_kind = {
        "apis": plan.apis,
        "service_accounts": [names.get_account_email(account) for account in plan.accounts],
        "custom_roles": sorted({grant.role for grant in derive_grants(plan)} & CUSTOM_ROLES.keys()),
        "buckets": [bucket.name for bucket in plan.buckets if not bucket.is_existing],
        "datasets": [dataset.id for dataset in plan.datasets if not dataset.is_existing],
        "tables": [table.id for table in plan.tables if not table.is_existing],
        "networks": [names.get_resource_name("network")] * plan.creates_network,
        "instances": [names.instance] * plan.creates_instance,
        "namespaces": [names.namespace] * has_instance,
        "compute_profiles": [names.get_resource_name("clusters")] * has_instance,
        "secure_keys": [*config.secure_keys, *config.secret_manager_keys] * has_instance,
        "connections": list(config.connections) * has_instance,
        "jars": list(config.jars) * has_instance,
        "pipelines": [name for name, pipeline in plan.pipelines.items() if pipeline.document] * has_instance,
        "secrets": [names.get_resource_name("dataprep-token")] * (plan.uses_dataprep and config.dataprep_token),
        "image_repositories": [names.get_resource_name("images")],
        "functions": [names.get_resource_name("upload"), names.get_resource_name("tick")],
        "scheduler_jobs": [names.get_resource_name("tick")],
        "alerts": [alert.title for alert in build_alerts(plan)],
        "alert_addresses": list(dict.fromkeys(config.alerts)),
    }
    return {kind: resource_names for kind, resource_names in names_by_kind.items() if resource_names}


def list_existing_resources(plan: StackPlan) -> dict[str, list[str]]:
    """Return the names of the resources that the stack uses but never modifies or deletes, by kind."""
    names_by_kind = {
        "buckets": [bucket.name for bucket in plan.buckets if bucket.is_existing],
        "datasets": [dataset.id for dataset in plan.datasets if dataset.is_existing],
        "tables": [
            table.id for table in plan.tables if table.is_existing and table.requirement.name not in plan.action_tables
        ],
        "instances": [plan.names.instance_path] * (plan.has_instance and not plan.creates_instance),
    }
    return {kind: resource_names for kind, resource_names in names_by_kind.items() if resource_names}


def build_summary(plan: StackPlan) -> dict[str, Any]:
    """Return the document that `fusion plan --json` prints. Its keys are a public format."""
    costs = estimate_monthly_costs(plan)
    return {
        "stack": plan.config.stack,
        "project": plan.config.project,
        "region": plan.config.region,
        "location": plan.config.location,
        "resources": list_managed_resources(plan),
        "existing": list_existing_resources(plan),
        "grants": [
            {
                "who": grant.principal,
                "role": grant.role_label,
                "scope": grant.scope,
                "resource": grant.resource,
                "condition": grant.condition,
                "reasons": reasons,
            }
            for grant, reasons in derive_grants(plan).items()
        ],
        "cost": {
            "monthly_usd": round(sum(cost.usd for cost in costs), 2),
            "items": [{"item": cost.item, "usd": cost.usd, "basis": cost.basis} for cost in costs],
            "assumptions": list(COST_ASSUMPTIONS),
            "loads": [
                {"pipeline": load.pipeline, "table": load.table, "mode": load.mode, "billed_data": load.billed_data}
                for load in list_load_billing(plan)
            ],
        },
        "outputs": build_outputs(plan),
        "notes": list(_iter_notes(plan)),
    }


def format_summary(summary: dict[str, Any]) -> str:
    lines = [f"Stack {summary['stack']}: project {summary['project']}, region {summary['region']}"]
    for title, key in (("Resources", "resources"), ("Existing resources", "existing")):
        lines += ["", title] * bool(summary[key])
        for kind, names in summary[key].items():
            names = [", ".join(names)] if kind == "apis" else names
            lines += [f"  {kind.replace('_', ' ') * (index == 0):<20}{name}" for index, name in enumerate(names)]
    lines += ["", "Grants"]
    principal = None
    for grant in summary["grants"]:
        if grant["who"] != principal:
            principal = grant["who"]
            lines.append(f"  {principal}" if ":" in principal else f"  the {principal} account")
        reasons = grant["reasons"]
        overflow_suffix = f"; and {len(reasons) - _MAX_REASON_COUNT} more" if len(reasons) > _MAX_REASON_COUNT else ""
        lines.append(f"    {grant['role']} on {grant['scope']} {grant['resource']}")
        lines.append(f"      {'; '.join(reasons[:_MAX_REASON_COUNT])}{overflow_suffix}")
    cost = summary["cost"]
    lines += ["", f"About ${cost['monthly_usd']:,.0f} a month"]
    lines += [f"  {'$' + format(item['usd'], ',.2f'):>10}  {item['item']}: {item['basis']}" for item in cost["items"]]
    lines += [f"  {assumption}" for assumption in cost["assumptions"]]
    lines += ["", "What each load bills in BigQuery, as bytes processed"] * bool(cost["loads"])
    lines += [f"  {load['pipeline']}, {load['mode']} {load['table']}: {load['billed_data']}" for load in cost["loads"]]
    return "\n".join(lines + [""] * bool(summary["notes"]) + summary["notes"])


def _iter_notes(plan: StackPlan) -> Iterator[str]:
    if plan.creates_instance:
        yield "An instance is billed while it exists. `pulumi config set idle true` deletes it and keeps the data."
    if plan.config.idle:
        yield "The stack is idle: uploads are validated and queued until the instance is recreated."
    if not plan.config.alerts:
        yield "Alerts have no recipient. Add one: `pulumi config set --path 'alerts[0]' ADDRESS`."
    if plan.action_tables:
        yield (
            f"Actions create these tables, which need not exist yet: "
            f"{', '.join(map(format_table_id, plan.action_tables))}."
        )
    if plan.reads_sheets:
        yield f"Share each Google Sheet with {plan.names.get_account_email('function')}."
    if plan.config.allow_loss:
        yield f"allow_loss permits the loss of: {', '.join(plan.config.allow_loss)}."
