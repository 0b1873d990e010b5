"""Detects the ways in which an imported pipeline can silently lose or corrupt data.

Import preserves them, and warns.
"""

import re
from collections.abc import Iterator

from stack.cdap.aggregates import list_aggregate_defects
from stack.cdap.graph import Stage, StageType
from stack.cdap.macros import check_secret_nesting
from stack.cdap.properties import get_boolean_property, parse_schema_property
from stack.cdap.schemas import list_table_source_defects
from stack.compiler.models import CompiledPipeline
from stack.errors import FusionError
from stack.importer.export import StudioExport, read_export
from stack.schema.types import Schema
from stack.spec.stages import GroupByStep, Plugin, PluginStep, WrangleStep
from stack.wrangler.errors import RecipeValidationError
from stack.wrangler.lint.recipe import RecipeLinter
from stack.wrangler.recipe import compile_recipe

_DELIMITED_FORMATS = ("csv", "tsv", "delimited")


def list_import_warnings(export: StudioExport) -> list[str]:
    return [f"{stage.name}: {warning}" for stage in export.stages for warning in _iter_stage_warnings(export, stage)]


def list_check_warnings(pipeline: CompiledPipeline) -> list[str]:
    """List the defects that the compiler allows in imported stages and raw Wrangler stages."""
    if not pipeline.document:
        return []
    recipe_stages: set[str | None] = set()
    imported_stages: set[str | None] = {
        name for name, source in pipeline.spec.sources.items() if source.kind == "plugin"
    }
    for step in pipeline.spec.steps:
        match step:
            case WrangleStep(on_error=str()) | PluginStep(plugin=Plugin(name="Wrangler")):
                recipe_stages.add(step.name)
            case PluginStep() | GroupByStep():
                imported_stages.add(step.name)
    if pipeline.route.publishes and not recipe_stages:
        return []
    export = read_export(pipeline.document, pipeline.name)
    warnings = []
    for stage in export.stages:
        if stage.name in recipe_stages:
            warnings += [f"{stage.name}: {warning}" for warning in _iter_lint_warnings(export, stage)]
        elif stage.name in imported_stages and not pipeline.route.publishes:
            warnings += [f"{stage.name}: {warning}" for warning in _list_plugin_defects(export, stage)]
    return warnings


def _iter_stage_warnings(export: StudioExport, stage: Stage) -> Iterator[str]:
    try:
        for value in stage.properties.values():
            check_secret_nesting(value)
    except FusionError as error:
        yield str(error)
    yield from _list_plugin_defects(export, stage)
    if stage.plugin == "Wrangler":
        yield from _iter_wrangler_warnings(export, stage)
    elif stage.type == StageType.SOURCE:
        yield from _iter_source_warnings(stage)
    elif stage.type == StageType.SINK:
        yield from _iter_sink_warnings(stage)
    elif stage.plugin == "Joiner" and stage.properties.get("conditionType") != "advanced":
        if not stage.properties.get("requiredInputs"):
            yield "with no required input this is a full outer join"
        if get_boolean_property(stage.properties, "joinNullKeys", default=True):
            yield "null keys match one another, which multiplies rows"
    elif stage.plugin == "GCSMove" and not stage.properties.get("sourcePath", "").endswith("/"):
        yield "it moves by prefix, so a.csv also moves a.csv.bak"


