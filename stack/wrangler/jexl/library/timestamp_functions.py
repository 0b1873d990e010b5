"""The `date:` namespace, for timestamps such as `parse-as-simple-date` returns."""

from stack.wrangler.java.dates.clock import NOW, to_epoch_units
from stack.wrangler.jexl.library.signatures import FunctionTable, Implementation
from stack.wrangler.jexl.library.temporal_methods import make_field_getter
from stack.wrangler.jexl.operands import Sql


def _count_days(start: Sql, end: Sql) -> str:
    return f"((epoch_us({end}) - epoch_us({start})) // 86400000000)::INTEGER"


def _make_formatter(pattern: str) -> Implementation:
    return lambda builder, timestamp: f"strftime({timestamp}, '{pattern}')"


def _make_seconds_converter(seconds: int) -> Implementation:
    return lambda builder, count: f"{count} // {seconds}"


FUNCTIONS: FunctionTable = {
    "UNIXTIMESTAMP_MILLIS(timestamp) -> long": lambda builder, d: to_epoch_units(d, 1000),
    "UNIXTIMESTAMP_SECONDS(timestamp) -> long": lambda builder, d: to_epoch_units(d, 1_000_000),
    "YEAR(timestamp) -> count": make_field_getter("year"),
    "MONTH(timestamp) -> count": make_field_getter("month"),
    "MONTH_SHORT(timestamp) -> string": _make_formatter("%b"),
    "MONTH_LONG(timestamp) -> string": _make_formatter("%B"),
    "DAY_OF_YEAR(timestamp) -> count": make_field_getter("dayofyear"),
    "DAY_OF_WEEK(timestamp) -> count": make_field_getter("isodow"),
    "DAY_OF_WEEK_SHORT(timestamp) -> string": _make_formatter("%a"),
    "DAY_OF_WEEK_LONG(timestamp) -> string": _make_formatter("%A"),
    "ERA(timestamp) -> count": make_field_getter("era"),
    "ERA_SHORT|ERA_LONG(timestamp) -> string": lambda builder, d: f"CASE era({d}) WHEN 1 THEN 'AD' ELSE 'BC' END",
    "DAYS_BETWEEN(timestamp, timestamp) -> count": lambda builder, start, end: _count_days(start, end),
    "DAYS_BETWEEN_NOW(timestamp) -> count": lambda builder, start: _count_days(start, NOW),
    "SECONDS_TO_MINUTES(int) -> int": _make_seconds_converter(60),
    "SECONDS_TO_HOURS(int) -> int": _make_seconds_converter(3600),
    "SECONDS_TO_DAYS(int) -> int": _make_seconds_converter(86400),
    "SECONDS_TO_WEEKS(int) -> int": _make_seconds_converter(604800),
}
UNSUPPORTED_NAMES = "isDate isTime"
