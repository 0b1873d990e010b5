"""Selection of the columns to mask in a query's result."""

from collections import defaultdict

from sqlglot import exp

from fusion_runtime.contract.batch import REJECTS_TABLE
from fusion_runtime.ingest.rejects_csv import MASK
from fusion_runtime.sql import join_templates
from stack.compiler.project import LOCAL_TARGET
from stack.engine.database import Database
from stack.local.masking import MaskRule
from stack.schema.types import get_column_names
from stack.sql.duckdb import render_duckdb
from stack.sql.lineage import get_table_key, trace_query
from stack.sql.table_keys import TableKey, is_column_listed


def find_masked_columns(db: Database, statement: exp.Expr, rules: list[MaskRule]) -> list[bool]:
    """Return whether to mask each result column: `[]` if nothing sensitive is read, and `[True]` if tracing fails."""
    tables = {get_table_key(node) for node in statement.find_all(exp.Table) if node.db}
    schemas = {
        table: [name.lower() for name in get_column_names(db.get_table_schema(*table) or ())] for table in tables
    }
    sensitive_columns: dict[TableKey, set[str]] = defaultdict(set)
    reject_keys: dict[str, set[str]] = defaultdict(set)
    for rule in rules:
        if rule.pipeline and rule.table in tables:
            reject_keys[rule.pipeline] |= rule.columns
        else:
            sensitive_columns[rule.table].update(
                name for name in schemas.get(rule.table, ()) if is_column_listed(name, rule.columns)
            )
    if reject_keys:
        _mask_rejects(db, statement, reject_keys)
    if not any(sensitive_columns.values()) or isinstance(statement, exp.Describe):
        return []
    column_sensitivity = trace_query(statement, schemas, sensitive_columns)
    return [True] if column_sensitivity is None else [is_sensitive for _, is_sensitive in column_sensitivity]


def _mask_rejects(db: Database, statement: exp.Expr, keys_by_pipeline: dict[str, set[str]]) -> None:
    """Redirect `statement` to a view of the rejects table that masks the cells named in `keys_by_pipeline`."""
    cases = join_templates(" ", (t"WHEN {pipeline} THEN [{columns}]" for pipeline, columns in keys_by_pipeline.items()))
    is_sensitive = t"k IN CASE pipeline {cases} ELSE [] END AND json_type(cells -> k) != 'NULL'"
    patch = t"to_json(map_from_entries([(k, {MASK}) FOR k IN json_keys(cells) IF {is_sensitive}]))"
    rejects_table = db.get_table_sql(LOCAL_TARGET.control_dataset, REJECTS_TABLE)
    cells = t"json_merge_patch(cells, {patch})::VARCHAR AS cells"
    db.execute(
        render_duckdb(t"CREATE TEMP VIEW {REJECTS_TABLE:id} AS SELECT * REPLACE ({cells}) FROM {rejects_table:sql}")
    )
    for node in statement.find_all(exp.Table):
        if get_table_key(node) == (LOCAL_TARGET.control_dataset, REJECTS_TABLE):
            db.table_overrides[node.db, node.name] = f"temp.main.{REJECTS_TABLE}"
