"""Column lineage for sensitivity. Queries, views, SQL actions and charts all use this one rule.

A value computed from a sensitive column is sensitive, and so is an aggregate, since a group may have one row. Only a
count is not. A column that only filters, joins or orders the rows does not make them sensitive.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

from sqlglot import exp
from sqlglot.errors import SqlglotError
lazy from sqlglot.lineage import lineage
lazy from sqlglot.optimizer.qualify import qualify

from stack.errors import FusionError
from stack.sql.parser import parse_sql
from stack.sql.table_keys import ALL_COLUMNS, TableKey, is_column_listed

type ColumnsByTable = dict[TableKey, list[str]]  # column names in lower case, of the tables for which they are known
type SensitiveColumns = Mapping[TableKey, Collection[str]]

_TEMPORARY_DATASET = "_session"
_NON_COPYING_STATEMENTS = (
    exp.Query,
    exp.Delete,
    exp.Drop,
    exp.TruncateTable,
    exp.Transaction,
    exp.Commit,
    exp.Rollback,
)


def trace_query(
    query: exp.Expr, schemas: ColumnsByTable, sensitive_columns: SensitiveColumns
) -> list[tuple[str, bool]] | None:
    """Return each result column's name and whether it is sensitive, or None if `query` cannot be traced."""
    with suppress(SqlglotError, RecursionError, AssertionError, LookupError, ValueError):
        return _trace_columns(query.copy(), schemas, sensitive_columns)
    return None


def is_sensitive_expression(sql: str, columns: Sequence[str], sensitive_columns: Collection[str]) -> bool:
    """Return whether the expression `sql`, over one table with `columns`, is sensitive."""
    [query], table = parse_sql(f"SELECT {sql} FROM _dataset._table"), ("_dataset", "_table")
    column_sensitivity = trace_query(
        query, {table: [name.lower() for name in columns]}, {table: {*map(str.lower, sensitive_columns)}}
    )
    return column_sensitivity is None or column_sensitivity[0][1]


def trace_script(
    sql: str, schemas: ColumnsByTable, sensitive_columns: SensitiveColumns
) -> dict[TableKey, set[str]] | None:
    """Return `sensitive_columns` plus the columns that the script copies them to, or None if it cannot be traced.

    The tables that the script creates from sensitive ones are added to `schemas`.
    """
    try:
        statements = parse_sql(sql)
    except FusionError:
        return None
    result = {table: set(columns) for table, columns in sensitive_columns.items()}
    for statement in statements:
        cte_names = {cte.alias.lower() for cte in statement.find_all(exp.CTE)}
        for table in statement.find_all(exp.Table):
            if not table.db and table.name.lower() not in cte_names:
                table.set("db", exp.to_identifier(_TEMPORARY_DATASET))
        if isinstance(statement, exp.Create | exp.Insert | exp.Update | exp.Merge):
            target = statement.this.find(exp.Table)
            if target is None:
                return None
            if any(result.get(get_table_key(table)) for table in statement.find_all(exp.Table)):
                columns = _trace_write(statement, get_table_key(target), schemas, result)
                result.setdefault(get_table_key(target), set()).update(columns)
        elif not isinstance(statement, _NON_COPYING_STATEMENTS):
            return None
    return result


def list_tables(sql: str) -> set[TableKey]:
    return {get_table_key(table) for statement in parse_sql(sql) for table in statement.find_all(exp.Table) if table.db}


def get_table_key(table: exp.Table) -> TableKey:
    return table.db.lower(), table.name.lower()


def _trace_write(
    statement: exp.Expr, target: TableKey, schemas: ColumnsByTable, sensitive_columns: SensitiveColumns
) -> set[str]:
    target_columns: Sequence[str] | None = None  # of the written columns, if they are not the query's own
    if isinstance(statement, exp.Update | exp.Merge):
        query = exp.select(*_iter_assignments(statement)).from_(statement.this.copy())
        source = statement.args.get("using") or (statement.args.get("from_") or exp.From()).this
        query = query.join(source.copy()) if source else query
        if not query.selects:  # a MERGE that only deletes
            return set()
    else:
        query = statement.expression or exp.select("*")  # CLONE, COPY or LIKE has no query
        if isinstance(statement.this, exp.Schema):
            target_columns = [column.name.lower() for column in statement.this.expressions]
        elif isinstance(statement, exp.Insert):
            target_columns = schemas.get(target, ())
    if (column_sensitivity := trace_query(query, schemas, sensitive_columns)) is None:
        return {ALL_COLUMNS}
    if target_columns is None:
        if isinstance(statement, exp.Create) and not statement.args.get("exists"):
            schemas.setdefault(target, [name for name, _ in column_sensitivity])
        return {name for name, is_sensitive in column_sensitivity if is_sensitive}
    if len(target_columns) != len(column_sensitivity):
        return {ALL_COLUMNS for _, is_sensitive in column_sensitivity if is_sensitive}
    return {name for name, (_, is_sensitive) in zip(target_columns, column_sensitivity, strict=True) if is_sensitive}


def _iter_assignments(statement: exp.Expr) -> Iterator[exp.Expr]:
    """Yield the values that an UPDATE or a MERGE writes, as the items of a SELECT."""
    for write in statement.find_all(exp.Update, exp.Insert):
        if isinstance(write, exp.Update):
            pairs = [(assignment.this, assignment.expression) for assignment in write.expressions]
        elif isinstance(write.this, exp.Tuple) and write.expression:
            pairs = list(zip(write.this.expressions, write.expression.expressions, strict=False))
        else:  # INSERT ROW, or values with no column list
            yield exp.Anonymous(this="whole_row", expressions=[exp.Star()])
            continue
        yield from (exp.alias_(value.copy(), column.name, quoted=True) for column, value in pairs)


def _trace_columns(
    query: exp.Expr, schemas: ColumnsByTable, sensitive_columns: SensitiveColumns
) -> list[tuple[str, bool]] | None:
    for node in list(query.walk()):
        if isinstance(node, exp.Identifier):
            node.set("this", node.name.lower())
        elif isinstance(node, exp.Table):
            node.set("catalog", None)
        elif isinstance(node, exp.Count | exp.CountIf | exp.ApproxDistinct):
            node.replace(exp.Anonymous(this="counted"))
    sqlglot_schema: dict[str, dict[str, object]] = {}
    for (dataset, table), columns in schemas.items():
        if columns:
            sqlglot_schema.setdefault(dataset, {})[table] = dict.fromkeys(columns, "STRING")
    # With no schema, a reference to a table's whole row would be taken for a column.
    aliases = {
        node.alias_or_name for node in query.find_all(exp.Table) if node.db and not schemas.get(get_table_key(node))
    }
    if any(column.name in aliases and not column.table for column in query.find_all(exp.Column)):
        return None
    query = qualify(query, dialect="bigquery", schema=dict(sqlglot_schema))
    # These carry a value from one column to another in ways that lineage does not follow.
    is_unsupported = query.find(exp.TableColumn, exp.Star, exp.Pivot, exp.Unnest, exp.Columns) or any(
        with_clause.args.get("recursive") for with_clause in query.find_all(exp.With)
    )
    if is_unsupported or not isinstance(query, exp.Query):
        return None
    column_names = query.named_selects
    for index, column in enumerate(query.selects):
        column.replace(exp.alias_(column.unalias(), f"result {index}", quoted=True))

    def is_sensitive(alias: str) -> bool:
        root = lineage(exp.column(alias, quoted=True), query, sqlglot_schema, dialect="bigquery", trim_selects=False)
        return any(
            is_column_listed(
                exp.to_column(node.name, dialect="bigquery").name, sensitive_columns.get(get_table_key(node.source), ())
            )
            for node in root.walk()
            if isinstance(node.source, exp.Table)
        )

    return list(zip(column_names, map(is_sensitive, query.named_selects), strict=True))
