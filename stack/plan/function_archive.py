"""Builds the functions' source archive. The same code and manifest always produce the same bytes."""

import io
import zipfile
from pathlib import Path

import fusion_runtime
from fusion_runtime.contract.manifest import MANIFEST_FILE, Manifest
from stack.plan.stack_plan import StackPlan

_ENTRY_FILES = ("main.py", "requirements.txt")


def build_manifest(plan: StackPlan) -> Manifest:
    config, names = plan.config, plan.names
    return Manifest(
        stack=config.stack,
        project=config.project,
        location=config.location,
        upload_bucket=names.get_bucket_name("uploads"),
        state_bucket=names.get_bucket_name("state"),
        control_dataset=names.control_dataset,
        pipelines=tuple(pipeline.route for pipeline in plan.pipelines.values()),
        namespace=names.namespace,
        max_runs=config.compute.max_runs,
        dataprep_url=config.dataprep_url,
    )


def build_archive(manifest: Manifest) -> bytes:
    package_directory = Path(fusion_runtime.__file__).parent
    # The entry files are inside the package in a wheel, and next to it in a checkout.
    entry_directory = (
        package_directory / "_entry" if (package_directory / "_entry").is_dir() else package_directory.parent
    )
    paths = {name: entry_directory / name for name in _ENTRY_FILES}
    paths |= {
        path.relative_to(package_directory.parent).as_posix(): path
        for path in package_directory.rglob("*.py")
        if path.parent != entry_directory
    }
    # Read as text, so that a checkout with CRLF line endings builds the same archive.
    contents = {name: path.read_text(encoding="utf-8") for name, path in paths.items()}
    archive = io.BytesIO()
    # Uncompressed, because the output of zlib differs between builds.
    with zipfile.ZipFile(archive, "w") as zip_file:
        for name, text in sorted((contents | {MANIFEST_FILE: manifest.to_json()}).items()):
            member = zipfile.ZipInfo(name)
            member.create_system, member.external_attr = 3, 0o100644 << 16
            zip_file.writestr(member, text)
    return archive.getvalue()
