"""The `ObjectStore` of local runs."""

import glob
import re
import shutil
from contextlib import suppress
from pathlib import Path

from stack.errors import UnsupportedLocallyError
from stack.local.workspace import Workspace


class LocalObjectStore:
    """An `ObjectStore` that keeps `gs://` objects in the workspace, and reads `file:` URIs in place."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def find_matches(self, pattern: str) -> list[str]:
        path, workspace_directory = self._workspace.resolve_uri(pattern), self._workspace.directory
        # Glob characters in the workspace's own path are literal.
        root = workspace_directory if path.is_relative_to(workspace_directory) else Path(path.anchor)
        relative_pattern = str(path.relative_to(root)).replace("[^", "[!")
        relative_pattern = re.sub(r"\\(.)", lambda match: glob.escape(match[1]), relative_pattern)
        names = glob.glob(relative_pattern, root_dir=root)  # noqa: PTH207
        return [self._format_entry(root / name) for name in sorted(names)]

    def list_directory(self, uri: str) -> list[str]:
        directory = self._workspace.resolve_uri(uri)
        return [self._format_entry(path) for path in sorted(directory.iterdir())] if directory.is_dir() else []

    def exists(self, uri: str) -> bool:
        return self._workspace.resolve_uri(uri).exists()

    def get_object_size(self, uri: str) -> int | None:
        path = self._workspace.resolve_uri(uri)
        return path.stat().st_size if path.is_file() else None

    def download_object(self, uri: str) -> Path:
        return self._workspace.resolve_uri(uri)

    def upload_directory(self, directory: Path, uri: str) -> None:
        destination = self._workspace.resolve_uri(uri)
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(directory, destination)

    def move_objects(self, destinations: dict[str, str]) -> None:
        moves = {
            self._workspace.resolve_uri(source): self._workspace.resolve_uri(uri)
            for source, uri in destinations.items()
        }
        destination_paths = set(moves.values())
        for source, destination in moves.items():
            if destination.is_dir() or destination.parent in destination_paths:
                raise UnsupportedLocallyError(f"moving {source.name} needs a file and a directory with the same path")
        for source, destination in moves.items():
            destination.parent.mkdir(parents=True, exist_ok=True)
            source.replace(destination)
            # A bucket has no empty directories.
            with suppress(OSError):
                for directory in source.relative_to(self._workspace.buckets_directory).parents[:-2]:
                    (self._workspace.buckets_directory / directory).rmdir()

    def create_marker(self, uri: str) -> None:
        path = self._workspace.resolve_uri(uri)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()

    def format_location(self, uri: str) -> str:
        return str(self._workspace.resolve_uri(uri))

    def _format_entry(self, path: Path) -> str:
        return self._workspace.get_uri(path) + ("/" if path.is_dir() else "")
