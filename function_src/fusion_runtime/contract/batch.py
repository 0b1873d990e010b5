"""The inputs that dispatch passes to the publishing transaction, and the outcomes that it records."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Literal

from fusion_runtime.contract.serialization import stored_as

# Tables of the stack's control dataset. Every pipeline only appends to them, so no two pipelines conflict.
LOADS_TABLE = "loads"  # pipeline, batch, attempt, epoch, newest, outcome, loaded, rejected, finished_at, is_shadow
LOAD_FILES_TABLE = (
    "load_files"  # pipeline, batch, attempt, epoch, upload, digest, outcome, records, rejected, finished_at
)
REJECTS_TABLE = "rejects"  # pipeline, attempt, stage, upload, file, record, rule, cells (a JSON object), finished_at

ARGUMENT_PREFIX = "fusion."
PUBLISH_ERROR_PREFIX = "Nothing was published: "  # the transaction raises this, followed by the `Outcome` value


class BatchArgument(StrEnum):
    """The runtime arguments that describe a batch. Deployed pipelines refer to them by these names."""

    BATCH = "fusion.batch"
    ATTEMPT = "fusion.attempt"
    FILES = "fusion.files"
    NEWEST = "fusion.newest"
    DAY = "fusion.day"
    EPOCH = "fusion.epoch"
    TARGET = "fusion.target"
    ALLOW_SHRINK = "fusion.allow_shrink"

    @property
    def macro(self) -> str:
        """The CDAP macro that expands to the argument's value."""
        return f"${{{self}}}"


class Outcome(StrEnum):
    """The result of publishing, for a batch and for each of its files. Only `LOADED` changes a user's table."""

    LOADED = "loaded"
    ALREADY_LOADED = "already_loaded"  # this batch, this upload or the same content is loaded
    SUPERSEDED = "superseded"  # a newer replacement or a rebuild is loaded
    OVER_BUDGET = "over_budget"  # too many rejects; the run fails
    TOO_FEW_ROWS = "too_few_rows"  # a replacement has fewer rows than `min_rows`; the run fails
    OVER_MAX_SHRINK = "over_max_shrink"  # a replacement would remove too many of the table's rows; the run fails
    EMPTY_LOOKUP = "empty_lookup"  # a side input of an inner join has no rows; the run fails
    # the write exceeds BigQuery's partition limits; the run fails
    TOO_MANY_PARTITIONS = "too_many_partitions"
    AMBIGUOUS_KEY = "ambiguous_key"  # an upsert has different, unordered rows for one key; the run fails
    HELD_BACK = "held_back"  # a valid file in a batch that another file stopped; it is dispatched again


FAILED_OUTCOMES = (
    Outcome.OVER_BUDGET,
    Outcome.TOO_FEW_ROWS,
    Outcome.OVER_MAX_SHRINK,
    Outcome.EMPTY_LOOKUP,
    Outcome.TOO_MANY_PARTITIONS,
    Outcome.AMBIGUOUS_KEY,
)

# The failures that the batch's own files cause.
INVALID_DATA_OUTCOMES = frozenset(FAILED_OUTCOMES) - {Outcome.EMPTY_LOOKUP}

# BigQuery's limits.
MAX_JOB_PARTITIONS = 4000
MAX_TABLE_PARTITIONS = 10_000


@dataclass(frozen=True)
class BatchFile:
    upload_id: Annotated[str, stored_as("upload")]
    record_count: Annotated[int, stored_as("records")]
    # The hex digest of a primary source's content. Empty for a side input, which every run reads.
    digest: str = ""
    # Up to two more digests, joined by `.`, under which 0.2.0 may have recorded this content.
    legacy_digests: Annotated[str, stored_as("byte_digest")] = ""
    # The indexes of the optional columns that the file lacks.
    absent_column_indexes: Annotated[tuple[int, ...], stored_as("absent_fields")] = ()

    @property
    def is_primary(self) -> bool:
        return bool(self.digest)

    def serialize(self) -> str:
        absent_indexes = "".join(f".{index}." for index in self.absent_column_indexes)
        return f"{self.upload_id}:{self.record_count}:{self.digest}:{self.legacy_digests}:{absent_indexes}"


@dataclass(frozen=True)
class Batch:
    id: str  # [a-z0-9_]+, the same for every attempt
    files: tuple[BatchFile, ...]
    # Orders replacements. A newly generated id if the batch has no upload.
    newest_upload_id: Annotated[str, stored_as("newest")]
    day: str  # yyyy-mm-dd; names the directory of a file sink
    epoch: int = 0  # the first load of a higher epoch truncates the pipeline's tables
    # `live` writes the tables. A rebuild writes `shadow` tables, and its last, empty batch is the `switch`.
    target: Literal["live", "shadow", "switch"] = "live"
    allow_shrink: bool = False  # exempts the batch from `max_shrink`

    def build_arguments(self, attempt_id: str) -> dict[str, str]:
        """Build the runtime arguments, except the staged paths. `attempt_id` is [a-z0-9_]+ and names staging tables."""
        return {
            BatchArgument.BATCH: self.id,
            BatchArgument.ATTEMPT: attempt_id,
            # CDAP may drop an empty argument, so an empty list is encoded as a dash.
            BatchArgument.FILES: ",".join(file.serialize() for file in self.files) or "-",
            BatchArgument.NEWEST: self.newest_upload_id,
            BatchArgument.DAY: self.day,
            BatchArgument.EPOCH: str(self.epoch),
            BatchArgument.TARGET: self.target,
            BatchArgument.ALLOW_SHRINK: str(self.allow_shrink).lower(),
        }
