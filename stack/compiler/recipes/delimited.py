"""Directives for delimited text: parsing in direct mode, and quoting for the CSV sink, which does not quote."""

import re

from stack.compiler.recipes.directive_builders import build_drop, build_reject, build_set_column, escape_regex
from stack.compiler.recipes.type_conversion import get_safe_identifier, wrap_with_safe_identifier
from stack.schema.types import Schema
from stack.spec.columns import Columns

MALFORMED_RULE = "the row is not a record: it does not fit the columns, or it is a header, units, totals or note row"


def build_header_directives(columns: Columns, delimiter: str) -> list[str]:
    """Build directives that fail the run unless each file starts with the declared columns in order, and drop that
    line.
    """
    headers = ("|".join(map(_build_header_regex, [name, *column.header])) for name, column in columns.items())
    line = escape_regex(delimiter).join(f' *"?({header})"? *' for header in headers)
    return [
        f"fail exp:{{offset == 0 && body !~ '(?i)\ufeff?{line}'}}",
        f"filter-row exp:{{offset == 0 || body =~ '[ {escape_regex(delimiter).strip('[]')}]*'}} true",
    ]


def build_unquoted_line(delimiter: str) -> str:
    """Build a JEXL expression for `body` without its closed quoted cells."""
    # No regex here repeats a group: Java recurses for each repeat, and a long line would overflow its stack.
    return f"""body.replace('""', '').replaceAll('(^|{escape_regex(delimiter)})"[^"]*"', '$1')"""


def build_split_directives(columns: Columns, delimiter: str) -> list[str]:
    """Build directives that split the line in `body` into the declared columns as strings, with null for an empty
    cell.
    """
    separator = escape_regex(delimiter)
    separator_class = separator.strip("[]")
    unquoted_line = build_unquoted_line(delimiter)
    delimiter_literal = {"\t": "'\\t'", "\\": "'\\\\'", "'": '"\'"'}.get(delimiter, f"'{delimiter}'")
    directives = [
        build_reject(
            f"{unquoted_line}.replaceAll('[^{separator_class}]+', '').length() != {len(columns) - 1}", MALFORMED_RULE
        ),
        "keep :body",
        "rename :body :_line",
        f"parse-as-csv :_line {delimiter_literal} false",
        build_drop("_line"),
    ]
    for number, (name, column) in enumerate(columns.items(), 1):
        directives.append(f"rename :_line_{number} :{name}")
        if not column.trim:
            cell = get_safe_identifier(name)
            directives += wrap_with_safe_identifier(name, [build_set_column(cell, f"{cell} == '' ? null : {cell}")])
    return directives


def build_to_string_directives(schema: Schema) -> list[str]:
    """Build directives that convert every column to a string, with dates and times in ISO 8601."""
    return [
        directive
        for column in schema
        for directive in wrap_with_safe_identifier(
            column.name, _build_string_conversion(get_safe_identifier(column.name), column.type.kind)
        )
    ]


def build_quoting_directives(schema: Schema, delimiter: str) -> list[str]:
    """Build directives that convert every column to its RFC 4180 cell: empty for null, and two quotes for an empty
    string.
    """
    directives = build_to_string_directives(schema)
    unquoted_regex = f'[^"{escape_regex(delimiter).strip("[]")}\\x0a\\x0d]+'
    # A delimiter that can occur in a number or a date requires quotes around those too.
    quotes_all = delimiter.isalnum() or delimiter in "-+.:"
    for column in schema:
        if column.type.kind == "string" or quotes_all:
            cell = get_safe_identifier(column.name)
            quoted_cell = f"""'"' + {cell}.replace('"', '""') + '"'"""
            directive = build_set_column(
                cell, f"{cell} == null || {cell} =~ '{unquoted_regex}' ? {cell} : {quoted_cell}"
            )
            directives += wrap_with_safe_identifier(column.name, [directive])
    return directives


def _build_string_conversion(cell: str, kind: str) -> list[str]:
    if kind == "string":
        return []
    if kind == "decimal":
        return [build_set_column(cell, f"{cell} == null ? null : {cell}.toPlainString()")]
    if kind not in ("time", "datetime", "timestamp"):
        return [f"set-type :{cell} string"]
    # Java's `toString` omits zero seconds, which many parsers reject.
    if kind == "time":
        return [
            f"set-type :{cell} string",
            build_set_column(cell, f"{cell} =~ '..:..' ? {cell}.concat(':00') : {cell}"),
        ]
    zone = " + 'Z'" if kind == "timestamp" else ""
    return [
        *([f"timestamp-to-datetime :{cell}"] if zone else []),
        f"format-datetime :{cell} \"uuuu-MM-dd'T'HH:mm:ss.SSSSSS\"",
        build_set_column(cell, f"{cell} == null ? null : {cell}.replace('.000000', ''){zone}"),
    ]


def _build_header_regex(header: str) -> str:
    return "[ _-]*".join(map(escape_regex, re.split(r"[\s_-]+", header)))
