"""The `datetime:` namespace, for dates, times and datetimes with no zone. Most of its functions propagate null."""

from dataclasses import replace

from stack.schema.types import DATE, DATETIME, INT
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import join_and
from stack.wrangler.java import numbers
from stack.wrangler.java.dates.clock import NOW, to_epoch_units
from stack.wrangler.java.dates.pattern import WEEKDAYS
from stack.wrangler.jexl.library.signatures import FunctionTable, Implementation
from stack.wrangler.jexl.library.temporal_methods import (
    add_interval,
    get_enum_number,
    get_nanoseconds,
    get_year_length,
    make_field_getter,
    require_year_range,
)
from stack.wrangler.jexl.operands import Operand, bind_guarded

_DATE = r"(\d{4})-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"
_TIME = r"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{0,6})?|24:00:00(\.0{0,6})?)"
_DAY_NAMES = "MON TUE WED THU FRI SAT SUN MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATUDAY"
_TODAY = f"{NOW}::DATE"


def _require_match(builder: RecipeBuilder, text: Operand, pattern: str) -> str:
    """Fail the rows where `text` is not null and does not match `pattern`, and return SQL for whether it matches."""
    builder.abort_if(rf"regexp_matches({text}, '^([-+]\d{{4}}|0000-)')", "a date falls outside the years 1 to 9999")
    is_match = bind_guarded(builder, f"regexp_full_match({text}, '{pattern}')")
    builder.fail_if(f"NOT {is_match}", "text is not a date or time in the form yyyy-MM-dd HH:mm:ss")
    return is_match


def _parse_datetime(builder: RecipeBuilder, text: Operand, time_regex: str) -> str:
    """Return SQL that parses `text`.

    A day after the month's end becomes its last day, and 24:00 the start of the next day.
    """
    is_match = _require_match(builder, text, _DATE + time_regex)
    month_start = f"({text}[:8] || '01')::DATE"
    day = f"least({month_start} + ({text}[9:10]::INTEGER - 1), last_day({month_start}))"
    time = f"coalesce(nullif(rtrim({text}[12:], '.'), ''), '00:00:00')::INTERVAL"
    return f"(CASE WHEN {is_match} THEN try({day} + {time}) END)"


def _parse_time(builder: RecipeBuilder, text: Operand) -> str:
    return f"CASE WHEN {_require_match(builder, text, _TIME)} THEN try(TIME '00:00' + rtrim({text}, '.')::INTERVAL) END"


def _make_offset_function(*units: str) -> Implementation:
    def add_offsets(builder: RecipeBuilder, temporal: Operand, *amounts: Operand) -> str:
        for unit, amount in zip(units, amounts, strict=True):
            temporal = replace(temporal, sql=add_interval(builder, temporal, unit, f"coalesce({amount}, 0)::BIGINT"))
        return temporal.sql

    return add_offsets


def _add_days(builder: RecipeBuilder, days: Operand, start: Operand | str = "NULL") -> str:
    return require_year_range(builder, f"coalesce({start}, {_TODAY}) + coalesce({days}, 0)", DATE)


def _are_present(*values: Operand) -> str:
    return join_and(f"{value} IS NOT NULL" for value in values)


def _build_date(builder: RecipeBuilder, year: Operand, month: Operand, day: Operand) -> str:
    are_present = _are_present(year, month, day)
    builder.fail_if(
        f"{are_present} AND try(make_date(2000 + {year} % 400, {month}, {day})) IS NULL", "there is no such date"
    )
    return require_year_range(builder, f"make_date({year}, {month}, {day})", DATE, are_present)


