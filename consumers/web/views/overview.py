"""The first page: what needs attention, and each pool now and over time."""

from condorbus.common.ads.derived import NONE
from condorbus.common.ads.measures import DATE
from condorbus.common.ads.values import Ad
from condorbus.common.config.loading import unknown
from condorbus.common.errors import NotFoundError
from condorbus.common.units import parse_range
from condorbus.consumers.engine.result import Column, Result, columns_in
from condorbus.consumers.health.doubts import joined
from condorbus.consumers.health.findings import current_findings
from condorbus.consumers.health.status import pool_health
from condorbus.consumers.reports.summary.past import totals_over_time
from condorbus.consumers.reports.summary.question import coverage_of_summary
from condorbus.consumers.reports.why.standing import stored_reasons
from condorbus.consumers.web import charts
from condorbus.consumers.web.link import Link
from condorbus.consumers.web.page import Page, Part
from condorbus.consumers.web.request import Request

from .lists import listed
from .summaries import behind

USUAL_SINCE = "24h"
POINTS = 120
FEW_POOLS = 3
"""With more, each one's tables are left to its own page."""
_LINES = {
    "slots": {
        "cores": {"all": "cpus", "claimed": "claimed_cpus"},
        "GPUs": {"all": "gpus", "claimed": "claimed_gpus"},
    },
    "jobs": {"jobs": {"idle": "idle", "running": "running", "held": "held"}},
}
_TILES = {
    "slots": {
        "cores claimed": ("claimed_cpus", "cpus"),
        "GPUs claimed": ("claimed_gpus", "gpus"),
        "idle cores that no job could use": ("unusable_cpus", None),
    },
    "jobs": {f"jobs {state}": (state, None) for state in ("running", "idle", "held")},
}
_TABLES = {
    "Jobs by user": ("jobs", "user"),
    "Claimed by user": ("slots", "user"),
    "GPUs": ("slots", "gpu_model"),
    "Schedds": ("schedds", "schedd"),
}
_ROWS = 12
_FINDINGS = 8


def overview(request: Request, link: Link) -> Page:
    """The totals of each pool's summaries. `parts` has what needs attention, each pool, and the finished jobs."""
    pools, totals = (
        request.known_pools(link),
        [row for row in request.summaries(link) if row["by"] == "total"],
    )
    parse_range(link.since, link.until)
    rows = _ROWS if len(pools) <= FEW_POOLS else 0
    parts = [Part(f"pool-{name}", "", link.but(view="pool", name=name, limit=rows)) for name in pools]
    if next(request.dataset(link).select("history").documents((), limit=1), None) is not None:
        figures = "count,sum(CoreHr),min(@timestamp),max(@timestamp)"
        history = listed(request, "Stored history", link.to("query", "history", by="pool", show=figures))
        parts.append(history._replace(name="finished_jobs"))
    is_empty = not parts
    if not is_empty:
        is_costly = request.has_many("history", "epoch")
        parts.append(Part("nodes", "Machines that spoil jobs", link.to("nodes", limit=3), is_costly))
        parts.append(Part("hostmap", "Host map", link.to("hostmap", limit=_ROWS)))
    result = _of_totals(request, link, totals)
    return Page(
        "Overview",
        result,
        "overview",
        columns_in(totals),
        parts=[_attention(link), *parts],
        more={"is_empty": is_empty},
    )


def pool(request: Request, link: Link) -> Page:
    """The totals of the pool `name`. `parts` has its findings, its trends, and unless `limit` is 0 its tables."""
    if link.name not in request.known_pools(link):
        raise NotFoundError(f"no live ads or polls of a pool {link.name!r} are stored")
    here = link.but(pool=(link.name,), sort="", limit=None)
    rows = request.summaries(here)
    totals = {row["kind"]: row for row in rows if row["by"] == "total"}
    parts = [_attention(here)]
    parts += [
        Part(f"trend-{kind}", "", here.but(view="trend", subject=kind)) for kind in _LINES if kind in totals
    ]
    parts += [
        Part(
            f"{kind}-by-{by}",
            title,
            here.to("summary", kind, by=by, limit=link.limit or _ROWS),
            is_wide=False,
        )
        for title, (kind, by) in _TABLES.items()
        if link.limit != 0
        and any(
            (row["kind"], row["by"]) == (kind, by) and (row["key"] != NONE or by != "user") for row in rows
        )
    ]
    if link.limit != 0 and totals.get("jobs", {}).get("idle"):
        is_costly = not stored_reasons(request.dataset(here)) and request.has_many("slot", "job")
        parts.append(Part("why", "Why jobs and cores are idle", here.to("why"), is_costly))
    result = _of_totals(request, here, list(totals.values()))
    page = Page(f"Pool {link.name}", result, "pool", columns_in(result.rows), parts=parts)
    page.link_of = lambda row, figure: behind(here, row, figure)
    page.more = {"tiles": _TILES}
    for each in pool_health(request.store, [link.name]):
        findings = current_findings(request.store, [link.name])
        page.more["state"] = "stale" if each.stale else each.state_given(findings)
    return page


def trend(request: Request, link: Link) -> Page:
    """Up to 120 of the complete summaries of `slots` or `jobs` of the pool `name`, evenly spread over the time."""
    if link.subject not in _LINES:
        raise unknown("summary", link.subject, _LINES)
    if link.name not in request.known_pools(link):
        raise NotFoundError(f"no live ads or polls of a pool {link.name!r} are stored")
    zone, drawn = request.zone(link), _LINES[link.subject]
    figures = [figure for series in drawn.values() for figure in series.values()]
    times = parse_range(link.since or USUAL_SINCE, link.until, zone)
    rows = totals_over_time(request.store, link.name, link.subject, *times, figures, POINTS)
    columns = [Column("observed_at", "time", DATE), *(Column(name, is_figure=True) for name in figures)]
    result = request.paged(link.but(limit=link.limit or POINTS), rows)
    page = Page(f"The {link.subject} of {link.name} over time", result, "trend", columns)
    is_drawn = len(rows) > 1 and request.form in ("html", "part")
    marked = request.timeline(link.name, link.since or USUAL_SINCE, link.until, zone) if is_drawn else []
    page.charts = [
        charts.lines(unit, rows, series, zone, marked, link.to("findings", pool=(link.name,)))
        for unit, series in drawn.items()
        if is_drawn and (unit != "GPUs" or any(row["gpus"] for row in rows))
    ]
    return page


def _attention(link: Link) -> Part:
    return Part("attention", "Needs attention", link.to("attention", limit=_FINDINGS))


def _of_totals(request: Request, link: Link, totals: list[Ad]) -> Result:
    coverage = joined(coverage_of_summary(request.dataset(link), row) for row in totals)
    return Result(rows=totals, total=len(totals)).covered_by(coverage)
