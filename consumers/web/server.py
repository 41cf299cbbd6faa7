"""The adapter for `http.server`: a table of paths that can be read, and nothing else."""

import logging
import socket
import socketserver
import threading
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple, Self
from urllib.parse import parse_qsl

from condorbus.common.config.addresses import Address, parse_address
from condorbus.common.errors import CondorbusError
from condorbus.common.machine import is_loopback

log = logging.getLogger(__name__)
CLIENT_SECONDS = 30
MAX_TARGET = 16_384
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Response(NamedTuple):
    body: str
    content_type: str = "text/plain; charset=utf-8"
    status: int = HTTPStatus.OK
    location: str = ""


Route = Callable[[Mapping[str, str]], Response]


class WebServer(socketserver.ThreadingTCPServer):
    """Serves in threads of its own from when it is made.

    On loopback it is `private`: it answers only to loopback's names and to the one that it was given, so that
    no web page can point its own name there.
    """

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, address: Address, routes: Mapping[str, Route]) -> None:
        self.routes = routes
        self.host = address.host.lower()
        self.address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        place = (
            f"[{address.host}]:{address.port}" if ":" in address.host else f"{address.host}:{address.port}"
        )
        self.url = f"http://{place}/"
        try:
            super().__init__(address, _Handler)
        except (OSError, UnicodeError) as error:
            raise CondorbusError(f"cannot listen on {place}: {getattr(error, 'strerror', error)}") from error
        self.private = is_loopback(self.socket.getsockname()[0])
        threading.Thread(target=self.serve_forever, name="web", daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: object) -> None:
        log.debug("a client hung up", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: WebServer
    timeout = CLIENT_SECONDS

    def do_GET(self) -> None:
        response = self._answer()
        body = response.body.encode(errors="replace")
        self.send_response_only(response.status)
        own = {"Content-Type": response.content_type, "Content-Length": str(len(body))}
        for name, value in (_HEADERS | own | {"Location": response.location}).items():
            if value:
                self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET  # noqa: N815

    def _answer(self) -> Response:
        path, _, query = self.path.partition("?")
        # A browser always names the host. A load balancer's health check may not.
        host = parse_address(self.headers.get("Host", "localhost")).host
        if self.server.private and not is_loopback(host) and host != self.server.host:
            return Response("Ask for this page as localhost or 127.0.0.1.\n", status=HTTPStatus.FORBIDDEN)
        if len(self.path) > MAX_TARGET:
            return Response(f"An address may have {MAX_TARGET} characters.\n", status=414)
        if (route := self.server.routes.get(path)) is None:
            return Response(f"There is only {', '.join(self.server.routes)}\n", status=HTTPStatus.NOT_FOUND)
        try:
            return route(dict(parse_qsl(query)))
        except Exception:
            log.exception("answering for %s crashed", path)
            return Response("That went wrong; the log says how.\n", status=HTTPStatus.INTERNAL_SERVER_ERROR)

    def log_message(self, *_: object) -> None:
        pass
