"""Tables that SQL actions create, and that therefore may not exist when the stack is deployed."""

import copy
import re
from collections.abc import Collection, Iterator
from typing import Any

from stack.cdap.graph import StageType
from stack.compiler.models import CompiledPipeline, TableName

_SQL_COMMENT = re.compile(r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|(?:--|#)[^\n]*|/\*.*?\*/""", re.DOTALL)
_CREATE_STATEMENT = re.compile(
    r"\b(?:CREATE\s+(?:OR\s+REPLACE\s+)?(?:(?:EXTERNAL|SNAPSHOT|MATERIALIZED)\s+)?(?:TABLE|VIEW)(?:\s+IF\s+NOT\s+EXISTS)?"
    r"|LOAD\s+DATA\s+(?:INTO|OVERWRITE))\b\s*([\w`.:-]+)",
    re.IGNORECASE,
)


def find_created_tables(pipeline: CompiledPipeline, default_project: str) -> Iterator[TableName]:
    """Yield the target of each CREATE TABLE, CREATE VIEW and LOAD DATA statement in the pipeline's actions."""
    for action in pipeline.spec.actions:
        sql = action.sql or (action.plugin.properties.get("sql", "") if action.plugin else "")
        for name in _CREATE_STATEMENT.findall(_SQL_COMMENT.sub(lambda match: match[1] or " ", sql)):
            *qualifiers, table = name.replace("`", "").rsplit(".", 2)
            if qualifiers:
                yield TableName([default_project, *qualifiers][-2], qualifiers[-1], table)


def defer_validation(document: dict[str, Any], tables: Collection[TableName]) -> tuple[dict[str, Any], dict[str, str]]:
    """Return `document` with a macro in each stage that uses one of `tables`, and the macros' values.

    At deploy time, Google's plugins look up a source table and dry-run an action's SQL, and fail if a table is missing.
    With a macro in the property, they validate at run time instead.
    """
    if not tables:
        return document, {}
    document, preferences = copy.deepcopy(document), {}
    for stage in document["config"]["stages"]:
        plugin, properties = stage["plugin"], stage["plugin"].get("properties", {})
        for table_name in tables:
            argument = f"deferred.{table_name.table}"
            is_source = (plugin["name"], plugin["type"]) == ("BigQueryTable", StageType.SOURCE)
            if is_source and (properties.get("dataset"), properties.get("table")) == (
                table_name.dataset,
                table_name.table,
            ):
                properties["table"] = f"${{{argument}}}"
            elif plugin["name"] == "BigQueryExecute" and _needs_macro(properties.get("sql", ""), table_name):
                properties["sql"] = f"-- ${{{argument}}}\n{properties['sql']}"
            else:
                continue
            preferences[argument] = table_name.table
    return document, preferences


def _needs_macro(sql: str, table_name: TableName) -> bool:
    return "${" not in sql and bool(re.search(rf"\b{re.escape(str(table_name))}\b", sql.replace("`", "")))
