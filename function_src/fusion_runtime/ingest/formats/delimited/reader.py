"""Reading of delimited text, whose header and dialect are detected in the first block."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter

from fusion_runtime.contract.staged_schema import FileLayout
from fusion_runtime.ingest.formats.delimited.blocks import SAMPLED_ROWS, parse_blocks
from fusion_runtime.ingest.formats.delimited.quoting import is_unquoted_tsv, quote_tsv_cells
from fusion_runtime.ingest.header import MAX_HEAD_LINES, Header, HeaderCandidate, find_header, list_candidate_rows
from fusion_runtime.ingest.limits import MAX_COLUMNS, MAX_ROW_BYTES, MIB
from fusion_runtime.ingest.record_batches import RowChunk

COMMON_DELIMITERS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=([\t !#-~])"?\W*', re.IGNORECASE)
_WIDTH_SAMPLE_ROWS = 20
_QUOTING_SAMPLE_BYTES = MIB // 4
_HEAD_BYTES = MIB
_MAX_HEAD_BYTES = 2 * MAX_ROW_BYTES

# The csv module's default field limit, which is global to the process, is below the limit of a header.
csv.field_size_limit(max(csv.field_size_limit(), _MAX_HEAD_BYTES))


def read_delimited(blocks: Iterator[bytes], layout: FileLayout) -> tuple[Header, Iterator[RowChunk]]:
    head_bytes = b""
    while len(head_bytes) < _HEAD_BYTES and (block := next(blocks, b"")):
        head_bytes += block
    head = io.StringIO(head_bytes[:_MAX_HEAD_BYTES].decode(errors="ignore"), newline="")
    lines = list(islice(head, MAX_HEAD_LINES + (layout.header_row or 0)))
    header = find_header(_iter_header_candidates(lines, layout), layout)
    lines_from_header = lines[header.row.row_index :]
    reader = csv.reader(lines_from_header, delimiter=header.row.delimiter, skipinitialspace=True)
    next(reader)
    header_text = "".join(lines_from_header[: reader.line_num])
    body = head_bytes[len(("".join(lines[: header.row.row_index]) + header_text).encode()) :]
    sample = list(islice((row for row in reader if any(row)), SAMPLED_ROWS))
    delimiter = header.row.delimiter
    is_spaced = delimiter != " " and 0 < header_text.count(delimiter) == header_text.count(delimiter + " ")
    declared_width = max(index or 0 for index in header.column_indexes) + 1
    width = max(declared_width, _detect_row_width(header.row.cells, sample[:_WIDTH_SAMPLE_ROWS]))
    blocks = chain([body], blocks)
    if delimiter == "\t" and '"' not in header_text and b'"' in body and is_unquoted_tsv(body[:_QUOTING_SAMPLE_BYTES]):
        blocks = map(quote_tsv_cells, blocks)
    return header, parse_blocks(blocks, header, width, sample, is_spaced=is_spaced)


def _iter_header_candidates(lines: Sequence[str], layout: FileLayout) -> Iterator[HeaderCandidate]:
    declared_delimiter = layout.delimiter
    separator_match = _SEPARATOR_LINE.fullmatch(lines[0]) if lines else None
    delimiters = dict.fromkeys((separator_match[1] if separator_match else "") + declared_delimiter + COMMON_DELIMITERS)
    for row_index in list_candidate_rows(layout, len(lines)):
        line = lines[row_index]
        for delimiter in delimiters:
            if delimiter == declared_delimiter or delimiter in line or line.isspace():
                cells = next(csv.reader(lines[row_index:], delimiter=delimiter, skipinitialspace=True))
                yield HeaderCandidate(row_index, cells, delimiter)


def _detect_row_width(header: Sequence[str], sample: Sequence[Sequence[str]]) -> int:
    """Return the header's cell count, unless most rows have another that differs only by trailing delimiters."""
    width, row_count = max(Counter(map(len, sample)).items(), key=itemgetter(1), default=(0, 0))
    if not len(sample) * 0.75 < row_count or width > MAX_COLUMNS:
        return len(header)
    has_trailing_delimiters = row_count > 1 and not any(any(row[len(header) :]) for row in sample if len(row) == width)
    return width if (has_trailing_delimiters if width > len(header) else not any(header[width:])) else len(header)
