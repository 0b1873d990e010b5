"""Detects resources that a stack would unintentionally share with the project's other stacks."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from stack.compiler.project import SPEC_FILE, SPECS_DIRECTORY
from stack.compiler.stack_overrides import apply_stack_overrides
from stack.errors import FusionError
from stack.plan.config import list_stack_names, load_config
from stack.plan.names import ResourceNames
from stack.plan.settings import Config
from stack.plan.stack_plan import StackPlan, resolve_pipeline_names
from stack.spec.loader import read_spec
from stack.spec.pipeline import Spec

# Maps a resource's kind and name to the pipeline that uses it, or to "" if it belongs to the whole stack.
type _ResourceUsage = dict[tuple[str, str], str]


def find_name_conflicts(plan: StackPlan) -> Iterator[str]:
    """Yield an error for each resource that `plan` and another stack both create or write."""
    config = plan.config
    other_stacks = [stack for stack in list_stack_names(plan.root) if stack != config.stack]
    usage = (
        _collect_resource_usage(config, {name: pipeline.spec for name, pipeline in plan.pipelines.items()})
        if other_stacks
        else {}
    )
    for stack in other_stacks:
        try:
            other_config = load_config(plan.root, stack)
            other_usage = _collect_resource_usage(other_config, _load_stack_specs(plan, other_config))
        except FusionError:
            # An invalid stack cannot be deployed. It is checked against this one once it is valid.
            continue
        conflicts = sorted(usage.keys() & other_usage.keys())
        datasets = {name for kind, name in conflicts if kind == "dataset"}
        for kind, name in conflicts:
            if not _is_sharing_allowed(config, kind, name) and (
                kind != "table" or name.rpartition(".")[0] not in datasets
            ):
                hint = _format_conflict_hint(kind, name, usage[kind, name], config.stack)
                yield f"stack {stack} also uses the {kind} {name}. {hint}"


def _load_stack_specs(plan: StackPlan, other_config: Config) -> dict[str, Spec]:
    """Return the specs that `other_config` deploys, with that stack's overrides applied."""
    specs = {}
    for name in resolve_pipeline_names(plan.root, other_config):
        pipeline = plan.pipelines.get(name)
        if pipeline and plan.config.stack not in pipeline.spec.stacks:
            specs[name] = apply_stack_overrides(pipeline.spec, other_config.stack)
        else:
            with suppress(FusionError, OSError):
                specs[name] = apply_stack_overrides(
                    read_spec(plan.root / SPECS_DIRECTORY / name / SPEC_FILE).spec, other_config.stack
                )
    return specs


def _collect_resource_usage(config: Config, specs: Mapping[str, Spec]) -> _ResourceUsage:
    """Return the resources that a stack creates or writes."""
    names = ResourceNames(config)
    usage: _ResourceUsage = {("name", f"{names.base_name} in {config.project}"): ""}
    usage |= {("bucket", bucket): "" for _, bucket in config.existing_buckets if bucket}
    if any(not spec.dataprep for spec in specs.values()):
        usage["namespace", f"{names.namespace} on {names.instance_path}"] = ""
    for pipeline, spec in specs.items():
        tables = [(sink.table, sink.existing) for sink in spec.sinks if sink.table]
        tables += [(source.table, None) for source in spec.table_sources.values() if source.is_lookup]
        tables += [(table, "table") for action in spec.actions for table in action.writes]
        for table, existing in tables:
            table_id = table if table.count(".") > 1 else f"{config.project}.{table}"
            usage["table", table_id] = pipeline
            if not existing:
                usage["dataset", table_id.rpartition(".")[0]] = pipeline
        for sink in spec.sinks:
            if sink.files and sink.files.startswith("gs://"):
                usage["output path", sink.files.rstrip("/")] = pipeline
    return usage


def _is_sharing_allowed(config: Config, kind: str, name: str) -> bool:
    return config.shared_namespace if kind == "namespace" else kind != "dataset" and name in config.shared


def _format_conflict_hint(kind: str, name: str, pipeline: str, stack: str) -> str:
    if kind == "name":
        return "Set another `prefix`."
    if kind == "namespace":
        return "Set another `namespace`, or `shared_namespace: true` in both."
    sharing_hint = "" if kind == "dataset" else f" To share it, list {name} under `shared` in both stacks."
    if kind == "bucket":
        return f"Use a separate bucket for each stack.{sharing_hint}"
    if kind == "output path":
        return f"In {pipeline}'s spec, set another path for one stack under `stacks`.{sharing_hint}"
    dataset = name.split(".")[-1 if kind == "dataset" else -2]
    override = f"stacks: {{{stack}: {{datasets: {{{dataset}: {dataset}_{stack.replace('-', '_')}}}}}}}"
    return f"In {pipeline}'s spec, rename it for the stack that is not yet deployed, as in `{override}`.{sharing_hint}"
