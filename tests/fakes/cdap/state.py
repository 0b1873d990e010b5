"""The fake CDAP's state."""

import threading
from dataclasses import dataclass, field

from flask import abort, current_app
from werkzeug.wrappers import Response

SYSTEM_ARTIFACTS = {
    "cdap-data-pipeline": "6.11.0",
    "core-plugins": "2.13.0",
    "google-cloud": "0.24.0",
    "transform-plugins": "2.13.0",
    "database-plugins": "2.13.0",
    "wrangler-transform": "4.11.0",
}
CONNECTORS = {"File": "core-plugins", "Database": "database-plugins", "BigQuery": "google-cloud", "GCS": "google-cloud"}


@dataclass
class FakeRun:
    record: dict
    counts: dict = field(default_factory=dict)
    log: list = field(default_factory=list)


@dataclass
class FakeApp:
    versions: list[dict] = field(default_factory=list)  # oldest first
    preferences: dict = field(default_factory=dict)
    schedules: dict = field(default_factory=dict)
    runs: dict[str, FakeRun] = field(default_factory=dict)


@dataclass
class FakeNamespace:
    description: str = ""
    apps: dict[str, FakeApp] = field(default_factory=dict)
    preferences: dict = field(default_factory=dict)
    profiles: dict = field(default_factory=dict)
    keys: dict = field(default_factory=dict)
    connections: dict = field(default_factory=dict)
    drafts: dict = field(default_factory=dict)
    jars: dict = field(default_factory=dict)  # by name and version


class FakeCdapState:
    def __init__(self, run):
        self.run = run
        self.lock = threading.RLock()
        self.threads = []
        self.namespaces = {"default": FakeNamespace()}
        self.system_artifacts = list(SYSTEM_ARTIFACTS.items())
        self.requests = []  # (method, path)
        self.overrides = {}  # from a regex over "METHOD PATH" to the (body, status) that replaces the response


def get_state() -> FakeCdapState:
    return current_app.config["STATE"]


def abort_request(status: int, message: str):
    abort(Response(message, status))


def get_or_404(collection: dict, key, entity_name: str):
    return collection[key] if key in collection else abort_request(404, f"'{entity_name}' was not found.")


def require_namespace(name: str) -> FakeNamespace:
    return get_or_404(get_state().namespaces, name, f"namespace:{name}")


def require_app(ns: str, name: str) -> FakeApp:
    return get_or_404(require_namespace(ns).apps, name, f"application:{ns}.{name}.-SNAPSHOT")


def get_visible_artifacts(ns: str) -> list[dict]:
    scopes = {"SYSTEM": get_state().system_artifacts, "USER": require_namespace(ns).jars}
    return [{"name": name, "version": version, "scope": scope} for scope in scopes for name, version in scopes[scope]]
