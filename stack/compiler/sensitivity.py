"""Tracing of sensitive columns through tables and files, across a project's pipelines, views and SQL actions.

Only the specs that mention a requested table, or one upstream of it, are parsed, and only those that a sensitive column
passes through are compiled. Whatever cannot be traced counts as sensitive.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fusion_runtime.contract.batch import REJECTS_TABLE
from fusion_runtime.ingest.header import normalize_header
from fusion_runtime.sql import render_bigquery
from stack.cdap.graph import PipelineGraph, StageType
from stack.cdap.properties import parse_schema_property
from stack.compiler.file_keys import (
    ERRORS_BUCKET,
    OUTPUT_BUCKET,
    UPLOAD_BUCKET,
    can_overlap,
    find_file_keys,
    is_file_key,
    parse_file_key,
)
from stack.compiler.macros import expand_with_defaults
from stack.compiler.models import CompiledPipeline, CompileTarget
from stack.compiler.pipeline import compile_spec
from stack.compiler.stack_overrides import apply_stack_overrides
from stack.errors import Diagnostic, FusionError, SpecValidationError, relativize_path
from stack.schema.types import get_column_names
from stack.spec.columns import get_sensitive_names
from stack.spec.loader import SpecFile, parse_spec_file
from stack.spec.pipeline import Spec
from stack.spec.stages import PluginSource, Sink, Source, TableSource
from stack.spec.yaml_file import YamlFile, read_yaml
from stack.sql.table_keys import ALL_COLUMNS, TableKey, find_table_keys, is_column_listed, parse_table_key
lazy from stack.sql.lineage import trace_script

_KEYWORD = "sensitive"


@dataclass
class _TracedScript:
    """A view's query or an action, with the tables and file locations that it uses."""

    sql: str  # empty for an action that copies files
    outputs: set[TableKey]  # known to be written
    tables: set[TableKey]  # possibly read or written
    last_trace_input: object = None  # the sensitive columns of `tables` at the last trace


@dataclass(eq=False)
class _TracedPipeline:
    """A spec with one stack's values."""

    name: str
    file: SpecFile
    sinks: set[TableKey]  # tables and file locations
    scripts: list[_TracedScript]
    compiled: CompiledPipeline | None = None
    last_compile_input: dict[str, frozenset[str]] | None = None  # the inherited columns at the last compilation


