"""The Wrangler stages for a spec's `wrangle` and `filter` steps."""

import re
from collections.abc import Sequence
from dataclasses import replace

from fusion_runtime.contract.staged_schema import RECORD_COLUMN, UPLOAD_COLUMN
from stack.cdap.macros import list_macro_names
from stack.compiler import plugins
from stack.compiler.builder import AlreadyReportedError, PipelineBuilder, StageOutput
from stack.compiler.filters import compile_condition
from stack.compiler.identifiers import RESERVED_COLUMNS
from stack.compiler.macros import check_quoting, expand_with_defaults, mask_string_literals
from stack.compiler.recipes.directive_builders import build_drop, build_set_column
from stack.errors import FusionError
from stack.schema.types import Schema, get_column_names
from stack.spec.columns import build_declared_schema, get_sensitive_names
from stack.spec.stages import FilterStep, RecipeStep, WrangleStep
from stack.spec.validation import SpecPath
from stack.wrangler.errors import RecipeValidationError
from stack.wrangler.lint.guards import Guard
from stack.wrangler.lint.recipe import RecipeLinter
from stack.wrangler.recipe import compile_recipe

# The lineage columns are saved in variables during the user's recipe, so that `keep` or `write-as-csv` does not see
# them.
_HIDE_LINEAGE = [
    *(f"set-variable fusion{name} exp:{{{name}}}" for name in (UPLOAD_COLUMN, RECORD_COLUMN)),
    build_drop(UPLOAD_COLUMN, RECORD_COLUMN),
]
_RESTORE_LINEAGE = [build_set_column(name, f"fusion{name}") for name in (UPLOAD_COLUMN, RECORD_COLUMN)]

_JEXL_OPERATORS = {"=": "==", "<>": "!=", "AND": "&&", "OR": "||"}
_SQL_OPERATOR = re.compile(r"(?<![=!<>])=(?![=~^$])|<>|(?<=[\w)] )(AND|OR)(?= [\w(!])")


def compile_wrangle_steps(
    builder: PipelineBuilder, stage_output: StageOutput, steps: Sequence[tuple[SpecPath, RecipeStep]]
) -> tuple[list[str], StageOutput]:
    """Return the directives of `steps`, which share one stage, and the stage's output."""
    directives: list[str] = []
    # Within a stage, a step sees the Java values that the step before it left, and not its schema's types.
    linter = RecipeLinter(stage_output.schema or ())
    for spec_path, step in steps:
        lines = _list_step_lines(builder, linter, spec_path, step)
        stage_output = _compute_step_output(builder, linter, stage_output, spec_path, step, lines)
        is_guarded = isinstance(step, WrangleStep) and not _is_imported(builder, step)
        directives += _insert_guards(builder, lines, linter.guards if is_guarded else [])
    if stage_output.has_lineage and directives:
        directives = _HIDE_LINEAGE + directives + _RESTORE_LINEAGE
    return directives, stage_output


def add_wrangler_stage(
    builder: PipelineBuilder,
    name: str,
    directives: list[str],
    inputs: Sequence[StageOutput],
    output: StageOutput,
    *,
    can_reject: bool = True,
) -> StageOutput:
    builder.add_stage(
        name,
        plugins.build_wrangler(directives, output.full_schema),
        [stage_output.stage for stage_output in inputs],
        output.full_schema,
    )
    builder.error_edge_inputs[name] = (inputs[0], can_reject)
    return replace(output, stage=name)


def make_columns_nullable(
    builder: PipelineBuilder, stage_output: StageOutput, column_order: Sequence[str] = ()
) -> StageOutput:
    """Return `stage_output` with every column nullable, in `column_order` if that is set.

    This adds a stage if the schema changes.
    """
    schema = tuple(
        replace(stage_output.get_column(name), nullable=True)
        for name in column_order or get_column_names(stage_output.columns)
    )
    if schema == stage_output.columns:
        return stage_output
    name = builder.generate_unique_name(f"{stage_output.stage}_fitted")
    return add_wrangler_stage(builder, name, [], [stage_output], replace(stage_output, schema=schema), can_reject=False)


def check_condition(condition: str) -> None:
    """Raise an error if `condition` has a SQL operator.

    JEXL would read `a = 1` as an assignment, and no row would pass.
    """
    if match := _SQL_OPERATOR.search(mask_string_literals(condition)):
        operator = match[0].strip()
        raise FusionError(f"a condition is JEXL, not SQL: write {_JEXL_OPERATORS[operator]} for {operator}")


