"""The loopback HTTP server of `fusion watch`."""

from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from stack.errors import FusionError

# Maps a URL path to a media type and a body, or to None if the page does not exist.
type PageLookup = Callable[[str], tuple[str, str] | None]


class PageServer(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, port: int, get_page: PageLookup) -> None:
        self.get_page = get_page
        try:
            super().__init__(("127.0.0.1", port), _PageRequestHandler)
        except OSError as error:
            raise FusionError(f"cannot listen on port {port}: {error.strerror}; choose another with --port") from None

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_address[1]}/"


class _PageRequestHandler(BaseHTTPRequestHandler):
    server: PageServer
    timeout = 10

    def do_GET(self) -> None:
        # Prevent DNS rebinding: any site can resolve its own host name to 127.0.0.1, and then read the response.
        if self.headers.get("Host", "").partition(":")[0].lower() not in ("127.0.0.1", "localhost"):
            self.send_error(HTTPStatus.FORBIDDEN, "Open this page as 127.0.0.1 or localhost")
        elif page := self.server.get_page(self.path.partition("?")[0]):
            with suppress(ConnectionError):
                self._send_page(*page)
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def _send_page(self, media_type: str, text: str) -> None:
        body = text.encode(errors="replace")
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{media_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("X-Frame-Options", "DENY")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Suppress the request log. The page polls several times a second, which would hide the run summaries."""
