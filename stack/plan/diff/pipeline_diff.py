"""Formats the edits to a spec or to a stack's settings as Markdown, under the keys that the user wrote."""

import json
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher, unified_diff
from itertools import zip_longest
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from stack.compiler.models import CompiledPipeline

_MAX_DIFF_LINE_COUNT = 20
_MAX_LINE_LENGTH = 160


def format_code_span(value: object) -> str:
    """Format `value` as a Markdown code span, with a delimiter that does not occur in it."""
    text = " ".join((value if isinstance(value, str) else _to_json(value)).split()) or '""'
    delimiter = "`" * (_count_consecutive_backticks(text) + 1)
    return f"{delimiter} {_truncate_line(text)} {delimiter}" if "`" in text else f"`{_truncate_line(text)}`"


def format_pipeline_changes(old: CompiledPipeline | None, new: CompiledPipeline | None) -> list[str]:
    """Format the edits to a spec, and then their effect on the columns of its tables."""
    if old is new:
        return []
    if not new:
        return ["Removed."]
    if not old:
        tables = ", ".join(format_code_span(str(table.name)) for table in new.tables if table.role == "sink")
        return [f"Added, and writes {tables}." if tables else "Added."]
    # This stack's overrides are already applied to `spec`, and those of other stacks do not concern it.
    old_spec, new_spec = (pipeline.spec.model_copy(update={"stacks": {}}) for pipeline in (old, new))
    lines = [*format_value_changes(old_spec, new_spec), *_format_column_changes(old, new)]
    if not lines and (old.document, old.route) != (new.document, new.route):
        return ["- The generated pipeline changes, and is redeployed"]
    return lines


def format_value_changes(old: Any, new: Any, path: str = "") -> Iterator[str]:
    """Yield a list item for each key under `path` whose value differs. None stands for an absent value."""
    if isinstance(old, BaseModel) and type(old) is type(new):
        old, new = (
            {field.alias or name: getattr(model, name) for name, field in type(model).model_fields.items()}
            for model in (old, new)
        )
    if isinstance(old, dict) and isinstance(new, dict):
        for key in dict.fromkeys([*old, *new]):
            yield from format_value_changes(old.get(key), new.get(key), f"{path}.{key}" if path else key)
    elif old == new:
        return
    elif old is None or new is None:
        yield f"- {format_code_span(path)}: {'removed' if new is None else f'added as {format_code_span(new)}'}"
    elif isinstance(old, list) and any(isinstance(item, BaseModel) for item in (*old, *new)):
        yield from _format_item_changes(old, new, path)
    elif isinstance(old, list) and path.endswith(".wrangle"):
        yield from _format_line_changes(old, new, path)
    elif isinstance(old, str) and isinstance(new, str) and "\n" in old + new:
        yield from _format_line_changes(old.splitlines(), new.splitlines(), path)
    else:
        yield f"- {format_code_span(path)}: {format_code_span(old)} → {format_code_span(new)}"


def _format_item_changes(old: Sequence[BaseModel], new: Sequence[BaseModel], path: str) -> Iterator[str]:
    """Align two lists before comparing their items, so that inserting a step does not change each later one."""
    matcher = SequenceMatcher(a=list(map(_to_json, old)), b=list(map(_to_json, new)), autojunk=False)
    for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        for old_index, new_index in zip_longest(range(old_start, old_end), range(new_start, new_end)):
            if new_index is None:
                yield f"- {format_code_span(f'{path}.{old_index}')}: removed, was {format_code_span(old[old_index])}"
            else:
                old_item = None if old_index is None else old[old_index]
                yield from format_value_changes(old_item, new[new_index], f"{path}.{new_index}")


def _format_line_changes(old: Sequence[str], new: Sequence[str], path: str) -> Iterator[str]:
    diff_lines = [line for line in unified_diff(old, new, n=0) if not line.startswith("@@")][2:]
    lines = [_truncate_line(line) for line in "\n".join(diff_lines[:_MAX_DIFF_LINE_COUNT]).splitlines()]
    if len(diff_lines) > _MAX_DIFF_LINE_COUNT:
        lines.append(f"  and {len(diff_lines) - _MAX_DIFF_LINE_COUNT} more lines")
    fence = "`" * max(3, _count_consecutive_backticks("\n".join(lines)) + 1)
    yield f"- {format_code_span(path)}:"
    yield from (f"  {line}" for line in (f"{fence}diff", *lines, fence))


def _format_column_changes(old: CompiledPipeline, new: CompiledPipeline) -> Iterator[str]:
    old_tables, new_tables = (
        {
            str(table.name): {column.name: str(column.type) for column in table.schema}
            for table in pipeline.tables
            if table.role != "control"
        }
        for pipeline in (old, new)
    )
    for table, new_types in new_tables.items():
        old_types = old_tables.get(table, new_types)
        for column in dict.fromkeys([*old_types, *new_types]):
            prefix = f"- Column {format_code_span(f'{table}.{column}')}"
            if column not in new_types:
                yield f"{prefix} is removed"
            elif column not in old_types:
                yield f"{prefix} ({new_types[column]}) is added"
            elif old_types[column] != new_types[column]:
                yield f"{prefix} changes from {old_types[column]} to {new_types[column]}"


def _to_json(value: object) -> str:
    if isinstance(value, BaseModel):
        value = value.model_dump(by_alias=True, exclude_unset=True, exclude_none=True)
    return json.dumps(to_jsonable_python(value, by_alias=True, exclude_none=True), ensure_ascii=False)


def _count_consecutive_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _truncate_line(text: str) -> str:
    return text if len(text) <= _MAX_LINE_LENGTH else f"{text[:_MAX_LINE_LENGTH]}…"
