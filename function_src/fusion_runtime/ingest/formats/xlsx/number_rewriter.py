"""Rewriting as strings of the numeric cells that calamine, which exposes no number format, would change.

They are zero-padded codes, integers that a float cannot represent, and datetimes at midnight.
"""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial

from fusion_runtime.ingest.formats.xlsx.workbook_package import parse_metadata, split_sheet

_BUILT_IN_FORMATS = {"22": "m/d/yy h:mm"}
_FORMAT_LITERAL = re.compile(r'"[^"]*"|\\.|[_*].|\[(?!<=)[^\]]*\]')
_ZERO_PADDING = r"(?=(?:[^0;]*0){2})[0 ()/-]+"
# With a condition, this is the form of Excel's ZIP+4 format: `[<=99999]00000;00000-0000`.
_PADDED_FORMAT = re.compile(rf"(?:\[<=(\d{{1,15}})\]({_ZERO_PADDING});)?({_ZERO_PADDING})(?:;.*)?")
_LONG_INTEGER_VALUE = re.compile(rb"v>-?\d{16,}+<")
_INTEGER_CELL = re.compile(
    rb"(<(?:\w++:)?c)((?:\s[^<>/]*+)?)"
    rb"(>\s*+(?:<(?:\w++:)?f\b[^<>]*+>(?:[^<]*+</(?:\w++:)?f>)?\s*+)?<(?:\w++:)?v>)"
    rb"(-?\d{1,300}+)(?:\.0++)?(?=<)"
)
_STYLE_ATTRIBUTE = re.compile(rb"""\ss=["'](\d+)""")
_TYPE_ATTRIBUTE = re.compile(rb"""\st=["'](\w*)["']""")
_MAX_DATE_SERIAL = 2_957_000


class NumberRewriter:
    def __init__(self, styles: bytes, is_1904_based: bool) -> None:
        self._formatters: dict[bytes, Callable[[int], str | None]] = {}
        if not styles:
            return
        root = parse_metadata(styles)
        codes = _BUILT_IN_FORMATS | {
            element.get("numFmtId", ""): element.get("formatCode", "")[:255]
            for element in root.iterfind("{*}numFmts/{*}numFmt")
        }
        formatters = {format_id: _build_formatter(code, is_1904_based) for format_id, code in codes.items()}
        for index, style in enumerate(root.iterfind("{*}cellXfs/{*}xf")):
            if formatter := formatters.get(style.get("numFmtId", "")):
                self._formatters[b"%d" % index] = formatter

    def rewrite_sheet(self, xml: bytes) -> bytes:
        if not self._formatters and not _LONG_INTEGER_VALUE.search(xml):
            return xml
        return b"".join(_INTEGER_CELL.sub(self._rewrite_cell, part) for part in split_sheet(xml))

    def _rewrite_cell(self, cell: re.Match[bytes]) -> bytes:
        tag, attributes, before_value, digits = cell.groups()
        style = _STYLE_ATTRIBUTE.search(attributes)
        formatter = self._formatters.get(style[1] if style else b"0")
        if not formatter and len(digits) < 16:
            return cell[0]
        if (cell_type := _TYPE_ATTRIBUTE.search(attributes)) and cell_type[1] != b"n":
            return cell[0]
        text = (formatter and formatter(int(digits))) or (len(digits) >= 16 and digits.decode())
        if not text:
            return cell[0]
        return b'%s t="str"%s%s%s' % (tag, _TYPE_ATTRIBUTE.sub(b"", attributes), before_value, text.encode())


def _build_formatter(code: str, is_1904_based: bool) -> Callable[[int], str | None] | None:
    if re.search(r"(?i)\[(?:h+|m+|s+)\]", code):
        return None  # a duration
    tokens = _FORMAT_LITERAL.sub("", code)
    if padding := _PADDED_FORMAT.fullmatch(tokens):
        threshold, short_form, long_form = padding.groups("")
        return partial(_pad_integer, int(threshold or -1), short_form.count("0"), long_form.count("0"))
    if re.search("[dDyY]", tokens) and re.search("[hHsS]", tokens):
        return partial(_format_midnight, datetime(1904, 1, 1) if is_1904_based else datetime(1899, 12, 30))
    return None


def _pad_integer(threshold: int, short_width: int, long_width: int, value: int) -> str | None:
    return str(value).zfill(short_width if value <= threshold else long_width) if value >= 0 else None


def _format_midnight(epoch: datetime, serial: int) -> str | None:
    # Excel counts a 29 February 1900, so the serials before 61 have another epoch. calamine converts those.
    return (epoch + timedelta(serial)).isoformat() if 60 < serial < _MAX_DATE_SERIAL else None
