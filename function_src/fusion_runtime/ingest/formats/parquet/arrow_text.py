"""Conversion of typed Arrow arrays to staged strings, and selection of their nested values."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from json.encoder import encode_basestring
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fusion_runtime.ingest.formats.key_paths import is_variant
from fusion_runtime.ingest.formats.scalar_text import (
    NON_FINITE_LITERALS,
    expand_exponent,
    format_duration,
    normalize_float,
)

_FRACTION_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}


def format_array(array: pa.Array, decimal_mark: str = ".") -> pa.Array:
    """Format each value as a string. Raise `ArrowInvalid` for bytes that are not UTF-8."""
    data_type = array.type
    if pa.types.is_dictionary(data_type):
        return format_array(array.dictionary, decimal_mark).take(array.indices)
    if isinstance(data_type, pa.UuidType):
        return map_values(array, str)
    if isinstance(data_type, pa.BaseExtensionType):
        return format_array(array.storage, decimal_mark)
    if pa.types.is_nested(data_type):
        return _encode_json(array)
    if pa.types.is_duration(data_type):
        fraction_digits = _FRACTION_DIGITS[data_type.unit]
        return map_values(array.cast(pa.int64()), lambda unit_count: format_duration(unit_count, fraction_digits))
    if pa.types.is_timestamp(data_type):
        return _format_timestamps(array)
    text = array.cast(pa.string())
    if pa.types.is_time(data_type):
        return _trim_fraction(text)
    if pa.types.is_floating(data_type):
        text = _map_where(text, pc.or_(pc.match_substring(text, "e"), pc.match_substring(text, "n")), normalize_float)
    elif pa.types.is_decimal(data_type):
        text = _map_where(text, pc.match_substring(text, "E"), expand_exponent)
    else:
        return text
    return text if decimal_mark == "." else pc.replace_substring(text, ".", decimal_mark)


def map_values(array: pa.Array, format_value: Callable[[Any], str]) -> pa.Array:
    return pa.array([None if value is None else format_value(value) for value in array.to_pylist()], pa.string())


def select_path(batch: pa.RecordBatch, path: Sequence[str]) -> pa.Array:
    return reduce(_select_member, path[1:], batch[path[0]])


def _select_member(array: pa.Array, key: str) -> pa.Array:
    """Select a struct's field, a map's value, or a list's element by its index. A missing member is null."""
    if pa.types.is_struct(array.type):
        return pc.struct_field(array, array.type.get_field_index(key))
    elements, offsets = _flatten_list(array)
    if pa.types.is_map(array.type):
        keys, items = elements.flatten()
        is_match = pc.equal(format_array(keys), key)
        row_indexes = pc.list_parent_indices(pa.ListArray.from_arrays(offsets, keys)).filter(is_match)
        return items.filter(is_match).take(pc.index_in(pa.arange(0, len(array)), row_indexes))
    indexes = pc.add(offsets[:-1].cast(pa.int64()), int(key))
    return elements.take(pc.if_else(pc.less(indexes, offsets[1:]), indexes, None))


def measure_values(array: pa.Array) -> pa.Array:
    """Estimate the length of each value's text, without expanding a dictionary."""
    data_type = array.type
    if pa.types.is_dictionary(data_type):
        return measure_values(array.dictionary).take(array.indices).fill_null(0)
    if isinstance(data_type, pa.BaseExtensionType):
        return measure_values(array.storage)
    if pa.types.is_struct(data_type):
        lengths = pa.repeat(sum(map(len, data_type.names)), len(array))
        for member in array.flatten():
            lengths = pc.add(lengths, measure_values(member))
        return lengths
    if pa.types.is_nested(data_type):
        elements, offsets = _flatten_list(array)
        totals = _compute_offsets(pc.add(measure_values(elements), 1))
        return pc.subtract(totals.take(offsets[1:]), totals.take(offsets[:-1]))
    try:
        return pc.binary_length(array).cast(pa.int64()).fill_null(0)
    except pa.ArrowNotImplementedError:
        return pa.repeat(1, len(array))


def _format_timestamps(array: pa.Array) -> pa.Array:
    suffix = "Z" if array.type.tz else ""
    array = array.view(pa.timestamp(array.type.unit))  # stored in UTC, whatever the time zone
    with suppress(pa.ArrowInvalid):
        array = array.cast(pa.timestamp("s"))
    text = pc.replace_substring(array.cast(pa.string()), " ", "T")
    if array.type.unit != "s":
        text = _trim_fraction(text)
    return _concatenate_strings(text, suffix) if suffix else text


def _trim_fraction(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.match_substring(text, "."), pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), "."), text)


def _encode_json(array: pa.Array) -> pa.Array:
    """Encode each value as JSON text. A null value stays null."""
    data_type = array.type
    if pa.types.is_dictionary(data_type):
        return _encode_json(array.dictionary).take(array.indices)
    if pa.types.is_struct(data_type):
        if is_variant(data_type):
            raise pa.ArrowNotImplementedError("a variant cannot be decoded")
        parts = [pc.if_else(array.is_valid(), "{", None)]
        for index, (name, member) in enumerate(zip(data_type.names, array.flatten(), strict=True)):
            parts += [f"{',' * (index > 0)}{encode_basestring(name)}:", _encode_json(member).fill_null("null")]
        return _concatenate_strings(*parts, "}")
    if pa.types.is_nested(data_type):
        elements, offsets = _flatten_list(array)
        if pa.types.is_map(data_type):
            keys, items = elements.flatten()
            texts = _concatenate_strings(_quote_strings(format_array(keys)), ":", _encode_json(items).fill_null("null"))
            opening, closing = "{", "}"
        else:
            texts, opening, closing = _encode_json(elements).fill_null("null"), "[", "]"
        joined = pc.binary_join(pa.ListArray.from_arrays(offsets, texts), ",")
        return _concatenate_strings(pc.if_else(array.is_valid(), opening, None), joined, closing)
    text = format_array(array)
    if pa.types.is_floating(data_type):
        return _map_where(text, pc.is_in(text, pa.array(NON_FINITE_LITERALS, pa.string())), encode_basestring)
    is_literal = pa.types.is_integer(data_type) or pa.types.is_decimal(data_type) or pa.types.is_boolean(data_type)
    return text if is_literal or isinstance(data_type, pa.JsonType) else _quote_strings(text)


def _quote_strings(text: pa.Array) -> pa.Array:
    needs_escape = pc.match_substring_regex(text, r'["\\\x00-\x1f]')
    return _concatenate_strings('"', _map_where(text, needs_escape, lambda value: encode_basestring(value)[1:-1]), '"')


def _flatten_list(array: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return the elements of a list or map array of any layout, and each row's offset in them."""
    if pa.types.is_map(array.type):
        array = array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))
    return pc.list_flatten(array), _compute_offsets(pc.list_value_length(array).fill_null(0)).cast(pa.int32())


def _compute_offsets(numbers: pa.Array) -> pa.Array:
    return pa.concat_arrays([pa.array([0], pa.int64()), pc.cumulative_sum(numbers.cast(pa.int64()))])


def _concatenate_strings(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _map_where(text: pa.Array, mask: pa.Array, convert: Callable[[str], str]) -> pa.Array:
    if not mask.true_count:
        return text
    mask = mask.fill_null(False)
    dictionary_array = text.filter(mask).dictionary_encode()
    return pc.replace_with_mask(
        text, mask, map_values(dictionary_array.dictionary, convert).take(dictionary_array.indices)
    )
