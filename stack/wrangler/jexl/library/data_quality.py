"""The `dq:` namespace: Wrangler's data quality functions."""

from stack.wrangler.codegen.recipe_builder import Cell, RecipeBuilder
from stack.wrangler.codegen.values import join_or
from stack.wrangler.errors import DataDependentSchemaError
from stack.wrangler.java import numbers, strings
from stack.wrangler.jexl.library import validators
from stack.wrangler.jexl.library.signatures import FunctionTable, Implementation
from stack.wrangler.jexl.operands import Operand, bind_guarded, require_string_constant

_CARD_REGEXES = {
    "isCreditCard": r"\d{12,19}",
    "isAmex": r"3[47]\d{13}",
    "isVisa": r"4(\d{12}|\d{15})",
    "isMaster": r"(5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}",
    "isDiner": r"30[0-5]\d{11}|3095\d{10}|3[689]\d{12}",
    "isDiscover": r"6011\d{12}|64[4-9]\d{13}|65\d{14}",
    "isVPay": r"4\d{12,18}",
}


def _make_regex_test(pattern: str) -> Implementation:
    return lambda builder, text: f"regexp_full_match({text}, '{pattern}') IS TRUE"


def _make_card_test(pattern: str) -> Implementation:
    def is_valid(builder: RecipeBuilder, text: Operand) -> str:
        number = bind_guarded(builder, strings.trim_string(text.sql))
        digit = "CASE WHEN n % 2 = 0 THEN instr('0516273849', c) - 1 ELSE ord(c) - 48 END"
        total = f"list_sum(list_transform(string_split(reverse({number}), ''), lambda c, n: {digit}))"
        passes_luhn = f"(nullif({total}, 0) % 10 = 0) IS TRUE"
        return f"CASE WHEN regexp_full_match({number}, '{pattern}') THEN {passes_luhn} ELSE FALSE END"

    return is_valid


def _is_in_range(builder: RecipeBuilder, value: Operand, low: Operand, high: Operand) -> str:
    # Doubles are compared as objects, to which -0.0 is less than 0.0.
    middle, first, last = (f"({x}, isnan({x}) OR NOT signbit({x}))" for x in (value, low, high))
    builder.fail_if(f"{first} > {last}", "the minimum of dq:inrange exceeds its maximum")
    return f"{middle} >= {first} AND {middle} <= {last}"


def _get_cells(builder: RecipeBuilder) -> list[Cell]:
    if not builder.are_columns_known:
        raise DataDependentSchemaError
    return builder.cells


def count_columns(builder: RecipeBuilder, this: Operand) -> str:
    return (
        f"list_count([{', '.join(f'CASE WHEN {cell.presence} THEN 1 END' for cell in _get_cells(builder))}])::INTEGER"
    )


def _has_column(builder: RecipeBuilder, this: Operand, name: Operand) -> str:
    column_name = require_string_constant(name, "a column's name").lower()
    return f"{join_or(cell.presence for cell in _get_cells(builder) if cell.name.lower() == column_name)} IS TRUE"


FUNCTIONS: FunctionTable = {
    "isnull(any?) -> boolean": lambda builder, value: value.is_null,
    "isempty(string?) -> boolean": lambda builder, s: f"({s} = '') IS TRUE",
    "isEmpty(string?) -> boolean": lambda builder, s: rf"regexp_full_match({s}, '[\x00- ]*') IS NOT FALSE",
    "strlen(string?) -> count": lambda builder, s: f"coalesce({strings.get_length(s.sql)}, 0)",
    "isInteger(string?) -> boolean": _make_regex_test(r"[-+]?\d+"),
    "isNumber|isDouble(string?) -> boolean": _make_regex_test(numbers.LOCALIZED_NUMBER_REGEX),
    "isBoolean(string?) -> boolean": _make_regex_test("(?i)true|false"),
    "isIPv4(string?) -> boolean": _make_regex_test(validators.IPV4),
    "isIP(string) -> boolean": validators.is_ip_address,
    "isEmail(string?) -> boolean": validators.is_email,
    "isDomainName(string?) -> boolean": lambda builder, s: validators.is_domain(builder, s.sql),
    "isUrl(string?) -> boolean": validators.is_url,
    "isDate(string?) -> boolean": lambda builder, s: validators.is_date(builder, s, "M/d/yy"),
    "isDate(string?, string) -> boolean": lambda builder, s, date_pattern: validators.is_date(
        builder, s, require_string_constant(date_pattern, "a pattern")
    ),
    **{f"{name}(string?) -> boolean": _make_card_test(pattern) for name, pattern in _CARD_REGEXES.items()},
    "inrange(double, double, double) -> boolean": _is_in_range,
    "columns(Row) -> count": count_columns,
    "hascolumn(Row, string) -> boolean": _has_column,
}
UNSUPPORTED_NAMES = "isTime isIPv6 isDomainTld isGenericTld isCountryTld isISBN isISBN10 isISBN13"
