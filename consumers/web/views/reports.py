"""`usage`, `capacity`, the report, the fair share and `nodes` as pages."""

from markupsafe import Markup
from msgspec.structs import replace

from condorbus.common.ads.values import Ad
from condorbus.common.config.loading import unknown
from condorbus.common.units import LAST_DATE, iso, parse_reported
from condorbus.consumers.engine.question import Question
from condorbus.consumers.engine.result import Column, Result
from condorbus.consumers.health.doubts import joined
from condorbus.consumers.reports.capacity.parts import WORDS, hours
from condorbus.consumers.reports.capacity.question import Capacity, by_part
from condorbus.consumers.reports.nodes.question import AVOIDED_BY, Nodes
from condorbus.consumers.reports.report import documents
from condorbus.consumers.reports.report.question import Report
from condorbus.consumers.reports.summary.question import Summary
from condorbus.consumers.reports.usage import dimensions
from condorbus.consumers.reports.usage.question import Usage
from condorbus.consumers.store.aggregates import PERIODS
from condorbus.consumers.summaries import fairshare
from condorbus.consumers.web import charts, drilldown
from condorbus.consumers.web.link import Link
from condorbus.consumers.web.page import Page
from condorbus.consumers.web.request import Request

_CHARTED = {"core_hours": "core hours", "gpu_hours": "GPU hours", "jobs": "jobs"}
_CHARTED_WASTE = {"unused_core_hours": "unused core hours", "unused_memory_gb_hours": "unused GB hours"}
_OF_SHARES = {
    "user": "priority priority_factor in_use idle_jobs idle_demand",
    "group": "quota config_quota in_use idle_jobs idle_demand",
}


def as_table(request: Request, link: Link, question: Question) -> Page:
    result, _ = request.answer(link, question)
    return Page(link.view.capitalize(), result, columns=question.shown(result), is_live=result.period is None)


def usage(request: Request, link: Link) -> Page:
    """The rows of `condorbus usage`."""
    question = request.question(link, Usage, **({} if link.mode == "when_used" else {link.mode: True}))
    (result, rows), by, zone = request.answer(link, question), question.keys, request.zone(link)
    columns = question.shown(replace(result, rows=rows))
    page = Page("Waste" if question.waste else "Usage", result, "usage", columns, if_empty="", is_live=False)
    _, until = parse_reported(link.since, link.until, zone)
    end = link.until or (iso(until) if until < LAST_DATE else "")
    jobs = link.to("query", "history", where=(*link.where, "CountsAs=job"), since=link.since, until=end)
    has_query = dimensions.RAN_IN not in by and not any(dimensions.RAN_IN in each for each in link.where)

    def link_of(row: Ad, name: str) -> Link | None:
        if name not in ("jobs", "failed") or not has_query:
            return drilldown.to_named(link, row, name) if name in by else None
        chosen = jobs.but(where=(*jobs.where, "Outcome=failed")) if name == "failed" else jobs
        return drilldown.to_group(chosen, row, by, zone)

    if has_query and (period := result.period):
        # The figures count these too, and lead only to the history.
        when = [f"RecordTime>={iso(period.since)}"] * bool(link.since)
        when += [f"RecordTime<{iso(period.until)}"] * bool(end)
        in_queue = (*jobs.where, "Status in (Completed, Removed)", *when)
        page.related = {"Ended and still in the queue": link.to("query", "job", where=in_queue)}
        if question.waste:
            page.related["Running"] = link.to("query", "job", where=(*jobs.where, "Status=Running"))
    mode = "waste" if question.waste else "finished" if question.finished else "when_used"
    page.link_of, page.more = (
        link_of,
        {"dimensions": dimensions.NAMES, "periods": PERIODS, "by": by, "mode": mode},
    )
    page.charts = charts.of_groups(_CHARTED_WASTE if question.waste else _CHARTED, rows, by, zone)
    return page


def capacity(request: Request, link: Link) -> Page:
    """The rows of `condorbus capacity`."""
    question = request.question(link, Capacity)
    result, rows = request.answer(link, question)
    page = Page(
        "Capacity", result, "report", question.shown(replace(result, rows=rows)), if_empty="", is_live=False
    )
    parts = by_part(result.totals) if result.totals else Result()
    page.more = {"parts": Page("", parts, columns=parts.columns)}
    if period := question.period:
        split = [
            {
                period: row[period],
                "part": words,
                "core": row[hours(part, "core")],
                "gpu": row[hours(part, "gpu")],
            }
            for row in rows
            for part, words in WORDS.items()
        ]
        units = {"core": "core hours", "gpu": "GPU hours"}
        page.charts = charts.of_groups(units, split, ["part", period], request.zone(link))
    return page


def report(request: Request, link: Link) -> Page:
    """`condorbus report`. The rows are its main figures, and the parts its tables."""
    if (question := request.question(link, Report)).table:
        return as_table(request, link, question)
    result, _ = request.answer(link, question)
    document = Markup(documents.as_html(result, is_whole=request.form == "part"))
    return Page("Report", result, "report", is_live=False, more={"document": document})


def shares(request: Request, link: Link) -> Page:
    """The fair share of `condorbus summary`, by `user` or by `group`."""
    if (by := link.by or "user") not in fairshare.DIMENSIONS:
        raise unknown("dimension", by, fairshare.DIMENSIONS)
    data = request.dataset(link)
    rows = [row for row in Summary(by=(by,)).answer(data).rows if row["kind"] == fairshare.KIND]
    chosen = sorted(rows, key=lambda row: -row["in_use"])
    result = request.paged(link, chosen).covered_by(joined(map(data.coverage, fairshare.NEEDS)))
    columns = [Column("key", by), *[Column("group")] * (by == "user"), Column("pool")]
    columns += [Column(name, name.replace("_", " "), is_figure=True) for name in _OF_SHARES[by].split()]
    page = Page("Fair share", result, "usage", columns, if_empty=f"No accounting ad of a {by} is stored.")
    page.related = {f"By {each}": link.but(by=each, sort="") for each in fairshare.DIMENSIONS if each != by}
    if by == "user":
        page.link_of = lambda row, name: link.to("user", name=row[name]) if name == "key" else None
    page.charts = charts.of_groups({"in_use": "slot weight in use"}, chosen, ["key"], data.zone)
    return page


def nodes(request: Request, link: Link) -> Page:
    """The rows of `condorbus nodes`, the worst first, or only that of the machine, site or resource `name`."""
    question = request.question(link, Nodes)
    whole = question.answer(request.dataset(link))
    rows = [row for row in whole.rows if link.name in ("", row[question.by])]
    result = request.paged(link, rows, replace(whole, totals=None) if link.name else whole)
    page = Page(
        "Nodes",
        result,
        "nodes",
        question.shown(result),
        if_empty="No run of that time is stored.",
        is_live=False,
    )
    page.link_of = lambda row, name: drilldown.to_named(link, row, name)
    page.more = {
        "by": question.by,
        "dimensions": AVOIDED_BY,
        "suspects": [row for row in rows if row["suspect"]],
        "troubled": [row for row in rows if row["slot_trouble"]],
    }
    return page
