"""Java's parsing, casting and formatting of numbers, as SQL."""

from stack.schema.types import DOUBLE, INT, Type
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import Value, get_storage_type
from stack.wrangler.java.regex.inclusion import get_match_condition
from stack.wrangler.jexl.operands import bind_guarded

BIT_WIDTHS = {"short": 16, "int": 32, "long": 64}

DECIMAL_REGEX = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
# The number formats that Wrangler's data quality functions accept.
_GROUPED = r"\d{1,3}((,\d{3})*(\.\d+)?|((\.\d{3})*|([ " "\xa0\u2007\u202f" r"]\d{3})*)(,\d+)?)"
LOCALIZED_NUMBER_REGEX = rf"[-+]?(\d+([,.]\d+)?|{_GROUPED})( ?[eE][-+]?\d+)?"
_NON_NUMERIC = "[:-@]+"  # a number to neither Java nor DuckDB
_PADDED = rf"^[\x00- ]*(?:({DECIMAL_REGEX})[fFdD]?|([+-]?(?:NaN|Infinity)))[\x00- ]*$"
_HEXADECIMAL = r"^[\x00- ]*([+-]?)0[xX]([[:xdigit:]]*)\.?([[:xdigit:]]*)[pP]([+-]?[0-9]+)[fFdD]?[\x00- ]*$"
# The digits that fit one Java char. In each script they start at a multiple of 16, or else six after one.
DIGIT = r"[^\P{Nd}\x{10000}-\x{10FFFF}]"
_DIGIT_VALUE = (
    "(ord(c) - CASE WHEN ord(c) BETWEEN 2406 AND 3567 OR ord(c) BETWEEN 6470 AND 6479 THEN 6 ELSE 0 END) % 16"
)


def get_integer_range(type_: Type) -> tuple[int, int]:
    half = 1 << (BIT_WIDTHS[type_.kind] - 1)
    return -half, half - 1


def is_in_range(sql: str, type_: Type) -> str:
    low, high = get_integer_range(type_)
    return f"({sql} BETWEEN {low} AND {high})"


def to_ascii_digits(sql: str) -> str:
    """Return SQL that replaces the digits of every script, which Java's integers and decimals accept, with 0 to 9."""
    digit = f"CASE WHEN regexp_matches(c, '{DIGIT}') THEN ({_DIGIT_VALUE})::VARCHAR ELSE c END"
    return f"array_to_string(list_transform(string_split({sql}, ''), lambda c: {digit}), '')"


def parse_number(builder: RecipeBuilder, sql: str, type_: Type) -> str:
    """Return SQL for `Integer.parseInt`, `Double.parseDouble` or the equivalent for `type_`.

    It is NULL where Java throws.
    """
    text, sql_type = bind_guarded(builder, sql), get_storage_type(type_)
    # DuckDB's cast is the fastest, but it accepts more than Java does: 1.5 for an integer, 1_000, +-1, inf.
    cast = bind_guarded(builder, f"TRY_CAST({text} AS {sql_type})")
    is_castable = get_match_condition(
        builder, text, f"{'[+-]?[0-9]+' if type_.kind in BIT_WIDTHS else DECIMAL_REGEX}|{_NON_NUMERIC}"
    )
    if is_castable == "TRUE":
        return cast
    fast_case = "" if is_castable == "FALSE" else f"WHEN {is_castable} THEN {cast} "
    if type_.kind in BIT_WIDTHS:
        return (
            f"(CASE {fast_case}WHEN {cast}::VARCHAR = {text} OR {text} IS NULL THEN {cast}"
            f" WHEN regexp_full_match({text}, '[+-]?[0-9]+') THEN {cast}"
            f" WHEN regexp_full_match({text}, '[+-]?{DIGIT}+') "
            f"THEN TRY_CAST({to_ascii_digits(text)} AS {sql_type}) END)"
        )
    return (
        f"(CASE {fast_case}WHEN isfinite({cast}) AND {text} >= '-' AND NOT contains({text}, '_')"
        f" OR {text} IS NULL THEN {cast}"
        f" WHEN regexp_matches({text}, '{_PADDED}')"
        f" THEN TRY_CAST(regexp_replace({text}, '{_PADDED}', '\\1\\4') AS {sql_type})"
        f" ELSE {_parse_hexadecimal_float(text, sql_type)} END)"
    )


