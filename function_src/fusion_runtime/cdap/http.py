"""HTTP requests to CDAP, with authorization, retries and error handling."""

import random
import re
import time
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

import requests
lazy from google.auth.credentials import Credentials
lazy from google.auth.exceptions import GoogleAuthError, TransportError
lazy from google.auth.transport.requests import Request

from fusion_runtime.credentials import get_google_credentials

NO_RESPONSE_STATUS = 0
_TRANSIENT_STATUSES = {NO_RESPONSE_STATUS, 408, 429, 502, 503, 504}
_MAX_MESSAGE_LENGTH = 4000


class CdapError(Exception):
    """A failed request. `message` is CDAP's own, and `is_transient` means that the same request may succeed later."""

    def __init__(self, request_line: str, status: int, message: str, *, is_transient: bool = False) -> None:
        self.status, self.message = status, message
        self.is_transient = is_transient or status in _TRANSIENT_STATUSES
        super().__init__(f"{request_line}: {f'HTTP {status}' if status else 'no response'}: {message}")

    @property
    def is_not_found(self) -> bool:
        """Whether CDAP itself, and not its router, reports that the resource does not exist."""
        return self.status == 404 and not self.is_transient


def iter_attempts(timeout_seconds: float) -> Iterator[None]:
    """Yield immediately, and then with exponential backoff until `timeout_seconds` have passed."""
    deadline, delay_seconds = time.monotonic() + timeout_seconds, 0.1
    yield
    while (remaining_seconds := deadline - time.monotonic()) > 0:
        time.sleep(min(remaining_seconds, delay_seconds * random.uniform(0.5, 1)))
        delay_seconds = min(delay_seconds * 2, 10)
        yield


def quote_path_segment(name: str) -> str:
    """Quote `name` as one path segment. An empty one would address the whole collection, which DELETE empties."""
    if not name.strip("."):
        raise ValueError(f"'{name}' is not a name")
    return quote(name, safe="")


class CdapHttpClient:
    """An HTTP client for an instance's `apiEndpoint`.

    Google credentials are sent only to an https endpoint, so a CDAP Sandbox needs none. `retry_timeout_seconds` limits
    the retries of one request, and `timeout_seconds` the wait for one response.
    """

    def __init__(
        self, endpoint: str, credentials: Credentials | None, retry_timeout_seconds: float, timeout_seconds: float
    ) -> None:
        self.endpoint = endpoint.rstrip("/")
        self.retry_timeout_seconds, self.timeout_seconds = retry_timeout_seconds, timeout_seconds
        self._credentials = credentials
        self._session = requests.Session()

    def send_request(
        self, method: str, path: str, *, can_retry: bool = True, secrets: Sequence[str] = (), **request_options: Any
    ) -> requests.Response:
        """Return a successful response, or raise `CdapError` with `secrets` masked in its message."""
        request_options.setdefault("timeout", self.timeout_seconds)
        for _ in iter_attempts(self.retry_timeout_seconds if can_retry else 0):
            try:
                return self._send_without_retry(method, path, secrets, request_options)
            except CdapError as error:
                if not error.is_transient:
                    raise
                last_error = error
        raise last_error

    def get_json(self, path: str, **request_options: Any) -> Any:
        """Return the JSON at `path`, or None if the resource does not exist."""
        try:
            return self.send_request("GET", path, **request_options).json()
        except CdapError as error:
            if error.is_not_found:
                return None
            raise

    def delete_if_exists(self, path: str) -> None:
        try:
            self.send_request("DELETE", path)
        except CdapError as error:
            if not error.is_not_found:
                raise

    def _send_without_retry(
        self, method: str, path: str, secrets: Sequence[str], request_options: dict[str, Any]
    ) -> requests.Response:
        request_line = f"{method} {self.endpoint}{path}"
        try:
            response = self._send_authorized(method, path, request_options, refresh_token=False)
            if response.status_code == 401 and self._credentials:
                response = self._send_authorized(method, path, request_options, refresh_token=True)
        except requests.RequestException as error:
            raise CdapError(request_line, NO_RESPONSE_STATUS, str(error)) from None
        is_from_front_end = "html" in response.headers.get("Content-Type", "")
        if response.status_code == 200 and not is_from_front_end:
            return response
        message = response.content.decode(errors="replace").strip()
        # While an instance starts, Google's front end and CDAP's router return 404 for resources that exist.
        is_unrouted = response.status_code == 404 and (is_from_front_end or message.startswith("Problem accessing"))
        if is_from_front_end:
            message = " ".join(re.sub(r"(?s)<(style|script).*?</\1>|<[^<>]*>", " ", message[:20_000]).split())
        if response.status_code < 400:
            message = "this is a web page; use the instance's API endpoint, which ends in /api"
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            message = message.replace(secret, "[secret]")
        raise CdapError(request_line, response.status_code, message[:_MAX_MESSAGE_LENGTH], is_transient=is_unrouted)

    def _send_authorized(
        self, method: str, path: str, request_options: dict[str, Any], *, refresh_token: bool
    ) -> requests.Response:
        headers = {
            **request_options.get("headers", {}),
            **self._build_authorization_header(f"{method} {self.endpoint}{path}", refresh_token),
        }
        return self._session.request(
            method, self.endpoint + path, **{**request_options, "headers": headers}, allow_redirects=False
        )

    def _build_authorization_header(self, request_line: str, refresh_token: bool) -> dict[str, str]:
        if not (self._credentials or self.endpoint.startswith("https://")):
            return {}
        try:
            credentials = self._credentials = self._credentials or get_google_credentials()
            if refresh_token or not credentials.valid:
                credentials.refresh(Request())  # type: ignore[no-untyped-call]
        except GoogleAuthError as error:
            hint = "Run `gcloud auth application-default login`, or set GOOGLE_OAUTH_ACCESS_TOKEN to a new token."
            message = f"no Google credentials that the instance accepts ({error}). {hint}"
            raise CdapError(request_line, 401, message, is_transient=isinstance(error, TransportError)) from None
        return {"Authorization": f"Bearer {credentials.token}"}
