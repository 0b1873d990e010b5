"""Compilation of a recipe: validation against its input schema, and generation of its SQL."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property

lazy from duckdb import DuckDBPyConnection

from stack.errors import UnsupportedLocallyError, format_unknown_name
from stack.schema.types import TIMESTAMP, Schema, get_column_names
from stack.sql.duckdb import quote_identifier
from stack.wrangler.codegen import result_query, schema_coercion
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.directives import column_operations
from stack.wrangler.directives.catalog import DIRECTIVES
from stack.wrangler.errors import DataDependentSchemaError, RecipeError, RecipeValidationError
from stack.wrangler.jexl import compiler as jexl
from stack.wrangler.legacy_syntax import LEGACY_ALIASES
from stack.wrangler.syntax import ParsedRecipe, RecipeStatement, parse_recipe


@dataclass(frozen=True)
class RecipeQuery:
    """A recipe's SQL, which returns o0..oN (the output columns), i0..iM (the input columns), the passthrough columns,
    the status and the message.
    """

    sql: str
    schema: Schema
    splits_rows: bool
    input_indexes: tuple[int, ...]  # if the recipe changes no value, the input index of each output column


@dataclass
class RecipeDiagnostics:
    """The diagnostics of one pass over the statements, each with its line number."""

    errors: list[tuple[int, str]] = field(default_factory=list)
    unsupported_lines: list[tuple[int, str]] = field(default_factory=list)
    unknown_schema_reason: str = ""  # why the output's columns are not known


@dataclass(frozen=True)
class CompiledRecipe:
    """An immutable compiled recipe.

    Threads can share one, because each method that adds SQL uses a copy of the builder.
    """

    parsed_recipe: ParsedRecipe
    input_schema: Schema
    declared_schema: Schema | None
    input_field: str
    precondition: str
    unknown_schema_reason: str  # why the output's columns are not known
    unsupported_lines: tuple[tuple[int, str], ...]
    _builder: RecipeBuilder

    @cached_property
    def schema(self) -> Schema | None:
        if self.declared_schema is not None or self.unknown_schema_reason:
            return self.declared_schema
        return schema_coercion.infer_schema(self._builder.copy(), self.input_schema)

    @cached_property
    def _coerced_output(self) -> tuple[RecipeBuilder, tuple[str, ...]]:
        """The builder after the conversion to `schema`, and the SQL of each column: none if `schema` is unknown."""
        builder = self._builder.copy()
        return builder, () if self.schema is None or self.unknown_schema_reason else tuple(
            schema_coercion.coerce_to_schema(builder, self.schema)
        )

    @property
    def needs_data(self) -> bool:
        """Whether `build_query` reads the relation, which must then be readable more than once."""
        builder, values = self._coerced_output
        return not values or builder.needs_data

    @cached_property
    def column_lineage(self) -> dict[str, frozenset[str]]:
        """The input columns that each output column derives from, or all of them if that is unknown."""
        builder, input_names = (
            self._builder,
            dict(zip(self._builder.inputs, get_column_names(self.input_schema), strict=True)),
        )
        lineage = {}
        for name in get_column_names(self.schema or ()):
            variant_sql = [
                v.sql for cell in builder.cells if cell.name.lower() == name.lower() for v in cell.value.variants
            ]
            sources = input_names if self.unknown_schema_reason else builder.graph.find_dependencies(variant_sql)
            lineage[name] = frozenset(input_names[source] for source in sources if source in input_names)
        return lineage

    def build_query(
        self, connection: DuckDBPyConnection, relation: str, passthrough_columns: Sequence[str] = ()
    ) -> RecipeQuery:
        if self.needs_data or self.unsupported_lines or self.schema is None:
            builder = self.apply_to(RecipeBuilder(self.input_schema, relation, connection))
            schema = (
                self.declared_schema
                if self.declared_schema is not None
                else schema_coercion.infer_schema(builder, self.input_schema)
            )
            values = tuple(schema_coercion.coerce_to_schema(builder, schema))
        else:
            shared_builder, values = self._coerced_output
            builder, schema = shared_builder.copy(), self.schema
            builder.relation = relation
        values_and_columns = zip(values, schema, strict=True)
        outputs = [
            f"make_timestamptz(epoch_us({sql}))" if column.type == TIMESTAMP else sql
            for sql, column in values_and_columns
        ]
        items = [f"{sql} AS o{index}" for index, sql in enumerate(outputs)]
        items += [f"{sql} AS i{index}" for index, sql in enumerate(builder.inputs)]
        items += [
            f"{builder.graph.bind_input(quote_identifier(name))} AS {quote_identifier(name)}"
            for name in passthrough_columns
        ]
        index_by_sql = {value.sql: index for index, value in enumerate(builder.input_values)}
        input_indexes = (
            tuple(index_by_sql[sql] for sql in values)
            if index_by_sql.keys() >= set(values) and not builder.split_indexes
            else ()
        )
        return RecipeQuery(
            result_query.build_result_query(builder, items), schema, bool(builder.split_indexes), input_indexes
        )

    def apply_to(self, builder: RecipeBuilder) -> RecipeBuilder:
        """Apply the recipe to `builder`, which has a connection for probe queries, and return it."""
        _raise_if_unsupported(self.unsupported_lines)
        diagnostics = _apply_statements(self.parsed_recipe, builder, self.input_field, self.precondition)
        if diagnostics.errors:
            raise RecipeValidationError(diagnostics.errors)
        _raise_if_unsupported(diagnostics.unsupported_lines)
        return builder


def _raise_if_unsupported(unsupported_lines: Sequence[tuple[int, str]]) -> None:
    if reasons := "\ncannot run locally: ".join(f"line {line}: {reason}" for line, reason in unsupported_lines):
        raise UnsupportedLocallyError(f"cannot run locally: {reasons}", reasons)


def compile_recipe(
    text: str,
    input_schema: Schema,
    declared_schema: Schema | None = None,
    *,
    strict: bool = True,
    field: str = "*",
    precondition: str = "false",
) -> CompiledRecipe:
    """Compile `text` for `input_schema`, or raise RecipeValidationError.

    If `strict`, warnings such as an unknown column are errors too.
    """
    parsed_recipe = parse_recipe(text)
    errors = _autocorrect_directive_names(parsed_recipe)
    if errors:
        parsed_recipe = parse_recipe("\n".join(parsed_recipe.lines))
    builder = RecipeBuilder(input_schema)
    diagnostics = _apply_statements(parsed_recipe, builder, field, precondition)
    reported_lines = {line for line, _ in errors}
    errors += [error for error in parsed_recipe.errors + diagnostics.errors if error[0] not in reported_lines]
    if strict:
        builder.line = max((statement.line for statement in parsed_recipe.statements), default=1)
        for name in get_column_names(declared_schema or ()):
            if builder.are_columns_known and builder.find_column(name) is None:
                builder.add_warning(f"the recipe produces no declared column '{name}', so it would always be null")
        builder.line = 0
        # After a line that could not be read, a column may only seem to be unknown.
        first_error_line = min((line for line, _ in parsed_recipe.errors), default=None)
        errors += [
            warning for warning in builder.warnings if first_error_line is None or warning[0] < first_error_line
        ] + parsed_recipe.warnings
    if errors:
        raise RecipeValidationError(errors)
    return CompiledRecipe(
        parsed_recipe,
        input_schema,
        declared_schema,
        field,
        precondition,
        diagnostics.unknown_schema_reason,
        tuple(diagnostics.unsupported_lines),
        builder,
    )


def _autocorrect_directive_names(parsed_recipe: ParsedRecipe) -> list[tuple[int, str]]:
    """Return an error for each unknown directive, and replace it with the closest name so that later lines can be
    checked.
    """
    known_names = [*DIRECTIVES, *LEGACY_ALIASES]
    name_by_line = {
        statement.line: statement.name for statement in reversed(parsed_recipe.statements)
    } | parsed_recipe.unparsable_lines
    errors = []
    for line, name in name_by_line.items():
        if name not in [*known_names, "#pragma", *parsed_recipe.user_directives]:
            errors.append((line, format_unknown_name("directive", name[:60], known_names)))
            for closest_name in get_close_matches(name[:60].lower(), known_names, n=1):
                parsed_recipe.lines[line - 1] = parsed_recipe.lines[line - 1].replace(name, closest_name, 1)
    return errors


def _apply_statements(
    parsed_recipe: ParsedRecipe, builder: RecipeBuilder, input_field: str, precondition: str
) -> RecipeDiagnostics:
    diagnostics = RecipeDiagnostics()
    if input_field != "*":
        builder.cells = [cell for cell in builder.cells if cell.name == input_field]
    precondition_statements = [] if precondition.strip() in ("", "false") else [None]
    for statement in [*precondition_statements, *parsed_recipe.statements]:
        builder.line = statement.line if statement else 0
        try:
            if statement is None:
                builder.filter_if(jexl.compile_condition(builder, precondition))
            elif statement.name in parsed_recipe.user_directives and statement.name not in DIRECTIVES:
                raise UnsupportedLocallyError("it is a user-defined directive")
            elif statement.name != "#pragma":
                _apply_directive(statement, builder)
            continue
        except RecipeError as error:
            diagnostics.errors.append((builder.line, str(error)))
            if statement and statement.name in _SCHEMA_PRESERVING_DIRECTIVES:
                continue
        except UnsupportedLocallyError as unsupported_error:
            name = statement.name if statement else "the precondition"
            diagnostics.unsupported_lines.append((builder.line, f"{name}: {unsupported_error}"))
            if statement is None or name in _SCHEMA_PRESERVING_DIRECTIVES:
                continue
            diagnostics.unknown_schema_reason = (
                diagnostics.unknown_schema_reason
                or f"line {builder.line}: {name} cannot run locally ({unsupported_error})"
            )
        except DataDependentSchemaError:
            name = statement.name if statement else ""
            diagnostics.unknown_schema_reason = (
                diagnostics.unknown_schema_reason or f"line {builder.line}: the columns after {name} depend on the data"
            )
        builder.are_columns_known = False
    builder.line = 0
    column_operations.materialize_copies(builder)
    return diagnostics


# These change no column and no type, so the schema stays known even if they are unsupported locally.
_SCHEMA_PRESERVING_DIRECTIVES = frozenset(
    ["send-to-error", "send-to-error-and-continue", "fail", "filter-row", "filter-by-regex", "find-and-replace"]
)


_IDEMPOTENT_DIRECTIVES = (_SCHEMA_PRESERVING_DIRECTIVES - {"find-and-replace"}) | {
    *("drop", "keep", "rename", "set-type", "fill-null-or-empty", "trim", "ltrim", "rtrim", "uppercase", "lowercase"),
}


def _apply_directive(statement: RecipeStatement, builder: RecipeBuilder) -> None:
    directive = DIRECTIVES.get(statement.name)
    if directive is None:
        raise RecipeError(format_unknown_name("directive", statement.name[:60], DIRECTIVES))
    arguments, are_all_used = directive.bind_arguments(statement.arguments)
    if not are_all_used:
        builder.warnings.append((builder.line, f"Wrangler would ignore an argument; write: {directive.usage}"))
    if directive.action is None:
        raise UnsupportedLocallyError(directive.summary)
    if directive.name not in _IDEMPOTENT_DIRECTIVES:
        builder.abort_if(
            builder.repeat_condition, "a row that filter-empty-or-null has repeated would be changed twice"
        )
    # Wrangler applies a directive once for each reference to the row object.
    copy_count = builder.copy_count
    for _ in range(copy_count):
        if builder.copy_count == copy_count:
            directive.action(builder, **arguments)
