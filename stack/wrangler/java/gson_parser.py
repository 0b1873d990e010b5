"""Gson's lenient JSON parser, which accepts unquoted strings, single quotes, comments, `=` for `:` and `;` for `,`."""

import json
import re

from stack.errors import UnsupportedLocallyError
from stack.wrangler.escapes import join_surrogates, unescape_java_string

MAX_DEPTH = 32

_WHITESPACE_OR_COMMENT = re.compile(r"(?:[ \t\r\n]+|(?://|#)[^\r\n]*|/\*.*?\*/)*+", re.DOTALL)
_QUOTED = re.compile(r"""(["'])((?:\\u[0-9a-fA-F]{4}|\\[bfnrt\n"'/\\]|(?!\1)[^\\])*+)\1""")
_UNQUOTED = re.compile(r"[^/\\;#={}\[\]:, \t\f\r\n]+")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")


class _MalformedJsonError(Exception):
    pass


def normalize_json(text: str) -> str | None:
    """Return `text` as Gson prints it, or None where Gson throws."""
    parser = _GsonParser(text.removeprefix("\ufeff"))
    try:
        if not parser.peek_character():
            return "null"
        value = parser.parse_value(0)
    except _MalformedJsonError:
        return None
    return value if value == "null" or parser.is_finished else None


def quote_json_string(text: str) -> str:
    return (
        json.dumps(join_surrogates(text), ensure_ascii=False).replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
    )


class _GsonParser:
    def __init__(self, text: str) -> None:
        self._text, self._position = text, 0

    @property
    def is_finished(self) -> bool:
        return not self._text[self._position :].strip(" \t\r\n")

    def peek_character(self) -> str:
        self._expect_pattern(_WHITESPACE_OR_COMMENT)
        return self._text[self._position : self._position + 1]

    def parse_value(self, depth: int) -> str:
        if depth > MAX_DEPTH:
            raise UnsupportedLocallyError(f"a document nests more than {MAX_DEPTH} deep")
        if self._accept_token("{"):
            return self._parse_object(depth)
        if self._accept_token("["):
            return self._parse_array(depth)
        if self.peek_character() in "\"'":
            return self._parse_string()
        word = self._expect_pattern(_UNQUOTED)[0]
        if word.isascii() and word.lower() in ("true", "false", "null"):
            return word.lower()
        return word if _NUMBER.fullmatch(word) else quote_json_string(word)

    def _parse_object(self, depth: int) -> str:
        members: dict[str, str] = {}
        while not self._accept_token("}"):
            if members and not self._accept_token(",", ";"):
                raise _MalformedJsonError
            name = self._parse_string()
            if not self._accept_token(":", "=>", "="):
                raise _MalformedJsonError
            members[name] = self.parse_value(depth + 1)
        return "{" + ",".join(f"{name}:{value}" for name, value in members.items()) + "}"

    def _parse_array(self, depth: int) -> str:
        items: list[str] = []
        while not self._accept_token("]"):
            if items and not self._accept_token(",", ";"):
                raise _MalformedJsonError
            items.append("null" if self.peek_character() in (",", ";", "]") else self.parse_value(depth + 1))
        return f"[{','.join(items)}]"

    def _parse_string(self) -> str:
        return quote_json_string(
            unescape_java_string(self._expect_pattern(_QUOTED)[2])
            if self.peek_character() in "\"'"
            else self._expect_pattern(_UNQUOTED)[0]
        )

    def _accept_token(self, *tokens: str) -> bool:
        self.peek_character()
        matched_token = next((token for token in tokens if self._text.startswith(token, self._position)), "")
        self._position += len(matched_token)
        return bool(matched_token)

    def _expect_pattern(self, pattern: re.Pattern[str]) -> re.Match[str]:
        if not (match := pattern.match(self._text, self._position)):
            raise _MalformedJsonError
        self._position = match.end()
        return match
