"""Decoding of bytes to UTF-8 blocks of complete lines."""

import codecs
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain

import webencodings
lazy import chardet

from fusion_runtime.ingest.limits import MAX_ROW_BYTES, InvalidFileError, build_size_error

# The UTF-8 bytes of Latin, Cyrillic and Han characters, which NFC normalization does not change.
_NFC_STABLE_BYTES = bytes([*range(0xCC), 0xD0, 0xD1, *range(0xE4, 0xEA)])
# For these names, webencodings selects a codec that lacks the euro sign and other characters that browsers decode.
_SUPERSET_CODECS = {"gbk": "gb18030", "big5": "cp950"}


def decode_chunks(chunks: Iterable[bytes], encoding: str) -> Iterator[str]:
    """Decode with the encoding of a byte-order mark, else as UTF-8 if the text is valid UTF-8, else with `encoding`."""
    codec = _get_codec(encoding)
    chunk_iterator = iter(chunks)
    with _translate_errors(encoding):
        if not codec.name.startswith("utf"):
            # The first non-ASCII bytes select UTF-8 or `encoding`, at whatever offset they occur.
            decoder = codec.incrementaldecoder()
            while (chunk := next(chunk_iterator, b"")) and chunk.isascii():
                yield decoder.decode(chunk)
            next_chunk = next(chunk_iterator, b"")
            if chunk:
                codec = _detect_codec(chunk + (next_chunk or b"\n"), codec)
            chunk_iterator = chain([chunk, next_chunk], chunk_iterator)
        yield from webencodings.iter_decode(chunk_iterator, webencodings.Encoding(codec.name, codec), errors="strict")[
            0
        ]


def _transcode_chunks(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    """Yield the text of `decode_chunks` as UTF-8. Plain UTF-8 is only validated, which saves two copies."""
    first_chunk = next(chunks, b"")
    chunks = chain([first_chunk], chunks)
    if encoding != "utf-8" or not first_chunk[:1].isascii():  # no byte-order mark starts with ASCII
        yield from map(str.encode, decode_chunks(chunks, encoding))
        return
    decoder = codecs.getincrementaldecoder("utf-8")()
    with _translate_errors(encoding):
        for chunk in chunks:
            # one ASCII byte detects a truncated character
            decoder.decode(chunk[:1] if chunk.isascii() else chunk)
            yield chunk
        decoder.decode(b"", final=True)


@contextmanager
def _translate_errors(encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        if encoding != "utf-8":
            raise InvalidFileError(
                f"the file is neither {encoding} nor UTF-8 text throughout: save it in one encoding, and name that "
                "in the source's `encoding` key",
                source_key="encoding",
            ) from None
        raise InvalidFileError(
            "the file is not utf-8 text: save it as UTF-8, or name its encoding in the source's `encoding` key "
            "(Excel's plain CSV is usually `windows-1252`)",
            source_key="encoding",
        ) from None


def _get_codec(encoding: str) -> codecs.CodecInfo:
    """Resolve `encoding` as browsers do, to the Windows superset that exporters write: `shift_jis` is cp932."""
    superset = None if encoding == "ascii" else webencodings.lookup(encoding.replace("_", "-"))
    if superset and superset.name in _SUPERSET_CODECS and "hkscs" not in encoding:
        return codecs.lookup(_SUPERSET_CODECS[superset.name])
    return superset.codec_info if superset and superset.name != "replacement" else codecs.lookup(encoding)


def _detect_codec(sample: bytes, declared_codec: codecs.CodecInfo) -> codecs.CodecInfo:
    result = chardet.detect(sample, include_encodings=["utf-8"], no_match_encoding=None, max_bytes=len(sample))
    return codecs.lookup("utf-8") if result["encoding"] else declared_codec


def iter_line_blocks(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """Yield the text as NFC-normalized UTF-8 blocks that each end in a line break."""
    remainder = b""
    for chunk in _transcode_chunks(iter(chunks), encoding):
        data = remainder + chunk
        _check_line_lengths(data)
        # A trailing CR may be the first byte of a CRLF.
        end = (data.rfind(b"\n") if b"\n" in data else data.rfind(b"\r", 0, -1)) + 1
        if end:
            yield _normalize_unicode(data[:end])
        remainder = data[end:]
    if remainder:
        yield _normalize_unicode(remainder + b"\n")


def normalize_line_ends(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def _check_line_lengths(data: bytes) -> None:
    start = 0
    while len(data) - start > MAX_ROW_BYTES:
        stop = start + MAX_ROW_BYTES + 1
        start = data.rfind(b"\n", start, stop) + 1 or data.rfind(b"\r", start, stop) + 1
        if not start:
            raise build_size_error("a line", MAX_ROW_BYTES)


def _normalize_unicode(block: bytes) -> bytes:
    """Return `block` in NFC form, because decomposed accents would make equal strings differ in a join."""
    if block.isascii() or not block.translate(None, _NFC_STABLE_BYTES):
        return block
    return unicodedata.normalize("NFC", block.decode()).encode()
