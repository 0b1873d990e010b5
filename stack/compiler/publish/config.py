"""The inputs from which a pipeline's publishing script is generated."""

from dataclasses import dataclass
from string.templatelib import Template

from fusion_runtime.contract.batch import Outcome
from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.contract.staged_schema import RECORD_COLUMN, UPLOAD_COLUMN
from stack.compiler.models import CompileTarget, TableName, TableRequirement
from stack.compiler.publish.control_tables import (
    build_claim_table,
    build_history_tables,
    build_keys_table,
    build_shared_claim_table,
)
from stack.compiler.stages.error_edges import StagedRejects
from stack.compiler.stages.sinks import TableOutput
from stack.spec.pipeline import RejectThreshold


@dataclass(frozen=True)
class PublishConfig:
    pipeline_config: PipelineConfig
    target: CompileTarget
    reject_threshold: RejectThreshold
    table_outputs: list[TableOutput]
    rejects: list[StagedRejects]
    row_count_tables: list[TableName]  # of the sources that ingestion has not counted
    lookup_count_tables: list[TableName]  # of the side inputs of inner joins
    shares_tables: bool

    @property
    def pipeline(self) -> str:
        return self.pipeline_config.name

    @property
    def upsert_outputs(self) -> list[TableOutput]:
        return [output for output in self.table_outputs if output.sink.mode == "upsert"]

    @property
    def claim_tables(self) -> list[TableRequirement]:
        """The tables that the transaction updates first, so that concurrent attempts conflict."""
        shared_tables = (
            build_shared_claim_table(self.target, output.table) for output in self.upsert_outputs if self.shares_tables
        )
        return [build_claim_table(self.target, self.pipeline), *shared_tables]

    @property
    def keys_table(self) -> TableRequirement:
        return build_keys_table(self.target, self.pipeline)

    @property
    def from_loads(self) -> Template:
        """The FROM and WHERE clauses that select the pipeline's attempts."""
        return t"FROM {build_history_tables(self.target)[0].name} WHERE pipeline = {self.pipeline}"

    @property
    def from_loaded_files(self) -> Template:
        """The FROM and WHERE clauses that select the pipeline's loaded files."""
        table = build_history_tables(self.target)[1].name
        return t"FROM {table} WHERE pipeline = {self.pipeline} AND outcome = {Outcome.LOADED}"

    def build_new_rows_filter(self, output: TableOutput) -> Template:
        """Build the WHERE clause that excludes duplicate content from an append beside a sink that overwrites.

        Rows that belong to no single file, such as totals, are appended if any of the batch's files is new.
        """
        if output.sink.mode != "append" or not self.pipeline_config.appends or self.pipeline_config.skips_duplicates:
            return t""
        clause = t" WHERE EXISTS (SELECT 1 FROM fusion_files WHERE digest != '' AND NOT is_duplicate)"
        if output.has_lineage:
            clause += (
                t"\n  AND COALESCE({UPLOAD_COLUMN:sql}, '') NOT IN (SELECT upload FROM fusion_files WHERE is_duplicate)"
                t"\n  AND {_build_first_copy_condition(output)}"
            )
        return clause


def _build_first_copy_condition(output: TableOutput) -> Template:
    """Build the condition that no older file of the batch with the same digest has staged the row's record.

    It compares records and not files, because `deduplicate` with `keep` may select a record from any identical file.
    """
    record_id = t"CONCAT({UPLOAD_COLUMN:sql}, ':', CAST({RECORD_COLUMN:sql} AS STRING))"
    return t"""COALESCE({record_id}, '') NOT IN (
    SELECT {record_id} FROM (SELECT {[UPLOAD_COLUMN, RECORD_COLUMN]:sql} FROM {output.staging_table})
    JOIN fusion_files ON upload = {UPLOAD_COLUMN:sql}
    WHERE digest IN (SELECT digest FROM fusion_files WHERE digest != '' GROUP BY digest HAVING COUNT(*) > 1)
    QUALIFY RANK() OVER (PARTITION BY digest, {RECORD_COLUMN:sql} ORDER BY upload) > 1
  )"""
