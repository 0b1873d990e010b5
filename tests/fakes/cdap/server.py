"""A fake CDAP on loopback. Its fidelity is what the contract suite checks, which the real server passes too."""

import re
from collections.abc import Callable, Mapping

from flask import Flask, Response, request

from tests.fakes.cdap import apps, namespaces, runs
from tests.fakes.cdap.state import FakeCdapState
from tests.fakes.wsgi import LoopbackServer

# Maps a pipeline and its runtime arguments to each stage's input, output and error counts. Raising fails the run.
RunCallback = Callable[[dict, dict[str, str]], Mapping[str, tuple[int, int, int]] | None]


class _PlainTextResponse(Response):
    default_mimetype = "text/plain"


class FakeCdapServer(LoopbackServer):
    """The API's server. `run` is called in a new thread at each start; by default, a run completes at once."""

    def __init__(self, run: RunCallback | None = None):
        self._app = Flask(__name__)
        self._app.response_class = _PlainTextResponse
        self._app.config["STATE"] = FakeCdapState(run or (lambda document, arguments: None))
        for module in (apps, runs, namespaces):
            self._app.register_blueprint(module.routes)
        self._app.register_error_handler(404, _handle_unknown_route)
        self._app.before_request(self._apply_overrides)
        super().__init__(self._handle_request_under_lock)

    @property
    def state(self) -> FakeCdapState:
        return self._app.config["STATE"]

    def reset(self):
        """Discard all state, as re-creating an instance under the same name does."""
        self._app.config["STATE"] = FakeCdapState(self.state.run)

    def wait_for_runs(self):
        for thread in self.state.threads:
            thread.join()

    def _apply_overrides(self):
        self.state.requests.append((request.method, request.path))
        request_line = f"{request.method} {request.path}"
        return next((body for pattern, body in self.state.overrides.items() if re.search(pattern, request_line)), None)

    def _handle_request_under_lock(self, environ, start_response):
        with self.state.lock:
            return self._app(environ, start_response)


def _handle_unknown_route(error):
    return f"Problem accessing: {request.path}. Reason: Not Found", 404
