"""Every page. Each is one function from an address to a result, and so also an endpoint of the API."""

from collections.abc import Callable
from typing import NamedTuple

from condorbus.consumers.web.link import EVERYWHERE, Link
from condorbus.consumers.web.page import Page
from condorbus.consumers.web.request import Request

from . import ads, health, lists, overview, reports, search, subjects, summaries


class View(NamedTuple):
    """The function's docstring describes it in the API's document."""

    make: Callable[[Request, Link], Page]
    own: str = ""
    """Its parameters, besides those of all views."""
    subject: str = ""
    """What it calls the rest of its path, if it has one."""

    @property
    def takes(self) -> tuple[str, ...]:
        return (*self.own.split(), *EVERYWHERE)


VIEWS = {
    "overview": View(overview.overview, "since until"),
    "attention": View(overview.attention),
    "pool": View(overview.pool, "name since until"),
    "trend": View(overview.trend, "name since until", "summary"),
    "summary": View(summaries.summary, "by", "summary"),
    "query": View(lists.query, "where since until at by show columns", "kind"),
    "facets": View(lists.facets, "where since until at by columns", "kind"),
    "search": View(search.search, "q kind"),
    "ad": View(ads.ad, "kind key filter"),
    "job": View(ads.job, "schedd qdate filter", "job"),
    "why": View(ads.why, "schedd qdate where", "job"),
    "user": View(subjects.user, "name"),
    "batch": View(subjects.batch, "name cluster schedd"),
    "machine": View(subjects.machine, "name"),
    "schedd": View(subjects.schedd, "name"),
    "usage": View(reports.usage, "where since until by mode"),
    "shares": View(reports.shares, "by"),
    "nodes": View(reports.nodes, "name where since until"),
    "health": View(health.health),
    "sources": View(health.sources),
    "gaps": View(health.gaps),
    "queues": View(health.queues),
    "hostmap": View(health.hostmap, "name"),
}
