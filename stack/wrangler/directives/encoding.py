"""Directives that encode, decode and hash."""

import base64
import hashlib
import re
from urllib.parse import unquote

from stack.errors import UnsupportedLocallyError, format_unknown_name
from stack.schema.types import BYTES, STRING
from stack.wrangler.codegen.python_fallback import compute_in_python, decode_utf8
from stack.wrangler.codegen.recipe_builder import RecipeBuilder
from stack.wrangler.codegen.values import Value
from stack.wrangler.directives import column_operations
from stack.wrangler.directives.registry import register_directive
from stack.wrangler.errors import RecipeError

_METHODS = ("base32", "base64", "hex")
_CHARSETS = {"utf-8": "utf-8", "utf8": "utf-8", "iso-8859-1": "latin-1", "windows-1252": "cp1252", "us-ascii": "ascii"}
_SQL_DIGESTS = {"MD5": "md5", "SHA": "sha1", "SHA-1": "sha1", "SHA-256": "sha256"}
_PYTHON_DIGESTS = {"SHA-224": "sha224", "SHA-384": "sha384", "SHA-512": "sha512"}
_PYTHON_DIGESTS |= {"SHA-512/224": "sha512_224", "SHA-512/256": "sha512_256"}
_OTHER_DIGESTS = re.compile(
    r"BLAKE2B-\d+|GOST3411.*|KECCAK-\d+|MD[24]|RIPEMD\d+|SHA3-\d+|Skein-\d+-\d+|SM3|Tiger|TIGER|WHIRLPOOL"
)


def _read_bytes(builder: RecipeBuilder, column: str, on_missing: column_operations.MissingColumnPolicy) -> str:
    value = column_operations.read_column(builder, column, on_missing).value
    builder.fail_if(
        column_operations.has_other_type(value, STRING, BYTES), f"column '{column}' is neither text nor bytes"
    )
    return builder.bind_sql(
        f"coalesce(encode({column_operations.get_variant_sql(value)}), "
        f"{column_operations.get_variant_sql(value, BYTES)})"
    )


def _normalize_method(method: str) -> str:
    if method.lower() not in _METHODS:
        raise RecipeError(format_unknown_name("method", method, _METHODS))
    return method.lower()


@register_directive("encode", method="string", column="column")
def encode(builder: RecipeBuilder, method: str, column: str) -> None:
    """Add `column_encode_METHOD`, in `base32`, `base64` or `hex`."""
    method = _normalize_method(method)
    data = _read_bytes(builder, column, "ignore")
    if method == "base32":
        encoded_sql = compute_in_python(
            builder, f"hex({data})", lambda digits: base64.b32encode(bytes.fromhex(digits)).decode()
        )
    else:
        encoded_sql = f"lower(hex({data}))" if method == "hex" else f"to_base64({data})"
    column_operations.set_column(
        builder, f"{column}_encode_{method}", Value(encoded_sql, STRING), f"{data} IS NOT NULL"
    )


@register_directive("decode", method="string", column="column")
def decode(builder: RecipeBuilder, method: str, column: str) -> None:
    """Add `column_decode_METHOD`. Base 32 and 64 skip characters outside their alphabets."""
    method = _normalize_method(method)
    data = _read_bytes(builder, column, "ignore")
    encoded_text = builder.bind_sql(f"try(decode({data}))")
    builder.abort_if(f"{data} IS NOT NULL AND {encoded_text} IS NULL", "the bytes to decode are not text")
    if method == "hex":
        is_valid = builder.bind_sql(f"regexp_full_match({encoded_text}, '([0-9a-fA-F]{{2}})*')")
        builder.fail_if(f"NOT {is_valid}", f"column '{column}' is not hexadecimal")
        decoded_sql = f"CASE WHEN {is_valid} THEN unhex({encoded_text}) END"
    elif method == "base64":
        digits = builder.bind_sql(
            f"translate(regexp_replace({encoded_text}, '(?s)=.*|[^A-Za-z0-9+/_=-]', '', 'g'), '-_', '+/')"
        )
        padding = f"['', '', '==', '='][length({digits}) % 4 + 1]"
        padded_sql = f"CASE length({digits}) % 4 WHEN 1 THEN {digits}[:-2] ELSE {digits} || {padding} END"
        decoded_sql = f"try(from_base64({padded_sql}))"
    else:
        decoded_sql = f"unhex({compute_in_python(builder, encoded_text, _decode_base32_to_hex)})"
    column_operations.set_column(
        builder, f"{column}_decode_{method}", Value(decode_utf8(builder, decoded_sql), STRING), f"{data} IS NOT NULL"
    )


