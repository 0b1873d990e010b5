"""The `parse-as-csv` directive, which parses a line as Commons CSV does."""

import re

from stack.errors import UnsupportedLocallyError
from stack.schema.types import STRING
from stack.sql.duckdb import quote_literal
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import STRING_LIST, Value
from stack.wrangler.directives import column_operations
from stack.wrangler.directives.registry import register_directive
from stack.wrangler.errors import RecipeError
from stack.wrangler.escapes import trim_java_string, unescape_java_string
from stack.wrangler.java.numbers import LOCALIZED_NUMBER_REGEX
from stack.wrangler.java.regex.character_classes import escape_character
from stack.wrangler.java.strings import WHITESPACE

_MAX_RECORD_COUNT = 10
_MAX_DATE_LENGTH = 100
_DELIMITER_PLACEHOLDER = "\x01"  # replaces the delimiters that are outside quotes
# Wrangler treats the first row as data if it contains a boolean, a number, a date or a time.
_TYPED_VALUE = re.compile(
    f"(?i:true|false)|{LOCALIZED_NUMBER_REGEX}"
    r"|\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])( ([01]\d|2[0-3]):[0-5]\d:[0-5]\d)?"
    r"|(0?[1-9]|1[0-2])/(0?[1-9]|[12]\d|3[01])/\d{4}|([01]\d|2[0-3]):[0-5]\d(:[0-5]\d)?",
    re.ASCII,
)
_POSSIBLE_DATE = re.compile(r"\d+(:\d\d|[-/. 年]+(\d+|[A-Za-z]{3,9})[-/. ,月]+\d).*|[A-Za-z]{3,9},? .*\d,? .*\d\d.*")


@register_directive("parse-as-csv", column="column", delimiter="string?", header="bool?")
def parse_as_csv(builder: RecipeBuilder, column: str, delimiter: str = ",", header: bool = False) -> None:
    """Add `column_1`, `column_2`..., or take the names from the first row if they are distinct words."""
    delimiter = (unescape_java_string(delimiter) if delimiter.startswith("\\") else delimiter)[:1]
    if delimiter in ("", '"', "\r", "\n"):
        raise RecipeError("the delimiter must be a character other than a quote or a line break")
    text = column_operations.read_nullable_string(builder, column, "ignore")
    records = [_split_fields(builder, record, delimiter) for record in _split_records(builder, text, delimiter)]
    names = _detect_header(builder, records[0]) if header else []
    for fields in records:
        if names:
            builder.fail_if(f"len({fields}) > {len(names)}", "the line has more fields than the header")
        add_list_columns(builder, fields, column, names)


def _split_records(builder: RecipeBuilder, text: str, delimiter: str) -> list[str]:
    """Return SQL for each CSV record in `text`. A multiline value stays one row, with the columns of every record."""
    field, delimiter_regex = _build_field_regex(delimiter), escape_character(delimiter)
    is_multiline = f"contains({text}, chr(10)) OR contains({text}, chr(13))"
    is_valid = (
        f"CASE WHEN {is_multiline} THEN regexp_full_match({text}, '{field}(?:[\\r\\n{delimiter_regex}]{field})*') END"
    )
    matches = f"regexp_extract_all({text}, '{field}(?:{delimiter_regex}{field})*')"
    records = builder.bind_sql(f"CASE WHEN {is_valid} THEN list_filter({matches}, lambda record: record <> '') END")
    [(max_count,)] = builder.run_probe_query("SELECT max(size) FROM active_rows", size=f"len({records})")
    if max_count is None:
        return [text]
    if max_count > _MAX_RECORD_COUNT:
        raise UnsupportedLocallyError(
            f"a value holds more than {_MAX_RECORD_COUNT} lines of CSV; use split-to-rows first"
        )
    first = builder.bind_sql(f"CASE WHEN {records} IS NULL THEN {text} ELSE {records}[1] END")
    return [first, *(builder.bind_sql(f"{records}[{position}]") for position in range(2, max_count + 1))]


def _build_field_regex(delimiter: str) -> str:
    """Return a regex for one field.

    Commons CSV also accepts a quote inside a field, and whitespace after a closing quote.
    """
    delimiter_regex, spaces = (
        escape_character(delimiter),
        "".join(space for space in WHITESPACE if space not in ("\r", "\n", delimiter)),
    )
    return f'(?:"(?:[^"]|"")*"[{spaces}]*|[^"\\r\\n{delimiter_regex}][^\\r\\n{delimiter_regex}]*|)'


