"""A key of the namespace's secure store, which a pipeline reads as `${secure(name)}`."""

from pulumi import Input, Output, ResourceOptions
from pulumi.dynamic import Resource

from fusion_runtime.cdap.namespace_client import NamespaceClient
from stack.resources.cdap.namespace import Namespace
from stack.resources.cdap.ownership import OwnershipTag
from stack.resources.cdap.provider import CdapObjectProvider, LiveObject, Props


class SecureKey(Resource, module="cdap", name="SecureKey"):
    """A secure key. `value` is always stored as a Pulumi secret."""

    def __init__(
        self,
        resource_name: str,
        *,
        namespace: Namespace,
        name: str,
        value: Input[str],
        adopt: bool = False,
        opts: ResourceOptions | None = None,
    ) -> None:
        props = namespace.build_object_props(name, value=Output.secret(value), adopt=adopt)
        opts = ResourceOptions.merge(
            ResourceOptions(additional_secret_outputs=["value"]), namespace.build_object_options(opts)
        )
        super().__init__(SecureKeyProvider(), resource_name, props, opts)


class SecureKeyProvider(CdapObjectProvider):
    kind = "secure key"

    def get_live_object(self, client: NamespaceClient, props: Props) -> LiveObject | None:
        description = client.get_key_description(props["name"])
        if description is None:
            return None
        # A value that was set outside Pulumi is not copied into the state, even encrypted.
        return LiveObject(description, {"edited": not client.has_key_value(props["name"], props["value"])})

    def write_object(
        self, client: NamespaceClient, olds: Props, news: Props, tag: OwnershipTag, live_object: LiveObject | None
    ) -> None:
        client.put_key(news["name"], news["value"], str(tag))

    def delete_object(self, client: NamespaceClient, props: Props) -> None:
        client.delete_key(props["name"])
