"""Local batches that may have committed without their post-publish steps. Each has a marker file."""

from dataclasses import dataclass
from pathlib import Path

from fusion_runtime.contract.batch import Batch
from stack.engine.database import Database
from stack.local.publish_results import open_load_history
from stack.local.workspace import Workspace


@dataclass(frozen=True)
class PendingBatches:
    workspace: Workspace
    pipeline_name: str

    @property
    def directory(self) -> Path:
        return self.workspace.directory / "pending" / self.pipeline_name

    def add(self, batch_id: str) -> None:
        """Create the marker of `batch_id`. Call this before publishing, so that it survives a kill after the commit."""
        self.workspace.write_text(self.directory / batch_id, "")

    def remove(self, batch_id: str) -> None:
        (self.directory / batch_id).unlink(missing_ok=True)

    def get_committed_batch_ids(self, database: Database, epoch: int) -> dict[str, str]:
        """Map the digest of each pending batch's primary file to the batch's id."""
        batch_ids = {path.name for path in self.directory.glob("[0-9]*")}
        loads = open_load_history(database).list_loaded_files(self.pipeline_name, epoch) if batch_ids else []
        return {load.digest: load.batch_id for load in loads if load.is_primary and load.batch_id in batch_ids}

    def find_same_content(self, database: Database, batch: Batch) -> str | None:
        batch_ids_by_digest = self.get_committed_batch_ids(database, batch.epoch)
        return next(
            (batch_ids_by_digest[file.digest] for file in batch.files if file.digest in batch_ids_by_digest), None
        )
