"""Real servers on loopback.

`python -m tests.support.real.servers [PORT]` starts a CDAP server that tests reuse through FUSION_CDAP_URL.
"""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import requests

from tests.support.real import tools

CLOSED_ADDRESS = "127.0.0.1:9"
ARTIFACT_PARENTS = {"parents": ["system:cdap-data-pipeline[6.0.0,7.0.0)"]}
UNPUBLISHED_PLUGINS = ("wrangler-transform", "google-cloud")
STARTUP_TIMEOUT_SECONDS = 1200


@contextmanager
def run_cdap_server(directory: Path, port: int | None = None) -> Iterator[str]:
    """Run CDAP with the core plugins and any in FUSION_PLUGINS, and yield its URL."""
    port = port or _find_free_port()
    url = f"http://127.0.0.1:{port}"
    jars = sorted(
        tools.get_cdap_jar_directory().glob("*.jar"), key=lambda jar: (not jar.name.startswith("cdap-"), jar.name)
    )
    # Only Wrangler needs `dataprep`. The fake service lists no workspaces, which deleting a namespace queries.
    services = {"pipeline": "studio"} | ({"dataprep": "service"} if os.environ.get("FUSION_PLUGINS") else {})
    _write_settings(directory, port, services)
    _link_artifacts(directory / "artifacts")
    # CDAP's `dataprep` capability deploys the system artifact of this name.
    _build_jar("DirectiveConfigApp", directory / "artifacts" / "wrangler-service-4.11.0.jar")
    _build_jar("UrlSystemClassLoader", directory / "loader.jar")
    class_path = os.pathsep.join(map(str, [directory / "conf", directory / "loader.jar", *jars]))
    command = [tools.get_java(), "-Xmx4g", "-Duser.timezone=UTC", "-Dfile.encoding=UTF-8", "-cp", class_path]
    command += ["-Djava.system.class.loader=UrlSystemClassLoader"]
    # Spark exits the JVM if a run is stopped while its web UI is starting.
    command += ["-Dspark.ui.enabled=false"]
    # On deploy, Google's plugins load credentials and may call BigQuery: give them placeholders and a closed port.
    command += tools.NO_NETWORK_JVM_OPTIONS
    environment = {
        "NO_GCE_CHECK": "true",
        "GCE_METADATA_HOST": CLOSED_ADDRESS,
        "CLOUDSDK_CONFIG": str(directory / "gcloud"),
    }
    environment |= {"GOOGLE_APPLICATION_CREDENTIALS": str(_write_credentials(directory))}
    environment |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_COMPAT": "spark3_2.12", "HOME": str(directory)}

    def is_available():
        apps = f"{url}/v3/namespaces/system/apps"
        return all(
            requests.get(f"{apps}/{app}/services/{service}/available", timeout=10).ok
            for app, service in services.items()
        )

    with _run_server_process([*command, "io.cdap.cdap.StandaloneMain"], directory, environment, is_available):
        yield url


@contextmanager
def run_gcs_server(directory: Path) -> Iterator[str]:
    """Run fake-gcs-server in memory, and yield its URL."""
    port = _find_free_port()
    url = f"http://127.0.0.1:{port}"
    command = [tools.get_fake_gcs_server(), "-scheme", "http", "-host", "127.0.0.1", "-port", str(port)]
    command += ["-backend", "memory", "-public-host", f"127.0.0.1:{port}", "-external-url", url]
    with _run_server_process(command, directory, {}, lambda: requests.get(f"{url}/storage/v1/b", timeout=10).ok):
        yield url


@contextmanager
def _run_server_process(
    command: list, directory: Path, environment: dict[str, str], is_ready: Callable[[], bool]
) -> Iterator[None]:
    log = directory / "server.log"
    environment = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", **environment}
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=directory, env=environment, stdout=output, stderr=subprocess.STDOUT)
    try:
        deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
        while not _check_readiness(is_ready):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the server did not start:\n{log.read_text()[-4000:]}")
            time.sleep(0.2)
        yield
    finally:
        process.kill()
        process.wait()


def _check_readiness(is_ready: Callable[[], bool]) -> bool:
    try:
        return is_ready()
    except requests.RequestException:
        return False


