"""The client of a namespace itself, and of its resources other than pipelines."""

import json
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fusion_runtime.cdap.client import CdapClient
from fusion_runtime.cdap.http import CdapError, quote_path_segment

_SYSTEM_APPS_PATH = "/v3/namespaces/system/apps"
# CDAP replaces the whole map of preferences, so two threads that each change a key would lose one.
_PREFERENCES_LOCK = threading.Lock()

type JsonObject = dict[str, Any]


class NamespaceClient(CdapClient):
    """A client in which `get_*` returns None for an absent resource, `put_*` upserts, and `delete_*` is idempotent."""

    def get_namespace_description(self) -> str | None:
        namespace = self.http.get_json(self.namespace_path)
        return None if namespace is None else str(namespace.get("description", ""))

    def create_namespace(self, description: str) -> None:
        self.http.send_request("PUT", self.namespace_path, json={"description": description})

    def delete_namespace(self) -> None:
        """Delete the namespace with all of its resources. The response is 403 if the instance does not allow that."""
        self.http.delete_if_exists(f"/v3/unrecoverable/namespaces/{quote_path_segment(self.namespace)}")

    def describe_resources(self) -> list[str]:
        """Describe every resource that deleting the namespace would destroy."""
        datasets = self._list_resources(f"{self.namespace_path}/data/datasets")
        connections = self._list_system_app_resources("pipeline", f"{self._studio_path}/connections")
        wrangler_path = (
            f"{_SYSTEM_APPS_PATH}/dataprep/services/service/methods/v2/contexts/{quote_path_segment(self.namespace)}"
        )
        resources_by_kind = {
            "pipeline": self._list_resources(f"{self.namespace_path}/apps"),
            "artifact": self._list_resources(f"{self.namespace_path}/artifacts?scope=USER"),
            "profile": self._list_resources(f"{self.namespace_path}/profiles"),
            "secure key": self._list_resources(f"{self.namespace_path}/securekeys"),
            # An external dataset is only the lineage entry of a source or a sink.
            "dataset": [dataset for dataset in datasets if dataset["type"] != "externalDataset"],
            "connection": [connection for connection in connections if not connection.get("preConfigured")],
            "draft": self._list_system_app_resources("pipeline", f"{self._studio_path}/drafts"),
            "Wrangler workspace": self._list_system_app_resources("dataprep", f"{wrangler_path}/workspaces"),
        }
        return sorted(
            {
                f"{kind} {item.get('name') or item.get('workspaceName')}"
                for kind in resources_by_kind
                for item in resources_by_kind[kind]
            }
            | {f"preference {key}" for key in self.get_preferences()}
        )

    def get_preferences(self, pipeline_name: str | None = None) -> dict[str, str]:
        """Return the preferences of the namespace, or of `pipeline_name`."""
        return dict(self.http.send_request("GET", self._get_preferences_path(pipeline_name)).json())

    def update_preferences(
        self, values: Mapping[str, str], removed_keys: Iterable[str] = (), pipeline_name: str | None = None
    ) -> None:
        """Set `values`, remove the other keys in `removed_keys`, and keep the remaining preferences."""
        with _PREFERENCES_LOCK:
            old_preferences, removed_key_set = self.get_preferences(pipeline_name), set(removed_keys)
            new_preferences = {
                key: value for key, value in old_preferences.items() if key not in removed_key_set
            } | dict(values)
            if new_preferences != old_preferences:
                self.http.send_request("PUT", self._get_preferences_path(pipeline_name), json=new_preferences)

    def get_profile(self, name: str) -> JsonObject | None:
        return self._get_resource(self._get_resource_path("profiles", name))

    def put_profile(self, name: str, provisioner: str, properties: Mapping[str, str], description: str) -> None:
        # A pipeline's preferences can override only the properties that are editable.
        property_list = [{"name": key, "value": value, "isEditable": True} for key, value in sorted(properties.items())]
        body = {
            "label": name,
            "description": description,
            "provisioner": {"name": provisioner, "properties": property_list},
        }
        self.http.send_request("PUT", self._get_resource_path("profiles", name), json=body)
        self._set_profile_status(name, "ENABLED")

    def delete_profile(self, name: str) -> None:
        """Delete a profile.

        The response is 409 while a preference, schedule or run uses it, and it then stays enabled.
        """
        self._set_profile_status(name, "DISABLED")
        try:
            self.http.delete_if_exists(self._get_resource_path("profiles", name))
        except CdapError:
            self._set_profile_status(name, "ENABLED")
            raise

    def get_key_description(self, name: str) -> str | None:
        metadata = self._get_resource(f"{self._get_resource_path('securekeys', name)}/metadata")
        return None if metadata is None else str(metadata.get("description", ""))

    def has_key_value(self, name: str, value: str) -> bool:
        return self.http.send_request("GET", self._get_resource_path("securekeys", name)).content == value.encode()

    def put_key(self, name: str, value: str, description: str) -> None:
        body = {"data": value, "description": description, "properties": {}}
        self.http.send_request(
            "PUT", self._get_resource_path("securekeys", name), json=body, secrets=[value, json.dumps(value)[1:-1]]
        )

    def delete_key(self, name: str) -> None:
        self.http.delete_if_exists(self._get_resource_path("securekeys", name))

    def get_connection(self, name: str) -> JsonObject | None:
        return self._get_resource(self._get_connection_path(name))

    def put_connection(self, name: str, plugin: Mapping[str, Any], description: str) -> None:
        self.http.send_request(
            "PUT", self._get_connection_path(name), json={"description": description, "plugin": plugin}
        )

    def delete_connection(self, name: str) -> None:
        self.http.delete_if_exists(self._get_connection_path(name))

    def list_plugins(self, parent: str, parent_version: str, plugin_type: str) -> list[JsonObject]:
        """List the plugins of `plugin_type` that extend a system artifact, each with its own `artifact`."""
        path = f"{self._get_jar_path(parent, parent_version)}/extensions/{quote_path_segment(plugin_type)}"
        return self._list_resources(f"{path}?scope=SYSTEM")

    def get_jar_properties(self, name: str, version: str) -> JsonObject | None:
        return self._get_resource(f"{self._get_jar_path(name, version)}/properties")

    def upload_jar(
        self, name: str, version: str, jar: bytes, parents: Sequence[str], plugins: Sequence[JsonObject]
    ) -> None:
        """Upload a JAR. The response is 409 if `version` exists. `plugins` declares those that have no annotations."""
        headers = {
            "Artifact-Version": version,
            "Artifact-Extends": "/".join(parents),
            "Artifact-Plugins": json.dumps(plugins),
        }
        self.http.send_request(
            "POST",
            self._get_resource_path("artifacts", name),
            data=jar,
            headers=headers,
            timeout=self.deploy_timeout_seconds,
        )

    def put_jar_properties(self, name: str, version: str, properties: Mapping[str, str]) -> None:
        self.http.send_request("PUT", f"{self._get_jar_path(name, version)}/properties", json=dict(properties))

    def delete_jar(self, name: str, version: str) -> None:
        self.http.delete_if_exists(self._get_jar_path(name, version))

    def _set_profile_status(self, name: str, status: str) -> None:
        def has_other_status() -> bool:
            profile = self.get_profile(name)
            return profile is not None and profile["status"].upper() != status

        try:
            if has_other_status():
                self.http.send_request(
                    "POST", f"{self._get_resource_path('profiles', name)}/{status.lower().removesuffix('d')}"
                )
        except CdapError:
            if has_other_status():
                raise

    def _get_resource(self, path: str) -> JsonObject | None:
        resource: JsonObject | None = self.http.get_json(path)
        return resource

    def _list_resources(self, path: str) -> list[JsonObject]:
        body = self.http.send_request("GET", path).json()
        return list(body["values"] if isinstance(body, dict) else body)

    def _list_system_app_resources(self, system_app: str, path: str) -> list[JsonObject]:
        return self._list_resources(path) if self._get_resource(f"{_SYSTEM_APPS_PATH}/{system_app}") else []

    def _get_resource_path(self, collection: str, name: str) -> str:
        return f"{self.namespace_path}/{collection}/{quote_path_segment(name)}"

    def _get_jar_path(self, name: str, version: str) -> str:
        return f"{self._get_resource_path('artifacts', name)}/versions/{quote_path_segment(version)}"

    def _get_preferences_path(self, pipeline_name: str | None) -> str:
        return f"{self.namespace_path if pipeline_name is None else self.get_app_path(pipeline_name)}/preferences"

    def _get_connection_path(self, name: str) -> str:
        return f"{self._studio_path}/connections/{quote_path_segment(name)}"

    @property
    def _studio_path(self) -> str:
        return f"{_SYSTEM_APPS_PATH}/pipeline/services/studio/methods/v1/contexts/{quote_path_segment(self.namespace)}"
