"""An interpreter for BigQuery scripts on in-memory tables.

ZetaSQL parses the script and evaluates every query, DML statement and expression from its original text. It has no
storage, so control flow, transactions and DDL are interpreted here, by BigQuery's documented rules.
"""

from zetasql.core.exceptions import ServerError, StatusCode

from tests.support.googlesql.evaluator import Table, evaluate_dml, evaluate_query, parse_script
from tests.support.googlesql.values import decode_value


class ScriptError(Exception):
    """A run-time error of a valid script, such as ERROR() or an overflow.

    An invalid script raises another exception.
    """


class _ReturnSignal(Exception):
    pass


class Interpreter:
    def __init__(self, tables):
        """Copy `tables`, which maps `project.dataset.table` to a `Table`.

        Temporary tables are added under unqualified names.
        """
        self.tables = dict(tables)
        self.result = Table(())  # of the last query
        self.is_ordered = False  # whether that query has ORDER BY
        self._variables = {}
        self._snapshot = None  # of `tables`, while a transaction is open

    def run_script(self, sql):
        self._source = sql.encode()
        try:
            self._run_statements(parse_script(sql).statement_list_node)
        except _ReturnSignal:
            pass
        except ServerError as error:
            if error.code == StatusCode.OUT_OF_RANGE:
                raise ScriptError(error.message) from error
            raise
        finally:
            if self._snapshot is not None:
                self._run_rollback_statement(None)

    def _run_statements(self, statements):
        may_declare = statements.variable_declarations_allowed
        for node in map(_unwrap_node, statements.statement_list):
            kind = _get_node_kind(node)
            assert may_declare or kind != "variable_declaration", "DECLARE must be at the start of a block"
            may_declare = may_declare and kind == "variable_declaration"
            handler = getattr(self, f"_run_{kind}", None)
            assert handler, f"add Interpreter._run_{kind} for: {self._get_text(node)[:80]}"
            handler(node)

    def _run_query_statement(self, node):
        self.result, self.is_ordered = self._evaluate(self._get_text(node)), node.query.HasField("order_by")

    def _run_insert_statement(self, node, is_insert=True):
        name = self._get_table_name(node.target_path)
        self.tables[name] = evaluate_dml(self._get_text(node), self.tables, self._variables, name, is_insert)

    def _run_update_statement(self, node):
        self._run_insert_statement(node, is_insert=False)

    _run_delete_statement = _run_update_statement

    def _run_truncate_statement(self, node):
        assert not node.HasField("where"), "BigQuery's TRUNCATE TABLE has no WHERE"
        name = self._get_table_name(node.target_path)
        self.tables[name] = Table(self.tables[name].columns)

    def _run_create_table_statement(self, node):
        definition, create = node.parent, node.parent.parent
        name = self._get_ddl_target(definition.name)
        assert ("." not in name) == (create.scope != 0), f"{name}: exactly the TEMP tables have no dataset"
        if name in self.tables and create.is_if_not_exists:
            return
        assert name not in self.tables or create.is_or_replace, f"{name} already exists"
        if node.HasField("query"):
            table = self._evaluate(self._get_text(node.query))
        elif definition.HasField("like_table_name"):
            table = Table(self.tables[self._get_table_name(definition.like_table_name)].columns)
        else:
            columns = self._get_text(definition.table_element_list)[1:-1]
            table = self._evaluate(f"SELECT * FROM UNNEST(ARRAY<STRUCT<{columns}>>[])")
        names = [column.lower() for column, _ in table.columns]
        assert len(set(names)) == len(names) and "$" not in "".join(names), f"{name} has unnamed or duplicate columns"
        self.tables[name] = table

    def _run_drop_statement(self, node):
        name = self._get_ddl_target(node.name)
        assert self.tables.pop(name, None) or node.is_if_exists, f"{name} does not exist"

    def _run_begin_statement(self, node):
        assert self._snapshot is None, "transactions cannot be nested"
        self._snapshot = dict(self.tables)

    def _run_commit_statement(self, node):
        assert self._snapshot is not None, "no transaction is open"
        self._snapshot = None

    def _run_rollback_statement(self, node):
        assert self._snapshot is not None, "no transaction is open"
        self.tables, self._snapshot = self._snapshot, None

    def _run_if_statement(self, node):
        branches = [(node.condition, node.then_list)]
        branches += [(clause.condition, clause.body) for clause in node.elseif_clauses.elseif_clauses]
        self._run_statements(next((body for condition, body in branches if self._is_true(condition)), node.else_list))

    def _run_begin_end_block(self, node):
        assert not node.HasField("handler_list"), "EXCEPTION handlers are not interpreted"
        outer_names = set(self._variables)
        self._run_statements(node.statement_list_node)
        self._variables = {name: value for name, value in self._variables.items() if name in outer_names}

    def _run_variable_declaration(self, node):
        value = self._get_text(node.default_value) if node.HasField("default_value") else "NULL"
        if node.HasField("type"):
            value = f"ARRAY<{self._get_text(node.type)}>[{value}][OFFSET(0)]"  # coerces, where CAST would convert
        for identifier in node.variable_list.identifier_list:
            assert identifier.id_string not in self._variables, f"{identifier.id_string} is declared twice"
            self._variables[identifier.id_string] = self._evaluate(f"SELECT {value}")

    def _run_single_assignment(self, node):
        self._assign_variable(node.variable.id_string, self._get_text(node.expression))

    def _run_assignment_from_struct(self, node):
        fields = self._evaluate(f"SELECT ({self._get_text(node.struct_expression)}).*")
        for identifier, column, cell in zip(node.variables.identifier_list, fields.columns, *fields.rows, strict=True):
            self._variables["_field"] = Table((column,), ((cell,),))
            self._assign_variable(identifier.id_string, "_field")

    def _run_assert_statement(self, node):
        if not self._is_true(node.expr):
            raise ScriptError(node.description.string_value or "Assertion failed")

    def _run_raise_statement(self, node):
        self._evaluate(f"SELECT ERROR({self._get_text(node.message)})")

    def _run_return_statement(self, node):
        raise _ReturnSignal

    def _assign_variable(self, name, expression):
        value = self._evaluate(f"SELECT IF(TRUE, {expression}, {name})")
        assert value.columns[0][1] == self._variables[name].columns[0][1], f"SET changes the type of {name}"
        self._variables[name] = value

    def _is_true(self, condition):
        result = self._evaluate(f"SELECT IF({self._get_text(condition)}, TRUE, FALSE)")
        return decode_value(result.rows[0][0], result.columns[0][1])

    def _evaluate(self, query):
        return evaluate_query(query, self.tables, self._variables)

    def _get_ddl_target(self, path):
        name = self._get_table_name(path)
        assert self._snapshot is None or "." not in name, f"DDL on the permanent table {name} is inside a transaction"
        return name

    def _get_table_name(self, path):
        return ".".join(identifier.id_string for identifier in _unwrap_node(path).names)

    def _get_text(self, node):
        node = _unwrap_node(node)
        while not hasattr(node, "parse_location_range"):
            node = node.parent
        return self._source[node.parse_location_range.start : node.parse_location_range.end].decode()


def _unwrap_node(node):
    """Return the concrete node inside the `Any...Proto` unions that represent its base classes."""
    while node.DESCRIPTOR.name.startswith("Any"):
        [(_, node)] = node.ListFields()
    return node


def _get_node_kind(node):
    """Return the node's type in snake case, such as `if_statement` for an ASTIfStatementProto."""
    name = node.DESCRIPTOR.name.removeprefix("AST").removesuffix("Proto")
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name)[1:]
