"""A CDAP namespace, which also supplies the connection properties of the objects in it."""

import hashlib
import time
from collections.abc import Mapping

from pulumi import Input, Output, ResourceOptions, contains_unknowns
from pulumi.dynamic import CheckFailure, CheckResult, Resource

from fusion_runtime.cdap.client import BATCH_ARTIFACT
from fusion_runtime.cdap.http import CdapError, iter_attempts
from fusion_runtime.cdap.namespace_client import NamespaceClient
from stack.cdap.instance import require_access_token
from stack.errors import FusionError
from stack.resources.cdap.ownership import OwnershipTag, parse_ownership_tag
from stack.resources.cdap.provider import (
    CdapObjectProvider,
    LiveObject,
    Props,
    get_retry_timeout_seconds,
    print_diagnostic,
)


class Namespace(Resource, module="cdap", name="Namespace"):
    """A namespace that one stack owns. Creating it waits until the instance accepts pipelines.

    `owner` is a string unique to this stack. `created` is the instance's creation time, so that an instance recreated
    at the same endpoint is repopulated. `instance` is its full name, so that a manually deleted one does not block
    `destroy`. `shared` permits a namespace that another stack owns. Preferences other than `preferences` are not
    modified.
    """

    name: Output[str]

    def __init__(
        self,
        resource_name: str,
        *,
        endpoint: Input[str],
        name: str,
        owner: str,
        created: Input[str] = "",
        instance: Input[str] = "",
        preferences: Mapping[str, Input[str]] | None = None,
        shared: bool = False,
        opts: ResourceOptions | None = None,
    ) -> None:
        self._connection_props = {"endpoint": endpoint, "namespace": name, "owner": owner, "created": created}
        self._connection_props["instance"] = instance
        self._deleted_with = opts.deleted_with if opts else None
        props = self.build_object_props(name, preferences=dict(preferences or {}), shared=shared)
        super().__init__(NamespaceProvider(), resource_name, props, opts)

    def build_object_props(self, name: str, **inputs: object) -> Props:
        """Return the inputs of the object `name` in this namespace.

        They use the namespace's inputs, because its outputs are unknown in a preview, which would plan a replacement.
        """
        return {**self._connection_props, "name": name, **inputs}

    def build_object_options(self, opts: ResourceOptions | None) -> ResourceOptions:
        return ResourceOptions.merge(ResourceOptions(depends_on=[self], deleted_with=self._deleted_with), opts)


class NamespaceProvider(CdapObjectProvider):
    """The provider of `Namespace`.

    The ownership tag is a preference. The description identifies the stack that created the namespace, and only that
    stack deletes it.
    """

    kind = "namespace"

    def check(self, _olds: Props, news: Props) -> CheckResult:
        """Fail the preview that would create a billed instance if there are no credentials to call it with."""
        if news.get("instance") and contains_unknowns(news.get("endpoint")):
            try:
                require_access_token()
            except FusionError as error:
                return CheckResult(news, [CheckFailure("", str(error))])
        return CheckResult(news, [])

    def wait_until_ready(self, client: NamespaceClient) -> None:
        start_time, last_cause = time.monotonic(), ""
        for _ in iter_attempts(get_retry_timeout_seconds() * 10):
            try:
                if BATCH_ARTIFACT in _list_artifact_names(client):
                    return
                cause = f"it has no {BATCH_ARTIFACT} artifact"
            except CdapError as error:
                # A new grant can take seven minutes to propagate. Missing credentials are not retried.
                is_propagating = error.status == 403 and time.monotonic() - start_time < get_retry_timeout_seconds() * 4
                if not (error.is_transient or is_propagating or error.status in (404, 500)):
                    raise
                cause = str(error)
            if cause != last_cause:
                print_diagnostic(f"Waiting until the instance accepts pipelines: {cause}")
                last_cause = cause
        raise FusionError(
            f"the instance does not accept pipelines after {get_retry_timeout_seconds() * 10:g} s: {cause}"
        )

    def get_live_object(self, client: NamespaceClient, props: Props) -> LiveObject | None:
        if client.get_namespace_description() is None:
            return None
        live_preferences = client.get_preferences()
        if _get_tag_key(props) not in live_preferences:
            return None
        managed_preferences = {
            key: live_preferences[key] for key in props.get("preferences", {}) if key in live_preferences
        }
        return LiveObject(live_preferences[_get_tag_key(props)], {"preferences": managed_preferences})

    def format_ownership_error(self, props: Props, live_tag: OwnershipTag | None) -> str:
        return (
            f"it belongs to the stack {live_tag.owner if live_tag else 'that its fusion.owner preference names'}. "
            "Choose another `namespace`, or set `shared_namespace` to use it from both stacks."
        )

    def write_object(
        self, client: NamespaceClient, olds: Props, news: Props, tag: OwnershipTag, live_object: LiveObject | None
    ) -> None:
        if client.get_namespace_description() is None:
            client.create_namespace(str(tag))
        client.update_preferences(
            {**news.get("preferences", {}), _get_tag_key(news): str(tag)}, removed_keys=_list_managed_keys(olds)
        )

    def delete_object(self, client: NamespaceClient, props: Props) -> None:
        client.update_preferences({}, removed_keys=_list_managed_keys(props))
        creator_tag = parse_ownership_tag(client.get_namespace_description() or "")
        if creator_tag is None or (
            creator_tag.owner != props["owner"] and creator_tag.resource_token != props["claim"]
        ):
            return
        try:
            if remaining_objects := client.describe_resources():
                print_diagnostic(
                    f"Namespace '{client.namespace}' was not deleted, "
                    f"because it contains {', '.join(remaining_objects[:10])}."
                )
            else:
                client.delete_namespace()
        except CdapError as error:
            print_diagnostic(f"Namespace '{client.namespace}' was not deleted: {error}")


def _list_artifact_names(client: NamespaceClient) -> list[str]:
    """List the artifacts of the stack's namespace, or of `default` if that does not exist yet.

    Under role-based access control, the stack may be able to read only its own namespace.
    """
    artifacts = client.http.get_json(f"{client.namespace_path}/artifacts", can_retry=False)
    if artifacts is None:
        artifacts = client.http.send_request("GET", "/v3/namespaces/default/artifacts", can_retry=False).json()
    return [artifact["name"] for artifact in artifacts]


def _get_tag_key(props: Props) -> str:
    if props.get("shared"):
        return f"fusion.guest.{hashlib.sha256(props['owner'].encode()).hexdigest()[:8]}"
    return "fusion.owner"


def _list_managed_keys(props: Props) -> list[str]:
    return [*props.get("preferences", {}), _get_tag_key(props)] if props else []
