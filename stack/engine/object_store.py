"""The engine's interface to Cloud Storage."""

from pathlib import Path
from typing import Protocol

from stack.errors import FusionError, UnsupportedLocallyError


class ObjectStore(Protocol):
    """Objects by URI. Methods take and return normalized URIs, and a returned directory has a trailing slash.

    DuckDB reads and writes only local files, so content passes through `download_object` and `upload_directory`.
    """

    def find_matches(self, pattern: str) -> list[str]:
        """Return the objects and directories that match `pattern`, a Hadoop glob without braces, sorted by name."""

    def list_directory(self, uri: str) -> list[str]:
        """Return the objects and directories directly under `uri`, sorted by name."""

    def exists(self, uri: str) -> bool:
        """Return whether `uri` is an object or a directory."""

    def get_object_size(self, uri: str) -> int | None:
        """Return the size in bytes, or None if `uri` is not an object."""

    def download_object(self, uri: str) -> Path:
        """Return a local file with the object's name and content, which the caller must not modify."""

    def upload_directory(self, directory: Path, uri: str) -> None:
        """Move the files of the local `directory` to `uri`, which does not exist yet."""

    def move_objects(self, destinations: dict[str, str]) -> None:
        """Move each key of `destinations` to its value, overwriting any object there."""

    def create_marker(self, uri: str) -> None:
        """Create an empty object at `uri` if there is none."""

    def format_location(self, uri: str) -> str:
        """Return the physical location of `uri`, for error messages."""


def normalize_uri(uri: str) -> str:
    """Return `uri` as `gs://BUCKET/NAME` or `file:/PATH`, with no empty segment and no trailing slash."""
    scheme, _, location = uri.partition("://")
    if scheme == "gs":
        segments = [segment for segment in location.split("/") if segment not in ("", ".")]
        if not segments or ".." in segments or "\0" in location:
            raise FusionError(f"invalid URI '{uri}': expected gs://BUCKET/NAME with no '..' segment")
        return "gs://" + "/".join(segments)
    if location and scheme != "file":
        raise UnsupportedLocallyError(f"the URI scheme {scheme}:// is not supported")
    return f"file:{Path(location or uri.removeprefix('file:')).absolute()}"


def get_base_name(uri: str) -> str:
    return uri.rstrip("/").rpartition("/")[2]
