"""The queries of the control tables. These tables, not a run's status, are the source of truth for a load.

The SQL is valid on both BigQuery and DuckDB, so a local run needs no translation.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from string.templatelib import Template
from typing import Any, Self

from fusion_runtime.contract.batch import FAILED_OUTCOMES, LOAD_FILES_TABLE, LOADS_TABLE, REJECTS_TABLE, Outcome
from fusion_runtime.contract.manifest import Manifest
from fusion_runtime.contract.staged_schema import UPLOAD_ID_LENGTH
from fusion_runtime.sql import quote_bigquery_identifier, render_bigquery

type QueryFunction = Callable[[str], Iterable[dict[str, Any]]]
type _Rows = Iterable[tuple[Any, ...]]

_IS_LOADED = t"outcome = {Outcome.LOADED}"


@dataclass(frozen=True)
class FileLoad:
    """A row of `load_files`: the outcome of one file in one attempt."""

    upload_id: str
    batch_id: str
    attempt_id: str
    digest: str
    outcome: Outcome
    record_count: int
    rejected_count: int

    @property
    def is_primary(self) -> bool:
        """Whether the file belongs to the primary source. A side input has no digest."""
        return bool(self.digest)


class LoadHistory:
    """Reads the `loads`, `load_files` and `rejects` tables of one stack or workspace."""

    def __init__(self, execute: Callable[[Template], _Rows], get_table_sql: Callable[[str], str]) -> None:
        """Create a history that runs its queries with `execute`. `get_table_sql` quotes a control table's name."""
        self._execute, self._get_table_sql = execute, get_table_sql

    @classmethod
    def from_bigquery(cls, manifest: Manifest, run_query: QueryFunction) -> Self:
        return cls(
            lambda query: (tuple(row.values()) for row in run_query(render_bigquery(query))),
            lambda table: quote_bigquery_identifier(f"{manifest.project}.{manifest.control_dataset}.{table}"),
        )

    def get_batch_outcome(self, pipeline_name: str, batch_id: str) -> Outcome | None:
        """Return `LOADED` if any attempt loaded the batch, or else the outcome of the last one that published."""
        rows = self._select("outcome", LOADS_TABLE, pipeline_name, t"batch = {batch_id} ORDER BY finished_at")
        outcomes = [Outcome(outcome) for (outcome,) in rows]
        return Outcome.LOADED if Outcome.LOADED in outcomes else next(reversed(outcomes), None)

    def get_attempt_result(self, pipeline_name: str, attempt_id: str) -> tuple[Outcome, int] | None:
        """Return the attempt's outcome and loaded row count, or None if its transaction did not commit."""
        rows = self._select("outcome, loaded", LOADS_TABLE, pipeline_name, t"attempt = {attempt_id}")
        return next(((Outcome(outcome), row_count) for outcome, row_count in rows), None)

    def find_last_evaluated_attempt(self, pipeline_name: str) -> str | None:
        """Return the last attempt that loaded or failed. A duplicate's rejects belong to the attempt before it."""
        outcomes = (Outcome.LOADED, *FAILED_OUTCOMES)
        condition = t"outcome IN ({outcomes}) ORDER BY finished_at DESC LIMIT 1"
        return next(
            (attempt_id for (attempt_id,) in self._select("attempt", LOADS_TABLE, pipeline_name, condition)), None
        )

    def get_live_epoch(self, pipeline_name: str) -> int:
        [(epoch,)] = self._select(
            "MAX(epoch) AS live_epoch", LOADS_TABLE, pipeline_name, t"{_IS_LOADED} AND is_shadow IS NOT TRUE"
        )
        return epoch or 0

    def get_newest_upload_micros(self, pipeline_name: str) -> int:
        """Return the creation time of the newest upload that reached publishing, or 0 if there is none."""
        [(upload_id,)] = self._select("MAX(newest) AS upload_id", LOADS_TABLE, pipeline_name, t"TRUE")
        return int(upload_id.partition("-")[0]) if upload_id else 0

    def get_last_untracked_load_micros(self, pipeline_name: str, epoch: int) -> int:
        """Return the commit time of the last load that recorded no direct object, or 0. Runs on BigQuery only."""
        tracked_batches = self._build_query("batch", LOAD_FILES_TABLE, pipeline_name, t"digest != '' AND records = 0")
        condition = t"{_IS_LOADED} AND epoch = {epoch} AND batch NOT IN ({tracked_batches})"
        [(micros,)] = self._select("UNIX_MICROS(MAX(finished_at)) AS micros", LOADS_TABLE, pipeline_name, condition)
        return micros or 0

    def list_batch_files(self, pipeline_name: str, batch_id: str) -> list[FileLoad]:
        return self._list_files(pipeline_name, t"batch = {batch_id}")

    def list_attempt_files(self, pipeline_name: str, attempt_id: str) -> list[FileLoad]:
        return self._list_files(pipeline_name, t"attempt = {attempt_id}")

    def list_upload_versions(self, pipeline_name: str, upload_id: str) -> list[FileLoad]:
        """List every outcome of an upload and its corrections, in all epochs."""
        return self._list_files(pipeline_name, t"SUBSTR(upload, 1, {UPLOAD_ID_LENGTH}) = {upload_id}")

    def list_loaded_files(self, pipeline_name: str, epoch: int) -> list[FileLoad]:
        return self._list_files(pipeline_name, t"{_IS_LOADED} AND epoch = {epoch}")

    def find_loaded_files(
        self, pipeline_name: str, epoch: int, upload_ids: Iterable[str], digests: Iterable[str] = ()
    ) -> list[FileLoad]:
        """Return the loads in `epoch` that have one of `upload_ids` or one of `digests`, oldest first."""
        # `IN ()` is a syntax error, and NULL matches nothing.
        is_match = t"upload IN ({set(upload_ids) or None}) OR digest IN ({set(digests) or None})"
        return self._list_files(pipeline_name, t"{_IS_LOADED} AND epoch = {epoch} AND ({is_match})")

    def get_loaded_upload_ids(self, pipeline_name: str) -> set[str]:
        """Return the ids of the uploads and corrections that loaded in any epoch."""
        return {upload_id for (upload_id,) in self._select("upload", LOAD_FILES_TABLE, pipeline_name, _IS_LOADED)}

    def find_rejected_records(self, pipeline_name: str, load: FileLoad, record_numbers: Collection[int]) -> set[int]:
        """Return those of `record_numbers` that `load` rejected."""
        condition = t"attempt = {load.attempt_id} AND upload = {load.upload_id} AND record IS NOT NULL"
        rows = self._select("record", REJECTS_TABLE, pipeline_name, condition)
        return {number for (number,) in rows if number in record_numbers}

    def count_rejects(self, pipeline_name: str, attempt_id: str, upload_id: str = "") -> dict[str, int]:
        """Count the attempt's rejects by stage. With `upload_id`, omit those of its other files."""
        condition = t"{_build_reject_filter(attempt_id, upload_id)} GROUP BY stage"
        return dict(self._select("stage, COUNT(*) AS reject_count", REJECTS_TABLE, pipeline_name, condition))

    def iter_rejects(self, pipeline_name: str, attempt_id: str, stage_name: str, upload_id: str = "") -> _Rows:
        """Yield the upload id, file name, record number, rule and cells of each row that the stage rejected."""
        condition = t"{_build_reject_filter(attempt_id, upload_id)} AND stage = {stage_name} ORDER BY upload, record"
        return self._select("upload, file, record, rule, cells", REJECTS_TABLE, pipeline_name, condition)

    def _list_files(self, pipeline_name: str, condition: Template) -> list[FileLoad]:
        columns = "upload, batch, attempt, digest, outcome, records, rejected"
        rows = self._select(columns, LOAD_FILES_TABLE, pipeline_name, t"{condition} ORDER BY finished_at")
        return [
            FileLoad(upload_id, batch_id, attempt_id, digest, Outcome(outcome), *counts)
            for upload_id, batch_id, attempt_id, digest, outcome, *counts in rows
        ]

    def _select(self, columns: str, table: str, pipeline_name: str, clauses: Template) -> _Rows:
        return self._execute(self._build_query(columns, table, pipeline_name, clauses))

    def _build_query(self, columns: str, table: str, pipeline_name: str, clauses: Template) -> Template:
        table_sql = self._get_table_sql(table)
        return t"SELECT {columns:sql} FROM {table_sql:sql} WHERE pipeline = {pipeline_name} AND {clauses}"


def _build_reject_filter(attempt_id: str, upload_id: str) -> Template:
    # A row that was rejected after an aggregation belongs to no upload.
    return t"attempt = {attempt_id}" + (t" AND (upload = {upload_id} OR upload IS NULL)" if upload_id else t"")
