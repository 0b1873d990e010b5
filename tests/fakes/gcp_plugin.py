"""A fake `pulumi-resource-gcp` for the real Pulumi CLI, which stores its resources in a file."""

import shlex
import sys
from pathlib import Path

from tests.fakes.gcp import FakeGoogle

CLOUD_VARIABLE = "FAKE_GCP_STATE_FILE"
_SERVER = "tests.fakes.gcp_server"


def write_plugin(directory: Path, google: FakeGoogle) -> Path:
    """Write the plugin's executable to `directory`, and return the path of its resource file.

    With `directory` first on PATH, Pulumi starts it instead of the real plugin.
    """
    directory.mkdir(parents=True, exist_ok=True)
    cloud_path, script = directory / "cloud.json", directory / "pulumi-resource-gcp"
    google.save(cloud_path)
    variables = (
        f"{CLOUD_VARIABLE}={shlex.quote(str(cloud_path))} PYTHONPATH={shlex.quote(str(Path(__file__).parents[2]))}"
    )
    script.write_text(f'#!/bin/sh\n{variables} exec {shlex.quote(sys.executable)} -P -m {_SERVER} "$@"\n')
    script.chmod(0o755)
    return cloud_path
