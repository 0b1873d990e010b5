"""The parts of an .xlsx archive, located through its relationships and read within the size limits."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO
from urllib.parse import unquote
from xml.etree import ElementTree

from fusion_runtime.ingest.limits import (
    MAX_COMPRESSION_RATIO,
    MAX_WORKBOOK_BYTES,
    MIB,
    InvalidFileError,
    build_size_error,
)

_MAX_METADATA_TAGS = 500_000
_MAX_SHEETS = 1000
_CELL_START = re.compile(rb"<(?:\w++:)?(?:c|row)[\s>/]")


@dataclass(frozen=True)
class SheetPart:
    name: str
    is_visible: bool
    path: str


@dataclass(frozen=True)
class _Relationship:
    type: str  # the last segment of its URI, which Strict and Transitional files share
    path: str


class WorkbookPackage:
    def __init__(self, file: BinaryIO) -> None:
        self._archive = zipfile.ZipFile(file)
        self._entries = {_normalize_path(entry.filename): entry for entry in self._archive.infolist()}
        self._byte_count = 0
        path = next(iter(self._find_related_paths("", "officeDocument")), "xl/workbook.xml")
        if (
            path not in self._entries
            or path.endswith(".bin")
            or not (root := self._parse_part(path)).tag.endswith("workbook")
        ):
            raise InvalidFileError(
                "the file is a zip archive but not an .xlsx workbook; save it as .xlsx, or upload the CSV"
            )
        self._workbook_path = path
        self.is_1904_based = _has_flag(root, "workbookPr", "date1904")
        self.needs_calculation = _has_flag(root, "calcPr", "fullCalcOnLoad")
        relationships = self._read_relationships(path)
        self.sheets = []
        for sheet in root.iterfind("{*}sheets/{*}sheet"):
            identifier = next((value for key, value in sheet.items() if key.endswith("}id")), "")
            if identifier and (target := relationships[identifier]).type == "worksheet":
                is_visible = sheet.get("state", "visible") == "visible"
                self.sheets.append(SheetPart(sheet.attrib["name"], is_visible, target.path))
        if len(self.sheets) > _MAX_SHEETS:
            raise InvalidFileError(f"the workbook has over {_MAX_SHEETS:,} sheets, which is the limit")

    def read_part(self, path: str) -> bytes:
        entry = self._entries[path]
        self._byte_count += entry.file_size
        if self._byte_count > MAX_WORKBOOK_BYTES:
            raise build_size_error("the uncompressed workbook", MAX_WORKBOOK_BYTES)
        if entry.file_size > max(MIB, entry.compress_size * MAX_COMPRESSION_RATIO):
            raise InvalidFileError(
                f"the workbook decompresses to over {MAX_COMPRESSION_RATIO} times its size; save it as CSV"
            )
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile("a workbook's parts are stored or deflated")
        with self._archive.open(entry) as part:
            return part.read(entry.file_size + 1)  # the declared size bounds the decompression

    def read_shared_part(self, name: str) -> bytes:
        """Return the workbook's `styles` or `sharedStrings` part, or empty bytes if there is none."""
        default_path = posixpath.join(posixpath.dirname(self._workbook_path), f"{name.lower()}.xml")
        paths = [*self._find_related_paths(self._workbook_path, name), default_path]
        return next((self.read_part(path) for path in paths if path in self._entries), b"")

    def read_tables(self, sheet: SheetPart) -> list[dict[str, str]]:
        """Return the attributes of each Excel table, such as `ref` and `totalsRowCount`."""
        paths = [path for path in self._find_related_paths(sheet.path, "table") if path in self._entries]
        return [self._parse_part(path).attrib for path in paths]

    def _parse_part(self, path: str) -> ElementTree.Element:
        return parse_metadata(self.read_part(path))

    def _find_related_paths(self, source_path: str, relationship_type: str) -> list[str]:
        return [
            relationship.path
            for relationship in self._read_relationships(source_path).values()
            if relationship.type == relationship_type
        ]

    def _read_relationships(self, source_path: str) -> dict[str, _Relationship]:
        directory, name = posixpath.split(source_path)
        path = posixpath.join(directory, "_rels", f"{name}.rels")
        if path not in self._entries:
            return {}
        return {
            element.attrib["Id"]: _Relationship(
                element.get("Type", "").rpartition("/")[2], self._resolve_target(directory, element.get("Target", ""))
            )
            for element in self._parse_part(path).iterfind("{*}Relationship")
        }

    def _resolve_target(self, directory: str, target: str) -> str:
        path = _normalize_path(posixpath.join(directory, target.replace("\\", "/")))
        return path if path in self._entries else _normalize_path(target)  # some writers omit the leading slash


def parse_metadata(xml: bytes) -> ElementTree.Element:
    if xml.count(b"<") > _MAX_METADATA_TAGS:
        raise InvalidFileError(f"the workbook has over {_MAX_METADATA_TAGS:,} tags of styles or names; save it as CSV")
    if b"<!ENTITY" in xml.replace(b"\0", b""):
        raise ValueError("a workbook declares no XML entities")
    return ElementTree.fromstring(xml)


def split_sheet(xml: bytes) -> Iterator[bytes]:
    """Split `xml` at cell boundaries, so that a regex over each part keeps few matches in memory."""
    start = 0
    while start < len(xml):
        boundary = _CELL_START.search(xml, start + MIB)
        end = boundary.start() if boundary else len(xml)
        yield xml[start:end]
        start = end


def _normalize_path(path: str) -> str:
    return posixpath.normpath(unquote(path).replace("\\", "/")).lstrip("/").lower()


def _has_flag(root: ElementTree.Element, tag: str, attribute: str) -> bool:
    return any(element.get(attribute) in ("1", "true") for element in root.iterfind(f"{{*}}{tag}"))
