"""Errors in parsing, compiling and running a recipe."""

from collections.abc import Iterable

from stack.errors import FusionError, UnsupportedLocallyError

# Prefixes the message of DuckDB's error(), which is the only channel out of a query.
_UNSUPPORTED_CODE = "FUSION_UNSUPPORTED:"


class RecipeError(FusionError):
    """A line that Wrangler itself would reject."""


class DataDependentSchemaError(FusionError):
    """The columns from this directive on depend on the data, and there is no connection to query it."""


class RecipeValidationError(FusionError):
    """All errors of a recipe, each with its line number."""

    def __init__(self, errors: Iterable[tuple[int, str]]) -> None:
        self.errors = sorted(set(errors))
        super().__init__("\n".join(f"line {line}: {message}" for line, message in self.errors))


def encode_unsupported_error(reason: str) -> str:
    """Return the message that a query passes to DuckDB's `error()` to stop at an unsupported value."""
    return _UNSUPPORTED_CODE + reason


def decode_unsupported_error(message: str) -> UnsupportedLocallyError | None:
    """Return the error for a `message` from `encode_unsupported_error`, or None for any other message."""
    reason = message.removeprefix(_UNSUPPORTED_CODE)
    return UnsupportedLocallyError(f"cannot run locally: {reason}", reason) if reason != message else None
