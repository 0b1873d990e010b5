"""`known_plugins.json` has every plugin and property that the real jars declare."""

import pytest
import requests

from stack.cdap.graph import StageType
from stack.cdap.known_plugins import STREAMING_TYPES, load_known_plugins

pytestmark = pytest.mark.conformance


@pytest.mark.parametrize("artifact", ["core-plugins", "google-cloud", "wrangler-transform"])
def test_known_plugins_include_all_jar_properties(cdap_url, artifact):
    url = f"{cdap_url}/v3/namespaces/default/artifacts/{artifact}"
    [summary] = requests.get(f"{url}?scope=SYSTEM", timeout=60).json()
    plugins = requests.get(f"{url}/versions/{summary['version']}?scope=SYSTEM", timeout=60).json()["classes"]["plugins"]
    known_plugins = load_known_plugins()

    missing_properties = {
        (plugin["name"], plugin["type"]): set(plugin["properties"])
        - set(known_plugins[artifact, plugin["name"], plugin["type"]])
        for plugin in plugins
        if plugin["type"] in (*StageType, *STREAMING_TYPES)
    }

    assert missing_properties
    assert {key: names for key, names in missing_properties.items() if names} == {}
