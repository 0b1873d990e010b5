"""The lifecycle shared by all objects on an instance: ownership, diffing, retries and errors."""

import os
import secrets
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar

from pulumi import contains_unknowns
from pulumi.dynamic import ConfigureRequest, CreateResult, DiffResult, ReadResult, ResourceProvider, UpdateResult

from fusion_runtime.cdap.http import CdapError
from fusion_runtime.cdap.namespace_client import NamespaceClient
from stack.cdap.instance import ENDPOINT_VARIABLE, InstanceNotFoundError, find_instance
from stack.cdap.secrets import is_secret
from stack.errors import FusionError
from stack.resources.cdap.ownership import OwnershipTag, parse_ownership_tag

type Props = dict[str, Any]

STATE_FORMAT_VERSION = 1
REDACTED_VALUE = "[secret]"
_OUTPUT_KEYS = ("claim", "format", "__provider")


@dataclass(frozen=True)
class LiveObject:
    """An object's current state on the instance."""

    description: str  # contains the ownership tag, if there is one
    inputs: Props = field(default_factory=dict)  # the inputs that match the current state
    version: str = ""


def get_retry_timeout_seconds() -> float:
    """Return how long a call is retried. Waiting for a new instance or a stopping run takes up to ten times as long."""
    return float(os.environ.get("FUSION_CDAP_PATIENCE", "120"))


