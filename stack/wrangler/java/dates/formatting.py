"""DateTimeFormatter's formatting, in the English locale."""

from collections.abc import Sequence

from stack.schema.types import DATE, DATETIME, STRING, TIME
from stack.sql.duckdb import quote_literal
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import Value, ZonedType, make_null
from stack.wrangler.java.dates import zones
from stack.wrangler.java.dates.pattern import (
    OptionalSection,
    PatternElement,
    PatternField,
    make_unsupported_field_error,
    parse_date_pattern,
)
from stack.wrangler.java.strings import to_string

_STRFTIME_CODES = {
    "MM": "%m",
    "M": "%-m",
    "LL": "%m",
    "L": "%-m",
    "MMM": "%b",
    "MMMM": "%B",
    "dd": "%d",
    "d": "%-d",
    "DDD": "%j",
    "D": "%-j",
    "E": "%a",
    "EE": "%a",
    "EEE": "%a",
    "EEEE": "%A",
    "eee": "%a",
    "eeee": "%A",
    "HH": "%H",
    "H": "%-H",
    "hh": "%I",
    "h": "%-I",
    "mm": "%M",
    "m": "%-M",
    "ss": "%S",
    "s": "%-S",
    "a": "%p",
    "SSS": "%g",
    "SSSSSS": "%f",
}
# Weeks are American: they start on Sunday, and week 1 holds 1 January.
_SATURDAY = "({0}::DATE + (6 - dayofweek({0}))::INT)"
_MICROS = "(microsecond({0}) % 1000000)"
_NUMERIC_FIELDS = {
    "y": "CASE WHEN year({0}) < 1 THEN 1 - year({0}) ELSE year({0}) END",
    "u": "year({0})",
    "Y": f"year({_SATURDAY})",
    "w": f"((dayofyear({_SATURDAY}) - 1) // 7 + 1)",
    "W": "((day({0}) - dayofweek({0}) + 5) // 7 + 1)",
    "F": "((day({0}) - 1) % 7 + 1)",
    "D": "dayofyear({0})",
    "Q": "quarter({0})",
    "q": "quarter({0})",
    "e": "(dayofweek({0}) + 1)",
    "c": "(dayofweek({0}) + 1)",
    "k": "((hour({0}) + 23) % 24 + 1)",
    "K": "(hour({0}) % 12)",
    "n": f"({_MICROS} * 1000)",
}
_TEXT_FIELDS = {
    "MMMMM": "monthname({0})[1]",
    "EEEEE": "dayname({0})[1]",
    "QQQ": "'Q' || quarter({0})",
    "QQQQ": "['1st', '2nd', '3rd', '4th'][quarter({0})] || ' quarter'",
    **dict.fromkeys(["G", "GG", "GGG"], "CASE WHEN year({0}) < 1 THEN 'BC' ELSE 'AD' END"),
}
_TIME_LETTERS, _ZONE_LETTERS = "aHhkKmsSnNA", "VzOXxZ"


def format_datetime(builder: RecipeBuilder, value: Value, pattern: str) -> Value:
    """Format a `value` of any temporal type.

    The result is NULL where Java throws, as for a field that the type does not have.
    """
    elements = parse_date_pattern(pattern)
    sql = builder.bind_sql(
        {DATE: f"({value.sql}::TIMESTAMP)", TIME: f"(DATE '1970-01-01' + {value.sql})"}.get(value.type, value.sql)
    )
    pieces = _build_pieces(builder, Value(sql, value.type), elements)
    if pieces is None:
        return make_null(STRING)
    sql_parts, codes = [], ""
    for is_code, piece in [*pieces, (False, "''")]:
        if is_code:
            codes += piece
            continue
        sql_parts += [f"strftime({sql}, {quote_literal(codes)})", piece] if codes else [piece]
        codes = ""
    return Value(f"CASE WHEN {sql} IS NOT NULL THEN {' || '.join(sql_parts[:-1] or sql_parts)} END", STRING)


