"""Reads and writes the ledger's objects."""

import math
from collections.abc import Callable
from dataclasses import replace

from fusion_runtime.clients.clock import Clock
from fusion_runtime.clients.errors import ServiceError
from fusion_runtime.clients.storage import StorageClient
from fusion_runtime.contract.serialization import deserialize, serialize
from fusion_runtime.ledger.items import ItemResult, QueueItem, RunRecord
from fusion_runtime.ledger.state import DispatchState, SchedulerState

_STATE_OBJECT_NAMES = {DispatchState: "ledger/lanes.json", SchedulerState: "ledger/ticks.json"}
_MIN_WRITE_INTERVAL_SECONDS = 1.1  # Cloud Storage allows one write per second to an object
_MAX_CONFLICT_COUNT = 50


class Ledger:
    def __init__(self, storage: StorageClient, bucket: str, clock: Clock, deadline: float = math.inf) -> None:
        """Create a ledger whose writes fail from `deadline` on, when another invocation may own this one's batch."""
        self._storage, self._bucket, self._clock, self._deadline = storage, bucket, clock, deadline

    def read_state[State: (DispatchState, SchedulerState)](self, value_type: type[State]) -> State:
        return self._read_with_generation(value_type)[0]

    def update_state[State: (DispatchState, SchedulerState)](
        self, value_type: type[State], update: Callable[[State], State | None]
    ) -> State:
        """Apply `update` to the latest state by compare-and-swap, unless it returns None.

        Return the resulting state.
        """
        for _ in range(_MAX_CONFLICT_COUNT):
            state, generation = self._read_with_generation(value_type)
            new_state = update(state)
            if new_state is None or new_state == state:
                return state
            if (wait_seconds := state.written_at + _MIN_WRITE_INTERVAL_SECONDS - self._clock.now()) > 0:
                self._clock.sleep(min(wait_seconds, _MIN_WRITE_INTERVAL_SECONDS))
            new_state = replace(new_state, written_at=self._clock.now())
            self._check_deadline()
            if self._storage.write_text(
                self._bucket, _STATE_OBJECT_NAMES[value_type], serialize(new_state), generation=generation
            ):
                return new_state
        raise ServiceError("cannot write the ledger: too many concurrent writes")

    def enqueue(self, item: QueueItem) -> bool:
        """Add `item` to the queue. Return False if it is already queued."""
        return self._create_object(f"queue/{item.pipeline}/{item.key}", item)

    def is_queued(self, item: QueueItem) -> bool:
        return self._storage.find_object(self._bucket, f"queue/{item.pipeline}/{item.key}") is not None

    def list_queued(self, pipeline_name: str, *, upload_id: str = "") -> list[QueueItem]:
        """List the queued items, oldest first. One that has a result is left over from a repeated event or a crash."""
        return sorted(
            self._list_values(QueueItem, f"queue/{pipeline_name}/{upload_id}"), key=lambda item: item.sort_key
        )

    def add_pending(self, retry: QueueItem) -> None:
        """Store the retry that would complete a load's post-publish steps, until that retry has a result."""
        self._create_object(f"pending/{retry.pipeline}/{retry.key}", retry)

    def list_pending(self, pipeline_name: str) -> list[QueueItem]:
        return self._list_values(QueueItem, f"pending/{pipeline_name}/")

    def list_queued_pipelines(self) -> list[str]:
        return self._storage.list_prefixes(self._bucket, "queue/")

    def finalize_item(self, result: ItemResult) -> None:
        """Store `result`, and then dequeue its item.

        In that order, an item that a crash leaves is recognized as finalized.
        """
        self._create_object(f"files/{result.item.pipeline}/{result.item.key}", result)
        self._discard_item(result.item)

    def discard_if_finalized(self, item: QueueItem) -> bool:
        """Delete what a crash or a repeated event left of `item` if it has a result, and return whether it has one."""
        if is_finalized := self.find_result(item) is not None:
            self._discard_item(item)
        return is_finalized

    def find_result(self, item: QueueItem) -> ItemResult | None:
        stored_object = self._storage.find_object(self._bucket, f"files/{item.pipeline}/{item.key}")
        return deserialize(ItemResult, stored_object.inline_text) if stored_object else None

    def list_results(self, pipeline_name: str, *, upload_id: str = "", since: float | None = None) -> list[ItemResult]:
        """List results, oldest first: all, those of `upload_id` and its corrections, or those of items created
        `since`.
        """
        start_offset = None if since is None else f"files/{pipeline_name}/{int(since * 1e6):016d}"
        return sorted(
            self._list_values(ItemResult, f"files/{pipeline_name}/{upload_id}", start_offset),
            key=lambda result: result.item.sort_key,
        )

    def add_run(self, run: RunRecord) -> None:
        self._create_object(f"runs/{run.pipeline}/{run.attempt_id}", run)

    def list_runs(self, pipeline_name: str) -> list[RunRecord]:
        return sorted(self._list_values(RunRecord, f"runs/{pipeline_name}/"), key=lambda run: run.started_at)

    def build_staged_name(self, pipeline_name: str, owner_id: str, tag: str, extension: str = "parquet") -> str:
        """Build the name of a staged object, which is deleted with its owner.

        `owner_id` is an item key or a batch id.
        """
        return f"staged/{pipeline_name}/{owner_id}.{tag}.{extension}"

    def list_staged_names(self, pipeline_name: str) -> set[str]:
        return {
            stored_object.name for stored_object in self._storage.list_objects(self._bucket, f"staged/{pipeline_name}/")
        }

    def delete_staged(self, pipeline_name: str, owner_id: str) -> None:
        for stored_object in self._storage.list_objects(self._bucket, f"staged/{pipeline_name}/{owner_id}."):
            self._delete_object(stored_object.name)

    def _discard_item(self, item: QueueItem) -> None:
        self.delete_staged(item.pipeline, item.key)
        if item.retry_number:
            self._delete_object(f"pending/{item.pipeline}/{item.key}")
        self._delete_object(f"queue/{item.pipeline}/{item.key}")

    def _delete_object(self, name: str) -> None:
        self._check_deadline()
        self._storage.delete_object(self._bucket, name)

    def _check_deadline(self) -> None:
        if self._clock.now() >= self._deadline:
            raise ServiceError("the invocation has passed its timeout, so it may no longer write to the ledger")

    def _read_with_generation[State: (DispatchState, SchedulerState)](
        self, value_type: type[State]
    ) -> tuple[State, int]:
        stored_object = self._storage.read_text(self._bucket, _STATE_OBJECT_NAMES[value_type])
        return (deserialize(value_type, stored_object[0]), stored_object[1]) if stored_object else (value_type(), 0)

    def _create_object(self, name: str, value: object) -> bool:
        self._check_deadline()
        return self._storage.write_text(self._bucket, name, serialize(value), copy_to_metadata=True)

    def _list_values[T](self, value_type: type[T], prefix: str, start: str | None = None) -> list[T]:
        # A directory marker that was created in the console has no metadata.
        return [
            deserialize(value_type, stored_object.inline_text)
            for stored_object in self._storage.list_objects(self._bucket, prefix, start)
            if stored_object.inline_text
        ]


def get_latest_results(results: list[ItemResult]) -> dict[str, ItemResult]:
    """Map each item id to the result of its last retry."""
    return {result.item.id: result for result in results}
