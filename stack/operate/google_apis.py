"""REST calls to the Google APIs that only `fusion doctor` uses."""

import os
from typing import Any, NamedTuple

import requests
from google.auth.exceptions import GoogleAuthError
from google.auth.transport.requests import AuthorizedSession

from fusion_runtime.credentials import get_google_credentials
from stack.cdap.instance import ENDPOINT_VARIABLE
from stack.errors import FusionError
from stack.operate.deployed_stack import SIGN_IN_HINT


class GoogleApi(NamedTuple):
    base_url: str
    override_variable: str  # Pulumi's gcp provider reads the same environment variable


SERVICE_USAGE = GoogleApi("https://serviceusage.googleapis.com/v1/", "GOOGLE_SERVICE_USAGE_CUSTOM_ENDPOINT")
COMPUTE = GoogleApi("https://compute.googleapis.com/compute/v1/", "GOOGLE_COMPUTE_CUSTOM_ENDPOINT")
RESOURCE_MANAGER = GoogleApi(
    "https://cloudresourcemanager.googleapis.com/v1/", "GOOGLE_RESOURCE_MANAGER_CUSTOM_ENDPOINT"
)
IAM = GoogleApi("https://iam.googleapis.com/v1/", "GOOGLE_IAM_CUSTOM_ENDPOINT")
# Only the beta API has the IAM policies of namespaces.
DATA_FUSION = GoogleApi("https://datafusion.googleapis.com/v1beta1/", ENDPOINT_VARIABLE)


def fetch_json(api: GoogleApi, path: str, *, body: dict[str, Any] | None = None, **query: str) -> Any:
    """Send a GET request, or a POST request with `body`, and return the JSON response, or None for HTTP 404."""
    url = os.environ.get(api.override_variable, api.base_url) + path
    try:
        session = AuthorizedSession(get_google_credentials())  # type: ignore[no-untyped-call]
        response = session.post(url, json=body, timeout=30) if body else session.get(url, params=query, timeout=30)
        if response.status_code == 404:
            return None
        if response.ok:
            return response.json()
        message = response.json()["error"]["message"]
    except GoogleAuthError:
        raise FusionError(f"no valid Google credentials; {SIGN_IN_HINT}") from None
    except (requests.RequestException, KeyError) as error:
        raise FusionError(f"no valid response from Google ({error}); check this machine's network or proxy") from None
    raise FusionError(f"{message} (this check needs the Viewer role, and the Service Usage API enabled)")
