"""Streaming of an Avro container file.

fastavro decodes every value. Its file reader decompresses a block without a size limit and ignores the checksum, so the
blocks are decompressed here.
"""

import bz2
import io
import json
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
from fastavro import parse_schema, schemaless_reader
from fastavro.read import HEADER_SCHEMA, MAGIC

from fusion_runtime.contract.staged_schema import FileLayout
from fusion_runtime.ingest.formats.avro.schema import compile_schema
from fusion_runtime.ingest.formats.json.codec import encode_json
from fusion_runtime.ingest.formats.json.object_reader import JsonObjectReader
from fusion_runtime.ingest.formats.key_paths import resolve_paths
from fusion_runtime.ingest.limits import MAX_ROW_BYTES, MIB, InvalidFileError, SizeLimits, build_size_error
from fusion_runtime.ingest.record_batches import RowChunk

MAX_BLOCK_BYTES = 64 * MIB
_BATCH_VALUES = 500_000
_CORRUPT_FILE_MESSAGE = "the Avro file is corrupt or truncated"
_BLOCK_SCHEMA = parse_schema(
    {
        "type": "record",
        "name": "Block",
        "fields": [
            {"name": "record_count", "type": "long"},
            {"name": "data", "type": "bytes"},
            {"name": "sync", "type": {"type": "fixed", "name": "Sync", "size": 16}},
        ],
    }
)
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "deflate": lambda: zlib.decompressobj(-15),
    "bzip2": bz2.BZ2Decompressor,
    "xz": lambda: lzma.LZMADecompressor(memlimit=256 * MIB),
    "zstandard": zstd.ZstdDecompressor,
}


class _ChunkStream(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self._chunk = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if size := self._chunk.readinto(buffer):
            return size
        self._chunk = io.BytesIO(next(self._chunks, b""))
        return self._chunk.readinto(buffer)


class _BoundedStream:
    """A stream that raises `InvalidFileError` before fastavro reads more than `max_bytes` for one value."""

    def __init__(self, stream: io.BufferedIOBase, description: str, max_bytes: int) -> None:
        self._stream, self._description, self._max_bytes = stream, description, max_bytes
        self._byte_count = 0

    def read(self, size: int) -> bytes:
        self._byte_count += size
        if size < 0:
            raise InvalidFileError(_CORRUPT_FILE_MESSAGE)
        if self._byte_count > self._max_bytes:
            raise build_size_error(self._description, self._max_bytes)
        return self._stream.read(size)


class AvroFile:
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._stream = io.BufferedReader(_ChunkStream(chunks))
        if not self._stream.peek(len(MAGIC)).startswith(MAGIC):
            raise InvalidFileError("the file is not an Avro container file; upload it in the source's `format`")
        header = _decode_value(_BoundedStream(self._stream, "the Avro header", MAX_ROW_BYTES), HEADER_SCHEMA)
        self._sync = header["sync"]
        with _translate_errors():
            self._codec = header["meta"].get("avro.codec", b"null").decode()
            self.record_type, self._max_record_bytes = compile_schema(json.loads(header["meta"]["avro.schema"]))
        if self._codec not in (codecs := ("null", "snappy", *_DECOMPRESSORS)):
            raise InvalidFileError(
                f"the Avro codec {self._codec[:40]!r} is not supported; use one of {', '.join(codecs)}"
            )

    def iter_batches(self, max_records: int, limits: SizeLimits) -> Iterator[list[Any]]:
        max_records = max(1, min(max_records, _BATCH_VALUES // self.record_type.value_count))
        records: list[Any] = []
        batch_bytes = 0
        for record_count, data in self._iter_blocks(limits):
            block = io.BytesIO(data)
            for _ in range(record_count):
                start = block.tell()
                is_within_limit = len(data) - start <= self._max_record_bytes
                stream = block if is_within_limit else _BoundedStream(block, "a record", self._max_record_bytes)
                records.append(_decode_value(stream, self.record_type.schema))
                batch_bytes += block.tell() - start
                if len(records) >= max_records or batch_bytes >= self._max_record_bytes // 4:
                    yield records
                    records, batch_bytes = [], 0
            if block.tell() != len(data):
                raise InvalidFileError(_CORRUPT_FILE_MESSAGE)
        if records:
            yield records

    def _iter_blocks(self, limits: SizeLimits) -> Iterator[tuple[int, bytes]]:
        compressed_bytes = decompressed_bytes = 0
        while self._stream.peek(1):
            block = _decode_value(_BoundedStream(self._stream, "an Avro block", MAX_BLOCK_BYTES), _BLOCK_SCHEMA)
            if block["sync"] != self._sync or block["record_count"] < 0:
                raise InvalidFileError(_CORRUPT_FILE_MESSAGE)
            with _translate_errors():
                data = _decompress_block(block["data"], self._codec)
            compressed_bytes += len(block["data"])
            decompressed_bytes += max(len(data), block["record_count"] * self.record_type.value_count)
            limits.check_size(decompressed_bytes, compressed_bytes)
            yield block["record_count"], data


def read_avro(chunks: Iterable[bytes], layout: FileLayout, limits: SizeLimits) -> Iterator[RowChunk]:
    file = AvroFile(chunks)
    resolve_paths(file.record_type.arrow_type, layout.fields)
    reader = JsonObjectReader(layout.fields, has_schema=True)
    return (_convert_batch(reader, records) for records in file.iter_batches(reader.batch_size, limits))


def _convert_batch(reader: JsonObjectReader, records: list[Any]) -> RowChunk:
    return reader.read_batch(records, lambda index: encode_json(records[index]))


def _decompress_block(data: bytes, codec: str) -> bytes:
    if codec == "null":
        return data
    if codec == "snappy":
        # The stream starts with its decompressed size as a varint, and Avro appends a CRC-32.
        size = 0
        for index, byte in enumerate(data[:5]):
            size |= (byte & 0x7F) << (7 * index)
            if byte < 0x80:
                break
        if size > MAX_BLOCK_BYTES:
            raise build_size_error("an Avro block", MAX_BLOCK_BYTES)
        result = bytes(pa.decompress(data[:-4], size, "snappy", asbytes=True))
        if zlib.crc32(result) != int.from_bytes(data[-4:]):
            raise InvalidFileError("the Avro file is damaged: a block does not match its checksum")
        return result
    result = bytes(_DECOMPRESSORS[codec]().decompress(data, MAX_BLOCK_BYTES + 1))
    if len(result) > MAX_BLOCK_BYTES:
        raise build_size_error("an Avro block", MAX_BLOCK_BYTES)
    return result


def _decode_value(stream: Any, schema: Any) -> Any:
    try:
        return schemaless_reader(stream, schema)
    except EOFError, ValueError, LookupError, OverflowError:
        raise InvalidFileError(_CORRUPT_FILE_MESSAGE) from None


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Convert any exception to `InvalidFileError`, in code that does no I/O.

    A schema or a codec can raise any exception, whose message may quote a value.
    """
    try:
        yield
    except InvalidFileError:
        raise
    except Exception:
        raise InvalidFileError(_CORRUPT_FILE_MESSAGE) from None
