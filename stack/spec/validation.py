"""Formats Pydantic's errors for users, and revalidates after each fix so that the errors it masked are found too."""

import re
from collections.abc import Callable, Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from stack.errors import find_closest_match, format_unknown_name
from stack.spec.unions import KeyedUnion

type SpecPath = tuple[str | int, ...]
type PathMessage = tuple[SpecPath, str]

_MAX_VALIDATION_PASSES = 5
_EXPECTED_TYPES = {
    "string_type": "a string",
    "int_type": "an integer",
    "float_type": "a number",
    "bool_type": "true or false",
    "list_type": "a list",
    "dict_type": "a mapping",
    "model_type": "a mapping",
}


def validate_model[M: BaseModel](
    model: type[M],
    data: Any,
    line_numbers: dict[SpecPath, int],
    replace_invalid: Callable[[Any, SpecPath], None] | None = None,
) -> tuple[M | None, list[PathMessage]]:
    """Validate `data`, modifying it in place.

    A typo is corrected to the closest valid name, and the path of any other error is passed to `replace_invalid`.
    """
    messages: list[PathMessage] = []
    for _ in range(_MAX_VALIDATION_PASSES):
        try:
            return model.model_validate(data), messages
        except ValidationError as validation_error:
            errors = validation_error.errors(include_url=False)
        typos = [error for error in errors if error["type"] in ("extra_forbidden", "literal_error")]
        if typos:
            # Typos are corrected first, because they usually cause the missing-key errors.
            messages += [_autocorrect_typo(model, data, error, line_numbers) for error in typos]
            continue
        messages += [(error["loc"], _format_error(error)) for error in errors]
        if not replace_invalid or not isinstance(data, dict):
            break
        for error in errors:
            replace_invalid(data, error["loc"])
    return None, messages


def _autocorrect_typo(
    model: type[BaseModel], data: Any, error: ErrorDetails, line_numbers: dict[SpecPath, int]
) -> PathMessage:
    path = error["loc"]
    is_key = error["type"] == "extra_forbidden" or path[-1] == "[key]"
    path = path[:-1] if path[-1] == "[key]" else path
    if error["type"] == "extra_forbidden":
        valid_names = _list_valid_keys(model, path[:-1])
    else:
        valid_names = re.findall(r"'([^']*)'", error["ctx"]["expected"])
    invalid_name = str(path[-1] if is_key else error["input"])[:80]
    container, key = _find_container(data, path)
    suggestion = find_closest_match(invalid_name, valid_names)
    if not is_key:
        container[key] = suggestion or valid_names[0]
    elif key in container:
        value = container.pop(key)
        if suggestion and suggestion not in container:
            container[suggestion] = value
            for old_path in [old_path for old_path in line_numbers if old_path[: len(path)] == path]:
                line_numbers[*path[:-1], suggestion, *old_path[len(path) :]] = line_numbers[old_path]
    return path, format_unknown_name("key" if is_key else str(path[-1]), invalid_name, valid_names)


def _find_container(data: Any, path: SpecPath) -> tuple[Any, str | int]:
    """Return the container and key of the value at `path`. A shorthand, such as a bare type, ends the search."""
    for key in path[:-1]:
        if isinstance(data, dict) and isinstance(key, int):
            continue
        if not isinstance(data[key], dict | list):
            return data, key
        data = data[key]
    return data, path[-1]


def _list_valid_keys(model: type[BaseModel], path: SpecPath) -> list[str]:
    segments = iter(path)
    for segment in segments:
        annotation = next(
            info.annotation for name, info in model.model_fields.items() if (info.alias or name) == segment
        )
        model, container_depth = next(_iter_models(annotation, 0))
        for _ in range(container_depth):
            next(segments, None)
    return [info.alias or name for name, info in model.model_fields.items()]


def _iter_models(annotation: Any, container_depth: int) -> Iterator[tuple[type[BaseModel], int]]:
    """Yield each model in `annotation`, with the number of lists and dicts that enclose it."""
    for marker in getattr(annotation, "__metadata__", ()):
        if isinstance(marker, KeyedUnion):
            yield marker.merged_model, container_depth
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation, container_depth
    is_container = getattr(annotation, "__origin__", None) in (list, dict)
    for argument in get_args(annotation):
        yield from _iter_models(argument, container_depth + is_container)


def _format_error(error: ErrorDetails) -> str:
    key = next((segment for segment in reversed(error["loc"]) if isinstance(segment, str)), "the file")
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"] == "missing":
        return f"'{key}' is missing"
    if error["type"] == "string_type" and isinstance(error["input"], dict):
        return f"{key}: expected a string; quote a value that contains ': '"
    if expected_type := _EXPECTED_TYPES.get(error["type"]):
        return f"{key}: expected {expected_type}"
    return f"{key}: {error['msg'][0].lower()}{error['msg'][1:]}"
