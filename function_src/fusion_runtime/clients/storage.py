"""The Cloud Storage client. Only writes have a precondition; no read or delete relies on one."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, BinaryIO

from google.api_core.exceptions import NotFound, PreconditionFailed
from google.auth.credentials import Credentials
from google.cloud.storage import Client
from google.cloud.storage.exceptions import DataCorruption, InvalidResponse
from google.cloud.storage.retry import DEFAULT_RETRY

from fusion_runtime.clients.errors import translate_service_errors

PAGE_SIZE = 1000
_CHUNK_BYTES = 8 * 2**20
_METADATA_KEY = "fusion"
_RETRY = DEFAULT_RETRY.with_timeout(30)


@dataclass(frozen=True)
class StoredObject:
    name: str
    generation: int
    created_micros: int
    inline_text: str = ""  # a small object's text, copied into its metadata so that a listing includes it
    size_bytes: int = 0


def to_epoch_micros(created_at: datetime) -> int:
    """Convert `created_at`, truncated to milliseconds so that an event and a listing give the same upload id."""
    return (created_at - datetime.fromtimestamp(0, UTC)) // timedelta(milliseconds=1) * 1000


class StorageClient:
    def __init__(self, project: str, credentials: Credentials) -> None:
        self._client = Client(project=project, credentials=credentials)

    def read_text(self, bucket: str, name: str) -> tuple[str, int] | None:
        """Return the object's text and generation, or None if it does not exist."""
        blob = self._client.bucket(bucket).blob(name)
        with _translate_errors(), suppress(NotFound):
            return blob.download_as_bytes(retry=_RETRY).decode(), int(blob.generation)
        return None

    def write_text(
        self, bucket: str, name: str, text: str, *, generation: int = 0, copy_to_metadata: bool = False
    ) -> bool:
        """Write `text` if the object is at `generation`, where 0 means absent.

        Return False if the precondition fails.
        """
        blob = self._client.bucket(bucket).blob(name)
        if copy_to_metadata:
            blob.metadata = {_METADATA_KEY: text}
        with _translate_errors(), suppress(PreconditionFailed):
            blob.upload_from_string(text, "application/json", if_generation_match=generation, retry=_RETRY)
            return True
        return False

    def delete_object(self, bucket: str, name: str, generation: int | None = None) -> None:
        with _translate_errors(), suppress(NotFound):
            self._client.bucket(bucket).delete_blob(name, generation=generation, retry=_RETRY)

    def copy_object(self, bucket: str, name: str, generation: int, new_bucket: str, new_name: str) -> None:
        """Copy an object on the server. Within one location and storage class, no bytes are transferred."""
        source = self._client.bucket(bucket).blob(name, generation=generation)
        destination, rewrite_token = self._client.bucket(new_bucket).blob(new_name), None
        with _translate_errors():
            while rewrite_token := destination.rewrite(source, token=rewrite_token, retry=_RETRY)[0]:
                pass

    def find_object(self, bucket: str, name: str, generation: int | None = None) -> StoredObject | None:
        with _translate_errors():
            blob = self._client.bucket(bucket).get_blob(name, generation=generation, retry=_RETRY)
        return _to_stored_object(blob) if blob else None

    def list_objects(self, bucket: str, prefix: str, start_offset: str | None = None) -> list[StoredObject]:
        """List the live objects in name order, from `start_offset` on."""
        with _translate_errors():
            blobs = self._client.list_blobs(bucket, prefix=prefix, start_offset=start_offset, retry=_RETRY)
            return [_to_stored_object(blob) for blob in blobs]

    def list_prefixes(self, bucket: str, prefix: str) -> list[str]:
        with _translate_errors():
            pages = self._client.list_blobs(bucket, prefix=prefix, delimiter="/", retry=_RETRY).pages
            return [child_prefix[len(prefix) : -1] for page in pages for child_prefix in page.prefixes]

    def list_versions_page(self, bucket: str, page_token: str) -> tuple[list[StoredObject], str]:
        """Return one page of the bucket, noncurrent versions included, and the next page's token or an empty string."""
        with _translate_errors():
            # Emulators require the lowercase string.
            blobs = self._client.list_blobs(
                bucket, versions="true", page_size=PAGE_SIZE, page_token=page_token or None, retry=_RETRY
            )
            return [_to_stored_object(blob) for blob in next(blobs.pages)], blobs.next_page_token or ""

    @contextmanager
    def open_reader(self, bucket: str, name: str, generation: int) -> Iterator[BinaryIO]:
        blob = self._client.bucket(bucket).blob(name, generation=generation)
        # Download raw bytes, because Cloud Storage ignores ranges when it decompresses a gzip-encoded object.
        with _translate_errors(), blob.open("rb", chunk_size=_CHUNK_BYTES, raw_download=True, retry=_RETRY) as stream:
            yield stream

    @contextmanager
    def open_writer(self, bucket: str, name: str) -> Iterator[BinaryIO]:
        """Open a new object for writing. It is created atomically when the stream closes."""
        blob = self._client.bucket(bucket).blob(name)
        with _translate_errors(), blob.open("wb", chunk_size=_CHUNK_BYTES, ignore_flush=True, retry=_RETRY) as stream:
            yield stream


def _translate_errors() -> AbstractContextManager[None]:
    return translate_service_errors("Cloud Storage", InvalidResponse, DataCorruption)


def _to_stored_object(blob: Any) -> StoredObject:
    inline_text = (blob.metadata or {}).get(_METADATA_KEY, "")
    return StoredObject(
        blob.name, int(blob.generation), to_epoch_micros(blob.time_created), inline_text, blob.size or 0
    )