class SensitivityIndex:
    """The sensitive columns of a project's tables and file locations, computed on demand."""

    def __init__(
        self, paths: Mapping[str, Path], yaml_files: Mapping[str, YamlFile], workspace_directory: Path | None = None
    ) -> None:
        """Index the specs in `paths`, by pipeline name. `yaml_files` has those that the caller has already parsed.

        With `workspace_directory`, whatever Studio exports wrote there from sensitive data is sensitive too.
        """
        self.paths = paths
        self._yaml_files = yaml_files
        # The spec errors because of which all of a table's columns count as sensitive.
        self.diagnostics: dict[TableKey, list[Diagnostic]] = {}
        self._columns: dict[TableKey, set[str]] = defaultdict(set)
        self._schemas: dict[TableKey, list[str]] = {}
        self._requested_keys: set[TableKey] = set()
        self._pipelines_by_name: dict[str, list[_TracedPipeline]] = {}
        self._invalid_specs: dict[str, list[Diagnostic]] = {}
        self._writers: dict[_TracedPipeline, None] = {}  # of the requested tables
        self._export_outputs_path = workspace_directory and workspace_directory / "sensitive_outputs.txt"
        if self._export_outputs_path and self._export_outputs_path.is_file():
            lines = self._export_outputs_path.read_text(encoding="utf-8", errors="replace").splitlines()
            self._mark_all_columns({line.partition("\t")[::2] for line in lines}, [])

    def find_columns(self, tables: Iterable[TableKey]) -> dict[TableKey, frozenset[str]]:
        """Return the sensitive columns of each of `tables` that has any, in lower case, for `is_column_listed`."""
        if not (tables := set(tables)) or not any(_KEYWORD in text for text in self._spec_texts.values()):
            return {}
        self._add_upstream_writers(tables)
        column_count = None
        while column_count != (column_count := sum(map(len, self._columns.values()))):  # tables may form a cycle
            for pipeline in self._writers:
                self._propagate_to_sinks(pipeline)
            for pipeline in self._writers:
                for script in pipeline.scripts:
                    self._propagate_through_script(script, pipeline)
            self._mark_outputs_of_invalid_specs()
        return {table: columns for table in tables if (columns := self._get_columns(table))}

    def trace_export(self, graph: PipelineGraph, arguments: Mapping[str, str]) -> bool:
        """Return whether a Studio export reads sensitive data. If so, record that all of its outputs are sensitive."""
        inputs: set[TableKey] = set()
        outputs: set[TableKey] = set()
        scripts: list[_TracedScript] = []
        for stage in (*graph.stages, *graph.post_actions):
            properties = {name: _substitute_arguments(value, arguments) for name, value in stage.properties.items()}
            if key := _get_plugin_key(properties):
                (inputs if stage.type == StageType.SOURCE else outputs).add(key)
            scripts += _list_plugin_scripts(properties, set())
        sensitive_columns = self.find_columns(inputs.union(*(script.tables for script in scripts)))
        if not sensitive_columns:
            return False
        # A script may also copy what the export itself has just written.
        sensitive_columns |= dict.fromkeys(outputs, frozenset({ALL_COLUMNS}))
        for script in scripts:
            if not script.tables.isdisjoint(sensitive_columns):
                trace_result = trace_script(script.sql, self._schemas, sensitive_columns) if script.sql else None
                keys = script.outputs | script.tables - sensitive_columns.keys()
                if trace_result is not None:
                    keys = {
                        key for key, columns in trace_result.items() if columns != sensitive_columns.get(key, set())
                    }
                outputs |= keys
                sensitive_columns |= dict.fromkeys(keys, frozenset({ALL_COLUMNS}))
        if self._export_outputs_path and (
            new_keys := [key for key in outputs if ALL_COLUMNS not in self._columns[key]]
        ):
            self._export_outputs_path.parent.mkdir(parents=True, exist_ok=True)
            with self._export_outputs_path.open("a", encoding="utf-8", errors="replace") as file:
                file.writelines(f"{container}\t{name}\n" for container, name in sorted(new_keys))
        return True

    def find_inherited_columns(self, spec: Spec) -> dict[str, frozenset[str]]:
        """Return, by source name, the columns that are sensitive in the table or the files that the source reads."""
        self.find_columns(_list_source_keys(spec))
        return self._get_inherited_columns(spec)

    def compile_sensitive_pipelines(self) -> list[CompiledPipeline]:
        """Compile every pipeline that has a sensitive column, once for each stack that renames its tables."""
        if not any(_KEYWORD in text for text in self._spec_texts.values()):
            return []
        pipelines = [pipeline for name in self._spec_texts for pipeline in self._parse_spec(name)]
        self.find_columns(table for pipeline in pipelines for table in _list_source_keys(pipeline.file.spec))
        for name, diagnostics in self._invalid_specs.items():
            if _KEYWORD in self._spec_texts[name] or self._has_sensitive_table_reference(name):
                self._mark_all_columns({(CompileTarget.control_dataset, REJECTS_TABLE)}, diagnostics)
        return [
            compiled_pipeline for pipeline in pipelines if (compiled_pipeline := self._compile_if_sensitive(pipeline))
        ]

    @cached_property
    def _spec_texts(self) -> dict[str, str]:
        # Dropping NUL makes UTF-16 searchable.
        paths = ((name, path) for name, path in self.paths.items() if path.is_file())
        return {name: path.read_bytes().replace(b"\0", b"").decode(errors="replace").lower() for name, path in paths}

    def _get_columns(self, key: TableKey) -> frozenset[str]:
        if not is_file_key(key):
            return frozenset(self._columns[key])
        return frozenset(*columns for output, columns in self._columns.items() if can_overlap(key, output))

    def _add_upstream_writers(self, tables: set[TableKey]) -> None:
        pending_keys = tables - self._requested_keys
        while pending_keys:
            self._requested_keys.add(table := pending_keys.pop())
            spec_names = (name for name, text in self._spec_texts.items() if _can_mention(text, table))
            for name in spec_names:
                for pipeline in self._parse_spec(name):
                    scripts = [script for script in pipeline.scripts if table in script.tables | script.outputs]
                    if scripts or table in pipeline.sinks:
                        self._writers[pipeline] = None
                    pending_keys.update(*(script.tables for script in scripts))
                    outputs = pipeline.sinks.union(*(script.outputs for script in pipeline.scripts))
                    pending_keys.update(output for output in outputs if can_overlap(table, output))
                    pending_keys.update(_list_source_keys(pipeline.file.spec) if table in pipeline.sinks else ())
                if name in self._invalid_specs:
                    pending_keys |= find_table_keys(self._spec_texts[name])
            pending_keys -= self._requested_keys

    def _parse_spec(self, name: str) -> list[_TracedPipeline]:
        if name not in self._pipelines_by_name:
            self._pipelines_by_name[name] = []
            try:
                file = parse_spec_file(self._yaml_files.get(name) or read_yaml(relativize_path(self.paths[name])))
                if file.diagnostics:
                    raise SpecValidationError(file.diagnostics)
            except SpecValidationError as error:
                self._invalid_specs[name] = error.diagnostics
                return []
            stacks = (
                stack
                for stack, stack_overrides in file.spec.stacks.items()
                if stack_overrides.datasets
                or stack_overrides.sources
                or stack_overrides.files
                or stack_overrides.arguments
            )
            for stack in dict.fromkeys((CompileTarget.stack, *stacks)):
                spec = apply_stack_overrides(file.spec, stack)
                sinks = {table for sink in spec.sinks if (table := _get_location_key(sink, spec))}
                sinks.add((ERRORS_BUCKET, f"{name.lower()}/"))
                self._pipelines_by_name[name].append(
                    _TracedPipeline(name, SpecFile(spec, file.yaml_file, []), sinks, _list_scripts(spec))
                )
                for source in spec.sources.values():
                    if (table := _get_location_key(source, spec)) and not is_file_key(table):
                        self._columns[table].update(map(str.lower, get_sensitive_names(source.columns)))
        return self._pipelines_by_name[name]

    def _get_inherited_columns(self, spec: Spec) -> dict[str, frozenset[str]]:
        inherited_columns = {}
        for name, source in spec.sources.items():
            if (table := _get_location_key(source, spec)) and (sensitive_columns := self._get_columns(table)):
                declared_columns = list(source.columns)
                if isinstance(source, PluginSource) and not declared_columns:
                    with suppress(FusionError):  # the compiler reports an invalid schema
                        declared_columns = get_column_names(parse_schema_property(source.plugin.properties) or ())
                if is_file_key(table):
                    sensitive_columns = _match_file_columns(source, sensitive_columns)
                inherited_columns[name] = frozenset(
                    column
                    for column in declared_columns or sensitive_columns
                    if is_column_listed(column, sensitive_columns)
                )
        return inherited_columns

    def _has_sensitive_table_reference(self, name: str) -> bool:
        return any(self._columns[table] for table in find_table_keys(self._spec_texts[name]))

    def _compile_if_sensitive(self, pipeline: _TracedPipeline) -> CompiledPipeline | None:
        inherited_columns = self._get_inherited_columns(pipeline.file.spec)
        if inherited_columns != pipeline.last_compile_input and (
            any(inherited_columns.values()) or _KEYWORD in self._spec_texts[pipeline.name]
        ):
            pipeline.last_compile_input, file = (
                inherited_columns,
                SpecFile(pipeline.file.spec, pipeline.file.yaml_file, [], inherited_columns),
            )
            try:
                pipeline.compiled = compile_spec(pipeline.name, self.paths[pipeline.name].parent, file, CompileTarget())
            except SpecValidationError as error:
                self._mark_all_columns(
                    {*pipeline.sinks, (CompileTarget.control_dataset, REJECTS_TABLE)}, error.diagnostics
                )
        return pipeline.compiled

    def _propagate_to_sinks(self, pipeline: _TracedPipeline) -> None:
        if pipeline.sinks & self._requested_keys and (compiled_pipeline := self._compile_if_sensitive(pipeline)):
            # Not only the sink's present columns: a table keeps those that a step now drops.
            for table in pipeline.sinks:
                self._columns[table].update(map(str.lower, compiled_pipeline.sensitive_columns))
            for requirement in compiled_pipeline.tables:
                if requirement.role == "sink":
                    self._schemas[parse_table_key(str(requirement.name))] = [
                        name.lower() for name in get_column_names(requirement.schema)
                    ]

    def _propagate_through_script(self, script: _TracedScript, pipeline: _TracedPipeline) -> None:
        sensitive_columns = {table: columns for table in script.tables if (columns := self._get_columns(table))}
        if (
            not sensitive_columns
            or sensitive_columns == script.last_trace_input
            or not (script.tables | script.outputs) & self._requested_keys
        ):
            return
        script.last_trace_input = sensitive_columns
        if (trace_result := trace_script(script.sql, self._schemas, sensitive_columns) if script.sql else None) is None:
            # An action may also write its pipeline's sinks, which it need not declare.
            mentions_column = any(
                column in script.sql.lower()
                for table_columns in sensitive_columns.values()
                for column in table_columns - {ALL_COLUMNS}
            )
            self._mark_all_columns(script.outputs | (pipeline.sinks & script.tables if mentions_column else set()), [])
        for table, traced_columns in (trace_result or {}).items():
            self._columns[table] |= traced_columns

    def _mark_outputs_of_invalid_specs(self) -> None:
        """Mark what an invalid spec mentions.

        One that marks no column is assumed not to write another pipeline's sink.
        """
        for name, diagnostics in self._invalid_specs.items():
            text = self._spec_texts[name]
            tables = find_table_keys(text) & self._requested_keys
            file_keys = (key for key in self._requested_keys if is_file_key(key) and _can_mention(text, key))
            tables |= {key for key in file_keys if key[1].partition("/")[0] in text}
            if _KEYWORD in self._spec_texts[name]:
                self._mark_all_columns(tables, diagnostics)
            elif self._has_sensitive_table_reference(name):
                self._mark_all_columns(tables.difference(*(writer.sinks for writer in self._writers)), diagnostics)

    def _mark_all_columns(self, tables: set[TableKey], diagnostics: list[Diagnostic]) -> None:
        for table in tables:
            self._columns[table].add(ALL_COLUMNS)
            if diagnostics:
                self.diagnostics[table] = diagnostics


def _can_mention(text: str, key: TableKey) -> bool:
    """Return whether the spec `text` may refer to `key`, without parsing it."""
    if key[0] == UPLOAD_BUCKET:  # only a raw stage or SQL can write there, by the bucket's URI
        return "gs://" in text
    return is_file_key(key) or (key[0] in text and key[1] in text)


def _get_location_key(stage: Source | Sink, spec: Spec) -> TableKey | None:
    if isinstance(stage, PluginSource | Sink) and stage.plugin:
        properties = stage.plugin.properties
        return _get_plugin_key({name: _substitute_arguments(properties[name], spec.arguments) for name in properties})
    if isinstance(stage, TableSource | Sink) and stage.table:
        return parse_table_key(stage.table)
    if isinstance(stage, Sink):
        location, bucket = f"{(stage.files or '').rstrip('/')}/", OUTPUT_BUCKET
    else:
        location, bucket = "" if stage.kind == "sheet" else stage.location, UPLOAD_BUCKET
    return parse_file_key(_substitute_arguments(location, spec.arguments), bucket) if location else None


def _get_plugin_key(properties: Mapping[str, str]) -> TableKey | None:
    if properties.get("dataset") and properties.get("table"):
        return parse_table_key(f"{properties['dataset']}.{properties['table']}")
    return parse_file_key(properties["path"]) if properties.get("path") else None


