"""Fetches the pipelines of a running instance."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from fusion_runtime.cdap.client import SCHEDULE
from fusion_runtime.cdap.http import CdapError
from fusion_runtime.cdap.namespace_client import NamespaceClient
from stack.errors import FusionError
from stack.importer.export import StudioExport, read_export
lazy from stack.cdap.instance import find_instance

_INSTANCE_ID_PATTERN = re.compile(r"(?:projects/)?([^/]+)/(?:locations/)?([^/]+)/(?:instances/)?([^/]+)")


def iter_instance_pipelines(
    instance: str, namespace: str | None
) -> Iterator[tuple[str, str, Callable[[], StudioExport]]]:
    """Yield each pipeline's namespace, its name, and a function that fetches its export."""
    endpoint = _resolve_endpoint(instance)
    with _translate_cdap_errors():
        for pipeline_namespace in [namespace] if namespace else NamespaceClient(endpoint).list_namespaces():
            client = NamespaceClient(endpoint, pipeline_namespace)
            for name in client.list_pipelines():
                yield pipeline_namespace, name, partial(_fetch_export, client, name)


@contextmanager
def _translate_cdap_errors() -> Iterator[None]:
    try:
        yield
    except CdapError as error:
        raise FusionError(str(error)) from None


@_translate_cdap_errors()
def _fetch_export(client: NamespaceClient, name: str) -> StudioExport:
    pipeline = client.find_pipeline(name)
    if not pipeline:
        raise FusionError("the pipeline was deleted during the import")
    export = read_export(pipeline.document, name)
    # Studio edits a deployed pipeline's schedule without updating the copy in its config.
    schedule = client.get_schedules(name).get(SCHEDULE, {})
    return replace(
        export,
        config=export.config | {"schedule": schedule.get("trigger", {}).get("cronExpression")},
        is_scheduled=schedule.get("status") == "SCHEDULED",
        preferences=client.get_preferences(name),
    )


def _resolve_endpoint(instance: str) -> str:
    if "://" in instance:
        return instance
    if not (match := _INSTANCE_ID_PATTERN.fullmatch(instance)):
        raise FusionError("--instance takes PROJECT/REGION/NAME, or the instance's API endpoint")
    return find_instance(*match.groups()).api_endpoint
