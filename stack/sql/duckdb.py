"""Quoting for DuckDB. All user-supplied text reaches local SQL through these functions."""

from string.templatelib import Template

from fusion_runtime.sql import render_template


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_literal(text: str) -> str:
    literal = "'" + text.replace("'", "''") + "'"
    # DuckDB's parser treats NUL as the end of the statement.
    return "(" + literal.replace("\0", "' || chr(0) || '") + ")" if "\0" in text else literal


def render_duckdb(template: Template) -> str:
    """Render `template` as DuckDB SQL. See `render_template` for the interpolation rules."""
    return render_template(template, quote_literal, quote_identifier)
