"""Matching of declared columns to the keys of nested records: JSON objects, and Parquet and Avro schemas."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache

import pyarrow as pa

from fusion_runtime.contract.staged_schema import FileField
from fusion_runtime.ingest.header import normalize_header
from fusion_runtime.ingest.limits import InvalidFileError

type KeyPath = tuple[str, ...]

_MAX_LISTED_COLUMNS = 8
_normalize_key = lru_cache(maxsize=8192)(normalize_header)


@dataclass(frozen=True)
class KeySelector:
    """One step of a column's path."""

    names: tuple[str, ...]  # in order of precedence
    reserved_keys: frozenset[str] = frozenset()  # the exact keys of other columns

    @property
    def array_index(self) -> int | None:
        name = self.names[0]
        return int(name) if name.isdecimal() and len(name) < 10 else None

    def rank_keys(self, keys: Iterable[str]) -> dict[str, int]:
        """Return the rank of each matching key. An exact match ranks before one that differs in case or spacing."""
        normalized_names = set(map(_normalize_key, self.names))
        return {
            key: self.names.index(key) if key in self.names else len(self.names)
            for key in keys
            if _normalize_key(key[:500]) in normalized_names and key not in self.reserved_keys
        }


def build_selectors(fields: Sequence[FileField]) -> list[list[KeySelector]]:
    exact_keys = [field.aliases or (field.name,) for field in fields]
    claimed_keys = frozenset(
        key for field, keys in zip(fields, exact_keys, strict=True) if not field.path for key in keys
    )
    return [
        [KeySelector((name,)) for name in field.path.split(".")]
        if field.path
        else [KeySelector((*field.aliases, field.name), claimed_keys.difference(keys))]
        for field, keys in zip(fields, exact_keys, strict=True)
    ]


def resolve_paths(record_type: pa.StructType, fields: Sequence[FileField]) -> list[KeyPath | None]:
    """Return each field's path with the schema's exact keys, or None for an optional field that the schema lacks."""
    paths = [
        _resolve_path(record_type, selectors, field)
        for field, selectors in zip(fields, build_selectors(fields), strict=True)
    ]
    absent_fields = [field for field, path in zip(fields, paths, strict=True) if path is None]
    check_absent_fields(absent_fields, [path for path, _ in iter_leaves(record_type) if path not in paths])
    return paths


def _resolve_path(data_type: pa.DataType, selectors: Sequence[KeySelector], field: FileField) -> KeyPath | None:
    path = []
    for selector in selectors:
        key = selector.names[0]
        if pa.types.is_struct(data_type):
            ranks = selector.rank_keys(data_type.names)
            keys = [name for name in data_type.names if name in ranks and ranks[name] == min(ranks.values())]
            if not keys:
                return None
            if len(keys) > 1:
                raise InvalidFileError(
                    f"column '{field.name}' matches both {keys[0]!r} and {keys[1]!r}; set its `header` or `path` to "
                    "the exact name, or rename one in the file"
                )
            key = keys[0]
            data_type = data_type.field(key).type
        elif pa.types.is_map(data_type):
            data_type = data_type.item_type
        elif pa.types.is_nested(data_type) and selector.array_index is not None:
            data_type = data_type.value_type
        else:
            return None
        path.append(key)
    return tuple(path)


def iter_leaves(record_type: pa.StructType, prefix: KeyPath = ()) -> Iterator[tuple[KeyPath, pa.DataType]]:
    """Yield the path and type of each leaf, flattening every struct whose members a `path` can name."""
    for member in record_type:
        path = (*prefix, member.name)
        is_record = pa.types.is_struct(member.type) and not is_variant(member.type)
        if is_record and is_flattenable(member.name, member.type.names):
            yield from iter_leaves(member.type, path)
        else:
            yield path, member.type


def is_variant(struct_type: pa.StructType) -> bool:
    """Return whether `struct_type` is the struct as which Arrow reads the binary encoding of a Parquet variant."""
    if set(struct_type.names) - {"value", "typed_value"} != {"metadata"} or struct_type.num_fields < 2:
        return False
    return struct_type.field("metadata").type in (pa.binary(), pa.dictionary(pa.int32(), pa.binary()))


def is_flattenable(key: str, member_keys: Collection[str]) -> bool:
    return bool(member_keys) and all(name and "." not in name for name in (key, *member_keys))


def check_absent_fields(absent_fields: Sequence[FileField], file_paths: Iterable[KeyPath]) -> None:
    """Raise `InvalidFileError` if the file lacks a required column, or if a column's `header` should be a `path`."""
    if not absent_fields:
        return
    paths_by_text = {".".join(path): path for path in file_paths}
    for field in absent_fields:
        for alias in field.aliases:
            if len(paths_by_text.get(alias, ())) > 1:
                raise InvalidFileError(
                    f"column '{field.name}' has `header: {alias}`, but that value is nested; write `path: {alias}`"
                )
    if required_fields := [field for field in absent_fields if not field.optional]:
        names = [
            _describe_absent_field(field, paths_by_text.values()) for field in required_fields[:_MAX_LISTED_COLUMNS]
        ]
        unlisted_count = len(required_fields) - len(names)
        raise InvalidFileError(
            f"the file lacks {'column' if len(required_fields) == 1 else 'columns'} {', '.join(names)}"
            f"{f' and {unlisted_count} more' if unlisted_count else ''}; set `header` for another key, or `path` for "
            "a nested value"
        )


def _describe_absent_field(field: FileField, file_paths: Collection[KeyPath]) -> str:
    candidates = {normalize_header(text): path for path in file_paths for text in (path[-1], ".".join(path))}
    matches = get_close_matches(normalize_header(field.path or field.name), candidates, n=1, cutoff=0.55)
    if not matches:
        return f"'{field.name}'"
    path = candidates[matches[0]]
    return f"'{field.name}' (the nearest {'path' if len(path) > 1 else 'key'} is {'.'.join(path)[:80]!r})"
