"""Golden JSON of every stored object, with no field at its default. A failure here means that stored data is lost."""

import dataclasses
import json
from pathlib import Path

import pytest

from fusion_runtime.contract.manifest import Deployment, Manifest
from fusion_runtime.contract.serialization import deserialize, serialize
from fusion_runtime.ledger.items import ItemResult, QueueItem, RunRecord
from fusion_runtime.ledger.state import DispatchState, SchedulerState
from fusion_runtime.smoke_test import SmokeTestLease

GOLDEN = json.loads(Path(__file__).with_name("stored_objects.json").read_text("utf-8"))
STORED_TYPES = {
    "queue/": QueueItem,
    "files/": ItemResult,
    "runs/": RunRecord,
    "ledger/lanes.json": DispatchState,
    "ledger/ticks.json": SchedulerState,
    "manifest.json": Manifest,
    "stack.json": Deployment,
    "smoke-test.json": SmokeTestLease,
}


def iter_default_fields(value):
    if dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            default = field.default_factory() if callable(field.default_factory) else field.default
            if getattr(value, field.name) == default:
                yield f"{type(value).__name__}.{field.name}"
            yield from iter_default_fields(getattr(value, field.name))
    elif isinstance(value, tuple | dict):
        for element in value.values() if isinstance(value, dict) else value:
            yield from iter_default_fields(element)


@pytest.mark.parametrize("object_name", STORED_TYPES)
def test_golden_object_round_trips(object_name):
    value = deserialize(STORED_TYPES[object_name], json.dumps(GOLDEN[object_name]))

    assert json.loads(serialize(value)) == GOLDEN[object_name]


@pytest.mark.parametrize("object_name", STORED_TYPES)
def test_golden_object_sets_every_field(object_name):
    value = deserialize(STORED_TYPES[object_name], json.dumps(GOLDEN[object_name]))

    assert list(iter_default_fields(value)) == []
