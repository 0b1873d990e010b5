"""Users store these objects, so every later release must read them unchanged."""

import pytest

from fusion_runtime.contract.manifest import Deployment
from fusion_runtime.contract.serialization import UnsupportedFormatError, deserialize, serialize
from fusion_runtime.ledger.items import ItemResult, RunRecord
from fusion_runtime.ledger.state import DispatchState, SchedulerState
from tests.support.simulation.simulator import build_manifest, build_pipeline

ITEM = (
    '{"pipeline":"orders","id":"1800000005000000-d0454d65","kind":"upload","round":0,'
    '"origin":{"bucket":"uploads","name":"orders/é.csv","generation":17,"created":1800000005000000},'
    '"staged":{"name":"staged/orders/a.parquet","layout":"0a1b2c3d","records":4,"digest":"ff"},'
    '"reason":"","arguments":{},"left_out":[]}'
)
FORMAT_1 = {
    ItemResult: f'{{"format":1,"item":{ITEM},"fate":"loaded","at":9.5,"cause":"",'
    '"attempt":"b_1","records":4,"rejected":1}',
    RunRecord: '{"format":1,"pipeline":"orders","attempt":"b_1","run":"r","status":"completed","started_at":1.5,'
    '"ended_at":2.5,"files":1}',
    SchedulerState: '{"format":1,"written_at":1.5,"scheduled_until":1.5,"sweep":{"since":1.5,"until":2.5,"page":"p"},'
    '"expected_by":{"orders":9.5}}',
    DispatchState: f'{{"format":1,"written_at":1.5,"lanes":{{"orders":{{"work":{{"id":"b","items":[{ITEM}],'
    '"phase":"running","since":1.5,"began":1.5,"suspect":false,"tries":1,"failures":0,"cause":"","batch":{"id":"b","files":'
    '[{"upload":"u","records":4,"digest":"ff"}],"newest":"u","day":"2027-01-15","epoch":0},"arguments":{},"run":"r",'
    '"records":[]},"batches":1,"served_at":1.5,"epoch":0,"current":null,"suspects":[["u.0"]],"strikes":0,'
    '"writer":"w"}},"paused":["orders"]}',
}


# The optional keys that format 1 has gained, with their defaults.
ADDED_KEYS = (
    *('"note":""', '"byte_digest":""', '"absent_fields":[]', '"allow_shrink":false', '"repeats_batch":""'),
    *('"rebuild_epoch":0', '"last_rebuild_epoch":0', '"target":"live"', '"error_code":null', '"start_status_code":0'),
)


@pytest.mark.parametrize("stored_type", FORMAT_1)
def test_format_1_round_trips(stored_type):
    serialized_json = serialize(deserialize(stored_type, FORMAT_1[stored_type]))
    for added_key in ADDED_KEYS:
        serialized_json = serialized_json.replace(f",{added_key}", "")

    assert serialized_json == FORMAT_1[stored_type]


def test_newer_format_raises():
    with pytest.raises(UnsupportedFormatError, match="format 2"):
        deserialize(DispatchState, '{"format":2,"lanes":{}}')


def test_deployment_round_trips():
    deployment = Deployment(
        build_manifest(build_pipeline("append", arguments=(("a", "1"),), after=("b",))), "https://cdap"
    )

    parsed_deployment = Deployment.from_json(deployment.to_json())

    assert parsed_deployment == deployment
    assert repr(parsed_deployment) == repr(deployment), "a layout's fingerprint is made from its repr"


def test_legacy_result_without_error_code_has_pending_steps():
    message = "its tables are loaded, but a step after that did not finish: run r failed"

    assert deserialize(ItemResult, FORMAT_1[ItemResult].replace('"cause":""', f'"cause":"{message}"')).has_pending_steps
