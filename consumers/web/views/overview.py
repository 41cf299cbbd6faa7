"""The first page: what needs attention, and each pool now and over time."""

from collections.abc import Iterator

from condorbus.common.ads.derived import NONE
from condorbus.common.ads.holds import HOLD_NAMES
from condorbus.common.ads.measures import DATE
from condorbus.common.ads.readable import counted
from condorbus.common.ads.values import Ad
from condorbus.common.config.loading import unknown
from condorbus.common.errors import NotFoundError, UnavailableError
from condorbus.common.units import ago, parse_range
from condorbus.consumers.engine.result import Column, Result, columns_in
from condorbus.consumers.health.doubts import joined
from condorbus.consumers.health.gaps import open_gaps
from condorbus.consumers.health.status import pool_health
from condorbus.consumers.health.transfers import unfinished_transfers
from condorbus.consumers.reports.summary.past import totals_over_time
from condorbus.consumers.reports.summary.question import coverage_of_summary
from condorbus.consumers.reports.why.standing import stored_reasons
from condorbus.consumers.web import charts
from condorbus.consumers.web.link import Link
from condorbus.consumers.web.page import Page, Part
from condorbus.consumers.web.request import Request

from .health import pipeline
from .lists import listed
from .summaries import behind

USUAL_SINCE = "24h"
POINTS = 120
FEW_POOLS = 3
"""With more, each one's tables are left to its own page."""
BACKLOG = 1000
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
    first = [Part("attention", "Needs attention", link.to("attention", limit=8), is_wide=is_empty)]
    if not is_empty:
        is_costly = request.has_many("history", "epoch")
        first.append(
            Part("nodes", "Machines that spoil jobs", link.to("nodes", limit=3), is_costly, is_wide=False)
        )
        parts.append(Part("hostmap", "Host map", link.to("hostmap", limit=_ROWS)))
    result = _of_totals(request, link, totals)
    return Page(
        "Overview",
        result,
        "overview",
        columns_in(totals),
        parts=[*first, *parts],
        more={"is_empty": is_empty},
    )


def pool(request: Request, link: Link) -> Page:
    """The totals of the pool `name`. `parts` has its trends, and unless `limit` is 0 its tables."""
    if link.name not in request.known_pools(link):
        raise NotFoundError(f"no live ads or polls of a pool {link.name!r} are stored")
    here = link.but(pool=(link.name,), sort="", limit=None)
    rows = request.summaries(here)
    totals = {row["kind"]: row for row in rows if row["by"] == "total"}
    parts = [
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
    page.more = {"tiles": _TILES, "health": next(iter(pool_health(request.store, [link.name])), None)}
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
    page.charts = [
        charts.lines(unit, rows, series, zone)
        for unit, series in drawn.items()
        if len(rows) > 1 and (unit != "GPUs" or any(row["gpus"] for row in rows))
    ]
    return page


def attention(request: Request, link: Link) -> Page:
    """What is wrong with the pools and with the pipeline, the worst first. `see` leads to more."""
    found = [*_of_pipeline(request, link), *_of_pools(request, link)]
    rows = [{"level": level, "what": what, "see": str(see)} for level, what, see in found]
    rows.sort(key=lambda row: row["level"] != "bad")
    columns = [Column("level"), Column("what")]
    return Page("Needs attention", request.paged(link, rows), "attention", columns, if_empty="Nothing.")


def _of_pipeline(request: Request, link: Link) -> Iterator[tuple[str, str, Link]]:
    pools = request.pools(link)
    for each in pool_health(request.store, pools):
        sources, troubled = (
            link.to("sources", pool=(each.pool,)),
            [s for s in each.sources if s.state != "ok"],
        )
        if each.stale:
            yield (
                "bad",
                f"The pool {each.pool} is out of date. Its last good poll: {ago(each.ok_at)}. {each.error}",
                sources,
            )
        elif troubled:
            counts = f"{len(troubled)} of {len(each.sources)}"
            yield "bad", f"{counts} sources of {each.pool} are not ok. {each.error}", sources
    for transfer in unfinished_transfers(request.store):
        yield (
            "bad",
            f"Records are lacking: {transfer.describe()}. `condorbus status` has the remedy.",
            link.to("health"),
        )
    gaps = open_gaps(request.store, pools)
    for name in sorted({pool for pool, _ in gaps}):
        first, *others = (gap for pool, gap in gaps if pool == name)
        more = f" There are {len(others)} more." * bool(others)
        yield "bad", f"{name} has a {first.describe()}.{more}", link.to("gaps", pool=(name,))
    try:
        *queues, dead = pipeline(request)
    except UnavailableError as error:
        yield "bad", f"The queues cannot be seen: {error}", link.to("queues")
        return
    if dead.messages:
        yield (
            "bad",
            f"{dead.messages:,} messages could not be handled, and are dead letters.",
            link.to("queues"),
        )
    for queue in queues:
        if (queue.messages or 0) > BACKLOG:
            yield "warning", f"{queue.messages:,} messages wait in {queue.queue}.", link.to("queues")


def _of_pools(request: Request, link: Link) -> Iterator[tuple[str, str, Link]]:
    rows = request.summaries(link)
    for row in rows:
        name, place = row["pool"], (row["kind"], row["by"])
        if place == ("schedds", "schedd") and row.get("overloaded"):
            yield "bad", f"The schedd {row['key']} is overloaded.", link.to("schedd", name=row["key"])
        if place == ("jobs", "total") and row["held"]:
            reasons = [each for each in rows if (each["pool"], each["by"]) == (name, "hold_reason")]
            code = max(reasons, key=lambda each: each["held"], default={"key": ""})["key"]
            mostly = (
                f", most as {HOLD_NAMES[int(code)]}" if code.isdecimal() and int(code) in HOLD_NAMES else ""
            )
            held = behind(link, row, "held").but(by="HoldReasonName,HoldCause")
            yield "warning", f"{name} has {counted(row['held'], 'job')} held{mostly}.", held
        if place == ("jobs", "total") and (
            long := sum(row.get(f"idle_{each}", 0) for each in ("2d", "1w", "older"))
        ):
            waiting = link.to("why", "idle", where=("EnteredCurrentStatus<1d",), pool=(name,))
            yield "warning", f"{name} has {counted(long, 'job')} idle for over a day.", waiting


def _of_totals(request: Request, link: Link, totals: list[Ad]) -> Result:
    coverage = joined(coverage_of_summary(request.dataset(link), row) for row in totals)
    return Result(rows=totals, total=len(totals)).covered_by(coverage)
