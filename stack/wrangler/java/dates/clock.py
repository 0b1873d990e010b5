"""SQL for the current time and for Unix time."""

from stack.wrangler.jexl.operands import Sql

# A cluster's clock is in UTC, and Java 11 reads it to the microsecond.
NOW = "make_timestamp(epoch_us(now()))"


def to_epoch_units(timestamp: Sql, unit_microseconds: int) -> str:
    """Return SQL for the units of `unit_microseconds` from 1970 to `timestamp`, rounded down."""
    return (
        f"((epoch_us({timestamp}) - (epoch_us({timestamp}) < 0)::BIGINT * {unit_microseconds - 1}) // "
        f"{unit_microseconds})"
    )
