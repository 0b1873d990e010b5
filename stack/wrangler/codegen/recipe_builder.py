"""The mutable state from which a recipe's SQL is built: one symbolic row that represents every input row."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Self

lazy from duckdb import DuckDBPyConnection

from stack.errors import UnsupportedLocallyError, format_unknown_name
from stack.schema.types import Schema, Type
from stack.sql.duckdb import quote_identifier
from stack.wrangler.codegen.expression_graph import ExpressionGraph
from stack.wrangler.codegen.values import NULL, NULL_TYPE, Value, join_and, join_or, negate
from stack.wrangler.errors import DataDependentSchemaError
lazy from stack.wrangler.java.regex.parser import RegexGroup

MAX_PROBE_COUNT = 300
_MAX_SUGGESTION_COUNT = 20  # each compares the name with every column's


class RowStatus(IntEnum):
    VALID = 0
    FILTERED = 1
    REJECTED = 2  # by a directive, such as send-to-error
    FAILED = 3  # by an exception
    UNSUPPORTED = 4  # Wrangler's result for this row cannot be reproduced, so the query stops


@dataclass(frozen=True)
class RowCheck:
    """A condition that gives a row a status other than `VALID`."""

    condition: str
    status: RowStatus
    message: str
    line: int
    is_parse_failure: bool = False  # Java throws a NumberFormatException


def build_first_match_sql(checks: Sequence[RowCheck], start: int = 1) -> str:
    """Return SQL for the number, counted from `start`, of the first of `checks` that is true."""
    cases = (f"WHEN {check.condition} THEN {number}" for number, check in enumerate(checks, start))
    return f"CASE {' '.join(cases)} END"


@dataclass(frozen=True)
class Cell:
    """A column of the symbolic row.

    `presence` is false in the rows without it, such as short CSV lines, where its value is NULL.
    """

    name: str
    value: Value
    presence: str = "TRUE"


class RecipeBuilder:
    """The columns, variables and checks of a recipe so far.

    Its SQL is evaluated for every input row, even a failed one, so none of it may raise.
    """

    def __init__(
        self,
        schema: Schema,
        relation: str = "input",
        connection: DuckDBPyConnection | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        self.graph = ExpressionGraph()
        self.relation, self.connection = relation, connection
        self.inputs = [
            self.graph.bind_input(name) for name in names or [quote_identifier(column.name) for column in schema]
        ]
        self.row_number = self.graph.bind_input("row_number() OVER ()")
        self.cells = [Cell(c.name, self.import_value(sql, c.type)) for c, sql in zip(schema, self.inputs, strict=True)]
        self.input_values = [cell.value for cell in self.cells]
        self.variables: dict[str, Value] = {}
        # by SQL name: conditions, and the regex that it matches under each
        self.inferred_patterns: dict[str, list[tuple[str, RegexGroup]]] = {}
        self.checks: list[RowCheck] = []
        self.line = 0
        self._guards = ["TRUE"]

        self.warnings: list[tuple[int, str]] = []
        self.are_columns_known = True
        self.needs_data = False
        self._probe_count = 0
        self.reorder_conditions: list[str] = []  # true where the order of `cells` differs from Wrangler's

        self.copy_count = 1  # how many references to this row object Wrangler's list has
        self.repeat_condition = "FALSE"  # true for the rows that have several references, if only some do
        self.split_indexes: list[str] = []  # a row's indexes among those that one input row was split into
        self.check_count_before_split = 0
        self.is_unordered = False  # a join has lost the order of the rows

    def copy(self) -> Self:
        """Return a builder in the same state, which can be changed independently of this one."""
        builder = copy(self)
        # The items of these containers are never changed in place.
        vars(builder).update(
            {name: copy(value) for name, value in vars(self).items() if isinstance(value, list | dict)}
        )
        builder.graph = self.graph.copy()
        return builder

    def import_value(self, sql: str, type_: Type) -> Value:
        """Convert `sql`, an input value of `type_`, to its storage type."""
        return self.bind_value(Value(f"make_timestamp(epoch_us({sql}))" if type_.kind == "timestamp" else sql, type_))

    def find_column(self, name: str) -> int | None:
        """Return the index of the first column named `name`, ignoring case as Wrangler does, or None."""
        lowercase_name = name.lower()
        return next((index for index, cell in enumerate(self.cells) if cell.name.lower() == lowercase_name), None)

    def resolve_column(self, name: str) -> int | None:
        """Return `find_column(name)`, after filling that column from its duplicates in the rows where it is absent."""
        index = self.find_column(name)
        if index is not None and self.cells[index].presence != "TRUE":
            duplicate_indexes = [
                i for i, duplicate in enumerate(self.cells) if i > index and duplicate.name.lower() == name.lower()
            ]
            for duplicate_index in duplicate_indexes:
                cell, duplicate = self.cells[index], self.cells[duplicate_index]
                is_moved = self.bind_sql(join_and([negate(cell.presence), duplicate.presence]))
                self.reorder_conditions.append(is_moved)
                if duplicate.name != cell.name:
                    self.abort_if(is_moved, f"some rows have a column '{cell.name}', and others '{duplicate.name}'")
                value = self.choose_value([(cell.presence, cell.value)], duplicate.value)
                self.cells[index] = Cell(cell.name, value, self.bind_sql(join_or([cell.presence, duplicate.presence])))
                has_both = self.bind_sql(join_and([cell.presence, duplicate.presence]))
                self.cells[duplicate_index] = Cell(
                    duplicate.name, self.choose_value([(has_both, duplicate.value)]), has_both
                )
        return index

    def require_column(self, name: str) -> int | None:
        """Return `resolve_column(name)`, and record a warning if the column is unknown."""
        if not self.are_columns_known:
            raise DataDependentSchemaError
        if (index := self.resolve_column(name)) is None:
            self.warn_unknown_column(name)
        return index

    def warn_unknown_column(self, name: str) -> None:
        if self.are_columns_known:
            choices = self.cells if len(self.warnings) < _MAX_SUGGESTION_COUNT else []
            self.add_warning(format_unknown_name("column", name, (cell.name for cell in choices)))

    def add_warning(self, message: str) -> None:
        """Record something that Wrangler accepts but that is never intended. In a spec, it is an error."""
        self.warnings.append((self.line, message))

    def get_value(self, name: str) -> Value:
        """Return the value of `name` in an expression: a variable, otherwise a column, otherwise null."""
        if name in self.variables:
            return self.variables[name]
        index = self.require_column(name)
        return NULL if index is None else self.cells[index].value

    def bind_sql(self, sql: str, guard: str = "TRUE") -> str:
        """Return a short name for `sql`, which is evaluated once however often the name is used."""
        return self.graph.bind_sql(sql, guard=guard)

    def bind_value(self, value: Value) -> Value:
        return replace(
            value, sql=self.bind_sql(value.sql), alternatives=tuple(map(self.bind_value, value.alternatives))
        )

    @property
    def guard(self) -> str:
        return self._guards[-1]

    @contextmanager
    def apply_guard(self, condition: str) -> Iterator[None]:
        """Restrict the checks that are added in this block to the rows where `condition` is true."""
        self._guards.append(self.bind_sql(join_and([self.guard, condition])))
        try:
            yield
        finally:
            self._guards.pop()

    def compute_lazily[T: Value](self, compute: Callable[[], T]) -> T:
        """Return the result of `compute`, evaluated only in the rows where the current guard is true and null
        elsewhere.
        """
        node_count, check_count = len(self.graph), len(self.checks)
        value = compute()
        checks = self.checks[check_count:]
        fields = [*(variant.sql for variant in value.variants), build_first_match_sql(checks) if checks else "NULL"]
        struct_fields = ", ".join(f"f{index} := {sql}" for index, sql in enumerate(fields))
        if (
            self.guard == "TRUE"
            or (lambda_sql := self.graph.bind_in_lambdas(f"struct_pack({struct_fields})", node_count)) is None
        ):
            return value
        result = self.bind_sql(f"CASE WHEN {self.guard} THEN {lambda_sql} END")
        *values, check_number = (self.bind_sql(f"{result}.f{index}") for index in range(len(fields)))
        self.checks[check_count:] = [
            replace(check, condition=f"{check_number} = {number}") for number, check in enumerate(checks, 1)
        ]
        alternatives = tuple(
            replace(alternative, sql=sql) for alternative, sql in zip(value.alternatives, values[1:], strict=True)
        )
        return replace(value, sql=values[0], alternatives=alternatives)

    def fail_if(self, condition: str, message: str, *, is_parse_failure: bool = False) -> None:
        """Fail the rows where `condition` is true, as a Java exception does.

        A row's first true check decides its status.
        """
        self._add_check(condition, RowStatus.FAILED, message, is_parse_failure)

    def reject_if(self, condition: str, message: str) -> None:
        self._add_check(condition, RowStatus.REJECTED, message)

    def filter_if(self, condition: str) -> None:
        self._add_check(condition, RowStatus.FILTERED, "")

    def abort_if(self, condition: str, reason: str) -> None:
        """Stop the run at a row where `condition` is true, because Wrangler's result for it cannot be reproduced."""
        self._add_check(condition, RowStatus.UNSUPPORTED, reason)

    def _add_check(self, condition: str, status: RowStatus, message: str, is_parse_failure: bool = False) -> None:
        if (guarded_condition := join_and([self.guard, condition])) != "FALSE":
            self.checks.append(RowCheck(guarded_condition, status, message, self.line, is_parse_failure))

    def choose_value(self, branches: Sequence[tuple[str, Value]], default: Value = NULL) -> Value:
        """Return the value of the first branch whose condition is true. The branches may differ in type."""
        branches = [(condition, value) for condition, value in branches if condition != "FALSE"]
        if not branches or branches[0][0] == "TRUE":
            return branches[0][1] if branches else default
        values = [*(value for _, value in branches), default]
        types = dict.fromkeys(v.type for value in values for v in value.variants if v.type != NULL_TYPE)
        conditions = [self.bind_sql(condition) if len(types) > 1 else condition for condition, _ in branches]
        merged_variants = []
        for type_ in types:
            typed_variants = [next((v for v in value.variants if v.type == type_), None) for value in values]
            *results, default_sql = (variant.sql if variant else "NULL" for variant in typed_variants)
            cases = " ".join(f"WHEN {c} THEN {result}" for c, result in zip(conditions, results, strict=True))
            is_blank = all(variant.is_blank for variant in typed_variants if variant)
            merged_variants.append(
                Value(self.bind_sql(f"CASE {cases} ELSE {default_sql} END"), type_, is_blank=is_blank)
            )
        return replace(merged_variants[0], alternatives=tuple(merged_variants[1:])) if merged_variants else NULL

    def dispatch_by_type(self, value: Value, operation: Callable[[Value], Value]) -> Value:
        """Apply `operation` to each variant of `value` and merge the results.

        Nulls are passed with the first variant.
        """
        primary, *alternatives = self.bind_value(value).variants
        if not alternatives:
            return operation(primary)
        conditions = [f"{alternative.sql} IS NOT NULL" for alternative in alternatives]
        with self.apply_guard(negate(join_or(conditions))):
            primary_result = operation(primary)
        branches = []
        for condition, alternative in zip(conditions, alternatives, strict=True):
            with self.apply_guard(condition):
                branches.append((condition, operation(alternative)))
        # The primary type stays first.
        return self.choose_value([(negate(join_or(conditions)), primary_result), *branches[:-1]], branches[-1][1])

    @property
    def active_condition(self) -> str:
        """The condition that a row has passed every check so far."""
        return negate(join_or(check.condition for check in self.checks))

    def run_probe_query(self, query: str, **expressions: str) -> list[tuple[Any, ...]]:
        """Run `query` over the table `active_rows`, which has `expressions` for each row that has passed every check so
        far.
        """
        self.needs_data = True
        self._probe_count += 1
        if self._probe_count > MAX_PROBE_COUNT:
            raise UnsupportedLocallyError(f"finding the columns takes more than {MAX_PROBE_COUNT} passes over the data")
        if self.connection is None:
            raise DataDependentSchemaError
        # The volatile call keeps DuckDB from inlining every subexpression into the filter.
        active_column = f"{join_and([self.guard, self.active_condition])} AND random() < 2 AS is_active"
        rows = self.graph.build_select(
            [*(f"{sql} AS {name}" for name, sql in expressions.items()), active_column], self.relation
        )
        return self.connection.execute(f"WITH active_rows AS (FROM ({rows}) WHERE is_active) {query}").fetchall()
