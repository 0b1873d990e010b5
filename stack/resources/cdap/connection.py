"""A CDAP connection, which a stage references as `${conn(name)}`."""

from collections.abc import Mapping
from typing import Any

from pulumi import Input, ResourceOptions
from pulumi.dynamic import CheckFailure, CheckResult, Resource

from fusion_runtime.cdap.client import BATCH_ARTIFACT
from fusion_runtime.cdap.namespace_client import NamespaceClient
from stack.cdap.secrets import is_secret
from stack.errors import FusionError, format_unknown_name
from stack.resources.cdap.namespace import Namespace
from stack.resources.cdap.ownership import OwnershipTag
from stack.resources.cdap.provider import CdapObjectProvider, LiveObject, Props, redact_secrets
from stack.resources.cdap.versions import get_version_sort_key, matches_selector, resolve_newest_artifact


class Connection(Resource, module="cdap", name="Connection"):
    """A CDAP connection.

    `plugin` is the connector's name; `artifact` is a name, or any of `name`, `scope` and `version`.
    """

    def __init__(
        self,
        resource_name: str,
        *,
        namespace: Namespace,
        name: str,
        plugin: str,
        properties: Mapping[str, Input[str]],
        artifact: str | Mapping[str, str] | None = None,
        adopt: bool = False,
        opts: ResourceOptions | None = None,
    ) -> None:
        artifact_selector = {"name": artifact} if isinstance(artifact, str) else dict(artifact or {})
        props = namespace.build_object_props(
            name, plugin=plugin, artifact=artifact_selector, properties=dict(properties), adopt=adopt
        )
        super().__init__(ConnectionProvider(), resource_name, props, namespace.build_object_options(opts))


class ConnectionProvider(CdapObjectProvider):
    kind = "connection"

    def check(self, _olds: Props, news: Props) -> CheckResult:
        failures = [
            CheckFailure("", f"'{name}' holds a secret, which Studio would show; use ${{secure(KEY)}} instead")
            for name, value in news.get("properties", {}).items()
            if isinstance(value, str) and is_secret(name, value)
        ]
        return CheckResult(news, failures)

    def get_live_object(self, client: NamespaceClient, props: Props) -> LiveObject | None:
        connection = client.get_connection(props["name"])
        if connection is None:
            return None
        plugin = connection["plugin"]
        inputs = {"plugin": plugin["name"], "properties": redact_secrets(plugin.get("properties", {}))}
        if not matches_selector(plugin.get("artifact", {}), props.get("artifact", {})):
            inputs["artifact"] = plugin.get("artifact", {})
        return LiveObject(connection.get("description", ""), inputs)

    def write_object(
        self, client: NamespaceClient, olds: Props, news: Props, tag: OwnershipTag, live_object: LiveObject | None
    ) -> None:
        plugin = {
            "name": news["plugin"],
            "type": "connector",
            "properties": news.get("properties", {}),
            "artifact": _resolve_connector_artifact(client, news["plugin"], news.get("artifact", {})),
        }
        client.put_connection(news["name"], plugin, str(tag))

    def delete_object(self, client: NamespaceClient, props: Props) -> None:
        client.delete_connection(props["name"])


def _resolve_connector_artifact(
    client: NamespaceClient, connector: str, artifact_selector: Mapping[str, str]
) -> dict[str, Any]:
    """Return the newest artifact that provides `connector` and matches `artifact_selector`.

    CDAP does not validate a connection, so a misspelled connector would fail only when someone browses it.
    """
    parent_artifact = resolve_newest_artifact({"name": BATCH_ARTIFACT, "scope": "SYSTEM"}, client.list_artifacts())
    connectors = client.list_plugins(BATCH_ARTIFACT, parent_artifact["version"], "connector")
    artifacts = [plugin["artifact"] for plugin in connectors if plugin["name"] == connector]
    if not artifacts:
        message = format_unknown_name("connector", connector, sorted({plugin["name"] for plugin in connectors}))
        raise FusionError(f"{message}. If it is a plugin from the Hub, add its jar to `jars`.")
    if matches := [artifact for artifact in artifacts if matches_selector(artifact, artifact_selector)]:
        return dict(max(matches, key=lambda artifact: get_version_sort_key(artifact["version"])))
    available_artifacts = ", ".join(f"{artifact['name']} {artifact['version']}" for artifact in artifacts)
    raise FusionError(
        f"the connector '{connector}' is in {available_artifacts}, not in {' '.join(artifact_selector.values())}"
    )
