"""The pipelines of one namespace, their runs and their schedules.

https://cloud.google.com/data-fusion/docs/reference/cdap-reference
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

lazy from google.auth.credentials import Credentials

from fusion_runtime.cdap.http import CdapError, CdapHttpClient, quote_path_segment
from fusion_runtime.cdap.models import CdapArtifact, CdapRun, DeployedPipeline
from fusion_runtime.contract.run_diagnostics import LogLine, StageRowCounts

BATCH_ARTIFACT = "cdap-data-pipeline"
WORKFLOW = "DataPipelineWorkflow"
SCHEDULE = "dataPipelineSchedule"
_METRICS_PATH = "/v3/metrics/query"


class CdapClient:
    """A client of one namespace's pipelines. Every method raises `CdapError`.

    Most retry for `retry_timeout_seconds` while the server is busy or unavailable.
    """

    def __init__(
        self,
        endpoint: str,
        namespace: str = "default",
        *,
        credentials: Credentials | None = None,
        retry_timeout_seconds: float = 60,
        timeout_seconds: float = 60,
    ) -> None:
        self.http = CdapHttpClient(endpoint, credentials, retry_timeout_seconds, timeout_seconds)
        # A deployment validates every plugin before it responds, and some plugins call Google Cloud.
        self.deploy_timeout_seconds = timeout_seconds * 10
        self.namespace = namespace
        self.namespace_path = f"/v3/namespaces/{quote_path_segment(namespace)}"

    def list_namespaces(self) -> list[str]:
        return sorted(namespace["name"] for namespace in self.http.send_request("GET", "/v3/namespaces").json())

    def list_artifacts(self) -> list[CdapArtifact]:
        """List the system artifacts and those of this namespace."""
        artifacts = self.http.send_request("GET", f"{self.namespace_path}/artifacts").json()
        return [
            CdapArtifact(artifact["name"], artifact["version"], artifact["scope"].upper()) for artifact in artifacts
        ]

    def list_pipelines(self) -> list[str]:
        """List the names of the batch pipelines."""
        apps = self.http.send_request(
            "GET", f"{self.namespace_path}/apps", params={"artifactName": BATCH_ARTIFACT}
        ).json()
        return sorted({app["name"] for app in apps})

    def find_pipeline(self, name: str) -> DeployedPipeline | None:
        app = self.http.get_json(self.get_app_path(name))
        return DeployedPipeline.from_json(app) if app else None

    def list_change_descriptions(self, name: str) -> list[str]:
        """List the description of each version in the history, newest first."""
        query = {"nameFilter": name, "nameFilterType": "EQUALS", "latestOnly": "false"}
        apps = self.http.send_request("GET", f"{self.namespace_path}/apps", params=query).json()
        changes = [app.get("change", {}) for app in apps if app["name"] == name]
        changes.sort(key=lambda change: change.get("creationTimeMillis", 0), reverse=True)
        return [change.get("description", "") for change in changes]

    def deploy_pipeline(
        self, name: str, document: Mapping[str, Any], *, change_description: str = "", parent_version: str | None = None
    ) -> None:
        """Deploy a new version, and leave the schedules unchanged. By default CDAP suspends one and deletes the others.

        With `parent_version`, the response is 409 if the pipeline exists at any other version.
        """
        body = {
            "artifact": document["artifact"],
            # A string is stored verbatim; in an object, CDAP would convert integers to floats.
            "config": json.dumps(document["config"]),
            "change": {"description": change_description}
            | ({} if parent_version is None else {"parentVersion": parent_version}),
            "app.deploy.update.schedules": False,
        }
        self.http.send_request("PUT", self.get_app_path(name), json=body, timeout=self.deploy_timeout_seconds)

    def delete_pipeline(self, name: str) -> None:
        """Delete every version and the run history. The response is 409 while a run is active."""
        self.http.delete_if_exists(self.get_app_path(name))

    def start_run(self, name: str, arguments: Mapping[str, str]) -> str:
        """Start a run and return its id.

        Never retry: after a transient error other than 429, a run may have started.
        """
        program = {"appId": name, "programType": "Workflow", "programId": WORKFLOW, "runtimeargs": dict(arguments)}
        [start_result] = self.http.send_request(
            "POST", f"{self.namespace_path}/start", json=[program], can_retry=False
        ).json()
        if start_result["statusCode"] != 200:
            raise CdapError(f"start {name}", start_result["statusCode"], start_result.get("error", ""))
        return str(start_result["runId"])

    def find_run(self, name: str, run_id: str) -> CdapRun | None:
        """Return the run, or None if it is unknown, as it is briefly after its start."""
        run_json = self.http.get_json(self._get_run_path(name, run_id))
        return CdapRun.from_json(run_json) if run_json else None

    def list_runs(self, name: str, *, since: int = 0, limit: int = 100) -> list[CdapRun]:
        """List the runs of every version, newest first. `since` is in epoch seconds."""
        path = f"{self.get_app_path(name)}/workflows/{WORKFLOW}/runs"
        runs_json = self.http.send_request("GET", path, params={"start": since, "limit": limit}).json()
        return sorted(map(CdapRun.from_json, runs_json), key=lambda run: run.submitted_at, reverse=True)

    def stop_run(self, name: str, run_id: str) -> bool:
        """Request that a run stop, without waiting for it. Return False if it was not active."""
        try:
            self.http.send_request("POST", f"{self._get_run_path(name, run_id)}/stop")
        except CdapError as error:
            if error.status == 400 or error.is_not_found:
                return False
            raise
        return True

    def get_logs(self, name: str, run_id: str) -> list[LogLine]:
        query = {"format": "json", "escape": "false"}
        response = self.http.send_request("GET", f"{self._get_run_path(name, run_id)}/logs", params=query)
        entries = [entry["log"] for entry in json.loads(response.content or "[]")]
        return [
            LogLine(entry["timestamp"] / 1000, entry["logLevel"], entry.get("message", ""), entry.get("stackTrace", ""))
            for entry in entries
        ]

    def get_stage_metrics(self, name: str, run_id: str, stage_names: Iterable[str]) -> dict[str, StageRowCounts]:
        """Return each stage's row counts. The endpoint is deprecated, so callers must work without the result.

        The request is not retried, because the router returns the same 404 for a removed endpoint as during start-up.
        """
        metric_names = {
            stage: [f"user.{stage}.records.{kind}" for kind in ("in", "out", "error")] for stage in stage_names
        }
        query = {
            "tags": {"namespace": self.namespace, "app": name, "workflow": WORKFLOW, "run": run_id},
            "metrics": [metric for stage_metric_names in metric_names.values() for metric in stage_metric_names],
            "timeRange": {"aggregate": "true"},
        }
        response = self.http.send_request("POST", _METRICS_PATH, json={"run": query}, can_retry=False)
        try:
            # A counter that is still zero has no series.
            series = response.json()["run"]["series"]
            totals = {
                metric_series["metricName"]: sum(point["value"] for point in metric_series["data"])
                for metric_series in series
            }
        except ValueError, KeyError, TypeError:
            raise CdapError(f"POST {_METRICS_PATH}", response.status_code, "the response has no series") from None
        return {
            stage: StageRowCounts(*(totals.get(metric, 0) for metric in names)) for stage, names in metric_names.items()
        }

    def get_schedules(self, name: str) -> dict[str, dict[str, Any]]:
        """Return the schedules by name, with the triggers added in Studio. `status` is SCHEDULED or SUSPENDED."""
        schedules = self.http.send_request("GET", f"{self.get_app_path(name)}/schedules").json()
        return {schedule["name"]: schedule for schedule in schedules}

    def set_schedule_enabled(self, name: str, enabled: bool, schedule: str = SCHEDULE) -> None:
        path = f"{self._get_schedule_path(name, schedule)}/{'enable' if enabled else 'disable'}"
        try:
            self.http.send_request("POST", path)
        except CdapError as error:
            # CDAP returns 409 if the schedule is already in that state.
            if error.status != 409 or (self.get_schedules(name)[schedule]["status"] == "SCHEDULED") != enabled:
                raise

    def put_schedule(self, name: str, cron: str, max_runs: int | None = None, schedule: str = SCHEDULE) -> None:
        """Create or update a schedule, which leaves it suspended. A trigger is dropped while `max_runs` are active."""
        constraints = [{"type": "CONCURRENCY", "maxConcurrency": max_runs, "waitUntilMet": False}] if max_runs else []
        body = {
            "name": schedule,
            "description": "Data pipeline schedule",
            "program": {"programName": WORKFLOW, "programType": "WORKFLOW"},
            "trigger": {"type": "TIME", "cronExpression": cron},
            "constraints": constraints,
        }
        path = self._get_schedule_path(name, schedule)
        if schedule in self.get_schedules(name):
            self.http.send_request("POST", f"{path}/update", json=body)
        else:
            self.http.send_request("PUT", path, json=body)

    def delete_schedule(self, name: str, schedule: str = SCHEDULE) -> None:
        self.http.delete_if_exists(self._get_schedule_path(name, schedule))

    def get_app_path(self, name: str) -> str:
        return f"{self.namespace_path}/apps/{quote_path_segment(name)}"

    def _get_run_path(self, name: str, run_id: str) -> str:
        return f"{self.get_app_path(name)}/workflows/{WORKFLOW}/runs/{quote_path_segment(run_id)}"

    def _get_schedule_path(self, name: str, schedule: str) -> str:
        return f"{self.get_app_path(name)}/schedules/{quote_path_segment(schedule)}"
