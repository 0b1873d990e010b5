"""Reads a stack's settings from its YAML files, or from the values that Pulumi passes to a program."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stack.errors import FusionError, SpecValidationError, format_unknown_name
from stack.plan.settings import Config
from stack.spec.yaml_file import YamlFile, read_yaml

_MISSING_PROJECT_MESSAGE = "no project id; run: pulumi config set gcp:project PROJECT"


def list_stack_names(root: Path) -> list[str]:
    return sorted(path.name.removeprefix("Pulumi.").removesuffix(".yaml") for path in root.glob("Pulumi.*.yaml"))


def load_config(root: Path, stack: str) -> Config:
    """Load `Pulumi.STACK.yaml` over the defaults in `Pulumi.yaml`. Secrets are not decrypted."""
    return parse_config(stack, *read_config_values(root, stack))


def read_config_values(root: Path, stack: str) -> tuple[str, dict[str, Any], YamlFile]:
    """Return the Pulumi project's name, the stack's unvalidated values, and the parsed `Pulumi.STACK.yaml`."""
    if stack not in (stacks := list_stack_names(root)):
        raise FusionError(f"no Pulumi.{stack}.yaml in {root}: {format_unknown_name('stack', stack, stacks)}")
    project_file, stack_file = read_yaml(root / "Pulumi.yaml"), read_yaml(root / f"Pulumi.{stack}.yaml")
    defaults = {
        key: declaration.get("value", declaration.get("default")) if isinstance(declaration, dict) else declaration
        for key, declaration in _get_config_section(project_file).items()
    }
    values = {
        key: value for key, value in [*defaults.items(), *_get_config_section(stack_file).items()] if value is not None
    }
    return str(project_file.data.get("name")), values, stack_file


def parse_config(stack: str, namespace: str, values: Mapping[str, Any], file: YamlFile) -> Config:
    """Validate `values`, Pulumi's config with each secret as `{secure: ...}`. Errors report their line in `file`."""
    setting_names = {key: key.removeprefix(f"{namespace}:") for key in values}
    settings = {setting_name: values[key] for key, setting_name in setting_names.items() if ":" not in setting_name}
    if not values.get("gcp:project"):
        raise SpecValidationError([file.create_diagnostic(("config",), _MISSING_PROJECT_MESSAGE)])
    if reserved_keys := sorted({"project", "stack"} & settings.keys()):
        raise SpecValidationError(
            [
                file.create_diagnostic(
                    ("config",), f"'{reserved_keys[0]}' is not a setting; set the project ID with gcp:project"
                )
            ]
        )
    setting_names["gcp:project"] = "project"
    line_numbers = {
        (setting_names[str(key_path[1])], *key_path[2:]): line_number
        for key_path, line_number in file.line_numbers.items()
        if len(key_path) > 1 and key_path[0] == "config" and key_path[1] in setting_names
    }
    config = YamlFile(file.path, settings | {"stack": stack, "project": values["gcp:project"]}, line_numbers).validate(
        Config
    )
    for key in ("gcp:region", "gcp:zone"):
        if not f"{values.get(key, config.region)}-".startswith(f"{config.region}-"):
            hint = "`region` determines the location of every resource, so the two must match"
            message = f"{key} is {values[key]}, but region is {config.region}; {hint}"
            raise SpecValidationError([file.create_diagnostic(("config", key), message)])
    return config


def _get_config_section(file: YamlFile) -> dict[str, Any]:
    values = file.data.get("config") or {} if isinstance(file.data, dict) else None
    if not isinstance(values, dict):
        raise SpecValidationError([file.create_diagnostic(("config",), "expected a mapping under 'config'")])
    return values
