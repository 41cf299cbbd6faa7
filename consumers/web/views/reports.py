"""`usage`, the fair share and `nodes` as pages."""

from condorbus.common.ads.derived import WORDS
from condorbus.common.ads.measures import DATE, Unit
from condorbus.common.ads.values import Ad
from condorbus.common.config.loading import unknown
from condorbus.common.units import parse_range
from condorbus.consumers.engine.storedads import StoredAds
from condorbus.consumers.engine.terms import split_terms
from condorbus.consumers.reports.nodes.question import USUAL_SINCE, node_rows
from condorbus.consumers.reports.nodes.ranking import ENDINGS
from condorbus.consumers.reports.summary.accounting import lacking_schedds
from condorbus.consumers.reports.summary.direct import share_rows
from condorbus.consumers.reports.usage import dimensions
from condorbus.consumers.reports.usage.hours import Asked
from condorbus.consumers.reports.usage.question import (
    HEADINGS,
    shown_figures,
    unit_of_figure,
    usage_report,
    usual_by,
)
from condorbus.consumers.store.aggregates import PERIODS
from condorbus.consumers.summaries import fairshare
from condorbus.consumers.web import charts, drilldown
from condorbus.consumers.web.link import Link
from condorbus.consumers.web.page import Column, Page
from condorbus.consumers.web.request import Request

_HOURS = Unit("effort", 3600)
_CHARTED = {"core_hours": "core hours", "gpu_hours": "GPU hours", "jobs": "jobs"}
_CHARTED_WASTE = {"unused_core_hours": "unused core hours", "unused_memory_gb_hours": "unused GB hours"}
_OF_SHARES = {
    "user": "priority priority_factor in_use idle_jobs idle_demand",
    "group": "quota config_quota in_use idle_jobs idle_demand",
}


def usage(request: Request, link: Link) -> Page:
    """The rows of `condorbus usage`."""
    dataset = request.dataset(link)
    by, sort = split_terms(link.by) or usual_by(link.mode), split_terms(link.sort)
    since, until = parse_range(link.since, link.until, dataset.zone)
    report = usage_report(dataset, Asked(by=by, where=link.where, since=since, until=until), link.mode, sort)
    result = request.paged(link.but(sort="", offset=link.offset), report.rows, remarks=report.remarks)
    result.next = result.next and link.but(offset=link.offset + len(result.rows)).text("json")
    result.complete = report.complete
    result.freshness = request.ages(link, "history")
    figures = report.names[len(by) :] if request.form == "csv" else shown_figures(by, sort, report.rows)
    columns = [Column(name) for name in by]
    columns += [Column(name, HEADINGS.get(name, ""), unit_of_figure(name), True) for name in figures]
    page = Page(
        "Waste" if link.mode == "waste" else "Usage", result, "usage", columns, if_empty="", is_live=False
    )
    fields = [WORDS.get(name, name) for name in by]
    jobs = link.to(
        "query", "history", where=(*link.where, "CountsAs=job"), since=link.since, until=link.until
    )
    has_query = dimensions.RAN_IN not in by and not any(dimensions.RAN_IN in each for each in link.where)

    def lead(row: Ad, name: str) -> Link | None:
        if name not in ("jobs", "failed") or not has_query:
            return drilldown.to_named(link, row, name) if name in by else None
        chosen = jobs.but(where=(*jobs.where, "Outcome=failed")) if name == "failed" else jobs
        return drilldown.to_group(chosen, dict(zip(fields, row.values(), strict=False)), fields)

    page.lead, page.more = lead, {"dimensions": dimensions.NAMES, "periods": PERIODS, "by": by}
    page.charts = charts.of_groups(
        _CHARTED_WASTE if link.mode == "waste" else _CHARTED, report.rows, by, dataset.zone
    )
    return page


def shares(request: Request, link: Link) -> Page:
    """The fair share of `condorbus summary`, by `user` or by `group`."""
    if (by := link.by or "user") not in fairshare.DIMENSIONS:
        raise unknown("dimension", by, fairshare.DIMENSIONS)
    stored, pools = StoredAds(request.store, request.config, []), request.pools(link)
    rows = [row for pool in stored.pools if not pools or pool in pools for row in share_rows(stored, pool)]
    chosen = sorted((row for row in rows if row["by"] == by), key=lambda row: -row["in_use"])
    ages = [age for kind in fairshare.NEEDS for age in request.ages(link, kind)]
    result = request.paged(link, chosen, freshness=ages, complete=all(row["complete"] for row in rows))
    columns = [Column("key", by), Column("pool")]
    columns += [Column(name, name.replace("_", " "), is_figure=True) for name in _OF_SHARES[by].split()]
    page = Page("Fair share", result, "usage", columns, if_empty=f"No accounting ad of a {by} is stored.")
    page.related = {f"By {each}": link.but(by=each, sort="") for each in fairshare.DIMENSIONS if each != by}
    if by == "user":
        page.lead = lambda row, name: (
            link.to("user", name=row[name].removeprefix(f"{row['group']}.")) if name == "key" else None
        )
    page.charts = charts.of_groups(
        {"in_use": "slot weight in use"}, chosen, ["key"], request.dataset(link).zone
    )
    return page


def nodes(request: Request, link: Link) -> Page:
    """The rows of `condorbus nodes`, the worst first, or only that of the machine `name`."""
    dataset = request.dataset(link)
    times = parse_range(link.since or ("" if link.until else USUAL_SINCE), link.until, dataset.zone)
    rows = [row for row in node_rows(dataset, *times, link.where) if link.name in ("", row["machine"])]
    is_complete = not any(
        lacking_schedds(request.store, kind, *times, dataset.pools) for kind in ("history", "epoch")
    )
    result = request.paged(link, rows, freshness=request.ages(link, "history"), complete=is_complete)
    columns = [Column("machine")]
    columns += [Column(name, is_figure=True) for name in ("suspect", "runs", *ENDINGS)]
    columns += [
        Column("jobs_lost", "jobs lost", None, True),
        Column("core_hours_lost", "core h lost", _HOURS, True),
    ]
    extra = {"since": Column("since", unit=DATE), "slot_trouble": Column("slot_trouble", "slots")}
    columns += [column for name, column in extra.items() if any(row.get(name) for row in result.rows)]
    page = Page("Nodes", result, "nodes", columns, if_empty="No run of that time is stored.", is_live=False)
    page.lead = lambda row, name: drilldown.to_named(link, row, name)
    page.more = {
        "suspects": [row for row in rows if row["suspect"]],
        "troubled": [row for row in rows if row["slot_trouble"]],
    }
    return page
