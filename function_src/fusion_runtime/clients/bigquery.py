"""Runs queries on BigQuery."""

from collections.abc import Iterator
from typing import Any

from google.auth.credentials import Credentials

# The import is slow, and most invocations run no query.
lazy from google.cloud.bigquery import DEFAULT_RETRY, Client

from fusion_runtime.clients.errors import translate_service_errors
from fusion_runtime.clients.load_history import QueryFunction
from fusion_runtime.contract.manifest import Manifest

_TIMEOUT_SECONDS = 60


def create_query_function(manifest: Manifest, credentials: Credentials) -> QueryFunction:
    def run_query(sql: str) -> Iterator[dict[str, Any]]:
        client = Client(project=manifest.project, credentials=credentials, location=manifest.location)
        retry = DEFAULT_RETRY.with_timeout(_TIMEOUT_SECONDS)
        with translate_service_errors("BigQuery", TimeoutError):
            rows = client.query_and_wait(
                sql, api_timeout=_TIMEOUT_SECONDS, wait_timeout=_TIMEOUT_SECONDS, retry=retry, job_retry=retry
            )
            yield from (dict(row.items()) for row in rows)

    return run_query