def format_zoned_datetime(builder: RecipeBuilder, value: Value) -> Value:
    """Format `value` as `ZonedDateTime.toString` does."""
    zone = value.type.zone if isinstance(value.type, ZonedType) else "UTC"
    region = "" if zone[0] in "+-" or zone == "Z" else f"[{zone}]"
    local_time = to_string(builder, Value(value.sql, DATETIME)).sql
    return Value(
        f"({local_time} || ({_format_zone(builder, value, PatternField('X', 5))}) || {quote_literal(region)})", STRING
    )


def _build_pieces(
    builder: RecipeBuilder, value: Value, elements: Sequence[PatternElement]
) -> list[tuple[bool, str]] | None:
    """Return (True, strftime code) or (False, SQL) for each element, or None if the type of `value` has no such
    field.
    """
    pieces = []
    for element in elements:
        if isinstance(element, str):
            pieces.append((True, element.replace("%", "%%")))
        elif isinstance(element, OptionalSection):
            pieces += _build_pieces(builder, value, element.elements) or []
        elif _is_field_missing(value, element.letter):
            return None
        elif str(element) in _STRFTIME_CODES:
            pieces.append((True, _STRFTIME_CODES[str(element)]))
        else:
            pieces.append((False, f"({_format_field(builder, value, element)})"))
    return pieces


def _is_field_missing(value: Value, letter: str) -> bool:
    if letter in _ZONE_LETTERS:
        return value.type in (DATE, TIME, DATETIME)
    return value.type == (DATE if letter in _TIME_LETTERS else TIME)


def _format_field(builder: RecipeBuilder, value: Value, field: PatternField) -> str:
    letter, count = field.letter, field.count
    if letter in _ZONE_LETTERS:
        return _format_zone(builder, value, field)
    if str(field) in _TEXT_FIELDS:
        return _TEXT_FIELDS[str(field)].format(value.sql)
    if letter == "S":
        return f"rpad(strftime({value.sql}, '%f'), {count}, '0')"
    if letter not in _NUMERIC_FIELDS or (count > 2 and letter not in "yuYn"):
        raise make_unsupported_field_error(field)
    number = builder.bind_sql(f"try({_NUMERIC_FIELDS[letter].format(value.sql)})")
    if letter in "yuY" and count == 2:
        return f"lpad((abs({number}) % 100)::VARCHAR, 2, '0')"
    digits = builder.bind_sql(f"abs({number})::VARCHAR")
    # A year that exceeds a width of 4 or more gets a plus sign.
    overflow_sql = f"'+' || {digits}" if letter in "yuY" and count > 3 else digits
    padded_sql = f"lpad({digits}, greatest({count}, length({digits}))::INT, '0')"
    return (
        f"CASE WHEN {number} < 0 THEN '-' || {padded_sql} WHEN length({digits}) > {count} THEN {overflow_sql} "
        f"ELSE {padded_sql} END"
    )


def _format_zone(builder: RecipeBuilder, value: Value, field: PatternField) -> str:
    zone = value.type.zone if isinstance(value.type, ZonedType) else "UTC"
    if field.letter == "V" or (field.letter == "z" and field.count < 4 and zone in ("UTC", "GMT", "Z")):
        return quote_literal(zone)
    if field.letter in "zO" or str(field) == "ZZZZ":
        raise make_unsupported_field_error(field)
    style = field.count if field.letter != "Z" else 5 if field.count == 5 else 2
    seconds = builder.bind_sql(f"(epoch({value.sql}) - epoch({zones.to_utc(builder, value.sql, zone)}))::INT")
    minutes = f"printf('{':' if style in (3, 5) else ''}%02d', abs({seconds}) // 60 % 60)"
    if style > 3:
        minutes += (
            f" || CASE WHEN {seconds} % 60 = 0 THEN '' ELSE printf('{':' * (style == 5)}%02d', abs({seconds}) % 60) END"
        )
    if style == 1:
        minutes = f"CASE WHEN {seconds} % 3600 = 0 THEN '' ELSE {minutes} END"
    offset = f"CASE WHEN {seconds} < 0 THEN '-' ELSE '+' END || printf('%02d', abs({seconds}) // 3600) || {minutes}"
    zero_is_z = field.letter == "X" or str(field) == "ZZZZZ"
    return f"CASE WHEN {seconds} = 0 THEN 'Z' ELSE {offset} END" if zero_is_z else offset
