"""The SHA-256 digests by which a load recognizes content that is already loaded."""

import hashlib
from dataclasses import dataclass

from fusion_runtime.ingest.limits import MIB

# The decoder reads a few chunks ahead of the text that it has yielded.
_MAX_UNMATCHED_BYTES = 16 * MIB


@dataclass(frozen=True)
class Digests:
    """The hex digests of one file. `content` is empty if the file was not hashed."""

    # Independent of a text file's compression, encoding, byte-order mark and line ends.
    content: str = ""
    # The other digests under which 0.2.0, which hashed the bytes, may have recorded the same content.
    legacy: tuple[str, ...] = ()


class TextHasher:
    """A hasher of a text file's normalized text, and of its bytes with LF and with CRLF line ends.

    The bytes with LF usually equal the text, so they are only compared with it until the first difference.
    """

    def __init__(self, has_crlf: bool) -> None:
        self._has_crlf = has_crlf
        self._text_hash = hashlib.sha256()
        self._crlf_hash = hashlib.sha256()
        self._lf_hash: hashlib._Hash | None = None
        self._unmatched_bytes = bytearray()
        self._pending_line_end_count = 0

    def add_bytes(self, chunk: bytes) -> None:
        self._crlf_hash.update(chunk if self._has_crlf else chunk.replace(b"\n", b"\r\n"))
        lf_chunk = chunk.replace(b"\r", b"") if self._has_crlf else chunk
        if len(self._unmatched_bytes) > _MAX_UNMATCHED_BYTES:
            self._fork_lf_hash()
        if self._lf_hash:
            self._lf_hash.update(lf_chunk)
        else:
            self._unmatched_bytes += lf_chunk

    def add_text(self, block: bytes) -> None:
        """Hash UTF-8 text with LF line ends. Trailing line ends are deferred, because the last ones count as one."""
        # `rstrip` copies the block, so the usual block with one line end is sliced through a view.
        has_one_line_end = block.endswith(b"\n") and not block.endswith(b"\n\n")
        if text := memoryview(block)[:-1] if has_one_line_end else block.rstrip(b"\n"):
            for start in range(0, self._pending_line_end_count, MIB):
                self._update_text_hash(b"\n" * min(MIB, self._pending_line_end_count - start))
            self._update_text_hash(text)
            self._pending_line_end_count = 0
        self._pending_line_end_count += len(block) - len(text)

    def get_digests(self) -> Digests:
        text_hash = self._text_hash.copy()
        text_hash.update(b"\n")
        content_digest = text_hash.hexdigest()
        byte_digests = self._fork_lf_hash().hexdigest(), self._crlf_hash.hexdigest()
        return Digests(content_digest, tuple(digest for digest in byte_digests if digest != content_digest))

    def _update_text_hash(self, text: bytes | memoryview) -> None:
        if self._unmatched_bytes.startswith(text):
            del self._unmatched_bytes[: len(text)]
        else:
            self._fork_lf_hash()
        self._text_hash.update(text)

    def _fork_lf_hash(self) -> hashlib._Hash:
        if not self._lf_hash:
            self._lf_hash = self._text_hash.copy()
            self._lf_hash.update(self._unmatched_bytes)
            self._unmatched_bytes.clear()
        return self._lf_hash
