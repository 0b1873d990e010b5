"""Opening of an uploaded Parquet file, and reading it in batches of bounded size."""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, Never

import pyarrow as pa
import pyarrow.parquet as pq

from fusion_runtime.ingest.formats.parquet.arrow_text import map_values
from fusion_runtime.ingest.formats.scalar_text import format_base64, format_interval
from fusion_runtime.ingest.limits import MIB, InvalidFileError, SizeLimits, check_column_count

BATCH_BYTES = 32 * MIB
# A delta-encoded value can repeat the whole previous value in a few bits, so the metadata does not bound its size.
_DELTA_BATCH_ROWS = 32

type _Formatter = Callable[[bytes], str]

_BINARY_FORMATTERS: dict[str, _Formatter] = {
    "Interval": format_interval,
    "Geometry": format_base64,
    "Geography": format_base64,
    "BSON": format_base64,
}


def open_parquet(file: BinaryIO) -> pq.ParquetFile:
    with translate_parquet_errors():
        metadata = pq.read_metadata(file)
        check_column_count(len(metadata.schema.to_arrow_schema()))
        _validate_chunk_metadata(metadata, file.seek(0, io.SEEK_END))
        # Dictionaries are not expanded on reading, so that one long string in every row cannot exhaust memory. Arrow
        # cannot read a delta-encoded column as a dictionary.
        dictionary_columns = [
            column.path
            for index, column in enumerate(metadata.schema)
            if column.physical_type == "BYTE_ARRAY" and _is_dictionary_encoded(_list_chunks(metadata, index))
        ]
        return pq.ParquetFile(
            file,
            metadata=metadata,
            read_dictionary=dictionary_columns,
            buffer_size=MIB,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",  # nanoseconds overflow outside the years 1677 to 2262
            page_checksum_verification=True,
        )


def read_batches(parquet_file: pq.ParquetFile, names: list[str], limits: SizeLimits) -> Iterator[pa.RecordBatch]:
    """Check the metadata of the top-level columns `names` against `limits`, and then read them lazily."""
    metadata = parquet_file.metadata
    selected_names = set(names)
    leaves = [
        (metadata.schema.column(index), _list_chunks(metadata, index))
        for index, path in enumerate(parquet_file.reader.column_paths)
        if path[0] in selected_names
    ]
    all_chunks = [*chunks for _, chunks in leaves]
    # A row's list is read at once, and run-length encoding hides its size from `total_uncompressed_size`.
    element_count = sum(max(0, chunk.num_values - metadata.num_rows) for chunk in all_chunks)
    limits.check_size(
        sum(chunk.total_uncompressed_size for chunk in all_chunks) + 8 * element_count,
        sum(chunk.total_compressed_size for chunk in all_chunks),
    )
    cell_count = metadata.num_rows * max(1, len(leaves))
    limits.check_size(cell_count, cell_count)
    formatters = _find_binary_formatters(leaf for leaf, _ in leaves)
    return _iter_batches(parquet_file, names, _choose_batch_size(leaves, metadata.num_rows), formatters)


class _UnreadableFile(io.RawIOBase):
    def __init__(self, size: int) -> None:
        self._size = size

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._size

    def read(self, size: int = -1) -> Never:
        raise EOFError


def _validate_chunk_metadata(metadata: pq.FileMetaData, file_size: int) -> None:
    """Raise a Python exception for invalid chunk metadata, on which `RowGroupMetaData.column` would abort the process.

    A pre-buffered reader parses every chunk's metadata before its first read, and catches the C++ exception.
    """
    with suppress(EOFError):
        reader = pq.ParquetFile(_UnreadableFile(file_size), metadata=metadata, pre_buffer=True)
        next(reader.iter_batches(use_threads=False), None)


def _list_chunks(metadata: pq.FileMetaData, column_index: int) -> list[pq.ColumnChunkMetaData]:
    return [metadata.row_group(index).column(column_index) for index in range(metadata.num_row_groups)]


