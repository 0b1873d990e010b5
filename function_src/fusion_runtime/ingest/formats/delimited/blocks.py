"""Parallel parsing of the blocks under a header, and rejection of their non-data rows."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from fusion_runtime.contract.staged_schema import MAX_FOOTER_ROWS
from fusion_runtime.ingest.formats.delimited.block_parser import BlockParser, ParsedBlock
from fusion_runtime.ingest.header import Header
from fusion_runtime.ingest.limits import DIRECT_MODE_HINT, MAX_ROW_BYTES, MIB, InvalidFileError
from fusion_runtime.ingest.non_data_rows.detector import NonDataRowDetector
from fusion_runtime.ingest.record_batches import RowChunk

SAMPLED_ROWS = 100
_THREAD_COUNT = min(4, os.cpu_count() or 1)
_QUOTE_SEARCH_BYTES = 8192


def parse_blocks(
    blocks: Iterable[bytes],
    header: Header,
    width: int,
    sample: Sequence[Sequence[str]],
    *,
    is_spaced: bool = False,
    is_generated: bool = False,
) -> Iterator[RowChunk]:
    """Yield a row chunk for each block.

    `sample` has the cells of the first rows; see `BlockParser` for the other parameters.
    """
    detector = NonDataRowDetector(header, width, sample)
    parser = BlockParser(header, width, detector.numeric_indexes, is_spaced=is_spaced, is_generated=is_generated)
    for block, is_last in _buffer_footer(_parse_in_order(blocks, parser), parser):
        if detector.needs_records and not block.records:
            block = parser.split_records(block.text)
        chunk = _build_chunk(block, header, detector.find_rows(block, is_last=is_last))
        skips_footer = is_last and not header.is_correction
        yield (
            _drop_last_records(chunk, header.layout.skip_footer)
            if skips_footer and header.layout.skip_footer
            else chunk
        )


def _parse_in_order(blocks: Iterable[bytes], parser: BlockParser) -> Iterator[ParsedBlock]:
    """Yield the parsed blocks in order.

    Each block is parsed speculatively as if it began a record, and again in the rare case that the previous block ends
    inside a quoted cell.
    """
    incomplete_record = b""
    record_count = 0
    for block, future in _parse_ahead(blocks, parser):
        parsed_block = parser.parse(incomplete_record + block) if incomplete_record else future.result()
        incomplete_record = parsed_block.incomplete_record
        record_count += parsed_block.record_count
        yield parsed_block
        if len(incomplete_record) > MAX_ROW_BYTES:
            if not parser.repairer.is_multiple_rows(incomplete_record):
                raise InvalidFileError(
                    f"record {record_count + 1:,} opens a quote that is not closed within {MAX_ROW_BYTES // MIB} MiB, "
                    f"the limit of a row; close it, or else {DIRECT_MODE_HINT}"
                )
            yield (parsed_block := parser.split_records(incomplete_record))
            incomplete_record, record_count = b"", record_count + parsed_block.record_count
    if incomplete_record:
        yield parser.split_records(incomplete_record)


def _parse_ahead(blocks: Iterable[bytes], parser: BlockParser) -> Iterator[tuple[bytes, Future[ParsedBlock]]]:
    pending_blocks: deque[tuple[bytes, Future[ParsedBlock]]] = deque()
    with ThreadPoolExecutor(_THREAD_COUNT) as pool:
        for block in filter(None, _move_open_records(blocks)):
            pending_blocks.append((block, pool.submit(parser.parse, block)))
            if len(pending_blocks) > _THREAD_COUNT:
                yield pending_blocks.popleft()
        yield from pending_blocks


def _move_open_records(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Move a last record that appears incomplete to the next block.

    This heuristic only avoids parsing that block twice.
    """
    remainder = b""
    for block in blocks:
        block, remainder = remainder + block, b""
        last_quote_index = block.rfind(b'"', -_QUOTE_SEARCH_BYTES)
        # A quote after a letter or digit opens no cell, and testing that is far cheaper than counting the quotes.
        is_open = (
            last_quote_index > 0
            and not block[last_quote_index - 1 : last_quote_index].isalnum()
            and block.count(b'"') % 2
        )
        if is_open and (start := block.rfind(b"\n", -_QUOTE_SEARCH_BYTES, last_quote_index) + 1):
            block, remainder = block[:start], block[start:]
        yield block
    yield remainder


def _buffer_footer(blocks: Iterable[ParsedBlock], parser: BlockParser) -> Iterator[tuple[ParsedBlock, bool]]:
    """Yield each block and whether it is the last.

    The last is merged from enough blocks to contain the entire footer.
    """
    buffered_blocks: deque[ParsedBlock] = deque()
    record_count = 0
    for block in blocks:
        if block.record_count:
            buffered_blocks.append(block)
            record_count += block.record_count
        elif buffered_blocks and block.text and buffered_blocks[-1].record_count:
            buffered_blocks.append(replace(block, text=b"\n"))  # represents any number of empty rows
        while buffered_blocks and record_count - buffered_blocks[0].record_count >= MAX_FOOTER_ROWS:
            record_count -= buffered_blocks[0].record_count
            yield buffered_blocks.popleft(), False
    if len(buffered_blocks) == 1 and buffered_blocks[0].records:
        yield buffered_blocks[0], True
    else:
        yield parser.split_records(b"".join(block.text for block in buffered_blocks)), True


def _build_chunk(block: ParsedBlock, header: Header, reasons: Mapping[int, str]) -> RowChunk:
    """Build the chunk of `block`.

    `reasons` lists the valid records to reject, by their index among the valid records.
    """
    columns = [None if index is None else block.columns[index] for index in header.column_indexes]
    if not block.records:
        return RowChunk(block.valid_count, columns)
    is_valid, record_reasons = block.records.is_valid, {}
    if reasons:
        valid_indexes = pc.indices_nonzero(is_valid)
        record_reasons = {valid_indexes[index].as_py(): reason for index, reason in reasons.items()}
        is_data = pc.invert(pc.is_in(pa.arange(0, block.valid_count), pa.array(list(reasons))))
        columns = [None if cells is None else cells.filter(is_data) for cells in columns]
        is_valid = pc.replace_with_mask(is_valid, is_valid, is_data)
    malformed_texts = block.records.texts.filter(pc.invert(is_valid)).view(pa.string())
    return RowChunk(is_valid.true_count, columns, malformed_texts, is_valid, record_reasons)


def _drop_last_records(chunk: RowChunk, drop_count: int) -> RowChunk:
    assert chunk.is_valid is not None and chunk.malformed_texts is not None
    is_valid = chunk.is_valid[: max(0, chunk.record_count - drop_count)]
    columns = [None if cells is None else cells[: is_valid.true_count] for cells in chunk.columns]
    reasons = {index: reason for index, reason in chunk.reasons.items() if index < len(is_valid)}
    return RowChunk(is_valid.true_count, columns, chunk.malformed_texts[: is_valid.false_count], is_valid, reasons)
