"""The Pulumi program of a Fusion Stack project."""

import json
from pathlib import Path
from typing import Any

import pulumi
from pulumi.runtime import config as runtime

from stack.compiler.project import find_project_root
from stack.errors import FusionError
from stack.plan.checks import make_plan
from stack.plan.config import parse_config
from stack.plan.settings import Config, StackSettings
from stack.resources.fusion_stack import FusionStack
from stack.spec.yaml_file import YamlFile, read_yaml

_SECRET_PLACEHOLDER = {"secure": ""}


def main() -> None:
    try:
        stack = declare_configured_stack(find_project_root())
    except FusionError as error:
        # Pulumi prints a RunError without a traceback.
        raise pulumi.RunError(str(error)) from None
    for key, value in stack.outputs.items():
        pulumi.export(key, value)


def declare_configured_stack(root: Path) -> FusionStack:
    """Declare the stack that Pulumi's config describes, from the specs in `root`."""
    config, pulumi_config = read_pulumi_config(), pulumi.Config()
    if config.allow_loss:
        allowances = ", ".join(config.allow_loss)
        pulumi.log.warn(
            f"allow_loss permits the loss of: {allowances}. After this `up`, run `pulumi config rm allow_loss`."
        )
    secure_keys = pulumi_config.require_secret_object("secure_keys") if config.secure_keys else None
    return FusionStack(
        "fusion",
        make_plan(root, config),
        secure_keys={key: secure_keys[key].apply(str) for key in config.secure_keys} if secure_keys else None,
        dataprep_token=pulumi_config.get_secret("dataprep_token"),
    )


def read_pulumi_config() -> Config:
    """Return the settings that Pulumi resolved, which may have sources other than `Pulumi.STACK.yaml`."""
    project, stack = pulumi.get_project(), pulumi.get_stack()
    raw_values = runtime.get_config_env() | runtime.CONFIG.get()
    values = {
        key: _decode_config_value(key, raw_value) if key.startswith(f"{project}:") else raw_value
        for key, raw_value in raw_values.items()
        if key.startswith((f"{project}:", "gcp:"))
    }
    path = Path(f"Pulumi.{stack}.yaml")
    file = read_yaml(path) if path.is_file() else YamlFile(path)
    # Pulumi marks a whole setting as secret if any key in it is, so only the file reveals a plaintext key.
    file_values = (file.data or {}).get("config") or {}
    if isinstance(file_keys := file_values.get(setting := f"{project}:secure_keys"), dict):
        values[setting] = values.get(setting, {}) | file_keys
    return parse_config(stack, project, values, file)


def _decode_config_value(key: str, raw_value: str) -> Any:
    """Decode a config value: Pulumi passes strings verbatim, and other types as JSON.

    Secrets are replaced with a placeholder of the form that they have in the file.
    """
    name = key.partition(":")[2]
    if runtime.is_config_secret(key):
        if name not in ("secure_keys", "dataprep_token"):
            raise FusionError(f"{name} contains a secret, which would be stored in plaintext; use secure_keys")
        return (
            dict.fromkeys(json.loads(raw_value), _SECRET_PLACEHOLDER) if name == "secure_keys" else _SECRET_PLACEHOLDER
        )
    field = StackSettings.model_fields.get(name)
    is_json = raw_value.startswith(("{", "[")) or (field and field.annotation in (int, bool))
    try:
        return json.loads(raw_value) if is_json else raw_value
    except ValueError:
        return raw_value
