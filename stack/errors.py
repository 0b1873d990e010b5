"""User-facing errors, their exit codes, and helpers for their messages."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path


class FusionError(Exception):
    """An error that prevents a command from running."""

    exit_code = 2


class DataError(FusionError):
    """A failure of the data or of a test, in a command that ran."""

    exit_code = 1


class UnsupportedLocallyError(FusionError):
    """A feature or a value that works in the cloud, and whose result a local run cannot reproduce."""

    def __init__(self, message: str, reason: str | None = None) -> None:
        super().__init__(message)
        self.reason = reason or message  # the cause alone, for a caller that formats its own message


@dataclass(frozen=True, order=True)
class Diagnostic:
    """An error at one line of a user's file."""

    file: Path
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


class SpecValidationError(FusionError):
    """All diagnostics of a validation, so that the user can fix them in one pass."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        self.diagnostics = sorted(set(diagnostics))
        super().__init__("\n".join(map(str, self.diagnostics)))


def relativize_path(path: Path) -> Path:
    """Return `path` relative to the working directory if it is inside it, for use in a message."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def find_closest_match(name: str, valid_names: Iterable[str]) -> str | None:
    """Return the most similar of `valid_names`, ignoring case, or None if none is similar to `name`."""
    names_by_lowercase = {choice.lower(): choice for choice in valid_names}
    return next(
        (names_by_lowercase[match] for match in get_close_matches(name.lower()[:100], names_by_lowercase, n=1)), None
    )


def format_unknown_name(kind: str, name: str, valid_names: Iterable[str]) -> str:
    """Format the error message for an unknown `name`, with the closest valid name or else the choices."""
    choices = list(valid_names)
    message = f"unknown {kind} '{name}'"
    if suggestion := find_closest_match(name, choices):
        return f"{message}; did you mean '{suggestion}'?"
    if not choices:
        return message
    return f"{message}; choose from {', '.join(choices[:12])}{', ...' if len(choices) > 12 else ''}"
