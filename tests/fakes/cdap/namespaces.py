"""The fake CDAP's routes for namespaces and their objects other than pipelines."""

import io
import json
import re
import zipfile

from flask import Blueprint, request

from tests.fakes.cdap.state import (
    CONNECTORS,
    FakeNamespace,
    abort_request,
    get_or_404,
    get_state,
    get_visible_artifacts,
    require_app,
    require_namespace,
)

routes = Blueprint("contents", __name__, url_prefix="/v3")
NAMESPACE_PATH = "/namespaces/<ns>"
ARTIFACT_PATH = f"{NAMESPACE_PATH}/artifacts/<name>/versions/<version>"
STUDIO_PATH = "/namespaces/system/apps/pipeline/services/studio/methods/v1/contexts/<ns>"
ITEM_PATH = f"{NAMESPACE_PATH}/<any(profiles, securekeys):kind>"
STUDIO_ITEM_PATH = f"{STUDIO_PATH}/<any(connections, drafts):kind>"


@routes.get("/namespaces")
def list_namespaces():
    return [{"name": name} for name in get_state().namespaces]


@routes.get(NAMESPACE_PATH)
def get_namespace(ns):
    return {"name": ns, "description": require_namespace(ns).description}


@routes.put(NAMESPACE_PATH)
def create_namespace(ns):
    if ns in ("default", "system", "cdap") or not re.fullmatch(r"\w+", ns):
        abort_request(400, f"Cannot create the namespace '{ns}'.")
    get_state().namespaces.setdefault(ns, FakeNamespace((request.get_json(silent=True) or {}).get("description", "")))
    return f"Namespace '{ns}' created successfully."


@routes.delete(f"/unrecoverable{NAMESPACE_PATH}")
def delete_namespace(ns):
    require_namespace(ns)
    del get_state().namespaces[ns]
    return ""


@routes.get("/namespaces/system/apps/pipeline")
def get_studio_app():
    return {"name": "pipeline"}


@routes.get(f"{NAMESPACE_PATH}/data/datasets")
def list_datasets(ns):
    return []


@routes.route(f"{NAMESPACE_PATH}/preferences", methods=["GET", "PUT"])
@routes.route(f"{NAMESPACE_PATH}/apps/<name>/preferences", methods=["GET", "PUT"])
def get_or_put_preferences(ns, name=None):
    owner = require_app(ns, name) if name else require_namespace(ns)
    if request.method == "GET":
        return owner.preferences
    scope, _, profile = request.get_json().get("system.profile.name", "").partition(":")
    if (
        scope == "USER"
        and get_or_404(require_namespace(ns).profiles, profile, f"profile:{profile}")["status"] != "ENABLED"
    ):
        abort_request(409, f"Profile {profile} is disabled. It cannot be assigned to any programs or schedules")
    owner.preferences = request.get_json()
    return ""


@routes.get(ITEM_PATH)
@routes.get(STUDIO_ITEM_PATH)
def list_items(ns, kind):
    return [{"name": item["name"]} for item in _get_items(ns, kind).values()]


@routes.get(f"{ITEM_PATH}/<name>")
@routes.get(f"{STUDIO_ITEM_PATH}/<name>")
def get_item(ns, kind, name):
    item = get_or_404(_get_items(ns, kind), name, name)
    return item["data"] if kind == "securekeys" else item


@routes.get(f"{NAMESPACE_PATH}/securekeys/<name>/metadata")
def get_key_metadata(ns, name):
    return {"name": name, "description": get_or_404(require_namespace(ns).keys, name, name)["description"]}


@routes.put(f"{ITEM_PATH}/<name>")
@routes.put(f"{STUDIO_ITEM_PATH}/<name>")
def put_item(ns, kind, name):
    item = {"name": name} | request.get_json()
    if kind == "securekeys" and not item["data"].strip():
        abort_request(400, "The data field must not be null or empty.")
    if kind == "profiles":
        _validate_autoscaling(item["provisioner"])
        item["status"] = require_namespace(ns).profiles.get(name, {}).get("status", "ENABLED")
    _get_items(ns, kind)[name] = item
    return ""


