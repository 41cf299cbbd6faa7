"""The routes of `serve`: each view as a page, and under `/api/` as JSON."""

import logging
import threading
import time
from collections.abc import Sequence
from typing import cast

import flask
import msgspec
from werkzeug.exceptions import HTTPException

from condorbus.common.config.settings import Config
from condorbus.common.errors import CondorbusError, UsageError

from .link import Link, parse_link
from .openapi import document
from .replies import Reply, refusal, reply_to, status_of
from .request import DOWNLOADS, Form
from .views import VIEWS
from .vitals import health
from .workers import Workers

log = logging.getLogger(__name__)
KEPT_FROM_SECONDS = 1
KEPT_TIMES = 10
"""A costly part is kept for this many times as long as it took, which bounds the load of pages that refresh."""


def make_app(config: Config, pools: Sequence[str]) -> flask.Flask:
    """No `pools` means all."""
    app, site = flask.Flask(__name__), _Site(config, pools)
    app.add_url_rule("/", "top", site.answer, defaults={"view": "overview"})
    for name, view in VIEWS.items():
        for path in view.paths(name, "<path:subject>"):
            for each in (path, f"/api{path}"):
                app.add_url_rule(each, each, site.answer, defaults={"view": name})
    app.add_url_rule(
        "/api/openapi.json", "openapi", lambda: _response(Reply(msgspec.json.encode(document()), "json"))
    )
    app.add_url_rule("/healthz", "healthz", site.health)
    app.register_error_handler(HTTPException, site.refuse)
    return app


class _Site:
    def __init__(self, config: Config, pools: Sequence[str]) -> None:
        self._config, self._pools = config, pools
        self._workers = Workers(config)
        self._kept: dict[Link, tuple[float, Reply]] = {}
        self._lock = threading.Lock()

    def answer(self, view: str, subject: str = "") -> flask.Response:
        given, link, form = flask.request.args.to_dict(flat=False), Link(view, subject), _usual_form()
        try:
            [*_, asked] = given.pop("format", [""])
            if asked not in ("", form, *DOWNLOADS, *(["part"] if form == "html" else [])):
                raise UsageError(f"format may be {form}, csv or parquet")
            form = cast(Form, asked or form)
            link = parse_link(view, subject, given, VIEWS[view].takes)
            reply = self._reply(link, form)
        except CondorbusError as error:
            form = _usual_form() if form in DOWNLOADS else form
            reply = refusal(self._config, link, form, status_of(error), str(error))
        response = _response(reply)
        if reply.form in DOWNLOADS:
            name = "-".join(each for each in (view, subject) if each.isidentifier())
            response.headers.set("Content-Disposition", "attachment", filename=f"{name}.{reply.form}")
        if reply.moved_to:
            response.location = "../" * (flask.request.path.count("/") - 1) + str(reply.moved_to)
        return response

    def health(self) -> flask.Response:
        return health([trouble] if (trouble := self._workers.store_trouble()) else [])

    def refuse(self, error: HTTPException) -> flask.Response:
        """Also for a crash, which Flask has logged."""
        causes = {
            404: "there is no such page",
            405: "pages can only be read",
            500: "that went wrong; the log says how",
        }
        status, (_, slash, rest) = error.code or 500, flask.request.path[1:].partition("/")
        # Its links are relative, so it must know how deep it is.
        here = Link("error", slash and f"-{rest}")
        return _response(
            refusal(self._config, here, _usual_form(), status, causes.get(status, str(error.description)))
        )

    def _reply(self, link: Link, form: Form) -> Reply:
        began = time.monotonic()
        with self._lock:
            self._kept = {each: kept for each, kept in self._kept.items() if kept[0] > began}
            if form == "part" and link in self._kept:
                return self._kept[link][1]
        reply = self._workers.run(reply_to, self._config, self._pools, link, form)
        took = time.monotonic() - began
        log.debug("%s took %.2f s", link.text(form), took)
        if form == "part" and took > KEPT_FROM_SECONDS:
            with self._lock:
                self._kept[link] = began + KEPT_TIMES * took, reply
        return reply


def _usual_form() -> Form:
    return "json" if flask.request.path.startswith("/api/") else "html"


def _response(reply: Reply) -> flask.Response:
    return flask.Response(reply.body, reply.status, mimetype=reply.media_type)
