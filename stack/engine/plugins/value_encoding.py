"""CDAP's physical representation of values, and their encoding in its file formats."""

from stack.engine.errors import build_error_sql
from stack.errors import UnsupportedLocallyError
from stack.schema.duckdb import get_duckdb_type
from stack.schema.types import SCALARS, Column, Type
from stack.sql.duckdb import quote_identifier, quote_literal
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import Value
from stack.wrangler.errors import encode_unsupported_error
from stack.wrangler.java import numbers, strings

_DATETIME_PATTERN = r"\d{4}-\d\d-\d\dT([01]\d|2[0-3]):\d\d(:\d\d(\.\d{0,9})?)?"


class _InlineBuilder(RecipeBuilder):
    """A builder for Java conversions outside a recipe.

    It inlines every expression, and a failed check fails the run.
    """

    def __init__(self) -> None:
        super().__init__(())

    def bind_sql(self, sql: str, guard: str = "TRUE") -> str:
        return f"({sql})"

    def apply_checks(self, sql: str) -> str:
        error_branches = (
            f"WHEN {check.condition} THEN error({quote_literal(encode_unsupported_error(check.message))})"
            for check in self.checks
        )
        return f"CASE {' '.join(error_branches)} ELSE {sql} END" if self.checks else sql


def to_string(sql: str, type_: Type) -> str:
    builder = _InlineBuilder()
    return builder.apply_checks(strings.to_string(builder, Value(sql, type_)).sql)


def get_physical_type(type_: Type) -> Type:
    return Type(SCALARS[type_.kind].cdap) if type_.is_temporal else type_


def to_physical_value(sql: str, type_: Type) -> str:
    """Return SQL for CDAP's representation: days for a date, microseconds for a time or timestamp, a string for a
    datetime.
    """
    expressions_by_kind = {
        "date": f"({sql} - DATE '1970-01-01')::INTEGER",
        "time": f"epoch_us({sql})",
        "timestamp": f"epoch_us({sql})",
        "datetime": f"replace({sql}::VARCHAR, ' ', 'T')",
    }
    return expressions_by_kind.get(type_.kind, sql)


def from_physical_value(sql: str, type_: Type) -> str:
    expressions_by_kind = {
        "date": f"(DATE '1970-01-01' + ({sql})::INTEGER)",
        "time": f"make_timestamp({sql})::TIME",
        "timestamp": f"make_timestamptz({sql})",
        "datetime": f"CASE WHEN regexp_full_match({sql}, '{_DATETIME_PATTERN}') THEN TRY_CAST({sql} AS TIMESTAMP) END",
    }
    return expressions_by_kind.get(type_.kind, sql)


def format_delimited_value(sql: str, type_: Type) -> str:
    """Return SQL for the value as it is written to a delimited file."""
    if type_.kind not in SCALARS:
        raise UnsupportedLocallyError(f"a value of type {type_} cannot be written as text")
    if type_.kind == "bytes":
        return f"to_base64({sql})"
    if type_.kind == "decimal":
        return numbers.format_plain_decimal(sql)
    return to_string(to_physical_value(sql, type_), get_physical_type(type_))


def parse_text_value(text_sql: str, column: Column) -> str:
    """Return SQL that parses `text_sql` as the type of `column`, and fails the run where Java would throw."""
    kind = column.type.kind
    if kind not in SCALARS:
        raise UnsupportedLocallyError(f"'{column.name}' is of type {column.type}, which cannot be read from text")
    if kind == "string":
        return text_sql
    if kind == "boolean":
        return f"(lower({text_sql}) = 'true')"
    if kind == "bytes":
        value_sql = f"try(from_base64({text_sql}))"
    elif kind == "decimal":
        value_sql = _parse_exact_decimal(text_sql, column.type)
    else:
        builder, physical_type = _InlineBuilder(), get_physical_type(column.type)
        value_sql = from_physical_value(
            builder.apply_checks(numbers.parse_number(builder, text_sql, physical_type))
            if physical_type.is_number
            else text_sql,
            column.type,
        )
    parse_error = build_error_sql(f"'{column.name}' has a value that CDAP cannot read as {column.type}")
    return f"CASE WHEN {text_sql} IS NOT NULL THEN coalesce({value_sql}, {parse_error}) END"


def _parse_exact_decimal(text_sql: str, type_: Type) -> str:
    """Return SQL that parses `text_sql` as a decimal, or is null if that would change its significant digits."""

    def extract_digits(sql: str) -> str:
        return f"trim(regexp_replace({sql}, '[eE].*|[^0-9]', '', 'g'), '0')"

    value_sql = f"TRY_CAST({text_sql} AS {get_duckdb_type(type_)})"
    is_valid_sql = f"regexp_full_match({text_sql}, '[+-]?(\\d+\\.?\\d*|\\.\\d+)([eE][+-]?\\d+)?')"
    return (
        f"CASE WHEN {is_valid_sql} AND {extract_digits(text_sql)} = {extract_digits(f'{value_sql}::VARCHAR')} "
        f"THEN {value_sql} END"
    )


def to_json_argument(sql: str, type_: Type) -> str:
    """Return the argument with which `json_object` writes the value as CDAP does."""
    if type_.items:
        item_name = f"item{len(sql)}"
        return f"list_transform({sql}, lambda {item_name}: {to_json_argument(item_name, type_.items)})"
    if type_.kind == "record":
        fields = (
            f"{quote_literal(field.name)}, {to_json_argument(f'({sql}).{quote_identifier(field.name)}', field.type)}"
            for field in type_.fields
        )
        return f"CASE WHEN {sql} IS NOT NULL THEN json_object({', '.join(fields)}) END"
    if type_.kind == "decimal":
        return f"{format_delimited_value(sql, type_)}::JSON"
    if type_.kind == "bytes":
        return f"[(('0x' || pair)::INTEGER + 128) % 256 - 128 FOR pair IN regexp_extract_all(hex({sql}), '..')]"
    if type_.kind in ("float", "double"):
        return (
            f"CASE WHEN NOT isfinite({sql}) THEN {build_error_sql('JSON cannot represent NaN or infinity')} "
            f"ELSE {sql} END"
        )
    return to_physical_value(sql, type_)
