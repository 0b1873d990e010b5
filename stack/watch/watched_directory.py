"""A directory that emulates the upload bucket, in which an object appears only when it is complete."""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fusion_runtime.routing import is_upload
from stack.errors import FusionError

# How long a closed file must stay unchanged. Some programs reopen it for each chunk that they append.
DEBOUNCE_SECONDS = 0.3
MID_LINE_DEBOUNCE_SECONDS = 1.0

type FileVersion = tuple[int, int]  # a file's ctime in nanoseconds, and its size


class WatchedDirectory:
    def __init__(self, path: Path, state_path: Path) -> None:
        """Read the processed file versions from `state_path`, so that a restart does not load them again."""
        self.path = path
        self._state_path = state_path
        self._processed_versions: dict[str, FileVersion] = {}
        self._pending_files: dict[str, tuple[FileVersion, float]] = {}
        self._stable_versions: dict[str, FileVersion] = {}
        try:
            self._processed_versions = {
                name: (change_time, size)
                for name, (change_time, size) in json.loads(state_path.read_bytes())["taken"].items()
            }
        except FileNotFoundError:
            pass
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise FusionError(
                f"{state_path} is damaged; delete it, and every file in {path} is loaded again"
            ) from error

    @property
    def has_new_files(self) -> bool:
        """Whether the last scan found an unprocessed file."""
        return bool(self._pending_files)

    def scan_versions(self) -> dict[str, FileVersion]:
        """Return the version of each file by its object name, oldest first."""
        versions = {}
        for path in self.path.rglob("*"):
            name = path.relative_to(self.path).as_posix()
            # rsync and editors write to a hidden name, and then rename.
            if is_upload(name) and not path.name.startswith(".") and (version := _read_version(path)):
                versions[name] = version
        return dict(sorted(versions.items(), key=lambda item: item[1]))

    def iter_new_files(self, now: float) -> Iterator[tuple[str, FileVersion]]:
        """Yield each unprocessed file that has not changed for the debounce period."""
        previous_files = self._pending_files
        self._pending_files = {
            name: previous_files[name]
            if name in previous_files and previous_files[name][0] == version
            else (version, now)
            for name, version in self.scan_versions().items()
            if self._processed_versions.get(name) != version
        }
        self._stable_versions = {
            name: version
            for name, (version, first_seen_time) in self._pending_files.items()
            if now - first_seen_time
            >= (MID_LINE_DEBOUNCE_SECONDS if _has_incomplete_last_line(self.path / name) else DEBOUNCE_SECONDS)
        }
        yield from self._stable_versions.items()

    def copy_version(self, name: str, version: FileVersion, output_directory: Path) -> Path | None:
        """Copy `version` of the file into `output_directory` and return the copy, or None if it is still being
        written.
        """
        path, copy_path = self.path / name, output_directory / name
        if version not in (self._processed_versions.get(name), self._stable_versions.get(name)) or _is_open_for_writing(
            path
        ):
            return None
        copy_path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            shutil.copyfile(path, copy_path)
        return copy_path if _read_version(path) == version else None

    def mark_processed(self, name: str, version: FileVersion) -> None:
        self._processed_versions[name] = version
        temporary_path = self._state_path.with_suffix(".tmp")
        temporary_path.write_text(json.dumps({"version": 1, "taken": self._processed_versions}), encoding="utf-8")
        temporary_path.replace(self._state_path)


def _read_version(path: Path) -> FileVersion | None:
    with suppress(OSError):
        status = path.stat()
        if path.is_file():
            # Unlike mtime, ctime is not preserved by a copy or a move.
            return status.st_ctime_ns, status.st_size
    return None


def _has_incomplete_last_line(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() != b"\n"
    return True


def _is_open_for_writing(path: Path) -> bool:
    if sys.platform == "linux":
        try:
            with path.open("rb") as file:
                # The kernel grants a read lease only on a file with no writer. The default signal, SIGIO, would
                # terminate the process.
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            return False
        except BlockingIOError:
            return True
        except OSError:
            pass  # another user's file, or a file system with no leases
    if lsof_path := shutil.which("lsof"):
        access_modes = subprocess.run(
            [lsof_path, "-F", "a", "--", path], capture_output=True, check=False
        ).stdout.split()
        return b"aw" in access_modes or b"au" in access_modes
    return False
