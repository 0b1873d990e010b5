"""Enforces the invocation timeout. Cloud Run only drops the request, and lets the handler continue."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from fusion_runtime.contract.manifest import FUNCTION_TIMEOUT_SECONDS

TIMEOUT_EXIT_CODE = 124


@contextmanager
def exit_on_timeout(timeout_seconds: float = FUNCTION_TIMEOUT_SECONDS) -> Iterator[None]:
    """Exit the process after `timeout_seconds`, since a thread cannot be killed.

    An instance serves one request at a time, so no other invocation is affected.
    """
    timer = threading.Timer(timeout_seconds, os._exit, [TIMEOUT_EXIT_CODE])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
