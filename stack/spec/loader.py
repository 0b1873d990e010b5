"""Loads a spec, replacing invalid parts with placeholders so that all errors are reported at once."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stack.errors import Diagnostic, SpecValidationError
from stack.spec.pipeline import Spec
from stack.spec.validation import SpecPath, validate_model
from stack.spec.yaml_file import YamlFile, read_yaml

# The plugin name of a stage that failed validation. Its columns are unknown, so later stages report no errors.
INVALID_PLACEHOLDER = "(unreadable)"


@dataclass
class SpecFile:
    spec: Spec
    yaml_file: YamlFile
    diagnostics: list[Diagnostic]
    # By source: the columns that are sensitive because of another spec. `stack.compiler.project` sets it.
    inherited_sensitive_columns: dict[str, frozenset[str]] = field(default_factory=dict)

    def report_error(self, path: SpecPath, message: str) -> None:
        self.diagnostics.append(self.yaml_file.create_diagnostic(path, message))


def read_spec(path: Path) -> SpecFile:
    return parse_spec_file(read_yaml(path))


def parse_spec_file(yaml_file: YamlFile) -> SpecFile:
    spec, errors = validate_model(Spec, yaml_file.data, yaml_file.line_numbers, _replace_with_placeholder)
    diagnostics = [yaml_file.create_diagnostic(*error) for error in errors]
    if spec is None:
        raise SpecValidationError(diagnostics)
    return SpecFile(spec, yaml_file, diagnostics)


def _replace_with_placeholder(data: Any, path: SpecPath) -> None:
    section, *subpath = path
    # An earlier error in the same section may have replaced it already.
    with suppress(LookupError, TypeError):
        if len(subpath) > 2 and subpath[1] == "columns":
            data[section][subpath[0]]["columns"][subpath[2]] = _get_type_name(
                data[section][subpath[0]]["columns"][subpath[2]]
            )
        elif subpath and section in ("sources", "steps", "sinks", "actions"):
            data[section][subpath[0]] = _build_placeholder_stage(
                data[section][subpath[0]], has_name=section != "sources"
            )
        elif subpath and section == "report":
            data[section][subpath[0]] = {"rows": [INVALID_PLACEHOLDER]}
        else:
            del data[section]


def _get_type_name(column: Any) -> str:
    type_name = column.get("type") if isinstance(column, dict) else None
    return type_name if isinstance(type_name, str) else "string"


def _build_placeholder_stage(stage: Any, has_name: bool) -> dict[str, Any]:
    name = stage.get("name") if has_name and isinstance(stage, dict) else None
    return {"plugin": {"name": INVALID_PLACEHOLDER}} | ({"name": name} if isinstance(name, str) else {})
