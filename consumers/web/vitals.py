"""`/healthz` and `/metrics`."""

import logging
from collections.abc import Callable

import flask
import msgspec

from condorbus.common.config.addresses import Address, hide_passwords, parse_endpoint
from condorbus.consumers.export.metrics.gauges import CONTENT_TYPE, Gauges

from .server import WebServer

log = logging.getLogger(__name__)


def health(troubles: list[str]) -> flask.Response:
    body = msgspec.json.encode({"healthy": not troubles, "troubles": list(map(hide_passwords, troubles))})
    return flask.Response(body + b"\n", 503 if troubles else 200, content_type="application/json")


def serve_vitals(listen: str, troubles: Callable[[], list[str]], gauges: Callable[[], Gauges]) -> WebServer:
    server = WebServer(parse_endpoint("--listen", listen), _app(troubles, gauges, "/metrics"))
    log.info("serving %shealthz and /metrics", server.url)
    return server


def serve_gauges(address: Address, gauges: Gauges) -> None:
    """Until the process ends."""
    WebServer(address, _app(list, lambda: gauges, "/metrics", "/"))


def _app(troubles: Callable[[], list[str]], gauges: Callable[[], Gauges], *paths: str) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)
    app.add_url_rule("/healthz", "healthz", lambda: health(troubles()))
    for path in paths:
        app.add_url_rule(path, path, lambda: flask.Response(gauges().text(), content_type=CONTENT_TYPE))
    app.register_error_handler(404, lambda _: ("There is only /healthz and /metrics\n", 404))
    return app
