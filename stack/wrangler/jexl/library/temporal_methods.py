"""The methods of the `java.time` classes. A timestamp is in UTC."""

from collections.abc import Sequence

from stack.schema.types import Type
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import get_storage_type, join_and
from stack.wrangler.java.dates.clock import to_epoch_units
from stack.wrangler.java.dates.pattern import MONTHS, WEEKDAYS
from stack.wrangler.jexl.library.signatures import FunctionTable, Implementation, UnsupportedOverload
from stack.wrangler.jexl.operands import Operand, Sql, bind_guarded

_WITH_DATE = "date|datetime|timestamp"
_WITH_TIME = "time|datetime|timestamp"
_UNIT_SECONDS = {"hours": 3600, "minutes": 60, "seconds": 1}


def require_year_range(builder: RecipeBuilder, sql: str, type_: Type, condition: str = "TRUE") -> str:
    """Cast `sql` to `type_`, and abort where `condition` is true and the result is outside the years 1 to 9999."""
    temporal = bind_guarded(builder, f"try(({sql})::{get_storage_type(type_)})")
    is_out_of_range = f"coalesce(year({temporal}) NOT BETWEEN 1 AND 9999, TRUE)"
    builder.abort_if(join_and([condition, is_out_of_range]), "a date falls outside the years 1 to 9999")
    return temporal


def add_interval(builder: RecipeBuilder, temporal: Operand, unit: str, amount: Sql) -> str:
    if temporal.kind == "time":
        return f"({temporal} + to_seconds(({amount}) % 86400 * {_UNIT_SECONDS[unit]} % 86400))"
    count = f"({amount})::{'BIGINT' if unit in _UNIT_SECONDS else 'INTEGER'}"
    return require_year_range(builder, f"{temporal} + to_{unit}({count})", temporal.type, f"{temporal} IS NOT NULL")


def _make_shift_method(unit: str, sign: str) -> Implementation:
    return lambda builder, temporal, amount: add_interval(builder, temporal, unit, f"{sign}({amount}::HUGEINT)")


def _add_nanoseconds(builder: RecipeBuilder, temporal: Operand, amount: Operand) -> str:
    builder.abort_if(f"{amount} % 1000 <> 0", "a time has digits below the microsecond")
    return require_year_range(
        builder, f"{temporal} + to_microseconds({amount} // 1000)", temporal.type, f"{temporal} IS NOT NULL"
    )


def make_field_getter(name: str) -> Implementation:
    return lambda builder, temporal: f"{name}({temporal})::INTEGER"


def get_nanoseconds(builder: RecipeBuilder, temporal: Operand) -> str:
    return f"(microsecond({temporal}) % 1000000 * 1000)::INTEGER"


def get_year_length(builder: RecipeBuilder, date: Operand) -> str:
    return f"dayofyear(make_date(year({date}), 12, 31))::INTEGER"


def _with_day_of_month(builder: RecipeBuilder, temporal: Operand, day: Operand) -> str:
    is_valid = f"{day} BETWEEN 1 AND day(last_day({temporal}))"
    return (
        f"CASE WHEN {is_valid} "
        f"THEN ({temporal} + to_days(({day} - day({temporal}))::INTEGER))::{get_storage_type(temporal.type)} END"
    )


def get_enum_number(names: Sequence[str], name: Sql) -> str:
    """Return SQL for the 1-based position of the uppercase `name` in `names`."""
    return f"list_position({[enum_name.upper() for enum_name in names]}, {name})"


def _make_comparison(sign: str) -> Implementation:
    return lambda builder, left, right: f"{left} {sign} {right}"


