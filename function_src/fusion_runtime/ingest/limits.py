"""The size limits of ingestion, and the error for an invalid file."""

from dataclasses import dataclass
from typing import Literal

MIB = 2**20

MAX_ROW_BYTES = 2 * MIB
MAX_COLUMNS = 5000
MAX_HEADER_BYTES = MIB // 4
# Real tables compress by a factor of 20 at most. Small files are exempt, because a few repeated rows compress much
# further.
MAX_COMPRESSION_RATIO = 200
MIN_RATIO_CHECK_BYTES = 128 * MIB
# A workbook's XML is scanned in Python, and its strings are kept in memory.
MAX_WORKBOOK_BYTES = 64 * MIB
MAX_WORKBOOK_CELLS = 10_000_000
# Parquet is read from its footer, so a file that is not seekable, such as a gzipped one, is buffered in memory.
MAX_BUFFERED_BYTES = 128 * MIB
MAX_CORRECTION_BYTES = 32 * MIB

DIRECT_MODE_HINT = "split the file, or let Spark read it as CSV in direct mode (`direct: true` on a `file` source)"


class InvalidFileError(Exception):
    """An error that rejects an entire file. Its reason is displayed and logged, so it never quotes a data cell."""

    def __init__(self, reason: str, *, source_key: Literal["encoding", "header_row"] | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.source_key = source_key  # the spec key that may fix the error, which `fusion init` has an option for


@dataclass(frozen=True)
class SizeLimits:
    """The limits that differ between the Cloud Function and a local run. The default fits the function's timeout."""

    max_uncompressed_bytes: int | None = 2048 * MIB

    def check_size(self, uncompressed_bytes: int, compressed_bytes: int) -> None:
        if self.max_uncompressed_bytes is not None and uncompressed_bytes > self.max_uncompressed_bytes:
            raise build_size_error("the uncompressed file", self.max_uncompressed_bytes)
        if uncompressed_bytes > max(MIN_RATIO_CHECK_BYTES, compressed_bytes * MAX_COMPRESSION_RATIO):
            raise InvalidFileError(
                f"the file decompresses to over {MAX_COMPRESSION_RATIO} times its size; {DIRECT_MODE_HINT}"
            )


FUNCTION_LIMITS = SizeLimits()
LOCAL_LIMITS = SizeLimits(max_uncompressed_bytes=None)


def build_size_error(description: str, max_bytes: int) -> InvalidFileError:
    size_text = f"{max_bytes // MIB:,} MiB" if max_bytes >= MIB else f"{max_bytes // 1024} KiB"
    return InvalidFileError(f"{description} is over the limit of {size_text}; {DIRECT_MODE_HINT}")


def check_column_count(column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise InvalidFileError(f"the file has over {MAX_COLUMNS:,} columns, which is the limit; {DIRECT_MODE_HINT}")
