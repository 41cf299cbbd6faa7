"""Every page. Each is one function from an address to a result, and so also an endpoint of the API."""

from collections.abc import Callable
from typing import NamedTuple

from condorbus.consumers.engine.question import Option, Question
from condorbus.consumers.reports import QUESTIONS, question_named
from condorbus.consumers.reports.capacity.question import Capacity
from condorbus.consumers.reports.findings.question import Findings
from condorbus.consumers.reports.nodes.question import Nodes
from condorbus.consumers.reports.query.question import Query
from condorbus.consumers.reports.report.question import Report
from condorbus.consumers.reports.summary.question import Summary
from condorbus.consumers.reports.usage.question import Usage
from condorbus.consumers.reports.why.question import Why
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

    question: type[Question] | None = None
    """Its options are parameters too."""
    needs_subject: bool = True

    @property
    def options(self) -> list[Option]:
        return [
            each for each in (self.question.options() if self.question else ()) if each.name != self.subject
        ]

    @property
    def takes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.own.split(), *(each.name for each in self.options), *EVERYWHERE)))

    def paths(self, name: str, subject: str) -> list[str]:
        is_bare = not (self.subject and self.needs_subject)
        return [f"/{name}"] * is_bare + [f"/{name}/{subject}"] * bool(self.subject)


def _plain(declared: type[Question]) -> View:
    """For a question that has no page of its own."""

    def make(request: Request, link: Link) -> Page:
        return reports.as_table(request, link, request.question(link, declared))

    make.__doc__ = declared.__doc__
    return View(make, question=declared)


VIEWS = {
    **{name: _plain(question_named(name)) for name in QUESTIONS},
    "overview": View(overview.overview, "since until"),
    "attention": View(health.attention),
    "findings": View(health.findings, question=Findings),
    "pool": View(overview.pool, "name since until"),
    "trend": View(overview.trend, "name since until", "summary"),
    "summary": View(summaries.summary, "", "summary", Summary, needs_subject=False),
    "query": View(lists.query, "after", "kind", Query),
    "facets": View(lists.facets, "where since until at by columns", "kind"),
    "search": View(search.search, "q kind"),
    "ad": View(ads.ad, "kind key filter"),
    "job": View(ads.job, "schedd qdate filter", "job"),
    "why": View(ads.why, "schedd qdate", "job", Why, needs_subject=False),
    "user": View(subjects.user, "name owner"),
    "batch": View(subjects.batch, "name cluster schedd"),
    "machine": View(subjects.machine, "name"),
    "schedd": View(subjects.schedd, "name"),
    "usage": View(reports.usage, "mode", question=Usage),
    "capacity": View(reports.capacity, question=Capacity),
    "report": View(reports.report, question=Report),
    "shares": View(reports.shares, "by"),
    "nodes": View(reports.nodes, "name", question=Nodes),
    "health": View(health.health),
    "sources": View(health.sources),
    "gaps": View(health.gaps),
    "queues": View(health.queues),
    "hostmap": View(health.hostmap, "name"),
}