def _match_file_columns(source: Source, sensitive_columns: frozenset[str]) -> frozenset[str]:
    """Return the columns of `source` that may hold the `sensitive` columns of its files, in lower case."""
    if ALL_COLUMNS in sensitive_columns or source.kind in ("plugin", "direct") or source.format == "text":
        return frozenset({ALL_COLUMNS})  # only ingestion is known to match columns by name
    header_keys = set(map(normalize_header, sensitive_columns))
    return frozenset(
        name.lower()
        for name, column in source.columns.items()
        if header_keys.intersection(
            map(normalize_header, (name, *column.header, (column.path or name).partition(".")[0]))
        )
    )


def _list_source_keys(spec: Spec) -> list[TableKey]:
    return [table for source in spec.sources.values() if (table := _get_location_key(source, spec))]


def _list_scripts(spec: Spec) -> list[_TracedScript]:
    scripts = [
        _create_script(
            render_bigquery(t"CREATE VIEW {source.table:id} AS {source.query:sql}"), {parse_table_key(source.table)}
        )
        for source in spec.table_sources.values()
        if source.query
    ]
    for action in spec.actions:
        properties = action.plugin.properties if action.plugin else {"sql": action.sql or ""}
        properties = {name: _substitute_arguments(value, spec.arguments) for name, value in properties.items()}
        properties["sql"] = _expand_macros(properties.get("sql", ""), spec)
        scripts += _list_plugin_scripts(properties, set(map(parse_table_key, action.writes)))
    return scripts


def _list_plugin_scripts(properties: Mapping[str, str], outputs: set[TableKey]) -> list[_TracedScript]:
    """List the script of an action that runs SQL, or that copies or moves files."""
    if properties.get("sourcePath") and properties.get("destPath"):
        return [_TracedScript("", {parse_file_key(properties["destPath"])}, {parse_file_key(properties["sourcePath"])})]
    return [_create_script(properties["sql"], outputs)] if properties.get("sql") else []


def _create_script(sql: str, outputs: set[TableKey]) -> _TracedScript:
    file_keys = find_file_keys(sql)  # of EXPORT DATA or LOAD DATA
    return _TracedScript(sql, outputs | file_keys, find_table_keys(sql) | file_keys)


def _substitute_arguments(text: str, arguments: Mapping[str, str]) -> str:
    """Replace the macros of `arguments`, and leave all other macros in place."""
    return re.sub(r"\$\{([^${}]*)\}", lambda macro: arguments.get(macro[1], macro[0]), text)


def _expand_macros(text: str, spec: Spec) -> str:
    with suppress(FusionError):  # an argument that has no default
        return expand_with_defaults(text, spec.arguments)
    return text
