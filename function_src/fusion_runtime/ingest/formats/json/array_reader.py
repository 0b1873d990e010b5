"""Streaming of the elements of a JSON array."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

from fusion_runtime.contract.staged_schema import FileLayout
from fusion_runtime.ingest.formats.json.codec import DECODER
from fusion_runtime.ingest.formats.json.object_reader import JsonObjectReader
from fusion_runtime.ingest.limits import MAX_ROW_BYTES, MIB, InvalidFileError
from fusion_runtime.ingest.record_batches import RowChunk

_TOKEN_START = re.compile(r"[^ \t\r\n]")
# The margin ensures that a literal which the buffer's end truncates exceeds the record size limit.
_LOOKAHEAD_LENGTH = MAX_ROW_BYTES + 64
_UNWRAP_HINT = "if the records are an array inside an object, upload only that array"


def read_json_array(chunks: Iterable[str], layout: FileLayout) -> Iterator[RowChunk]:
    reader = JsonObjectReader(layout.fields)
    values: list[Any] = []
    texts: list[str] = []
    batch_length = 0
    for value, text in iter_json_records(chunks):
        if len(values) >= reader.batch_size or batch_length >= 2 * MIB:
            yield reader.read_batch(values, texts.__getitem__)
            values, texts, batch_length = [], [], 0
        values.append(value)
        texts.append(text)
        batch_length += len(text)
    if not values:
        return
    yield reader.read_batch(values, texts.__getitem__)
    if not reader.object_count:
        raise InvalidFileError("the file is JSON, but not an array of objects")
    reader.check_columns()


def iter_json_records(chunks: Iterable[str]) -> Iterator[tuple[Any, str]]:
    """Yield each element of a top-level array, and each other top-level value, with its source text."""
    scanner = _JsonScanner(chunks)
    if not scanner.peek():
        raise InvalidFileError("the file is empty")
    if scanner.peek() == "{":
        value, text = scanner.read_value()
        if not scanner.peek():
            _check_single_object(value)
        yield value, text
    while scanner.peek():
        if not scanner.accept("["):
            yield scanner.read_value()
        elif not scanner.accept("]"):
            yield scanner.read_value()
            while scanner.accept(","):
                if scanner.peek() == "]":
                    raise scanner.build_syntax_error(scanner.position, "trailing comma before the end of the array")
                yield scanner.read_value()
            if not scanner.accept("]"):
                raise scanner.build_syntax_error(scanner.position, "expecting ',' or ']'")


def _check_single_object(value: dict[str, Any]) -> None:
    """Raise `InvalidFileError` for an API envelope or a column-oriented data frame, which would load as one row."""
    has_records = any(type(member) is list and member and type(member[0]) is dict for member in value.values())
    if has_records or all(type(member) in (list, dict) for member in value.values()):
        raise InvalidFileError(
            f"the file is one JSON object, not an array of objects; {_UNWRAP_HINT}; if it is one record, put it in "
            "an array"
        )


class _JsonScanner:
    """A scanner that buffers enough text for the standard decoder to read each record completely."""

    def __init__(self, chunks: Iterable[str]) -> None:
        self._chunks = iter(chunks)
        self._buffer = ""
        self._is_exhausted = False
        self._discarded_line_count = 0
        self.position = 0

    def peek(self) -> str:
        """Skip whitespace and return the next character, or an empty string at the end of the file."""
        while True:
            token = _TOKEN_START.search(self._buffer, self.position)
            self.position = token.start() if token else len(self._buffer)
            if self._is_exhausted or len(self._buffer) - self.position >= _LOOKAHEAD_LENGTH:
                return token[0] if token else ""
            self._fill_buffer()

    def accept(self, character: str) -> bool:
        is_next = self.peek() == character
        self.position += is_next
        return is_next

    def read_value(self) -> tuple[Any, str]:
        self.peek()
        start = self.position
        try:
            value, self.position = DECODER.raw_decode(self._buffer, start)
        except json.JSONDecodeError as error:
            end = len(self._buffer) if error.msg.startswith("Unterminated string") else error.pos
            self._check_length(start, end)
            raise self.build_syntax_error(error.pos, re.sub("( starting)? at$", "", error.msg.lower())) from None
        except ValueError, RecursionError:
            raise InvalidFileError(
                f"the record at line {self._get_line_number(start):,} is nested too deeply, or has an integer of "
                "thousands of digits"
            ) from None
        self._check_length(start, self.position)
        return value, self._buffer[start : self.position]

    def build_syntax_error(self, position: int, detail: str) -> InvalidFileError:
        line_number = self._get_line_number(position)
        return InvalidFileError(f"the file is not valid JSON, or is truncated, at line {line_number:,}: {detail}")

    def _check_length(self, start: int, end: int) -> None:
        if end - start > MAX_ROW_BYTES:
            raise InvalidFileError(
                f"the record at line {self._get_line_number(start):,} is over the limit of {MAX_ROW_BYTES // MIB} MiB; "
                f"{_UNWRAP_HINT}"
            )

    def _get_line_number(self, position: int) -> int:
        return self._discarded_line_count + self._buffer.count("\n", 0, position) + 1

    def _fill_buffer(self) -> None:
        self._discarded_line_count += self._buffer.count("\n", 0, self.position)
        parts = [self._buffer[self.position :]]
        length = len(parts[0])
        for chunk in self._chunks:
            parts.append(chunk)
            length += len(chunk)
            if length >= _LOOKAHEAD_LENGTH + MIB:
                break
        else:
            self._is_exhausted = True
        self._buffer, self.position = unicodedata.normalize("NFC", "".join(parts)), 0
