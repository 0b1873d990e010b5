"""Driver for the real Pulumi CLI, offline on a file backend. FUSION_PULUMI selects another executable."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML

from tests.support.real import tools

_INHERITED_VARIABLES = ("LANG", "TMPDIR", "PYTHONPATH", "NO_GCE_CHECK", "GCE_METADATA_HOST", "GCE_METADATA_IP")
_IGNORED_OPERATIONS = ("same", "refresh", "read", "create-replacement", "delete-replaced")


@dataclass(frozen=True)
class PulumiResult:
    exit_code: int
    text: str  # stdout and stderr
    steps: dict[str, str]  # create, update, replace or delete, by resource name


def kill_with_plugins(cli: subprocess.Popen) -> None:
    """Kill a CLI process that `PulumiCli.start` returned, and its plugins, which have their own process groups."""
    cli.kill()
    for pid in map(int, subprocess.check_output(["ps", "-A", "-o", "pid="]).split()):
        with suppress(ProcessLookupError):
            if os.getsid(pid) == cli.pid:
                os.kill(pid, signal.SIGKILL)


class PulumiCli:
    """One stack of the project in `project`. `path` is prepended to PATH, for a fake plugin."""

    def __init__(
        self,
        project: Path,
        state_directory: Path,
        stack: str = "dev",
        env: Mapping[str, str] | None = None,
        path: Sequence[Path] = (),
    ):
        self.project, self.stack, self.backend = project, stack, state_directory / "backend"
        self.executable = os.environ.get("FUSION_PULUMI") or str(tools.get_pulumi())
        directories = [*path, Path(sys.executable).parent, tools.get_pulumi().parent, os.environ["PATH"]]
        self.env = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ} | {
            "PATH": os.pathsep.join(map(str, directories)),
            "HOME": str(state_directory),
            "GOOGLE_OAUTH_ACCESS_TOKEN": "test-token",
            "PULUMI_HOME": str(state_directory / "home"),
            "PULUMI_BACKEND_URL": self.backend.as_uri(),
            "PULUMI_CONFIG_PASSPHRASE": "test",
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
            # Required by --event-log.
            "PULUMI_DEBUG_COMMANDS": "true",
            **(env or {}),
        }
        self.backend.mkdir(parents=True, exist_ok=True)
        self._link_virtualenv()
        self.run("stack", "select", "--create")

    def preview(self, *arguments: str, check: bool = True) -> PulumiResult:
        return self._deploy("preview", *arguments, check=check)

    def up(self, *arguments: str, check: bool = True) -> PulumiResult:
        """Run `pulumi up` without a preview, which would double the time."""
        return self._deploy("up", "--yes", "--skip-preview", *arguments, check=check)

    def refresh(self, *arguments: str, check: bool = True) -> PulumiResult:
        return self._deploy("refresh", "--yes", "--skip-preview", *arguments, check=check)

    def destroy(self, *arguments: str, check: bool = True) -> PulumiResult:
        return self._deploy("destroy", "--yes", "--skip-preview", *arguments, check=check)

    def get_outputs(self) -> dict:
        return json.loads(self._capture_stdout("stack", "output", "--json"))

    def export_resources(self) -> list[dict]:
        """Return the resources in the state, with their secrets encrypted."""
        return json.loads(self._capture_stdout("stack", "export"))["deployment"].get("resources") or []

    def run(self, *arguments: str, check: bool = True) -> PulumiResult:
        process = self.start(*arguments)
        text = process.communicate(timeout=900)[0]
        assert not (check and process.returncode), f"pulumi {arguments[0]} failed:\n{text}"
        return PulumiResult(process.returncode, text, {})

    def start(self, *arguments: str, stderr: int = subprocess.STDOUT) -> subprocess.Popen:
        """Start the CLI in a new process session, so that `kill_with_plugins` can find its plugins."""
        return subprocess.Popen(
            [self.executable, "--non-interactive", "--color=never", *arguments, "--stack", self.stack],
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            start_new_session=True,
        )

    def _capture_stdout(self, *arguments: str) -> str:
        process = self.start(*arguments, stderr=subprocess.PIPE)
        text, errors = process.communicate(timeout=900)
        assert process.returncode == 0, errors
        return text

    def _deploy(self, *arguments: str, check: bool) -> PulumiResult:
        with tempfile.TemporaryDirectory() as directory:
            log = Path(directory, "events.json")
            log.touch()
            result = self.run(*arguments, "--event-log", str(log), check=check)
            events = [json.loads(line) for line in log.read_text().splitlines()]
        steps = [event["resourcePreEvent"]["metadata"] for event in events if "resourcePreEvent" in event]
        changes = {
            step["urn"].rpartition("::")[2]: step["op"]
            for step in steps
            if step["op"] not in _IGNORED_OPERATIONS and not step["type"].startswith("pulumi:")
        }
        return PulumiResult(result.exit_code, result.text, changes)

    def _link_virtualenv(self) -> None:
        runtime = YAML(typ="safe").load(self.project / "Pulumi.yaml")["runtime"]
        name = runtime.get("options", {}).get("virtualenv") if isinstance(runtime, dict) else None
        if name and not (self.project / name).exists():
            (self.project / name).symlink_to(sys.prefix)
