"""The fake CDAP's routes for starting and stopping runs, and for their records, logs and metrics."""

import json
import threading
import time
import uuid

from flask import Blueprint, request

from tests.fakes.cdap.state import FakeRun, abort_request, get_or_404, get_state, require_app, require_namespace

routes = Blueprint("runs", __name__, url_prefix="/v3")
RUNS_PATH = "/namespaces/<ns>/apps/<name>/workflows/DataPipelineWorkflow/runs"


class ProvisioningError(Exception):
    """Raised by a run callback to fail the run before it gets a cluster."""


@routes.post("/namespaces/<ns>/start")
def start_run(ns):
    [program] = request.get_json()
    app, server = require_app(ns, program["appId"]), get_state()
    arguments = require_namespace(ns).preferences | app.preferences | program.get("runtimeargs", {})
    version, run_id = app.versions[-1], str(uuid.uuid4())
    document = {
        "name": version["name"],
        "artifact": version["artifact"],
        "config": json.loads(version["configuration"]),
    }
    record = {"runid": run_id, "starting": int(time.time()), "start": int(time.time()), "status": "RUNNING"}
    app.runs[run_id] = run = FakeRun(record | {"properties": {"runtimeArgs": json.dumps(arguments)}})
    server.threads.append(threading.Thread(target=_execute_run, args=(server, run, document, arguments), daemon=True))
    server.threads[-1].start()
    return [program | {"statusCode": 200, "runId": run_id}]


@routes.get(RUNS_PATH)
def list_runs(ns, name):
    records = [run.record for run in reversed(require_app(ns, name).runs.values())]
    since, limit = request.args.get("start", 0, int), request.args.get("limit", 100, int)
    return [record for record in records if record["starting"] >= since][:limit]


@routes.get(f"{RUNS_PATH}/<run_id>")
def get_run(ns, name, run_id):
    return _find_run(ns, name, run_id).record


@routes.post(f"{RUNS_PATH}/<run_id>/stop")
def stop_run(ns, name, run_id):
    run = require_app(ns, name).runs.get(run_id)
    if run is None or "end" in run.record:
        abort_request(400, f"Program run '{run_id}' is not running.")
    _end_run(run, "KILLED")
    return ""


@routes.get(f"{RUNS_PATH}/<run_id>/logs")
def get_logs(ns, name, run_id):
    return [{"log": line} for line in _find_run(ns, name, run_id).log]


@routes.post("/metrics/query")
def query_metrics():
    results = {}
    for label, query in request.get_json().items():
        tags = query["tags"]
        series = [
            {"metricName": metric, "data": [{"time": 0, "value": count}]}
            for stage, counts in _find_run(tags["namespace"], tags["app"], tags["run"]).counts.items()
            for kind, count in zip(("in", "out", "error"), counts, strict=True)
            if count and (metric := f"user.{stage}.records.{kind}") in query["metrics"]
        ]
        results[label] = {"series": series}
    return results


def _find_run(ns, name, run_id):
    return get_or_404(require_app(ns, name).runs, run_id, f"program_run:{run_id}")


def _execute_run(server, run, document, arguments):
    try:
        run.counts = server.run(document, arguments) or {}
        status, level, message = "COMPLETED", "INFO", f"Pipeline '{document['name']}' succeeded."
    except Exception as error:
        if isinstance(error, ProvisioningError):
            del run.record["start"]
        status, level, message = "FAILED", "ERROR", f"Pipeline '{document['name']}' failed: {error}"
    with server.lock:
        run.log.append({"timestamp": int(time.time() * 1000), "logLevel": level, "message": message})
        if "end" not in run.record:
            _end_run(run, status)


def _end_run(run, status):
    run.record |= {"status": status, "end": int(time.time())}
