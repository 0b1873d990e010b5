"""The entry points of ingestion, shared by the Cloud Function and local runs."""

import codecs
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import BinaryIO

from fusion_runtime.contract.staged_schema import RECORD_COLUMN, UPLOAD_COLUMN, FileLayout
from fusion_runtime.ingest.digests import Digests
from fusion_runtime.ingest.formats.delimited.reader import read_delimited
from fusion_runtime.ingest.header import Header
from fusion_runtime.ingest.input_stream import InputStream
from fusion_runtime.ingest.limits import FUNCTION_LIMITS, MAX_WORKBOOK_BYTES, InvalidFileError, SizeLimits
from fusion_runtime.ingest.preamble import format_skipped_rows_note
from fusion_runtime.ingest.record_batches import (
    IngestedFile,
    RecordBatchBuilder,
    RowChunk,
    apply_null_values,
    extract_file_name_values,
    remove_file_name_fields,
)
lazy from fusion_runtime.ingest.formats.avro.container import read_avro
lazy from fusion_runtime.ingest.formats.cell_grid import read_grid
lazy from fusion_runtime.ingest.formats.json.array_reader import read_json_array
lazy from fusion_runtime.ingest.formats.json.codec import reject_invalid_json
lazy from fusion_runtime.ingest.formats.line_delimited import read_json_lines, read_text
lazy from fusion_runtime.ingest.formats.parquet.files import read_parquet
lazy from fusion_runtime.ingest.formats.xlsx.reader import read_workbook

_ZIP_SIGNATURE = b"PK\x03\x04"
_ERRORS_BY_SIGNATURE = {
    b"PAR1\x15": "Parquet; set the source's `format` to `parquet`, or upload the declared format",
    b"Obj\x01": "Avro; set the source's `format` to `avro`, or upload the declared format",
    b"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password; save it as .xlsx or CSV",
    b"%PDF-": "a binary PDF document; upload the table as CSV or .xlsx",
    _ZIP_SIGNATURE: "a binary workbook or zip archive; upload the source's `format`",
}


def ingest_file(
    stream: BinaryIO,
    *,
    layout: FileLayout,
    upload_id: str,
    file_name: str,
    limits: SizeLimits = FUNCTION_LIMITS,
    compute_digest: bool = True,
) -> IngestedFile:
    """Read `stream` as staged batches.

    Raise `InvalidFileError` immediately for an invalid header, and while the batches are consumed for an invalid body.
    """
    input_stream = InputStream(stream, limits, compute_digest)
    if not input_stream.head:
        raise InvalidFileError("the file is empty")
    header, chunks = _read_chunks(input_stream, remove_file_name_fields(layout))
    return _build_ingested_file(header, chunks, layout, upload_id, file_name, input_stream.get_digests)


def ingest_rows(
    rows: Iterable[Sequence[object]], *, layout: FileLayout, upload_id: str, file_name: str
) -> IngestedFile:
    """Read the cell values of a Google Sheet as staged batches."""
    rows = list(rows)
    header, chunks = read_grid(rows, layout, FUNCTION_LIMITS)
    digests = Digests(hashlib.sha256(ascii(rows).encode()).hexdigest())
    return _build_ingested_file(header, chunks, layout, upload_id, file_name, lambda: digests)


def _build_ingested_file(
    header: Header | None,
    chunks: Iterator[RowChunk],
    layout: FileLayout,
    upload_id: str,
    file_name: str,
    get_digests: Callable[[], Digests],
) -> IngestedFile:
    is_correction = bool(header and header.is_correction)
    if header and is_correction:
        layout = header.layout
    name_values = extract_file_name_values(layout, file_name)
    builder = RecordBatchBuilder(layout, upload_id, file_name, name_values)
    file_layout = remove_file_name_fields(layout)
    chunks = (apply_null_values(chunk, file_layout) for chunk in chunks)
    # Cells under a header are strings even if the source's format is JSON, as in a correction file.
    if any(field.is_json for field in file_layout.fields) and (header or layout.format not in ("json", "jsonl")):
        chunks = (reject_invalid_json(chunk, file_layout) for chunk in chunks)
    header_notes = [format_skipped_rows_note(header.preamble_row_numbers, file_name), *header.notes] if header else []
    return IngestedFile(
        builder.build_batches(chunks),
        layout,
        lambda: _add_name_values(get_digests().content, name_values),
        is_correction,
        lambda: " ".join(filter(None, [*header_notes, *builder.describe_rejects()])),
        get_legacy_digests=lambda: () if name_values else get_digests().legacy,
        get_absent_columns=builder.get_absent_columns,
    )


def _add_name_values(digest: str, name_values: Mapping[str, str | None]) -> str:
    """Hash `name_values` into `digest`, because the same bytes yield different rows if a column takes its value from
    the file name.
    """
    if not digest or not name_values:
        return digest
    return hashlib.sha256(ascii([digest, *name_values.values()]).encode()).hexdigest()


def _read_chunks(input_stream: InputStream, layout: FileLayout) -> tuple[Header | None, Iterator[RowChunk]]:
    file_format = "delimited" if _is_rejects_csv(input_stream.head) else layout.format
    if file_format == "parquet":
        return None, read_parquet(
            input_stream.open_seekable("a gzipped or streamed Parquet file"), layout, input_stream.limits
        )
    if file_format == "avro":
        return None, read_avro(input_stream.iter_chunks(), layout, input_stream.limits)
    if file_format == "delimited" and input_stream.head.startswith(_ZIP_SIGNATURE):
        return read_workbook(
            input_stream.read_into_memory("the workbook", MAX_WORKBOOK_BYTES), layout, input_stream.limits
        )
    _check_not_binary(input_stream.head, layout.encoding)
    if file_format == "json":
        return None, read_json_array(input_stream.read_json_chunks(layout.encoding), layout)
    blocks = input_stream.read_line_blocks(layout.encoding)
    if file_format == "delimited":
        return read_delimited(blocks, layout)
    return None, (read_text if file_format == "text" else read_json_lines)(blocks, layout)


def _is_rejects_csv(head: bytes) -> bool:
    """Return whether `head` starts with the header of a rejects file, which is CSV for every source format."""
    line = head.removeprefix(codecs.BOM_UTF8).partition(b"\n")[0].lstrip()
    return (
        RECORD_COLUMN.encode() in line
        and UPLOAD_COLUMN.encode() in line
        and not line.startswith((b"{", b"[", b"PAR1", b"Obj\x01"))
    )


def _check_not_binary(head: bytes, encoding: str) -> None:
    for signature, description in _ERRORS_BY_SIGNATURE.items():
        if head.startswith(signature):
            raise InvalidFileError(f"the file is {description}")
    is_multibyte = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in "a".encode(encoding)
    # Some exports pad a cell with a few NULs, but they contain no other control characters.
    sample = head[:4096]
    if not is_multibyte and (
        b"\0" in sample[:16] or len(re.findall(rb"[\x02-\x08\x0e-\x19]", sample)) > len(sample) / 50
    ):
        raise InvalidFileError(
            "the file is binary, not text; if it is UTF-16 with no byte-order mark, set the `encoding` key",
            source_key="encoding",
        )
