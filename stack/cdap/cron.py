"""Converts between cron and CDAP schedules. Sunday is 0 in cron and 1 in CDAP, so weekdays are converted to names."""

import re

_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_MAX_STEPS = (59, 23, 31, 12, 7)
# Quartz ignores a step after a name, and reads a range of a number and a name as the number alone.
_MISPARSED_ITEM_PATTERN = re.compile(r"[A-Za-z].*/|[0-9]-[A-Za-z]|[A-Za-z]-[0-9]")


def convert_cron_to_cdap(cron: str) -> str | None:
    """Convert `cron`, or return None if CDAP's Quartz rejects it or interprets it differently.

    Dispatch then starts the scheduled runs.
    """
    minute, hour, day, month, weekday = cron.split()
    if "*" not in (day, weekday):
        return None
    # SUN-SUN would be one day.
    fields = [minute, hour, day, month, _replace_weekday_numbers(weekday.replace("0-7", "0-6"), sunday_number=0)]
    return " ".join(fields) if all(map(_is_supported, fields, _MAX_STEPS, strict=True)) else None


def _is_supported(field: str, max_step: int) -> bool:
    items = field.upper().split(",")
    # `L` and `#` are not valid in a list.
    if len(items) > 1 and any("#" in item or item.replace("JUL", "").endswith(("L", "LW")) for item in items):
        return False
    return not any(
        _MISPARSED_ITEM_PATTERN.search(item) or int(item.partition("/")[2] or 1) > max_step for item in items
    )


def convert_cdap_to_cron(schedule: str) -> str | None:
    """Convert `schedule`, or return None if cron cannot express it."""
    fields = schedule.replace("?", "*").split()
    if len(fields) != 5 or re.search("[LW#]", "".join(fields[2::2]).replace("WED", "")):
        return None
    return " ".join([*fields[:4], _replace_weekday_numbers(fields[4], sunday_number=1)])


def _replace_weekday_numbers(weekdays: str, sunday_number: int) -> str:
    return re.sub(
        rf"(?<![/#\d])[{sunday_number}-7]", lambda digit: _WEEKDAYS[(int(digit[0]) - sunday_number) % 7], weekdays
    )
