"""The deployed function, which builds its service clients from the manifest and the environment."""

import os
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from fusion_runtime.cdap.client import CdapClient
from fusion_runtime.clients.bigquery import create_query_function
from fusion_runtime.clients.clock import Clock
from fusion_runtime.clients.load_history import LoadHistory
from fusion_runtime.clients.sheets import read_sheet
from fusion_runtime.clients.storage import StorageClient, to_epoch_micros
from fusion_runtime.contract.manifest import DATAPREP_TOKEN_VARIABLE, ENDPOINT_VARIABLE, MANIFEST_FILE, Manifest
from fusion_runtime.credentials import get_google_credentials
from fusion_runtime.dispatch.context import DispatchContext
from fusion_runtime.dispatch.handlers import handle_tick, handle_upload
from fusion_runtime.ledger.items import ObjectVersion
from fusion_runtime.log import JsonLogger, LogEvent
from fusion_runtime.runners.registry import create_runners
from fusion_runtime.smoke_test import add_smoke_test_pipeline
from fusion_runtime.watchdog import exit_on_timeout

_OBJECT_FINALIZED_EVENT = "google.cloud.storage.object.v1.finalized"
_CDAP_RETRY_TIMEOUT_SECONDS = 10  # short, because the next tick retries


class FunctionApp:
    """The application, created once per instance so that clients and tokens are reused across invocations."""

    def __init__(self, source_directory: Path) -> None:
        self._manifest_path = Path(os.environ.get("FUSION_MANIFEST") or source_directory / MANIFEST_FILE)

    @exit_on_timeout()
    def handle_upload_event(self, event_type: str, data: Mapping[str, Any]) -> bool:
        """Handle a Cloud Storage event. Return False if it must be redelivered."""
        context = self._create_context()
        try:
            created_micros = to_epoch_micros(datetime.fromisoformat(data["timeCreated"]))
            version = ObjectVersion(data["bucket"], data["name"], int(data["generation"]), created_micros)
        except KeyError, TypeError, ValueError:
            version = None
        if version is None or event_type != _OBJECT_FINALIZED_EVENT:
            context.log("WARNING", LogEvent.EVENT_IGNORED, "the event does not describe a finalized object")
            return True
        return handle_upload(context, version)

    @exit_on_timeout()
    def handle_tick_request(self) -> bool:
        return handle_tick(self._create_context())

    def _create_context(self) -> DispatchContext:
        """Create a context with the shared clients, and this invocation's own start time and error count."""
        return add_smoke_test_pipeline(replace(self._base_context))

    @cached_property
    def _base_context(self) -> DispatchContext:
        manifest, credentials = Manifest.from_json(self._manifest_path.read_text("utf-8")), get_google_credentials()
        endpoint = os.environ.get(ENDPOINT_VARIABLE)
        cdap = (
            CdapClient(endpoint, manifest.namespace, retry_timeout_seconds=_CDAP_RETRY_TIMEOUT_SECONDS)
            if endpoint
            else None
        )
        return DispatchContext(
            manifest,
            StorageClient(manifest.project, credentials),
            LoadHistory.from_bigquery(manifest, create_query_function(manifest, credentials)),
            read_sheet,
            create_runners(manifest, cdap, os.environ.get(DATAPREP_TOKEN_VARIABLE, "")),
            Clock(),
            JsonLogger(manifest.stack),
        )
