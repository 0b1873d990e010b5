"""Install the real tools into a cache outside the checkout. When run as a module, install all of them."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

SOURCE_DIRECTORY = Path(__file__).parent
CACHE_DIRECTORY = Path(os.environ.get("FUSION_TOOLS") or Path.home() / ".cache" / "fusion-stack")
# Redirect a JVM's non-loopback requests to a closed port.
NO_NETWORK_JVM_OPTIONS = [
    f"-D{scheme}.proxy{part}" for scheme in ("http", "https") for part in ("Host=127.0.0.1", "Port=9")
]


def install_once(name: str, install: Callable[[Path], None]) -> Path:
    """Return the cache directory `name`, calling `install` on it unless an earlier call completed."""
    directory, completion_marker = CACHE_DIRECTORY / name, CACHE_DIRECTORY / f"{name}.done"
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with (CACHE_DIRECTORY / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (completion_marker.exists() and directory.is_dir()):
            shutil.rmtree(directory, ignore_errors=True)
            print(f"Installing {name} in {CACHE_DIRECTORY}", file=sys.stderr)
            install(directory)
            completion_marker.touch()
    return directory


def run_command(*command, **env) -> None:
    if not shutil.which(command[0]):
        raise RuntimeError(f"{command[0]} is not on PATH; docs/checks.md lists what the real tools need")
    process = subprocess.run(command, env=os.environ | env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if process.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{process.stdout[-4000:]}")


def install_conda_packages(*packages: str) -> Path:
    """Install the conda-forge `packages`, and return their environment's prefix."""

    def install(directory):
        run_command(
            "micromamba", "create", "-y", "-q", "-p", directory, "--override-channels", "-c", "conda-forge", *packages
        )

    return install_once("+".join(packages).replace("=", "-"), install)


def install_maven_dependencies(project: str, version: str) -> Path:
    """Download the dependencies of maven/`project`.xml, and return their directory."""

    def install(directory):
        pom, settings = SOURCE_DIRECTORY / "maven" / f"{project}.xml", SOURCE_DIRECTORY / "maven" / "settings.xml"
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
        run_command("mvn", "-B", "-q", "-gs", settings, "-f", pom, goal, f"-DoutputDirectory={directory}")

    return install_once(f"{project}-{version}", install)


def get_java() -> Path:
    """Return the path of Java 11, the version on Data Fusion 6.11.1 and its clusters. `javac` is beside it."""
    return install_conda_packages("openjdk=11") / "bin" / "java"


def get_pulumi() -> Path:
    """Return the path of the Pulumi CLI. Its directory must be on PATH, for the Python language host."""
    return install_conda_packages("pulumi-core", "pulumi-sdk-python") / "bin" / "pulumi"


def get_tofu() -> Path:
    return install_conda_packages("opentofu", "terraform-provider-google") / "bin" / "tofu"


def get_google_provider() -> Path:
    """Return the path of terraform-provider-google."""
    return next(path for path in get_tofu().parents[1].rglob("terraform-provider-google*") if os.access(path, os.X_OK))


def get_actionlint() -> Path:
    return install_conda_packages("actionlint") / "bin" / "actionlint"


def get_cdap_jar_directory() -> Path:
    return install_maven_dependencies("cdap", "6.11.0-java11")


def get_quartz_jar_directory() -> Path:
    return install_maven_dependencies("quartz", "2.4.1")


def get_core_plugin_directory() -> Path:
    return install_maven_dependencies("plugins", "2.13.0")


def find_plugin_jar(name: str, directory: Path | None = None) -> Path:
    """Return the unpublished jar `name` from `directory`, which defaults to FUSION_PLUGINS."""
    directory = directory or os.environ.get("FUSION_PLUGINS")
    jars = sorted(Path(directory).glob(f"{name}-[0-9]*.jar")) if directory else []
    if not jars:
        raise RuntimeError(f"no {name} jar: set FUSION_PLUGINS, or run: make conformance PLUGINS=DIR")
    return jars[-1]


def get_fake_gcs_server() -> Path:
    def install(directory):
        run_command("go", "install", "github.com/fsouza/fake-gcs-server@v1.56.1", GOBIN=str(directory))

    return install_once("fake-gcs-server-1.56.1", install) / "fake-gcs-server"


def find_chromium() -> Path:
    """Return the path of the system's Chromium: conda-forge has none."""
    for name in ("chromium", "chromium-browser", "google-chrome"):
        if path := shutil.which(name):
            return Path(path)
    raise RuntimeError("Chromium is not on PATH; on Debian, run: apt-get install chromium")


if __name__ == "__main__":
    for tool in (
        get_java,
        get_pulumi,
        get_tofu,
        get_actionlint,
        get_cdap_jar_directory,
        get_quartz_jar_directory,
        get_core_plugin_directory,
        get_fake_gcs_server,
        find_chromium,
    ):
        print(tool())
