"""Generation of DuckDB SQL from parsed BigQuery statements."""

import os
from collections.abc import Callable

from sqlglot import exp
from sqlglot.errors import ErrorLevel, UnsupportedError

from stack.errors import UnsupportedLocallyError
from stack.sql.parser import parse_sql

type TableResolver = Callable[[str, str], str]  # returns the SQL name of a dataset's table
type Fragment = str | list[str]  # SQL text, or [dataset, table]

_DELIMITER = os.urandom(16).hex()  # surrounds a table's index; random, so that no user's text contains it


def transpile_to_fragments(text: str) -> list[list[Fragment]]:
    """Transpile each statement of `text`, and leave its table names unresolved."""
    tables: list[list[str]] = []

    def add_table(dataset: str, table: str) -> str:
        tables.append([dataset, table])
        return f"{_DELIMITER}{len(tables) - 1}{_DELIMITER}"

    statements = (generate_duckdb_sql(statement, add_table).split(_DELIMITER) for statement in parse_sql(text))
    return [[tables[int(part)] if index % 2 else part for index, part in enumerate(parts)] for parts in statements]


def generate_duckdb_sql(statement: exp.Expr, resolve_table: TableResolver) -> str:
    """Generate DuckDB SQL for `statement`, which is modified in place."""
    for node in list(statement.walk()):
        if isinstance(node, exp.Command | exp.Declare | exp.Set):
            raise UnsupportedLocallyError(f"BigQuery scripting is not supported locally: {node.sql('bigquery')[:60]}")
        if isinstance(node, exp.Table) and node.db and node.name:
            name = resolve_table(node.db, node.name)
            node.set("catalog", None)
            node.set("db", None)
            node.set("this", exp.Var(this=name))
        elif isinstance(node, exp.DataType) and node.this == exp.DataType.Type.DECIMAL and not node.expressions:
            # DuckDB's default scale is only 3.
            node.set("expressions", [exp.DataTypeParam(this=exp.Literal.number(parameter)) for parameter in (38, 9)])
        elif isinstance(node, exp.Normalize) and str(node.args.get("form") or "NFC").upper() == "NFC":
            node.replace(exp.Anonymous(this="nfc_normalize", expressions=[node.this]))
    try:
        return statement.sql("duckdb", unsupported_level=ErrorLevel.RAISE, copy=False, comments=False)
    except UnsupportedError as error:
        raise UnsupportedLocallyError(f"this SQL is not supported locally: {error}") from error
