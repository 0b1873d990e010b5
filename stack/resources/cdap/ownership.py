"""The tag by which a stack recognizes its objects on an instance. Its text is stored there, so it must not change."""

import re
from dataclasses import dataclass

_TAG_PATTERN = re.compile(r"Managed by Pulumi stack (.+) \(claim ([0-9a-f]+)\)")


@dataclass(frozen=True)
class OwnershipTag:
    """The stack and the resource that manage an object.

    `owner` identifies the stack, so that an `up` can resume after an interruption. `resource_token` identifies one
    resource: Pulumi renames a resource by creating the new one and then deleting the old one, which then finds another
    token on the object and does not delete it.
    """

    owner: str
    resource_token: str

    def __str__(self) -> str:
        return f"Managed by Pulumi stack {self.owner} (claim {self.resource_token})"


def parse_ownership_tag(text: str) -> OwnershipTag | None:
    match = _TAG_PATTERN.match(text)
    return OwnershipTag(match[1], match[2]) if match else None
