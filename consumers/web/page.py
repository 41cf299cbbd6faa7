"""The page of `serve`. It is made on the server and has no script, and the templates escape all text."""

from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from http import HTTPStatus
from importlib.resources import files
from urllib.parse import urlencode

import jinja2
import msgspec

from condorbus.common.ads.catalogue import ATTRIBUTES
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad, date
from condorbus.common.config.settings import Config
from condorbus.common.errors import CondorbusError, UsageError
from condorbus.common.units import ago, iso
from condorbus.consumers.questions.listing import usual_columns
from condorbus.consumers.state.freshness import old_ads
from condorbus.consumers.store import Store, open_store

from .finding import MAX_FOUND, find, open_ad
from .overview import overview
from .server import Response, Route
from .vitals import health

Query = Mapping[str, str]
_DATES = [known.name for known in ATTRIBUTES.values() if known.type == "date"]


class Page:
    """`pools` narrows it to those."""

    def __init__(self, config: Config, pools: list[str]) -> None:
        self._config = config
        self._pools = pools
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
        )
        self._templates.filters |= {"ago": ago, "iso": iso, "figure": _figure, "plain": _plain, "link": _link}
        self._templates.globals |= {"namespace": config.namespace, "kinds": list(KINDS)}
        style = Response(files(__package__).joinpath("templates/style.css").read_text(), "text/css")
        views = {"/": self._overview, "/search": self._search, "/ad": self._ad}
        self.routes: dict[str, Route] = {
            path: partial(self._with_store, view) for path, view in views.items()
        }
        self.routes |= {"/style.css": lambda _: style, "/healthz": self._health}

    def _with_store(self, view: Callable[[Store, Query], Response], query: Query) -> Response:
        try:
            with closing(open_store(self._config)) as store:
                return view(store, query)
        except CondorbusError as error:
            status = (
                HTTPStatus.BAD_REQUEST if isinstance(error, UsageError) else HTTPStatus.SERVICE_UNAVAILABLE
            )
            return self._render("base", query, error=error)._replace(status=status)

    def _overview(self, store: Store, query: Query) -> Response:
        return self._render("overview", query, view=overview(self._config, store, self._pools))

    def _search(self, store: Store, query: Query) -> Response:
        kind = query.get("kind", "slot")
        found, remarks = find(self._config, store, self._pools, kind, query.get("q", ""))
        if len(found) == 1:
            return Response("", status=HTTPStatus.SEE_OTHER, location=_link(found[0]))
        shown = {
            "found": found[:MAX_FOUND],
            "more": len(found) > MAX_FOUND,
            "columns": usual_columns(kind, (), found),
        }
        return self._render("found", query, **shown, notices=[*old_ads(store, kind, self._pools), *remarks])

    def _ad(self, store: Store, query: Query) -> Response:
        ad = open_ad(store, self._pools, *(query.get(name, "") for name in ("kind", "pool", "key")))
        if ad is None:
            error = "There is no such ad. It may have left the pool."
            return self._render("base", query, error=error)._replace(status=HTTPStatus.NOT_FOUND)
        dates = {name: when for name in _DATES if (when := date(ad, name))}
        return self._render(
            "ad", query, ad=ad, dates=dates, notices=old_ads(store, query["kind"], [query["pool"]])
        )

    def _health(self, _: Query) -> Response:
        try:
            with closing(open_store(self._config)) as store:
                store.check()
        except CondorbusError as error:
            return health([str(error)])
        return health([])

    def _render(self, name: str, query: Query, **values: object) -> Response:
        text = self._templates.get_template(f"{name}.html").render(query=query, **values)
        return Response(text, "text/html; charset=utf-8")


def _figure(value: object) -> str:
    return f"{value:,.0f}" if isinstance(value, int | float) else ""


def _plain(value: object) -> str:
    if value is None or isinstance(value, jinja2.Undefined):
        return ""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _link(ad: Ad) -> str:
    return "ad?" + urlencode({name: ad[name] for name in ("kind", "pool", "key")})
