"""Directives that parse and format amounts with Java 11's currency formats."""

from typing import NamedTuple

from stack.errors import UnsupportedLocallyError
from stack.schema.types import DOUBLE, STRING
from stack.sql.duckdb import quote_literal
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import Value
from stack.wrangler.directives import column_operations
from stack.wrangler.directives.registry import register_directive
from stack.wrangler.java.regex.character_classes import escape_character
from stack.wrangler.java.strings import normalize_digits


class _CurrencyFormat(NamedTuple):
    positive: str
    negative: str
    grouping: str = ","
    point: str = "."
    exponent: str = "E"


CURRENCY_FORMATS = {
    "en_US": _CurrencyFormat("$#", "-$#"),
    "en_GB": _CurrencyFormat("£#", "-£#"),
    "en_IE": _CurrencyFormat("€#", "-€#"),
    "en_CA": _CurrencyFormat("$#", "-$#", exponent="e"),
    "en_AU": _CurrencyFormat("$#", "-$#", exponent="e"),
    "de_DE": _CurrencyFormat("#\xa0€", "-#\xa0€", ".", ","),
    "fr_FR": _CurrencyFormat("#\xa0€", "-#\xa0€", "\xa0", ","),
    "es_ES": _CurrencyFormat("#\xa0€", "-#\xa0€", ".", ","),
    "it_IT": _CurrencyFormat("#\xa0€", "-#\xa0€", ".", ","),
    "pt_BR": _CurrencyFormat("R$\xa0#", "-R$\xa0#", ".", ","),
}


def _get_currency_format(locale: str) -> _CurrencyFormat:
    if locale not in CURRENCY_FORMATS:
        raise UnsupportedLocallyError(f"the locale '{locale}'; the supported locales are {', '.join(CURRENCY_FORMATS)}")
    return CURRENCY_FORMATS[locale]


@register_directive("parse-as-currency", source="column", target="column", locale="string?")
def parse_as_currency(builder: RecipeBuilder, source: str, target: str, locale: str = "en_US") -> None:
    """Parse an amount with its symbol as a double. A space beside the symbol must be U+00A0."""
    style = _get_currency_format(locale)
    sql = normalize_digits(
        builder, column_operations.get_variant_sql(column_operations.read_column(builder, source).value)
    )
    builder.abort_if(f"regexp_matches({sql}, '∞|^NaN')", "an amount is the symbol for infinity or NaN")
    grouping, point = escape_character(style.grouping), escape_character(style.point)
    number = f"([0-9{grouping}]*(?:{point}[0-9]*)?(?:{style.exponent}-?[0-9]+)?)"
    amounts = []
    for sign, layout in [("-", style.negative), ("", style.positive)]:
        prefix, suffix = ("".join(map(escape_character, side)) for side in layout.split("#"))
        match = builder.bind_sql(f"regexp_extract({sql}, '^{prefix}{number}{suffix}', 1)")
        digits = f"replace(replace({match}, {quote_literal(style.grouping)}, ''), {quote_literal(style.point)}, '.')"
        ends_with_separator = f"suffix({match}, {quote_literal(style.grouping)})" if suffix else "FALSE"
        amounts.append(f"CASE WHEN NOT {ends_with_separator} THEN TRY_CAST('{sign}' || {digits} AS DOUBLE) + 0 END")
    amount = builder.bind_sql(f"coalesce({', '.join(amounts)})")
    has_value = builder.bind_sql(f"coalesce(NOT {column_operations.is_blank(sql)}, FALSE)")
    builder.reject_if(f"{has_value} AND {amount} IS NULL", f"column '{source}' is not an amount like {style.positive}")
    column_operations.set_column(builder, target, Value(amount, DOUBLE), has_value)


@register_directive("format-as-currency", source="column", target="column", locale="string?")
def format_as_currency(builder: RecipeBuilder, source: str, target: str, locale: str = "en_US") -> None:
    """Format a double as an amount."""
    style = _get_currency_format(locale)
    amount = column_operations.get_variant_sql(column_operations.read_column(builder, source).value, DOUBLE)
    builder.abort_if(f"NOT abs({amount}) < 1e13", "an amount has more digits than a double holds")
    digits = f"translate(format('{{:,.2f}}', abs({amount})), ',.', {quote_literal(style.grouping + style.point)})"
    layout = (
        f"CASE WHEN signbit({amount}) THEN {quote_literal(style.negative)} ELSE {quote_literal(style.positive)} END"
    )
    column_operations.set_column(
        builder, target, Value(f"replace({layout}, '#', {digits})", STRING), f"{amount} IS NOT NULL"
    )