def add_list_columns(builder: RecipeBuilder, fields: str, column: str, names: list[str]) -> None:
    """Add a column for each item of the list `fields`, named by `names` or, if that is empty, numbered."""
    [(min_count, max_count)] = builder.run_probe_query(
        "SELECT min(size), max(size) FROM active_rows", size=f"coalesce(len({fields}), 0)"
    )
    column_operations.check_column_count(max_count or 0)
    for position, name in enumerate(names or [f"{column}_{position + 1}" for position in range(max_count or 0)], 1):
        presence = (
            "TRUE"
            if min_count is None or position <= min_count
            else builder.bind_sql(f"coalesce(len({fields}) >= {position}, FALSE)")
        )
        column_operations.append_cell(builder, name, Value(f"{fields}[{position}]", STRING), presence)


def _split_fields(builder: RecipeBuilder, line: str, delimiter: str) -> str:
    """Return SQL for the list of fields in `line`, or NULL if it has none."""
    delimiter_regex = escape_character(delimiter)
    is_unquoted = builder.bind_sql(
        f"NOT (contains({line}, '\"') OR contains({line}, chr(10)) OR contains({line}, chr(13)))"
    )
    standard_field = f'(?:"(?:[^"{_DELIMITER_PLACEHOLDER}]|"")*"|[^"\\r\\n{_DELIMITER_PLACEHOLDER}{delimiter_regex}]*)'
    is_standard = builder.bind_sql(
        f"CASE WHEN NOT {is_unquoted} THEN regexp_full_match({line}, "
        f"'{standard_field}(?:{delimiter_regex}{standard_field})*') END"
    )
    # Every other piece between quotes is outside them, and an empty one there is a doubled quote.
    pieces = builder.bind_sql(f"string_split(CASE WHEN {is_standard} THEN {line} END, '\"')")
    replace_sql = f"replace(piece, {quote_literal(delimiter)}, '{_DELIMITER_PLACEHOLDER}')"
    unquoted_sql = f"CASE WHEN piece = '' AND n > 1 AND n < len({pieces}) THEN '\"' ELSE {replace_sql} END"
    marked_pieces = f"list_transform({pieces}, lambda piece, n: CASE WHEN n % 2 = 0 THEN piece ELSE {unquoted_sql} END)"

    with builder.apply_guard(f"NOT {is_standard}"):
        irregular_fields = builder.compute_lazily(lambda: _split_irregular_fields(builder, line, delimiter))
    return builder.bind_sql(
        f"CASE WHEN {is_unquoted} THEN string_split(nullif({line}, ''), {quote_literal(delimiter)}) "
        f"WHEN {is_standard} THEN string_split(array_to_string({marked_pieces}, ''), '{_DELIMITER_PLACEHOLDER}') "
        f"ELSE {irregular_fields.sql} END"
    )


def _split_irregular_fields(builder: RecipeBuilder, line: str, delimiter: str) -> Value:
    field, delimiter_regex = _build_field_regex(delimiter), escape_character(delimiter)
    record = builder.bind_sql(f"CASE WHEN {builder.guard} THEN {line} END")
    is_malformed = f"NOT regexp_full_match({record}, '{field}(?:{delimiter_regex}{field})*')"
    builder.reject_if(is_malformed, "the line has a quote that is not closed, or text after a closing quote")
    matches = f"regexp_extract_all({quote_literal(delimiter)} || {record}, '{delimiter_regex}{field}')"
    unquoted_sql = f"replace(rtrim(item[3:], {quote_literal(WHITESPACE)})[:-2], '\"\"', '\"')"
    fields = f"list_transform({matches}, lambda item: CASE WHEN item[2] = '\"' THEN {unquoted_sql} ELSE item[2:] END)"
    return Value(fields, STRING_LIST)


def _detect_header(builder: RecipeBuilder, fields: str) -> list[str]:
    if builder.copy_count > 1:
        raise UnsupportedLocallyError("reading a header from rows that find-and-replace has repeated")
    sort_key = f"[{', '.join([builder.row_number, *builder.split_indexes])}]"
    query = "SELECT sort_key[1], fields FROM active_rows WHERE fields IS NOT NULL ORDER BY sort_key LIMIT 1"
    for number, header_names in builder.run_probe_query(query, sort_key=sort_key, fields=fields):
        if len(set(header_names)) < len(header_names) or any(
            not trim_java_string(name) or _TYPED_VALUE.fullmatch(name) for name in header_names
        ):
            break
        if possible_date := next(
            (name for name in header_names if _POSSIBLE_DATE.fullmatch(name[:_MAX_DATE_LENGTH])), None
        ):
            raise UnsupportedLocallyError(
                f"the first row is a header unless Wrangler takes '{possible_date[:_MAX_DATE_LENGTH]}' for a date"
            )
        builder.filter_if(f"{builder.row_number} = {number}")
        return [re.sub(r"\s+", "_", trim_java_string(name), flags=re.ASCII) for name in header_names]
    return []
