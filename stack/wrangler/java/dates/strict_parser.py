"""`LocalDateTime.parse` with a DateTimeFormatter, whose SMART resolver changes 31 February to the 28th."""

from collections.abc import Sequence

from stack.errors import UnsupportedLocallyError
from stack.sql.duckdb import quote_literal
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import join_and
from stack.wrangler.java.dates.fast_path import parse_with_fast_path
from stack.wrangler.java.dates.pattern import (
    MONTHS,
    WEEKDAYS,
    OptionalSection,
    PatternElement,
    PatternField,
    make_unsupported_field_error,
    parse_date_pattern,
)
from stack.wrangler.java.regex.character_classes import escape_character

_HOURS, _MINUTES = "[+-][0-5][0-9]", "[0-5][0-9]"
_OFFSETS = [
    f"{_HOURS}(?:{_MINUTES})?",
    f"{_HOURS}{_MINUTES}",
    f"{_HOURS}:{_MINUTES}",
    f"{_HOURS}{_MINUTES}(?:{_MINUTES})?",
    f"{_HOURS}:{_MINUTES}(?::{_MINUTES})?",
]
_KNOWN_ZONES = r"Z|UTC|GMT|[ECMP][SD]T|CES?T|BST|IST|JST|(?:UTC|GMT)?[+-](?:0[0-9]|1[0-7]):[0-5][0-9]"
_FIELD_ALIASES = {"u": "y", "L": "M", "Z": "X", "x": "X", "V": "z"}


def parse_datetime(builder: RecipeBuilder, sql: str, pattern: str) -> str:
    """Return SQL that parses `sql` to a TIMESTAMP, which is NULL where Java throws."""
    elements = parse_date_pattern(pattern)
    parser = _DateTimeParser(builder, elements)
    if not parser.can_resolve:
        builder.add_warning(
            f"no value can match '{pattern}': a datetime needs a year (y), a month (M), a day (d) and an hour"
        )
        return "NULL::TIMESTAMP"
    return parse_with_fast_path(builder, sql, elements, parser.parse_text, simple=False)