def _is_imported(builder: PipelineBuilder, step: WrangleStep) -> bool:
    """Return whether `step` keeps Wrangler's behaviour: it gets no guards, and its findings are warnings."""
    return bool(step.name and step.on_error and not builder.publishes)


def _insert_guards(
    builder: PipelineBuilder, lines: list[tuple[SpecPath, str]], guards: list[tuple[int, Guard]]
) -> list[str]:
    """Return the directives of `lines`, each with its guard, followed by the guards of the declared columns."""
    guards_by_line = dict(guards)
    directives = []
    for line_number, (path, line) in enumerate(lines, 1):
        if guard := guards_by_line.get(line_number):
            # A guard is built from the arguments' defaults, and a run may pass other values.
            if list_macro_names(line):
                builder.spec_file.report_error(
                    path, f"{guard.hazard}, and cannot be guarded with a macro in it; use set-column"
                )
            directives += [*guard.before, line, *guard.after]
        elif line.strip():
            directives.append(line)
    return directives + [*guard.before for line_number, guard in guards if line_number == 0]


def _list_step_lines(
    builder: PipelineBuilder, linter: RecipeLinter, spec_path: SpecPath, step: RecipeStep
) -> list[tuple[SpecPath, str]]:
    if isinstance(step, FilterStep):
        check_condition(step.filter)
        with builder.report_errors_at(*spec_path, "filter"):
            check_quoting(step.filter, builder.spec.arguments)
            condition = compile_condition(" ".join(step.filter.splitlines()), linter, builder.spec.arguments)
            return [((*spec_path, "filter"), f"filter-row exp:{{{condition}}} false")]
        raise AlreadyReportedError
    return [
        ((*spec_path, "wrangle", index), line) for index, text in enumerate(step.wrangle) for line in text.split("\n")
    ]


def _compute_step_output(
    builder: PipelineBuilder,
    linter: RecipeLinter,
    stage_output: StageOutput,
    spec_path: SpecPath,
    step: RecipeStep,
    lines: list[tuple[SpecPath, str]],
) -> StageOutput:
    column_specs = step.columns if isinstance(step, WrangleStep) else None
    declared_columns = build_declared_schema(column_specs) if column_specs else None
    texts = []
    for line_path, line in lines:
        with builder.report_errors_at(*line_path):
            check_quoting(line, builder.spec.arguments)
            texts.append(expand_with_defaults(line, builder.spec.arguments))
    if len(texts) < len(lines):
        raise AlreadyReportedError
    is_input_unknown = stage_output.is_invalid or (stage_output.schema is None and declared_columns is not None)
    try:
        recipe = compile_recipe(
            "\n".join(texts),
            () if is_input_unknown else stage_output.columns,
            declared_columns,
            strict=not is_input_unknown,
        )
        is_linted = isinstance(step, WrangleStep) and not _is_imported(builder, step)
        if is_linted and (findings := linter.lint_recipe("\n".join(texts), declared_columns)):
            raise RecipeValidationError(findings)
    except RecipeValidationError as error:
        for line_number, message in error.errors:
            builder.spec_file.report_error(lines[min(line_number, len(lines)) - 1][0] if lines else spec_path, message)
        raise AlreadyReportedError from None
    if stage_output.is_invalid:
        raise AlreadyReportedError
    if recipe.schema is None:
        raise FusionError(f"{recipe.unknown_schema_reason}; declare this step's output with 'columns'")
    for column in recipe.schema if builder.publishes else ():
        if column.name.lower() in RESERVED_COLUMNS:
            raise FusionError(f"the column name '{column.name}' is reserved")

    # A column whose lineage is unknown may derive from any sensitive column.
    sensitive_columns = {
        c.name
        for c in recipe.schema
        if recipe.column_lineage.get(c.name, stage_output.sensitive_columns) & stage_output.sensitive_columns
    }
    sensitive_columns |= get_sensitive_names(column_specs or {})
    return replace(
        stage_output,
        schema=declared_columns or _copy_descriptions(recipe.schema, stage_output.columns),
        non_null_columns=stage_output.non_null_columns if isinstance(step, FilterStep) else frozenset(),
        sensitive_columns=frozenset(sensitive_columns),
        optional_fields={
            c.name: stage_output.get_optional_fields(recipe.column_lineage.get(c.name, [c.name])) for c in recipe.schema
        },
    )


def _copy_descriptions(schema: Schema, input_schema: Schema) -> Schema:
    descriptions = dict(
        zip(get_column_names(input_schema), (column.description for column in input_schema), strict=True)
    )
    return tuple(replace(c, nullable=True, description=descriptions.get(c.name, "")) for c in schema)
