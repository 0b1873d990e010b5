"""org.json's conversion of XML to JSON. Its parser accepts much malformed XML, so no XML library can replace it."""

import math
import re
from decimal import Decimal
from typing import Any

from stack.errors import UnsupportedLocallyError
from stack.wrangler.escapes import trim_java_string
from stack.wrangler.java.gson_parser import MAX_DEPTH, quote_json_string
from stack.wrangler.java.hash_map import sort_in_hash_map_order

_NAME = r"""[^\s<>/=!?\[\]"']+"""
_STRING = rf"""(?:"[^"]*"|'[^']*'|{_NAME})"""
_ATTRIBUTE = re.compile(rf"\s*({_NAME})(?:\s*=\s*({_STRING}))?")
_TOKEN = re.compile(
    rf"(?P<text>[^<]+)|<!--.*?-->|<!\[CDATA\[(?P<data>.*?)]]>|<\?.*?\?>|<![^-\[](?:[^<>]|<[^<>]*>)*+>"
    rf"|<\s*/\s*(?P<close>{_NAME})\s*>"
    rf"|<\s*(?P<open>(?>{_NAME}))(?P<attributes>(?:\s*{_NAME}(?:\s*=\s*{_STRING})?)*+)\s*(?P<empty>/\s*)?>",
    re.DOTALL,
)
_ENTITY = re.compile(r"&(?:#([0-9]+);|#x([0-9a-f]+);|([^\W_]*);)?", re.IGNORECASE)
_ENTITIES = {"amp": "&", "apos": "'", "gt": ">", "lt": "<", "quot": '"'}
_DOUBLE = re.compile(r"-?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?[fFdD]?")

type _Element = dict[str, list[Any]]


class _MalformedXmlError(Exception):
    pass


def convert_to_json(document: str, keep_strings: bool) -> str | None:
    """Convert the XML `document` to JSON, or return None where org.json throws."""
    try:
        return _serialize(_parse_document(document, keep_strings))
    except _MalformedXmlError:
        return None


def _parse_document(document: str, keep_strings: bool) -> _Element:
    def convert_scalar(text: str) -> str:
        return quote_json_string(_resolve_entities(text)) if keep_strings else _infer_literal(_resolve_entities(text))

    open_elements: list[tuple[str, _Element]] = [("", {})]
    position = 0
    while position < len(document):
        if not (token := _TOKEN.match(document, position)):
            raise _MalformedXmlError
        position = token.end()
        if token["open"]:
            if len(open_elements) > MAX_DEPTH:
                raise UnsupportedLocallyError(f"a document nests more than {MAX_DEPTH} deep")
            open_elements.append((token["open"], {}))
            for name, value in _ATTRIBUTE.findall(token["attributes"]):
                open_elements[-1][1].setdefault(name, []).append(
                    convert_scalar(value[1:-1] if value[:1] in "\"'" else value)
                )
        name, element = open_elements[-1]
        if token["close"] or token["empty"]:
            if token["close"] not in (None, name):
                raise _MalformedXmlError
            open_elements.pop()
            has_only_content = list(element) == ["content"] and not token["empty"]
            value = element["content"] if has_only_content else element or '""'
            open_elements[-1][1].setdefault(name, []).append(value)
        elif token["data"]:
            element.setdefault("content", []).append(quote_json_string(token["data"]))
        elif name and (text := trim_java_string(token["text"] or "")):
            element.setdefault("content", []).append(convert_scalar(text))
    if len(open_elements) > 1:
        raise _MalformedXmlError
    return open_elements[0][1]


def _resolve_entities(text: str) -> str:
    def resolve_entity(entity: re.Match[str]) -> str:
        if entity[0] == "&":
            raise _MalformedXmlError
        if entity[3] is not None:
            return _ENTITIES.get(entity[3].lower(), entity[0].lower() * bool(entity[3]))
        if len(entity[0]) > 20 or (code := int(entity[1] or entity[2], 10 if entity[1] else 16)) > 0x10FFFF:
            raise _MalformedXmlError
        return chr(code)

    return _ENTITY.sub(resolve_entity, text)


def _infer_literal(text: str) -> str:
    """Return the JSON literal for `text`.

    A number is a BigInteger or a BigDecimal, unless only a Double can parse it.
    """
    if text.lower() in ("true", "false", "null"):
        return text.lower()
    if re.fullmatch(r"0|-?[1-9][0-9]*", text):
        return text
    is_decimal = text == "-0" or (_DOUBLE.fullmatch(text) and text[0] != "." and re.search("[.eE]", text))
    if not is_decimal:
        return quote_json_string(text)
    if re.search("[eE][+-]?[0-9]{10}", text):
        raise UnsupportedLocallyError("a number has an exponent of more than 9 digits")
    if text[-1] in "fFdD":
        return quote_json_string(text) if math.isinf(number := float(text[:-1])) else _format_double(number)
    if (decimal_value := Decimal(text)).is_zero() and decimal_value.is_signed():
        return "-0"
    return (
        str(decimal_value).rstrip("0").rstrip(".")
        if re.fullmatch(r"-?[0-9]+\.[0-9]+", str(decimal_value))
        else str(decimal_value)
    )


def _format_double(number: float) -> str:
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return repr(number).removesuffix(".0")
    mantissa, _, power = f"{Decimal(repr(number)).normalize():E}".partition("E")
    return f"{mantissa if '.' in mantissa else mantissa + '.0'}E{int(power)}"


def _serialize(value: Any) -> str:
    if isinstance(value, dict):
        return (
            "{"
            + ",".join(
                f"{quote_json_string(name)}:{_serialize(value[name])}" for name in sort_in_hash_map_order(list(value))
            )
            + "}"
        )
    if isinstance(value, list):
        return _serialize(value[0]) if len(value) == 1 else f"[{','.join(map(_serialize, value))}]"
    return str(value)
