"""Reading of the formats that have one record per line and no header: plain text and JSON Lines."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fusion_runtime.contract.staged_schema import FileLayout
from fusion_runtime.ingest.decoding import normalize_line_ends
from fusion_runtime.ingest.formats.json.codec import DECODER
from fusion_runtime.ingest.formats.json.object_reader import JsonObjectReader
from fusion_runtime.ingest.limits import InvalidFileError
from fusion_runtime.ingest.record_batches import RowChunk

_NOT_JSON_LINES_MESSAGE = (
    "the file is not JSON lines, which has one complete object per line; for an array, set `format: json`"
)


def read_text(blocks: Iterable[bytes], layout: FileLayout) -> Iterator[RowChunk]:
    for lines in _iter_non_blank_lines(blocks):
        yield RowChunk(len(lines), [lines, *[None] * (len(layout.fields) - 1)])


def read_json_lines(blocks: Iterable[bytes], layout: FileLayout) -> Iterator[RowChunk]:
    """Yield the row chunks of JSON Lines.

    Arrow's JSON reader is not used, because it rounds long numbers and rewrites date-like strings.
    """
    reader = JsonObjectReader(layout.fields)
    for block_index, block in enumerate(_iter_non_blank_lines(blocks)):
        if block_index == 0 and is_multiline_document_start(block[0].as_py()):
            raise InvalidFileError(_NOT_JSON_LINES_MESSAGE)
        for start in range(0, len(block), reader.batch_size):
            lines = block.slice(start, reader.batch_size).to_pylist()
            yield reader.read_batch(decode_lines(lines), lines.__getitem__)
    if not reader.object_count:
        raise InvalidFileError(_NOT_JSON_LINES_MESSAGE)
    reader.check_columns()


def is_multiline_document_start(first_line: str) -> bool:
    """Return whether `first_line` opens an array or an indented object, some of whose lines could be mistaken for
    records.
    """
    line = first_line.strip()
    return line.endswith(("{", "[")) or (
        line.startswith("[") and line[1:].lstrip().startswith("{") and line.endswith(("}", ","))
    )


def _iter_non_blank_lines(blocks: Iterable[bytes]) -> Iterator[pa.Array]:
    is_empty = True
    for block in blocks:
        lines = pc.split_pattern(pa.array([normalize_line_ends(block)], pa.string()), "\n").values
        if non_blank_lines := lines.filter(pc.not_equal(pc.ascii_trim_whitespace(lines), "")):
            is_empty = False
            yield non_blank_lines
    if is_empty:
        raise InvalidFileError("the file is empty")


def decode_lines(lines: Sequence[str]) -> list[Any]:
    """Decode each line as JSON, with None for a line that is not exactly one value."""
    # One decoder call is faster than one per line. A random separator proves that no value spans two lines.
    separator = secrets.randbits(48)
    values = _decode_value("[" + f"\n,{separator},".join(lines) + "]")
    if values and len(values) == 2 * len(lines) - 1 and values[1::2].count(separator) == len(lines) - 1:
        return list(values[::2])
    return list(map(_decode_value, lines))


def _decode_value(text: str) -> Any:
    try:
        return DECODER.decode(text)
    except ValueError, RecursionError:
        return None