@routes.delete(f"{ITEM_PATH}/<name>")
@routes.delete(f"{STUDIO_ITEM_PATH}/<name>")
def delete_item(ns, kind, name):
    item = get_or_404(_get_items(ns, kind), name, name)
    if kind == "profiles":
        owners = [require_namespace(ns), *require_namespace(ns).apps.values()]
        is_assigned = any(owner.preferences.get("system.profile.name") == f"USER:{name}" for owner in owners)
        if is_assigned or item["status"] == "ENABLED":
            abort_request(409, f"Profile {name} is enabled or still assigned, so it cannot be deleted.")
    del _get_items(ns, kind)[name]
    return ""


@routes.post(f"{NAMESPACE_PATH}/profiles/<name>/<any(enable, disable):action>")
def set_profile_status(ns, name, action):
    profile, status = get_or_404(require_namespace(ns).profiles, name, name), f"{action}d".upper()
    if profile["status"] == status:
        abort_request(409, f"Profile {name} already {action}d")
    profile["status"] = status
    return ""


@routes.get(f"{NAMESPACE_PATH}/artifacts")
def list_artifacts(ns):
    return [
        artifact
        for artifact in get_visible_artifacts(ns)
        if request.args.get("scope", artifact["scope"]) == artifact["scope"]
    ]


@routes.post(f"{NAMESPACE_PATH}/artifacts/<name>")
def upload_artifact(ns, name):
    key = name, request.headers["Artifact-Version"]
    if not zipfile.is_zipfile(io.BytesIO(request.get_data())):
        abort_request(400, "The artifact is not a zip file.")
    if key in require_namespace(ns).jars:
        abort_request(409, f"'artifact:{ns}.{name}.{key[1]}' already exists")
    require_namespace(ns).jars[key] = {
        "plugins": json.loads(request.headers.get("Artifact-Plugins", "[]")),
        "properties": {},
    }
    return "Artifact added successfully"


@routes.route(f"{ARTIFACT_PATH}/properties", methods=["GET", "PUT"])
def get_or_put_artifact_properties(ns, name, version):
    jar = get_or_404(require_namespace(ns).jars, (name, version), f"artifact:{name}")
    if request.method == "PUT":
        jar["properties"] = request.get_json()
    return jar["properties"]


@routes.delete(ARTIFACT_PATH)
def delete_artifact(ns, name, version):
    get_or_404(require_namespace(ns).jars, (name, version), f"artifact:{name}")
    del require_namespace(ns).jars[name, version]
    return ""


@routes.get(f"{ARTIFACT_PATH}/extensions/<kind>")
def list_plugins(ns, name, version, kind):
    plugins = []
    for artifact in get_visible_artifacts(ns):
        if artifact["scope"] == "USER":
            artifact_plugins = require_namespace(ns).jars[artifact["name"], artifact["version"]]["plugins"]
        else:
            artifact_plugins = [
                {"name": key, "type": "connector"} for key in CONNECTORS if CONNECTORS[key] == artifact["name"]
            ]
        plugins += [plugin | {"artifact": artifact} for plugin in artifact_plugins if plugin["type"] == kind]
    return plugins


def _validate_autoscaling(provisioner):
    """Apply the rule of CDAP's DataprocProvisioner.validateProperties, which every profile PUT calls."""
    properties = {item["name"]: item.get("value") for item in provisioner.get("properties", ())}
    conflicts = properties.keys() & {"workerNumNodes", "secondaryWorkerNumNodes", "autoScalingPolicy"}
    if provisioner["name"] == "gcp-dataproc" and properties.get("enablePredefinedAutoScaling") == "true" and conflicts:
        abort_request(400, f"{', '.join(sorted(conflicts))}: not allowed when enablePredefinedAutoScaling is enabled")


def _get_items(ns, kind):
    return getattr(require_namespace(ns), "keys" if kind == "securekeys" else kind)