def _build_time(builder: RecipeBuilder, hour: Operand, minute: Operand, second: Operand, micros: Operand) -> str:
    are_present = _are_present(hour, minute, second, micros)
    builder.abort_if(f"{are_present} AND abs({micros}::BIGINT) > 2147483", "microseconds overflow")
    ranges = zip((hour, minute, second, micros), (23, 59, 59, 999999), strict=True)
    is_valid = bind_guarded(builder, join_and(f"{value} BETWEEN 0 AND {maximum}" for value, maximum in ranges))
    builder.fail_if(f"{are_present} AND NOT {is_valid}", "there is no such time")
    return f"CASE WHEN {is_valid} THEN try(make_time({hour}, {minute}, {second}) + to_microseconds({micros})) END"


def _make_weekday_function(direction: int) -> Implementation:
    return lambda builder, date, name: _find_nth_weekday(builder, date, name, str(direction))


def _find_nth_weekday(builder: RecipeBuilder, date: Operand, name: Operand, count: str) -> str:
    """Return SQL for the `count`th weekday `name` after or before `date`.

    An unknown name, even SATURDAY, means Sunday.
    """
    weekday_number = f"coalesce(list_position(string_split('{_DAY_NAMES}', ' '), upper({name})), 0)"
    first_offset = f"(sign({count}) * ({weekday_number} - isodow({date})) + 20) % 7 + 1"
    days = f"sign({count}) * ({first_offset} + 7 * (abs({count}::BIGINT) - 1))"
    return add_interval(builder, date, "days", f"CASE WHEN {name} IS NULL THEN 0 ELSE coalesce({days}, 0) END")


def _get_weekday_index(builder: RecipeBuilder, date: Operand, first_day: Operand | str = "'SUNDAY'") -> str:
    """Return SQL for `WeekdayFromDate`, which Wrangler computes from `first_day` alone, whatever the date."""
    number = bind_guarded(builder, get_enum_number(WEEKDAYS, f"upper({first_day})"))
    builder.fail_if(
        f"{date} IS NOT NULL AND {first_day} IS NOT NULL AND {number} IS NULL", "there is no such day of the week"
    )
    return f"CASE WHEN {date} IS NOT NULL THEN 8 - coalesce({number}, isodow({date})) END::INTEGER"


def _get_week_of_year(builder: RecipeBuilder, date: Operand) -> str:
    """Return SQL for the week of `date`. Week 1 starts on the year's first Monday."""
    return f"((dayofyear(date_trunc('week', {date})) + 6) // 7)::INTEGER"


