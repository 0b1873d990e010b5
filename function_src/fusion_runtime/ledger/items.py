"""Queued items and their results. Each object is written once and never modified."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Annotated

from fusion_runtime.contract.serialization import stored_as
from fusion_runtime.contract.staged_schema import UPLOAD_ID_LENGTH, build_upload_id
lazy from fusion_runtime.clients.storage import StoredObject


class QueueItemKind(StrEnum):
    UPLOAD = "upload"
    CORRECTION = "correction"  # corrected rejects of one upload
    REQUEST = "request"  # a run without a new file: scheduled, manual or triggered by `after`
    REBUILD = "rebuild"


class ItemStatus(StrEnum):
    LOADED = "loaded"
    DUPLICATE = "duplicate"  # the same content is already loaded
    SUPERSEDED = "superseded"  # a newer file replaced it
    REFUSED = "refused"  # it is invalid, so no run was started
    FAILED = "failed"
    UNKNOWN = "unknown"  # Dataprep did not respond to the start request
    SKIPPED = "skipped"  # a request that had no input
    EXPANDED = "expanded"  # a correction file or a rebuild, which was replaced by other items


class ErrorCode(StrEnum):
    """The failures that code must distinguish, so that it never parses a message."""

    POST_PUBLISH_FAILED = "post_publish_failed"  # the load committed, and a later step did not succeed


# Results that 0.2.0 stored have no error code, and their message starts with this.
_LEGACY_POST_PUBLISH_MESSAGE = "its tables are loaded, but a step after that did not finish"
UNSUCCESSFUL_STATUSES = (ItemStatus.REFUSED, ItemStatus.FAILED, ItemStatus.UNKNOWN)


@dataclass(frozen=True)
class ObjectVersion:
    """One generation of an object."""

    bucket: str
    name: str
    generation: int
    created_micros: Annotated[int, stored_as("created")]

    @staticmethod
    def from_stored_object(bucket: str, stored_object: StoredObject) -> ObjectVersion:
        return ObjectVersion(bucket, stored_object.name, stored_object.generation, stored_object.created_micros)

    @property
    def id(self) -> str:
        return build_upload_id(self.created_micros, f"{self.bucket}/{self.name}#{self.generation}")


@dataclass(frozen=True)
class StagedFile:
    """A Parquet object in the state bucket."""

    object_name: Annotated[str, stored_as("name")]
    schema_fingerprint: Annotated[str, stored_as("layout")]
    record_count: Annotated[int, stored_as("records")]
    digest: str
    warning: Annotated[str, stored_as("note")] = ""  # describes the rows that ingestion skipped
    legacy_digests: Annotated[str, stored_as("byte_digest")] = ""  # as in `BatchFile`
    absent_column_indexes: Annotated[tuple[int, ...], stored_as("absent_fields")] = ()

    @property
    def digests(self) -> set[str]:
        """The digests under which a load of this content may be recorded."""
        return {self.digest, *filter(None, self.legacy_digests.split("."))}


@dataclass(frozen=True)
class QueueItem:
    pipeline: str
    id: str
    kind: QueueItemKind
    retry_number: Annotated[int, stored_as("round")] = 0  # incremented by each retry or rebuild
    object_version: Annotated[ObjectVersion | None, stored_as("origin")] = None
    staged_file: Annotated[StagedFile | None, stored_as("staged")] = None
    reason: str = ""  # of a request
    arguments: dict[str, str] = field(default_factory=dict)
    # Identifies the source's files that exceeded the reject threshold.
    excluded_digest_prefixes: Annotated[tuple[str, ...], stored_as("left_out")] = ()
    # Describes the rows that ingestion skipped, in every file that its run reads for it.
    warning: Annotated[str, stored_as("note")] = ""
    allow_shrink: bool = False  # exempts its load from `max_shrink`
    rebuild_epoch: int = 0  # of the rebuild that queued it; with kind REBUILD, it marks the switch
    # For a request: the committed batch whose post-publish steps it completes.
    repeated_batch_id: Annotated[str, stored_as("repeats_batch")] = ""

    @property
    def key(self) -> str:
        return f"{self.id}.{self.retry_number}"

    @property
    def sort_key(self) -> tuple[str, int]:
        return self.id, self.retry_number

    @property
    def upload_id(self) -> str:
        """The id of this upload, or of the upload that this corrects."""
        return self.id[:UPLOAD_ID_LENGTH]

    @property
    def created_at(self) -> float:
        """The creation time of the object or the request, in epoch seconds."""
        return (self.object_version.created_micros if self.object_version else int(self.id.partition("-")[0])) / 1e6

    @property
    def label(self) -> str:
        return self.object_version.name if self.object_version else self.reason

    def create_retry(self) -> QueueItem:
        return replace(self, retry_number=self.retry_number + 1, staged_file=None, warning="", rebuild_epoch=0)


@dataclass(frozen=True)
class ItemResult:
    item: QueueItem
    status: Annotated[ItemStatus, stored_as("fate")]
    finalized_at: Annotated[float, stored_as("at")]
    message: Annotated[str, stored_as("cause")] = ""
    attempt_id: Annotated[str, stored_as("attempt")] = ""
    record_count: Annotated[int | None, stored_as("records")] = None
    rejected_count: Annotated[int | None, stored_as("rejected")] = None
    error_code: ErrorCode | None = None

    @property
    def has_pending_steps(self) -> bool:
        return self.error_code is ErrorCode.POST_PUBLISH_FAILED or self.message.startswith(_LEGACY_POST_PUBLISH_MESSAGE)

    @property
    def batch_id(self) -> str:
        return self.attempt_id.rpartition("_")[0]

    def create_retry(self) -> QueueItem:
        """Create the item's retry.

        A request with pending steps repeats its batch, since a new one would append twice.
        """
        item = self.item.create_retry()
        if self.has_pending_steps and not item.object_version:
            return replace(item, kind=QueueItemKind.REQUEST, repeated_batch_id=item.repeated_batch_id or self.batch_id)
        return item


@dataclass(frozen=True)
class RunRecord:
    pipeline: str
    attempt_id: Annotated[str, stored_as("attempt")]
    run_id: Annotated[str, stored_as("run")]  # empty if the runner never reported a run
    status: str
    started_at: float
    ended_at: float
    item_count: Annotated[int, stored_as("files")]


def create_upload_item(pipeline_name: str, version: ObjectVersion) -> QueueItem:
    return QueueItem(pipeline_name, version.id, QueueItemKind.UPLOAD, object_version=version)


def create_request_item(
    pipeline_name: str, requested_at: float, reason: str, arguments: dict[str, str] | None = None
) -> QueueItem:
    """Create a request. The same `requested_at` and `reason` give the same id, so a repeated request runs once."""
    return QueueItem(
        pipeline_name,
        build_upload_id(int(requested_at * 1e6), reason),
        QueueItemKind.REQUEST,
        reason=reason,
        arguments=arguments or {},
    )
