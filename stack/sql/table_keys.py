"""Keys that identify tables and columns as the local engine does: without the project, and in lower case."""

import re
from collections.abc import Collection

type TableKey = tuple[str, str]  # dataset and table
ALL_COLUMNS = "*"  # the wildcard in a set of column names

_DOTTED_PAIR_PATTERN = re.compile(r"(?<!\w)(?=(\w+)`?\s*\.\s*`?([\w-]+))")


def parse_table_key(name: str) -> TableKey:
    prefix, _, table = name.lower().rpartition(".")
    return prefix.rpartition(".")[2], table


def find_table_keys(text: str) -> set[TableKey]:
    """Find every table that SQL or a spec may name, without parsing it. Some results are `alias.column` instead."""
    return {(dataset, table) for dataset, table in _DOTTED_PAIR_PATTERN.findall(text.lower())}


def is_column_listed(column: str, columns: Collection[str]) -> bool:
    return ALL_COLUMNS in columns or column.lower() in columns
