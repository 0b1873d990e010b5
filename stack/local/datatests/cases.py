"""The file format of data tests."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from stack.compiler.models import CompiledPipeline
from stack.errors import Diagnostic, SpecValidationError, format_unknown_name
from stack.local.datatests.rows import Rows, list_column_names
from stack.schema.types import Schema, get_column_names
from stack.spec.base import ScalarString, SpecModel
from stack.spec.validation import SpecPath, validate_model
from stack.spec.yaml_file import YamlFile


class ExpectedReject(SpecModel):
    """A rejected row. Only the fields that are set are compared."""

    record: int | None = None
    rule: ScalarString = ""  # a substring of the message
    stage: str | None = None


class CaseStep(SpecModel):
    """One run of a test case, with its expectations."""

    given: dict[str, Any] = Field({})  # by source: rows, or the text of a file
    arguments: dict[str, ScalarString] = Field({})
    expect: dict[str, list[dict[str, Any]]] = Field({})  # by table or stage
    skip: list[str] = Field([])  # sinks and actions that cannot run locally
    rejects: list[ExpectedReject] = Field([])
    outcome: Literal[
        "loaded",
        "already_loaded",
        "over_budget",
        "too_few_rows",
        "over_max_shrink",
        "empty_lookup",
        "too_many_partitions",
        "ambiguous_key",
        "refused",
        "failed",
    ] = "loaded"
    cause: ScalarString = ""  # a substring of the message


@dataclass(frozen=True)
class DataTestCase:
    name: str
    location: str  # its file and line
    steps: list[CaseStep]


def get_expectable_schemas(pipeline: CompiledPipeline) -> dict[str, Schema]:
    """Return the schema of each table and stage that `expect` may name."""
    tables = {
        str(requirement.name): requirement.schema for requirement in pipeline.tables if requirement.role == "sink"
    }
    return tables | dict(pipeline.schemas)


def read_cases(file: YamlFile, pipeline: CompiledPipeline) -> list[DataTestCase]:
    if not isinstance(file.data, dict) or not file.data:
        raise SpecValidationError(
            [file.create_diagnostic((), "a file of data tests maps each case's name to its 'given' and 'expect'")]
        )
    cases, diagnostics = [], list[Diagnostic]()
    for name, case_data in file.data.items():
        # A name that starts with a dot only defines YAML anchors.
        if name.startswith("."):
            continue
        step_data_by_path = (
            {(name, step_index): step_data for step_index, step_data in enumerate(case_data)}
            if isinstance(case_data, list) and case_data
            else {(name,): case_data}
        )
        steps = []
        for parent_path, step_data in step_data_by_path.items():
            lines = {
                key_path[len(parent_path) :]: line
                for key_path, line in file.line_numbers.items()
                if key_path[: len(parent_path)] == parent_path
            }
            step, errors = validate_model(CaseStep, step_data, lines)
            if step and not errors:
                steps.append(step)
                errors = list(_validate_step(step, pipeline))
            diagnostics += (file.create_diagnostic((*parent_path, *key_path), message) for key_path, message in errors)
        if len(steps) == len(step_data_by_path) and not any(
            case_step.model_fields_set - {"given", "arguments", "skip"} for case_step in steps
        ):
            diagnostics.append(
                file.create_diagnostic((name,), "the case expects nothing; add 'expect', 'rejects' or 'outcome'")
            )
        cases.append(DataTestCase(name, f"{file.path}:{file.line_numbers[name,]}", steps))
    if diagnostics:
        raise SpecValidationError(diagnostics)
    return cases


def _validate_step(step: CaseStep, pipeline: CompiledPipeline) -> Iterator[tuple[SpecPath, str]]:
    sources = dict(pipeline.schemas) | {source.name: source.schema for source in pipeline.sources}
    for section, schemas, kind in (
        ("given", sources, "source"),
        ("expect", get_expectable_schemas(pipeline), "table or stage"),
    ):
        for name, rows in getattr(step, section).items():
            if name not in schemas:
                yield (section, name), format_unknown_name(kind, name, schemas)
            elif isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
                yield from _find_unknown_columns((section, name), rows, schemas[name])
            elif not isinstance(rows, str):
                yield (section, name), "expected a list of rows such as {id: 1}, or the text of a file after '|'"


def _find_unknown_columns(parent_path: SpecPath, rows: Rows, schema: Schema) -> Iterator[tuple[SpecPath, str]]:
    for column in list_column_names(rows):
        if column not in get_column_names(schema):
            row_index = next(index for index, row in enumerate(rows) if column in row)
            yield (*parent_path, row_index, column), format_unknown_name("column", column, get_column_names(schema))
