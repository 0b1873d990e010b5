"""The configuration of one pipeline, as the function reads it from the manifest."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Literal

from fusion_runtime.contract.serialization import stored_as
from fusion_runtime.contract.staged_schema import FileLayout


class RunnerName(StrEnum):
    DATA_FUSION = "datafusion"
    DATAPREP = "dataprep"


@dataclass(frozen=True)
class IngestSource:
    """A source that the function ingests.

    `location` is a pattern of names in the upload bucket for `upload`, a gs:// URI or pattern for `file`, and a
    spreadsheet id for `sheet`. In a pattern, `*` and `?` do not match `/`, and `**` does. `direct` is like `file`, but
    its objects are copied without parsing, and only for a pipeline that appends.
    """

    name: Annotated[str, stored_as("source")]
    kind: Literal["upload", "file", "sheet", "direct"]
    location: str
    file_schema: Annotated[FileLayout, stored_as("layout")]
    tab: str = ""  # of a sheet; the first if empty


@dataclass(frozen=True)
class PipelineConfig:
    name: Annotated[str, stored_as("pipeline")]
    # The primary source is first. It is the upload source if there is one; a pipeline has at most one.
    sources: Annotated[tuple[IngestSource, ...], stored_as("intakes")] = ()
    # `newest`: every sink replaces. `all`: queued files share a run. `each`: one run per file, oldest first, because
    # the result would depend on which files share a batch.
    batching: Literal["newest", "all", "each"] = "newest"
    appends: bool = False  # some sink adds rows, so the same content must not load twice
    replaces: bool = False  # some sink replaces, so a correction reloads the whole file
    upserts: bool = False
    can_rebuild: bool = True  # no other pipeline or owner has rows in its tables
    publishes: bool = True  # false for raw stages and Dataprep, where only the run's status is known
    # If true, a run that fails after publishing must be repeated.
    has_post_publish_steps: Annotated[bool, stored_as("acts_after_publish")] = False
    # If true, each run of a batch replaces the contents of the batch's output directories.
    writes_directories: Annotated[bool, stored_as("writes_folders")] = False
    arguments: tuple[tuple[str, str], ...] = ()  # defaults of the spec's own runtime arguments
    # The arguments that raw stages use and that have no default in the spec.
    undeclared_arguments: Annotated[tuple[str, ...], stored_as("open_arguments")] = ()
    schedule: str = ""  # five cron fields, evaluated by the tick
    time_zone: str = "UTC"
    after: tuple[str, ...] = ()
    timeout_seconds: int = 7200
    max_attempts: int = 3
    expect_upload_seconds: int = 0
    dataprep_recipe: int = 0  # if set, Dataprep reads the upload unstaged, with batching `each`
    has_sensitive: bool = False  # some column is masked wherever cells are displayed

    @property
    def runner(self) -> RunnerName:
        return RunnerName.DATAPREP if self.dataprep_recipe else RunnerName.DATA_FUSION

    @property
    def skips_duplicates(self) -> bool:
        """Whether already loaded content changes no table. A sink that overwrites must load it again."""
        return self.appends and not self.replaces and not self.upserts

    @property
    def argument_defaults(self) -> dict[str, str | None]:
        """The arguments that a run accepts, each with its default or None."""
        return {**dict.fromkeys(self.undeclared_arguments), **dict(self.arguments)}
