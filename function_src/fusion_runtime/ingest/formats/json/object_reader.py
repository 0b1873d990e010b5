"""Extraction of the declared columns from decoded JSON or Avro records."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress, islice, repeat
from types import NoneType
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fusion_runtime.contract.staged_schema import FileField
from fusion_runtime.ingest.formats.json.codec import MAX_NESTING_DEPTH, encode_json, format_literal
from fusion_runtime.ingest.formats.key_paths import KeyPath, KeySelector, build_selectors, check_absent_fields
from fusion_runtime.ingest.limits import MAX_COLUMNS
from fusion_runtime.ingest.record_batches import RowChunk, replace_empty_with_null

_BATCH_CELLS = 500_000
_SAMPLED_RECORDS = 100
_EMPTY_OBJECT: dict[str, Any] = {}


class _PathStep:
    """A `KeySelector` with the state that it keeps across batches."""

    def __init__(self, selector: KeySelector) -> None:
        self._selector = selector
        # Keys that occurred in one object with a better match. They are distinct keys, not variants of the selected
        # one.
        self._shadowed_keys: set[str] = set()
        self._ranks: dict[str, int] = {}
        self.has_matched = False

    def select(self, values: Sequence[Any], keys: Iterable[str] | None, reasons: dict[int, str]) -> list[Any]:
        """Return the selected member of each value.

        If `keys` is set, every value is an object and `keys` is the union of their keys.
        """
        objects = values
        if keys is None:
            objects = [value if type(value) is dict else _EMPTY_OBJECT for value in values]
            keys = set().union(*objects)
        self._ranks = self._selector.rank_keys(key for key in keys if key not in self._shadowed_keys)
        self.has_matched |= bool(self._ranks)
        if len(self._ranks) > 1:
            members = self._select_among_variants(objects, reasons)
        else:
            members = list(map(dict.get, objects, repeat(next(iter(self._ranks), None)), strict=False))
        if (array_index := self._selector.array_index) is not None:
            for index, value in enumerate(values):
                if type(value) is list:
                    members[index] = value[array_index] if array_index < len(value) else None
                    self.has_matched = True
        return members

    def _select_among_variants(self, objects: Sequence[dict[str, Any]], reasons: dict[int, str]) -> list[Any]:
        matches = [json_object.keys() & self._ranks.keys() for json_object in objects]
        for keys in matches:
            if len(keys) > 1:
                best_rank = min(self._ranks[key] for key in keys)
                self._shadowed_keys.update(key for key in keys if self._ranks[key] > best_rank)
        members = []
        for index, (json_object, keys) in enumerate(zip(objects, matches, strict=True)):
            keys -= self._shadowed_keys
            if len(keys) > 1:
                reasons[index] = f"two keys differ from '{self._selector.names[0]}' only in case or spacing"
            members.append(json_object[keys.pop()] if keys else None)
        return members

    def find_key(self, value: dict[str, Any]) -> str | None:
        """Return the key that the last `select` read from `value`."""
        return next((key for key in self._ranks if key in value and key not in self._shadowed_keys), None)


class JsonObjectReader:
    """A reader of decoded records.

    With `has_schema`, the caller has matched the columns, and a string in a `type: json` column is JSON text.
    """

    def __init__(self, fields: Sequence[FileField], *, has_schema: bool = False) -> None:
        self.batch_size = max(1, _BATCH_CELLS // len(fields))
        self._fields = fields
        self._has_schema = has_schema
        self._steps = [list(map(_PathStep, selectors)) for selectors in build_selectors(fields)]
        self._sampled_paths: dict[KeyPath, None] = {}
        self.object_count = 0

    def read_batch(self, values: Sequence[Any], get_text: Callable[[int], str]) -> RowChunk:
        """Convert `values` to a row chunk.

        `get_text` returns the source text of the value at an index, and is called for each rejected value.
        """
        objects = [value if type(value) is dict else _EMPTY_OBJECT for value in values]
        keys = set().union(*objects)
        reasons: dict[int, str] = {}  # of the rejected values, by index
        columns = []
        for field, steps in zip(self._fields, self._steps, strict=True):
            cells = steps[0].select(objects, keys, reasons)
            for step in steps[1:]:
                cells = step.select(cells, None, reasons)
            columns.append(self._format_cells(cells, field, reasons) if steps[-1].has_matched else None)
        if not self._has_schema:
            self._sample_paths(values)
            for index in _find_null_rows(columns, len(objects)):
                if objects[index] is _EMPTY_OBJECT:
                    reasons[index] = "it is not one valid JSON object"
                elif not any(_has_path(objects[index], steps) for steps in self._steps):
                    reasons.setdefault(index, "it has none of the columns")
        if not reasons:
            return RowChunk(len(objects), columns)
        is_valid = pa.array([index not in reasons for index in range(len(objects))])
        return RowChunk(
            is_valid.true_count,
            [None if cells is None else cells.filter(is_valid) for cells in columns],
            pa.array(list(map(get_text, sorted(reasons))), pa.string()),
            is_valid,
            reasons,
        )

    def check_columns(self) -> None:
        """Raise `InvalidFileError` if a required column is absent.

        JSON writers omit nulls, so it is absent only if no record of the file has its key.
        """
        pairs = zip(self._fields, self._steps, strict=True)
        check_absent_fields([field for field, steps in pairs if not steps[-1].has_matched], self._sampled_paths)

    def _sample_paths(self, values: Sequence[Any]) -> None:
        objects = list(compress(values, map(isinstance, values, repeat(dict), strict=False)))
        for json_object in objects[: max(0, _SAMPLED_RECORDS - self.object_count)]:
            self._sampled_paths |= dict.fromkeys(
                islice(_iter_paths(json_object), MAX_COLUMNS - len(self._sampled_paths))
            )
        self.object_count += len(objects)

    def _format_cells(self, cells: list[Any], field: FileField, reasons: dict[int, str]) -> pa.Array:
        types = set(map(type, cells)) - {NoneType}
        try:
            if types in ({int}, {bool}):
                return pa.array(cells, pa.int64() if int in types else pa.bool_()).cast(pa.string())
            if not field.is_json and types <= ({str, bytes} if field.decimal_mark == "." else {str}):
                return replace_empty_with_null(pa.array(cells, pa.string()))
        except OverflowError, UnicodeEncodeError:
            pass  # an integer over 64 bits, or an unpaired surrogate
        texts: list[bytes | None] = []
        for index, cell in enumerate(cells):
            try:
                texts.append(None if cell is None else self._format_cell(cell, field).encode() or None)
            except ValueError as error:
                texts.append(None)
                is_surrogate = isinstance(error, UnicodeEncodeError)
                description = (
                    "has an unpaired surrogate" if is_surrogate else f"is nested over {MAX_NESTING_DEPTH} levels"
                )
                reasons[index] = f"column '{field.name}' {description}"
        return pa.array(texts, pa.string())

    def _format_cell(self, cell: Any, field: FileField) -> str:
        if isinstance(cell, str):
            return encode_json(cell) if field.is_json and not self._has_schema else cell
        if field.is_json or isinstance(cell, dict | list):
            return encode_json(cell)
        return format_literal(cell).replace(".", field.decimal_mark)


def _find_null_rows(columns: Iterable[pa.Array | None], row_count: int) -> list[int]:
    is_null = pa.repeat(True, row_count)
    for cells in columns:
        if cells is not None and is_null.true_count:
            is_null = pc.and_(is_null, cells.is_null())
    return list(pc.indices_nonzero(is_null).to_pylist())


def _has_path(value: Any, steps: Sequence[_PathStep]) -> bool:
    """Return whether `value` has the path of `steps`.

    A null or an array along the path counts, because it states that there is no such value.
    """
    for step in steps:
        if type(value) is not dict:
            return value is None or type(value) is list
        if (key := step.find_key(value)) is None:
            return False
        value = value[key]
    return True


def _iter_paths(record: dict[str, Any], prefix: KeyPath = ()) -> Iterator[KeyPath]:
    for key, value in record.items():
        yield (*prefix, key)
        if type(value) is dict and len(prefix) < 10:
            yield from _iter_paths(value, (*prefix, key))
