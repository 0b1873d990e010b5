"""Directives that split a value into several columns or rows."""

import re

from stack.errors import UnsupportedLocallyError
from stack.schema.types import INT, STRING
from stack.sql.duckdb import quote_literal
from stack.wrangler.codegen.recipe_builder import Cell, RecipeBuilder
from stack.wrangler.codegen.values import Value
from stack.wrangler.directives import column_operations
from stack.wrangler.directives.delimited import add_list_columns
from stack.wrangler.directives.registry import register_directive
from stack.wrangler.errors import RecipeError
from stack.wrangler.java.regex import operations, parser
from stack.wrangler.java.strings import from_code_units, to_code_units

_URL = r"(?s)^([a-zA-Z][a-zA-Z0-9+.-]*):(//[^/?#]*)?([^?#]*)(\?[^#]*)?"


def _validate_regex_per_row(builder: RecipeBuilder, pattern: str, sql: str) -> str:
    """Return `pattern`, or fail every non-null row if it is invalid: Wrangler compiles it only at run time."""
    try:
        parser.parse_regex(pattern)
    except RecipeError as error:
        builder.add_warning(str(error))
        builder.fail_if(f"{sql} IS NOT NULL", str(error))
        return ","
    return pattern


def _split_by_regex(builder: RecipeBuilder, sql: str, pattern: str, limit: int = 0) -> str:
    return builder.bind_sql(
        operations.compile_split(builder, sql, _validate_regex_per_row(builder, pattern, sql), limit)
    )


@register_directive("split-to-columns", column="column", regex="string")
def split_to_columns(builder: RecipeBuilder, column: str, regex: str) -> None:
    """Split a string into `column_1`, `column_2`..."""
    add_list_columns(
        builder, _split_by_regex(builder, column_operations.read_string(builder, column, "filter"), regex), column, []
    )


@register_directive("split-to-rows", column="column", regex="string")
def split_to_rows(builder: RecipeBuilder, column: str, regex: str) -> None:
    """Split a string into a row for each piece."""
    [piece] = column_operations.unnest_rows(
        builder, _split_by_regex(builder, column_operations.read_string(builder, column, "filter"), regex)
    )
    column_operations.set_column(builder, column, Value(piece, STRING))


@register_directive("set-record-delim", column="column", regex="string", limit="number?")
def set_record_delim(builder: RecipeBuilder, column: str, regex: str, limit: int | None = None) -> None:
    """Split a string into rows that have only that column, up to one more than the limit."""
    pieces = _split_by_regex(
        builder, column_operations.get_variant_sql(column_operations.read_column(builder, column).value), regex
    )
    [piece] = column_operations.unnest_rows(builder, pieces if limit is None else f"{pieces}[1:{max(limit + 1, 0)}]")
    builder.cells, builder.reorder_conditions = [Cell(column, Value(piece, STRING))], []


@register_directive("split", source="column", regex="string", first="column", second="column")
def split(builder: RecipeBuilder, source: str, regex: str, first: str, second: str) -> None:
    """Split a string in two at the first match. The row fails if there is none."""
    sql = column_operations.read_nullable_string(builder, source)
    if re.fullmatch(r"[\w,;:@/=-]+", regex):
        position = builder.bind_sql(f"nullif(strpos({sql}, {quote_literal(regex)}), 0)")
        halves = builder.bind_sql(f"[left({sql}, {position} - 1), substr({sql}, {position} + {len(regex)})]")
    else:
        halves = _split_by_regex(builder, sql, regex, 2)
    builder.fail_if(f"{sql} IS NOT NULL AND {halves}[2] IS NULL", f"column '{source}' does not hold the delimiter")
    column_operations.add_column(builder, first, Value(f"coalesce(nullif({halves}[1], ''), {halves}[2])", STRING))
    column_operations.add_column(builder, second, Value(f"CASE WHEN {halves}[1] <> '' THEN {halves}[2] END", STRING))


@register_directive("extract-regex-groups", column="column", regex="string")
def extract_regex_groups(builder: RecipeBuilder, column: str, regex: str) -> None:
    """Add `column_M_G` for group G of match M."""
    parser.parse_regex(regex)  # reports an invalid regex even if the columns are unknown
    sql = column_operations.get_variant_sql(column_operations.read_column(builder, column).value)
    groups = [builder.bind_sql(group) for group in operations.compile_group_extraction(builder, sql, regex)]
    if groups:
        count = builder.bind_sql(f"coalesce(len({groups[0]}), 0)")
        [(max_count,)] = builder.run_probe_query("SELECT max(count) FROM active_rows", count=count)
        column_operations.check_column_count((max_count or 0) * len(groups))
        for match in range(1, (max_count or 0) + 1):
            for number, group_values in enumerate(groups, 1):
                value = Value(f"{group_values}[{match}]", STRING)
                column_operations.append_cell(builder, f"{column}_{match}_{number}", value, f"{count} >= {match}")


