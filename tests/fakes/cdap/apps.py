"""The fake CDAP's routes for pipelines and their schedules."""

import json
import re
import time
import uuid

from flask import Blueprint, request

from stack.resources.cdap.versions import get_version_sort_key, matches_selector
from tests.fakes.cdap.state import (
    FakeApp,
    abort_request,
    get_or_404,
    get_visible_artifacts,
    require_app,
    require_namespace,
)

routes = Blueprint("apps", __name__, url_prefix="/v3/namespaces/<ns>/apps")


@routes.get("")
def list_apps(ns):
    newest = -1 if request.args.get("latestOnly", "true") == "true" else 0
    return [
        {"name": name, "version": version["appVersion"], "artifact": version["artifact"], "change": version["change"]}
        for name, app in require_namespace(ns).apps.items()
        if request.args.get("nameFilter", name) == name
        for version in app.versions[newest:]
    ]


@routes.get("/<name>")
def get_app(ns, name):
    return require_app(ns, name).versions[-1]


@routes.put("/<name>")
def deploy_app(ns, name):
    body = request.get_json(force=True)
    if not re.fullmatch(r"[\w-]+", name):
        abort_request(400, f"Invalid app name: {name}")
    matches = [artifact for artifact in get_visible_artifacts(ns) if matches_selector(artifact, body["artifact"])]
    if not matches:
        abort_request(404, f"Could not find the artifact {body['artifact']['name']}.")
    text = body["config"] if isinstance(body["config"], str) else json.dumps(body["config"])
    config = json.loads(text)
    _validate_config(ns, config)
    app, change = require_namespace(ns).apps.get(name, FakeApp()), body.get("change", {})
    parent = change.pop("parentVersion", None)
    if app.versions and parent not in (None, app.versions[-1]["appVersion"]):
        abort_request(
            409, f"Cannot deploy the application because parent version '{parent}' does not match the latest."
        )
    app.versions.append(
        {
            "name": name,
            "appVersion": str(uuid.uuid4()),
            "artifact": max(matches, key=lambda artifact: get_version_sort_key(artifact["version"])),
            "configuration": text,
            "change": change | {"creationTimeMillis": time.time_ns() / 1e6},
        }
    )
    if body.get("app.deploy.update.schedules", True):
        limits = [{"type": "CONCURRENCY", "maxConcurrency": n} for n in [config.get("maxConcurrentRuns")] if n]
        schedule = {"trigger": {"type": "TIME", "cronExpression": config.get("schedule")}, "constraints": limits}
        app.schedules.clear()
        if config.get("schedule"):
            _store_schedule(app, "dataPipelineSchedule", schedule)
    require_namespace(ns).apps[name] = app
    return {"name": name}


@routes.delete("/<name>")
def delete_app(ns, name):
    if any("end" not in run.record for run in require_app(ns, name).runs.values()):
        abort_request(409, f"'application:{ns}.{name}' could not be deleted. The following programs are still running.")
    del require_namespace(ns).apps[name]
    return ""


@routes.get("/<name>/schedules")
def list_schedules(ns, name):
    return list(require_app(ns, name).schedules.values())


@routes.put("/<name>/schedules/<schedule>")
def add_schedule(ns, name, schedule):
    if schedule in require_app(ns, name).schedules:
        abort_request(409, f"'schedule:{schedule}' already exists")
    return _store_schedule(require_app(ns, name), schedule, request.get_json(force=True))


@routes.post("/<name>/schedules/<schedule>/update")
def update_schedule(ns, name, schedule):
    return _store_schedule(require_app(ns, name), schedule, _get_schedule(ns, name, schedule) | request.get_json())


@routes.post("/<name>/schedules/<schedule>/<any(enable, disable):action>")
def set_schedule_status(ns, name, schedule, action):
    stored_schedule, status = _get_schedule(ns, name, schedule), "SCHEDULED" if action == "enable" else "SUSPENDED"
    if stored_schedule["status"] == status:
        abort_request(409, f"Schedule '{schedule}' is already {action}d")
    stored_schedule["status"] = status
    return "OK"


@routes.delete("/<name>/schedules/<schedule>")
def delete_schedule(ns, name, schedule):
    _get_schedule(ns, name, schedule)
    del require_app(ns, name).schedules[schedule]
    return ""


def _get_schedule(ns, name, schedule):
    return get_or_404(require_app(ns, name).schedules, schedule, f"schedule:{schedule}")


def _store_schedule(app, name, schedule):
    if schedule["trigger"].get("cronExpression", "").endswith(" 0"):
        abort_request(500, "Day-of-Week values must be between 1 and 7")
    app.schedules[name] = schedule | {"name": name, "status": "SUSPENDED"}
    return ""


def _validate_config(ns, config):
    names = {stage["name"] for stage in config["stages"]}
    for edge in config.get("connections", ()):
        for stage_name in {edge["from"], edge["to"]} - names:
            abort_request(400, f"Invalid connection {edge}. {stage_name} is not a stage.")
    for stage in config["stages"]:
        if not any(
            matches_selector(artifact, stage["plugin"].get("artifact") or {}) for artifact in get_visible_artifacts(ns)
        ):
            abort_request(
                400, f"Plugin named '{stage['plugin']['name']}' of type '{stage['plugin']['type']}' not found."
            )
