"""The linter of a recipe, which tracks each column's type from one directive to the next."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from stack.errors import UnsupportedLocallyError
from stack.schema.types import STRING, Schema
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import NULL_TYPE, Value, make_null
from stack.wrangler.directives import column_operations
from stack.wrangler.directives.catalog import DIRECTIVES
from stack.wrangler.errors import DataDependentSchemaError, RecipeError
from stack.wrangler.jexl.coercion import NUMBER_KINDS
from stack.wrangler.lint.expression import ExpressionLinter, LintFinding
from stack.wrangler.lint.guards import Guard, build_directive_guard, build_output_guard
from stack.wrangler.lint.terms import LintFix, Term
from stack.wrangler.syntax import RecipeStatement, parse_recipe

# The result type of these does not depend on the input type, so it is known even after `parse-as-csv`.
_CONVERSIONS = ("set-type", "parse-as-datetime", "parse-as-simple-date", "parse-timestamp")


class RecipeLinter:
    """The linter of the recipes and filters of one Wrangler stage, in order.

    A column of unknown type has no findings.
    """

    def __init__(self, input_schema: Schema) -> None:
        self._builder = RecipeBuilder(input_schema)
        self._input_types = {column.name: column.type for column in input_schema}
        # The guards that the last recipe needs, by line. Line 0 stands for the conversion to the declared schema.
        self.guards: list[tuple[int, Guard]] = []

    def lint_recipe(self, recipe: str, declared_schema: Schema | None = None) -> list[tuple[int, str]]:
        """Return each error in `recipe` with its line number, and set `guards`."""
        errors = []
        last_lines: dict[str, int] = {}  # the last line that names each column
        self.guards = []
        statements = parse_recipe(recipe).statements
        statement_counts = Counter(statement.line for statement in statements)
        for statement in statements:
            errors += [(statement.line, message) for message in self._add_guard(statement, statement_counts)]
            errors += [(statement.line, str(finding)) for finding in self._lint_statement(statement)]
            last_lines |= {name.lower(): statement.line for kind, name in statement.arguments if kind == "column"}
        # A column that is declared as a double or a string is converted on purpose.
        converted_names = {column.name.lower() for column in declared_schema or () if column.type.kind != "decimal"}
        for cell in self._builder.cells:
            is_checked = cell.name.lower() in last_lines and cell.name.lower() not in converted_names
            if is_checked and (message := _check_decimal_column(cell.name, cell.value)):
                errors.append((last_lines[cell.name.lower()], message))
        for column in declared_schema or ():
            kinds = self._get_kinds(column.name)
            is_unchanged = not kinds and self._input_types.get(column.name) == column.type
            if not is_unchanged and (guard := build_output_guard(column, kinds)):
                self.guards.append((0, guard))
        return errors

    def lint_filter(self, condition: str, macros: Mapping[str, str]) -> tuple[str, list[LintFinding]]:
        """Return `condition` with every fix applied, and the findings. `macros` is as for `ExpressionLinter`."""
        linter = ExpressionLinter(self._builder, applies_optional=True, macros=macros)
        result = linter.lint_expression(condition)
        if result.is_one_of([*NUMBER_KINDS, "string"]) and not result.is_macro:
            reason = f"the result is {' or '.join(sorted(result.kinds))}, expected boolean; compare it with a value"
            linter.findings.append(LintFinding(condition, LintFix(reason)))
        return result.source, linter.findings

    def _add_guard(self, statement: RecipeStatement, statement_counts: Mapping[int, int]) -> list[str]:
        """Record the guard that `statement` needs, or return the errors that no guard can fix."""
        try:
            arguments, _ = DIRECTIVES[statement.name].bind_arguments(statement.arguments)
        except KeyError, RecipeError, UnsupportedLocallyError:
            return []
        try:
            guard = build_directive_guard(statement.name, arguments, self._get_kinds)
        except RecipeError as error:
            return [str(error)]
        except UnsupportedLocallyError:
            return []
        if guard and statement_counts[statement.line] > 1:
            return [f"{guard.hazard}; put {statement.name} on a line of its own, so that it can be guarded"]
        if guard:
            self.guards.append((statement.line, guard))
        return []

    def _get_kinds(self, column: str) -> set[str]:
        """Return the kinds of type that `column` can have, or an empty set if they are unknown."""
        if (index := self._builder.find_column(column)) is None:
            return set()
        variants = self._builder.cells[index].value.variants
        kinds = {variant.type.kind for variant in variants if variant.type != NULL_TYPE and not variant.is_blank}
        return set() if "other" in kinds else kinds

    def _lint_statement(self, statement: RecipeStatement) -> list[LintFinding]:
        builder, linter = self._builder, ExpressionLinter(self._builder)
        builder.checks.clear()
        builder.warnings.clear()
        with suppress(KeyError, RecipeError, DataDependentSchemaError, UnsupportedLocallyError):
            directive = DIRECTIVES[statement.name]
            arguments, _ = directive.bind_arguments(statement.arguments)
            if source := next((value for kind, value in statement.arguments if kind == "expression"), None):
                self._assign_result(statement.name, arguments, linter.lint_expression(source))
                return linter.findings
            if directive.action:
                if statement.name in _CONVERSIONS and builder.find_column(arguments["column"]) is None:
                    column_operations.set_column(builder, arguments["column"], make_null(STRING))
                directive.action(builder, **arguments)
                return []
        if statement.name != "#pragma":
            builder.cells = []  # The directive may have changed any column.
        return linter.findings

    def _assign_result(self, directive: str, arguments: Mapping[str, str], result: Term) -> None:
        value = Value(result.operand.sql, result.operand.type, result.operand.alternatives, result.operand.is_blank)
        if directive == "set-column":
            column_operations.set_column(self._builder, arguments["column"], value)
        elif directive == "set-variable":
            self._builder.variables[arguments["name"]] = self._builder.bind_value(value)


def _check_decimal_column(name: str, value: Value) -> str | None:
    types = [variant.type for variant in value.variants if not variant.is_blank]
    scales = [type_.scale for type_ in types if type_.kind == "decimal"]
    if not scales or len(types) == 1 or any(type_.kind not in NUMBER_KINDS for type_ in types):
        return None
    return (
        f"'{name}' is {' or '.join(map(str, types))}, depending on the row, so it would be stored as a double and "
        f"lose digits; add the directive set-type :{name} decimal {max(scales)}"
    )
