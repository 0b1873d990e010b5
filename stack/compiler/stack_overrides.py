"""Validates the overrides under `stacks`, and applies those of one stack to a spec."""

import re

from stack.errors import format_unknown_name
from stack.spec.loader import SpecFile
from stack.spec.pipeline import Spec, StackOverrides
from stack.spec.stages import SOURCE_UNION, AnySource, Plugin, PluginSource, PluginStep, TableSource


def check_stack_overrides(spec_file: SpecFile) -> None:
    """Check the overrides of every stack, so that an error is found before its stack is deployed."""
    spec = spec_file.spec
    valid_names_by_key = {
        "datasets": _list_datasets(spec),
        "sources": [name for name, source in spec.sources.items() if source.kind != "plugin"],
        "files": [sink.files for sink in spec.sinks if sink.files],
        "arguments": list(spec.arguments),
    }
    for stack, overrides in spec.stacks.items():
        for key, valid_names in valid_names_by_key.items():
            for name in getattr(overrides, key):
                if name not in valid_names:
                    kind = "directory" if key == "files" else key.removesuffix("s")
                    spec_file.report_error(("stacks", stack, key, name), format_unknown_name(kind, name, valid_names))
        for name, location in overrides.sources.items():
            if name in valid_names_by_key["sources"]:
                try:
                    SOURCE_UNION.parse_variant({spec.sources[name].key: location})
                except ValueError:
                    spec_file.report_error(
                        ("stacks", stack, "sources", name), f"'{location}' is not a {spec.sources[name].key}"
                    )
        for dataset in overrides.datasets:
            if any(re.search(rf"(?<!\w){re.escape(dataset)}`?\.", action.sql or "") for action in spec.actions):
                spec_file.report_error(
                    ("stacks", stack, "datasets", dataset),
                    f"an action's SQL would still use '{dataset}'; write ${{dataset.{dataset}}} there",
                )


def _list_datasets(spec: Spec) -> list[str]:
    tables = [source.table for source in spec.table_sources.values()]
    tables += [sink.table for sink in spec.sinks if sink.table]
    tables += [table for action in spec.actions for table in action.reads + action.writes]
    return [table.rpartition(".")[0] for table in tables]


def apply_stack_overrides(spec: Spec, stack: str) -> Spec:
    overrides = spec.stacks.get(stack, StackOverrides())

    def resolve_table(table_id: str | None) -> str | None:
        dataset, _, name = (table_id or "").rpartition(".")
        return f"{overrides.datasets[dataset]}.{name}" if dataset in overrides.datasets else table_id

    def resolve_sql(text: str | None) -> str | None:
        return text and re.sub(
            r"\$\{dataset\.([^{}]*)\}", lambda match: overrides.datasets.get(match[1], match[1]), text
        )

    def resolve_datasets(plugin: Plugin | None) -> Plugin | None:
        """Expand ${dataset.NAME} in `plugin` for the spec's datasets.

        Any other is a runtime argument, as it may be in an imported pipeline.
        """
        if not plugin:
            return None
        properties = plugin.properties
        for name in _list_datasets(spec):
            if f"dataset.{name}" not in spec.arguments:
                macro, dataset = f"${{dataset.{name}}}", overrides.datasets.get(name, name)
                properties = {key: value.replace(macro, dataset) for key, value in properties.items()}
        return plugin.model_copy(update={"properties": properties})

    def resolve_source(name: str, source: AnySource) -> AnySource:
        update: dict[str, object] = {}
        match source:
            case PluginSource():
                return source.model_copy(update={"plugin": resolve_datasets(source.plugin)})
            case TableSource():
                update = {"table": resolve_table(source.table), "query": resolve_sql(source.query)}
        if name in overrides.sources:
            update[source.key] = overrides.sources[name]
        return source.model_copy(update=update)

    setting_overrides = {key: getattr(overrides, key) for key in ("compute", "dataprep") if getattr(overrides, key)}
    if "schedule" in overrides.model_fields_set:
        setting_overrides["schedule"] = overrides.schedule
    return spec.model_copy(
        update={
            "sources": {name: resolve_source(name, source) for name, source in spec.sources.items()},
            "steps": [
                step.model_copy(update={"plugin": resolve_datasets(step.plugin)})
                if isinstance(step, PluginStep)
                else step
                for step in spec.steps
            ],
            "sinks": [
                sink.model_copy(
                    update={
                        "table": resolve_table(sink.table),
                        "files": overrides.files.get(sink.files or "", sink.files),
                        "plugin": resolve_datasets(sink.plugin),
                    }
                )
                for sink in spec.sinks
            ],
            "actions": [
                action.model_copy(
                    update={
                        "sql": resolve_sql(action.sql),
                        "plugin": resolve_datasets(action.plugin),
                        "reads": list(map(resolve_table, action.reads)),
                        "writes": list(map(resolve_table, action.writes)),
                    }
                )
                for action in spec.actions
            ],
            "report": [chart.model_copy(update={"table": resolve_table(chart.table)}) for chart in spec.report],
            "arguments": spec.arguments | overrides.arguments,
            **setting_overrides,
        }
    )