def _parse_hexadecimal_float(text: str, sql_type: str) -> str:
    """Return SQL that parses a number such as 0x1.8p3.

    Rounding depends on the first 15 digits and on whether more follow.
    """
    parts = f"regexp_extract({text}, '{_HEXADECIMAL}', ['sign', 'whole', 'fraction', 'power'])"
    digits = "ltrim(h.whole || h.fraction, '0')"
    sticky_bit = "(rtrim(d[16:], '0') <> '')::BIGINT"
    mantissa = f"((TRY_CAST('0x0' || d[:15] AS BIGINT) * 2) | {sticky_bit})::DOUBLE"
    power = "TRY_CAST(h.power AS DOUBLE) - 1 + 4 * (length(d[16:]) - length(h.fraction))"
    magnitude = f"CASE WHEN d = '' THEN 0 ELSE {mantissa} * pow(2, -64) * pow(2, {power} + 64) END"
    signed_value = f"invoke(lambda d: ({magnitude}) * CASE h.sign WHEN '-' THEN -1 ELSE 1 END, {digits})"
    number = f"invoke(lambda h: CASE WHEN h.whole || h.fraction <> '' THEN {signed_value} END, {parts})"
    return number if sql_type == "DOUBLE" else f"invoke(lambda n: {_to_float('n')}, {number})"


def _to_float(double: str) -> str:
    # DuckDB does not round down to the maximum float, as Java does within half an ulp of it.
    overflow_value = f"CASE WHEN abs({double}) < 3.4028235677973366e38 THEN '3.4028235e38' ELSE 'inf' END::FLOAT"
    return f"coalesce(TRY_CAST({double} AS FLOAT), sign({double}) * {overflow_value})"


def wrap_integer(sql: str, type_: Type) -> str:
    """Return SQL that truncates the integer `sql` to the bit width of `type_`, as Java's overflow does."""
    low, high = get_integer_range(type_)
    return f"((({sql})::HUGEINT + {-low} & {high - low}) - {-low})::{get_storage_type(type_)}"


def cast_number(builder: RecipeBuilder, value: Value, type_: Type) -> str:
    """Return SQL for `intValue()`, `doubleValue()` or the equivalent for `type_`.

    `value` must have a single variant.
    """
    source, target, sql_type = value.type.kind, type_.kind, get_storage_type(type_)
    if source == target:
        return value.sql
    if target not in BIT_WIDTHS:
        if source == "decimal":
            # Only the cast through a string rounds correctly.
            return f"{value.sql}::VARCHAR::{sql_type}"
        return _to_float(bind_guarded(builder, value.sql)) if value.type == DOUBLE else f"{value.sql}::{sql_type}"
    if source in BIT_WIDTHS:
        return f"{value.sql}::{sql_type}" if BIT_WIDTHS[source] < BIT_WIDTHS[target] else wrap_integer(value.sql, type_)
    if source == "decimal":
        return wrap_integer(f"trunc({value.sql})", type_)
    if target == "short":
        return wrap_integer(cast_number(builder, value, INT), type_)
    number, (low, high) = bind_guarded(builder, value.sql), get_integer_range(type_)
    return (
        f"(CASE WHEN isnan({number}) THEN 0 ELSE coalesce(TRY_CAST(trunc({number}::DOUBLE) AS {sql_type}),"
        f" CASE WHEN {number} > 0 THEN {high} WHEN {number} < 0 THEN {low} END) END)::{sql_type}"
    )


