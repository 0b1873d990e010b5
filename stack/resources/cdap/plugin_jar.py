"""A plugin or a JDBC driver, uploaded to the namespace."""

import hashlib
import json
import os
import re
import zipfile
from pathlib import Path
from typing import Any

from pulumi import ResourceOptions
from pulumi.dynamic import Resource

from fusion_runtime.cdap.namespace_client import NamespaceClient
from stack.errors import FusionError, format_unknown_name
from stack.resources.cdap.namespace import Namespace
from stack.resources.cdap.ownership import OwnershipTag
from stack.resources.cdap.provider import CdapObjectProvider, LiveObject, Props

_FILE_NAME_PATTERN = re.compile(r"([\w-]+?)-(\d[\w.-]*)\.jar")
_DEFAULT_PARENTS = ("system:cdap-data-pipeline[6.0.0,7.0.0)", "system:cdap-data-streams[6.0.0,7.0.0)")
_TAG_PROPERTY, _DIGEST_PROPERTY = "fusion.owner", "fusion.digest"


class PluginJar(Resource, module="cdap", name="PluginJar"):
    """An uploaded jar. `name` and `version` default to those in NAME-VERSION.jar, and `manifest` to NAME-VERSION.json.

    With `jdbc_driver`, a class name, stages reference the jar as `jdbcPluginName: JDBC_NAME`, which defaults to `name`.
    """

    def __init__(
        self,
        resource_name: str,
        *,
        namespace: Namespace,
        jar: Path,
        name: str | None = None,
        version: str | None = None,
        manifest: Path | None = None,
        jdbc_driver: str | None = None,
        jdbc_name: str | None = None,
        adopt: bool = False,
        opts: ResourceOptions | None = None,
    ) -> None:
        if name_match := _FILE_NAME_PATTERN.fullmatch(jar.name):
            name, version = name or name_match[1], version or name_match[2]
        if not (name and version):
            raise FusionError(f"{jar}: set the artifact's name and version, or name the file NAME-VERSION.jar")
        if manifest is None and jar.with_suffix(".json").is_file():
            manifest = jar.with_suffix(".json")
        _check_jar(jar, jdbc_driver)
        files = {"jar": os.path.relpath(jar), "manifest": os.path.relpath(manifest) if manifest else ""}
        driver = {"name": jdbc_name or name, "className": jdbc_driver} if jdbc_driver else {}
        digest = _compute_digest(jar.read_bytes(), _load_manifest(files["manifest"], driver))
        self.fingerprint = f"{name} {version} {digest}"
        props = namespace.build_object_props(
            name, version=version, files=files, driver=driver, digest=digest, adopt=adopt
        )
        super().__init__(PluginJarProvider(), resource_name, props, namespace.build_object_options(opts))


class PluginJarProvider(CdapObjectProvider):
    """The provider of `PluginJar`.

    The ownership tag is a property of the artifact. An upload cannot set properties, so a preference stores the tag
    during the upload.
    """

    kind = "jar"
    identity_inputs = ("endpoint", "namespace", "name", "version")
    ignored_inputs = ("adopt", "files")

    def get_live_object(self, client: NamespaceClient, props: Props) -> LiveObject | None:
        properties = client.get_jar_properties(props["name"], props["version"])
        if properties is None:
            return None
        tag_text = properties.get(_TAG_PROPERTY) or client.get_preferences().get(_get_upload_preference_key(props), "")
        return LiveObject(tag_text, {"digest": properties.get(_DIGEST_PROPERTY, "")})

    def write_object(
        self, client: NamespaceClient, olds: Props, news: Props, tag: OwnershipTag, live_object: LiveObject | None
    ) -> None:
        name, version = news["name"], news["version"]
        manifest = _load_manifest(news["files"]["manifest"], news.get("driver", {}))
        if live_object is None or live_object.inputs["digest"] != news["digest"]:
            jar = Path(news["files"]["jar"]).read_bytes()
            client.update_preferences({_get_upload_preference_key(news): str(tag)})
            if live_object:
                client.delete_jar(name, version)
            client.upload_jar(name, version, jar, manifest["parents"], manifest["plugins"])
        client.put_jar_properties(
            name, version, manifest["properties"] | {_TAG_PROPERTY: str(tag), _DIGEST_PROPERTY: news["digest"]}
        )
        client.update_preferences({}, removed_keys=[_get_upload_preference_key(news)])

    def delete_object(self, client: NamespaceClient, props: Props) -> None:
        client.delete_jar(props["name"], props["version"])


def _get_upload_preference_key(props: Props) -> str:
    return f"fusion.uploading.{props['name']}.{props['version']}"


def _check_jar(jar: Path, driver: str | None) -> None:
    try:
        with zipfile.ZipFile(jar) as archive:
            classes = [name[:-6].replace("/", ".") for name in archive.namelist() if name.endswith(".class")]
    except (OSError, zipfile.BadZipFile) as error:
        raise FusionError(f"{jar}: cannot be read as a jar: {error}") from None
    if driver and driver not in classes:
        raise FusionError(
            f"{jar}: {format_unknown_name('class', driver, [name for name in classes if 'Driver' in name])}"
        )


def _load_manifest(path: str, driver: dict[str, str]) -> dict[str, Any]:
    """Load a plugin's .json file, which lists its parent artifacts and its Studio forms, and add `driver` to it."""
    try:
        file_content = json.loads(Path(path).read_bytes()) if path else {}
        manifest = {
            "parents": list(file_content.get("parents", _DEFAULT_PARENTS)),
            "plugins": list(file_content.get("plugins", ())),
            "properties": dict(file_content.get("properties", {})),
        }
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise FusionError(f"{path}: cannot be read as a plugin's manifest: {error}") from None
    drivers = [{**driver, "type": "jdbc", "description": "JDBC driver"}] if driver else []
    return manifest | {"plugins": [*manifest["plugins"], *drivers]}


def _compute_digest(jar: bytes, manifest: dict[str, Any]) -> str:
    return hashlib.sha256(jar + json.dumps(manifest, sort_keys=True).encode()).hexdigest()[:16]
