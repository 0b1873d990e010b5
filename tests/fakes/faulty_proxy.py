"""A loopback proxy that fails selected requests to CDAP, as Google's front end and an overloaded server do."""

import re
import threading
from collections.abc import Callable
from dataclasses import dataclass

import requests
from werkzeug.wrappers import Request, Response

from tests.fakes.wsgi import LoopbackServer

# The server executes the request, but the client times out or receives a 504.
TIMEOUT, LOST_RESPONSE = "timeout", "lost response"
_FRONT_END_ERROR_PAGE = "<html><style>p {{margin: 0}}</style><title>Error {0}</title><p>That is an error.</p></html>"


@dataclass
class _FaultRule:
    method: str
    path: str
    faults: list


class FaultyProxy(LoopbackServer):
    """A proxy to `target`. `calls` lists each request's (method, path), and `tokens` its Authorization header."""

    def __init__(self, target: str):
        super().__init__(Request.application(self._handle_request))
        self.target = target
        self.calls, self.tokens = [], []
        self._rules, self._lock, self._closing = [], threading.Lock(), threading.Event()

    def __exit__(self, *exception):
        self._closing.set()
        super().__exit__(*exception)

    def inject(self, method: str, path: str, *faults: int | str | tuple[int, str] | Callable[[], None]):
        """Apply `faults`, one each, to the next requests whose path matches the regex `path`.

        A fault is a status, a (status, body) pair, TIMEOUT, LOST_RESPONSE, or a function to call before forwarding.
        """
        self._rules.append(_FaultRule(method, path, list(faults)))

    @property
    def unused_rules(self) -> list[str]:
        """The rules with faults that no request triggered, so that a test can assert that all were exercised."""
        return [f"{rule.method} {rule.path}" for rule in self._rules if rule.faults]

    def _pop_fault(self, request):
        with self._lock:
            self.calls.append((request.method, request.path))
            self.tokens.append(request.headers.get("Authorization"))
            for rule in self._rules:
                if rule.faults and rule.method == request.method and re.search(rule.path, request.path):
                    return rule.faults.pop(0)
        return None

    def _handle_request(self, request):
        body, fault = request.get_data(), self._pop_fault(request)
        if isinstance(fault, tuple):
            return Response(fault[1], fault[0])
        if fault == 409:
            return Response("Another call changed it first.", 409)
        if isinstance(fault, int):
            return Response(_FRONT_END_ERROR_PAGE.format(fault), fault, content_type="text/html")
        if callable(fault):
            fault()
        headers = {key: value for key, value in request.headers if key.startswith(("Artifact-", "Content-Type"))}
        url = self.target + request.environ["RAW_URI"]
        response = requests.request(request.method, url, data=body, headers=headers, timeout=600)
        if fault == TIMEOUT:
            self._closing.wait()
        if fault in (TIMEOUT, LOST_RESPONSE):
            return Response(_FRONT_END_ERROR_PAGE.format(504), 504, content_type="text/html")
        return Response(response.content, response.status_code, content_type=response.headers.get("Content-Type"))
