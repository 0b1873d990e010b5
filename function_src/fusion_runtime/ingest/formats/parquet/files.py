"""Reading of an uploaded Parquet file as string cells, and writing of the staged Parquet file."""

import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fusion_runtime.contract.staged_schema import FILE_COLUMN, UPLOAD_COLUMN, FileField, FileLayout
from fusion_runtime.ingest.formats.key_paths import KeyPath, resolve_paths
from fusion_runtime.ingest.formats.parquet.arrow_text import format_array, measure_values, select_path
from fusion_runtime.ingest.formats.parquet.batches import (
    BATCH_BYTES,
    open_parquet,
    read_batches,
    translate_parquet_errors,
)
from fusion_runtime.ingest.limits import MAX_ROW_BYTES, MIB, InvalidFileError, SizeLimits, build_size_error
from fusion_runtime.ingest.record_batches import RowChunk, replace_empty_with_null

_ROW_GROUP_BYTES = 32 * MIB


def write_staged_file(batches: pa.RecordBatchReader, sink: BinaryIO) -> None:
    """Write Parquet 1.0 with Snappy, which every CDAP release reads. After an error, the file has no footer."""
    abortable_sink = _AbortableSink(sink)
    options = {"version": "1.0", "data_page_version": "1.0", "compression": "snappy", "store_schema": False}
    with pq.ParquetWriter(
        abortable_sink, batches.schema, use_dictionary=[UPLOAD_COLUMN, FILE_COLUMN], write_statistics=False, **options
    ) as writer:
        try:
            for row_group in _iter_row_groups(batches):
                writer.write_table(pa.Table.from_batches(row_group))
        except BaseException:
            abortable_sink.sink = io.BytesIO()
            raise


class _AbortableSink(io.RawIOBase):
    """A stream whose `sink` can be replaced, so that the writer's footer is discarded after an error."""

    def __init__(self, sink: BinaryIO) -> None:
        self.sink = sink

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.sink.write(data)
        return len(data)


def _iter_row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    row_group, byte_count = [], 0
    for batch in batches:
        row_group.append(batch)
        byte_count += batch.nbytes
        if byte_count >= _ROW_GROUP_BYTES:
            yield row_group
            row_group, byte_count = [], 0
    if row_group:
        yield row_group


def read_parquet(file: BinaryIO, layout: FileLayout, limits: SizeLimits) -> Iterator[RowChunk]:
    parquet_file = open_parquet(file)
    with translate_parquet_errors():
        paths = resolve_paths(pa.struct(parquet_file.schema_arrow), layout.fields)
        names = list(dict.fromkeys(path[0] for path in paths if path))
        batches = read_batches(parquet_file, names, limits)
    return _convert_batches(batches, layout.fields, paths, limits)


def _convert_batches(
    batches: Iterable[pa.RecordBatch], fields: Sequence[FileField], paths: Sequence[KeyPath | None], limits: SizeLimits
) -> Iterator[RowChunk]:
    text_bytes = 0
    with translate_parquet_errors():
        for batch in batches:
            arrays = [select_path(batch, path) if path else None for path in paths]
            max_lengths = [pc.max(measure_values(array)).as_py() or 0 for array in arrays if array is not None]
            if max(max_lengths, default=0) > MAX_ROW_BYTES:
                raise build_size_error("a cell", MAX_ROW_BYTES)
            slice_size = max(1, BATCH_BYTES // (1 + sum(max_lengths)))
            for start in range(0, len(batch), slice_size):
                columns = [
                    None if array is None else _format_column(array.slice(start, slice_size), field)
                    for field, array in zip(fields, arrays, strict=True)
                ]
                text_bytes += sum(column.nbytes - 3 * len(column) for column in columns if column is not None)
                limits.check_size(text_bytes, text_bytes)
                yield RowChunk(min(slice_size, len(batch) - start), columns)


def _format_column(array: pa.Array, field: FileField) -> pa.Array:
    try:
        return replace_empty_with_null(format_array(array, field.decimal_mark))
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        raise InvalidFileError(
            f"column '{field.name}' holds binary or variant values that cannot be written as text; remove it from the "
            "spec, or write it as base64 or JSON in the file"
        ) from None
