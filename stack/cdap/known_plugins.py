"""The names, types and properties of the plugins in five artifacts, for detecting misspellings.

An instance may have newer plugins and properties, so a name is an error only if it is similar to a known one.
"""

import json
from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from stack.cdap.graph import StageType

STREAMING_TYPES = ("streamingsource", "windower")


@cache
def load_known_plugins() -> dict[tuple[str, str, str], list[str]]:
    """Load the property names, by (artifact, plugin name, plugin type)."""
    artifacts = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    return {
        (artifact, *key.split(" ")): properties.split()
        for artifact, plugins in artifacts.items()
        for key, properties in plugins.items()
    }


def find_plugin_errors(
    name: str, type_: str, artifact: str | None, properties: Collection[str]
) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield the path of each invalid key in the plugin's declaration, with a message."""
    known_plugins = load_known_plugins()
    if type_ in STREAMING_TYPES:
        yield ("type",), f"'{type_}' is a type of real-time pipelines, and a spec is a batch pipeline"
        return
    if type_ not in StageType:
        if match := _find_close_match(type_, StageType):
            yield ("type",), f"unknown plugin type '{type_}'; did you mean '{match}'?"
        return
    if artifact and artifact not in {key[0] for key in known_plugins}:
        if match := _find_close_match(artifact, {key[0] for key in known_plugins if key[1] == name}, cutoff=0.9):
            yield ("artifact",), f"unknown artifact '{artifact}'; did you mean '{match}'?"
        return

    candidates = [key for key in known_plugins if artifact in (None, key[0])]
    name_matches = [key for key in candidates if key[1] == name]
    valid_properties = {
        property_name for key in name_matches if key[2] == type_ for property_name in known_plugins[key]
    }
    hint = "" if artifact else " For a plugin of another artifact, set 'artifact'."
    if not name_matches:
        if match := _find_close_match(name, {key[1] for key in candidates}):
            yield ("name",), f"unknown plugin '{name}'; did you mean '{match}'?{hint}"
    elif not any(key[2] == type_ for key in name_matches):
        types = sorted({key[2] for key in name_matches})
        advice = "a spec is a batch pipeline" if set(types) <= set(STREAMING_TYPES) else "set 'type', or move the stage"
        yield ("name",), f"plugin '{name}' has the type {' or '.join(types)}, not {type_}; {advice}.{hint}"
    for property_name in properties:
        if property_name not in valid_properties and (
            match := _find_close_match(property_name, valid_properties.difference(properties))
        ):
            yield (
                ("properties", property_name),
                f"plugin '{name}' has no property '{property_name}'; did you mean '{match}'?",
            )


def _find_close_match(name: str, valid_names: Iterable[str], cutoff: float = 0.8) -> str | None:
    choices = {choice.lower(): choice for choice in sorted(valid_names)}
    # Similarity is low where two letters of a short name are transposed.
    anagrams = [choice for choice in choices if sorted(choice) == sorted(name.lower())]
    return next(
        (choices[match] for match in anagrams or get_close_matches(name.lower()[:100], choices, 1, cutoff)), None
    )
