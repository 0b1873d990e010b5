"""Runs a Pulumi program on mocks, and records its resources and outputs."""

import asyncio
import contextvars
import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pulumi
from pulumi.runtime import mocks, settings

from stack.testing.declarations import DeclaredResource, DeclaredStack
from stack.testing.google import GoogleError, MockGoogle, Properties, get_kind


class _ProviderMocks(mocks.Mocks):
    def __init__(self, google: MockGoogle) -> None:
        self.google = google
        self.inputs: dict[tuple[str, str], Properties] = {}

    def new_resource(self, args: mocks.MockResourceArgs) -> tuple[str, Properties]:
        self.inputs[args.typ, args.name] = args.inputs
        if not args.typ.startswith("gcp:"):
            return args.name, args.inputs
        kind = get_kind(args.typ)
        resource_id = self.google.get_resource_id(kind, args.name, args.inputs)
        return resource_id, args.inputs | self.google.get_outputs(kind, args.inputs)

    def call(self, args: mocks.MockCallArgs) -> tuple[Properties, list[tuple[str, str]]]:
        try:
            return self.google.invoke_lookup(args.token, args.args), []
        except GoogleError as error:
            return {}, [("", str(error))]


class _RecordingMonitor(mocks.MockMonitor):
    """A monitor that records each resource's options and dependencies, which Pulumi's mocks do not receive."""

    mocks: _ProviderMocks

    def __init__(self, google: MockGoogle) -> None:
        super().__init__(_ProviderMocks(google))
        self.declared_resources: list[DeclaredResource] = []

    def RegisterResource(self, request: Any) -> Any:
        response = super().RegisterResource(request)  # type: ignore[no-untyped-call]
        if request.custom:
            inputs = self.mocks.inputs[request.type, request.name]
            self.declared_resources.append(
                DeclaredResource(get_kind(request.type), request.name, response.urn, inputs, request)
            )
        return response


def run_program(
    program: Callable[[], Mapping[str, Any] | None],
    google: MockGoogle | None = None,
    config: Mapping[str, str] | None = None,
    secret_keys: Iterable[str] = (),
    stack: str = "dev",
    project: str = "fusion-stack",
) -> DeclaredStack:
    """Run `program` on mocks, and return its resources and the outputs that it exports or returns.

    The values of `config` are strings, as Pulumi passes them.
    """
    monitor = _RecordingMonitor(google or MockGoogle())
    outputs: dict[str, Any] = {}

    def declare_resources() -> pulumi.Output[None]:
        returned_outputs = program() or {}
        exported_outputs = getattr(settings.get_root_resource(), "outputs", {})
        return pulumi.Output.from_input({**exported_outputs, **returned_outputs}).apply(outputs.update)

    def run_in_event_loop() -> None:
        loop = asyncio.new_event_loop()
        asyncio.set_event_loop(loop)
        settings.ROOT.set(None)
        pulumi.runtime.set_mocks(monitor.mocks, project=project, stack=stack, monitor=monitor)
        pulumi.runtime.set_all_config(dict(config or {}), list(secret_keys))
        try:
            pulumi.runtime.test(declare_resources)()  # type: ignore[no-untyped-call]
        finally:
            if pending_tasks := asyncio.all_tasks(loop):
                loop.run_until_complete(asyncio.gather(*pending_tasks, return_exceptions=True))
            loop.close()

    # Pulumi keeps its state in the event loop and in context variables, so each run gets its own thread and context.
    with ThreadPoolExecutor(1) as executor, warnings.catch_warnings():
        # The SDK warns of each deprecated resource in a module that it imports, whether or not it is used.
        warnings.filterwarnings("ignore", category=DeprecationWarning, module=r"pulumi_gcp\.")
        executor.submit(contextvars.Context().run, run_in_event_loop).result()
    return DeclaredStack(sorted(monitor.declared_resources, key=lambda resource: resource.urn), outputs)
