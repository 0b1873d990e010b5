"""Directives for dates and times."""

from stack.errors import format_unknown_name
from stack.schema.types import DATE, DATETIME, LONG, STRING, TIMESTAMP
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import NULL_TYPE, Value, ZonedType, make_null
from stack.wrangler.directives import column_operations
from stack.wrangler.directives.registry import register_directive
from stack.wrangler.errors import RecipeError
from stack.wrangler.java import numbers
from stack.wrangler.java.dates import zones
from stack.wrangler.java.dates.clock import NOW, to_epoch_units
from stack.wrangler.java.dates.formatting import format_datetime
from stack.wrangler.java.dates.lenient_parser import parse_simple_date
from stack.wrangler.java.dates.pattern import parse_date_pattern
from stack.wrangler.java.dates.strict_parser import parse_datetime

_UNIT_MICROSECONDS = {"seconds": 1_000_000, "milliseconds": 1_000, "microseconds": 1}


def to_utc_timestamp(builder: RecipeBuilder, value: Value) -> Value | None:
    """Return `value` as a timestamp in UTC, or None if it is not a ZonedDateTime."""
    if isinstance(value.type, ZonedType):
        return Value(zones.to_utc(builder, value.sql, value.type.zone), TIMESTAMP)
    return value if value.type == TIMESTAMP else None


def _reject_null_result(builder: RecipeBuilder, source: Value, result: Value, message: str) -> Value:
    result = builder.bind_value(result)
    if source.type != NULL_TYPE:
        builder.reject_if(f"{source.sql} IS NOT NULL AND {result.sql} IS NULL", message)
    return result


@register_directive("parse-as-datetime", column="column", pattern="string")
def parse_as_datetime(builder: RecipeBuilder, column: str, pattern: str) -> None:
    """Parse a datetime by a DateTimeFormatter pattern, which must have an hour."""
    parse_date_pattern(pattern)

    def parse_value(value: Value) -> Value:
        if value.type == DATETIME:
            return value
        result = Value(parse_datetime(builder, column_operations.to_java_string(builder, value), pattern), DATETIME)
        return _reject_null_result(builder, value, result, f"column '{column}' does not match '{pattern}'")

    column_operations.update_column(builder, column, parse_value)


@register_directive("parse-as-simple-date", column="column", pattern="string")
def parse_as_simple_date(builder: RecipeBuilder, column: str, pattern: str) -> None:
    """Parse a timestamp by a SimpleDateFormat pattern."""
    parse_date_pattern(pattern, simple=True)

    def parse_value(value: Value) -> Value:
        if to_utc_timestamp(builder, value):
            return value
        result = (
            Value(parse_simple_date(builder, value.sql, pattern), TIMESTAMP)
            if value.type == STRING
            else make_null(TIMESTAMP)
        )
        return _reject_null_result(builder, value, result, f"column '{column}' does not match '{pattern}'")

    column_operations.update_column(builder, column, parse_value)


@register_directive("parse-timestamp", column="column", unit="string?")
def parse_timestamp(builder: RecipeBuilder, column: str, unit: str = "milliseconds") -> None:
    """Parse a count of `seconds`, `milliseconds` (the default) or `microseconds` since 1970."""
    if unit.lower() not in _UNIT_MICROSECONDS:
        raise RecipeError(format_unknown_name("unit", unit, _UNIT_MICROSECONDS))

    def parse_value(value: Value) -> Value:
        if to_utc_timestamp(builder, value):
            return value
        count = Value(numbers.parse_number(builder, value.sql, LONG), LONG) if value.type == STRING else value
        count = _reject_null_result(
            builder, value, count if count.type == LONG else make_null(LONG), f"column '{column}' is not a long"
        )
        factor = _UNIT_MICROSECONDS[unit.lower()]
        is_in_range = f"{count.sql} BETWEEN {-(9 * 10**18) // factor} AND {9 * 10**18 // factor}"
        builder.abort_if(f"NOT {is_in_range}", "a date is beyond the year 285000")
        return Value(f"CASE WHEN {is_in_range} THEN make_timestamp({count.sql} * {factor}) END", TIMESTAMP)

    column_operations.update_column(builder, column, parse_value)


