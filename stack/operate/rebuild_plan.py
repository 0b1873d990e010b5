"""Plans a rebuild: the request that starts it, and the files that it reloads."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.dispatch.rebuild import list_items_to_reload
from fusion_runtime.ingest.limits import InvalidFileError
from fusion_runtime.ingest.reader import ingest_file
from fusion_runtime.ledger import items
from fusion_runtime.ledger.items import QueueItem, QueueItemKind
from fusion_runtime.ledger.state import DispatchState
from fusion_runtime.routing import find_upload_source
from stack.errors import FusionError
from stack.operate.deployed_stack import DeployedStack


@dataclass(frozen=True)
class RebuildPlan:
    request: QueueItem  # queueing it starts the rebuild
    reload_items: Sequence[QueueItem]


def plan_rebuild(deployed_stack: DeployedStack, pipeline: PipelineConfig) -> RebuildPlan:
    """Plan a rebuild of `pipeline`. If every run replaces its tables, one more run is enough."""
    request = items.create_request_item(pipeline.name, deployed_stack.clock.now(), "rebuild")
    if pipeline.batching == "newest":
        current_file = deployed_stack.ledger.read_state(DispatchState).get_pipeline_state(pipeline.name).current_file
        if find_upload_source(pipeline) and not current_file:
            raise FusionError(f"cannot rebuild {pipeline.name}: it has loaded nothing yet")
        return RebuildPlan(request, [current_file or request])
    try:
        bucket = deployed_stack.manifest.upload_bucket
        reload_items = list_items_to_reload(
            pipeline, deployed_stack.ledger, deployed_stack.history, deployed_stack.storage, bucket
        )
        _check_headers(deployed_stack, pipeline, reload_items)
    except InvalidFileError as error:
        raise FusionError(f"cannot rebuild {pipeline.name}: {error.reason}") from None
    return RebuildPlan(replace(request, kind=QueueItemKind.REBUILD), reload_items)


def _check_headers(deployed_stack: DeployedStack, pipeline: PipelineConfig, reload_items: Iterable[QueueItem]) -> None:
    """Validate each file's header now, because a missing column would otherwise abort the rebuild after several
    runs.
    """
    for version in dict.fromkeys(item.object_version for item in reload_items if item.object_version):
        try:
            with deployed_stack.storage.open_reader(version.bucket, version.name, version.generation) as stream:
                ingest_file(
                    stream, layout=pipeline.sources[0].file_schema, upload_id=version.id, file_name=version.name
                )
        except InvalidFileError as error:
            raise InvalidFileError(f"the spec no longer accepts {version.name!r}: {error.reason}") from None
