"""Temporary directories that a later command deletes if their process is killed."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import gettempdir, mkdtemp

_PREFIX = "fusion-scratch-"


@contextmanager
def create_temporary_directory(parent: Path | None = None) -> Iterator[Path]:
    """Create a directory in `parent`, or else in the system's temporary directory, and delete it on exit.

    It is locked while in use, and the kernel releases the lock however the process ends.
    """
    remove_abandoned_directories(parent)
    while True:
        directory = Path(mkdtemp(prefix=_PREFIX, dir=parent))
        with suppress(FileNotFoundError):
            descriptor = os.open(directory, os.O_RDONLY)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            if directory.exists():  # another command may have deleted it before it was locked
                break
            os.close(descriptor)
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)
        os.close(descriptor)


def remove_abandoned_directories(parent: Path | None = None) -> None:
    for directory in (parent or Path(gettempdir())).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # locked, or deleted concurrently
            descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                if os.fstat(descriptor).st_uid == os.getuid():
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(directory)
            finally:
                os.close(descriptor)