class _DateTimeParser:
    def __init__(self, builder: RecipeBuilder, elements: Sequence[PatternElement]) -> None:
        self._builder = builder
        self._fields: list[PatternField] = []
        self._can_match = True
        self._regex = self._build_regex(elements)
        letters = {_FIELD_ALIASES.get(field.letter, field.letter) for field in self._fields}
        if "Y" in letters and letters & set("yw"):
            raise make_unsupported_field_error(PatternField("Y", 1))
        if letters & set("Hk") and letters & set("hK"):
            raise UnsupportedLocallyError("hours of the day and of the half day in one date pattern")
        has_date = "y" in letters and (set("Md") <= letters or "D" in letters)
        has_time = bool(letters & set("Hk") or (letters & set("hK") and "a" in letters))
        has_no_gaps = not ("s" in letters and "m" not in letters) and not ("S" in letters and "s" not in letters)
        self.can_resolve = self._can_match and has_date and has_time and has_no_gaps

    def _build_regex(self, elements: Sequence[PatternElement]) -> str:
        regex = ""
        is_greedy = False  # a variable-width number consumes all digits but those of the fixed fields after it
        for index, element in enumerate(elements):
            if isinstance(element, PatternField):
                precedes_digits = any(map(_starts_with_digit, elements[index + 1 : index + 2]))
                if precedes_digits and (element.letter in "XxZ" or str(element) == "DD"):
                    raise UnsupportedLocallyError("digits right after an offset or DD, in a date pattern")
                self._fields.append(element)
                regex += f"({_build_field_regex(element)})"
                is_fixed_width = _has_fixed_width(element)
                if element.is_number and is_greedy and not is_fixed_width:
                    self._can_match = False
                is_greedy = element.is_number and (is_greedy or not is_fixed_width)
                continue
            first_elements = element.elements[:1] if isinstance(element, OptionalSection) else (element,)
            if is_greedy and any(map(_starts_with_digit, first_elements)):
                raise UnsupportedLocallyError("digits right after a number of no fixed width, in a date pattern")
            is_greedy = False
            if isinstance(element, str):
                regex += escape_character(element)
                continue
            # Java never backtracks into an optional section, but a regular expression would.
            next_element = next((e for e in elements[index:] if not isinstance(e, OptionalSection)), None)
            if any(
                e == next_element or (next_element and _starts_with_digit(e) and _starts_with_digit(next_element))
                for e in first_elements
            ):
                raise UnsupportedLocallyError("an optional part of a date pattern that starts like what follows it")
            regex += f"(?:{self._build_regex(element.elements)})?"
        return regex

    def parse_text(self, sql: str) -> str:
        builder = self._builder
        names = [*(f"g{index}" for index in range(len(self._fields))), "rest"]
        groups = builder.bind_sql(f"regexp_extract({sql}, {quote_literal(f'(?s)^{self._regex}(.*)')}, {names})")
        conditions = [f"{groups}.rest = ''"]
        values: dict[str, str] = {}
        for name, field in zip(names, self._fields, strict=False):
            value = builder.bind_sql(self._parse_field(field, f"nullif({groups}.{name}, '')", conditions))
            letter = _FIELD_ALIASES.get(field.letter, field.letter)
            if letter in values:
                conditions.append(f"({values[letter]} <> {value}) IS NOT TRUE")
                value = builder.bind_sql(f"coalesce({values[letter]}, {value})")
            values[letter] = value
        builder.abort_if(f"{groups}.rest = '' AND {values['y']} > 200000", "the year is beyond 200000")
        day, time = self._resolve_date(values, conditions), self._resolve_time(values, conditions)
        return f"CASE WHEN {join_and(conditions)} THEN try({day}::TIMESTAMP + to_microseconds({time})) END"

    def _parse_field(self, field: PatternField, field_sql: str, conditions: list[str]) -> str:
        number = f"TRY_CAST({field_sql} AS BIGINT)"
        if names := _list_field_names(field):
            return f"list_position({names}, {field_sql})"
        if field.letter == "S":
            self._builder.abort_if(f"rtrim({field_sql}[7:], '0') <> ''", "a time has digits below the microsecond")
            return f"TRY_CAST(rpad({field_sql}, 6, '0') AS BIGINT)"
        if field.letter in "zV":
            is_unknown = f"NOT regexp_full_match({field_sql}, '{_KNOWN_ZONES}')"
            self._builder.abort_if(
                f"{is_unknown} AND {field_sql} NOT LIKE '%/%'", "a zone's name that Java may not know"
            )
            conditions.append(
                f"({is_unknown} AND {field_sql} NOT IN (SELECT name FROM pg_timezone_names())) IS NOT TRUE"
            )
            self._builder.is_unordered = True
            return field_sql
        if field.letter in "XxZ":
            conditions.append(f"(rpad(replace({field_sql}[2:], ':', ''), 6, '0') > '180000') IS NOT TRUE")
            return field_sql
        if field.letter == "y" and field.count != 2:
            conditions.append(f"({number} < 1) IS NOT TRUE")
        if not _has_fixed_width(field):
            conditions.append(f"({field_sql} IS NULL OR {number} IS NOT NULL)")
        return f"2000 + {number}" if field.letter in "yu" and field.count == 2 else number

    def _resolve_date(self, values: dict[str, str], conditions: list[str]) -> str:
        year = values["y"]
        if "M" in values and "d" in values:
            conditions.append(f"{values['d']} BETWEEN 1 AND 31")
            start = self._builder.bind_sql(f"try(make_date({year}, {values['M']}, 1))")
            day = self._builder.bind_sql(f"try({start} + (least({values['d']}, day(last_day({start}))) - 1)::INT)")
        else:
            day = self._builder.bind_sql(f"try(make_date({year}, 1, 1) + ({values['D']} - 1)::INT)")
            conditions.append(f"year({day}) = {year}")
            conditions.extend(
                f"({values[k]} <> {f}({day})) IS NOT TRUE" for k, f in [("M", "month"), ("d", "day")] if k in values
            )
        redundant_fields = [("D", "dayofyear"), ("E", "isodow")]
        conditions.extend(
            f"({values[letter]} <> {f}({day})) IS NOT TRUE" for letter, f in redundant_fields if letter in values
        )
        return day

    def _resolve_time(self, values: dict[str, str], conditions: list[str]) -> str:
        limits = {"H": 24, "k": 24, "h": 12, "K": 24, "m": 59, "s": 59}
        conditions.extend(
            f"({values[letter]} > {maximum}) IS NOT TRUE" for letter, maximum in limits.items() if letter in values
        )
        half_day_hours = f"({values.get('a')} - 1) * 12"
        hours = [values["H"]] if "H" in values else []
        hours += [f"{values['k']} % 24"] if "k" in values else []
        hours += [
            f"{values[k]} % {n} + {half_day_hours}" for k, n in [("h", 12), ("K", 99)] if k in values and "a" in values
        ]
        hour = self._builder.bind_sql(f"coalesce({', '.join(hours)})")
        conditions.extend(f"({other_hour} <> {hour}) IS NOT TRUE" for other_hour in hours[1:])
        if "a" in values and ("H" in values or "k" in values):
            conditions.append(f"({hour} % 24 // 12 * 12 <> {half_day_hours}) IS NOT TRUE")
        minute, second, micro = (values.get(letter, "NULL::BIGINT") for letter in "msS")
        dependent_fields = [("s", minute, second), ("S", second, micro)]
        conditions.extend(
            f"({outer} IS NOT NULL OR {inner} IS NULL)" for k, outer, inner in dependent_fields if k in values
        )
        seconds = f"({hour} * 60 + coalesce({minute}, 0)) * 60 + coalesce({second}, 0)"
        time = self._builder.bind_sql(f"try(({seconds}) * 1000000 + coalesce({micro}, 0))")
        conditions.append(f"{hour} >= 0 AND {time} <= 86400000000")
        return time