def _is_dictionary_encoded(chunks: Iterable[pq.ColumnChunkMetaData]) -> bool:
    encodings = " ".join(encoding for chunk in chunks for encoding in chunk.encodings)
    return "DICTIONARY" in encodings and "DELTA" not in encodings


def _choose_batch_size(leaves: Iterable[tuple[pq.ColumnSchema, list[pq.ColumnChunkMetaData]]], row_count: int) -> int:
    total_bytes = 0
    max_size = 65536
    for leaf, chunks in leaves:
        for chunk in chunks:
            total_bytes += chunk.total_uncompressed_size + chunk.num_values * max(32, leaf.length)
            if leaf.physical_type == "BYTE_ARRAY" and "DELTA_BYTE_ARRAY" in chunk.encodings:
                max_size = _DELTA_BATCH_ROWS
    return max(1, min(max_size, BATCH_BYTES * row_count // max(1, total_bytes)))


def _find_binary_formatters(leaves: Iterable[pq.ColumnSchema]) -> dict[str, _Formatter]:
    """Return, by column name, the formatter of each logical type that Arrow reads as plain bytes."""
    formatters = {leaf.path: _BINARY_FORMATTERS.get(str(leaf.logical_type).partition("(")[0]) for leaf in leaves}
    return {name: formatter for name, formatter in formatters.items() if formatter}


def _iter_batches(
    parquet_file: pq.ParquetFile, names: list[str], batch_size: int, formatters: dict[str, _Formatter]
) -> Iterator[pa.RecordBatch]:
    # One row group at a time, because Arrow cannot put two dictionaries in one nested array.
    for group_index in range(parquet_file.num_row_groups):
        row_count = 0
        for batch in _merge_batches(parquet_file.iter_batches(batch_size, [group_index], names, use_threads=False)):
            row_count += len(batch)
            for name in formatters.keys() & batch.schema.names:
                index = batch.schema.get_field_index(name)
                batch = batch.set_column(index, name, _format_binary(batch[name], formatters[name]))
            yield batch
        # Arrow stops without an error at a page that has no values.
        if row_count != (expected_count := parquet_file.metadata.row_group(group_index).num_rows):
            raise InvalidFileError(
                f"only {row_count:,} of the {expected_count:,} rows of Parquet row group {group_index + 1} can be "
                "read; write the file again"
            )


def _format_binary(array: pa.Array, formatter: _Formatter) -> pa.Array:
    if pa.types.is_dictionary(array.type):
        return pa.DictionaryArray.from_arrays(array.indices, map_values(array.dictionary, formatter))
    return map_values(array, formatter)


def _merge_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Concatenate small batches, because each batch has a fixed cost in every later step."""
    pending_batches: list[pa.RecordBatch] = []
    row_count = byte_count = 0
    for batch in batches:
        pending_batches.append(batch)
        row_count += len(batch)
        byte_count += batch.get_total_buffer_size()
        if row_count >= 16384 or byte_count >= 8 * MIB:
            yield pa.concat_batches(pending_batches) if len(pending_batches) > 1 else batch
            pending_batches, row_count, byte_count = [], 0, 0
    if pending_batches:
        yield pa.concat_batches(pending_batches) if len(pending_batches) > 1 else pending_batches[0]


@contextmanager
def translate_parquet_errors() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        # Arrow reports a corrupt page as a plain OSError. One with an errno, or of a subclass, comes from the stream.
        if isinstance(error, OSError) and (error.errno or type(error) is not OSError):
            raise
        if "crypt" in str(error):
            raise InvalidFileError("the Parquet file is encrypted; upload it without encryption") from None
        if "checksum" in str(error):
            raise InvalidFileError("the Parquet file is damaged: a page does not match its checksum") from None
        raise InvalidFileError(
            "the file is not Parquet, is corrupt or truncated, or has a type that Arrow cannot read"
        ) from None
