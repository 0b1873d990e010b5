"""A compute profile."""

from collections.abc import Mapping

from pulumi import Input, Output, ResourceOptions
from pulumi.dynamic import Resource

from fusion_runtime.cdap.http import CdapError, iter_attempts
from fusion_runtime.cdap.namespace_client import NamespaceClient
from stack.resources.cdap.namespace import Namespace
from stack.resources.cdap.ownership import OwnershipTag
from stack.resources.cdap.provider import (
    CdapObjectProvider,
    LiveObject,
    Props,
    get_retry_timeout_seconds,
    print_diagnostic,
    redact_secrets,
)

PROFILE_PREFERENCE = "system.profile.name"


class Profile(Resource, module="cdap", name="Profile"):
    """A compute profile. Unless it is the `default`, a pipeline selects it by setting `PROFILE_PREFERENCE` to
    `reference`.

    Prefer `default` in a namespace that is not shared. CDAP never releases a profile that a redeployed pipeline
    selected, even after the pipeline is deleted, so `destroy` cannot delete that profile or its namespace.
    """

    def __init__(
        self,
        resource_name: str,
        *,
        namespace: Namespace,
        name: str,
        properties: Mapping[str, Input[str]],
        provisioner: str = "gcp-dataproc",
        default: bool = False,
        adopt: bool = False,
        opts: ResourceOptions | None = None,
    ) -> None:
        props = namespace.build_object_props(
            name, provisioner=provisioner, properties=dict(properties), default=default, adopt=adopt
        )
        super().__init__(ProfileProvider(), resource_name, props, namespace.build_object_options(opts))
        self.reference: Output[str] = self.urn.apply(lambda _: _format_reference(props))


class ProfileProvider(CdapObjectProvider):
    kind = "profile"

    def get_live_object(self, client: NamespaceClient, props: Props) -> LiveObject | None:
        profile = client.get_profile(props["name"])
        if profile is None:
            return None
        properties = {entry["name"]: entry.get("value", "") for entry in profile["provisioner"].get("properties", ())}
        inputs = {
            "provisioner": profile["provisioner"]["name"],
            "properties": redact_secrets(properties, declared_properties=props.get("properties", {})),
            "disabled": profile["status"].upper() != "ENABLED",
            "default": bool(props.get("default")) and _is_default(client, props),
        }
        return LiveObject(profile.get("description", ""), inputs)

    def write_object(
        self, client: NamespaceClient, olds: Props, news: Props, tag: OwnershipTag, live_object: LiveObject | None
    ) -> None:
        client.put_profile(news["name"], news["provisioner"], news.get("properties", {}), str(tag))
        if news.get("default"):
            client.update_preferences({PROFILE_PREFERENCE: _format_reference(news)})
        else:
            _clear_default(client, olds)

    def delete_object(self, client: NamespaceClient, props: Props) -> None:
        _clear_default(client, props)
        # A run that was just stopped may still reference the profile.
        for _ in iter_attempts(get_retry_timeout_seconds() / 10):
            try:
                client.delete_profile(props["name"])
                return
            except CdapError as error:
                if error.status != 409:
                    raise
                cause = error.message
        print_diagnostic(f"Profile '{props['name']}' was not deleted, because CDAP reports it as in use: {cause}")


def _format_reference(props: Props) -> str:
    return f"USER:{props['name']}"


def _is_default(client: NamespaceClient, props: Props) -> bool:
    return client.get_preferences().get(PROFILE_PREFERENCE) == _format_reference(props)


def _clear_default(client: NamespaceClient, props: Props) -> None:
    if props.get("default") and _is_default(client, props):
        client.update_preferences({}, removed_keys=[PROFILE_PREFERENCE])