def format_floating(builder: RecipeBuilder, value: Value) -> str:
    """Return SQL for `Double.toString` or `Float.toString` before Java 19, which do not always use the fewest
    digits.
    """
    number = bind_guarded(builder, value.sql)
    magnitude, native = f"abs({number})", bind_guarded(builder, f"{number}::VARCHAR")
    is_unsupported = f"{magnitude} BETWEEN 9.6e24 AND 7.8e25 AND length({native}) > 10 OR {magnitude} = 1e-323"
    builder.abort_if(
        is_unsupported, "a number whose last digit Java gets wrong, such as one near 1e25, is converted to a string"
    )
    if value.type == DOUBLE:
        precision, min_exponent, normal_range, has_no_tie = 53, -1022, "1e-300 AND 9e15", "TRUE"
    else:
        precision, min_exponent, normal_range = 24, -126, "1e-37 AND 1e7"
        # Where a float is exactly halfway, DuckDB keeps a last 5 that Java rounds away.
        has_no_tie = f"(strlen({native}) < 9 OR NOT ends_with({native}, '5') OR {native}::DOUBLE <> {number}::DOUBLE)"
    is_same = f"{magnitude} BETWEEN {normal_range} AND log2({magnitude}) % 1 <> 0 AND {has_no_tie}"
    # A large integer is printed in full, except for the digits that Java treats as insignificant.
    rounding_unit = (
        f"pow(10, floor(greatest(length(bin({magnitude}::BIGINT)) - {precision + 2}, 0) * log10(2)))::BIGINT"
    )
    integer_digits = (
        f"invoke(lambda unit: (({magnitude}::BIGINT + unit // 2) // unit * unit)::VARCHAR, {rounding_unit})"
    )
    digits = (
        f"CASE WHEN {is_same} THEN ltrim({native}, '-') WHEN {magnitude} % 1 = 0 AND {magnitude} < pow(2, 63) "
        f"THEN {integer_digits}"
        f" ELSE {_round_to_shortest(f'{magnitude}::DOUBLE', precision, min_exponent)} END"
    )
    return (
        f"(CASE WHEN {magnitude} >= 0.001 AND {magnitude} < 1e7 AND {has_no_tie} OR {number} = 0 THEN {native}"
        f" WHEN isnan({number}) THEN 'NaN' WHEN {number} IS NOT NULL THEN CASE WHEN {number} < 0 THEN '-' ELSE '' END"
        f" || CASE WHEN isinf({number}) THEN 'Infinity' ELSE {_format_java_notation(digits)} END END)"
    )


def _round_to_shortest(value: str, precision: int, min_exponent: int) -> str:
    """Round 30 exact digits to the fewest that stay strictly within half an ulp, or a quarter at a power of two."""
    power = f"floor(log2({value})) - (pow(2, floor(log2({value}))) > {value})::INTEGER"
    margin = (
        f"pow(2, greatest(e, {min_exponent})) / {value} * pow(2, -{precision} - (pow(2, "
        f"e) = {value})::INTEGER) * 0.999999"
    )
    units = "list_transform(range(28, 11, -1), lambda zeros: ('1' || repeat('0', zeros))::HUGEINT)"
    unit = f"list_filter({units}, lambda u: least(exact % u, u - exact % u) < exact::DOUBLE * ({margin}))[1]"
    rounded_sql = f"invoke(lambda u: (exact + u // 2 - 1 + exact // u % 2) // u * u, {unit})"
    digits_sql = f"invoke(lambda exact, e: {rounded_sql}, replace(long[:31], '.', '')::HUGEINT, {power})"
    return f"invoke(lambda long: {digits_sql} || 'e' || (long[33:]::INTEGER - 29), printf('%.29e', {value}))"


def _format_java_notation(text: str) -> str:
    parts = rf"regexp_extract({text}, '^(\d+)\.?(\d*)e?(.*)', ['whole', 'fraction', 'power'])"
    digits = "ltrim(n.whole || n.fraction, '0')"
    power = f"length({digits}) - length(n.fraction) - 1 + coalesce(TRY_CAST(n.power AS INTEGER), 0)"
    scientific_sql = "d[1] || '.' || coalesce(nullif(rtrim(d[2:], '0'), ''), '0') || 'E' || p"
    notation = f"CASE WHEN p BETWEEN -3 AND 6 THEN ({scientific_sql})::DOUBLE::VARCHAR ELSE {scientific_sql} END"
    return f"invoke(lambda n: invoke(lambda d, p: {notation}, {digits}, {power}), {parts})"


def format_plain_decimal(sql: str) -> str:
    """Return SQL for `BigDecimal.toPlainString`. DuckDB omits the leading zero for a type with no integer digits."""
    return rf"regexp_replace({sql}::VARCHAR, '^(-?)\.', '\10.')"


def format_decimal(builder: RecipeBuilder, value: Value) -> str:
    """Return SQL for `BigDecimal.toString`, which uses an exponent below one millionth."""
    if value.type.scale <= 6:
        return format_plain_decimal(value.sql)
    text = bind_guarded(builder, format_plain_decimal(value.sql))
    digits = f"coalesce(nullif(ltrim({text}, '-0.'), ''), '0')"
    scientific = f"rtrim(d[1] || '.' || d[2:], '.') || 'E' || (length(d) - {value.type.scale + 1})"
    sign = f"CASE WHEN {text} LIKE '-%' THEN '-' ELSE '' END"
    return (
        f"(CASE WHEN ltrim({text}, '-') LIKE '0.000000%' THEN {sign} || invoke(lambda d: {scientific}, {digits})"
        f" ELSE {text} END)"
    )