def _list_field_names(field: PatternField) -> list[str]:
    if field.letter == "a":
        return ["AM", "PM"]
    if field.letter != "E" and (field.letter != "M" or field.count < 3):
        return []
    if field.count == 5:
        raise make_unsupported_field_error(field)
    return [name if field.count == 4 else name[:3] for name in (WEEKDAYS if field.letter == "E" else MONTHS)]


def _build_field_regex(field: PatternField) -> str:
    letter, count = field.letter, field.count
    if names := _list_field_names(field):
        return "|".join(names)
    if letter in "yuY" and count != 2:
        minus = "|-0*[1-9][0-9]*" if letter == "u" else ""
        return f"[0-9]{{{count},19}}{minus}" if count < 4 else f"[0-9]{{{count}}}|\\+[0-9]{{{count + 1},19}}"
    if (letter, count) == ("K", 1):
        # Java 11 does not range-check this field, so it may be negative.
        return "[0-9]{1,19}|-0*[1-9][0-9]*"
    if (letter, count) == ("D", 2):
        return "[0-9]{2,3}"
    if field.is_number:
        return "[0-9]{1,19}" if count == 1 and letter != "S" else f"[0-9]{{{count}}}"
    if letter in "Xx" or (letter == "Z" and count != 4):
        offset_regex = _OFFSETS[count - 1 if letter != "Z" else 4 if count == 5 else 1]
        return f"Z|{offset_regex}" if letter == "X" or (letter, count) == ("Z", 5) else offset_regex
    if letter in "zV" and count < 4:
        return "[A-Za-z_]+(?:/[A-Za-z_-]+)+|[A-Z]*[+-][0-9]{2}:[0-9]{2}|[A-Za-z]+"
    raise make_unsupported_field_error(field)


def _has_fixed_width(field: PatternField) -> bool:
    return field.letter == "S" or field.count == (3 if field.letter == "D" else 2)


def _starts_with_digit(element: PatternElement) -> bool:
    if isinstance(element, OptionalSection):
        return any(map(_starts_with_digit, element.elements[:1]))
    return element.isdigit() if isinstance(element, str) else element.is_number
