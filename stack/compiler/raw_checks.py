"""Checks raw stages for errors that CDAP ignores, or reports only on deployment or at run time."""

import re
from collections.abc import Iterator

lazy from sqlglot import exp

from fusion_runtime.contract.batch import ARGUMENT_PREFIX, BatchArgument
from stack.cdap.graph import StageType
from stack.cdap.known_plugins import find_plugin_errors
from stack.cdap.macros import check_secret_nesting, list_macro_names
from stack.cdap.properties import get_boolean_property
from stack.cdap.start_time import START_TIME_ARGUMENT
from stack.compiler.builder import PipelineBuilder
from stack.compiler.macros import STAGED_PREFIX
from stack.compiler.plugins import DEFAULT_STAGE_TYPES, get_plugin_type
from stack.errors import FusionError, format_unknown_name
from stack.spec.loader import INVALID_PLACEHOLDER
from stack.spec.pipeline import Spec
from stack.spec.stages import Plugin
from stack.spec.validation import SpecPath
lazy from stack.sql.parser import parse_sql

_MACRO_PATTERN = re.compile(r"\$\{[^{}]*\}")
_MACRO_CALL_PATTERN = re.compile(r"\$\{(\w+)\(")
_MACRO_FUNCTIONS = ("logicalStartTime", "secure", "conn", "oauth", "oauthAccessToken")
_ACTIONS_THAT_SET_NO_ARGUMENT = ("GCSMove", "GCSCopy", "GCSBucketCreate", "GCSBucketDelete", "FileMove", "FileDelete")


def check_raw_stages(builder: PipelineBuilder) -> None:
    stages = list(_iter_raw_stages(builder.spec))
    for location, plugin, type_ in stages:
        # A user's jar may define any plugin under any name.
        is_custom = plugin.artifact is not None and plugin.artifact.scope == "USER"
        artifact = plugin.artifact.name if plugin.artifact else None
        for path, message in find_plugin_errors(plugin.name, type_, artifact, plugin.properties):
            if path == ("type",) or not is_custom:
                builder.spec_file.report_error((*location, *path), message)
        for key, value in plugin.properties.items():
            with builder.report_errors_at(*location, "properties", key):
                # An import has only raw sinks. It keeps a nested secret, which older instances allow, with a warning.
                if builder.publishes:
                    check_secret_nesting(value)
                _check_macros(builder.spec, value, stages)


def _iter_raw_stages(spec: Spec) -> Iterator[tuple[SpecPath, Plugin, str]]:
    """Yield each raw stage's path in the spec, its plugin and its type."""
    for (section, key), plugin in spec.raw_plugins.items():
        is_post_action = section == "actions" and spec.actions[int(key)].when == "finally"
        default_type = StageType.POST_ACTION if is_post_action else DEFAULT_STAGE_TYPES[str(section)]
        if plugin.name != INVALID_PLACEHOLDER:
            yield (section, key, "plugin"), plugin, get_plugin_type(plugin, default_type)


def _check_macros(spec: Spec, value: str, stages: list[tuple[SpecPath, Plugin, str]]) -> None:
    """Raise `FusionError` for a macro in `value` that cannot be resolved.

    `--arg` can set an argument that has no default, but only for a manual run.
    """
    has_trigger = spec.schedule or spec.after or spec.upload_names
    for function in _MACRO_CALL_PATTERN.findall(value):
        if function not in _MACRO_FUNCTIONS:
            raise FusionError(format_unknown_name("macro function", function, _MACRO_FUNCTIONS))
    for name in list_macro_names(value):
        if name in (*spec.arguments, *BatchArgument, START_TIME_ARGUMENT) or name.startswith(STAGED_PREFIX):
            continue
        if name.startswith(ARGUMENT_PREFIX):
            raise FusionError(format_unknown_name("argument", name, BatchArgument))
        if has_trigger and not any(_may_set_argument(plugin, type_, name) for _, plugin, type_ in stages):
            reason = "no table of this spec is in that dataset" if name.startswith("dataset.") else "no action sets it"
            raise FusionError(
                f"${{{name}}} has no value in a run that a schedule, an upload or 'after' starts, since {reason}; "
                "declare it, with a default, under 'arguments'"
            )


def _may_set_argument(plugin: Plugin, type_: str, name: str) -> bool:
    if type_ not in (StageType.ACTION, StageType.SPARK_PROGRAM) or plugin.name in _ACTIONS_THAT_SET_NO_ARGUMENT:
        return False
    if plugin.name != "BigQueryExecute":
        return True
    if not get_boolean_property(plugin.properties, "rowAsArguments"):
        return False
    try:
        *_, statement = parse_sql(_MACRO_PATTERN.sub("macro", plugin.properties.get("sql", "")))
    except FusionError, ValueError:
        return True
    return not isinstance(statement, exp.Query) or statement.is_star or name in statement.named_selects