def redact_secrets(
    properties: Mapping[str, str], declared_properties: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Replace the secret values of `properties` that differ from `declared_properties`.

    A secret entered in Studio must not appear in the state or in a preview.
    """
    declared_values = declared_properties or {}
    return {
        name: REDACTED_VALUE if declared_values.get(name) != value and is_secret(name, value) else value
        for name, value in properties.items()
    }


def print_diagnostic(message: str) -> None:
    """Print `message` to standard error, which Pulumi shows among its diagnostics."""
    print(message, file=sys.stderr, flush=True)


class CdapObjectProvider(ResourceProvider, ABC):
    """The base class of the CDAP providers.

    Instances are pickled into the state, so they have no attributes, and each call creates a new client.
    """

    serialize_as_secret_always = False

    kind: ClassVar[str]
    # The inputs that identify the object. Changing one replaces it.
    identity_inputs: ClassVar[tuple[str, ...]] = ("endpoint", "namespace", "name")
    # The inputs that configure the provider and have no counterpart on the instance.
    ignored_inputs: ClassVar[tuple[str, ...]] = ("adopt",)
    # If False, an edit in Studio may overwrite the tag, so an untagged object in the state counts as owned.
    edits_preserve_tag: ClassVar[bool] = False

    @abstractmethod
    def get_live_object(self, client: NamespaceClient, props: Props) -> LiveObject | None: ...

    @abstractmethod
    def write_object(
        self, client: NamespaceClient, olds: Props, news: Props, tag: OwnershipTag, live_object: LiveObject | None
    ) -> None:
        """Create or update the object to match `news`.

        It must be idempotent, since an earlier attempt may have failed.
        """

    @abstractmethod
    def delete_object(self, client: NamespaceClient, props: Props) -> None: ...

    def wait_until_ready(self, client: NamespaceClient) -> None:
        """Wait until the instance accepts requests.

        Only the namespace does so, since all other objects depend on it.
        """
        return

    def normalize_input(self, key: str, value: Any) -> Any:
        """Return the form in which the input `key` is compared, without cosmetic differences."""
        return value or None

    def format_ownership_error(self, props: Props, live_tag: OwnershipTag | None) -> str:
        ownership = (
            f"belongs to the stack {live_tag.owner}" if live_tag else "already exists, and is not managed by a stack"
        )
        return f"it {ownership}. Choose another name, or list '{props['name']}' under `adopt` to take it over."

    def configure(self, req: ConfigureRequest) -> None:
        # Only the provider process calls this. Pulumi prints full tracebacks, which would obscure the error message.
        if not os.environ.get("FUSION_DEBUG"):
            sys.tracebacklimit = 0

    def diff(self, _id: str, olds: Props, news: Props) -> DiffResult:
        changed_keys = [
            key
            for key in sorted({*olds, *news} - {*_OUTPUT_KEYS, *self.ignored_inputs})
            if contains_unknowns(news.get(key))
            or self.normalize_input(key, olds.get(key)) != self.normalize_input(key, news.get(key))
        ]
        if replacement_keys := [key for key in changed_keys if key in self.identity_inputs]:
            return DiffResult(changes=True, replaces=replacement_keys)
        # With `changes=None` the engine diffs the inputs itself, and shows only the changed lines.
        return DiffResult(changes=None if changed_keys else False)

    def create(self, props: Props) -> CreateResult:
        identity = "/".join(dict.fromkeys(props[key] for key in self.identity_inputs[1:]))
        return CreateResult(identity, self._apply_inputs({}, props, secrets.token_hex(6)))

    def update(self, _id: str, olds: Props, news: Props) -> UpdateResult:
        return UpdateResult(self._apply_inputs(olds, news, olds["claim"]))

    def read(self, id_: str, props: Props) -> ReadResult:
        with self._add_error_context(props):
            live_object = self._get_owned_object(props)
        if live_object is None:
            return ReadResult(None, {})
        outs = props | live_object.inputs
        return ReadResult(id_, outs, inputs={key: value for key, value in outs.items() if key not in _OUTPUT_KEYS})

    def delete(self, _id: str, props: Props) -> None:
        with self._add_error_context(props):
            if self._get_owned_object(props):
                self.delete_object(_create_client(props, get_retry_timeout_seconds()), props)

    def _apply_inputs(self, olds: Props, news: Props, resource_token: str) -> Props:
        client, tag = _create_client(news, get_retry_timeout_seconds()), OwnershipTag(news["owner"], resource_token)
        is_in_state = bool(olds) and olds.get("created") == news.get("created")
        with self._add_error_context(news):
            self.wait_until_ready(client)
            # HTTP 409 means a concurrent write, or an earlier request whose response was lost, so read the object
            # again.
            for remaining_retry_count in reversed(range(4)):
                live_object = self.get_live_object(client, news)
                live_tag = parse_ownership_tag(live_object.description) if live_object else None
                is_owned = (
                    (live_tag.owner == tag.owner or live_tag.resource_token == resource_token)
                    if live_tag
                    else self._owns_untagged_object(is_in_state)
                )
                if live_object and not is_owned and not news.get("adopt"):
                    raise FusionError(self.format_ownership_error(news, live_tag))
                try:
                    self.write_object(client, olds, news, tag, live_object)
                    break
                except CdapError as error:
                    if error.status != 409 or not remaining_retry_count:
                        raise
        return news | {"claim": resource_token, "format": STATE_FORMAT_VERSION}

    def _get_owned_object(self, props: Props) -> LiveObject | None:
        try:
            live_object = self.get_live_object(_create_client(props, 0), props)
        except CdapError:
            if _is_instance_deleted(props):
                return None
            live_object = self.get_live_object(_create_client(props, get_retry_timeout_seconds()), props)
        live_tag = parse_ownership_tag(live_object.description) if live_object else None
        return (
            live_object
            if (live_tag.resource_token == props["claim"] if live_tag else self._owns_untagged_object(is_in_state=True))
            else None
        )

    def _owns_untagged_object(self, is_in_state: bool) -> bool:
        """Return whether an object without an ownership tag belongs to this resource."""
        return is_in_state and not self.edits_preserve_tag

    @contextmanager
    def _add_error_context(self, props: Props) -> Iterator[None]:
        try:
            yield
        except (CdapError, FusionError) as error:
            location = "" if self.kind == "namespace" else f" in namespace '{props['namespace']}'"
            raise FusionError(f"{self.kind} '{props['name']}'{location}: {error}") from None


def _get_request_timeout_seconds() -> float:
    return float(os.environ.get("FUSION_CDAP_TIMEOUT", "60"))


def _create_client(props: Props, retry_timeout_seconds: float) -> NamespaceClient:
    return NamespaceClient(
        props["endpoint"],
        props["namespace"],
        retry_timeout_seconds=retry_timeout_seconds,
        timeout_seconds=_get_request_timeout_seconds(),
    )


def _is_instance_deleted(props: Props) -> bool:
    """Ask the Data Fusion API whether the instance was deleted.

    Its own endpoint cannot distinguish that from an outage.
    """
    is_google_instance = props["endpoint"].startswith("https://") or ENDPOINT_VARIABLE in os.environ
    if not (is_google_instance and props.get("instance")):
        return False
    _, project, _, region, _, name = props["instance"].split("/")
    try:
        find_instance(project, region, name)
    except FusionError as error:
        return isinstance(error, InstanceNotFoundError)
    return False
