"""Compile and run the programs in java/ against the classes of a real plugin."""

import hashlib
import os
import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path

from tests.support.real import tools

# Dataproc's workers run in UTC and English.
DATAPROC_JVM_OPTIONS = ("-Duser.timezone=UTC", "-Duser.language=en", "-Duser.country=US", "-Dfile.encoding=UTF-8")
FAST_START_JVM_OPTIONS = ("-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-OmitStackTraceInFastThrow")


def build_java_command(jar: Path, classes: Sequence[str], provided: Sequence[str]) -> list:
    """Compile java/CLASS.java for each of `classes`, and return the command that runs the first.

    `provided` are glob patterns of the jars that a CDAP server provides to the plugin.
    """
    sources = [tools.SOURCE_DIRECTORY / "java" / f"{name}.java" for name in classes]
    inputs = [path.read_bytes() for path in (jar, *sources)]
    digest = hashlib.sha256(b"".join([*inputs, repr(provided).encode()])).hexdigest()[:12]

    def compile_classes(directory):
        with zipfile.ZipFile(jar) as bundle:
            bundle.extractall(directory / "plugin")
        (directory / "provided").mkdir()
        for pattern in provided:
            for provided_jar in tools.get_cdap_jar_directory().glob(pattern):
                shutil.copy(provided_jar, directory / "provided")
        with zipfile.ZipFile(next(tools.get_core_plugin_directory().glob("cdap-data-pipeline*"))) as application:
            api = next(name for name in application.namelist() if name.startswith("lib/cdap-etl-api-6"))
            (directory / "provided" / "cdap-etl-api.jar").write_bytes(application.read(api))
        tools.run_command(
            tools.get_java().with_name("javac"),
            "-proc:none",
            "-cp",
            _build_class_path(directory),
            "-d",
            directory,
            *sources,
        )

    directory = tools.install_once(f"{classes[0]}-{digest}", compile_classes)
    return [
        tools.get_java(),
        *DATAPROC_JVM_OPTIONS,
        *FAST_START_JVM_OPTIONS,
        *tools.NO_NETWORK_JVM_OPTIONS,
        "-cp",
        _build_class_path(directory),
        classes[0],
    ]


def _build_class_path(directory: Path) -> str:
    # As on a server, a plugin uses the platform's Hadoop and its own copy of every other library.
    jars = [jar for part in ("provided/hadoop-*", "plugin/lib/*", "provided/*") for jar in sorted(directory.glob(part))]
    return os.pathsep.join(map(str, [directory, directory / "plugin", *jars]))
