"""JEXL's literals and their Java types."""

import math
import re
from decimal import Decimal

from stack.errors import UnsupportedLocallyError
from stack.schema.types import DOUBLE, FLOAT, INT, LONG, Type, create_decimal_type
from stack.wrangler.codegen.values import get_storage_type
from stack.wrangler.errors import RecipeError
from stack.wrangler.java.numbers import get_integer_range
from stack.wrangler.jexl.operands import NULL_OPERAND, Operand, make_boolean, make_string_constant


def parse_keyword(text: str) -> Operand:
    return {
        "true": make_boolean("TRUE"),
        "false": make_boolean("FALSE"),
        "null": NULL_OPERAND,
        "NaN": make_double(math.nan),
    }[text]


def parse_string(source: str) -> Operand:
    """Parse a string literal.

    JEXL's only escapes are the quote, the backslash and Unicode escapes; any other is two characters.
    """

    def decode_escape(match: re.Match[str]) -> str:
        if match[1]:
            return chr(int(match[1], 16))
        return match[2] if match[2] in (source[0], "\\") else match[0]

    if re.search(r"\\u(?![0-9a-fA-F]{4})[0-9a-hA-H]{4}", source):
        raise UnsupportedLocallyError("a \\u escape that is not hexadecimal")
    content = re.sub(r"\\(?:u([0-9a-fA-F]{4})|(.))", decode_escape, source[1:-1])
    try:
        return make_string_constant(content.encode("utf-16", "surrogatepass").decode("utf-16"))
    except UnicodeDecodeError:
        raise UnsupportedLocallyError("half of a surrogate pair in a string") from None


def parse_number(text: str, negative: bool = False) -> Operand:
    if len(text) > 400:
        raise UnsupportedLocallyError("a number of more than 400 digits")
    sign, lowercase_text = "-" * negative, text.lower()
    if integer_match := re.fullmatch(r"(?:0x([0-9a-f]+)|([0-9]+))([lh]?)", lowercase_text):
        base = 16 if integer_match[1] else 8 if lowercase_text[0] == "0" else 10
        magnitude = int(integer_match[1] or integer_match[2], base)
        if integer_match[3] == "l" and magnitude > get_integer_range(LONG)[1]:
            raise RecipeError(f"{text} is too large for a long")
        if integer_match[3] == "h" or magnitude > get_integer_range(LONG)[1]:
            raise UnsupportedLocallyError(f"the BigInteger {text}")
        return make_integer(-magnitude if negative else magnitude, LONG if integer_match[3] else INT)
    if lowercase_text.endswith("b"):
        return make_decimal(Decimal(sign + lowercase_text[:-1]))
    if lowercase_text.endswith("f"):
        return Operand(f"'{sign}{lowercase_text[:-1]}'::FLOAT", FLOAT, never_null=True)
    return make_double(float(sign + lowercase_text.removesuffix("d")))


def make_integer(value: int, type_: Type = INT) -> Operand:
    low, high = get_integer_range(type_)
    type_ = type_ if low <= value <= high else LONG
    return Operand(
        f"({value})::{get_storage_type(type_)}", type_, never_null=True, constant=value, max_magnitude=abs(value)
    )


def make_double(value: float) -> Operand:
    return Operand(f"'{value!r}'::DOUBLE", DOUBLE, never_null=True, constant=value)


def make_decimal(value: Decimal) -> Operand:
    _, digits, exponent = value.as_tuple()
    if not isinstance(exponent, int) or not -34 <= exponent <= 0 or len(digits) > 34:
        raise UnsupportedLocallyError(f"the decimal {value}")
    type_ = create_decimal_type(max(len(digits), -exponent), -exponent)
    return Operand(f"'{value:f}'::{get_storage_type(type_)}", type_, never_null=True, constant=value)