def _iter_wrangler_warnings(export: StudioExport, stage: Stage) -> Iterator[str]:
    recipe, schema = stage.properties.get("directives", ""), re.sub(r"\s", "", stage.properties.get("schema", ""))
    on_error = stage.properties.get("on-error", "fail-pipeline")
    is_collected = any(consumer.type == StageType.ERROR_TRANSFORM for consumer in export.list_consumers(stage.name))
    if on_error not in ("fail-pipeline", "send-to-error-port"):
        yield f"with on-error '{on_error}', a row that fails is silently dropped"
    elif on_error == "send-to-error-port" and not is_collected:
        yield "no ErrorCollector follows it, so its error rows are lost"
    elif on_error == "fail-pipeline" and "send-to-error" in recipe:
        yield "with on-error 'fail-pipeline', one row sent to error fails the whole run"
    if re.search(r"(?m)^\s*parse-as-csv .* true\s*;?\s*$", recipe):
        yield "parse-as-csv with a header treats the first row of each split as one, losing that row or the columns"
    if "parse-as-csv" in recipe and any(source.properties.get("format") == "text" for source in export.stages):
        yield "a line break inside quotes splits a record in two"
    if re.search(r'\["null","(string|int|long|float|double|boolean|bytes)"\]', schema):
        yield "a type written with null first makes every value of that column null"
    if '"float"' in schema:
        yield "a float keeps about 7 digits, so 19.99 becomes 19.989999771"
    try:
        if "${" not in recipe and not stage.properties.get("udd"):
            compile_recipe(recipe, (), strict=False)
    except RecipeValidationError as errors:
        yield f"Wrangler would reject its recipe ({'; '.join(str(errors).splitlines()[:3])})"
    yield from _iter_lint_warnings(export, stage)


def _iter_lint_warnings(export: StudioExport, stage: Stage) -> Iterator[str]:
    linter = RecipeLinter(_read_input_schema(export, stage))
    if precondition := stage.properties.get("precondition"):
        for _, message in linter.lint_recipe(f"filter-row exp:{{{precondition}}} true"):
            yield f"its precondition: {message}"
    for line_number, message in linter.lint_recipe(stage.properties.get("directives", ""), _read_schema(stage)):
        yield f"line {line_number} of its recipe: {message}"
    for line_number, guard in linter.guards:
        yield f"line {line_number} of its recipe: {guard.hazard}" if line_number else guard.hazard


def _list_plugin_defects(export: StudioExport, stage: Stage) -> list[str]:
    if stage.plugin == "GroupByAggregate":
        return list_aggregate_defects(stage.properties.get("aggregates", ""), _read_input_schema(export, stage))
    if (stage.plugin, stage.type) == ("BigQueryTable", StageType.SOURCE):
        return list_table_source_defects(_read_schema(stage) or ())
    return []


def _read_input_schema(export: StudioExport, stage: Stage) -> Schema:
    return (
        _read_schema(next((input_stage for input_stage in export.stages if input_stage.name in stage.inputs), None))
        or ()
    )


def _read_schema(stage: Stage | None) -> Schema | None:
    try:
        return parse_schema_property(stage.properties) if stage else None
    except FusionError:
        return None


def _iter_source_warnings(stage: Stage) -> Iterator[str]:
    if get_boolean_property(stage.properties, "skipHeader"):
        yield "the header is skipped without validation, so columns in another order load into the wrong fields"
    if stage.properties.get("format") in _DELIMITED_FORMATS and get_boolean_property(
        stage.properties, "enableQuotedValues"
    ):
        yield "every quote is removed from a cell, even a doubled one"
    elif stage.properties.get("format") in _DELIMITED_FORMATS:
        yield "a delimiter inside quotes shifts the columns after it"
    if get_boolean_property(stage.properties, "ignoreNonExistingFolders"):
        yield "a path that does not exist results in a successful run with no rows"


def _iter_sink_warnings(stage: Stage) -> Iterator[str]:
    properties = stage.properties
    if properties.get("format") in _DELIMITED_FORMATS:
        yield "cells are written with no quotes, so a delimiter or line break in one corrupts the file"
    if stage.plugin != "BigQueryTable":
        return
    operation = properties.get("operation", "insert").lower()
    if get_boolean_property(properties, "truncateTable"):
        yield "a run with no rows keeps the old ones or empties the table, and the last run to finish wins"
        if get_boolean_property(properties, "allowSchemaRelaxation"):
            yield "truncating with schema relaxation replaces the table's schema"
    elif operation == "insert":
        yield "a repeated run appends its rows again"
    if operation in ("upsert", "update") and not properties.get("dedupeBy"):
        yield "with no dedupeBy, an arbitrary row wins for a repeated key"
