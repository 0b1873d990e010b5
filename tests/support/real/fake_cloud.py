"""The Pulumi program under the real Pulumi CLI, with a fake Google provider."""

import shutil

from tests.fakes.gcp import FakeGoogle
from tests.fakes.gcp_plugin import write_plugin
from tests.support.real.pulumi import PulumiCli


class FakeCloud:
    """A fake Google Cloud project, which several stacks may share."""

    def __init__(self, directory, google):
        self.directory = directory
        self.file = write_plugin(directory / "plugins", google)

    @property
    def google(self):
        return FakeGoogle.load(self.file)

    def update_resource(self, key, **values):
        """Modify the live resource `key` outside Pulumi, to simulate drift."""
        google = self.google
        google.live[key] |= values
        google.save(self.file)

    def create_stack(self, project, stack="dev", env=None):
        pulumi = PulumiCli(project, self.directory / "pulumi", stack, env, path=[self.file.parent])
        # Pulumi prefers a plugin on PATH to any other, so the real provider cannot start.
        assert shutil.which("pulumi-resource-gcp", path=pulumi.env["PATH"]) == str(
            self.file.parent / "pulumi-resource-gcp"
        )
        set_config(pulumi, "settle_seconds", "0")
        return pulumi


def set_config(pulumi, path, value, *options):
    pulumi.run("config", "set", "--path", *options, path, value)
