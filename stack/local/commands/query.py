"""`fusion query`: runs BigQuery SQL on the local tables, and prints a table or CSV."""

import csv
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

from sqlglot import exp

from fusion_runtime.ingest.rejects_csv import MASK
from stack.engine.database import Database
from stack.engine.errors import SqlExecutionError
from stack.errors import FusionError, format_unknown_name
from stack.formatting import format_table
from stack.local.commands.query_masking import find_masked_columns
from stack.local.masking import MaskRule, mask_rows
from stack.schema.types import Schema, Type, get_column_names
from stack.sql.duckdb import quote_literal
from stack.sql.duckdb_generator import generate_duckdb_sql
from stack.sql.parser import parse_sql

MAX_TERMINAL_ROWS = 200

# Narrower than the rule for rejects, which are unescaped on reload: a phone number or a handle must stay unchanged.
_FORMULA_PATTERN = r'"*(?:=|[-+@]{0}*(?:\pL[\w.]*\(|\|{0}*!))'
_LEADING_FORMULA_PATTERN = "(?s)^()(" + _FORMULA_PATTERN.format(".") + ")"
# A spreadsheet splits at its own separator, so a formula can also start inside a cell.
_EMBEDDED_FORMULA_PATTERN = r"([;\t\r\n])(" + _FORMULA_PATTERN.format(r"[^;\t\r\n]") + ")"


def write_query_result(db: Database, sql: str, rules: list[MaskRule], output: TextIO, raw: bool = False) -> None:
    """Run `sql`, and write the masked result to `output`: a table for a terminal, otherwise CSV."""
    statements = parse_sql(sql)
    if len(statements) != 1 or not isinstance(statement := statements[0], exp.Query | exp.Describe):
        raise FusionError("expected one SELECT statement; only a pipeline run can change the local tables")
    _validate_table_names(db, statement)
    _warn_about_quoted_columns(db, statement, sql)
    sensitive_flags = find_masked_columns(db, statement, rules)
    try:
        with db.use_bigquery_division():
            schema = db.get_query_schema(query := generate_duckdb_sql(statement, db.get_table_sql))
            mask_flags = (
                sensitive_flags if len(sensitive_flags) == len(schema) else [any(sensitive_flags)] * len(schema)
            )
            if output.isatty():
                _write_table(db, query, schema, mask_flags, output)
            else:
                write_csv(db, query, schema, mask_flags, output, raw)
    except SqlExecutionError as error:
        if sensitive_flags and not error.is_safe_to_display and re.search(r"(?i)\bERROR\s*\(", sql):
            raise FusionError("the query failed, and ERROR() may quote a sensitive cell; use --reveal") from error
        raise FusionError(error.format_masked_message() if sensitive_flags else str(error)) from error


def _write_table(db: Database, sql: str, schema: Schema, mask_flags: Sequence[bool], output: TextIO) -> None:
    rows = list(mask_rows(db.fetch_all(f"FROM ({sql}) LIMIT {MAX_TERMINAL_ROWS + 1}"), mask_flags))
    print(format_table(get_column_names(schema), rows[:MAX_TERMINAL_ROWS]), file=output)
    if len(rows) > MAX_TERMINAL_ROWS:
        print(f"Showing the first {MAX_TERMINAL_ROWS} rows. Pipe the output to get all rows as CSV.", file=output)


def _warn_about_quoted_columns(db: Database, statement: exp.Expr, sql: str) -> None:
    quoted_strings = {
        node.name for node in statement.find_all(exp.Literal) if node.is_string and f'"{node.name}"' in sql
    }
    for node in statement.find_all(exp.Table) if quoted_strings else ():
        for name in quoted_strings.intersection(get_column_names(db.get_table_schema(node.db, node.name) or ())):
            print(f'In BigQuery SQL, "{name}" is a string literal. For the column, write `{name}`.', file=sys.stderr)


def _validate_table_names(db: Database, statement: exp.Expr) -> None:
    # A dataset whose name BigQuery would not allow holds internal state, to which no mask rule applies.
    table_names = [name for name in db.list_tables() if " " not in name.partition(".")[0]]
    cte_names = {cte.alias.lower() for cte in statement.find_all(exp.CTE)}
    for node in statement.find_all(exp.Table):
        name = f"{node.db}.{node.name}" if node.db else node.name or node.this.execute()
        if name.lower() not in cte_names and name.lower() not in map(str.lower, table_names):
            raise FusionError(
                format_unknown_name("table", name, table_names)
                + ("" if table_names else "; `fusion run` creates the local tables")
            )


