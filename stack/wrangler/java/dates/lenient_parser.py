"""SimpleDateFormat's lenient parsing, which carries month 13 into the next year and ignores trailing text."""

from collections.abc import Sequence

from stack.errors import UnsupportedLocallyError
from stack.sql.duckdb import quote_literal
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import join_and
from stack.wrangler.java.dates.clock import NOW
from stack.wrangler.java.dates.fast_path import parse_with_fast_path
from stack.wrangler.java.dates.pattern import (
    MONTHS,
    WEEKDAYS,
    PatternElement,
    PatternField,
    make_unsupported_field_error,
    parse_date_pattern,
)
from stack.wrangler.java.regex.character_classes import escape_character
from stack.wrangler.java.strings import normalize_digits

_ZONE_MINUTES = {"Z": 0, "UTC": 0, "GMT": 0, "CET": 60, "CEST": 120, "JST": 540}
_ZONE_MINUTES |= {f"{z}{t}T": (t == "D") * 60 - (5 + i) * 60 for i, z in enumerate("ECMP") for t in "SD"}
_HOURS, _MINUTES = "(?:[01][0-9]|2[0-3])", "[0-5][0-9]"
_ISO_OFFSETS = [f"Z|[+-]{_HOURS}{remaining_sql}" for remaining_sql in ("", _MINUTES, f":{_MINUTES}")]
_ZONE = f"[+-]{_HOURS}{_MINUTES}|(?i:GMT)[+-](?:{_HOURS}|[0-9]):{_MINUTES}|[A-Za-z]{{2,}}[+-]?"
_FIELD_ALIASES = {"L": "M", "k": "H", "K": "h", "Z": "z", "X": "z"}


def parse_simple_date(builder: RecipeBuilder, sql: str, pattern: str) -> str:
    """Return SQL that parses `sql` to a TIMESTAMP in UTC, which is NULL where Java throws."""
    elements = parse_date_pattern(pattern, simple=True)
    letters = {
        _FIELD_ALIASES.get(element.letter, element.letter) for element in elements if isinstance(element, PatternField)
    }
    if not letters or set("Hh") <= letters or set("yY") <= letters or ("E" in letters and not letters & set("dD")):
        raise UnsupportedLocallyError(f"the fields of the date pattern '{pattern}' do not determine a single time")
    regex = _build_regex(elements)
    return parse_with_fast_path(
        builder,
        sql,
        elements,
        lambda remaining_sql: _parse_fields(builder, remaining_sql, elements, regex),
        simple=True,
    )


def _build_regex(elements: Sequence[PatternElement]) -> str:
    """Return a regex with two groups for each field: its leading whitespace and its text."""
    regex = ""
    for index, (element, next_element) in enumerate(zip(elements, [*elements[1:], None], strict=True)):
        if isinstance(element, PatternField):
            if element.is_number and isinstance(next_element, str) and next_element.isdigit():
                raise UnsupportedLocallyError("a digit right after a number, in a date pattern")
            whitespace = "[ \\t]*" if element.is_number or element.letter in "zZX" else ""
            regex += f"({whitespace})({_build_field_regex(element, _is_before_number(elements, index))})"
        else:
            regex += escape_character(str(element))
    return f"^{regex}"


def _is_before_number(elements: Sequence[PatternElement], index: int) -> bool:
    return any(isinstance(element, PatternField) and element.is_number for element in elements[index + 1 : index + 2])


def _build_field_regex(field: PatternField, is_before_number: bool) -> str:
    # Here u is the day of the week and not a year.
    if field.letter == "u":
        raise make_unsupported_field_error(field)
    if field.is_number:
        # A number directly before another number consumes only as many characters as it has pattern letters.
        negative_regex = f"|-[0-9]{{1,{field.count - 1}}}" if field.count > 1 else ""
        return f"[0-9]{{1,{field.count}}}{negative_regex}" if is_before_number else "-?[0-9]+"
    if field.letter in "MLE":
        names = WEEKDAYS if field.letter == "E" else MONTHS
        return f"(?i:{'|'.join([*names, *(name[:3] for name in names)])})"
    if field.letter in "azZX":
        return {"a": "(?i:AM|PM)", "X": _ISO_OFFSETS[min(field.count, 3) - 1]}.get(field.letter, _ZONE)
    raise make_unsupported_field_error(field)


