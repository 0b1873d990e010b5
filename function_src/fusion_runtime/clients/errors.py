"""Errors of a service, as opposed to errors in a file."""

from collections.abc import Iterator
from contextlib import contextmanager

import requests
import urllib3
from google.api_core.exceptions import GoogleAPIError
from google.auth.exceptions import GoogleAuthError


class ServiceError(Exception):
    """A service is unavailable or denied the request. No file caused it, so it does not count as an attempt."""


@contextmanager
def translate_service_errors(service_name: str, *extra_error_types: type[Exception]) -> Iterator[None]:
    """Raise network errors, Google API errors and `extra_error_types` as `ServiceError`."""
    network_error_types = (requests.RequestException, urllib3.exceptions.HTTPError, ConnectionError)
    error_types: tuple[type[Exception], ...] = (
        GoogleAPIError,
        GoogleAuthError,
        *network_error_types,
        *extra_error_types,
    )
    try:
        yield
    except error_types as error:
        raise ServiceError(f"{service_name}: {error}") from error