def write_csv(
    db: Database, sql: str, schema: Schema, mask_flags: Sequence[bool], output: TextIO, raw: bool = False
) -> None:
    """Write the result of `sql` as CSV, or nothing if the query fails.

    DuckDB formats the cells as `format_cell` does, many times faster than Python.
    """
    columns = [f"c{index}" for index in range(len(schema))]
    text_expressions = (
        f"if({column} IS NULL, NULL, {quote_literal(MASK)})"
        if is_masked
        else _build_cell_sql(column, schema_column.type, raw)
        for column, schema_column, is_masked in zip(columns, schema, mask_flags, strict=True)
    )
    # DuckDB quotes an empty string. Only a single-column row needs that, to avoid an empty line.
    cells = (f"nullif({text}, '')" if len(columns) > 1 else f"coalesce({text}, '')" for text in text_expressions)
    with TemporaryDirectory(dir=db.scratch_directory) as directory:
        file = Path(directory) / "result.csv"
        rows = f"SELECT {', '.join(cells)} FROM ({sql}) AS result({', '.join(columns)})"
        db.fetch_all(f"COPY ({rows}) TO {quote_literal(str(file))} (HEADER false)")
        text = file.open(encoding="utf-8", newline="")
    # The file is already unlinked, so Ctrl-C in a pager leaves no copy.
    with text:
        csv.writer(output, lineterminator="\n").writerow(get_column_names(schema))
        shutil.copyfileobj(text, output)


def _build_cell_sql(value_sql: str, type_: Type, raw: bool) -> str:
    """Build the SQL that formats `value_sql` as a CSV cell, and escapes spreadsheet formulas unless `raw` is set."""
    text_sql = _build_text_sql(value_sql, type_)
    if raw or type_.kind not in ("string", "array", "record", "other"):
        return text_sql
    prefilter = " OR ".join(f"contains({text_sql}, '{character}')" for character in "=(|")  # much faster than the regex
    escaped_sql = text_sql
    for pattern in (_LEADING_FORMULA_PATTERN, _EMBEDDED_FORMULA_PATTERN):
        escaped_sql = rf"regexp_replace({escaped_sql}, {quote_literal(pattern)}, '\1''\2', 'g')"
    return f"if({prefilter}, {escaped_sql}, {text_sql})"


def _build_text_sql(value_sql: str, type_: Type) -> str:
    match type_.kind:
        case "time":
            return _build_padded_time_sql(value_sql, len("00:00:00"))
        case "datetime":
            return f"replace({_build_padded_time_sql(value_sql, len('0000-00-00 00:00:00'))}, ' ', 'T')"
        case "timestamp":
            return _build_text_sql(f"make_timestamp(epoch_us({value_sql}))", Type("datetime")) + " || '+00:00'"
        case "float" | "double":
            infinity_cases = f"WHEN {value_sql} > 0 THEN 'Infinity' WHEN {value_sql} < 0 THEN '-Infinity'"
            non_finite_sql = f"CASE WHEN isnan({value_sql}) THEN 'NaN' {infinity_cases} END"
            return f"if(isfinite({value_sql}), {value_sql}::DOUBLE::VARCHAR, {non_finite_sql})"
        case "bytes":
            return f"to_base64({value_sql})"
        case "array" | "record":
            return f"{_build_json_sql(value_sql, type_)}::VARCHAR"
    return f"{value_sql}::VARCHAR"


def _build_json_sql(value_sql: str, type_: Type) -> str:
    if type_.items:
        return f"to_json(list_transform({value_sql}, lambda item: {_build_json_sql('item', type_.items)}))"
    if type_.fields:
        members = (
            f"{quote_literal(field.name)}, {_build_json_sql(f'struct_extract_at({value_sql}, {position})', field.type)}"
            for position, field in enumerate(type_.fields, 1)
        )
        return f"if({value_sql} IS NULL, NULL, json_object({', '.join(members)}))"
    if type_.kind in ("float", "double"):  # JSON has no NaN or infinity
        return f"if(isfinite({value_sql}), to_json({value_sql}), to_json({_build_text_sql(value_sql, type_)}))"
    is_text = type_.is_temporal or type_.kind in ("decimal", "bytes")
    return f"to_json({_build_text_sql(value_sql, type_) if is_text else value_sql})"


def _build_padded_time_sql(value_sql: str, base_length: int) -> str:
    """Build the SQL that pads fractional seconds to six digits, since DuckDB omits trailing zeros."""
    text_sql = f"{value_sql}::VARCHAR"
    return f"if(epoch_us({value_sql}) % 1000000 = 0, {text_sql}, rpad({text_sql}, {base_length + 7}, '0'))"
