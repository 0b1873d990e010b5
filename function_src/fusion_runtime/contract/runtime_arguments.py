"""Validation of runtime argument values.

CDAP substitutes a value into recipes, SQL and paths verbatim, expands it again as a macro, and has no escape syntax. A
value is therefore restricted to characters that have no special meaning in any of them.
"""

import re
from collections.abc import Mapping

MAX_VALUE_LENGTH = 200
MAX_TOTAL_BYTES = 2000

_NUMBER_PATTERN = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_UNSAFE_PATTERN = re.compile(r"[^\w .,:@+=/-]|--|(?<!^gs:)//|\.\.")


def is_number(value: str) -> bool:
    return _NUMBER_PATTERN.fullmatch(value) is not None


def validate_argument(name: str, value: str, default: str | None = None) -> str | None:
    """Return the error message for an unsafe `value`, or None.

    Only a number may be used outside quotes, so an argument with a numeric `default` must stay numeric.
    """
    if len(value) > MAX_VALUE_LENGTH:
        return f"argument '{name}' is longer than {MAX_VALUE_LENGTH} characters"
    if match := _UNSAFE_PATTERN.search(value):
        return (
            f"argument '{name}' may not contain {match.group()!r}, which could be read as part of a macro, a recipe, "
            "a path or SQL; use letters, digits, spaces and _ . , : @ + = / -"
        )
    if default is not None and is_number(default) and not is_number(value):
        return f"argument '{name}' must be a number, because its default is {default}"
    return None


def validate_arguments(arguments: Mapping[str, str], defaults: Mapping[str, str | None]) -> list[str]:
    """Return the error messages for the `arguments` of one run. Only the names in `defaults` can be set."""
    errors = []
    for name, value in arguments.items():
        if name not in defaults:
            hint = f"it has {', '.join(defaults)}" if defaults else "it has none"
            errors.append(f"the spec has no argument {name[:MAX_VALUE_LENGTH]!r}; {hint}")
        elif error := validate_argument(name, value, defaults[name]):
            errors.append(error)
    if not errors and sum(len(f"{name}{value}".encode()) + 6 for name, value in arguments.items()) > MAX_TOTAL_BYTES:
        errors.append(f"the arguments of one run are limited to {MAX_TOTAL_BYTES} bytes in total")
    return errors