FUNCTIONS: FunctionTable = {
    f"getYear({_WITH_DATE}) -> count": make_field_getter("year"),
    f"getMonthValue({_WITH_DATE}) -> count": make_field_getter("month"),
    f"getDayOfMonth({_WITH_DATE}) -> count": make_field_getter("day"),
    f"getDayOfYear({_WITH_DATE}) -> count": make_field_getter("dayofyear"),
    f"getHour({_WITH_TIME}) -> count": make_field_getter("hour"),
    f"getMinute({_WITH_TIME}) -> count": make_field_getter("minute"),
    f"getSecond({_WITH_TIME}) -> count": make_field_getter("second"),
    f"getNano({_WITH_TIME}|Instant) -> count": get_nanoseconds,
    f"getMonth({_WITH_DATE}) -> Month": lambda builder, d: f"upper(monthname({d}))",
    f"getDayOfWeek({_WITH_DATE}) -> DayOfWeek": lambda builder, d: f"upper(dayname({d}))",
    "getValue(Month) -> count": lambda builder, name: get_enum_number(MONTHS, name),
    "getValue(DayOfWeek) -> count": lambda builder, name: get_enum_number(WEEKDAYS, name),
    "name(Month|DayOfWeek) -> string": lambda builder, name: name.sql,
    "lengthOfMonth(date) -> count": lambda builder, d: f"day(last_day({d}))::INTEGER",
    "lengthOfYear(date) -> count": get_year_length,
    "isLeapYear(date) -> boolean": lambda builder, d: f"{get_year_length(builder, d)} = 366",
    "toLocalDate(datetime|timestamp) -> date": lambda builder, d: f"{d}::DATE",
    "toLocalTime(datetime|timestamp) -> time": lambda builder, d: f"{d}::TIME",
    "toLocalDateTime(timestamp) -> datetime": lambda builder, d: d.sql,
    "toInstant(timestamp) -> Instant": lambda builder, d: d.sql,
    "atStartOfDay(date) -> datetime": lambda builder, d: f"{d}::TIMESTAMP",
    "atTime(date, time) -> datetime": lambda builder, d, t: f"{d} + {t}",
    "atTime(date, int, int, int...)": UnsupportedOverload("atTime with numbers"),
    "toEpochDay(date) -> long": lambda builder, d: f"{d} - DATE '1970-01-01'",
    "toEpochSecond(timestamp) -> long": lambda builder, d: to_epoch_units(d, 1_000_000),
    "getEpochSecond(Instant) -> long": lambda builder, d: to_epoch_units(d, 1_000_000),
    "toEpochMilli(Instant) -> long": lambda builder, d: to_epoch_units(d, 1000),
    "toSecondOfDay(time) -> count": lambda builder, t: f"{to_epoch_units(t, 1_000_000)}::INTEGER",
    "plusNanos(datetime|timestamp, long) -> same": _add_nanoseconds,
    "plusNanos(time|Instant, object?)": UnsupportedOverload("plusNanos of a time or an Instant"),
    f"withDayOfMonth({_WITH_DATE}, int) -> same!": _with_day_of_month,
    **{
        (
            f"{verb}{unit.title()}({_WITH_TIME if unit in _UNIT_SECONDS else _WITH_DATE}, long) -> same"
        ): _make_shift_method(unit, sign)
        for verb, sign in (("plus", "+"), ("minus", "-"))
        for unit in ("years", "months", "weeks", "days", *_UNIT_SECONDS)
    },
    **{
        f"{name}({kind}, {kind}) -> boolean": _make_comparison(sign)
        for name, sign in (("isBefore", "<"), ("isAfter", ">"), ("isEqual", "="))
        for kind in ("date", "datetime", "timestamp", *(["time"] if sign != "=" else []))
    },
    "compareTo(date|time|datetime|timestamp, object?)": UnsupportedOverload("compareTo of dates; use < or isBefore"),
    "plusSeconds|minusSeconds|isBefore|isAfter(Instant, object?)": UnsupportedOverload("arithmetic on an Instant"),
}
UNSUPPORTED_NAMES = """
    atDate atOffset atZone get getChronology getDisplayName getEra getLong getOffset getZone minus minusMillis
    minusNanos now of ofEpochDay ordinal parse plus plusMillis toNanoOfDay toOffsetDateTime truncatedTo until
    with withDayOfYear withHour withMinute withMonth withNano withSecond withYear withZoneSameInstant withZoneSameLocal
"""
