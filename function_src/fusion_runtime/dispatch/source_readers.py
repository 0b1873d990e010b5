"""Readers of the sources that are read again for every batch: objects in a bucket, and Google Sheets."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Protocol

from fusion_runtime.contract.pipeline_config import IngestSource
from fusion_runtime.dispatch.batch_selection import MAX_BATCH_FILES
from fusion_runtime.dispatch.context import DispatchContext
from fusion_runtime.dispatch.upload_ingestion import open_upload
from fusion_runtime.ingest.limits import DIRECT_MODE_HINT, InvalidFileError
from fusion_runtime.ingest.reader import ingest_rows
from fusion_runtime.ingest.record_batches import IngestedFile
from fusion_runtime.ledger.items import ObjectVersion
from fusion_runtime.routing import get_fixed_prefix, matches_pattern


@dataclass(frozen=True)
class SourceFile:
    """A unit of a source that is staged, deduplicated and rejected as a whole."""

    name: str
    location: str  # for error messages
    open: Callable[[str], AbstractContextManager[IngestedFile]]  # takes the upload id that its rows carry


class SourceReader(Protocol):
    has_independent_files: ClassVar[bool]  # whether an invalid file can be skipped while the others load

    def list_files(self, context: DispatchContext, source: IngestSource) -> list[SourceFile]:
        """List the source's current files, oldest first, or raise `InvalidFileError`."""


class ObjectReader:
    has_independent_files: ClassVar[bool] = True

    def list_files(self, context: DispatchContext, source: IngestSource) -> list[SourceFile]:
        versions = list_objects(context, source.location)
        if len(versions) > MAX_BATCH_FILES:
            raise InvalidFileError(
                f"over {MAX_BATCH_FILES} objects match; make it an `upload` source, or {DIRECT_MODE_HINT}"
            )
        return [
            SourceFile(
                version.name,
                f"gs://{version.bucket}/{version.name}",
                partial(open_upload, context, version, source.file_schema),
            )
            for version in versions
        ]


class SheetReader:
    has_independent_files: ClassVar[bool] = False

    def list_files(self, context: DispatchContext, source: IngestSource) -> list[SourceFile]:
        name = f"sheet {source.location}"

        @contextmanager
        def open_sheet(upload_id: str) -> Iterator[IngestedFile]:
            rows = context.read_sheet(source.location, source.tab)
            yield ingest_rows(rows, layout=source.file_schema, upload_id=upload_id, file_name=name)

        return [SourceFile(name, name, open_sheet)]


SOURCE_READERS: Mapping[str, SourceReader] = {"file": ObjectReader(), "sheet": SheetReader()}


def list_objects(context: DispatchContext, uri: str) -> list[ObjectVersion]:
    """List the live objects that match the name or pattern `uri`, oldest first."""
    bucket, _, pattern = uri.removeprefix("gs://").partition("/")
    if pattern and not pattern.endswith("/") and not {"*", "?"} & set(pattern):
        blobs = [blob] if (blob := context.storage.find_object(bucket, pattern)) else []
    else:
        blobs = [
            blob
            for blob in context.storage.list_objects(bucket, get_fixed_prefix(pattern))
            if matches_pattern(pattern, blob.name)
        ]
    if not blobs:
        raise InvalidFileError("there is no such object")
    blobs.sort(key=lambda blob: (blob.created_micros, blob.name))
    return [ObjectVersion.from_stored_object(bucket, blob) for blob in blobs]
