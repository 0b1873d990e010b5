"""The rows that one stage passes to the next."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from stack.cdap.properties import get_column
from stack.schema.types import Schema
from stack.sql.duckdb import quote_identifier


@dataclass(frozen=True)
class Relation:
    """A SQL row source with its schema.

    Its columns are named c0, c1 and so on, because CDAP's names are case-sensitive and DuckDB's are not.
    """

    sql: str  # for a FROM clause
    schema: Schema
    row_count: int | None = None  # None for a stream, which can be read only once
    # The rows that the stage rejected: its input's columns, then `message`, `code` and `stage`.
    error_relation: Relation | None = None

    def get_column_sql(self, name: str) -> str:
        return f"c{self.schema.index(get_column(self.schema, name))}"

    @property
    def column_aliases(self) -> list[str]:
        return [f"c{index}" for index in range(len(self.schema))]

    @property
    def named_query(self) -> str:
        """A query that returns the columns under their schema names."""
        select_items = (
            f"c{index} AS {quote_identifier(schema_column.name)}" for index, schema_column in enumerate(self.schema)
        )
        return f"SELECT {', '.join(select_items)} FROM {self.sql}"


def build_select(expressions: Iterable[str], from_sql: str) -> str:
    """Return a relation's SQL, given one expression for each column and the FROM clause `from_sql`."""
    return f"(SELECT {', '.join(f'{sql} AS c{index}' for index, sql in enumerate(expressions))} FROM {from_sql})"


def union_relations(relations: Sequence[Relation], schema: Schema) -> Relation:
    if len(relations) == 1:
        return relations[0]
    sql = " UNION ALL ".join(f"FROM {relation.sql}" for relation in relations)
    return Relation(f"({sql})", schema, sum(relation.row_count or 0 for relation in relations))