FUNCTIONS: FunctionTable = {
    "GetDate(string?) -> date?": lambda builder, s: f"{_parse_datetime(builder, s, f'( {_TIME})?')}::DATE",
    "GetTime(string?) -> time?": _parse_time,
    "GetDateTime(string) -> datetime": lambda builder, s: _parse_datetime(builder, s, f" {_TIME}"),
    "GetDateTime(date?, time?) -> datetime?": lambda builder, d, t: f"{d} + {t}",
    "CurrentDate() -> date": lambda builder: _TODAY,
    "CurrentTime() -> time": lambda builder: f"{NOW}::TIME",
    "CurrentDateTime() -> datetime": lambda builder: NOW,
    "CurrentTimestamp() -> timestamp": lambda builder: NOW,
    "CurrentTimestampMS() -> long": lambda builder: to_epoch_units(NOW, 1000),
    "EpochSeconds() -> long": lambda builder: to_epoch_units(NOW, 1_000_000),
    "DateFromDaysSince(Integer?) -> date": _add_days,
    "DateFromDaysSince(Integer?, date?) -> date": _add_days,
    "DateFromComponents(Integer?, Integer?, Integer?) -> date?": _build_date,
    "DateOffsetByComponents(date?, Integer?, Integer?, Integer?) -> date?": _make_offset_function(
        "years", "months", "days"
    ),
    "DateOffsetByDays(date?, Integer?) -> date?": _make_offset_function("days"),
    "DaysSinceFromDate(date?, date?) -> long?": lambda builder, start, end: f"{end} - {start}",
    "DaysInMonth(date?) -> count?": lambda builder, d: f"day(last_day(make_date(2000, month({d}), 1)))::INTEGER",
    "DaysInYear(date?) -> count?": get_year_length,
    "JulianDayFromDate(date?) -> long?": lambda builder, d: f"{d} - DATE '1970-01-01' + 2440588",
    "YearFromDate(date?) -> count?": make_field_getter("year"),
    "MonthFromDate(date?) -> count?": make_field_getter("month"),
    "MonthDayFromDate(date?) -> count?": make_field_getter("day"),
    "YeardayFromDate(date?) -> count?": make_field_getter("dayofyear"),
    "YearweekFromDate(date?) -> count?": _get_week_of_year,
    "WeekdayFromDate(date?) -> count?": _get_weekday_index,
    "WeekdayFromDate(date?, string?) -> count?": _get_weekday_index,
    "NthWeekdayFromDate(date?, string?, Number?) -> date?": lambda builder, d, name, n: _find_nth_weekday(
        builder, d, name, bind_guarded(builder, numbers.cast_number(builder, n, INT))
    ),
    "DateFromJulianDay(Long?) -> date": lambda builder, n: require_year_range(
        builder, f"DATE '1970-01-01' + (coalesce({n}, 0) - 2440588)::INTEGER", DATE
    ),
    "NextWeekdayFromDate(date?, string?) -> date?": _make_weekday_function(1),
    "PreviousWeekdayFromDate(date?, string?) -> date?": _make_weekday_function(-1),
    "HoursFromTime(time?) -> count?": make_field_getter("hour"),
    "MinutesFromTime(time?) -> count?": make_field_getter("minute"),
    "SecondsFromTime(time?) -> count?": make_field_getter("second"),
    "MilliSecondsFromTime(time) -> count": lambda builder, t: f"{get_nanoseconds(builder, t)} // 1000000",
    "MicroSecondsFromTime(time) -> count": lambda builder, t: f"{get_nanoseconds(builder, t)} // 1000",
    "NanoSecondsFromTime(time?) -> count?": get_nanoseconds,
    "MidnightSecondsFromTime(time?) -> count?": lambda builder, t: f"{to_epoch_units(t, 1_000_000)}::INTEGER",
    "TimeFromComponents(Integer?, Integer?, Integer?, Integer?) -> time?": _build_time,
    "TimeFromMidnightSeconds(Integer?) -> time": lambda builder, n: f"TIME '00:00' + to_seconds(coalesce({n}, 0))",
    "TimeOffsetByComponents(time?, Integer?, Integer?, Integer?) -> time?": _make_offset_function(
        "hours", "minutes", "seconds"
    ),
    "SecondsSinceFromDateTime(datetime?, datetime?) -> long?": lambda builder, end, start: to_epoch_units(
        f"({end} - {start})", 1_000_000
    ),
    "DateTimeFromSecondsSince(Integer?, datetime?) -> datetime?": lambda builder, n, d: _make_offset_function(
        "seconds"
    )(builder, d, n),
    "DateTimeFromEpoch(Long?) -> datetime?": lambda builder, n: require_year_range(
        builder, f"make_timestamp({n} * 1000000)", DATETIME, _are_present(n)
    ),
    "DateTimeFromTime(time?, datetime?) -> datetime?": lambda builder, t, d: f"coalesce({d}::DATE + {t}, {d})",
    f"DateTimeOffsetByComponents(datetime?{', Integer?' * 6}) -> datetime?": _make_offset_function(
        "years", "months", "days", "hours", "minutes", "seconds"
    ),
    "DateTimeOffsetBySeconds(datetime?, Integer?) -> datetime?": _make_offset_function("seconds"),
    "EpochFromDateTime(datetime?) -> long?": lambda builder, d: to_epoch_units(d, 1_000_000),
    "EpochFromTimestamp(timestamp?) -> long?": lambda builder, d: to_epoch_units(d, 1_000_000),
}
UNSUPPORTED_NAMES = "CurrentTimeMS CurrentTimestampNano TimeDate"
