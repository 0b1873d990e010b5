"""The two entry points of the Cloud Function. The deployed resources refer to them by name."""

from pathlib import Path

import functions_framework
from cloudevents.http import CloudEvent
from flask import Request

from fusion_runtime.app import FunctionApp

_app = FunctionApp(Path(__file__).parent)


@functions_framework.cloud_event
def on_upload(event: CloudEvent) -> None:
    if not _app.handle_upload_event(event["type"], event.data):
        raise RuntimeError("the upload is not recorded yet, so its event must be redelivered")


@functions_framework.http
def on_tick(request: Request) -> tuple[str, int]:
    return ("ok", 200) if _app.handle_tick_request() else ("some steps failed; see the log", 500)
