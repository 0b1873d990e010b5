"""Checksummed copies of uploads. The checksum prevents a correction from loading a corrupt copy as the whole file."""

import json
import shutil
import zlib
from contextlib import suppress
from pathlib import Path

from fusion_runtime.ingest.limits import InvalidFileError

_MANIFEST_NAME = ".fusion-copy.json"
CORRUPT_COPY_MESSAGE = (
    "the workspace's copy of the upload that it corrects is missing or damaged; correct the original file and run "
    "that, with --fresh if the pipeline appends"
)


def write_copy(source: Path, directory: Path) -> None:
    copy_path = shutil.copyfile(source, directory / source.name)
    (directory / _MANIFEST_NAME).write_text(json.dumps({"name": copy_path.name, "crc32": _compute_checksum(copy_path)}))


def find_copy(directory: Path) -> Path:
    """Return the path of the verified copy in `directory`.

    Releases up to 0.2.0 wrote no manifest, so their copy is the only visible file.
    """
    with suppress(OSError, ValueError, LookupError, TypeError):
        if not (directory / _MANIFEST_NAME).exists():
            [copy_path] = (path for path in directory.iterdir() if path.name[0] != "." and path.name != "Thumbs.db")
            return copy_path
        manifest = json.loads((directory / _MANIFEST_NAME).read_bytes())
        if _compute_checksum(copy_path := directory / Path(manifest["name"]).name) == manifest["crc32"]:
            return copy_path
    raise InvalidFileError(CORRUPT_COPY_MESSAGE)


def _compute_checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum
