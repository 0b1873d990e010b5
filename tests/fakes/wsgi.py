"""Serves a fake on a free loopback port."""

import threading
from typing import Self

from werkzeug.serving import WSGIRequestHandler, make_server


class _QuietRequestHandler(WSGIRequestHandler):
    def log(self, *args):
        pass


def build_google_error(status, message, **details):
    """Return an error response in the format that all of Google's JSON APIs share."""
    return {"error": {"code": status, "message": message, **details}}, status


class LoopbackServer:
    """A context manager that serves a WSGI application at the URL `endpoint`."""

    def __init__(self, application):
        self._server = make_server("127.0.0.1", 0, application, threaded=True, request_handler=_QuietRequestHandler)
        self.endpoint = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()
