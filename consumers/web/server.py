"""The adapter for Flask and Waitress: an application that can only be read, and a server for it."""

import logging
import socket
import threading
from typing import Any, Self

import flask
from waitress import wasyncore
from waitress.server import create_server

from condorbus.common.config.addresses import Address, parse_address
from condorbus.common.errors import CondorbusError
from condorbus.common.system.machine import is_loopback

from .admission import Admission, check_kernel

CLIENT_SECONDS = 30
MAX_TARGET = 16_384
THREADS = 16
_WITHOUT_DATA = ("healthz", "static")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self';"
    " img-src 'self'; form-action 'self'; base-uri 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


class WebServer:
    """Serves in threads of its own from when it is made.

    On loopback it is `private`: it answers only to loopback's names and to the one that it was given, so that
    no web page can point its own name there. With an `admission`, it then also answers only those accounts.
    """

    def __init__(self, address: Address, app: flask.Flask, admission: Admission | None = None) -> None:
        is_v6 = ":" in address.host
        place = f"[{address.host}]:{address.port}" if is_v6 else f"{address.host}:{address.port}"
        self.url = f"http://{place}/"
        try:
            listener = socket.create_server(address, family=socket.AF_INET6 if is_v6 else socket.AF_INET)
        except (OSError, UnicodeError, TypeError) as error:
            raise CondorbusError(f"cannot listen on {place}: {getattr(error, 'strerror', error)}") from error
        self._end = listener.getsockname()[:2]
        self.private = is_loopback(self._end[0])
        self._admission = admission if self.private else None
        if self._admission:
            check_kernel(self._end)
        self._host = address.host.lower()
        app.before_request(self._refuse)
        app.after_request(_with_headers)
        # It warns of every request that waits for a thread, and of every client that hangs up.
        logging.getLogger("waitress").setLevel(logging.ERROR)
        self._sockets: dict[int, Any] = {}
        self._server: Any = create_server(
            app,
            self._sockets,
            sockets=[listener],
            threads=THREADS,
            channel_timeout=CLIENT_SECONDS,
            max_request_body_size=MAX_TARGET,
            asyncore_use_poll=True,
            ident="",
        )
        self._thread = threading.Thread(target=self._server.run, name="web", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Only the server's own thread may touch its sockets, and it ends when none is left.
        self._server.trigger.pull_trigger(lambda: wasyncore.close_all(self._sockets))
        self._thread.join()
        self._server.task_dispatcher.set_thread_count(0)

    def _refuse(self) -> None:
        request = flask.request
        # A browser always names the host. A load balancer's health check may not.
        host = parse_address(request.headers.get("Host", "localhost")).host
        if self.private and not is_loopback(host) and host != self._host:
            flask.abort(403, "Ask for this page as localhost or 127.0.0.1.")
        if self._admission and request.endpoint not in _WITHOUT_DATA:
            client = request.environ["REMOTE_ADDR"], int(request.environ["REMOTE_PORT"])
            if cause := self._admission.refusal(client, self._end):
                flask.abort(403, cause)
        if len(request.path) + len(request.query_string) > MAX_TARGET:
            flask.abort(414, f"An address may have {MAX_TARGET:,} characters.")


def _with_headers(response: flask.Response) -> flask.Response:
    response.headers.update(_HEADERS)
    if flask.request.endpoint == "/report":
        # It is written for mail programs, which take styles only in attributes.
        response.headers["Content-Security-Policy"] += "; style-src-attr 'unsafe-inline'"
    response.headers.setdefault("Cache-Control", "no-store")
    return response
