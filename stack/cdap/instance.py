"""Looks up an existing Data Fusion instance."""

import os
from dataclasses import dataclass
from urllib.parse import urlsplit

lazy from google.api_core.exceptions import GoogleAPIError, NotFound
lazy from google.api_core.retry import Retry
lazy from google.auth.exceptions import GoogleAuthError
lazy from google.auth.transport.requests import Request
lazy from google.cloud.data_fusion_v1 import DataFusionClient
lazy from requests import RequestException

from fusion_runtime.credentials import get_google_credentials
from stack.errors import FusionError, format_unknown_name

# Pulumi's gcp provider reads the same variable.
ENDPOINT_VARIABLE = "GOOGLE_DATA_FUSION_CUSTOM_ENDPOINT"


class InstanceNotFoundError(FusionError):
    """The Data Fusion API reports that the instance does not exist."""


@dataclass(frozen=True)
class DataFusionInstance:
    path: str  # projects/PROJECT/locations/REGION/instances/NAME
    api_endpoint: str
    service_endpoint: str  # Studio's URL
    created: str
    version: str
    edition: str
    state: str
    service_agent: str
    dataproc_service_account: str
    private: bool
    rbac: bool


def find_instance(project: str, region: str, name: str) -> DataFusionInstance:
    path = f"projects/{project}/locations/{region}/instances/{name}"
    custom_endpoint = urlsplit(os.environ.get(ENDPOINT_VARIABLE, ""))
    options = (
        {"api_endpoint": f"{custom_endpoint.scheme}://{custom_endpoint.netloc}"} if custom_endpoint.netloc else None
    )
    try:
        client = DataFusionClient(credentials=get_google_credentials(), transport="rest", client_options=options)
        try:
            instance = client.get_instance({"name": path}, retry=Retry(initial=0.2, timeout=60), timeout=30)
        except NotFound:
            all_instances = client.list_instances(request={"parent": f"projects/{project}/locations/-"}, timeout=30)
            raise InstanceNotFoundError(
                _format_not_found_message(project, region, name, [candidate.name for candidate in all_instances])
            ) from None
    except (GoogleAPIError, GoogleAuthError, RequestException) as error:
        raise FusionError(f"cannot read the Data Fusion instance {path}: {error}") from None
    return DataFusionInstance(
        path=path,
        api_endpoint=instance.api_endpoint,
        service_endpoint=instance.service_endpoint,
        created=str(instance.create_time),
        version=instance.version,
        edition=instance.type_.name,
        state=instance.state.name,
        service_agent=instance.p4_service_account,
        dataproc_service_account=instance.dataproc_service_account,
        private=instance.private_instance,
        rbac=instance.enable_rbac,
    )


def require_access_token() -> None:
    """Raise `FusionError` unless the credentials for calls to an instance yield an access token."""
    try:
        credentials = get_google_credentials()
        if not credentials.valid:
            credentials.refresh(Request())  # type: ignore[no-untyped-call]
    except GoogleAuthError as error:
        raise FusionError(
            f"no Google credentials for calls to the Data Fusion instance ({error}). Run `gcloud auth"
            " application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS or GOOGLE_OAUTH_ACCESS_TOKEN;"
            " GOOGLE_CREDENTIALS and gcp:credentials apply only to Pulumi's gcp provider"
        ) from None


def _format_not_found_message(project: str, region: str, name: str, paths: list[str]) -> str:
    regions = {parts[5]: parts[3] for parts in (path.split("/") for path in paths)}
    if name in regions:
        return f"the Data Fusion instance '{name}' is in {regions[name]}, not in {region}"
    return f"project {project}: {format_unknown_name('Data Fusion instance', name, regions)}"