def _find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _write_settings(directory: Path, port: int, capabilities: Iterable[str]) -> None:
    with zipfile.ZipFile(next(tools.get_cdap_jar_directory().glob("cdap-common-*.jar"))) as common:
        defaults = ElementTree.fromstring(common.read("cdap-default.xml"))
    with zipfile.ZipFile(next(tools.get_cdap_jar_directory().glob("cdap-standalone-*.jar"))) as standalone:
        bootstrap = standalone.extract("bootstrap/sandbox.json", directory)
        standalone.extractall(directory, [f"capability/{name}.json" for name in capabilities])
    # CDAP has no authentication, and by default listens on every interface.
    settings = {element.findtext("name"): "127.0.0.1" for element in defaults if element.findtext("value") == "0.0.0.0"}
    settings |= {
        "app.artifact.dir": directory / "artifacts",
        "app.program.spark.compat": "spark3_2.12",
        "artifact.localizer.metadata.service.token.endpoint": f"http://{CLOSED_ADDRESS}",
        "bootstrap.file": bootstrap,
        "capability.config.dir": directory / "capability",
        "enable.unrecoverable.reset": "true",
        "local.data.dir": directory / "data",
        "market.base.url": f"http://{CLOSED_ADDRESS}",
        "router.bind.port": port,
        "router.server.address": "127.0.0.1",
        "security.store.file.path": directory / "data",
        "security.store.provider": "file",
        "standalone.disable.ui": "true",
    }
    (directory / "conf").mkdir()
    shutil.copy(tools.SOURCE_DIRECTORY / "logback.xml", directory / "conf")
    _write_xml(directory / "conf" / "cdap-site.xml", settings)
    _write_xml(directory / "conf" / "cdap-security.xml", {"security.store.file.password": secrets.token_hex()})


def _write_credentials(directory: Path) -> Path:
    placeholders = dict.fromkeys(("client_id", "client_secret", "refresh_token"), "none")
    path = directory / "credentials.json"
    path.write_text(json.dumps({"type": "authorized_user", "token_uri": f"http://{CLOSED_ADDRESS}", **placeholders}))
    return path


def _write_xml(path: Path, settings: dict) -> None:
    root = ElementTree.Element("configuration")
    for name, value in settings.items():
        setting = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(setting, "name").text = name
        ElementTree.SubElement(setting, "value").text = str(value)
    ElementTree.ElementTree(root).write(path)


def _link_artifacts(directory: Path) -> None:
    directory.mkdir()
    jars = list(tools.get_core_plugin_directory().glob("*.jar"))
    if os.environ.get("FUSION_PLUGINS"):
        jars += [tools.find_plugin_jar(name).resolve() for name in UNPUBLISHED_PLUGINS]
    for jar in jars:
        link = directory / jar.name.replace("pipeline3_2.12", "pipeline")
        link.symlink_to(jar)
        if not jar.name.startswith("cdap-data-pipeline"):
            link.with_suffix(".json").write_text(json.dumps(ARTIFACT_PARENTS))


def _build_jar(main_class: str, jar: Path) -> None:
    source, class_path = tools.SOURCE_DIRECTORY / "java" / f"{main_class}.java", f"{tools.get_cdap_jar_directory()}/*"
    with tempfile.TemporaryDirectory() as classes:
        # CDAP 6.11.0 cannot inspect a handler's class file if it is newer than Java 8's.
        options = ["-proc:none", "--release", "8", "-cp", class_path, "-d", classes]
        tools.run_command(tools.get_java().with_name("javac"), *options, source)
        tools.run_command(tools.get_java().with_name("jar"), "cfe", jar, main_class, "-C", classes, ".")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    requested_port = int(sys.argv[1]) if sys.argv[1:] else None
    with (
        tempfile.TemporaryDirectory(prefix="cdap-") as temporary_directory,
        run_cdap_server(Path(temporary_directory), requested_port) as cdap_url,
    ):
        print(f"export FUSION_CDAP_URL={cdap_url}  # its log is {temporary_directory}/server.log", flush=True)
        signal.pause()
