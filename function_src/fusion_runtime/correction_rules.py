"""Decides which records a correction loads, so that no valid row is duplicated or lost. Local runs share it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import takewhile

from fusion_runtime.clients.load_history import FileLoad, LoadHistory
from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.contract.staged_schema import UPLOAD_ID_LENGTH
from fusion_runtime.ingest.corrections import Patch, check_first_upload
from fusion_runtime.ingest.limits import InvalidFileError


@dataclass(frozen=True)
class CorrectionPlan:
    previous_loads: tuple[FileLoad, ...] = ()  # of the upload and its corrections, oldest first
    record_numbers: set[int] | None = None  # the records to load; None for the whole patched upload

    @property
    def is_empty(self) -> bool:
        """Whether every corrected record is loaded already."""
        return self.record_numbers == set()


def check_accepts_corrections(pipeline: PipelineConfig) -> None:
    if not pipeline.publishes:
        raise InvalidFileError(
            "a pipeline with only raw sinks does not record its rejects, so it cannot accept corrections"
        )


def plan_correction(
    pipeline: PipelineConfig,
    history: LoadHistory,
    epoch: int,
    correction_id: str,
    version_ids: Iterable[str],
    get_patch: Callable[[str], Patch],
) -> CorrectionPlan:
    """Plan the load of `correction_id`, or raise `InvalidFileError`.

    `version_ids` are the ids of the original upload and its corrections, and `get_patch` returns a correction's rows.
    """
    # If a second load only overwrites the first, the whole file loads again, since its rows may be summed or ranked.
    if not (pipeline.appends or pipeline.batching == "all"):
        return CorrectionPlan()
    loads = history.find_loaded_files(pipeline.name, epoch, version_ids)
    if pipeline.has_post_publish_steps:
        # A loaded correction runs again for its post-publish steps, which need the rows that it had then.
        loads = list(takewhile(lambda load: load.upload_id != correction_id, loads))
    if not loads:
        return CorrectionPlan()
    if pipeline.replaces:
        raise InvalidFileError(
            "the pipeline both replaces and adds rows, so no correction is valid for all of its sinks"
        )
    first_load, *later_loads = loads
    if pipeline.appends and pipeline.upserts:
        same_content_loads = history.find_loaded_files(pipeline.name, epoch, [], [first_load.digest])
        check_first_upload(first_load.upload_id, same_content_loads[0].upload_id)
    # A record is outstanding if the first load rejected it and no later correction loaded it.
    record_numbers = history.find_rejected_records(pipeline.name, first_load, get_patch(correction_id))
    for load in later_loads:
        if load.upload_id != correction_id[:UPLOAD_ID_LENGTH]:
            rejected_numbers = history.find_rejected_records(pipeline.name, load, record_numbers)
            record_numbers -= get_patch(load.upload_id).keys() - rejected_numbers
    return CorrectionPlan(tuple(loads), record_numbers)
