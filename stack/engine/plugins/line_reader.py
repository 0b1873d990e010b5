"""Line splitting as Hadoop does it: at LF, CRLF or CR, regardless of quotes."""

import bz2
import codecs
import gzip
import zlib
from collections.abc import Iterator, Mapping
from io import TextIOWrapper
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa

from stack.errors import DataError

LINE_SCHEMA = pa.schema([("path", pa.string()), ("start", pa.int64()), ("body", pa.string())])
MAX_LINE_LENGTH = 64 * 2**20

_BLOCK_LENGTH = 4 * 2**20
_OPENERS_BY_SUFFIX: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open}


def read_lines(labels_by_path: Mapping[Path, str], encoding: str, skip_header: bool) -> Iterator[pa.RecordBatch]:
    """Yield the lines of the files in `labels_by_path`. A file's label is the value of its `path` column."""
    for path, label in labels_by_path.items():
        label_scalar = pa.scalar(label.encode(errors="replace").decode())
        with _OPENERS_BY_SUFFIX.get(path.suffix, open)(path, "rb") as stream:
            block_offset = 0
            for block in _iter_blocks(stream, encoding, path):
                line_offsets = list(accumulate(map(len, block.splitlines(keepends=True)), initial=block_offset))
                content = block if block_offset else block.removeprefix(codecs.BOM_UTF8)
                bodies = pa.array(content.decode(errors="replace").encode().splitlines(), pa.binary()).view(pa.string())
                columns = [
                    pa.repeat(label_scalar, len(bodies)),
                    pa.array(line_offsets[: len(bodies)], pa.int64()),
                    bodies,
                ]
                yield pa.RecordBatch.from_arrays(columns, schema=LINE_SCHEMA).slice(
                    1 if skip_header and not block_offset else 0
                )
                block_offset = line_offsets[-1]


def _iter_blocks(stream: Any, encoding: str, path: Path) -> Iterator[bytes]:
    """Yield blocks of complete lines in UTF-8. Invalid UTF-8 bytes are preserved, since offsets count them."""
    error_handler = "surrogateescape" if codecs.lookup(encoding).name == "utf-8" else "replace"
    reader = TextIOWrapper(stream, encoding, error_handler, newline="")
    try:
        while block := reader.read(_BLOCK_LENGTH):
            line_remainder = reader.readline(MAX_LINE_LENGTH)
            if len(line_remainder) == MAX_LINE_LENGTH:
                raise DataError(f"{path} has a line longer than {MAX_LINE_LENGTH // 2**20} MiB")
            yield (block + line_remainder).encode(errors="surrogateescape")
    except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeError) as error:
        raise DataError(f"{path} is corrupt: {error}") from error
