"""One ad with all its attributes, and a job with its story."""

import re
from functools import partial

from msgspec.structs import replace

from condorbus.common.ads.derived import OWN_FIELDS
from condorbus.common.ads.jobs import IDLE
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.measures import DATE, unit_of
from condorbus.common.ads.readable import exact
from condorbus.common.ads.values import Ad, text
from condorbus.common.config.loading import unknown
from condorbus.common.errors import NotFoundError
from condorbus.consumers.engine.result import Column, Result
from condorbus.consumers.health.coverage import imported_age, imported_doubt
from condorbus.consumers.health.doubts import Coverage
from condorbus.consumers.reports.why.lookup import UNMADE
from condorbus.consumers.reports.why.question import Why
from condorbus.consumers.store import Condition
from condorbus.consumers.web import drilldown
from condorbus.consumers.web.link import Link
from condorbus.consumers.web.page import Page, Part
from condorbus.consumers.web.request import Request

OURS = "Added by condorbus"
_GROUPS = {
    "What and whose": r"name|machine|mytype|cmd|arg(ument)?s|iwd|(global)?jobid|(cluster|proc)id"
    r"|(os|remote)?(owner|user)|.*(acct|accounting)group.*|projectname|jobbatch.*|dag.*"
    r"|scheddname|(job)?universe|slot(type|id)",
    "State": r"(last)?(job)?status|state|activity|.*(hold|release|remove|vacate|exit).*|num.*|.*remotehost|startd.*",
    "Matching": r"(require.*|start|rank|.*prio.*|.*match.*|withinresourcelimits|concurrencylimits|has.*|opsys.*|arch)",
    "Resources": r".*(cpu|gpu|cuda|memory|disk|imagesize|setsize|loadavg|mips|kflops).*",
    "Files": r"in|out|err|userlog|.*(transfer|bytes|stream|block|file).*",
    "Times": r".*(date|time|duration|entered|lastheard).*",
    "Glidein": r".*glide.*",
    "Other": r".*",
}
"""An attribute is in the first group that its name fits."""
_RELATED = {
    "EndUser": "User",
    "Owner": "Account",
    "JobBatchName": "Batch",
    "DAGManJobId": "DAG",
    "ClusterId": "Cluster",
    "ScheddName": "Schedd",
    "StartdName": "Machine",
    "Machine": "Machine",
}


def ad(request: Request, link: Link) -> Page:
    """One ad, by its `kind`, `pool` and `key`."""
    if link.kind not in KINDS:
        raise unknown("kind", link.kind, KINDS)
    selection = request.dataset(link).select(link.kind, [Condition("key", "is", link.key)])
    if (found := next(selection.documents(limit=1), None)) is None:
        raise NotFoundError("there is no such ad; it may have left the pool")
    page = _of_ad(request, link, found, link.key)
    if link.kind in ("job", "history") and "job_id" in found:
        page.parts = [_story(request, link, found)]
    return page


def job(request: Request, link: Link) -> Page:
    """A live or finished job's ad, with `why` in `parts`. An id of several jobs gives them all."""
    jobs = Why(job=link.subject, where=tuple(_where(link))).find(request.dataset(link))
    if UNMADE in jobs[0]:
        return Page("", moved_to=link.but(view="why"))
    if len(jobs := [each for each in jobs if UNMADE not in each]) > 1:
        columns = [
            Column("job_id"),
            Column("ScheddName"),
            Column("Owner"),
            Column("Status"),
            Column("QDate", unit=DATE),
        ]
        page = Page(
            f"{len(jobs):,} jobs have the id {link.subject}", request.paged(link, jobs), columns=columns
        )
        page.link_of = lambda row, name: (
            drilldown.to_ad(link, row) if name == "job_id" else drilldown.from_ad(link, row, name)
        )
        return page
    page = _of_ad(request, link, jobs[0], f"Job {jobs[0].get('job_id') or link.subject}")
    page.parts = [_story(request, link, jobs[0])]
    return page


def why(request: Request, link: Link) -> Page:
    """What `condorbus why --json` gives: one row for a job, whose `verdict` also stands beside the rows.

    For a cluster, or for `idle`, which stands for all idle jobs that `where` chooses, there is a row for each need.
    With neither a job nor `where`, the rows are the standing reasons of each pool's idle jobs and cores.
    """
    is_idle = link.subject == "idle"
    where = [*_where(link), *["JobStatus==1"] * is_idle]
    question = request.question(link.but(subject="") if is_idle else link, Why, where=where)
    # A finding's link outlives its jobs.
    is_many = is_idle or not link.subject
    result, rows = request.answer(link, replace(question, may_be_none=is_many, is_urgent=True))
    if question.is_of_pool:
        page = Page("Why jobs and cores are idle", result, "reasons")
        page.more = {"tables": list(question.blocks(replace(result, rows=rows), for_people=True))}
        page.related = {"By user": link.but(by="user"), "Each group of jobs": link.to("why", "idle")}
        return page
    title = "Why jobs wait" if is_many else f"Why {link.subject}"
    none = "No job is idle." if is_idle else "No job in the queues matches."
    return Page(title, result, "why", if_empty=none, is_live=result.verdict != "finished")


def _where(link: Link) -> list[str]:
    given = {"ScheddName": link.schedd, "QDate": link.qdate}
    return [*link.where, *(drilldown.equal(name, value) for name, value in given.items() if value)]


def _story(request: Request, link: Link, found: Ad) -> Part:
    """Only an idle job is matched against the slots."""
    is_costly = found.get("JobStatus") == IDLE and request.has_many("slot")
    address = drilldown.to_ad(link, found) if "job_id" in found else link
    return Part("why", "", address.but(view="why", filter=""), is_costly)


def _of_ad(request: Request, link: Link, found: Ad, title: str) -> Page:
    kind = KINDS[found["kind"]]
    wanted = link.filter.lower()
    shown = {name: value for name, value in found.items() if wanted in f"{name}\n{exact(value)}".lower()}
    result = Result(rows=[shown], total=1).covered_by(
        Coverage() if kind.record else _coverage(request, link, found)
    )
    if found.get("partial"):
        result.remarks.append("Only the lean form of this ad is stored so far.")
    page = Page(title, result, "ad", is_live=not kind.record)
    page.columns = [Column(name, unit=unit_of(name, kind.name)) for name in sorted(shown, key=str.lower)]
    page.link_of = lambda _, name: drilldown.from_ad(link, found, name)
    to = partial(drilldown.from_ad, link, found)
    page.related = {f"{word} {found[name]}": there for name, word in _RELATED.items() if (there := to(name))}
    groups: dict[str, list[Column]] = {name: [] for name in (*_GROUPS, OURS)}
    for column in sorted(found, key=str.lower):
        groups[_group_of(column)].append(Column(column, unit=unit_of(column, kind.name)))
    page.more = {"ad": found, "groups": {name: own for name, own in groups.items() if own}}
    return page


def _group_of(name: str) -> str:
    plain = name.lower().removesuffix("_expr")
    return (
        OURS
        if name in OWN_FIELDS
        else next(each for each, names in _GROUPS.items() if re.fullmatch(names, plain))
    )


def _coverage(request: Request, link: Link, ad: Ad) -> Coverage:
    """One that was imported is dated by itself."""
    own = request.dataset(link).coverage(
        ad["kind"], is_asked=lambda pool, schedd: pool == ad["pool"] and schedd in ("", text(ad, "scope"))
    )
    if not all(age.imported for age in own.freshness):
        return own
    return Coverage([age := imported_age(ad["pool"], ad["kind"], [ad])], [imported_doubt(age)])
