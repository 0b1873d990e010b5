"""Resolves artifact selectors against the versions that an instance has."""

import copy
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from fusion_runtime.cdap.models import CdapArtifact
from stack.errors import FusionError, format_unknown_name

_RANGE_PATTERN = re.compile(r"([\[(])\s*([^,\s]+)\s*,\s*([^,\s]+)\s*([\])])")


def get_version_sort_key(version: str) -> tuple[tuple[int, ...], bool, str]:
    """Return a key for CDAP's version order: numeric, with a suffixed version before its release."""
    numbers, _, suffix = version.partition("-")
    parts = tuple(int(part) for part in re.findall(r"\d+", numbers))
    return parts + (0,) * (3 - len(parts)), not suffix, suffix


def matches_selector(artifact: Mapping[str, str], selector: Mapping[str, str]) -> bool:
    """Return whether `artifact` matches the optional `name`, `scope` and `version` of `selector`.

    `version` may be a range.
    """
    if any(selector.get(key) and selector[key].lower() != artifact.get(key, "").lower() for key in ("name", "scope")):
        return False
    version, requested_version = artifact.get("version", ""), selector.get("version", "").strip()
    if version == requested_version or not (bounds := _RANGE_PATTERN.fullmatch(requested_version)):
        return requested_version in ("", version)
    lower_key, version_key, upper_key = (
        get_version_sort_key(bounds[2]),
        get_version_sort_key(version),
        get_version_sort_key(bounds[3]),
    )
    return (lower_key < version_key or (lower_key == version_key and bounds[1] == "[")) and (
        version_key < upper_key or (version_key == upper_key and bounds[4] == "]")
    )


def resolve_newest_artifact(selector: Mapping[str, str], artifacts: Sequence[CdapArtifact]) -> dict[str, str]:
    if matches := [artifact for artifact in artifacts if matches_selector(asdict(artifact), selector)]:
        return asdict(max(matches, key=lambda artifact: get_version_sort_key(artifact.version)))
    name = selector["name"]
    if available_versions := sorted(
        f"{artifact.version} ({artifact.scope})" for artifact in artifacts if artifact.name == name
    ):
        requested_version = " ".join(filter(None, [selector.get("version"), f"({selector.get('scope', 'any scope')})"]))
        raise FusionError(f"the instance has {name} {', '.join(available_versions)}, but not {requested_version}")
    raise FusionError(
        f"{format_unknown_name('artifact', name, sorted({artifact.name for artifact in artifacts}))} on the instance"
    )


def iter_artifact_elements(document: dict[str, Any]) -> Iterator[tuple[tuple[str, str], dict[str, Any]]]:
    """Yield each element of `document` that may have an `artifact`, with a key that is stable across its versions."""
    yield ("pipeline", ""), document
    for section in ("stages", "postActions"):
        for stage in document["config"].get(section) or ():
            yield (section, stage["name"]), stage["plugin"]
    if engine := (document["config"].get("transformationPushdown") or {}).get("plugin"):
        yield ("pushdown", ""), engine


def pin_artifact_versions(document: dict[str, Any], artifacts: Sequence[CdapArtifact]) -> dict[str, Any]:
    """Return `document` with exact artifact versions, which Studio needs to open a stage.

    A plugin without an artifact is left for CDAP to resolve.
    """
    document = copy.deepcopy(document)
    for _, element in iter_artifact_elements(document):
        if (element.get("artifact") or {}).get("name"):
            element["artifact"] = resolve_newest_artifact(element["artifact"], artifacts)
    return document


def unpin_artifact_versions(live_document: dict[str, Any], declared_document: dict[str, Any]) -> dict[str, Any]:
    """Return `live_document` with each artifact replaced by the declared selector that it matches."""
    live_document = copy.deepcopy(live_document)
    declared_elements = dict(iter_artifact_elements(declared_document))
    for key, element in iter_artifact_elements(live_document):
        if key in declared_elements and matches_selector(
            element.get("artifact") or {}, declared_elements[key].get("artifact") or {}
        ):
            element.pop("artifact", None)
            if "artifact" in declared_elements[key]:
                element["artifact"] = declared_elements[key]["artifact"]
    return live_document
