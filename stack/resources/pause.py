"""A delay for eventual consistency: `depends_on` orders API calls, but a new API or grant takes time to propagate."""

import time
from collections.abc import Iterable
from typing import Any

import pulumi
from pulumi import dynamic


class PauseProvider(dynamic.ResourceProvider):
    serialize_as_secret_always = False

    def create(self, props: dict[str, Any]) -> dynamic.CreateResult:
        time.sleep(props["seconds"])
        return dynamic.CreateResult("pause", props)

    def update(self, _id: str, olds: dict[str, Any], news: dict[str, Any]) -> dynamic.UpdateResult:
        if set(news["after"]) - set(olds["after"]):
            time.sleep(news["seconds"])
        return dynamic.UpdateResult(news)


class Pause(dynamic.Resource, module="fusion", name="Pause"):
    """A resource that sleeps when it is created, and again whenever `after` gains an item."""

    def __init__(self, name: str, *, seconds: int, after: Iterable[str], opts: pulumi.ResourceOptions) -> None:
        super().__init__(PauseProvider(), name, {"seconds": seconds, "after": sorted(after)}, opts)
