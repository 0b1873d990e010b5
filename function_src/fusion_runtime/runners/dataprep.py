"""The runner that executes a Dataprep recipe. A job group is a run."""

from collections.abc import Iterable, Iterator, Mapping

import requests

from fusion_runtime.clients.errors import ServiceError
from fusion_runtime.contract.pipeline_config import PipelineConfig
from fusion_runtime.contract.run_diagnostics import LogLine, StageRowCounts
from fusion_runtime.runners.base import RunnerCapabilities, RunNotStartedError, RunStatus, is_start_rejected

_FINAL_STATUSES = {"Complete": RunStatus.COMPLETED, "Failed": RunStatus.FAILED, "Canceled": RunStatus.FAILED}
_ERROR_HINTS = {
    401: "; the token is expired or invalid",
    403: "; the token's owner may not run this recipe, or the edition has no API",
    404: "; the recipe does not exist",
}


class DataprepRunner:
    """A client of Dataprep's job API. No error quotes a request or a response, since either could contain the token."""

    display_name = "Dataprep"
    # A job carries no attempt id, and writes outside the publishing transaction.
    capabilities = RunnerCapabilities(
        reads_staged_files=False, can_find_run=False, retries_failed_runs=False, has_logs=False
    )
    max_active_runs: int | None = None
    is_available = True

    def __init__(self, url: str, token: str, timeout_seconds: float = 60) -> None:
        self._url, self._token, self._timeout_seconds = url.rstrip("/"), token.strip(), timeout_seconds

    def start_run(self, pipeline: PipelineConfig, arguments: Mapping[str, str]) -> str:
        if not (self._token.isascii() and self._token.isprintable() and self._token):
            raise RunNotStartedError("Dataprep: the token secret is empty, or is not one line of ASCII text", 401)
        overrides = {"data": [{"key": key, "value": value} for key, value in arguments.items()]}
        body = {"wrangledDataset": {"id": pipeline.dataprep_recipe}, "runParameters": {"overrides": overrides}}
        response = self._send_request("POST", "", body)
        if is_start_rejected(response.status_code):
            raise RunNotStartedError(_format_http_error(response.status_code), response.status_code)
        job_group = _parse_response(response)
        if not isinstance(job_group, dict) or not isinstance(job_group.get("id"), int):
            raise ServiceError("Dataprep: the response has no job id")
        return str(job_group["id"])

    def find_run(self, pipeline: PipelineConfig, attempt_id: str, since: float) -> str | None:
        return None

    def get_status(self, pipeline: PipelineConfig, run_id: str) -> RunStatus | None:
        response = self._send_request("GET", f"/{run_id}/status")
        if response.status_code == 404:
            return None
        return _FINAL_STATUSES.get(str(_parse_response(response)), RunStatus.ACTIVE)

    def stop_run(self, pipeline: PipelineConfig, run_id: str) -> None:
        self._send_request("POST", f"/{run_id}/cancel", {})

    def describe_progress(self, pipeline: PipelineConfig, run_id: str) -> str:
        return ""

    def get_logs(self, pipeline: PipelineConfig, run_id: str) -> list[LogLine]:
        return []

    def iter_stage_metrics(
        self, pipeline: PipelineConfig, run_ids: Iterable[str]
    ) -> Iterator[dict[str, StageRowCounts]]:
        return iter(())

    def _send_request(self, method: str, path: str, body: object = None) -> requests.Response:
        try:
            return requests.request(
                method,
                f"{self._url}/v4/jobGroups{path}",
                json=body,
                headers={"Authorization": f"Bearer {self._token}"},
                timeout=self._timeout_seconds,
                allow_redirects=False,
            )
        except requests.RequestException as error:
            raise ServiceError(f"Dataprep: no response ({type(error).__name__})") from None


def _format_http_error(status_code: int) -> str:
    return f"Dataprep: HTTP {status_code}{_ERROR_HINTS.get(status_code, '')}"


def _parse_response(response: requests.Response) -> object:
    if not 200 <= response.status_code < 300:
        raise ServiceError(_format_http_error(response.status_code))
    try:
        return response.json()
    except ValueError:
        raise ServiceError("Dataprep: the response is not JSON") from None
