"""Converts an export to the YAML of a spec, with warnings for its maintainer and with no plaintext secret."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stack.cdap.cron import convert_cdap_to_cron
from stack.cdap.graph import Stage
from stack.cdap.json_file import read_json
from stack.cdap.secrets import replace_secrets
from stack.compiler.macros import ARGUMENT_NAME_PATTERN, list_user_arguments
from stack.compiler.project import SPEC_FILE, SPECS_DIRECTORY
from stack.errors import FusionError
from stack.importer.export import StudioExport, read_export
from stack.importer.import_warnings import list_import_warnings
from stack.importer.spec_builder import build_spec_stages
from stack.spec.writer import format_spec
from stack.spec.yaml_file import MAX_BYTES

_MEMORY_SETTINGS = {"resources": "executor_memory_mb", "driverResources": "driver_memory_mb"}
# The keys of `config` that affect a run, with their default values.
_SETTING_DEFAULTS: dict[str, Any] = {
    "properties": {},
    "stageLoggingEnabled": True,
    "processTimingEnabled": True,
    "pushdownEnabled": False,
    "transformationPushdown": {},
    "clientResources": None,
    "maxConcurrentRuns": 1,  # the compiler's default, not CDAP's
}


@dataclass(frozen=True)
class ImportedSpec:
    name: str
    text: str
    warnings: list[str]


def import_file(path: Path) -> ImportedSpec:
    try:
        return import_export(read_export(read_json(path), path.stem.removesuffix("-cdap-data-pipeline")))
    except FusionError as error:
        raise FusionError(f"{path}: {error}") from None


def import_export(export: StudioExport) -> ImportedSpec:
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", export.name).lstrip("-")[:100] or "pipeline"
    secrets: dict[str, str] = {}
    export = replace(
        export,
        stages=tuple(_redact_stage(name, stage, secrets) for stage in export.stages),
        post_actions=tuple(_redact_stage(name, stage, secrets) for stage in export.post_actions),
    )
    settings = _build_settings(name, export, secrets)
    data = (
        {"description": _redact_setting(name, export.description, secrets, "description")} if export.description else {}
    )
    warnings = [*_iter_setup_warnings(name, export, secrets, "schedule" in settings), *list_import_warnings(export)]
    text = format_spec(data | build_spec_stages(name, export) | settings, warnings)
    if len(text.encode()) > MAX_BYTES:
        raise FusionError(f"its spec would be larger than {MAX_BYTES:,} bytes")
    return ImportedSpec(name, text, warnings)


def save_spec(imported_spec: ImportedSpec, output_directory: Path) -> Path:
    """Write the spec and return its path.

    `output_directory` is a project, its `pipeline_specs`, or the pipeline's directory there.
    """
    if output_directory.resolve().parent.name != SPECS_DIRECTORY:
        output_directory = (
            output_directory
            if output_directory.resolve().name == SPECS_DIRECTORY
            else output_directory / SPECS_DIRECTORY
        ) / imported_spec.name
    path = output_directory / SPEC_FILE
    if path.exists():
        raise FusionError(f"{path} already exists; remove it, or choose another directory with --into")
    output_directory.mkdir(parents=True, exist_ok=True)
    path.write_text(imported_spec.text, encoding="utf-8")
    return path


def _build_settings(name: str, export: StudioExport, secrets: dict[str, str]) -> dict[str, Any]:
    config = export.config
    compute: dict[str, int] = {}
    cdap_settings = {
        key: config[key] for key, default in _SETTING_DEFAULTS.items() if config.get(key) not in (None, default)
    }
    for key, setting in _MEMORY_SETTINGS.items():
        resources = config.get(key) or {"memoryMB": 1024}
        memory = str(resources.get("memoryMB")).removesuffix(".0") if isinstance(resources, dict) else ""
        if (
            not re.fullmatch("[0-9]{3,7}", memory)
            or int(memory) < 512
            or resources.get("virtualCores", 1) not in (1, "1")
        ):
            cdap_settings[key] = resources
        elif memory != "2048":
            compute[setting] = int(memory)
    arguments = {key: value for key, value in export.preferences.items() if ARGUMENT_NAME_PATTERN.fullmatch(key)}
    settings = {
        "schedule": convert_cdap_to_cron(str(config.get("schedule"))) if export.is_scheduled else None,
        "arguments": _redact_setting(name, arguments, secrets),
        "compute": compute,
        "engine": None if str(config.get("engine")).lower() == "spark" else "mapreduce",
        "cdap": _redact_setting(name, cdap_settings, secrets),
    }
    return {key: value for key, value in settings.items() if value}


def _redact_setting(pipeline_name: str, value: Any, secrets: dict[str, str], name: str = "", depth: int = 0) -> Any:
    if depth > 8:
        raise FusionError(f"the setting '{name}' is nested too deeply")
    if isinstance(value, dict):
        return {key: _redact_setting(pipeline_name, item, secrets, key, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_redact_setting(pipeline_name, item, secrets, name, depth + 1) for item in value]
    return (
        _redact_property(f"{pipeline_name}-{name}", name, value, secrets, f"the setting '{name}'")
        if isinstance(value, str)
        else value
    )


def _iter_setup_warnings(name: str, export: StudioExport, secrets: dict[str, str], has_schedule: bool) -> Iterator[str]:
    if name != export.name:
        yield f"renamed from '{export.name}', so it deploys beside that pipeline and cannot adopt it"
    for key, location in secrets.items():
        yield f"{location} contained a secret; store its value in the secure key '{key}'"
    schedule = export.config.get("schedule")
    if schedule and export.is_scheduled is None:
        cron = convert_cdap_to_cron(str(schedule)) or schedule
        yield f"an export does not show whether its schedule is enabled; if it is, add 'schedule: {cron}'"
    elif export.is_scheduled and not has_schedule:
        yield f"its schedule '{schedule}' is enabled, and cron cannot express it; add a 'schedule' before you deploy"
    used_arguments = list_user_arguments(
        value for stage in (*export.stages, *export.post_actions) for value in stage.properties.values()
    )
    if arguments := [argument for argument in used_arguments if argument not in export.preferences]:
        yield f"it uses the arguments {', '.join(arguments)}; set them with --arg, or add defaults under 'arguments'"
    if user_artifacts := sorted(
        {
            str(artifact.get("name"))
            for artifact in export.artifacts.values()
            if str(artifact.get("scope")).upper() == "USER"
        }
    ):
        yield f"its namespace must contain the plugins {', '.join(user_artifacts)}"


def _redact_stage(pipeline_name: str, stage: Stage, secrets: dict[str, str]) -> Stage:
    """Replace the secrets of `stage` with secure-store macros, so that none is committed.

    Add each new secure key to `secrets`, with the location of its value.
    """
    properties = {
        name: _redact_property(
            f"{pipeline_name}-{stage.name}-{name}", name, value, secrets, f"'{name}' of stage '{stage.name}'"
        )
        for name, value in stage.properties.items()
    }
    return replace(stage, properties=properties)


def _redact_property(key: str, name: str, value: str, secrets: dict[str, str], location: str) -> str:
    """Return `value` with each secret replaced by a macro for a secure key that is derived from `key`."""

    def create_reference() -> str:
        secure_key = base_key = re.sub(r"[^a-z0-9]+", "-", key.lower()).strip("-")
        suffix = len(secrets)
        while secure_key in secrets:
            suffix += 1
            secure_key = f"{base_key}-{suffix}"
        secrets[secure_key] = location
        return f"${{secure({secure_key})}}"

    return replace_secrets(name, value, create_reference)
