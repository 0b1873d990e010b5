"""Calls a dynamic provider as the Pulumi engine does, without the start-up time of the CLI."""

import base64
import copy

import dill
from pulumi.runtime.rpc import unwrap_rpc_secret

from stack.errors import FusionError
from stack.resources.cdap.namespace import Namespace
from tests.support.pulumi_mocks import run_program


def get_provider_inputs(resource):
    """Return the inputs of `resource` as its provider receives them, with secrets in plaintext."""
    return {key: unwrap_rpc_secret(value) for key, value in resource.inputs.items()}


def load_provider(properties):
    return dill.loads(base64.b64decode(properties["__provider"]))


class ResourceDriver:
    """One resource of one stack. `namespace_inputs` holds the arguments of its Namespace, and `inputs` its own."""

    def __init__(self, kind, namespace_inputs, **inputs):
        self.kind, self.namespace_inputs, self.inputs = kind, dict(namespace_inputs), inputs
        self.state = None

    def declare_inputs(self):
        def declare_resource():
            if self.kind is Namespace:
                return {"urn": Namespace("it", **self.namespace_inputs | self.inputs).urn}
            namespace = Namespace("namespace", **self.namespace_inputs)
            inputs = {key: value(namespace) if callable(value) else value for key, value in self.inputs.items()}
            return {"urn": self.kind("it", namespace=namespace, **inputs).urn}

        return get_provider_inputs(run_program(declare_resource).get_resource(f"cdap:{self.kind.__name__}"))

    def up(self, **changes):
        """Run the equivalent of `pulumi up`, and return the name of the step."""
        self.inputs |= changes
        new_inputs = self.declare_inputs()
        provider = load_provider(new_inputs)
        if failures := provider.check({}, new_inputs).failures:
            raise FusionError(failures[0].reason)
        old_state = copy.deepcopy(self.state)
        diff = provider.diff("id", old_state, new_inputs) if old_state else None
        if diff and diff.changes is False:
            return "same"
        if diff and not diff.replaces:
            self.state = provider.update("id", old_state, new_inputs).outs
            return "update"
        self.state = provider.create(new_inputs).outs
        if old_state:
            provider.delete("id", old_state)
        return "replace" if old_state else "create"

    def refresh(self):
        result = load_provider(self.state).read("id", copy.deepcopy(self.state))
        self.state = result.outs if result.id else None
        return self

    def destroy(self):
        load_provider(self.state).delete("id", self.state)
        self.state = None
