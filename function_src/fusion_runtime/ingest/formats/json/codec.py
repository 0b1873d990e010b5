"""JSON decoding and encoding that preserve the digits of each number."""

import json
from collections.abc import Sequence
from json.encoder import encode_basestring
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fusion_runtime.contract.staged_schema import FileLayout
from fusion_runtime.ingest.formats.scalar_text import NON_FINITE_LITERALS, normalize_float
from fusion_runtime.ingest.record_batches import RowChunk

MAX_NESTING_DEPTH = 100

# A number that is not an integer is decoded to `bytes` that hold its literal, which a float would round.
DECODER = json.JSONDecoder(parse_float=str.encode, parse_constant=str.encode)


def encode_json(value: Any, depth: int = 0) -> str:
    """Encode a result of `DECODER`. Raise `ValueError` if `value` is nested deeper than `MAX_NESTING_DEPTH`."""
    match value:
        case str():
            return encode_basestring(value)
        case dict() | list() if depth >= MAX_NESTING_DEPTH:
            raise ValueError(f"the value is nested deeper than {MAX_NESTING_DEPTH} levels")
        case dict():
            members = [f"{encode_basestring(key)}:{encode_json(item, depth + 1)}" for key, item in value.items()]
            return "{" + ",".join(members) + "}"
        case list():
            return "[" + ",".join([encode_json(item, depth + 1) for item in value]) + "]"
        case None:
            return "null"
    literal = format_literal(value)
    return f'"{literal}"' if literal in NON_FINITE_LITERALS else literal


def format_literal(value: bytes | float) -> str:
    """Format a number or a boolean as a JSON literal."""
    if isinstance(value, bytes):
        return value.decode()
    return normalize_float(repr(value)) if isinstance(value, float) else str(value).lower()


def reject_invalid_json(chunk: RowChunk, layout: FileLayout) -> RowChunk:
    """Mark a record as malformed if one of its `type: json` cells is not valid JSON."""
    invalid_columns = {
        index: field.name
        for field, cells in zip(layout.fields, chunk.columns, strict=True)
        if field.is_json and cells is not None
        for index, text in enumerate(cells.to_pylist())
        if text is not None and not _is_valid_json(text)
    }
    if not invalid_columns:
        return chunk
    has_valid_json = pa.array([index not in invalid_columns for index in range(chunk.valid_count)])
    new_texts = pa.array([_encode_record(chunk.columns, layout, index) for index in sorted(invalid_columns)])
    was_valid = pa.repeat(True, chunk.valid_count) if chunk.is_valid is None else chunk.is_valid
    is_valid_record = pc.replace_with_mask(was_valid, was_valid, has_valid_json)
    texts = pc.replace_with_mask(
        pa.nulls(len(is_valid_record), pa.string()), pc.and_not(was_valid, is_valid_record), new_texts
    )
    if chunk.malformed_texts is not None:
        texts = pc.replace_with_mask(texts, pc.invert(was_valid), chunk.malformed_texts)
    columns = [None if cells is None else cells.filter(has_valid_json) for cells in chunk.columns]
    record_indexes = pc.indices_nonzero(was_valid).to_pylist()
    reasons = {record_indexes[index]: f"column '{name}' is not valid JSON" for index, name in invalid_columns.items()}
    return RowChunk(
        has_valid_json.true_count, columns, texts.drop_null(), is_valid_record, {**chunk.reasons, **reasons}
    )


def _is_valid_json(text: str) -> bool:
    try:
        value = _STRICT_DECODER.decode(text)
        if text.count("[") + text.count("{") > MAX_NESTING_DEPTH or "\\u" in text:
            encode_json(value).encode()  # checks the depth, and that no surrogate is unpaired
    except ValueError, RecursionError:
        return False
    return True


def _encode_record(columns: Sequence[pa.Array | None], layout: FileLayout, index: int) -> str:
    pairs = zip(layout.fields, columns, strict=True)
    return encode_json({field.name: cells[index].as_py() for field, cells in pairs if cells is not None})


def _reject_constant(literal: str) -> None:
    raise ValueError(f"{literal} is not JSON")


_STRICT_DECODER = json.JSONDecoder(parse_float=str.encode, parse_constant=_reject_constant)
