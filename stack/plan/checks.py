"""Validation that needs both a stack's settings and its specs."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from stack.errors import FusionError, format_unknown_name
from stack.plan.cluster import resolve_cluster
from stack.plan.grants import PUBLIC_DATA_PROJECT
from stack.plan.name_conflicts import find_name_conflicts
from stack.plan.settings import Config
from stack.plan.stack_plan import StackPlan, build_unvalidated_plan

_MACRO_REFERENCE = re.compile(r"\$\{(secure|conn)\(([^${}]*)\)\}")


def make_plan(root: Path, config: Config) -> StackPlan:
    """Build and validate the plan for `config` from the specs in `root`. Raise a FusionError that lists every error."""
    plan = build_unvalidated_plan(root, config)
    if errors := find_plan_errors(plan):
        raise FusionError("\n".join(f"stack {config.stack}: {error}" for error in errors))
    return plan


def find_plan_errors(plan: StackPlan) -> list[str]:
    return list(
        dict.fromkeys(
            [
                *_find_missing_dependencies(plan),
                *_find_location_errors(plan),
                *_find_machine_type_errors(plan),
                *find_name_conflicts(plan),
            ]
        )
    )


def _find_missing_dependencies(plan: StackPlan) -> Iterator[str]:
    """Yield an error for each secure key, connection, jar or token that is used but not configured."""
    config = plan.config
    configured_names = {
        "secure key": ([*config.secure_keys, *config.secret_manager_keys], "secure_keys or secret_manager_keys"),
        "connection": (list(config.connections), "connections"),
        "jar": (list(config.jars), "jars"),
    }
    plugins: list[tuple[str, Mapping[str, Any]]] = [
        (f"connection {name}", connection.model_dump()) for name, connection in config.connections.items()
    ]
    for name, pipeline in plan.pipelines.items():
        document = pipeline.document["config"] if pipeline.document else {}
        plugins += [
            (name, stage["plugin"]) for stage in (*document.get("stages", ()), *document.get("postActions", ()))
        ]
        plugins.append((name, {"properties": pipeline.spec.arguments}))
    for referrer, plugin in plugins:
        for kind, name in _iter_references(plugin):
            names, setting = configured_names[kind]
            if name not in names and name not in config.provided:
                hint = f"Add it to {setting}, or to `provided` if it already exists on the instance"
                yield f"{referrer} uses an {format_unknown_name(kind, name, names).rstrip('?')}. {hint}"
    for name, jar in config.jars.items():
        if not (plan.root / jar.file).is_file():
            yield f"jars.{name}: file not found: {jar.file}"
    if plan.uses_dataprep and not (config.dataprep_token or config.dataprep_secret):
        yield "Dataprep requires a token; run `pulumi config set --secret dataprep_token`, or set dataprep_secret"


def _iter_references(plugin: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield the kind and name of each secure key, connection and jar that `plugin` references."""
    artifact = plugin.get("artifact") or {}
    if artifact.get("scope") == "USER":
        yield "jar", artifact["name"]
    for key, value in plugin.get("properties", {}).items():
        if "${" in value:
            for function, name in _MACRO_REFERENCE.findall(value):
                yield "secure key" if function == "secure" else "connection", name.strip()
        elif key == "jdbcPluginName" and value:
            yield "jar", value


def _find_location_errors(plan: StackPlan) -> Iterator[str]:
    for table in plan.tables:
        if table.requirement.name.project == PUBLIC_DATA_PROJECT and not plan.config.multi_region:
            yield (
                f"{table.readers[0]} reads {table.id}, which BigQuery cannot query from {plan.config.region}."
                " Set `multi_region: US`, or fill the table from a file"
            )


def _find_machine_type_errors(plan: StackPlan) -> Iterator[str]:
    default_cluster = resolve_cluster(plan.config)
    for name, pipeline in plan.pipelines.items():
        cluster = resolve_cluster(plan.config, pipeline)
        node = cluster.worker if cluster.worker_count else cluster.master
        if pipeline.document and node.validation_error:
            setting_name = "compute" if cluster == default_cluster else f"{name}'s compute"
            yield (
                f"{setting_name}: there is no machine type with {node.cpu_count} vCPUs and {node.memory_gb} GB: "
                f"{node.validation_error}"
            )
