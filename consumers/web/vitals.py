"""`/healthz` and `/metrics`."""

import logging
from collections.abc import Callable
from http import HTTPStatus

import msgspec

from condorbus.common.config.addresses import Address, hide_passwords, parse_endpoint
from condorbus.consumers.metrics.gauges import CONTENT_TYPE, Gauges

from .server import Response, Route, WebServer

log = logging.getLogger(__name__)


def health(troubles: list[str]) -> Response:
    body = msgspec.json.encode({"healthy": not troubles, "troubles": list(map(hide_passwords, troubles))})
    status = HTTPStatus.SERVICE_UNAVAILABLE if troubles else HTTPStatus.OK
    return Response(body.decode() + "\n", "application/json", status)


def serve_vitals(listen: str, troubles: Callable[[], list[str]], gauges: Callable[[], Gauges]) -> WebServer:
    server = WebServer(parse_endpoint("--listen", listen), _routes(troubles, gauges))
    log.info("serving %shealthz and /metrics", server.url)
    return server


def serve_gauges(address: Address, gauges: Gauges) -> None:
    """Until the process ends."""
    routes = _routes(list, lambda: gauges)
    WebServer(address, routes | {"/": routes["/metrics"]})


def _routes(troubles: Callable[[], list[str]], gauges: Callable[[], Gauges]) -> dict[str, Route]:
    return {
        "/healthz": lambda _: health(troubles()),
        "/metrics": lambda _: Response(gauges().text(), CONTENT_TYPE),
    }
