"""Inference of the type and format of dates and times, with the regexes that the recipe applies."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from typing import Any

from stack.compiler.recipes.date_format import parse_date_format
from stack.compiler.recipes.dates import FIRST_TWO_DIGIT_YEAR, ISO_REGEXES, WITH_OFFSET_REGEX
from stack.scaffold.inferred_column import InferredColumn, infer_as_string

_PROBED_VALUE_COUNT = 50
_DATE_FORMATS = [
    *(f"{first}{gap}{second}{gap}{year}" for gap in "/-." for year in ("yyyy", "yy") for first, second in ("dM", "Md")),
    *("yyyy-M-d", "yyyy/M/d", "yyyy.M.d", "yyyy年M月d日", "d-MMM-yyyy", "d-MMM-yy", "d/MMM/yyyy", "d MMM yyyy"),
    *("d MMM yy", "MMM d, yyyy", "MMM d yyyy"),
]
_TIME_FORMATS = ("H:mm", "h:mm a", "H:mm:ss.SSS", "h:mm:ss a")
_HAS_NANOSECONDS = re.compile(r":[0-9]{2}\.[0-9]{6}0*[1-9]")


def infer_dates(values: Counter[str]) -> dict[str | None, InferredColumn]:
    """Return the candidates that reject the fewest cells, by date order.

    There are two if the cells match both orders. The key is None for a format that has no order.
    """
    probed_values = [value for value in islice(values, _PROBED_VALUE_COUNT) if re.search("[0-9].*[^0-9].*[0-9]", value)]
    candidates = [
        InferredColumn(column_spec, Counter({value: count for value, count in values.items() if not is_match(value)}))
        for column_spec, is_match in (_compile_candidates() if probed_values else ())
        if any(map(is_match, probed_values))
    ]
    if not candidates:
        return {}
    min_rejected_count = min(candidate.rejected_cells.total() for candidate in candidates)
    candidates_by_order: dict[str | None, InferredColumn] = {}
    for candidate in candidates:
        if candidate.rejected_cells.total() == min_rejected_count:
            candidates_by_order.setdefault(_get_date_order(candidate.spec), candidate)
    if None in candidates_by_order:
        return {None: check_precision(candidates_by_order[None], values)}
    return candidates_by_order


def check_precision(inferred: InferredColumn, values: Counter[str]) -> InferredColumn:
    if any(map(_HAS_NANOSECONDS.search, values)):
        return infer_as_string(f"because a {inferred.spec['type']} would truncate its fractions to microseconds")
    return inferred


def describe_century(column_spec: dict[str, Any]) -> tuple[str, ...]:
    if not re.search(r"(?<!y)yy(?!y)", str(column_spec.get("format", ""))):
        return ()
    return (f"has two-digit years, which are read as {FIRST_TWO_DIGIT_YEAR} to {FIRST_TWO_DIGIT_YEAR + 99}",)


def _get_date_order(column_spec: dict[str, Any]) -> str | None:
    pattern = column_spec.get("format", "")
    match = re.match(r"(d|M)\W(d|M)\W", pattern[0] if isinstance(pattern, list) else pattern)
    return {"d": "day-first", "M": "month-first"}[match[1]] if match else None


@cache
def _compile_candidates() -> list[tuple[dict[str, Any], Callable[[str], object]]]:
    return [(column_spec, re.compile(regex).fullmatch) for column_spec, regex in _list_candidates()]


def _list_candidates() -> Iterator[tuple[dict[str, Any], str]]:
    """Yield each column spec with its regex, in order of preference."""
    yield {"type": "date"}, f"(?=.{{10}}$){ISO_REGEXES['date']}"
    yield {"type": "datetime"}, ISO_REGEXES["datetime"]
    yield {"type": "time"}, ISO_REGEXES["time"]
    yield {"type": "timestamp"}, f"(?={WITH_OFFSET_REGEX}){ISO_REGEXES['datetime']} ?[-+ZU].*"
    for time_format in ("h:mm a", "h:mm:ss a"):
        yield {"type": "time", "format": time_format}, parse_date_format(time_format).regex
    for date_format in _DATE_FORMATS:
        # Without a century, only zero padding distinguishes 01.02.10 from the version 1.2.10.
        lookahead = "(?=[0-9]{2}.[0-9]{2}.)" if re.fullmatch(r".[-.].[-.]yy", date_format) else ""
        date_regex = _wrap_case_insensitive(parse_date_format(date_format).regex)
        yield {"type": "date", "format": date_format}, lookahead + date_regex
        for time_format in _TIME_FORMATS:
            regex = f"{date_regex} {_wrap_case_insensitive(parse_date_format(time_format).regex)}"
            yield {"type": "datetime", "format": f"{date_format} {time_format}"}, regex
        # Spreadsheets omit the time at midnight.
        regex = f"{date_regex}( {parse_date_format('H:mm').regex})?"
        yield {"type": "datetime", "format": [f"{date_format} H:mm", date_format]}, lookahead + regex


def _wrap_case_insensitive(regex: str) -> str:
    return f"(?i:{regex.removeprefix('(?i)')})"
