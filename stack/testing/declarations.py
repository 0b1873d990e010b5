"""The resources that a Pulumi program declared, with queries for assertions."""

from dataclasses import dataclass, field
from typing import Any

from stack.errors import format_unknown_name


@dataclass
class DeclaredResource:
    kind: str  # such as storage/bucket, cdap:Pipeline or fusion:DataGuard
    name: str  # the logical name in Pulumi's state
    urn: str = field(repr=False)
    inputs: dict[str, Any]  # in the provider's camelCase
    request: Any = field(repr=False)  # the engine's RegisterResourceRequest, which has the resource options

    def __getitem__(self, key: str) -> Any:
        if key not in self.inputs:
            raise KeyError(f"{self.kind} {self.name}: {format_unknown_name('input', key, self.inputs)}")
        return self.inputs[key]


@dataclass
class DeclaredStack:
    resources: list[DeclaredResource] = field(repr=False)
    outputs: dict[str, Any] = field(repr=False)

    def get_resources(self, kind: str, /, **inputs: Any) -> list[DeclaredResource]:
        """Return the resources of `kind` whose inputs include `inputs`."""
        return [
            candidate
            for candidate in self.resources
            if candidate.kind == kind and inputs.items() <= candidate.inputs.items()
        ]

    def get_resource(self, kind: str, /, **inputs: Any) -> DeclaredResource:
        """Return the only resource that matches, or raise an AssertionError that lists the candidates."""
        __tracebackhide__ = True
        if len(matches := self.get_resources(kind, **inputs)) == 1:
            return matches[0]
        if not (candidates := matches or self.get_resources(kind)):
            raise AssertionError(
                format_unknown_name("kind", kind, sorted({candidate.kind for candidate in self.resources}))
            )
        lines = [f"expected one {kind} matching {inputs}, found {len(matches)}"]
        input_names = sorted({name for candidate in candidates for name in candidate.inputs})
        lines += [format_unknown_name("input", name, input_names) for name in inputs if name not in input_names]
        lines += [
            f"  {candidate.name}: { ({name: candidate.inputs.get(name) for name in inputs}) }"
            for candidate in candidates
        ]
        raise AssertionError("\n".join(lines))

    def get_dependencies(self, resource: DeclaredResource) -> list[DeclaredResource]:
        """Return the transitive dependencies of `resource`, which Pulumi creates before it and deletes after it."""
        resources_by_urn = {candidate.urn: candidate for candidate in self.resources}
        dependencies: dict[str, DeclaredResource] = {}
        pending_urns = list(resource.request.dependencies)
        while pending_urns:
            if (urn := pending_urns.pop()) not in dependencies:
                dependencies[urn] = resources_by_urn[urn]
                pending_urns += dependencies[urn].request.dependencies
        return list(dependencies.values())