def _decode_base32_to_hex(encoded_text: str) -> str:
    digits = re.sub("[^A-Z2-7]", "", encoded_text.partition("=")[0])
    return base64.b32decode(digits + "A" * (-len(digits) % 8))[: len(digits) * 5 // 8].hex()


@register_directive("set-charset", column="column", charset="string")
def set_charset(builder: RecipeBuilder, column: str, charset: str) -> None:
    """Decode bytes as UTF-8, ISO-8859-1, windows-1252 or US-ASCII."""
    codec = _CHARSETS.get(charset.lower())
    if codec is None:
        raise UnsupportedLocallyError(f"the character set {charset}")

    def decode_value(value: Value) -> Value:
        builder.fail_if(column_operations.has_other_type(value, BYTES), f"column '{column}' is not bytes")
        data = column_operations.get_variant_sql(value, BYTES)
        if codec == "utf-8":
            return Value(decode_utf8(builder, data), STRING)
        return Value(
            compute_in_python(
                builder, f"hex({data})", lambda hex_digits: bytes.fromhex(hex_digits).decode(codec, "replace")
            ),
            STRING,
        )

    column_operations.update_column(builder, column, decode_value)


@register_directive("url-encode", column="column")
def url_encode(builder: RecipeBuilder, column: str) -> None:
    """Encode a string as an HTML form does, with `+` for a space."""
    sql = column_operations.read_string(builder, column)
    encoded_sql = f"replace(replace(replace(url_encode({sql}), '%20', '+'), '%2A', '*'), '~', '%7E')"
    column_operations.set_column(builder, column, Value(encoded_sql, STRING))


@register_directive("url-decode", column="column")
def url_decode(builder: RecipeBuilder, column: str) -> None:
    """Decode a URL-encoded string. The row fails on a `%` without two hexadecimal digits."""
    sql = column_operations.read_string(builder, column)
    is_malformed = builder.bind_sql(f"regexp_matches({sql}, '%[0-9a-fA-F]?([^0-9a-fA-F]|$)')")
    builder.abort_if(f"{is_malformed} AND regexp_matches({sql}, '%(\\+[0-9a-fA-F]|-0)')", "Java reads a sign after %")
    builder.fail_if(is_malformed, f"column '{column}' has a % without two hexadecimal digits")
    spaced_sql = builder.bind_sql(f"replace({sql}, '+', ' ')")
    decoded_sql = builder.bind_sql(f"try(url_decode({spaced_sql}))")
    fallback_sql = compute_in_python(builder, f"CASE WHEN {decoded_sql} IS NULL THEN {spaced_sql} END", unquote)
    column_operations.set_column(builder, column, Value(f"coalesce({decoded_sql}, {fallback_sql})", STRING))


@register_directive("hash", column="column", algorithm="string", hexadecimal="bool?")
def hash_(builder: RecipeBuilder, column: str, algorithm: str, hexadecimal: bool = False) -> None:
    """Replace a value with its MD5, SHA-1 or SHA-2 digest: as bytes or, with `true`, as at least 64 hexadecimal
    digits.
    """
    if _OTHER_DIGESTS.fullmatch(algorithm):
        raise UnsupportedLocallyError(f"the algorithm {algorithm}")
    if algorithm not in _SQL_DIGESTS | _PYTHON_DIGESTS:
        raise RecipeError(format_unknown_name("algorithm", algorithm, _SQL_DIGESTS | _PYTHON_DIGESTS))
    data = _read_bytes(builder, column, "fail")
    builder.fail_if(f"{data} IS NULL", f"column '{column}' is null")
    if algorithm in _SQL_DIGESTS:
        digits = f"{_SQL_DIGESTS[algorithm]}({data})"
    else:
        name = _PYTHON_DIGESTS[algorithm]
        digits = compute_in_python(
            builder, f"hex({data})", lambda hex_digits: hashlib.new(name, bytes.fromhex(hex_digits)).hexdigest()
        )
    if hexadecimal:
        number = builder.bind_sql(f"ltrim({digits}, '0')")
        column_operations.set_column(
            builder, column, Value(f"(repeat('0', 64 - length({number})) || {number})", STRING)
        )
    else:
        column_operations.set_column(builder, column, Value(f"unhex({digits})", BYTES))
