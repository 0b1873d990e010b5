"""Streaming of a file's bytes with decompression, size limits and hashing."""

import gzip
import hashlib
import io
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from fusion_runtime.ingest.decoding import decode_chunks, iter_line_blocks, normalize_line_ends
from fusion_runtime.ingest.digests import Digests, TextHasher
from fusion_runtime.ingest.limits import MAX_BUFFERED_BYTES, MIB, InvalidFileError, SizeLimits, build_size_error

CHUNK_BYTES = 2 * MIB
_GZIP_SIGNATURE = b"\x1f\x8b"


class _PeekableStream:
    """A stream whose first bytes are available as `head` before they are read."""

    def __init__(self, stream: BinaryIO | io.BufferedIOBase) -> None:
        self._stream = stream
        self.head = b""
        while len(self.head) < 4096 and (chunk := stream.read(CHUNK_BYTES)):
            self.head += chunk
        self._head_stream = io.BytesIO(self.head)
        self.byte_count = 0

    def read(self, size: int = -1) -> bytes:
        data = self._head_stream.read(size) or self._stream.read(size)
        self.byte_count += len(data)
        return data


class InputStream:
    """The decompressed bytes of an input file, which can be read once."""

    def __init__(self, stream: BinaryIO, limits: SizeLimits, compute_digest: bool) -> None:
        self.limits = limits
        self._stream = stream
        self._hash = hashlib.sha256() if compute_digest else None
        self._text_hasher: TextHasher | None = None
        self._compressed = self._uncompressed = _PeekableStream(stream)
        if self._compressed.head.startswith(_GZIP_SIGNATURE):
            _check_compression_ratio(self._compressed.head, limits)
            self._uncompressed = _PeekableStream(_GzipReader(fileobj=self._compressed))  # type: ignore[call-overload]
        self.head = self._uncompressed.head

    def iter_chunks(self) -> Iterator[bytes]:
        while chunk := self._uncompressed.read(CHUNK_BYTES):
            self.limits.check_size(self._uncompressed.byte_count, self._compressed.byte_count)
            if self._text_hasher:
                self._text_hasher.add_bytes(chunk)
            elif self._hash:
                self._hash.update(chunk)
            yield chunk

    def read_line_blocks(self, encoding: str) -> Iterator[bytes]:
        """Yield the content as UTF-8 blocks of complete lines with LF line ends."""
        hasher = self._start_text_hashing()
        for block in map(normalize_line_ends, iter_line_blocks(self.iter_chunks(), encoding)):
            if hasher:
                hasher.add_text(block)
            yield block

    def read_json_chunks(self, encoding: str) -> Iterator[str]:
        """Yield the decoded content in chunks that may end anywhere, because a JSON array may be one line."""
        hasher = self._start_text_hashing()
        for text in decode_chunks(self.iter_chunks(), encoding):
            if hasher:
                hasher.add_text(text.encode().replace(b"\r", b""))
            yield text

    def read_into_memory(self, description: str, max_bytes: int) -> BinaryIO:
        """Return the entire content in memory, for a format that needs random access."""
        buffer = io.BytesIO()
        for chunk in self.iter_chunks():
            if buffer.tell() + len(chunk) > max_bytes:
                raise build_size_error(description, max_bytes)
            buffer.write(chunk)
        return buffer

    def open_seekable(self, description: str) -> BinaryIO:
        if self._uncompressed is not self._compressed or not getattr(self._stream, "seekable", bool)():
            return self.read_into_memory(description, MAX_BUFFERED_BYTES)
        if self._hash:
            deque(self.iter_chunks(), maxlen=0)
        return self._stream

    def get_digests(self) -> Digests:
        if self._text_hasher:
            return self._text_hasher.get_digests()
        return Digests(self._hash.hexdigest()) if self._hash else Digests()

    def _start_text_hashing(self) -> TextHasher | None:
        if self._hash:
            self._text_hasher = TextHasher(has_crlf=b"\r\n" in self.head)
        return self._text_hasher


def _check_compression_ratio(head: bytes, limits: SizeLimits) -> None:
    """Check the size limits on the gzip prefix `head`.

    Decompressing without parsing detects a gzip bomb much sooner.
    """
    compressed = io.BytesIO(head)
    with suppress(EOFError, zlib.error, gzip.BadGzipFile), gzip.GzipFile(fileobj=compressed) as uncompressed:
        while uncompressed.read(CHUNK_BYTES):
            limits.check_size(uncompressed.tell(), compressed.tell())


class _GzipReader(gzip.GzipFile):
    def read(self, size: int | None = -1) -> bytes:
        try:
            return super().read(size)
        except EOFError, zlib.error, gzip.BadGzipFile:
            raise InvalidFileError("the gzip file is corrupt or truncated; compress and upload it again") from None
