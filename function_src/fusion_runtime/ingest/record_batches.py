"""Conversion of a format reader's row chunks to numbered record batches with the staged schema."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from fusion_runtime.contract.batch import BatchFile
from fusion_runtime.contract.staged_schema import (
    FILE_COLUMN,
    MALFORMED_COLUMN,
    RECORD_COLUMN,
    UPLOAD_COLUMN,
    FileField,
    FileLayout,
)
from fusion_runtime.ingest.format_checks import check_formats
from fusion_runtime.ingest.limits import InvalidFileError

_BATCH_ROWS = 65536
_MAX_LISTED_RECORDS = 5
_MAX_NAME_LENGTH = 60


@dataclass(frozen=True)
class RowChunk:
    """Consecutive records of a file. A column is None if the file lacks it."""

    valid_count: int
    columns: Sequence[pa.Array | None]
    # Set if some records are malformed: their raw text, and a mask of the valid records among all.
    malformed_texts: pa.Array | None = None
    is_valid: pa.Array | None = None
    # The reason for each malformed record that has the right cell count, by its index among all records.
    reasons: Mapping[int, str] = frozendict()

    @property
    def record_count(self) -> int:
        return self.valid_count if self.is_valid is None else len(self.is_valid)


class IngestedFile:
    """A file that is being read. Only `is_correction` is final before `batches` is exhausted."""

    def __init__(
        self,
        batches: Iterable[pa.RecordBatch],
        layout: FileLayout,
        get_digest: Callable[[], str],
        is_correction: bool = False,
        get_note: Callable[[], str] = str,
        *,
        get_legacy_digests: Callable[[], tuple[str, ...]] = tuple,
        get_absent_columns: Callable[[], frozenset[str]] = frozenset,
    ) -> None:
        self.record_count = 0
        self._get_note = get_note
        self.is_correction = is_correction
        self._get_digest = get_digest
        self._get_legacy_digests = get_legacy_digests
        self._get_absent_columns = get_absent_columns
        if not is_correction:  # a correction's rows are a biased sample: all were rejected
            batches = check_formats(batches, layout)
        self.batches = pa.RecordBatchReader.from_batches(build_arrow_schema(layout), self._count_records(batches))

    @property
    def note(self) -> str:
        """The skipped rows and the reasons for malformed records, as sentences that quote no cell."""
        return self._get_note()

    @property
    def digest(self) -> str:
        """The value of `Digests.content`."""
        return self._get_digest()

    @property
    def legacy_digests(self) -> tuple[str, ...]:
        """The value of `Digests.legacy`."""
        return self._get_legacy_digests()

    @property
    def absent_columns(self) -> frozenset[str]:
        """The names of the optional columns that the file lacks."""
        return self._get_absent_columns()

    def _count_records(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            self.record_count += batch.num_rows
            yield batch


def build_arrow_schema(layout: FileLayout) -> pa.Schema:
    declared_fields = [(field.name, pa.string()) for field in layout.fields]
    metadata_fields = [
        (UPLOAD_COLUMN, pa.string()),
        (FILE_COLUMN, pa.string()),
        (RECORD_COLUMN, pa.int64()),
        (MALFORMED_COLUMN, pa.string()),
    ]
    return pa.schema(declared_fields + metadata_fields)


class RecordBatchBuilder:
    """A builder of one file's staged batches.

    `name_values` are the values of the columns that have `from: file_name`.
    """

    def __init__(
        self, layout: FileLayout, upload_id: str, file_name: str, name_values: Mapping[str, str | None]
    ) -> None:
        self._schema = build_arrow_schema(layout)
        self._file_fields = [field for field in layout.fields if not field.file_name_pattern]
        self._constants = {
            UPLOAD_COLUMN: upload_id,
            FILE_COLUMN: file_name.encode(errors="replace").decode(),
            **name_values,
        }
        self._repeated_values: dict[str | None, pa.Array] = {}
        self._absent_columns = {field.name for field in layout.fields if field.optional} - name_values.keys()
        self._base_name = file_name.rpartition("/")[2][-_MAX_NAME_LENGTH:]
        self._records_by_reason: defaultdict[str, list[int]] = defaultdict(list)

    def describe_rejects(self) -> Iterator[str]:
        for reason, record_numbers in self._records_by_reason.items():
            number_list = ", ".join(map(str, record_numbers[:_MAX_LISTED_RECORDS]))
            suffix = " and others" if len(record_numbers) > _MAX_LISTED_RECORDS else ""
            noun = "record" if len(record_numbers) == 1 else "records"
            yield f"Rejected {noun} {number_list}{suffix} of {self._base_name}: {reason}."

    def get_absent_columns(self) -> frozenset[str]:
        return frozenset(self._absent_columns)

    def build_batches(self, chunks: Iterable[RowChunk]) -> Iterator[pa.RecordBatch]:
        """Yield the staged batches of `chunks`.

        Malformed records get separate batches, so that no column is copied to insert them.
        """
        first_number = 1
        for chunk in chunks:
            numbers = pa.arange(first_number, first_number + chunk.record_count)
            for index, reason in sorted(chunk.reasons.items()):
                if len(record_numbers := self._records_by_reason[reason]) <= _MAX_LISTED_RECORDS:
                    record_numbers.append(first_number + index)
            first_number += len(numbers)
            columns = {
                field.name: cells
                for field, cells in zip(self._file_fields, chunk.columns, strict=True)
                if cells is not None
            }
            self._absent_columns -= columns.keys()
            if chunk.is_valid is None:
                yield from self._slice_batches({**columns, RECORD_COLUMN: numbers})
            else:
                yield from self._slice_batches({**columns, RECORD_COLUMN: numbers.filter(chunk.is_valid)})
                yield from self._slice_batches(
                    {MALFORMED_COLUMN: chunk.malformed_texts, RECORD_COLUMN: numbers.filter(pc.invert(chunk.is_valid))}
                )

    def _slice_batches(self, columns: Mapping[str, pa.Array]) -> Iterator[pa.RecordBatch]:
        row_count = len(columns[RECORD_COLUMN])
        for start in range(0, row_count, _BATCH_ROWS):
            size = min(_BATCH_ROWS, row_count - start)
            arrays = [
                columns[name].slice(start, size)
                if name in columns
                else self._repeat_value(self._constants.get(name), size)
                for name in self._schema.names
            ]
            yield pa.RecordBatch.from_arrays(arrays, schema=self._schema)

    def _repeat_value(self, value: str | None, size: int) -> pa.Array:
        if len(self._repeated_values.get(value, ())) < size:
            self._repeated_values[value] = pa.repeat(pa.scalar(value, pa.string()), size)
        return self._repeated_values[value].slice(0, size)


def remove_file_name_fields(layout: FileLayout) -> FileLayout:
    """Return `layout` without the columns that have `from: file_name`."""
    return replace(layout, fields=tuple(field for field in layout.fields if not field.file_name_pattern))


def extract_file_name_values(layout: FileLayout, file_name: str) -> dict[str, str | None]:
    """Return the `from: file_name` values by column name, without the optional columns whose pattern does not match."""
    # A local run has no object path, so only the base name gives the same values locally and in the cloud.
    base_name = file_name.rpartition("/")[2].encode(errors="replace").decode()
    values: dict[str, str | None] = {}
    for field in layout.fields:
        if not field.file_name_pattern:
            continue
        if match := re.search(field.file_name_pattern, base_name):
            value = match[match.re.groups]
            values[field.name] = value if value and value.strip() not in field.null_values else None
        elif not field.optional:
            raise InvalidFileError(
                f"the file's name does not match the `pattern` of column '{field.name}', {field.file_name_pattern}; "
                "rename the file"
            )
    return values


def apply_null_values(chunk: RowChunk, layout: FileLayout) -> RowChunk:
    return replace(chunk, columns=list(map(_replace_null_values, chunk.columns, layout.fields, strict=True)))


def _replace_null_values(cells: pa.Array | None, field: FileField) -> pa.Array | None:
    if cells is None or not field.null_values:
        return cells
    is_null = pc.is_in(pc.ascii_trim_whitespace(cells), pa.array([value.strip() for value in field.null_values]))
    return pc.if_else(is_null, None, cells) if is_null.true_count else cells


def replace_empty_with_null(cells: pa.Array) -> pa.Array:
    is_empty = pc.equal(cells, "")
    return pc.if_else(is_empty, None, cells) if is_empty.true_count else cells


def build_batch_file(upload_id: str, record_count: int, ingested_file: IngestedFile, layout: FileLayout) -> BatchFile:
    """Describe a primary source's file for publishing.

    `ingested_file` must be exhausted; it provides the digests and the absent columns.
    """
    absent_indexes = tuple(
        index for index, field in enumerate(layout.fields) if field.name in ingested_file.absent_columns
    )
    return BatchFile(
        upload_id, record_count, ingested_file.digest, ".".join(ingested_file.legacy_digests), absent_indexes
    )