def _parse_fields(builder: RecipeBuilder, sql: str, elements: Sequence[PatternElement], regex: str) -> str:
    fields = [(index, element) for index, element in enumerate(elements) if isinstance(element, PatternField)]
    sql = normalize_digits(builder, sql)
    builder.abort_if(
        f"regexp_matches({sql}, '[0-9]E-?[0-9]|∞|NaN')", "Java would read an exponent or a symbol in a date"
    )
    names = [f"{kind}{index}" for index, _ in fields for kind in "bg"]
    groups = builder.bind_sql(f"regexp_extract({sql}, {quote_literal(regex)}, {names})")
    conditions = [f"{groups}.{names[1]} <> ''"]
    values: dict[str, str] = {}
    is_short_year = "FALSE"
    for index, field in fields:
        field_sql = f"{groups}.g{index}"
        letter = _FIELD_ALIASES.get(field.letter, field.letter)
        values.pop(letter, None)
        values[letter] = builder.bind_sql(_parse_field(builder, field, field_sql))
        if letter in "yY":
            is_short_year = (
                builder.bind_sql(f"regexp_full_match({field_sql}, '[0-9][0-9]')") if field.count < 3 else "FALSE"
            )
        if field.is_number and _is_before_number(elements, index):
            builder.abort_if(f"{groups}.b{index} <> ''", "whitespace between adjacent numeric fields of a date")
            next_text = f"{groups}.b{index + 1} || {groups}.g{index + 1}"
            conditions.append(f"NOT (length({field_sql}) < {field.count} AND regexp_matches({next_text}, '^[0-9]'))")

    def build_for_year(year: str) -> str:
        return builder.bind_sql(_build_timestamp(builder, values, year))

    year = values.get("y") or values.get("Y", "1970")
    if is_short_year == "FALSE":
        result = build_for_year(year)
    else:
        # Two digits mean a year from 80 years ago to 20 years on.
        start = builder.bind_sql(f"({NOW} - INTERVAL 80 YEAR)")
        pivot = f"year({start})"
        year = builder.bind_sql(
            f"CASE WHEN {is_short_year} THEN {pivot} + ({year} + 100 - {pivot} % 100) % 100 ELSE {year} END"
        )
        is_before_start = f"{is_short_year} AND {year} = {pivot} AND {build_for_year(year)} < {start}"
        result = builder.bind_sql(
            f"CASE WHEN {is_before_start} THEN {build_for_year(f'({year} + 100)')} ELSE {build_for_year(year)} END"
        )
    is_match = builder.bind_sql(join_and(conditions))
    builder.abort_if(
        f"{is_match} AND {result} IS NULL", "a date is beyond the year 290000, or names an unknown time zone"
    )
    return f"CASE WHEN {is_match} THEN {result} END"


def _parse_field(builder: RecipeBuilder, field: PatternField, field_sql: str) -> str:
    if field.is_number:
        number = f"TRY_CAST({field_sql} AS INT)::BIGINT"
        modulus = {"h": 12, "k": 24}.get(field.letter)
        return f"CASE WHEN {number} = {modulus} THEN 0 ELSE {number} END" if modulus else number
    if field.letter in "ML":
        return f"list_position({[name[:3].lower() for name in MONTHS]}, lower({field_sql}[:3]))"
    if field.letter in "aE":
        return f"(upper({field_sql}) = 'PM')::INT"
    offset = builder.bind_sql(
        f"regexp_extract({field_sql}, '([+-])([0-9][0-9]?):?([0-9]*)$', ['sign', 'hours', 'minutes'])"
    )
    offset_minutes = f"TRY_CAST({offset}.hours AS INT) * 60 + coalesce(TRY_CAST({offset}.minutes AS INT), 0)"
    name = f"upper(regexp_replace({field_sql}, '(?i)^([^G].*)[+-]$', '\\1'))"
    zone_minutes = f"{list(_ZONE_MINUTES.values())}[list_position({list(_ZONE_MINUTES)}, {name})]"
    return f"coalesce(({offset_minutes}) * CASE WHEN {offset}.sign = '-' THEN -1 ELSE 1 END, {zone_minutes})"


def _build_timestamp(builder: RecipeBuilder, values: dict[str, str], year: str) -> str:
    last_day_field = next((letter for letter in reversed(values) if letter in "dD"), "d")
    month = values.get("M", "1") if last_day_field == "d" and "Y" not in values else "1"
    months = builder.bind_sql(f"{year} * 12 + {month} - 1")
    month_index = f"({months} % 12 + 12) % 12"
    start = builder.bind_sql(f"try(make_date(({months} - {month_index}) // 12, {month_index} + 1, 1))")
    days = f"{values.get(last_day_field, '1')} - 1"
    if "Y" in values:
        # A week-based year with no week: the first Sunday of week 1, whatever the month and day.
        if "E" in values:
            raise make_unsupported_field_error(PatternField("Y", 1))
        days = f"-dayofweek({start})"
    hour = values.get("H") or f"{values.get('h', '0')} + 12 * {values.get('a', '0')}"
    minutes = f"(({days}) * 24 + {hour}) * 60 + {values.get('m', '0')} - {values.get('z', '0')}"
    millis = f"(({minutes})::BIGINT * 60 + {values.get('s', '0')}) * 1000 + {values.get('S', '0')}"
    return f"try(make_timestamp(epoch_us({start}) + ({millis}) * 1000))"
