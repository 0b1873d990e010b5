"""The fake plugin's server process. Do not import it: Pulumi's server and Google's clients register the same proto."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import pulumi
from pulumi.provider.experimental import provider, server
from pulumi.provider.experimental.property_value import Computed, PropertyValue

from stack.testing.google import get_kind
from tests.fakes.gcp import FakeGoogle, build_resource_id, find_replacement_inputs, read_schema
from tests.fakes.gcp_plugin import CLOUD_VARIABLE

_unmarshal = PropertyValue.unmarshal


def _unmarshal_with_stored_assets(value):
    """Unmarshal `value`, and return an asset from the state as a map: it has only a hash, which the SDK rejects."""
    fields = value.struct_value.fields
    texts = {key: item.string_value for key, item in fields.items() if item.string_value}
    if pulumi.runtime.rpc._special_asset_sig in texts.values() and "path" not in texts:
        return PropertyValue({key: PropertyValue(text) for key, text in texts.items()})
    return _unmarshal(value)


def _get_request_kind(request):
    """Return the resource kind of `request`, whose `type` starts with the types of the resource's ancestors."""
    return get_kind(request.type.rpartition("$")[2])


def _unwrap_value(value):
    value = value.value if isinstance(value, PropertyValue) else value
    if isinstance(value, pulumi.FileAsset):
        return {"path": value.path}
    if isinstance(value, Mapping):
        return {key: _unwrap_value(item) for key, item in value.items() if not key.startswith("__")}
    return (
        [_unwrap_value(item) for item in value] if isinstance(value, Sequence) and not isinstance(value, str) else value
    )


def _wrap_value(value):
    if isinstance(value, dict):
        return PropertyValue({key: _wrap_value(item) for key, item in value.items()})
    if isinstance(value, list):
        return PropertyValue([_wrap_value(item) for item in value])
    return PropertyValue(float(value) if type(value) is int else value)


class FakeGcpProvider(provider.Provider):
    def __init__(self, cloud: Path):
        self.cloud, self.google = cloud, FakeGoogle.load(cloud)

    def _build_state(self, kind, key, inputs):
        """Return `inputs`, including secrets and assets, merged with the computed outputs."""
        live = self.google.live[key]
        return inputs | {name: _wrap_value(live[name]) for name in self.google.get_outputs(kind, live)}

    async def invoke(self, request):
        if request.tok.endswith(":getNetworks"):
            self.google.require_api("compute")
        result = self.google.invoke_lookup(request.tok, _unwrap_value(request.args))
        return provider.InvokeResponse(dict(_wrap_value(result).value))

    async def diff(self, request):
        kind, old, new = _get_request_kind(request), _unwrap_value(request.old_state), _unwrap_value(request.new_inputs)
        old.get("serviceConfig", {}).pop("uri", None)
        if replaces := find_replacement_inputs(kind, old, new):
            # As the real provider does for a resource whose name is given.
            has_same_name = (
                any(isinstance(value, Computed) for value in new.values())
                or build_resource_id(kind, new) == request.resource_id
            )
            return provider.DiffResponse(changes=True, replaces=replaces, delete_before_replace=has_same_name)
        return provider.DiffResponse()

    async def create(self, request):
        if request.preview:
            return provider.CreateResponse("", request.properties)
        kind = _get_request_kind(request)
        key = self.google.create(kind, _unwrap_value(request.properties))
        self.google.save(self.cloud)
        return provider.CreateResponse(key, self._build_state(kind, key, request.properties))

    async def update(self, request):
        kind = _get_request_kind(request)
        if not request.preview:
            self.google.update(kind, request.resource_id, _unwrap_value(request.news), _unwrap_value(request.olds))
            self.google.save(self.cloud)
        return provider.UpdateResponse(self._build_state(kind, request.resource_id, request.news))

    async def read(self, request):
        live = self.google.live.get(request.resource_id)
        if live is None:
            return provider.ReadResponse("", {}, {})
        drift = {name: _wrap_value(live[name]) for name in ("timePartitioning", "location", "type") if name in live}
        outputs = {}
        if "schema" in live:
            outputs = dict(_wrap_value(read_schema(live, _unwrap_value(request.properties))).value)
            drift["schema"] = outputs["schema"]
        return provider.ReadResponse(request.resource_id, request.properties | drift | outputs, request.inputs | drift)

    async def delete(self, request):
        self.google.delete(_get_request_kind(request), request.resource_id, _unwrap_value(request.properties))
        self.google.save(self.cloud)


if __name__ == "__main__":
    PropertyValue.unmarshal = staticmethod(_unmarshal_with_stored_assets)
    server.main(sys.argv[1:], "10.2.0", FakeGcpProvider(Path(os.environ[CLOUD_VARIABLE])))