@register_directive("parse-as-fixed-length", column="column", widths="numbers", padding="string?")
def parse_as_fixed_length(builder: RecipeBuilder, column: str, widths: list[int], padding: str | None = None) -> None:
    """Add `column_1`, `column_2`... by width, with a row for each complete record."""
    if min(widths) < 0 or not (size := sum(widths)):
        raise UnsupportedLocallyError("the widths must be positive")
    sql = builder.bind_sql(to_code_units(column_operations.read_string(builder, column, "filter")))
    builder.reject_if(f"length({sql}) < {size}", f"column '{column}' is shorter than {size} characters")
    [record] = column_operations.unnest_rows(builder, f"range(length({sql}) // {size})")
    start = 1
    for position, width in enumerate(widths, 1):
        piece = builder.bind_sql(from_code_units(builder, f"substr({sql}, {record} * {size} + {start}, {width})"))
        if padding:
            piece = operations.compile_replace(builder, piece, _validate_regex_per_row(builder, padding, piece), "")
        column_operations.add_column(builder, f"{column}_{position}", Value(piece, STRING))
        start += width


@register_directive("indexsplit", source="column", start="number", end="number", target="column")
def indexsplit(builder: RecipeBuilder, source: str, start: int, end: int, target: str) -> None:
    """Extract the characters from `start` up to, but not including, `end`."""
    sql = builder.bind_sql(to_code_units(column_operations.read_string(builder, source)))
    # Wrangler lowers the end to fit a short value, and leaves it there for all later rows.
    order = ", ".join([builder.row_number, *builder.split_indexes])
    min_length = (
        f"min(CASE WHEN {builder.active_condition} THEN length({sql}) END) "
        f"OVER (ORDER BY {order} ROWS UNBOUNDED PRECEDING)"
    )
    size = builder.bind_sql(f"least({builder.graph.bind_sql(min_length, volatile=True)}, {end}) - {max(start, 1)}")
    builder.is_unordered = True
    builder.fail_if(f"{size} < 0", "the end comes before the start")
    column_operations.add_column(
        builder, target, Value(from_code_units(builder, f"substr({sql}, {max(start, 1)}, greatest({size}, 0))"), STRING)
    )


@register_directive("split-email", column="column")
def split_email(builder: RecipeBuilder, column: str) -> None:
    """Add `column_account` and `column_domain`."""
    sql = column_operations.read_nullable_string(builder, column)
    bracketed_text = builder.bind_sql(f"CASE WHEN contains({sql}, '<') THEN {sql} END")
    builder.fail_if(f"regexp_matches({bracketed_text}, '(?s)>.*<[^>]*$')", f"column '{column}' has '>' before '<'")
    address = f"regexp_extract({bracketed_text}, '<([^<]*)>[^<>]*$', 1)"
    parts = builder.bind_sql(f"string_split(coalesce({address}, {sql}), '@')")
    account = (
        f"CASE WHEN len({parts}) = 2 THEN {parts}[1] WHEN len({parts}) > 2 THEN array_to_string({parts}[:-2], '@') END"
    )
    column_operations.add_column(builder, f"{column}_account", Value(account, STRING))
    column_operations.add_column(
        builder, f"{column}_domain", Value(f"CASE WHEN len({parts}) > 1 THEN {parts}[-1] END", STRING)
    )


@register_directive("split-url", column="column")
def split_url(builder: RecipeBuilder, column: str) -> None:
    """Add `column_protocol`, `_authority`, `_host`, `_port`, `_path`, `_filename` and `_query`."""
    sql = column_operations.read_nullable_string(builder, column)
    trimmed_sql = f"regexp_replace({sql}, '^[\\x00- ]*(?i:url:)?|[\\x00- ]+$', '', 'g')"
    url = builder.bind_sql(f"regexp_extract({trimmed_sql}, '{_URL}', ['protocol', 'authority', 'path', 'query'])")
    protocol = builder.bind_sql(f"lower({url}.protocol)")
    authority = builder.bind_sql(f"CASE WHEN {url}.authority <> '' THEN {url}.authority[3:] END")
    server = builder.bind_sql(f"string_split(coalesce({authority}, ''), '@')[-1]")
    port = builder.bind_sql(f"CASE WHEN contains({server}, ':') THEN {server}[strpos({server}, ':') + 1:] ELSE '' END")
    number = builder.bind_sql(
        f"CASE WHEN {port} = '' THEN -1 WHEN regexp_full_match({port}, '[+-]?[0-9]+') THEN TRY_CAST({port} AS INT) END"
    )
    is_special_mailto = f"({protocol} = 'mailto' AND ({authority} IS NOT NULL OR trim({url}.path) = ''))"
    is_special = f"regexp_matches({authority}, '[][]|@.*@') OR ({authority} = '' AND {url}.path ^@ '//')"
    builder.abort_if(
        f"{protocol} IN ('jar', 'netdoc') OR {is_special_mailto} OR {is_special}",
        "a URL for which Java has special parsing rules",
    )
    is_valid = f"{protocol} IN ('http', 'https', 'ftp', 'file', 'mailto') AND {number} >= -1"
    builder.fail_if(f"{sql} IS NOT NULL AND ({is_valid}) IS NOT TRUE", f"column '{column}' is not a URL")
    builder.reorder_conditions.append(f"{sql} IS NULL")
    for suffix, piece in {
        "protocol": protocol,
        "authority": authority,
        "host": f"split_part({server}, ':', 1)",
        "port": number,
        "path": f"{url}.path",
        "filename": f"{url}.path || {url}.query",
        "query": f"nullif({url}.query, '')[2:]",
    }.items():
        value = Value(f"CASE WHEN {sql} IS NOT NULL THEN {piece} END", INT if suffix == "port" else STRING)
        column_operations.add_column(builder, f"{column}_{suffix}", value)
