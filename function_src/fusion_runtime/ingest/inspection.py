"""Detection of the format and the columns or sheets of a file that has no spec yet."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, BinaryIO

import pyarrow as pa

from fusion_runtime.contract.staged_schema import FileFormat
from fusion_runtime.ingest.decoding import decode_chunks
from fusion_runtime.ingest.formats.key_paths import KeyPath, is_flattenable, iter_leaves
from fusion_runtime.ingest.input_stream import InputStream
from fusion_runtime.ingest.limits import LOCAL_LIMITS, MAX_ROW_BYTES, MAX_WORKBOOK_BYTES, MIB, InvalidFileError
lazy from fusion_runtime.ingest.formats.avro.container import AvroFile
lazy from fusion_runtime.ingest.formats.cell_grid import format_cell
lazy from fusion_runtime.ingest.formats.json.array_reader import iter_json_records
lazy from fusion_runtime.ingest.formats.line_delimited import decode_lines, is_multiline_document_start
lazy from fusion_runtime.ingest.formats.parquet.arrow_text import format_array, measure_values, select_path
lazy from fusion_runtime.ingest.formats.parquet.batches import open_parquet, read_batches, translate_parquet_errors
lazy from fusion_runtime.ingest.formats.xlsx.sheets import load_sheets, translate_workbook_errors
lazy from fusion_runtime.ingest.formats.xlsx.workbook_package import WorkbookPackage

_SAMPLED_SHEET_ROWS = 100
_SAMPLED_JSON_LENGTH = 16 * MIB
# A file of one line up to this length is JSON Lines.
_MAX_SAMPLE_RECORD_LENGTH = 4096
_MAX_FLATTENED_DEPTH = 10
# An object with more keys is probably a map, whose keys are data.
_MAX_FLATTENED_KEYS = 100
_JSON_START = re.compile(r'\s*(?:\[\s*(?:\{|\]\s*$)|\{\s*["}])')


@dataclass(frozen=True)
class ColumnDescription:
    path: KeyPath
    type: str | None  # a spec's type name; `binary` if unreadable; None if the file states none
    precision: int | None = None
    scale: int | None = None
    is_text: bool = False  # every sampled JSON value is a string


@dataclass(frozen=True)
class FileDescription:
    format: FileFormat
    columns: list[ColumnDescription] = field(default_factory=list)
    sheets: dict[str, list[list[str]]] = field(default_factory=dict)  # the first rows of each visible sheet


def inspect_file(stream: BinaryIO, encoding: str = "utf-8") -> FileDescription | None:
    """Detect the format of `stream` from its content. Return None for delimited text."""
    input_stream = InputStream(stream, LOCAL_LIMITS, compute_digest=False)
    if input_stream.head.startswith((b"PAR1\x15", b"PARE")):
        return FileDescription("parquet", _list_parquet_columns(input_stream))
    if input_stream.head.startswith(b"Obj\x01"):
        record_type = AvroFile(input_stream.iter_chunks()).record_type.arrow_type
        return FileDescription("avro", [_describe_column(*leaf) for leaf in iter_leaves(record_type)])
    if input_stream.head.startswith(b"PK\x03\x04"):
        return FileDescription("delimited", sheets=_sample_sheets(input_stream))
    is_utf16 = input_stream.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if _JSON_START.match(input_stream.head[:4096].decode("utf-16" if is_utf16 else "utf-8-sig", "replace")):
        return _describe_json(decode_chunks(input_stream.iter_chunks(), encoding))
    return None


def _list_parquet_columns(input_stream: InputStream) -> list[ColumnDescription]:
    parquet_file = open_parquet(input_stream.open_seekable("a gzipped or streamed Parquet file"))
    columns = []
    with translate_parquet_errors():
        schema = parquet_file.schema_arrow
        batch = next(read_batches(parquet_file, schema.names, LOCAL_LIMITS), None)
        for path, data_type in iter_leaves(pa.struct(schema)):
            try:
                if batch and len(schema.get_all_field_indices(path[0])) == 1:
                    array = select_path(batch, path)[:1000]
                    if sum(measure_values(array).to_pylist()) < 32 * MAX_ROW_BYTES:
                        format_array(array)
                columns.append(_describe_column(path, data_type))
            except pa.ArrowInvalid, pa.ArrowNotImplementedError:
                columns.append(ColumnDescription(path, "binary"))
    return columns


def _describe_column(path: KeyPath, data_type: pa.DataType) -> ColumnDescription:
    if pa.types.is_dictionary(data_type):
        data_type = data_type.value_type
    if pa.types.is_decimal(data_type):
        return ColumnDescription(path, "decimal", data_type.precision, data_type.scale)
    if data_type == pa.uint64():
        return ColumnDescription(path, "decimal", 20, 0)
    if pa.types.is_timestamp(data_type):
        return ColumnDescription(path, "timestamp" if data_type.tz else "datetime")
    type_tests = {
        "json": pa.types.is_nested(data_type) or isinstance(data_type, pa.JsonType),
        "long": pa.types.is_integer(data_type),
        "double": pa.types.is_floating(data_type),
        "boolean": pa.types.is_boolean(data_type),
        "date": pa.types.is_date(data_type),
        "time": pa.types.is_time(data_type),
    }
    return ColumnDescription(path, next((name for name, is_match in type_tests.items() if is_match), "string"))


def _sample_sheets(input_stream: InputStream) -> dict[str, list[list[str]]]:
    def count_labels(row: Sequence[object]) -> int:
        return len({cell for cell in row if cell and isinstance(cell, str)})

    file = input_stream.read_into_memory("the workbook", MAX_WORKBOOK_BYTES)
    with translate_workbook_errors():
        package = WorkbookPackage(file)
        sheets = load_sheets(package, [part for part in package.sheets if part.is_visible])
    samples = {}
    for sheet in sheets:
        header_index, _ = sheet.find_header_row(count_labels, _SAMPLED_SHEET_ROWS)
        cleared_ranges = [*sheet.list_ranges_above_table(header_index), *sheet.totals_ranges]
        if rows := list(islice(sheet.iter_rows(header_index, cleared_ranges), _SAMPLED_SHEET_ROWS)):
            samples[sheet.name] = [list(map(format_cell, row)) for row in rows]
    return samples


def _describe_json(chunks: Iterator[str]) -> FileDescription:
    head = ""
    while len(head) < _SAMPLED_JSON_LENGTH and (chunk := next(chunks, None)) is not None:
        head += chunk
    lines = [line for line in re.split(r"[\r\n]", head) if line.strip()]
    is_document = is_multiline_document_start(lines[0]) or (len(lines) == 1 and len(head) > _MAX_SAMPLE_RECORD_LENGTH)
    values = [] if is_document else decode_lines(lines)
    file_format: FileFormat = "jsonl"
    if 2 * sum(isinstance(value, dict) for value in values) <= len(values):
        file_format, values = "json", list(_take_sample(iter_json_records(chain([head], chunks))))
    if not (objects := [value for value in values if isinstance(value, dict) and value]):
        raise InvalidFileError("the file is JSON, but has no object with a key")
    return FileDescription(file_format, list(_iter_json_columns(objects, ())))


def _take_sample(records: Iterable[tuple[Any, str]]) -> Iterator[Any]:
    length = 0
    for value, text in records:
        yield value
        if (length := length + len(text)) > _SAMPLED_JSON_LENGTH:
            return


def _iter_json_columns(objects: Iterable[dict[str, Any]], prefix: KeyPath) -> Iterator[ColumnDescription]:
    values_by_key: dict[str, list[Any]] = {}
    for json_object in objects:
        for key, value in json_object.items():
            values_by_key.setdefault(key, []).append(value)
    for key, values in values_by_key.items():
        path = (*prefix, key)
        values = [value for value in values if value is not None]
        types = set(map(type, values))
        member_keys = set().union(*values) if types == {dict} and len(path) < _MAX_FLATTENED_DEPTH else set()
        if len(member_keys) <= _MAX_FLATTENED_KEYS and is_flattenable(key, member_keys):
            yield from _iter_json_columns(values, path)
        else:
            yield ColumnDescription(path, "json" if types & {dict, list} else None, is_text=types == {str})
