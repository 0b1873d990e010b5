"""Parses YAML within size limits, and records the line number of every value."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel
from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from stack.errors import Diagnostic, SpecValidationError
from stack.spec.validation import SpecPath, validate_model

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
# These limits apply after aliases are expanded.
MAX_VALUE_COUNT = 200_000
MAX_CHARACTER_COUNT = 2_000_000

_KEYWORD_VALUES = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[+-]?[0-9]{1,30}")
_FLOAT = re.compile(r"[+-]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][+-]?[0-9]+)?")


class _SourceTextMixin:
    """A number that converts to its source text, so that `007` and `1.10` are preserved in string fields."""

    text: str

    def with_source_text(self, text: str) -> Self:
        self.text = text
        return self

    def __str__(self) -> str:
        return self.text


class _Integer(_SourceTextMixin, int): ...


class _Float(_SourceTextMixin, float): ...


@dataclass
class YamlFile:
    path: Path
    data: Any = None
    line_numbers: dict[SpecPath, int] = field(default_factory=dict)

    def create_diagnostic(self, path: SpecPath, message: str) -> Diagnostic:
        """Create a diagnostic on the line of `path`, or of its closest ancestor that has one."""
        while path and path not in self.line_numbers:
            path = path[:-1]
        return Diagnostic(self.path, self.line_numbers.get(path, 1), message)

    def validate[M: BaseModel](self, model: type[M]) -> M:
        value, errors = validate_model(model, self.data, self.line_numbers)
        if errors or value is None:
            raise SpecValidationError([self.create_diagnostic(*error) for error in errors])
        return value


def read_yaml(path: Path) -> YamlFile:
    yaml_file = YamlFile(path)
    if path.stat().st_size > MAX_BYTES:
        raise SpecValidationError([Diagnostic(path, 1, f"the file is larger than {MAX_BYTES:,} bytes")])
    try:
        _YamlValueBuilder(yaml_file, YAML(typ="base", pure=True).parse(path.read_bytes())).parse_document()
    except MarkedYAMLError as error:
        line_number = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "; quote a value that contains ': ', '#', '{' or '['"
        raise SpecValidationError([Diagnostic(path, line_number, f"not valid YAML: {error.problem}{hint}")]) from None
    except (YAMLError, ValueError, AssertionError, OverflowError) as error:
        raise SpecValidationError([Diagnostic(path, 1, f"not valid YAML: {str(error).splitlines()[0]}")]) from None
    return yaml_file


class _YamlValueBuilder:
    """A builder of values from parser events, which can stop at a limit before the value is allocated."""

    def __init__(self, file: YamlFile, stream: Iterator[Any]) -> None:
        self.yaml_file = file
        self.stream = stream
        self.anchors: dict[str, list[Any]] = {}
        self.recordings: list[list[Any]] = []
        self.replay_stack: list[Any] = []
        self.value_count = self.character_count = 0

    def parse_document(self) -> None:
        start_events = (event for event in self.stream if isinstance(event, events.DocumentStartEvent))
        if next(start_events, None):
            self.yaml_file.data = self.parse_value(self.read_event(), ())
        if second_start := next(start_events, None):
            raise self.create_error(second_start, "a second YAML document; remove the '---'")

    def create_error(self, event: Any, message: str) -> SpecValidationError:
        return SpecValidationError([Diagnostic(self.yaml_file.path, event.start_mark.line + 1, message)])

    def read_event(self) -> Any:
        event = self.replay_stack.pop() if self.replay_stack else next(self.stream)
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.create_error(event, f"unknown alias '*{event.anchor}'; quote a value that starts with *")
            self.replay_stack += reversed(self.anchors[event.anchor])
            event = self.replay_stack.pop()
        if isinstance(event, events.ScalarEvent):
            self.check_scalar(event)
        for recording in self.recordings:
            recording.append(event)
        return event

    def check_scalar(self, event: Any) -> None:
        self.character_count += len(event.value)
        if self.character_count > MAX_CHARACTER_COUNT:
            raise self.create_error(
                event, f"more than {MAX_CHARACTER_COUNT:,} characters after its aliases are expanded"
            )
        if not event.value.isascii() and re.search("[\ud800-\udfff]", event.value):
            raise self.create_error(event, "an escape sequence is an unpaired surrogate; write the character itself")

    def parse_value(self, event: Any, path: SpecPath) -> Any:
        self.value_count += 1
        if self.value_count > MAX_VALUE_COUNT:
            raise self.create_error(event, f"more than {MAX_VALUE_COUNT:,} values after its aliases are expanded")
        if len(path) > MAX_DEPTH:
            raise self.create_error(event, f"nested more than {MAX_DEPTH} levels deep")
        if event.ctag:
            raise self.create_error(event, "YAML reads a leading '!' as a tag; quote the value")
        self.yaml_file.line_numbers.setdefault(path, event.start_mark.line + 1)
        if not event.anchor:
            return self.parse_content(event, path)
        self.recordings.append([event])
        value = self.parse_content(event, path)
        self.anchors[event.anchor] = self.recordings.pop()
        return value

    def parse_content(self, event: Any, path: SpecPath) -> Any:
        if isinstance(event, events.MappingStartEvent):
            return self.parse_mapping(path)
        if isinstance(event, events.SequenceStartEvent):
            items: list[Any] = []
            while not isinstance(item := self.read_event(), events.SequenceEndEvent):
                items.append(self.parse_value(item, (*path, len(items))))
            return items
        if event.style == "|":
            # Each line of a block scalar gets a path, like a list item, for errors in directives.
            for index in range(event.value.count("\n") + 1):
                self.yaml_file.line_numbers[*path, index] = event.start_mark.line + 2 + index
        return event.value if event.style else parse_plain_scalar(event.value)

    def parse_mapping(self, path: SpecPath) -> dict[str, Any]:
        merged_items: dict[str, Any] = {}
        explicit_items: dict[str, Any] = {}
        while not isinstance(key := self.read_event(), events.MappingEndEvent):
            if not isinstance(key, events.ScalarEvent):
                raise self.create_error(key, "a key must be a string")
            if key.value in explicit_items:
                raise self.create_error(key, f"duplicate key '{key.value}'")
            self.yaml_file.line_numbers[*path, key.value] = key.start_mark.line + 1
            value = self.parse_value(self.read_event(), (*path, key.value))
            if key.value == "<<" and isinstance(value, dict):
                merged_items |= value
            else:
                explicit_items[key.value] = value
        return merged_items | explicit_items


def parse_plain_scalar(text: str) -> Any:
    """Convert an unquoted scalar to null, a boolean, a number or a string."""
    if text.lower() in _KEYWORD_VALUES:
        return _KEYWORD_VALUES[text.lower()]
    if _INTEGER.fullmatch(text):
        return _Integer(text).with_source_text(text)
    return _Float(text).with_source_text(text) if len(text) < 400 and _FLOAT.fullmatch(text) else text
