"""Checks that span specs: name conflicts, shared tables and run order."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from stack.compiler.models import CompiledPipeline, TableName, TableRequirement
from stack.errors import format_unknown_name
from stack.schema.bigquery import get_bigquery_type
from stack.schema.types import Column
from stack.spec.loader import SpecFile
from stack.spec.validation import SpecPath


def check_cross_pipeline(
    files: Mapping[str, SpecFile],
    pipelines: Mapping[str, CompiledPipeline],
    selected_names: Sequence[str],
    known_names: Sequence[str],
) -> None:
    """Report conflicts between the specs in `files`, as diagnostics on those files."""
    _check_name_conflicts(files)
    _check_run_order(files, set(selected_names), known_names)
    requirements_by_table: dict[TableName, list[tuple[str, TableRequirement]]] = defaultdict(list)
    for name, pipeline in pipelines.items():
        for requirement in pipeline.tables:
            requirements_by_table[requirement.name].append((name, requirement))
    for requirements in requirements_by_table.values():
        owners = [(name, requirement) for name, requirement in requirements if requirement.role in ("sink", "lookup")]
        _check_added_columns(files, owners)
        for name, requirement in requirements:
            for owner_name, owner_requirement in owners[:1]:
                if requirement is not owner_requirement:
                    for message in _iter_table_conflicts(requirement, owner_name, owner_requirement):
                        files[name].report_error(_find_spec_path(files[name], requirement), message)


def _check_name_conflicts(files: Mapping[str, SpecFile]) -> None:
    names_by_key: dict[str, str] = {}
    for name, file in files.items():
        if (other_name := names_by_key.setdefault(name.lower().replace("-", "_"), name)) != name:
            file.report_error(
                (), f"'{name}' and '{other_name}' would have the same name in BigQuery; rename one directory"
            )


def _check_run_order(files: Mapping[str, SpecFile], selected_names: set[str], known_names: Sequence[str]) -> None:
    for name, file in files.items():
        for index, upstream_name in enumerate(file.spec.after):
            if upstream_name not in known_names:
                file.report_error(("after", index), format_unknown_name("pipeline", upstream_name, known_names))
            elif upstream_name not in selected_names:
                file.report_error(
                    ("after", index), f"'{name}' runs after '{upstream_name}', which this stack does not deploy"
                )
    try:
        TopologicalSorter({name: file.spec.after for name, file in files.items()}).prepare()
    except CycleError as error:
        cycle = error.args[1]
        files[cycle[0]].report_error(("after",), f"'after' forms a cycle: {' -> '.join(cycle)}")


def _check_added_columns(files: Mapping[str, SpecFile], owners: Sequence[tuple[str, TableRequirement]]) -> None:
    """Check that a shared table's writers agree on the columns that its first owner lacks."""
    first_definitions: dict[str, tuple[str, Column]] = {}
    for name, requirement in owners:
        for column in requirement.schema:
            other_name, first_column = first_definitions.setdefault(column.name.lower(), (name, column))
            is_retyped = other_name != owners[0][0] and get_bigquery_type(first_column.type) != get_bigquery_type(
                column.type
            )
            if first_column.name != column.name or is_retyped:
                message = f"'{other_name}' creates {requirement.name}.{first_column.name} as {first_column.type}"
                files[name].report_error(
                    _find_spec_path(files[name], requirement), f"{message}, and here '{column.name}' is {column.type}"
                )


def _iter_table_conflicts(
    requirement: TableRequirement, owner_name: str, owner_requirement: TableRequirement
) -> Iterator[str]:
    types = {column.name: get_bigquery_type(column.type) for column in owner_requirement.schema}
    if requirement.role in ("sink", "lookup"):
        if "replace" in (requirement.mode, owner_requirement.mode):
            yield (
                f"'{owner_name}' also writes {requirement.name}, "
                f"and mode 'replace' would delete the other pipeline's rows"
            )
        elif requirement.role != owner_requirement.role or requirement.query != owner_requirement.query:
            yield (
                f"'{owner_name}' creates {requirement.name} differently: as a sink, "
                f"from 'fill_from' or from another 'query'"
            )
        elif _get_table_settings(requirement) != _get_table_settings(owner_requirement):
            yield f"'{owner_name}' sets a different 'existing', partitioning or clustering on {requirement.name}"
    for column in requirement.schema:
        # A source reads a decimal of any precision and scale.
        is_rescaled = (
            requirement.role == "source" and column.type.kind == "decimal" and "NUMERIC" in types.get(column.name, "")
        )
        if column.name in types and get_bigquery_type(column.type) != types[column.name] and not is_rescaled:
            yield (
                f"'{owner_name}' creates {requirement.name}.{column.name} as {types[column.name]}, "
                f"and here it is {column.type}"
            )
        elif column.name not in types and requirement.role != "sink" and owner_requirement.existing != "table":
            yield (
                f"{requirement.name}, which '{owner_name}' creates, "
                f"has an {format_unknown_name('column', column.name, types)}"
            )


def _get_table_settings(requirement: TableRequirement) -> tuple[object, ...]:
    return requirement.existing, requirement.partition_by, requirement.partition_unit, requirement.cluster_by


def _find_spec_path(file: SpecFile, requirement: TableRequirement) -> SpecPath:
    paths: list[tuple[SpecPath, str | None]] = [
        (("sinks", index), sink.table) for index, sink in enumerate(file.spec.sinks)
    ]
    if requirement.role != "sink":
        paths = [(("sources", name), source.table) for name, source in file.spec.table_sources.items()]
    return next((path for path, table in paths if table and table.endswith(str(requirement.name))), ())
