"""The base class of the stack's components."""

from typing import Any, ClassVar

import pulumi


class StackComponent(pulumi.ComponentResource):
    """A component named `NAME-SUFFIX`. Its name and `type_token` are stored in URNs, so neither may change."""

    type_token: ClassVar[str]

    def __init__(self, name: str, suffix: str, opts: pulumi.ResourceOptions | None) -> None:
        super().__init__(self.type_token, f"{name}-{suffix}" if suffix else name, None, opts)

    def build_child_options(self, **options: Any) -> pulumi.ResourceOptions:
        return pulumi.ResourceOptions(parent=self, **options)