@register_directive("format-datetime", column="column", pattern="string")
def format_as_datetime(builder: RecipeBuilder, column: str, pattern: str) -> None:
    """Format a datetime as a string."""
    parse_date_pattern(pattern)

    def format_value(value: Value) -> Value:
        result = format_datetime(builder, value, pattern) if value.type == DATETIME else make_null(STRING)
        return _reject_null_result(
            builder, value, result, f"column '{column}' is not a datetime that '{pattern}' can write"
        )

    column_operations.update_column(builder, column, format_value)


@register_directive("format-date", column="column", pattern="string")
def format_date(builder: RecipeBuilder, column: str, pattern: str) -> None:
    """Format a date or a timestamp as a string."""
    parse_date_pattern(pattern)
    column_operations.materialize_copies(builder)

    def format_value(value: Value) -> Value:
        timestamp = Value(f"({value.sql}::TIMESTAMP)", TIMESTAMP) if value.type == DATE else value
        result = builder.bind_value(
            format_datetime(builder, timestamp, pattern) if to_utc_timestamp(builder, timestamp) else make_null(STRING)
        )
        builder.fail_if(
            f"{value.sql} IS NOT NULL AND {result.sql} IS NULL", f"column '{column}' is not a date or timestamp"
        )
        return result

    column_operations.update_column(builder, column, format_value, "fail")


@register_directive("datetime-to-timestamp", column="column", zone="string?")
def datetime_to_timestamp(builder: RecipeBuilder, column: str, zone: str = "UTC") -> None:
    """Convert a datetime to a timestamp in a time zone, UTC by default."""
    zone = zones.normalize_zone_id(zone)
    type_ = TIMESTAMP if zone == "UTC" else ZonedType("zoned", zone=zone)

    def attach_zone(value: Value) -> Value:
        if value.type != DATETIME:
            return _reject_null_result(builder, value, make_null(type_), f"column '{column}' is not a datetime")
        # The round trip through UTC shifts a local time that falls in a daylight saving gap.
        return Value(zones.to_local(zones.to_utc(builder, value.sql, zone), zone), type_)

    column_operations.update_column(builder, column, attach_zone)


@register_directive("timestamp-to-datetime", column="column")
def timestamp_to_datetime(builder: RecipeBuilder, column: str) -> None:
    """Remove the time zone of a timestamp."""

    def drop_zone(value: Value) -> Value:
        if value.type == DATETIME or to_utc_timestamp(builder, value):
            return Value(value.sql, DATETIME)
        return _reject_null_result(builder, value, make_null(DATETIME), f"column '{column}' is not a timestamp")

    column_operations.update_column(builder, column, drop_zone)


@register_directive("current-datetime", column="column", zone="string?")
def current_datetime(builder: RecipeBuilder, column: str, zone: str = "UTC") -> None:
    """Set a column to the current time in a time zone, UTC by default."""
    column_operations.set_column(builder, column, Value(zones.to_local(NOW, zones.normalize_zone_id(zone)), DATETIME))


@register_directive("diff-date", later="column", earlier="column", target="column")
def diff_date(builder: RecipeBuilder, later: str, earlier: str, target: str) -> None:
    """Compute the milliseconds between two timestamps. `:now` is the current time."""

    def to_epoch_milliseconds(column: str) -> str:
        value = (
            Value(NOW, TIMESTAMP)
            if column.lower() == "now"
            else column_operations.read_column(builder, column, "fail").value
        )
        timestamp = builder.dispatch_by_type(
            value, lambda variant: to_utc_timestamp(builder, variant) or make_null(TIMESTAMP)
        )
        return to_epoch_units(builder.bind_sql(timestamp.sql), 1000)

    column_operations.set_column(
        builder, target, Value(f"({to_epoch_milliseconds(later)} - {to_epoch_milliseconds(earlier)})", LONG)
    )
