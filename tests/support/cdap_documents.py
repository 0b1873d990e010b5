"""Small pipelines of core plugins, and a jar, which both the fake and a real CDAP accept."""

import io
import json
import struct
import zipfile
from pathlib import Path

from fusion_runtime.cdap.http import iter_attempts

CORE_ARTIFACT = {"name": "core-plugins", "scope": "SYSTEM", "version": "[2.0.0,3.0.0)"}
PIPELINE_ARTIFACT = {"name": "cdap-data-pipeline", "scope": "SYSTEM", "version": "[6.8.0,7.0.0)"}
# With any other profile, a real CDAP looks for a cluster.
NATIVE_PROFILE_ARGUMENTS = {"system.profile.name": "SYSTEM:native"}


def build_schema_json(**columns: str) -> str:
    fields = [{"name": name, "type": [kind, "null"]} for name, kind in columns.items()]
    return json.dumps({"type": "record", "name": "row", "fields": fields})


def build_stage(name: str, plugin: str, kind: str, artifact: dict = CORE_ARTIFACT, **properties: str) -> dict:
    return {
        "name": name,
        "plugin": {"name": plugin, "type": kind, "artifact": dict(artifact), "properties": properties},
    }


def build_copy_pipeline(**settings) -> dict:
    """Return a pipeline that copies the lines of the file `${input}` to the directory `${output}`."""
    line_schema = build_schema_json(offset="long", body="string")
    source = build_stage(
        "read", "File", "batchsource", referenceName="read", path="${input}", format="text", schema=line_schema
    )
    sink = build_stage("write", "File", "batchsink", referenceName="write", path="${output}", format="json")
    config = {"engine": "spark", "stages": [source, sink], "connections": [{"from": "read", "to": "write"}]}
    return {"artifact": dict(PIPELINE_ARTIFACT), "config": config | settings}


def build_sleep_pipeline(**settings) -> dict:
    """Return a copy pipeline whose run, on a real server, lasts until it is stopped."""
    script = """function transform(row, emitter) {
        if (/asleep$/.test(row.body)) { new java.io.File(row.body).createNewFile(); java.lang.Thread.sleep(900000); }
    }"""
    document = build_copy_pipeline(
        connections=[{"from": "read", "to": "sleep"}, {"from": "sleep", "to": "write"}], **settings
    )
    document["config"]["stages"].append(build_stage("sleep", "JavaScript", "transform", script=script))
    return document


def start_sleep_pipeline(cdap, pipeline: str, directory: Path) -> str:
    """Start `pipeline`, and return the run id once the run sleeps.

    Spark exits if it is stopped during startup, which would end the Sandbox too.
    """
    (directory / "sleep.txt").write_text(str(directory / "asleep"))
    arguments = {"input": (directory / "sleep.txt").as_uri(), "output": (directory / "slept").as_uri()}
    run_id = cdap.start_run(pipeline, arguments | NATIVE_PROFILE_ARGUMENTS)
    assert any((directory / "asleep").exists() for _ in iter_attempts(300)), cdap.find_run(pipeline, run_id)
    return run_id


def build_driver_jar(note: str = "", name: str = "org/example/Driver") -> bytes:
    """Return a jar with one empty class."""
    names = b"".join(
        struct.pack(">BH", 1, len(text)) + text + struct.pack(">BH", 7, index)
        for index, text in ((1, name.encode()), (3, b"java/lang/Object"))
    )
    class_file = struct.pack(">IHHH", 0xCAFEBABE, 0, 52, 5) + names + struct.pack(">7H", 0x21, 2, 4, 0, 0, 0, 0)
    jar = io.BytesIO()
    with zipfile.ZipFile(jar, "w") as archive:
        archive.writestr(zipfile.ZipInfo("META-INF/MANIFEST.MF"), f"Manifest-Version: 1.0\nNote: {note}\n")
        archive.writestr(zipfile.ZipInfo(f"{name}.class"), class_file)
    return jar.getvalue()
