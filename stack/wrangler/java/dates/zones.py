"""Java's zone ids, and conversions between local time and UTC."""

import re
from functools import cache
lazy from zoneinfo import available_timezones

from stack.errors import format_unknown_name
from stack.sql.duckdb import quote_literal
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.errors import RecipeError

_OFFSET = re.compile(r"(UTC|GMT|UT|)([+-])([0-9]|[01][0-9](?::?[0-5][0-9])?)")
_UTC = ("UTC", "GMT", "UT", "Z")


def normalize_zone_id(zone: str) -> str:
    """Return `zone` as Java prints it, or raise RecipeError if it is unknown."""
    if zone in _UTC:
        return zone
    if match := _OFFSET.fullmatch(zone):
        prefix, sign, offset = match.groups()
        digits = offset.replace(":", "").zfill(2).ljust(4, "0")
        if digits <= "1800":
            return f"{prefix}{sign}{digits[:2]}:{digits[2:]}" if digits != "0000" else prefix or "Z"
    if zone not in _list_region_ids():
        raise RecipeError(format_unknown_name("time zone", zone, sorted(_list_region_ids())))
    return zone


@cache
def _list_region_ids() -> frozenset[str]:
    return frozenset(available_timezones() - {"EST", "MST", "HST", "ROC", "Factory", "localtime", "GMT+0", "GMT-0"})


def get_fixed_offset_seconds(zone: str) -> int | None:
    """Return the offset of `zone` from UTC, or None if it varies."""
    if match := _OFFSET.fullmatch(zone):
        return int(f"{match[2]}1") * (int(zone[-5:-3]) * 3600 + int(zone[-2:]) * 60)
    return 0 if zone in _UTC else None


def to_local(utc: str, zone: str) -> str:
    if (seconds := get_fixed_offset_seconds(zone)) is not None:
        return f"try({utc} + to_seconds({seconds}))" if seconds else utc
    return f"try(timezone({quote_literal(zone)}, make_timestamptz(epoch_us({utc}))))"


def to_utc(builder: RecipeBuilder, local: str, zone: str) -> str:
    if (seconds := get_fixed_offset_seconds(zone)) is not None:
        return builder.bind_sql(f"try({local} - to_seconds({seconds}))") if seconds else local

    def convert_with_icu(local_time: str) -> str:
        return f"try(make_timestamp(epoch_us(timezone({quote_literal(zone)}, {local_time}))))"

    # For an ambiguous local time, Java takes the earlier offset and ICU the later.
    earlier_utc = builder.bind_sql(f"try({convert_with_icu(f'{local} - INTERVAL 1 DAY')} + INTERVAL 1 DAY)")
    return builder.bind_sql(
        f"CASE WHEN {to_local(earlier_utc, zone)} = {local} THEN {earlier_utc} ELSE {convert_with_icu(local)} END"
    )
